"""Ranking measures over a grid of networks: choose on one seed, report on the others."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xlc_helpers import _plugins
from xlc_helpers._checks import require_choice, require_int, unknown
from xlc_helpers._statistics import bootstrap_interval
from xlc_helpers.measures.criteria import Criteria
from xlc_helpers.measures.kendall import Comparisons, codes_of, group_ids, require_few_enough
from xlc_helpers.measures.names import OWN, VARIANTS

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
    within: Sequence[str] = (),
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
    the order is by its size. Rows whose ``reached`` is false are left out, and so are the values
    that a measure of your own gave before its code was edited.

    ``sign_error`` and ``worst_sign_error`` are Dziugaite et al.'s, and ``cmi`` is the conditional
    mutual information of the PGDL competition. ``cmi_chance`` is what noise scores on this grid.
    The manual's page on measures defines them. Two yardsticks are ranked too, where the table has
    them: ``first_seed``, the same cell's outcome on the lowest seed, and ``train_loss``.

    Args:
        runs: A row for each network, with its ``seed``, settings, outcome and measures.
            There may be up to 10,000 networks.
        outcome: The column to predict.
        score: ``"granulated"`` or ``"kendall"``.
        axes: The columns that hold the grid's settings. With the seed, they identify a network.
        within: Further settings, such as the data set, across which no networks are compared. Each
            of their values counts the same.
        seed: Fixes the bootstrap.
        columns: The measures to rank. By default, xlc's and those that begin with ``own_``.
        baseline: The measure from which leads are taken. By default, weight correlation if ranked.
        test_size: The number of test examples. If given, sign errors discount pairs whose
            outcomes, which must be in points, differ by no more than sampling noise.

    Example:
        >>> grid = pd.read_csv(chapter.results(None, "ranking") / "networks.csv")
        >>> axes = ["model", "limit", "label_noise", "augment", "init_scale"]
        >>> ranked = measures.rank(grid, axes=axes, within=["dataset"]).set_index("measure")
        >>> float(ranked.lead["weight_correlation"])  # Leads are measured from it.
        0.0
    """
    require_choice("score", score, SCORES)
    require_int("seed", seed, 0)
    if test_size is not None:
        require_int("test_size", test_size, 1)
    _check_table(runs, outcome, axes, within)
    measures, settings = _measures(runs, outcome, columns), [*axes, *within]
    first, later = _split(runs, outcome, settings, [n for each in measures.values() for n in each])
    measures |= {name: (name,) for name in REFERENCES if name in later and name != outcome}
    if baseline is not None:
        require_choice("baseline", baseline, measures)
    choosing, scoring = (
        Comparisons(
            codes_of(each[list(axes)]),
            group_ids(codes_of(each[["seed", *within]])),
            score == "granulated",
        )
        if len(each)
        else None
        for each in (first, later)
    )
    assert scoring is not None
    # A cell's networks are alike, so they are resampled together.
    codes, y = codes_of(later[settings]), _numbers(later, outcome)
    cells, random = group_ids(codes), np.random.default_rng(seed)
    n, criteria = cells.max() + 1, Criteria(y, codes, len(axes), test_size)
    counts = random.multinomial(n, np.full(n, 1 / n), RESAMPLES).astype(float)
    rows, draws, few = [], {}, {}
    for name, variants in measures.items():
        row = {"measure": name, **_choose(first, variants, outcome, choosing)}
        x = row["sign"] * _numbers(later, row["variant"])
        draws[name], used = scoring.scores(x, y, counts, cells)
        if 0 < (compared := len(set(cells[used]))) < LEAST_CELLS:
            draws[name][1:], few[name] = np.nan, compared
        rows.append((row, criteria.of(x)))
    if few:
        which = "" if len(few) == len(rows) else f" for {', '.join(map(str, few))}"
        warnings.warn(
            f"Too few networks{which}: scores rest on at most {max(few.values())} cells of the "
            f"grid, and an interval needs {LEAST_CELLS}. None is given, and the order may well be "
            "chance.",
            stacklevel=2,
        )
    base = draws.get(BASELINE if baseline is None else baseline, np.nan)
    # The larger the grid, the less one draw of noise differs from another.
    noise = random.random((np.clip(_NOISE_DRAWS * 250 // len(y), 3, _NOISE_DRAWS), len(y)))
    chance = {"cmi_chance": np.mean([criteria.cmi(each) for each in noise])}
    table = pd.DataFrame(
        row | _interval("score", found) | _interval("lead", found - base) | more | chance
        for (row, more), found in zip(rows, draws.values(), strict=True)
    )
    size = abs if choosing is None else None
    return table.sort_values("score", ascending=False, ignore_index=True, key=size, kind="stable")


def networks_of(
    runs: pd.DataFrame, outcome: str, axes: Sequence[str], columns: Sequence[str] = ()
) -> pd.DataFrame:
    """One row for each cell and seed. A network that was measured again has several records."""
    keys = ["seed", *axes]
    if "finished" in runs:
        runs = runs.sort_values("finished", ascending=False, kind="stable")
    runs = _without_stale_measures(runs.reset_index(drop=True))
    ids = group_ids(codes_of(runs[keys]))
    require_few_enough(ids.max(initial=-1) + 1)
    own = [name for name in runs if str(name).startswith(OWN) or name in columns]
    own = [name for name in own if name not in (outcome, *keys)]
    counts = runs[[outcome, *own]].groupby(ids).nunique()
    if (counts[outcome] > 1).any():
        raise ValueError(
            f"Runs that share a seed and {', '.join(axes)} differ in {outcome}, so another "
            "setting varies. Add it to axes, or select the runs of one sweep."
        )
    if twice := [name for name in own if (counts[name] > 1).any()]:
        raise ValueError(f"One network has several values of {twice[0]}. Keep the rows of one.")
    networks = runs.groupby(ids).first()
    # In the settings' order, so that the bootstrap does not depend on the order of the rows.
    return networks.sort_values(keys, key=_sortable, ignore_index=True)


def _sortable(setting: pd.Series) -> pd.Series:
    return setting.map(str) if setting.dtype == object else setting


def _without_stale_measures(runs: pd.DataFrame) -> pd.DataFrame:
    """Keep what a function gave as its code now stands or, failing that, as it last ran."""
    if "code:measure" not in runs:
        return runs
    stale = pd.Series(False, runs.index)
    for spec, versions in runs["code:measure"].groupby(runs["measure"]):
        if versions.nunique() > 1:
            current = _plugins.fingerprint(str(spec))
            stale[versions.index] = versions != (
                current if current in set(versions) else versions.iloc[0]
            )
    return runs.assign(**{n: runs[n].mask(stale) for n in runs if str(n).startswith(OWN)})


def _check_table(
    runs: pd.DataFrame, outcome: str, axes: Sequence[str], within: Sequence[str]
) -> None:
    if not isinstance(runs, pd.DataFrame):
        raise ValueError("runs must be a DataFrame with a row for each network.")
    if isinstance(axes, str) or not len(axes):
        raise TypeError(f"axes must be a list of settings, such as {list(AXES[:2])}.")
    if isinstance(within, str):
        raise TypeError(f"within must be a list of settings; write [{within!r}].")
    axes = [*axes, *within]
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
        for name, variants in VARIANTS.items()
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


def _split(
    runs: pd.DataFrame, outcome: str, axes: Sequence[str], columns: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The networks that choose, which are none if there is one seed, and those that are scored."""
    kept = runs[runs["reached"].eq(True)] if "reached" in runs else runs
    # Ours are repeated in each of a network's records, to within rounding, so need not agree.
    ours = {name for variants in VARIANTS.values() for name in variants}
    networks = networks_of(kept, outcome, axes, [name for name in columns if name not in ours])
    sizes = networks.groupby("seed", observed=True).size()
    if sizes.empty or sizes.min() < 2:
        raise ValueError(
            "Ranking needs two or more networks of each seed that reached the training loss. "
            f"Their counts are {sizes.to_dict()}. Number the repeats of every cell alike, as "
            "seeds 0, 1 and so on; or train for more epochs."
        )
    if len(sizes) == 1:
        return networks[:0], networks
    lowest, cells = networks["seed"] == sizes.index[0], group_ids(codes_of(networks[list(axes)]))
    repeats = networks[outcome].where(lowest).groupby(cells).transform("first")
    networks = pd.concat([networks, repeats.rename("first_seed")], axis=1)
    return networks[lowest], networks[~lowest]


def _choose(
    first: pd.DataFrame, variants: Sequence[str], outcome: str, choosing: Comparisons | None
) -> dict[str, Any]:
    if choosing is None or variants == ("first_seed",):
        return {"variant": variants[0], "sign": 1, "chosen_on": np.nan}
    y = _numbers(first, outcome)
    tried = [choosing.scores(_numbers(first, each), y)[0][0] for each in variants]
    best = int(np.argmax(np.nan_to_num(np.abs(tried), nan=-1)))
    sign = -1 if tried[best] < 0 else 1
    return {"variant": variants[best], "sign": sign, "chosen_on": abs(tried[best])}


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    return pd.to_numeric(frame[name]).to_numpy(float, na_value=np.nan)


def _interval(name: str, values: np.ndarray) -> dict[str, float]:
    low, high = bootstrap_interval(pd.Series(values[1:]))
    return {name: values[0], f"{name}_low": low, f"{name}_high": high}
