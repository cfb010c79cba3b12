"""The report as HTML that needs no other file, no script and no network."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import matplotlib as mpl
import pandas as pd

from xlc_helpers._files import enclosing_book, packaged_book
from xlc_helpers._statistics import LEVEL
from xlc_helpers.audit.advice import unusual
from xlc_helpers.audit.findings import LIMITS, NORM_NAMES, findings, radius
from xlc_helpers.plots import audit as plots

Links = Callable[[str], str]


def chapters(book: str | None, folder: Path) -> Links:
    """From a chapter's name to its link, for a page in ``folder``."""
    if book is not None and book.startswith(("https://", "http://")):
        return lambda name: f"{book.rstrip('/')}/notebooks/{name}.html"
    root = Path(book).expanduser() if book else enclosing_book() or packaged_book()
    if book and not any((each / "notebooks").is_dir() for each in (root, root / "_build/html")):
        raise ValueError(f"book must be the address or the folder of the book, and {book} is not.")

    def link(name: str) -> str:
        built = (each / f"notebooks/{name}.html" for each in (root / "_build/html", root))
        target = next((p for p in built if p.is_file()), root / f"notebooks/{name}.ipynb").resolve()
        try:
            return quote(Path(os.path.relpath(target, folder.resolve())).as_posix())
        except ValueError:  # On Windows, there is no relative path to another drive.
            return target.as_uri()

    return link


def render(
    tables: dict[str, pd.DataFrame],
    options: dict[str, Any],
    about: dict[str, Any],
    link: Links,
    *,
    whole: bool,
) -> str:
    """A whole page, or a fragment for a notebook."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "radius": radius}
    return environment.get_template("page.html").render(
        whole=whole,
        link=link,
        findings=findings(tables),
        unusual=unusual(tables),
        limits=LIMITS,
        level=LEVEL,
        options=options,
        about=about,
        norm=NORM_NAMES[options["norm"]],
        several=len(tables["models"]) > 1,
        rows={name: _numbered(table) for name, table in tables.items()},
        picture=lambda name: _picture(name, tables[name]),
    )


def _numbered(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows, each with its place among its model's, which is what the figures count."""
    return table.assign(place=table.groupby("model").cumcount() + 1).to_dict("records")


def _picture(name: str, table: pd.DataFrame) -> str:
    return "data:image/png;base64," + base64.b64encode(figure(name, table, "png")).decode()


def figure(name: str, table: pd.DataFrame, kind: str) -> bytes:
    """The figure of the table ``name``, as a ``"png"`` or ``"pdf"`` file."""
    file = io.BytesIO()
    # The book's style must not leak into the reader's own figures. Publishers refuse Type 3 fonts.
    with mpl.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        getattr(plots, name)(table).savefig(file, format=kind, dpi=150)
    return file.getvalue()


def _number(value: Any, spec: str = ".3g") -> str:
    return "–" if pd.isna(value) else format(value, spec).replace("-", "−").replace("inf", "∞")
