"""The run behind ``notebooks/runs/measures.ipynb``: train to a set loss, then measure."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import ClassVar, Self

import pandas as pd
import torch
from filelock import FileLock
from pydantic import Field, model_validator
from torch import Tensor, nn

from xlc_helpers import _plugins, correlation, data, models, training
from xlc_helpers._device import generator
from xlc_helpers._options import Choice
from xlc_helpers.measures import evaluate
from xlc_helpers.measures.names import OWN
from xlc_helpers.models.networks.building import standardise
from xlc_helpers.models.reading.behaviour import require_deterministic
from xlc_helpers.models.reading.outputs import classifier
from xlc_helpers.models.saving import WEIGHTS_FILE
from xlc_helpers.records import OpenRun, Record, identity, keeps_warnings, open_run
from xlc_helpers.runs.train import TrainSettings, build
from xlc_helpers.training.metrics import natural_metrics, robust_metrics, splits_of

NETWORKS = "networks"
_AFTER_TRAINING = {"measure": None, "test_limit": None, "robust_size": 0}
_MISLABELLING = 5  # Its random stream.
_EVALUATED = 4000  # Training examples that the measures see.


class MeasuresSettings(TrainSettings):
    """The parameters of the measures notebook. The manual's page on measures describes them."""

    kind: ClassVar[str] = "measures"

    depth: int = Field(2, ge=2)
    activation: Choice = "relu"
    lr: float = Field(1e-3, gt=0)
    batch_size: int = Field(128, ge=1)
    stop_loss: float | None = Field(0.1, gt=0)
    robust_size: int = Field(2000, ge=1)
    test_limit: int | None = Field(None, ge=1)
    label_noise: float = Field(0.0, ge=0, le=1)
    init_scale: float = Field(1.0, gt=0)
    measure: str | None = None

    @model_validator(mode="after")
    def _measurable(self) -> Self:
        if not self.is_default("select_after"):
            raise ValueError("select_after has no effect, since this run measures the last epoch")
        if self.measure is not None:
            try:
                inspect.signature(_plugins.load(self.measure)).bind(None, None, None, None)
            except TypeError as error:
                raise ValueError(
                    f"{self.measure} must be a function of (model, initial, x, y): {error}"
                ) from error
        return self


@keeps_warnings
def run(settings: MeasuresSettings, *, progress: bool = True) -> Record:
    """Train and measure one network, or return the record of a run that has already finished.

    The trained network is kept under ``out``, so a run with a new ``measure`` trains nothing.
    """
    dataset = settings.load_data(settings.size, (settings.limit, settings.test_limit))
    with open_run(settings, {"data": dataset.fingerprint, "revision": "3"}) as opened:
        return opened.record or _measure(
            settings, _mislabelled(dataset, settings), opened, progress
        )


def _mislabelled(dataset: data.Dataset, settings: MeasuresSettings) -> data.Dataset:
    """With a share of the training labels moved to other classes at random."""
    y, random = dataset.y_train.clone(), generator(settings.seed, _MISLABELLING)
    rows = torch.randperm(len(y), generator=random)[: round(settings.label_noise * len(y))]
    y[rows] += torch.randint(1, dataset.n_classes, rows.shape, generator=random)
    return replace(dataset, y_train=y % dataset.n_classes)


def _measure(
    settings: MeasuresSettings, dataset: data.Dataset, opened: OpenRun, progress: bool
) -> Record:
    initial = standardise(build(settings, dataset), dataset.x_train)
    require_deterministic(initial, dataset.x_train)  # Refuse it now, and not after the training.
    for weight in initial.parameters():
        if weight.ndim > 1:
            weight.detach().mul_(settings.init_scale)
    network = standardise(build(settings, dataset), dataset.x_train)
    network.load_state_dict(initial.state_dict())  # Old weight_norm cannot be deep-copied.
    # Test data decide nothing here, and measuring them after each epoch would dominate the cost.
    blind = replace(dataset, x_test=dataset.x_train[:1], y_test=dataset.y_train[:1])
    code = opened.inputs.get("code:activation", "") + opened.inputs.get("code:model", "")
    # Revision 1 scaled a table as pixels, and trained a final softmax on its probabilities.
    same = dataset.bounds and classifier(network, dataset.x_train) is network
    inputs = {"data": blind.fingerprint, "code": code} | ({} if same else {"revision": "2"})
    name = identity(settings.model_copy(update=_AFTER_TRAINING), inputs)
    kept = Path(settings.out).expanduser() / NETWORKS / f"{name}.safetensors"
    kept.parent.mkdir(exist_ok=True)
    # Runs that differ only in what they measure share this file.
    with FileLock(kept.with_name(f".{name}.lock")):
        fit = training.fit(
            network,
            blind,
            device=settings.device,
            checkpoint=kept,
            progress=progress,
            correlations=False,
            **settings.options(),
        )
    opened.restart_clock(fit.seconds, fit.cpu_seconds)

    net = classifier(network, dataset.x_train)
    results = natural_metrics(net, splits_of(dataset), settings.gamma)
    attacked = splits_of(dataset, settings.robust_size)
    results |= robust_metrics(net, attacked, settings.attack, progress)
    stop = settings.stop_loss
    results |= {
        "reached": stop is None or bool(fit.history.train_loss.iloc[-1] <= stop),
        "last_epoch": len(fit.history) - 1,
        "n_train": len(dataset.y_train),
        "n_test": len(dataset.y_test),
    }
    models.save(network, opened.folder / WEIGHTS_FILE)
    x, y = splits_of(dataset, _EVALUATED)["train"]
    found = evaluate(network, x, y, initial, n_train=len(dataset.y_train), seed=settings.seed)
    tables = {"left_out": pd.DataFrame(list(found.left_out.items()), columns=["measure", "reason"])}
    if {"tau_mean", "alignment_mean"} <= set(found):
        pairs = correlation.alignment(network, example=x[:2])
        pairs.insert(2, "tau", correlation.cross_layer(network, example=x[:2]).tau)
        tables["layers"] = pairs.rename(columns={"p_value": "alignment_p_value"})
    if settings.measure is not None:
        found |= _own(
            settings.measure, network.cpu(), initial.eval(), dataset.x_train, dataset.y_train
        )
    return opened.finish(results | found, tables)


def _own(
    spec: str, network: nn.Module, initial: nn.Module, x: Tensor, y: Tensor
) -> dict[str, float]:
    returned = _plugins.load(spec)(network, initial, x, y)
    named = returned if isinstance(returned, Mapping) else {spec.partition(":")[2]: returned}
    found = {}
    for name, value in named.items():
        number = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
        if not isinstance(number, Real):
            raise TypeError(
                f"{spec} must return a number, or a dict of numbers, but gave a "
                f"{type(value).__name__}. The network is saved, so it will not be trained again."
            )
        found[f"{OWN}{name}"] = float(number)
    return found
