"""Reading a table that names images, and gives their labels or their split."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from xlc_helpers._files import read_text
from xlc_helpers.data.dataset import SPLITS, split_name
from xlc_helpers.data.labels import UNLABELLED

TABLES = (".csv", ".jsonl", ".tsv", ".txt")
_LABEL = re.compile(r"(label|class|category|target)(s|id|name|idx|index)?|wnid|synset")
_BOX = re.compile(r"([-+\d.eE]+ ){3}[-+\d.eE]+ *")
_SPLIT = re.compile(rf".*split|(sub)?set|partition|usage|k?fold|is({'|'.join(SPLITS.values())}).*")
NOT_LABELS = re.compile(r"(?i)submission|predict|readme|licen[cs]e")

Rows = list[list[str]]


def read_labels(tables: list[Path], images: list[Path], root: Path, least: int) -> list[str | int]:
    """The class of each image, or nothing if the tables give fewer than ``least`` classes."""
    index = Index(images, root)
    found: dict[Path, str] = {}
    used: list[str] = []
    for table in filter(None, (read_table(path, index) for path in tables)):
        if labels := table.labels():
            used.append(str(table.path))
            if any(found.setdefault(image, label) != label for image, label in labels.items()):
                raise ValueError(f"{' and '.join(used)} give different labels. Keep one.")
    if len(set(found.values())) < least:
        return []
    if absent := [image for image in images if image not in found]:
        raise ValueError(
            f"There is no label for {len(absent)} of {len(images)} images in {' or '.join(used)}, "
            f"such as {absent[0]}. Label or remove them."
        )
    return typed([found[image] for image in images])


def typed(labels: list[str]) -> list[str | int]:
    numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
    return [int(label) if numbers else label for label in labels]


def splits_named_by(table: Path) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", table.stem)
    return set(filter(None, (split_name(word.removesuffix("list")) for word in words)))


class Index:
    """Finds an image by any ending of its path that no other shares, with or without its suffix."""

    def __init__(self, images: list[Path], root: Path) -> None:
        self.paths: dict[str, Path | None] = {}
        self.stems: dict[str, Path | None] = {}
        self.whole: dict[str, Path] = {}
        for image in images:
            parts = image.relative_to(root).parts
            self.whole["/".join(parts)] = image
            for key in ("/".join(parts[k:]) for k in range(len(parts))):
                self.paths[key] = None if key in self.paths else image
                stem = key.removesuffix(image.suffix)
                self.stems[stem] = None if stem in self.stems else image

    def find(self, cell: str) -> Path | None:
        key = cell.replace("\\", "/").removeprefix("./")
        found = self.paths.get(key) or self.stems.get(key)
        # A path may start above the data's folder. A name alone would be too weak a match for it.
        while not found and key.count("/") > 1:
            key = key.partition("/")[2]
            found = self.whole.get(key)
        return found

    def score(self, cells: set[str]) -> tuple[int, int]:
        """Full names count first, since a row's number or a label can pass for a bare name."""
        named = [cell for cell in cells if self.find(cell)]
        return sum(cell not in self.stems for cell in named), len(named)


