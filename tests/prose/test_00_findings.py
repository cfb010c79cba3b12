"""Findings, the README and the front page share their phrases, and so their checks."""

import json
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from xlc_helpers import chapter, claims
from xlc_helpers._files import packaged_book
from xlc_helpers._statistics import LEVEL
from xlc_helpers.claims import Kind, Verdict
from xlc_helpers.claims.table1 import printed_matches
from xlc_helpers.studies import feasibility
from xlc_helpers.studies.cause import penalty, symmetry
from xlc_helpers.studies.certification import summary as certification
from xlc_helpers.studies.certification.attacked import STUDIES as ATTACKED
from xlc_helpers.studies.certification.attacked import Attacked
from xlc_helpers.studies.copulas.summary import AUTHORS_FEWEST, recorded, tally
from xlc_helpers.studies.prediction import summary as prediction
from xlc_helpers.studies.prediction.figures import MAIN
from xlc_helpers.studies.proofs import summary as proofs
from xlc_helpers.studies.replication import defended, radii
from xlc_helpers.studies.replication.trained import ROW
from xlc_helpers.studies.unfamiliar import summary as unfamiliar
from xlc_helpers.studies.words import span

from .conftest import cells, plain
from .replication import assert_theirs_alone, foreign, published

CHAPTER = "00_findings"
# Its published shares, as the benchmarks' page gives them.
SDP_CROWN = pd.Series({"mnist_mlp": 32.5, "mnist_convsmall": 81.5, "cifar10_cnn_a": 49.0})


def study(kind, *names):
    return kind.summarise(*(chapter.results(None, name) for name in names))


def benchmark(name):
    file = Path(__file__).parents[2] / f"benchmarks/results/{name}.json"
    return pd.DataFrame(json.loads(file.read_bytes())["rows"])


def theory(says):
    count = Counter(
        claims.verify(name).verdict
        for name, claim in claims.registry().items()
        if (claim.paper, claim.kind) == ("cross-layer paper", Kind.THEOREM)
        and "A." not in claim.source.split(",")[0]
    )
    held = count[Verdict.HOLDS] + count[Verdict.OTHER_ARGUMENT]
    says(f"Of the {count.total()} theorems and lemmas in its main text, {held} hold as printed")
    says(f"{count[Verdict.REPAIRED]} need repair, and {count[Verdict.WEAKER]} holds only")
    says("not always the gap itself", when=claims.verify("gap-rises").verdict is Verdict.WEAKER)
    rows = feasibility.printed()
    allowed = (rows[list(feasibility.limits())] < 1).sum()
    says(f"covers {allowed.unit} of the {len(rows)} reported values")
    # Chapter 9's checks show which of the two can fit.
    says("one more may fit, and one cannot", when=len(rows) - allowed.unit == 2)
    says(f"at most {feasibility.widening(rows.kl.max()):.1f} percentage")


def replication(says):
    table1 = published("table1")
    off, top, order = table1.beside_paper.gap_off.unstack(), table1.matches.top, table1.agreement
    says(f"its {off.size} kinds of network")
    says(f"{span(table1.runs.value_counts(ROW))} times each")
    says(f"repeat to within {off.drop(columns='linear').abs().max(axis=None):.1f}")
    says(f"about {span(-off.linear)} points smaller")
    says(f"at all {sum(printed_matches(lambda each: each.idxmax()))}")
    says(f"We find that at {top.tau_mean}, as chance would give, or at {top.tau_abs_mean} if")
    says(f"at {top.tau_mean} of {len(off)} depths, or at {top.tau_abs_mean} if")
    says(f"is {order.order.magnitudes:.2f}, where 1 is the same order")
    says(f"depth alone gives {order.order['depth alone']:.2f}")


def attacks(says):
    (found,) = defended.comparisons(published("figure1"))
    agree, n = found.together.test_robust_risk["selected"], len(found.changes["selected"])
    says(f"in {agree.tau_abs_mean} of {n} repeats if we ignore signs, and in {agree.tau_mean} if")
    attacked = study(radii, "table1_radii")
    planned = attacked.tests.loc[list(defended.ATTACKED)]
    says(f"None of our {len(planned)} planned tests", when=(planned.p_value >= LEVEL).all())
    says(f"No clear link in {len(planned)} planned tests")
    says(f"near {attacked.detectable:.1f} would")


def cause(says):
    held = study(penalty, "cause")
    effects = held.effects()
    nearer = effects.loc[penalty.NEARER].xs("gap", level="outcome")
    says("we saw no clear rise", when=(nearer.low < 0).all())
    says(f"one of about {nearer.detectable.max():.1f} points would have shown")
    attacked = effects.xs("test_robust_risk", level="outcome")
    says(f"added up to {attacked.slope.max():.1f} points of error under attack")
    says("does help an attacker a little", when=(attacked.low > 0).any())
    gaps = held.held.pivot_table("gap", ["depth", "seed"], "tau_target")
    highest = gaps.columns.max()
    rise = (gaps[highest] - gaps[0]).groupby("depth").agg(["mean", "sem"])
    says("At twice that, the gap", when=round(highest / penalty.SPAN[1], 1) == 2)
    clear = (rise["mean"] > 2.3 * rise["sem"]).to_dict() == {2: True, 4: False}
    says(f"rose by {rise['mean'][2]:.1f} points with two layers, and not with four", when=clear)
    moves = study(symmetry, "symmetry", "symmetry_table1").moves
    crossed = moves.query("by == 'shift'").hit.all()
    says("whole range, and no prediction changes", when=crossed and not moves.changed.any())


