from itertools import product

import pandas as pd
import pytest

from xlc_helpers import chapter
from xlc_helpers._files import packaged_book
from xlc_helpers.measures.ranking import REFERENCES, rank
from xlc_helpers.runs import measures
from xlc_helpers.studies.prediction.figures import MAIN
from xlc_helpers.studies.prediction.residuals import residual_correlation
from xlc_helpers.studies.prediction.summary import OUTCOMES, interval, summarise
from xlc_helpers.studies.words import span
from xlc_helpers.sweeps.file import read_sweep

STEM = "20_better_measure"
GAP, ATTACK = OUTCOMES
TAU, INFORMATION, CURVATURE = MAIN


@pytest.fixture(scope="module")
def grid():
    return summarise(chapter.results(None, "ranking"))


def planned():
    files = map(read_sweep, packaged_book().glob("notebooks/configs/ranking_*.yml"))
    return pd.DataFrame(sweep.given(point) for sweep in files for point in sweep.points())


def design(says, grid):
    rows, gap = grid.networks, grid.rankings[GAP]
    says(f"a study of {len(rows):,} networks, where 1 is perfect and 0 is chance")
    says(f"at most {rows.limit.max():,} images")
    says(f"of {' and '.join(sorted(set(rows.model.str[-1])))} layers")
    says(f"training on {rows.limit.min()} to {rows.limit.max():,} images")
    says(f"up to {rows.label_noise.max():.0%} of them")
    says(f"up to {rows.init_scale.max():.0f} times")
    says(f"has {rows.seed.nunique()} seeds")
    errors = rows[rows.reached].groupby("dataset").test_risk.apply(span)
    says(f"{errors.mnist}% on MNIST, and {errors.cifar10}% on CIFAR-10")
    shows = grid.ranking(GAP, columns=MAIN, baseline=TAU).detectable[INFORMATION]
    says("a rerun scores 0.7 for the gap, and if a lead of 0.1", gap.score.first_seed >= 0.7)
    says(f"scores {gap.score.first_seed:.2f}, and a lead of {shows:.2f} would", when=shows <= 0.1)
    says("nearly the test error", when=rows[rows.reached].train_risk.median() < 3)
    plan = planned().groupby("dataset").first()
    says(f"{span(plan.attack_steps)} steps of")
    says(f"radius of {plan.eps.mnist} on MNIST and {plan.eps.cifar10} on")
    says(f"The {(~rows.reached).sum()} networks that missed")


def scores(says, grid):
    gap, attack = grid.rankings.values()
    says(f"scores {interval(gap.loc[TAU])} for the gap, and {interval(attack.loc[TAU])} for")
    says("the first pair of layers", when=gap.variant[TAU] == "tau_first")
    chosen = attack.variant[TAU], attack.sign[TAU]
    says("with its sign reversed", when=chosen == ("tau_abs_mean", -1))
    says(
        "it scores {:.2f} and {:.2f}".format(
            *(grid.parts(k, "tau_mean").mean(axis=None) for k in OUTCOMES)
        )
    )
    for baseline, link in ((TAU, " and"), (CURVATURE, ", and")):
        leads = (grid.ranking(k, columns=MAIN, baseline=baseline) for k in OUTCOMES)
        first, second = (interval(each.loc[INFORMATION], "lead") for each in leads)
        says(f"{first} for the gap{link} {second} under attack")
    parts = grid.parts(GAP, INFORMATION)
    says("the training size backwards", when=(parts.loc["limit"] < 0).all())
    sets = grid.networks[grid.networks.reached].groupby("dataset")
    alike = [rows[INFORMATION].corr(rows[CURVATURE], "spearman") for _, rows in sets]
    says(f"a rank correlation of {min(alike):.2f}")
    both = ["log_frobenius_norm", INFORMATION]
    fixed = [grid.ranking(outcome, ["limit"], both) for outcome in OUTCOMES]
    says(f"scores {gap.score[INFORMATION]:.2f} and {attack.score[INFORMATION]:.2f}")
    says("or {:.2f} and {:.2f} among".format(*(each.score[INFORMATION] for each in fixed)))
    leads = [
        each.score.log_frobenius_norm - each.score[INFORMATION] for each in (gap, attack, *fixed)
    ]
    says("at least as well as the information in all four", when=min(leads) >= 0)
    ranked = gap.drop(list(REFERENCES)).score
    says(f"best of {len(ranked)} is {ranked.idxmax()}, at {ranked.max():.2f}")
    says(f"scores {ranked.alignment:.2f} and weight correlation {ranked.weight_correlation:.2f}")
    says("a smaller gap", when=gap.sign.alignment == gap.sign.weight_correlation == -1)
    says(f"from MNIST, where it is {parts.mnist.mean():.2f}")
    says(f"mirroring backwards, it is {parts.cifar10.mean():.2f}", when=parts.cifar10.augment < 0)
    both, rows = [INFORMATION, "pac_bayes_norm"], grid.runs.copy()
    rows[both] = rows[both].div(rows.limit, axis=0)
    divided = rank(rows, axes=grid.axes, within=grid.within, columns=both).set_index("measure")
    says(f"then scores {divided.score[INFORMATION]:.2f} over both")
    says(f"from zero {divided.score.pac_bayes_norm:.2f}")


def additions(says, grid):
    both = grid.added.xs("Both", level=2)
    kept, none, tau = (both.loc[k] for k in [(GAP, INFORMATION), (ATTACK, INFORMATION), (GAP, TAU)])
    says(f"of {interval(kept)} with the gap. That is about {kept.score**2:.0%}")
    says(f"where {none.detectable:.2f} would have shown", when=none.score_low < 0 < none.score_high)
    says(f"{interval(tau)}, is as small, and its sign is the opposite", when=-0.15 < tau.score < 0)
    rows = grid.networks.query("reached and dataset == 'mnist'")
    values, cells = (
        rows[[INFORMATION, OUTCOMES[ATTACK], CURVATURE]],
        rows.groupby(grid.axes, sort=False).ngroup(),
    )
    alone = residual_correlation(values, rows.dataset.to_numpy(), cells.to_numpy(), by_cell=True)
    says(f"it keeps {alone['score']:.2f}")


def test_the_findings(page, grid):
    with page(STEM) as says:
        for part in (design, scores, additions):
            part(says, grid)


def test_the_table_holds_every_point_of_the_sweep_files_once(grid):
    keys = ["dataset", "seed", *grid.axes]
    both = grid.runs.astype({"init_scale": float}), planned()
    found, wanted = (sorted(each[keys].map(str).values.tolist()) for each in both)
    assert found == wanted


@pytest.mark.parametrize("widths", [(8,), (6, 8, 10)])
def test_a_readers_grid_is_drawn_alone_or_skipped(run_chapter, tmp_path, widths):
    small = {"limit": 60, "test_limit": 40, "epochs": 2, "stop_loss": None, "attack_steps": 1}
    for seed, width in product(range(2), widths):
        settings = measures.MeasuresSettings(**small, seed=seed, width=width, out=tmp_path)
        measures.run(settings, progress=False)
    text = run_chapter(STEM, results=tmp_path, untrained_networks=2)
    assert ("3 networks scored, of 6" if widths[1:] else "Skipped: the ranking") in text
    assert " nan" not in text and "[nan" not in text
