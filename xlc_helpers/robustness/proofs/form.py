"""The quadratic form on which a proof rests, built block by block so that it is positive definite.

A unit whose input changes by ``d`` changes its output by ``centre * d + spread * u``, where
``|u| <= |d|``. Every ``d`` is linear in the attacker's move and the earlier ``u``, which together
are called ``v``: ``d = K v``. With multipliers ``T >= 0``, the form is

    Q(v) = |move|^2 + sum T (u^2 - d^2),

and no attack of length eps takes it above eps^2. The first blocks may be too *wide* for a matrix.
Norms alone show that their part of Q is at least ``sum v^2 / room``. For the other units, Q is
positive definite if ``1 / T - K room K'`` is, and Cholesky's factorisation of that is the test.
"""

import math

import torch
from torch import Tensor

from xlc_helpers._device import generator
from xlc_helpers.robustness.proofs.affine import ROUNDING, TINY
from xlc_helpers.robustness.proofs.circuit import Block, Circuit
from xlc_helpers.robustness.proofs.maps import ROOM

MAX_DENSE = 4096  # Units in the factorisation.
_MOST_ENTRIES, _ENTRY_SECONDS = 2**25, 1.5e-7  # Of their rows of K.
MARGIN = 1e-3  # Each pivot is lowered by this share, which must outweigh all rounding.
_SHARE = 0.5  # Of its limit, for an even multiplier.
_LONGER = 1 + 4 * MARGIN  # For the rounding of a length that is found through the factor.
_ENTRIES = 2**20  # In one pass.
_LEAST = 1e-24  # Variance, which keeps a unit that cannot move within float32's range.


