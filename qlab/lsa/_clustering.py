"""Spherical k-means clustering of documents, with term-based names and bootstrap stability."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special
from threadpoolctl import threadpool_limits
lazy from sklearn.cluster import KMeans

from qlab._utils.errors import check_integer
from qlab._utils.progress import track_progress
from qlab._utils.svd import compute_right_singular_vectors
from qlab.lsa import _weights
from qlab.lsa._neighbors import find_top_indices, normalize_rows

MAX_FITTED_DOCUMENTS, MAX_SELECTION_DOCUMENTS = 20_000, 2000
MAX_SUGGESTED_CLUSTERS, MAX_CLUSTERS = 10, 1000
MAX_DIMENSIONS, RESAMPLE_COUNT, TERMS_PER_NAME = 100, 20, 4
# The minimum mean Jaccard similarity across resamples for a cluster to count as stable.
MIN_STABILITY = 0.6
# A cluster can be "leftover" only if fewer of its documents than this contain a term of its name.
MAX_LEFTOVER_COVERAGE = 0.5
SPHERICAL_ITERATIONS = 10


@dataclass(frozen=True)
class Clusters:
    """A partition of the documents, as returned by `LSA.clusters`.

    Attributes
    ----------
    labels : ndarray of shape (n_documents,)
        Each document's cluster, numbered from 0 by decreasing size; −1 for a zero vector.
    table : DataFrame
        One row per cluster: ``cluster``, ``name``, ``kind`` ("theme", "unstable", "leftover" or
        "chance"), the number of ``documents``, ``coverage`` (the proportion of them that contain a
        term of the name), ``stability`` and ``central_document``.
    centers : ndarray of shape (n_clusters, n_dimensions)
        The cluster centres, of unit norm.
    """

    labels: np.ndarray
    table: pd.DataFrame
    centers: np.ndarray

    def place(self, vectors: np.ndarray) -> np.ndarray:
        """Assign new vectors to their nearest clusters.

        Parameters
        ----------
        vectors : array-like of shape (n_vectors, n_dimensions)
            Vectors in the space that was clustered.

        Returns
        -------
        ndarray of shape (n_vectors,)
            The cluster of highest cosine similarity; −1 for a zero vector.
        """
        return _assign_clusters(normalize_rows(np.asarray(vectors)), self.centers)

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False)


def cluster_documents(
    vectors: np.ndarray,
    counts: sparse.csr_array,
    terms: np.ndarray,
    cluster_count: int | None,
    seed: int,
) -> Clusters:
    """Cluster (N, d) normalised vectors, and name the clusters from the (N, T) term counts."""
    # threadpool_limits affects only loaded libraries, and KMeans loads its own thread pool.
    import sklearn.cluster  # noqa: F401

    # Calls alternate between the pools of NumPy, SciPy and KMeans, and idle threads busy-wait.
    with threadpool_limits(1):
        return _fit_clusters(vectors, counts, terms, cluster_count, seed)


def _fit_clusters(
    vectors: np.ndarray,
    counts: sparse.csr_array,
    terms: np.ndarray,
    cluster_count: int | None,
    seed: int,
) -> Clusters:
    shuffled_rows = np.random.default_rng(seed).permutation(np.flatnonzero(vectors.any(axis=1)))
    sample = vectors[shuffled_rows[:MAX_FITTED_DOCUMENTS]].astype(float)
    distinct_count = len(np.unique(sample.round(4), axis=0))
    basis = compute_right_singular_vectors(sample, min(MAX_DIMENSIONS, *sample.shape))
    sample = sample @ basis.T
    if cluster_count is None:
        cluster_count = _select_cluster_count(
            sample[:MAX_SELECTION_DOCUMENTS], distinct_count, seed
        )
    check_integer(
        "n_clusters", cluster_count, 1, min(distinct_count, MAX_CLUSTERS), "for these documents"
    )

    centers = _fit_centers(sample, cluster_count, seed, n_init=10) @ basis
    cluster_sizes = np.bincount(_assign_clusters(vectors, centers)[shuffled_rows])
    centers = centers[find_top_indices(cluster_sizes, int(np.count_nonzero(cluster_sizes)))]
    labels = _assign_clusters(vectors, centers)
    table = _describe_clusters(vectors, labels, counts > 0, terms)
    table.insert(
        4, "stability", _estimate_stability(sample, labels[shuffled_rows[: len(sample)]], seed)
    )

    # A broad theme also has a low coverage, but its cohesion is that of the other clusters.
    cohesion, is_stable = table.pop("cohesion"), table["stability"] >= MIN_STABILITY
    has_low_cohesion = cohesion < np.where(is_stable, cohesion.median(), cohesion.max()) / 2
    table.insert(2, "kind", np.where(is_stable, "theme", "unstable"))
    table.loc[has_low_cohesion & (table["coverage"] < MAX_LEFTOVER_COVERAGE), "kind"] = "leftover"
    if not _weights.has_significant_cooccurrence(
        counts[shuffled_rows[: MAX_SELECTION_DOCUMENTS // 2]], seed
    ):
        table["kind"] = "chance"
    return Clusters(labels, table, centers)


def _fit_centers(sample: np.ndarray, cluster_count: int, seed: int, n_init: int = 3) -> np.ndarray:
    """Return at most ``cluster_count`` unit-norm centres of (n, d) vectors, by spherical k-means.

    In the full space, k-means has many poor local optima. It is therefore initialised by clustering
    the ``cluster_count`` leading principal components, which span the optimal centres (Ding & He
    2004).
    """
    centered = sample - sample.mean(axis=0)
    leading_scores = normalize_rows(
        centered @ compute_right_singular_vectors(centered, min(cluster_count, *sample.shape)).T
    )
    # A resample may have fewer distinct documents than there are clusters.
    cluster_count = min(cluster_count, len(np.unique(leading_scores.round(6), axis=0)))
    labels = KMeans(cluster_count, n_init=n_init, random_state=seed).fit_predict(leading_scores)
    for _ in range(SPHERICAL_ITERATIONS):
        centers = normalize_rows(np.eye(cluster_count)[labels].T @ sample)
        labels = np.argmax(sample @ centers.T, axis=1)
    return centers


def _assign_clusters(vectors: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return np.where(vectors.any(axis=1), np.argmax(vectors @ centers.T, axis=1), -1)


def _estimate_stability(sample: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Return each cluster's mean Jaccard similarity to its best match in refits (Hennig 2007)."""
    rng, cluster_count = np.random.default_rng(seed), labels.max() + 1
    membership, jaccard_sum = np.eye(cluster_count)[labels], np.zeros(cluster_count)
    with track_progress(RESAMPLE_COUNT, "Testing the clusters") as advance:
        for _ in range(RESAMPLE_COUNT):
            centers = _fit_centers(rng.choice(sample, len(sample)), cluster_count, seed)
            refit_membership = np.eye(cluster_count)[_assign_clusters(sample, centers)]
            intersection = membership.T @ refit_membership
            union = membership.sum(axis=0)[:, None] + refit_membership.sum(axis=0) - intersection
            jaccard_sum += np.max(intersection / np.maximum(union, 1), axis=1)
            advance(1)
    return jaccard_sum / RESAMPLE_COUNT


