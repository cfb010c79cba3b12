"""The run behind ``notebooks/runs/train.ipynb``: train one network and record what it does."""

from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import nn

from xlc_helpers import _plugins, correlation, data, models, training
from xlc_helpers._device import resolve
from xlc_helpers.models import WEIGHTS_FILE, activation_factory
from xlc_helpers.records import OpenRun, Record, Settings, open_run
from xlc_helpers.training import metrics

CHECKPOINT_FILE = "checkpoint.safetensors"
_MLP_SETTINGS = ("depth", "width", "activation")


class TrainSettings(Settings, training.Protocol):
    """The parameters of the training notebook. The manual's page on training describes them."""

    kind: ClassVar[str] = "train"

    dataset: str = "digits"
    size: int | None = Field(None, ge=1)
    limit: int | None = Field(None, ge=1)
    depth: int = Field(2, ge=1)
    width: int = Field(256, ge=1)
    activation: str = "relu6"
    model: str | None = None
    robust_size: int = Field(10_000, ge=0)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        resolve(self.device)
        activation_factory(self.activation)
        if self.model is not None:
            _plugins.load(self.model)
            if ignored := [name for name in _MLP_SETTINGS if name in self.hashed()]:
                raise ValueError(f"model replaces the MLP, so {ignored[0]} would have no effect")
        if self.objective != "trades" and "beta" in self.hashed():
            raise ValueError("beta has no effect unless objective is trades")
        return self


def run(settings: TrainSettings, *, need_weights: bool = False, progress: bool = True) -> Record:
    """Train, or resume, or return the record of a run that has already finished.

    Published records come without weights. ``need_weights`` trains again if they are absent.
    """
    dataset = data.load(settings.dataset, settings.size, settings.limit)
    network = build(settings, dataset)
    with open_run(settings, {"data": dataset.fingerprint}) as opened:
        record = opened.record
        if record is None or (need_weights and not (opened.folder / WEIGHTS_FILE).exists()):
            record = _train(settings, network, dataset, opened, progress)
        (opened.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    return record


def build(settings: TrainSettings, dataset: data.Dataset) -> nn.Module:
    """The untrained network that ``settings`` describes."""
    if settings.model is None:
        sizes = {name: getattr(settings, name) for name in _MLP_SETTINGS}
        return models.MLP(dataset.shape, dataset.n_classes, **sizes, seed=settings.seed)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(settings.seed)
        network = _plugins.load(settings.model)(dataset.shape, dataset.n_classes)
    if not isinstance(network, nn.Module):
        raise TypeError(
            f"{settings.model}(shape, n_classes) must return a torch.nn.Module, not "
            f"{type(network).__name__}."
        )
    return network


def _train(
    settings: TrainSettings,
    network: nn.Module,
    dataset: data.Dataset,
    opened: OpenRun,
    progress: bool,
) -> Record:
    fit = training.fit(
        network,
        dataset,
        device=settings.device,
        checkpoint=opened.folder / CHECKPOINT_FILE,
        progress=progress,
        **settings.changed(),
    )
    opened.restart_clock(fit.seconds, fit.cpu_seconds)
    splits = {"train": (dataset.x_train, dataset.y_train), "test": (dataset.x_test, dataset.y_test)}
    last = _natural(network, splits, settings)
    network.load_state_dict(fit.selected_state)
    last_epoch = len(fit.history) - 1
    results = (
        dict(last) if fit.selected_epoch == last_epoch else _natural(network, splits, settings)
    )
    if settings.robust_size:
        attacked = {
            name: metrics.subset(each, settings.robust_size) for name, each in splits.items()
        }
        results |= metrics.robust_metrics(network, attacked, settings.attack)
    results |= {"selected_epoch": fit.selected_epoch, "last_epoch": last_epoch}
    results |= {f"last_{name}": value for name, value in last.items()}
    results |= {"n_train": len(dataset.y_train), "n_test": len(dataset.y_test)}
    tables = {"history": fit.history}
    if "tau_mean" in results:
        tables["layers"] = correlation.cross_layer(network)
    models.save(network, opened.folder / WEIGHTS_FILE)
    return opened.finish(results, tables)


def _natural(
    network: nn.Module, splits: dict[str, metrics.Split], settings: TrainSettings
) -> dict[str, float]:
    taus = {name: tau for name, tau in metrics.tau_metrics(network).items() if "mean" in name}
    return metrics.natural_metrics(network, splits, settings.gamma) | taus
