"""Sums over a tensor-product basis, as matrix products.

Split the D axes in two halves, and let A and B hold each half's row-wise Kronecker product of
basis values. The K^D moments are then ``A B^T / n``, and a series is that product reversed.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from xlc_helpers.density._arrays import Array
from xlc_helpers.density.copulas.terms import Terms

# Points of shape (D, m) to basis values of shape (K, D, m).
Basis = Callable[[Array], Array]
T = TypeVar("T")

MAX_ENTRIES = 2**24
_BLOCK = 1024  # Rows whose basis values are computed together.
_CHUNK_FLOATS = 2**16  # Size of A and of B, so that both stay in the processor's cache.
# A truncated series has many short products. With more rows in each, threads wait less for Python.
_TRUNCATED = 4
_ROWS_PER_THREAD = 16_384


def require_size(what: str, side: int, dim: int) -> None:
    """Refuse a table of ``side ** dim`` entries that is beyond the limit."""
    if int(side) ** dim <= MAX_ENTRIES and dim <= 24:
        return
    sides = int(MAX_ENTRIES ** (1 / dim) + 1e-9)
    dims = max(d for d in range(25) if int(side) ** d <= MAX_ENTRIES)
    raise ValueError(
        f"{what}={side} with {dim} features needs {side}^{dim} entries, and the limit is "
        f"{MAX_ENTRIES:,} in at most 24 features. Use {what} <= {sides} with {dim} features, "
        f"or at most {dims} features with {what}={side}."
    )


def moments(u: Array, basis: Basis, terms: Terms) -> Array:
    """``mu_T``, the mean over rows of ``prod_d phi_{T_d}(u_d)``, with shape (K,) * D.

    It is zero where T is not among ``terms``.
    """
    places = terms.places()

    def total(rows: slice) -> list[Array]:
        sums: list[Array] = [np.zeros(where.shape) for where in places]
        products = [np.empty(where.shape) for where in places]
        for _, left, right in _halves(u[rows], basis, terms):
            for (a, b), block, product in zip(terms.blocks, sums, products, strict=True):
                # Unlike matmul, dot lets other threads run even when its result is small.
                block += np.dot(left[a], right[b].T, out=product)
        return sums

    out = np.zeros(terms.n_terms**terms.dim)
    for where, *parts in zip(places, *_spread(total, len(u)), strict=True):
        out[where] = sum(parts) / len(u)
    return out.reshape((terms.n_terms,) * terms.dim)


def series(u: Array, basis: Basis, terms: Terms, coefficients: Array) -> Array:
    """``sum_T coefficients[T] * prod_d phi_{T_d}(u_d)`` over ``terms``, for each row of ``u``."""
    matrices = [coefficients.ravel()[where] for where in terms.places()]
    out = np.empty(len(u))

    def fill(rows: slice) -> None:
        product: Array = np.empty(0)
        for where, left, right in _halves(u[rows], basis, terms):
            product = product if product.shape == left.shape else np.empty(left.shape)
            for (a, b), matrix in zip(terms.blocks, matrices, strict=True):
                np.matmul(matrix, right[b], out=product[a])
            np.einsum("km,km->m", left, product, out=out[rows][where])

    _spread(fill, len(u))
    return out


def along_axes(tensor: Array, matrix: Array) -> Array:
    """Multiply every axis by ``matrix``, of shape (new, old)."""
    for axis in range(tensor.ndim):
        before, after = tensor.shape[:axis], tensor.shape[axis + 1 :]
        if after:
            tensor = matrix @ tensor.reshape(-1, tensor.shape[axis], int(np.prod(after)))
        else:
            tensor = tensor.reshape(-1, tensor.shape[axis]) @ matrix.T
        tensor = tensor.reshape(*before, len(matrix), *after)
    return tensor


def slabs(tensor: Array) -> Iterator[slice]:
    """Slices of the first axis that are small enough to work on within the processor's cache."""
    step = max(1, _CHUNK_FLOATS * len(tensor) // (2 * tensor.size))
    return (slice(start, start + step) for start in range(0, len(tensor), step))


def _halves(u: Array, basis: Basis, terms: Terms) -> Iterator[tuple[slice, Array, Array]]:
    """Yield A and B for one chunk of rows after another, in the same two buffers."""
    sizes = len(terms.left.index), len(terms.right.index)
    more = _TRUNCATED if len(terms.blocks) > 1 else 1
    block, floats = more * _BLOCK, more**2 * _CHUNK_FLOATS
    chunk = min(block, 1 << max(7, (floats // sizes[1]).bit_length() - 1))
    buffers = [_aligned(size * chunk) for size in sizes]
    for start in range(0, len(u), block):
        values = basis(np.ascontiguousarray(u[start : start + block].T, dtype=np.float64))
        for offset in range(0, values.shape[2], chunk):
            part = values[:, :, offset : offset + chunk]
            rows = slice(start + offset, start + offset + part.shape[2])
            left = terms.left.products(part[:, : terms.split], buffers[0])
            yield rows, left, terms.right.products(part[:, terms.split :], buffers[1])


def _aligned(size: int) -> Array:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(size + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][:size]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager:
    """Keep BLAS to one thread, for products so small that waking another costs more."""
    return _blas().limit(limits=1)


def _spread(work: Callable[[slice], T], n: int) -> list[T]:
    """Share the rows among as many threads as BLAS may use; its own gain nothing at this size."""
    allowed = min((library["num_threads"] for library in _blas().info()), default=1)
    workers = max(1, min(allowed, n // _ROWS_PER_THREAD))
    with one_thread():
        if workers == 1:
            return [work(slice(0, n))]
        edges = [n * k // workers for k in range(workers + 1)]
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(work, [slice(a, b) for a, b in pairwise(edges)]))
