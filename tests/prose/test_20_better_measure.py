from itertools import product

import pandas as pd
import pytest

from xlc_helpers import chapter
from xlc_helpers._files import packaged_book
from xlc_helpers.measures.ranking import REFERENCES
from xlc_helpers.runs import measures
from xlc_helpers.studies.prediction.figures import MAIN
from xlc_helpers.studies.prediction.summary import OUTCOMES, interval, summarise
from xlc_helpers.studies.words import span
from xlc_helpers.sweeps.file import read_sweep

STEM = "20_better_measure"
GAP, ATTACK = OUTCOMES
TAU, INFORMATION, CURVATURE = MAIN


@pytest.fixture(scope="module")
def grid():
    return summarise(chapter.results(None, "ranking"))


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
    says(f"The {(~rows.reached).sum()} networks that missed")


def scores(says, grid):
    gap, attack = grid.rankings.values()
    says(f"scores {interval(gap.loc[TAU])} for the gap, and {interval(attack.loc[TAU])} for")
    says(f"scores {gap.score[INFORMATION]:.2f} and {attack.score[INFORMATION]:.2f}")
    says("chose its first pair of layers", when=gap.variant[TAU] == "tau_first")
    chosen = attack.variant[TAU], attack.sign[TAU]
    says("the mean size, and the sign opposite", when=chosen == ("tau_abs_mean", -1))
    says(f"reports, scores {grid.parts(GAP, 'tau_mean').mean(axis=None):.2f}")
    for baseline, link in ((TAU, " and"), (CURVATURE, ", and")):
        leads = (grid.ranking(k, columns=MAIN, baseline=baseline) for k in OUTCOMES)
        first, second = (interval(each.loc[INFORMATION], "lead") for each in leads)
        says(f"{first} for the gap{link} {second} under attack")
    parts = grid.parts(GAP, INFORMATION)
    says("one setting backwards", when=list(parts.index[parts.mean(axis=1) < 0]) == ["limit"])
    sets = grid.networks[grid.networks.reached].groupby("dataset")
    alike = [rows[INFORMATION].corr(rows[CURVATURE], "spearman") for _, rows in sets]
    says(f"a rank correlation of {min(alike):.2f}")
    fixed = grid.ranking(GAP, ["limit"], ["log_frobenius_norm", INFORMATION]).score
    says(f"scores {fixed.log_frobenius_norm:.2f} for the gap, to the information's")
    says(f"the information's {fixed[INFORMATION]:.2f}")
    ranked = gap.drop(list(REFERENCES)).score
    says(f"best of {len(ranked)} is {ranked.idxmax()}, at {ranked.max():.2f}")
    says(f"scores {ranked.alignment:.2f} and weight correlation {ranked.weight_correlation:.2f}")
    says("a smaller gap", when=gap.sign.alignment == gap.sign.weight_correlation == -1)
    on = parts.drop("limit").mean()
    says(f"scores {on.mnist:.2f} for the gap on MNIST, and only {on.cifar10:.2f} on")


def additions(says, grid):
    both = grid.added.xs("Both", level=2)
    kept, none, tau = (both.loc[k] for k in [(GAP, INFORMATION), (ATTACK, INFORMATION), (GAP, TAU)])
    says(f"of {interval(kept)} with the gap. That is about {kept.score**2:.0%}")
    says(f"where {none.detectable:.2f} would have shown", when=none.score_low < 0 < none.score_high)
    says(f"{interval(tau)}, is as small, and is against", when=-0.15 < tau.score < 0)


def test_the_findings(page, grid):
    with page(STEM) as says:
        for part in (design, scores, additions):
            part(says, grid)


def test_the_table_holds_every_point_of_the_sweep_files_once(grid):
    files = map(read_sweep, packaged_book().glob("notebooks/configs/ranking_*.yml"))
    keys = ["dataset", "seed", *grid.axes]
    planned = pd.DataFrame(sweep.given(point) for sweep in files for point in sweep.points())
    found = grid.runs.astype({"init_scale": float})
    assert sorted(found[keys].map(str).values.tolist()) == sorted(
        planned[keys].map(str).values.tolist()
    )


@pytest.mark.parametrize("widths", [(8,), (6, 8, 10)])
def test_a_readers_grid_is_drawn_alone_or_skipped(run_chapter, tmp_path, widths):
    small = {"limit": 60, "test_limit": 40, "epochs": 2, "stop_loss": None, "attack_steps": 1}
    for seed, width in product(range(2), widths):
        settings = measures.MeasuresSettings(**small, seed=seed, width=width, out=tmp_path)
        measures.run(settings, progress=False)
    text = run_chapter(STEM, results=tmp_path, untrained_networks=2)
    assert ("3 networks scored, of 6" if widths[1:] else "Skipped: the ranking") in text
    assert " nan" not in text and "[nan" not in text
