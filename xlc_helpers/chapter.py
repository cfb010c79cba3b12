"""What a chapter needs to show computed prose, figures and tables, and to check an exercise.

Each is an ordinary cell output, so it reads the same in JupyterLab as in the rendered book.
"""

import base64
import html
import inspect
import io
import json
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Markdown, display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from xlc_helpers._files import enclosing_book, packaged_book
from xlc_helpers._threads import share_cores
from xlc_helpers.plots import style
from xlc_helpers.plots.narrow import narrowed
from xlc_helpers.records import RUN_LOG

__all__ = ["check", "figure", "results", "say", "sci", "setup", "skip", "slider", "table", "text"]

_LEGIBLE = 0.8  # The share of its width at which a figure's labels are ten pixels high.
_PHONE = 640  # Pixels. A narrower window cannot show a full-width figure legibly.
# The spaces inside "7.57 ± 0.71" or "0.29 [0.11, 0.46]", which must not end a line.
_BESIDE_A_NUMBER = re.compile(r"(?<=[\d%,±]) (?=[-+±(\[\d])")
# What could start markup. An underscore within a word cannot, nor can a bracket that ends no link.
_MARKUP = re.compile(r"[\\`*<>&|~$@^]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
_MATHS = re.compile(r"(\$[^\s$](?:[^$]*[^\s$])?\$(?!\d))")
# A handler in the tag needs no kernel and no library, so it runs wherever the output is shown.
_SLIDE = (
    "const [name, png] = JSON.parse(this.dataset.frames)[this.value], box = this.parentNode;"
    "box.querySelector('img').src = 'data:image/png;base64,' + png;"
    "box.querySelector('output').value = this.ariaValueText = name"
)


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


def text(name: object) -> str:
    """Markdown that shows ``name`` as it is, for a user's name in a caption or a sentence.

    Args:
        name: Such as the name of a layer, a class or a data set.

    Example:
        >>> chapter.text("fc_1 <b>")
        'fc_1 &#60;b&#62;'
    """

    def entity(found: re.Match[str]) -> str:
        code = f"&#{ord(found[0])};"
        # MathJax looks for its delimiters in the finished page, but not across elements.
        return f"<span>{code}</span>" if found[0] in "$\\" else code

    return _MARKUP.sub(entity, " ".join(str(name).split()))


def skip(what: str, sweep: str) -> None:
    """Say that a part of the chapter is left out, and which sweep makes the records that it needs.

    Args:
        what: The part, such as ``"the comparison under attack"``.
        sweep: The name of a sweep file in ``notebooks/configs``, without ``.yml``.
    """
    say(
        f"*Skipped: {' '.join(what.split()).rstrip('.')}.* These records lack the runs for it. "
        f"The sweep file `notebooks/configs/{sweep.removesuffix('.yml')}.yml` makes them."
    )


def check(answer: Any, expected: Any, *, rtol: float = 1e-3, atol: float = 1e-12) -> None:
    """Mark an exercise. A wrong answer raises ``AssertionError``, which does not give it away.

    Args:
        answer: The reader's value, or ``...`` while the exercise is not attempted.
        expected: A number, an array, a tensor, a sympy expression, or anything that ``==``
            compares. Integers must match exactly.
        rtol: The error allowed, as a share of ``expected``.
        atol: The error allowed besides.

    Example:
        >>> chapter.check(2**0.5, 1.414)
        Correct.
    """
    if answer is ...:
        print("Not attempted yet: put your code in place of the three dots.")
        return
    given, wanted = _array(answer), _array(expected)
    if given.shape != wanted.shape:
        raise AssertionError(f"The answer has shape {given.shape}, and should have {wanted.shape}.")
    if getattr(expected, "free_symbols", None):
        right = expected.equals(answer)
    elif wanted.dtype.kind in "fc" and given.dtype.kind in "iufc":
        right = np.allclose(given, wanted, rtol=rtol, atol=atol)
    else:
        right = np.array_equal(given, wanted)
    if not right:
        raise AssertionError(f"{answer!r} is not the answer. Try again, or open the solution.")
    print("Correct.")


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
    _release(fig)
    # No phone reads the notebooks that a sweep leaves, and the copy costs more than a small run.
    small = None if RUN_LOG in os.environ else narrowed(fig)
    width, encoded = round(100 * fig.get_figwidth()), _png(fig, dpi=150)
    legible = round(_LEGIBLE * 100 * (small or fig).get_figwidth())
    # The book's renderer drops the alt text of a plain image, but keeps HTML as it is.
    tag = (
        f'<img alt="{_attribute(alt)}" width="{width}" '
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


def slider(frames: Iterable[tuple[str, Figure]], *, caption: str, alt: str, start: int = 0) -> None:
    """Show a series of figures, with a slider to move through them.

    Args:
        frames: A label, such as ``"radius 0.5"``, and a figure for each position. One figure may
            be changed and yielded again. At about four inches wide, it also suits a phone.
        caption: What they show, in Markdown.
        alt: What they look like, in plain text.
        start: The frame that is shown first, and the only one in print.
    """
    drawn = []
    for label, fig in frames:
        _release(fig)
        drawn.append((label, _frame(fig)))
        fig.set_layout_engine("none")  # Or the axes would shift from frame to frame.
    label, encoded = html.escape(drawn[start][0]), drawn[start][1]
    width = round(110 * fig.get_figwidth())
    tag = (
        f'<div class="slider" style="max-width: {width}px; margin: auto; text-align: center">'
        f'<img alt="{_attribute(alt)}" width="{width}" src="data:image/png;base64,{encoded}"><br>'
        f'<input type="range" max="{len(drawn) - 1}" value="{start % len(drawn)}" '
        f'aria-label="Move through the figure" aria-valuetext="{label}" autocomplete="off" '
        f'style="width: 85%; height: 44px" data-frames="{_attribute(json.dumps(drawn))}" '
        # Or JupyterLab would take the arrow keys for itself.
        f'data-lm-suppress-shortcuts oninput="{_SLIDE}"><br><output>{label}</output></div>'
    )
    display({"text/html": tag, "image/png": encoded}, raw=True)
    say(f"**Figure.** {' '.join(caption.split())}")


def table(
    frame: pd.DataFrame,
    *,
    caption: str,
    formats: Mapping[str, str] | None = None,
    markdown: bool | Collection[str] = False,
) -> None:
    """Show a table, without its unnamed index.

    Cells are plain text, since they may hold a user's names. Headings may hold maths, unless the
    columns have a name, as those of a pivot do: such headings are data too.

    Args:
        frame: The rows to show.
        caption: What it shows, in Markdown.
        formats: A format specification, or ``"sci"``, by column. Such as ``{"risk": ".1f"}``.
        markdown: The columns, or levels of the index, that are Markdown with maths. True for all.
    """
    headings_are_data = any(frame.columns.names)
    if any(frame.index.names):
        frame = frame.reset_index()
    if isinstance(markdown, bool):
        markdown = list(frame) if markdown else []
    elif isinstance(markdown, str):
        markdown = [markdown]

    def heading(column: object) -> str:
        if column in markdown or headings_are_data:
            return _cell(column, None, column in markdown)
        pieces = _MATHS.split(_cell(column, None, True).replace(r"\|", "|"))
        return "".join(
            piece.replace("|", r"\|") if k % 2 else re.sub(r"\S+", lambda m: text(m[0]), piece)
            for k, piece in enumerate(pieces)
        )

    styles = [((formats or {}).get(column), column in markdown) for column in frame]
    rows = [
        [_cell(value, *style) for value, style in zip(row, styles, strict=True)]
        for row in frame.itertuples(index=False)
    ]
    sides = ["right" if pd.api.types.is_numeric_dtype(kind) else "left" for kind in frame.dtypes]
    lines = pd.DataFrame(rows, columns=list(map(heading, frame))).to_markdown(
        index=False, disable_numparse=bool(rows), colalign=sides if rows else None
    )
    say(f"**Table.** {' '.join(caption.split())}\n\n{re.sub(' +', ' ', lines)}")


def _array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        return np.asarray(value.detach().cpu())
    # An exact number of sympy's, such as 1/3, equals its float.
    return np.asarray(float(value) if getattr(value, "is_number", None) is True else value)


def _release(fig: Figure) -> None:
    """Take a figure from pyplot, or the notebook would show it a second time."""
    if fig.canvas.manager is not None:
        from matplotlib import pyplot

        pyplot.close(fig)


def _attribute(words: str) -> str:
    return html.escape(" ".join(words.split()))


def _png(fig: Figure, dpi: int) -> str:
    png = io.BytesIO()
    fig.savefig(png, format="png", dpi=dpi)
    return base64.b64encode(png.getvalue()).decode()


def _frame(fig: Figure) -> str:
    """A PNG drawn in one pass, where savefig takes two. Few colours make it 60% smaller."""
    fig.set_dpi(150)
    canvas, png = FigureCanvasAgg(fig), io.BytesIO()
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(48, Image.Quantize.MAXCOVERAGE).save(png, "png")
    return base64.b64encode(png.getvalue()).decode()


def _cell(value: object, spec: str | None, markdown: bool) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if spec == "sci":
        return sci(float(value))  # type: ignore[arg-type]
    shown = format(value, spec or (".4g" if isinstance(value, float) else ""))
    shown = " ".join(shown.split()).replace("|", r"\|") if markdown else text(shown)
    return shown if "$" in shown else _BESIDE_A_NUMBER.sub("\N{NO-BREAK SPACE}", shown)
