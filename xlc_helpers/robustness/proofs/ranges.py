"""How far each unit's input can move from one example's, by a form that is built for that example.

Layer by layer, the form so far gives the units' ranges, and those give the slopes of their secants.
A large multiplier stretches what the units pass on straight, and a small one lets their bends grow.
Each layer's are chosen to balance the two, as the next few layers would feel them.
"""

import math

import torch
from torch import Tensor

from xlc_helpers._device import generator
from xlc_helpers.robustness.proofs.affine import TINY
from xlc_helpers.robustness.proofs.form import Form
from xlc_helpers.robustness.proofs.maps import ROOM

_ROWS, _AHEAD = 16, 3
_SHARES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@torch.enable_grad()
def influences(even: Form) -> list[Tensor]:
    """For each block, the gradients at its outputs of random sums over each of the next blocks."""
    circuit, found = even.circuit, list[Tensor]()
    move, bends = (
        even.room.new_zeros(_ROWS, n, requires_grad=True) for n in (circuit.inputs, circuit.units)
    )
    d, outputs = circuit.changes(move, bends, even.centre)
    for later in (*(d[:, block.units] for block in circuit.blocks[1:]), outputs):
        sums = torch.randn(later.shape, generator=generator(0)).to(later)
        found += torch.autograd.grad(later, bends, sums, retain_graph=True, materialize_grads=True)
    groups = (
        torch.stack(found[k : k + _AHEAD])[..., block.units]
        for k, block in enumerate(circuit.blocks)
    )
    return [(each / (each.norm(dim=(1, 2), keepdim=True) + TINY)).flatten(0, 1) for each in groups]


def narrowed_reach(even: Form, felt: list[Tensor], z: Tensor, reach: Tensor, eps: float) -> Tensor:
    """At most ``reach``, where the units' inputs are ``z``. ``felt`` holds the ``influences``."""
    form, found = Form(even.circuit, even.first), reach.clone()
    for block, rows in zip(form.circuit.blocks, felt, strict=True):
        if block in form.wide:
            form.add_wide(block)
            continue
        known = form.shape(block, torch.arange(block.size, device=z.device))
        own = found[block.units].fmin(ROOM * eps * form.lengths(block, known[0]) + TINY)
        found[block.units], slopes = own, block.activation.secants(z[block.units], own)
        form.add(block, slopes, _balanced(known[0], slopes, rows), known)
    return found if form.sound else reach


def _balanced(shape: Tensor, slopes: Tensor, rows: Tensor) -> Tensor:
    """Multipliers that make the variance of ``rows`` times the block's outputs small."""
    centre, spread = slopes.mean(0), (slopes[1] - slopes[0]) / 2
    bends, felt, sizes = spread > 0, rows.norm(dim=0), shape.diag().clamp_min(0).sqrt() + TINY
    t = spread * felt / sizes.clamp_min(sizes.max() / 100)
    t = (t / t.max()).nan_to_num(1).clamp_min(1e-4)
    root = t[bends].sqrt()
    if not bends.any() or not shape.isfinite().all():
        return t
    values, vectors = torch.linalg.eigh(root[:, None] * shape[bends][:, bends] * root)
    options = shape.new_tensor(_SHARES)[:, None] / values[-1].clamp_min(1e-24)
    straight = ((rows * centre) @ shape[:, bends] * root @ vectors).square().sum(0)
    bent = (felt * spread).square().div(t).sum()
    variances = (straight * options / (1 - options * values)).sum(1) + bent / options[:, 0]
    return t * options[variances.nan_to_num(math.inf).argmin()]
