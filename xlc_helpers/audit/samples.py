"""The reader's data in a random order, read only as far as the audit gets."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xlc_helpers.data.dataset import PIXELS
from xlc_helpers.data.folders import ImageFolder
from xlc_helpers.data.loading import Source, open_source
from xlc_helpers.data.pictures import fitted
from xlc_helpers.models.preprocessing import Preprocessing


@dataclass(frozen=True)
class Split:
    """Shuffled examples, so that the first n of them are a simple random sample."""

    items: np.ndarray
    labels: Tensor
    read: Callable[[np.ndarray], Tensor]

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: range) -> tuple[Tensor, Tensor]:
        return self.read(self.items[rows.start : rows.stop]), self.labels[rows.start : rows.stop]


@dataclass(frozen=True)
class Samples:
    """``train`` is None if all the data are test data."""

    train: Split | None
    test: Split

    def changed(self, change: Callable[[Split], Split]) -> "Samples":
        return Samples(self.train and change(self.train), change(self.test))

    def relabelled(self, outputs: Tensor) -> "Samples":
        return self.changed(lambda split: replace(split, labels=outputs[split.labels]))

    def mapped(self, function: Callable[[Tensor], Tensor]) -> "Samples":
        return self.changed(lambda s: replace(s, read=lambda items: function(s.read(items))))


class Data:
    """An image folder, which is only listed here, or any other data set, which is loaded."""

    def __init__(self, source: Source, order: tuple[str, ...] | None, **how: Any) -> None:
        self.given = source
        self.source = found = open_source(source, order=order, **how)
        self.name, self.classes, self.has_split = found.name, found.classes, found.has_split
        self.is_folder = isinstance(found, ImageFolder)
        self.bounds, self.columns = (
            getattr(found, "bounds", PIXELS),
            getattr(found, "columns", None),
        )
        if isinstance(found, ImageFolder):
            found.inspect()

    @property
    def fingerprint(self) -> str:
        if self.is_folder:
            return self.source.fingerprint
        return hashlib.sha256(f"{self.source.fingerprint}{self.classes}".encode()).hexdigest()

    def samples(self, steps: Preprocessing, split: bool, seed: int) -> Samples:
        read: Callable[[np.ndarray], Tensor]
        if isinstance(found := self.source, ImageFolder):
            labels, first_test = found.labels, found.n_train
            height, width = steps.sides or found.shape[1:]
            read = partial(
                found.read, prepare=steps.picture if steps.crops else fitted(width, height)
            )
        else:
            x = [found.x_train, found.x_test]
            labels, first_test = torch.cat([found.y_train, found.y_test]).cpu(), len(x[0])

            def read(rows: np.ndarray) -> Tensor:
                return torch.stack(
                    [x[0][i] if i < first_test else x[1][i - first_test] for i in rows]
                )

        items = np.arange(len(labels))
        parts = np.split(items, [first_test]) if split else [items]
        shuffled = [np.random.default_rng(seed).permutation(part) for part in parts]
        splits = [Split(rows, labels[rows], read) for rows in shuffled]
        return Samples(splits[0] if split else None, splits[-1])
