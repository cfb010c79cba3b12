"""Figures of Chapter 20."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xlc_helpers._statistics import Z
from xlc_helpers.plots import style

MAIN = ["tau", "layer_information", "curvature_trace"]
NAMES = {
    "tau": "Cross-layer correlation",
    "layer_information": "Information between layers",
    "curvature_trace": "Curvature",
    "alignment": "Alignment",
    "balanced_rv": "Balanced RV",
    "weight_correlation": "Weight correlation",
    "tail": "Tail parameter",
    "dependence": "Feature dependence",
    "log_spectral_norm": "Spectral norm",
    "log_path_norm": "Path norm",
    "distance_from_init": "Distance from initialisation",
    "jacobian_norm": "Jacobian norm",
    "power_law": "Power-law exponent",
    "margin": "Margin",
    "log_frobenius_norm": "Frobenius norm",
    "log_spectral_over_margin": "Spectral norm over margin",
    "log_frobenius_over_margin": "Frobenius norm over margin",
    "log_path_over_margin": "Path norm over margin",
    "log_spectral_bound": "Spectral bound",
    "sharpness": "Sharpness",
    "pac_bayes_norm": "PAC-Bayes KL, from zero",
    "pac_bayes_distance": "PAC-Bayes KL, from the start",
    "first_seed": "(Rerun on the first seed)",
    "train_loss": "(Final training loss)",
}


def calibration(p_values: pd.DataFrame) -> Figure:
    """The distribution function of each column's p-values, beside that of a valid test."""
    figure, axis = style.subplots(height=3)
    level = np.linspace(0, 1, 200)
    noise = Z * np.sqrt(level * (1 - level) / len(p_values))
    axis.fill_between(
        level, level - noise, level + noise, color=style.GREY, alpha=0.3, lw=0, label="A valid test"
    )
    for name, line in zip(p_values, ("-", "--", ":"), strict=False):
        values = np.sort(p_values[name])
        share = np.searchsorted(values, level, side="right") / len(values)
        axis.plot(level, share, line, label=name)
    axis.set(xlabel="Level of the test", ylabel="Share of networks rejected")
    axis.legend(loc="lower right")
    return figure


def ranking(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each outcome, from tables of ``measures.rank`` that are indexed by measure."""
    order = list(next(iter(tables.values())).index)
    height = 1.1 + 0.22 * len(order)
    lowest = min(0, *(t[["score", "score_low"]].min(axis=None) for t in tables.values())) - 0.05
    figure, axes = style.subplots(1, len(tables), height=height, sharey=True, squeeze=False)
    for axis, (outcome, table) in zip(axes[0], tables.items(), strict=True):
        shown, rows = table.reindex(order), np.arange(len(order))
        axis.axvline(0, color=style.BLACK, linewidth=0.8)
        colours = [style.RED if name in MAIN else style.BLUE for name in order]
        axis.hlines(rows, shown.score_low, shown.score_high, colors=colours, linewidth=1.2)
        axis.scatter(shown.score, rows, s=16, c=colours)
        axis.set(title=outcome, xlabel="Score (1 is perfect, 0 is chance)", xlim=(lowest, 1.02))
    labels = [NAMES.get(name, name.replace("$", r"\$")) for name in order]
    axes[0, 0].set_yticks(range(len(order)), labels)
    for name, label in zip(order, axes[0, 0].get_yticklabels(), strict=True):
        label.set_fontweight("bold" if name in MAIN else "normal")
    axes[0, 0].invert_yaxis()
    return figure
