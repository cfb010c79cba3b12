"""What a norm gives the attack: a random start, a unit step and a projection.

Each function takes one flattened example to a row.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Norm(NamedTuple):
    start: Callable[[int, int, torch.Generator], Tensor]  # Uniform in the unit ball.
    normalise: Callable[[Tensor], Tensor]  # The steepest direction of unit length.
    project: Callable[[Tensor, float], Tensor]
    # Which entries of a perturbation in the ball can take their larger value, and leave it there.
    affords: Callable[[Tensor, Tensor, float], Tensor]


def largest(sizes: Tensor) -> Tensor:
    """Each row's largest size. Dividing a gradient by it stops its squares from underflowing.

    Adding a small constant to the norm instead would shorten the step wherever the gradient is
    tiny, and silently weaken the attack. A zero row stays zero.
    """
    top = sizes.amax(1, keepdim=True)
    return torch.where(top > 0, top, 1.0)


def _l2_start(n: int, size: int, random: torch.Generator) -> Tensor:
    radius = torch.rand(n, 1, generator=random) ** (1 / size)
    return _l2_normalise(torch.randn(n, size, generator=random)) * radius


def _l2_normalise(g: Tensor) -> Tensor:
    g = g / largest(g.abs())
    # After rescaling, only a zero row has a norm below 1.
    return g.div_(torch.linalg.vector_norm(g, dim=1, keepdim=True).clamp_min(1))


def l2_shrink(delta: Tensor, eps: float) -> Tensor:
    """The factor that brings each row into the ball."""
    length = torch.linalg.vector_norm(delta, dim=1, keepdim=True)
    return torch.where(length > eps, eps / length, 1.0)


def _l2_affords(delta: Tensor, larger: Tensor, eps: float) -> Tensor:
    spent = delta.square()
    return (larger.square() - spent).cumsum(1) <= eps**2 - spent.sum(1, keepdim=True)


NORMS = {
    "l2": Norm(
        _l2_start, _l2_normalise, lambda delta, eps: delta * l2_shrink(delta, eps), _l2_affords
    ),
    "linf": Norm(
        lambda n, size, random: 2 * torch.rand(n, size, generator=random) - 1,
        torch.sign,
        lambda delta, eps: delta.clamp(-eps, eps),
        lambda delta, larger, eps: larger.abs() <= eps,
    ),
}
