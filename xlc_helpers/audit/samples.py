"""The reader's data in a random order, read only as far as the audit gets."""

import hashlib
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from xlc_helpers import data
from xlc_helpers.data import folders, named
from xlc_helpers.models import Preprocessing

DataSource = data.Dataset | str | os.PathLike[str]
_WORDNET = re.compile(r"n\d{8}")
_UNKNOWN_SIZE = 224
_HASHED_BYTES = 2**30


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
    """``train`` is None if the source has no split of its own; then all of it is test data."""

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

    def __init__(self, source: DataSource) -> None:
        self.folder = _folder(source)
        if self.folder is None:
            self.arrays = source if isinstance(source, data.Dataset) else data.load(source)
            if len(self.arrays.shape) != 3:
                raise ValueError(
                    f"{self.arrays.name} must hold NCHW images, and each has the shape "
                    f"{self.arrays.shape}. Reshape flat features to (n, 1, 1, features)."
                )
            self.name, self.classes = self.arrays.name, self.arrays.classes
            self.has_split = self.arrays.has_split
        else:
            self.listings, self.has_split = folders.list_splits(self.folder)
            self.name = self.folder.resolve().name
            self.classes = tuple(sorted({c for listing in self.listings for _, c in listing}))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the stored images; for a folder of mixed sizes, what ``data.load`` would give."""
        if self.folder is None:
            return self.arrays.shape
        files = [path for listing in self.listings for path, _ in listing]
        some = files[:: math.ceil(len(files) / 32)]
        shapes = {tuple(folders.read_image(path, lambda image: image).shape) for path in some}
        return shapes.pop() if len(shapes) == 1 else (3, _UNKNOWN_SIZE, _UNKNOWN_SIZE)

    @property
    def fingerprint(self) -> str:
        """A hash of the content or, for a folder too large to read, of sizes and dates."""
        if self.folder is None:
            return hashlib.sha256(f"{self.arrays.fingerprint}{self.classes}".encode()).hexdigest()
        files = [(path, path.stat()) for listing in self.listings for path, _ in listing]
        small = sum(stat.st_size for _, stat in files) <= _HASHED_BYTES
        digest = hashlib.sha256()
        for path, stat in files:
            digest.update(os.fsencode(path.relative_to(self.folder).as_posix()))
            digest.update(
                path.read_bytes() if small else f"{stat.st_size} {stat.st_mtime}".encode()
            )
        return digest.hexdigest()

    def samples(self, preprocessing: Preprocessing, seed: int) -> Samples:
        if self.folder is None:
            x = [self.arrays.x_train, self.arrays.x_test]
            labels = torch.cat([self.arrays.y_train, self.arrays.y_test]).cpu()
            items, first_test = np.arange(len(labels)), len(x[0])

            def read(rows: np.ndarray) -> Tensor:
                return torch.stack(
                    [x[0][i] if i < first_test else x[1][i - first_test] for i in rows]
                )
        else:
            listed, first_test = self.listings[0] + self.listings[1], len(self.listings[0])
            number = {name: k for k, name in enumerate(self.classes)}
            labels = torch.tensor([number[name] for _, name in listed])
            items, prepare = np.arange(len(listed)), self._resize(preprocessing)

            def read(rows: np.ndarray) -> Tensor:
                return torch.stack([folders.read_image(listed[i][0], prepare) for i in rows]) / 255

        parts = np.split(items, [first_test]) if self.has_split else [items]
        shuffled = [np.random.default_rng(seed).permutation(part) for part in parts]
        splits = [Split(rows, labels[rows], read) for rows in shuffled]
        return Samples(splits[0] if self.has_split else None, splits[-1])

    def outputs(self, n_outputs: int, model: str) -> tuple[Tensor, bool]:
        """The model's output for each class, and whether WordNet names decided that."""
        if len(self.classes) == n_outputs:
            return torch.arange(n_outputs), False
        problem = f"{model} has {n_outputs} classes, but {self.name} has {len(self.classes)}."
        if not any(_WORDNET.fullmatch(name) for name in self.classes):
            raise ValueError(
                f"{problem} Use the data that it was trained on. For an ImageNet model, name the "
                "class folders by their WordNet ids, such as n01440764."
            )
        from timm.data import ImageNetInfo, infer_imagenet_subset

        subset = infer_imagenet_subset({"num_classes": n_outputs})
        if subset is None:
            raise ValueError(f"{problem} WordNet ids are mapped only to ImageNet's classes.")
        index = {name: k for k, name in enumerate(ImageNetInfo(subset).label_names())}
        if strays := [name for name in self.classes if name not in index]:
            raise ValueError(f"{problem} These are not classes of {subset}: {strays[:5]}.")
        return torch.tensor([index[name] for name in self.classes]), True

    def _resize(self, steps: Preprocessing) -> folders.Prepare:
        if steps.size is None or (steps.crop, steps.interpolation) == (1, "bilinear"):
            # As data.load does it, so that a model trained here sees the same pixels.
            height, width = (steps.size, steps.size) if steps.size else self.shape[1:]
            if not steps.squash:
                return lambda image: ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
        from torchvision import transforms

        side = math.floor(steps.size / steps.crop + 1e-6)  # type: ignore[operator]
        mode = transforms.InterpolationMode(steps.interpolation)
        resize = transforms.Resize((side, side) if steps.squash else side, mode)
        return transforms.Compose([resize, transforms.CenterCrop(steps.size)])


def _folder(source: DataSource) -> Path | None:
    if isinstance(source, data.Dataset):
        return None
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"data must be a name, a path or a data.Dataset, not {type(source).__name__}."
        )
    if source == "imagenette" or (source == "imagenette2" and not Path(source).exists()):
        return named.imagenette_folder()
    path = Path(source).expanduser()
    return path if source and source not in named.LOADERS and path.is_dir() else None
