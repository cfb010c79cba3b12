"""The probability integral transform, for features with ties."""

import zlib
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xlc_helpers.density._arrays import Array, as_columns, interior, require_rows


class PIT:
    """Map each feature to a uniform variable through its training ranks.

    With ``a`` of the n training values below x, and ``b`` equal to it,
    ``u = (a + V * (b + 1)) / (n + 1)``, where V is uniform and drawn afresh for every entry. A
    new value from the training distribution then gives an exactly uniform u, ties or not, so
    the zeros of independent ReLU features do not look dependent. Eq. 6 of the copula appendix
    is ``2u - 1`` without the spreading.

    Example:
        >>> ranks = density.PIT().fit([[10.0], [20.0], [30.0]])
        >>> bool(0.5 < ranks.transform([[25.0]])[0, 0] < 0.75)
        True
    """

    def __init__(self) -> None:
        self._sorted: Array | None = None

    def fit(self, x: ArrayLike) -> Self:
        """Store the sorted columns of the training features ``x``, of shape (n, D).

        Args:
            x: Features of shape (n, D), in any units.
        """
        train = as_columns(x, "x")
        require_rows(train, "x", 2)
        self._sorted = np.sort(np.ascontiguousarray(train.T), axis=1)
        return self

    def transform(self, x: ArrayLike, *, seed: int = 0) -> Array:
        """Points strictly inside (0, 1)^D. The same ``x`` and ``seed`` give the same points.

        Args:
            x: Features of shape (m, D), in the units of the fit.
            seed: Fixes how ties are spread.
        """
        if self._sorted is None:
            raise ValueError("This PIT has not been fitted. Call fit(train) first.")
        columns = np.ascontiguousarray(as_columns(x, "x", columns=len(self._sorted)).T)
        # The data joins the seed. Otherwise training and test rows would share their V, and the
        # zeros of the test set would be copies of training points.
        rng = np.random.default_rng([seed, zlib.crc32(columns.data)])
        u = rng.random(columns.shape)
        for train, column, out in zip(self._sorted, columns, u, strict=True):
            # Sorted queries search several times faster, and a ReLU's zeros need no search.
            order = np.flatnonzero(column != train[0])
            order = order[np.argsort(column[order])]
            below = np.zeros(len(column))
            upto = np.full(len(column), np.searchsorted(train, train[0], side="right"))
            below[order] = np.searchsorted(train, column[order], side="left")
            upto[order] = np.searchsorted(train, column[order], side="right")
            out[:] = (below + out * (upto - below + 1)) / (len(train) + 1)
        return interior(np.ascontiguousarray(u.T))


def live_channels(x: ArrayLike) -> NDArray[np.intp]:
    """The columns of ``x`` that vary. Dead and constant channels have no copula to estimate.

    Args:
        x: Features of shape (n, channels).

    Example:
        >>> density.live_channels([[0.0, 1.0], [0.0, 2.0]]).tolist()
        [1]
    """
    values = as_columns(x, "x")
    require_rows(values, "x", 2)
    return np.flatnonzero(values.min(axis=0) < values.max(axis=0))
