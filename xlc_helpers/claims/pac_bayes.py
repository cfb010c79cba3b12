"""Theorems A.1 and 3.1, and Lemmas A.2 to A.5. Chapter 7's cells hold their algebra.

The functions here are second checks, in numbers. Their keyword arguments give wrong variants.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from itertools import product

import numpy as np
from mpmath import iv
from scipy import stats

from xlc_helpers.claims._algebra import claims_in
from xlc_helpers.claims.claim import Evidence, Kind, Outcome, Statement
from xlc_helpers.claims.derivation import Derivation

# From this n on, Theorem A.1's one-sided moment has a closed-form bound that is small enough.
LARGE_N = 100


def coins_are_worst(*, sign: int = 1) -> Outcome:
    """Lemma A.3, by enumeration in rationals. ``sign = -1`` makes the functions concave."""
    functions: list[Callable] = [max, lambda x: sum(x) ** 4, lambda x: abs(sum(x) - 1)]
    values = (Fraction(0), Fraction(1, 3), Fraction(1))
    laws = [w for w in product(range(5), repeat=3) if sum(w) == 4]
    slack = []
    for h, law, n in product(functions, laws, range(1, 5)):
        chance = {value: Fraction(w, 4) for value, w in zip(values, law, strict=True)}
        mu = sum(value * p for value, p in chance.items())
        left = sum(h(x) * math.prod(map(chance.__getitem__, x)) for x in product(values, repeat=n))
        right = sum(
            math.comb(n, k) * mu**k * (1 - mu) ** (n - k) * h([1] * k + [0] * (n - k))
            for k in range(n + 1)
        )
        slack.append(sign * (right - left))
    detail = (
        f"Enumerated {len(slack)} cases: three convex functions, {len(laws)} laws on "
        f"$\\{{0, 1/3, 1\\}}$ and $n \\le 4$. The least slack is {min(slack)}."
    )
    return Outcome(min(slack) >= 0, Evidence.EXACT, detail)


@cache
def kl_moment(n: int) -> Fraction:
    """``xi(n) = E exp(n kl(mean of n coins, mu))``, which does not depend on mu."""
    return Fraction(sum(math.comb(n, k) * k**k * (n - k) ** (n - k) for k in range(n + 1)), n**n)


def moment_bounds(*, endpoints: int = 2) -> Outcome:
    """Eq. 49 in interval arithmetic, with no use of Stirling's formula."""
    holds = True
    for n in range(3, 61):
        xi = iv.mpf(kl_moment(n).numerator) / kl_moment(n).denominator
        c = iv.fsum(1 / iv.sqrt(k * (n - k)) for k in range(1, n))
        lower = iv.sqrt(n / (2 * iv.pi)) * c * iv.exp(iv.mpf(-1) / 6) + endpoints
        upper = iv.exp(iv.mpf(1) / (12 * n)) * iv.sqrt(n * iv.pi / 2) + endpoints
        holds &= lower.b < xi.a and xi.b < upper.a and (2 - iv.mpf(2) / n).b < c.a < iv.pi.a
    detail = r"Both bounds also hold in interval arithmetic for $3 \le n \le 60$."
    return Outcome(holds, Evidence.EXACT, detail)