def predictors(says):
    grid = study(prediction, "ranking")
    gap, attack = (grid.ranking(outcome, columns=MAIN) for outcome in prediction.OUTCOMES)
    says(f"a study of {len(grid.networks):,} networks")
    says("1 is a perfect order and 0 is chance")
    tau = "{0.score:.2f} {1} ({2}{0.score_low:.2f} to {0.score_high:.2f})".format
    says(tau(gap.loc["tau"], "for the gap", "95% interval "), when=gap.score_high.tau < 0.15)
    says(tau(attack.loc["tau"], "under attack", ""), when=attack.score_high.tau < 0.15)
    says(f"scores {gap.score.layer_information:.2f} and {attack.score.layer_information:.2f}")
    gap, attack = (grid.ranking(outcome, ["limit"], MAIN) for outcome in prediction.OUTCOMES)
    says(f"or {gap.score.layer_information:.2f} and {attack.score.layer_information:.2f}")
    leads = [each.score.layer_information - each.score.curvature_trace for each in (gap, attack)]
    says("so, nearly, does the curvature", when=max(leads) < 0.1)
    says(f"at most {grid.networks.limit.max():,} images")


def certificates(says):
    found = study(certification, *certification.STUDIES)
    mnist = found.best.query("n_prior == 0 and dataset == 'mnist'")
    robust = Attacked(*(chapter.results(None, name) for name in ATTACKED))
    top, saved = mnist.iloc[0], pd.concat([found.blocks.points, robust.gains.points])
    says(f"at most {top.stated:.2f}%")
    says(f"{1 - top.delta:.1%} confidence")
    says("That model is linear", when=top.depth == 1)
    says(
        f"{robust.top.stated:.2f}% under any attack of radius {robust.top.eps:g}",
        when=robust.top.delta == top.delta,
    )
    says(f"{robust.top.stated:.2f}% under attack")
    (head,) = found.best[found.best.dataset.str.endswith(".npz")].stated
    says(f"or {head:.2f}% on a pretrained")
    cifar = found.best.query("n_prior == 0 and dataset == 'cifar10'")
    says(f"our best is {cifar.stated.min():.1f}%")
    says(f"lower in {(saved > 0).sum()} of {len(saved)} runs, by {saved.mean():.1f} points")


def robustness(says):
    rows = benchmark("sdp_crown").set_index("network")
    share, theirs = 100 * rows.standard / rows.pgd_leaves, list(SDP_CROWN.index)
    says(f"prove {span(share[theirs])}% of the images that survive an attack")
    says("more than it proves", when=((100 * rows.standard / rows.n)[theirs] > SDP_CROWN).all())
    peer = benchmark("sdp_crown_peer").groupby("network").cpu_seconds.mean()
    quicker = peer / (rows.standard_seconds / rows.n)[theirs]
    says("under a hundredth of its time", when=(quicker > 100).all())
    says(f"{span(share.drop(theirs))}% on three more", when=len(rows) == 6)
    deep = study(proofs, "proof_depths").at_half.query("depth == 8")
    says(f"{span(deep.share)}% with eight layers")


def features(says):
    large = recorded(None, "streamed")
    gains, bins = (large.streamed_gains("legendre_program", x) for x in (None, "histogram_program"))
    says(f"at {(gains.low > 0).sum()} of {len(gains)} layers")
    says(f"histogram it {tally(bins)}")
    won, lost = bins.gain[bins.low > 0].median(), -bins.gain[bins.high < 0].median()
    says("its losses are far larger", when=lost > 5 * won)
    says(f"on large samples it {tally(bins[bins.n >= AUTHORS_FEWEST])}")
    series = large.streamed_gains("log_series", "legendre_tuned")
    says(f"beats a tuned DCF-Copula at {(series.low > 0).sum()} of {len(series)} layers")
    says(f"only {series.gain.median():.1%} likelier")
    found = study(unfamiliar, "unfamiliar")
    sign, auroc = found.over_common.sign, found.chosen.query("detector == 'full'").auroc
    says(f"{span(auroc)} times in 100")
    won, lost = (sign > 0).sum(), (sign < 0).sum()
    says(f"wins {won} of {len(sign)} comparisons, and loses {lost}")
    says("No better than simpler methods", when=won <= lost)


def section(file, heading):
    text = (packaged_book() / file).read_text(encoding="utf-8")
    return re.search(rf"^## {heading}\n(.*?)^## ", text, re.MULTILINE | re.DOTALL)[1]


def test_the_summaries_follow_the_books_records(prose):
    phrases = {}

    def note(phrase, when=True):
        phrases[phrase] = when

    for part in (theory, replication, attacks, cause, predictors, certificates, robustness):
        part(note)
    features(note)
    texts = [
        "\n".join("".join(c["source"]) for c in cells(CHAPTER) if c["cell_type"] == "markdown"),
        section("README.md", "What the book found"),
        section("book/intro.md", "What we found"),
    ]
    with prose("\n\n".join(texts)) as says:
        for phrase, when in phrases.items():
            says(phrase, when=when)


@pytest.mark.parametrize(("file", "most"), [("README.md", 750), (CHAPTER, 1350)])
def test_a_summary_stays_short(file, most):
    if file == CHAPTER:
        text = " ".join("".join(c["source"]) for c in cells(file) if c["cell_type"] == "markdown")
    else:
        text = (packaged_book() / file).read_text(encoding="utf-8")
    assert len(re.findall(r"\S*\w\S*", plain(re.sub(r"\]\([^)]*\)", "]", text)))) <= most


def test_a_readers_study_is_drawn_alone(run_chapter, tmp_path_factory):
    text = run_chapter(CHAPTER, results=foreign(tmp_path_factory.getbasetemp()) / "whole")
    assert_theirs_alone(text)
    assert "Each filled mark" in text and text.count("Skipped") == 6
