"""Figures of feature marginals and copulas, from the tables of a features run."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xlc_helpers.plots import style

NAMES = {
    "amh": "AMH",
    "legendre": "DCF-Copula, Legendre",
    "fourier": "DCF-Copula, Fourier",
    "legendre_total": "DCF-Copula, by total degree",
    "legendre_program": "DCF-Copula, authors' terms and floor",
    "legendre_tuned": "DCF-Copula, tuned",
    "histogram_program": "The authors' histogram",
    "histogram_tuned": "Histogram, tuned",
    "vine_tuned": "Vine, tuned",
    "log_series": "Log series",
    "vine": "Vine",
    "data": "Test data",
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "vgg19": "VGG-19",
    "vgg19_quarter": "VGG-19 stand-in",
    "small_cnn": "Small CNN",
    "mlp": "MLP",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "cifar100-subset": "CIFAR-100 subset",
    "mnist": "MNIST",
    "imagenette-subset": "Imagenette subset",
}
FAMILIES = ("uniform", "gaussian", "exponential", "gamma", "weibull")
_COLOURS = {
    "log_series": style.BLUE,
    "legendre": style.RED,
    "fourier": style.ORANGE,
    "gaussian": style.GREEN,
    "histogram": style.PINK,
    "vine": style.BLACK,
    "legendre_total": style.OLIVE,
    "legendre_program": style.OLIVE,
    "histogram_program": style.PINK,
    "uniform": style.GREY,
    "exponential": style.ORANGE,
    "gamma": style.RED,
    "weibull": style.BLUE,
}
_TAP = "Tap (layer read), from input to output"
_GAIN = "Gain over independence (nats)"
_RANKS = "Rank of the first feature", "Rank of the second"


def name(key: str) -> str:
    """The printed name of a method, a network or a data set."""
    key = PurePath(key).name.removesuffix(".npz")
    return NAMES.get(key, key[:1].upper() + key[1:])


def labelled(table: pd.DataFrame) -> pd.DataFrame:
    """Add the printed ``network``, ``data`` and ``run`` to a table from ``runs.load_table``."""
    table = table.assign(network=table["arch"].map(name), data=table["dataset"].map(name))
    run = table["network"] + ", " + table["data"]
    # Runs that differ in anything else must not be drawn as one.
    twins = table.groupby(run)["id"].transform("nunique") > 1
    table["run"] = run.where(~twins, run + " " + table["id"].str[:4])
    return table.sort_values("run", kind="stable", ignore_index=True)


def bases(y: np.ndarray, values: Mapping[str, np.ndarray]) -> Figure:
    """The appendix's Fig. 1. Each entry of ``values`` has a column for each function."""
    fig, axes = _panels(list(values), 2, "Scaled rank $y$", r"Basis function $\phi_t(y)$", 2.6)
    for ax, columns in zip(axes, values.values(), strict=True):
        for degree, column in enumerate(columns.T):
            ax.plot(y, column, label=f"Degree {degree}")
    return _legend(fig, axes, 6)


def slices(curves: pd.DataFrame, xlabel: str) -> Figure:
    """Densities along one line of the unit square: a column each, against the index."""
    fig, ax = style.subplots(height=3.2)
    for (label, values), dashes in zip(curves.items(), cycle(("-", "--", "-.", ":"))):
        ax.plot(curves.index, values, dashes, label=label)
    top = ax.get_ylim()[1]
    bottom = min(ax.get_ylim()[0], -top / 10)
    ax.axhspan(bottom, 0, color="0.9", zorder=0, label="Negative, so no density")
    ax.set(xlabel=xlabel, ylabel="Density (1 is independence)", xlim=(0, 1), ylim=(bottom, top))
    return _legend(fig, [ax], 3)


def kept_terms(n_terms: int) -> Figure:
    """The terms of Eq. 7 for two features, and those whose total degree is below ``n_terms``."""
    fig, ax = style.subplots(height=3.4)
    fig.set_figwidth(3.6)
    first, second = np.indices((n_terms, n_terms))
    kept = first + second < n_terms
    ax.scatter(first[kept], second[kept], color=style.BLUE, label="Kept")
    ax.scatter(first[~kept], second[~kept], color="none", edgecolor=style.GREY, label="Dropped")
    ax.set(xlabel="Degree in the first feature", ylabel="Degree in the second", aspect="equal")
    ax.grid(False)
    return _legend(fig, [ax], 2)


def penalties(gains: pd.DataFrame, tuned: float) -> Figure:
    """Each column's gain against the penalty in the index, beside a self-tuned fit's gain."""
    fig, ax = style.subplots(height=3.2)
    for (label, values), marker in zip(gains.items(), style.MARKERS, strict=False):
        ax.semilogx(gains.index, values, marker=marker, label=label)
    ax.axhline(tuned, color=style.GREY, linestyle="--", label="The library, on test images")
    ax.set(xlabel=r"Penalty $\lambda$, from weak to strong", ylabel=_GAIN)
    return _legend(fig, [ax], 3)


