"""The whole procedure: split the data, learn priors and posteriors, and certify the best."""

import copy
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
import torch
from pydantic import Field, model_validator
from torch import Tensor

from xlc_helpers import theory
from xlc_helpers._checks import require_int
from xlc_helpers._device import generator, resolve
from xlc_helpers._options import Options
from xlc_helpers.certificates.bound import Certificate, certify, check_examples
from xlc_helpers.certificates.coupling import Coupling
from xlc_helpers.certificates.leakage import digests
from xlc_helpers.certificates.learning import learn_posterior, learn_prior
from xlc_helpers.certificates.network import StochasticMLP
from xlc_helpers.models import MLP, fingerprint
from xlc_helpers.training import Stages


class Plan(Options):
    """The options of ``search``. The manual's page on theory and certificates describes them."""

    depth: int = Field(3, ge=1)
    width: int = Field(256, ge=1)
    prior_fraction: float = Field(0.5, ge=0, lt=1)
    prior_epochs: int = Field(15, ge=1)
    prior_lr: float = Field(3e-3, gt=0)
    augment: bool = False
    prior_scales: tuple[Annotated[float, Field(gt=0)], ...] = Field((0.05, 0.2), min_length=1)
    posterior_epochs: int = Field(2, ge=1)
    posterior_lr: float = Field(3e-3, gt=0)
    tau_fractions: tuple[Annotated[float, Field(gt=-1, lt=1)], ...] = ()
    ranks: tuple[Annotated[int, Field(ge=1)], ...] = ()
    coupling_epochs: int = Field(2, ge=1)
    coupling_lr: float = Field(0.02, gt=0)
    passes: int = Field(30, ge=1)
    delta: float = Field(0.035, gt=0, lt=1)
    monte_carlo_delta: float = Field(0.01, gt=0)
    searches: int = Field(1, ge=1)
    seed: int = Field(0, ge=0)
    split_seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.monte_carlo_delta >= self.delta:
            raise ValueError("monte_carlo_delta is a part of delta, so it must be smaller")
        if self.depth == 1 and (self.tau_fractions or self.ranks):
            raise ValueError("tau_fractions and ranks correlate layers, so they need depth >= 2")
        return self

    @property
    def priors(self) -> int:
        return self.searches * len(self.prior_scales)

    @property
    def posteriors(self) -> int:
        """Only the best scale is given couplings, but any might have been, so all are counted."""
        return self.priors * (2 + len(self.tau_fractions) + len(self.ranks))


@dataclass(frozen=True)
class Search:
    """The outcome of ``search``: the best network and its certificate, and all that was tried.

    ``candidates`` has a row for each posterior. All their certificates hold at once. Its
    ``change`` is the empirical risk minus that of the best independent posterior, in points, and
    ``change_se`` is the Monte Carlo standard error of that. ``n`` counts the bound's examples.
    """

    certificate: Certificate
    n: int
    network: StochasticMLP = field(repr=False)
    candidates: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class _Candidate:
    labels: dict[str, Any]
    network: StochasticMLP
    certificate: Certificate


def search(
    x: Tensor,
    y: Tensor,
    n_classes: int,
    *,
    device: str = "auto",
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **options: Any,
) -> Search:
    """Train a stochastic ReLU network on ``(x, y)``, and certify its 0-1 risk.

    A random share of the examples trains the prior's mean. The others train the posteriors and
    enter the bound. Every prior and posterior tried is paid for in ``delta``. ``options`` are the
    parameters of the certify notebook, such as ``depth``, ``prior_scales`` and ``ranks``.

    ``checkpoint`` names a folder that keeps the prior and each finished candidate. The same call
    resumes from it, to the same numbers as an unbroken search.

    Args:
        x: Inputs of shape (n, ...), such as images (n, channels, height, width) in [0, 1].
        y: Integer labels of shape (n,), counted from 0.
        n_classes: The number of classes.
        device: ``"cpu"``, a GPU such as ``"cuda"``, or ``"auto"``.
        checkpoint: A folder in which to keep finished work.
        progress: Whether to show a progress bar.
        **options: Parameters of the certify notebook.

    Example:
        >>> options = {"width": 16, "prior_epochs": 30, "prior_lr": 0.02, "prior_scales": [0.05]}
        >>> found = certificates.search(digits.x_train, digits.y_train, 10, **options).certificate
        >>> found.empirical_risk < found.certified_risk < 50
        True
    """
    plan, where = Plan(**options), resolve(device)
    require_int("n_classes", n_classes, 2)
    check_examples(x, y, None, n_classes)
    # The model is never standardised: statistics of all the data would leak into the prior.
    model = MLP(x.shape[1:], n_classes, plan.depth, plan.width, "relu", seed=plan.seed).to(where)
    if plan.augment and x.ndim != 4:
        raise ValueError("augment turns and shifts images, so x must be (n, channels, h, w).")
    if plan.ranks:
        Coupling(model.widths, max(plan.ranks))  # Refuses a rank that is too high, before training.

    order = torch.randperm(len(y), generator=generator(plan.split_seed, 6)).to(y.device)
    first, rest = order.tensor_split([int(plan.prior_fraction * len(y))])
    owner = {"plan": plan.model_dump(mode="json", exclude_defaults=True), "classes": int(n_classes)}
    if checkpoint is not None:
        owner["data"] = fingerprint({"x": x, "y": y})
    stages = Stages(None if checkpoint is None else Path(checkpoint), owner)

    def prior() -> tuple[dict[str, Tensor], None]:
        learn_prior(
            model, x[first].to(where, torch.float32), y[first].to(where),
            epochs=plan.prior_epochs, lr=plan.prior_lr, augment=plan.augment, seed=plan.seed,
            label="Prior" if progress else None,
        )  # fmt: skip
        return model.state_dict(), None

    if len(first):
        model.load_state_dict(stages.once("prior", prior)[0])
    stage = _Stage(plan, x[rest].to(where, torch.float32), y[rest].to(where), stages, progress)
    tried = [each for scale in plan.prior_scales for each in stage.independent(model, scale)]
    base = _best(tried)
    tried += stage.correlated(base)
    best = _best(tried)
    best.network.seen = digests(x[first])
    table = pd.DataFrame([_row(each, base) for each in tried])
    return Search(best.certificate, len(rest), best.network, table)


