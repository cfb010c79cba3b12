import numpy as np
import pandas as pd
import pytest
from scipy import stats

from xlc_helpers import _statistics as statistics


@pytest.mark.parametrize(("count", "n"), [(0, 10), (3, 17), (40, 40)])
def test_a_share_has_the_exact_binomial_interval(count, n):
    share, expected = statistics.proportion(count, n), stats.binomtest(count, n).proportion_ci()
    np.testing.assert_allclose([share["low"], share["high"]], 100 * np.array(expected))


@pytest.mark.parametrize(("count", "n"), [(0, 10), (3, 17), (40, 40)])
def test_a_difference_combines_two_wilson_intervals(count, n):
    (a, a_low, a_high), (b, b_low, b_high) = (
        (k / m, *stats.binomtest(k, m).proportion_ci(method="wilson"))
        for k, m in [(count, n), (5, 60)]
    )
    offsets = [0, -np.hypot(a - a_low, b_high - b), np.hypot(a_high - a, b - b_low)]
    found = statistics.difference((count, n), (5, 60))
    np.testing.assert_allclose(list(found.values()), 100 * (a - b + np.array(offsets)))


def test_corrections_match_a_case_worked_by_hand_and_skip_nan():
    p = np.array([0.04, np.nan, 0.01, 0.03, 0.6])
    np.testing.assert_allclose(statistics.holm(p), [0.09, np.nan, 0.04, 0.09, 0.6])
    np.testing.assert_allclose(statistics.bonferroni(p, 4), [0.16, np.nan, 0.04, 0.12, 1])
    assert np.isnan(statistics.holm([np.nan])).all() and len(statistics.holm([])) == 0


def test_groups_of_unequal_size_each_get_their_own_t_interval():
    values = pd.Series(np.random.default_rng(0).normal(size=9), index=[*"aaabbbbbc"])
    found = statistics.half_width(values.groupby(level=0))
    for group in "ab":
        low, high = stats.ttest_1samp(values[group], 0).confidence_interval()
        assert found[group] == pytest.approx((high - low) / 2)
    assert np.isnan(found["c"])


@pytest.mark.parametrize("n", [12, 200])
def test_the_detectable_effect_is_found_four_times_in_five(n):
    half = statistics.t_half_width(n**-0.5, n - 1)
    effect = statistics.detectable(-half, half, n - 1)
    samples = np.random.default_rng(0).normal(effect, size=(20_000, n))
    found = stats.ttest_1samp(samples, 0, axis=1).pvalue < 0.05
    assert found.mean() == pytest.approx(0.8, abs=0.01)


def test_nine_ranks_are_judged_as_in_the_printed_tables():
    # The two-sided 5% point for nine pairs is 0.700, so the next value down must miss it.
    rows = pd.Series(range(9))
    for order, rho, clear in [("012378654", 41 / 60, False), ("012378564", 0.7, True)]:
        found = statistics.spearman(rows, pd.Series(map(int, order)))
        assert found[0] == pytest.approx(rho) and (found[1] < 0.05) == clear


def test_tied_ranks_get_scipys_exact_p_value():
    x, y = pd.Series([1, 1, 2, 5, 3, 3]), pd.Series([9, 7, 7, 0, 8, 1])
    expected = stats.permutation_test(
        (x,), lambda a: stats.spearmanr(a, y).statistic, permutation_type="pairings"
    )
    np.testing.assert_allclose(statistics.spearman(x, y), [expected.statistic, expected.pvalue])
    assert np.isnan(statistics.spearman(x, y.where(y > 0))).all()


def test_a_partial_correlation_follows_from_the_three_plain_ones():
    x, y, z = np.random.default_rng(0).normal(size=(3, 12)).cumsum(axis=0)
    xy, xz, yz = np.corrcoef([x, y, z])[np.triu_indices(3, 1)]
    r = (xy - xz * yz) / np.sqrt((1 - xz**2) * (1 - yz**2))
    p = 2 * stats.t.sf(abs(r) * np.sqrt(9 / (1 - r**2)), 9)
    np.testing.assert_allclose(statistics.partial_correlation(x, y, z), [r, p])
    assert np.isnan(statistics.partial_correlation(x, 1 - 2 * z, z)).all()
