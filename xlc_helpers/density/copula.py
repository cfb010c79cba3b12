"""What every copula estimator offers."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xlc_helpers._checks import require_int
from xlc_helpers.density._arrays import Array, as_groups, as_unit, interior, require_rows


class Copula(ABC):
    """A density on the unit cube, with ``fit``, ``pdf``, ``logpdf`` and ``sample``.

    ``dim`` is the number of features, and None until the copula is fitted.
    """

    dim: int | None = None

    def fit(self, u: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to points ``u`` of shape (n, D), as ``PIT`` gives them, and return self.

        ``groups`` labels rows that are dependent, such as positions in one image. Only
        estimators that tune themselves use it.

        Args:
            u: Points of shape (n, D), inside the unit cube.
            groups: A label for each training row, of shape (n,). Rows that share one may be
                dependent.
        """
        points = as_unit(u)
        require_rows(points, "u", 2)
        self._fit(points, as_groups(groups, len(points)))
        self.dim = points.shape[1]
        return self

    def logpdf(self, u: ArrayLike) -> Array:
        """The log density at each row of ``u``, in nats. Independence gives 0.

        Args:
            u: Points of shape (n, D), inside the unit cube.
        """
        return self._logpdf(as_unit(u, columns=self._fitted_dim()))

    def pdf(self, u: ArrayLike) -> Array:
        """The density at each row of ``u``.

        Args:
            u: Points of shape (n, D), inside the unit cube.
        """
        return np.exp(self.logpdf(u))

    def sample(self, n: int, *, seed: int = 0) -> Array:
        """``n`` independent draws from ``pdf``, of shape (n, D).

        Args:
            n: The number of draws.
            seed: Fixes every random draw.
        """
        require_int("n", n, 0)
        return interior(self._sample(n, self._fitted_dim(), np.random.default_rng(seed)))

    def _fitted_dim(self) -> int:
        if self.dim is None:
            raise ValueError(f"This {type(self).__name__} has not been fitted. Call fit(u) first.")
        return self.dim

    @abstractmethod
    def _fit(self, u: Array, groups: NDArray[np.intp] | None) -> None: ...

    @abstractmethod
    def _logpdf(self, u: Array) -> Array: ...

    @abstractmethod
    def _sample(self, n: int, dim: int, rng: np.random.Generator) -> Array: ...


class AdditiveCopula(Copula):
    """A copula that keeps only sums over the rows, and so can take them a part at a time."""

    def partial_fit(self, u: ArrayLike) -> Self:
        """Add the points ``u`` to those already fitted, as if ``fit`` had been given them all."""
        if self.dim is None:
            return self.fit(u)
        if len(points := as_unit(u, columns=self.dim)):
            self._add(points)
        return self

    @abstractmethod
    def _add(self, u: Array) -> None: ...
