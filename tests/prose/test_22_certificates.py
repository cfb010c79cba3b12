import numpy as np
import pytest

from xlc_helpers import chapter, runs, theory
from xlc_helpers._statistics import half_width
from xlc_helpers.runs import certify
from xlc_helpers.studies.certification import attacked
from xlc_helpers.studies.certification.summary import STUDIES, summarise
from xlc_helpers.studies.words import span

CHAPTER = "22_certificates"


def under_attack(says):
    study = attacked.Attacked(*(chapter.results(None, name) for name in attacked.STUDIES))
    top, curve, gains, mean = study.top, study.curve, study.gains, study.theorem
    assert (study.runs.n_prior == 0).all() and study.runs.searches.min() >= len(study.every)
    says(f"at most {top.stated:.2f}% under any attack of L2 radius {top.eps:g}")
    says(f"pixels from 0 to 1, the book's best record certifies {top.stated:.2f}% at radius 0.5")
    says(f"{top.n_features} cosines and {top.width} hidden units", when=top.depth == 2)
    says(f"leave {top.empirical_risk:.1f} points")
    says(f"term adds {top.empirical_bound - top.empirical_risk:.1f}")
    says(f"KL of {top.kl:,.0f} nats adds {top.certified_risk - top.empirical_bound:.1f}")
    says(f"only {top.test_risk:.1f}% of the examples")
    says(f"{top.clean_test_risk:.1f}% are wrong with no attack")
    kl = study.compared.pivot(index="id", columns="posterior", values="kl")
    says(f"whole KL is {span(kl.layer - kl.full)} nats higher")
    first, last = curve.iloc[0], curve.iloc[-1]
    ends = f"from {first.stated:.2f}% with no attack to {last.stated:.2f}% at radius {last.eps:g}"
    says(ends, when=first.eps == 0)
    saved, half = gains.points.mean(), half_width(gains.points)
    says(f"by {saved:.1f} under attack")
    says(f"in {(gains.points > 0).sum()} of {len(gains)} runs, by {saved:.1f} points on average")
    says(f"95% interval {saved - half:.2f} to {saved + half:.2f}", when=saved > half)
    says(f"cost {span(study.compared[study.compared.posterior == 'full'].coupling_kl)} nats")
    shallow = gains.points[gains.depth == 2]
    says("At depth 2 alone, the interval includes zero", when=shallow.mean() < half_width(shallow))
    says(f"worth more, {span(gains.diagonal - gains.layer, '.1f')} points")
    says(f"one radius, {span(gains.eps, 'g')}")
    says(f"gives {mean.theorem:.1f} points, where a proof for each")
    says(f"images gives {mean.not_proved:.1f}. As printed it gives {mean.first_order:.1f}")
    best = summarise(top.folder).table("theorem").query("theorem < 100").squeeze()
    says(f"confident {best.share:.0f}% of the images. It allows {best.theorem:.0f}% of those")
    says("every one is proved robust", when=best.not_proved == 0)
    explained = study.layers[["unit_share", "all_ones_share"]].max(axis=None)
    says("with or without an attack", when=explained < 1e-4)


