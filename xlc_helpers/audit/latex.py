"""A report's table as a LaTeX tabular, which needs only the package booktabs."""

import math
import re
from typing import Any

import pandas as pd

from xlc_helpers.audit.findings import radius

# pandas' own escaping leaves <, >, |, ligatures, and a [ or * that starts a row and so joins \\.
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*`'"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"×": r"$\times$", "→": r"$\to$", "∞": r"$\infty$", "−": "$-$", "ε": r"$\epsilon$"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)
_PROSE = ("text", "reason", "preprocessing")
_POINTS = ("value", "accuracy", "low", "high")


def tabular(table: pd.DataFrame, several: bool) -> str:
    """Points keep one decimal, other numbers four digits. ``model`` stays only if ``several``."""
    table = table if several else table.drop(columns="model")
    if "eps" in table:
        table = table.assign(eps=table["eps"].map(radius))
    columns = "".join(
        r"p{0.5\linewidth}" if name in _PROSE else "r" if table[name].dtype.kind in "iuf" else "l"
        for name in table
    )
    head = [escape(name.replace("_", " ")) for name in table.columns]
    specs = [".1f" if name in _POINTS else ".4g" for name in table]
    body = [map(_cell, row, specs) for row in table.itertuples(index=False)]
    head_line, *lines = (" & ".join(row) + r" \\" for row in (head, *body))
    opening = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    closing = [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join([*opening, head_line, r"\midrule", *lines, *closing])


def escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_ESCAPES))


def _cell(value: Any, spec: str) -> str:
    if isinstance(value, str):
        # booktabs reads a parenthesis after a rule as an option.
        return ("{}" if value.lstrip().startswith("(") else "") + escape(value)
    if pd.isna(value):
        return "--"
    if math.isinf(value):
        return r"$\infty$" if value > 0 else r"$-\infty$"
    digits, _, power = (format(value, spec) if isinstance(value, float) else str(value)).partition(
        "e"
    )
    return rf"${digits} \times 10^{{{int(power)}}}$" if power else f"${digits}$"
