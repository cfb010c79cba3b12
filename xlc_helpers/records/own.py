"""Records of results that the reader computed."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from xlc_helpers._files import MAX_JSON_MB, LimitError, packaged_book, write_text
from xlc_helpers.records import provenance
from xlc_helpers.records.reading import FORMAT, RECORD_FILE, RESERVED, Record, read_record
from xlc_helpers.records.writing import digest, dumps, locked, plain


def write(
    out: str | os.PathLike[str],
    kind: str,
    settings: Mapping[str, Any],
    results: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame] | None = None,
    *,
    replace: bool = False,
) -> Record:
    """Store results of your own as a record, which ``runs.load`` reads as one row.

    ``kind`` and ``settings`` identify the record. Writing it again with the same content changes
    nothing, and with other content is an error. NaN and infinities are stored as missing.

    Args:
        out: The folder of runs. The record goes into ``KIND-ID`` within it.
        kind: A name for your study, in lower-case letters, digits and underscores.
        settings: All that tells this run from others, its seed too: numbers, texts or their lists.
        results: One number or text for each name. A tensor with one element counts as a number.
        tables: Data frames of numbers and texts, kept to seven digits. A named index is a column.
        replace: Whether to overwrite a record that has these settings and other results.

    Example:
        >>> record = runs.write("mine", "study", {"width": 8, "seed": 0}, {"gap": 1.5})
        >>> runs.load("mine")[["width", "gap"]].to_dict("records")
        [{'width': 8, 'gap': 1.5}]
    """
    if not isinstance(kind, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", kind):
        raise ValueError(
            f"kind must be up to 64 lower-case letters, digits or underscores, not {kind!r}."
        )
    if (packaged_book() / "notebooks" / "runs" / f"{kind}.ipynb").exists():
        raise ValueError(f"The kind {kind!r} belongs to one of xlc's notebooks. Choose another.")
    settings = {k: _value(k, v, lists=True) for k, v in _named("settings", settings).items()}
    results = {k: _value(k, v) for k, v in _named("results", results).items()}
    if clash := (settings.keys() & results) | ({*settings, *results} & {*RESERVED, "warnings"}):
        raise ValueError(
            f"Rename {sorted(clash)}: a name may not be both a setting and a result, nor one of "
            f"{', '.join(RESERVED)} and warnings."
        )
    given = _named("tables", {} if tables is None else tables)
    stored = {name: _table(name, table) for name, table in given.items()}
    identity = digest(kind, settings, {})
    content = {"format": FORMAT, "kind": kind, "id": identity, "settings": settings, "inputs": {}}
    content |= {
        "results": results,
        "versions": provenance.versions(),
        "hardware": provenance.hardware(),
        "time": {"finished": datetime.now(UTC).isoformat(timespec="seconds")},
        "tables": stored,
    }
    if len(text := dumps(content)) > MAX_JSON_MB * 10**6:
        raise LimitError(f"The record would pass the limit of {MAX_JSON_MB} MB. Store fewer rows.")
    folder = Path(out).expanduser() / f"{kind}-{identity}"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if replace or not (folder / RECORD_FILE).exists():
            write_text(folder / RECORD_FILE, text)
        record = read_record(folder)
    if (record.results, record.tables) != (results, stored):
        raise ValueError(
            f"{folder} holds other results for these settings. Add what differs, such as the seed, "
            "to settings, or pass replace=True."
        )
    return record


def _named(what: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | pd.Series) or any(type(k) is not str for k in dict(given)):
        raise TypeError(f"{what} must be a dict whose keys are texts.")
    return dict(given)


def _value(name: str, value: Any, *, lists: bool = False, digits: int = 17) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and torch's values.
        value = value.tolist()
        while not lists and isinstance(value, list) and len(value) == 1:
            (value,) = value
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if lists and isinstance(value, list | tuple):
        return [_value(name, each, lists=True) for each in value]
    if value is None or value is pd.NA or isinstance(value, int | float | str):
        return plain(value, digits)
    raise TypeError(f"{name} must be one number or text, not a {type(value).__name__}.")


def _table(name: str, table: Any) -> dict[str, list[Any]]:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"The table {name} must be a DataFrame, not a {type(table).__name__}.")
    if any(level is not None for level in table.index.names):
        table = table.reset_index()
    if len(set(map(str, table))) < table.shape[1]:
        raise ValueError(f"The table {name} has two columns of one name.")
    return {
        str(column): [_value(f"Each entry of {name}[{column!r}]", v, digits=7) for v in values]
        for column, values in table.items()
    }
