"""Kendall's tau and its granulated form, as weighted means over pairs of networks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class Comparisons(NamedTuple):
    """Pairs of rows, each weighted so that every group of rows counts the same."""

    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray


def granulated_kendall(measure: ArrayLike, outcome: ArrayLike, grid: pd.DataFrame) -> float:
    """Jiang et al.'s granulated Kendall coefficient, in [-1, 1].

    ``grid`` has a row for each network and a column for each hyperparameter. For each column,
    Kendall's tau is taken within every group of networks that differ in that column alone, and
    averaged over the groups. The result is the mean over the columns that have such groups.
    A tie counts as 0, and a network with a NaN is compared with none.

    Args:
        measure: A value for each network, of shape (n,).
        outcome: What it should predict, of shape (n,).
        grid: The networks' settings, in n rows.

    Example:
        >>> grid = pd.DataFrame({"depth": [2, 2, 4, 4], "width": [8, 16, 8, 16]})
        >>> measures.granulated_kendall([2, 1, 4, 3], [1, 2, 3, 4], grid)  # Wrong about width.
        0.0
    """
    if not isinstance(grid, pd.DataFrame):
        raise TypeError(f"grid must be a DataFrame of settings, not {type(grid).__name__}.")
    x, y = np.asarray(measure, float), np.asarray(outcome, float)
    if not x.shape == y.shape == (len(grid),):
        raise ValueError(
            f"measure and outcome need one value for each of the {len(grid)} rows of grid, but "
            f"have shapes {x.shape} and {y.shape}."
        )
    known = ~(np.isnan(x) | np.isnan(y))
    return float(concordance(x[known], y[known], list(by_axis(grid[known]).values()))[0])


def all_pairs(n: int) -> Comparisons:
    """The comparisons of the ordinary Kendall's tau."""
    return _within(np.zeros(n, int))


def by_axis(grid: pd.DataFrame) -> dict[str, Comparisons]:
    """For each column that has any, the pairs of rows that differ in it alone."""
    if grid.duplicated().any():
        raise ValueError("Two networks share a cell of the grid. Add the column that parts them.")
    codes, found = codes_of(grid), {}
    for k, name in enumerate(grid):
        groups = np.unique(np.delete(codes, k, axis=1), axis=0, return_inverse=True)[1]
        if len((pairs := _within(groups.ravel())).first):
            found[name] = pairs
    if not found:
        raise ValueError("No two networks differ in just one hyperparameter. Use a full grid.")
    return found


def codes_of(grid: pd.DataFrame) -> np.ndarray:
    """The settings as integers, so that a missing one equals another missing one."""
    return np.column_stack([pd.factorize(grid[name])[0] for name in grid])


def concordance(
    x: np.ndarray, y: np.ndarray, parts: Sequence[Comparisons], copies: np.ndarray | None = None
) -> np.ndarray:
    """The mean over ``parts`` of the mean of ``sign(x_i - x_j) sign(y_i - y_j)``.

    Each row of ``copies`` is a bootstrap sample, as the number of times it holds each network,
    and gives one value. A network is never compared with a copy of itself.
    """
    counts = np.ones((1, len(x))) if copies is None else copies
    total, defined = np.zeros(len(counts)), np.zeros(len(counts))
    for i, j, weight in parts:
        agree = order(x[i], x[j]) * order(y[i], y[j])
        usable = weight * ~(np.isnan(x[i]) | np.isnan(x[j]) | np.isnan(y[i]) | np.isnan(y[j]))
        sums = np.zeros((2, len(x), len(x)))
        sums[:, i, j] = usable * agree, usable
        agreed, compared = ((counts @ sums) * counts).sum(2)
        total += agreed / np.where(compared > 0, compared, 1)
        defined += compared > 0
    return total / np.where(defined > 0, defined, np.nan)


def order(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # Risks are differences of fractions, so equal ones can differ in their last digit.
    return ((a > b).astype(int) - (a < b)) * ~np.isclose(a, b, rtol=1e-12, atol=0)


def _within(groups: np.ndarray) -> Comparisons:
    first, second = np.nonzero(np.triu(groups[:, None] == groups, 1))
    size = np.bincount(groups)[groups[first]]
    return Comparisons(first, second, 2 / (size * (size - 1)))
