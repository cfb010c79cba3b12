"""Bounds on how far a network's logits can move."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from xlc_helpers._checks import require_choice
from xlc_helpers.robustness.gradients import without_cudnn
from xlc_helpers.robustness.jacobian import ORDERS
from xlc_helpers.robustness.proofs.ascent import Ascent
from xlc_helpers.robustness.proofs.chain import LayerChain, divided, folded, graph_of, read_chain
from xlc_helpers.robustness.proofs.recursion import MARGIN, RATE, Multipliers, padded

_STEPS = 150


def lipschitz_bound(
    model: nn.Module,
    *,
    norm: str = "l2",
    method: str = "product",
    shape: Sequence[int] | None = None,
) -> float:
    """A bound on the Jacobian's operator norm at every input.

    The ``"product"`` is that of the layers' operator norms and the activations' steepest slopes,
    with any standardisation folded into its layer. The ``"recursion"`` also sees how adjacent
    layers align, so it is smaller. It is LipSDP (Fazlyab et al., 2019), solved layer by layer.

    Args:
        model: One that ``certified`` takes, with no max pooling or skip connection. The recursion
            takes 16,384 inputs, and 4,096 units in each activation.
        norm: ``"l1"``, ``"l2"`` or ``"linf"``. The recursion takes ``"l2"`` only.
        method: ``"product"`` or ``"recursion"``.
        shape: That of one input, unless the model starts with a linear layer.

    Returns:
        The most that the logits can move for each unit of change in the input.

    Example:
        >>> robustness.lipschitz_bound(net) >= float(robustness.jacobian_norms(net, x).max())
        True
        >>> robustness.lipschitz_bound(net, method="recursion") < robustness.lipschitz_bound(net)
        True
    """
    require_choice("norm", norm, ORDERS)
    require_choice("method", method, ("product", "recursion"))
    if method == "recursion":
        if norm != "l2":
            raise ValueError(f"The recursion bounds the l2 norm, not {norm}.")
        return float(by_recursion(read_chain(model, shape)))
    chain = folded(divided(graph_of(model, shape), apart=True))
    norms = [float(torch.linalg.matrix_norm(weight, ORDERS[norm])) for weight in chain.weights]
    return sum(_product(chain, norms))


@without_cudnn()
def _product(chain: LayerChain, norms: Sequence[float]) -> tuple[float, float]:
    """The product of the norms and slopes, and the most that the weights' rounding can add."""
    product, error = math.prod(phi.steepest for phi in chain.activations), 0.0
    for layer, norm in zip(chain.layers, norms, strict=True):
        product, error = norm * product, norm * error + layer.weight_slip() * (product + error)
    return product, error


@torch.inference_mode(False)
@torch.enable_grad()
def by_recursion(chain: LayerChain, outputs: Tensor | None = None) -> Tensor:
    """The Lipschitz constant of ``outputs[k] @ logits`` for each k; by default, of the logits."""
    first, *later = chain.weights
    groups = 1 if outputs is None else len(outputs)
    units = [first.new_zeros(1, 1, weight.shape[1]) for weight in later]
    layers = [Multipliers.even(each).repeated(groups) for each in units]
    ascent, gram = Ascent([layer.raw for layer in layers]), padded(first @ first.T)[None]
    best = first.new_full((groups,), math.inf)
    for done in range(_STEPS if layers else 1):
        shape, valid = gram, list[Tensor]()
        for k, layer in enumerate(layers):
            layer.raw = ascent.values[k]
            shape, fits = layer.step(shape, chain.activations[k], later[k])
            valid.append(fits)
        shape = shape if outputs is None else outputs @ shape @ outputs.mT
        squares = torch.linalg.eigvalsh(shape.nan_to_num(0, 0, 0))[:, -1]
        sound = torch.stack([shape.isfinite().all((1, 2)), *valid]).all(0)
        best = torch.where(sound, best.minimum(squares.detach()), best)
        if layers:
            (-squares[sound].log().sum()).backward()
            ascent.ascend(RATE * (1 - done / _STEPS))
        for layer, fits in zip(layers, valid, strict=True):
            layer.retreat(fits)
    _, error = _product(chain, [layer.norm for layer in chain.layers])
    stretch = 1 if outputs is None else torch.linalg.matrix_norm(outputs, 2)
    return (1 + MARGIN) * best.clamp_min(0).sqrt() + stretch * error
