"""Term weights: from counts (N, T) to the matrix that is decomposed."""

import numpy as np
from scipy import sparse

from qlab._utils.svd import compute_right_singular_vectors

WEIGHTINGS = ("tf-idf", "log-entropy", "raw")
# Exceeding all of 19 permutations is significant at the level 1/20.
PERMUTATION_COUNT = 19


def compute_global_weights(counts: sparse.csr_array, weighting: str) -> np.ndarray:
    """Return the (T,) global term weights.

    tf-idf: ln(N/df). Log-entropy: 1 + Σ p ln p / ln N, where p is the proportion of the term's
    occurrences in each document (Dumais 1991). Both are zero for a uniformly distributed term. Raw:
    1.
    """
    document_count, term_count = counts.shape
    if weighting == "raw":
        return np.ones(term_count)
    if weighting == "tf-idf":
        return np.log(document_count / np.bincount(counts.indices, minlength=term_count))
    proportions = counts.data / counts.sum(axis=0)[counts.indices]
    entropy = -np.bincount(counts.indices, proportions * np.log(proportions), term_count)
    weights = 1 - entropy / np.log(max(document_count, 2))
    return np.where(weights > 1e-12, weights, 0)


def apply_weights(
    counts: sparse.csr_array, weighting: str, term_weights: np.ndarray
) -> sparse.csr_array:
    """Return tf·weight, or ln(1 + tf)·weight, in rows of unit length; or the raw counts."""
    if weighting == "raw":
        return counts
    local_weights = np.log1p(counts.data) if weighting == "log-entropy" else counts.data
    return normalize_sparse_rows(
        replace_values(counts, local_weights * term_weights[counts.indices])
    )


def has_significant_cooccurrence(counts: sparse.csr_array, seed: int) -> bool:
    """Test word co-occurrence at the 5 % level, by permuting the words among the documents.

    The statistic is the variance of the five leading principal components of the tf-idf rows.
    """
    entries, rng = counts.tocoo(), np.random.default_rng(seed)
    rows, words = (np.repeat(axis, entries.data.astype(int)) for axis in entries.coords)
    idf = np.log(counts.shape[0] / np.maximum((counts > 0).sum(axis=0), 1))

    def compute_statistic(columns: np.ndarray) -> float:
        matrix = normalize_sparse_rows(
            sparse.csr_array((idf[columns], (rows, columns)), counts.shape)
        )
        components = compute_right_singular_vectors(
            matrix, min(5, *matrix.shape), matrix.mean(0), tolerance=1e-5
        )
        return np.var(matrix @ components.T, axis=0).sum()

    return (
        compute_statistic(words)
        > max(compute_statistic(rng.permutation(words)) for _ in range(PERMUTATION_COUNT)) + 1e-9
    )


def normalize_sparse_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row of a sparse matrix to unit Euclidean norm.

    Parameters
    ----------
    matrix : csr_array of shape (n_rows, n_columns)
        The matrix, which is not modified.

    Returns
    -------
    csr_array of shape (n_rows, n_columns)
        The normalised rows. A row of zeros is unchanged.
    """
    norms = np.sqrt(replace_values(matrix, matrix.data**2).sum(axis=1))
    scales = 1 / np.where(norms > 0, norms, 1)
    return replace_values(matrix, matrix.data * np.repeat(scales, np.diff(matrix.indptr)))


def replace_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Return a matrix with the sparsity pattern of ``matrix`` and the entries ``values``."""
    return sparse.csr_array((values, matrix.indices.copy(), matrix.indptr), shape=matrix.shape)
