"""The activations whose slopes are known, and the region that holds each one's graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Enclosure(NamedTuple):
    """Over a unit's range, its output is a constant plus ``centre * s + spread * w``.

    Here ``s`` is the input less an anchor, and ``|w| <= |s|``. ``start`` is ``s`` at the clean
    input. For a ``kinked`` unit the anchor is its one corner, and ``w`` is exactly ``|s|``.
    """

    centre: Tensor
    spread: Tensor
    start: Tensor
    kinked: Tensor


@dataclass(frozen=True)
class Activation:
    """A function whose slope lies between ``least`` and ``most``.

    A piecewise linear one has ``knots``, and the ``slopes`` around them. A ``bell`` is the
    derivative of one that is steepest at zero, and flatter ever further out.
    """

    function: Callable[[Tensor], Tensor]
    least: float
    most: float
    knots: tuple[float, ...] = ()
    slopes: tuple[float, ...] = ()
    bell: Callable[[Tensor], Tensor] | None = None

    def anywhere(self, like: Tensor) -> Enclosure:
        zero = torch.zeros_like(like)
        middle, half = (self.most + self.least) / 2, (self.most - self.least) / 2
        return Enclosure(zero + middle, zero + half, zero, zero.bool())

    def between(self, clean: Tensor, low: Tensor, high: Tensor, local: bool) -> Enclosure:
        """For inputs from ``low`` to ``high``. Unless ``local``, all units keep the same slopes."""
        found = self.anywhere(clean)
        if self.bell is not None and local:
            least = torch.minimum(self.bell(low), self.bell(high))
            most = self.bell(torch.zeros_like(low).clamp(low, high))
            return found._replace(centre=(most + least) / 2, spread=(most - least) / 2)
        if not self.knots:
            return found
        knots, slopes = clean.new_tensor(self.knots), clean.new_tensor(self.slopes)
        middle = (low + high) / 2
        inside = ((low[..., None] < knots) & (knots < high[..., None])).sum(-1)
        nearest = (middle[..., None] - knots).abs().argmin(-1)
        straight = (inside == 0) & local
        kinked = (inside <= 1) & ~straight
        spread = torch.where(kinked, slopes.diff()[nearest] / 2, found.spread)
        return Enclosure(
            torch.where(straight, slopes[torch.bucketize(middle, knots)], found.centre),
            torch.where(straight, 0, spread),
            torch.where(kinked, clean - knots[nearest], 0),
            kinked,
        )


def _clamp(low: float, high: float) -> Activation:
    return Activation(partial(torch.clamp, min=low, max=high), 0, 1, (low, high), (0, 1, 0))


def _leaky(slope: float) -> Activation:
    function = partial(F.leaky_relu, negative_slope=slope)
    return Activation(function, min(slope, 1), max(slope, 1), (0,), (slope, 1))


def _bell(height: float, width: float) -> Callable[[Tensor], Tensor]:
    return lambda z: height / (z / width).cosh().square()


# The ends of the last two are their derivatives' extremes, rounded outwards.
KNOWN: dict[type, Callable[[Any], Activation]] = {
    nn.ReLU: lambda _: _leaky(0.0),
    nn.LeakyReLU: lambda layer: _leaky(layer.negative_slope),
    nn.ReLU6: lambda layer: _clamp(layer.min_val, layer.max_val),
    nn.Hardtanh: lambda layer: _clamp(layer.min_val, layer.max_val),
    nn.Sigmoid: lambda _: Activation(torch.sigmoid, 0, 0.25, bell=_bell(0.25, 2)),
    nn.Tanh: lambda _: Activation(torch.tanh, 0, 1, bell=_bell(1, 1)),
    nn.GELU: lambda layer: Activation(partial(F.gelu, approximate=layer.approximate), -0.13, 1.13),
    nn.SiLU: lambda _: Activation(F.silu, -0.1, 1.1),
}
