"""The activations whose slopes are known, everywhere and near a given input."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from xlc_helpers.models.reading.graph import Node
from xlc_helpers.robustness.proofs.affine import ROUNDING, TINY

KNOWN = "ReLU, leaky ReLU, clamps such as ReLU6, abs, sigmoid, tanh, GELU and SiLU"
_CELLS = 16  # On each side, for the secants of a smooth unit.
_LEAST_SPREAD = 1e-3  # Of a smooth unit's slopes, as a share of the steepest.


@dataclass(frozen=True)
class Activation:
    """A function whose slope lies between ``least`` and ``most``.

    A piecewise linear one has ``knots``, and the ``slopes`` around them. A ``bell`` is the
    derivative of one that is steepest at zero, and flatter ever further out.
    """

    function: Callable[[Tensor], Tensor] = field(compare=False)
    name: str
    least: float
    most: float
    knots: tuple[float, ...] = ()
    slopes: tuple[float, ...] = ()
    bell: Callable[[Tensor], Tensor] | None = field(default=None, compare=False)

    @property
    def steepest(self) -> float:
        return max(-self.least, self.most)

    def slip(self, z: Tensor, h: Tensor) -> Tensor:
        """More than rounding can put into ``h``, the function's value at a rounded ``z``."""
        return 64 * ROUNDING * (self.steepest * z.abs() + h.abs()) + TINY

    def anywhere(self, like: Tensor) -> Tensor:
        """The least and the greatest slope, stacked."""
        return torch.stack([torch.full_like(like, end) for end in (self.least, self.most)])

    def near(self, z: Tensor, reach: Tensor) -> Tensor:
        """The same within ``reach`` of ``z``."""
        reach = reach + 4 * ROUNDING * (z.abs() + reach)
        low, high = z - reach, z + reach
        if self.bell is not None:
            least = torch.minimum(self.bell(low), self.bell(high))
            most = self.bell(torch.zeros_like(low).clamp(low, high))
            extra = _LEAST_SPREAD * self.most / 2
            return torch.stack([least - extra, most + extra]).clamp(self.least, self.most)
        if not self.knots:
            return self.anywhere(z)
        found = self.anywhere(z)
        pieces = pairwise((-math.inf, *self.knots, math.inf))
        for slope, (start, end) in zip(self.slopes, pieces, strict=True):
            found.masked_fill_((start < low) & (high < end), slope)
        return found

    def secants(self, z: Tensor, reach: Tensor) -> Tensor:
        """Bounds on the slopes of the lines from the point at ``z`` to those within ``reach``."""
        found = self.near(z, reach)
        if self.bell is not None:  # A secant's slope is the mean of those that it passes.
            half = reach / (2 * _CELLS)
            odd = torch.arange(1, 2 * _CELLS, 2).to(z)
            middles = z + torch.tensordot(torch.stack([odd, -odd]), half, 0)
            cells = self.near(middles, half + 8 * ROUNDING * (z.abs() + reach))
            least, most = (
                (cells.cumsum(2).movedim(2, -1) / (odd + 1) * 2).movedim(-1, 2).flatten(1, 2)
            )
            means = least.amin(0) * (1 - 1e-12), most.amax(0) * (1 + 1e-12)
            return torch.stack(means).clamp(found[0], found[1])
        if not self.knots:
            return found
        # Along a straight piece such a slope only rises or only falls.
        moves = torch.stack([-reach, reach, *((k - z).clamp(-reach, reach) for k in self.knots)])
        ends, h = self.function(z + moves), self.function(z)
        slopes = (ends - h) / moves
        doubt = 4 * self.slip(z.abs() + reach, ends.abs() + h.abs()) / moves.abs()
        least = (slopes - doubt).nan_to_num(-math.inf).amin(0)
        most = (slopes + doubt).nan_to_num(math.inf).amax(0)
        return torch.stack([least, most]).clamp(found[0], found[1])

    def furthest(self, z: Tensor, reach: Tensor) -> Tensor:
        """How far the output can move, if the input moves by at most ``reach`` from ``z``."""
        return (self.secants if self.knots else self.near)(z, reach).abs().amax(0) * reach


def _clamp(low: object, high: object) -> Activation | None:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if not (isinstance(low, int | float) and isinstance(high, int | float) and low < high):
        return None
    knots = tuple(end for end in (low, high) if math.isfinite(end))
    slopes = (0,) * math.isfinite(low) + (1,) + (0,) * math.isfinite(high)
    return Activation(partial(torch.clamp, min=low, max=high), "clamp", 0, 1, knots, slopes)


def _leaky(slope: float) -> Activation:
    function = partial(F.leaky_relu, negative_slope=slope) if slope else torch.relu
    return Activation(function, "leaky", min(slope, 1), max(slope, 1), (0,), (slope, 1))


def _bell(height: float, width: float) -> Callable[[Tensor], Tensor]:
    return lambda z: height / (z / width).cosh().square()


ABSOLUTE = Activation(torch.abs, "abs", -1, 1, (0,), (-1, 1))


def activation_of(node: Node) -> Activation | None:
    """What is known of the operation, if it is one of these activations."""
    args = node.args
    match node.op if node.kind == "activation" else None:
        case "relu" | "leaky_relu":
            return _leaky(args.get("negative_slope", 0.0))
        case "abs":
            return ABSOLUTE
        case "relu6":
            return _clamp(0, 6)
        case "hardtanh":
            return _clamp(args["min_val"], args["max_val"])
        case "clamp" | "clip" | "clamp_min" | "clamp_max":
            return _clamp(args.get("min"), args.get("max"))
        case "sigmoid" | "special_expit":
            return Activation(torch.sigmoid, "sigmoid", 0, 0.25, bell=_bell(0.25, 2))
        case "tanh":
            return Activation(torch.tanh, "tanh", 0, 1, bell=_bell(1, 1))
        # The ends of the last two are their derivatives' extremes, rounded outwards.
        case "gelu":
            form = args["approximate"]
            return Activation(partial(F.gelu, approximate=form), f"gelu {form}", -0.13, 1.13)
        case "silu":
            return Activation(F.silu, "silu", -0.1, 1.1)
    return None
