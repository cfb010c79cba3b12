"""A bound on any classifier's risk, from examples that it has not seen."""

from dataclasses import dataclass
from typing import Any

from scipy import stats

from xlc_helpers import robustness
from xlc_helpers._checks import require_int, require_non_negative
from xlc_helpers.certificates.examples import examples
from xlc_helpers.certificates.gaussian import GaussianMLP
from xlc_helpers.certificates.network import StochasticMLP
from xlc_helpers.models.loading.sources import Source, as_module
from xlc_helpers.robustness.inputs import prepared
from xlc_helpers.robustness.risks import all_logits, margin_losses


@dataclass(frozen=True)
class Holdout:
    """A classifier made ``errors`` on ``n`` examples. Both risks are in points.

    With ``eps`` above 0, an example counts as an error unless it is proved robust at that radius.
    """

    certified_risk: float
    empirical_risk: float
    errors: int
    n: int
    eps: float = 0.0


def largest_risk(errors: int, n: int, delta: float) -> float:
    """The risk, in points, at which so few errors would have the probability ``delta``."""
    return 100 * float(stats.beta.isf(delta, errors + 1, n - errors)) if errors < n else 100.0


def holdout(
    model: Source,
    x: Any,
    y: Any = None,
    *,
    target: str | None = None,
    eps: float = 0.0,
    delta: float = 0.05,
    candidates: int = 1,
) -> Holdout:
    """Bound the 0-1 risk of any classifier, with probability ``1 - delta``.

    The bound is Clopper and Pearson's, one-sided: the risk at which so few errors would have
    probability ``delta / candidates``. Ties and NaN logits count as errors.

    With ``eps``, the risk is the chance that some perturbation of that L2 length makes a new
    example wrong. The model must then be one that ``robustness.certified`` takes.

    The examples must be independent draws from the distribution of use. They must have played no
    part in training, in early stopping or in tuning, and nothing here can check that. A model whose
    outputs are random, or depend on the rest of the batch, is refused.

    Args:
        model: A module that maps inputs to logits, or the path of a model for ``models.load``.
        x: Inputs of shape (n, ...), or a torch ``Dataset`` or ``DataLoader``. Or any other source
            that ``data.load`` takes, of which the test split is used.
        y: For inputs, their integer labels, of shape (n,), counted from 0.
        target: For a table, the column that holds the classes.
        eps: The radius of an attack, an L2 length in the units of ``x``.
        delta: The probability, in (0, 1), that the certificate may fail.
        candidates: How many models or radii, all fixed in advance, you compare on these examples.

    Example:
        >>> logits, labels = torch.tensor([[3.0, 0.0]] * 300), torch.zeros(300, dtype=int)
        >>> found = certificates.holdout(torch.nn.Identity(), logits, labels)
        >>> found.errors, round(found.certified_risk, 2)  # About 3 / n.
        (0, 0.99)
    """
    require_non_negative("eps", eps)
    require_non_negative("delta", delta)
    if not 0 < delta < 1:
        raise ValueError(f"delta is a probability of failure, between 0 and 1, not {delta}.")
    require_int("candidates", candidates, 1)
    if isinstance(model, StochasticMLP | GaussianMLP):
        raise TypeError(
            f"holdout takes a fixed classifier. For a {type(model).__name__}, use certify."
        )
    model, (x, y, _) = as_module(model), examples(x, y, target, "test")
    if eps:
        # Each example that can be attacked is among these, and more errors only raise the bound.
        lost = ~robustness.certified(model, x, y, eps=eps)
    else:
        model, y = prepared(model, x, y)
        logits = all_logits(model, x)
        lost = margin_losses(logits, y.to(logits.device), 0.0)
    errors, n = int(lost.sum()), len(y)
    bound = largest_risk(errors, n, delta / candidates)
    return Holdout(bound, 100 * errors / n, errors, n, float(eps))
