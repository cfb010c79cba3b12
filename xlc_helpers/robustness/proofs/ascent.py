"""Gradient ascent on many independent problems at once."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Ascent:
    """Adam, upwards. A gradient that is not finite counts as zero."""

    values: list[Tensor]

    def __post_init__(self) -> None:
        self.values = [value.detach().clone().requires_grad_() for value in self.values]
        self.moments = [value.new_zeros(2, *value.shape) for value in self.values]
        self.steps = 0

    @torch.no_grad()
    def ascend(self, rate: float) -> None:
        self.steps += 1
        for value, (first, second) in zip(self.values, self.moments, strict=True):
            assert value.grad is not None
            gradient, value.grad = value.grad.nan_to_num(0, 0, 0), None
            first.lerp_(gradient, 0.2)
            second.lerp_(gradient.square(), 0.05)
            spread = (second / (1 - 0.95**self.steps)).sqrt_().add_(1e-30)
            value.addcdiv_(first, spread, value=rate / (1 - 0.8**self.steps))