def family_fit(table: pd.DataFrame) -> Figure:
    """The appendix's Fig. 2, from the table ``marginals``: a panel for each run."""
    fig, axes = _by_run(table, "family", "kl", "Misfit to test data: mean KL (nats)")
    axes[0].set_yscale("log")
    if (table["kl"] > 0).any():
        axes[0].set_ylim(table["kl"].min() / 2, table["kl"].max() * 2)
    return fig


def gains(table: pd.DataFrame, *, ylabel: str = _GAIN) -> Figure:
    """Each method's ``gain`` by tap, from the table ``copulas``: a panel for each run."""
    fig, axes = _by_run(table, "method", "gain", ylabel)
    for ax in axes:
        ax.axhline(0, color=style.GREY, linewidth=0.8)
    _symlog(axes[0], 0.1)
    return fig


def histograms(table: pd.DataFrame) -> Figure:
    """The appendix's Fig. 3, from the table ``histograms``: a row a run, and a column a tap."""
    runs, taps = table["run"].unique(), sorted(table["tap"].unique())
    height = 1.0 + 1.5 * len(runs)
    fig, grid = style.subplots(len(runs), len(taps), height=height, sharey=True, squeeze=False)
    for row, run in zip(grid, runs, strict=True):
        row[0].set_ylabel(run.replace(", ", "\n"))
        for ax, tap in zip(row, taps, strict=True):
            bins = table[(table["run"] == run) & (table["tap"] == tap)]
            if bins.empty:
                ax.set_axis_off()
                continue
            edges = np.append(bins["left"], bins["right"].iloc[-1])
            ax.stairs(bins["test"], edges, fill=True, color="0.8", label="Test data")
            for family in FAMILIES:
                line = {"color": _COLOURS[family], "linewidth": 1.1, "label": name(family)}
                ax.plot((edges[1:] + edges[:-1]) / 2, bins[family], **line)
            ax.set(yscale="log", ylim=(2e-4, 1))
            ax.set_title(f"Tap {tap}, filter {bins['filter'].iloc[0]}", fontsize=8.5)
    fig.supxlabel("Activation", fontsize=9.5)
    fig.supylabel("Share of positive values", fontsize=9.5)
    return _legend(fig, list(grid.flat), 6)


def tails(table: pd.DataFrame) -> Figure:
    """The appendix's Fig. 4, from the table ``tails``: a panel a network, and a line a run."""
    networks, sets = table["network"].unique(), list(table["data"].unique())
    fig, axes = _panels(networks, 3, _TAP, r"Tail parameter $\theta$ (higher is heavier)", 2.8)
    # Records store an infinite estimate as missing. Such an interval runs off the top.
    top = 1.3 * max(1, table["tail"].max())
    table = table.assign(high=table["high"].fillna(10 * top))
    for ax, network in zip(axes, networks, strict=True):
        for _, rows in table[table["network"] == network].groupby("run"):
            index = sets.index(data := rows["data"].iloc[0])
            line = _band(ax, rows, "tap", "tail", index, label=data)
            ax.plot(rows["tap"], rows["tail_gaussian"], ":", color=line.get_color(), linewidth=1)
        ax.plot([], [], ":", color=style.GREY, label="Rectified Gaussian")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    bottom = np.nanmin([0.3, table["tail"].min(), table["tail_gaussian"].min()]) / 1.3
    axes[0].set_yscale("log", base=2)
    axes[0].set_ylim(bottom, top)
    axes[0].yaxis.set_major_formatter("{x:g}")
    return _legend(fig, axes, 5)


def noise(table: pd.DataFrame, *, columns: int = 4) -> Figure:
    """Gain against ``n``, a line for each ``curve`` and a panel for each ``tap``."""
    taps, curves = sorted(table["tap"].unique()), list(table["curve"].unique())
    labels = "Training samples $n$", _GAIN
    fig, axes = _panels([f"Tap {tap}" for tap in taps], 3, *labels, 2.3)
    for ax, tap in zip(axes, taps, strict=True):
        for curve, rows in table[table["tap"] == tap].groupby("curve", sort=False):
            _band(ax, rows, "n", "gain", curves.index(curve), label=curve)
        ax.axhline(0, color=style.GREY, linewidth=0.8)
        ax.set_xscale("log")
        sizes = table.loc[table["tap"] == tap, "n"].unique()
        ax.set_xticks(sizes, [f"{n:,}" for n in sizes], fontsize=8, rotation=30)
        ax.minorticks_off()
    _symlog(axes[0], 0.1)
    return _legend(fig, axes, columns)


