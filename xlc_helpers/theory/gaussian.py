"""Theorem 4.1 and Lemma A.6: Gaussian layers with any cross-covariance between neighbours."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xlc_helpers.theory._arguments import finite_array, one_or_each

Array = NDArray[np.float64]


def _variance_cost(posterior_sd: Array, prior_sd: Array) -> Array:
    """``r - 1 - log r`` for the variance ratio r, accurate also where r is nearly 1."""
    excess = (posterior_sd - prior_sd) / prior_sd * (posterior_sd + prior_sd) / prior_sd
    series = sum((-excess) ** k / k for k in range(9, 1, -1))
    return np.where(abs(excess) < 0.01, series, excess - 2 * np.log(posterior_sd / prior_sd))


def _standardise(
    shifts: Sequence[ArrayLike],
    cross: Sequence[ArrayLike],
    posterior_sd: ArrayLike,
    prior_sd: ArrayLike | None,
) -> tuple[float, list[Array]]:
    """The sum of the marginal KLs, and the cross-covariances as correlations."""
    means = [finite_array(shift, f"shifts[{i}]") for i, shift in enumerate(shifts)]
    if not means or any(mean.ndim == 0 or mean.size == 0 for mean in means):
        raise ValueError("shifts must hold one non-empty array a layer; use zeros for no shift.")
    if len(cross) != len(means) - 1:
        raise ValueError(
            f"cross must hold one block for each pair of adjacent layers ({len(means) - 1} here); "
            f"got {len(cross)}."
        )
    posterior = one_or_each(posterior_sd, len(means), "posterior_sd", "layer")
    prior = (
        posterior if prior_sd is None else one_or_each(prior_sd, len(means), "prior_sd", "layer")
    )
    if (posterior <= 0).any() or (prior <= 0).any():
        raise ValueError("posterior_sd and prior_sd are standard deviations, and must be positive.")
    sizes = [mean.size for mean in means]
    blocks = []
    for i, given in enumerate(cross):
        block = finite_array(given, f"cross[{i}]")
        if block.shape != (sizes[i], sizes[i + 1]):
            raise ValueError(
                f"cross[{i}] joins the flattened layers {i + 1} and {i + 2}, so its shape must be "
                f"{sizes[i], sizes[i + 1]}; got {block.shape}."
            )
        blocks.append(block / posterior[i] / posterior[i + 1])
    moved = sum(np.sum((mean / sd) ** 2) for mean, sd in zip(means, prior, strict=True))
    return float(moved + np.dot(sizes, _variance_cost(posterior, prior))) / 2, blocks


def _dependence(blocks: list[Array]) -> float:
    """``-1/2 sum log det A_l``, with ``A_l = I - C_l^T A_{l-1}^{-1} C_l`` (Eq. 14).

    Each ``A_l`` is held as ``I - V diag(s^2) V^T``, so that log1p keeps small blocks accurate.
    """
    total = 0.0
    stretch, directions = np.zeros(0), np.zeros((0, len(blocks[0]) if blocks else 0))
    for layer, block in enumerate(blocks, start=2):
        whitened = block + directions.T @ (stretch[:, None] * (directions @ block))
        _, singular, directions = np.linalg.svd(whitened, full_matrices=False)
        if singular[0] >= 1:
            raise ValueError(
                f"The covariance is not positive definite at layer {layer}. Given the layers "
                f"before it, scale cross[{layer - 2}] by less than {1 / singular[0]:.4g}."
            )
        logs = np.log1p(-(singular**2))
        total -= float(logs.sum()) / 2
        stretch = np.expm1(-logs / 2)
    return total


def gaussian_kl(
    shifts: Sequence[ArrayLike],
    cross: Sequence[ArrayLike],
    *,
    posterior_sd: ArrayLike = 1.0,
    prior_sd: ArrayLike | None = None,
) -> float:
    """The exact KL(posterior || prior), in nats, of layers correlated with their neighbours.

    ``KL = 1/2 sum_l (|shift_l|^2 / prior_sd_l^2 + d_l (r_l - 1 - log r_l) - log det A_l)``,
    where ``r_l`` is the posterior's variance over the prior's, and ``A_l`` follows Eq. 14.

    ``shifts`` holds, for each layer, the posterior's mean minus the prior's, in any shape.
    ``cross`` holds the L - 1 covariances between adjacent layers, flattened row by row, each of
    shape ``(d_{l-1}, d_l)``. A standard deviation is one number or one a layer, and the prior's
    defaults to the posterior's. A covariance that is not positive definite raises ``ValueError``.

    Args:
        shifts: L arrays, of d_l entries each, in the units of the weights.
        cross: L - 1 arrays of shape (d_{l-1}, d_l), in those units squared.
        posterior_sd: The standard deviation of each weight: one number, or L.
        prior_sd: The same for the prior.

    Example:
        >>> round(theory.gaussian_kl([[0.0], [0.0]], [[[0.6]]]), 4)  # -log(1 - 0.36) / 2
        0.2231
    """
    marginal, blocks = _standardise(shifts, cross, posterior_sd, prior_sd)
    return marginal + _dependence(blocks)


def gaussian_kl_lower_bound(
    shifts: Sequence[ArrayLike],
    cross: Sequence[ArrayLike],
    *,
    posterior_sd: ArrayLike = 1.0,
    prior_sd: ArrayLike | None = None,
) -> float:
    """The lower bound of Theorem 4.1 on ``gaussian_kl``, which takes the same arguments.

    It puts ``|K_l|_F^2 / (posterior_sd_{l-1} posterior_sd_l)^2`` in place of ``-log det A_l``.

    Args:
        shifts: L arrays, of d_l entries each, in the units of the weights.
        cross: L - 1 arrays of shape (d_{l-1}, d_l), in those units squared.
        posterior_sd: The standard deviation of each weight: one number, or L.
        prior_sd: The same for the prior.

    Example:
        >>> round(theory.gaussian_kl_lower_bound([[0.0], [0.0]], [[[0.6]]]), 4)  # 0.36 / 2
        0.18
    """
    marginal, blocks = _standardise(shifts, cross, posterior_sd, prior_sd)
    _dependence(blocks)  # The theorem says nothing of a matrix that is no covariance.
    return marginal + sum(float(np.sum(block**2)) for block in blocks) / 2
