"""One affine step of a network, on flat vectors with a row for each case."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import torch
from torch import Tensor

from xlc_helpers.models.reading.graph import Node, Slot
from xlc_helpers.robustness.proofs import stretch
from xlc_helpers.robustness.proofs.affine import (
    ROUNDING,
    TINY,
    is_rescaling,
    linear_part,
    positive_part,
    roundings,
)

Function = Callable[..., Tensor]
ROOM = 1 + 1e-6  # For the rounding of a norm, or of any other sum of positive terms.


@dataclass(frozen=True, eq=False)
class Map:
    """``whole`` is a function of the values that ``inputs`` numbers, which have these ``widths``.

    ``linear`` leaves out its constant terms. ``positive`` and ``absolute`` are those two with every
    sign made positive. Each computed entry is off by at most ``slip`` times their value.
    ``norm`` bounds a layer's stretch, and ``rows`` the length of each row of its matrix.
    A ``matrix`` is one linear layer on all of its input. A ``diagonal`` map only rescales.
    """

    inputs: tuple[int, ...]
    widths: tuple[int, ...]
    whole: Function
    linear: Function
    positive: Function
    absolute: Function
    slip: float
    device: torch.device
    norm: float = math.inf
    rows: Tensor | None = None
    matrix: bool = False
    diagonal: bool = False

    @cached_property
    @torch.enable_grad()
    def absolute_norms(self) -> list[float]:
        """Schur's test: no norm exceeds the root of the largest row sum times column sum."""
        ones = [torch.ones(1, n, dtype=torch.float64, device=self.device) for n in self.widths]
        found = []
        for one in ones:
            given = one.clone().requires_grad_()
            across = self.absolute(*(given if each is one else 0 * each for each in ones))
            (down,) = torch.autograd.grad(across.sum(), given)
            found.append(ROOM * float(across.detach().max().sqrt() * down.max().sqrt()) + TINY)
        return found

    @cached_property
    def norms(self) -> list[float]:
        return [min(each, ROOM * self.norm + TINY) for each in self.absolute_norms]


def map_of(nodes: Sequence[Node], inputs: Sequence[int], device: torch.device) -> Map:
    """One affine node, or a layer and the rescalings that follow it."""
    first = nodes[0]
    linear = [linear_part(node) for node in nodes]
    forms = nodes, linear, [*map(positive_part, nodes)], [*map(positive_part, linear)]
    whole, plain, positive, absolute = map(_flat, forms)
    norm, rows = math.inf, None
    if first.kind == "layer":
        if not first.weight.isfinite().all():
            raise ValueError("The model holds NaN or infinite weights.")
        scale = torch.ones(first.shape, dtype=torch.float64, device=device)
        for node in linear[1:]:
            scale = node(scale).abs()
        weight, axis = first.weight.to(scale), first.unit_axis
        by_unit = scale.movedim(axis, 0).reshape(len(weight), -1).amax(1)
        norm = stretch.of_layer(first, weight * by_unit.view(-1, *[1] * (weight.ndim - 1)))
        lengths = weight.flatten(1).norm(dim=1) + TINY
        rows = (scale.movedim(axis, -1) * lengths).movedim(-1, axis).flatten()
    widths = tuple(math.prod(each.shape) for each in first.inputs)
    slip = ROUNDING * (8 + sum(map(roundings, nodes)))
    matrix = first.kind == "layer" and first.weight.shape == (math.prod(first.shape), widths[0])
    kind = {"matrix": matrix, "diagonal": is_rescaling(first)}
    return Map(
        tuple(inputs), widths, whole, plain, positive, absolute, slip, device, norm, rows, **kind
    )


def pairs(source: int, width: int, first: Tensor, second: Tensor, sign: int) -> Map:
    """Half the sums, or half the differences, of the entries that two indices pick."""

    def combined(sign: int) -> Function:
        def apply(h: Tensor) -> Tensor:
            a, b = (h.gather(1, index.expand(len(h), -1)) for index in (first, second))
            return torch.add(a, b, alpha=sign) / 2

        return apply

    slip = ROUNDING * (8 + 2 * int(torch.cat([first, second]).bincount().max()))
    signed, positive = combined(sign), combined(1)
    return Map((source,), (width,), signed, signed, positive, positive, slip, first.device)


def total(inputs: tuple[int, int], width: int, device: torch.device) -> Map:
    return Map(inputs, (width, width), *[torch.add] * 4, 8 * ROUNDING, device)  # type: ignore


def _flat(nodes: Sequence[Node]) -> Function:
    steps = [_batched(node) for node in nodes]

    def apply(*values: Tensor) -> Tensor:
        for step in steps:
            values = (step(*values),)
        return values[0]

    return apply


def _batched(node: Node) -> Function:
    """Layers and arithmetic take more rows as they are, which spares the overhead of ``vmap``."""
    shapes = [each.shape for each in node.inputs]
    direct = node.kind == "layer" and len(shapes[0]) >= node.weight.ndim
    broadcasts = node.op in ("add", "sub", "mul", "div") and set(shapes) == {node.shape}
    broadcasts = broadcasts and isinstance(node.args["self"], Slot)  # It may be written to.

    @cache
    def constants(dtype: torch.dtype) -> dict[str, object]:
        args = {name: value for name, value in node.args.items() if name != "input"}
        return {k: v.to(dtype) if isinstance(v, Tensor) else v for k, v in args.items()}

    def apply(*values: Tensor) -> Tensor:
        n = len(values[0])
        if direct:
            out = node.function(values[0].reshape(-1, *shapes[0][1:]), **constants(values[0].dtype))
        else:
            given = (h.reshape(n, *s) for h, s in zip(values, shapes, strict=True))
            out = node(*given) if broadcasts else node.batched(*given)
        return out.reshape(n, -1)

    return apply