def streamed(table: pd.DataFrame) -> Figure:
    """``noise`` for one run's summaries of the table ``streamed``, in the Legendre basis."""
    shown = ["legendre", "legendre_program", "legendre_tuned", "histogram_tuned", "log_series"]
    rows = pd.concat(table[table["method"] == method].sort_values("n") for method in shown)
    labels = rows["method"].map(name).replace(name("legendre"), "DCF-Copula as printed")
    # Student's interval for two subsets would fill the panel.
    bands = {end: rows[end].where(rows["subsets"] > 2) for end in ("low", "high")}
    return noise(rows.assign(curve=labels, **bands), columns=3)


def bivariate(table: pd.DataFrame, *, columns: int = 4) -> Figure:
    """The appendix's Fig. 5, from the table ``bivariate``: a panel for each density."""
    keys = [key for key in table.columns if key not in ("tap", "u1", "u2")]
    rows, cells = math.ceil(len(keys) / columns), table["u1"].nunique()
    height = 0.5 + rows * (0.35 + 6.0 / columns)
    options = {"sharex": True, "sharey": True, "squeeze": False}
    fig, grid = style.subplots(rows, columns, height=height, **options)
    reach = float(np.clip(np.quantile(table[keys], 0.995), 2, 16))
    for ax, key in zip(grid.flat, keys, strict=False):
        values = table[key].to_numpy().reshape(cells, cells).T.clip(min=1e-9)
        norm = LogNorm(1 / reach, reach)
        image = ax.imshow(values, origin="lower", extent=(0, 1, 0, 1), norm=norm, cmap="RdBu_r")
        ax.set(title=name(key).replace("-Copula", ""), xticks=[0, 1], yticks=[0, 1])
        ax.grid(False)
    for ax in grid.flat[len(keys) :]:
        ax.set_axis_off()
    fig.supxlabel(_RANKS[0], fontsize=9.5)
    fig.supylabel(_RANKS[1], fontsize=9.5)
    ticks = [2.0**k for k in range(-4, 5) if 2 ** abs(k) <= reach]
    label = "Copula density (1 is independence)"
    bar = fig.colorbar(image, ax=grid, ticks=ticks, format="{x:g}", extend="both", label=label)
    bar.minorticks_off()
    return fig


def scatters(clouds: Mapping[str, np.ndarray]) -> Figure:
    """Points of the unit square, a panel for each entry."""
    fig, axes = _panels(list(clouds), 5, *_RANKS, min(2.3, 0.2 + 7 / len(clouds)))
    for ax, points in zip(axes, clouds.values(), strict=True):
        ax.scatter(points[:, 0], points[:, 1], s=2, alpha=0.5, linewidths=0)
        ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 1], yticks=[0, 1], aspect="equal")
    return fig


def _by_run(table: pd.DataFrame, line: str, value: str, ylabel: str) -> tuple[Figure, list[Axes]]:
    runs, keys = table["run"].unique(), list(table[line].unique())
    fig, axes = _panels(runs, 3, _TAP, ylabel, 2.1 if len(runs) > 3 else 2.8)
    for ax, run in zip(axes, runs, strict=True):
        for key, rows in table[table["run"] == run].groupby(line, sort=False):
            _band(ax, rows, "tap", value, keys.index(key), name(key), _COLOURS.get(key))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _legend(fig, axes, 5), axes


def _panels(
    titles: Sequence[str], most: int, xlabel: str, ylabel: str, height: float
) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(titles) == 4 and most < 4 else min(most, len(titles))
    rows = math.ceil(len(titles) / columns)
    fig, grid = style.subplots(
        rows, columns, height=0.6 + height * rows, sharey=True, squeeze=False
    )
    for ax, title in zip(grid.flat, titles, strict=False):
        ax.set_title(title, fontsize=9)
    for ax in grid.flat[len(titles) :]:
        ax.set_axis_off()
    fig.supxlabel(xlabel, fontsize=9.5)
    fig.supylabel(ylabel, fontsize=9.5)
    return fig, list(grid.flat[: len(titles)])


def _band(
    ax: Axes, rows: pd.DataFrame, x: str, y: str, index: int, label: str, colour: str | None = None
) -> Any:
    colour = colour or style.PALETTE[index % len(style.PALETTE)]
    marker = style.MARKERS[index % len(style.MARKERS)]
    ax.fill_between(rows[x], rows["low"], rows["high"], color=colour, alpha=style.BAND, linewidth=0)
    return ax.plot(rows[x], rows[y], color=colour, marker=marker, markersize=3.5, label=label)[0]


def _symlog(ax: Axes, linear: float) -> None:
    """Gains span hundredths of a nat to several nats, of either sign."""
    if max(map(abs, ax.get_ylim())) > 5 * linear:
        ax.set_yscale("symlog", linthresh=linear)
        ax.yaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))
        ax.autoscale(axis="y")


def _legend(fig: Figure, axes: Sequence[Axes], columns: int) -> Figure:
    entries: dict[str, Any] = {}
    for ax in axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    fig.legend(list(entries.values()), list(entries), loc="outside upper center", ncols=columns)
    return fig
