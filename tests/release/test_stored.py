"""What each release stored opens whole, and is never taken for a run with other numbers."""

import json
import math
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import ClassVar

import joblib
import pytest
from typer.testing import CliRunner

from xlc_helpers import certificates, models, runs, training
from xlc_helpers.cli.commands import app
from xlc_helpers.runs import audit, train
from xlc_helpers.runs.records import open_run
from xlc_helpers.runs.settings import Settings

from .comparing import assert_same, differences, portable
from .freeze import STORED_SECONDS
from .stored import HERE, NUMBERS, RUNS, as_stored, run, sweep_of

# The same sweep file now gives other numbers, for reasons that the changelog gives.
MENDED = ("long", "small_cnn", "own_model", "measures", "audit", "features", "proof")


def assert_same_run(old, record):
    parts = ("id", "inputs", "results", "tables")
    # These two repeated a setting of the training run, and the record now lists all of those.
    results = record.results | {k: record.settings.get(k) for k in ("activation", "epochs")}
    old, new = dict(old), asdict(record) | {"results": results}
    if any(old["hardware"].get(key) != record.hardware[key] for key in ("cpu", "instructions")):
        old["tables"], new["tables"] = portable(old["tables"]), portable(new["tables"])
    assert_same({p: old[p] for p in parts}, new)


def test_the_comparison_sees_each_kind_of_change():
    old = {"a": [1.0, math.nan], "b": "x"}
    assert not list(differences(old, {"a": [1.0001, math.nan], "b": "x", "c": 0}))
    for change in ({"a": [1.01, math.nan]}, {"a": [1.0, 0.0]}, {"a": [1.0]}, {"b": "y"}):
        assert list(differences(old, old | change))
    assert list(differences(old, {"b": "x"}))


def test_every_record_opens_whole():
    files = list(HERE.rglob("record.json"))
    for file in files:
        old, record = json.loads(file.read_bytes()), runs.read_record(file.parent)
        for part in old.keys() - {"format", "warnings"}:
            assert getattr(record, part) == old[part], (file, part)
        assert all(list(record.table(k)) == list(v) for k, v in old["tables"].items())
    assert len(files) > len(RUNS)


@pytest.mark.parametrize(("release", "name"), RUNS)
def test_a_run_keeps_its_identity_unless_its_numbers_change(stored, tmp_path, release, name):
    stored(release)
    old, record = as_stored(release, name), run(release, name, tmp_path)
    if name.startswith(MENDED):
        assert record.id != old["id"]
    else:
        assert_same_run(old, record)
        assert run(release, name, "runs").time == old["time"]


@pytest.mark.parametrize(
    ("release", "name", "changes"),
    [
        ("4971b4c", "natural", {}),
        ("4971b4c", "trades", {}),
        ("2b2280e", "sgd", {}),
        ("2b2280e", "long", {"select_after": 150}),
    ],
)
def test_a_checkpoint_resumes_to_the_numbers_of_the_unbroken_run(stored, release, name, changes):
    stored(release)
    record = run(release, name, "interrupted", **changes)
    assert record.time["seconds"] >= STORED_SECONDS
    assert_same_run(as_stored(release, name), record)


@pytest.mark.parametrize(("release", "name"), [("4971b4c", "own_model"), ("2b2280e", "small_cnn")])
def test_a_mended_runs_checkpoint_still_resumes_in_fit(stored, release, name):
    stored(release)
    settings = train.TrainSettings(**sweep_of(release, name).given({}))
    dataset = settings.load_data(limit=settings.limit)
    file = Path("interrupted", NUMBERS[release]["folders"][name], train.CHECKPOINT_FILE)
    network = train.build(settings, dataset)
    fit = training.fit(network, dataset, device="cpu", checkpoint=file, **settings.options())
    assert fit.seconds >= STORED_SECONDS
    old = as_stored(release, name)["tables"]["history"]["train_loss"]
    assert_same(old, fit.history.train_loss.tolist(), "cnn")


