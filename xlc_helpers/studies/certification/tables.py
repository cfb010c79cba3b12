"""Tables of the chapter on certificates."""

import os

import pandas as pd

from xlc_helpers.records import load, load_table
from xlc_helpers.studies.certification.attacked import Attacked
from xlc_helpers.studies.certification.summary import Summary
from xlc_helpers.studies.words import span, with_interval


def certificates(study: Summary) -> pd.DataFrame:
    """The best run for each data set, prior and network."""
    runs = study.best
    rows = pd.DataFrame(
        {
            "Data": runs.dataset.map(os.path.basename),
            "Prior": (runs.prior_fraction > 0).map({True: "learnt", False: "saw nothing"}),
            "Inputs": [
                "as given" if r.features == "pixels" else f"{r.n_features:.0f} {r.features}"
                for r in runs.itertuples()
            ],
            "Hidden units": [
                f"{r.depth - 1} × {r.width}" if r.depth > 1 else "none" for r in runs.itertuples()
            ],
            "KL (nats)": runs.kl,
            "Training": runs.empirical_risk,
            "Certificate": runs.stated,
            "Test": runs.test_risk,
        }
    )
    return rows.drop_duplicates(list(rows.columns[:4]))


def worth(study: Summary) -> pd.DataFrame:
    columns = {
        "Their KL (nats)": ("cost", ".0f"),
        "Risk added by cutting them": ("added_risk", ".1f"),
        "Net saving, against the cut (nats)": ("cut", ",.0f"),
        "Net saving, against a refit (nats)": ("saved", ".0f"),
    }
    rows = {
        depth: {
            heading: f"{own[name].mean():{spec}} ({span(own[name], spec)})"
            for heading, (name, spec) in columns.items()
        }
        for depth, own in study.blocks.groupby("depth")
    }
    return pd.DataFrame(rows).T.rename_axis("Depth")


def worth_under_attack(study: Attacked) -> pd.DataFrame:
    runs = study.gains.groupby(["eps", "depth"])
    table = runs[[k for k in ("diagonal", "layer", "full") if k in study.gains]].mean()
    table = table.rename(columns=str.capitalize)
    table["Saved by the blocks"] = with_interval(runs.points)
    table["With no Monte Carlo term"] = with_interval(runs.exact)
    return table.rename_axis(index=["Radius", "Depth"], columns=None)


def rivals(study: Attacked) -> pd.DataFrame:
    """Every limit on the error under attack of the best run's network."""
    top, mean = study.top, study.theorem
    rows = [
        ("Random weights", "Our certificate", top.stated),
        ("Random weights", "Not proved, on test examples", top.test_risk),
        ("Their mean", "Theorem 5.2, repaired", mean.theorem),
        ("Their mean", "Theorem 5.2 as printed, which is no bound", mean.first_order),
        ("Their mean", "Not proved, on test examples", mean.not_proved),
        ("Their mean", "Broken by PGD, on the same", mean.attacked),
    ]
    return pd.DataFrame(rows, columns=["Network", "Figure", "Error (points)"])


def margins(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Theorem 3.1 at each margin, for every run of margin_bound."""
    if (runs := load(folder, kind="margin_bound")).empty:
        return runs
    rows = load_table(folder, "margins", kind="margin_bound")
    rows["widths"] = rows.id.map(runs.set_index("id").widths)
    headings = {"widths": "Network", "maximum": "Maximum", "gamma": "γ", "sigma": "σ"}
    headings |= {"kl": "KL (nats)", "margin_risk": "Margin risk", "bound": "Bound"}
    return rows.sort_values(["id", "maximum", "gamma"])[list(headings)].rename(columns=headings)
