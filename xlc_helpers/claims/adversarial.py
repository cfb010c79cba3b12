"""Lemma 5.1, Eq. 26, Lemma A.10 and Theorem 5.2. Chapter 10's cells hold their algebra.

The functions here are second checks, in numbers. Their keyword arguments give wrong variants.
"""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from xlc_helpers.claims._algebra import claims_in
from xlc_helpers.claims.claim import Evidence, Kind, Outcome, Statement
from xlc_helpers.claims.derivation import Derivation

NETWORKS = 1000


def both_sides(
    linear: NDArray, kinked: NDArray, points: NDArray, r: float, gamma: float
) -> tuple[float, float, float]:
    """The left side of Theorem 5.2, and its right side as repaired and as printed.

    The logits are ``(x @ linear + relu(x) @ kinked, 0)``, and the attack is in the ∞-norm. The
    first is a sum of one piecewise-linear function a coordinate, so its minimum and its steepest
    slope over a box are known exactly.
    """

    def lowest(r: float) -> NDArray:
        candidates = np.stack([points - r, np.clip(0, points - r, points + r), points + r])
        return (candidates * linear + np.maximum(candidates, 0) * kinked).min(0).sum(1)

    def steepest(r: float) -> NDArray:
        return abs(linear + np.stack([points - r >= 0, points + r > 0]) * kinked).max(0).sum(1)

    needed = 2 * math.atanh(gamma)
    if not (confident := lowest(0) > needed).any():
        return 0.0, 0.0, 0.0
    repaired, printed = steepest(r)[confident].mean(), steepest(0).mean()
    return (lowest(r)[confident] <= 0).mean(), 2 * r / needed * repaired, 2 * r / needed * printed


def random_networks(*, linear: bool = False, scale: float = 1) -> Outcome:
    """The repaired bound on ReLU networks, or the printed right side on linear ones."""
    rng, worst = np.random.default_rng(0), 0.0
    for size in rng.integers(1, 4, NETWORKS):
        (slopes, kinks), points = rng.normal(size=(2, size)), rng.normal(size=(3, size))
        r, gamma = rng.uniform(0, 1), rng.uniform(0.05, 0.9)
        left, repaired, printed = both_sides(slopes, kinks * (not linear), points, r, gamma)
        if left:
            worst = max(worst, left / (scale * (printed if linear else repaired)))
    detail = (
        f"On {NETWORKS:,} random {'linear' if linear else 'ReLU'} networks, attacked exactly in "
        f"the $\\infty$-norm, the probability reaches at most {worst:.2f} of the bound."
    )
    return Outcome.at_example(0 < worst <= 1, detail)


def dirichlet(*, power: float = 0.5) -> Outcome:
    """The mean spectral norm is at most the root of the Dirichlet energy."""
    rng, ratios = np.random.default_rng(0), []
    for _ in range(300):
        jacobians = rng.lognormal() * rng.normal(size=rng.integers(1, 4, 3))
        energy = (jacobians**2).sum(axis=(1, 2)).mean()
        ratios.append(np.linalg.norm(jacobians, 2, axis=(1, 2)).mean() / energy**power)
    detail = f"Over {len(ratios)} random sets of Jacobians the largest ratio is {max(ratios):.3f}."
    return Outcome.at_example(max(ratios) <= 1 + 1e-12, detail)


_CHAPTER = "10_risk_and_jacobian"
_claim, _shown = claims_in(_CHAPTER), partial(Derivation, _CHAPTER)


def _breaks(name: str, network: str) -> Callable[..., Outcome]:
    def detail(found: SimpleNamespace) -> str:
        left, right = found.broken[name]
        return f"{network}, the probability is {left} and the bound is {right}."

    return _shown("sides counterexamples", Evidence.COUNTEREXAMPLE, detail)


def _both_fall(found: SimpleNamespace) -> str:
    (errors, gap), (fewer, smaller) = found.before, found.after
    return (
        f"With {len(found.line)} examples on a line, moving a threshold takes the errors from "
        f"{errors} to {fewer}, and the robust gap from {gap} examples to {smaller}."
    )


_REPAIRED = Statement(
    r"Let $M$ be the largest $\|J\|$ within the radius. Then $$\begin{aligned}&P(E_{r,0} \mid "
    r"\neg E_{0,\gamma}) \\ &\quad\le \frac{2r}{\Lambda}\, \mathbb E[M \mid \neg E_{0,\gamma}]."
    r"\end{aligned}$$",
    _shown(
        "distance sides counterexamples",
        Evidence.NUMERICAL,
        "It holds on the three counterexamples. The chapter proves it from Lemma A.10.",
        also=random_networks,
    ),
)
_IF_LINEAR = Statement(
    r"For linear networks, to which the paper applies it, the printed right side bounds the chance "
    r"of $E_{r,0}$.",
    partial(random_networks, linear=True),
)

