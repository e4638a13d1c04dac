"""Classical classifiers of whole graphs, as scikit-learn pipelines."""

from functools import partial
from typing import Any, Self

import numpy as np
from pandas.util import hash_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from qlab.graphs._collection import SmallGraph, as_graphs
from qlab.graphs._model import GraphClassifier

__all__ = ["make_label_count_classifier", "make_weisfeiler_lehman_classifier"]

REFINEMENT_STEPS = 3


class FeatureSums(TransformerMixin, BaseEstimator):
    """Represent a graph by its vertex label counts and feature sums, ignoring its edges."""

    def __init__(self, vertex_attribute: str | None = None) -> None:
        self.vertex_attribute = vertex_attribute

    def fit(self, X: list[SmallGraph], y: Any = None) -> Self:
        """Learn the vertex labels and the feature scaling."""
        self.aligner_ = GraphClassifier(
            depth=1, n_prototypes=1, vertex_attribute=self.vertex_attribute
        )
        self.aligner_.fit_align(X)
        return self

    def transform(self, X: list[SmallGraph]) -> np.ndarray:
        """Return (G, d) sums over each graph's vertices."""
        return self.aligner_.align(X).features.sum(axis=1)


def make_label_count_classifier(vertex_attribute: str | None = None) -> Pipeline:
    """Create a logistic regression on each graph's label counts and feature sums, without edges.

    Parameters
    ----------
    vertex_attribute : str, optional
        The NetworkX attribute with the vertices' labels or features, as in `GraphClassifier`.

    Returns
    -------
    Pipeline
        An unfitted classifier of a list of graphs.
    """
    return make_pipeline(
        FeatureSums(vertex_attribute), StandardScaler(), LogisticRegression(max_iter=1000)
    )


def make_weisfeiler_lehman_classifier(vertex_attribute: str | None = None) -> Pipeline:
    """Create a logistic regression on counts of rooted subtrees (Shervashidze et al. 2011).

    Parameters
    ----------
    vertex_attribute : str, optional
        The NetworkX attribute with the vertices' labels, as in `GraphClassifier`.

    Returns
    -------
    Pipeline
        An unfitted classifier of a list of graphs.
    """
    analyzer = partial(hash_subtrees, vertex_attribute=vertex_attribute)
    return make_pipeline(CountVectorizer(analyzer=analyzer), LogisticRegression(max_iter=1000))


def hash_subtrees(graph: Any, vertex_attribute: str | None = None) -> list[int]:
    """Return each vertex's colour at every step: a hash of its own and its neighbours' last."""
    (graph,) = as_graphs([graph], vertex_attribute)
    labels = np.full(graph.vertex_count, "") if graph.labels is None else graph.labels
    colorings = [hash_array(labels.astype(object), categorize=False)]
    for _ in range(REFINEMENT_STEPS):
        colors = colorings[-1] + np.uint64(1)
        np.add.at(colors, graph.edges[:, 0], hash_array(colorings[-1])[graph.edges[:, 1]])
        colorings.append(hash_array(colors))
    return np.concatenate(colorings).tolist()
