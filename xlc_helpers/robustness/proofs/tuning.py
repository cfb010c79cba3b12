"""Choosing each question's own multipliers, without a factorisation. Nothing rests on it.

Raising a multiplier never lowers the floor, until the form stops being definite. So a few *probes*
follow the directions in which it is nearly flat, by power iteration. A multiplier rises while its
unit's gap and the probes' u outweigh their d, and else falls. Where all balance, the probes and the
search's point solve the semidefinite relaxation.
"""

import torch
from torch import Tensor
from torch.linalg import vecdot

from xlc_helpers._device import generator
from xlc_helpers.robustness.proofs.floor import Questions
from xlc_helpers.robustness.proofs.form import Form
from xlc_helpers.robustness.proofs.search import Search

_PROBES = 4
_STEPS, _SETTLING = 120, 20
_RATE, _NOISE = 0.22, 0.12
_NEARNESS = 0.02  # Keeps a multiplier up where its corner is far off, which would slow the search.
_FULLNESS = 0.99  # The share of the limit at which it aims.
# Multipliers, in units of (eps / reach)^2. Extreme ones gain nothing, and magnify rounding.
_LEAST, _FIRST, _MOST = 1e-4, 0.03, 10


def depths(form: Form) -> Tensor:
    """Each unit's block, counted from 1 after the wide ones, whose multipliers are fixed.

    Scaling every multiplier by ``c ** depth``, for c < 1, scales the fullness by at most c.
    """
    found = torch.zeros_like(form.multipliers)
    for k, block in enumerate(form.circuit.blocks[len(form.wide) :], 1):
        found[block.units] = k
    return found


def tuned(shared: Form, questions: Questions, eps: float, slopes: Tensor) -> Search:
    """A search that has ended, with multipliers ``t`` for which the form is probably definite."""
    circuit, depth = shared.circuit, depths(shared).float()
    reach = questions.reach.clone()
    for block in circuit.blocks:
        reach[:, block.units].clamp_(min=reach[:, block.units].amax(1, keepdim=True) / 100)
    unit = (eps / reach).square().clamp(1e-20, 1e20).float()
    first = torch.where(depth > 0, _FIRST * unit, shared.multipliers)
    search = Search(circuit, questions, eps, slopes, first)
    probes = _Probes(shared, search, depth)
    for done in range(_STEPS):
        search.step()
        change = probes.advice(_RATE * min(1, 2 * (1 - done / _STEPS)))
        t = (search.t * change).clamp(_LEAST * unit, _MOST * unit).where(probes.free, search.t)
        change, search.t = t / search.t, t
        # What each unit pulls with, its multiplier times a distance, stays as it was.
        probes.v[..., circuit.inputs :] /= change[:, None]
        search.a, search.b = (
            search.p.lerp(search.a, 1 / change),
            search.q.lerp(search.b, 1 / change),
        )
    for _ in range(_SETTLING):
        search.step()
    return search


class _Probes:
    def __init__(self, shared: Form, search: Search, depth: Tensor) -> None:
        self.search, self.depth, self.room = search, depth, shared.room.float()
        self.free = (depth > 0) & (search.bends > 0)
        self.v = depth.new_zeros(len(search.z), _PROBES, len(self.room))
        self.random = generator(0)

    def advice(self, rate: float) -> Tensor:
        """Take one step of the power iteration, and give a factor for each multiplier."""
        search, inputs = self.search, self.search.circuit.inputs
        t, room = search.t * self.free, self.room.repeat(len(self.v), 1)
        room[:, inputs:] = torch.where(self.depth > 0, search.bends / search.t, room[:, inputs:])
        noise = torch.randn(self.v.shape[1:], generator=self.random).to(room)
        v = self.v.addcmul(noise, room.sqrt()[:, None], value=_NOISE / noise.numel() ** 0.5)
        with torch.enable_grad():
            move, u = v.requires_grad_().split([inputs, search.circuit.units], 2)
            d, _ = search.circuit.changes(move, search.spread[:, None] * u, search.centre[:, None])
        (pull,) = torch.autograd.grad(d, v, d * t[:, None])
        moved, downs = pull * room[:, None], d.square().sum(1)
        after, before = (vecdot(moved, pull).sum(1, True), vecdot(t, downs)[:, None])
        fullness = (after / before).nan_to_num(1, 1)  # An estimate: at 1 the form is singular.
        ups = moved[..., inputs:].square().sum(1) / fullness.square()
        gap = search.gap + _NEARNESS * ((search.a - search.p) ** 2 + (search.b - search.q) ** 2)
        # The probes' size is that at which scaling by depth would neither gain nor lose.
        deep = t * self.depth
        size = vecdot(deep, gap)[:, None] / vecdot(deep, downs - ups)[:, None].maximum(
            before / fullness
        )
        ups = ups + gap / (size.nan_to_num(0) + 1e-30)
        push = ((ups - downs) / (ups + downs)).nan_to_num(0)
        fall = (_FULLNESS / fullness).clamp(0.5, 2).log() * self.depth / self.depth.max().sqrt()
        self.v = moved / (after.sqrt()[..., None] + 1e-30)
        return (rate * push + fall / 2).exp()
