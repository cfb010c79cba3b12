"""Reading logits from whatever a classifier returns."""

import warnings
from collections.abc import Mapping
from contextlib import suppress

import torch
from torch import Tensor, nn


def call_model(model: nn.Module, x: Tensor) -> Tensor:
    """The logits of ``model(x)``, whatever its precision. It gets a copy, to change as it likes."""
    dtype = next((p.dtype for p in model.parameters() if p.is_floating_point()), x.dtype)
    if dtype != x.dtype:
        # A model that converts its own input may need the full precision first.
        with suppress(RuntimeError, ValueError):
            return as_logits(model(x.clone()), x.shape[0])
    return as_logits(model(x.to(dtype, copy=True)), x.shape[0])


def as_logits(output: object, n: int | None = None) -> Tensor:
    """A model's output as logits of shape (examples, classes), in float32 or float64.

    It may be a tensor, a mapping or object that holds ``logits``, or a tuple that starts with
    them. One logit z for each example is a binary classifier's, and becomes (0, z). Give the
    number of examples, ``n``, where it is known: ``squeeze()`` makes a batch of one ambiguous.
    """
    z = _unwrapped(output)
    found = tuple(z.shape)
    if z.ndim < 2:
        z = z.reshape(1, -1) if n == 1 else z.reshape(-1, 1)
    if z.shape[1:].numel() != z.shape[1] or n not in (None, z.shape[0]):
        raise ValueError(
            "The model must return logits of shape (n, classes), but it returned shape "
            f"{found}{'' if n is None else f' for {n} examples'}."
        )
    if not z.is_floating_point():
        raise ValueError(f"The model must return logits, not {z.dtype}. Remove its final argmax.")
    # Half precision would round the softmax, and differences of logits, far more than the model.
    z = z.flatten(1).to(torch.promote_types(z.dtype, torch.float32))
    return torch.cat([torch.zeros_like(z), z], 1) if z.shape[1] == 1 else z


def _unwrapped(output: object) -> Tensor:
    if isinstance(output, Tensor):
        return output
    if hasattr(output, "logits"):
        return _unwrapped(output.logits)
    if isinstance(output, Mapping) and ("logits" in output or len(output) == 1):
        return _unwrapped(output.get("logits", next(iter(output.values()))))
    if isinstance(output, tuple | list) and output:
        first = _unwrapped(output[0])
        rest = [each for each in output[1:] if isinstance(each, Tensor) and each.ndim == 2]
        if any(each.shape[:1] == first.shape[:1] and each.numel() < first.numel() for each in rest):
            warnings.warn(
                "The model returns a tuple whose first entry, taken as the logits, is wider than a "
                "later one. If it holds features, return the logits first, or in a dict.",
                stacklevel=2,
            )
        return first
    keys = f" with the keys {list(output)}" if isinstance(output, Mapping) else ""
    raise ValueError(
        f"The model must return logits, but it returned {type(output).__name__}{keys}. Return a "
        "tensor, or name the logits 'logits'."
    )
