"""The quick recipe for the small CNNs whose features the book reads."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xlc_helpers._checks import require_int
from xlc_helpers._device import device_of, seeded
from xlc_helpers.training.descent import DivergedError, descend, optimiser_for, repeat
from xlc_helpers.training.objectives import natural_loss


def train_one_cycle(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    *,
    epochs: int,
    lr: float = 3e-3,
    batch_size: int = 128,
    seed: int = 0,
    progress: bool = False,
) -> nn.Module:
    """Train in place with AdamW on a one-cycle schedule; return the model in evaluation mode."""
    require_int("epochs", epochs, 1)
    device, random = device_of(model, x.device), torch.Generator().manual_seed(seed)
    x, y = x.to(device), y.to(device)
    # Equal batches, because batch norm cannot train on a last batch of one.
    count = math.ceil(len(x) / batch_size)
    optimiser = optimiser_for("adamw", model.parameters(), lr, weight_decay=0.05)
    steps = max(epochs * count, 8)

    def one_cycle(step: int) -> dict[str, Any]:
        """The rate rises for a quarter of the steps and then falls. Momentum does the reverse."""
        rate, momentum = (
            float(np.interp(step, (0, steps / 4 - 1, steps - 1), corners))
            for corners in ((lr / 25, lr, lr / 25e4), (0.95, 0.85, 0.95))
        )
        return {"lr": rate, "betas": (momentum, 0.999)}

    def loss(rows: Tensor) -> tuple[Tensor, float]:
        batch = x[rows].to(memory_format=torch.channels_last)
        return natural_loss(model, batch, y[rows]), 1 / count

    def epoch(number: int) -> Tensor:
        batches = torch.randperm(len(x), generator=random).to(device).tensor_split(count)
        return descend(optimiser, map(loss, batches), one_cycle, (number - 1) * count)

    model.train()
    try:
        with seeded(seed, device):
            repeat(epoch, epochs, lr=lr, progress=progress)
    except DivergedError as error:
        raise ValueError(str(error)) from error  # As the first release did.
    return model.eval()
