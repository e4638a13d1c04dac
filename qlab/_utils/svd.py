"""Truncated singular value decomposition of dense and sparse matrices, with fixed signs."""

from contextlib import nullcontext
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from qlab._utils.lanczos import Operator, compute_leading_eigenpairs
from qlab._utils.threads import ThreadPool, open_thread_pool

type Matrix = np.ndarray | sparse.csr_array
MAX_GRAM_SIZE = 500
# Eigenvalues of a float64 Gram matrix below this fraction of the largest are rounding error.
EIGENVALUE_TOLERANCE = 1e-12
# The number of stored entries of a sparse matrix that offsets the cost of starting a thread.
MIN_ENTRIES_PER_THREAD = 150_000
MIN_FLOAT32_TOLERANCE = 1e-5


def compute_right_singular_vectors(
    matrix: Matrix,
    rank: int,
    center: np.ndarray | None = None,
    *,
    tolerance: float = 1e-13,
    seed: int | None = 0,
) -> np.ndarray:
    """Compute the leading right singular vectors of a dense or sparse matrix.

    The vectors come from the Gram matrix of the shorter side: by a full eigendecomposition if it
    is small, and otherwise by block Lanczos.

    Parameters
    ----------
    matrix : ndarray or csr_array of shape (N, M)
        The matrix to decompose.
    rank : int
        K, the number of vectors.
    center : ndarray of shape (M,), optional
        Subtracted implicitly from every row, so a sparse matrix stays sparse.
    tolerance : float, default=1e-13
        Lanczos stops when the captured energy is within about this fraction of the optimum. A
        value of 1e-5 or more allows float32.
    seed : int or None, default=0
        The seed of the initial Lanczos block.

    Returns
    -------
    ndarray of shape (K, M)
        Orthonormal rows, each with its largest entry positive. Those beyond the matrix's rank are
        an arbitrary orthonormal completion.
    """
    is_dense = isinstance(matrix, np.ndarray)
    with (
        nullcontext()
        if is_dense
        else open_thread_pool(matrix.size // MIN_ENTRIES_PER_THREAD) as pool
    ):
        return fix_signs(_compute_vectors(matrix, rank, center, tolerance, seed, pool).T)


def _compute_vectors(
    matrix: Matrix,
    rank: int,
    center: np.ndarray | None,
    tolerance: float,
    seed: int | None,
    pool: ThreadPool | None,
) -> np.ndarray:
    """Return the singular vectors as columns (M, K), with arbitrary signs."""
    row_count, column_count = matrix.shape
    is_wide = row_count < column_count
    tall = matrix.T if is_wide else matrix
    # Centring subtracts uvᵀ from ``tall``, and so cross·vᵀ + v·crossᵀ from its Gram matrix.
    u, v = (np.ones(row_count), np.zeros(column_count) if center is None else center)
    u, v = (v, u) if is_wide else (u, v)
    cross = u @ tall - (u @ u) * v / 2

    gram_size, forward = tall.shape[1], tall.__matmul__
    if gram_size <= max(MAX_GRAM_SIZE * (1 if sparse.issparse(tall) else 4), 3 * rank):
        gram = tall.T @ tall
        gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
        gram -= np.outer(cross, v) + np.outer(v, cross)
        eigenvalues, vectors = linalg.eigh(gram, driver="evd")
        eigenvalues, vectors = eigenvalues[::-1][:rank], vectors[:, ::-1][:, :rank]
    else:
        for dtype in (
            (np.float32, np.float64) if tolerance >= MIN_FLOAT32_TOLERANCE else (np.float64,)
        ):
            cast_matrix = tall.astype(dtype, copy=False)
            forward, adjoint = (
                _make_operator(cast_matrix, pool),
                _make_operator(cast_matrix.T, pool),
            )
            correction = None if center is None else (cross, v)
            multiply_gram = partial(_multiply_gram, forward, adjoint, correction)
            eigenvalues, vectors = compute_leading_eigenpairs(
                multiply_gram, gram_size, rank, dtype, tolerance, seed
            )
            if eigenvalues[-1] > 1e-4 * eigenvalues[0]:
                break

    if is_wide:
        products = forward(np.ascontiguousarray(vectors))
        vectors = products if center is None else products - np.outer(u, v @ vectors)
        if eigenvalues[-1] > 1e-6 * eigenvalues[0] > 0:
            vectors /= np.sqrt(eigenvalues)
        else:
            vectors = np.linalg.qr(vectors).Q
    return vectors


def _make_operator(matrix: Matrix, pool: ThreadPool | None) -> Operator:
    """Return ``block ↦ matrix @ block``. Threads split the rows, which keeps each sum's order."""
    if pool is None or isinstance(matrix, np.ndarray):
        return matrix.__matmul__
    # In CSC format, consecutive additions have no data dependency.
    if pool.thread_count == 1:
        return matrix.tocsc().__matmul__
    csr = matrix.tocsr()
    boundaries = np.searchsorted(
        csr.indptr, np.arange(pool.thread_count) * (csr.nnz / pool.thread_count)
    )
    chunks = list(
        pool.map(lambda bounds: csr[slice(*bounds)].tocsc(), pairwise([*boundaries, None]))
    )
    return lambda block: np.concatenate(list(pool.map(lambda chunk: chunk @ block, chunks)))


def _multiply_gram(
    forward: Operator,
    adjoint: Operator,
    correction: tuple[np.ndarray, np.ndarray] | None,
    block: np.ndarray,
) -> np.ndarray:
    product = adjoint(forward(block))
    if correction is not None:
        product -= np.outer(correction[0], correction[1] @ block) + np.outer(
            correction[1], correction[0] @ block
        )
    return product


def fix_signs(vectors: np.ndarray) -> np.ndarray:
    """Flip each row of ``vectors`` (..., K, M) so that its largest entry in magnitude is positive.

    Among entries that tie to five digits the first is used, so rounding cannot change the sign.
    """
    vectors = np.array(vectors, order="C")
    magnitudes = np.abs(vectors)
    pivot_indices = np.argmax(
        magnitudes >= (1 - 1e-5) * magnitudes.max(axis=-1, keepdims=True), axis=-1
    )
    vectors *= np.copysign(1, np.take_along_axis(vectors, pivot_indices[..., None], axis=-1))
    return vectors
