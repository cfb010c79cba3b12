"""Norms of a classifier's Jacobian, and the repaired bound of Theorem 5.2."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from xlc_helpers._checks import require_choice, require_int, require_non_negative
from xlc_helpers._device import device_of, evaluating, generator
from xlc_helpers.models import MLP
from xlc_helpers.robustness.inputs import check_inputs
from xlc_helpers.robustness.norms import NORMS
from xlc_helpers.robustness.risks import all_logits, margin_losses

ORDERS = {"l1": 1.0, "l2": 2.0, "linf": math.inf}
# The steepest slope of each activation whose networks can be certified.
SLOPES: dict[type, float] = {nn.ReLU6: 1.0, nn.ReLU: 1.0, nn.Identity: 1.0, nn.Sigmoid: 0.25}


def jacobians(model: nn.Module, x: Tensor) -> Tensor:
    """The derivatives of the logits, of shape (n, classes, inputs): a backward pass a class."""
    with torch.inference_mode(False), torch.enable_grad(), evaluating(model):
        inputs = x.detach().to(device_of(model, x.device), copy=True).requires_grad_()
        totals = model(inputs.clone()).sum(0)  # A copy, in case the model works in place.
        rows = [torch.autograd.grad(total, inputs, retain_graph=True)[0] for total in totals]
    return torch.stack(rows, 1).flatten(2)


def _norms(model: nn.Module, x: Tensor, norm: str) -> Tensor:
    classes = all_logits(model, x[:1]).shape[1]
    found = []
    for batch in x.split(max(1, 2**22 // (classes * x[0].numel()))):
        j = jacobians(model, batch).double()
        if norm == "l2":
            # The Gram matrix is classes by classes, far smaller than an SVD of J.
            found.append(torch.linalg.eigvalsh(j @ j.mT)[:, -1].sqrt())
        else:
            found.append(torch.linalg.matrix_norm(j, ORDERS.get(norm, "fro")))
    return torch.cat(found).to(x.device)


def jacobian_norms(model: nn.Module, x: Tensor, *, norm: str = "l2") -> Tensor:
    """The norm of ``J(x)``, the logits' derivative in pixel units, for each example, in float64.

    ``"l1"``, ``"l2"`` and ``"linf"`` give the operator norm from that norm to itself. The mean
    square of ``"frobenius"`` is the Dirichlet energy. The model is left as it was found.
    """
    require_choice("norm", norm, (*ORDERS, "frobenius"))
    check_inputs(model, x, torch.zeros(torch.as_tensor(x).shape[:1], dtype=torch.int64))
    return _norms(model, x, norm)


def _certifiable(model: nn.Module) -> bool:
    # A subclass may compute anything, so types must match exactly.
    return type(model) is MLP and all(type(each) in SLOPES for each in model.activations)


def lipschitz_bound(model: MLP, *, norm: str = "l2") -> float:
    """A bound on the Jacobian's operator norm at every input of a ``models.MLP``.

    It is the product of the layers' operator norms and the activations' steepest slopes, with the
    standardisation folded into the first layer.
    """
    require_choice("norm", norm, ORDERS)
    if not _certifiable(model):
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


@dataclass(frozen=True)
class JacobianBound:
    """Three values, in points, for the right side of the repaired Theorem 5.2.

    Only ``certified`` is a bound; it uses ``lipschitz_bound``, and is None for models which that
    does not take. ``sampled`` takes the largest norm at random points of each ball, and
    ``first_order`` the norm at the clean input. Both underestimate the supremum.
    """

    certified: float | None
    sampled: float
    first_order: float


def _in_unit_ball(x: Tensor, norm: str, random: torch.Generator) -> Tensor:
    n, size = len(x), x[0].numel()
    if norm != "l1":
        return NORMS[norm].start(n, size, random).to(x).view(x.shape)
    gaps = torch.empty(n, size + 1).exponential_(generator=random)
    signs = 2 * torch.randint(2, (n, size), generator=random) - 1
    return (signs * gaps[:, :size] / gaps.sum(1, keepdim=True)).to(x).view(x.shape)


def jacobian_bound(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    *,
    gamma: float,
    eps: float = 1.0,
    norm: str = "l2",
    samples: int = 8,
    seed: int = 0,
) -> JacobianBound:
    """Bound the share of confident examples that an attack of radius ``eps`` can misclassify.

    The bound is ``2 eps / log((1 + gamma) / (1 - gamma))`` times the mean, over the examples with
    a softmax margin above ``gamma``, of the supremum of the Jacobian's norm over the ball.
    ``samples`` is the number of random points a ball. Values above 100 are not cut off.
    """
    require_choice("norm", norm, ORDERS)
    require_non_negative("eps", eps)
    require_non_negative("gamma", gamma)
    require_int("samples", samples, 0)
    require_int("seed", seed, 0)
    if not 0 < gamma < 1:
        raise ValueError(f"gamma is a gap between probabilities, in (0, 1), not {gamma}.")
    y = check_inputs(model, x, y)
    logits = all_logits(model, x)
    confident = x[~margin_losses(logits, y.to(logits.device), gamma).to(x.device)]
    if len(confident) == 0:
        raise ValueError(f"No example has a margin above gamma={gamma}. Use a smaller gamma.")
    largest = clean = _norms(model, confident, norm)
    for sample in range(samples):
        moved = confident + eps * _in_unit_ball(confident, norm, generator(seed, sample))
        largest = torch.maximum(largest, _norms(model, moved, norm))
    factor = 100 * eps / math.atanh(gamma)
    return JacobianBound(
        certified=factor * lipschitz_bound(model, norm=norm) if _certifiable(model) else None,  # type: ignore[arg-type]
        sampled=factor * float(largest.mean()),
        first_order=factor * float(clean.mean()),
    )
