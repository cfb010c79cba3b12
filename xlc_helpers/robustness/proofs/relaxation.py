"""A linear relaxation of many small ReLU networks at once, such as draws from a posterior.

Between ``low < 0 < high``, a ReLU lies within ``half`` of the line ``slope * z + half``, where
``slope = high / (high - low)`` and ``half = -slope * low / 2``. With every unit replaced by its
line, an output is affine in the input, and each unit's error adds at most ``half`` times its
weight in that output. It is looser than the recursion, but costs microseconds and has a gradient.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_ROUNDING = 1e-9  # Ten million times float64's, as a share of the most that any sum can hold.
_TINY = 1e-30


def least_leads(
    weights: Sequence[Tensor], x: Tensor, y: Tensor, eps: float, slack: float = 1.0
) -> Tensor:
    """A floor, over the L2 ball, on the true class's lead over each class: (draws, n, classes).

    The networks have no biases. ``weights`` have the shapes (draws, outputs, inputs), ``x`` has
    (draws, n, inputs) and ``y`` has (draws, n). A ``slack`` below 1 counts only that share of the
    units' errors. That is no bound, but a guess at what a tighter proof will find.
    """
    first, *later = weights
    z, gram = x @ first.mT, first @ first.mT
    # The padding outweighs rounding where the terms of a squared length cancel.
    padding = 2 * sum(first.shape[1:]) * torch.finfo(x.dtype).eps * first.square().sum((1, 2), True)
    gram = gram + padding * _eye(z)
    lines: list[tuple[Tensor, Tensor, Tensor]] = []

    def reach(rows: Tensor) -> Tensor:
        """How far ``rows @ z`` can move, for ``rows`` of shape (draws, n, outputs, units)."""
        errors: Tensor | float = 0.0
        for weight, slope, half in reversed(lines):
            rows = _times(rows, weight)
            errors = errors + (rows.abs() * half[:, :, None]).sum(3)
            rows = rows * slope[:, :, None]
        return errors + eps * (_times(rows, gram) * rows).sum(3).clamp_min(_TINY).sqrt()

    for weight in later:
        moves = reach(_eye(z)[None, None])
        low, high = (z - moves).clamp_max(0), (z + moves).clamp_min(0)
        slope = high / (high - low).where(high > low, 1.0)
        half = -slope * low / 2
        lines.append((weight, slope, slack * half))
        z = z.relu().lerp(slope * z + half, slack) @ weight.mT
    towards = _eye(z)[y][:, :, None] - _eye(z)
    return z.gather(2, y[..., None]) - z - reach(towards)


@torch.no_grad()
def relaxed_proofs(weights: Sequence[Tensor], x: Tensor, y: Tensor, eps: float) -> Tensor:
    """Whether ``least_leads`` proves each label, in float64 and allowing for its rounding."""
    weights, x = [each.double() for each in weights], x.double()
    sizes = (x.norm(dim=2) + eps) * math.prod(w.norm(dim=(1, 2))[:, None] for w in weights)
    clear = least_leads(weights, x, y, eps) > _ROUNDING * sizes[..., None]
    return (clear | functional.one_hot(y, clear.shape[2]).bool()).all(2)


def _eye(z: Tensor) -> Tensor:
    return torch.eye(z.shape[-1], dtype=z.dtype, device=z.device)


def _times(rows: Tensor, matrices: Tensor) -> Tensor:
    return (rows.flatten(1, 2) @ matrices).unflatten(1, rows.shape[1:3])
