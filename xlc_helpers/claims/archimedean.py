"""The copula appendix's Archimedean families: Eqs 9 and 10.

The reference for Kendall's tau is ``1 + 4 * integral of psi / psi'``, from the generator alone.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np
import sympy as sp
from scipy.integrate import dblquad

from xlc_helpers import density
from xlc_helpers.claims.claim import Claim, Evidence, Outcome, Statement

T, THETA = sp.symbols("t theta", positive=True)
_FRANK = sp.exp(-THETA) - 1
# Each family's generator, its inverse, and a parameter to try.
GENERATORS: dict[Any, tuple[sp.Expr, sp.Expr, float]] = {
    density.Gumbel: ((-sp.log(T)) ** THETA, sp.exp(-(T ** (1 / THETA))), 2.5),
    density.Clayton: ((T**-THETA - 1) / THETA, (1 + THETA * T) ** (-1 / THETA), 2.0),
    density.Frank: (
        -sp.log((sp.exp(-THETA * T) - 1) / _FRANK),
        -sp.log(1 + _FRANK * sp.exp(-T)) / THETA,
        -4.0,
    ),
    density.AMH: (sp.log((1 - THETA * (1 - T)) / T), (1 - THETA) / (sp.exp(T) - THETA), 0.7),
    density.Joe: (-sp.log(1 - (1 - T) ** THETA), 1 - (1 - sp.exp(-T)) ** (1 / THETA), 3.0),
}


def generators_give_copulas(combine: Callable[..., sp.Expr] = lambda a, b: a + b) -> Outcome:
    u, v = sp.symbols("u v", positive=True)
    points, worst = np.random.default_rng(0).uniform(0.02, 0.98, (20, 2)), 0.0
    for family, (psi, inverse, theta) in GENERATORS.items():
        joint = inverse.subs(T, combine(psi.subs(T, u), psi.subs(T, v))).subs(THETA, theta)
        cdf = sp.lambdify((u, v), joint, "mpmath")
        for (a, b), ours in zip(points, family(theta).pdf(points), strict=True):
            mixed = mp.diff(cdf, (a, b), (1, 1))
            worst = max(worst, float(abs(cdf(a, 1) - a)), float(abs(mixed / ours - 1)))
    return Outcome.at_example(
        worst < 1e-9,
        f"For each family, at one parameter and {len(points)} points, $C(u,1)=u$ and the mixed "
        f"derivative equals the library's positive density, to {worst:.0e}.",
    )


def closed_form_taus(
    gumbel: Callable[[sp.Expr], sp.Expr] = lambda tau: 1 / (1 - tau),
    clayton: Callable[[sp.Expr], sp.Expr] = lambda tau: 2 * tau / (1 - tau),
) -> Outcome:
    residuals = []
    for family, formula in ((density.Gumbel, gumbel), (density.Clayton, clayton)):
        psi = GENERATORS[family][0]
        tau = 1 + 4 * sp.integrate(sp.expand(psi / psi.diff(T)), (T, 0, 1))
        residuals.append(sp.simplify(formula(tau) - THETA))
    return Outcome(
        residuals == [0, 0],
        Evidence.PROOF,
        r"sympy evaluates $\tau=1+4\int_0^1\psi/\psi'$ for any $\theta>0$, and each formula "
        r"returns $\theta$.",
    )


def _tau_matches(family: type, formula: Callable[[float], float], thetas: list[float]) -> Outcome:
    psi = GENERATORS[family][0]
    ratio = sp.lambdify((T, THETA), psi / psi.diff(T), "mpmath")
    rows = []
    for theta in thetas:
        with mp.workdps(40):  # Joe's generator cancels near t = 1.
            area = mp.quad(lambda t, a=theta: ratio(t, a), [1e-12, 1 - 1e-12], maxdegree=4)
        rows.append((theta, float(1 + 4 * area), float(formula(theta))))
    theta, truth, value = max(rows, key=lambda row: abs(row[1] - row[2]))
    return Outcome.at_example(
        abs(truth - value) < 1e-8,
        rf"Of $\theta\in\{{{', '.join(f'{each:g}' for each in thetas)}\}}$, the worst agreement is "
        rf"at {theta:g}: the generator gives $\tau={truth:.6f}$ and the formula ${value:.6f}$.",
    )


def joe_tau(shift: int = 2) -> Outcome:
    def series(theta: float) -> float:
        terms = mp.nsum(
            lambda k: 1 / (k * (theta * k + 2) * (theta * (k - 1) + shift)), [1, mp.inf]
        )
        return 1 - 4 * terms

    return _tau_matches(density.Joe, series, [1.5, 2, 6])


def _debye(theta: float) -> float:
    return mp.quad(lambda t: t / mp.expm1(t), [0, theta])


def frank_tau_printed() -> Outcome:
    return _tau_matches(density.Frank, lambda theta: 1 - 4 / theta * (1 - _debye(theta)), [1, 2])


def frank_tau(divisor: Callable[[float], float] = lambda theta: theta) -> Outcome:
    def formula(theta: float) -> float:
        return 1 - 4 / theta * (1 - _debye(theta) / divisor(theta))

    return _tau_matches(density.Frank, formula, [-5, 1, 2, 10])


def amh_theta(
    formula: Callable[[float], float] = lambda rho: density.AMH.from_rho(rho).theta,
    thetas: tuple[float, ...] = (-0.9, 0.5, 0.9),
) -> Outcome:
    rows = []
    for theta in thetas:
        volume = dblquad(lambda u, v, a=theta: u * v / (1 - a * (1 - u) * (1 - v)), 0, 1, 0, 1)[0]
        rows.append((theta, 12 * volume - 3, formula(12 * volume - 3)))
    theta, rho, found = max(rows, key=lambda row: abs(row[0] - row[2]))
    return Outcome.at_example(
        abs(found - theta) < 1e-6,
        rf"Integrating $C$ at $\theta={theta:g}$ gives $\rho={rho:.5f}$, from which this returns "
        rf"$\theta={found:.4f}$." + (f" That is the worst of {len(rows)}." if rows[1:] else ""),
    )


def amh_theta_printed() -> Outcome:
    return amh_theta(lambda rho: 3 * rho / (3 + rho), (0.5,))


def _claim(name: str, title: str, source: str, printed: Statement, **more: Any) -> Claim:
    where: dict[str, Any] = {"paper": "copula appendix", "chapter": "13_copulas"}
    return Claim(name=name, title=title, source=source, printed=printed, **(where | more))


CLAIMS = (
    _claim(
        "copula-generators",
        "Archimedean copulas",
        "Eq. 9",
        Statement(r"$C(u,v)=\psi^{-1}(\psi(u)+\psi(v))$ is a copula.", generators_give_copulas),
        note="Read on $[0,1]^2$, not on the $(-1,1)^2$ of the appendix's $y$.",
    ),
    _claim(
        "copula-gumbel-clayton",
        "Gumbel's and Clayton's parameters",
        "Eq. 10 (Gumbel, Clayton)",
        Statement(
            r"Gumbel has $\theta=1/(1-\tau)$, and Clayton $\theta=2\tau/(1-\tau)$.",
            closed_form_taus,
        ),
        note=r"Gumbel needs $\tau\ge0$.",
    ),
    _claim(
        "copula-joe-tau",
        "Kendall's tau for Joe's copula",
        "Eq. 10 (Joe)",
        Statement(r"$\tau=1-4\sum_{k\ge1}1/(k(\theta k+2)(\theta(k-1)+2))$.", joe_tau),
        note=r"Joe needs $\tau\ge0$.",
    ),
    _claim(
        "copula-frank-tau",
        "Kendall's tau for Frank's copula",
        "Eq. 10 (Frank)",
        Statement(
            r"$\tau=1-\frac4\theta\left(1-\int_0^\theta\frac{t}{e^t-1}dt\right)$.",
            frank_tau_printed,
        ),
        repair=Statement(
            r"$\tau=1-\frac4\theta\left(1-\frac1\theta\int_0^\theta\frac{t}{e^t-1}dt\right)$.",
            frank_tau,
        ),
        note="We read the appendix as extracted text, which may itself have lost the factor.",
    ),
    _claim(
        "copula-amh-rho",
        "The AMH parameter from Spearman's rho",
        "Eq. 10 (AMH)",
        Statement(r"$\theta=3\rho/(3+\rho)$.", amh_theta_printed),
        repair=Statement(
            r"Invert $\rho=12\sum_{k\ge1}\theta^k/((k+1)^2(k+2)^2)$ numerically.", amh_theta
        ),
    ),
)
