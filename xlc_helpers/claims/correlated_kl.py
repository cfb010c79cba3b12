"""Theorem 4.1, its block elimination and Lemma A.6."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import sympy as sp
from mpmath import iv

from xlc_helpers.claims._algebra import block_covariance, claims_in, determinant
from xlc_helpers.claims.claim import Evidence, Kind, Outcome, Statement
from xlc_helpers.claims.derivation import Derivation

LAYER_SIZES = ((2, 3), (3, 2, 2), (1, 3, 2, 2), (2, 2, 2, 2, 2))
# Small blocks come close to equality, where a constant that is too large shows.
DENOMINATORS = (12, 1000)
_CASES = (
    f"{len(LAYER_SIZES) * len(DENOMINATORS)} rational covariances, with 2 to 5 layers of 1 to 3 "
    "weights"
)


def _correlation_blocks() -> Iterator[list[sp.Matrix]]:
    """Blocks of norm below 1/2, which always make a positive-definite covariance."""
    rng = np.random.default_rng(0)
    for sizes in LAYER_SIZES:
        for denominator in DENOMINATORS:
            yield [sp.Matrix(rng.choice([-2, -1, 1, 2], s)) / denominator for s in pairwise(sizes)]


def _pivots(blocks: list[sp.Matrix], power: int = -1) -> list[sp.Matrix]:
    pivots = [sp.eye(blocks[0].rows)]
    for block in blocks:
        pivots.append(sp.eye(block.cols) - block.T * pivots[-1] ** power * block)
    return pivots


def _at_least(rational: sp.Rational, argument: sp.Rational) -> bool:
    """Whether ``rational >= log(argument)``, decided in interval arithmetic."""
    interval = iv.mpf(rational.p) / rational.q - iv.log(iv.mpf(argument.p) / argument.q)
    return interval.a >= 0


def elimination(*, power: int = -1) -> Outcome:
    """Eqs 14 and 101, on whole determinants in rationals."""
    whole = all(
        determinant(block_covariance(blocks)) == sp.prod(map(determinant, _pivots(blocks, power)))
        for blocks in _correlation_blocks()
    )
    return Outcome(whole, Evidence.EXACT, f"The product also equals the determinant of {_CASES}.")


def determinant_chain(*, trace_weight: str = "1") -> Outcome:
    """Eqs 15 and 16."""
    holds = True
    for blocks in _correlation_blocks():
        for pivot, block in zip(_pivots(blocks)[1:], blocks, strict=True):
            gram = block.T * block
            ceiling = determinant(sp.eye(block.cols) - gram)
            holds &= (pivot.inv() - sp.eye(block.cols)).is_positive_semidefinite
            holds &= bool(0 < determinant(pivot) <= ceiling)
            holds &= _at_least(-sp.Rational(trace_weight) * gram.trace(), ceiling)
    detail = f"Each link holds at every layer of {_CASES}. Logarithms are enclosed in intervals."
    return Outcome(holds, Evidence.EXACT, detail)


def lower_bound(*, unequal: bool = False, trace_weight: str = "1", mean_power: int = 2) -> Outcome:
    """Eq. 13, or Eq. 91 if ``unequal``, against the textbook KL of the whole covariance."""
    rng, holds = np.random.default_rng(1), True
    for blocks in _correlation_blocks():
        sizes = [blocks[0].rows, *(block.cols for block in blocks)]
        posterior = [sp.Rational(k, 2) for k in rng.integers(3, 8, len(sizes))]
        prior = (
            [sp.Rational(k, 2) for k in rng.integers(3, 8, len(sizes))] if unequal else posterior
        )
        shifts = [sp.Matrix(rng.integers(1, 4, size)) for size in sizes]
        shift = sp.Matrix.vstack(*shifts)
        precision = block_covariance([0 * block for block in blocks], prior).inv()
        for on in (1, 0):
            cross = [on * a * b * c for (a, b), c in zip(pairwise(posterior), blocks, strict=True)]
            ratio = precision * block_covariance(cross, posterior)
            # Twice each side is kept as a rational number minus the logarithm of another.
            exact = ratio.trace() - sum(sizes) + shift.dot(precision * shift)
            bound = on * sp.Rational(trace_weight) * sum((c.T * c).trace() for c in blocks)
            volume = sp.S.One
            for size, move, rho, pi in zip(sizes, shifts, posterior, prior, strict=True):
                bound += move.dot(move) / pi**mean_power + size * (rho**2 / pi**2 - 1)
                volume *= (rho / pi) ** (2 * size)
            slack, shrinkage = exact - bound, determinant(ratio) / volume
            holds &= _at_least(slack, shrinkage) if on else (slack == 0 and shrinkage == 1)
    detail = (
        f"Against the textbook KL of {_CASES}, the bound holds, and it is an identity once their "
        "$K$ are set to 0."
    )
    return Outcome(holds, Evidence.EXACT, detail)


_claim, _shown = claims_in("08_correlated_kl"), partial(Derivation, "08_correlated_kl")

CLAIMS = (
    _claim(
        "block-elimination",
        "The determinant factors layer by layer",
        "Eqs 14 and 101",
        Statement(
            r"Let $C_l = K_{l-1,l}/\sigma_{l-1}\sigma_l$, $A_1 = I$ and $A_l = I - C_l^\top "
            r"A_{l-1}^{-1} C_l$. Then $$\det \Sigma_\rho = \prod_l \sigma_l^{2d_l} \det A_l.$$",
            _shown(
                "schur",
                Evidence.PROOF,
                "For blocks of symbolic size, one row operation and one column operation cut "
                "$A_{l-1}$ loose, leave $A_l$ and change nothing else.",
                also=elimination,
            ),
        ),
        kind=Kind.STEP,
    ),
    _claim(
        "determinant-chain",
        "Each factor is bounded by a trace",
        "Eqs 15 and 16",
        Statement(
            r"$A_l^{-1} \succeq I$, and $$\begin{aligned}-\log\det A_l &\ge -\log\det(I - C_l^\top "
            r"C_l) \\ &\ge \operatorname{tr} C_l^\top C_l.\end{aligned}$$",
            _shown(
                "schur order logarithm",
                Evidence.PROOF,
                "At symbolic sizes, sympy writes each difference of matrices as a sum of positive "
                r"semi-definite ones, and shows that $-\log(1-\lambda) \ge \lambda$.",
                also=determinant_chain,
            ),
        ),
        kind=Kind.STEP,
    ),
    _claim(
        "theorem-4.1",
        "Correlation adds at least its RV term to the KL",
        "Theorem 4.1",
        Statement(
            r"With equality when every $K$ is 0, $$2\,\mathrm{KL} \ge \sum_l \Big(\frac{\|\Delta"
            r"\mu_l\|^2}{\sigma_l^2} + \operatorname{tr} C_l^\top C_l\Big).$$",
            _shown(
                "two-weights schur order logarithm",
                Evidence.EXACT,
                "Sympy derives the KL of two weights, and proves Eqs 14 to 16 for all sizes.",
                also=lower_bound,
            ),
        ),
        kind=Kind.THEOREM,
    ),
    _claim(
        "lemma-a6",
        "The same with unequal variances and means",
        "Lemma A.6",
        Statement(
            r"With variance ratios $r_l = \sigma_{\rho,l}^2/\sigma_{\pi,l}^2$, the bound gains "
            r"$\frac12 \sum_l d_l (r_l - 1 - \log r_l)$. The means are measured in the prior's "
            "units, and $K$ in the posterior's.",
            _shown(
                "rescaling",
                Evidence.EXACT,
                "Sympy derives that term for one weight, by integration.",
                also=partial(lower_bound, unequal=True),
            ),
        ),
        kind=Kind.THEOREM,
    ),
)
