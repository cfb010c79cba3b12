"""Every kind of run gives the CPU's identity and numbers, and says where it worked."""

from pathlib import Path

import pytest

from xlc_helpers.certificates import curvature, draws
from xlc_helpers.runs import certify

from ..release.comparing import assert_same
from ..release.stored import RUNS, run, sweep_of

# The user's model has dropout, which CUDA draws from a stream of its own. A features run that
# trains hashes those weights, which each device rounds in its own way. The rest repeat others.
SKIPPED = ("own_model", "features_trained_here")
SKIPPED += ("long", "curvature", "small_cnn", "features_mlp", "audit_mlp")
COMPARED = [(release, name) for release, name in RUNS if name not in SKIPPED]


def test_every_run_notebook_is_compared():
    notebooks = (Path(__file__).parents[2] / "notebooks/runs").glob("*.ipynb")
    assert {p.stem for p in notebooks} == {sweep_of(*each).notebook.path.stem for each in COMPARED}


@pytest.mark.parametrize(("release", "name"), COMPARED)
def test_a_run_matches_the_cpu(stored, tmp_path, work_done, release, name):
    stored(release)
    # At this radius every example soon breaks. test_functions.py takes the attacks to their end.
    changes = {"eps": 4} if name in ("audit", "audit_own") else {}
    cpu, before = run(release, name, tmp_path / "cpu", **changes), work_done()
    other = run(release, name, tmp_path / "other", device="auto", **changes)
    assert other.id == cpu.id
    assert_same(*({"results": r.results, "tables": r.tables} for r in (cpu, other)), name)
    if name in ("layer_sums", "audit_weights_alone"):
        assert other.hardware["device"] == "cpu"
    else:
        assert other.hardware["device"] != "cpu"
        assert work_done() > before


@pytest.mark.parametrize(("features", "eps"), [("edges", 0), ("cosine", 0.1)])
def test_posteriors_fitted_to_the_curvature_match_the_cpu(
    tmp_path, monkeypatch, work_done, features, eps
):
    for name, value in {"PASS_DRAWS": 100, "PROVED_DRAWS": 1}.items():
        monkeypatch.setattr(draws, name, value)
    monkeypatch.setattr(curvature, "_STEPS", 10)
    options = {"covariances": "full" if eps else "diagonal,full", "features": features, "eps": eps}
    options |= {"n_features": 9, "width": 3}
    options |= {"limit": 60, "prior_scales": 3, "curvature_rounds": 1, "passes": 1, "depth": 2}
    found = []
    for device in ("cpu", "auto"):
        before = work_done()
        settings = certify.CertifySettings(**options, out=tmp_path / device, device=device)
        found.append(certify.run(settings, progress=False).table("candidates"))
    assert work_done() > before
    # Rounding can tip which examples are drawn for the curvature.
    for column in ("kl", "certified_risk"):
        assert found[1][column].tolist() == pytest.approx(found[0][column].tolist(), rel=0.02)
