"""Every 95% interval, and every correction for multiple tests."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

LEVEL = 0.05
POWER = 0.8
Z = 1.96  # Rounded, as in Eq. 5 of the copula appendix.


def t_half_width(error: Any, freedom: Any) -> Any:
    """Half of Student's interval for an estimate with this standard error."""
    return error * stats.t.ppf(1 - LEVEL / 2, freedom)


def half_width(values: Any) -> Any:
    """Half of Student's interval for the mean of each pandas column or group; NaN for one value."""
    return t_half_width(values.sem(), values.count() - 1)


def detectable(low: Any, high: Any, freedom: Any = np.inf) -> Any:
    """The smallest true effect that an interval this wide parts from zero with chance ``POWER``."""
    return (high - low) / 2 * (1 + stats.t.ppf(POWER, freedom) / t_half_width(1, freedom))


@cache
def _shuffled_products(x: tuple[float, ...], y: tuple[float, ...]) -> np.ndarray:
    """The dot product under every pairing, or under 9! random ones if there are more."""
    return stats.permutation_test(
        (x,),
        lambda shuffled, axis: shuffled @ np.array(y),
        permutation_type="pairings",
        n_resamples=math.factorial(9),
        random_state=0,
    ).null_distribution


def spearman(x: Any, y: Any) -> tuple[float, float]:
    """The rank correlation of two Series, and its permutation p-value, exact up to nine rows."""
    if min(x.nunique(), y.nunique()) < 2 or x.hasnans or y.hasnans:
        return np.nan, np.nan
    x, y = x.rank().to_numpy(), y.rank().to_numpy()
    # The null takes seconds, but depends only on the ties, so most tests share one.
    null = _shuffled_products(tuple(sorted(x)), tuple(sorted(y)))
    tail = max(1, min((null >= x @ y).sum(), (null <= x @ y).sum()))
    return stats.pearsonr(x, y).statistic, min(1.0, 2 * tail / len(null))


def partial_correlation(x: ArrayLike, y: ArrayLike, given: ArrayLike) -> tuple[float, float]:
    """The correlation that the columns ``given`` leave, and its t-test's p-value. NaN if none."""
    others = np.column_stack([np.ones(np.size(x)), given])
    ranks = [np.linalg.matrix_rank(np.column_stack([others, *more])) for more in ([], [x], [y])]
    if ranks[0] in ranks[1:] or ranks[0] + 1 >= len(others):
        return np.nan, np.nan
    fit = OLS(np.asarray(y), np.column_stack([x, others])).fit()
    return fit.tvalues[0] / np.sqrt(fit.tvalues[0] ** 2 + fit.df_resid), fit.pvalues[0]


def detectable_correlation(n: int) -> float:
    """The true correlation that ``n`` pairs would show with chance ``POWER``, by Fisher's z."""
    half = Z / np.sqrt(max(n - 3, 1))
    return np.tanh(detectable(-half, half))


def median_interval(values: ArrayLike) -> tuple[float, float]:
    """The two order statistics that enclose the median, whatever the law; NaN below six values."""
    ordered = np.sort(np.asarray(values, dtype=float))
    rank = int(stats.binom.ppf(LEVEL / 2, len(ordered), 0.5))
    return (ordered[rank - 1], ordered[-rank]) if rank else (np.nan, np.nan)


def bootstrap_interval(resampled: Any) -> Any:
    """The percentile interval of a Series of resampled estimates."""
    return resampled.quantile([LEVEL / 2, 1 - LEVEL / 2])


def proportion(count: Any, n: int) -> dict[str, Any]:
    """A share in points, with its exact binomial (Clopper-Pearson) interval."""
    low, high = proportion_confint(count, n, LEVEL, "beta")
    return {"value": 100 * count / n, "low": 100 * low, "high": 100 * high}


def difference(first: tuple[int, int], second: tuple[int, int]) -> dict[str, float]:
    """The first (count, n)'s share less the second's, in points, with Newcombe's interval."""
    low, high = confint_proportions_2indep(*first, *second, method="newcomb", alpha=LEVEL)
    value = first[0] / first[1] - second[0] / second[1]
    return {"value": 100 * value, "low": 100 * float(low), "high": 100 * float(high)}


def auroc_parts(higher: np.ndarray, lower: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each score, the share of the other group that it orders rightly. A tie counts half."""
    above, below = np.split(stats.rankdata(np.concatenate([higher, lower])), [len(higher)])
    above, below = above - stats.rankdata(higher), below - stats.rankdata(lower)
    return above / len(lower), 1 - below / len(higher)


def auroc_summary(higher: np.ndarray, lower: np.ndarray) -> dict[str, float]:
    """From ``auroc_parts``, or two detectors' differences of them: DeLong's interval, in points."""
    value, half = higher.mean(), Z * np.hypot(stats.sem(higher), stats.sem(lower))
    return {"auroc": 100 * value, "low": 100 * (value - half), "high": 100 * min(value + half, 1)}


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjusted p-values, valid however the tests depend on each other. NaN is no test."""
    # statsmodels' version has no place for NaN, and runs the garbage collector at every call.
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def bonferroni(p_values: Any, tests: Any) -> Any:
    """Each p-value adjusted for the number of tests in its family."""
    return np.minimum(p_values * tests, 1)
