"""The validated graph that all node classification models take."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from qlab._utils.errors import QlabError, check_limit, check_seed, format_items
from qlab.data._columns import ReadSummary
from qlab.qgcn import _edges, _splits
from qlab.qgcn import _features as node_features

MAX_PROBABILITY_VALUES = 100_000_000
MAX_SPLIT_ATTEMPTS = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Graph:
    """An undirected graph with node features, partial labels and a split.

    Parameters
    ----------
    adjacency : array-like or sparse matrix of shape (n_nodes, n_nodes), optional
        Non-negative edge weights, stored as a symmetric CSR array. By default each node is
        connected to its ``neighbours`` nearest neighbours.
    features : array-like, sparse matrix or DataFrame of shape (n_nodes, n_features), optional
        Numbers, or a sequence of n_nodes texts; stored as a CSR array. By default a node's edges
        are its features.
    labels : array-like of shape (n_nodes,)
        Numbers or strings. None, NaN and "" are unknown. So is −1, unless a training node has it or
        there is only one other class.
    train, validation, test : array-like of int or bool, optional
        Node indices or masks. Missing splits are drawn by stratified sampling; test nodes only if
        ``train`` is missing too.
    ids : array-like of shape (n_nodes,), optional
        Unique node identifiers. By default the node indices.
    name : str, default="The graph"
        The name in reports.
    notes : tuple of str, default=()
        Sentences on how the input was interpreted. Those from validation are appended.
    account, edge_read_summary : ReadSummary, optional
        How the node table and the edge table were read.
    neighbours : int, default=10
        The number of nearest neighbours if ``adjacency`` is None.
    seed : int, default=0
        The seed of the missing splits.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The distinct labels, sorted.
    codes : ndarray of shape (n_nodes,)
        The index of each node's label in ``classes``, or −1 if it is unknown.
    """

    adjacency: Any = None
    features: Any = None
    labels: Any
    train: Any = None
    validation: Any = None
    test: Any = None
    ids: Any = None
    name: str = "The graph"
    notes: tuple[str, ...] = ()
    account: ReadSummary | None = None
    edge_read_summary: ReadSummary | None = None
    neighbours: int = 10
    seed: int = 0
    classes: np.ndarray = field(init=False)
    codes: np.ndarray = field(init=False)
    _cache: dict[Hashable, Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        check_seed(self.seed)
        # Without dtype=object, NumPy would convert a NaN among strings to the string "nan".
        labels = np.array(self.labels, object if isinstance(self.labels, list | tuple) else None)
        if labels.ndim != 1 or not 2 <= len(labels) <= _edges.MAX_NODES:
            raise QlabError(
                f"labels must be one-dimensional, with 2 to {_edges.MAX_NODES:,} nodes;"
                f" got shape {labels.shape}."
            )
        ids = _as_node_index(self.ids, len(labels))
        splits = _splits.as_indices(
            {name: getattr(self, name) for name in _splits.SPLIT_NAMES}, ids
        )
        codes, classes, label_notes = _splits.encode_labels(labels, splits)
        check_limit("The graph", len(ids) * len(classes), "nodes × classes", MAX_PROBABILITY_VALUES)
        splits, split_notes = _splits.complete_splits(splits, codes, classes, ids, self.seed)
        features = (
            None if self.features is None else node_features.as_feature_matrix(self.features, ids)
        )
        adjacency, edge_notes = self._build_adjacency(features, ids)
        notes = tuple(dict.fromkeys([*self.notes, *edge_notes, *label_notes, *split_notes]))
        vars(self).update(splits, adjacency=adjacency, features=features, labels=labels, ids=ids)
        vars(self).update(classes=classes, codes=codes, notes=notes)

    def __repr__(self) -> str:
        feature_count_text = "no" if self.features is None else f"{self.features.shape[1]:,}"
        return (
            f"{self.name}: {len(self.ids):,} nodes, {self.adjacency.nnz // 2:,} edges,"
            f" {feature_count_text} features and {len(self.classes):,} classes;"
            f" {len(self.train):,} training, {len(self.validation):,} validation and"
            f" {len(self.test):,} test nodes."
        )

    def __getstate__(self) -> dict[str, Any]:
        # The cache can be far larger than the graph, and can be recomputed.
        return vars(self) | {"_cache": {}}

    def random_split(self, seed: int = 0) -> Self:
        """Reassign the nodes of the three splits at random, keeping the sizes, unstratified.

        This is the protocol of Sun et al. 2019, including the random generator: seeds from 2019
        reproduce the splits of their program. A permutation that leaves a class without a training
        node is redrawn, for up to 100 attempts.

        Parameters
        ----------
        seed : int, default=0
            The seed of the permutation.

        Returns
        -------
        Graph
            A copy with the new split.
        """
        rng = np.random.RandomState(check_seed(seed))
        pool = np.concatenate([self.train, self.validation, self.test])
        boundaries = np.cumsum([len(self.train), len(self.validation)])
        for _ in range(MAX_SPLIT_ATTEMPTS):
            splits = dict(
                zip(_splits.SPLIT_NAMES, np.split(rng.permutation(pool), boundaries), strict=True)
            )
            if len(np.unique(self.codes[splits["train"]])) == len(self.classes):
                break
        _splits.check_trainable(splits, self.codes, self.classes)
        resampled = copy.copy(self)
        vars(resampled).update(
            {name: np.sort(nodes) for name, nodes in splits.items()}, _cache=self._cache
        )
        return resampled

    def mask_test_labels(self) -> Self:
        """Hide the labels of the test nodes.

        Returns
        -------
        Graph
            A copy with an empty test split, in which those nodes' labels are unknown.
        """
        masked, codes, labels = copy.copy(self), self.codes.copy(), self.labels.astype(object)
        codes[self.test], labels[self.test] = -1, None
        vars(masked).update(codes=codes, labels=labels, test=self.test[:0], _cache=self._cache)
        return masked

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return a cached value, computing it on first use. All splits of a graph share the cache.

        Parameters
        ----------
        key : hashable
            The cache key.
        compute : callable
            Returns the value, which must depend only on the edges and the features.

        Returns
        -------
        object
            The cached value.
        """
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def get_scaled_features(self) -> sparse.csr_array:
        """Return the features as the models receive them.

        Counts are divided by their row sum. Other columns are standardised or, if sparse, divided
        by their maximum absolute value.

        Returns
        -------
        csr_array of shape (n_nodes, n_features)
            The float32 features, which are cached.
        """

        def compute_features() -> sparse.csr_array:
            if self.features is not None:
                return node_features.scale_features(self.features)
            return node_features.scale_features(
                self.adjacency.sign() + sparse.eye_array(len(self.ids))
            )

        return self.get_or_compute("inputs", compute_features)

    def _build_adjacency(
        self, features: sparse.csr_array | None, ids: pd.Index
    ) -> tuple[sparse.csr_array, list[str]]:
        if self.adjacency is None:
            if features is None:
                raise QlabError(
                    "adjacency and features are both None. Provide edges, features or both."
                )
            adjacency = node_features.build_knn_graph(features, self.neighbours)
            notes = [
                f"No edges were given, so each node is joined to its {self.neighbours} nearest."
            ]
        else:
            entries = _edges.as_coo_array(self.adjacency)
            if entries.shape[0] != len(ids):
                raise QlabError(
                    f"adjacency has {entries.shape[0]:,} nodes, but labels has length {len(ids):,}."
                )
            adjacency, notes = _edges.merge_edges(entries, ids)
        if features is None:
            notes.append("No features were given, so each node's edges serve as its features.")
        if isolated_count := int(np.sum(np.diff(adjacency.indptr) == 0)):
            notes.append(
                f"{isolated_count:,} node(s) have no edge, and are judged by their features alone."
            )
        return adjacency, notes


def _as_node_index(ids: Any, node_count: int) -> pd.Index:
    index = pd.RangeIndex(node_count) if ids is None else pd.Index(ids, tupleize_cols=False)
    if len(index) != node_count:
        raise QlabError(f"ids has length {len(index):,}, but labels has length {node_count:,}.")
    check_unique_ids(index)
    return index


def check_unique_ids(ids: pd.Index) -> None:
    """Raise QlabError if ``ids`` has duplicates."""
    if ids.has_duplicates:
        raise QlabError(
            f"There are duplicate node ids: {format_items(ids[ids.duplicated()].unique(), 5)}."
        )
