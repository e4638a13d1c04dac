"""Rankers of documents: LSA, term matching and BM25."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
lazy from sklearn.metrics.pairwise import cosine_similarity

from qlab.evidence import measures
from qlab.lsa import _neighbors, _ranking
from qlab.lsa._model import LSA

__all__ = [
    "BASELINES",
    "PRECISION",
    "make_term_vectors",
    "score_by_bm25",
    "score_by_term_matching",
    "score_by_transformer",
    "score_dense_vectors",
]

# Maps documents and queries to (n_queries, n_documents) scores. Higher is a better match.
Ranker = Callable[[Sequence[str], Sequence[str]], np.ndarray]
PRECISION = measures.make_mean_measure("average precision", bounds=(0, 1))


def score_by_transformer(
    documents: Sequence[str], queries: Sequence[str], transformer: Any
) -> np.ndarray:
    """Score documents by the cosine of their vectors under a transformer of texts.

    Parameters
    ----------
    documents, queries : sequence of str
        The texts.
    transformer : transformer
        An `LSA` or another transformer of texts. A clone is fitted to ``documents``.

    Returns
    -------
    ndarray of shape (n_queries, n_documents)
        The cosines.
    """
    model = clone(transformer)
    document_vectors, query_vectors = model.fit_transform(documents), model.transform(queries)
    if sparse.issparse(document_vectors):
        return cosine_similarity(query_vectors, document_vectors)
    return score_dense_vectors(np.asarray(query_vectors), np.asarray(document_vectors))


def score_dense_vectors(queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """Score dense document vectors by their cosine with query vectors.

    Parameters
    ----------
    queries : ndarray of shape (n_queries, n_dimensions)
        The query vectors.
    documents : ndarray of shape (n_documents, n_dimensions)
        The document vectors.

    Returns
    -------
    ndarray of shape (n_queries, n_documents)
        The cosines; −∞ where either vector is zero, so that it ranks last.
    """
    unit_vectors = _neighbors.normalize_rows(documents)
    has_vector = np.count_nonzero(unit_vectors, axis=1) > 0
    return _neighbors.compute_cosines(_neighbors.normalize_rows(queries), unit_vectors, has_vector)


def make_term_vectors(
    documents: Sequence[str], queries: Sequence[str], weighting: str = "tf-idf"
) -> list:
    """Return weighted term vectors in the vocabulary that `LSA` learns from the documents.

    Parameters
    ----------
    documents, queries : sequence of str
        The texts.
    weighting : {"tf-idf", "log-entropy", "raw"}, default="tf-idf"
        The term weights.

    Returns
    -------
    query_vectors : csr_array of shape (n_queries, n_terms)
        The vectors of ``queries``.
    document_vectors : csr_array of shape (n_documents, n_terms)
        The vectors of ``documents``.
    """
    index = LSA(1, weighting=weighting).fit(documents)
    return [index.term_vectors(texts) for texts in (queries, documents)]


def score_by_term_matching(
    documents: Sequence[str], queries: Sequence[str], weighting: str = "tf-idf"
) -> np.ndarray:
    """Score documents by the cosine of their weighted term vectors.

    Parameters
    ----------
    documents, queries : sequence of str
        The texts.
    weighting : {"tf-idf", "log-entropy", "raw"}, default="tf-idf"
        The term weights.

    Returns
    -------
    ndarray of shape (n_queries, n_documents)
        The cosines.
    """
    return _ranking.compute_sparse_cosines(*make_term_vectors(documents, queries, weighting))


def score_by_bm25(documents: Sequence[str], queries: Sequence[str]) -> np.ndarray:
    """Score documents by Okapi BM25, with k₁ = 1.2 and b = 0.75.

    Each query term adds idf · tf(k₁ + 1) / (tf + k₁(1 − b + b·length/mean length)), where idf =
    ln(1 + (N − df + ½)/(df + ½)) (Robertson & Zaragoza 2009).

    Parameters
    ----------
    documents, queries : sequence of str
        The texts.

    Returns
    -------
    ndarray of shape (n_queries, n_documents)
        The scores.
    """
    return _ranking.compute_bm25(*make_term_vectors(documents, queries, "raw"))


BASELINES: dict[str, Ranker] = {"term matching": score_by_term_matching, "BM25": score_by_bm25}
