"""Arrays in any usual layout, turned into a ``Dataset``."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from xlc_helpers.data.dataset import (
    Dataset,
    Limits,
    allocate,
    balanced_subset,
    hold_out,
    warn_if_dark,
)
from xlc_helpers.data.labels import Order, number

Split = tuple[np.ndarray, np.ndarray]


def from_arrays(
    name: str,
    splits: Sequence[Split],
    size: int | None,
    limits: Limits,
    classes: Sequence[str] | None = None,
    order: Order = None,
) -> Dataset:
    """Build a data set from (images, labels) for train and test, or from one pair to divide.

    ``classes`` names labels that count from 0 already. Any others are numbered here, by ``order``.
    """
    widths = [y.shape[1] for _, y in splits if y.ndim == 2 and y.shape[1] > 1]
    if len(set(widths)) > 1:
        raise ValueError(
            f"{name}: one-hot labels have {widths[0]} columns in the training split and "
            f"{widths[1]} in the test split, so they may not mean the same. Encode both together."
        )
    checked = [
        _check(x, y, f"{name} ({split})" if len(splits) > 1 else name)
        for (x, y), split in zip(splits, ("train", "test"), strict=False)
    ]
    if len(checked) == 1:
        x, y = checked[0]
        held = hold_out(y, name)
        checked = [(x[~held], y[~held]), (x[held], y[held])]
    (x_train, y_train), (x_test, y_test) = checked
    if x_train.shape[1:] != x_test.shape[1:]:
        raise ValueError(
            f"{name}: training images are {x_train.shape[1:]} but test images {x_test.shape[1:]}."
        )
    has_split = len(splits) > 1
    if classes is None:
        classes, labels = number(name, y_train.tolist(), y_test.tolist(), order, has_split)
    else:
        labels = torch.from_numpy(np.r_[y_train, y_test])
    tensors = []
    parts = labels.tensor_split([len(x_train)])
    for images, part, limit in zip((x_train, x_test), parts, limits, strict=True):
        keep = balanced_subset(part.numpy(), limit)
        tensors += [_to_pixels(images, keep, size), part[keep]]
    return Dataset(name, tensors[0], tensors[1], tensors[2], tensors[3], tuple(classes), has_split)


def _check(x: np.ndarray, y: np.ndarray, where: str) -> Split:
    if x.dtype.kind not in "buif" or x.ndim not in (2, 3, 4) or x.size == 0:
        raise ValueError(
            f"{where}: images must be a non-empty numeric array of shape NCHW, NHWC, NHW or "
            f"(n, features), not {x.dtype} of shape {x.shape}."
        )
    peaks = x.max(axis=tuple(range(1, x.ndim)))
    low, high = x.min(), peaks.max()
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{where}: the images hold NaN or infinite values.")
    if low < 0 or high > (255 if x.dtype.kind in "ui" else 1):
        raise ValueError(
            f"{where}: pixels run from {low:g} to {high:g}. Store integers in 0..255 or floats "
            "in [0, 1], without standardising them: attacks are measured in pixel units."
        )
    warn_if_dark(peaks / (255 if x.dtype.kind in "ui" else 1), where)
    labels = _labels(y, where)
    if len(labels) != len(x):
        raise ValueError(f"{where}: {len(x)} images but {len(labels)} labels.")
    return _channels_first(x, where), labels


def _labels(y: np.ndarray, where: str) -> np.ndarray:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.ndim != 1:
        raise ValueError(f"{where}: labels must be (n,), (n, 1) or one-hot, not {y.shape}.")
    if y.dtype.kind == "f" and not (np.isfinite(y) & (y == np.round(y))).all():
        raise ValueError(f"{where}: labels must be whole numbers or names, one class an image.")
    if y.dtype.kind == "S":
        return np.char.decode(y, "utf-8", "backslashreplace")
    return y.astype(np.int64) if y.dtype.kind in "buif" else y.astype(str)


def _channels_first(x: np.ndarray, where: str) -> np.ndarray:
    if x.ndim < 4:
        return x.reshape(len(x), 1, -1, x.shape[-1])
    _, first, middle, last = x.shape
    readings = [
        (first in (1, 3), last in (1, 3)),
        (middle == last, first == middle),
        (first <= 4, last <= 4),
    ]
    for is_nchw, is_nhwc in readings:
        if is_nchw != is_nhwc:
            return x if is_nchw else x.transpose(0, 3, 1, 2)
    raise ValueError(
        f"{where}: cannot tell whether images of shape {x.shape} are NCHW or NHWC. "
        "Flatten them to (n, features), or build a data.Dataset yourself."
    )


def _to_pixels(x: np.ndarray, keep: np.ndarray, size: int | None) -> Tensor:
    out = allocate(len(keep), x.shape[1:] if size is None else (x.shape[1], size, size))
    # In chunks, so that the floats exist only once.
    for start in range(0, len(keep), 512):
        chunk = torch.from_numpy(x[keep[start : start + 512]].astype(np.float32))
        if x.dtype.kind in "ui":
            chunk /= 255
        out[start : start + 512] = chunk if size is None else resize(chunk, size)
    return out


def resize(images: Tensor, size: int) -> Tensor:
    height, width = images.shape[2:]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = images[..., top : top + side, left : left + side]
    return F.interpolate(square, (size, size), mode="bilinear", antialias=True).clamp_(0, 1)
