"""The networks of the ranking sweeps. The number in a name counts the layers of weights."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from xlc_helpers import models

WIDTH = 64


def _mlp(depth: int, shape: Sequence[int], n_classes: int) -> nn.Module:
    # The run has seeded torch's own stream.
    return models.MLP(shape, n_classes, depth, WIDTH, "relu", seed=int(torch.randint(2**31, ())))


class _Centre(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 4 * x - 2


def _cnn(depth: int, shape: Sequence[int], n_classes: int) -> nn.Module:
    """Two convolutions that each halve the image, and then dense layers."""
    layers: list[nn.Module] = [_Centre()]
    for before, after in pairwise([shape[0], 16, 32]):
        layers += [nn.Conv2d(before, after, 4, stride=2, padding=1, bias=False), nn.ReLU()]
    layers.append(nn.Flatten())
    widths = [32 * (shape[1] // 4) * (shape[2] // 4), *[WIDTH] * (depth - 3), n_classes]
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after, bias=False), nn.ReLU()]
    return nn.Sequential(*layers[:-1]).to(memory_format=torch.channels_last)


mlp3, mlp6 = partial(_mlp, 3), partial(_mlp, 6)
cnn3, cnn6 = partial(_cnn, 3), partial(_cnn, 6)
