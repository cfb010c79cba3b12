"""The curvature of the training loss, and what it says of dependence between layers."""

import math
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from scipy import linalg
from torch import Tensor

from xlc_helpers._device import full_precision, generator
from xlc_helpers.models.reading.graph import Graph, Node, Unreadable
from xlc_helpers.models.reading.outputs import as_logits
from xlc_helpers.theory.laplace import information_of_kernels

EXAMPLES = 1000
KEPT_VALUES = 2**29  # Gradients of all examples and layers. Beyond that they are sketched.
_BATCH_VALUES = 2**23


def curvature_measures(
    graph: Graph, batches: Iterable[Tensor], most: int, n_train: int
) -> tuple[int, dict[str, float]]:
    """How many examples the batches held, of ``most``; and the measures, scaled to ``n_train``."""
    kernels = _layer_kernels(graph, batches, most)
    n = len(kernels[0])
    kernels = [n_train / n * kernel for kernel in kernels]
    return n, {
        "layer_information": information_of_kernels(kernels),
        "curvature_trace": float(sum(map(np.trace, kernels))),
    }


@torch.no_grad()
@full_precision()
def _layer_kernels(graph: Graph, batches: Iterable[Tensor], most: int) -> list[np.ndarray]:
    """Each layer's ``J_l J_l'``, where ``J`` has a row for each example.

    A row is the gradient of the logits along the direction in which the loss bends most. Each
    layer's prior has the variance of its mean squared weight, so its scale does not matter.
    """
    if graph.branch:
        raise Unreadable(graph.branch)
    graph = graph.needed_for([graph.output])
    layers = graph.layers
    owned = [name for layer in layers for name in layer.parameters]
    if not layers or len(set(owned)) < len(owned):
        raise ValueError("it needs layers that each run once, with weights of their own")
    # A gradient at one position is an outer product: of the layer's input, and of the gradient of
    # a shift of its output. Those two factors are far smaller.
    single = [k for k, layer in enumerate(layers) if _has_one_position(layer)]
    free = [
        layer.weight.new_zeros(len(layer.weight)) if k in single else layer.weight
        for k, layer in enumerate(layers)
    ]

    def along(values: list[Tensor], row: Tensor, direction: Tensor) -> tuple[Tensor, list[Tensor]]:
        changed = graph.rewritten(dict(zip(layers, map(_with, layers, values), strict=True)))
        read = [changed.layers[k].inputs[0] for k in single]
        out, *inputs = changed.values(row[None], [changed.output, *read])
        return as_logits(out.reshape(1, -1))[0] @ direction, inputs

    gradients = torch.vmap(torch.func.grad(along, has_aux=True), in_dims=(None, 0, 0))
    held = sum(each.numel() for each in free) + sum(math.prod(node.shape) for node in graph.nodes)
    columns = KEPT_VALUES // (most * len(layers))
    signs, parts = [_signs(each, columns) for each in free], []
    for batch in batches:
        for rows in batch.split(max(1, _BATCH_VALUES // held)):
            x = rows.to(graph.example)
            found, inputs = gradients(free, x, _steepest(as_logits(graph.run(x))))
            kept = map(_sketched, found, signs, [columns] * len(signs))
            parts.append([each.flatten(1).cpu() for each in (*kept, *inputs)])
    grams = [_gram(torch.cat(each)) for each in zip(*parts, strict=True)]
    for k, gram in zip(single, grams[len(layers) :], strict=True):
        grams[k] *= gram
    variances = [float(layer.weight.double().square().mean()) for layer in layers]
    return [variance * grams[k] for k, variance in enumerate(variances)]


def _has_one_position(layer: Node) -> bool:
    return layer.weight.ndim == 2 and math.prod(layer.shape) == len(layer.weight)


def _with(layer: Node, free: Tensor) -> Node:
    """The layer with these weights or, if they are a vector, with that added to its output."""
    if free.ndim > 1:
        return layer.with_weights(free, layer.bias)
    return layer.with_weights(layer.weight, free if layer.bias is None else layer.bias + free)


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
    return F.pad(rows.flatten(1) * signs, (0, -len(signs) % most)).unflatten(1, (-1, most)).sum(1)


def _gram(rows: Tensor) -> np.ndarray:
    """In float64, since a log-determinant feels the smallest eigenvalues."""
    parts = (part.double().numpy() for part in rows.split(4096, dim=1))
    return sum(part @ part.T for part in parts)  # type: ignore[return-value]
