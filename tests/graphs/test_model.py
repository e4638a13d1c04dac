import pickle

import networkx as nx
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from qlab import QlabError
from qlab._runner import notebook_registry
from qlab.graphs import GraphClassifier, _alignment, compare, datasets, load

EXAMPLE = datasets.make_example(40)


def as_networkx(graph, order):
    relabeled = nx.Graph()
    relabeled.add_nodes_from((f"v{vertex}", {"kind": graph.labels[vertex]}) for vertex in order)
    relabeled.add_edges_from((f"v{a}", f"v{b}") for a, b in graph.edges[::-1])
    return relabeled


@pytest.fixture(scope="module")
def classifier():
    return GraphClassifier(epochs=40).fit(EXAMPLE.graphs, EXAMPLE.labels)


@pytest.mark.peers
def test_fit_and_predict_are_invariant_to_vertex_order(classifier):
    rng = np.random.default_rng(0)
    shuffled = [as_networkx(graph, rng.permutation(graph.vertex_count)) for graph in EXAMPLE.graphs]
    expected = classifier.predict_proba(EXAMPLE.graphs)
    np.testing.assert_array_equal(classifier.predict_proba(shuffled), expected)
    refitted = GraphClassifier(epochs=40).fit(shuffled, EXAMPLE.labels)
    np.testing.assert_array_equal(refitted.predict_proba(EXAMPLE.graphs), expected)


@pytest.mark.peers
def test_pickled_classifier_generalizes_to_unseen_graphs(classifier):
    unseen = datasets.make_example(40, seed=1)
    assert pickle.loads(pickle.dumps(classifier)).score(unseen.graphs, unseen.labels) >= 0.9


@pytest.mark.peers
def test_predict_proba_accepts_edgeless_graphs_and_unseen_labels(classifier):
    unusual_graphs = [nx.empty_graph(1), nx.empty_graph(4), (np.ones((2, 2)), ["a", "never seen"])]
    np.testing.assert_allclose(classifier.predict_proba(unusual_graphs).sum(axis=1), 1)


@pytest.mark.peers
def test_graph_classifier_supports_grid_search():
    search = GridSearchCV(GraphClassifier(epochs=30), {"n_prototypes": [1, 16]}, cv=2)
    assert search.fit(EXAMPLE.graphs, EXAMPLE.labels).best_score_ >= 0.9


@pytest.mark.peers
def test_compare_fits_prototypes_to_training_folds_only(monkeypatch):
    row_counts, original = [], _alignment.find_prototypes
    monkeypatch.setattr(
        _alignment,
        "find_prototypes",
        lambda rows, *arguments: row_counts.append(len(rows)) or original(rows, *arguments),
    )
    compare(EXAMPLE, candidate=GraphClassifier(epochs=1), folds=4, jobs=1)
    vertex_count = sum(graph.vertex_count for graph in EXAMPLE.graphs)
    # Each of three models sees every vertex in three of the four folds.
    assert (len(row_counts), sum(row_counts)) == (12, 3 * 3 * vertex_count)


@pytest.mark.peers
def test_compare_reaches_the_reference_accuracy_on_mutag():
    assert compare(load(), baselines={"classical walk": None}, jobs=1).score().value > 0.83


def test_fit_without_torch_reports_the_install_command(monkeypatch):
    monkeypatch.setattr("qlab.graphs._model.find_spec", lambda _: None)
    with pytest.raises(QlabError, match=r"\[torch\]"):
        GraphClassifier().fit(EXAMPLE.graphs, EXAMPLE.labels)


def test_only_the_graph_classification_notebook_requires_torch(monkeypatch):
    monkeypatch.setattr(notebook_registry, "find_spec", lambda _: None)
    actual = [
        path.stem
        for path in notebook_registry.list_built_in()
        if notebook_registry.describe_missing_extra(path)
    ]
    assert actual == ["12_graph_classification"]


@pytest.mark.parametrize(
    ("graphs", "message"),
    [
        (nx.path_graph(3), "list of graphs"),
        ([nx.path_graph(2), nx.Graph()], "Graph 1: The vertex count .* got 0"),
        ([np.ones((2, 3))], "must be square"),
        ([(np.ones((2, 2)), ["a"])], "one label or feature row for each of 2 vertices"),
        ([(np.ones((2, 2)), [[1.0], [np.nan]])], "missing or infinite"),
        ([(np.ones((2, 2)), np.ones((2, 3))), np.ones((2, 2))], "Graph 1 has 0 numeric"),
    ],
)
def test_fit_align_rejects_invalid_graphs(graphs, message):
    with pytest.raises(QlabError, match=message):
        GraphClassifier().fit_align(graphs)
