"""Programs as a user of release 4971b4c wrote them. They run in a copy of its stored folder.

``freeze.py`` ran them with the release, and the tests run them with today's code. If one fails
here, mend the library: a user's copy would fail too.
"""

import importlib
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from xlc_helpers import audit, certificates, data, features, models, robustness, training

OWN = "released_code:build"
TIMM = "test_resnet"
# Far longer than any run here, so a record that carries this time was resumed and not restarted.
STORED_SECONDS = 86_400

_MLP = {"depth": 3, "width": 12, "lr": 0.01, "batch_size": 128, "epochs": 4}
_ATTACK = {"eps": 0.5, "attack_steps": 3, "robust_size": 100}
_FEATURES = {"train_images": 200, "test_images": 100, "max_samples": 400, "bins": 8}
_FEATURES |= {"dim": 2, "n_terms": 4, "n_subsets": 0}
_AUDIT = {"dataset": "digits", "limit": 16, "eps": 0.5}
_CERTIFY = {"width": 8, "prior_epochs": 3, "prior_lr": 0.02, "posterior_epochs": 1, "passes": 4}
_CERTIFY |= {"prior_scales": [0.05], "tau_fractions": [0.5], "ranks": [1], "coupling_epochs": 1}

# Identities that hash weights use stored or patterned ones: training differs between processors.
_FOLDER = "models/mlp"
RUNS = {
    "natural": ("train", _MLP | _ATTACK | {"select_after": 1, "weight_decay": 1e-3}),
    "trades": ("train", _MLP | _ATTACK | {"objective": "trades", "activation": "sigmoid"}),
    "own model": ("train", _ATTACK | {"model": OWN, "lr": 0.003, "batch_size": 256, "epochs": 4}),
    "own activation": (
        "train",
        _MLP | _ATTACK | {"activation": "released_code:swish", "tau_target": 0.01, "clip": True},
    ),
    "measures": ("measures", _MLP | _ATTACK | {"stop_loss": 1.0, "limit": 600, "epochs": 9}),
    "symmetry": ("symmetry", _MLP | {"activation": "relu", "robust_size": 0, "targets": [0.004]}),
    "margin_bound": (
        "margin_bound",
        {"training": _MLP | {"robust_size": 0}, "gammas": [0.25], "sample_size": 50},
    ),
    "certify": ("certify", _CERTIFY),
    "ensemble": ("ensemble", {"networks": 200, "depth": 2, "width": 4, "steps": 5, "folds": 2}),
    "layer_sums": (
        "layer_sums",
        {"depths": [2], "correlations": [0.3], "limit_fractions": [], "samples": 1000},
    ),
    "features, trained here": ("features", _FEATURES | {"epochs": 1, "layers": "11"}),
    "features, small_cnn file": (
        "features",
        _FEATURES | {"weights": "small_cnn.safetensors", "layers": "3"},
    ),
    "features, mlp": ("features", _FEATURES | {"arch": "mlp", "weights": _FOLDER}),
    "features, own": (
        "features",
        _FEATURES | {"arch": OWN, "weights": "models/own", "layers": "2", "n_subsets": 2},
    ),
    "features, timm": (
        "features",
        _FEATURES
        | {"arch": TIMM, "weights": "timm.safetensors", "input_size": 32, "layers": "maxpool"},
    ),
    "audit, mlp": ("audit", _AUDIT | {"model": _FOLDER}),
    "audit, weights alone": ("audit", {"model": "models/own"}),
    "audit, own": ("audit", _AUDIT | {"model": "models/own", "arch": OWN, "layers": "2"}),
    "audit, timm": (
        "audit",
        _AUDIT
        | {"model": "timm.safetensors", "arch": TIMM, "size": 8, "limit": 2, "layers": "maxpool"},
    ),
}
INTERRUPTED = ("natural", "trades", "own model")
_SETTINGS = {
    "train": "runs.train:TrainSettings",
    "measures": "runs.measures:MeasuresSettings",
    "symmetry": "runs.symmetry:SymmetrySettings",
    "margin_bound": "runs.margin_bound:MarginBoundSettings",
    "certify": "runs.certify:CertifySettings",
    "ensemble": "runs.ensemble:EnsembleSettings",
    "layer_sums": "runs.layer_sums:LayerSumsSettings",
    "features": "runs.features:FeatureSettings",
    "audit": "audit.recorded:AuditSettings",
}
KINDS = tuple(_SETTINGS)


def kind_of_run(kind):
    """The settings class and the function that the released notebook of this kind calls."""
    path, _, name = _SETTINGS[kind].partition(":")
    module = importlib.import_module(f"xlc_helpers.{path}")
    return getattr(module, name), module.run


def run(name, out, **changes):
    kind, given = RUNS[name]
    settings, function = kind_of_run(kind)
    return function(settings(**given | {"out": str(out), "device": "cpu"} | changes))


