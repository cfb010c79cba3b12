"""Finding the splits of an image folder, and the class of each image."""

import re
import warnings
from pathlib import Path
from typing import Literal

import numpy as np

from xlc_helpers.data.annotations import NOT_LABELS, TABLES, read_labels, splits_named_by
from xlc_helpers.data.dataset import SPLITS, hold_out, split_name
from xlc_helpers.data.labels import Order
from xlc_helpers.data.sidecars import Listing, Sidecars
from xlc_helpers.data.walking import LOOSE, images_in, mention, mention_broken_links, subfolders

# Names that a folder has because it holds all the images, whatever their class.
_CONTAINER = re.compile(
    rf"(?i)images?|imgs?|jpegimages|unknown|unlabell?ed|{'|'.join(SPLITS.values())}"
)
_HOW = (
    "Lay it out as train/CLASS/image.jpg beside val/CLASS/image.jpg, or as CLASS/image.jpg; or put "
    "a labels.csv, with the columns file and label, beside the images of each split."
)


def list_splits(root: Path, order: Order) -> tuple[list[Listing], Literal["folder", "table", None]]:
    """The (file, class) pairs of each split, and what divided them, if the data did so itself."""
    folders = _split_folders(root)
    found: dict[str, Listing] = {}
    # A benchmark's test folder often has no labels, and then its validation folder serves.
    for name, folder in folders.items():
        if not (name == "val" and "test" in found) and (listing := _labelled(folder, root, name)):
            found[name] = listing
    if not found and len(folders) < 2:  # One may be a class, such as the vehicle "train".
        found["all"] = _labelled(root, root, "all")
        _mention_nesting(root, found["all"])
    else:
        mention_broken_links(root)
    listings = list(found.values())
    if not any(listings):
        raise _unlabelled(root)
    sidecars = Sidecars(root, folders, found)
    listings = sidecars.relabelled(listings, order)
    if len(listings) == 2:
        sidecars.check_split(*listings)
        return listings, "folder"
    (listing,) = listings
    if "all" not in found:
        _mention_unread(root, listing)
    if len({label for _, label in listing}) < 2:
        raise _unlabelled(root)
    if divided := sidecars.divided(listing):
        return divided, "table"
    held = hold_out(np.array([label for _, label in listing]), root)
    return [[listing[i] for i in np.flatnonzero(mask)] for mask in (~held, held)], None


def _unlabelled(root: Path) -> ValueError:
    return ValueError(f"{root} does not hold labelled images of two classes or more. {_HOW}")


def _split_folders(root: Path) -> dict[str, Path]:
    found = {}
    for split in SPLITS:
        folders = [folder for folder in subfolders(root) if split_name(folder.name) == split]
        plain = [folder for folder in folders if folder.name.lower() == split] or folders
        if len(plain) > 1 and any(map(subfolders, plain)):
            names = " and ".join(folder.name for folder in plain)
            raise ValueError(f"{root} holds {names}, and either could be meant. Keep one.")
        if plain:
            found[split] = plain[0]
    return found


def _labelled(folder: Path, root: Path, split: str) -> Listing:
    """By class folder or else by a table; nothing if the images have no labels."""
    images = images_in(folder, root)
    within = {image: image.relative_to(folder).parts for image in images}
    listing: Listing = [(image, parts[0]) for image, parts in within.items() if len(parts) > 1]
    names = {str(label) for _, label in listing}
    if len(names) == 1 and _CONTAINER.fullmatch(re.sub(r"(?i)^seg_|[\W_]", "", min(names))):
        # An archive that is unpacked into a folder of its own name gives train/train/CLASS.
        listing = _labelled(folder / names.pop(), root, split) if split != "all" else []
        listing = listing if len({label for _, label in listing}) > 1 else []
    if listing:
        mention([image for image in images if image.parent == folder], folder, LOOSE)
    if listing or not images:
        return listing
    # A lone folder "train" whose images all have one label is a class, not a split.
    least = 2 if len(_split_folders(root)) == 1 else 1
    labels = read_labels(_tables(folder, root, split), images, root, least)
    return list(zip(images, labels, strict=False))


def _tables(folder: Path, root: Path, split: str) -> list[Path]:
    """Those in the split's folder, and those beside it that are named for it."""

    def serves(table: Path) -> bool:
        splits = splits_named_by(table)
        if NOT_LABELS.search(table.stem):
            return False
        # Splits may reuse their files' names, so a table that names none is the training split's.
        return table.parent == folder or splits == {split} or (not splits and split == "train")

    files = sorted({*folder.iterdir(), *root.iterdir()})
    visible = (file for file in files if file.is_file() and not file.name.startswith("."))
    return [file for file in visible if file.suffix.lower() in TABLES and serves(file)]


def _mention_unread(root: Path, listing: Listing) -> None:
    read = listing[0][0].relative_to(root).parts[0]
    if unread := [f.name for f in subfolders(root) if f.name != read and images_in(f, root)]:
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
