"""The direction, in logit space, in which each attack loss rises.

The attack normalises every step, so only directions matter. Written this way they stay accurate
for a very confident model, where the cross entropy's own gradient rounds to zero.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Direction = Callable[[Tensor], Tensor]


def logit_margin(logits: Tensor, y: Tensor) -> Tensor:
    """The true class's logit minus the largest other one; positive when the example is right."""
    return logits.gather(1, y[:, None])[:, 0] - _others(logits, y).amax(1)


def cross_entropy(y: Tensor) -> Direction:
    """The gradient ``softmax(z) - e_y``, divided by the positive number ``1 - softmax(z)_y``."""
    return lambda logits: _softmax(_others(logits, y)).scatter_(1, y[:, None], -1.0)


def margin(y: Tensor) -> Direction:
    """The gradient of ``max_{j != y} z_j - z_y``."""
    return lambda logits: towards(_others(logits, y).argmax(1), y, logits)


def towards(rival: Tensor, y: Tensor, logits: Tensor) -> Tensor:
    """The gradient of ``z_rival - z_y``."""
    return torch.zeros_like(logits).scatter_(1, rival[:, None], 1.0).scatter_(1, y[:, None], -1.0)


def kl_from(clean_logits: Tensor) -> Direction:
    """The gradient of ``KL(p_clean || softmax(z))``, which is ``softmax(z) - p_clean``."""
    clean, top = _softmax(clean_logits), clean_logits.argmax(1, keepdim=True)

    def direction(logits: Tensor) -> Tensor:
        # The top class's entry is a difference of two numbers near 1. The entries sum to zero,
        # so the others give it without that cancellation.
        rest = _softmax(logits).sub_(clean).scatter_(1, top, 0.0)
        return rest.scatter_(1, top, rest.sum(1, keepdim=True).neg_())

    return direction


def _softmax(logits: Tensor) -> Tensor:
    # With few classes, this order vectorises over the examples and is five times as fast.
    return logits.T.softmax(0).T


def _others(logits: Tensor, y: Tensor) -> Tensor:
    return logits.scatter(1, y[:, None], -torch.inf)


LOSSES: dict[str, Callable[[Tensor], Direction]] = {"ce": cross_entropy, "margin": margin}
