"""One pass over the training data."""

import torch
from torch import Tensor, nn

from xlc_helpers._device import generator
from xlc_helpers.correlation import tau_penalty
from xlc_helpers.training import augmentation
from xlc_helpers.training.descent import cosine, descend, optimiser_for
from xlc_helpers.training.objectives import (
    START_SCALE,
    double_softmax_loss,
    natural_loss,
    trades_from,
)
from xlc_helpers.training.protocol import Protocol

_SHUFFLE, _NOISE, _MOVES = 1, 2, 4


def make_optimiser(model: nn.Module, protocol: Protocol) -> torch.optim.Optimizer:
    options = {"momentum": protocol.momentum} if protocol.optimizer == "sgd" else {}
    return optimiser_for(
        protocol.optimizer,
        model.parameters(),
        protocol.lr,
        weight_decay=protocol.weight_decay,
        **options,
    )


def train_epoch(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    x: Tensor,
    y: Tensor,
    protocol: Protocol,
    epoch: int,
) -> Tensor:
    """Train for one epoch and return its mean objective, still on the device.

    All random draws reach the device before the first step, and no step reads a value back.
    """
    n, attack = x.shape[0], protocol.attack
    order = torch.randperm(n, generator=generator(protocol.seed, _SHUFFLE, epoch)).to(x.device)
    batches = list(order.split(protocol.batch_size))
    if len(batches) > 1 and batches[-1].shape[0] == 1 < protocol.batch_size:
        # Batch normalisation cannot train on one example.
        batches[-2:] = [torch.cat(batches[-2:])]
    plain_loss = double_softmax_loss if protocol.objective == "double_softmax" else natural_loss
    starts = moves = None
    if protocol.augment:
        random = generator(protocol.seed, _MOVES, epoch)
        moves = augmentation.draw(n, x.shape, protocol.augment, random).to(x.device)
    if protocol.objective == "trades":
        random = generator(protocol.seed, _NOISE, epoch)
        starts = START_SCALE * torch.randn(len(batches), 1, x[0].numel(), generator=random).to(x)

    def loss(k: int, batch: Tensor) -> tuple[Tensor, float]:
        xs, ys = x.index_select(0, batch), y.index_select(0, batch)
        if moves is not None:
            xs = augmentation.crop_and_flip(xs, moves.index_select(0, batch))
        if starts is None:
            value = plain_loss(model, xs, ys)
        else:
            value = trades_from(model, xs, ys, starts[k], protocol.beta, attack)
        if protocol.tau_target is not None:
            value = value + protocol.tau_weight * tau_penalty(model.weights, protocol.tau_target)  # type: ignore[arg-type]
        return value, batch.shape[0] / n

    model.train()
    count = len(batches)
    schedule = (
        cosine(protocol.lr, protocol.epochs * count) if protocol.schedule == "cosine" else None
    )
    return descend(optimiser, map(loss, range(count), batches), schedule, (epoch - 1) * count)
