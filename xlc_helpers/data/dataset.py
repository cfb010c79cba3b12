"""The form that every data set takes, and its class-balanced subsets."""

import hashlib
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import psutil
import torch
from torch import Tensor

from xlc_helpers._files import LimitError

Limits = tuple[int | None, int | None]
# What people call each split, in the name of a folder, a table or an array.
SPLITS = {
    "train": "train|training",
    "test": "test|testing",
    "val": "val|valid|validation|validate|dev|eval",
}
_FILLER = r"set|data|images?|imgs?|seg|split|\d+"
DARK = 16.5 / 255


@dataclass(frozen=True, eq=False)
class Dataset:
    """Two splits of images, as float32 NCHW in [0, 1], with int64 labels counted from 0.

    ``classes[k]`` is the name, or the original label, of class ``k``. ``has_split`` is false
    when the source had no test split, so that one example in five was held out here.

    Args:
        name: What reports call it.
        x_train: Images of shape (n, channels, height, width).
        y_train: Their labels, of shape (n,).
        x_test: Images of shape (m, channels, height, width).
        y_test: Their labels, of shape (m,).
        classes: A name for each class.
        has_split: Whether the source had a test split.
    """

    name: str
    x_train: Tensor = field(repr=False)
    y_train: Tensor = field(repr=False)
    x_test: Tensor = field(repr=False)
    y_test: Tensor = field(repr=False)
    classes: tuple[str, ...]
    has_split: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        """Channels, height and width of one image."""
        return tuple(self.x_train.shape[1:])

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the pixels and labels, whatever file they came from."""
        digest = hashlib.sha256()
        for tensor in (self.x_train, self.y_train, self.x_test, self.y_test):
            digest.update(repr(tuple(tensor.shape)).encode())
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()


def balanced_subset(labels: np.ndarray, limit: int | None) -> np.ndarray:
    """Indices of the first ``limit`` examples, taking the classes in turn."""
    if limit is None or limit >= len(labels):
        return np.arange(len(labels))
    return np.sort(np.argsort(_rank_in_class(labels), kind="stable")[:limit])


def hold_out(labels: np.ndarray, source: object) -> np.ndarray:
    """Mark every fifth example of each class, from the second on, as test data."""
    mask = _rank_in_class(labels) % 5 == 1
    if not mask.any():
        raise ValueError(f"{source} has one example a class, which leaves none to test on.")
    return mask


def _rank_in_class(labels: np.ndarray) -> np.ndarray:
    order = np.argsort(labels, kind="stable")
    rank = np.empty(len(labels), dtype=np.int64)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return rank


def split_name(text: str) -> str | None:
    """The key of ``SPLITS`` that a name such as ``Training_set`` stands for."""
    name = re.sub(r"[\W_]", "", text.lower())
    patterns = {split: f"({_FILLER})?({words})({_FILLER})?" for split, words in SPLITS.items()}
    return next((split for split, each in patterns.items() if re.fullmatch(each, name)), None)


def warn_if_dark(peaks: np.ndarray, where: str) -> None:
    """``peaks`` holds each image's brightest pixel, so that a few bright images hide nothing."""
    dark = peaks[peaks <= DARK]
    if 2 * len(dark) > len(peaks):
        warnings.warn(
            f"{where}: {'most of ' * (len(dark) < len(peaks))}the images are almost black, with no "
            f"pixel above {dark.max():.2g} of 1. White is 255 in integers and 1 in floats. If "
            "yours is another value, rescale them.",
            stacklevel=2,
        )


def allocate(n: int, shape: tuple[int, ...]) -> Tensor:
    """Room for ``n`` images."""
    what = f"{n:,} images of shape {shape}"
    with fitting(4 * n * math.prod(shape), what, "Pass a smaller size= or limit=."):
        return torch.empty(n, *shape, dtype=torch.float32)


@contextmanager
def fitting(needed: int, what: str, remedy: str) -> Iterator[None]:
    """Refuse at once to allocate more than the machine has, or than the process is allowed."""
    total, need = psutil.virtual_memory().total, f"{what} need {needed / 1e9:,.1f} GB"
    if needed > 0.75 * total:
        raise LimitError(f"{need}, and this machine has {total / 1e9:.1f} GB. {remedy}")
    try:
        yield
    except (MemoryError, RuntimeError) as error:  # The second is torch's.
        if isinstance(error, RuntimeError) and "allocate" not in str(error):
            raise
        raise LimitError(f"{need}, which is more than this process may use. {remedy}") from None
