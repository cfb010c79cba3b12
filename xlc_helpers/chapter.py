"""What a chapter needs to show computed prose, figures and tables.

Each is an ordinary cell output, so it reads the same in JupyterLab as in the rendered book.
"""

import base64
import html
import inspect
import io
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from IPython.display import Markdown, display
from matplotlib.figure import Figure

from xlc_helpers._files import enclosing_book, packaged_book
from xlc_helpers._threads import share_cores
from xlc_helpers.plots import style
from xlc_helpers.plots.narrow import narrowed

__all__ = ["figure", "results", "say", "sci", "setup", "table"]

_LEGIBLE = 0.8  # The share of its width at which a figure's labels are ten pixels high.
_PHONE = 640  # Pixels. A narrower window cannot show a full-width figure legibly.
# The spaces inside "7.57 ± 0.71" or "0.29 [0.11, 0.46]", which must not end a line.
_BESIDE_A_NUMBER = re.compile(r"(?<=[\d%,±]) (?=[-+±(\[\d])")


def setup() -> None:
    """Apply the book's figure style, and keep the chapter quick beside other programs."""
    style.use()
    share_cores()


def results(folder: str | os.PathLike[str] | None, study: str) -> Path:
    """The reader's ``folder`` of records or, if it is None, the enclosing book's ``study``.

    Args:
        folder: A folder of runs, or one with a subfolder for each study.
        study: The name of a sweep file, without ``.yml``.
    """
    if folder is None:
        return (enclosing_book() or packaged_book()) / "book" / "results" / study
    path = Path(folder).expanduser()
    return path / study if (path / study).is_dir() else path


def say(text: str) -> None:
    """Show Markdown prose, so that its numbers can come from code.

    Args:
        text: Markdown, with maths between dollar signs. Its common indent is removed.
    """
    display(Markdown(inspect.cleandoc(text)))


def sci(value: float, digits: int = 2) -> str:
    """A number as inline maths, in scientific notation.

    Args:
        value: Any number.
        digits: Significant digits.

    Example:
        >>> chapter.sci(0.00123).endswith("10^{-3}$")
        True
    """
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return rf"${mantissa}\times10^{{{int(exponent)}}}$"


def figure(fig: Figure, *, caption: str, alt: str) -> None:
    """Show a figure with its caption, and alt text for those who cannot see it.

    Args:
        fig: A matplotlib figure. Phones get a copy with its panels stacked.
        caption: What it shows, in Markdown.
        alt: What it looks like, in plain text.
    """
    if fig.canvas.manager is not None:
        from matplotlib import pyplot

        pyplot.close(fig)  # Or the notebook would show it a second time.
    small = narrowed(fig)
    width, encoded = round(100 * fig.get_figwidth()), _png(fig, dpi=150)
    legible = round(_LEGIBLE * 100 * (small or fig).get_figwidth())
    # The book's renderer drops the alt text of a plain image, but keeps HTML as it is.
    tag = (
        f'<img alt="{html.escape(" ".join(alt.split()))}" width="{width}" '
        f'style="--legible-width: {legible}px" src="data:image/png;base64,{encoded}">'
    )
    if small:
        kind = "stacked" if len(small.axes) > 1 else "single"
        tag = (
            f'<picture class="{kind}"><source media="(max-width: {_PHONE}px)" '
            f'width="{round(110 * small.get_figwidth())}" '
            f'srcset="data:image/png;base64,{_png(small, dpi=180)}">{tag}</picture>'
        )
    display({"text/html": tag, "image/png": encoded}, raw=True)
    say(f"**Figure.** {' '.join(caption.split())}")


def table(frame: pd.DataFrame, *, caption: str, formats: Mapping[str, str] | None = None) -> None:
    """Show a table, whose cells may hold Markdown and maths, without its unnamed index.

    ``formats`` maps a column to a format specification, or to ``"sci"``.

    Args:
        frame: The rows to show.
        caption: What it shows, in Markdown.
        formats: Such as ``{"risk": ".1f"}``.
    """
    if any(frame.index.names):
        frame = frame.reset_index()
    specs = [(formats or {}).get(column) for column in frame.columns]
    rule = ["--:" if pd.api.types.is_numeric_dtype(kind) else ":--" for kind in frame.dtypes]
    rows = [[_cell(column, None) for column in frame.columns], rule]
    rows += [list(map(_cell, row, specs)) for row in frame.itertuples(index=False)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    say(f"**Table.** {' '.join(caption.split())}\n\n{lines}")


def _png(fig: Figure, dpi: int) -> str:
    png = io.BytesIO()
    fig.savefig(png, format="png", dpi=dpi)
    return base64.b64encode(png.getvalue()).decode()


def _cell(value: object, spec: str | None) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if spec == "sci":
        return sci(float(value))  # type: ignore[arg-type]
    text = format(value, spec or (".4g" if isinstance(value, float) else ""))
    text = " ".join(text.split()).replace("|", r"\|")
    return _BESIDE_A_NUMBER.sub("\N{NO-BREAK SPACE}", text) if "$" not in text else text
