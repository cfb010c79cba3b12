"""Ranking measures over a grid of networks: choose on one seed, report on the others."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xlc_helpers._checks import require_choice, require_int, unknown
from xlc_helpers._statistics import bootstrap_interval
from xlc_helpers.measures.criteria import conditional_information, sign_errors
from xlc_helpers.measures.kendall import Comparisons, all_pairs, by_axis, concordance
from xlc_helpers.measures.names import OWN, RIVALS, VARIANTS

AXES = ("depth", "width", "lr", "batch_size", "weight_decay")
SCORES = ("granulated", "kendall")
BASELINE = "weight_correlation"
RESAMPLES, _NOISE_DRAWS = 2000, 20
# Below this, a measure of noise can order every pair rightly, and so can every resample.
LEAST_CELLS = 10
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
    columns: Sequence[str] | None = None,
    baseline: str | None = None,
    test_size: int | None = None,
) -> pd.DataFrame:
    """Rank the measures in a table of networks as predictors of ``outcome``, the best first.

    The networks of the lowest ``seed`` choose each measure's ``variant`` and ``sign``, by the
    score ``chosen_on``. Those of the other seeds give its ``score``, which is Kendall's tau or its
    granulated form over ``axes``, and its ``lead`` over the baseline. Each has a 95% bootstrap
    interval over the grid's cells, from ``*_low`` to ``*_high``. With fewer than ten cells there
    is a warning and no interval. With one seed nothing is chosen, so a score may be negative, and
    the order is by its size. Rows whose ``reached`` is false are left out.

    ``sign_error`` and ``worst_sign_error`` are Dziugaite et al.'s, and ``cmi`` is the conditional
    mutual information of the PGDL competition. ``cmi_chance`` is what noise scores on this grid.
    The manual's page on measures defines them. Two yardsticks are ranked too, where the table has
    them: ``first_seed``, the same cell's outcome on the lowest seed, and ``train_loss``.

    Args:
        runs: A row for each network, with its ``seed``, settings, outcome and measures.
        outcome: The column to predict.
        score: ``"granulated"`` or ``"kendall"``.
        axes: The columns that hold the grid's settings. With the seed, they identify a network.
        seed: Fixes the bootstrap.
        columns: The measures to rank. By default, xlc's and those that begin with ``own_``.
        baseline: The measure from which leads are taken. By default, weight correlation if ranked.
        test_size: The number of test examples. If given, sign errors discount pairs whose
            outcomes, which must be in points, differ by no more than sampling noise.

    Example:
        >>> grid = runs.load(chapter.results(None, "measures"), kind="measures")
        >>> ranked = measures.rank(grid, outcome="gap").set_index("measure")
        >>> float(ranked.lead["weight_correlation"])  # Leads are measured from it.
        0.0
    """
    require_choice("score", score, SCORES)
    require_int("seed", seed, 0)
    if test_size is not None:
        require_int("test_size", test_size, 1)
    _check_table(runs, outcome, axes)
    measures = _measures(runs, outcome, columns)
    seeds = _seeds(runs, outcome, axes, [name for each in measures.values() for name in each])
    first, later = (seeds[0], seeds[1:]) if len(seeds) > 1 else (None, seeds)
    measures |= {name: (name,) for name in REFERENCES if name in later[0] and name != outcome}
    if baseline is not None:
        require_choice("baseline", baseline, measures)

    def comparisons(networks: pd.DataFrame) -> list[Comparisons]:
        if score == "kendall":
            return [all_pairs(len(networks))]
        return list(by_axis(networks[list(axes)]).values())

    pooled = pd.concat(later, ignore_index=True)
    grid, reporting = pooled[list(axes)], [comparisons(each) for each in later]
    # A cell's networks are alike, so they are resampled together.
    cells = pooled.groupby(list(axes), dropna=False, sort=False).ngroup().to_numpy()
    places = np.split(cells, np.cumsum([len(each) for each in later])[:-1])
    n, random = cells.max() + 1, np.random.default_rng(seed)
    copies = np.vstack([np.ones(n), random.multinomial(n, np.full(n, 1 / n), RESAMPLES)])
    choosing = [] if first is None else comparisons(first)
    rows, draws, criteria, few = [], {}, [], []
    for name, variants in measures.items():
        row: dict[str, Any] = {"measure": name, **_choose(first, variants, outcome, choosing)}
        if name == "first_seed":
            row["chosen_on"] = np.nan
        by_seed, compared = [], set()
        for networks, parts, place in zip(later, reporting, places, strict=True):
            x, y = _columns(networks, row["variant"], outcome)
            by_seed.append(row["sign"] * concordance(x, y, parts, copies[:, place]))
            known = ~(np.isnan(x) | np.isnan(y))
            for i, j, _ in parts:
                compared |= {*place[i[known[i] & known[j]]], *place[j[known[i] & known[j]]]}
        draws[name] = pd.DataFrame(np.array(by_seed)).mean().to_numpy(copy=True)
        if 0 < len(compared) < LEAST_CELLS:
            draws[name][1:] = np.nan
            few.append((name, len(compared)))
        x, y = _columns(pooled, row["variant"], outcome)
        rows.append(row)
        criteria.append(_criteria(row["sign"] * x, y, grid, test_size))
    if few:
        which = "" if len(few) == len(rows) else f" for {', '.join(str(name) for name, _ in few)}"
        warnings.warn(
            f"Too few networks{which}: scores rest on at most {max(count for _, count in few)} "
            f"cells of the grid, and an interval needs {LEAST_CELLS}. None is given, and the order "
            "may well be chance.",
            stacklevel=2,
        )
    base = draws.get(BASELINE if baseline is None else baseline, np.nan)
    noise = random.random((_NOISE_DRAWS, len(pooled)))
    chance = np.mean([conditional_information(each, y, grid) for each in noise])
    for row, found, more in zip(rows, draws.values(), criteria, strict=True):
        row |= _interval("score", found) | _interval("lead", found - base)
        row |= more | {"cmi_chance": chance}
    size = abs if first is None else None
    return pd.DataFrame(rows).sort_values("score", ascending=False, ignore_index=True, key=size)


def split_seeds(
    runs: pd.DataFrame, outcome: str, axes: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two seeds' networks that reached the loss, one row a cell, with ``first_seed`` added."""
    _check_table(runs, outcome, axes)
    seeds = _seeds(runs, outcome, axes, ())
    if len(seeds) != 2:
        raise ValueError(f"This needs exactly two seeds, not {len(seeds)}. Select two.")
    return seeds[0], seeds[1]


