"""Opening a run's folder and writing its record."""

import hashlib
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from xlc_helpers import _plugins
from xlc_helpers._files import PARTIAL, write_text
from xlc_helpers.records import provenance
from xlc_helpers.records.reading import FORMAT, RECORD_FILE, RESERVED, RUN_LOG, Record, read_record
from xlc_helpers.records.settings import Settings


def identity(settings: Settings, inputs: Mapping[str, str]) -> str:
    """The hash of a run's kind, its inputs' fingerprints and its non-default settings."""
    content = {"kind": settings.kind, "inputs": dict(inputs), "settings": settings.hashed()}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


class OpenRun:
    """A run's folder, held against other processes. ``record`` is None until it has finished."""

    def __init__(self, settings: Settings, inputs: Mapping[str, str]) -> None:
        self.settings, self.inputs = settings, dict(inputs)
        self.id = identity(settings, inputs)
        self.folder = Path(settings.out).expanduser() / f"{settings.kind}-{self.id}"
        self.record: Record | None = None
        self.restart_clock()

    def restart_clock(self, seconds: float = 0.0, cpu_seconds: float = 0.0) -> None:
        """Say how long the run has taken so far, which after a resumption only it knows."""
        self._started = time.monotonic() - seconds
        self._cpu_started = time.process_time() - cpu_seconds

    def finish(
        self,
        results: Mapping[str, Any],
        tables: Mapping[str, pd.DataFrame] | None = None,
    ) -> Record:
        """Write the record. Results are scalars; table entries keep seven digits."""
        settings = self.settings.model_dump(mode="json")
        if clash := set(results) & (set(settings) | set(RESERVED)):
            raise ValueError(f"Results may not share a name with a setting: {sorted(clash)}.")
        content = {
            "format": FORMAT,
            "kind": self.settings.kind,
            "id": self.id,
            "settings": settings,
            "inputs": self.inputs,
            "results": _plain(dict(results)),
            "versions": provenance.versions(),
            "hardware": provenance.hardware(self.settings.device),
            "time": {
                "finished": datetime.now(UTC).isoformat(timespec="seconds"),
                "seconds": round(time.monotonic() - self._started, 2),
                "cpu_seconds": round(time.process_time() - self._cpu_started, 2),
            },
            "tables": {
                name: _plain(table.to_dict("list"), digits=7)
                for name, table in (tables or {}).items()
            },
        }
        write_text(self.folder / RECORD_FILE, dumps(content))
        self.record = read_record(self.folder)
        return self.record


@contextmanager
def open_run(settings: Settings, inputs: Mapping[str, str] | None = None) -> Iterator[OpenRun]:
    """Hold the folder of the run that ``settings`` and ``inputs`` identify.

    ``inputs`` maps names to fingerprints of the data and weights. The code behind any
    ``module:callable`` setting is added to them. If another process is on the same run,
    this waits for it, and then finds its record or its checkpoint.
    """
    code = {
        f"code:{name}": _plugins.fingerprint(value)
        for name, value in settings.hashed().items()
        if _plugins.is_spec(value)
    }
    run = OpenRun(settings, {**(inputs or {}), **code})
    try:
        run.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"Cannot write runs under out={settings.out!r}: {error}.") from error
    with _locked(run.folder), provenance.threads(settings.threads):
        for leftover in run.folder.glob(f".*{PARTIAL}"):
            leftover.unlink()
        run.restart_clock()
        if (run.folder / RECORD_FILE).exists():
            run.record = read_record(run.folder)
        yield run
    if run.record is not None and (log := os.environ.get(RUN_LOG)):
        with open(log, "a", encoding="utf-8") as file:
            print(run.folder.resolve(), file=file)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Another process is working in {folder}; waiting for it.", flush=True)
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()


def dumps(value: Any, indent: str = "") -> str:
    """JSON with one key to a line and each list on one line, which keeps tables readable."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    inner = indent + " "
    lines = ",\n".join(f"{inner}{json.dumps(k)}: {dumps(v, inner)}" for k, v in value.items())
    return f"{{\n{lines}\n{indent}}}" + ("" if indent else "\n")


def _plain(value: Any, digits: int = 17) -> Any:
    """Strict JSON values: NaN and the infinities become null."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item, digits) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, digits) for item in value]
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") if math.isfinite(value) else None
    return None if value is pd.NA else value
