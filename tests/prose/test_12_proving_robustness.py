import numpy as np
import pytest

from xlc_helpers import chapter
from xlc_helpers.claims.derivation import run_steps
from xlc_helpers.runs import proof
from xlc_helpers.studies.proofs.summary import summarise
from xlc_helpers.studies.words import span

CHAPTER = "12_proving_robustness"
LIVE = {"width": 4, "depth": 2, "examples": 2, "radii": [0.001]}


def test_the_findings(page):
    study = summarise(chapter.results(None, "proof"))
    half = study.at_half.set_index("id")
    gains = study.sensitivity.set_index("id")
    bent, natural = half.query("activation != 'linear'"), gains.query("objective == 'natural'")
    by_depth = natural.groupby("depth").recursion_gain
    trades = gains.query("objective == 'trades'")
    plain = natural.query("depth == 2 and activation == 'relu6'").iloc[0]
    rho = study.tracking.groupby("measure").rho
    alone = study.tracking_of("natural").set_index(["gain", "measure"]).loc["mean_jacobian"]
    proofs = summarise(chapter.results(None, "proof_depths"))
    shallow, deep = (proofs.at_half.query(each) for each in ("depth <= 4", "depth == 8"))
    near = proofs.curves.query("depth == 8 and radius == 0.0625")
    with page(CHAPTER) as says:
        says(f"depth 2 and 4, the book's records prove {span(shallow.share)}%")
        says(f"At depth 8 they prove {span(deep.share)}%")
        says(
            f"rests on {span(proofs.at_half.attacked * proofs.runs.n_examples.max() / 100)} images"
        )
        says("one briefly trained network", when=proofs.at_half.network.is_unique)
        says("At depth 8 they part", when=deep.share.max() < 60)
        says("nearly meet at depth 2 and 4", when=shallow.share.min() > 85)
        says(f"0.0625 we still prove {span(100 * near.certified / near.attacked)}%")
        says(f"the recursion's proves at most {proofs.at_half.by_recursion.max():.0f} points")
        says(f"radii {span(gains['product'] / gains.recursion, '.1f')} times")
        reach = np.arctanh(0.9) / gains.recursion[bent.index]
        says("even for a margin of 0.9", when=(reach < bent.radius).all())
        rising = natural.groupby("activation").recursion_gain.is_monotonic_increasing
        says("the more so the deeper it is", when=rising.all())
        says(f"{span(by_depth.get_group(2), '.1f')} at depth 2")
        says(f"{span(by_depth.get_group(8))} at depth 8")
        says(f"With TRADES it is {span(trades.recursion_gain, '.2f')}")
        by_norms = plain["product"] / trades["product"]
        says("from smaller norms", when=(by_norms**2 > plain.recursion / trades.recursion).all())
        says(f"Over the {len(gains)} networks")
        says(f"gains is {span(rho.get_group('tau_mean'), 'z.2f')}")
        says(f"magnitude is {span(rho.get_group('tau_abs_mean'), 'z.2f')}")
        says(f"about {study.detectable:.1f}")
        says(f"reaches {alone.rho.tau_abs_mean:.2f} (p = {alone.p_value.tau_abs_mean:.2f})")
        says(f"the opposite one, at {alone.rho.tau_mean:.2f}")


@pytest.mark.parametrize(
    ("steps", "edit"),
    [
        ("square", ("2 * T - T", "2 * T + T")),
        ("square recursion", ("R1**2 / 2", "R1**2")),
        ("example", ("(delta**2 - r**2) / 4", "(delta**2 - r**2) / 5")),
        ("floor", ("(u - a + b)", "(u - a - b)")),
        ("floor", ("slope / 2", "slope")),
        ("pivot", ("T**-1 - J * D", "T**-1 + J * D")),
    ],
)
def test_the_steps_hold_and_reject_a_wrong_variant(steps, edit):
    run_steps(CHAPTER, steps)
    with pytest.raises(AssertionError):
        run_steps(CHAPTER, steps, edit)


@pytest.mark.parametrize("networks", [0, 4])
def test_a_readers_study_is_drawn_alone(run_chapter, tmp_path, networks):
    for seed in range(networks):
        training = {"activation": "linear", "width": 4, "epochs": 1, "robust_size": 0, "seed": seed}
        options = {"radii": [9.0], "examples": 7, "shuffles": 1, "training_out": tmp_path / "t"}
        proof.run(proof.ProofSettings(training=training, out=tmp_path, **options), progress=False)
    text = run_chapter(CHAPTER, results=tmp_path, **LIVE)
    assert "cifar" not in text and "nan" not in text and "TRADES" not in text
    assert ("Skipped" in text) == (not networks) and ("7 test examples" in text) == bool(networks)
