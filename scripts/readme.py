"""Rewrite the README's findings and picture from the book's run records: ``make readme``."""

import hashlib
import re
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from xlc_helpers import runs, theory
from xlc_helpers.claims.table1 import printed_table
from xlc_helpers.plots.experiments import against_paper
from xlc_helpers.runs.summaries import certify, features, measures, symmetry, train

ROOT = Path(__file__).parents[1]
README, PICTURE, RESULTS = ROOT / "README.md", "book/_static/table1.png", ROOT / "book" / "results"
BLOCK = re.compile(r"(?<=<!-- Written by `make readme`. -->\n).*(?=\n<!-- End. -->)", re.DOTALL)


def published(kind: ModuleType, *studies: str) -> Any:
    return kind.summarise(*(RESULTS / study for study in studies))


def bound() -> str:
    paper = printed_table()
    limits = [
        theory.max_common_tau([3072, *[256] * (depth - 1), 10], structure="unit")
        for depth in paper.depth
    ]
    return f"""**Correlation between layers does raise the paper's bound on the error**, as it says,
    though some of its statements need a repair. Its theorem correlates all weights, and its measure
    only those that meet at a unit. Worked out for the latter, the theory allows
    {(paper.tau_mean < limits).sum()} of the {len(paper)} correlations that it reports."""


def replication(table1: train.Summary) -> str:
    off, top = table1.rows.gap_off.unstack(), table1.matches.top
    return f"""**Its generalization gaps (test less training error) repeat to within
    {off.drop(columns="linear").abs().max().max():.1f} points** on all of CIFAR-10, with
    {table1.seeds} to its 10, except that our linear networks' are up to {-off.linear.min():.1f}
    smaller. Its correlations repeat within a factor of two in {table1.close.magnitudes} of
    {len(table1.rows)} rows if we drop their signs, and in {table1.close.signed} if we keep them.
    Ours scatter about {table1.spread.magnitudes.median():.0f} times as widely between seeds. The
    highest goes with the largest gap at {top.tau_abs_mean} of {len(off)} depths without signs, and
    at {top.tau_mean} with them."""


def cause() -> str:
    moved, study = (
        published(symmetry, "symmetry", "symmetry_table1"),
        published(measures, "penalty"),
    )
    held, effects = study.runs, study.effects

    def largest(fit: str, outcome: str) -> str:
        row = effects.loc[fit, outcome].sort_values("slope").iloc[-1]
        return f"{row.slope:+.2f} [{row.low:+.2f}, {row.high:+.2f}]"

    return f"""**That correlation cannot set the gap by itself.** In {len(moved.runs)} networks we
    moved it across its reported range, and {moved.moves.changed.sum()} predictions changed. Forcing
    it during training is less clear. At the depth where each rose most, the gap moved by
    {largest("signed", "gap")} points and the error under attack by
    {largest("signed", "test_robust_risk")} (95% intervals), or by {largest("unsigned", "gap")} and
    {largest("unsigned", "test_robust_risk")} without signs. That study is small:
    {held.n_train.iloc[0]:,} images, {held.seed.nunique()} seeds, and no control known to move the
    gap. It could detect about {effects.loc["signed", "gap"].detectable.max():.1f} points."""


def ranking() -> str:
    grid = published(measures, "measures")
    score = grid.rankings()["Gap"].set_index("measure").score
    return f"""**Our search for a better predictor of the gap was too noisy to tell**
    ({len(grid.runs)} small networks, {grid.runs.n_train.iloc[0]:,} images). Where 1 is perfect, our
    two cross-layer measures score {score.balanced_rv:.2f} (balanced RV) and {score.alignment:.2f}
    (alignment), and correlation within a layer {score.weight_correlation:.2f}. A rerun on another
    seed scores only {score.first_seed:.2f}."""


def certificate() -> str:
    top, margin = published(certify, "certificates").top, runs.load(RESULTS / "margin_bound")
    return f"""**Whether the bound says anything depends on its starting point, the prior.** From
    the initial weights it exceeds 100% by a factor of {margin.bound.iloc[0] / 100:,.0f}, on one
    CIFAR-10 network. From a network trained on half of MNIST it would give about
    {top.theorem:.1f}%. A tighter bound gives {top.stated:.2f}% there, for a network with noisy
    weights, but a plain hold-out test gives {top.hold_out:.2f}%. We tuned on the same images, which
    none of these fully pays for."""


def copulas() -> str:
    cnns = published(features, "features")
    pilot, series = published(features, "streamed"), cnns.gains("legendre")
    theirs = pilot.streamed_gains("legendre_program")
    ours = pilot.streamed_gains("log_series", against="legendre_program")
    vine = pilot.streamed_gains("log_series_matched", against="vine_tuned")
    return f"""**We have only a pilot of the second paper's estimator as its authors ran it.**
    On up to {theirs.n.max():,} samples of four features, it is ahead of
    assuming independence in {(theirs.gain > 0).sum()} of {len(theirs)} layers, and clearly so in
    {(theirs.low > 0).sum()}. That is one network on one data set. With all the
    terms of its appendix and {cnns.runs.max_samples.max():,} samples, it wins in
    {(series.low > 0).sum()} of {len(series)} layers, and loses in {(series.high < 0).sum()}. Our
    `LogSeriesCopula` leads it in {(ours.gain > 0).sum()}
    of the pilot's layers, but a tuned vine copula nearly ties ours: the lead is
    {vine.gain.min():z.3f} to {vine.gain.max():.3f} nats."""


def findings(table1: train.Summary) -> str:
    """The Markdown that stands between the README's two markers."""
    items = [bound(), replication(table1), cause(), ranking(), certificate(), copulas()]
    layout = {"initial_indent": "- ", "subsequent_indent": "  ", "break_on_hyphens": False}
    bullets = "\n".join(textwrap.fill(" ".join(item.split()), 100, **layout) for item in items)
    alt = "Our gaps, signed correlations and magnitudes of correlation, each against the paper's."
    caption = f"Each mark is a row of the paper's Table 1: all of CIFAR-10, {table1.seeds}."
    return f"{bullets}\n\n![{alt}]({PICTURE})\n\n*{caption}*"


def fingerprint(rows: pd.DataFrame) -> str:
    """Of the picture's data. Its pixels would change with the version of matplotlib."""
    return hashlib.sha256(
        rows.to_csv(float_format="%.5g", lineterminator="\n").encode()
    ).hexdigest()


if __name__ == "__main__":
    study = published(train, "table1")
    text, count = BLOCK.subn(lambda _: findings(study), README.read_text("utf-8"))
    if count != 1:
        raise SystemExit(f"{README} has lost the markers around its findings.")
    README.write_text(text, "utf-8")
    note = {"Comment": fingerprint(study.rows)}
    against_paper(study.rows).savefig(ROOT / PICTURE, dpi=130, metadata=note)
