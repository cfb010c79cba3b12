import copy

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from scipy import stats
from statsmodels.stats.multitest import multipletests
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from xlc_helpers import (
    audit,
    certificates,
    correlation,
    data,
    measures,
    models,
    robustness,
    runs,
    training,
)
from xlc_helpers.audit.analysis import Audit
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.models.classes import name_classes


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def subject_of(model, data, **options):
    return Audit([model], None, data, None, "cpu", AuditOptions(**options)).cases[0].subject


def write_images(root, classes, size=(50, 37)):
    rng = np.random.default_rng(0)
    for name in classes:
        (root / name).mkdir(parents=True)
        for k in range(2):
            pixels = rng.integers(256, size=(*size, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(root / name / f"{k}.png")
    return root


def test_weight_tables_match_their_definitions(report, trained):
    pairs, layers = report.tables["pairs"], report.tables["layers"]
    assert pairs["tau"].tolist() == correlation.cross_layer(trained)["tau"].tolist()
    assert pairs["alignment"].tolist() == correlation.alignment(trained)["alignment"].tolist()
    for name in ("tau", "alignment"):
        expected = multipletests(pairs[f"{name}_p"], method="holm")[1]
        np.testing.assert_allclose(pairs[f"{name}_p_holm"], expected)
    norms = [np.linalg.norm(w.detach().numpy(), 2) for w in trained.weights]
    np.testing.assert_allclose(layers["spectral_norm"], norms, rtol=1e-5)


def test_batch_norm_is_folded_as_the_measures_fold_it(digits):
    net = nn.Sequential(nn.Linear(64, 9), nn.BatchNorm1d(9), nn.ReLU(), nn.Linear(9, 10)).eval()
    net[1].weight.data.uniform_(1, 9)
    tables = audit.run(net).tables
    found = measures.evaluate(net, digits.x_test.flatten(1), digits.y_test, skip=["sharpness"])
    folded = net[0].weight * net[1].weight[:, None]
    norms = tables["layers"]["spectral_norm"]
    assert norms[0] == pytest.approx(np.linalg.norm(folded.detach(), 2), rel=1e-4)
    assert np.log(norms).sum() == pytest.approx(found["log_spectral_norm"], abs=1e-5)


def test_random_weights_have_the_values_that_are_given_for_comparison():
    state = {"0.weight": torch.randn(200, 30, 3, 3), "1.weight": 5 * torch.randn(100, 200, 1, 1)}
    layers = audit.run(state).tables["layers"]
    np.testing.assert_allclose(layers["weight_correlation"], layers["random_correlation"], 0.03)
    np.testing.assert_allclose(layers["spectral_norm"], layers["random_norm"], 0.05)


def test_data_tables_match_their_definitions(report, trained, digits):
    x, y = digits.x_test, digits.y_test
    risks = report.tables["risks"].set_index("measure")
    test, train = (
        robustness.risk(trained, x, y),
        robustness.risk(trained, digits.x_train, digits.y_train),
    )
    assert risks.loc["gap", "value"] == pytest.approx(test - train)
    assert risks.loc["test_risk", "n"] == len(y)
    margin = robustness.risk(trained, x, y, gamma=0.1)
    assert risks.loc["test_margin_risk", "value"] == pytest.approx(margin)
    assert f"misclassifies {test:.1f}% of {len(y)}" in report.findings["MLP"][1]

    clean, near, far = report.tables["robustness"]["accuracy"]
    pgd = 100 - robustness.robust_risk(trained, x, y, eps=0.25, bounds=(0, 1))
    assert clean == pytest.approx(100 - test) and far < near and pgd - 5 < near <= pgd
    exact = robustness.jacobian_norms(trained, x).mean()
    assert report.tables["jacobian"]["mean"][0] == pytest.approx(float(exact))
    zeros = (trained.layers[0](trained.standardise(x)) <= 0).double().mean()
    assert report.tables["features"]["zero_mass"][0] == pytest.approx(float(zeros), abs=1e-3)
    assert report.tables["notes"].empty
    (about,) = report.tables["models"].to_dict("records")
    assert about["baseline_risk"] == pytest.approx(100 - 100 * y.bincount().max() / len(y))
    rows, labels = x.flatten(1).numpy(), y.numpy()
    apart = [
        np.linalg.norm(rows[labels != k] - r, axis=1).min()
        for r, k in zip(rows, labels, strict=True)
    ]
    assert about["class_distance"] == pytest.approx(np.median(apart), abs=0.01)
    best = trained(x).detach().sort().values
    assert report.tables["jacobian"]["lead"][0] == pytest.approx(
        (best[:, -1] - best[:, -2]).median()
    )


def test_the_curvature_is_that_of_the_measures(report, trained, digits):
    (row,) = report.tables["curvature"].to_dict("records")
    assert (row["n"], row["n_train"]) == (1000, len(digits.y_train))
    rows = np.random.default_rng(0).permutation(row["n_train"])[:1000]
    x, y, slow = digits.x_train[rows], digits.y_train[rows], ["features", "sharpness"]
    found = measures.evaluate(trained, x, y, n_train=row["n_train"], skip=slow)
    for name in ("layer_information", "curvature_trace"):
        assert row[name] == pytest.approx(found[name], rel=1e-4)


def test_no_time_gives_small_samples_and_says_so(trained):
    before, random = copy.deepcopy(trained.state_dict()), torch.get_rng_state()
    found = audit.run(trained, data="digits", minutes=1e-9, eps=2)
    assert set(found.tables["robustness"]["n"]) == {32}
    assert "Only 32 examples were attacked" in str(found)
    torch.testing.assert_close(trained.state_dict(), before, rtol=0, atol=0)
    assert trained.training and torch.equal(random, torch.get_rng_state())


def test_files_of_one_name_are_compared_and_inferred_pairs_are_flagged(trained, tmp_path):
    models.save(trained, tmp_path / "a" / "w.safetensors")
    torch.save(trained.state_dict(), tmp_path / "w.pt")
    models.save(models.MLP((4,), 3, width=9), tmp_path / "b" / "w.safetensors")
    found = audit.run(*(tmp_path / p for p in ("a/w.safetensors", "b/w.safetensors", "w.pt")))
    summary = found.tables["models"]
    assert summary["model"].tolist() == ["a/w.safetensors", "b/w.safetensors", "w.pt"]
    assert summary["pairing"].tolist() == ["data flow", "data flow", "inferred"]
    assert summary["tau_mean"][0] == summary["tau_mean"][2]
    assert "inferred" in found.findings["w.pt"][0]


def test_a_layer_of_zeros_is_left_out_and_the_rest_measured():
    net = models.MLP((4,), 3, depth=3, width=9)
    nn.init.zeros_(net.layers[2].weight)
    tables = audit.run(net).tables
    assert tables["pairs"]["layer"].tolist() == ["layers.0"]
    assert "layers.2 are the same" in tables["left_out"]["reason"][0]


def test_preprocessing_is_timms_and_wordnet_names_are_mapped(tmp_path):
    net = timm.create_model("test_resnet").eval()
    timm.models.save_for_hf(net, tmp_path / "net", safe_serialization=True)
    folder = write_images(tmp_path / "images", ["n01440764", "n03888257"])
    subject = subject_of(tmp_path / "net", folder)
    x, y = subject.samples.test.take(range(4))
    assert sorted(y.tolist()) == [0, 0, 701, 701]  # Tench and parachute.
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    expected = [transform(Image.open(file)) for file in folder.rglob("*.png")]
    seen = []
    subject.net.conv1.register_forward_pre_hook(lambda _, given: seen.extend(given[0]))
    subject.model(x)
    torch.testing.assert_close(sorted(seen, key=torch.sum), sorted(expected, key=torch.sum))

    live = subject_of(net, folder)
    assert live.model is net and live.example().shape == (2, 3, 50, 37)
    flagged = subject_of(net, folder, size=32, mean="0.25", std="0.5")
    x = flagged.example()
    assert x.shape == (2, 3, 32, 32) and not net._forward_pre_hooks
    torch.testing.assert_close(flagged.model(x), net(2 * x - 0.5))

    torch.save(net.state_dict(), tmp_path / "bare.pt")
    with pytest.raises(ValueError, match="--mean"):
        audit.run(tmp_path / "bare.pt", arch="test_resnet", data=folder)
    standardised = (torch.randn(4, 3, 32, 32), torch.arange(4) % 2)
    with pytest.raises(ValueError, match="standardises them itself"):
        audit.run(tmp_path / "net", data=standardised)


def test_the_classes_that_a_model_names_decide_its_outputs(tmp_path):
    net = nn.Sequential(nn.Flatten(), nn.Linear(12, 2))  # Output 0 is "light".
    net.load_state_dict(
        {
            "1.weight": torch.outer(torch.tensor([1.0, 0]), torch.ones(12)),
            "1.bias": torch.tensor([0, 6.0]),
        }
    )
    name_classes(net, ["light", "dark"])
    for name, level in (("light", 204), ("dark", 51)):
        (tmp_path / name).mkdir()
        for k in range(2):
            Image.new("RGB", (2, 2), (level + k,) * 3).save(tmp_path / name / f"{k}.png")
    assert audit.run(net, data=tmp_path, eps=9).tables["risks"]["value"][0] == 0


def test_a_table_is_attacked_in_its_own_units_on_the_rows_held_out(tmp_path):
    rng, kind = np.random.default_rng(0), np.arange(150) % 2
    frame = pd.DataFrame(rng.normal(size=(150, 3)) + 2 * kind[:, None], columns=["a", "b", "c"])
    frame = (frame * [20, 400, 9000] - 70).assign(kind=np.array(["no", "yes"])[kind])
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = data.load(frame, target="kind")
    net = models.MLP(table.shape, 2, depth=1)
    training.fit(net, table, epochs=30, lr=0.1, progress=False)
    found = audit.run(net, data=tmp_path / "t.csv", target="kind", effort="quick")
    curve, (x, y) = found.tables["robustness"], (table.x_test, table.y_test)
    slope = torch.autograd.functional.jacobian(lambda x: net(x).diff(), x[:1]).norm()
    distances = (net(x).diff()[:, 0] * (2 * y - 1) / slope).detach()
    exact = [int((distances > eps).sum()) for eps in curve["eps"]]
    assert curve["robust"].tolist() == exact and set(curve["n"]) == {30}
    assert exact[1] > 0.9 * exact[0] and exact[-1] < 0.5 * exact[0]
    assert "own units, with no clipping" in str(found) and "of column a, the narrowest" in str(
        found
    )
    assert "pixel" not in str(found) and "image" not in str(found)
    loader = DataLoader(TensorDataset(x, y), batch_size=7)
    for source in ((x.numpy(), y.numpy()), loader):
        again = audit.run(net, data=source, eps=list(curve["eps"][1:]), effort="quick")
        assert again.tables["robustness"]["robust"].tolist() == exact


def test_a_runs_weights_are_tested_on_what_it_held_out_however_they_are_named(
    trained, digits, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / "run").mkdir()
    models.save(trained, folder / "weights.safetensors")
    arrays = digits.x_test[:100], digits.y_test[:100]
    assert len(subject_of(folder / "weights.safetensors", arrays).samples.test) == 100
    runs.write(folder, "any", {}, {})
    next(folder.glob("*/record.json")).rename(folder / "record.json")
    for name in (folder / "weights.safetensors", "~/run"):
        assert len(subject_of(name, arrays).samples.test) == len(data.load(arrays).y_test) < 30


def test_a_model_fitted_to_arrays_is_tested_on_what_was_held_out(digits, tmp_path):
    arrays, net = (digits.x_test[:100], digits.y_test[:100]), models.MLP(digits.shape, 10, width=4)
    training.fit(net, arrays, epochs=1, progress=False)
    models.save(net, tmp_path / "net.safetensors")
    for given in (net, tmp_path / "net.safetensors"):
        assert len(subject_of(given, arrays).samples.test) == len(data.load(arrays).y_test) < 30


def test_a_column_that_is_left_out_is_not_held_against_the_model():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=20), "town": "Oslo", "y": [0, 1] * 10})
    opened = Audit([nn.Linear(1, 2)], None, frame, None, "cpu", AuditOptions(), target="y").cases[0]
    assert [kind for kind, text in opened.notes if "town" in text] == ["note"]


