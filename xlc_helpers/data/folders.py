"""Folders of images, with a subfolder for each class."""

import hashlib
import math
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from xlc_helpers.data.dataset import Dataset, Limits, allocate, balanced_subset, hold_out

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_TEST_NAMES = ("test", "val", "valid", "validation")
_MIXED_SIZE = 224
_HASHED_BYTES = 2**30

Listing = list[tuple[Path, str]]
Prepare = Callable[[Image.Image], Image.Image]


class ImageFolder:
    """``root/train/CLASS/*`` with ``test`` or ``val`` beside it, or just ``root/CLASS/*``.

    It is only listed here. ``files`` and ``labels`` hold the training split and then the test one.
    """

    def __init__(self, root: Path) -> None:
        self.root, self.name = root, root.resolve().name
        (train, test), self.has_split = _list_splits(root)
        self.classes = tuple(sorted({label for _, label in train + test}))
        number = {label: k for k, label in enumerate(self.classes)}
        self.files, self.n_train = [path for path, _ in train + test], len(train)
        self.labels = torch.tensor([number[label] for _, label in train + test])

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one image, judged from a few; for mixed sizes, what ``load`` would give."""
        some = self.files[:: math.ceil(len(self.files) / 32)]
        shapes = {tuple(_read_image(path, lambda image: image).shape) for path in some}
        return shapes.pop() if len(shapes) == 1 else (3, _MIXED_SIZE, _MIXED_SIZE)

    @property
    def fingerprint(self) -> str:
        """A hash of the files or, if they are too many to read, of their sizes and dates."""
        stats = [path.stat() for path in self.files]
        small, digest = sum(stat.st_size for stat in stats) <= _HASHED_BYTES, hashlib.sha256()
        for path, stat in zip(self.files, stats, strict=True):
            digest.update(os.fsencode(path.relative_to(self.root).as_posix()))
            digest.update(
                path.read_bytes() if small else f"{stat.st_size} {stat.st_mtime}".encode()
            )
        return digest.hexdigest()

    def read(self, rows: np.ndarray, prepare: Prepare) -> Tensor:
        """These images, in [0, 1]. ``prepare`` must give them all one size."""
        first = _read_image(self.files[rows[0]], prepare)
        out = allocate(len(rows), tuple(first.shape))
        out[0] = first
        for k, row in enumerate(rows[1:], 1):
            out[k] = _read_image(self.files[row], prepare)
        return out.div_(255)

    def load(self, size: int | None, limits: Limits) -> Dataset:
        splits = np.split(np.arange(len(self.files)), [self.n_train])
        train, test = (
            rows[balanced_subset(self.labels[rows].numpy(), limit)]
            for rows, limit in zip(splits, limits, strict=True)
        )
        prepare = fitted(*(size, size) if size else _common_size(self.files, [*train, *test]))
        x_train, x_test = self.read(train, prepare), self.read(test, prepare)
        y_train, y_test = self.labels[train], self.labels[test]
        return Dataset(self.name, x_train, y_train, x_test, y_test, self.classes, self.has_split)


def _list_splits(root: Path) -> tuple[list[Listing], bool]:
    """The (file, class) pairs of each split, and whether the folder itself was split."""
    children = {child.name.lower(): child for child in _subfolders(root)}
    found = {name: _list(children[name]) for name in ("train", *_TEST_NAMES) if name in children}
    train = found.get("train")
    # A benchmark's test folder often has no labels, and then its validation folder serves.
    test = next((found[name] for name in _TEST_NAMES if found.get(name)), None)
    if train and test:
        return [train, test], True
    listing = train or test or _list(root)
    if len({label for _, label in listing}) < 2:
        raise ValueError(
            f"{root} does not hold images of two classes or more. Lay it out as "
            "train/CLASS/image.jpg beside val/CLASS/image.jpg, or as CLASS/image.jpg."
        )
    held = hold_out(np.array([label for _, label in listing]), root)
    return [[listing[i] for i in np.flatnonzero(mask)] for mask in (~held, held)], False


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__")))


def _list(split: Path) -> Listing:
    return [
        (path, folder.name)
        for folder in _subfolders(split)
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    ]


def _unreadable(path: Path, error: Exception) -> ValueError:
    return ValueError(f"{path} is truncated or is not an image ({error}). Replace or remove it.")


def _common_size(files: list[Path], rows: list[int]) -> tuple[int, int]:
    sizes = set()
    for path in (files[row] for row in rows):
        try:
            with Image.open(path) as image:
                sizes.add(image.size)
        except (OSError, Image.DecompressionBombError) as error:
            raise _unreadable(path, error) from error
        if len(sizes) > 1:
            return _MIXED_SIZE, _MIXED_SIZE
    return sizes.pop()


def fitted(width: int, height: int) -> Prepare:
    """Crop an image's centre to these proportions, and resize it."""
    return lambda image: ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)


def _read_image(path: Path, prepare: Prepare) -> Tensor:
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):
                # Pillow's own conversion clips 16-bit pixels where it should scale them.
                image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
            if "transparency" in image.info:
                image = image.convert("RGBA")
            pixels = np.array(prepare(image.convert("RGB")))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise _unreadable(path, error) from error
    return torch.from_numpy(pixels).permute(2, 0, 1)
