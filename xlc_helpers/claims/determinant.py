"""Theorem 4.2: its recursion, its monotonicity, its domain and what is concluded from it."""

from functools import partial
from types import SimpleNamespace

import sympy as sp

from xlc_helpers import theory
from xlc_helpers.claims._algebra import claims_in, dashed
from xlc_helpers.claims.claim import Evidence, Kind, Outcome, Statement
from xlc_helpers.claims.derivation import Derivation, run_steps

_CHAPTER = "09_determinant_recursion"
_claim, _shown = claims_in(_CHAPTER), partial(Derivation, _CHAPTER)


def printed_inverse(*, size: int = 2) -> Outcome:
    """Eq. 126, at one size."""
    a = sp.Rational(1, 2)
    pivot = run_steps(_CHAPTER, "pivot").pivot(a, sp.S(size)).as_explicit()
    product = pivot * sp.ones(size) / (a * size)
    detail = f"At $d_l = {size}$ and $a_l = 1/2$, its product with $A_l$ has rank {product.rank()}."
    return Outcome.at_example(product == sp.eye(size), detail)


def recovers_tau(structure: str, *, scale: float = 1) -> Outcome:
    """Whether the mean of Eq. 31 is ``scale`` times tau, up to a sample correlation's own bias."""
    chapter = run_steps(_CHAPTER, "structures simulation")
    ((tau, mean, error),) = chapter.simulate(structure, [0.9])
    expected = scale * tau * (1 - (1 - tau**2) / (2 * 31))
    detail = (
        f"Over {chapter.draws:,} networks of widths 2-32-2 with $\\tau = {tau:.4f}$, its mean is "
        f"{mean:z.4f}, with a standard error of {error:.4f}. A sample correlation of 32 such pairs "
        f"has a mean of {expected:.4f}."
    )
    return Outcome.at_example(abs(mean - expected) < 4 * error, detail)


def _gap_falls(found: SimpleNamespace) -> str:
    return (
        "Two weights fit one random label $y$. From $\\tau = 0$ to $\\tau = -0.9y$ the KL gains "
        f"{theory.correlation_kl([1, 1, 1], 0.9):.2f} nats, and the expected gap falls from "
        f"{100 * found.gap[0]:.1f} to {100 * found.gap[-0.9]:.1f} points. At $\\tau = 0.9y$ it "
        f"rises, to {100 * found.gap[0.9]:.1f}."
    )


_RISES = _shown(
    "pivot monotone",
    Evidence.PROOF,
    "For an unknown cost of the later layers that falls with $a_l$, sympy shows that the cost with "
    "one more layer falls with $a_{l-1}$ and rises with $t_l$. The last layer is the base case.",
)

