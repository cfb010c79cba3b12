"""Differentiating a model with respect to its input, and leaving the model as it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from xlc_helpers._device import device_of, evaluating

PullBack = Callable[[Tensor], Tensor]


@contextmanager
def borrowed(model: nn.Module, *tensors: Tensor) -> Iterator[list[Tensor]]:
    """Evaluation mode, with ``tensors`` copied to the model's device.

    The copies can be differentiated, even inside ``torch.inference_mode``.
    """
    with torch.inference_mode(False), torch.no_grad(), evaluating(model):
        yield [t.detach().to(device_of(model, t.device), copy=True) for t in tensors]


def with_autograd(function: Callable[[Tensor], Tensor], at: Tensor) -> tuple[Tensor, PullBack]:
    """Evaluate ``function`` with its pull-back, leaving every parameter's ``grad`` alone."""
    with torch.enable_grad():
        leaf = at.detach().requires_grad_()
        logits = function(leaf.clone())  # The copy lets it begin with an in-place operation.

    def pull_back(direction: Tensor) -> Tensor:
        if not logits.requires_grad:
            raise ValueError(
                "The model's output has no gradient with respect to its input, so it cannot be "
                "attacked with PGD. Remove any detach() or no_grad() from its forward pass."
            )
        return torch.autograd.grad(logits, leaf, direction)[0].nan_to_num(0.0)

    return logits.detach(), pull_back