CLAIMS = (
    _claim(
        "lemma-5.1",
        "Adversarial risk splits into two terms",
        "Lemma 5.1, Lemma A.8",
        Statement(
            r"Let $q$ be the chance of $E_{r,\gamma}$ given $\neg E_{0,\gamma}$. Then "
            r"$$R^{\mathrm{adv}}_\gamma = R_\gamma + q\,(1 - R_\gamma).$$",
            _shown(
                "events",
                Evidence.PROOF,
                "Every example is of one of four kinds. Sympy finds which lie in each event, from "
                "symbolic margins, and confirms the identity for any shares of them.",
            ),
        ),
        kind=Kind.THEOREM,
        note="Eq. 25 is read as Eq. 144, the complement of $E_{0,\\gamma}$.",
    ),
    _claim(
        "trade-off",
        "Accuracy trades against robustness",
        "Section 5, after Lemma 5.1",
        Statement(
            "Whenever $q > 0$, a lower natural risk widens the robust gap.",
            _shown("trade-off", Evidence.COUNTEREXAMPLE, _both_fall),
        ),
        repair=Statement(
            "At a fixed $q$ the gap widens. Even then the adversarial risk does not rise.",
            _shown("fixed-q", Evidence.PROOF, "Their slopes in $R$ are $-q$ and $1 - q$."),
        ),
        conclusion=Statement(
            "No change of a classifier improves both its accuracy and its robust gap.",
            _shown("trade-off", Evidence.COUNTEREXAMPLE, "That one does."),
        ),
        note="The paper expects $q$ to change little with the natural risk. Where that is so, its "
        "reading is right.",
    ),
    _claim(
        "nested-events",
        "Misclassifying is harder than breaking the margin",
        "Eq. 26",
        Statement(
            r"Given $\neg E_{0,\gamma}$, the event $E_{r,0}$ is no likelier than $E_{r,\gamma}$.",
            _shown(
                "events nested",
                Evidence.PROOF,
                "For any shares of the four kinds of example, sympy finds the difference: the "
                "confident examples whose margin can be thinned but not erased.",
            ),
        ),
        kind=Kind.STEP,
    ),
    _claim(
        "lemma-a10",
        "How far the logits must move",
        "Lemma A.10",
        Statement(
            r"Logits with a softmax margin of $\gamma$ lie at least $\Lambda/2$ from misclassified "
            r"ones in every $p$-norm, where $\Lambda = \log\frac{1+\gamma}{1-\gamma}$.",
            _shown(
                "distance",
                Evidence.PROOF,
                r"For any number of classes, sympy shows that the margin needs a lead of $\Lambda$,"
                r" which two moves of less than $\Lambda/2$ cannot erase.",
            ),
        ),
        kind=Kind.THEOREM,
    ),
    _claim(
        "theorem-5.2",
        "The Jacobian bounds the chance of an attack",
        "Theorem 5.2, Theorem A.9",
        Statement(
            r"$$P(E_{r,\gamma} \mid \neg E_{0,\gamma}) \le "
            r"\frac{2r}{\Lambda}\,\mathbb E\|J(x)\|.$$",
            _breaks("event", "For a linear network and an example that is barely confident"),
        ),
        repair=_REPAIRED,
        conclusion=_IF_LINEAR,
        kind=Kind.THEOREM,
        note="The text around the theorem, and its proof, are about $E_{r,0}$, so the event in "
        "Eq. 29 looks like a misprint. For nonlinear networks, Eqs 159 and 160 need repair too.",
    ),
    _claim(
        "dropped-conditioning",
        "Theorem 5.2 without conditioning the expectation",
        "Eq. 159",
        Statement(
            "On the right of the bound, the conditioning on a confident example can be dropped.",
            _breaks("mean", "For one ReLU that is on at one example in ten"),
        ),
        repair=_REPAIRED,
        conclusion=_IF_LINEAR,
        kind=Kind.STEP,
    ),
    _claim(
        "first-order",
        "Theorem 5.2 with the Jacobian at the clean input",
        "Eq. 160",
        Statement(
            "The Jacobian at the clean input can stand for the largest within the radius.",
            _breaks("slope", "For a steep ReLU that switches on within the radius"),
        ),
        repair=_REPAIRED,
        conclusion=_IF_LINEAR,
        kind=Kind.STEP,
        note="The paper marks this step as approximate and calls its analysis first order, but "
        "states the theorem as an inequality.",
    ),
    _claim(
        "dirichlet-energy",
        "The link to the Dirichlet energy",
        "Section 5, after Theorem 5.2",
        Statement(r"At $p = 2$, $$\mathbb E\|J\| \le \sqrt{\mathbb E\|J\|_F^2}.$$", dirichlet),
        note="The paper says that the two are closely related. This inequality is our reading.",
    ),
)
