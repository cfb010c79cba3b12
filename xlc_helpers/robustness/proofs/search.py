"""Looking for the guess with the highest floor. It works in float32, and nothing rests on it.

For fixed multipliers, the best guess is the saddle point of a convex problem. Each step is one pass
forwards and one backwards: the point v descends, and the corners ascend by a proximal step, as in
the primal-dual method of Condat (2013).
"""

import torch
from torch import Tensor
from torch.linalg import vecdot

from xlc_helpers.robustness.proofs.circuit import Circuit
from xlc_helpers.robustness.proofs.floor import Guess, Questions, kappas_of
from xlc_helpers.robustness.proofs.hulls import hull_of

_RATE = 0.45  # The form's own scale makes one rate right for every network.
_WEIGHT_RATE, _WARM_UP = 0.1, 5


class Search:
    """Each tensor has a row for each question, or one row for all. ``t`` holds the multipliers.

    ``gap`` is how far the mean of each unit's d^2 - u^2 exceeds its value at the means.
    """

    def __init__(
        self, circuit: Circuit, questions: Questions, eps: float, slopes: Tensor, t: Tensor
    ) -> None:
        self.circuit, self.eps, self.steps = circuit, eps, 0
        self.lead, self.towards, self.z, self.reach = (each.float() for each in questions)
        self.least, most = slopes.float()
        self.centre, self.spread = (most + self.least) / 2, (most - self.least) / 2
        self.bends = (self.spread > 0).float()
        self.most = most + (1 - self.bends)  # A straight unit must not divide by zero.
        self.hull = hull_of(circuit, self.z, self.reach, self.least, self.most)
        self.t = t.float().where(t > 0, 1)
        self.move = self.z.new_zeros(len(self.z), circuit.inputs)
        self.u, self.a, self.b, self.p, self.q, self.gap = self.z.new_zeros(6, *self.z.shape)
        self.weight = (eps / self._steepness()).nan_to_num(1, 1).clamp_min(1e-20)

    def step(self) -> None:
        with torch.enable_grad():
            v = self.move.requires_grad_(), self.u.requires_grad_()
            changes = self.circuit.changes(self.move, self.spread * self.u, self.centre)
        move, u, d = (each.detach() for each in (*v, changes[0]))
        p, q = (d + u) / 2, (d - u) / 2
        aim_p, aim_q = self.b + 2 * p - self.p, self.a + 2 * q - self.q
        near_p, near_q, gap = self.hull.nearest(aim_p, aim_q)
        self.a, self.b, self.p, self.q, self.gap = aim_q - near_q, aim_p - near_p, p, q, 4 * gap
        t = self.t * self.bends
        pulls = t * (self.a + self.b - d), self.weight[:, None] * self.towards
        on_move, on_u = torch.autograd.grad(changes, v, pulls, materialize_grads=True)
        self.move = move.lerp(-on_move, _RATE)
        self.u = u.lerp(self.a - self.b - on_u / self.t, _RATE) * self.bends
        self.steps += 1
        if self.steps > _WARM_UP:
            # At the best weight, the move and the gaps use up exactly the attacker's budget.
            spent = vecdot(move, move) + vecdot(t, self.gap)
            scale = (self.eps * self.eps / spent).clamp(0.25, 4) ** _WEIGHT_RATE
            self.weight = self.weight * scale
            for each in (self.move, self.u, self.a, self.b, self.p, self.q):
                each.mul_(scale[:, None])

    def estimate(self) -> Tensor:
        """What the floor would be if the search had ended, and the form were definite."""
        given = self.z, self.reach, self.least, self.most, self.a, self.b
        d, outputs = self.circuit.changes(self.move, self.spread * self.u, self.centre)
        p, q = (d + self.u) / 2, (d - self.u) / 2
        slack = (p - self.a) * (q - self.b) + kappas_of(self.circuit, *given)
        costs = (self.eps * self.eps - vecdot(self.move, self.move)) / 2
        costs = costs + 2 * vecdot(self.t * self.bends, slack)
        return self.lead + vecdot(self.towards, outputs) - costs / self.weight

    def guess(self) -> Guess:
        return Guess(self.weight, torch.cat([self.move, self.u], 1), self.a, self.b)

    def keep(self, chosen: Tensor) -> None:
        for holder in (self, self.hull):
            for name, value in vars(holder).items():
                if isinstance(value, Tensor) and len(value) == len(chosen):
                    setattr(holder, name, value[chosen])

    @torch.enable_grad()
    def _steepness(self) -> Tensor:
        """The length of each lead's gradient at the clean input."""
        z, move = self.z.clone().requires_grad_(), self.move.clone().requires_grad_()
        outputs = self.circuit.by_block(lambda phi, z: phi.function(z), z)
        (slopes,) = torch.autograd.grad(outputs.sum(), z)
        changes = self.circuit.changes(move, self.u, slopes)[1]
        return torch.autograd.grad(changes, move, self.towards)[0].norm(dim=1)