@cache
def one_sided_moment(n: int) -> float:
    """An upper bound, over every mu, on ``E exp(2 n (mu - mean of n coins)_+^2)``.

    On a cell of the grid the integrand is largest at the cell's right end, and the coins come up
    lowest at its left end, so no mu between grid points is missed.
    """
    cells = max(200, 12_000 // n)  # The bound is nearly tight at n = 3.
    edges, heads = np.linspace(0, 1, cells + 1)[:, None], np.arange(n + 1)
    exponent = 2 * n * np.maximum(edges[1:] - heads / n, 0) ** 2
    return float(np.exp(stats.binom.logpmf(heads, n, edges[:-1]) + exponent).sum(1).max())


def mcallester(*, first_n: int = 3, factor: float = 1) -> Outcome:
    """Theorem A.1 as printed: the one-sided moment is at most ``factor sqrt(n)``."""
    small = max(one_sided_moment(n) / math.sqrt(n) for n in range(first_n, LARGE_N))
    n, window = LARGE_N, 0.55
    mass = 2 * math.asin(math.sqrt(window + 1 / n)) + math.pi * math.exp(-4 * n * window**4 / 9)
    large = 2 / math.sqrt(n) + math.exp(1 / (12 * n)) * mass / math.sqrt(2 * math.pi)
    detail = (
        f"The one-sided moment is at most {small:.3f}$\\sqrt n$ for ${first_n} \\le n < {n}$, by "
        f"a floating-point enclosure that covers every risk, and at most {large:.3f}$\\sqrt n$ "
        "beyond, by a closed-form bound."
    )
    return Outcome(max(small, large) <= factor, Evidence.NUMERICAL, detail)


_claim, _shown = claims_in("07_pac_bayes"), partial(Derivation, "07_pac_bayes")
_MCALLESTER = "corners coins cancel stirling change-of-measure quartic"
_CONSTANTS = "moment margin printed-constants"

CLAIMS = (
    _claim(
        "lemma-a2",
        "A point of the cube is a mixture of its corners",
        "Lemma A.2",
        Statement(
            r"For $x \in [0,1]^n$, summing over the corners $\eta$, "
            r"$$x = \sum_\eta \eta \prod_i x_i^{\eta_i}(1-x_i)^{1-\eta_i}.$$",
            _shown(
                "corners",
                Evidence.EXACT,
                lambda found: (
                    "Both sides agree as polynomials in $x$, and the weights sum to 1, for "
                    f"$n \\le {found.coins}$."
                ),
            ),
        ),
        kind=Kind.THEOREM,
    ),
    _claim(
        "lemma-a3",
        "Coins maximise convex moments",
        "Lemma A.3",
        Statement(
            "Among independent samples in $[0,1]$ with a given mean, coins maximise the "
            "expectation of every convex symmetric function.",
            _shown(
                "corners coins",
                Evidence.EXACT,
                lambda found: (
                    f"At $n = {found.coins}$, sympy finds the binomial weights for any function."
                ),
                also=coins_are_worst,
            ),
        ),
        kind=Kind.THEOREM,
        note="Eq. 46 of the proof is read in expectation, which is how the proof uses it.",
    ),
    _claim(
        "lemma-a4",
        "The moment of the binary kl",
        "Lemma A.4",
        Statement(
            r"Let $\xi(n)$ be the mean of $e^{n\,\mathrm{kl}}$ for $n$ coins. For $n \ge 3$, "
            r"$$\begin{aligned}\xi(n) &< 2 + e^{1/(12n)}\sqrt{n\pi/2}, \\ "
            r"\xi(n) &> 2 + e^{-1/6}c_n\sqrt{n/2\pi}.\end{aligned}$$ "
            r"Here $c_n$ sums $1/\sqrt{k(n-k)}$ over $0 < k < n$. "
            r"Also $\xi(n) \le 2\sqrt n$ for every $n$ (Eq. 38).",
            _shown(
                "cancel stirling moment",
                Evidence.PROOF,
                "Taking Stirling's formula as known, sympy reduces each term at symbolic numbers "
                "of heads and tails, and bounds their sum by an integral.",
                also=moment_bounds,
            ),
        ),
        kind=Kind.THEOREM,
        note=r"From Eq. 60, we read $c_n$ as the sum of $1/\sqrt{k(n-k)}$ over $0 < k < n$.",
    ),
    _claim(
        "lemma-a5",
        "Pinsker's inequality for coins",
        "Lemma A.5",
        Statement(
            r"$2(q-p)^2 \le \mathrm{kl}(q, p)$.",
            _shown(
                "pinsker",
                Evidence.PROOF,
                "The difference of the two sides is convex in $q$, with a double zero at $q = p$.",
            ),
        ),
        step=Statement(
            "The slope of that difference in $p$ is never negative (Eq. 68).",
            _shown(
                "pinsker slope",
                Evidence.COUNTEREXAMPLE,
                lambda found: f"At $q = 1/2$ and $p = 1/4$ it is ${found.slope}$.",
            ),
        ),
        kind=Kind.THEOREM,
    ),
    _claim(
        "theorem-a1",
        "McAllester's bound",
        "Theorem A.1",
        Statement(
            r"With probability $1-\delta$, every posterior has $$\mathbb E_\rho (R - \hat R) \le "
            r"\sqrt{\frac{\mathrm{KL} + \log(\sqrt n/\delta)}{2n}}.$$",
            _shown(
                _MCALLESTER,
                Evidence.NUMERICAL,
                "Sympy verifies the change of measure, and a sharper Pinsker's inequality.",
                also=mcallester,
            ),
        ),
        step=Statement(
            r"The proof's moment $\xi(n)$ is at most $\sqrt n$, as this constant needs.",
            _shown(
                _CONSTANTS,
                Evidence.COUNTEREXAMPLE,
                lambda found: f"At $n = 100$ it is {float(found.xi(100)):.2f}.",
            ),
        ),
        kind=Kind.THEOREM,
        note=r"Confirmed for $n \ge 3$. The printed proof ends at $\log(2\sqrt n/\delta)$ "
        "(Eq. 40), which is valid for every $n$ and is what `theory.mcallester_bound` uses.",
    ),
    _claim(
        "theorem-3.1",
        "The margin bound",
        "Theorem 3.1",
        Statement(
            r"If half of $\rho$ moves no output by more than $\gamma/4$, then $$R_\gamma - "
            r"\hat R_{2\gamma} \le \sqrt{\frac{2\,\mathrm{KL} + \log(4\sqrt n/\delta)}{2n}}.$$",
            _shown(
                f"{_MCALLESTER} margin",
                Evidence.NUMERICAL,
                "Sympy confirms that the margins nest, and that the constant of Theorem A.1 gives "
                "this one. The rest is that theorem's evidence.",
                also=mcallester,
            ),
        ),
        step=Statement(
            "Eqs 82 and 88 give this constant.",
            _shown(
                _CONSTANTS,
                Evidence.COUNTEREXAMPLE,
                lambda found: (
                    f"Their numerator exceeds the printed one by {float(found.shortfall):.3f}, for "
                    "every $n$."
                ),
            ),
        ),
        kind=Kind.THEOREM,
        note=r"Confirmed for $n \ge 3$, with the $\infty$-norm in Eq. 10 and $\gamma$ fixed "
        r"before the data. The printed proof gives $\log(8\sqrt n/\delta)$, which "
        "`theory.margin_bound` uses.",
    ),
)
