"""The cross-layer paper's estimator, Eq. 31."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def tau_hat(w_prev: Any, w_next: Any) -> float:
    """The mean Pearson correlation between rows of ``w_next`` and columns of ``w_prev`` (Eq. 31).

    Weights are tensors or arrays in torch's layout: (out, in), or (out, in, ...) for a convolution,
    where the shared axis is the channel. A constant row or column, as pruning leaves, has no
    correlation and is left out of the mean.

    Args:
        w_prev: The weights into the units, of shape (units, inputs, ...).
        w_next: The weights out of them, of shape (outputs, units, ...).

    Returns:
        A correlation, in [-1, 1].

    Example:
        >>> into, out_of = np.array([[1.0], [2.0], [3.0]]), np.array([[1.0, 3.0, 2.0]])
        >>> round(correlation.tau_hat(into, out_of), 6)
        0.5
    """
    a, b = unit_profiles(w_prev, w_next)
    return float(a @ b) / len(a)


def unit_profiles(w_prev: Any, w_next: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each shared unit's mean standardised outgoing weight, and its mean incoming one.

    The triple sum of Eq. 31 factors into the mean of their product.
    """
    incoming, outgoing = by_unit(_checked(w_prev, "w_prev"), _checked(w_next, "w_next"))
    for name, matrix in (("column of w_prev", incoming), ("row of w_next", outgoing)):
        if not _varies(matrix).any():
            raise ValueError(f"Every {name} is constant, so no correlation is defined.")
    return profile(outgoing).cpu().numpy(), profile(incoming).cpu().numpy()


def by_unit(w_prev: Tensor, w_next: Tensor) -> tuple[Tensor, Tensor]:
    """Both layers as matrices with a row for each shared unit."""
    if w_prev.shape[0] != w_next.shape[1]:
        raise ValueError(
            f"w_prev has {w_prev.shape[0]} outputs but w_next has {w_next.shape[1]} inputs. Give "
            "consecutive layers, the earlier first, each in torch's (out, in) layout."
        )
    return w_prev.flatten(1), w_next.transpose(0, 1).flatten(1)


def profile(matrix: Tensor) -> Tensor:
    """Standardise each column over the units, then average the columns. Differentiable."""
    centred, varies = matrix - matrix.mean(0), _varies(matrix)
    variance = torch.where(varies, centred.square().mean(0), 1.0)
    return centred @ (varies * variance.rsqrt()) / varies.sum()


def _varies(matrix: Tensor) -> Tensor:
    return matrix.detach().amax(0) > matrix.detach().amin(0)


def _checked(weight: Any, name: str) -> Tensor:
    try:
        tensor = weight.detach() if isinstance(weight, Tensor) else torch.tensor(np.array(weight))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a tensor or an array, such as layer.weight, not "
            f"{type(weight).__name__}."
        ) from error
    if tensor.ndim < 2 or tensor.numel() == 0:
        raise ValueError(f"{name} must be a weight matrix, not of shape {tuple(tensor.shape)}.")
    tensor = tensor.cpu().double()
    if not all(end.isfinite() for end in torch.aminmax(tensor)):
        raise ValueError(f"{name} holds NaN or infinite weights.")
    return tensor
