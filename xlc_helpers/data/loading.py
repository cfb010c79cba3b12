"""One entry point for every source of data."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from xlc_helpers._checks import require_int, unknown
from xlc_helpers.data.arrays import from_arrays
from xlc_helpers.data.dataset import Dataset, Limits
from xlc_helpers.data.folders import ImageFolder
from xlc_helpers.data.labels import Order, class_order, reordered
from xlc_helpers.data.named import LOADERS, imagenette_folder
from xlc_helpers.data.npz import read_npz

_NAMES = (*LOADERS, "imagenette")


def load(
    source: str | os.PathLike[str],
    size: int | None = None,
    limit: int | Sequence[int | None] | None = None,
    *,
    classes: Iterable[str | int] | str | os.PathLike[str] | None = None,
) -> Dataset:
    """Load a data set by name, from an ``.npz`` file, or from a folder of images.

    The names are ``digits`` (embedded), ``cifar10``, ``cifar100``, ``mnist`` and ``imagenette``.
    The last four are looked for under ``XLC_DATA`` (default ``~/.cache/xlc``), and downloaded
    if they are not there. A name wins over a folder of that name: write ``./mnist`` for the folder.

    ``size`` crops each image to its central square and resizes that. ``limit`` keeps a fixed,
    class-balanced subset: one number for both splits, or ``(train, test)``.

    ``classes`` lists the classes in the order of a model's outputs, or is a file that does, one to
    a line. By default numbers are sorted by value, and names as text: folder ``10`` precedes ``2``.

    Args:
        source: A name, an ``.npz`` file or a folder.
        size: Pixels a side. None keeps the images as they are.
        limit: The most examples in a split. None keeps all.
        classes: The names of the classes, in the order of the model's outputs.

    Example:
        >>> few = data.load("digits", size=4, limit=(100, 20))
        >>> tuple(few.x_train.shape), len(few.y_test), few.n_classes
        ((100, 1, 4, 4), 20, 10)
    """
    if size is not None:
        require_int("size", size, 1)
        size = int(size)
    limits = _limits(limit)
    found = open_source(source, size, limits, class_order(classes))
    return found.load(size, limits) if isinstance(found, ImageFolder) else found


def open_source(
    source: str | os.PathLike[str],
    size: int | None = None,
    limits: Limits = (None, None),
    order: Order = None,
) -> Dataset | ImageFolder:
    """Load a source of arrays, but only list a folder of images."""
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"The data must be a name or a path, not {type(source).__name__}.")
    if (name := _name_of(source)) in LOADERS:
        return reordered(LOADERS[name](size, limits), order)
    if name:
        return ImageFolder(imagenette_folder(), order)
    path = Path(source).expanduser()
    if source and path.is_dir():
        return ImageFolder(path, order)
    if path.is_file():
        return from_arrays(path.name, read_npz(path), size, limits, order=order)
    raise ValueError(
        f"{unknown('data set', str(source), _NAMES)} Or give an .npz file or an image folder; "
        f"there is none at {path.absolute()}."
    )


def holds_pictures(source: str) -> bool:
    """Whether ``source`` is read from picture files, and not from arrays."""
    name = _name_of(source)
    return name not in LOADERS if name else Path(source).expanduser().is_dir()


def _name_of(source: str | os.PathLike[str]) -> str:
    if not isinstance(source, str):
        return ""
    name = source.lower().replace("-", "").replace("imagenette2", "imagenette")
    return name if source in _NAMES or (name in _NAMES and not Path(source).exists()) else ""


def _limits(limit: int | Sequence[int | None] | None) -> Limits:
    pair = tuple(limit) if isinstance(limit, list | tuple) else (limit, limit)
    if len(pair) != 2:
        raise ValueError(f"limit must be one number or (train, test), not {limit!r}.")
    for value in pair:
        if value is not None:
            require_int("limit", value, 1)
    return pair  # type: ignore[return-value]
