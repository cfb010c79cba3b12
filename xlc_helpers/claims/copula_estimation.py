"""The copula appendix's intervals, series and score: Eqs 3 to 5, 7 and 8."""

from collections.abc import Callable
from itertools import product

import numpy as np
import sympy as sp
from scipy import stats

from xlc_helpers import density
from xlc_helpers.claims.claim import Claim, Evidence, Outcome, Statement

_Z = 1.96


def interval_coverage(filters: int = 64) -> Outcome:
    coverage = 2 * stats.t.cdf(_Z, filters - 1) - 1
    return Outcome.at_example(
        abs(coverage - 0.95) < 0.01,
        f"For {filters} independent, normally distributed scores, Student's distribution gives a "
        f"coverage of {coverage:.1%}, and more filters bring it closer to 95%.",
    )


def overlap_means_no_difference(distance: float = 3.0) -> Outcome:
    overlap, p_value = distance < 2 * _Z, 2 * stats.norm.sf(distance / np.sqrt(2))
    return Outcome.at_example(
        not overlap or p_value > 0.05,
        f"Two independent means, each with a standard error of 1, lie {distance:g} apart. Their "
        f"intervals {'overlap' if overlap else 'are disjoint'}, and the difference has "
        f"$p={p_value:.3f}$.",
    )


def disjoint_means_different(bound: Callable[..., sp.Expr] = lambda a, b: a + b) -> Outcome:
    a, b = sp.symbols("a b", positive=True)
    lift = sp.Symbol("lift", nonnegative=True)  # One more than the correlation.
    variance = a**2 + b**2 - 2 * (lift - 1) * a * b
    return Outcome(
        bool(sp.expand(bound(a, b) ** 2 - variance).is_nonnegative),
        Evidence.PROOF,
        "Whatever the two means' correlation, their difference's standard error is at most the "
        "sum of their own.",
    )


def moments_give_the_density(
    square_norm: Callable[[int], sp.Expr] = lambda t: sp.Rational(2, 2 * t + 1),
) -> Outcome:
    x, y = sp.symbols("x y")
    terms = range(3)
    weights = {powers: sp.Symbol(f"w{powers[0]}{powers[1]}") for powers in product(terms, terms)}
    truth = sum(weight * x**i * y**j for (i, j), weight in weights.items())

    def integral(f: sp.Expr) -> sp.Expr:
        def power(k: int) -> sp.Expr:
            return sp.Rational(1 + (-1) ** k, k + 1)

        return sum(c * power(i) * power(j) for (i, j), c in sp.Poly(f, x, y).terms())

    rebuilt = 0
    for s, t in weights:
        basis = sp.legendre(s, x) * sp.legendre(t, y) / sp.sqrt(square_norm(s) * square_norm(t))
        rebuilt += integral(truth * basis) * basis
    return Outcome(
        sp.expand(rebuilt - truth) == 0,
        Evidence.EXACT,
        "At $D=2$ and $K=3$, with nine symbolic coefficients, the series of the exact moments "
        "returns every polynomial of degree below $K$ in each variable.",
    )


def _fitted(n_terms: int = 11) -> tuple[density.DCFCopula, np.ndarray]:
    covariance = [[1, 0.9], [0.9, 1]]
    u = stats.norm.cdf(np.random.default_rng(0).multivariate_normal([0, 0], covariance, 20_000))
    return density.DCFCopula(n_terms=n_terms).fit(u[:2000]), u[2000:]


def cross_entropy_exists(n_terms: int = 11) -> Outcome:
    copula, test = _fitted(n_terms)
    negative = int((copula.series(test) <= 0).sum())
    return Outcome.at_example(
        negative == 0,
        "Fitted to 2,000 draws of a Gaussian copula with correlation 0.9, the Legendre series "
        f"with $K={n_terms}$ is not positive at {negative} of {len(test):,} test points.",
    )


def floored_density(pdf: Callable[..., np.ndarray] = density.DCFCopula.pdf) -> Outcome:
    copula, _ = _fitted()
    side = (np.arange(400) + 0.5) / 400
    values = pdf(copula, np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2))
    return Outcome.at_example(
        values.min() > 0 and abs(values.mean() - 1) < 1e-3,
        f"In that example the repaired density is at least {values.min():.3f}, and integrates to "
        f"{values.mean():.4f} by the midpoint rule.",
    )


CLAIMS = (
    Claim(
        name="copula-intervals",
        title="Intervals for a layer's mean KL",
        paper="copula appendix",
        source="Eqs 3–5",
        chapter="12_feature_marginals",
        printed=Statement(
            r"With 64 filters or more, $\overline{KL}\pm1.96\,s$ is close to a 95% interval.",
            interval_coverage,
        ),
        note="It treats filters as independent draws, and one network's filters are not.",
    ),
    Claim(
        name="copula-overlap",
        title="Overlapping intervals",
        paper="copula appendix",
        source="After Eq. 5",
        chapter="12_feature_marginals",
        printed=Statement(
            "Two families whose intervals overlap do not differ significantly.",
            overlap_means_no_difference,
        ),
        repair=Statement(
            "Two families whose intervals are disjoint do differ significantly.",
            disjoint_means_different,
        ),
        weakens=True,
        note="The appendix gives both directions, and offers the first only as a suggestion.",
    ),
    Claim(
        name="copula-series",
        title="The moments are the density's coefficients",
        paper="copula appendix",
        source="Eq. 7",
        chapter="14_dcf_copula",
        printed=Statement(
            r"The moments $\mu_T$ define the density $\sum_T\mu_T\Phi_T(y)$.",
            moments_give_the_density,
        ),
        note="With sample moments the series integrates to 1, but it is noisy and can be negative.",
    ),
    Claim(
        name="copula-cross-entropy",
        title="Cross entropy of the series",
        paper="copula appendix",
        source="Eq. 8",
        chapter="14_dcf_copula",
        printed=Statement(
            r"The series is scored by the mean of $-\log\hat c(y)$ over the test set.",
            cross_entropy_exists,
        ),
        repair=Statement(
            r"Score $\max(\hat c,f)/Z$, for a floor $f>0$, where $Z$ restores the integral to 1.",
            floored_density,
        ),
    ),
)
