"""Conversion of user-supplied edges to a symmetric adjacency matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from qlab._utils.errors import QlabError, check_limit, format_items

MAX_NODES, MAX_EDGES = 5_000_000, 100_000_000


def as_coo_array(adjacency: Any) -> sparse.coo_array:
    """Validate a square array or SciPy matrix, and return it as COO with its duplicates."""
    if hasattr(adjacency, "is_directed"):
        raise QlabError("adjacency is a NetworkX graph. Convert it with qgcn.from_networkx.")
    try:
        entries = sparse.coo_array(
            adjacency if sparse.issparse(adjacency) else np.asarray(adjacency, float)
        )
    except TypeError, ValueError:
        raise QlabError(
            "adjacency must be a square array or SciPy matrix of numbers;"
            f" got {type(adjacency).__name__}."
        ) from None
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1] or entries.dtype.kind == "c":
        raise QlabError(
            f"adjacency must be square and real; got shape {entries.shape} and dtype"
            f" {entries.dtype}."
        )
    check_limit("The graph", entries.shape[0], "nodes", MAX_NODES)
    check_limit("The graph", entries.nnz, "listed edges", MAX_EDGES)
    return entries


def merge_edges(entries: sparse.coo_array, ids: Any = None) -> tuple[sparse.csr_array, list[str]]:
    """Return the undirected adjacency without self-loops, and notes that count the changes.

    An edge that is listed several times, in either direction, keeps its largest weight.
    """
    node_count, weights = entries.shape[0], entries.data.astype(float)
    if len(invalid_indices := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        names = np.arange(node_count) if ids is None else ids
        endpoints = zip(
            names[entries.row[invalid_indices[:5]]],
            names[entries.col[invalid_indices[:5]]],
            strict=True,
        )
        raise QlabError(
            f"{len(invalid_indices):,} edge weight(s) are negative or not finite, such as those of "
            f"{format_items(f'{source} → {target}' for source, target in endpoints)}."
        )
    is_loop = entries.row == entries.col
    is_retained = ~is_loop & (weights > 0)
    keys = entries.row[is_retained].astype(np.int64) * node_count + entries.col[is_retained]
    order = np.argsort(keys)
    keys, weights = keys[order], weights[is_retained][order]
    run_starts = np.flatnonzero(np.diff(keys, prepend=-1))
    coordinates = tuple(
        indices.astype(np.int32) for indices in np.divmod(keys[run_starts], node_count)
    )
    directed = sparse.csr_array(
        (np.maximum.reduceat(weights, run_starts), coordinates), entries.shape
    )
    adjacency = directed.maximum(directed.T)
    counts = {
        "duplicate edge(s) were merged, keeping the largest weight": len(keys) - len(run_starts),
        "one-way edge(s) were made two-way": adjacency.nnz - directed.nnz,
        "self-loop(s) were left out, because the models give every node its own": is_loop.sum(),
        "edge(s) of weight zero were left out": np.sum(~is_retained & ~is_loop),
    }
    return adjacency, [
        f"{edge_count:,} {description}." for description, edge_count in counts.items() if edge_count
    ]
