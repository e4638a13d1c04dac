"""Validation and conversion of input graphs to undirected, unweighted, loop-free form."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from qlab._utils.errors import QlabError, format_items
from qlab.data._columns import ReadSummary
from qlab.data._levels import check_class_labels

MAX_VERTICES, MAX_GRAPHS = 6000, 200_000


@dataclass(frozen=True)
class SmallGraph:
    """One graph of a collection.

    Attributes
    ----------
    vertex_count : int
        The number of vertices.
    edges : ndarray of shape (2 * n_edges, 2)
        Pairs of vertex indices. Every edge appears in both directions.
    labels : ndarray of shape (vertex_count,) or None
        The vertex labels, as strings.
    features : ndarray of shape (vertex_count, n_features)
        The numeric vertex features. n_features may be 0.
    """

    vertex_count: int
    edges: np.ndarray
    labels: np.ndarray | None
    features: np.ndarray


@dataclass(frozen=True, repr=False)
class GraphSet:
    """A collection of graphs and their classes.

    Attributes
    ----------
    name : str
        The display name.
    graphs : list
        The graphs, in any form that `GraphClassifier` accepts.
    labels : ndarray of shape (n_graphs,)
        Each graph's class, or None where it is unknown.
    notes : tuple of str
        Caveats from reading, such as files that were not used.
    account : ReadSummary or None
        A summary of the files that were read.
    """

    name: str
    graphs: list[Any]
    labels: np.ndarray
    notes: tuple[str, ...] = ()
    account: ReadSummary | None = None

    def __repr__(self) -> str:
        mean_vertex_count = np.mean(
            [
                len(graph) if hasattr(graph, "nodes") else as_graphs([graph])[0].vertex_count
                for graph in self.graphs
            ]
        )
        return (
            f"{self.name}: {len(self.graphs):,} graphs in {len({*self.labels} - {None})} classes, "
            f"with {mean_vertex_count:.1f} vertices on average"
        )


def as_graph_set(graphs: GraphSet | Iterable[Any], labels: Any = None) -> GraphSet:
    """Return graphs with ``labels``: by default a `GraphSet`'s, or each ``G.graph["label"]``."""
    if isinstance(graphs, GraphSet):
        return replace(graphs, labels=np.asarray(graphs.labels if labels is None else labels))
    if hasattr(graphs, "nodes") or isinstance(graphs, str) or not isinstance(graphs, Iterable):
        raise QlabError(f"graphs must be a GraphSet or a list; got {type(graphs).__name__}.")
    graphs = list(graphs)
    if labels is None:
        labels = [getattr(graph, "graph", {}).get("label") for graph in graphs]
    return GraphSet("the collection", graphs, np.asarray(labels))