def test_a_checkpoint_that_selected_by_default_resumes_to_its_last_epoch(stored, tmp_path):
    stored("2b2280e")
    old, new = as_stored("2b2280e", "long"), run("2b2280e", "long", tmp_path)
    (new.folder / "record.json").unlink()
    interrupted = HERE / "2b2280e/interrupted" / NUMBERS["2b2280e"]["folders"]["long"]
    shutil.copytree(interrupted, new.folder, dirs_exist_ok=True)
    record = run("2b2280e", "long", tmp_path)
    assert record.time["seconds"] >= STORED_SECONDS
    assert old["results"]["selected_epoch"] < record.results["selected_epoch"] == 156


def test_a_new_measure_uses_the_kept_network(stored, tmp_path):
    stored("4971b4c")
    shutil.copytree("runs/networks", tmp_path / "networks")
    record = run("4971b4c", "measures", tmp_path, measure="released_code:last_norm")
    assert record.time["seconds"] >= STORED_SECONDS
    assert record.results["own_last_norm"] > 0


@pytest.mark.parametrize("release", NUMBERS)
def test_weights_give_the_same_logits(stored, digits, release):
    stored(release)
    for name, logits in NUMBERS[release]["logits"].items():
        own = {"activation": "released_code:swish"} if name == "swish" else {}
        assert_same(logits, models.load(f"models/{name}", **own).eval()(digits.x_test[:2]).tolist())


def test_weights_of_a_users_own_network_keep_their_values():
    state, old = models.read_state_dict(HERE / "4971b4c/models/own"), NUMBERS["4971b4c"]
    assert_same(old["norms"]["own"], {k: float(v.double().norm()) for k, v in state.items()})


@pytest.mark.parametrize(
    ("release", "kind"),
    [("4971b4c", certificates.StochasticMLP), ("2b2280e", certificates.GaussianMLP)],
)
def test_a_posterior_gives_the_same_certificate(digits, release, kind):
    ((folder, old),) = NUMBERS[release]["certificates"].items()
    network = kind.load(HERE / release / "runs" / folder / "posterior.safetensors")
    assert_same(old, asdict(certificates.certify(network, digits.x_test, digits.y_test, passes=3)))


@pytest.mark.parametrize(("release", "name"), [("4971b4c", "audit_mlp"), ("2b2280e", "audit")])
def test_an_audit_gives_its_page_and_loses_no_file_of_a_stored_report(tmp_path, release, name):
    record = runs.read_record(HERE / release / "runs" / NUMBERS[release]["folders"][name])
    shutil.copytree(HERE / release / "report", tmp_path, dirs_exist_ok=True)
    (tmp_path / "pairs.csv").write_text("edited")
    page = audit.report(record).save(tmp_path).read_text("utf-8")
    assert all(layer in page for layer in record.table("pairs").layer)
    assert "edited" in [file.read_text() for file in tmp_path.rglob("pairs.csv")]


def test_a_fitted_density_gives_the_same_scores():
    old = json.loads((HERE / "2b2280e/density.json").read_bytes())
    fitted = joblib.load(HERE / "2b2280e/density.joblib")
    assert_same(old["scores"], fitted.score_samples(old["rows"]).tolist())


def test_a_sweep_file_with_its_own_copy_of_a_notebook_is_planned(stored):
    stored("4971b4c")
    done = CliRunner().invoke(app, ["sweep", "sweep.yml", "--out", "swept", "--dry-run"])
    assert "2 runs" in done.output and done.exit_code == 0
    assert sorted(runs.load("swept").seed) == [0, 1]


@pytest.mark.parametrize("mended", [False, True])
def test_a_users_kind_of_run_keeps_its_identity(tmp_path, mended):
    class Own(Settings):
        kind: ClassVar[str] = "own"
        hashed_against: ClassVar[dict] = {"rate": 0.5} if mended else {}
        rate: float = 2 if mended else 0.5

    with open_run(Own(rate=2, out=tmp_path), {"data": "abc"}) as opened:
        assert Path(opened.folder).name == "own-e2928f64c6824881"
    assert Own(rate=0.5).hashed() == {}
