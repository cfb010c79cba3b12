"""Reading files within limits, writing them whole or not at all, and finding the project's own."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

PARTIAL = ".partial"
MAX_JSON_MB, MAX_DEPTH = 100, 64


class LimitError(ValueError):
    """An input is past one of the limits that the manual states. It may well be undamaged."""


def read_bytes(path: Path, megabytes: int) -> bytes:
    if path.stat().st_size > megabytes * 10**6:
        raise LimitError(f"{path} is larger than the limit of {megabytes} MB for such a file.")
    return path.read_bytes()


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, MAX_JSON_MB).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not plain UTF-8 text. Save it as UTF-8.") from None


def read_json(path: Path) -> Any:
    too_deep = LimitError(f"{path} is nested more deeply than the limit of {MAX_DEPTH} levels.")
    try:
        content = json.loads(read_bytes(path, MAX_JSON_MB))
    except RecursionError:
        raise too_deep from None
    except MemoryError:
        raise LimitError(f"{path} holds more values than fit in memory.") from None
    level = [[content]]
    for _ in range(MAX_DEPTH + 1):
        parts = (each.values() if type(each) is dict else each for each in level)
        level = [item for part in parts for item in part if type(item) in (dict, list) and item]
    if level:
        raise too_deep
    return content


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` once the block has ended without error."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with _writing(target):
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_from(path: Path, offset: int, content: bytes) -> None:
    """Replace whatever follows ``offset``. The bytes before it are never at risk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _writing(path), path.open("ab") as file:
        file.truncate(offset)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"Could not write {target}: {error.strerror}") from error


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode())


def write_together(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """Replace several files, or delete those given as None. After an error, all are as they were.

    The old files leave last to first, and the new ones arrive first to last. So even if the process
    is killed, old and new are never mixed, and the last file is there only with all the others.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(PARTIAL, ".", folder) as stage, ExitStack() as undo:
        moves: list[tuple[Path, Path]] = []
        for name, content in files.items():
            if (folder / name).is_file():
                moves.insert(0, (folder / name, Path(stage, f"old-{name}")))
            if content is not None:
                write_bytes(Path(stage, name), content)
                moves.append((Path(stage, name), folder / name))
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


def packaged_book() -> Path:
    """The book that came with the package: inside a wheel, or beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / "_book" if (package / "_book").is_dir() else package.parent


def enclosing_book(start: Path | None = None) -> Path | None:
    """The nearest folder at or above ``start`` that holds a copy of the book."""
    here = (start or Path.cwd()).resolve()
    for folder in (here, *here.parents):
        if (folder / "_toc.yml").is_file() and (folder / "notebooks" / "runs").is_dir():
            return folder
    return None


def data_home() -> Path:
    """Where named data sets are kept."""
    return Path(os.environ.get("XLC_DATA") or "~/.cache/xlc").expanduser()
