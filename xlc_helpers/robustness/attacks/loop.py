"""The one PGD loop, and the general space in which it moves: the pixels."""

from collections.abc import Iterable
from typing import Protocol

import torch
from torch import Tensor, nn

from xlc_helpers.robustness.attacks.losses import Direction, logit_margin
from xlc_helpers.robustness.attacks.norms import Norm
from xlc_helpers.robustness.gradients import PullBack, with_autograd

Bounds = tuple[float, float] | None


class Space(Protocol):
    """A batch of perturbations, in whatever coordinates are cheapest."""

    def evaluate(self) -> tuple[Tensor, PullBack]:
        """The logits here, and the map from a direction in logit space to a gradient."""

    def step(self, gradient: Tensor, size: float) -> None:
        """Take a normalised step, then project onto the ball."""

    def position(self) -> list[Tensor]:
        """The current coordinates: matrices with a row for each example."""

    def inputs(self, position: list[Tensor]) -> Tensor:
        """The perturbed inputs at ``position``."""


def ascend(space: Space, loss: Direction, sizes: Iterable[float]) -> None:
    """Projected gradient ascent, with a step for each of the ``sizes``."""
    for size in sizes:
        logits, pull_back = space.evaluate()
        space.step(pull_back(loss(logits)), size)


def worst_iterate(
    space: Space, loss: Direction, y: Tensor, sizes: Iterable[float]
) -> tuple[Tensor, Tensor]:
    """For each example, the iterate with the smallest logit margin, and that margin."""
    best = [coordinates.clone() for coordinates in space.position()]
    lowest = torch.full_like(y, torch.inf, dtype=best[0].dtype)

    def watched(logits: Tensor) -> Tensor:
        # A NaN output is not a correct answer.
        margin = logit_margin(logits, y).nan_to_num(-torch.inf)
        better = margin < lowest
        lowest.copy_(torch.where(better, margin, lowest))
        for kept, current in zip(best, space.position(), strict=True):
            # Exact at weights 0 and 1, and several times as fast as torch.where.
            kept.lerp_(current, better[:, None].to(kept.dtype))
        return logits

    ascend(space, lambda logits: loss(watched(logits)), sizes)
    watched(space.evaluate()[0])
    return space.inputs(best), lowest


class PixelSpace:
    """Perturbations stored pixel by pixel. This serves any model, norm and bounds."""

    def __init__(
        self,
        model: nn.Module,
        x: Tensor,
        start: Tensor | None,
        norm: Norm,
        eps: float,
        bounds: Bounds,
    ) -> None:
        self.model, self.norm, self.eps, self.bounds = model, norm, eps, bounds
        self.shape, self.x = x.shape[1:], x.flatten(1)
        self.delta = torch.zeros_like(self.x)
        if start is not None:
            self.move_to(self.delta + start)

    def evaluate(self) -> tuple[Tensor, PullBack]:
        return with_autograd(self.model, self.inputs(self.position()))

    def step(self, gradient: Tensor, size: float) -> None:
        unit = self.norm.normalise(gradient.reshape(self.x.shape))
        self.move_to(self.delta.add_(unit, alpha=size))

    def position(self) -> list[Tensor]:
        return [self.delta]

    def inputs(self, position: list[Tensor]) -> Tensor:
        moved = self.x + position[0]
        return (moved if self.bounds is None else moved.clamp_(*self.bounds)).view(-1, *self.shape)

    def move_to(self, delta: Tensor) -> None:
        self.delta = self.clipped(self.norm.project(delta, self.eps))

    def clipped(self, delta: Tensor) -> Tensor:
        if self.bounds is None:
            return delta
        return delta.add_(self.x).clamp_(*self.bounds).sub_(self.x)
