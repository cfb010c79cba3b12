"""Checks on a model and its labelled inputs, made once before any attack or measurement."""

import warnings

import torch
from torch import Tensor, nn

from xlc_helpers.robustness.attacks.loop import Bounds
from xlc_helpers.robustness.gradients import borrowed


def check_inputs(model: nn.Module, x: Tensor, y: Tensor, bounds: Bounds = None) -> Tensor:
    """Refuse what would give a meaningless answer. Returns the labels as int64 of shape (n,)."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    if not isinstance(x, Tensor) or not isinstance(y, Tensor):
        raise TypeError("x and y must be torch tensors; convert arrays with torch.as_tensor.")
    if not x.is_floating_point():
        raise TypeError(f"x must be floating point, not {x.dtype}; divide bytes by 255.")
    if y.is_floating_point() or y.shape not in (x.shape[:1], (*x.shape[:1], 1)):
        raise ValueError(
            f"y must hold one integer label for each row of x, but y is {y.dtype} of shape "
            f"{tuple(y.shape)} and x has shape {tuple(x.shape)}."
        )
    if x.ndim < 2 or x.numel() == 0:
        raise ValueError(f"x must be a batch of at least one example, not {tuple(x.shape)}.")
    low, high = map(float, torch.aminmax(x.detach()))
    if not -torch.inf < low <= high < torch.inf:
        raise ValueError("x holds NaN or infinite values.")
    if bounds is not None:
        if not isinstance(bounds, tuple | list) or len(bounds) != 2 or not bounds[0] < bounds[1]:
            raise ValueError(f"bounds must be (low, high) with low < high, not {bounds!r}.")
        if low < x.new_tensor(bounds[0]) or high > x.new_tensor(bounds[1]):
            raise ValueError(
                f"x runs from {low:g} to {high:g}, outside bounds={tuple(bounds)}. Give inputs in "
                "pixel units, and let the model standardise them."
            )
    _check_outputs(model, x[:8], y)
    return y.reshape(-1).long()


def batch_size_for(x: Tensor, pixels: int = 2**21) -> int:
    """Autograd keeps every activation, so large images go a few at a time."""
    return max(1, min(1000, pixels // x[0].numel()))


def _check_outputs(model: nn.Module, x: Tensor, y: Tensor) -> None:
    with borrowed(model, x) as (x,):
        out = model(x)
    if not isinstance(out, Tensor) or out.ndim != 2 or len(out) != len(x) or out.shape[1] < 2:
        found = f"shape {tuple(out.shape)}" if isinstance(out, Tensor) else type(out).__name__
        raise ValueError(
            f"The model must return logits of shape (n, classes), with two classes or more, but "
            f"for {len(x)} examples it returned {found}."
        )
    if not out.isfinite().all():
        raise ValueError("The model returns NaN or infinite logits. Check its weights.")
    if y.min() < 0 or y.max() >= out.shape[1]:
        raise ValueError(
            f"The labels run from {int(y.min())} to {int(y.max())}, but the model has "
            f"{out.shape[1]} classes, numbered from 0."
        )
    if (out >= 0).all() and ((out.sum(1) - 1).abs() < 1e-3).all():
        warnings.warn(
            "The model seems to return probabilities, not logits. Margins will be wrong and "
            "attacks weak; remove its final softmax.",
            stacklevel=4,
        )
