"""Learning a prior's mean, and a posterior that makes the certificate small."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional

from xlc_helpers import theory
from xlc_helpers._device import generator
from xlc_helpers._matmul import linear
from xlc_helpers.certificates.bound import errors, streams
from xlc_helpers.certificates.network import StochasticMLP
from xlc_helpers.models import MLP

BATCH = 250
# The largest random turn in radians, change of scale, and shift as a share of half the side.
_TURN, _ZOOM, _SHIFT = 0.2, 0.1, 0.14
_SHARPNESS = 5.0


def descend(
    parameters: Iterable[Tensor],
    loss: Callable[[Tensor], Tensor],
    *,
    n: int,
    epochs: int,
    lr: float,
    random: torch.Generator,
) -> None:
    """Adam with a cosine decay to zero, on ``loss`` of a batch's indices."""
    optimiser = torch.optim.Adam(parameters, lr=lr, fused=True)
    steps, step = epochs * math.ceil(n / BATCH), 0
    for epoch in range(epochs):
        for batch in torch.randperm(n, generator=random).split(BATCH):
            optimiser.param_groups[0]["lr"] = lr * (1 + math.cos(math.pi * step / steps)) / 2
            optimiser.zero_grad()
            with torch.enable_grad():
                value = loss(batch)
            value.backward()
            optimiser.step()
            step += 1
        if not value.isfinite():
            raise FloatingPointError(
                f"Training diverged in epoch {epoch + 1}. Try a smaller step than {lr:g}."
            )


def distort(images: Tensor, random: torch.Generator) -> Tensor:
    """Turn, zoom and shift each image a little, at random."""
    turn, zoom, across, down = (2 * torch.rand(4, len(images), generator=random) - 1).to(images)
    cos, sin = (1 + _ZOOM * zoom) * torch.stack([(_TURN * turn).cos(), (_TURN * turn).sin()])
    maps = torch.stack([cos, -sin, _SHIFT * across, sin, cos, _SHIFT * down], 1).view(-1, 2, 3)
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def learn_prior(
    model: MLP, x: Tensor, y: Tensor, *, epochs: int, lr: float, augment: bool, seed: int
) -> None:
    """Fit a ReLU ``model`` in place, by cross entropy. Its weights become the prior's mean."""
    random = generator(seed, 3)

    def loss(batch: Tensor) -> Tensor:
        z = (distort(x[batch], random) if augment else x[batch]).flatten(1)
        for layer, weight in enumerate(model.weights):
            z = linear(z.relu() if layer else z, weight)
        return functional.cross_entropy(z, y[batch])

    descend(model.parameters(), loss, n=len(y), epochs=epochs, lr=lr, random=random)


def kl_price(risk: float, kl: float, n: int) -> float:
    """The empirical risk that costs the certificate as much as one more nat of KL.

    Differentiating ``kl(q, p) = budget`` at fixed p gives ``1 / (n (logit p - logit q))``.
    """
    q = min(max(risk, 1 / (n + 2)), 1 - 1 / (n + 2))
    p = min(theory.inverted_kl_bound(q, kl, n=n, delta=0.025), 1 - 1e-12)
    return 1 / (n * (math.log(p / (1 - p)) - math.log(q / (1 - q))))


def learn_posterior(
    network: StochasticMLP, x: Tensor, y: Tensor, *, epochs: int, lr: float, seed: int
) -> None:
    """Train the parameters of ``network`` that are not frozen, in place.

    The loss is the certificate to first order: the chance that the softmax gives the wrong
    class, which stands in for the 0-1 loss, plus the KL at its current price. The logits are
    first brought to a fixed spread: the 0-1 loss ignores their scale, so no KL should go on it.
    """
    noise, running = streams(seed, 4), []

    def loss(batch: Tensor) -> Tensor:
        logits, kl = network(x[batch], noise), network.kl()
        running.append(float(errors(logits.detach(), y[batch]).float().mean()))
        price = kl_price(sum(running[-40:]) / len(running[-40:]), float(kl.detach()), len(y))
        spread = logits.var(-1).mean().clamp_min(1e-30).sqrt()
        chances = (_SHARPNESS * logits[0] / spread).softmax(1)
        return 1 - chances.gather(1, y[batch, None]).mean() + price * kl

    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    descend(trained, loss, n=len(y), epochs=epochs, lr=lr, random=generator(seed, 5))
