"""The floor on a lead that a guess proves. Any guess gives a true one, so no search is trusted.

Split a unit's change of input as ``d = p + q``, with ``p = (d + u) / 2``. Both parts rise with d.
For any *corner* (a, b), the unit's graph has ``-(p - a)(q - b) <= kappa`` for a kappa that is easy
to bound. So for any ``weight`` > 0, no attack takes weight * lead below

    weight * lead + (|move|^2 - eps^2) / 2 - 2 sum T ((p - a)(q - b) + kappa).

That is a quadratic in v, whose second derivative is the form. Its value and gradient at any one
point bound its minimum.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from xlc_helpers.robustness.proofs.activations import Activation
from xlc_helpers.robustness.proofs.affine import ROUNDING, TINY
from xlc_helpers.robustness.proofs.circuit import Circuit
from xlc_helpers.robustness.proofs.form import MARGIN, Form

_SUMS = 1e-9  # More than the share that rounding takes from a sum of a million terms.
_CELLS, _ENTRIES = 80, 2**13


class Questions(NamedTuple):
    """A row for each: can the ``lead`` be lost? It moves by ``towards`` times the outputs' change.

    Each unit's input is ``z``, and moves by at most ``reach``.
    """

    lead: Tensor
    towards: Tensor
    z: Tensor
    reach: Tensor


class Guess(NamedTuple):
    weight: Tensor
    v: Tensor
    a: Tensor
    b: Tensor


def floors(form: Form, questions: Questions, guess: Guess, eps: float) -> Tensor:
    """The least that each lead can be, within ``eps``. The form's slopes must hold within reach."""
    if not form.sound:
        return torch.full_like(questions.lead, -math.inf)
    circuit, t = form.circuit, form.multipliers
    weight, v, a, b = (each.detach().double() for each in guess)
    with torch.enable_grad():
        d, outputs = form.changes(v.requires_grad_())
        move, u = v.split([circuit.inputs, circuit.units], 1)
        squares = [
            move.square().sum(1),
            (t * (u - (a - b)).square()).sum(1),
            (t * (d - (a + b)).square()).sum(1),
        ]
        shifts = questions.towards * outputs
        value = weight * shifts.sum(1) + (squares[0] + squares[1] - squares[2]) / 2
        (gradient,) = torch.autograd.grad(value.sum(), v)
    with torch.no_grad():
        given = questions.z, questions.reach, *form.slopes[:, None], a, b
        kappas = 2 * t * kappas_of(circuit, *given).where(t > 0, 0)
        # What the errors of the two passes can do to the value and to the gradient.
        inner, outer = form.rounding()
        size = (
            (squares[0] + (t * u.square()).sum(1)).sqrt()
            + torch.stack(squares).sum(0).sqrt()
            + TINY
        )
        slip = 2 * inner * size * form.loss**0.5 + weight * outer * vector_norm(
            questions.towards, dim=1
        )
        drop = (form.inverse(gradient) + 2 * slip / MARGIN**0.5).square() / 2
        costs = drop + eps * eps / 2 + slip * size + TINY
        terms = sum(squares) + kappas.abs().sum(1) + costs + weight * shifts.abs().sum(1)
        found = questions.lead + (value - kappas.sum(1) - costs - _SUMS * terms) / weight
        found = found - _SUMS * questions.lead.abs()
        return found.where((weight > 0) & found.isfinite(), -math.inf)


def rising(phi: Activation, z: Tensor, least: Tensor, most: Tensor, d: Tensor) -> Tensor:
    """The part p of a change d in the input."""
    return (phi.function(z + d) - phi.function(z) - least * d) / (most - least)


def kappas_of(circuit: Circuit, *given: Tensor) -> Tensor:
    """``kappa`` for all the units, some rows at a time."""
    rows = max(1, _ENTRIES // max(1, circuit.units))
    parts = (each.split(rows) for each in torch.broadcast_tensors(*given))
    return torch.cat([circuit.by_block(kappa, *part) for part in zip(*parts, strict=True)])


def kappa(
    phi: Activation, z: Tensor, reach: Tensor, least: Tensor, most: Tensor, a: Tensor, b: Tensor
) -> Tensor:
    """At least the most that ``-(p - a)(q - b)`` is on each unit's graph, within ``reach``.

    Between two points the graph stays in the box that they span, and a product is largest at one
    of a box's corners. Between two knots the box is a line, so nothing is lost. A smooth graph
    also stays near the straight line between the points, which gives a second bound.
    """
    if phi.knots:
        points = torch.stack([knot - z for knot in phi.knots])
    else:  # The points crowd together near the corner.
        middle = (a + b).clamp(-reach, reach)
        step = (rising(phi, z, least, most, middle) - a).abs() + (a + b - middle).abs()
        step = step.maximum(reach / 1000)
        first, last = (((end - middle) / step).asinh() for end in (-reach, reach))
        shares = torch.arange(1, _CELLS).to(z) / _CELLS
        points = middle + step * (first + torch.tensordot(shares, last - first, 0)).sinh()
    far = reach.expand_as(points[:1])
    d = torch.cat([-far, points.clamp(-reach, reach), far])
    p = rising(phi, z, least, most, d)
    left, up = a - p, d - p - b
    ends = (left[1:] * up[1:]).maximum(left[:-1] * up[:-1])
    cells = ends.maximum(left[1:] * up[:-1]).maximum(left[:-1] * up[1:])
    if phi.bell is not None:
        half = d.diff(dim=0).abs() / 2
        slopes = phi.near(z + (d[1:] + d[:-1]) / 2, half)
        off = half * (slopes[1] - slopes[0]) / (2 * (most - least))
        lever = (left + up).abs()
        bulge = (left.diff(dim=0) * up.diff(dim=0)).abs() / 4
        cells = cells.minimum(ends + bulge + off * (lever[1:].maximum(lever[:-1]) + off))
    h = phi.function(z).abs() + phi.steepest * reach
    pad = 4 * phi.slip(z.abs() + reach, h) / (most - least) + 8 * ROUNDING * (a.abs() + b.abs())
    return cells.amax(0) + 4 * pad * (2 * reach + a.abs() + b.abs() + pad)
