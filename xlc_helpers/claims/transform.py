"""The copula appendix's probability integral transform: Eq. 6."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from xlc_helpers import density
from xlc_helpers.claims.claim import Claim, Outcome, Statement


def _relu_pair(zero_mass: float) -> np.ndarray:
    normal = np.random.default_rng(0).standard_normal((20_000, 2))
    return np.maximum(normal - stats.norm.ppf(zero_mass), 0)


def _uniform(u: np.ndarray, zero_mass: float) -> Outcome:
    distance = max(stats.kstest(column, "uniform").statistic for column in u.T)
    mean = np.prod(np.sqrt(3) * (2 * u - 1), axis=1).mean()
    return Outcome.at_example(
        distance < 0.02 and abs(mean) < 4 / np.sqrt(len(u)),
        f"For {len(u):,} draws of two independent ReLU features, each zero {zero_mass:.0%} of the "
        f"time, the Kolmogorov distance from uniform is {distance:.3f}. The first joint moment, "
        f"which independence puts at 0, is {mean:.3f}.",
    )


def printed_transform(zero_mass: float = 0.7) -> Outcome:
    x = _relu_pair(zero_mass)
    return _uniform(stats.rankdata(x, method="max", axis=0) / len(x), zero_mass)


def spread_transform(
    transform: Callable[[np.ndarray], np.ndarray] = lambda x: density.PIT().fit(x).transform(x),
) -> Outcome:
    return _uniform(transform(_relu_pair(0.7)), 0.7)


CLAIMS = (
    Claim(
        name="copula-pit",
        title="The probability integral transform",
        paper="copula appendix",
        source="Eq. 6",
        chapter="13_copulas",
        printed=Statement(
            r"$2\Pr[X\le x]-1$ makes a feature uniform on $(-1,1)$.", printed_transform
        ),
        repair=Statement(
            r"Use $F(x^-)+V\,(F(x)-F(x^-))$, with a fresh uniform $V$ for each coordinate.",
            spread_transform,
        ),
        note="Eq. 6 is right for a feature without ties. A ReLU's zeros are ties.",
    ),
)
