"""The one optimiser loop. A recipe gives it an optimiser, a schedule, and each batch's loss."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from xlc_helpers import _progress

OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}
# The optimiser's settings at a step. It has no state, so a run resumes from a step's number.
Schedule = Callable[[int], dict[str, Any]]
# Each batch's loss, computed only when it is asked for, and the batch's share of the epoch.
Losses = Iterable[tuple[Tensor, float]]


class DivergedError(FloatingPointError):
    """Training reached a loss that is NaN or infinite."""


def optimiser_for(name: str, parameters: Iterable[Tensor], lr: float, **options: Any) -> Optimizer:
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    fused = name != "sgd" and all(each.device.type in ("cpu", "cuda") for each in trained)
    return OPTIMIZERS[name](trained, lr, fused=fused or None, **options)


def cosine(lr: float, steps: int) -> Schedule:
    """Half a cosine, from ``lr`` at the first step to zero after the last."""
    return lambda step: {"lr": lr * (1 + math.cos(math.pi * step / steps)) / 2}


@torch.enable_grad()
def descend(
    optimiser: Optimizer, losses: Losses, schedule: Schedule | None = None, first_step: int = 0
) -> Tensor:
    """Take a step on each loss, and return their mean. Nothing is read back from the device."""
    total: Any = 0.0
    for step, (loss, share) in enumerate(losses, first_step):
        if schedule is not None:
            optimiser.param_groups[0].update(schedule(step))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total = total + share * loss.detach()
    return total


def repeat(
    train: Callable[[int], Tensor | float],
    epochs: int,
    *,
    lr: float,
    progress: bool,
    done: int = 0,
    label: str | None = None,
    after: Callable[[], str] = str,
    stop: Callable[[], bool] = bool,
) -> None:
    """Call ``train`` for each epoch after ``done``, counted from 1, while its loss is finite.

    ``after`` follows each epoch, and returns the text that the progress bar shows.
    """
    with _progress.bar(epochs, "epoch", shown=progress, done=done, label=label) as bar:
        for epoch in range(done + 1, epochs + 1):
            if stop():
                break
            if not math.isfinite(train(epoch)):
                raise DivergedError(
                    f"Training diverged in epoch {epoch}: the loss is no longer finite. "
                    f"Try a smaller lr than {lr:g}."
                )
            bar.set_postfix_str(after(), refresh=False)
            bar.update()