def test_the_findings(page):
    study = summarise(*(chapter.results(None, name) for name in STUDIES))
    learnt, unseen = (
        study.best.query("prior_fraction > 0").iloc[0],
        study.best.query("n_prior == 0"),
    )
    mnist, blocks, layers = unseen.query("dataset == 'mnist'"), study.blocks, study.layers
    top, by_depth = mnist.iloc[0], blocks.groupby("depth").mean()
    means = study.compared.groupby(["depth", "posterior"]).certified_risk.mean().unstack()
    share = (top.delta - top.monte_carlo_delta) / top.n_priors
    dearer = theory.inverted_kl_bound(
        top.empirical_bound / 100, top.kl + 100, n=60_000, delta=share
    )
    tried, change = study.tried, study.all_ones.certificate
    coupled = tried.query("posterior == 'low_rank'")
    before = tried.query("posterior in ('prior', 'independent')").groupby("id").certified_risk.min()
    (margin,) = runs.load(chapter.results(None, "margin_bound")).itertuples()
    with page(CHAPTER) as says:
        under_attack(says)
        says(f"With {1 - top.delta:.1%} confidence")
        says(f"at most {top.stated:.2f}% on MNIST")
        says("That model is linear", when=top.depth == 1)
        says("The first is a linear model", when=top.depth == 1)
        says(f"with a hidden layer it is {mnist.query('depth > 1').stated.min():.2f}%")
        says(f"better: by {span(blocks.points, '.1f')} points")
        says(f"certifies {learnt.stated:.2f}%")
        says("its KL is under 0.001 nats", when=learnt.kl < 0.001)
        says(f"better, at {learnt.holdout_bound:.2f}%", when=learnt.holdout_bound < learnt.stated)
        says(f"{study.stated['mnist', 'edges']:.2f}% with edge features")
        says(f"with cosine features {study.stated['mnist', 'cosine']:.2f}%")
        (head,) = unseen[unseen.dataset.str.endswith(".npz")].itertuples()
        says(f"features certifies {head.stated:.2f}%", when=head.depth == 1 and head.stated < 30)
        says(f"reaches only {mnist[mnist.best_posterior != 'full'].stated.min():.1f}%")
        says(f"On CIFAR-10 the best is {unseen[unseen.dataset == 'cifar10'].stated.min():.1f}%")
        says("one seed each", when=unseen.query("features == 'edges'").seed.nunique() == 1)
        says(f"for {top.searches} runs, costs {np.log(float(top.n_priors)):.0f} nats")
        says(f"100 more nats would add only {100 * dearer - top.certified_risk:.2f} points")
        says(f"cost KL: {span(by_depth.cost)} nats")
        says(f"by {span(by_depth.added_risk, '.1f')} points")
        says(f"save {span(by_depth.saved)} nats")
        says(f"in {(blocks.points > 0).sum()} of {len(blocks)} runs")
        says(f"{blocks.points.mean():.2f} points on average, on certificates of {span(means.full)}")
        says(f"far more: {span(means.diagonal - means.layer, '.1f')} points")
        says(f"1 in {span(layers.width)} of its entries")
        says(f"{span(100 * layers.same_unit_share)}% of its sum")
        says("under 0.01%", when=layers[["unit_share", "all_ones_share"]].max(axis=None) < 1e-4)
        says(f"In {study.all_ones.id.nunique()} of the book's records")
        says(f"{span(change, '+.3f')} points")
        says(f"rank up to {coupled['rank'].max():.0f}")
        says(f"at most {(coupled.id.map(before) - coupled.certified_risk).max():.3f}")
        says(f"test error of {margin.test_risk:.1f} points")
        says(f"best bound is {margin.bound:,.0f} points. A bound above 100")
        says(f"still {margin.sampled_bound:,.0f}")


@pytest.mark.parametrize("covariances", [["layer", "full"], ["full"]])
def test_a_readers_study_is_drawn_alone(run_chapter, tmp_path, covariances):
    x = np.random.default_rng(0).normal(size=(60, 3))
    np.savez(tmp_path / "mine.npz", x=x, y=(x[:, 0] > 0).astype(int))
    options = {"depth": 2, "width": 2, "prior_fraction": 0, "curvature_rounds": 1, "passes": 1}
    options |= {"dataset": tmp_path / "mine.npz", "covariances": covariances, "out": tmp_path}
    certify.run(certify.CertifySettings(**options), progress=False)
    text = run_chapter(CHAPTER, results=tmp_path, width=4, passes=1, rounds=1)
    assert "mine" in text and not any(word in text for word in ("mnist", "cifar", "nan"))
    assert "margin_bound.yml" in text
    assert ("curvature_depths.yml" in text) == ("layer" not in covariances)
