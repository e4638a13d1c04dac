"""Classical retrieval scores, and the average precision of a ranking."""

import numpy as np
from scipy import sparse

from qlab.lsa._weights import normalize_sparse_rows, replace_values


def compute_sparse_cosines(queries: sparse.csr_array, documents: sparse.csr_array) -> np.ndarray:
    """Return term matching scores (Q, N) of term vectors (Q, T) and (N, T)."""
    return (normalize_sparse_rows(queries) @ normalize_sparse_rows(documents).T).toarray()


def compute_bm25(queries: sparse.csr_array, counts: sparse.csr_array) -> np.ndarray:
    """Return Okapi BM25 scores (Q, N) of counts, with the customary k₁ = 1.2 and b = 0.75.

    A term adds idf · tf(k₁ + 1) / (tf + k₁(1 − b + b·length/mean length)), where
    idf = ln(1 + (N − df + ½)/(df + ½)) (Robertson & Zaragoza 2009).
    """
    k1, b = 1.2, 0.75
    document_frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = np.log1p((counts.shape[0] - document_frequencies + 0.5) / (document_frequencies + 0.5))
    lengths = counts.sum(axis=1)
    length_terms = np.repeat(k1 * (1 - b + b * lengths / lengths.mean()), np.diff(counts.indptr))
    term_scores = idf[counts.indices] * counts.data * (k1 + 1) / (counts.data + length_terms)
    return (queries @ replace_values(counts, term_scores).T).toarray()


def compute_average_precision(scores: np.ndarray, relevant: np.ndarray) -> float:
    """Return the mean precision at the ranks that (N,) scores give the relevant documents.

    This is the exact mean over all orders of tied documents (McSherry & Najork 2008).
    """
    _, tie_groups, group_sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    relevant_counts = np.bincount(tie_groups[relevant], minlength=len(group_sizes))
    ranked_before, relevant_before = (
        np.cumsum(group_sizes) - group_sizes,
        np.cumsum(relevant_counts) - relevant_counts,
    )
    group_by_rank, ranks = np.sort(tie_groups), np.arange(1, len(scores) + 1)
    relevant_in_group = (ranks - 1 - ranked_before[group_by_rank]) * (
        (relevant_counts - 1) / np.maximum(group_sizes - 1, 1)
    )[group_by_rank]
    precisions = (relevant_before[group_by_rank] + relevant_in_group + 1) / ranks
    return float(
        (relevant_counts / group_sizes)[group_by_rank] @ precisions / relevant_counts.sum()
    )
