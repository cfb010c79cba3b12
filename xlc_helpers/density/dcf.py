"""DCF-Copula: the copula density as a series whose coefficients are its sample moments."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import roots_legendre
from scipy.stats import qmc

from xlc_helpers._checks import require_choice, require_int
from xlc_helpers.density import tensor
from xlc_helpers.density._arrays import Array, as_unit
from xlc_helpers.density.bases import BASES, unit_basis
from xlc_helpers.density.copula import AdditiveCopula
from xlc_helpers.density.terms import Terms

_QUADRATURE_POINTS = 2**21
_gauss_legendre = cache(roots_legendre)


class DCFCopula(AdditiveCopula):
    """Eq. 7 of the copula appendix: ``c(y) = sum_T mu_T Phi_T(y)``, with K^D sample moments.

    ``basis`` is ``"legendre"`` or ``"fourier"``, and ``n_terms`` is K. ``max_degree`` skips the
    terms whose degrees sum to more than it, which saves time too; by default all are kept, as
    published. K^D may be at most 2^24.

    ``series`` is the estimate itself, which can be negative. ``pdf``, ``logpdf`` and ``sample``
    use ``max(series, floor) / Z``, where Z restores the integral to 1. ``sample`` is exact, by
    rejection, at a cost of about K^(D/2) evaluations a draw.

    Args:
        basis: ``"legendre"`` or ``"fourier"``.
        n_terms: K, the number of basis functions for each feature.
        floor: The least density allowed, where independence has 1.
        max_degree: The largest total degree of a term.

    Example:
        >>> u = density.Clayton(2.0).sample(2000)
        >>> copula = density.DCFCopula(n_terms=4).fit(u[:1000])
        >>> copula.moments.shape, bool(copula.logpdf(u[1000:]).mean() > 0.2)
        ((4, 4), True)
    """

    def __init__(
        self,
        basis: str = "legendre",
        n_terms: int = 11,
        *,
        floor: float = 0.1,
        max_degree: int | None = None,
    ) -> None:
        require_choice("basis", basis, BASES)
        require_int("n_terms", n_terms, 1)
        if max_degree is not None:
            require_int("max_degree", max_degree, 0)
        if not 0 < floor < 1:
            raise ValueError(f"floor must lie strictly between 0 and 1, not {floor}.")
        self.basis, self.n_terms, self.floor, self.max_degree = basis, n_terms, floor, max_degree

    @property
    def moments(self) -> Array:
        """The appendix's ``mu_T``, for its basis on (-1, 1)^D, with shape (K,) * D."""
        return 2 ** (-self._fitted_dim() / 2) * self._coefficients

    def series(self, u: ArrayLike) -> Array:
        """Eq. 7 at ``y = 2u - 1``, times 2^D so that it integrates to 1 over the unit cube.

        Args:
            u: Points of shape (n, D), inside the unit cube.
        """
        points = as_unit(u, columns=self._fitted_dim())
        return tensor.series(points, self._basis, self._terms, self._coefficients)

    def _basis(self, u: Array) -> Array:
        return unit_basis(self.basis, u, self.n_terms)

    def _fit(self, u: Array, groups: NDArray[np.intp] | None) -> None:
        tensor.require_size("n_terms", self.n_terms, u.shape[1])
        self._terms = Terms(self.n_terms, u.shape[1], self.max_degree)
        self._coefficients = tensor.moments(u, self._basis, self._terms)
        self._rows = len(u)
        self._masses: dict[float, float] = {}

    def _add(self, u: Array) -> None:
        self._rows += len(u)
        change = tensor.moments(u, self._basis, self._terms) - self._coefficients
        self._coefficients += len(u) / self._rows * change
        self._masses = {}

    def _shortened(self, n_terms: int, max_degree: int | None, floor: float) -> "DCFCopula":
        """The fit that these settings would have given. Its terms must be among this one's."""
        dim = self._fitted_dim()
        out = DCFCopula(self.basis, n_terms, floor=floor, max_degree=max_degree)
        out.dim, out._rows, out._masses = dim, self._rows, {}
        out._terms, out._coefficients = Terms(n_terms, dim, max_degree), np.zeros((n_terms,) * dim)
        corner = self._coefficients[(slice(n_terms),) * dim].ravel()
        for where in out._terms.places():
            out._coefficients.flat[where] = corner[where]
        return out

    def _logpdf(self, u: Array) -> Array:
        return self._log_floored(tensor.series(u, self._basis, self._terms, self._coefficients))

    def _log_floored(self, out: Array) -> Array:
        """Turn values of the series into log densities, in place."""
        np.maximum(out, self.floor, out=out)
        out /= self._mass()
        return np.log(out, out=out)

    def _mass(self) -> float:
        """Z, the integral of the floored series."""
        if self.floor not in self._masses:
            self._masses[self.floor] = 1 + self._added_mass()
        return self._masses[self.floor]

    def _added_mass(self) -> float:
        """The integral of ``max(floor - series, 0)``, since the series itself integrates to 1."""
        dim = self._fitted_dim()
        count = min(max(128, 8 * self.n_terms), int(_QUADRATURE_POINTS ** (1 / dim)))
        if count < 1.5 * self.n_terms:
            # A grid this coarse would miss the oscillations of the series.
            points = qmc.Sobol(dim, seed=0).random_base2(18)
            return float(np.maximum(self.floor - self.series(points), 0).mean())
        nodes, weights = _gauss_legendre(count)
        values, weights = self._basis((nodes + 1) / 2).T, weights[None] / 2
        total = 0.0
        for row, weight in zip(values, weights[0], strict=True):
            slab = tensor.along_axes(np.tensordot(row, self._coefficients, 1), values)
            total += weight * tensor.along_axes(np.maximum(self.floor - slab, 0), weights).item()
        return total

    def _sample(self, n: int, dim: int, rng: np.random.Generator) -> Array:
        # By Cauchy-Schwarz, series(u) <= |mu| * prod_d |phi(u_d)|, and that bound is at least 1.
        def length(u: Array) -> Array:
            return np.linalg.norm(self._basis(u), axis=0)

        longest, norm = length(np.ones(1)), np.linalg.norm(self._coefficients)
        draws, missing = [np.empty((0, dim))], n
        while missing > 0:
            axis = rng.random(100_000)
            lengths = length(axis)
            kept = np.flatnonzero(rng.random(len(axis)) * longest < lengths)
            rows = kept[: len(kept) // dim * dim].reshape(-1, dim)
            points, bound = axis[rows], norm * lengths[rows].prod(axis=1)
            density = np.maximum(self.series(points), self.floor)
            draws.append(points[rng.random(len(points)) * bound < density])
            missing -= len(draws[-1])
        return np.concatenate(draws)[:n]
