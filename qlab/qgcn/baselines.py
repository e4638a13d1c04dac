"""Classical node classifiers. Each yields candidates, to be selected on the validation nodes."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import sparse
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.preprocessing import normalize

from qlab._utils.progress import track_progress
from qlab.qgcn import _features, _propagation
from qlab.qgcn._graph import Graph
from qlab.qgcn._kernels import operations
from qlab.qgcn._kernels.operations import CsrMatrix

__all__ = []

# Pairs of (C, class_weight). Unweighted, strong regularisation would predict the majority class.
LOGISTIC_SETTINGS = ((1, "balanced"), (30, None), (1000, None))
PROPAGATION_ALPHAS, PROPAGATION_STEPS = (0.5, 0.9, 0.99), 50
MAX_TRAINING_NODES = 50_000
# Gradient boosting needs many labels, and is slow with many features or classes.
MIN_BOOSTING_LABELS, MAX_BOOSTING_FEATURE_CLASS_PAIRS = 500, 2000
# A description, and probabilities of shape (n_nodes, n_classes).
Candidate = tuple[str, np.ndarray]


def fit_on_features(graph: Graph, seed: int) -> Iterator[Candidate]:
    """Classify each node by its own features."""
    if graph.features is not None:
        yield from _fit_classifiers(graph, _prepare_features(graph), seed)


def fit_on_neighbor_means(graph: Graph, seed: int) -> Iterator[Candidate]:
    """Classify each node by its own features, and the weighted mean of its neighbours'."""
    if graph.features is not None:
        degrees = graph.adjacency.sum(axis=1)
        transition_matrix = (
            (graph.adjacency / np.where(degrees, degrees, 1)[:, None]).tocsr().astype(np.float32)
        )
        features = _prepare_features(graph)
        yield from _fit_classifiers(
            graph, sparse.hstack([features, transition_matrix @ features], format="csr"), seed
        )


def propagate_labels(graph: Graph, _seed: int = 0) -> Iterator[Candidate]:
    """Iterate F ← αÃF + Y (Zhou et al. 2004). Unreachable nodes get the class frequencies."""
    operator, train_codes = (
        CsrMatrix.from_csr(_propagation.build_first_order_operator(graph.adjacency)),
        graph.codes[graph.train],
    )
    class_count = len(graph.classes)
    one_hot_labels = operations.allocate_zeros(len(graph.ids), operations.pad_width(class_count))
    one_hot_labels[graph.train, train_codes] = 1
    for alpha in PROPAGATION_ALPHAS:
        scores = one_hot_labels
        for _ in range(PROPAGATION_STEPS):
            scores = operator.matmul(alpha * scores, addend=one_hot_labels)
        class_scores = scores[:, :class_count].astype(float)
        class_scores[~class_scores.any(axis=1)] = np.bincount(train_codes, minlength=class_count)
        yield f"α = {alpha}", class_scores / class_scores.sum(axis=1, keepdims=True)


def _prepare_features(graph: Graph) -> sparse.csr_array:
    """Return the scaled features. Count rows get unit norm, so that one penalty suits all data."""
    return (
        normalize(graph.get_scaled_features())
        if _features.is_count_matrix(graph.features)
        else graph.get_scaled_features()
    )


def _fit_classifiers(graph: Graph, inputs: sparse.csr_array, seed: int) -> Iterator[Candidate]:
    """Yield logistic regressions and, for many labels and few features, gradient boosting."""
    nodes = np.random.default_rng(seed).permutation(graph.train)[:MAX_TRAINING_NODES]
    linear, codes = LogisticRegression(warm_start=True), graph.codes[nodes]
    has_few_features = inputs.shape[1] * len(graph.classes) <= MAX_BOOSTING_FEATURE_CLASS_PAIRS

    def fit_predict_proba(
        classifier: LogisticRegression, rows: np.ndarray | sparse.csr_array
    ) -> np.ndarray:
        # A fit that has not converged is still a candidate for selection on the validation nodes.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier.fit(rows[nodes], codes)
        probabilities = np.zeros((len(graph.ids), len(graph.classes)))
        probabilities[:, classifier.classes_] = classifier.predict_proba(rows)
        return probabilities

    with track_progress(len(LOGISTIC_SETTINGS) + 1, "Classical classifiers") as advance:
        for inverse_penalty, class_weight in LOGISTIC_SETTINGS:
            linear.set_params(alpha=1 / inverse_penalty, class_weight=class_weight)
            yield f"logistic regression, C = {inverse_penalty:,}", fit_predict_proba(linear, inputs)
            advance(1)
        if has_few_features and len(nodes) >= MIN_BOOSTING_LABELS:
            trees = HistGradientBoostingClassifier(max_depth=5, early_stopping=False)
            yield (
                "gradient boosting",
                fit_predict_proba(trees.set_params(random_state=seed), inputs.toarray()),
            )
