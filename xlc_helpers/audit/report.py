"""An audit's tables, and the folder that holds them."""

import csv
import json
import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from xlc_helpers._files import read_json, write_together
from xlc_helpers.audit import latex, page
from xlc_helpers.audit.advice import Advice, unusual
from xlc_helpers.audit.findings import LIMITS, findings, side_by_side
from xlc_helpers.audit.notes import NOTE

FORMAT, KIND = 1, "xlc audit"
PAGE_FILE, JSON_FILE = "index.html", "report.json"
TABLES = (
    *("models", "pairs", "layers", "left_out", "notes"),
    *("risks", "robustness", "jacobian", "features"),
)
FIGURES = ("pairs", "layers", "robustness", "features")
_FOR_PAPERS = (*(f"{name}.tex" for name in TABLES), *(f"{name}.pdf" for name in FIGURES))
_FILES = (PAGE_FILE, JSON_FILE, *(f"{name}.csv" for name in TABLES), *_FOR_PAPERS)
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True, eq=False)
class Report:
    """What ``audit.run`` found. The last line of a notebook cell displays it.

    ``tables`` maps names to data frames, whose first column is ``model``. The manual's page on
    audits lists them. ``about`` holds the versions and the hardware.
    """

    tables: dict[str, pd.DataFrame] = field(repr=False)
    options: dict[str, Any]
    about: dict[str, Any] = field(repr=False)

    @property
    def findings(self) -> dict[str, list[str]]:
        """For each model, the sentences that sum it up."""
        return findings(self.tables)

    @property
    def unusual(self) -> dict[str, list[Advice]]:
        """For each model, what is unusual, as pairs of what was ``seen`` and its ``remedy``."""
        return unusual(self.tables)

    def save(self, out: str | os.PathLike[str], *, book: str | None = None) -> Path:
        """Write ``index.html`` and ``report.json``, and return the page.

        Each table is also written as CSV and as LaTeX, and each figure as a PDF. An earlier report
        in ``out`` is replaced, whole or not at all, and no other file is. ``book`` is the address
        or folder of the built book, to which the sections link; the default is the local copy.

        Args:
            out: The folder to write.
            book: A web address or a folder.
        """
        folder, links = destination(out, book)
        several = len(self.tables["models"]) > 1
        texts = {f"{name}.csv": _csv(table) for name, table in self.tables.items()}
        texts |= {f"{k}.tex": latex.tabular(table, several) for k, table in self.tables.items()}
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        for name in filter(self.tables.__contains__, FIGURES):
            files[f"{name}.pdf"] = page.figure(name, self.tables[name], "pdf")
        html = page.render(self.tables, self.options, self.about, links, whole=True)
        files[PAGE_FILE] = html.encode(errors="replace")
        content = {
            "format": FORMAT,
            "kind": KIND,
            "files": list(files),
            "unusual": {k: [each._asdict() for each in v] for k, v in self.unusual.items()},
            "findings": self.findings,
            "limits": LIMITS,
            "options": self.options,
            **self.about,
            "tables": {name: _rows(table) for name, table in self.tables.items()},
        }
        # The JSON goes first, since it is what marks the folder's files as a report's.
        files = {JSON_FILE: f"{json.dumps(content, indent=1, allow_nan=False)}\n".encode()} | files
        stale = dict.fromkeys(name for name in _FILES if name not in files)
        write_together(folder, {JSON_FILE: None} | stale | files)
        return folder / PAGE_FILE

    def __str__(self) -> str:
        notes, advice, lines = self.tables["notes"], self.unusual, []
        for model, sentences in self.findings.items():
            own = notes[notes["model"] == model]
            noted = list(zip(own.kind, own.text, strict=True))
            first = [f"{kind.capitalize()}: {text}" for kind, text in noted if kind != NOTE]
            first += [f"Unusual: {seen} {remedy}" for seen, remedy in advice[model]]
            last = [f"Note: {text}" for kind, text in noted if kind == NOTE]
            lines += [model, *(f"  {line}" for line in first + sentences + last)]
        if len(advice) > 1 and "robustness" in self.tables:
            rows = side_by_side(self.tables["robustness"])
            lines += ["Accuracy by the radius of the attack", *(f"  {row}" for row in rows)]
        return "\n".join([*lines, LIMITS])

    def _repr_html_(self) -> str:
        links = page.chapters(None, Path.cwd())
        return page.render(self.tables, self.options, self.about, links, whole=False)


def destination(out: str | os.PathLike[str], book: str | None) -> tuple[Path, page.Links]:
    """A report's folder and links. Refuses a folder whose own files a report would replace."""
    folder = Path(out).expanduser()
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ValueError(f"Cannot write a report to {folder}: {existing} is not a writable folder.")
    ours = set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (earlier := read_json(folder / JSON_FILE))["kind"] == KIND:
            # Beside a report that does not list it, a .tex or .pdf file is the reader's.
            ours = {*_FILES} - {*_FOR_PAPERS} | {*earlier.get("files", ())}
    if taken := [name for name in _FILES if name not in ours and (folder / name).exists()]:
        raise ValueError(
            f"{folder / taken[0]} exists and is not part of an audit. Choose another folder."
        )
    return folder, page.chapters(book, folder)


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Strict JSON has neither NaN nor infinity, so both become null."""
    finite = table.notna() & ~table.isin([math.inf, -math.inf])
    return table.astype(object).where(finite, None).to_dict("records")


def _csv(table: pd.DataFrame) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe precedes it."""
    safe = table.map(lambda v: f"'{v}" if isinstance(v, str) and _FORMULA.match(v) else v)
    # Quoted, so that a semicolon or a tab in a name cannot start a cell of its own.
    return safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
