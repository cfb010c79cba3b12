"""Bounds on how far a linear map can stretch a vector's L2 length, without forming its matrix."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from xlc_helpers.models.reading.graph import Node

_MOST_WORK = 2**37  # Multiplications. Beyond it the caller's cruder bound stands.


def largest(matrices: Tensor) -> float:
    """The largest singular value among them, from the smaller Gram matrix. No square underflows."""
    size = float(matrices.abs().max()) or 1.0
    rows = (matrices if matrices.shape[-2] <= matrices.shape[-1] else matrices.mT) / size
    return size * math.sqrt(torch.linalg.eigvalsh(rows @ rows.mH)[..., -1].max())


def of_layer(layer: Node, weight: Tensor) -> float:
    """For a linear layer or a convolution that has this ``weight``, of shape (out, in, ...).

    A convolution that pads with zeros is part of one on a large enough torus. That one acts on each
    frequency by a small matrix. A stride first deals the input's positions into channels.
    """
    axes = weight.ndim - 2
    if not axes:
        return largest(weight) if weight.numel() * min(weight.shape) <= _MOST_WORK else math.inf
    sides = layer.shape
    if layer.transposed:  # It has the norm of the convolution whose transpose it is.
        weight, sides = weight.transpose(0, 1), layer.inputs[0].shape
    strides, gaps = (per_axis(layer.args[name], axes) for name in ("stride", "dilation"))
    spans = [(side - 1) * gap + 1 for side, gap in zip(weight.shape[2:], gaps, strict=True)]
    kernel = weight.new_zeros(*weight.shape[:2], *spans)
    kernel[tuple(slice(None, None, gap) for gap in (1, 1, *gaps))] = weight
    for axis, stride in enumerate(strides, 2):
        padded = F.pad(kernel.movedim(axis, -1), (0, -kernel.shape[axis] % stride))
        kernel = padded.unflatten(-1, (-1, stride)).movedim(-1, 1).flatten(1, 2).movedim(-1, axis)
    torus = [a + b - 1 for a, b in zip(sides[-axes:], kernel.shape[2:], strict=True)]
    entries = math.prod(torus) * kernel.shape[:2].numel()
    if entries * max(2**11, 16 * min(kernel.shape[:2])) > _MOST_WORK:
        return math.inf
    spectrum = torch.fft.rfftn(kernel, torus).flatten(2).movedim(2, 0)
    return largest(spectrum.unflatten(1, (layer.groups, -1)))


def per_axis(value: int | list[int], axes: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * axes if len(values) == 1 else values