def networks_of(
    runs: pd.DataFrame, outcome: str, axes: Sequence[str], columns: Sequence[str] = ()
) -> pd.DataFrame:
    """One row for each cell and seed, with the reader's measures from all its records."""
    cells = runs.groupby(["seed", *axes], dropna=False, as_index=False, observed=True)
    own = [name for name in runs if str(name).startswith(OWN) or name in columns]
    own = [name for name in own if name not in (outcome, "seed", *axes)]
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


def _check_table(runs: pd.DataFrame, outcome: str, axes: Sequence[str]) -> None:
    if not isinstance(runs, pd.DataFrame):
        raise ValueError("runs must be a DataFrame with a row for each network.")
    if isinstance(axes, str) or not len(axes):
        raise TypeError(f"axes must be a list of settings, such as {list(AXES[:2])}.")
    if runs.columns.has_duplicates:
        raise ValueError(f"runs has two columns {runs.columns[runs.columns.duplicated()][0]!r}.")
    if "seed" not in runs or runs["seed"].isna().any():
        raise ValueError("Every row needs a seed. If there is only one, use runs.assign(seed=0).")
    if missing := [name for name in axes if name not in runs]:
        raise ValueError(
            f"axes must name your grid's settings. {unknown('column', missing[0], map(str, runs))}"
        )
    _require_numbers(runs, outcome)
    if len({"seed", outcome, *axes}) < len(axes) + 2:
        raise ValueError("axes must name each setting once, and neither the seed nor the outcome.")


