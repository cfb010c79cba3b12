"""Trying draws of a ``GaussianMLP`` on random examples, and what the trials say of their mean."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from scipy import optimize
from torch import Tensor

from xlc_helpers import _progress, robustness
from xlc_helpers._device import generator
from xlc_helpers.certificates.gaussian import GaussianMLP, plain_network
from xlc_helpers.robustness.proofs.relaxation import relaxed_proofs
from xlc_helpers.robustness.risks import margin_losses
from xlc_helpers.training.stages import Stages

# A pass: so many draws of all the weights, each tried on so many random examples.
PASS_DRAWS, DRAW_EXAMPLES = 1000, 256
PROVED_DRAWS = 30  # Those of a pass that also get the full proof.
# Below 1, so that one extreme draw cannot void a bound.
_STAKE = 0.9


@torch.no_grad()
def draw_risks(
    network: GaussianMLP, x: Tensor, y: Tensor, passes: int, random: torch.Generator
) -> Tensor:
    """Independent estimates of the error, as fractions, of shape (passes, PASS_DRAWS)."""
    features, y = network.encoding(x.to(network.shift)), y.to(network.shift.device)
    found = []
    for _ in range(passes):
        for batch, offsets in _trials(network, len(y), random, max(network.widths)):
            logits = network.logits(features[batch], offsets).flatten(0, 1)
            found.append(margin_losses(logits, y[batch].flatten(), 0.0).view_as(batch))
    return torch.cat(found).double().mean(1).view(passes, -1).cpu()


def draw_proofs(
    network: GaussianMLP,
    x: Tensor,
    y: Tensor,
    eps: float,
    passes: int,
    key: tuple[int, ...],
    stages: Stages,
    label: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The share of each draw's examples that the relaxation leaves open, and that is then rescued.

    The second, what the full proof adds, is found for the first ``PROVED_DRAWS`` of a pass. The
    mean of the first less the mean of the second is at least the risk under the worst attack.
    """
    device, found = network.shift.device, []
    centres, radius = network.encoding.balls(x.to(device, torch.float64), eps)
    one_pass = partial(_proofs, network, centres, y.to(device), radius)
    with _progress.bar(passes, "pass", shown=label is not None, label=label) as bar:
        for k in range(passes):
            found.append(stages.once(f"pass-{k}", partial(one_pass, generator(*key, k)))[0])
            bar.update()
    left, rescued = (torch.stack([each[name] for each in found]) for name in ("open", "rescued"))
    return left, rescued


@torch.no_grad()
def _proofs(
    network: GaussianMLP, centres: Tensor, y: Tensor, radius: float, random: torch.Generator
) -> tuple[dict[str, Tensor], None]:
    left: list[Tensor] = []
    rescued = torch.zeros(PROVED_DRAWS, dtype=torch.float64)
    entries = 4 * max(network.widths[0], max(network.widths[1:]) ** 2)
    for batch, offsets in _trials(network, len(y), random, entries):
        weights = network.weights(offsets)
        for k, unproved in enumerate(~relaxed_proofs(weights, centres[batch], y[batch], radius)):
            # With no hidden layer the relaxation is exact.
            if len(left) < PROVED_DRAWS and len(weights) > 1 and len(rows := batch[k][unproved]):
                drawn = plain_network([each[k] for each in weights])
                proved = robustness.certified(drawn, centres[rows], y[rows], eps=radius)
                rescued[len(left)] = int(proved.sum()) / DRAW_EXAMPLES
            left.append(unproved)
    return {"open": torch.stack(left).double().mean(1).cpu(), "rescued": rescued}, None


def _trials(
    network: GaussianMLP, n: int, random: torch.Generator, entries: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """One pass's examples and offsets, in parts that suit so many ``entries`` an example."""
    batches = torch.randint(n, (PASS_DRAWS, DRAW_EXAMPLES), generator=random)
    offsets = network.shift + network.noise(PASS_DRAWS, random)
    size = max(1, 2**21 // (len(network.shift) + DRAW_EXAMPLES * entries))
    return zip(batches.to(offsets.device).split(size), offsets.split(size), strict=True)


def mean_bound(values: Tensor, delta: float) -> float:
    """An upper bound, but for the chance ``delta``, on the common mean of independent ``values``.

    They lie in [0, 1]. The product of the ``1 - c * value`` has the expectation ``(1 - c mean)^m``,
    and by Markov's inequality it exceeds that over ``delta`` with at most that chance.
    """
    log = float((-_STAKE * values).log1p().mean()) + math.log(delta) / values.numel()
    return min(1.0, -math.expm1(log) / _STAKE)


def mean_floor(values: Tensor, delta: float) -> float:
    """The like lower bound. It falls short by a share of the mean, so few values suit a small one.

    The product of the ``1 - c + c * value / mean`` has the expectation 1. It falls as the mean
    rises, so every mean at which it reaches ``1 / delta`` is ruled out.
    """

    def excess(mean: float) -> float:
        return float((1 - _STAKE + _STAKE * values / mean).log().sum()) + math.log(delta)

    return optimize.brentq(excess, 1e-9, 1) if excess(1e-9) > 0 else 0.0
