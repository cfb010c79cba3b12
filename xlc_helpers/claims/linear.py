"""Lemma 5.3, and the estimator of Eq. 31 that it is stated in. Chapter 11 holds their algebra.

The functions here are second checks, in numbers. Their keyword arguments give wrong variants.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from xlc_helpers.claims._algebra import claims_in
from xlc_helpers.claims.claim import Evidence, Kind, Outcome, Statement
from xlc_helpers.claims.derivation import Derivation, run_steps

_CHAPTER = "11_linear_networks"
_claim, _shown = claims_in(_CHAPTER), partial(Derivation, _CHAPTER)


def norm_bound(*, scale: float = 1) -> Outcome:
    """The repaired lemma's bound, with tau summed as Eq. 31 prints it, against NumPy's norms."""
    rng, ratios = np.random.default_rng(0), []
    for n0, n1, n2 in rng.integers(2, 7, (200, 3)):
        shared = rng.lognormal(sigma=3) * rng.normal(size=n1)
        first, second = rng.normal(size=(n1, n0)) + shared[:, None], rng.normal(size=(n2, n1))
        second += shared
        covariance = np.einsum("ik,kj->", second - second.mean(), first - first.mean())
        entry = n1 * abs(covariance / (n0 * n1 * n2) + first.mean() * second.mean())
        for p in (1, 2, np.inf):
            bound = scale * n0 ** (1 - 1 / p) * n2 ** (1 / p) * entry
            ratios.append(bound / np.linalg.norm(second @ first, p))
    detail = (
        f"Over {len(ratios) // 3} random networks, at $p = 1$, 2 and $\\infty$, the bound reaches "
        f"{max(ratios):.4f} of the norm."
    )
    return Outcome.at_example(max(ratios) <= 1 + 1e-12, detail)


def _permute(first: NDArray, second: NDArray) -> tuple[NDArray, NDArray]:
    return np.roll(first, 1, axis=0), np.roll(second, 1, axis=1)


def invariance(*, change: Callable = _permute) -> Outcome:
    """Whether a change of weights keeps both a ReLU network's function and Eq. 31."""
    eq31, rng = run_steps("09_determinant_recursion", "simulation").eq31, np.random.default_rng(0)
    before = rng.normal(size=(4, 3)), rng.normal(size=(2, 4))
    after, x = change(*before), rng.normal(size=(3, 1000))
    old, new = (second @ np.maximum(first @ x, 0) for first, second in (before, after))
    moved = float(abs(new - old).max())
    detail = (
        f"At widths 3-4-2 no logit of 1,000 inputs moves by more than {moved:.0e}, and "
        f"$\\hat\\tau$ goes from ${eq31(*before):.4f}$ to ${eq31(*after):.4f}$."
    )
    return Outcome.at_example(moved < 1e-12 and np.isclose(eq31(*before), eq31(*after)), detail)


def _broken(detail: Callable[[SimpleNamespace], str]) -> Derivation:
    return _shown("two-networks", Evidence.COUNTEREXAMPLE, detail)


CLAIMS = (
    _claim(
        "lemma-5.3",
        "The Jacobian of a linear network",
        "Lemma 5.3, Lemma A.11",
        Statement(
            r"With $\hat\tau$ pooled over each layer, and for a constant $C > 0$, "
            r"$$\|J\| = C \prod_l |\hat\tau_l\hat\sigma_{l-1}\hat\sigma_l"
            r" + \hat\mu_{l-1}\hat\mu_l|.$$",
            _broken(
                lambda found: (
                    f"At widths 2-2-2, zero means and $\\hat\\tau = {found.A['tau']}$ go with a "
                    f"norm of {found.norm_A}."
                )
            ),
        ),
        repair=Statement(
            r"At two layers, with each matrix's overall mean and spread, the mean entry of $J$ is "
            r"$$N_1(\hat\tau\hat\sigma_1\hat\sigma_2 + \hat\mu_1\hat\mu_2).$$ Its size, times "
            r"$N_0^{1-1/p}N_2^{1/p}$, is a lower bound on $\|J\|$.",
            _shown(
                "mean-entry stretch",
                Evidence.PROOF,
                "At symbolic widths and $p$, sympy finds the mean entry and, taking the convexity "
                "of $|x|^p$ as known, the bound.",
                also=norm_bound,
            ),
        ),
        conclusion=Statement(
            "At zero means and equal spreads, the more correlated network has the larger Jacobian.",
            _broken(
                lambda found: (
                    f"Another has $\\hat\\tau = {found.B['tau']}$, and a norm of only "
                    f"{float(found.norm_B):.2f}."
                )
            ),
        ),
        kind=Kind.THEOREM,
        note="The product is read as running over adjacent pairs of layers. The paper's text says "
        "only that correlation could inflate the norm. The lower bound supports that, and so does "
        "the chapter's mean over random weights.",
    ),
    _claim(
        "constant-product",
        "The product of two layers",
        "Eq. 181",
        Statement(
            r"All the entries of $W_lW_{l-1}$ are equal.",
            _broken(
                lambda found: f"One product has the entries {', '.join(map(str, found.A['J']))}."
            ),
        ),
        repair=Statement(
            r"Their expectations are. Each path from input to output adds $m_L$, where $m_0 = 1$, "
            r"$m_1 = \mu_1$ and $$m_l = \mu_l m_{l-1} + \tau_l\sigma_{l-1}\sigma_l m_{l-2}.$$",
            _shown(
                "paths",
                Evidence.EXACT,
                lambda found: (
                    "The recursion equals the Gaussian moment of one path, as a polynomial in the "
                    f"means, variances and covariances, at depths 2 to {found.layers}."
                ),
            ),
        ),
        conclusion=Statement(
            "The product's mean entry fixes its norm.",
            _broken(lambda found: f"That product's mean is 0, and its norm is {found.norm_A}."),
        ),
        kind=Kind.STEP,
    ),
    claims_in(_CHAPTER, "this book")(
        "tau-hat-invariance",
        "Does Eq. 31 describe the network's function?",
        "A question about Eq. 31",
        Statement(
            r"Networks that compute the same function have the same $\hat\tau$.",
            _shown(
                "rescaling",
                Evidence.COUNTEREXAMPLE,
                lambda found: (
                    "Rescaling one of three ReLU units keeps the function, and takes "
                    f"$\\hat\\tau$ from ${found.old}$ to ${float(found.new):.2f}$."
                ),
            ),
        ),
        repair=Statement(r"$\hat\tau$ is unchanged when hidden units are reordered.", invariance),
        conclusion=Statement(
            r"The function at least fixes the sign of $\hat\tau$.",
            _shown("rescaling", Evidence.COUNTEREXAMPLE, "In that example the sign changes."),
        ),
        note="The paper does not claim this. Reading Table 1 as a law about the gap relies on it, "
        "because the gap depends only on the function.",
    ),
)