@dataclass(frozen=True)
class _Stage:
    """The work on the examples that the prior has not seen."""

    plan: Plan
    x: Tensor
    y: Tensor
    stages: Stages
    progress: bool

    def independent(self, model: MLP, scale: float) -> Iterator[_Candidate]:
        plan, make = self.plan, partial(StochasticMLP, model.weights, scale)
        yield self._certified(make, None, posterior="prior", prior_scale=scale)
        training = (plan.posterior_epochs, plan.posterior_lr)
        yield self._certified(make, training, posterior="independent", prior_scale=scale)

    def correlated(self, base: _Candidate) -> Iterator[_Candidate]:
        """Means and variances stay those of ``base``, so any change is the coupling's."""
        plan, widths, scale = self.plan, base.network.widths, base.labels["prior_scale"]

        def coupled(coupling: Coupling) -> StochasticMLP:
            network = copy.deepcopy(base.network).requires_grad_(False)
            network.coupling = coupling.to(self.x.device)
            return network

        for share in plan.tau_fractions:
            make = partial(
                coupled, Coupling.all_ones(widths, share * theory.max_common_tau(widths))
            )
            yield self._certified(
                make, None, posterior="all_ones", prior_scale=scale, tau_fraction=share
            )
        for rank in plan.ranks:
            make = partial(coupled, Coupling(widths, rank, seed=plan.seed))
            training = (plan.coupling_epochs, plan.coupling_lr)
            yield self._certified(
                make, training, posterior="low_rank", prior_scale=scale, rank=rank
            )

    def _certified(
        self, make: Callable[[], StochasticMLP], training: tuple[int, float] | None, **labels: Any
    ) -> _Candidate:
        """Make a posterior, train it for so many epochs at that rate, and certify it."""
        network, name = make(), "-".join(map(str, labels.values()))

        def work() -> tuple[dict[str, Tensor], dict[str, Any]]:
            if training is not None:
                learn_posterior(
                    network, self.x, self.y, epochs=training[0], lr=training[1],
                    seed=self.plan.seed, label=name if self.progress else None,
                )  # fmt: skip
            # One seed for all, so that differences are precise. A union bound allows that.
            names = {"passes", "delta", "monte_carlo_delta", "priors", "posteriors", "seed"}
            options = {name: getattr(self.plan, name) for name in names}
            # The split is our own, so there is no overlap to look for.
            found = certify(network, self.x, self.y, prior_saw=self.x[:0], **options)
            return network.state_dict() if training else {}, asdict(found)

        state, found = self.stages.once(name, work)
        network.load_state_dict(state, strict=bool(training))
        certificate = Certificate(**found | {"pass_risks": tuple(found["pass_risks"])})
        return _Candidate(labels, network, certificate)


def _best(candidates: list[_Candidate]) -> _Candidate:
    return min(candidates, key=lambda each: each.certificate.certified_risk)


def _row(candidate: _Candidate, base: _Candidate) -> dict[str, Any]:
    certificate, coupling = candidate.certificate, candidate.network.coupling
    changes = pd.Series(certificate.pass_risks) - pd.Series(base.certificate.pass_risks)
    return {
        "posterior": None,
        "prior_scale": None,
        "tau_fraction": float("nan"),
        "rank": float("nan"),
        **candidate.labels,
        "kl": certificate.kl,
        "coupling_kl": 0.0 if coupling is None else float(coupling.kl().detach()),
        "empirical_risk": certificate.empirical_risk,
        "empirical_bound": certificate.empirical_bound,
        "certified_risk": certificate.certified_risk,
        "change": changes.mean(),
        "change_se": changes.sem(),
    }
