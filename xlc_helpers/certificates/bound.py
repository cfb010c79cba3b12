"""From Monte Carlo errors to a certificate, with every choice paid for."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from xlc_helpers import theory
from xlc_helpers._checks import require_int, require_non_negative
from xlc_helpers._device import full_precision, generator
from xlc_helpers.certificates.draws import draw_proofs, draw_risks, mean_bound, mean_floor
from xlc_helpers.certificates.examples import examples
from xlc_helpers.certificates.gaussian import GaussianMLP
from xlc_helpers.certificates.leakage import check_prior
from xlc_helpers.certificates.network import StochasticMLP, Streams
from xlc_helpers.robustness.risks import margin_losses
from xlc_helpers.training.stages import Stages

_ROWS = 4096  # Draws at a time, which keeps the activations in cache.


@dataclass(frozen=True)
class Certificate:
    """Risks of a stochastic network, in points.

    ``empirical_risk`` is the mean of ``pass_risks``. ``empirical_bound`` adds the Monte Carlo
    error to it, and ``certified_risk`` adds the PAC-Bayes term to that. ``kl`` is in nats.
    With ``eps`` above 0, an example counts as an error unless it is proved robust at that radius.
    """

    certified_risk: float
    empirical_bound: float
    empirical_risk: float
    kl: float
    pass_risks: tuple[float, ...]
    eps: float = 0.0


def streams(*key: int) -> Streams:
    return generator(*key, 1), generator(*key, 2)


def errors(logits: Tensor, y: Tensor) -> Tensor:
    """The 0-1 losses of logits of shape (passes, n, classes). Ties and NaN count as errors."""
    return margin_losses(logits.flatten(0, 1), y.repeat(len(logits)), 0.0).view(len(logits), -1)


def check_examples(x: Tensor, y: Tensor, inputs: int | None, classes: int) -> None:
    if inputs not in (None, x[0].numel()):
        raise ValueError(f"The network takes {inputs} inputs, but x has {x[0].numel()} a row.")
    if y.min() < 0 or y.max() >= classes:
        raise ValueError(f"y must hold labels from 0 to {classes - 1}.")


@torch.no_grad()
def pass_risks(
    network: StochasticMLP, x: Tensor, y: Tensor, passes: int, random: Streams
) -> Tensor:
    """The error in each pass over the data, in points."""
    device, rows = network.spreads.device, max(1, _ROWS // passes)
    wrong = torch.zeros(passes, dtype=torch.int64, device=device)
    for xs, ys in zip(x.split(rows), y.split(rows), strict=True):
        wrong += errors(network(xs.to(network.spreads), random, passes), ys.to(device)).sum(1)
    return 100 * wrong.double().cpu() / len(y)


@full_precision()
def mean_risk(
    network: StochasticMLP | GaussianMLP,
    x: Tensor,
    y: Tensor,
    passes: int,
    *key: int,
    eps: float = 0.0,
) -> float:
    """An estimate of the error, or with ``eps`` of the share that is not proved, in points."""
    if isinstance(network, StochasticMLP):
        return float(pass_risks(network, x, y, passes, streams(*key)).mean())
    if eps:
        left, rescued = draw_proofs(network, x, y, eps, passes, key, Stages(None))
        return 100 * max(0.0, float(left.mean() - rescued.mean()))
    return 100 * float(draw_risks(network, x, y, passes, generator(*key)).mean())


@full_precision()
def certify(
    network: StochasticMLP | GaussianMLP,
    x: Any,
    y: Any = None,
    *,
    target: str | None = None,
    eps: float = 0.0,
    passes: int = 30,
    delta: float = 0.035,
    monte_carlo_delta: float = 0.01,
    priors: int = 1,
    posteriors: int = 1,
    seed: int = 0,
    prior_saw: Any = None,
) -> Certificate:
    """Bound the 0-1 risk of ``network``, with probability ``1 - delta`` in all.

    With ``q`` the error over ``passes * n`` independent draws of the weights, the empirical risk
    is at most ``kl_inverse(q, log(posteriors / monte_carlo_delta) / (passes n))``. That goes into
    ``inverted_kl_bound`` with ``(delta - monte_carlo_delta) / priors``.

    A ``GaussianMLP``'s draws are costly. Each of its passes makes 1,000, and tries each on 256
    random examples. Markov's inequality then bounds the empirical risk.

    With ``eps``, the risk is the chance that some perturbation of that L2 length makes a new
    example wrong, even if the attacker knows the drawn weights. It needs a ``GaussianMLP``.

    The examples must be independent, and the prior must not have seen them. If you will report
    the best of several certificates, give the number of ``priors`` and of ``posteriors`` tried.
    Multiply both by the number of radii that you compare. For a network from a run, start from its
    record's ``n_priors`` and ``n_posteriors``.

    Examples that the prior is known to have seen are refused. A network from ``search`` knows
    them; for your own, give ``prior_saw``. Without it, a prior that seems trained is refused.

    Args:
        network: The posterior, with its prior.
        x: Inputs of shape (n, ...), or a torch ``Dataset`` or ``DataLoader``. Or any other source
            that ``data.load`` takes, of which the training split is used.
        y: For inputs, their integer labels, of shape (n,), counted from 0.
        target: For a table, the column that holds the classes.
        eps: The radius of an attack, an L2 length in the units of ``x``.
        passes: Draws of the weights for each example; for a ``GaussianMLP``, thousands of draws.
        delta: The probability, in (0, 1), that the certificate may fail.
        monte_carlo_delta: The part of ``delta`` spent on those draws.
        priors: How many priors you have tried.
        posteriors: How many posteriors you have tried.
        seed: Fixes every random draw.
        prior_saw: Every input on which the prior was trained or tuned, of shape (m, ...), and
            scaled as ``x`` is. For none, give ``x[:0]``.

    Example:
        >>> means = [torch.ones(1, 1), torch.tensor([[9.0], [0.0]])]  # Always class 0.
        >>> sure = certificates.StochasticMLP(means, prior_scale=0.01)
        >>> found = certificates.certify(sure, torch.ones(1000, 1), [0] * 1000)
        >>> found.empirical_risk, round(found.certified_risk, 1)
        (0.0, 0.9)
    """
    for name, count in (("passes", passes), ("priors", priors), ("posteriors", posteriors)):
        require_int(name, count, 1)
    require_int("seed", seed, 0)
    require_non_negative("eps", eps)
    require_non_negative("delta", delta)
    require_non_negative("monte_carlo_delta", monte_carlo_delta)
    if not 0 < monte_carlo_delta < delta < 1:
        raise ValueError(
            "delta is the total, so 0 < monte_carlo_delta < delta < 1 is needed; got "
            f"{monte_carlo_delta} and {delta}."
        )
    if not isinstance(network, StochasticMLP | GaussianMLP):
        raise TypeError(
            f"network must be a StochasticMLP or a GaussianMLP, not {type(network).__name__}."
        )
    if eps and isinstance(network, StochasticMLP):
        raise TypeError(
            "eps needs a GaussianMLP, such as search(x, y, eps=...) fits. For a fixed network, use "
            "holdout with eps."
        )
    coupling = getattr(network, "coupling", None)
    if coupling is not None and coupling.widths != network.widths:
        raise ValueError(
            f"The coupling has widths {coupling.widths}; build it with the network's, "
            f"{network.widths}."
        )
    x, y, _ = examples(x, y, target, "train")
    check_examples(x, y, math.prod(network.encoding.shape), network.widths[-1])
    check_prior(network, x, y, prior_saw)
    chances = (delta - monte_carlo_delta) / priors, monte_carlo_delta / posteriors
    return bounded(network, x, y, float(eps), passes, *chances, seed, Stages(None))


def bounded(
    network: StochasticMLP | GaussianMLP,
    x: Tensor,
    y: Tensor,
    eps: float,
    passes: int,
    prior_delta: float,
    draws_delta: float,
    seed: int,
    stages: Stages,
    label: str | None = None,
) -> Certificate:
    """``certify``, for arguments that are checked, and one prior's and one posterior's chances."""
    if isinstance(network, StochasticMLP):
        risks = pass_risks(network, x, y, passes, streams(seed, 0))
        budget = -math.log(draws_delta) / (passes * len(y))
        empirical = theory.kl_inverse(float(risks.mean()) / 100, budget)
    elif eps:
        left, rescued = draw_proofs(network, x, y, eps, passes, (seed, 10), stages, label)
        risks = 100 * (left.mean(1) - rescued.mean(1)).clamp_min(0)
        empirical = mean_bound(left, draws_delta / 2) - mean_floor(rescued, draws_delta / 2)
    else:
        draws = draw_risks(network, x, y, passes, generator(seed, 9))
        risks, empirical = 100 * draws.mean(1), mean_bound(draws, draws_delta)
    observed, kl, empirical = float(risks.mean()), float(network.kl().detach()), max(0.0, empirical)
    certified = theory.inverted_kl_bound(empirical, kl, n=len(y), delta=prior_delta)
    return Certificate(100 * certified, 100 * empirical, observed, kl, tuple(risks.tolist()), eps)
