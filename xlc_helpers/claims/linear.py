"""Lemma 5.3, and the estimator of Eq. 31 that it is stated in."""

from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from xlc_helpers.claims._algebra import claims_in
from xlc_helpers.claims.claim import Evidence, Outcome, Statement


def printed_norm(*, corner: int = -1) -> Outcome:
    """Eq. 30 at two layers. With a product of 0, no constant C can give a positive norm."""
    first, second = sp.eye(2), sp.diag(1, corner)
    mean_first, mean_second = sum(first) / 4, sum(second) / 4
    centred = (second - mean_second * sp.ones(2)) * (first - mean_first * sp.ones(2))
    factor = abs(sum(centred) / 8 + mean_first * mean_second)
    norm = (second * first).norm(2)
    detail = (
        f"For $W_1 = I$ and $W_2 = \\mathrm{{diag}}(1, {corner})$ the product is ${factor}$, and "
        f"the norm is ${norm}$."
    )
    return Outcome.at_example((factor > 0) == (norm > 0), detail)


def entry_sum(*, sign: int = 1) -> Outcome:
    """The sum of the Jacobian's entries, at symbolic widths."""
    n0, n1, n2 = sp.symbols("N:3", positive=True, integer=True)
    first, second = sp.MatrixSymbol("W1", n1, n0), sp.MatrixSymbol("W2", n2, n1)
    mu1, mu2 = sp.symbols("mu1 mu2")
    left, right = sp.OneMatrix(1, n2), sp.OneMatrix(n0, 1)
    centred = (second - mu2 * sp.OneMatrix(n2, n1)) * (first - mu1 * sp.OneMatrix(n1, n0))
    total, covariance = sp.Symbol("total"), 0
    # What each 1 x 1 product means: a matrix's entries sum to its size times its mean.
    meaning = {(first, second): total, (first,): n1 * n0 * mu1, (second,): n2 * n1 * mu2, (): 1}
    for term in (left * centred * right).expand().args:
        weight, matrices = term.doit().as_coeff_mmul()
        covariance += weight * meaning[tuple(w for w in (first, second) if matrices.has(w))]
    size = n0 * n1 * n2
    holds = sp.expand(total - size * (covariance / size + sign * mu1 * mu2)) == 0
    detail = "Sympy expands the centred product at symbolic widths. The bound is then Hölder's."
    return Outcome(holds, Evidence.PROOF, detail)


def constant_product(*, second: Sequence[Sequence[int]] = ((1, 2), (3, 4))) -> Outcome:
    """Eq. 181: whether a product of two layers has equal entries."""
    product = sp.Matrix(second) * sp.eye(2)
    detail = f"With $W_1 = I$ the product is $W_2$, such as ${sp.latex(product)}$."
    return Outcome.at_example(len(set(product)) == 1, detail)


def mean_jacobian(*, lag: int = 2) -> Outcome:
    """The recursion for the mean of a path's product, against the moment generating function."""
    holds = True
    for depth in range(2, 7):
        mu, c, s = (sp.symbols(f"{name}:{depth}") for name in "mcs")
        exponent = sp.Matrix(mu).dot(s)
        exponent += sum(c[l] * s[l - 1] * s[l] for l in range(1, depth))
        exponent += sum(sp.Symbol(f"v{l}") * s[l] ** 2 / 2 for l in range(depth))
        # Each derivative of exp(exponent) is a polynomial times exp(exponent).
        moment = sp.S.One
        for x in s:
            moment = sp.expand((moment.diff(x) + moment * exponent.diff(x)).subs(x, 0))
            exponent = exponent.subs(x, 0)
        means = [sp.S.One, mu[0]]
        for l in range(1, depth):
            means.append(mu[l] * means[-1] + c[l] * means[-lag])
        holds &= sp.expand(moment - means[-1]) == 0
    detail = (
        "The recursion equals the Gaussian moment of one path, as a polynomial in the means, "
        "variances and covariances, at depths 2 to 6."
    )
    return Outcome(holds, Evidence.EXACT, detail)


