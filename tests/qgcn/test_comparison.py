import numpy as np
import pytest
from scipy import sparse

from qlab import qgcn
from qlab.qgcn._model import EDGES_ONLY, FEATURES_ONLY


def make_random_edges(rng, node_count, degree=6):
    endpoints = rng.integers(node_count, size=(2, degree * node_count // 2))
    return sparse.coo_array(
        (np.ones(endpoints.shape[1]), tuple(endpoints)), (node_count, node_count)
    )


@pytest.fixture(scope="module")
def imbalanced_graph():
    rng = np.random.default_rng(0)
    labels = np.array(["odd", *["rare"] * 15, *["usual"] * 284])
    edges = make_random_edges(rng, 300)
    return qgcn.Graph(adjacency=edges, features=np.ones((300, 1)), labels=labels)


def test_compare_distinguishes_informative_from_permuted_edges(make_graph_arguments):
    arguments = make_graph_arguments(600)
    informative = qgcn.compare(qgcn.Graph(**arguments), epochs=100)
    assert informative.verdict == "helps"
    assert informative.score(EDGES_ONLY).low > 0.8
    assert np.trace(informative.confusion(informative.best)) == round(
        informative.model.accuracy * 300
    )

    order = np.random.default_rng(0).permutation(600)
    arguments["adjacency"] = arguments["adjacency"][order][:, order]
    permuted = qgcn.compare(qgcn.Graph(**arguments), epochs=100)
    assert permuted.verdict != "helps"
    assert permuted.score(EDGES_ONLY).value < 0.45
    assert np.array_equal(
        permuted.predictions[FEATURES_ONLY], informative.predictions[FEATURES_ONLY]
    )


def test_compare_without_features_or_test_nodes_scores_validation_nodes(make_graph_arguments):
    result = qgcn.compare(
        qgcn.Graph(**make_graph_arguments() | {"features": None, "test": None}), epochs=50
    )
    assert np.isnan(result.model.accuracy)
    assert result.model.validation_accuracy > 0.8
    assert "optimistic" in result.notes[0]


def test_compare_detects_minority_class_determined_by_neighbors():
    rng = np.random.default_rng(0)
    edges, features = make_random_edges(rng, 900), rng.standard_normal((900, 4))
    neighbor_sums = (edges + edges.T) @ features[:, 0]
    graph = qgcn.Graph(
        adjacency=edges, features=features, labels=neighbor_sums > np.quantile(neighbor_sums, 0.9)
    )
    result = qgcn.compare(graph)
    assert (result.metric, result.verdict) == ("ROC AUC", "helps")
    assert result.score(result.best).value > 0.95
    assert result.model.model == result.best
    assert np.array_equal(result.model.predictions[graph.test], result.predictions[result.best])


def test_compare_finds_no_gain_from_random_edges_with_nonlinear_labels():
    verdicts = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        features = rng.standard_normal((400, 4))
        labels = features[:, 0] * features[:, 1] > 0.6 * (seed % 2)
        graph = qgcn.Graph(adjacency=make_random_edges(rng, 400), features=features, labels=labels)
        result = qgcn.compare(graph)
        verdicts.append(result.verdict)
        assert result.score(result.best).value > 0.8
    assert "helps" not in verdicts


def test_graph_notes_class_with_one_training_node(imbalanced_graph):
    assert any("'odd' have only one training node" in note for note in imbalanced_graph.notes)


def test_compare_notes_single_predicted_class(imbalanced_graph):
    assert "a single class" in qgcn.compare(imbalanced_graph, "gcn", epochs=100).notes[0]
