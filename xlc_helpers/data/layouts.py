"""Finding the splits of an image folder, and the class of each image."""

import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from xlc_helpers.data.annotations import TABLES, read_labels
from xlc_helpers.data.dataset import SPLITS, hold_out

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_OTHER_PICTURES = {".avif", ".dcm", ".exr", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jxl"}
_FILLER = r"set|data|images?|imgs?|seg|split|\d+"
# Names that a folder has because it holds all the images, whatever their class.
_CONTAINER = re.compile(
    rf"(?i)images?|imgs?|jpegimages|unknown|unlabell?ed|{'|'.join(SPLITS.values())}"
)
_HOW = (
    "Lay it out as train/CLASS/image.jpg beside val/CLASS/image.jpg, or as CLASS/image.jpg; or put "
    "a labels.csv, with the columns file and label, beside the images of each split."
)

Listing = list[tuple[Path, str | int]]


def list_splits(root: Path) -> tuple[list[Listing], bool]:
    """The (file, class) pairs of each split, and whether the folder itself was split."""
    folders = _split_folders(root)
    train = _labelled(folders["train"], root, "train") if "train" in folders else []
    # A benchmark's test folder often has no labels, and then its validation folder serves.
    others = (_labelled(folders[name], root, name) for name in ("test", "val") if name in folders)
    test = next(filter(None, others), [])
    if train and test:
        return [train, test], True
    listing = train or test
    if listing:
        _mention_unread(root, listing)
    elif len(folders) < 2:  # One may be a class, such as the vehicle "train".
        listing = _labelled(root, root, "all")
        _mention_nesting(root, listing)
    if len({label for _, label in listing}) < 2:
        raise ValueError(f"{root} does not hold labelled images of two classes or more. {_HOW}")
    held = hold_out(np.array([label for _, label in listing]), root)
    return [[listing[i] for i in np.flatnonzero(mask)] for mask in (~held, held)], False


def _split_name(path: Path) -> str | None:
    name = re.sub(r"[\W_]", "", path.name.lower())
    patterns = {split: f"({_FILLER})?({words})({_FILLER})?" for split, words in SPLITS.items()}
    return next((split for split, each in patterns.items() if re.fullmatch(each, name)), None)


def _split_folders(root: Path) -> dict[str, Path]:
    found = {}
    for split in SPLITS:
        folders = [folder for folder in _subfolders(root) if _split_name(folder) == split]
        plain = [folder for folder in folders if folder.name.lower() == split] or folders
        if len(plain) > 1 and any(map(_subfolders, plain)):
            names = " and ".join(folder.name for folder in plain)
            raise ValueError(f"{root} holds {names}, and either could be meant. Keep one.")
        if plain:
            found[split] = plain[0]
    return found


def _labelled(folder: Path, root: Path, split: str) -> Listing:
    """By class folder or else by a table; nothing if the images have no labels."""
    images = _images(folder)
    within = {image: image.relative_to(folder).parts for image in images}
    listing: Listing = [(image, parts[0]) for image, parts in within.items() if len(parts) > 1]
    names = {str(label) for _, label in listing}
    if len(names) == 1 and _CONTAINER.fullmatch(re.sub(r"(?i)^seg_|[\W_]", "", min(names))):
        # An archive that is unpacked into a folder of its own name gives train/train/CLASS.
        listing = _labelled(folder / names.pop(), root, split) if split != "all" else []
        listing = listing if len({label for _, label in listing}) > 1 else []
    if listing or not images:
        return listing
    labels = read_labels(_tables(folder, root, split), images, root) or []
    numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
    return list(zip(images, map(int, labels) if numbers else labels, strict=False))


def _tables(folder: Path, root: Path, split: str) -> list[Path]:
    """Those in the split's folder, and those beside it that are named for it."""

    def serves(table: Path) -> bool:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", table.stem)
        splits = {_split_name(Path(word)) for word in words} - {None}
        if re.search(r"(?i)submission|predict|readme|licen[cs]e", table.stem):
            return False
        # Splits may reuse their files' names, so a table that names none is the training split's.
        return table.parent == folder or splits == {split} or (not splits and split == "train")

    files = sorted({*folder.iterdir(), *root.iterdir()})
    visible = (file for file in files if file.is_file() and not file.name.startswith("."))
    return [file for file in visible if file.suffix.lower() in TABLES and serves(file)]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__")))


def _images(folder: Path) -> list[Path]:
    below = [path for child in _subfolders(folder) for path in sorted(child.rglob("*"))]
    files = [
        path
        for path in sorted(folder.iterdir()) + below
        if path.suffix.lower() in _SUFFIXES | _OTHER_PICTURES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    if left := Counter(p.suffix for p in files if p.suffix.lower() in _OTHER_PICTURES):
        warnings.warn(
            f"{left.total()} pictures in {folder} were left out, since {', '.join(sorted(left))} "
            "files are not read. Convert them to PNG or JPEG.",
            stacklevel=2,
        )
    return [path for path in files if path.suffix.lower() in _SUFFIXES]


def _mention_unread(root: Path, listing: Listing) -> None:
    read = listing[0][0].relative_to(root).parts[0]
    if unread := [f.name for f in _subfolders(root) if f.name != read and _images(f)]:
        warnings.warn(
            f"Of {root}, only {read} was read, as if unsplit. The images in {unread} have "
            f"no labels, or their folder is not named for a split. {_HOW}",
            stacklevel=2,
        )


def _mention_nesting(root: Path, listing: Listing) -> None:
    """As in CLASS/train/image.jpg, or in splits with names that we do not know."""
    inner: dict[object, set[str]] = {}
    for path, label in listing:
        inner.setdefault(label, set()).update(path.relative_to(root).parts[1:-1][:1])
    if len(shared := set.intersection(*inner.values()) if inner else set()) > 1:
        warnings.warn(
            f"The classes of {root} are taken to be {list(inner)[:5]}, though each has the "
            f"subfolders {sorted(shared)[:5]}. If either level is a split, rearrange it. {_HOW}",
            stacklevel=2,
        )
