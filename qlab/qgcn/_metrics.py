"""The evaluation measure: accuracy or, for imbalanced classes, ROC AUC."""

from dataclasses import replace

import numpy as np
from scipy import special

from qlab.evidence import measures
from qlab.evidence.measures import ACCURACY, Measure
from qlab.qgcn._graph import Graph

# Once the majority class has this proportion of the labels, always predicting it scores a
# misleadingly high accuracy.
IMBALANCE_THRESHOLD = 0.65
ROC_AUC = replace(
    measures.make_mean_measure("ROC AUC", bounds=(0, 1)), unit="%", gain_unit="points", digits=1
)


def select_measure(graph: Graph, nodes: np.ndarray) -> Measure:
    """Select the measure by which predictions for ``nodes`` are scored.

    Parameters
    ----------
    graph : Graph
        The graph, whose training and validation labels determine the class imbalance.
    nodes : ndarray of int
        The indices of the labelled nodes to score.

    Returns
    -------
    Measure
        ROC AUC if one class has at least 65 % of those labels and ``nodes`` includes two classes
        with at least two nodes each; otherwise accuracy.
    """
    class_sizes = np.bincount(graph.codes[np.concatenate([graph.train, graph.validation])])
    is_auc_defined = np.sum(np.bincount(graph.codes[nodes]) > 1) > 1
    return (
        ROC_AUC
        if is_auc_defined and class_sizes.max() >= IMBALANCE_THRESHOLD * class_sizes.sum()
        else ACCURACY
    )


def compute_node_scores(
    measure: Measure, probabilities: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Compute per-node scores whose mean is the value of ``measure``.

    For ROC AUC, macro-averaged one-vs-rest, the scores are the nodes' influence values. The
    confidence interval of their mean is that of DeLong et al. 1988, widened for small classes.

    Parameters
    ----------
    measure : Measure
        A result of `select_measure`.
    probabilities : ndarray of shape (n_nodes, n_classes)
        The predicted class probabilities.
    codes : ndarray of shape (n_nodes,)
        The true class indices.

    Returns
    -------
    ndarray of shape (n_nodes,)
        The scores; for accuracy, whether each prediction is correct.
    """
    if measure is ACCURACY:
        return probabilities.argmax(axis=1) == codes
    classes = np.flatnonzero(np.bincount(codes) > 1)
    scores = np.zeros(len(codes))
    for code in classes:
        for sign, is_member in ((1, codes == code), (-1, codes != code)):
            member_scores, other_scores = (
                sign * probabilities[is_member, code],
                np.sort(sign * probabilities[~is_member, code]),
            )
            doubled_ranks = np.searchsorted(other_scores, member_scores) + np.searchsorted(
                other_scores, member_scores, "right"
            )
            placements, member_count = doubled_ranks / (2 * len(other_scores)), len(member_scores)
            small_sample_factor = (
                special.stdtrit(member_count - 1, 0.975)
                / 1.96
                * (member_count / (member_count - 1)) ** 0.5
            )
            scores[is_member] += (
                placements.mean()
                + small_sample_factor * (placements - placements.mean()) / is_member.mean()
            )
    return scores / len(classes)


def compute_validation_score(graph: Graph, probabilities: np.ndarray) -> float:
    """Return the model selection score of the validation nodes' ``probabilities``."""
    measure = select_measure(graph, graph.validation)
    return float(compute_node_scores(measure, probabilities, graph.codes[graph.validation]).mean())
