"""A network as affine maps and blocks of units that bend, wired in any way; or a refusal."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from xlc_helpers.models.reading.graph import Graph, Node, Unreadable
from xlc_helpers.robustness.proofs import stretch
from xlc_helpers.robustness.proofs.activations import ABSOLUTE, KNOWN, Activation, activation_of
from xlc_helpers.robustness.proofs.affine import ROUNDING, TINY, is_affine, is_rescaling
from xlc_helpers.robustness.proofs.maps import ROOM, Map, map_of, pairs, total
from xlc_helpers.robustness.proofs.pooling import windows_of

MAX_UNITS, MAX_VALUES, MAX_CLASSES = 2**19, 2**18, 2**12
_MOST_NARROWED = 4096
_TAKES = (
    "A proof follows linear layers, convolutions, max and average pooling, batch normalisation, "
    f"rescaling and skip connections, with these activations: {KNOWN}."
)


@dataclass(frozen=True, eq=False)
class Block:
    """An activation of one value. Among all the circuit's units, its own are ``units``."""

    inputs: tuple[int, ...]
    activation: Activation
    units: slice

    @property
    def size(self) -> int:
        return self.units.stop - self.units.start


class Clean(NamedTuple):
    """Each unit's input and the outputs, with no attack. Those are off by at most ``error``."""

    z: Tensor
    outputs: Tensor
    error: Tensor


