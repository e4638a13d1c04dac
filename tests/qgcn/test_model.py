import dataclasses
import pickle

import numpy as np
import pytest
from scipy import sparse

from qlab import QlabError, qgcn
from qlab.qgcn._networks import residual


@pytest.fixture(scope="module")
def edgeless_graph(make_graph_arguments):
    return qgcn.Graph(**make_graph_arguments() | {"adjacency": sparse.csr_array((150, 150))})


@pytest.mark.parametrize("model", qgcn.MODELS)
def test_train_is_accurate_and_independent_of_test_labels(graph, model):
    run = qgcn.train(graph, model, epochs=130)
    # Thirty labels are too few for the deep network.
    assert run.accuracy > (0.6 if model == "walk" else 0.85)
    assert run.accuracy == np.mean(run.predictions[graph.test] == graph.labels[graph.test])
    assert np.allclose(run.probabilities.sum(axis=1), 1)

    labels = graph.labels.copy()
    labels[graph.test] = np.random.default_rng(0).integers(3, size=len(graph.test))
    scrambled = qgcn.train(dataclasses.replace(graph, labels=labels), model, epochs=130)
    assert scrambled.accuracy < 0.5
    assert np.array_equal(scrambled.probabilities, run.probabilities)
    assert scrambled.history.equals(run.history)
    assert (scrambled.settings, scrambled.stopped) == (run.settings, run.stopped)


@pytest.mark.parametrize("model", ["qgcn", "diffusion", "walk"])
def test_training_depends_on_seed_but_not_on_yield_interval(graph, model):
    *intermediate_runs, final_run = qgcn.training(graph, model, 3, epochs=20, every=7)
    assert [len(run.history) for run in intermediate_runs[:2]] == [7, 14]
    assert np.array_equal(
        final_run.probabilities, qgcn.train(graph, model, 3, epochs=20).probabilities
    )
    assert not np.allclose(
        final_run.probabilities, qgcn.train(graph, model, 4, epochs=20).probabilities
    )
    assert pickle.loads(pickle.dumps(final_run)).table().equals(final_run.table())


def test_train_qgcn_equals_fisher_t_at_radius_zero(graph):
    def predict_probabilities(model, radius):
        return qgcn.train(graph, model, epochs=20, radius=radius).probabilities

    assert np.allclose(
        predict_probabilities("qgcn", 0), predict_probabilities("fisher-t", 0), atol=1e-5
    )
    assert not np.allclose(
        predict_probabilities("qgcn", 2), predict_probabilities("qgcn", 0), atol=1e-4
    )


def test_train_gcn_stops_when_validation_worsens_unless_disabled(graph):
    run = qgcn.train(graph, "gcn", epochs=5000)
    loss, accuracy = (
        run.history[f"validation_{metric}"].rolling for metric in ("loss", "accuracy")
    )
    is_worse = (loss(10).mean() > loss(100).mean()) & (
        accuracy(10).mean() < accuracy(100).mean() - 1e-9
    )
    assert run.epoch == len(run.history) == is_worse[100:].idxmax() + 1
    assert "both worse" in run.stopped
    assert (
        len(qgcn.train(graph, "gcn", epochs=run.epoch + 9, early_stopping=False).history)
        == run.epoch + 9
    )


def test_train_diffusion_stops_200_epochs_after_best_epoch(graph):
    run = qgcn.train(graph, "diffusion", epochs=5000, hops=4, consistency=0)
    assert run.validation_accuracy == run.history["validation_accuracy"].max()
    assert len(run.history) == run.epoch + 200


def test_train_is_invariant_to_units_of_dense_features(make_graph_arguments):
    arguments, rng = make_graph_arguments(), np.random.default_rng(0)
    features = rng.standard_normal((150, 12)) + np.eye(3, 12)[arguments["labels"]] * 1.5
    runs = [
        qgcn.train(qgcn.Graph(**arguments | {"features": matrix}), "gcn", epochs=60)
        for matrix in (features, (features + 1e4) * 10.0 ** np.linspace(-200, 200, 12))
    ]
    assert runs[0].accuracy > 0.85
    assert np.allclose(runs[0].probabilities, runs[1].probabilities, atol=1e-2)


@pytest.mark.parametrize("model", ["gcn-t", "diffusion", "auto"])
def test_train_accepts_graph_without_edges(edgeless_graph, model):
    assert qgcn.train(edgeless_graph, model, epochs=40).accuracy > 0.4


def test_train_rejects_perturbation_of_graph_without_edges(edgeless_graph):
    with pytest.raises(QlabError, match="no edges"):
        qgcn.train(edgeless_graph, "qgcn")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gcnt"}, "Did you mean 'gcn-t'"),
        ({"epochs": 0}, "epochs must"),
        ({"seed": -1}, "seed must"),
        ({"model": "qgcn", "radius": np.nan}, "radius must"),
        ({"model": "fisher", "rank": 500}, "rank must"),
        ({"filters": "heats"}, "Did you mean 'heat'"),
        ({"hops": 1.5}, "hops must"),
    ],
)
def test_train_rejects_invalid_options(graph, options, message):
    with pytest.raises(QlabError, match=message):
        qgcn.train(graph, **options)


def test_compute_filter_coefficients_approximates_walk_and_heat_kernel():
    x = np.linspace(-1, 1, 50)
    walk, heat = (
        residual.compute_filter_coefficients(filters) @ x ** np.c_[0:5]
        for filters in ("quantum", "heat")
    )
    assert np.allclose(walk, [x**0, np.cos(2 * x), np.sin(2 * x)], atol=0.02)
    assert np.allclose(heat[1], np.exp(-2 * (1 - x)), atol=0.004)


def test_train_auto_is_accurate_and_prunes_diffusion_on_texas():
    runs = [qgcn.train(qgcn.load("texas", split)) for split in range(10)]
    assert np.mean([run.accuracy for run in runs]) > 0.78
    assert "cannot be learnt" in " ".join(runs[0].graph.notes)
    assert "too far behind" in runs[0].candidates["diffusion"].stopped


def test_train_auto_selects_diffusion_on_cora():
    cora = qgcn.load("cora")
    assert np.array_equal(qgcn.train(cora).predictions, qgcn.train(cora, "diffusion").predictions)


def test_train_rejects_high_order_model_on_graph_with_large_hub():
    rim = np.arange(1, 3000)
    endpoints = np.append(0 * rim, rim - 1), np.tile(rim, 2)
    wheel = sparse.coo_array((np.ones(2 * len(rim)), endpoints), (3000, 3000))
    with pytest.raises(QlabError, match="high-order operator"):
        qgcn.train(qgcn.Graph(adjacency=wheel, labels=np.arange(3000) % 2), "gcn-t")


def test_train_on_cora_matches_published_gcn_and_diffusion_exceeds_it():
    cora = qgcn.load("cora")
    gcn_accuracy, diffusion_accuracy = (
        np.mean([qgcn.train(cora, model, seed).accuracy for seed in (0, 1)])
        for model in ("gcn", "diffusion")
    )
    assert gcn_accuracy == pytest.approx(0.815, abs=0.015)
    assert diffusion_accuracy > gcn_accuracy + 0.02
