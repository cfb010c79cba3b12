"""Every measure that applies to one network, and the reason for each that does not."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from xlc_helpers import correlation
from xlc_helpers._checks import require_choice, require_int
from xlc_helpers._device import full_precision, generator
from xlc_helpers.correlation.alignment_table import alignments
from xlc_helpers.measures import activations, balance, curvature, power_law, sharpness, weights
from xlc_helpers.measures.names import CURVATURE, NORMS, OVER_MARGIN, SHARPNESS, VARIANTS
from xlc_helpers.models.loading.sources import Source, as_module
from xlc_helpers.models.reading.behaviour import fault
from xlc_helpers.models.reading.folding import folded
from xlc_helpers.models.reading.graph import Graph, Unreadable
from xlc_helpers.models.reading.layout import Layout
from xlc_helpers.models.reading.outputs import unwrap
from xlc_helpers.models.reading.pairs import find_layout, layout_of
from xlc_helpers.models.reading.recording import record
from xlc_helpers.robustness.attacks.losses import logit_margin
from xlc_helpers.robustness.inputs import prepared
from xlc_helpers.robustness.risks import all_logits

MARGIN_QUANTILE = 0.1
# The slow parts, each with its measures.
SLOW = {
    "features": ("tail", "dependence"),
    "jacobian_norm": ("jacobian_norm",),
    "sharpness": SHARPNESS,
    "curvature": CURVATURE,
}
_NO_INITIAL = "it needs initial=, the network before training"
_NO_PAIR = "no layer's outputs are the next one's inputs"


class Measured(dict[str, float]):
    """What ``evaluate`` returns: a dict of finite measures, with the attribute ``left_out``.

    Args:
        values: A number for each measure's name.
        left_out: The reason why each other measure is missing.
    """

    def __init__(self, values: Mapping[str, float], left_out: Mapping[str, str]) -> None:
        super().__init__(values)
        self.left_out = dict(left_out)

    def __repr__(self) -> str:
        return f"Measured({dict(self)}, left_out={self.left_out})"


def evaluate(
    model: Source,
    x: Tensor,
    y: Tensor,
    initial: Source | None = None,
    *,
    layers: Sequence[str] | None = None,
    skip: Sequence[str] = (),
    n_train: int | None = None,
    seed: int = 0,
) -> Measured:
    """Every measure that applies to a classifier, under its name in records.

    Every value is finite, and equals that of the function with its name. A measure that does not
    apply is in the result's ``left_out`` with the reason. The manual's page on measures defines
    them all. The model is left as it was.

    Args:
        model: A module that maps inputs to logits, or the path of a model for ``models.load``.
        x: Training inputs of shape (n, ...), such as images or the rows of a table.
        y: Their integer labels, of shape (n,), counted from 0.
        initial: The same network before training, for the distances from it.
        layers: The modules whose outputs are the features, by their names in ``named_modules()``.
        skip: Slow parts to leave out: ``"features"``, ``"jacobian_norm"``, ``"sharpness"`` or
            ``"curvature"``.
        n_train: The size of the training set, if ``x`` is only a part. The curvature grows with it.
        seed: Fixes the examples of sharpness and of the curvature, and the former's noise.

    Example:
        >>> found = measures.evaluate(net, digits.x_train, digits.y_train)
        >>> found["log_spectral_norm"] == measures.log_spectral_norm(net), found["margin"] > 0
        (True, True)
        >>> found.left_out["distance_from_init"]
        'it needs initial=, the network before training'
    """
    require_int("seed", seed, 0)
    skip = [skip] if isinstance(skip, str) else skip
    for part in skip:
        require_choice("part to skip", part, SLOW)
    net, y = prepared(as_module(model), x, y, fixed=False)
    if n_train is not None:
        require_int("n_train", n_train, len(y))
    with torch.inference_mode(False), full_precision():
        work = _Evaluation(net, x, y, n_train or len(y), seed)
        work.omit([name for part in skip for name in SLOW[part]], "it was skipped")
        # A misspelt layer, or the wrong initial network, is the caller's to mend.
        if layers is not None:
            work.hidden = activations.of_modules(unwrap(net), x, layers)
        work.distance(initial)
        for measures, step in work.steps():
            if not set(work.left_out).issuperset(_names(measures)):
                work.attempt(measures, step)
    return Measured(work.values, work.left_out)


def _names(measures: Iterable[str]) -> list[str]:
    return [name for measure in measures for name in VARIANTS.get(measure, [measure])]


class _Evaluation:
    """One network's measures. A step raises ``ValueError`` to leave the rest of its own out."""

    def __init__(self, net: nn.Module, x: Tensor, y: Tensor, n_train: int, seed: int) -> None:
        self.net, self.x, self.y, self.n_train, self.seed = net, x, y, n_train, seed
        self.values: dict[str, float] = {}
        self.left_out: dict[str, str] = {}
        self.hidden: list[np.ndarray] | None = None
        self.fault = fault(net, x)
        # Statistics of the batch cannot be taken from one example.
        self.example = x[: 2 if self.fault else 1]
        self.reading: tuple[Graph, Layout] | Unreadable
        try:
            graph = folded(record(net, self.example))
            self.reading = graph, layout_of(graph)
        except Unreadable as error:
            self.reading = error
        if self.fault:
            self.omit(["margin", *(name for part in SLOW.values() for name in part)], self.fault)

    def steps(self) -> list[tuple[Sequence[str], Callable[[], None]]]:
        return [
            (["tau"], self.tau),
            (["alignment"], self.alignment),
            (["balanced_rv", "tau_centred", "tau_balanced"], self.balanced),
            (["weight_correlation", "power_law"], self.within_layers),
            (SLOW["features"], self.features),
            (["margin"], self.margin),
            ([*NORMS, *OVER_MARGIN, "log_spectral_bound"], self.norms),
            (["jacobian_norm"], self.jacobian),
            (SHARPNESS, self.noise),
            (CURVATURE, self.curvature),
        ]

    def attempt(self, measures: Sequence[str], step: Callable[[], None]) -> None:
        try:
            step()
        except torch.OutOfMemoryError:
            raise
        except (ValueError, RuntimeError) as error:
            self.omit(measures, str(error).partition("\n")[0])

    def omit(self, measures: Iterable[str], reason: str) -> None:
        for name in _names(measures):
            if name not in self.values:
                self.left_out.setdefault(name, reason)

    def add(self, values: Mapping[str, float], otherwise: str = "it is not finite") -> None:
        self.values |= {name: float(v) for name, v in values.items() if math.isfinite(v)}
        self.omit(values, otherwise)

    def add_layered(self, measure: str, by_layer: Iterable[float], otherwise: str) -> None:
        each = list(by_layer) or [math.nan]
        ends = float(np.mean(each)), each[0], each[-1], float(np.mean(np.abs(each)))
        self.add(dict(zip(VARIANTS[measure], ends, strict=False)), otherwise)

    @property
    def layout(self) -> Layout:
        if isinstance(self.reading, Unreadable):
            raise self.reading
        return self.reading[1]

    @cached_property
    def graph(self) -> Graph:
        """One that holds for every input, and so may be run in the module's place."""
        if isinstance(self.reading, Unreadable):
            raise self.reading
        if (graph := self.reading[0]).branch:
            raise Unreadable(graph.branch)
        return graph

    def distance(self, initial: Source | None) -> None:
        both = ["distance_from_init", "pac_bayes_distance"]
        if initial is None or isinstance(self.reading, Unreadable):
            self.omit(both, _NO_INITIAL if initial is None else str(self.reading))
            return
        start = find_layout(initial, self.example if isinstance(initial, nn.Module) else None)
        self.add({"distance_from_init": weights.distance(self.layout, start)})

    def tau(self) -> None:
        taus = (correlation.tau_hat(pair.w_prev, pair.w_next) for pair in self.layout.pairs)
        self.add_layered("tau", taus, _NO_PAIR)

    def alignment(self) -> None:
        self.add_layered("alignment", alignments(self.layout.pairs), _NO_PAIR)

    def balanced(self) -> None:
        matrices = list(self.layout.weights.values())
        if not weights.is_chain(self.layout) or any(each.ndim > 2 for each in matrices):
            raise ValueError("it is defined only for a chain of two or more linear layers")
        by_pair, taus = balance.balanced_measures(matrices)
        self.add_layered("balanced_rv", by_pair, "a layer is all zeros")
        self.add(taus)

    def within_layers(self) -> None:
        self.add_layered("weight_correlation", weights.correlations(self.layout), weights.NO_ROWS)
        self.add_layered("power_law", power_law.exponents(self.layout), power_law.TOO_SMALL)

    def features(self) -> None:
        hidden = self.hidden or activations.of_graph(self.graph, self.x)
        few = "a layer has too few positive values to fit a tail"
        self.add_layered("tail", map(activations.layer_tail, hidden), few)
        flat = "a layer has fewer than two units that vary"
        self.add_layered("dependence", map(activations.layer_dependence, hidden), flat)

    def margin(self) -> None:
        margins = logit_margin(all_logits(self.net, self.x).cpu(), self.y.cpu())
        self.add({"margin": float(np.quantile(margins.double().numpy(), MARGIN_QUANTILE))})

    def norms(self) -> None:
        spectral = weights.log_spectral_norms(self.layout)
        if not spectral or -math.inf in spectral:
            raise ValueError("a layer is all zeros, or there is none, so its logarithm is infinite")
        frobenius = [math.log(each.norm()) for each in weights.blocks(self.layout).values()]
        self.add({"log_spectral_norm": sum(spectral), "log_frobenius_norm": sum(frobenius)})
        self.attempt(
            ["log_path_norm", "log_path_over_margin"],
            lambda: self.add({"log_path_norm": weights.path_norm(self.layout)}),
        )
        if not (margin := self.values.get("margin", 0)) > 0:
            wrong = "a tenth or more of x is misclassified, so the margin is not positive"
            raise ValueError(self.fault or wrong)
        for norm, ratio in zip(NORMS, OVER_MARGIN, strict=True):
            self.add({ratio: self.values.get(norm, math.nan) - math.log(margin)})
        ranks = np.exp(2 * np.subtract(frobenius, spectral)).sum()
        self.add({"log_spectral_bound": self.values[OVER_MARGIN[0]] + math.log(ranks) / 2})

    def jacobian(self) -> None:
        self.add({"jacobian_norm": activations.jacobian_norm(self.net, self.x)})

    def curvature(self) -> None:
        rows = torch.randperm(len(self.x), generator=generator(self.seed, 2))[: curvature.EXAMPLES]
        x = self.x[rows.to(self.x.device)]
        self.add(curvature.curvature_measures(self.graph, [x], len(x), self.n_train)[1])

    def noise(self) -> None:
        sd = sharpness.tolerated_noise(self.graph, self.x, self.y, self.seed)
        squares = sum(float(each.square().sum()) for each in weights.blocks(self.layout).values())
        self.add({"sharpness": sd**-2, "pac_bayes_norm": squares / (2 * sd**2)})
        moved = self.values.get("distance_from_init", math.nan)
        self.add({"pac_bayes_distance": moved**2 / (2 * sd**2)})
