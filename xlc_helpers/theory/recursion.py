"""Theorem 4.2, repaired, for two ways in which one number can correlate adjacent layers.

``"all-ones"`` is the paper's: every weight of a layer with every weight of the next. ``"unit"``
correlates only weights that meet at a hidden unit, and its tau is what Eq. 31 estimates.

In both, the layers' standardised sums have adjacent correlations ``c_l = gain_l tau_l``, and give
the pivots ``a_l = 1 - c_l^2 / a_{l-1}``. The unit structure also has, for each pair of layers,
``N_{l-1} - 1`` contrasts between hidden units. Each is an independent pair with correlation c_l.
"""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import eigvalsh_tridiagonal

from xlc_helpers._checks import require_choice
from xlc_helpers.theory._arguments import finite_array, one_or_each

Structure = Literal["all-ones", "unit"]
Array = NDArray[np.float64]


def _links(widths: Sequence[int], structure: Structure) -> tuple[Array, Array]:
    """For each adjacent pair of layers, its gain and its number of correlated contrasts."""
    require_choice("structure", structure, get_args(Structure))
    sizes = finite_array(widths, "widths")
    if sizes.ndim != 1 or len(sizes) < 2:
        raise ValueError("widths must list N_0 to N_L, input first, such as [3072, 256, 10].")
    if (sizes < 1).any() or (sizes != np.floor(sizes)).any():
        raise ValueError(f"widths must be positive whole numbers; got {sizes.tolist()}.")
    # Roots first: the product of four widths may overflow where its root does not.
    before, hidden, after = np.sqrt(sizes[:-2]), sizes[1:-1], np.sqrt(sizes[2:])
    if structure == "unit":
        return before * after, hidden - 1
    return before * hidden * after, np.zeros_like(hidden)


def sum_gains(widths: Sequence[int]) -> Array:
    """``sqrt(d_{l-1} d_l)`` for each adjacent pair: the sums' correlation over an all-ones tau."""
    return _links(widths, "all-ones")[0]


def _deficits(gains: Array, taus: Array, structure: Structure) -> list[float]:
    """``1 - a_l`` for l = 1..L. Carrying ``a_l`` itself would round a tiny tau away.

    Every ``a_l > 0`` implies every ``c_l^2 < 1``, so the contrasts add no condition.
    """
    deficits = [0.0]
    for layer, (gain, tau) in enumerate(zip(gains.tolist(), taus.tolist(), strict=True), start=2):
        previous = 1 - deficits[-1]
        deficit = (gain * tau) * (gain * tau) / previous
        if not deficit < 1:
            option = "" if structure == "all-ones" else f", structure={structure!r}"
            raise ValueError(
                f"tau = {tau:.4g} between layers {layer - 1} and {layer} gives a covariance that "
                f"is not positive definite. Given the layers before it, layer {layer} needs "
                f"|tau| < {math.sqrt(previous) / gain:.4g}. max_common_tau(widths{option}) is the "
                "limit for one tau shared by all pairs."
            )
        deficits.append(deficit)
    return deficits


def correlation_kl(
    widths: Sequence[int], taus: ArrayLike, *, structure: Structure = "all-ones"
) -> float:
    """The KL divergence, in nats, that correlations between adjacent layers add.

    ``widths`` lists N_0 to N_L. ``taus`` holds the L - 1 correlations of adjacent layers, or one
    number for all of them. With ``a_1 = 1`` and ``a_l = 1 - t_l / a_{l-1}``, ``structure`` is

    - ``"all-ones"``, Theorem 4.2: every pair of weights has the correlation tau. Then
      ``t_l = d_{l-1} d_l tau_l^2`` with ``d_l = N_l N_{l-1}``, and the KL is
      ``-1/2 sum_l log a_l``.
    - ``"unit"``, which Eq. 31 estimates: only weights that meet at a hidden unit have it. Then
      ``t_l = N_{l-2} N_l tau_l^2``, and the KL gains ``-1/2 sum_l (N_{l-1} - 1) log(1 - t_l)``.

    The cost is O(L). A tau that no such covariance can have raises ``ValueError``.

    Args:
        widths: The L + 1 numbers of units, from the input to the classes.
        taus: Correlations in (-1, 1): one number, or L - 1 of them.
        structure: ``"all-ones"`` or ``"unit"``: which pairs of weights are correlated.

    Example:
        >>> round(theory.correlation_kl([3072, 256, 10], 0.003, structure="unit"), 1)
        41.4
    """
    gains, contrasts = _links(widths, structure)
    each = one_or_each(taus, len(gains), "taus", "pair of adjacent layers")
    chain = [-math.log1p(-deficit) for deficit in _deficits(gains, each, structure)]
    return math.fsum([*chain, *(-contrasts * np.log1p(-((gains * each) ** 2)))]) / 2


def correlation_kl_gradient(
    widths: Sequence[int], taus: ArrayLike, *, structure: Structure = "all-ones"
) -> Array:
    """The L - 1 derivatives of ``correlation_kl`` with respect to each tau, in nats, in O(L).

    ``dKL/dtau_l = (t_l / tau_l) g_l / a_{l-1}``, where ``g_L = 1 / a_L`` and
    ``g_{l-1} = (1 + (1 - a_l) g_l) / a_{l-1}``. The unit structure adds
    ``(t_l / tau_l) (N_{l-1} - 1) / (1 - t_l)``. For one shared tau, sum the entries.

    Args:
        widths: The L + 1 numbers of units, from the input to the classes.
        taus: Correlations in (-1, 1): one number, or L - 1 of them.
        structure: ``"all-ones"`` or ``"unit"``: which pairs of weights are correlated.

    Example:
        >>> theory.correlation_kl_gradient([1, 1, 1], 0.5).round(3).tolist()
        [0.667]
    """
    gains, contrasts = _links(widths, structure)
    each = one_or_each(taus, len(gains), "taus", "pair of adjacent layers")
    deficits = _deficits(gains, each, structure)
    gradient = gains * (gains * each) * contrasts / (1 - (gains * each) ** 2)
    g = 1 / (1 - deficits[-1])
    for pair in reversed(range(len(gains))):
        previous = 1 - deficits[pair]
        gradient[pair] += gains[pair] * (gains[pair] * each[pair]) * g / previous
        g = (1 + deficits[pair + 1] * g) / previous
    return gradient


def max_common_tau(widths: Sequence[int], *, structure: Structure = "all-ones") -> float:
    """The shared ``|tau|`` at which the covariance stops being positive definite.

    It is ``1 / lambda_max(G)``, where the tridiagonal G has a zero diagonal, and beside it
    ``sqrt(d_{l-1} d_l)`` for ``"all-ones"`` or ``sqrt(N_{l-2} N_l)`` for ``"unit"``. The limit
    itself is infeasible.

    Args:
        widths: The L + 1 numbers of units, from the input to the classes.
        structure: ``"all-ones"`` or ``"unit"``: which pairs of weights are correlated.

    Example:
        >>> round(theory.max_common_tau([3072, 256, 10], structure="unit"), 6)
        0.005705
    """
    gains, _ = _links(widths, structure)
    if len(gains) == 0:
        raise ValueError("One layer has no neighbour to correlate with; give at least 3 widths.")
    last, scale = len(gains), gains.max()
    largest = eigvalsh_tridiagonal(
        np.zeros(last + 1), gains / scale, select="i", select_range=(last, last)
    )
    return float(1 / (scale * largest[0]))
