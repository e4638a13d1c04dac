"""Validation and scaling of node features, TF-IDF features, and nearest-neighbour graphs."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.neighbors import NearestNeighbors

from qlab._utils.errors import QlabError, check_integer, check_limit, format_items
from qlab._utils.progress import track_progress
from qlab.data._matrix import to_float_array
lazy from qlab.data._texts import as_texts

MAX_FEATURES, MAX_STORED_VALUES, MAX_VOCABULARY_SIZE = 5_000_000, 400_000_000, 20_000
MAX_KNN_NODES = 200_000
MAX_SPARSE_DENSITY = 0.25
# The number of distances that one nearest-neighbour query computes, and its minimum row count.
DISTANCES_PER_BATCH, MIN_BATCH_SIZE = 10_000_000, 256
# A word in a single text links no nodes, but a smaller corpus may have no other words.
MIN_TEXTS_TO_PRUNE = 100


def as_feature_matrix(features: Any, ids: pd.Index) -> sparse.csr_array:
    """Validate (n_nodes, n_features) finite numbers or n_nodes texts, and return a CSR matrix."""
    if isinstance(features, pd.DataFrame):
        features = to_float_array(features, "The features")
    elif not sparse.issparse(features):
        if isinstance(features, list | tuple | np.ndarray | pd.Series) and any(
            isinstance(value, str) for value in features[:100]
        ):
            features = vectorize_texts(features)
        else:
            features = _as_numeric_array(features)
    if features.ndim != 2 or features.shape[0] != len(ids) or not features.shape[1]:
        raise QlabError(
            f"features must have a row for each of the {len(ids):,} nodes and at least one "
            f"column, but their shape is {features.shape}."
        )
    check_limit("The graph", features.shape[1], "features", MAX_FEATURES)
    check_limit("The graph", features.size, "stored feature values", MAX_STORED_VALUES)
    if features.dtype.kind == "c":
        raise QlabError(
            f"features has the complex dtype {features.dtype}. Pass the real and imaginary parts as"
            " separate columns."
        )
    matrix = _copy_to_csr(features)
    if len(invalid_indices := np.flatnonzero(~np.isfinite(matrix.data))):
        rows = np.unique(np.searchsorted(matrix.indptr, invalid_indices, side="right") - 1)
        raise QlabError(
            f"The features of the node(s) {format_items(ids[rows], 5)} are not finite, first in"
            f" column {matrix.indices[invalid_indices[0]]}."
        )
    return matrix


def vectorize_texts(texts: Any) -> sparse.csr_array:
    """Return the TF-IDF weights of the `MAX_VOCABULARY_SIZE` most frequent words of ``texts``."""
    documents = as_texts(texts)
    min_df = 2 if len(documents) >= MIN_TEXTS_TO_PRUNE else 1
    vectorizer = TfidfVectorizer(min_df=min_df, max_features=MAX_VOCABULARY_SIZE, sublinear_tf=True)
    try:
        return sparse.csr_array(vectorizer.fit_transform(documents))
    except ValueError:
        raise QlabError("The texts share no words, so they give no features.") from None


def is_count_matrix(matrix: sparse.csr_array) -> bool:
    """Return whether ``matrix`` is sparse and non-negative, with no column holding half its sum."""
    if not matrix.nnz or not _is_sparse(matrix) or matrix.data.min() < 0:
        return False
    column_sums = np.bincount(matrix.indices, matrix.data)
    return bool(column_sums.max() < column_sums.sum() / 2)


def scale_features(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the float32 input features of the models.

    Counts are divided by their row sum, as in the paper. Other columns may differ in unit, so they
    are standardised or, if sparse, divided by their maximum absolute value. The matrix is then
    scaled to a root-mean-square row norm of 1.
    """
    if is_count_matrix(matrix):
        values = matrix.data / np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
        return _replace_values(matrix, values)
    if _is_sparse(matrix):
        scaled = _replace_values(
            matrix, matrix.data / abs(matrix).max(axis=0).toarray()[matrix.indices]
        )
    else:
        dense = matrix.toarray()
        # Dividing by the range first prevents overflow of the squares, and zeroes constant columns.
        dense -= dense.mean(axis=0, dtype=float)
        ranges = np.ptp(dense, axis=0)
        dense /= np.where(ranges, ranges, np.inf)
        norms = np.sqrt(np.einsum("ij,ij->j", dense, dense, dtype=float))
        dense /= np.where(norms, norms, 1)
        scaled = _copy_to_csr(dense.astype(np.float32, copy=False))
    squared_norm = np.einsum("i,i->", scaled.data, scaled.data, dtype=float)
    scaled.data *= (matrix.shape[0] / (squared_norm or 1)) ** 0.5
    return scaled


def build_knn_graph(matrix: sparse.csr_array, neighbor_count: int) -> sparse.csr_array:
    """Return the symmetric k-NN adjacency: by cosine for counts, else by scaled distance."""
    node_count = matrix.shape[0]
    check_limit("A graph without edges", node_count, "nodes", MAX_KNN_NODES, "Provide the edges.")
    query_count = min(check_integer("neighbours", neighbor_count, 1, 100) + 1, node_count)
    is_cosine, points = is_count_matrix(matrix), scale_features(matrix)
    points = points if _is_sparse(matrix) else points.toarray()
    index = NearestNeighbors(n_neighbors=query_count, metric="cosine" if is_cosine else "euclidean")
    index.fit(points)
    batches, batch_size = [], max(DISTANCES_PER_BATCH // node_count, MIN_BATCH_SIZE)
    with track_progress(node_count, "Nearest neighbours") as advance:
        for start in range(0, node_count, batch_size):
            batches.append(index.kneighbors(points[start : start + batch_size]))
            advance(len(batches[-1][0]))
    distances, targets = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    is_edge = targets != np.arange(node_count)[:, None]
    # Among identical nodes, a node need not be returned as its own nearest.
    is_edge[is_edge.all(axis=1), -1] = False
    if is_cosine:
        is_edge &= distances < 1 - 1e-6
    endpoints = np.nonzero(is_edge)[0], targets[is_edge]
    directed = sparse.csr_array((np.ones(is_edge.sum()), endpoints), (node_count, node_count))
    return directed.maximum(directed.T)


def _as_numeric_array(features: Any) -> np.ndarray:
    try:
        array = np.asarray(features)
        return array if array.dtype.kind in "biufc" else array.astype(float)
    except TypeError, ValueError:
        raise QlabError(
            "features must be rows of numbers, all of one length, or texts;"
            f" got {type(features).__name__} with other contents."
        ) from None


def _copy_to_csr(features: Any) -> sparse.csr_array:
    """Return a CSR copy without stored zeros: float32 for float32 input, otherwise float64."""
    dtype = np.float32 if features.dtype == np.float32 else float
    if sparse.issparse(features):
        matrix = sparse.csr_array(features, dtype=dtype, copy=True)
        matrix.sum_duplicates()
    else:
        # SciPy would convert through COO, which takes several times the memory.
        row_count, column_count = features.shape
        indices = np.tile(np.arange(column_count, dtype=np.int32), row_count)
        indptr = np.arange(row_count + 1, dtype=np.int32) * column_count
        matrix = sparse.csr_array(
            (features.astype(dtype, "C").ravel(), indices, indptr), features.shape
        )
    matrix.eliminate_zeros()
    return matrix


def _is_sparse(matrix: sparse.csr_array) -> bool:
    return matrix.nnz < MAX_SPARSE_DENSITY * matrix.shape[0] * matrix.shape[1]


def _replace_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(
        (values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape
    )
