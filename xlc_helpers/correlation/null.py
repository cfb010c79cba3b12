"""What Eq. 31 would be if the two layers' units were paired at random."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from xlc_helpers._checks import require_int
from xlc_helpers.correlation.tau import unit_profiles

_PAIRINGS = 100_000


class TauTest(NamedTuple):
    """Eq. 31 beside its permutation null, whose mean is zero."""

    tau: float
    null_sd: float
    p_value: float


def tau_test(w_prev: Any, w_next: Any, *, seed: int = 0) -> TauTest:
    """Test ``tau_hat`` against shuffles of one layer's shared units.

    ``null_sd`` is exact. The two-sided ``p_value`` is the share of about 100,000 pairings that
    reach the observed size, so it is never below about 1e-5. It assumes no normality, which
    would overstate the evidence when a few units dominate.

    Args:
        w_prev: The weights into the units, of shape (units, inputs, ...).
        w_next: The weights out of them, of shape (outputs, units, ...).
        seed: Fixes the shuffles.

    Returns:
        ``tau``, ``null_sd`` and ``p_value``.

    Example:
        >>> into, out_of = np.array([[1.0], [2.0], [3.0]]), np.array([[1.0, 3.0, 2.0]])
        >>> round(correlation.tau_test(into, out_of).null_sd ** 2, 6)  # 1 / (units - 1)
        0.5
    """
    require_int("seed", seed, 0)
    a, b = unit_profiles(w_prev, w_next)
    n, tau = len(a), float(a @ b) / len(a)
    # One FFT gives all n cyclic shifts of a shuffle, and each shift is itself a uniform shuffle.
    shuffles = np.random.default_rng(seed).permuted(np.tile(b, (-(-_PAIRINGS // n), 1)), axis=1)
    null = fft.irfft(fft.rfft(shuffles) * fft.rfft(a).conj(), n) / n
    sd = null_sd(a, b)
    reached = np.count_nonzero(np.abs(null) >= abs(tau) - 1e-9 * sd)
    return TauTest(tau, sd, float(1 + reached) / (1 + null.size))


def null_sd(a: np.ndarray, b: np.ndarray) -> float:
    """The standard deviation of ``mean(a * shuffled b)``, for centred ``a`` and ``b``."""
    return math.sqrt(np.mean(a**2) * np.mean(b**2) / (len(a) - 1))
