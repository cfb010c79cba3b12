"""Looking for the guess with the highest floor. It works in float32, and nothing rests on it.

For fixed multipliers, the best guess is the saddle point of a convex problem. Each step is one pass
forwards and one backwards: the point v descends, and the corners ascend by a proximal step, which
only evaluates the activation (Condat, 2013).
"""

from itertools import pairwise

import torch
from torch import Tensor
from torch.linalg import vecdot

from xlc_helpers.robustness.proofs.activations import Activation
from xlc_helpers.robustness.proofs.circuit import Circuit
from xlc_helpers.robustness.proofs.floor import Guess, Questions, kappas_of, rising

_RATE = 0.45  # The form's own scale makes one rate right for every network.
_WEIGHT_RATE, _WARM_UP = 0.1, 5


class Search:
    """Each tensor has a row for each question, or one row for all. ``t`` holds the multipliers.

    ``gap`` is how far each unit's u^2 falls short of its d^2, at the nearest point that it allows.
    """

    def __init__(
        self, circuit: Circuit, questions: Questions, eps: float, slopes: Tensor, t: Tensor
    ) -> None:
        self.circuit, self.eps, self.steps = circuit, eps, 0
        self.lead, self.towards, self.z, self.reach = (each.float() for each in questions)
        self.least, self.most = slopes.float()
        self.centre, self.spread = (self.most + self.least) / 2, (self.most - self.least) / 2
        self.bends = (self.spread > 0).float()
        self.most = self.most + 1 - self.bends  # A straight unit must not divide by zero.
        self.t = t.float().where(t > 0, 1)
        self.move = self.z.new_zeros(len(self.z), circuit.inputs)
        self.u, self.a, self.b, self.p, self.q, self.gap = self.z.new_zeros(6, *self.z.shape)
        self.weight = (eps / self._steepness()).nan_to_num(1, 1).clamp_min(1e-20)

        knot, self.turn = circuit.by_block(_nearest_knot, self.z, self.reach)
        self.smooth = circuit.by_block(lambda phi, z: torch.full_like(z, not phi.knots), self.z[:1])
        self.p_low, self.p_knot, p_high = self._rising(torch.stack([-self.reach, knot, self.reach]))
        self.q_low, self.q_knot = -self.reach - self.p_low, knot - self.p_knot
        self.dp = p_high - self.p_low
        self.dq = 2 * self.reach - self.dp

    def step(self) -> None:
        with torch.enable_grad():
            v = self.move.requires_grad_(), self.u.requires_grad_()
            changes = self.circuit.changes(self.move, self.spread * self.u, self.centre)
        move, u, d = (each.detach() for each in (*v, changes[0]))
        self._move_corners((d + u) / 2, (d - u) / 2)
        t = self.t * self.bends
        pulls = t * (self.a + self.b - d), self.weight[:, None] * self.towards
        on_move, on_u = torch.autograd.grad(changes, v, pulls, materialize_grads=True)
        self.move = move.lerp(-on_move, _RATE)
        self.u = u.lerp(self.a - self.b - on_u / self.t, _RATE) * self.bends
        self.steps += 1
        if self.steps > _WARM_UP:
            # At the best weight, the move and the gaps use up exactly the attacker's budget.
            spent = vecdot(move, move) + vecdot(t, self.gap)
            scale = (self.eps**2 / spent).clamp(0.25, 4) ** _WEIGHT_RATE
            self.weight = self.weight * scale
            for each in (self.move, self.u, self.a, self.b, self.p, self.q):
                each.mul_(scale[:, None])

    def estimate(self) -> Tensor:
        """What the floor would be if the search had ended, and the form were definite."""
        given = self.z, self.reach, self.least, self.most, self.a, self.b
        d, outputs = self.circuit.changes(self.move, self.spread * self.u, self.centre)
        p, q = (d + self.u) / 2, (d - self.u) / 2
        slack = (p - self.a) * (q - self.b) + kappas_of(self.circuit, *given)
        costs = (self.eps**2 - vecdot(self.move, self.move)) / 2
        costs = costs + 2 * vecdot(self.t * self.bends, slack)
        return self.lead + vecdot(self.towards, outputs) - costs / self.weight

    def guess(self) -> Guess:
        return Guess(self.weight, torch.cat([self.move, self.u], 1), self.a, self.b)

    def keep(self, chosen: Tensor) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and len(value) == len(chosen):
                setattr(self, name, value[chosen])

    def _move_corners(self, p: Tensor, q: Tensor) -> None:
        """Each corner becomes what is left of the aim, beyond the nearest point that is allowed."""
        aim_p, aim_q = self.b + 2 * p - self.p, self.a + 2 * q - self.q
        ends = torch.stack([aim_p, aim_q]).clamp_(-self.reach, self.reach)
        near_p, other_p = self._rising(ends)
        near_q = ends[1] - other_p
        # The area between that point and the graph: a rectangle at a knot, or about a triangle.
        rectangle = (near_p - self.p_knot) * (self.q_knot - near_q)
        gap = rectangle.lerp((near_p - other_p) * (ends[0] - near_p - near_q) / 2, self.smooth)
        # A graph with one knot within reach does not cross the chord that joins its ends.
        dp, dq, low = self.dp, self.dq, -self.reach
        beyond = self.turn * ((near_p - self.p_low) * dq - (near_q - self.q_low) * dp) > 0
        along = ((aim_p - low) * dp + (aim_q - low - dp) * dq) / (dp * dp + dq * dq)
        along.clamp_(0, 1)
        self.a = aim_q - torch.where(beyond, self.q_low + along * dq, near_q)
        self.b = aim_p - torch.where(beyond, self.p_low + along * dp, near_p)
        self.gap = 4 * torch.where(beyond, along * (1 - along) * dp * dq, gap).abs()
        self.p, self.q = p, q

    def _rising(self, d: Tensor) -> Tensor:
        return self.circuit.by_block(rising, self.z, self.least, self.most, d)

    @torch.enable_grad()
    def _steepness(self) -> Tensor:
        """The length of each lead's gradient at the clean input."""
        z = self.z.clone().requires_grad_()
        outputs = self.circuit.by_block(lambda phi, z: phi.function(z), z)
        (slopes,) = torch.autograd.grad(outputs.sum(), z)
        move = self.move.clone().requires_grad_()
        (found,) = torch.autograd.grad(
            self.circuit.changes(move, self.u, slopes)[1], move, self.towards
        )
        return found.norm(dim=1)


def _nearest_knot(phi: Activation, z: Tensor, reach: Tensor) -> Tensor:
    """The change that takes a unit there and, if no other is within reach, the sign of its turn."""
    change, turn = torch.full_like(z, torch.inf), torch.zeros_like(z)
    for knot, (before, after) in zip(phi.knots, pairwise(phi.slopes), strict=True):
        change = torch.where((knot - z).abs() < change.abs(), knot - z, change)
        turn += ((knot - z).abs() < reach) * (after - before)
    return torch.stack([change.clamp(-reach, reach), turn.sign()])
