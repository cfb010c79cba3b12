"""Figures of one training run."""

import re

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xlc_helpers.plots import style


def pairs_in(history: pd.DataFrame) -> list[int]:
    """The numbers of the pairs of layers that a history has values for."""
    columns = history.dropna(axis=1, how="all").columns
    return [int(found[1]) for name in columns if (found := re.fullmatch(r"tau_(\d+)", name))]


def curves(history: pd.DataFrame) -> Figure:
    """Risks, losses and each pair's correlation against the epoch."""
    figure, (risks, losses, taus) = style.subplots(1, 3, height=3.2)
    for split, colour in (("train", style.BLUE), ("test", style.RED)):
        for suffix, label, dashes in (
            ("", "", "-"),
            ("_margin", ", margin", ":"),
            ("_robust", ", PGD", "--"),
        ):
            if (column := f"{split}{suffix}_risk") in history:
                risks.plot(
                    history.epoch, history[column], dashes, color=colour, label=split + label
                )
        losses.plot(history.epoch, history[f"{split}_loss"], color=colour, label=split)
    pairs = pairs_in(history)
    for k in pairs:
        (line,) = taus.plot(history.epoch, history[f"tau_{k}"], label=f"pair {k}")
        null_band(
            taus, history.epoch, history[f"null_sd_{k}"], line.get_color(), 0.3 / (1 + len(pairs))
        )
    risks.set(ylabel="Risk (points)", ylim=(-2, 102))
    losses.set(ylabel="Cross entropy (nats)")
    taus.set(ylabel=r"Correlation $\hat\tau$ (bands: chance)")
    taus.ticklabel_format(axis="y", scilimits=(-2, 2))
    for axes in (risks, losses, taus):
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if 0 < len(axes.lines) <= 8:
            axes.legend(fontsize=8, ncols=1 + len(axes.lines) // 7)
    return figure


def null_band(
    axes: Axes,
    epoch: pd.Series,
    sd: pd.Series,
    colour: object = style.GREY,
    alpha: float = style.BAND,
) -> None:
    axes.fill_between(epoch, -2 * sd, 2 * sd, color=colour, alpha=alpha, linewidth=0)
