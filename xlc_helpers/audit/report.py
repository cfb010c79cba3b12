"""An audit's tables, and the folder that holds them."""

import csv
import json
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from xlc_helpers._files import read_json, write_together
from xlc_helpers.audit import page
from xlc_helpers.audit.findings import LIMITS, findings

FORMAT, KIND = 1, "xlc audit"
PAGE_FILE, JSON_FILE = "index.html", "report.json"
TABLES = (
    *("models", "pairs", "layers", "left_out", "notes"),
    *("risks", "robustness", "jacobian", "features"),
)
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
        """For each model, the sentences that open the report."""
        return findings(self.tables)

    def save(self, out: str | os.PathLike[str], *, book: str | None = None) -> Path:
        """Write ``index.html``, ``report.json`` and a CSV file for each table; return the page.

        An earlier report in ``out`` is replaced, and no other file is. ``book`` is the address or
        folder of the built book, to which the sections link; the default is the local copy.

        Args:
            out: The folder to write.
            book: A web address or a folder.
        """
        folder, links = destination(out, book)
        content = {
            "format": FORMAT,
            "kind": KIND,
            "findings": self.findings,
            "limits": LIMITS,
            "options": self.options,
            **self.about,
            "tables": {name: _rows(table) for name, table in self.tables.items()},
        }
        # The JSON goes first, since it is what marks the folder's files as a report's.
        files = {JSON_FILE: json.dumps(content, indent=1, allow_nan=False) + "\n"}
        files |= {f"{name}.csv": _csv(table) for name, table in self.tables.items()}
        files[PAGE_FILE] = page.render(self.tables, self.options, self.about, links, whole=True)
        stale = dict.fromkeys(f"{name}.csv" for name in TABLES if name not in self.tables)
        encoded = {name: text.encode(errors="replace") for name, text in files.items()}
        write_together(folder, {JSON_FILE: None} | stale | encoded)
        return folder / PAGE_FILE

    def __str__(self) -> str:
        notes, lines = self.tables["notes"], []
        for model, sentences in self.findings.items():
            own = notes[notes["model"] == model]
            remarks = [f"{k.capitalize()}: {t}" for k, t in zip(own.kind, own.text, strict=True)]
            lines += [model, *(f"  {line}" for line in sentences + remarks)]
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
    names = (PAGE_FILE, JSON_FILE, *(f"{name}.csv" for name in TABLES))
    if taken := [name for name in names if (folder / name).exists()]:
        try:
            ours = read_json(folder / JSON_FILE)["kind"] == KIND
        except (OSError, ValueError, KeyError, TypeError):
            ours = False
        if not ours:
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