class Around(nn.Module):
    def __init__(self, net, change):
        super().__init__()
        self.net, self.change = net, change

    def forward(self, x):
        return self.change(self.net(x))


@pytest.mark.parametrize(
    ("change", "word"),
    [(lambda z: z + torch.randn_like(z), "random"), (lambda z: z - z.mean(0), "batch")],
)
def test_a_model_that_is_no_function_of_one_example_gets_no_robust_accuracy(trained, change, word):
    before = torch.get_rng_state()
    found = audit.run(Around(trained, change), data="digits", limit=20)
    assert "risks" in found.tables and not {"robustness", "jacobian"} & set(found.tables)
    assert word in str(found) and torch.equal(before, torch.get_rng_state())


def test_a_final_softmax_changes_no_table(trained):
    plain, soft = (
        audit.run(Around(trained, change), data="digits", limit=8, eps=0.2, effort="quick").tables
        for change in (torch.clone, lambda z: z.softmax(1))
    )
    for name in ("risks", "jacobian", "robustness", "pairs"):
        pd.testing.assert_frame_equal(plain[name], soft[name])
    assert "certified" in soft["robustness"]


def test_a_model_that_cannot_be_read_gets_what_needs_only_outputs(trained, tmp_path):
    net = Around(trained, lambda z: torch.from_numpy(z.detach().numpy().copy()))
    found = audit.run(net, data="digits", limit=8, eps=2, effort="quick")
    assert found.tables["pairs"].empty and "weights and the proof are left out" in str(found)
    assert found.tables["risks"]["n"][0] == 8 and "certified" not in found.tables["robustness"]
    assert "Pairs of layers" not in found.save(tmp_path).read_text("utf-8")


