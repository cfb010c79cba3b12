import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest

from xlc_helpers import theory


def dense_covariance(widths, taus):
    layer = np.repeat(np.arange(len(widths) - 1), np.multiply(widths[:-1], widths[1:]))
    between = np.diag(taus, 1) + np.diag(taus, -1)
    return np.eye(len(layer)) + between[np.ix_(layer, layer)]


def precise_kl(widths, taus):
    matrix = mp.eye(len(widths) - 1)
    for i, tau in enumerate(taus):
        size = widths[i] * widths[i + 1] ** 2 * widths[i + 2]
        matrix[i, i + 1] = matrix[i + 1, i] = mp.mpf(tau) * mp.sqrt(size)
    return -mp.log(mp.det(matrix)) / 2


@pytest.mark.parametrize("seed", range(20))
def test_kl_and_limit_match_the_dense_covariance(seed):
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 5, rng.integers(3, 8))
    limit, ones = theory.max_common_tau(widths), np.ones(len(widths) - 2)
    taus = limit * rng.uniform(-0.99, 0.99, len(ones))
    dense = -np.linalg.slogdet(dense_covariance(widths, taus)).logabsdet / 2
    assert theory.correlation_kl(widths, taus) == pytest.approx(dense, rel=1e-9, abs=1e-13)
    smallest = np.linalg.eigvalsh(dense_covariance(widths, limit * ones))[0]
    assert smallest == pytest.approx(0, abs=1e-12)
    assert np.isfinite(theory.correlation_kl(widths, limit * (1 - 1e-9)))
    with pytest.raises(ValueError, match="not positive definite"):
        theory.correlation_kl(widths, -limit * (1 + 1e-9))


@pytest.mark.parametrize("width", [3, 10**6, 10**10, 10**80])
@pytest.mark.parametrize("fraction", [0.9, 1e-9, 1e-60])
def test_relative_accuracy_at_huge_widths_and_tiny_tau(width, fraction):
    widths = [3 * width, width, 2 * width, width, 10]
    taus = fraction * theory.max_common_tau(widths) * np.array([1, -0.5, 0.7])
    with mp.workdps(600):
        expected = precise_kl(widths, taus)
        slopes = []
        for i in range(3):
            moved = [mp.mpf(tau) * (1 + mp.mpf("1e-40") * (j == i)) for j, tau in enumerate(taus)]
            slopes.append(float((precise_kl(widths, moved) - expected) / (moved[i] - taus[i])))
    assert theory.correlation_kl(widths, taus) == pytest.approx(float(expected), rel=1e-13, abs=0)
    np.testing.assert_allclose(theory.correlation_kl_gradient(widths, taus), slopes, rtol=1e-12)


def dense_unit_covariance(widths, taus):
    """Entry by entry: a weight is (layer, unit that it enters, unit that it leaves)."""
    weights = [
        (l, i, j) for l in range(len(widths) - 1) for i, j in np.ndindex(widths[l + 1], widths[l])
    ]
    upper = np.array(
        [
            [taus[l] if (m, leaves) == (l + 1, enters) else 0 for m, _, leaves in weights]
            for l, enters, _ in weights
        ]
    )
    return np.eye(len(weights)) + upper + upper.T


@pytest.mark.parametrize("seed", range(20))
def test_unit_kl_gradient_and_limit_match_the_dense_covariance(seed):
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 6, rng.integers(3, 8))
    limit, each = theory.max_common_tau(widths, structure="unit"), np.eye(len(widths) - 2)
    taus = limit * rng.uniform(-0.99, 0.99, len(each))
    dense = dense_unit_covariance(widths, taus)
    assert theory.correlation_kl(widths, taus, structure="unit") == pytest.approx(
        -np.linalg.slogdet(dense).logabsdet / 2, rel=1e-9, abs=1e-13
    )
    # Jacobi's formula. The covariance is linear in tau.
    directions = [dense_unit_covariance(widths, one) - np.eye(len(dense)) for one in each]
    slopes = [-np.trace(np.linalg.solve(dense, direction)) / 2 for direction in directions]
    gradient = theory.correlation_kl_gradient(widths, taus, structure="unit")
    np.testing.assert_allclose(gradient, slopes, rtol=1e-8)
    smallest = np.linalg.eigvalsh(dense_unit_covariance(widths, limit * each.sum(0)))[0]
    assert smallest == pytest.approx(0, abs=1e-12)
    with pytest.raises(ValueError, match=r"max_common_tau\(widths, structure='unit'\)"):
        theory.correlation_kl(widths, limit * (1 + 1e-9), structure="unit")


def test_a_tiny_unit_tau_costs_half_its_square_for_each_pair_that_meets():
    kl = theory.correlation_kl([3072, 256, 10], 1e-30, structure="unit")
    assert kl == pytest.approx(3072 * 256 * 10 * 1e-60 / 2, rel=1e-13, abs=0)


def test_a_misspelt_structure_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'all-ones'"):
        theory.max_common_tau([2, 2, 2], structure="all_ones")


def test_int64_widths_do_not_overflow():
    assert theory.max_common_tau(np.array([10**6] * 3)) == pytest.approx(1e-12, rel=1e-14, abs=0)


def test_deep_equal_widths_reach_the_closed_form_limit():
    depth = 10_000
    limit = 1 / (2 * np.cos(np.pi / (depth + 1))) / 49
    assert theory.max_common_tau([7] * (depth + 1)) == pytest.approx(limit, rel=1e-12)
    # At t = 1/4 the determinant is (L + 1) / 2^L.
    expected = (depth * np.log(2) - np.log(depth + 1)) / 2
    assert theory.correlation_kl([1] * (depth + 1), 0.5) == pytest.approx(expected, rel=1e-10)


def test_no_correlation_costs_nothing():
    assert (
        str(theory.correlation_kl([3, 4, 5], 0)) == str(theory.correlation_kl([3, 4], [])) == "0.0"
    )


@pytest.mark.parametrize("function", [theory.correlation_kl, theory.correlation_kl_gradient])
def test_an_infeasible_tau_names_the_layer_and_its_limit(function):
    with pytest.raises(ValueError, match=r"layer 3 needs \|tau\| < 0\.6\."):
        function([1, 1, 1, 1], [0.8, 0.7])


@pytest.mark.parametrize(
    ("widths", "taus", "message"),
    [
        ([3], [], "N_0 to N_L"),
        ([3, 0, 2], [0], "positive whole"),
        ([3, 2.5, 2], [0], "positive whole"),
        ([3, 2, 2], [0, 0], "each pair"),
        ([3, 2, 2, 2], [0], "each pair"),
        ([3, 2, 2], [np.nan], "finite"),
        ([3, 2, 2], None, "finite"),
        ([3, 2, 2], ["1e-3"], "real numbers"),
        ([3, 2, 2], [1e200], "not positive definite"),
    ],
)
def test_bad_arguments(widths, taus, message):
    with pytest.raises((TypeError, ValueError), match=message):
        theory.correlation_kl(widths, taus)


def test_theory_imports_no_torch():
    code = "import sys, xlc_helpers.theory; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
