"""The report's 95% intervals, and its correction for multiple tests."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

LEVEL = 0.05


def proportion(count: int, n: int) -> dict[str, float]:
    """A share in points, with its exact binomial (Clopper-Pearson) interval."""
    low, high = binomtest(count, n).proportion_ci(1 - LEVEL)
    return {"value": 100 * count / n, "low": 100 * low, "high": 100 * high}


def difference(first: tuple[int, int], second: tuple[int, int]) -> dict[str, float]:
    """The first (count, n)'s share less the second's, in points, with Newcombe's interval."""
    (a, a_low, a_high), (b, b_low, b_high) = (
        (k / n, *binomtest(k, n).proportion_ci(1 - LEVEL, "wilson")) for k, n in (first, second)
    )
    below, above = math.hypot(a - a_low, b_high - b), math.hypot(a_high - a, b - b_low)
    return {"value": 100 * (a - b), "low": 100 * (a - b - below), "high": 100 * (a - b + above)}


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjusted p-values, valid however the tests depend on each other. NaN is no test."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
