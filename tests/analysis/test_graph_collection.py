import networkx as nx
import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from qlab import QlabError, analyze_graph_collection, graphs

GRAPHS = [
    make_graph(vertex_count)
    for vertex_count in range(5, 15)
    for make_graph in (nx.cycle_graph, nx.path_graph)
]
LABELS = ["ring", "path"] * 10


def count_cycles(networks):
    return np.array([[len(nx.cycle_basis(network))] for network in networks])


def test_analyze_graph_collection_gives_a_candidate_the_networkx_graphs():
    candidate = make_pipeline(FunctionTransformer(count_cycles), DecisionTreeClassifier())
    analysis = analyze_graph_collection(GRAPHS, LABELS, candidate=candidate, folds=2, repeats=1)
    assert analysis.comparison.methods == [
        "DecisionTreeClassifier",
        "Weisfeiler–Lehman",
        "label counts",
    ]
    assert analysis.tables["predictions"]["prediction"].tolist() == LABELS
    assert analysis.apply_to([nx.path_graph(30)])["prediction"].tolist() == ["path"]
    assert len(analysis.plot_pipeline().axes[0].collections) == 2


@pytest.mark.peers
def test_compare_accepts_networkx_graphs_with_the_default_network():
    comparison = graphs.compare(GRAPHS, LABELS, candidate=graphs.GraphClassifier(epochs=1), folds=2)
    assert comparison.methods[:2] == ["quantum walk", "classical walk"]
    assert comparison.score("Weisfeiler–Lehman").value == 1


@pytest.mark.parametrize(
    ("labels", "candidate", "message"),
    [
        (None, graphs.baselines.make_label_count_classifier(), "needs one class in labels"),
        (LABELS, count_cycles, "scikit-learn estimator"),
        ([0, 1] * 10, DummyRegressor(), "must return a known label"),
    ],
)
def test_compare_rejects_invalid_arguments(labels, candidate, message):
    with pytest.raises(QlabError, match=message):
        graphs.compare(GRAPHS, labels, candidate=candidate, folds=2)
