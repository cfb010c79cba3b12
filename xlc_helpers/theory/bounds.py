"""PAC-Bayes bounds on a risk in [0, 1]. Risks are fractions here, and divergences are in nats."""

import math

from xlc_helpers.theory._arguments import number, probability


def _divergence(value: float, name: str) -> float:
    value = number(value, name)
    if not value >= 0:
        raise ValueError(f"{name} is a divergence in nats, and must be at least 0; got {value}.")
    return value


def _confidence_cost(factor: float, n: int, delta: float) -> float:
    """``log(factor sqrt(n) / delta)``."""
    size, delta = number(n, "n"), number(delta, "delta")
    if not (size >= 1 and size.is_integer()):
        raise ValueError(f"n counts examples, and must be a whole number of at least 1; got {n}.")
    if not 0 < delta < 1:
        raise ValueError(f"delta is the chance of failure, and must lie in (0, 1); got {delta}.")
    return math.log(factor) + math.log(size) / 2 - math.log(delta)


def _bregman(a: float, b: float, difference: float) -> float:
    """``a log(a / b) - a + b``, given ``b - a``. It is never negative, so sums do not cancel."""
    if a == 0:
        return b
    if b == 0:
        return math.inf
    if abs(difference) < 0.01 * a:
        return a * sum((-difference / a) ** k / k for k in range(9, 1, -1))
    if abs(difference) < 0.5 * a:
        return difference - a * math.log1p(difference / a)
    return difference + a * (math.log(a) - math.log(b))


def _kl(q: float, p: float) -> float:
    return _bregman(q, p, p - q) + _bregman(1 - q, 1 - p, q - p)


def binary_kl(q: float, p: float) -> float:
    """``kl(q, p) = q log(q / p) + (1 - q) log((1 - q) / (1 - p))``, between two coins.

    Args:
        q: A probability, such as a training risk, in [0, 1].
        p: A second probability, in [0, 1].

    Returns:
        A divergence, in nats.

    Example:
        >>> round(theory.binary_kl(0.0, 0.5), 4)  # log 2
        0.6931
    """
    return _kl(probability(q, "q"), probability(p, "p"))


def kl_inverse(q: float, budget: float) -> float:
    """The largest ``p`` with ``kl(q, p) <= budget``, by bisection that keeps the upper end.

    Args:
        q: A probability, such as a training risk, in [0, 1].
        budget: The largest divergence allowed, in nats.

    Example:
        >>> round(theory.kl_inverse(0.0, np.log(2)), 6)
        0.5
    """
    q, budget = probability(q, "q"), _divergence(budget, "budget")
    if budget == 0:
        return q
    low, high = q, 1.0
    while low < (middle := (low + high) / 2) < high:
        low, high = (low, middle) if _kl(q, middle) > budget else (middle, high)
    return high


def mcallester_bound(empirical_risk: float, kl: float, *, n: int, delta: float) -> float:
    """Theorem A.1: ``empirical_risk + sqrt((kl + log(2 sqrt(n) / delta)) / (2 n))``.

    With probability ``1 - delta`` over ``n`` independent examples, it bounds the risk of every
    posterior at once. A value above 1 is returned as it is, to show how vacuous it is.

    Args:
        empirical_risk: The training risk, as a fraction in [0, 1].
        kl: The KL divergence of the posterior from the prior, in nats.
        n: The number of training examples.
        delta: The probability, in (0, 1), that the bound may fail.

    Returns:
        A risk, as a fraction.

    Example:
        >>> round(theory.mcallester_bound(0.02, 100.0, n=10_000, delta=0.05), 3)
        0.094
    """
    cost = _divergence(kl, "kl") + _confidence_cost(2, n, delta)
    return probability(empirical_risk, "empirical_risk") + math.sqrt(cost / 2 / float(n))


def margin_bound(empirical_risk: float, kl: float, *, n: int, delta: float) -> float:
    """Theorem 3.1: ``empirical_risk + sqrt((2 kl + log(8 sqrt(n) / delta)) / (2 n))``.

    ``empirical_risk`` is one network's training risk at margin 2 gamma, and the result bounds its
    true risk at margin gamma. The caller answers for Eq. 10: half of the posterior must move no
    class probability, at any input, by more than gamma / 4. The result may exceed 1.

    Args:
        empirical_risk: The training risk, as a fraction in [0, 1].
        kl: The KL divergence of the posterior from the prior, in nats.
        n: The number of training examples.
        delta: The probability, in (0, 1), that the bound may fail.

    Returns:
        A risk, as a fraction.

    Example:
        >>> round(theory.margin_bound(0.02, 100.0, n=10_000, delta=0.05), 3)
        0.122
    """
    cost = 2 * _divergence(kl, "kl") + _confidence_cost(8, n, delta)
    return probability(empirical_risk, "empirical_risk") + math.sqrt(cost / 2 / float(n))


def inverted_kl_bound(empirical_risk: float, kl: float, *, n: int, delta: float) -> float:
    """``kl_inverse(empirical_risk, (kl + log(2 sqrt(n) / delta)) / n)``.

    It holds wherever ``mcallester_bound`` does, is never larger, and never exceeds 1.

    Args:
        empirical_risk: The training risk, as a fraction in [0, 1].
        kl: The KL divergence of the posterior from the prior, in nats.
        n: The number of training examples.
        delta: The probability, in (0, 1), that the bound may fail.

    Returns:
        A risk, as a fraction.

    Example:
        >>> round(theory.inverted_kl_bound(0.02, 100.0, n=10_000, delta=0.05), 3)
        0.048
    """
    cost = _divergence(kl, "kl") + _confidence_cost(2, n, delta)
    return kl_inverse(probability(empirical_risk, "empirical_risk"), cost / float(n))
