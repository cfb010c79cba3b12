"""The curvature of the training loss, and what it says of dependence between layers."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy import linalg
from torch import Tensor

from xlc_helpers._device import full_precision, generator
from xlc_helpers.models.reading.graph import Graph, Node
from xlc_helpers.models.reading.outputs import as_logits
from xlc_helpers.theory.laplace import information_of_kernels

EXAMPLES = 1000
KEPT_VALUES = 2**29  # Gradients of all examples and layers. Beyond that they are sketched.
_BATCH_VALUES = 2**23


def curvature_measures(
    graph: Graph, x: Tensor, n_train: int, seed: int, examples: int = EXAMPLES
) -> dict[str, float]:
    """Both measures for a training set of ``n_train``, from at most ``examples`` rows of ``x``."""
    rows = torch.randperm(len(x), generator=generator(seed, 2))[:examples]
    scale = n_train / len(rows)
    kernels = [scale * kernel for kernel in layer_kernels(graph, x[rows.to(x.device)])]
    return {
        "layer_information": information_of_kernels(kernels),
        "curvature_trace": float(sum(map(np.trace, kernels))),
    }


@torch.no_grad()
@full_precision()
def layer_kernels(graph: Graph, x: Tensor) -> list[np.ndarray]:
    """Each layer's ``J_l J_l'``, where ``J`` has a row for each example of ``x``.

    A row is the gradient of the logits along the direction in which the loss bends most. Each
    layer's prior has the variance of its mean squared weight, so its scale does not matter.
    """
    graph = graph.needed_for([graph.output])
    layers = graph.layers
    owned = [name for layer in layers for name in layer.parameters]
    if not layers or len(set(owned)) < len(owned):
        raise ValueError("it needs layers that each run once, with weights of their own")
    # A gradient at one position is an outer product, so its two factors are enough.
    single = [layer for layer in layers if _has_one_position(layer)]
    free = [
        layer.weight.new_zeros(len(layer.weight)) if layer in single else layer.weight
        for layer in layers
    ]

    def along(values: Sequence[Tensor], row: Tensor, direction: Tensor) -> tuple[Tensor, list]:
        changed = graph.rewritten(
            {
                layer: _shifted(layer, value)
                if layer in single
                else layer.with_weights(value, layer.bias)
                for layer, value in zip(layers, values, strict=True)
            }
        )
        read = [
            new.inputs[0] for new, old in zip(changed.layers, layers, strict=True) if old in single
        ]
        out, *inputs = changed.values(row[None], [changed.output, *read])
        return as_logits(out.reshape(1, -1))[0] @ direction, inputs

    x = x.to(graph.example)
    directions = _steepest(as_logits(graph.run(x)))
    held = sum(each.numel() for each in free) + sum(math.prod(node.shape) for node in graph.nodes)
    size, most = max(1, _BATCH_VALUES // held), KEPT_VALUES // (len(x) * len(layers))
    gradients = torch.vmap(torch.func.grad(along, has_aux=True), in_dims=(None, 0, 0))
    signs = [_signs(each, most) for each in free]
    parts = []
    for rows, some in zip(x.split(size), directions.split(size), strict=True):
        found, inputs = gradients(free, rows, some)
        kept = [_sketched(g.flatten(1), sign, most) for g, sign in zip(found, signs, strict=True)]
        parts.append([each.flatten(1) for each in (*kept, *inputs)])
    grams = [_gram(torch.cat(each)) for each in zip(*parts, strict=True)]
    for layer, gram in zip(single, grams[len(layers) :], strict=True):
        grams[layers.index(layer)] *= gram
    variances = [float(layer.weight.double().square().mean()) for layer in layers]
    return [variance * gram for variance, gram in zip(variances, grams, strict=False)]


def _has_one_position(layer: Node) -> bool:
    return layer.weight.ndim == 2 and math.prod(layer.shape) == len(layer.weight)


def _shifted(layer: Node, shift: Tensor) -> Node:
    return layer.with_weights(layer.weight, shift if layer.bias is None else layer.bias + shift)


def _steepest(logits: Tensor) -> Tensor:
    """For each row, ``v`` such that ``v v'`` is the best rank-one part of the loss's Hessian."""
    p = logits.cpu().double().softmax(1).numpy()
    found = np.empty_like(p)
    for row, chances in zip(found, p, strict=True):
        hessian, last = np.diag(chances) - np.outer(chances, chances), len(chances) - 1
        (value,), vector = linalg.eigh(hessian, subset_by_index=[last, last])
        row[:] = vector[:, 0] * math.sqrt(max(value, 0))
    return torch.from_numpy(found).to(logits)


def _signs(like: Tensor, most: int) -> Tensor | None:
    if like.numel() <= most:
        return None
    return (2 * torch.randint(2, (like.numel(),), generator=generator(0)) - 1).to(like)


def _sketched(rows: Tensor, signs: Tensor | None, most: int) -> Tensor:
    """Columns summed with random signs into ``most``, which keeps inner products on average."""
    if signs is None:
        return rows
    return F.pad(rows * signs, (0, -len(signs) % most)).unflatten(1, (-1, most)).sum(1)


def _gram(rows: Tensor) -> np.ndarray:
    """In float64, since a log-determinant feels the smallest eigenvalues."""
    parts = (part.cpu().double().numpy() for part in rows.split(4096, dim=1))
    return sum(part @ part.T for part in parts)  # type: ignore[return-value]