@dataclass(frozen=True, eq=False)
class Circuit:
    """Value 0 is the input, value k + 1 is the result of ``steps[k]``, and the last is the output.

    ``classes`` has a row for each class, which makes its logit from the outputs.
    """

    inputs: int
    steps: Sequence[Map | Block]
    classes: Tensor

    @cached_property
    def blocks(self) -> list[Block]:
        return [step for step in self.steps if isinstance(step, Block)]

    @property
    def units(self) -> int:
        return self.blocks[-1].units.stop if self.blocks else 0

    def clean(self, x: Tensor) -> Clean:
        """The computed pass is exact for a network with slightly other biases.

        Each step stretches the distance between the two networks by its norm, and adds its slip.
        """
        values = [x.flatten(1).to(self.classes)]
        errors = [torch.zeros_like(values[0][:, 0])]
        for step in self.steps:
            given = [values[k] for k in step.inputs]
            if isinstance(step, Block):
                values.append(step.activation.function(*given))
                norms, slip = [step.activation.steepest], step.activation.slip(given[0], values[-1])
            else:
                values.append(step.whole(*given))
                norms, slip = step.norms, step.slip * step.positive(*map(torch.abs, given))
            carried = sum(norm * errors[k] for norm, k in zip(norms, step.inputs, strict=True))
            errors.append(ROOM * (carried + slip.norm(dim=1)) + TINY)
        z = torch.cat([values[0][:, :0], *(values[block.inputs[0]] for block in self.blocks)], 1)
        return Clean(z, values[-1], errors[-1])

    def changes(
        self, move: Tensor, bends: Tensor, centre: Tensor, until: Block | None = None
    ) -> tuple[Tensor, Tensor]:
        """The changes in the units' inputs and in the outputs, which are linear in the first two.

        The input changes by ``move``, and a unit's output by ``centre`` times its input's change,
        plus its entry of ``bends``. With ``until``, the pass ends at that block's input.
        """
        values, found, cases = [move], [move[..., :0]], move.shape[:-1]
        parts = iter(bends.split([block.size for block in self.blocks], -1) if self.blocks else ())
        for step in self.steps:
            given = [values[k] for k in step.inputs]
            if isinstance(step, Map):
                values.append(step.linear(*(h.flatten(0, -2) for h in given)).unflatten(0, cases))
                continue
            found += given
            if step is until:
                break
            values.append(torch.addcmul(next(parts), centre[..., step.units], *given))
        return torch.cat(found, -1), values[-1]

    def by_block(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """``function(activation, ...)`` on each block's columns of the tensors."""
        if len({block.activation for block in self.blocks}) <= 1:
            return function(self.blocks[0].activation if self.blocks else ABSOLUTE, *tensors)
        parts = (function(b.activation, *(t[..., b.units] for t in tensors)) for b in self.blocks)
        return torch.cat(list(parts), -1)

    def reach(self, z: Tensor, eps: float) -> Tensor:
        """How far each unit's input can move, by carrying both a ball and a box forwards."""
        boxes, balls = [z.new_full((len(z), self.inputs), eps)], [z.new_full((len(z), 1), eps)]
        for step in self.steps:
            given = [boxes[k] for k in step.inputs]
            if isinstance(step, Block):
                norms = [step.activation.steepest]
                box = step.activation.furthest(z[:, step.units], *given)
            else:
                norms, box = step.norms, step.absolute(*given)
                if step.rows is not None:
                    box = box.minimum(step.rows * balls[step.inputs[0]])
            parts = [norm * balls[k] for norm, k in zip(norms, step.inputs, strict=True)]
            ball = torch.stack(parts).sum(0)
            balls.append(ROOM * box.norm(dim=1, keepdim=True).minimum(ball) + TINY)
            boxes.append(ROOM * box.minimum(ball) + TINY)
        return torch.cat([z[:, :0], *(boxes[block.inputs[0]] for block in self.blocks)], 1)

    @cached_property
    def narrowed(self) -> "Circuit":
        """One with fewer inputs, in which a ball causes all the changes that it does here.

        If the input only feeds a narrower matrix A, any R with R R' >= A A' can stand for that.
        """
        for k, step in enumerate(self.steps):
            later = [each for other in self.steps[k + 1 :] for each in other.inputs]
            if isinstance(step, Block) or min(later, default=k + 1) <= k:
                break
            units = len(step.rows) if step.matrix and step.rows is not None else math.inf
            if units <= min(self.inputs / 2, _MOST_NARROWED):
                return self._from(k, int(units))
            if not step.diagonal:
                break
        return self

    @torch.enable_grad()
    def _from(self, k: int, n: int) -> "Circuit":
        eye = torch.eye(n, dtype=torch.float64, device=self.classes.device)
        h = move = eye.new_zeros(n, self.inputs, requires_grad=True)
        for step in self.steps[: k + 1]:
            assert isinstance(step, Map)
            h = step.linear(h)
        (rows,) = torch.autograd.grad(h, move, eye)
        gram = rows @ rows.T  # Its errors are a tiny share of the roots of two diagonal entries.
        root, failed = torch.linalg.cholesky_ex(gram + eye * ((ROOM - 1) * gram.diag() + TINY))
        if failed or not root.isfinite().all():
            return self

        def times(matrix: Tensor) -> Callable[[Tensor], Tensor]:
            return lambda h: F.linear(h, matrix.to(h.dtype))

        signed, positive, slip = times(root), times(root.abs()), (n + 8) * ROUNDING
        norm = stretch.largest(root)
        first = Map((0,), (n,), signed, signed, positive, positive, slip, root.device, norm)
        rest = [replace(s, inputs=tuple(j - k for j in s.inputs)) for s in self.steps[k + 1 :]]
        return Circuit(n, [first, *rest], self.classes)


@torch.inference_mode(False)
def circuit_of(graph: Graph) -> Circuit:
    """The circuit of a graph that was read on one example."""
    for node in graph.nodes:
        if (size := math.prod(node.shape)) > MAX_VALUES:
            what = "The input has" if node.kind == "input" else f"{_place(node)} gives"
            raise Unreadable(f"{what} {size:,} values, and a proof takes at most {MAX_VALUES:,}.")
    if (outputs := math.prod(graph.output.shape)) > MAX_CLASSES:
        raise Unreadable(f"The model has {outputs:,} classes. A proof takes {MAX_CLASSES:,}.")
    wiring = _Wiring(graph)
    for node in graph.nodes[1:]:
        wiring.add(node)
    if wiring.units > MAX_UNITS:
        raise Unreadable(
            f"The model has {wiring.units:,} units in its activations and max pooling, and a proof "
            f"takes at most {MAX_UNITS:,}."
        )
    classes = torch.eye(max(outputs, 2), dtype=torch.float64, device=graph.example.device)
    steps = [make() for make in wiring.steps]
    return Circuit(math.prod(graph.nodes[0].shape), steps, classes[:, -outputs:])


def _place(node: Node) -> str:
    return f"Layer {node.module!r}" if node.module else "The model"


class _Wiring:
    """Steps are made only once all are known, so that a refusal comes before any real work."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.device = graph, graph.example.device
        self.steps: list[Callable[[], Map | Block]] = []
        self.numbers, self.units = {graph.nodes[0]: 0}, 0
        self.put_off: dict[Node, Activation] = {}

    def add(self, node: Node) -> None:
        if node in self.numbers:
            return
        inputs, size = [self.numbers[each] for each in node.inputs], math.prod(node.shape)
        if node.op == "reshape":
            self.numbers[node] = inputs[0]
        elif phi := activation_of(node):
            # A rising function commutes with a maximum, after which it has fewer units.
            user = self._only_user(node)
            if phi.least >= 0 and user and user.kind == "max_pool":
                self.numbers[node], self.put_off[user] = inputs[0], phi
            else:
                self.numbers[node] = self._block(inputs[0], phi, size)
        elif (windows := windows_of(node)) is not None:
            number = self._maxima(inputs[0], math.prod(node.inputs[0].shape), windows)
            phi = self.put_off.get(node)
            self.numbers[node] = self._block(number, phi, size) if phi else number
        elif is_affine(node):
            run = [node]
            while (
                node.kind == "layer" and (user := self._only_user(run[-1])) and is_rescaling(user)
            ):
                run.append(user)
            number = self._step(lambda: map_of(run, inputs, self.device))
            self.numbers |= dict.fromkeys(run, number)
        else:
            raise Unreadable(
                f"{_place(node)} computes {node.op}, which a proof cannot follow. {_TAKES}"
            )

    def _only_user(self, node: Node) -> Node | None:
        users = self.graph.users[node]
        return users[0] if len(users) == 1 else None

    def _step(self, make: Callable[[], Map | Block]) -> int:
        self.steps.append(make)
        return len(self.steps)

    def _block(self, source: int, phi: Activation, size: int) -> int:
        block = Block((source,), phi, slice(self.units, self.units + size))
        self.units += size
        return self._step(lambda: block)

    def _maxima(self, source: int, width: int, windows: Tensor) -> int:
        """A knockout, in which max(a, b) is (a + b) / 2 + |a - b| / 2."""
        if windows.shape[1] % 2:
            windows = torch.cat([windows, windows[:, -1:]], 1)
        first, second = windows.to(self.device).reshape(-1, 2).T.contiguous()
        mean = self._step(lambda: pairs(source, width, first, second, 1))
        half = self._step(lambda: pairs(source, width, first, second, -1))
        gap = self._block(half, ABSOLUTE, len(first))
        winners = self._step(lambda: total((mean, gap), len(first), self.device))
        if len(first) == len(windows):
            return winners
        return self._maxima(winners, len(first), torch.arange(len(first)).view(len(windows), -1))
