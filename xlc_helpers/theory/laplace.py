"""What correlation between layers adds to the KL of a Laplace posterior. Chapter 20 derives it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xlc_helpers.theory._arguments import finite_array

Array = NDArray[np.float64]
_ACCURACY = 1e-6  # In nats, for each row.


def layer_information(jacobians: Sequence[ArrayLike]) -> float:
    """The information between the layers of a Gaussian with covariance ``(I + J'J)^-1``, in nats.

    That is ``(sum_l log det S_ll - log det S) / 2`` for the covariance ``S``: how much larger its
    KL from an independent prior is than if its layers were independent. With two layers it is
    their mutual information. Only matrices as large as the number of rows are factorised.

    Args:
        jacobians: Each layer's block of ``J``, of shape (rows, weights), with the same rows.
            ``J`` is whitened: the prior is standard, and ``J'J`` is the loss's curvature.

    Example:
        >>> round(theory.layer_information([[[1.0]], [[1.0]]]), 6)  # log(4 / 3) / 2
        0.143841
    """
    blocks = [finite_array(block, f"jacobians[{k}]") for k, block in enumerate(jacobians)]
    if not blocks or any(block.ndim != 2 or len(block) != len(blocks[0]) for block in blocks):
        raise ValueError(
            "jacobians must hold a matrix for each layer, all with the same number of rows; got "
            f"shapes {[block.shape for block in blocks]}."
        )
    if len(blocks[0]) > sum(block.shape[1] for block in blocks):
        # Rotating the rows leaves J'J as it is, and all but so many become zero.
        ends = np.cumsum([block.shape[1] for block in blocks])
        blocks = np.split(np.linalg.qr(np.hstack(blocks), mode="r"), ends[:-1], axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        return information_of_kernels([block @ block.T for block in blocks])


def information_of_kernels(kernels: Sequence[Array]) -> float:
    """The same, from each layer's ``J_l J_l'``."""
    whole = sum(kernels[1:], kernels[0])
    if not whole.diagonal().max(initial=0) * np.finfo(float).eps < _ACCURACY:
        raise ValueError("The curvature is so large that the prior is lost in its rounding.")
    without = sum(_half_log_det(whole - kernel) for kernel in kernels)
    return max(0.0, without - (len(kernels) - 1) * _half_log_det(whole))


def _half_log_det(kernel: Array) -> float:
    return float(np.log(np.linalg.cholesky(np.eye(len(kernel)) + kernel).diagonal()).sum())