def test_a_transformer_with_many_classes_on_an_unsplit_folder(tmp_path):
    net = timm.create_model("test_vit", img_size=32, depth=2)
    for block in net.blocks:
        block.mlp.fc1.weight.data *= 10  # Far enough from zero for GELU to bend.
    folder = write_images(tmp_path, ["n01440764", "n03888257"])
    found = audit.run(net, data=folder, size=32, eps=1)
    assert found.tables["jacobian"]["method"][0] == "power iteration"
    assert found.tables["risks"]["measure"].tolist() == ["test_risk", "test_margin_risk"]
    features = found.tables["features"]
    assert features["layer"].tolist() == [f"input of blocks.{k}.mlp.fc2" for k in (0, 1)]
    assert set(features["channels"]) == {net.blocks[0].mlp.fc2.in_features}
    assert "no better than chance" in str(found) and "not split" in str(found)


def test_the_hold_out_bounds_are_the_librarys_and_hold_at_all_radii_at_once(report, trained):
    clean = report.tables["risks"].set_index("measure")["bound"].dropna()
    assert clean.to_dict() == {"test_risk": certificates.holdout(trained, "digits").certified_risk}
    curve = report.tables["robustness"].dropna(subset="bound")
    errors = (curve["n"] * (1 - curve["certified"] / 100)).round()
    chances = stats.binom.cdf(errors, curve["n"], curve["bound"] / 100)
    assert curve["eps"].tolist() == [0.25, 1] and chances[0] == pytest.approx(0.05 / 2)
    stated = f"radius 0.25 it is at most {np.ceil(10 * curve['bound'].iloc[0]) / 10}%"
    assert stated in str(report) and "needs unseen data" in str(report)