def write_patterned_weights():
    """Weights that are the same to the bit on any machine, and too large to store."""
    import timm

    from xlc_helpers.models import cnn_small

    random = np.random.RandomState(0)  # NumPy never changes this generator's stream.
    nets = {"small_cnn": cnn_small.digits_cnn(), "timm": timm.create_model(TIMM, num_classes=10)}
    for name, net in nets.items():
        state = {}
        for key, old in net.state_dict().items():
            noise = random.randint(-64, 65, tuple(old.shape)) / 64
            if old.ndim > 1:
                new = noise * np.sqrt(6 / old[0].numel())
            else:
                new = key.endswith(("weight", "running_var")) + noise / 8
            state[key] = torch.as_tensor(new).to(old.dtype)
        safetensors.torch.save_file(state, f"{name}.safetensors")


def _fit():
    digits = data.load("digits")
    net = models.MLP(digits.shape, 10, 3, 12, seed=3)
    fit = training.fit(net, digits, epochs=2, lr=0.01, seed=3, device="cpu", progress=False)
    return fit.history.to_dict("list") | {"logits": net(digits.x_test[:2]).tolist()}


def _train_cnn():
    from xlc_helpers.models import cnn_small

    digits = data.load("digits")
    net = cnn_small.digits_cnn(seed=1)
    cnn_small.train(net, digits.x_train[:300], digits.y_train[:300], epochs=2, seed=2)
    return {"logits": net(digits.x_test[:2]).tolist()}


def _search():
    digits = data.load("digits")
    options = _CERTIFY | {"augment": True, "seed": 1, "device": "cpu"}
    found = certificates.search(digits.x_train, digits.y_train, 10, **options)
    return asdict(found.certificate) | {"candidates": found.candidates.to_dict("list")}


def _stored_posterior():
    digits = data.load("digits")
    network = certificates.StochasticMLP.load(next(Path("runs").glob("*/posterior.safetensors")))
    return asdict(certificates.certify(network, digits.x_test, digits.y_test, passes=3))


def _stored_weights():
    x = data.load("digits").x_test[:2]
    state = models.read_state_dict("models/own")
    return {
        "mlp": models.load(_FOLDER).eval()(x).tolist(),
        "swish": models.load("models/swish", activation="released_code:swish")(x).tolist(),
        "own": {key: float(value.double().norm()) for key, value in state.items()},
        "order": list(state),
    }


def _sample():
    from xlc_helpers.models import cnn

    net = cnn.load(TIMM, weights="timm.safetensors", size=32)
    images, taps = data.load("digits").x_test[:6], cnn.default_taps(net)
    found = features.sample(net, images, taps, max_samples=9, seed=4)
    return {"taps": taps} | {
        tap: {"means": each.values.mean(1).tolist(), "groups": each.groups.tolist()}
        for tap, each in found.items()
    }


def _copulas():
    """The digits' pixels are exact, and tied like a ReLU's outputs."""
    from xlc_helpers import density, measures

    digits = data.load("digits")
    train, test = (x.flatten(1)[:, [20, 28, 36]] for x in (digits.x_train, digits.x_test))
    pit = density.PIT().fit(train.numpy())
    u, v = pit.transform(train.numpy()), pit.transform(test.numpy(), seed=1)
    copulas = [density.GaussianCopula(), density.DCFCopula(), density.LogSeriesCopula()]
    pixels = torch.nn.Sequential(torch.nn.ReLU())
    return {
        "held out": [float(copula.fit(u).logpdf(v).mean()) for copula in copulas],
        "units": measures.feature_dependence(pixels, train, layers=["0"]),
    }


def _attacks():
    digits, net = data.load("digits"), models.load(_FOLDER)
    x, y, numbers = digits.x_test[:40], digits.y_test[:40], {}
    for norm, radii in [("l2", [0.2, 0.5]), ("linf", [0.03, 0.08])]:
        found = robustness.worst_case(net, x, y, eps=radii, norm=norm, bounds=(0, 1), seed=1)
        numbers[norm] = {"accuracy": found.accuracy, "broken_by": " ".join(found.broken_by)}
        numbers[norm]["found"] = float(net(found.inputs).detach().abs().mean())
        moved = robustness.pgd(net, x, y, eps=radii[1], norm=norm, steps=5, seed=1)
        numbers[norm]["pgd"] = float(net(moved).detach().abs().mean())
    return numbers | {"lipschitz": float(robustness.lipschitz_bound(net))}


def _own_kind_of_run():
    from xlc_helpers.runs.records import open_run
    from xlc_helpers.runs.settings import Settings

    class Own(Settings):
        kind: ClassVar[str] = "own"
        rate: float = 0.5

    with TemporaryDirectory() as out, open_run(Own(rate=2, out=out), {"data": "abc"}) as opened:
        opened.restart_clock()
        record = opened.record or opened.finish({"risk": 1.5}, {"t": pd.DataFrame({"a": [1]})})
        return {"folder": opened.folder.name, "results": record.results, "tables": record.tables}


def audit_report():
    return audit.run(_FOLDER, data="digits", limit=24, eps="0.04", norm="linf", device="cpu")


CALLS = {
    "training.fit": _fit,
    "cnn_small.train": _train_cnn,
    "certificates.search": _search,
    "a stored posterior": _stored_posterior,
    "stored weights": _stored_weights,
    "features.sample": _sample,
    "copulas": _copulas,
    "attacks": _attacks,
    "a user's kind of run": _own_kind_of_run,
}
