"""What the checks share: exact matrices, a test for zero, and a way to show results."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import sympy as sp
from IPython.display import Math
from sympy.polys.matrices import DomainMatrix
from sympy.printing.latex import LatexPrinter

from xlc_helpers.claims.claim import Claim, Statement

SMALL_WIDTHS = ((2, 2, 2), (3, 1, 2, 2), (1, 2, 1, 3, 1))


def claims_in(chapter: str, paper: str = "cross-layer paper") -> Callable[..., Claim]:
    """A constructor for the claims that one chapter derives."""

    def make(name: str, title: str, source: str, printed: Statement, **rest: Any) -> Claim:
        return Claim(
            name=name, title=title, paper=paper, source=source, chapter=chapter, printed=printed,
            **rest,
        )  # fmt: skip

    return make


def _coefficients(matrix: sp.MatrixExpr) -> list[sp.Expr]:
    """The scalar before each distinct product of matrices. Sympy does not collect them itself."""
    weights: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(matrix.expand().doit()):
        for part in sp.Add.make_args(term.doit()):
            weight, product = part.as_coeff_mmul()
            weights[product.doit()] = weights.get(product.doit(), 0) + weight
    return [weight for product, weight in weights.items() if not product.is_ZeroMatrix]


def vanishes(*expressions: Any) -> bool:
    """Whether sympy reduces every scalar, or matrix of symbolic size, to zero.

    ``False`` means that it could not, which is no proof that the expression is not zero.

    Args:
        *expressions: Sympy expressions.

    Example:
        >>> from sympy.abc import a, b
        >>> claims.vanishes((a + b) * (a - b) - a**2 + b**2)
        True
    """
    return all(
        sp.simplify(scalar) == 0
        for one in expressions
        for scalar in (_coefficients(one) if isinstance(one, sp.MatrixExpr) else [one])
    )


class _Printer(LatexPrinter):
    """The book's notation. Sympy's own writes a matrix of ones as the number 1."""

    def _print_OneMatrix(self, matrix: sp.OneMatrix) -> str:
        return r"\mathbf{11}^\top"

    def _print_Identity(self, matrix: sp.Identity) -> str:
        return "I"


def equations(results: Mapping[str, Any]) -> Math:
    """Show sympy's results one below another, each beside its name in LaTeX.

    Args:
        results: A sympy expression for each name.
    """
    rows = (f"{name} &= {_Printer().doprint(value)}" for name, value in results.items())
    return Math(r"\begin{aligned}" + r"\\[4pt]".join(rows) + r"\end{aligned}")


def determinant(matrix: sp.Matrix) -> sp.Expr:
    """The exact determinant of a matrix of rationals or polynomials."""
    converted = DomainMatrix.from_Matrix(matrix)
    return converted.domain.to_sympy(converted.det())


def block_covariance(cross: Sequence[sp.Matrix], sds: Sequence[Any] | None = None) -> sp.Matrix:
    """Eq. 12 written out: ``sd^2 I`` on the diagonal, and ``cross`` beside it."""
    sizes = [cross[0].rows, *(block.cols for block in cross)]
    sds = sds or [1] * len(sizes)
    matrix = sp.diag(*(sd**2 * sp.eye(size) for sd, size in zip(sds, sizes, strict=True)))
    start = 0
    for block in cross:
        middle, end = start + block.rows, start + block.rows + block.cols
        matrix[start:middle, middle:end] = block
        matrix[middle:end, start:middle] = block.T
        start = middle
    return matrix


def layer_sizes(widths: Sequence[int]) -> list[int]:
    """``d_l = N_l N_{l-1}``."""
    return [a * b for a, b in pairwise(widths)]


def all_ones_covariance(widths: Sequence[int], taus: Sequence[Any]) -> sp.Matrix:
    """The covariance of all the weights under Eq. 17, with unit variances."""
    shapes = pairwise(layer_sizes(widths))
    return block_covariance([t * sp.ones(*shape) for t, shape in zip(taus, shapes, strict=True)])


def dashed(widths: Sequence[int]) -> str:
    """Widths as the book writes them: 3072-256-10."""
    return "-".join(map(str, widths))