def _require_numbers(runs: pd.DataFrame, name: str) -> None:
    if name not in runs:
        raise ValueError(unknown("column", name, map(str, runs)))
    try:
        _numbers(runs, name)
    except (ValueError, TypeError) as error:
        raise ValueError(f"The column {name!r} must hold numbers: {error}.") from error


def _measures(
    runs: pd.DataFrame, outcome: str, columns: Sequence[str] | None
) -> dict[str, tuple[str, ...]]:
    """Each measure to rank, with the columns that hold its variants."""
    ours = {
        name: present
        for name, variants in (VARIANTS | RIVALS).items()
        if (present := tuple(each for each in variants if each in runs and each != outcome))
    }
    if columns is None:
        found = ours | {name: (name,) for name in runs if str(name).startswith(OWN)}
    elif isinstance(columns, str):
        raise TypeError(f"columns must be a list of names; write [{columns!r}].")
    else:
        found = {name: (name,) if name in runs else ours.get(name, (name,)) for name in columns}
    if not found:
        raise ValueError("There is no measure to rank. Name the table's measures in columns=.")
    for variants in found.values():
        for name in variants:
            _require_numbers(runs, name)
    return found


def _seeds(
    runs: pd.DataFrame, outcome: str, axes: Sequence[str], columns: Sequence[str]
) -> list[pd.DataFrame]:
    kept = runs[runs["reached"].eq(True)] if "reached" in runs else runs
    # A network that was measured again, with a function of the reader's, has several records.
    # Ours are then repeated, to within rounding, so only other columns must agree.
    ours = {name for variants in (VARIANTS | RIVALS).values() for name in variants}
    networks = networks_of(kept, outcome, axes, [name for name in columns if name not in ours])
    seeds = [each.reset_index(drop=True) for _, each in networks.groupby("seed", observed=True)]
    if not seeds or min(map(len, seeds)) < 2:
        raise ValueError(
            "Ranking needs two or more networks of each seed that reached the training loss. "
            f"Their counts are {networks['seed'].value_counts().to_dict()}. Number the repeats of "
            "every cell alike, as seeds 0, 1 and so on; or train for more epochs."
        )
    if len(seeds) == 1:
        return seeds
    earlier = seeds[0][[*axes, outcome]].rename(columns={outcome: "first_seed"})
    return [each.merge(earlier, how="left", on=list(axes)) for each in seeds]


def _choose(
    first: pd.DataFrame | None, variants: Sequence[str], outcome: str, parts: list[Comparisons]
) -> dict[str, Any]:
    if first is None:
        return {"variant": variants[0], "sign": 1, "chosen_on": np.nan}
    tried = [concordance(*_columns(first, each, outcome), parts)[0] for each in variants]
    best = int(np.argmax(np.nan_to_num(np.abs(tried), nan=-1)))
    sign = -1 if tried[best] < 0 else 1
    return {"variant": variants[best], "sign": sign, "chosen_on": abs(tried[best])}


def _criteria(
    x: np.ndarray, y: np.ndarray, grid: pd.DataFrame, test_size: int | None
) -> dict[str, float]:
    mean, worst = sign_errors(x, y, grid, test_size)
    cmi = conditional_information(x, y, grid)
    return {"sign_error": mean, "worst_sign_error": worst, "cmi": cmi}


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    return pd.to_numeric(frame[name]).to_numpy(float, na_value=np.nan)


def _columns(frame: pd.DataFrame, measure: str, outcome: str) -> tuple[np.ndarray, np.ndarray]:
    return _numbers(frame, measure), _numbers(frame, outcome)


def _interval(name: str, values: np.ndarray) -> dict[str, float]:
    low, high = bootstrap_interval(pd.Series(values[1:]))
    return {name: values[0], f"{name}_low": low, f"{name}_high": high}
