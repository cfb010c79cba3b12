"""The whole procedure: split the data, learn priors and posteriors, and certify the best."""

import copy
import json
import math
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from xlc_helpers import theory
from xlc_helpers._checks import require_int
from xlc_helpers._device import full_precision, generator, resolve
from xlc_helpers.certificates.blocks import layer_shares
from xlc_helpers.certificates.bound import Certificate, bounded, check_examples
from xlc_helpers.certificates.coupling import Coupling
from xlc_helpers.certificates.curvature import fit_to_curvature
from xlc_helpers.certificates.encoding import Encoding
from xlc_helpers.certificates.examples import examples
from xlc_helpers.certificates.gaussian import GaussianMLP, block_sizes
from xlc_helpers.certificates.held_out import Holdout, holdout
from xlc_helpers.certificates.leakage import Network, digests
from xlc_helpers.certificates.learning import learn_posterior, learn_prior
from xlc_helpers.certificates.network import StochasticMLP
from xlc_helpers.certificates.plan import Plan
from xlc_helpers.models import MLP
from xlc_helpers.models.loading.fingerprints import fingerprint
from xlc_helpers.training.stages import Stages


@dataclass(frozen=True)
class Search:
    """The outcome of ``search``: the best network and its certificate, and all that was tried.

    ``candidates`` has a row for each posterior. All their certificates hold at once. Its
    ``change`` is the empirical risk minus that of the best independent posterior, in points, and
    ``change_se`` is the Monte Carlo standard error of that. ``n`` counts the bound's examples.
    With ``covariances``, the changes are from the best diagonal posterior, or else the first.

    If the prior was learnt, ``holdout`` bounds the fixed network at its mean on the same examples.
    That is a certificate of its own, at the same ``delta``, and it is often the better one.
    ``dense`` is the best posterior with blocks between its layers, if one was fitted.
    """

    certificate: Certificate
    n: int
    network: Network = field(repr=False)
    candidates: pd.DataFrame = field(repr=False)
    holdout: Holdout | None = None
    dense: GaussianMLP | None = field(default=None, repr=False)


@dataclass(frozen=True)
class _Candidate:
    labels: dict[str, Any]
    network: Any
    certificate: Certificate


