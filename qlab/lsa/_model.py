"""Latent semantic analysis as a scikit-learn estimator."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from qlab._utils import svd
from qlab._utils.errors import (
    QlabError,
    check_choice,
    check_integer,
    check_limit,
    check_seed,
    make_unknown_name_error,
)
from qlab.data._texts import as_texts
from qlab.lsa import _clustering, _neighbors, _ranking, _tokens, _weights

MAX_RANK = 1000
MAX_DOCUMENTS, MAX_CHARACTERS = 5_000_000, 2_000_000_000
# Limits k × (documents + terms), to which the vectors, topics and solver basis are proportional.
MAX_VECTOR_CELLS = 600_000_000
# With fewer documents than this, search also matches the query's words directly.
SMALL_CORPUS_SIZE = 1000
MAX_SCORES_PER_BATCH = 8_000_000


class LSA(TransformerMixin, BaseEstimator):
    """Latent semantic analysis: topics and search by truncated SVD.

    The weighted document–term matrix is decomposed as A ≈ USVᵀ, and a topic is a column of V. Every
    text d, fitted or new, gets the coordinates top(d) = Vᵀvec(d), which are not divided by S
    (Jančovič's lecture; Deerwester et al. 1990).

    Parameters
    ----------
    n_components : int, optional
        The number of topics k, at most the rank of A. By default the minimum of 100, the rank, and
        a fifth of the documents (but at least 2).
    weighting : {"tf-idf", "log-entropy", "raw"}, default="tf-idf"
        The term weights. Rows are normalised to unit length, except for "raw" counts.
    stop_words : "english", iterable of str or None, default="english"
        Words to ignore. "english" is scikit-learn's list and the fragments of contractions.
    min_df : int, optional
        The minimum number of documents that contain a term. By default 2, or 1 under 100 documents.
    tolerance : float, default=1e-3
        The proportion of the optimal captured energy that the solver may miss.
    random_state : int or None, default=0
        The seed of the solver's initialisation.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_terms)
        The topics, Vᵀ. In each, the weight of largest magnitude is positive.
    singular_values_ : ndarray of shape (n_components,)
        The diagonal of S, in decreasing order.
    explained_energy_ : ndarray of shape (n_components,)
        Each topic's proportion of ‖A‖².
    terms_ : ndarray of shape (n_terms,)
        The vocabulary.
    term_weights_ : ndarray of shape (n_terms,)
        Each term's global weight.
    document_vectors_ : ndarray of shape (n_documents, n_components)
        The result of `transform` for the fitted texts; zero for an empty text.

    Examples
    --------
    >>> from qlab import lsa
    >>> texts = ["sea and beach", "sand on the beach", "bread in the oven", "hot oven"]
    >>> index = lsa.LSA(n_components=2).fit(texts)
    >>> index.transform(["beach"]).shape
    (1, 2)
    >>> sorted(index.search("sea", top=2)["document"])
    [0, 1]
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        weighting: str = "tf-idf",
        stop_words: str | Iterable[str] | None = "english",
        min_df: int | None = None,
        tolerance: float = 1e-3,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.weighting = weighting
        self.stop_words = stop_words
        self.min_df = min_df
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(self, X: Iterable[str], y: None = None) -> Self:
        """Learn the vocabulary, the term weights and the topics.

        Parameters
        ----------
        X : iterable of str
            The documents. A missing text is treated as empty, and keeps its row.
        y : None
            Ignored.

        Returns
        -------
        LSA
            The fitted estimator.
        """
        texts = as_texts(X)
        min_df = self._check_fit_arguments(texts)
        stop_keys = _tokens.make_stop_keys(self.stop_words)
        vocabulary, counts = _tokens.fit_vocabulary(texts, stop_keys, min_df)
        term_weights = _weights.compute_global_weights(counts, self.weighting)
        if not term_weights.any():
            raise _make_no_terms_error(counts, min_df)
        matrix = _weights.apply_weights(counts, self.weighting, term_weights)

        components, vectors = self._decompose(matrix)
        self._vocabulary, self._counts = vocabulary, counts
        self.terms_, self.term_weights_ = vocabulary.terms, term_weights
        self._word_index = (
            _tokens.fit_vocabulary(texts, stop_keys, 1) if len(texts) < SMALL_CORPUS_SIZE else None
        )
        self._total_energy = float(np.sum(matrix.data**2))
        return self._set_topics(components, vectors)

    def transform(self, X: Iterable[str]) -> np.ndarray:
        """Project texts onto the topics.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        ndarray of shape (n_texts, n_components)
            The coordinates Vᵀvec(d); zero for a text with no term of the vocabulary.
        """
        return _project_rows(self.term_vectors(X), self.components_)

    def fit_transform(self, X: Iterable[str], y: None = None) -> np.ndarray:
        """Fit the model, and return the documents' topic coordinates.

        Parameters
        ----------
        X : iterable of str
            The documents.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            A copy of ``document_vectors_``.
        """
        return self.fit(X).document_vectors_.copy()

    def term_vectors(self, texts: Iterable[str]) -> sparse.csr_array:
        """Return the weighted term vectors vec(d) of texts.

        Parameters
        ----------
        texts : iterable of str
            The texts.

        Returns
        -------
        csr_array of shape (n_texts, n_terms)
            One row per text. For the fitted documents, this is A.
        """
        check_is_fitted(self)
        counts = self._vocabulary.count_terms(as_texts(texts))
        return _weights.apply_weights(counts, self.weighting, self.term_weights_)

    def search(self, queries: str | Iterable[str], top: int = 10) -> pd.DataFrame:
        """Rank the fitted documents by their cosine with each query in topic space.

        The few topics of a small corpus do not represent every document. Under 1,000 documents, a
        score is therefore at least the cosine of the word counts, and documents that contain all of
        a query's words are selected first.

        Parameters
        ----------
        queries : str or iterable of str
            The query texts.
        top : int, default=10
            The maximum number of hits per query.

        Returns
        -------
        DataFrame
            The columns ``query`` and ``document`` (indices from 0), ``rank`` (from 1) and
            ``score``. A query with no known word has no rows, and an empty document is never a hit.
        """
        check_is_fitted(self)
        query_texts = as_texts([queries] if isinstance(queries, str) else queries, "queries")
        batch_size, batches = max(MAX_SCORES_PER_BATCH // len(self._has_vector), 1), []
        for start in range(0, max(len(query_texts), 1), batch_size):
            hits = self._search_batch(query_texts[start : start + batch_size], top)
            batches.append(hits.assign(query=hits["query"] + start))
        return pd.concat(batches, ignore_index=True)

    def similar_documents(self, document: int, top: int = 10) -> pd.DataFrame:
        """Find the documents with the highest cosine to a fitted document.

        Parameters
        ----------
        document : int
            The index of the document, which is excluded from the result.
        top : int, default=10
            The maximum number of results.

        Returns
        -------
        DataFrame
            The columns ``document``, ``rank`` and ``score``.
        """
        check_is_fitted(self)
        row_index = check_integer("document", document, 0, len(self._has_vector) - 1)
        return _find_neighbors(self._unit_vectors, row_index, top, "document")

    def similar_terms(self, term: str, top: int = 10) -> pd.DataFrame:
        """Find the terms with the highest cosine to a term, as rows of VS.

        Parameters
        ----------
        term : str
            A term of the vocabulary, which is excluded from the result.
        top : int, default=10
            The maximum number of results.

        Returns
        -------
        DataFrame
            The columns ``term``, ``rank`` and ``score``.
        """
        check_is_fitted(self)
        keys = [_tokens.fold_word(word) for word in _tokens.tokenize_text(str(term))]
        if len(keys) != 1 or keys[0] not in self._vocabulary.columns:
            raise make_unknown_name_error("term", term, self.terms_)
        vectors = _neighbors.normalize_rows(self.components_.T * self.singular_values_)
        hits = _find_neighbors(vectors, self._vocabulary.columns[keys[0]], top, "term")
        return hits.assign(term=self.terms_[hits["term"]])

    def topics(self, top: int = 10, by: str = "terms") -> pd.DataFrame:
        """List the terms or documents with the largest absolute weight in each topic.

        Parameters
        ----------
        top : int, default=10
            The number of rows per topic.
        by : {"terms", "documents"}, default="terms"
            Whether the weights are those of V or of U.

        Returns
        -------
        DataFrame
            The columns ``topic`` (from 0), ``rank`` (from 1), ``term`` or ``document``, and the
            signed ``weight``, by decreasing magnitude.
        """
        check_is_fitted(self)
        check_choice("value of by", by, ("terms", "documents"))
        loadings = self.components_
        if by == "documents":
            loadings = (self.document_vectors_ / self.singular_values_).T
        top = min(check_integer("top", top, 1), loadings.shape[1])
        top_indices = np.array([_neighbors.find_top_indices(np.abs(row), top) for row in loadings])
        return pd.DataFrame(
            {
                "topic": np.repeat(np.arange(len(loadings)), top),
                "rank": np.tile(np.arange(1, top + 1), len(loadings)),
                by[:-1]: self.terms_[top_indices.ravel()] if by == "terms" else top_indices.ravel(),
                "weight": np.take_along_axis(loadings, top_indices, axis=1).ravel(),
            }
        )

    def clusters(
        self, n_clusters: int | None = None, seed: int = 0, vectors: np.ndarray | None = None
    ) -> _clustering.Clusters:
        """Cluster the fitted documents by spherical k-means.

        Parameters
        ----------
        n_clusters : int, optional
            By default the number, at most 10, whose clusters are most stable under resampling.
        seed : int, default=0
            The seed of k-means and of the resampling.
        vectors : array-like of shape (n_documents, n_dimensions), optional
            The vectors to cluster. By default the topic coordinates.

        Returns
        -------
        Clusters
            Its ``labels`` hold each document's cluster, or −1 for a zero vector. Its ``table``
            describes the clusters, and ``place(vectors)`` assigns new vectors to them.
        """
        check_is_fitted(self)
        matrix = np.asarray(self.document_vectors_ if vectors is None else vectors)
        is_matrix = matrix.shape[:-1] == self._has_vector.shape and matrix.dtype.kind in "fiu"
        if not (
            is_matrix and np.isfinite(matrix).all() and _neighbors.normalize_rows(matrix).any()
        ):
            raise QlabError(
                f"vectors must be {len(self._has_vector):,} rows of finite numbers, one for each "
                f"fitted document, and not all zero; got shape {matrix.shape} "
                f"of type {matrix.dtype}."
            )
        return _clustering.cluster_documents(
            _neighbors.normalize_rows(matrix),
            self._counts,
            self.terms_,
            n_clusters,
            check_seed(seed),
        )

    def truncate(self, n_components: int) -> Self:
        """Keep only the leading topics, without fitting again.

        Parameters
        ----------
        n_components : int
            The number of topics to keep, at most the number fitted.

        Returns
        -------
        LSA
            A fitted copy of the estimator.
        """
        check_is_fitted(self)
        k = check_integer(
            "n_components", n_components, 1, len(self.components_), "the number of fitted topics"
        )
        truncated = copy.copy(self).set_params(n_components=k)
        return truncated._set_topics(self.components_[:k], self.document_vectors_[:, :k])

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        """Return the column names of `transform`.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_components,)
            The names "topic0", "topic1" and so on.
        """
        check_is_fitted(self)
        return np.array([f"topic{n}" for n in range(len(self.components_))], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _search_batch(self, queries: list[str], top: int) -> pd.DataFrame:
        query_vectors = _neighbors.normalize_rows(
            _project_rows(self.term_vectors(queries), self.components_)
        )
        scores = _neighbors.compute_cosines(query_vectors, self._unit_vectors, self._has_vector)
        if self._word_index is None:
            return _neighbors.rank_hits(scores, top, "document")
        vocabulary, counts = self._word_index
        words = vocabulary.count_terms(queries).sign()
        match_counts = (words @ counts.sign().T).toarray()
        scores = np.where(
            match_counts, np.maximum(scores, _ranking.compute_sparse_cosines(words, counts)), scores
        )
        return _neighbors.rank_hits(
            scores, top, "document", match_counts == words.sum(axis=1)[:, None]
        )

    def _check_fit_arguments(self, texts: list[str]) -> int:
        """Validate the parameters and the corpus size. Return the effective min_df."""
        check_choice("weighting", self.weighting, _weights.WEIGHTINGS)
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        if self.random_state is not None:
            check_seed(self.random_state, "random_state")
        if not isinstance(self.tolerance, float) or not 1e-13 <= self.tolerance < 1:
            raise QlabError(f"tolerance must be a float in [1e-13, 1); got {self.tolerance!r}.")
        if not any(map(str.strip, texts)):
            raise QlabError("The corpus is empty, so the largest possible k is 0.")
        check_limit("The corpus", len(texts), "documents", MAX_DOCUMENTS)
        check_limit("The corpus", sum(map(len, texts)), "characters", MAX_CHARACTERS)
        default_min_df = 2 if len(texts) >= 100 else 1
        return default_min_df if self.min_df is None else check_integer("min_df", self.min_df, 1)

    def _decompose(self, matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Return the topics (k, T) and the documents' coordinates (N, k)."""
        document_count, term_count = matrix.shape
        requested_rank = self.n_components or min(100, max(document_count // 5, 2))
        rank = min(requested_rank, document_count, term_count)
        max_rank = min(MAX_RANK, MAX_VECTOR_CELLS // (document_count + term_count))
        check_limit("The index", rank, "topics", max_rank, "Lower n_components for this corpus.")
        options: dict[str, Any] = {"tolerance": self.tolerance, "seed": self.random_state}
        components = np.asfortranarray(svd.compute_right_singular_vectors(matrix, rank, **options))
        vectors = _project_rows(matrix, components)

        energies = np.einsum("nk,nk->k", vectors, vectors, dtype=float)
        numerical_rank = np.sum(energies > svd.EIGENVALUE_TOLERANCE * energies.max())
        # Adjacent components that have not fully converged can be slightly out of order.
        order = np.argsort(-energies, kind="stable")[:numerical_rank]
        if self.n_components and len(order) < requested_rank:
            raise QlabError(
                f"n_components is {requested_rank:,}, above the rank of this corpus "
                f"({document_count:,} documents, {term_count:,} terms). "
                f"The largest possible k is {len(order):,}."
            )
        if np.array_equal(order, np.arange(rank)):
            return components, vectors
        return np.asfortranarray(components[order]), vectors[:, order]

    def _set_topics(self, components: np.ndarray, vectors: np.ndarray) -> Self:
        self.components_, self.document_vectors_ = components, vectors
        energies = np.einsum("nk,nk->k", vectors, vectors, dtype=float)
        self.singular_values_, self.explained_energy_ = (
            np.sqrt(energies),
            energies / self._total_energy,
        )
        self._unit_vectors = _neighbors.normalize_rows(vectors)
        self._has_vector = np.count_nonzero(self._unit_vectors, axis=1) > 0
        return self


def _project_rows(matrix: sparse.csr_array, components: np.ndarray) -> np.ndarray:
    """Return Vᵀvec(d) for each row. ``components`` is in Fortran order, so V is not copied."""
    return matrix.astype(components.dtype, copy=False) @ components.T


def _find_neighbors(
    vectors: np.ndarray, row_index: int, top: int, item_column: str
) -> pd.DataFrame:
    is_eligible = np.count_nonzero(vectors, axis=1) > 0
    is_eligible[row_index] = False
    scores = _neighbors.compute_cosines(vectors[[row_index]], vectors, is_eligible)
    return _neighbors.rank_hits(scores, top, item_column).drop(columns="query")


def _make_no_terms_error(counts: sparse.csr_array, min_df: int) -> QlabError:
    if counts.shape[1]:
        cause = "every term is in every document, which gives it no weight (try weighting='raw')"
    else:
        min_df_clause = f", or in fewer than min_df={min_df} documents" if min_df > 1 else ""
        cause = f"every word is a stop word, a number or a single letter{min_df_clause}"
    return QlabError(f"The corpus has no usable term: {cause}. The largest possible k is 0.")
