"""Copulas that any estimator should beat, and the vine that is hard to beat."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from xlc_helpers._checks import require_int
from xlc_helpers.density._arrays import Array, interior
from xlc_helpers.density.copula import Copula
from xlc_helpers.density.tensor import require_size


class IndependenceCopula(Copula):
    """``c(u) = 1``."""

    def _fit(self, u: Array, groups: NDArray[np.intp] | None) -> None:
        """There is nothing to estimate."""

    def _logpdf(self, u: Array) -> Array:
        return np.zeros(len(u))

    def _sample(self, n: int, dim: int, rng: np.random.Generator) -> Array:
        return rng.random((n, dim))


class GaussianCopula(Copula):
    """``log c = -(log det R + z^T (R^-1 - I) z) / 2``, where z holds the normal scores of u.

    ``correlation`` is R, the sample correlation of the scores, shrunk by one part in 10^9 so
    that duplicated features keep a finite density.
    """

    correlation: Array

    def _fit(self, u: Array, groups: NDArray[np.intp] | None) -> None:
        if len(constant := np.flatnonzero(np.ptp(u, axis=0) == 0)):
            raise ValueError(f"Column {constant[0]} of u is constant. Leave it out, or use PIT.")
        sample = np.corrcoef(ndtri(interior(u)), rowvar=False)
        self.correlation = (1 - 1e-9) * sample + 1e-9 * np.eye(u.shape[1])

    def _logpdf(self, u: Array) -> Array:
        z, root = ndtri(interior(u)), np.linalg.cholesky(self.correlation)
        white = z @ np.linalg.inv(root).T
        return (z**2 - white**2).sum(axis=1) / 2 - np.log(root.diagonal()).sum()

    def _sample(self, n: int, dim: int, rng: np.random.Generator) -> Array:
        return ndtr(rng.standard_normal((n, dim)) @ np.linalg.cholesky(self.correlation).T)


class HistogramCopula(Copula):
    """Constant on each of ``bins ** D`` equal cells, with one extra count in every cell."""

    def __init__(self, bins: int = 10) -> None:
        require_int("bins", bins, 1)
        self.bins = bins

    def _cells(self, u: Array) -> NDArray[np.intp]:
        index = np.minimum((u * self.bins).astype(np.intp), self.bins - 1)
        return np.ravel_multi_index(tuple(index.T), (self.bins,) * u.shape[1])

    def _fit(self, u: Array, groups: NDArray[np.intp] | None) -> None:
        require_size("bins", self.bins, u.shape[1])
        counts = np.bincount(self._cells(u), minlength=self.bins ** u.shape[1]) + 1
        self._masses = counts / counts.sum()

    def _logpdf(self, u: Array) -> Array:
        return np.log(self._masses[self._cells(u)] * len(self._masses))

    def _sample(self, n: int, dim: int, rng: np.random.Generator) -> Array:
        cells = rng.choice(len(self._masses), n, p=self._masses)
        corners = np.column_stack(np.unravel_index(cells, (self.bins,) * dim))
        return (corners + rng.random((n, dim))) / self.bins


class VineCopula(Copula):
    """pyvinecopulib's vine of nonparametric (TLL) pair copulas, with its default controls.

    It needs the ``vine`` extra. ``model`` is the fitted ``pyvinecopulib.Vinecop``.
    """

    model: Any

    def __init__(self) -> None:
        try:
            import pyvinecopulib  # noqa: F401
        except ImportError as error:
            raise ValueError("The vine needs another package: pip install pyvinecopulib") from error

    def _fit(self, u: Array, groups: NDArray[np.intp] | None) -> None:
        import pyvinecopulib as pv

        controls = pv.FitControlsVinecop(family_set=[pv.BicopFamily.tll])
        self.model = pv.Vinecop.from_data(np.asfortranarray(interior(u)), controls=controls)

    def _logpdf(self, u: Array) -> Array:
        return np.log(self.model.pdf(np.asfortranarray(interior(u))))

    def _sample(self, n: int, dim: int, rng: np.random.Generator) -> Array:
        return self.model.inverse_rosenblatt(np.asfortranarray(rng.random((n, dim))))
