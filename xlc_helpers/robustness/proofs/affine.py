"""A run of affine operations as one dense matrix, with a bound on what float64 rounds away.

Let ``M`` be the same run with every constant made positive and every subtraction made an addition.
A sum of n products is off by at most ``n u`` times the sum of their sizes, to first order in the
unit roundoff ``u``, in whatever order it is added. So a run of k such steps is off by at most
``(n_1 + ... + n_k) u M(|h|)`` at the input ``h``. We double that, for the higher orders.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from xlc_helpers.models.reading.graph import Node, Slot
from xlc_helpers.models.reading.outputs import as_logits

ROUNDING = torch.finfo(torch.float64).eps  # Twice the unit roundoff.
TINY = 1e-140  # More than underflow can take from a length.
# ``positive_part`` is right for these. Bicubic resizing, for one, has negative weights of its own.
_ELEMENTWISE = re.compile(r"add|r?sub|neg|mul|div|(native_)?batch_norm")
_KNOWN = re.compile(
    r"reshape|permute|transpose|t|slice|select|narrow|expand|repeat|flip|cat|stack|index(_select)?"
    r"|split\w*|chunk|unbind|\w*pad\w*|sum|mean|\w*avg_pool\dd|linear|matmul|mm|conv\dd"
    r"|_?upsample_(nearest|linear|bilinear)\w*|numpy_T|mT|move(dim|axis)|swap(dims|axes)|roll"
    r"|concat(enate)?|(pixel_(un)?|channel_)shuffle"
)
_FACTORS = ("self", "other", "alpha", "value", "divisor_override")
_ADDED = ("bias", "running_mean", "value", "tensors")
_ROWS = 512


def is_affine(node: Node) -> bool:
    known = _ELEMENTWISE.fullmatch(node.op) or _KNOWN.fullmatch(node.op)
    exact = node.args.get("dtype") is None  # A sum that names its precision would not be float64.
    exact &= not isinstance(node.args.get("bias"), Slot) and "out" not in node.args
    return node.kind == "layer" or (node.kind == "affine" and bool(known) and exact)


def is_rescaling(node: Node) -> bool:
    """Whether it maps each value of its one input to a multiple of it, plus a constant."""
    slots = sum(isinstance(each, Slot) for each in node.args.values())
    alone = slots == 1 and node.inputs[0].shape == node.shape
    return alone and is_affine(node) and bool(_ELEMENTWISE.fullmatch(node.op))


@dataclass(frozen=True)
class Affine:
    """The ``nodes`` that follow ``start``, on flat vectors. The ``last`` run gives logits."""

    start: Node
    nodes: Sequence[Node]
    device: torch.device
    last: bool = False

    @property
    def inputs(self) -> int:
        return math.prod(self.start.shape)

    @property
    def outputs(self) -> int:
        size = math.prod((self.start, *self.nodes)[-1].shape)
        return max(size, 2) if self.last else size

    @cached_property
    def bias(self) -> Tensor:
        return self._run(self._zeros(1))[0]

    @cached_property
    def weight(self) -> Tensor:
        """Found by differentiating, so that no large bias can swallow a small weight."""
        if [(node.kind, node.op) for node in self.nodes] == [("layer", "linear")]:
            stored = self.nodes[0].weight
            if stored.shape == (self.outputs, self.inputs):
                return stored.to(self.device, torch.float64)
        rows: list[Tensor] = []
        with torch.enable_grad():
            for some in torch.arange(self.outputs, device=self.device).split(_ROWS):
                at = self._zeros(len(some)).requires_grad_()
                rows += torch.autograd.grad(self._run(at).gather(1, some[:, None]).sum(), at)
        return torch.cat(rows)

    @cached_property
    def norm(self) -> float:
        """From the smaller Gram matrix, which is far quicker than an SVD. No square underflows."""
        size = float(self.weight.abs().max()) or 1.0
        rows = (self.weight if self.outputs <= self.inputs else self.weight.T) / size
        return size * math.sqrt(torch.linalg.eigvalsh(rows @ rows.T)[-1])

    def slip(self, sizes: Tensor) -> Tensor:
        """How far ``weight @ h + bias``, as computed, can be from the truth if ``|h| <= sizes``."""
        terms = self.inputs + 8 + sum(map(roundings, self.nodes))
        return terms * ROUNDING * self._run(sizes, positive=True)

    def weight_slip(self) -> float:
        """A bound on the sum of the errors in ``weight``, and so on every norm of their matrix."""
        large = 2.0**80  # Beside which the biases hardly count.
        return float(self.slip(self._zeros(1) + large).sum()) / large

    def _zeros(self, n: int) -> Tensor:
        return torch.zeros(n, self.inputs, dtype=torch.float64, device=self.device)

    def _run(self, h: Tensor, positive: bool = False) -> Tensor:
        out = h.reshape(len(h), *self.start.shape)
        values = {self.start: out}
        for node in self.nodes:
            step = positive_part(node) if positive else node
            values[node] = out = step.batched(*(values[each] for each in node.inputs))
        out = out.reshape(len(h), -1)
        return as_logits(out, len(h)) if self.last else out


def roundings(node: Node) -> int:
    """The most roundings in one value of the operation, or of its derivative."""
    if node.op == "reshape":
        return 0
    if _ELEMENTWISE.fullmatch(node.op) and all(each.shape == node.shape for each in node.inputs):
        return 8
    return 8 + sum(math.prod(each.shape) for each in (node, *node.inputs))


def positive_part(node: Node) -> Node:
    def size(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [size(name, each) for each in value]
        if isinstance(value, Tensor):
            signed = value.is_floating_point() or (name in _FACTORS and value.is_signed())
        else:
            signed = name in _FACTORS and isinstance(value, int | float)
        return value if not signed else -abs(value) if name == "running_mean" else abs(value)

    args = {name: size(name, value) for name, value in node.args.items()}
    if node.op in ("sub", "rsub"):
        args["alpha"] = -args["alpha"]
    if node.op == "neg":
        return replace(node, function=lambda self: self)
    return replace(node, args=args)


def linear_part(node: Node) -> Node:
    """The operation without its constant terms, so that no large one can swallow a small change."""

    def zeroed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [zeroed(each) for each in value]
        if isinstance(value, Tensor):
            return torch.zeros_like(value)
        return value if value is None or isinstance(value, Slot) else 0

    added = _ADDED + ("self", "other") * (node.op in ("add", "sub", "rsub"))
    return replace(node, args={k: zeroed(v) if k in added else v for k, v in node.args.items()})
