"""Training a classifier: measure, select, checkpoint and resume."""

import hashlib
import math
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from xlc_helpers._device import resolve, seeded, stream_seed
from xlc_helpers.data import Dataset, load
from xlc_helpers.data.loading import Source
from xlc_helpers.models import MLP
from xlc_helpers.models.classes import name_classes
from xlc_helpers.models.held_out import mark, note_seen
from xlc_helpers.models.networks.building import standardise
from xlc_helpers.models.preprocessing import attached
from xlc_helpers.models.reading.outputs import classifier
from xlc_helpers.robustness.inputs import check_inputs
from xlc_helpers.training import metrics
from xlc_helpers.training.checkpoint import Checkpoint, Progress
from xlc_helpers.training.descent import repeat
from xlc_helpers.training.epoch import make_optimiser, train_epoch
from xlc_helpers.training.protocol import Protocol

_DROPOUT = 3


@dataclass(frozen=True)
class Fit:
    """The outcome of ``fit``.

    ``history`` has a row for each epoch, and row 0 describes the untrained network.
    ``selected_state`` holds the last epoch's weights or, if ``select_after`` was given, those with
    the lowest test risk among later epochs. The times include any work before a resumption.
    """

    history: pd.DataFrame = field(repr=False)
    selected_epoch: int
    selected_state: dict[str, Tensor] = field(repr=False)
    seconds: float
    cpu_seconds: float


def fit(
    model: nn.Module,
    dataset: Source,
    *,
    target: str | None = None,
    device: str | torch.device = "auto",
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    correlations: bool = True,
    **options: Any,
) -> Fit:
    """Train ``model`` in place on ``device``, leaving it there with its last epoch's weights.

    ``options`` are the fields of ``Protocol``, such as ``epochs``, ``lr`` and ``optimizer``.
    With a ``checkpoint`` path the state is saved after every epoch, and the same call resumes
    from it, to the same numbers as an unbroken run.

    Args:
        model: A module that maps a batch of inputs to logits, of shape (n, classes). If it ends in
            a softmax, the loss takes what goes into that.
        dataset: What ``data.load`` returns, or anything that it takes.
        target: The column of classes, if ``dataset`` is a table.
        device: ``"cpu"``, a GPU such as ``"cuda"``, or ``"auto"``.
        checkpoint: A file in which to keep the state.
        progress: Whether to show a progress bar.
        correlations: Whether the history has Eq. 31. In a short epoch it is much of the cost.
        **options: Fields of ``Protocol``. Its ``eps`` is a length in the data's units, as for
            ``robustness.pgd``.

    Example:
        >>> small = models.MLP(digits.shape, digits.n_classes, width=16)
        >>> history = training.fit(small, digits, epochs=5, lr=0.02, progress=False).history
        >>> history.epoch.tolist()
        [0, 1, 2, 3, 4, 5]
        >>> bool(history.test_risk.iloc[-1] < history.test_risk.iloc[0] / 2)
        True
    """
    protocol, where = Protocol(**options), resolve(device)
    dataset = load(dataset, target=target)
    _check(model, dataset, protocol)
    name_classes(standardise(model, dataset.x_train), dataset.classes)
    note_seen(model, None if dataset.has_split else mark(dataset.x_train[0]))
    net = classifier(model.to(where), dataset.x_train)
    splits = {k: (x.to(where), y.to(where)) for k, (x, y) in metrics.splits_of(dataset).items()}
    watch = _Watch(net, splits, protocol, correlations)
    optimiser = make_optimiser(model, protocol)

    saved = None
    if checkpoint is not None:
        saved = Checkpoint(Path(checkpoint), _owner(model, dataset, protocol), model, optimiser)
    if saved is not None and saved.path.exists():
        switches = {"select_after": protocol.select_after, "tau_weight": protocol.tau_target}
        state = saved.restore({name for name, value in switches.items() if value is None})
    else:
        with seeded(stream_seed(protocol.seed, _DROPOUT, 0), where):
            state = Progress([watch.row(0, math.nan)])

    def train(epoch: int) -> float:
        started, cpu_started = time.monotonic(), time.process_time()
        with seeded(stream_seed(protocol.seed, _DROPOUT, epoch), where):
            objective = float(train_epoch(net, optimiser, *splits["train"], protocol, epoch))
            if not math.isfinite(objective):
                return objective
            state.history.append(row := watch.row(epoch, objective))
        _select(state, model, protocol)
        state.seconds += time.monotonic() - started
        state.cpu_seconds += time.process_time() - cpu_started
        return row["train_loss"]

    def save() -> str:
        if saved is not None:
            saved.save(state)
        return "risk {train_risk:.1f} / {test_risk:.1f}".format(**state.history[-1])

    def reached() -> bool:
        loss = state.history[-1]["train_loss"]
        return protocol.stop_loss is not None and loss <= protocol.stop_loss

    done = len(state.history) - 1
    repeat(
        train,
        protocol.epochs,
        lr=protocol.lr,
        progress=progress,
        done=done,
        after=save,
        stop=reached,
    )
    model.eval()
    history = pd.DataFrame(state.history)
    epoch, selected = state.selected_epoch or len(history) - 1, state.selected or _copy(model)
    return Fit(history, epoch, selected, state.seconds, state.cpu_seconds)


class _Watch:
    """The fixed examples that are measured after each epoch."""

    def __init__(
        self, model: nn.Module, splits: dict[str, metrics.Split], protocol: Protocol, taus: bool
    ) -> None:
        self.model, self.protocol, self.taus = model, protocol, taus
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
        if self.taus:
            row |= metrics.tau_metrics(self.model, self.natural["train"][0])
        return row


def _check(model: nn.Module, dataset: Dataset, protocol: Protocol) -> None:
    if protocol.clip and dataset.bounds is None:
        raise ValueError(f"clip keeps pixels in [0, 1], and {dataset.name} holds other values.")
    try:
        check_inputs(model, dataset.x_train, dataset.y_train, protocol.bounds)
    except RuntimeError as error:
        error.add_note(f"The model failed on examples of shape {dataset.shape}.")
        raise
    check_inputs(model, dataset.x_test, dataset.y_test, protocol.bounds)
    if protocol.augment and (len(dataset.shape) != 3 or min(dataset.shape[1:]) < 2):
        raise ValueError(f"augment crops and flips images, and {dataset.name} holds flat rows.")
    if protocol.tau_target is not None and not (isinstance(model, MLP) and model.depth > 1):
        raise ValueError(
            "tau_target needs an MLP of depth 2 or more. For another model, add "
            "correlation.tau_penalty to your own loss."
        )


def _select(state: Progress, model: nn.Module, protocol: Protocol) -> None:
    epoch = len(state.history) - 1
    # A run that stops at a set loss is compared at that loss, so nothing is selected.
    if protocol.select_after is None or protocol.stop_loss is not None:
        return
    if epoch <= protocol.select_after:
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
    owner = protocol.departures("train") | {"data": dataset.fingerprint, "model": architecture}
    # No tensor shows a hook's scaling, and restoring would silently replace an MLP's.
    if (steps := attached(model)) is not None and steps.trained:
        owner["scaling"] = repr(
            [[float(f"{v:.5g}") for v in each] for each in (steps.mean, steps.std)]
        )
    elif isinstance(model, MLP) and model.scaling != "standard":
        owner["scaling"] = model.scaling
    return owner
