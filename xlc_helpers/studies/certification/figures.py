"""Figures of the chapter on certificates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xlc_helpers.plots import style


def bound_parts(split: pd.DataFrame) -> Figure:
    """Each depth's mean risk, KL and certificate, for the three covariances. Dots are seeds."""
    figure, (risks, nats) = style.subplots(1, 2, height=4.0)
    order = split.posterior.map(["diagonal", "layer", "full"].index)
    split = split.assign(row=4 * split.depth.rank(method="dense") + order)
    rows = split.groupby("row")
    labels = [f"depth {own.depth.iloc[0]}, {own.posterior.iloc[0]}" for _, own in rows]
    for axes, (part, whole), names, colours in (
        (
            risks,
            ("empirical_risk", "certified_risk"),
            ("training risk", "added by the bound"),
            (6, 5),
        ),
        (nats, ("mean_kl", "kl"), ("KL of the means", "KL of the covariance"), (0, 4)),
    ):
        first, total = rows[part].mean(), rows[whole].mean()
        axes.barh(first.index, first, color=style.PALETTE[colours[0]], label=names[0])
        rest = {"left": first, "color": style.PALETTE[colours[1]], "label": names[1]}
        axes.barh(first.index, total - first, **rest)
        axes.plot(split[whole], split.row, ".", color=style.BLACK, ms=3)
        axes.set_yticks(first.index, labels)
        axes.invert_yaxis()
        axes.grid(False, axis="y")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1))
    risks.set_xlabel("certificate (points)")
    nats.set_xlabel("KL (nats)")
    return figure


def radii(curve: pd.DataFrame, top: pd.Series) -> Figure:
    """The certificate and the test split's risks at each radius, and the best run's certificate."""
    figure, axes = style.subplots(height=3.4)
    lines = {
        "certificate": curve.certified_risk,
        "test examples not proved robust": curve.test_risk,
        "test error with no attack": curve.clean_test_risk.fillna(curve.test_risk),
    }
    for (label, values), marker in zip(lines.items(), style.MARKERS, strict=False):
        axes.plot(curve.eps, values, marker=marker, label=label)
    if top.id not in set(curve.id):
        label = "certificate of the best run"
        axes.plot(top.eps, top.certified_risk, "*", color=style.BLACK, ms=8, label=label)
    axes.set(xlabel="L2 radius of the attack", ylabel="error (points)", ylim=(0, None))
    axes.legend()
    return figure


def cross_blocks(corner: pd.DataFrame) -> Figure:
    """A corner of a learnt block between two layers, beside the paper's two forms of it."""
    learnt = corner.pivot(index=["into_unit", "input"], columns=["from_unit", "output"])[
        "correlation"
    ]
    into, out_of = (each.get_level_values(0).to_numpy() for each in (learnt.index, learnt.columns))
    top, same = float(learnt.abs().to_numpy().max()), into[:, None] == out_of
    shown = {"Learnt": learnt, "All-ones": top / 2 + 0 * same, "Unit-wise": top / 2 * same}
    figure, row = style.subplots(1, 3, height=3.1)
    for axes, (title, matrix) in zip(row, shown.items(), strict=True):
        image = axes.imshow(matrix, cmap="RdBu_r", vmin=-top, vmax=top)
        for axis, units in ((axes.yaxis, into), (axes.xaxis, out_of)):
            names = np.unique(units)
            axis.set_ticks([np.flatnonzero(units == k).mean() for k in names], names + 1)
        axes.set(title=title, xlabel="weights out of unit", ylabel="weights into unit")
        axes.grid(False)
    figure.colorbar(image, ax=row, label="correlation", shrink=0.8)
    return figure
