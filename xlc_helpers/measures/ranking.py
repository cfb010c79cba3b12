"""Ranking measures over a grid of networks: choose on one seed, report on another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from xlc_helpers._checks import require_choice, require_int
from xlc_helpers._statistics import bootstrap_interval
from xlc_helpers.measures.kendall import all_pairs, by_axis, concordance
from xlc_helpers.measures.names import OWN, VARIANTS

AXES = ("depth", "width", "lr", "batch_size", "weight_decay")
SCORES = ("granulated", "kendall")
BASELINE = "weight_correlation"
RESAMPLES = 2000
# Yardsticks that are ranked beside the measures: the same cell's outcome on the first seed, and
# the loss at which training stopped.
REFERENCES = ("first_seed", "train_loss")


def rank(
    runs: pd.DataFrame,
    *,
    outcome: str = "gap",
    score: str = "granulated",
    axes: Sequence[str] = AXES,
    seed: int = 0,
) -> pd.DataFrame:
    """Rank the measures in ``runs.load(folder, kind="measures")`` as predictors of ``outcome``.

    The runs must have two seeds. Those that missed the training loss are left out. The lower
    seed chooses each measure's ``variant`` and ``sign``, by the score ``chosen_on``. The higher
    gives its ``score``, which is Kendall's tau or its granulated form over ``axes``, and its
    ``lead`` over weight correlation. Each has a 95% bootstrap interval over networks, from
    ``*_low`` to ``*_high``, and ``seed`` fixes the resampling. Columns that begin with ``own_``
    are ranked too, as are two yardsticks: ``first_seed``, the same cell's outcome on the lower
    seed, and ``train_loss``.

    Args:
        runs: A row for each network.
        outcome: The column to predict.
        score: ``"granulated"`` or ``"kendall"``.
        axes: The columns that hold the grid's settings.
        seed: Fixes the bootstrap.

    Example:
        >>> grid = runs.load(chapter.results(None, "measures"), kind="measures")
        >>> ranked = measures.rank(grid, outcome="gap").set_index("measure")
        >>> float(ranked.lead["weight_correlation"])  # Leads are measured from it.
        0.0
    """
    require_choice("score", score, SCORES)
    require_int("seed", seed, 0)
    first, second = split_seeds(runs, outcome, axes)
    choosing, reporting = (
        list(by_axis(each[list(axes)]).values())
        if score == "granulated"
        else [all_pairs(len(each))]
        for each in (first, second)
    )
    n = len(second)
    resampled = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    copies = np.vstack([np.ones(n), resampled])
    own = [name for name in second if name.startswith(OWN)]
    rows, draws = [], {}
    for name, variants in (VARIANTS | {name: (name,) for name in (*own, *REFERENCES)}).items():
        tried = [concordance(*_columns(first, each, outcome), choosing)[0] for each in variants]
        best = int(np.argmax(np.nan_to_num(np.abs(tried), nan=-1)))
        sign = -1 if tried[best] < 0 else 1
        draws[name] = sign * concordance(
            *_columns(second, variants[best], outcome), reporting, copies
        )
        rows.append(
            {"measure": name, "variant": variants[best], "sign": sign}
            | {"chosen_on": np.nan if name == "first_seed" else abs(tried[best])}
        )
    for row, found in zip(rows, draws.values(), strict=True):
        row |= _interval("score", found) | _interval("lead", found - draws[BASELINE])
    return pd.DataFrame(rows).sort_values("score", ascending=False, ignore_index=True)


def split_seeds(
    runs: pd.DataFrame, outcome: str, axes: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each seed's networks that reached the loss, one row a cell, with ``first_seed`` added."""
    if not isinstance(runs, pd.DataFrame) or "reached" not in runs:
        raise ValueError("runs must be the table that runs.load gives for a sweep of measures.")
    if isinstance(axes, str) or not axes:
        raise TypeError(f"axes must be a list of settings, such as {list(AXES[:2])}.")
    for name in (outcome, *axes):
        require_choice("column", name, runs.columns)
    # A network that was measured again, with a function of the reader's, has several records.
    networks = networks_of(runs[runs.reached.eq(True)], outcome, axes)
    seeds = [each.reset_index(drop=True) for _, each in networks.groupby("seed")]
    if len(seeds) != 2 or min(map(len, seeds)) < 2:
        raise ValueError(
            "Ranking needs exactly two seeds, each with two or more networks that reached the "
            f"training loss. Their counts are {networks.seed.value_counts().to_dict()}. Train "
            "for more epochs, or select two seeds."
        )
    earlier = seeds[0][[*axes, outcome]].rename(columns={outcome: "first_seed"})
    first, second = (each.merge(earlier, how="left", on=list(axes)) for each in seeds)
    return first, second


def networks_of(runs: pd.DataFrame, outcome: str, axes: Sequence[str]) -> pd.DataFrame:
    """One row for each cell and seed, with the reader's measures from all its records."""
    cells = runs.groupby(["seed", *axes], dropna=False, as_index=False)
    own = [name for name in runs if name.startswith(OWN)]
    counts = cells[[outcome, *own]].nunique()
    if (counts[outcome] > 1).any():
        raise ValueError(
            f"Runs that share a seed and {', '.join(axes)} differ in {outcome}, so another "
            "setting varies. Add it to axes, or select the runs of one sweep."
        )
    if edited := [name for name in own if (counts[name] > 1).any()]:
        raise ValueError(
            f"One network has several values of {edited[0]}, as when its function is edited "
            "between sweeps. Rename the function, or delete the older records."
        )
    return cells.first()


def _columns(frame: pd.DataFrame, measure: str, outcome: str) -> tuple[np.ndarray, np.ndarray]:
    return frame[measure].to_numpy(float), frame[outcome].to_numpy(float)


def _interval(name: str, values: np.ndarray) -> dict[str, float]:
    low, high = bootstrap_interval(pd.Series(values[1:]))
    return {name: values[0], f"{name}_low": low, f"{name}_high": high}
