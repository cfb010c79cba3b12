"""Fitting a Gaussian posterior to the loss's curvature.

Among Gaussians, ``weight * E[cross entropy] + KL`` is least where the precision is the prior's plus
``weight`` times the expected Hessian. In a block-diagonal family, that holds block by block.
Each round takes Adam steps on the mean, then moves the precision towards that point, with the
Gauss-Newton matrix in the Hessian's place. The chapter on certificates derives the weight.

Under attack, the logits are replaced by each class's best case against the true one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from xlc_helpers._device import generator
from xlc_helpers._matmul import matmul
from xlc_helpers.certificates.bound import errors
from xlc_helpers.certificates.gaussian import GaussianMLP
from xlc_helpers.certificates.learning import kl_price
from xlc_helpers.robustness.proofs.relaxation import least_leads
from xlc_helpers.training.descent import cosine, descend, optimiser_for, repeat

_STEPS, _DRAWS, _EXAMPLES = 100, 8, 64  # Steps a round; draws a step; examples a draw.
_CURVATURE_DRAWS, _ROWS = 256, 2048
_PROBES = 512
_ENTRIES = 2**24  # Of the gradients that are held at once.
# The noise starts small, or a deep network would give the mean no signal.
_FIRST_CURVATURE = 100.0
_FAST, _SLOW = 0.5, 0.04  # A new estimate's share of the curvature, in the first and last rounds.
# Under attack: the share of the rounds over which the radius rises, the share of the relaxation's
# slack that the full proof is expected to keep, and the last round's ``tail``.
_RISE, _SLACK, _TAIL = 0.25, 0.25, 0.8


@dataclass(frozen=True)
class Objective:
    """The loss ``(1 - p^tail) / tail``, for the chance ``p`` of the true class.

    At ``tail = 0`` it is the cross entropy. Above that it is bounded, so that little is spent on
    examples that are lost anyway, which under attack are many.
    """

    network: GaussianMLP
    features: Tensor
    y: Tensor
    eps: float = 0.0
    tail: float = 0.0

    def scores(self, batch: Tensor, offsets: Tensor) -> Tensor:
        """Logits, or what stands for them, at the examples ``batch`` of shape (draws, n)."""
        if not self.eps:
            return self.network.logits(self.features[batch], offsets)
        weights = self.network.weights(offsets)
        return -least_leads(weights, self.features[batch], self.y[batch], self.eps, _SLACK)

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        if not self.tail:
            return functional.cross_entropy(scores, labels)
        entropies = functional.cross_entropy(scores, labels, reduction="none")
        return -(-self.tail * entropies).expm1().mean() / self.tail


def fit_to_curvature(
    network: GaussianMLP,
    features: Tensor,
    y: Tensor,
    *,
    eps: float = 0.0,
    rounds: int,
    lr: float,
    seed: int,
    label: str | None = None,
) -> None:
    """Fit the mean and the covariance in place. A ``label`` shows progress under that name."""
    random, n = generator(seed, 8), len(y)
    curvature = [_FIRST_CURVATURE * _identity(factor) for factor in network.factors]
    _set_precision(network, curvature)
    with torch.no_grad():
        spread = network.logits(features[None, :1000], network.noise(1, random)).std()
    # The 0-1 loss ignores the logits' scale, so the cross entropy is taken at its best one.
    log_gain = (-spread.clamp_min(1e-30).log()).requires_grad_()
    optimiser = optimiser_for("adam", [network.shift, log_gain], lr)
    schedule, weight = cosine(lr, rounds * _STEPS), features.new_tensor(n)

    def one_round(number: int) -> Tensor:
        late = number / rounds
        under_attack = (eps * min(1, late / _RISE), _TAIL * late) if eps else ()
        objective = Objective(network, features, y, *under_attack)
        batches = torch.randint(n, (_STEPS, _DRAWS, _EXAMPLES), generator=random).to(y.device)
        noises = network.noise(_STEPS * _DRAWS, random).split(_DRAWS)
        totals = features.new_zeros(2)

        def loss(batch: Tensor, noise: Tensor) -> tuple[Tensor, float]:
            logits = objective.scores(batch, network.shift + noise).flatten(0, 1)
            labels = y[batch].flatten()
            entropy = objective.loss(log_gain.exp() * logits, labels)
            wrong = errors(logits.detach()[None], labels).to(entropy).mean()
            totals.add_(torch.stack([wrong, entropy.detach()]))
            return entropy + network.shift.square().sum() / (2 * weight), 1 / _STEPS

        first = (number - 1) * _STEPS
        mean = descend(optimiser, map(loss, batches, noises), schedule, first)
        if not mean.isfinite():
            return mean
        with torch.no_grad():
            risk, entropy = (totals.double() / _STEPS).clamp_min(1 / (n + 2))
            weight.copy_(risk / entropy / kl_price(risk, network.kl(), n))
        share = _FAST * (_SLOW / _FAST) ** late**2
        fresh = gauss_newton(objective, log_gain.detach().exp(), random)
        if not all(estimate.isfinite().all() for estimate in fresh):
            raise ValueError(
                "The loss's curvature is not finite. Check that x is not all zeros, and that eps "
                "is less than its examples' lengths."
            )
        for block, estimate in zip(curvature, fresh, strict=True):
            block.lerp_(estimate.mul_(weight), share)
        _set_precision(network, curvature)
        return mean

    repeat(one_round, rounds, lr=lr, progress=label is not None, label=label)


def gauss_newton(objective: Objective, gain: Tensor, random: torch.Generator) -> list[Tensor]:
    """An unbiased estimate of each block of the expected Gauss-Newton matrix, at scores * ``gain``.

    For one example it is the sum over pairs of classes of ``p_j p_k g g^T``, where ``g`` is the
    gradient of ``z_j - z_k``. Terms are drawn by their weight, so sure examples cost nothing.

    An attack takes about ``eps |J|`` off a lead, where ``J`` is the lead's gradient in the input.
    Noise lengthens ``J`` even where it moves no logit, so that length's curvature is added.
    """
    network, features = objective.network, objective.features
    with torch.no_grad():
        batches = torch.randint(len(features), (_CURVATURE_DRAWS, _EXAMPLES), generator=random)
        batches = batches.to(features.device)
        offsets = network.shift + network.noise(_CURVATURE_DRAWS, random)
        parts = map(objective.scores, batches.split(_DRAWS), offsets.split(_DRAWS))
        chances = (gain * torch.cat(list(parts))).softmax(2).flatten(0, 1).double()
        examples = batches.view(-1, 1)
        labels = objective.y[examples]
        kept = chances.gather(1, labels) ** objective.tail
    blocks = [torch.zeros_like(factor) for factor in network.factors]

    def terms(mass: Tensor, uniform: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """In parts: the terms' places in ``uniform``, their examples, classes and offsets."""
        example, own = torch.unravel_index(_choose(mass.flatten(), uniform).flatten(), mass.shape)
        for rows in torch.arange(len(own)).to(own).split(max(1, _ENTRIES // offsets.shape[1])):
            at = offsets[example[rows] // _EXAMPLES].requires_grad_()
            yield rows, example[rows], own[rows, None], at

    def add(values: Tensor, at: Tensor, scale: Tensor) -> None:
        (gradients,) = torch.autograd.grad(values.sum(), at)
        for block, g in zip(blocks, gradients.split(list(map(len, blocks)), 1), strict=True):
            g = g.contiguous()
            block.addcmul_(g.square().sum(0) if block.ndim == 1 else matmul(g.T, g), scale)

    with torch.enable_grad():
        uniform = torch.rand(2, _ROWS, 1, generator=random).to(chances)
        mass = kept * chances * (1 - chances)
        for rows, example, own, at in terms(mass, uniform[0]):
            rival = _choose(chances[example].scatter(1, own, 0.0), uniform[1, rows])
            scores = objective.scores(examples[example], at)[:, 0]
            scale = gain**2 * (mass.sum(1).mean() / 2 / _ROWS).to(gain)
            add(scores.gather(1, own) - scores.gather(1, rival), at, scale)
        if not objective.eps:
            return blocks
        mass = kept * chances.scatter(1, labels, 0.0)
        for _, example, rival, at in terms(mass, torch.rand(_PROBES, generator=random).to(mass)):
            x = features[examples[example]].requires_grad_()
            logits = network.logits(x, at)[:, 0]
            leads = logits.gather(1, labels[example]) - logits.gather(1, rival)
            slopes = torch.autograd.grad(leads.sum(), x, create_graph=True)[0][:, 0]
            scale = gain * objective.eps * (mass.sum(1).mean() / _PROBES).to(gain)
            add(slopes * _probes(slopes.detach(), random), at, scale)
    return blocks


def _probes(vectors: Tensor, random: torch.Generator) -> Tensor:
    """Random rows, whose covariance is the Hessian of each vector's length."""
    length = vectors.norm(dim=1, keepdim=True)
    inverse = (1 / length).where(length > 0, 0.0)
    along, noise = vectors * inverse, torch.randn(vectors.shape, generator=random).to(vectors)
    return (noise - along * (noise * along).sum(1, keepdim=True)) * inverse.sqrt()


def _choose(weights: Tensor, uniform: Tensor) -> Tensor:
    """Indices along the last axis, in proportion to ``weights``."""
    running = weights.cumsum(-1)
    found = torch.searchsorted(running, uniform * running[..., -1:], right=True)
    return found.clamp_max(weights.shape[-1] - 1)


def _identity(like: Tensor) -> Tensor:
    ones = like.new_ones(len(like))
    return ones if like.ndim == 1 else ones.diag()


@torch.no_grad()
def _set_precision(network: GaussianMLP, curvature: list[Tensor]) -> None:
    """With ``I + curvature = U^T U``, the covariance's factor is the inverse of ``U``."""
    for factor, block in zip(network.factors, curvature, strict=True):
        if block.ndim == 1:
            factor.copy_((1 + block).rsqrt())
            continue
        identity, precision = _identity(block), block.double()
        # The second term outweighs float32's rounding, which could make the sum indefinite.
        precision.diagonal().add_(1 + 1e-7 * precision.trace() / len(block) ** 0.5)
        upper = torch.linalg.cholesky(precision, upper=True).to(block)
        factor.copy_(torch.linalg.solve_triangular(upper, identity, upper=True).triu_())