@full_precision()
def search(
    x: Any,
    y: Any = None,
    n_classes: int | None = None,
    *,
    target: str | None = None,
    device: str = "auto",
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **options: Any,
) -> Search:
    """Train a stochastic ReLU network on ``(x, y)``, and certify its 0-1 risk.

    A random share of the examples trains the prior's mean. The others train the posteriors and
    enter the bound. Every prior and posterior tried is paid for in ``delta``. ``options`` are the
    parameters of the certify notebook, such as ``depth``, ``prior_scales`` and ``ranks``.
    With ``covariances``, the posteriors are fitted to the loss's curvature. Those can certify a
    network with ``prior_fraction=0``, which holds no example back. Options that are left out suit
    the prior and the number of examples. A learnt prior standardises the columns of a table.

    With ``eps``, the risk is the chance that some perturbation of that L2 length, in the units of
    ``x``, makes a new example wrong. The attacker may know the drawn weights. The network is then
    trained for a proof of robustness, and by default its prior sees no data.

    ``checkpoint`` names a folder that keeps the prior and each finished candidate. The same call
    resumes from it, to the same numbers as an unbroken search.

    Args:
        x: Inputs of shape (n, ...), or a torch ``Dataset`` or ``DataLoader``. Or any other source
            that ``data.load`` takes, of which the training split is used.
        y: For inputs, their integer labels, of shape (n,), counted from 0.
        n_classes: The number of classes. None takes it from the data.
        target: For a table, the column that holds the classes.
        device: ``"cpu"``, a GPU such as ``"cuda"``, or ``"auto"``.
        checkpoint: A folder in which to keep finished work.
        progress: Whether to show a progress bar.
        **options: Parameters of the certify notebook.

    Example:
        >>> found = certificates.search(digits, width=16, passes=3).certificate
        >>> found.empirical_risk < found.certified_risk < 50
        True
    """
    plan, where = Plan(**options), resolve(device)
    x, y, classes = examples(x, y, target, "train")
    n_classes = classes if n_classes is None else n_classes
    require_int("n_classes", n_classes, 2)
    plan = plan.suited(len(y), x.shape[1:], n_classes)
    check_examples(x, y, None, n_classes)
    order = torch.randperm(len(y), generator=generator(plan.split_seed, 6)).to(y.device)
    first, rest = order.tensor_split([int(plan.prior_fraction * len(y))])
    count = x[0].numel() if plan.features == "pixels" else plan.n_features
    encoding = Encoding(plan.features, tuple(x.shape[1:]), count)
    # A radius is in the columns' own units, and standardising would stretch its ball unevenly.
    if x.ndim != 4 and len(first) and not plan.eps:
        encoding = Encoding.standardising(x[first])
    model = MLP((encoding.count,), n_classes, plan.depth, plan.width, "relu", seed=plan.seed)
    model = model.to(where)
    for covariance in plan.covariances:
        block_sizes(model.widths, covariance)  # Refuses a block that is too large, before training.
    if plan.augment and x.ndim != 4:
        raise ValueError(f"augment turns and shifts images, and x has the shape {tuple(x.shape)}.")
    if plan.ranks:
        Coupling(model.widths, max(plan.ranks))  # Refuses a rank that is too high, before training.

    owner = {"plan": plan.departures("certify"), "classes": int(n_classes)}
    owner |= {"inputs": encoding.count} if encoding.mean else {}
    if checkpoint is not None:
        owner["data"] = fingerprint({"x": x, "y": y})
    stages = Stages(None if checkpoint is None else Path(checkpoint), owner)

    def prior() -> tuple[dict[str, Tensor], None]:
        seen = x[first].to(where, torch.float32)
        learn_prior(
            model, seen if plan.augment else encoding(seen), y[first].to(where),
            epochs=plan.prior_epochs, lr=plan.prior_lr, augment=plan.augment, seed=plan.seed,
            label="Prior" if progress else None,
        )  # fmt: skip
        return model.state_dict(), None

    if len(first):
        model.load_state_dict(stages.once("prior", prior)[0])
    unseen = x[rest].to(where, torch.float32), y[rest].to(where)
    stage = _Stage(plan, encoding, *unseen, stages, progress)
    if plan.covariances:
        tried = list(stage.curved(model))
        base = _best([each for each in tried if each.network.covariance == "diagonal"] or tried[:1])
    else:
        tried = [each for scale in plan.prior_scales for each in stage.independent(model, scale)]
        base = _best(tried)
        tried += stage.correlated(base)
    best = _best(tried)
    seen = digests(x[first])
    for each in tried:
        each.network.seen = seen
    table = pd.DataFrame([_row(each, base) for each in tried])
    plain = None
    if len(first):
        features, eps = stage.features()
        plain = holdout(
            model, features, stage.y, eps=eps, delta=plan.delta, candidates=plan.searches
        )
    joined = [each for each in tried if each.labels["posterior"] == "full" and plan.depth > 1]
    dense = _best(joined).network if joined else None
    return Search(best.certificate, len(rest), best.network, table, plain, dense)