def _select_cluster_count(sample: np.ndarray, distinct_count: int, seed: int) -> int:
    """Return the cluster count, up to √(n/2), that maximises Σ (stability − `MIN_STABILITY`)."""
    max_count = min(max(round((len(sample) / 2) ** 0.5), 2), MAX_SUGGESTED_CLUSTERS, distinct_count)
    scores = {}
    with track_progress(max_count - 1, "Choosing the number of clusters") as advance:
        for cluster_count in range(2, max_count + 1):
            labels = _assign_clusters(sample, _fit_centers(sample, cluster_count, seed, n_init=10))
            scores[cluster_count] = np.sum(
                _estimate_stability(sample, labels, seed) - MIN_STABILITY
            )
            advance(1)
    return max(scores, key=scores.__getitem__, default=1)


def _describe_clusters(
    vectors: np.ndarray, labels: np.ndarray, has_term: sparse.csr_array, terms: np.ndarray
) -> pd.DataFrame:
    """Return a row per cluster, named by the terms with the largest p ln(p/q).

    p and q are a term's relative document frequencies in the cluster and in the corpus.
    ``cohesion`` is the mean cosine among the members minus their mean cosine with all other
    documents.
    """
    corpus_frequencies, vector_sum = has_term.mean(axis=0), vectors.sum(axis=0, dtype=float)
    rows = []
    for cluster in range(labels.max() + 1):
        members = np.flatnonzero(labels == cluster)
        member_count, member_vectors = len(members), vectors[members]
        frequencies = has_term[members].mean(axis=0)
        term_scores = (
            special.rel_entr(frequencies, corpus_frequencies) if labels.max() else frequencies
        )
        top_terms = find_top_indices(term_scores, TERMS_PER_NAME)
        top_terms = top_terms[term_scores[top_terms] > 0]
        coverage = np.mean(has_term[members][:, top_terms].sum(axis=1) > 0)
        centroid = member_vectors.mean(axis=0, dtype=float)
        within = (member_count * centroid @ centroid - 1) / max(member_count - 1, 1)
        between = (
            centroid
            @ (vector_sum - member_count * centroid)
            / max(np.sum(labels >= 0) - member_count, 1)
        )
        central_document = members[np.argmax(member_vectors @ centroid)]
        rows.append(
            (
                cluster,
                ", ".join(terms[top_terms]),
                member_count,
                coverage,
                central_document,
                within - between,
            )
        )
    columns = ["cluster", "name", "documents", "coverage", "central_document", "cohesion"]
    return pd.DataFrame(rows, columns=columns)
