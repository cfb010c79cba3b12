"""One pass over the training data."""

import torch
from torch import Tensor, nn

from xlc_helpers._device import generator
from xlc_helpers.correlation import tau_penalty
from xlc_helpers.training.objectives import START_SCALE, natural_loss, trades_from
from xlc_helpers.training.protocol import Protocol

_SHUFFLE, _NOISE = 1, 2


def make_optimiser(model: nn.Module, protocol: Protocol) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    fused = all(parameter.device.type in ("cpu", "cuda") for parameter in trained)
    return torch.optim.Adam(trained, protocol.lr, weight_decay=protocol.weight_decay, fused=fused)


def train_epoch(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    x: Tensor,
    y: Tensor,
    protocol: Protocol,
    epoch: int,
) -> Tensor:
    """Train for one epoch and return its mean objective, still on the device.

    The order and the noise reach the device before the first step, and no step reads a value back.
    """
    n, attack = x.shape[0], protocol.attack
    order = torch.randperm(n, generator=generator(protocol.seed, _SHUFFLE, epoch)).to(x.device)
    batches = list(order.split(protocol.batch_size))
    if len(batches) > 1 and batches[-1].shape[0] == 1 < protocol.batch_size:
        # Batch normalisation cannot train on one example.
        batches[-2:] = [torch.cat(batches[-2:])]
    starts = None
    if protocol.objective == "trades":
        random = generator(protocol.seed, _NOISE, epoch)
        starts = START_SCALE * torch.randn(len(batches), 1, x[0].numel(), generator=random).to(x)

    model.train()
    total = x.new_zeros(())
    for k, batch in enumerate(batches):
        xs, ys = x.index_select(0, batch), y.index_select(0, batch)
        if starts is None:
            loss = natural_loss(model, xs, ys)
        else:
            loss = trades_from(model, xs, ys, starts[k], protocol.beta, attack)
        if protocol.tau_target is not None:
            loss = loss + protocol.tau_weight * tau_penalty(model.weights, protocol.tau_target)  # type: ignore[arg-type]
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total.add_(loss.detach(), alpha=batch.shape[0] / n)
    return total
