"""The whole-graph classifier as a scikit-learn estimator."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from qlab._utils.errors import (
    QlabError,
    check_choice,
    check_integer,
    check_limit,
    check_seed,
    format_install_hint,
)
from qlab.graphs import _alignment
from qlab.graphs._collection import SmallGraph, as_graphs, encode_classes
from qlab.graphs._walks import WALKS
lazy from qlab.graphs import _network

MAX_GRID_CELLS = 400_000_000


@dataclass(frozen=True)
class AlignedGraphs:
    """G graphs with a total of V vertices, aligned to a grid of M prototypes.

    Attributes
    ----------
    entropies : ndarray of shape (V, depth)
        Each vertex's depth entropies.
    prototype_indices : ndarray of shape (V,)
        Each vertex's nearest prototype, which defines the assignment matrix C.
    features : ndarray of shape (G, M, n_channels)
        CᵀX. The channels are the vertex count, the label counts and the numeric features.
    adjacency : ndarray of shape (G, M, M)
        Cᵀ(A + I)C.
    mixing : ndarray of shape (G, M, M)
        The walk's mixing matrix on ``adjacency``.
    """

    entropies: np.ndarray
    prototype_indices: np.ndarray
    features: np.ndarray
    adjacency: np.ndarray
    mixing: np.ndarray


def check_torch() -> None:
    """Raise `QlabError` with the install command if PyTorch is not installed."""
    if not find_spec("torch"):
        raise QlabError(f"GraphClassifier needs PyTorch: {format_install_hint('torch')}.")


class GraphClassifier(ClassifierMixin, BaseEstimator):
    """Whole-graph classifier that convolves aligned graphs through a quantum walk.

    Vertices are aligned to prototypes, which gives every graph a grid of the same size. Each layer
    computes Zₜ₊₁ = ReLU(Q Zₜ Wₜ), where Q = Σₛ Pₛ ∘ Pₛ is the average mixing matrix over the
    eigenprojectors Pₛ of the aligned adjacency (Shah et al. 2021, after Bai et al. 2018). Fitting
    needs the ``torch`` extra.

    A graph is a NetworkX graph, an adjacency matrix, or an (adjacency, features) pair, whose
    features are one label or one row of numbers per vertex. Edge weights, directions and loops are
    ignored.

    Parameters
    ----------
    walk : {"quantum", "classical"}, default="quantum"
        Q is the average mixing matrix, or one step of a random walk.
    depth : int, default=6
        H, the maximum radius of the balls whose entropies describe a vertex.
    n_prototypes : int, default=32
        M, the length of the vertex grid, at most 256. It is reduced if there are fewer distinct
        vertices.
    layers : int, default=3
        The number of graph convolutions.
    width : int, default=16
        The number of channels of each graph convolution.
    epochs : int, default=80
        The number of passes over the training graphs.
    vertex_attribute : str, optional
        The vertex attribute to use in NetworkX graphs. By default "label", or the only one.
    random_state : int, default=0
        The seed of the prototypes and the network. Results are exactly reproducible only on a CPU.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the column order of `predict_proba`.
    prototypes_ : ndarray of shape (M, H)
        The prototypes, learned from the training graphs only.
    vertex_labels_ : ndarray of shape (n_labels,)
        The vertex labels seen in training. A vertex with another label adds only to the vertex
        count.

    Examples
    --------
    The alignment does not need PyTorch:

    >>> import networkx as nx
    >>> from qlab.graphs import GraphClassifier
    >>> aligned = GraphClassifier(n_prototypes=3).fit_align([nx.path_graph(6), nx.star_graph(4)])
    >>> aligned.mixing.shape
    (2, 3, 3)
    """

    def __init__(
        self,
        *,
        walk: str = "quantum",
        depth: int = 6,
        n_prototypes: int = 32,
        layers: int = 3,
        width: int = 16,
        epochs: int = 80,
        vertex_attribute: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.walk = walk
        self.depth = depth
        self.n_prototypes = n_prototypes
        self.layers = layers
        self.width = width
        self.epochs = epochs
        self.vertex_attribute = vertex_attribute
        self.random_state = random_state

    def fit(self, X: Iterable[Any], y: ArrayLike) -> Self:
        """Learn the prototypes, and train the network on the aligned graphs.

        Parameters
        ----------
        X : iterable of graphs
            The training graphs.
        y : array-like of shape (n_graphs,)
            Their classes.

        Returns
        -------
        GraphClassifier
            The fitted estimator.
        """
        check_torch()
        graphs = as_graphs(X, self.vertex_attribute)
        classes, codes = encode_classes(np.asarray(y), len(graphs))
        for name in ("layers", "width", "epochs"):
            check_integer(name, getattr(self, name), 1)
        aligned = self.fit_align(graphs)
        self.classes_ = classes
        self._network = _network.train_network(
            aligned.features,
            aligned.mixing,
            codes,
            self.layers,
            self.width,
            self.epochs,
            self.random_state,
        )
        return self

    def fit_align(self, X: Iterable[Any]) -> AlignedGraphs:
        """Learn the prototypes and channels, and align the graphs, without PyTorch.

        Parameters
        ----------
        X : iterable of graphs
            The training graphs.

        Returns
        -------
        AlignedGraphs
            The aligned graphs; see `align`.
        """
        check_choice("walk", self.walk, WALKS)
        check_integer("depth", self.depth, 1, 50)
        check_integer("n_prototypes", self.n_prototypes, 1, 256)
        check_seed(self.random_state, "random_state")
        graphs = as_graphs(X, self.vertex_attribute)
        label_arrays = [graph.labels for graph in graphs if graph.labels is not None]
        self.vertex_labels_ = (
            np.unique(np.concatenate(label_arrays)) if label_arrays else np.array([], str)
        )
        features = self._stack_features(graphs, graphs[0].features.shape[1])
        self._feature_mean, self._feature_scale = (
            features.mean(axis=0),
            np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1),
        )
        self._check_size(graphs)
        entropies = _alignment.compute_depth_entropies(graphs, self.depth)
        self.prototypes_ = _alignment.find_prototypes(
            entropies, self.n_prototypes, self.random_state
        )
        return self._align(graphs, entropies)

    def align(self, X: Iterable[Any]) -> AlignedGraphs:
        """Align graphs to the fitted prototypes.

        Parameters
        ----------
        X : iterable of graphs
            The graphs.

        Returns
        -------
        AlignedGraphs
            Each vertex's ``entropies`` and ``prototype_indices``, and each graph's aligned
            ``features`` (M, n_channels), ``adjacency`` (M, M) and ``mixing`` matrix (M, M).
        """
        check_is_fitted(self, "prototypes_")
        graphs = as_graphs(X, self.vertex_attribute)
        self._check_size(graphs)
        return self._align(
            graphs, _alignment.compute_depth_entropies(graphs, self.prototypes_.shape[1])
        )

    def predict_proba(self, X: Iterable[Any]) -> np.ndarray:
        """Predict class probabilities.

        Parameters
        ----------
        X : iterable of graphs
            The graphs.

        Returns
        -------
        ndarray of shape (n_graphs, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        check_is_fitted(self, "classes_")
        aligned = self.align(X)
        return _network.predict_probabilities(self._network, aligned.features, aligned.mixing)

    def predict(self, X: Iterable[Any]) -> np.ndarray:
        """Predict the most probable class of each graph.

        Parameters
        ----------
        X : iterable of graphs
            The graphs.

        Returns
        -------
        ndarray of shape (n_graphs,)
            The classes.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _make_vertex_features(self, graphs: list[SmallGraph]) -> sparse.csr_array:
        """Return X (V, d): a constant 1, the one-hot label, and the standardised features."""
        label_arrays = [
            np.full(graph.vertex_count, "") if graph.labels is None else graph.labels
            for graph in graphs
        ]
        codes = pd.Index(self.vertex_labels_).get_indexer(np.concatenate(label_arrays))
        labeled_rows = np.flatnonzero(codes >= 0)
        shape = len(codes), len(self.vertex_labels_)
        one_hot = sparse.csr_array(
            (np.ones(len(labeled_rows)), (labeled_rows, codes[labeled_rows])), shape
        )
        features = (
            self._stack_features(graphs, len(self._feature_mean)) - self._feature_mean
        ) / self._feature_scale
        return sparse.hstack([np.ones((len(codes), 1)), one_hot, features], format="csr")

    def _align(self, graphs: list[SmallGraph], entropies: np.ndarray) -> AlignedGraphs:
        prototype_indices = _alignment.assign_prototypes(entropies, self.prototypes_)
        features, adjacency = _alignment.make_grids(
            graphs, prototype_indices, self._make_vertex_features(graphs), len(self.prototypes_)
        )
        return AlignedGraphs(
            entropies,
            prototype_indices,
            features,
            adjacency,
            WALKS[self.walk](adjacency).astype(np.float32),
        )

    def _check_size(self, graphs: list[SmallGraph]) -> None:
        channel_count = 1 + len(self.vertex_labels_) + len(self._feature_mean)
        cell_count = len(graphs) * self.n_prototypes * (self.n_prototypes + channel_count)
        check_limit(
            "The collection", cell_count, "grid cells", MAX_GRID_CELLS, "Lower n_prototypes."
        )

    @staticmethod
    def _stack_features(graphs: list[SmallGraph], feature_count: int) -> np.ndarray:
        for graph_index, graph in enumerate(graphs):
            if graph.features.shape[1] != feature_count:
                raise QlabError(
                    f"Graph {graph_index} has {graph.features.shape[1]} numeric feature(s) per"
                    f" vertex, but the first training graph has {feature_count}."
                )
        return np.concatenate([graph.features for graph in graphs])
