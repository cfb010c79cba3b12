"""Tables that lie beside labelled images, and may give them other labels or a split.

Such a file may also be about something else, so it can cause a warning but never an error.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from xlc_helpers.data.annotations import (
    NOT_LABELS,
    TABLES,
    Index,
    Table,
    read_table,
    splits_named_by,
    typed,
)
from xlc_helpers.data.labels import Order
from xlc_helpers.data.walking import subfolders

Listing = list[tuple[Path, str | int]]

_OTHER_TABLES = (".json", ".lst", ".mat", ".parquet", ".xls", ".xlsx")
_TABLE_FOLDER = re.compile(r"(?i)meta(data)?|annotations?|labels?|lists?|splits?|imagesets")
_BUCKET = re.compile(r"(?i)(part|batch|shard|chunk|fold|images?)?[\W_]*\d+")


class Sidecars:
    """The tables about ``listings``, which holds the images that were read of each split."""

    def __init__(self, root: Path, folders: dict[str, Path], listings: dict[str, Listing]) -> None:
        self.root = root
        self.tables: list[Table] = []
        self.unread: list[Path] = []
        indexes: dict[tuple[str, ...], Index] = {}
        for file, about in _files(root, folders):
            if about in folders and about not in listings and "all" not in listings:
                continue
            # Splits may reuse their files' names.
            scope = (about,) if about in listings else tuple(listings)
            table = None
            with suppress(ValueError, OSError):
                if file.suffix.lower() in TABLES:
                    if scope not in indexes:
                        images = [image for split in scope for image, _ in listings[split]]
                        indexes[scope] = Index(images, root)
                    table = read_table(file, indexes[scope])
            if table and not table.is_coincidence():
                self.tables.append(table)
            else:
                self.unread.append(file)

    def relabelled(self, listings: list[Listing], order: Order) -> list[Listing]:
        """With the tables' labels if ``order`` names those, or the folders cannot be classes."""
        pairs = [pair for listing in listings for pair in listing]
        names = {str(label) for _, label in pairs}
        said = self._labels(all(map(_BUCKET.fullmatch, names)))
        given = {image: label for labels in said.values() for image, label in labels.items()}
        agree = all(labels.items() <= given.items() for labels in said.values())
        if agree and len(given) == len(pairs):
            if order is None:
                wanted = len(names) < 2 or names != {str(label) for _, label in listings[0]}
                # Where the table only repeats the folders, there is nothing to gain.
                wanted = wanted and not names & set(given.values())
            else:
                wanted = set(given.values()) <= set(order) and not names <= set(order)
            if wanted:
                new = dict(zip(given, typed(list(given.values())), strict=True))
                return [[(image, new[image]) for image, _ in listing] for listing in listings]
        for file, labels in said.items():
            _compare(file, labels, dict(pairs), order)
        return listings

    def _labels(self, buckets: bool) -> dict[Path, dict[Path, str]]:
        said = {}
        doubtful = [file for file in self.unread if re.search(r"(?i)label|meta|annot", file.stem)]
        for table in self.tables:
            try:
                labels = table.labels()
            except ValueError:
                doubtful.append(table.path)
                continue
            # Captions and checksums differ for every image.
            if labels and (table.header or len(set(labels.values())) < len(labels)):
                said[table.path] = labels
        if buckets and doubtful and not said:
            _warn(
                f"The numbered folders of {self.root} are taken as its classes, since no labels "
                f"could be read from {doubtful[0]}. If it has them, save it as a UTF-8 .csv with "
                "the columns file and label. If not, move it away."
            )
        return said

    def divided(self, listing: Listing) -> list[Listing] | None:
        """The training and test images, if the tables put each image in one split."""
        said = {table.path: splits for table in self.tables if (splits := table.splits())}
        places: dict[Path, set[str | None]] = {image: set() for image, _ in listing}
        for image, split in (pair for pairs in said.values() for pair in pairs):
            places[image].add(split)
        train, test, val = (
            [pair for pair in listing if places[pair[0]] == {split}]
            for split in ("train", "test", "val")
        )
        # Validation images are often listed for training too, and are not read beside a test split.
        if test:
            train = [pair for pair in listing if places[pair[0]] - {"val"} == {"train"}]
        unclear = len(listing) - len(train + test + val)
        if unclear:
            cause = f"{unclear} of {len(listing)} images are in no split, or in two"
        elif not train or not test + val:
            cause = "it has no training images, or no test images"
        elif not {label for _, label in test or val} <= {label for _, label in train}:
            cause = "some classes have no training images"
        else:
            return [train, test or val]
        files = [file for file, pairs in said.items() if any(s != "train" for _, s in pairs)]
        files += [f for f in self.unread if splits_named_by(f) or "split" in f.stem.lower()]
        if files:
            _warn(
                f"The split in {', '.join(map(str, files[:3]))} was not used, since {cause}. "
                f"{self.root} is read as if unsplit, which mixes them. Give one UTF-8 .csv a row "
                "for each image, with its path under file and train, val or test under split."
            )
        return None

    def check_split(self, train: Listing, test: Listing) -> None:
        """Warn of a table that crosses the split of the folders."""
        wrong = {(image, "test") for image, _ in train} | {(image, "train") for image, _ in test}
        for table in self.tables:
            if crossed := [pair for pair in table.splits() if pair in wrong]:
                _warn(
                    f"{table.path} puts {len(crossed)} images in another split than their folder "
                    f"does, such as {crossed[0][0]}. The folders were used. Move those images, or "
                    "the table."
                )


def _files(root: Path, folders: dict[str, Path]) -> Iterator[tuple[Path, str | None]]:
    """Each file that may be a table, and the split that its folder or its name ties it to."""
    homes: dict[Path, str | None] = {folder: split for split, folder in folders.items()}
    shelves = [folder for folder in subfolders(root) if _TABLE_FOLDER.fullmatch(folder.name)]
    for folder in (root, *shelves, *homes):
        for file in sorted(folder.iterdir()):
            hidden = file.name.startswith(".") or NOT_LABELS.search(file.stem)
            if hidden or file.suffix.lower() not in TABLES + _OTHER_TABLES or not file.is_file():
                continue
            named = splits_named_by(file)
            # Such a folder may hold a text file for every image.
            if folder not in shelves or named or file.suffix.lower() != ".txt":
                yield file, homes.get(folder) or (named.pop() if len(named) == 1 else None)


def _compare(file: Path, labels: dict[Path, str], now: dict[Path, str | int], order: Order) -> None:
    """Warn unless the table gives the same classes in the same order, under whatever names."""
    if not (differing := [image for image in labels if labels[image] != str(now[image])]):
        return
    theirs = typed(list(labels.values()))
    pairs = sorted({(now[image], label) for image, label in zip(labels, theirs, strict=True)})
    first, second = map(list, zip(*pairs, strict=True))
    renamed = len(set(first)) == len(set(second)) == len(pairs)
    if order is None:
        settled = renamed and second == sorted(second)
    else:
        settled = not set(labels.values()) <= set(order)
    if not settled:
        image = differing[0]
        _warn(
            f"{file} labels {image.name} as {labels[image]!r}, but its folder's name, "
            f"{now[image]!r}, was used. To choose, give the table's classes or the folders' as "
            "classes= (--classes). If both use the same names, correct the one that is wrong."
        )


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)