CLAIMS = (
    _claim(
        "theorem-4.2",
        "The KL of equally correlated layers",
        "Theorem 4.2, Lemma A.7",
        Statement(
            r"If all pairs of weights in adjacent layers have the correlation $\tau_l$, it adds "
            r"$-\sum_l \log a_l$ to the KL, where $$a_l = 1 - N_{l-1}N_l\tau_l^2/a_{l-1}.$$",
            _shown(
                "structures pattern pivot constants",
                Evidence.COUNTEREXAMPLE,
                lambda found: (
                    f"At widths 2-2-2 and $\\tau = 0.1$ the KL is {float(found.true_kl):.5f}, and "
                    f"the formula gives {float(found.printed_kl):.5f}."
                ),
            ),
        ),
        repair=Statement(
            r"It adds $-\frac12 \sum_l \log a_l$, where $a_1 = 1$ and "
            r"$$a_l = 1 - d_{l-1}d_l\tau_l^2/a_{l-1}.$$",
            _shown(
                "structures pattern pivot induction constants",
                Evidence.PROOF,
                lambda found: (
                    "Sympy proves the induction step at symbolic sizes, and finds the same product "
                    f"from the whole covariance at widths {dashed(found.widths)}."
                ),
            ),
        ),
        conclusion=Statement("The KL rises with each correlation's square.", _RISES),
        kind=Kind.THEOREM,
        note="The printed recursion is right if $N_l$ is read as the number of weights $d_l$, as "
        "the shape of $K$ requires. The factor ½ of Eq. 112 is missing from Eq. 18.",
    ),
    _claim(
        "monotone-kl",
        "The KL rises with each correlation",
        "Eq. 21, Eqs 132–134",
        Statement(r"The KL never falls as $\tau_l^2$ grows, wherever every $a_l > 0$.", _RISES),
        kind=Kind.STEP,
        note="This is the last part of Theorem 4.2, and is counted with the steps of its proof.",
    ),
    _claim(
        "pivot-inverse",
        "The inverse of a pivot block",
        "Eqs 124–126, 128",
        Statement(r"$A_l^{-1} = \mathbf{11}^\top/(a_l d_l)$.", printed_inverse),
        repair=Statement(
            r"The identity is missing: $$A_l^{-1} = I + (1/a_l - 1)\,\mathbf{11}^\top/d_l.$$",
            _shown("pivot", Evidence.PROOF, "Its product with $A_l$ is $I$ at symbolic $d_l$."),
        ),
        conclusion=Statement(
            "The entries of $A_l^{-1}$ sum to $d_l/a_l$, which is all that the induction uses.",
            _shown("pivot", Evidence.PROOF, "Sympy sums them at symbolic $d_l$."),
        ),
        kind=Kind.STEP,
    ),
    _claim(
        "positive-definite",
        "Where the covariance exists",
        "Appendix A.4, after Eq. 134",
        Statement(
            r"If every $t_l = d_{l-1}d_l\tau_l^2$ is below 1, every $A_l$ is positive definite.",
            _shown(
                "structures overdrawn",
                Evidence.COUNTEREXAMPLE,
                lambda found: (
                    f"With $t_2 = t_3 = {found.each}$ the least eigenvalue is "
                    f"${float(found.smallest):.4f}$."
                ),
            ),
        ),
        repair=Statement(
            r"The condition is that every $a_l > 0$. For equal $t_l$ that means "
            r"$$t < 1/(4\cos^2(\pi/(L+1))).$$",
            _shown(
                "pivot limit",
                Evidence.PROOF,
                r"At symbolic depth, sympy solves the recursion by a damped sine wave, whose first "
                "zero is this limit.",
            ),
        ),
        conclusion=Statement(
            r"The model exists at every depth, if no $t_l$ is above $\frac14$.",
            _shown("pivot limit", Evidence.PROOF, r"No $a_l$ then falls below $\frac12$."),
        ),
        kind=Kind.STEP,
        note="The paper argues the case of two layers, where the condition is right. We read it "
        "as meant for every depth, since Eq. 133 needs that.",
    ),
    _claim(
        "tau-hat-estimates-tau",
        "Eq. 31 estimates the theory's correlation",
        "Eq. 31",
        Statement(
            r"$\hat\tau$ estimates the $\tau$ of Theorem 4.2, which all pairs of weights share.",
            partial(recovers_tau, "all-ones"),
        ),
        repair=Statement(
            r"It estimates $\tau$ if only the weights that meet at a hidden unit are correlated.",
            partial(recovers_tau, "unit"),
        ),
        conclusion=Statement(
            r"The KL rises with the square of the $\tau$ that Eq. 31 estimates.",
            _shown(
                "pivot unit monotone unit-monotone",
                Evidence.PROOF,
                "That covariance obeys the recursion of Theorem 4.2, and its extra term rises too.",
            ),
        ),
        kind=Kind.FORMULA,
        note=r"In Eq. 31, $N_1$ is read as $N_l$ and $\hat\sigma$ as a standard deviation.",
    ),
    _claim(
        "gap-rises",
        "Correlation widens the generalization gap",
        "Abstract, Section 4",
        Statement(
            r"The generalization gap rises monotonically with $\tau^2$.",
            _shown("gap", Evidence.COUNTEREXAMPLE, _gap_falls),
        ),
        repair=Statement(
            r"The PAC-Bayes upper bound on the gap rises with each $\tau_l^2$, at fixed means and "
            "variances.",
            _shown(
                "pivot monotone bound",
                Evidence.PROOF,
                "The square root of Theorem 3.1 rises with the KL, and the KL with each square.",
            ),
        ),
        conclusion=Statement(
            "Uncorrelated layers have the smallest gap.",
            _shown(
                "gap", Evidence.COUNTEREXAMPLE, "In that example a correlated one's is smaller."
            ),
        ),
    ),
    claims_in(_CHAPTER, "this book")(
        "unit-covariance",
        "The KL of layers correlated through their hidden units",
        "The covariance that Eq. 31 estimates",
        Statement(
            r"Let only the weights that meet at a hidden unit have the correlation $\tau_l$. With "
            r"$t_l = N_{l-2}N_l\tau_l^2$ and $a_l = 1 - t_l/a_{l-1}$, "
            r"$$\det S = \prod_l a_l\,(1 - t_l)^{N_{l-1}-1}.$$",
            _shown(
                "structures pattern pivot constants unit unit-example",
                Evidence.PROOF,
                lambda found: (
                    "Sympy proves the induction step at symbolic widths, and finds the same "
                    f"determinant from the whole covariance at widths {dashed(found.widths)}."
                ),
            ),
        ),
        kind=Kind.THEOREM,
    ),
)
