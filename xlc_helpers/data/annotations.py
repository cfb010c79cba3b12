"""Labels that a table gives, for images that are not sorted into class folders."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from xlc_helpers._files import read_text

TABLES = (".csv", ".jsonl", ".tsv", ".txt")
_LABEL = re.compile(r"(label|class|category|target)(s|id|name|idx|index)?|wnid|synset")
_BOX = re.compile(r"([-+\d.eE]+ ){3}[-+\d.eE]+ *")
_UNLABELLED = ("", "na", "n/a", "nan", "none", "null")

Rows = list[list[str]]


def read_labels(tables: list[Path], images: list[Path], root: Path) -> list[str] | None:
    """The class of each image, or None if no table names any of them."""
    index, found = _Index(images, root), {}
    for table in tables:
        if labels := _read(table, index):
            if absent := [image for image in images if image not in labels]:
                raise ValueError(
                    f"{table} gives no label for {len(absent)} of {len(images)} images, such as "
                    f"{absent[0]}. Label or remove them."
                )
            found[table] = [labels[image] for image in images]
    if len(set(map(tuple, found.values()))) > 1:
        raise ValueError(f"{' and '.join(map(str, found))} give different labels. Keep one.")
    return next(iter(found.values()), None)


class _Index:
    """Finds an image by any ending of its path that no other shares, or by its bare name."""

    def __init__(self, images: list[Path], root: Path) -> None:
        self.paths: dict[str, Path | None] = {}
        self.stems: dict[str, Path | None] = {}
        for image in images:
            parts = image.relative_to(root).parts
            for key in ("/".join(parts[k:]) for k in range(len(parts))):
                self.paths[key] = None if key in self.paths else image
            self.stems[image.stem] = None if image.stem in self.stems else image

    def find(self, cell: str) -> Path | None:
        key = cell.replace("\\", "/").removeprefix("./")
        return self.paths.get(key) or self.stems.get(key)

    def score(self, cells: set[str]) -> tuple[int, int]:
        """Full names count first, since a row's number or a label can pass for a bare name."""
        named = [cell for cell in cells if self.find(cell)]
        return sum(cell not in self.stems for cell in named), len(named)


def _read(table: Path, index: _Index) -> dict[Path, str]:
    best = (0, 0)
    for candidate in _readings(table):
        width = Counter(map(len, candidate)).most_common(1)[0][0] if candidate else 0
        scores = [index.score({r[k] for r in candidate if len(r) > k}) for k in range(width)]
        if width > 1 and max(scores) > best:
            best, rows, columns = max(scores), candidate, scores
    if best == (0, 0):
        return {}
    first = next(n for n, row in enumerate(rows) if len(row) > 1 and any(map(index.find, row)))
    headers = [row for row in rows[:first] if len(row) >= len(columns)]
    header = next((row for row in headers if any(map(_is_label, row))), None)
    # pandas writes the rows' numbers under an empty heading.
    files = [k for k, score in enumerate(columns) if score == best and (not header or header[k])]
    files = [k for k in files if not (header and _is_label(header[k]))]
    if len({tuple(index.find(r[k]) for r in rows if len(r) > k) for k in files}) != 1:
        raise ValueError(f"Cannot tell which column of {table} names the images. Give their paths.")
    named = [(image, r) for r in rows if len(r) > files[0] and (image := index.find(r[files[0]]))]
    column = _label_column(table, header, bool(headers), files[0], [row for _, row in named])
    labels: dict[Path, str] = {}
    for image, row in named:
        label = row[column] if len(row) > column else ""
        if label.lower() not in _UNLABELLED and labels.setdefault(image, label) != label:
            raise ValueError(
                f"{table} labels {image.name} as {labels[image]!r} and as {label!r}. An image has "
                "one class."
            )
    if not labels:
        raise ValueError(f"{table} names images, but its labels are empty. Fill them in.")
    return labels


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
    return bool(_LABEL.fullmatch(re.sub(r"[\W_]", "", heading.lower())))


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
