"""Aligning graphs of any size to a fixed grid of prototype vertices."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import xlogy
lazy from sklearn.cluster import KMeans

from qlab._utils.progress import track_progress
from qlab.graphs._collection import SmallGraph

MAX_BLOCK_CELLS = 1_000_000
MAX_FITTED_VERTICES = 50_000


def compute_depth_entropies(graphs: Sequence[SmallGraph], depth: int) -> np.ndarray:
    """Return the degree entropies of each vertex's balls of radius 1 … ``depth``.

    A ball's entropy is −Σ p ln p, where p is each vertex's proportion of the degree sum within the
    ball. The result has shape (V, depth), for the vertices of all graphs in order. Graphs with
    equal vertex counts are processed in batches.
    """
    offsets = np.cumsum([0, *(graph.vertex_count for graph in graphs)])
    indices_by_size = defaultdict(list)
    for graph_index, graph in enumerate(graphs):
        indices_by_size[graph.vertex_count].append(graph_index)
    entropies = np.empty((offsets[-1], depth))
    with track_progress(len(graphs), "Describing vertices") as advance:
        for vertex_count, graph_indices in indices_by_size.items():
            batch_size = max(MAX_BLOCK_CELLS // vertex_count**2, 1)
            for batch in (
                graph_indices[start : start + batch_size]
                for start in range(0, len(graph_indices), batch_size)
            ):
                adjacency = np.zeros((len(batch), vertex_count, vertex_count), np.float32)
                for matrix, graph_index in zip(adjacency, batch, strict=True):
                    matrix[*graphs[graph_index].edges.T] = 1
                entropies[offsets[batch, None] + np.arange(vertex_count)] = _compute_ball_entropies(
                    adjacency, depth
                )
                advance(len(batch))
    # Rounding makes the prototype assignment independent of the summation order.
    return entropies.round(9)


def _compute_ball_entropies(adjacency: np.ndarray, depth: int) -> np.ndarray:
    ball_mask = np.maximum(adjacency, np.eye(adjacency.shape[1], dtype=np.float32))
    possible_degrees = np.arange(adjacency.shape[1])
    d_log_d, columns = xlogy(possible_degrees, possible_degrees), []
    for _ in range(depth):
        neighbor_counts = ball_mask @ adjacency
        degrees = (ball_mask * neighbor_counts).astype(np.int32)
        degree_sums = np.maximum(degrees.sum(axis=2), 1)
        columns.append(np.log(degree_sums) - d_log_d[degrees].sum(axis=2) / degree_sums)
        ball_mask = np.maximum(ball_mask, neighbor_counts > 0)
    return np.stack(columns, axis=2)


def find_prototypes(entropies: np.ndarray, prototype_count: int, seed: int) -> np.ndarray:
    """Return up to ``prototype_count`` k-means centres of (V, H) entropies, most central first.

    A centre's centrality is Σ exp(−distance/H) over the centres. They are fitted to the sorted
    unique rows, so they are invariant to the order of vertices and graphs.
    """
    unique_rows, multiplicities = np.unique(entropies, axis=0, return_counts=True)
    centers = unique_rows
    if len(unique_rows) > prototype_count:
        sampled_rows = np.random.default_rng(seed).permutation(len(unique_rows))[
            :MAX_FITTED_VERTICES
        ]
        kmeans = KMeans(prototype_count, n_init=1, random_state=seed)
        centers = kmeans.fit(
            unique_rows[sampled_rows], sample_weight=multiplicities[sampled_rows]
        ).cluster_centers_
    centrality = np.exp(-cdist(centers, centers) / entropies.shape[1]).sum(axis=1)
    return centers[np.argsort(-centrality, kind="stable")]


def assign_prototypes(entropies: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Return the (V,) index of each vertex's nearest prototype, which defines the matrix C."""
    blocks = np.array_split(entropies, -(-len(entropies) * len(prototypes) // MAX_BLOCK_CELLS))
    return np.concatenate([cdist(block, prototypes).argmin(axis=1) for block in blocks])


def make_grids(
    graphs: Sequence[SmallGraph],
    prototype_indices: np.ndarray,
    features: sparse.csr_array,
    prototype_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the aligned features CᵀX (G, M, d) and adjacency Cᵀ(A + I)C (G, M, M).

    ``prototype_indices`` (V,) and ``features`` (V, d) cover the vertices of all graphs in order. M
    is ``prototype_count``.
    """
    vertex_counts = np.array([graph.vertex_count for graph in graphs])
    rows, vertices = (
        np.repeat(np.arange(len(graphs)), vertex_counts) * prototype_count + prototype_indices,
        np.arange(len(prototype_indices)),
    )
    offset_edges = [
        graph.edges + start
        for graph, start in zip(graphs, vertex_counts.cumsum() - vertex_counts, strict=True)
    ]
    source, target = np.concatenate([*offset_edges, np.column_stack([vertices, vertices])]).T
    adjacency = np.bincount(
        rows[source] * prototype_count + prototype_indices[target],
        minlength=len(graphs) * prototype_count**2,
    )
    assignment = sparse.csr_array(
        (np.ones(len(rows)), (rows, vertices)), (len(graphs) * prototype_count, len(rows))
    )
    aligned = (assignment @ features).astype(np.float32).toarray()
    return aligned.reshape(len(graphs), prototype_count, -1), adjacency.reshape(
        -1, prototype_count, prototype_count
    )
