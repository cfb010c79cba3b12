"""Reading run records. Nothing here needs torch."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from xlc_helpers._checks import unknown

FORMAT = 1
RECORD_FILE = "record.json"
# A sweep names a file in this variable, to learn which records a notebook stands for.
RUN_LOG = "XLC_RUN_LOG"
RESERVED = ("kind", "id", "finished", "seconds", "folder")
_SECTIONS = ("settings", "inputs", "results", "versions", "hardware", "time", "tables")


@dataclass(frozen=True)
class Record:
    """One finished run: what was asked, what came out, and on what it ran."""

    kind: str
    id: str
    folder: Path
    settings: dict[str, Any]
    inputs: dict[str, str] = field(repr=False)
    results: dict[str, Any]
    versions: dict[str, str] = field(repr=False)
    hardware: dict[str, Any] = field(repr=False)
    time: dict[str, Any] = field(repr=False)
    tables: dict[str, dict[str, list[Any]]] = field(repr=False)

    def table(self, name: str) -> pd.DataFrame:
        """One of the run's tables, such as a training run's ``history``."""
        if name not in self.tables:
            raise ValueError(f"{self.folder}: {unknown('table', name, self.tables)}")
        frame = pd.DataFrame(self.tables[name])
        return frame.astype({column: float for column in frame if frame[column].isna().all()})


def read_record(folder: str | os.PathLike[str]) -> Record:
    """The record in one run's folder."""
    path = Path(folder).expanduser() / RECORD_FILE
    try:
        content = json.loads(path.read_bytes())
        version = content["format"]
        if version <= FORMAT:
            sections = {name: {**content[name]} for name in _SECTIONS}
            for table in sections["tables"].values():
                if len({len(column) for column in table.values()}) > 1:
                    raise ValueError("a table's columns differ in length")
            return Record(content["kind"], content["id"], path.parent, **sections)
    except FileNotFoundError:
        raise ValueError(f"{path.parent} holds no finished run: it has no {RECORD_FILE}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, OSError) as error:
        raise ValueError(
            f"{path} is damaged ({type(error).__name__}: {error}). Restore it, or delete it and "
            "repeat the run."
        ) from error
    raise ValueError(
        f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade xlc."
    )


def find_records(folder: str | os.PathLike[str], kind: str | None = None) -> list[Record]:
    """Every finished run below ``folder``, once each. All unreadable records are named."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise ValueError(f"There is no folder of runs at {root.absolute()}.")
    records: dict[str, Record] = {}
    problems = []
    for path in sorted(root.rglob(RECORD_FILE)):
        try:
            record = read_record(path.parent)
        except ValueError as error:
            problems.append(str(error))
        else:
            records.setdefault(record.id, record)
    if problems:
        raise ValueError("\n".join(problems))
    return [record for record in records.values() if kind in (None, record.kind)]


def load(folder: str | os.PathLike[str], *, kind: str | None = None) -> pd.DataFrame:
    """A row for each finished run at any depth below ``folder``: its settings, then its results.

    The last columns are ``kind``, ``id``, ``finished``, ``seconds`` and ``folder``. Risks are in
    percentage points. A damaged record, or one from a newer format, is an error that names it.
    """
    records = find_records(folder, kind)
    settings = [name for record in records for name in record.settings]
    results = [name for record in records for name in record.results]
    rows = [
        record.settings
        | record.results
        | {"kind": record.kind, "id": record.id, "folder": str(record.folder)}
        | {name: record.time.get(name) for name in ("finished", "seconds")}
        for record in records
    ]
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*settings, *results, *RESERVED])))


def load_table(
    folder: str | os.PathLike[str], name: str, *, kind: str | None = None
) -> pd.DataFrame:
    """Stack the table ``name`` of every run that has one, with that run's settings and ``id``."""
    frames = []
    for record in find_records(folder, kind):
        if name in record.tables:
            table = record.table(name)
            labels = {
                k: v for k, v in {**record.settings, "id": record.id}.items() if k not in table
            }
            frames.append(pd.DataFrame([labels] * len(table)).join(table))
    if not frames:
        raise ValueError(f"No finished run below {folder} has a table called {name!r}.")
    return pd.concat(frames, ignore_index=True)
