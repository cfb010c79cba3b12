"""The search's step for each unit: the mixture of points on its graph that best meets an aim.

That mixture has the least of half the squared distance from its mean (p, q) to the aim, plus its
mean of p q. Its *gap* is the covariance of p and q. Tensors have a row for each question.
"""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from xlc_helpers.robustness.proofs.activations import Activation
from xlc_helpers.robustness.proofs.circuit import Circuit
from xlc_helpers.robustness.proofs.floor import rising

_POINTS, _CROWDING, _EXCHANGES = 21, 2.0, 2


def hull_of(circuit: Circuit, *units: Tensor) -> "Triangles | Mixtures":
    """``units`` are each one's input, its reach, and its least and greatest slope."""
    simple = all(len(block.activation.knots) == 1 for block in circuit.blocks)
    return (Triangles if simple else Mixtures)(circuit, *units)


class Triangles:
    """With one knot, the means fill the triangle of the knot and the two ends: a closed form."""

    def __init__(
        self, circuit: Circuit, z: Tensor, reach: Tensor, least: Tensor, most: Tensor
    ) -> None:
        self.circuit, self.z, self.reach, self.least, self.most = circuit, z, reach, least, most
        knot = circuit.by_block(lambda phi, z: phi.knots[0] - z, z).clamp(-reach, reach)
        self.p_low, self.p_knot, p_high = self._rising(torch.stack([-reach, knot, reach]))
        self.q_low, self.q_knot = -reach - self.p_low, knot - self.p_knot
        self.dp = p_high - self.p_low
        self.dq = 2 * reach - self.dp
        self.inside = self._side(self.p_knot, self.q_knot).sign()

    def nearest(self, aim_p: Tensor, aim_q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean p and q, and the gap."""
        ends = torch.stack([aim_p, aim_q]).clamp_(-self.reach, self.reach)
        p, other = self._rising(ends)
        q, dp, dq = ends[1] - other, self.dp, self.dq
        beyond = self.inside * self._side(p, q) < 0  # Then the nearest point is on the chord.
        along = ((aim_p + self.reach) * dp + (aim_q + self.reach - dp) * dq) / (dp * dp + dq * dq)
        along.clamp_(0, 1)
        gap = torch.where(
            beyond, along * (1 - along) * dp * dq, (p - self.p_knot) * (q - self.q_knot)
        )
        p = torch.where(beyond, self.p_low + along * dp, p)
        return p, torch.where(beyond, self.q_low + along * dq, q), gap.abs_()

    def _side(self, p: Tensor, q: Tensor) -> Tensor:
        return (p - self.p_low) * self.dq - (q - self.q_low) * self.dp

    def _rising(self, d: Tensor) -> Tensor:
        return self.circuit.by_block(rising, self.z, self.least, self.most, d)


class Mixtures:
    """Each unit keeps weights on some points, and hands weight from its worst one to the best."""

    def __init__(
        self, circuit: Circuit, z: Tensor, reach: Tensor, least: Tensor, most: Tensor
    ) -> None:
        count = 5 if all(block.activation.knots for block in circuit.blocks) else _POINTS
        d = circuit.by_block(partial(_points, count=count), z, reach)
        p = circuit.by_block(rising, z, least, most, d)
        self.points = torch.stack([p, d - p, p * (d - p)]).movedim((0, 1), (2, 3)).contiguous()
        self.weights = F.one_hot(torch.full_like(z, count // 2, dtype=torch.long), count).to(z)
        self.means = torch.zeros_like(self.points[..., 0])

    def nearest(self, aim_p: Tensor, aim_q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        aim, (ps, qs, products) = torch.stack([aim_p, aim_q], 2), self.points.unbind(2)
        for _ in range(_EXCHANGES):
            miss = self.means[..., :2] - aim
            costs = products.addcmul(miss[..., :1], ps).addcmul_(miss[..., 1:], qs)
            least, best = costs.min(2, True)
            most, worst = costs.masked_fill_(self.weights <= 0, -math.inf).max(2, True)
            pair = torch.cat([worst, best], 2)
            way = self.points.gather(3, pair[:, :, None].expand(-1, -1, 3, -1)).diff()[..., 0]
            share = ((most - least) / way[..., :2].square().sum(2, True)).nan_to_num_(0, 0)
            share = share.minimum(self.weights.gather(2, worst))
            self.weights.scatter_add_(2, pair, torch.cat([-share, share], 2))
            self.means.addcmul_(share, way)
        p, q, product = self.means.unbind(2)
        return p, q, (product - p * q).clamp_min(0)


def _points(phi: Activation, z: Tensor, reach: Tensor, count: int) -> Tensor:
    """Changes of the input that span its range, with none in the middle, and any knots."""
    steps = (torch.arange(count).to(z) / (count // 2) - 1).mul(_CROWDING).sinh()
    found = torch.tensordot(steps / steps[-1], reach, 0)
    for k, knot in zip((1, -2), phi.knots, strict=False):
        found[k] = (knot - z).clamp(-reach, reach)
    return found