def wide_blocks(circuit: Circuit) -> list[Block]:
    """The first blocks, as many as leave few enough units for the factorisation."""
    most = min(MAX_DENSE, _MOST_ENTRIES // (circuit.inputs + circuit.units))
    return [block for block in circuit.blocks if circuit.units - block.units.start > most]


def least_seconds(circuit: Circuit) -> float:
    """Roughly what the even form costs a core."""
    dense = circuit.units - sum(block.size for block in wide_blocks(circuit))
    return _ENTRY_SECONDS * dense * (circuit.inputs + circuit.units)


class Form:
    """Give each block in turn to ``add``. Nothing may be concluded unless it ends ``sound``.

    ``first`` is the shape of the first block that is not wide, which all a circuit's forms share.
    """

    def __init__(self, circuit: Circuit, first: Tensor | None = None) -> None:
        self.circuit, self.wide, self.first = circuit, wide_blocks(circuit), first
        zeros = circuit.classes.new_zeros
        self.slopes, self.multipliers = zeros(2, circuit.units), zeros(circuit.units)
        self.room = torch.cat([zeros(circuit.inputs) + 1, zeros(circuit.units)])
        self.rows, self.factor = zeros(0).long(), zeros(0, 0)
        self.definite, self.loss = True, 1.0

    @property
    def centre(self) -> Tensor:
        return self.slopes.mean(0)

    @property
    def spread(self) -> Tensor:
        return (self.slopes[1] - self.slopes[0]) / 2

    def changes(self, v: Tensor, until: Block | None = None) -> tuple[Tensor, Tensor]:
        move, u = v.split([self.circuit.inputs, self.circuit.units], 1)
        return self.circuit.changes(move, self.spread * u, self.centre, until)

    def add_wide(self, block: Block) -> None:
        """Spend half of the form so far on the block's inputs, however they lie."""
        self.slopes[:, block.units] = block.activation.anywhere(self.multipliers[block.units])
        variance = self._lengths()[0][block.inputs[0]].square().sum().clamp_min(_LEAST)
        self.room /= 1 - _SHARE
        self.loss /= 1 - _SHARE
        self._enter(block, (ROOM * variance / _SHARE).expand(block.size))

    def shape(self, block: Block, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """S = K Q^-1 K' for the next block's ``chosen`` units, and their part of the factor."""
        if self.first is not None and block is self.circuit.blocks[len(self.wide)]:
            return self.first[chosen[:, None], chosen], self.first.new_zeros(len(chosen), 0)
        units, parts = block.units.start + chosen, []
        for some in units.split(max(1, _ENTRIES // len(self.room))):
            with torch.enable_grad():
                v = self.room.new_zeros(len(some), len(self.room), requires_grad=True)
                picked = self.changes(v, block)[0].gather(1, some[:, None])
                (rows,) = torch.autograd.grad(picked.sum(), v)
            parts.append(self.changes(rows * self.room, block)[0][:, torch.cat([self.rows, units])])
        before, own = torch.cat(parts).split([len(self.rows), len(units)], 1)
        cross = self._solved(before)
        return own + cross @ cross.T, cross

    def lengths(self, block: Block, shape: Tensor) -> Tensor:
        """How far those units' inputs can move, for each unit of the attack's length."""
        error = self._lengths()[1][block.inputs[0]]
        return _LONGER * shape.diag().clamp_min(0).sqrt() + 4 * error / MARGIN**0.5 + TINY

    def stretch(self, towards: Tensor) -> Tensor:
        """The same for each row of ``towards`` times the outputs, once all blocks are in."""
        with torch.enable_grad():
            v = self.room.new_zeros(len(towards), len(self.room), requires_grad=True)
            (rows,) = torch.autograd.grad(self.changes(v)[1], v, towards)
        found = self.inverse(rows) + 2 * self.rounding()[1] * towards.norm(dim=1) / MARGIN**0.5
        return found if self.sound else torch.full_like(found, math.inf)

    def add(
        self,
        block: Block,
        slopes: Tensor,
        wanted: Tensor | None = None,
        known: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        """With the multipliers ``wanted``, or else with even ones, at half their limit.

        ``known`` is the ``shape`` of all the block's units.
        """
        self.slopes[:, block.units] = slopes
        bending = (slopes[0] < slopes[1]).nonzero()[:, 0]
        variances = torch.zeros_like(slopes[0])
        if len(bending):
            shape, cross = (
                (known[0][bending][:, bending], known[1][bending])
                if known
                else self.shape(block, bending)
            )
            if wanted is None:
                own = (_largest(shape) / _SHARE).clamp_min(_LEAST).expand(len(shape))
            else:
                own = 1 / wanted[bending]
            pivot, failed = torch.linalg.cholesky_ex(torch.diag((1 - MARGIN) * own) - shape)
            self.definite &= not failed and bool(pivot.isfinite().all())
            self.factor = torch.block_diag(self.factor, pivot)
            self.factor[len(self.rows) :, : len(self.rows)] = -cross
            self.rows = torch.cat([self.rows, block.units.start + bending])
            variances[bending] = own
        self._enter(block, variances)

    def inverse(self, gradients: Tensor) -> Tensor:
        """At least the root of r' Q^-1 r for each row r, by Woodbury's identity."""
        direct = (gradients.square() * self.room).sum(1)
        through = self._solved(self.changes(gradients * self.room)[0][:, self.rows])
        return _LONGER * (direct + through.square().sum(1)).sqrt() + TINY

    def rounding(self) -> tuple[float, float]:
        """A computed pass is exact for some K + E. These bound the norm of E, for v in units of
        the root of ``room``: to the units, in those of 1 / root T, and to the outputs."""
        errors = self._lengths()[1]
        steepest = (self.multipliers[b.units].max().sqrt() for b in self.circuit.blocks)
        blocks = zip(self.circuit.blocks, steepest, strict=True)
        return float(sum(t * errors[b.inputs[0]] for b, t in blocks)) + 8 * ROUNDING, errors[-1]

    @property
    def sound(self) -> bool:
        n = len(self.rows)
        lost = 8 * math.sqrt(n) * self.rounding()[0] + 4 * n * n * ROUNDING
        return self.definite and lost < MARGIN / 2

    def _enter(self, block: Block, variances: Tensor) -> None:
        self.room[self.circuit.inputs :][block.units] = variances
        self.multipliers[block.units] = torch.where(variances > 0, 1 / variances, 0)

    def _solved(self, rows: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.factor.T, rows, upper=True, left=False)

    def _lengths(self) -> tuple[list[Tensor], list[float]]:
        """For each value: its norm as a map of each part of v, and the norm of its error."""
        circuit, eye = self.circuit, torch.eye(len(self.circuit.blocks) + 1, dtype=torch.float64)
        centre, bends = self.centre.abs(), self.spread * self.room[circuit.inputs :].sqrt()
        gains, errors, sources = [eye[0] * math.sqrt(self.room[0])], [0.0], iter(eye[1:])
        for step in circuit.steps:
            if isinstance(step, Block):
                norms = sizes = [float(centre[step.units].max())]
                own, slip = next(sources) * float(bends[step.units].max()), 8 * ROUNDING
            else:
                norms, sizes, own, slip = step.norms, step.absolute_norms, 0 * eye[0], step.slip
            slip += len(circuit.steps) * ROUNDING  # A backward pass adds up a value's uses.
            gain, error = own, slip * float(own.sum())
            for k, norm, size in zip(step.inputs, norms, sizes, strict=True):
                gain = gain + norm * gains[k]
                error += norm * errors[k] + slip * size * (float(gains[k].sum()) + errors[k])
            gains.append(ROOM * gain)
            errors.append(ROOM * error + TINY)
        return gains, errors


def _largest(matrix: Tensor) -> Tensor:
    """The largest eigenvalue, or for a large matrix an estimate. Nothing rests on it."""
    matrix = matrix.nan_to_num(0, 0, 0)
    if len(matrix) > 512:
        basis = torch.randn(len(matrix), 16, generator=generator(0)).to(matrix)
        for _ in range(24):
            basis = torch.linalg.qr(matrix @ basis).Q
        matrix = basis.T @ matrix @ basis
    return torch.linalg.eigvalsh(matrix)[-1]


def even_form(circuit: Circuit) -> tuple[Form, Tensor]:
    """Even multipliers, and how far each unit's input can move per unit of the attack's length."""
    form = Form(circuit)
    lengths = torch.full_like(form.multipliers, math.inf)
    for block in circuit.blocks:
        if block in form.wide:
            form.add_wide(block)
            continue
        known = form.shape(block, torch.arange(block.size, device=lengths.device))
        form.first = known[0] if form.first is None else form.first
        lengths[block.units] = own = form.lengths(block, known[0])
        form.add(block, block.activation.anywhere(own), known=known)
    return form, lengths if form.sound else torch.full_like(lengths, math.inf)


def own_form(even: Form, slopes: Tensor, wanted: Tensor) -> Form:
    """With these multipliers for all but the wide blocks. It may not be definite."""
    form = Form(even.circuit, even.first)
    for block in form.circuit.blocks:
        if block in form.wide:
            form.add_wide(block)
        else:
            form.add(block, slopes[:, block.units], wanted[block.units])
        if not form.definite:
            break
    return form