def encode_classes(labels: Any, graph_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Validate (graph_count,) labels. Return the sorted classes and each graph's class index."""
    if np.shape(labels) != (graph_count,) or pd.isna(labels).any():
        raise QlabError(
            f"Each of the {graph_count:,} graphs needs one class in labels; got shape"
            f" {np.shape(labels)} with {np.sum(pd.isna(labels)):,} missing."
        )
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise QlabError(f"labels must contain at least two classes; got {classes.tolist()}.")
    check_class_labels(classes.tolist(), graph_count)
    return classes, codes


def make_graph(
    vertex_count: int, pairs: Any, labels: Any = None, features: Any = None
) -> SmallGraph:
    """Validate and normalise one graph. ``pairs`` (e, 2) may be duplicated or directed."""
    if not 1 <= vertex_count <= MAX_VERTICES:
        raise QlabError(
            f"The vertex count must be from 1 to {MAX_VERTICES:,}; got {vertex_count:,}."
        )
    source, target = np.asarray(pairs, int).reshape(-1, 2).T
    source, target = source[source != target], target[source != target]
    edge_codes = np.unique(
        np.concatenate([source * vertex_count + target, target * vertex_count + source])
    )
    feature_matrix = (
        np.zeros((vertex_count, 0)) if features is None else np.asarray(features, float)
    )
    label_array = None if labels is None else np.asarray(labels).astype(str)
    if (
        feature_matrix.ndim != 2
        or len(feature_matrix) != vertex_count
        or (label_array is not None and label_array.shape != (vertex_count,))
    ):
        raise QlabError(
            f"Expected one label or feature row for each of {vertex_count:,} vertices; got shape"
            f" {feature_matrix.shape if label_array is None else label_array.shape}."
        )
    if not np.isfinite(feature_matrix).all():
        raise QlabError("The vertex features contain a missing or infinite value.")
    return SmallGraph(
        vertex_count,
        np.column_stack(np.divmod(edge_codes, vertex_count)),
        label_array,
        feature_matrix,
    )


def as_graphs(graphs: Iterable[Any], attribute: str | None = None) -> list[SmallGraph]:
    """Convert NetworkX graphs, adjacency matrices, or (adjacency, features) pairs.

    The features are (n, d) numbers, (n,) labels (str or int), or None. In a NetworkX graph they are
    the vertex ``attribute``: by default "label", or the only attribute.
    """
    if hasattr(graphs, "nodes") or not isinstance(graphs, Iterable):
        raise QlabError(
            f"Expected a list of graphs; got {type(graphs).__name__}. Pass one graph as [graph]."
        )
    converted = list(graphs)
    if not 1 <= len(converted) <= MAX_GRAPHS:
        raise QlabError(
            f"The graph count must be from 1 to {MAX_GRAPHS:,}; got {len(converted):,}."
        )
    for graph_index, graph in enumerate(converted):
        try:
            if hasattr(graph, "nodes"):
                converted[graph_index] = _from_networkx(graph, attribute)
            elif not isinstance(graph, SmallGraph):
                is_pair = isinstance(graph, tuple) or (
                    isinstance(graph, list) and len(graph) == 2 and np.ndim(graph[0]) == 2
                )
                converted[graph_index] = (
                    _from_matrix(*graph) if is_pair else _from_matrix(graph, None)
                )
        except (ValueError, TypeError) as error:
            raise QlabError(f"Graph {graph_index}: {error}") from None
    return converted


def _from_networkx(graph: Any, attribute: str | None) -> SmallGraph:
    node_indices = {node: index for index, node in enumerate(graph)}
    records = [record for _, record in graph.nodes(data=True)]
    attribute_names = sorted({name for record in records for name in record}, key=str)
    if attribute is None and len(attribute_names) > 1 and "label" not in attribute_names:
        raise QlabError(
            f"The vertices have the attributes {format_items(attribute_names)}."
            " Set vertex_attribute to one of them."
        )
    name = attribute or (
        "label" if "label" in attribute_names else next(iter(attribute_names), None)
    )
    if name is not None and not all(name in record for record in records):
        raise QlabError(f"Some vertices lack the attribute {name!r}.")
    values = None if name is None else [record[name] for record in records]
    pairs = [(node_indices[source], node_indices[target]) for source, target in graph.edges()]
    return _from_edges(len(node_indices), pairs, values)


def _from_matrix(adjacency: Any, values: Any) -> SmallGraph:
    matrix = sparse.coo_array(
        adjacency if sparse.issparse(adjacency) else np.asarray(adjacency, float)
    )
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix.data).all():
        raise QlabError(
            f"The adjacency matrix must be square and finite; got shape {matrix.shape}."
        )
    return _from_edges(matrix.shape[0], np.column_stack(matrix.nonzero()), values)


def _from_edges(vertex_count: int, pairs: Any, values: Any) -> SmallGraph:
    if values is None:
        return make_graph(vertex_count, pairs)
    array = values.toarray() if sparse.issparse(values) else np.asarray(values)
    if array.ndim == 1 and all(isinstance(value, str | Integral) for value in array.tolist()):
        return make_graph(vertex_count, pairs, labels=array)
    return make_graph(vertex_count, pairs, features=array[:, None] if array.ndim == 1 else array)
