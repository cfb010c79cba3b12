"""Bounds on how far an MLP's logits can move."""

import math

import torch
from torch import nn

from xlc_helpers._checks import require_choice
from xlc_helpers.models import MLP
from xlc_helpers.robustness.jacobian import ORDERS

# The steepest slope of each activation whose networks can be certified.
SLOPES: dict[type, float] = {nn.ReLU6: 1.0, nn.ReLU: 1.0, nn.Identity: 1.0, nn.Sigmoid: 0.25}


def certifiable(model: nn.Module) -> bool:
    # A subclass may compute anything, so types must match exactly.
    return type(model) is MLP and all(type(each) in SLOPES for each in model.activations)


def lipschitz_bound(model: MLP, *, norm: str = "l2") -> float:
    """A bound on the Jacobian's operator norm at every input of a ``models.MLP``.

    It is the product of the layers' operator norms and the activations' steepest slopes, with the
    standardisation folded into the first layer.

    Args:
        model: A ``models.MLP``.
        norm: ``"l1"``, ``"l2"`` or ``"linf"``.

    Returns:
        The most that the logits can move for each unit of change in the input.

    Example:
        >>> robustness.lipschitz_bound(net) >= float(robustness.jacobian_norms(net, x).max())
        True
    """
    require_choice("norm", norm, ORDERS)
    if not certifiable(model):
        raise TypeError(
            "lipschitz_bound needs a models.MLP with a built-in activation. For another model, "
            "jacobian_norms gives the norm at chosen inputs."
        )
    first, *later = (weight.detach().double() for weight in model.weights)
    layers = [first * model.input_scale, *later]
    if not all(layer.isfinite().all() for layer in layers):
        raise ValueError("The model holds NaN or infinite weights.")
    norms = [float(torch.linalg.matrix_norm(layer, ORDERS[norm])) for layer in layers]
    return math.prod(norms) * math.prod(SLOPES[type(each)] for each in model.activations)
