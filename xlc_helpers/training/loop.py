"""The training loop: measure, select, checkpoint and resume."""

import hashlib
import math
import os
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from xlc_helpers._device import resolve, stream_seed
from xlc_helpers.data import Dataset
from xlc_helpers.models import MLP
from xlc_helpers.robustness import check_inputs
from xlc_helpers.training import checkpoint as checkpoints
from xlc_helpers.training import metrics
from xlc_helpers.training.epoch import make_optimiser, train_epoch
from xlc_helpers.training.protocol import Protocol

_DROPOUT = 3


class DivergedError(FloatingPointError):
    """Training reached a loss that is NaN or infinite."""


@dataclass(frozen=True)
class Fit:
    """The outcome of ``fit``.

    ``history`` has a row for each epoch, and row 0 describes the untrained network.
    ``selected_state`` holds the weights with the lowest test risk among the epochs after
    ``select_after``, or those of the last epoch if training ended sooner. The times include any
    work before a resumption.
    """

    history: pd.DataFrame = field(repr=False)
    selected_epoch: int
    selected_state: dict[str, Tensor] = field(repr=False)
    seconds: float
    cpu_seconds: float


def fit(
    model: nn.Module,
    dataset: Dataset,
    *,
    device: str | torch.device = "auto",
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> Fit:
    """Train ``model`` in place on ``device``, leaving it there with its last epoch's weights.

    ``options`` are the fields of ``Protocol``, such as ``epochs``, ``lr`` and ``objective``.
    With a ``checkpoint`` path the state is saved after every epoch, and the same call resumes
    from it, to the same numbers as an unbroken run.
    """
    protocol, where = Protocol(**options), resolve(device)
    _check(model, dataset, protocol)
    if isinstance(model, MLP) and not model.mean.any() and (model.std == 1).all():
        model.standardise_by(dataset.x_train)
    model.to(where)
    splits = {
        "train": (dataset.x_train.to(where), dataset.y_train.to(where)),
        "test": (dataset.x_test.to(where), dataset.y_test.to(where)),
    }
    watch, optimiser = _Watch(model, splits, protocol), make_optimiser(model, protocol)

    path = None if checkpoint is None else Path(checkpoint)
    owner = {} if path is None else _owner(model, dataset, protocol)
    if path is not None and path.exists():
        state = checkpoints.restore(path, owner, model, optimiser)
    else:
        state = checkpoints.Progress([watch.row(0, math.nan)])

    with _bar(len(state.history) - 1, protocol.epochs, progress) as bar:
        while not _finished(state.history, protocol):
            started, cpu_started = time.monotonic(), time.process_time()
            epoch = len(state.history)
            objective = _seeded_epoch(model, optimiser, splits["train"], protocol, epoch)
            state.history.append(row := watch.row(epoch, objective))
            if not math.isfinite(objective + row["train_loss"]):
                raise DivergedError(
                    f"Training diverged in epoch {epoch}: the loss is no longer finite. "
                    f"Try a smaller lr than {protocol.lr:g}."
                )
            _select(state, model, protocol)
            state.seconds += time.monotonic() - started
            state.cpu_seconds += time.process_time() - cpu_started
            if path is not None:
                checkpoints.save(path, owner, model, optimiser, state)
            bar.set_postfix_str(f"risk {row['train_risk']:.1f} / {row['test_risk']:.1f}", False)
            bar.update()
    model.eval()
    history = pd.DataFrame(state.history)
    epoch, selected = state.selected_epoch or len(history) - 1, state.selected or _copy(model)
    return Fit(history, epoch, selected, state.seconds, state.cpu_seconds)


class _Watch:
    """The fixed examples that are measured after each epoch."""

    def __init__(
        self, model: nn.Module, splits: dict[str, metrics.Split], protocol: Protocol
    ) -> None:
        self.model, self.protocol = model, protocol
        self.natural = splits | {
            "train": metrics.subset(splits["train"], protocol.epoch_train_size)
        }
        size = protocol.epoch_robust_size
        self.attacked = {
            name: metrics.subset(split, size) for name, split in splits.items() if size
        }

    def row(self, epoch: int, objective: float) -> dict[str, float]:
        row = {"epoch": epoch, "objective_value": objective}
        row |= metrics.natural_metrics(self.model, self.natural, self.protocol.gamma)
        if self.attacked:
            row |= metrics.robust_metrics(self.model, self.attacked, self.protocol.attack)
        return row | metrics.tau_metrics(self.model)


def _check(model: nn.Module, dataset: Dataset, protocol: Protocol) -> None:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"dataset must come from data.load, not be a {type(dataset).__name__}.")
    check_inputs(model, dataset.x_train, dataset.y_train, protocol.bounds)
    check_inputs(model, dataset.x_test, dataset.y_test, protocol.bounds)
    if protocol.tau_target is not None and not (isinstance(model, MLP) and model.depth > 1):
        raise ValueError(
            "tau_target needs an MLP of depth 2 or more. For another model, add "
            "correlation.tau_penalty to your own loss."
        )


def _seeded_epoch(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    train: metrics.Split,
    protocol: Protocol,
    epoch: int,
) -> float:
    """Layers such as dropout use torch's global stream, so seed it and then put it back."""
    x, y = train
    seed = stream_seed(protocol.seed, _DROPOUT, epoch)
    with torch.random.fork_rng([x.device] if x.is_cuda else []), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if x.is_cuda:
            torch.cuda.default_generators[x.device.index].manual_seed(seed)
        return float(train_epoch(model, optimiser, x, y, protocol, epoch))


def _bar(done: int, total: int, shown: bool) -> tqdm:
    # Text, since a widget would not reach papermill's log; and notebooks paint stderr as an error.
    stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
    return tqdm(total=total, initial=done, unit="epoch", disable=not shown, file=stream)


def _finished(history: list[dict[str, float]], protocol: Protocol) -> bool:
    reached = protocol.stop_loss is not None and history[-1]["train_loss"] <= protocol.stop_loss
    return reached or len(history) > protocol.epochs


def _select(state: checkpoints.Progress, model: nn.Module, protocol: Protocol) -> None:
    epoch = len(state.history) - 1
    # A run that stops at a set loss is compared at that loss, so nothing is selected.
    if epoch <= protocol.select_after or protocol.stop_loss is not None:
        return
    best = state.history[state.selected_epoch]["test_risk"] if state.selected else math.inf
    if state.history[epoch]["test_risk"] < best:
        state.selected_epoch, state.selected = epoch, _copy(model)


def _copy(model: nn.Module) -> dict[str, Tensor]:
    return {key: value.detach().to("cpu", copy=True) for key, value in model.state_dict().items()}


def _owner(model: nn.Module, dataset: Dataset, protocol: Protocol) -> dict[str, Any]:
    """What a checkpoint must agree on to be this run's."""
    shapes = [(key, tuple(value.shape)) for key, value in model.state_dict().items()]
    described = repr([shapes, model.activation if isinstance(model, MLP) else None])
    architecture = hashlib.sha256(described.encode()).hexdigest()
    return protocol.changed() | {"data": dataset.fingerprint, "model": architecture}
