"""Which values each output of a max pooling is the largest of."""

import math

import torch
from torch import Tensor

from xlc_helpers._device import generator
from xlc_helpers.models.reading.graph import Node
from xlc_helpers.robustness.proofs.stretch import per_axis


def windows_of(node: Node) -> Tensor | None:
    """A row of places in the flat input for each output, if the node takes such maxima."""
    if len(node.inputs) != 1 or (node.kind != "max_pool" and node.op not in ("amax", "max")):
        return None
    shape = node.inputs[0].shape
    places = torch.arange(math.prod(shape)).view(shape)
    if node.kind == "max_pool":
        axes = int(node.op.split("pool")[1][0])
        for k in range(axes):
            axis = len(shape) - axes + k
            along = _along(node, k, axes)
            places = places.index_select(axis, along.flatten()).unflatten(axis, along.shape)
            places = places.movedim(axis + 1, -1)
    elif dims := per_axis(node.args.get("dim", []), 1):
        places = places.movedim(dims, list(range(-len(dims), 0)))
    else:
        return None
    windows = places.reshape(math.prod(node.shape), -1)
    # The same operations also return where each maximum lies.
    trial = torch.randn(shape, generator=generator(0))
    found = node(trial).flatten()
    same = found.is_floating_point() and torch.equal(found, trial.flatten()[windows].amax(1))
    return windows if same else None


def _along(node: Node, k: int, axes: int) -> Tensor:
    """Each window's places on one axis. Where it overhangs, it repeats one of its own."""
    given, count = node.inputs[0].shape[k - axes], node.shape[k - axes]
    out = torch.arange(count)[:, None]
    if node.op.startswith("adaptive"):
        start, end = out * given // count, -(-(out + 1) * given // count)
        return (start + torch.arange(int((end - start).max()))).minimum(end - 1)
    args = {**node.args, "stride": node.args["stride"] or node.args["kernel_size"]}
    size, stride, padding, gap = (
        per_axis(args[name], axes)[k] for name in ("kernel_size", "stride", "padding", "dilation")
    )
    places = out * stride - padding + gap * torch.arange(size)
    inside = (places >= 0) & (places < given)
    return places.where(inside, (places * inside).amax(1, keepdim=True))