def estimate(first: NDArray, second: NDArray) -> NDArray:
    """Eq. 31 as it is printed, for stacks of matrices."""
    rows = (second - second.mean(-1, keepdims=True)) / second.std(-1, keepdims=True)
    columns = (first - first.mean(-2, keepdims=True)) / first.std(-2, keepdims=True)
    return (rows @ columns).mean(axis=(-2, -1)) / first.shape[-2]


def _rescale(first: NDArray, second: NDArray) -> tuple[NDArray, NDArray]:
    scale = np.arange(1.0, len(first) + 1)
    return first * scale[:, None], second / scale


def _permute(first: NDArray, second: NDArray) -> tuple[NDArray, NDArray]:
    return np.roll(first, 1, axis=0), np.roll(second, 1, axis=1)


def invariance(*, change: Callable = _rescale) -> Outcome:
    """Whether Eq. 31 survives a change of weights that keeps a ReLU network's function."""
    rng = np.random.default_rng(0)
    before = rng.normal(size=(4, 3)), rng.normal(size=(2, 4))
    after, x = change(*before), rng.normal(size=(3, 1000))
    old, new = (second @ np.maximum(first @ x, 0) for first, second in (before, after))
    moved = float(abs(new - old).max())
    detail = (
        f"At widths 3-4-2 no logit of 1,000 inputs moves by more than {moved:.0e}, and "
        f"$\\hat\\tau$ goes from ${estimate(*before):.4f}$ to ${estimate(*after):.4f}$."
    )
    return Outcome.at_example(
        moved < 1e-12 and np.isclose(estimate(*before), estimate(*after)), detail
    )


def permutation_invariance(*, change: Callable = _permute) -> Outcome:
    """Eq. 31 does not see the order of the hidden units."""
    return invariance(change=change)


_claim = claims_in("11_linear_networks")

CLAIMS = (
    _claim(
        "lemma-5.3",
        "The Jacobian of a linear network",
        "Lemma 5.3, Lemma A.11",
        Statement(
            r"$\|J\|_p = C \prod_l |\hat\tau_l\hat\sigma_{l-1}\hat\sigma_l + "
            r"\hat\mu_{l-1}\hat\mu_l|$ for a constant $C > 0$.",
            printed_norm,
        ),
        repair=Statement(
            r"At two layers, with whole-matrix statistics, $\mathbf 1^\top J \mathbf 1 = N_0N_1N_2"
            r"(\hat\tau\hat\sigma_1\hat\sigma_2 + \hat\mu_1\hat\mu_2)$. So the printed expression "
            r"is a lower bound on $\|J\|_{p\to p}$, with $C = N_1N_0^{1-1/p}N_2^{1/p}$.",
            entry_sum,
        ),
        weakens=True,
        note="The product is read as running over adjacent pairs of layers.",
    ),
    _claim(
        "constant-product",
        "The product of two layers",
        "Eq. 181",
        Statement(r"All the entries of $W_lW_{l-1}$ are equal.", constant_product),
        repair=Statement(
            r"Their expectations are: $\mathbb E J_{ij} = N_1 \cdots N_{L-1}\,m_L$, with $m_0 = "
            r"1$, $m_1 = \mu_1$ and $m_l = \mu_l m_{l-1} + \tau_l\sigma_{l-1}\sigma_l m_{l-2}$.",
            mean_jacobian,
        ),
        weakens=True,
    ),
    claims_in("11_linear_networks", "this book")(
        "tau-hat-invariance",
        "Does Eq. 31 describe the network's function?",
        "A question about Eq. 31",
        Statement(r"Networks that compute the same function have the same $\hat\tau$.", invariance),
        repair=Statement(
            r"$\hat\tau$ is unchanged when hidden units are reordered. Rescaling them changes it.",
            permutation_invariance,
        ),
        weakens=True,
        note="The paper does not claim this. Reading Table 1 as a law about the gap relies on it, "
        "because the gap depends only on the function.",
    ),
)