@dataclass(frozen=True)
class Table:
    """The rows that name an image in column ``file``. ``header`` is the title with a label."""

    path: Path
    titles: Rows
    header: list[str] | None
    file: int
    width: int
    rows: list[tuple[Path, list[str]]]

    def labels(self) -> dict[Path, str]:
        if self.width == 1 or (self.width == 2 and self._split_column() == 1 - self.file):
            return {}
        rows = [row for _, row in self.rows]
        column = _label_column(self.path, self.header, bool(self.titles), self.file, rows)
        labels: dict[Path, str] = {}
        for (image, _), label in zip(self.rows, self._cells(column), strict=True):
            if label.lower() not in UNLABELLED and labels.setdefault(image, label) != label:
                raise ValueError(
                    f"{self.path} labels {image.name} as {labels[image]!r} and as {label!r}. An "
                    "image has one class."
                )
        if not labels:
            raise ValueError(f"{self.path} names images, but its labels are empty. Fill them in.")
        return labels

    def splits(self) -> list[tuple[Path, str | None]]:
        """By a column, or else by the file's name. None stands for a word that is no split's."""
        column, named = self._split_column(), splits_named_by(self.path)
        if column is not None:
            meaning = {cell: split_name(cell) for cell in set(self._cells(column))}
            if any(meaning.values()) or len(named) != 1 or named == {"train"}:
                return [
                    (image, meaning[cell])
                    for (image, _), cell in zip(self.rows, self._cells(column), strict=True)
                ]
        split = min(named) if len(named) == 1 else None
        return [(image, split) for image, _ in self.rows] if named else []

    def is_coincidence(self) -> bool:
        """Whether the names may be mere numbers, as in a log of epochs or a list of classes."""
        meant = self.header or split_name(self.path.stem) or self._split_column() is not None
        return not meant and all(map(str.isdigit, self._cells(self.file)))

    def _cells(self, column: int) -> list[str]:
        return [row[column] if len(row) > column else "" for _, row in self.rows]

    def _split_column(self) -> int | None:
        others = [k for k in range(self.width) if k != self.file]
        for k in others:
            cells = set(self._cells(k)) - {""}
            if len(cells) < 10 and len(set(map(split_name, cells)) - {None}) > 1:
                return k
        headed = (k for row in self.titles[-1:] for k in others if _SPLIT.fullmatch(_bare(row[k])))
        return next(headed, None)


def read_table(table: Path, index: Index) -> Table | None:
    """None if it names no image."""
    best, wide = (0, 0), False
    for candidate in _readings(table):
        width = Counter(map(len, candidate)).most_common(1)[0][0] if candidate else 0
        scores = [index.score({r[k] for r in candidate if len(r) > k}) for k in range(width)]
        if scores and (max(scores), width > 1) > (best, wide):
            best, wide, rows, columns = max(scores), width > 1, candidate, scores
    if best == (0, 0):
        return None
    first = next(n for n, row in enumerate(rows) if len(row) > wide and any(map(index.find, row)))
    titles = [row for row in rows[:first] if len(row) >= len(columns)]
    header = next((row for row in titles if wide and any(map(_is_label, row))), None)
    # pandas writes the rows' numbers under an empty heading.
    files = [k for k, score in enumerate(columns) if score == best and (not header or header[k])]
    files = [k for k in files if not (header and _is_label(header[k]))]
    if len({tuple(index.find(r[k]) for r in rows if len(r) > k) for k in files}) != 1:
        raise ValueError(f"Cannot tell which column of {table} names the images. Give their paths.")
    named = [(image, r) for r in rows if len(r) > files[0] and (image := index.find(r[files[0]]))]
    return Table(table, titles, header, files[0], len(columns), named)


def _readings(table: Path) -> Iterator[Rows]:
    """The table's cells, under each separator that it might use."""
    lines = [line for line in read_text(table).splitlines() if line.strip()]
    try:
        if table.suffix.lower() == ".jsonl":
            records = [{**json.loads(line)} for line in lines]
            names = list(dict.fromkeys(name for record in records for name in record))
            yield [names] + [[_cell(record.get(name)) for name in names] for record in records]
            return
        for separator in "\t,; ":
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            yield [[cell.strip() for cell in row] for row in rows if any(map(str.strip, row))]
    except (csv.Error, ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{table} is not a readable table ({error}).") from error


def _cell(value: object) -> str:
    if isinstance(value, list) and len(value) == 1:
        return _cell(value[0])
    return "" if isinstance(value, list | dict) else str(value).strip()


def _is_label(heading: str) -> bool:
    return bool(_LABEL.fullmatch(_bare(heading)))


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _label_column(
    table: Path, header: list[str] | None, titled: bool, file: int, rows: Rows
) -> int:
    if header:
        found = [k for k, heading in enumerate(header) if _is_label(heading)]
        found = [k for k in found if header[k].lower() == "label"] or found
    elif all(not any(row[2:]) for row in rows):
        found = [1 - file]
    else:
        # Tiny ImageNet's table has no header, and a bounding box after each class.
        boxes = all(_BOX.fullmatch(" ".join(row[2:])) for row in rows)
        found = [1] if boxes and file == 0 and not titled else []
    if len(found) != 1:
        raise ValueError(
            f"Cannot tell which column of {table} holds the class. Give the table a header, with "
            "one column called label."
        )
    return found[0]
