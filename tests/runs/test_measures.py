import json
import sys

import pytest

from xlc_helpers import correlation, data, measures, models, runs, training
from xlc_helpers._files import packaged_book
from xlc_helpers.measures.ranking import networks_of
from xlc_helpers.runs import measures as measures_run
from xlc_helpers.runs import symmetry, train
from xlc_helpers.runs.measures import MeasuresSettings

VARIANTS = ("mean", "first", "last")
SMALL = {"limit": 200, "depth": 3, "width": 16, "lr": 0.02, "device": "cpu", "attack_steps": 2}


def run(tmp_path, **changes):
    settings = MeasuresSettings(**SMALL | {"out": tmp_path / "runs"} | changes)
    return measures_run.run(settings, progress=False)


def plugin(tmp_path, monkeypatch, name, body):
    (tmp_path / f"{name}.py").write_text(f"def mine(model, initial, x, y):\n    return {body}\n")
    monkeypatch.syspath_prepend(tmp_path)
    return f"{name}:mine"


def test_the_record_holds_the_public_measures_of_the_same_network(tmp_path):
    record = run(tmp_path)
    results = record.results
    digits = data.load("digits", limit=(200, None))
    net, initial = (models.MLP(digits.shape, 10, 3, 16, "relu") for _ in range(2))
    options = {"lr": 0.02, "batch_size": 128, "stop_loss": 0.1, "device": "cpu"}
    last = training.fit(net, digits, progress=False, **options).history.iloc[-1]
    expected = {
        "gap": last.gap,
        "last_epoch": last.epoch,
        "tau_mean": last.tau_mean,
        "alignment_last": correlation.alignment(net).alignment[1],
        "weight_correlation_mean": measures.weight_correlation(net),
        "distance_from_init": measures.distance_from_init(net, initial),
        "jacobian_norm": measures.jacobian_norm(net, digits.x_train),
        "tail_mean": measures.tail_parameter(net, digits.x_train),
        "dependence_mean": measures.feature_dependence(net, digits.x_train),
    }
    assert {name: results[name] for name in expected} == pytest.approx(expected)
    assert results["reached"] is True and results["pac_bayes_distance"] > 0
    assert list(record.table("layers").tau) == pytest.approx([last.tau_1, last.tau_2])
    assert set(record.table("left_out").measure) == {f"power_law_{k}" for k in VARIANTS}


def test_labels_are_moved_and_weights_scaled_as_asked(tmp_path, monkeypatch):
    clean = "__import__('xlc_helpers').data.load('digits', limit=200).y_train"
    body = f"dict(moved=(y != {clean}).sum(), start=initial.weights[0].norm())"
    given = {"epochs": 1, "measure": plugin(tmp_path, monkeypatch, "seen", body)}
    plain, other = (
        run(tmp_path, **given, **more).results
        for more in ({}, {"label_noise": 0.25, "init_scale": 3})
    )
    assert (plain["own_moved"], other["own_moved"]) == (0, 50)
    assert other["own_start"] == pytest.approx(3 * plain["own_start"])


def test_a_network_that_misses_the_loss_says_so(tmp_path):
    assert run(tmp_path, epochs=1).results["reached"] is False


def test_a_new_measure_trains_nothing(tmp_path, monkeypatch):
    plain = run(tmp_path)
    monkeypatch.setattr("xlc_helpers.training.loop.train_epoch", None)
    body = "(model.weights[0] - initial.weights[0]).norm() * 0 + len(x) + y.max()"
    extended = run(tmp_path, measure=plugin(tmp_path, monkeypatch, "one_measure", body))
    assert extended.results == plain.results | {"own_mine": 209}
    several = run(tmp_path, measure=plugin(tmp_path, monkeypatch, "two_measures", "dict(a=1, b=2)"))
    assert (several.results["own_a"], several.results["own_b"]) == (1, 2)
    with pytest.raises(TypeError, match="must return a number"):
        run(tmp_path, measure=plugin(tmp_path, monkeypatch, "no_measure", "x"))
    assert len(runs.load(tmp_path / "runs", kind="measures")) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"measure": "math:sqrt"}, r"\(model, initial, x, y\)"),
        ({"measure": "sqrt"}, "module:callable"),
        ({"model": "small_cnn", "width": 8}, "width would have no effect"),
        ({"depth": 1}, "depth"),
        ({"select_after": 3}, "no effect"),
    ],
)
def test_bad_settings_are_refused_before_any_work(changes, message):
    with pytest.raises(ValueError, match=message):
        MeasuresSettings(**changes)


@pytest.mark.parametrize(("activation", "ways"), [("relu", 2), ("relu6", 1)])
def test_symmetry_moves_tau_on_the_training_runs_network(tmp_path, activation, ways):
    shared = SMALL | {"epochs": 3, "activation": activation, "robust_size": 0}
    trained = train.run(train.TrainSettings(**shared, out=tmp_path / "nets"), progress=False)
    settings = symmetry.SymmetrySettings(
        training={name: value for name, value in shared.items() if name != "device"},
        targets=[-0.004, 0.004],
        training_out=tmp_path / "nets",
        out=tmp_path / "moves",
    )
    record = symmetry.run(settings, progress=False)
    moves = record.table("moves")
    assert list(moves.tau) == pytest.approx([-0.004, 0.004] * ways, abs=1e-6)
    assert record.results["changed"] == 0
    assert max(record.results["softmax_change"], moves.alignment_change.max()) < 1e-4
    assert list(runs.load(tmp_path, kind="train").id) == [trained.id]


@pytest.mark.parametrize("kind", [MeasuresSettings, symmetry.SymmetrySettings])
def test_the_notebooks_defaults_are_the_frozen_ones(kind):
    notebook = json.loads((packaged_book() / f"notebooks/runs/{kind.kind}.ipynb").read_bytes())
    (cell,) = (c for c in notebook["cells"] if "parameters" in c["metadata"].get("tags", ()))
    parameters = {}
    exec("".join(cell["source"]), {}, parameters)
    assert kind(**parameters) == kind()


def test_rank_takes_the_records_of_a_measure_as_it_was_edited(tmp_path, monkeypatch):
    quick = {"epochs": 1, "stop_loss": None, "limit": 40, "test_limit": 40}
    for factor in (1, -1):
        monkeypatch.delitem(sys.modules, "edited", raising=False)
        spec = plugin(tmp_path, monkeypatch, "edited", f"{factor} * model.width")
        for width in (4, 8):
            run(tmp_path, measure=spec, width=width, **quick)
    networks = networks_of(runs.load(tmp_path / "runs"), "gap", ["width"])
    assert list(networks.own_mine) == [-4, -8]
