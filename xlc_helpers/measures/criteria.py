"""Two criteria that ask more of a measure than Kendall's tau does."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import entr

from xlc_helpers.measures.kendall import codes_of, order

LEAST_PAIRS = 12  # Dziugaite et al.'s threshold on an environment's effective number of pairs.


def sign_errors(
    measure: np.ndarray, outcome: np.ndarray, grid: pd.DataFrame, test_size: int | None
) -> tuple[float, float]:
    """Dziugaite et al.'s sign error: its mean over environments, and its worst.

    An environment is two cells that differ in one setting, with every pair of their networks.
    Given ``test_size``, a pair counts as far as Hoeffding's inequality says that its outcomes,
    in points, really differ. The worst is among environments that have enough pairs.
    """
    known = ~(np.isnan(measure) | np.isnan(outcome))
    x, y, codes = measure[known], outcome[known], codes_of(grid)[known]
    cells = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    i, j = np.nonzero(((codes[:, None] != codes).sum(2) == 1) & (cells[:, None] < cells))
    errors, weights = (1 - order(x[i], x[j]) * order(y[i], y[j])) / 2, np.ones(len(i))
    if test_size is not None:
        sure = (1 - 2 * np.exp(-2 * test_size * ((y[i] - y[j]) / 200) ** 2)).clip(min=0) ** 2
        weights = (sure - 0.5).clip(min=0)
    environment = cells[i] * len(cells) + cells[j]
    terms = pd.DataFrame({"wrong": weights * errors, "weight": weights, "square": weights**2})
    sums = terms.groupby(environment).sum()
    rates = sums["wrong"] / sums["weight"]
    enough = sums["weight"] ** 2 / sums["square"] > LEAST_PAIRS - 1e-9
    return float(rates.mean()), float(rates[enough].max())


def conditional_information(measure: np.ndarray, outcome: np.ndarray, grid: pd.DataFrame) -> float:
    """The PGDL competition's score, as a fraction.

    Over ordered pairs of networks, it is the information that the measure's order gives on the
    outcome's, when two settings of both networks are known, over the entropy of the latter. The
    least over every two settings counts. As in the competition's program, each network is paired
    with itself too. With fewer than three settings that vary, all but one are known.
    """
    known = ~(np.isnan(measure) | np.isnan(outcome))
    x, y, codes = measure[known], outcome[known], codes_of(grid)[known]
    varying = [k for k, column in enumerate(codes.T) if len(set(column)) > 1]
    if not varying:
        return math.nan
    signs = 2 * (order(y[:, None], y) > 0) + (order(x[:, None], x) > 0)
    scores = []
    for given in combinations(varying, min(2, len(varying) - 1)):
        groups = np.unique(codes[:, list(given)], axis=0, return_inverse=True)[1].ravel()
        count = groups.max() + 1
        slots = 4 * (groups[:, None] * count + groups) + signs
        joint = np.bincount(slots.ravel(), minlength=4 * count**2).reshape(-1, 2, 2)
        of_outcome, of_measure = _entropy(joint.sum(2)), _entropy(joint.sum(1))
        if of_outcome > 0:
            scores.append((of_outcome + of_measure - _entropy(joint.reshape(-1, 4))) / of_outcome)
    return max(0.0, min(scores)) if scores else math.nan


def _entropy(counts: np.ndarray) -> float:
    """The entropy within a row of counts, averaged over rows by their totals."""
    totals = counts.sum(1, keepdims=True)
    return float((totals * entr(counts / totals)).sum() / totals.sum())