def test_no_hold_out_bound_is_given_where_it_would_be_void(trained):
    batchwise = nn.Sequential(nn.BatchNorm2d(1, track_running_stats=False), trained)
    for net, given in ((batchwise, "digits"), (trained, data.load("digits", limit=20))):
        found = audit.run(net, data=given, limit=20, eps=0.01, effort="quick")
        assert "bound" not in found.tables["risks"] and "hold-out" not in str(found)


def test_a_model_that_hides_its_gradient_is_flagged(trained):
    class Hidden(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = trained

        def forward(self, x):
            with torch.no_grad():
                return self.net(x.view(len(x), 1, 8, 8))

    found = audit.run(Hidden(), data="digits", limit=20, eps=1)
    assert "gradients seem masked" in found.unusual["Hidden"][0].seen
    assert found.tables["models"]["pairing"][0] == "data flow"
    assert "Jacobian norms are left out" in str(found)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (models.MLP((1, 8, 8), 7), {"data": "digits"}, "7 classes, and the data have 10"),
        (models.MLP((50,), 10), {"data": "digits"}, r"does not run.*\(1, 8, 8\)"),
        (models.MLP((4,), 3).state_dict(), {"data": "digits"}, "needs its architecture"),
        (models.MLP((4,), 3, depth=1), {}, "No two consecutive layers"),
        (models.MLP((4,), 3), {"arch": "resnet18"}, "brings its own architecture"),
        (models.MLP((4,), 3), {"eps": 1}, "eps has no effect without data"),
        (models.MLP((4,), 3), {"target": "y"}, "target has no effect without data"),
        (models.MLP((4,), 3), {"minuts": 1}, "Did you mean 'minutes'"),
        (models.MLP((4,), 3), {"minutes": 0}, "greater than 0"),
        (models.MLP((4,), 3), {"data": "digits", "eps": "8", "norm": "linf"}, "8/255"),
        (models.MLP((4,), 3), {"mean": "a,b"}, "numbers or fractions"),
        (models.MLP((1, 8, 8), 10), {"data": "digits", "layers": "nope"}, "no layer 'nope'"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        audit.run(model, **options)


@pytest.mark.cuda
def test_a_model_on_a_gpu_gives_the_same_report(report, trained):
    found = audit.run(copy.deepcopy(trained).cuda(), data="digits", eps=(0.25, 1), effort="quick")
    for table, column in (("risks", "value"), ("robustness", "accuracy"), ("jacobian", "mean")):
        np.testing.assert_allclose(
            found.tables[table][column], report.tables[table][column], atol=1
        )


def test_the_proved_curve_is_exact_for_a_linear_map_behind_its_preprocessing(digits):
    net = nn.Sequential(nn.Linear(64, 32), nn.Linear(32, 10))
    x, y = digits.x_train.flatten(1), digits.y_train
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(30):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net((x - 0.3) / 0.5), y).backward()
        optimiser.step()
    options = {"mean": 0.3, "std": 0.5, "eps": (0.2, 0.6), "clip": False, "effort": "quick"}
    found = audit.run(net, data="digits", **options)
    inputs, curve = (digits.x_test.flatten(1) - 0.3) / 0.5, found.tables["robustness"]
    exact = [
        100 - robustness.linear_robust_risk(net, inputs, digits.y_test, eps=eps / 0.5)
        for eps in curve.eps
    ]
    assert curve.certified.tolist() == pytest.approx(exact) and exact[2] < exact[1] < exact[0]
    assert "it is proved that no such attack" in str(found)


def test_a_model_that_no_proof_takes_gets_a_note_and_no_proved_curve():
    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.Softplus(), nn.Linear(8, 10))
    tables = audit.run(net, data="digits", limit=8, eps=0.5).tables
    assert "certified" not in tables["robustness"] and tables["robustness"].effort[0] == "standard"
    assert tables["notes"].text.str.contains("not proved").any()
