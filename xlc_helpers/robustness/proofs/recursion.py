"""The Schur recursion that carries an ellipsoid through a chain, for a Lipschitz constant.

Suppose that the changes in a layer's inputs stay in ``d' S^-1 d <= 1``. Each unit's slopes give a
quadratic inequality. Adding them, with weights ``T >= 0``, and minimising out ``d`` gives an
ellipsoid for the next layer, provided that the pivot ``I - T^1/2 S T^1/2`` is positive definite.
Every such ``T`` gives a valid bound, so how it was found needs no proof.

A tensor's first axis is for groups, each with its own ``T``.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vector_norm

from xlc_helpers._device import generator
from xlc_helpers.robustness.proofs.activations import Activation

# Every pivot is lowered, and every radius raised, by this share: 1e9 times float64's rounding.
MARGIN = 1e-6
RATE = 0.15  # Adam's first step in the multipliers' logarithms.
_POWER_STEPS, _POWER_VECTORS = 12, 4
_TINY = 1e-30
_PADDING = MARGIN / 100
_UNDERFLOW = 1e-300  # More than a square can lose by being too small for float64.


def padded(shape: Tensor) -> Tensor:
    """A little more variance for each unit, to outweigh rounding where large terms cancel."""
    return shape + torch.diag_embed(_PADDING * shape.diagonal(0, -2, -1) + _UNDERFLOW)


@dataclass
class Multipliers:
    """One layer's ``T``: a direction, and the share that it takes of the most that is allowed.

    ``raw`` holds the direction's logarithms, and last the share's logit. ``probes`` follow the
    eigenvectors that limit it. They only estimate the limit; the factorisation is the test.
    """

    raw: Tensor
    probes: Tensor

    @classmethod
    def even(cls, like: Tensor) -> "Multipliers":
        """Equal weights at half their limit, which for ReLU is no worse than a product of norms."""
        units = like.shape[-1]
        probes = torch.randn(1, units, _POWER_VECTORS, generator=generator(0), dtype=like.dtype)
        return cls(like.new_zeros(1, 1, units + 1), probes.to(like.device))

    def repeated(self, groups: int) -> "Multipliers":
        return Multipliers(self.raw.detach().repeat(groups, 1, 1), self.probes.repeat(groups, 1, 1))

    def step(self, shape: Tensor, phi: Activation, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The next layer's S, and whether the pivot was definite."""
        slope, spread = (phi.most + phi.least) / 2, (phi.most - phi.least) / 2
        bends, root = spread != 0, (self.raw[..., :-1] / 2).exp()
        scaled = shape * (root * bends) * (root * bends).mT
        share = self.raw[..., -1:].sigmoid() / self._largest(scaled)
        eye = torch.eye(shape.shape[-1], dtype=shape.dtype, device=shape.device)
        factor, failed = torch.linalg.cholesky_ex((1 - MARGIN) * eye - share * scaled)
        passed = weight * slope
        spanned = shape @ passed.mT
        gain = torch.linalg.solve_triangular(
            factor, (share.sqrt() * root * bends).mT * spanned, upper=False
        )
        slack = weight * (spread**2 / (share * root.square())) @ weight.mT
        return padded(passed @ spanned + gain.mT @ gain + slack), failed == 0

    def retreat(self, valid: Tensor) -> None:
        """Lower the share of each group whose limit was overestimated."""
        self.raw.detach()[:, 0, -1] -= 0.5 * ~valid

    def _largest(self, matrix: Tensor) -> Tensor:
        with torch.no_grad():
            # Weight on every direction, or one that has since overtaken would stay unseen.
            probes = self.probes + 0.01 * self.probes.roll(1, 1).flip(2)
            for _ in range(_POWER_STEPS):
                probes = torch.bmm(matrix, probes)
                probes /= vector_norm(probes, dim=1, keepdim=True).clamp_min_(_TINY)
            alive = vector_norm(probes, dim=1, keepdim=True) > 0.5
            self.probes = torch.where(alive, probes, self.probes)
        values = (probes * (matrix @ probes)).sum(1, keepdim=True)
        return values.amax(2, keepdim=True).clamp_min(_TINY**0.5)
