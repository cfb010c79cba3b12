"""The public data sets, read from ``XLC_DATA`` and downloaded if they are not there."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from xlc_helpers._files import data_home
from xlc_helpers.data.arrays import Split, from_arrays
from xlc_helpers.data.dataset import Dataset, Limits, hold_out
from xlc_helpers.data.downloads import fetch

_DIGITS = tuple("0123456789")
_CIFAR10 = (
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
)
# Folder, bytes of label before each image, and the number of images in each file of each split.
_CIFAR_BINARY = {
    "cifar10": (
        "cifar-10-batches-bin",
        1,
        [{f"data_batch_{i}.bin": 10_000 for i in range(1, 6)}, {"test_batch.bin": 10_000}],
    ),
    "cifar100": ("cifar-100-binary", 2, [{"train.bin": 50_000}, {"test.bin": 10_000}]),
}


def _digits(size: int | None, limits: Limits) -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    x, y = digits.images / 16, digits.target
    held = hold_out(y, "digits")
    return from_arrays("digits", [(x[~held], y[~held]), (x[held], y[held])], size, limits, _DIGITS)


def _cifar(name: str, size: int | None, limits: Limits) -> Dataset:
    folder_name, label_bytes, files = _CIFAR_BINARY[name]
    folder = data_home() / folder_name
    if not folder.is_dir():
        return _cifar_pickles(name, size, limits)
    classes = _CIFAR10 if name == "cifar10" else tuple(map(str, range(100)))
    splits = []
    for split in files:
        rows = np.concatenate(
            [_cifar_rows(folder / file, n, label_bytes, len(classes)) for file, n in split.items()]
        )
        splits.append((rows[:, label_bytes:].reshape(-1, 3, 32, 32), rows[:, label_bytes - 1]))
    if (names := folder / "fine_label_names.txt").is_file():
        listed = tuple(names.read_text().split())
        classes = listed if len(listed) == len(classes) else classes
    return from_arrays(name, splits, size, limits, classes)


def _cifar_rows(path: Path, n: int, label_bytes: int, n_classes: int) -> np.ndarray:
    content = _read(path)
    expected = n * (label_bytes + 3072)
    if content.size != expected:
        raise _damaged(path, f"it has {content.size:,} bytes, not {expected:,}")
    rows = content.reshape(n, -1)
    if rows[:, label_bytes - 1].max() >= n_classes:
        raise _damaged(path, "it holds labels that are out of range")
    return rows


def _cifar_pickles(name: str, size: int | None, limits: Limits) -> Dataset:
    from torchvision import datasets

    source = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
    if not (folder := data_home() / source.base_folder).is_dir():
        fetch(name)
    # torchvision checks these too before it unpickles them, but does not say which one failed.
    for file, md5 in (*source.train_list, *source.test_list):
        if not datasets.utils.check_integrity(folder / file, md5):
            raise _damaged(folder / file, "it is missing or its checksum is wrong")
    parts = [source(data_home(), train=train) for train in (True, False)]
    splits = [(part.data, np.array(part.targets)) for part in parts]
    return from_arrays(name, splits, size, limits, parts[0].classes)


def _mnist(size: int | None, limits: Limits) -> Dataset:
    folder = data_home() / "MNIST" / "raw"
    files = [
        (folder / f"{split}-images-idx3-ubyte", folder / f"{split}-labels-idx1-ubyte")
        for split in ("train", "t10k")
    ]
    if not all(path.is_file() for pair in files for path in pair):
        fetch("mnist")
    splits: list[Split] = [(_idx(images, 3), _idx(labels, 1)) for images, labels in files]
    return from_arrays("mnist", splits, size, limits, _DIGITS)


def _idx(path: Path, ndim: int) -> np.ndarray:
    content, header = _read(path), 4 + 4 * ndim
    if content.size < header or bytes(content[:4]) != bytes([0, 0, 8, ndim]):
        raise _damaged(path, "it does not start as an IDX file does")
    shape = content[4:header].view(">u4").tolist()
    if content.size != header + math.prod(shape):
        raise _damaged(path, f"it has {content.size:,} bytes, not {header + math.prod(shape):,}")
    return content[header:].reshape(shape)


def imagenette_folder() -> Path:
    copies = [data_home() / f"imagenette2{suffix}" for suffix in ("", "-320", "-160")]
    if not any(map(Path.is_dir, copies)):
        fetch("imagenette")
    return next(filter(Path.is_dir, copies))


def _read(path: Path) -> np.ndarray:
    if not path.is_file():
        raise _damaged(path, "it is missing")
    # Mapped, since a copy of every image would cost a small run a fifth of its time.
    return np.memmap(path, np.uint8, "c") if path.stat().st_size else np.empty(0, np.uint8)


def _damaged(path: Path, reason: str) -> ValueError:
    return ValueError(
        f"Cannot use {path}: {reason}. Replace it, or delete {path.parent} to download it again."
    )


LOADERS: dict[str, Callable[[int | None, Limits], Dataset]] = {
    "digits": _digits,
    "cifar10": partial(_cifar, "cifar10"),
    "cifar100": partial(_cifar, "cifar100"),
    "mnist": _mnist,
}
