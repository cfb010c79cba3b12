"""A report's tables as people read them: with headers, and each column rounded alike."""

import csv
import math
import re
from collections.abc import Callable

import pandas as pd

from xlc_helpers.audit import radii
from xlc_helpers.audit.findings import rounded_up

Column = Callable[[pd.DataFrame], pd.Series]
WITH_DATA = ("risks", "robustness", "jacobian", "curvature", "features")
_FLOOR = 1e-4  # A permutation test cannot tell p-values below this apart.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# What pandas leaves as it is, and pdfLaTeX would misprint or refuse.
_SYMBOLS = {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
_SYMBOLS |= {"τ̂": r"$\hat\tau$", "θ": r"$\theta$", "×": r"$\times$", "→": r"$\to$"}
_SYMBOLS |= {"∞": r"$\infty$", "−": "$-$", "…": r"\dots{}"}


def _words(name: str, change: Callable[[str], str] = str) -> Column:
    return lambda t: t[name].map(lambda v: " ".join(change(v).split()), na_action="ignore")


def _number(name: str, spec: str | None = None, scale: float = 1) -> Column:
    """With no ``spec``, the decimals that give the column's middle value three digits."""

    def column(table: pd.DataFrame) -> pd.Series:
        values = scale * table[name].astype(float)
        middle = values.abs()[values.abs().between(0, math.inf, "neither")].median()
        decimals = 2 - math.floor(math.log10(middle)) if middle > 0 else 0
        chosen = spec or (f".{max(decimals, 0)}f" if abs(decimals) <= 7 else ".2e")
        texts = values.map(lambda v: format(v, f"z{chosen}"), na_action="ignore")
        return texts.map(lambda v: v.replace("-", "−").replace("inf", "∞"), na_action="ignore")

    return column


def _count(name: str) -> Column:
    return _number(name, ",.0f")


def _p_value(name: str) -> Column:
    def text(raw: float, p: float) -> str | None:
        if raw < _FLOOR or p < 0.001:
            return f"< {math.floor(1000 * p + 1) / 1000:.3f}"
        return None if math.isnan(p) else f"{p:.3f}"

    return lambda t: t[f"{name}_p"].astype(float).combine(t[f"{name}_p_holm"].astype(float), text)


def _interval(table: pd.DataFrame) -> pd.Series:
    return _number("low", ".1f")(table) + " to " + _number("high", ".1f")(table)


def _bound(table: pd.DataFrame) -> pd.Series:
    return table["bound"].astype(float).map(rounded_up, na_action="ignore")


def _measure(name: str) -> str:
    return name.replace("_", " ").replace("train", "training").replace("risk", "error").capitalize()


# For each table, its columns of words and then those of numbers.
COLUMNS: dict[str, tuple[dict[str, Column], dict[str, Column]]] = {
    "models": (
        {"Pairs from": _words("pairing")},
        {
            "Layers": _count("n_layers"),
            "Pairs": _count("n_pairs"),
            "Mean τ̂": _number("tau_mean"),
            "τ̂ significant": _count("tau_significant"),
            "Mean alignment": _number("alignment_mean", ".3f"),
            "Alignment significant": _count("alignment_significant"),
        },
    ),
    "risks": (
        {"Measure": _words("measure", _measure)},
        {
            "n": _count("n"),
            "Value (%)": _number("value", ".1f"),
            "95% interval": _interval,
            "Hold-out bound (%)": _bound,
        },
    ),
    "robustness": (
        {"Radius": lambda t: t["eps"].map(radii.text)},
        {
            "n": _count("n"),
            "Accuracy (%)": _number("accuracy", ".1f"),
            "95% interval": _interval,
            "Certified (%)": _number("certified", ".1f"),
            "Hold-out bound on the error (%)": _bound,
        },
    ),
    "jacobian": (
        {"Method": _words("method")},
        {
            "n": _count("n"),
            "Median norm": _number("median"),
            "Median lead": _number("lead"),
            "Mean norm": _number("mean"),
            "Its standard error": _number("standard_error"),
            "Largest norm": _number("largest"),
        },
    ),
    "curvature": (
        {},
        {
            "n": _count("n"),
            "Training examples": _count("n_train"),
            "Information (nats)": _number("layer_information"),
            "Curvature": _number("curvature_trace"),
        },
    ),
    "features": (
        {"Place": _words("layer"), "Best family": _words("marginal", str.capitalize)},
        {
            "n": _count("n"),
            "Units": _count("channels"),
            "Dead": _count("dead"),
            "Zero (%)": _number("zero_mass", ".1f", 100),
            "Negative (%)": _number("negative_mass", ".1f", 100),
            "Tail θ": _number("tail", ".2f"),
            "Dependence": _number("dependence", ".3f"),
        },
    ),
    "pairs": (
        {"Pair": lambda t: _words("layer")(t) + " → " + _words("next_layer")(t)},
        {
            "Units": _count("units"),
            "τ̂": _number("tau"),
            "τ̂: chance s.d.": _number("tau_sd"),
            "τ̂: p": _p_value("tau"),
            "Alignment": _number("alignment", ".3f"),
            "Alignment: chance s.d.": _number("alignment_sd", ".3f"),
            "Alignment: p": _p_value("alignment"),
        },
    ),
    "layers": (
        {"Layer": _words("layer"), "Shape (out, in, …)": _words("shape")},
        {
            "Weight correlation": _number("weight_correlation", ".3f"),
            "Correlation if random": _number("random_correlation", ".3f"),
            "Spectral norm": _number("spectral_norm"),
            "Norm if random": _number("random_norm"),
        },
    ),
    "left_out": ({"Name": _words("layer"), "Reason": _words("reason")}, {}),
    "notes": ({"Kind": _words("kind", str.capitalize), "Text": _words("text")}, {}),
}


def readable(name: str, table: pd.DataFrame, several: bool) -> tuple[pd.DataFrame, int]:
    """The table as text, and how many of its first columns hold words."""
    words, numbers = COLUMNS[name]
    words = {"Model": _words("model")} | words if several else words
    shown = pd.DataFrame(columns=list(words | numbers), index=table.index)
    for header, column in (words | numbers).items() if len(table) else ():
        try:
            shown[header] = column(table)
        except KeyError:  # No proof ran, or the record is older than this column.
            del shown[header]
    return shown.astype(object).fillna("–"), len(words)


def side_by_side(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each model, with its test error and its accuracy at each radius."""
    names = tables["models"]["model"]
    risks = tables["risks"].query("measure == 'test_risk'")
    wide = risks.set_index("model")["value"].to_frame("Test error (%)")
    if "robustness" in tables:
        curves = tables["robustness"].pivot(index="model", columns="eps", values="accuracy")
        wide = wide.join(curves.rename(columns=lambda eps: f"Accuracy (%) at {radii.text(eps)}"))
    return wide.reindex(names).rename_axis("Model").reset_index()


def as_latex(name: str, table: pd.DataFrame, several: bool) -> str:
    """A ``tabular`` that needs only the package booktabs."""
    shown, words = readable(name, table, several)
    kinds = ["l"] * words + ["r"] * (shown.shape[1] - words)
    if words == len(kinds):
        kinds[-1] = r"p{0.6\linewidth}"
    text = shown.to_latex(index=False, escape=True, column_format="".join(kinds))
    text = re.sub("|".join(map(re.escape, _SYMBOLS)) + "|-(?=-)", _symbol, text)
    # The line break before a row would read its first bracket or star as an option.
    return "% Needs \\usepackage{booktabs}.\n" + re.sub(r"(?m)^(?=[(\[*])", "{}", text)


def _symbol(found: re.Match[str]) -> str:
    return _SYMBOLS.get(found[0], "-{}")


def as_csv(table: pd.DataFrame) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe precedes it."""
    safe = table.map(lambda v: f"'{v}" if isinstance(v, str) and _FORMULA.match(v) else v)
    # Quoted, so that a semicolon or a tab in a name cannot start a cell of its own.
    return safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