@dataclass(frozen=True)
class _Stage:
    """The work on the examples that the prior has not seen."""

    plan: Plan
    encoding: Encoding
    x: Tensor
    y: Tensor
    stages: Stages
    progress: bool

    def features(self) -> tuple[Tensor, float]:
        """The network's inputs, and how far an attack can move them."""
        eps = self.plan.eps
        return self.encoding.balls(self.x, eps) if eps else (self.encoding(self.x), 0.0)

    def independent(self, model: MLP, scale: float) -> Iterator[_Candidate]:
        plan, make = self.plan, partial(StochasticMLP, model.weights, scale, self.encoding)
        yield self._certified(make(), None, posterior="prior", prior_scale=scale)
        train = self._descent(plan.posterior_epochs, plan.posterior_lr)
        yield self._certified(make(), train, posterior="independent", prior_scale=scale)

    def correlated(self, base: _Candidate) -> Iterator[_Candidate]:
        """Means and variances stay those of ``base``, so any change is the coupling's."""
        plan, widths, scale = self.plan, base.network.widths, base.labels["prior_scale"]

        def coupled(coupling: Coupling) -> StochasticMLP:
            network = copy.deepcopy(base.network).requires_grad_(False)
            network.coupling = coupling.to(self.x.device)
            return network

        for share in plan.tau_fractions:
            network = coupled(Coupling.all_ones(widths, share * theory.max_common_tau(widths)))
            yield self._certified(
                network, None, posterior="all_ones", prior_scale=scale, tau_fraction=share
            )
        for rank in plan.ranks:
            network = coupled(Coupling(widths, rank, seed=plan.seed))
            train = self._descent(plan.coupling_epochs, plan.coupling_lr)
            yield self._certified(
                network, train, posterior="low_rank", prior_scale=scale, rank=rank
            )

    def curved(self, model: MLP) -> Iterator[_Candidate]:
        plan, (features, eps) = self.plan, self.features()
        fit = partial(
            fit_to_curvature, features=features, y=self.y, eps=eps, rounds=plan.curvature_rounds,
            lr=plan.curvature_lr, seed=plan.seed,
        )  # fmt: skip
        for scale in plan.prior_scales:
            for covariance in plan.covariances:
                network = GaussianMLP(model.weights, scale, covariance, self.encoding)
                yield self._certified(network, fit, posterior=covariance, prior_scale=scale)

    def _descent(self, epochs: int, lr: float) -> Callable[..., None]:
        return partial(
            learn_posterior, x=self.x, y=self.y, epochs=epochs, lr=lr, seed=self.plan.seed
        )

    def _certified(
        self, network: Network, train: Callable[..., None] | None, **labels: Any
    ) -> _Candidate:
        """Train a posterior, if there is a way to, and certify it."""
        plan, name = self.plan, "-".join(map(str, labels.values()))
        label, folder = name if self.progress else None, self.stages.folder
        # Proofs are slow, so the fit and each of their passes are kept too.
        parts = replace(self.stages, folder=folder / name if folder and plan.eps else None)

        def fit() -> tuple[dict[str, Tensor], None]:
            if train is None:
                return {}, None
            train(network, label=label)
            return network.state_dict(), None

        def work() -> tuple[Mapping[str, Tensor], dict[str, Any]]:
            state = parts.once("fit", fit)[0]
            network.load_state_dict(state, strict=train is not None)
            seed = plan.seed  # One for all, so that differences are precise. A union allows that.
            if plan.covariances:
                # Fresh draws for each plan, which may have been chosen by an earlier one's.
                text = json.dumps(plan.departures("certify"), separators=(",", ":"))
                seed = zlib.crc32(text.encode())
            found = bounded(
                network, self.x, self.y, plan.eps, plan.passes,
                (plan.delta - plan.monte_carlo_delta) / plan.priors,
                plan.monte_carlo_delta / plan.posteriors, seed, parts, label,
            )  # fmt: skip
            return state, asdict(found)

        state, found = self.stages.once(name, work)
        network.load_state_dict(state, strict=train is not None)
        certificate = Certificate(**found | {"pass_risks": tuple(found["pass_risks"])})
        return _Candidate(labels, network, certificate)


def _best(candidates: list[_Candidate]) -> _Candidate:
    return min(candidates, key=lambda each: each.certificate.certified_risk)


def _row(candidate: _Candidate, base: _Candidate) -> dict[str, Any]:
    certificate, network = candidate.certificate, candidate.network
    changes = pd.Series(certificate.pass_risks) - pd.Series(base.certificate.pass_risks)
    return {
        "posterior": None,
        "prior_scale": None,
        "tau_fraction": math.nan,
        "rank": math.nan,
        **candidate.labels,
        "kl": certificate.kl,
        **_parts_of_kl(network),
        "empirical_risk": certificate.empirical_risk,
        "empirical_bound": certificate.empirical_bound,
        "certified_risk": certificate.certified_risk,
        "change": changes.mean(),
        "change_se": changes.sem(),
    }


@torch.no_grad()
def _parts_of_kl(network: Network) -> dict[str, float]:
    if isinstance(network, StochasticMLP):
        return {"coupling_kl": 0.0 if network.coupling is None else float(network.coupling.kl())}
    dense = network.covariance == "full"
    between = sum(layer_shares(network.covariance_matrix(), network.sizes)) if dense else 0.0
    return {"mean_kl": float(network.mean_kl()), "coupling_kl": between}
