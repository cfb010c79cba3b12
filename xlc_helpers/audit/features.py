"""The distribution of activations at a few layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from xlc_helpers import density
from xlc_helpers._device import evaluating, generator
from xlc_helpers.audit.accuracy import capped
from xlc_helpers.audit.budget import Budget
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.audit.subject import Subject
from xlc_helpers.features import find_layers
from xlc_helpers.measures import layer_dependence, layer_tail
from xlc_helpers.models import flow

MOST_IMAGES, POSITIONS, CHANNELS, TAPS = 2000, 32, 64, 8
_STAGES = ("maxpool", "layer1", "layer2", "layer3", "layer4")
_LEAST_POSITIVE = 30


class Tap(NamedTuple):
    """A module's output, or its input, which needs no module for the activation before it."""

    name: str
    module: nn.Module
    before: bool


def choose_taps(subject: Subject, options: AuditOptions) -> list[Tap]:
    """The layers asked for; or a ResNet's stages, as in the book; or some spread over the depth."""
    net = subject.model.net
    names = options.layers or (_STAGES if set(_STAGES) <= dict(net.named_modules()).keys() else ())
    if names:
        taps = [Tap(name, module, False) for name, module in find_layers(net, names).items()]
    else:
        taps = [Tap(f"input of {site.reads}", site.module, True) for site in flow.sites(net)]
    seen: dict[Tap, Tensor] = {}
    _run(subject, subject.samples.test.take(range(2))[0], taps, seen.setdefault)
    if names:
        if silent := [tap.name for tap in taps if tap not in seen]:
            raise ValueError(f"The layers {silent} gave no batch of activations. Name others.")
        return taps
    # The first layer's input is the image, and layers side by side share theirs.
    hidden = [b for a, b in pairwise(seen) if not torch.equal(seen[a], seen[b])]
    found = [tap for tap in hidden if _rectified(seen[tap])] or hidden
    return [found[k] for k in np.linspace(0, len(found) - 1, min(TAPS, len(found))).astype(int)]


def _rectified(values: Tensor) -> bool:
    """GELU, SiLU and their kin dip below zero, but by less than 0.4."""
    return float(values.min()) > max(-0.4, -float(values.max()) / 3)


def feature_table(
    subject: Subject, taps: list[Tap], options: AuditOptions, budget: Budget
) -> pd.DataFrame:
    test, random = subject.samples.test, generator(options.seed)
    kept: dict[Tap, list[Tensor]] = {tap: [] for tap in taps}

    def keep(tap: Tap, values: Tensor) -> None:
        count = min(POSITIONS, values.shape[1])
        where = torch.rand(values.shape[:2], generator=random).argsort(1)[:, :count]
        kept[tap].append(values.cpu().take_along_dim(where[:, :, None], 1))

    most = capped(test, options, MOST_IMAGES)
    for batch in budget.batches(most, least=8 * subject.least, largest=subject.batch_size):
        _run(subject, test.take(batch)[0], taps, keep)
    return pd.DataFrame(
        {"layer": tap.name} | describe(torch.cat(parts).numpy(), options.seed)
        for tap, parts in kept.items()
    )


def describe(values: np.ndarray, seed: int) -> dict[str, Any]:
    """One row of the table, from activations of shape (images, positions, channels)."""
    images, positions, channels = values.shape
    live = np.flatnonzero(values.min((0, 1)) < values.max((0, 1)))
    row = {"n": images, "positions": images * positions, "channels": channels}
    row |= {"dead": channels - len(live), "zero_mass": (values == 0).mean()}
    row |= {"negative_mass": (values < 0).mean(), "marginal": None, "marginal_kl": np.nan}
    if len(live) == 0 or images < 4:
        return row | {"tail": np.nan, "dependence": np.nan}
    some = values[:, :, np.random.default_rng(seed).permutation(live)[:CHANNELS]].astype(float)
    flat = some.reshape(images * positions, -1)
    # Positions of one image depend on each other, so whole images are held out.
    fit, held = (some[k::2].reshape(-1, some.shape[2]).clip(min=0) for k in (0, 1))
    scores = density.marginal_table(fit, held, min_count=_LEAST_POSITIVE)
    if (scores["status"] == "fitted").any():
        best = density.layer_summary(scores).nsmallest(1, "kl").iloc[0]
        row |= {"marginal": best["family"], "marginal_kl": best["kl"]}
    return row | {"tail": layer_tail(flat), "dependence": layer_dependence(flat, seed)}


def _run(subject: Subject, x: Tensor, taps: list[Tap], keep: Callable[[Tap, Tensor], Any]) -> None:
    """Give ``keep`` a copy of each tap's first tensor, as (images, positions, channels)."""
    done = set()

    def read(tap: Tap, module: nn.Module, args: tuple, output: Any = None) -> None:
        values = (args[0] if args else None) if tap.before else output
        if tap in done or not isinstance(values, Tensor) or values.ndim < 2:
            return
        # Windowed attention folds its windows into the batch.
        if values.is_floating_point() and len(values) % len(x) == 0:
            done.add(tap)
            last = values.movedim(_channel_axis(tap, values), -1)
            keep(tap, last.reshape(len(x), -1, last.shape[-1]).to(torch.float32, copy=True))

    with _hooked(taps, read), torch.no_grad(), evaluating(subject.model):
        subject.model(x.to(subject.device))


def _channel_axis(tap: Tap, values: Tensor) -> int:
    """A layer says where its units are. Elsewhere, three axes are taken for tokens by channels."""
    if tap.before or isinstance(tap.module, nn.Linear | nn.Conv1d):
        return flow.unit_axis(tap.module)
    return -1 if values.ndim == 3 else 1


@contextmanager
def _hooked(taps: list[Tap], read: Callable[..., None]) -> Iterator[None]:
    handles = [
        tap.module.register_forward_pre_hook(partial(read, tap))
        if tap.before
        else tap.module.register_forward_hook(partial(read, tap))
        for tap in taps
    ]
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()
