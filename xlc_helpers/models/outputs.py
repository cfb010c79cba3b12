"""Reading logits from whatever a classifier returns."""

from collections.abc import Mapping

import torch
from torch import Tensor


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
        return _unwrapped(output[0])
    keys = f" with the keys {list(output)}" if isinstance(output, Mapping) else ""
    raise ValueError(
        f"The model must return logits, but it returned {type(output).__name__}{keys}. Return a "
        "tensor, or name the logits 'logits'."
    )
