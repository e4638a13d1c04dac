import networkx as nx
import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from qlab import QlabError, analyze_graph, qgcn

LABELS = np.arange(120) % 3
FEATURES = np.eye(3)[LABELS] + np.random.default_rng(0).normal(0, 0.6, (120, 3))
GRAPH = qgcn.Graph(features=FEATURES, labels=LABELS)


def test_analyze_graph_scores_estimators_on_the_test_nodes():
    baselines = {"Bayes": GaussianNB(), "SVM": LinearSVC()}
    comparison = analyze_graph(GRAPH, model="gcn", epochs=5, baselines=baselines).comparison
    reference = GaussianNB().fit(FEATURES[GRAPH.train], LABELS[GRAPH.train])
    assert comparison.baselines == ["features only", "label propagation", "Bayes", "SVM"]
    assert comparison.score("Bayes").value == reference.score(
        FEATURES[GRAPH.test], LABELS[GRAPH.test]
    )
    assert comparison.score("SVM").value > 0.6


def test_analyze_graph_hides_the_test_labels_from_a_candidate():
    def copy_labels(graph, seed):
        return np.eye(3)[graph.codes]

    analysis = analyze_graph(GRAPH, candidate=copy_labels)
    assert analysis.comparison.candidate == analysis.model.model == "copy_labels"
    assert analysis.comparison.score().value == pytest.approx(1 / 3)
    assert analysis.comparison.verdict == "does not help"


@pytest.mark.parametrize(
    "model",
    [lambda graph, seed: np.ones((120, 3)), lambda graph, seed: LABELS, lambda graph, seed: None],
)
def test_analyze_graph_rejects_invalid_probabilities(model):
    with pytest.raises(QlabError, match=r"shape \(120, 3\) whose rows sum to 1"):
        analyze_graph(GRAPH, candidate=model)


def test_analyze_graph_accepts_a_networkx_graph():
    analysis = analyze_graph(nx.karate_club_graph(), label_column="club", model="gcn", epochs=50)
    predictions = analysis.tables["predictions"]
    assert predictions["id"].tolist() == list(range(34))
    assert np.mean(predictions["prediction"] == predictions["label"]) > 0.85
