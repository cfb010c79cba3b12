"""A sweep's jobs, and how it knows which of them are finished.

A job's name hashes the notebook's code, its parameters, and the files and code that they name.
Any change gives a new job, and so executes the notebook again. That errs on the safe side: a
run notebook then finds its record by the content of its inputs, and repeats no finished work.
"""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from xlc_helpers import __version__, _plugins
from xlc_helpers._files import data_home
from xlc_helpers.records import read_record
from xlc_helpers.sweeps.file import Sweep

_NAMED_DATA = {
    "cifar10": "cifar-10-*",
    "cifar100": "cifar-100-*",
    "mnist": "MNIST",
    "imagenette": "imagenette2*",
    "imagenette2": "imagenette2*",
}
_PLACEMENT = ("out", "device", "threads")


@dataclass(frozen=True)
class Job:
    """One execution of a notebook. Its paths are absolute, since it may run on another machine."""

    name: str
    label: str
    notebook: str
    parameters: dict[str, Any]
    out: str
    cwd: str

    def file(self, suffix: str) -> Path:
        return Path(self.out, "notebooks", self.name + suffix)

    def finished(self) -> bool:
        """Whether the notebook ran to its end, and the records that it wrote are still whole."""
        try:
            for folder in json.loads(self.file(".done.json").read_bytes())["records"]:
                read_record(Path(self.out, folder))
        except (OSError, ValueError, KeyError, TypeError):
            return False
        return True


def plan(sweep: Sweep, out: Path) -> list[Job]:
    notebook, out = sweep.notebook, out.expanduser().resolve()
    imported = [_plugins.fingerprint_imports(_without_magics(cell)) for cell in notebook.cells]
    code = _digest([__version__, notebook.cells, imported])
    extra = {"out": str(out)} if "out" in notebook.defaults else {}

    @cache
    def behind(text: str) -> str | None:
        return _fingerprint(text, out)

    jobs = []
    for point in sweep.points():
        given = sweep.parameters | point
        used = {k: v for k, v in (notebook.defaults | given).items() if k not in _PLACEMENT}
        # An axis of devices or threads is a comparison, so it does tell jobs apart.
        used |= point
        named = [behind(text) for _, value in sorted(used.items()) for text in _texts(value)]
        label = " ".join(f"{name}={value}" for name, value in point.items()) or notebook.path.stem
        name = f"{notebook.path.stem}-{_digest([code, used, named])[:16]}"
        jobs.append(Job(name, label, str(notebook.path), given | extra, str(out), str(Path.cwd())))
    return jobs


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def _without_magics(source: str) -> str:
    return re.sub(r"(?m)^(\s*)[%!].*$", r"\1pass", source)


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) and value else []


def _fingerprint(text: str, out: Path) -> str | None:
    """What stands behind a parameter that names code, a file, a folder or a public data set."""
    if _plugins.is_spec(text):
        return _plugins.fingerprint(text)
    path = os.path.expanduser(text)
    if os.path.isfile(path):
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    folders = [Path(path)] if os.path.isdir(path) else []
    if pattern := _NAMED_DATA.get(text.lower().replace("-", "")):
        folders += sorted(data_home().glob(pattern))
    return _digest([_listing(folder.resolve(), out) for folder in folders]) if folders else None


def _listing(folder: Path, out: Path) -> list[tuple[str, int, int]]:
    """Names, sizes and change times: reading every image would make a repeated sweep slow."""
    files, seen = [], {out}
    for parent, children, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(c for c in children if not c.startswith((".", "__")))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.exists():
                status = path.stat()
                files.append((str(path.relative_to(folder)), status.st_size, status.st_ctime_ns))
    return files
