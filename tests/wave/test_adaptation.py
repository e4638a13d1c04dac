import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV

from qlab import QlabError, stats, wave
from qlab.wave import WaveClassifier, _model, _proportions, _waves
from qlab.wave._adaptation import Adaptation
from qlab.wave._vectors import normalize_rows

TEXTS, LABELS = (wave.load("example")[name].tolist() for name in ("text", "label"))


def simulate_texts(class_sizes, seed=0):
    """Imitate an encoder: text vectors in a narrow cone, and anchors near the class centres."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(class_sizes)), class_sizes)
    cone, centers = np.full(64, 2.5), 0.4 * rng.normal(size=(len(class_sizes), 64))
    texts = normalize_rows(cone + centers[labels] + rng.normal(size=(len(labels), 64)))
    anchors = normalize_rows(cone + centers + 0.5 * rng.normal(size=centers.shape))
    return _waves.compute_class_weights((texts @ anchors.T) ** 2), texts, labels


def score_adaptation(weights, texts, labels, is_labeled, rows=slice(None)):
    training_labels = np.where(is_labeled, labels, -1)[rows]
    adaptation = Adaptation(
        weights[rows], texts[rows], training_labels, np.arange(len(training_labels)), False
    )
    return np.mean((adaptation.adapt_weights(weights, texts).argmax(axis=1) == labels)[~is_labeled])


@pytest.mark.parametrize(
    ("class_sizes", "min_gain"),
    [([100] * 4, 0.1), ([340, 20, 20, 20], -0.02), ([0, 150, 150, 0], -0.02), ([0, 300], -0.02)],
)
def test_adaptation_improves_balanced_classes_and_preserves_imbalanced_ones(class_sizes, min_gain):
    for seed in range(5):
        weights, texts, labels = simulate_texts(class_sizes, seed)
        unadapted_accuracy = np.mean(weights.argmax(axis=1) == labels)
        assert score_adaptation(weights, texts, labels, labels < 0) >= unadapted_accuracy + min_gain


@pytest.mark.parametrize("sample_size", [10, 50, 400])
def test_adaptation_with_labels_matches_logistic_regression(sample_size):
    weights, texts, labels = simulate_texts([400, 200, 100, 100])
    is_labeled = np.random.default_rng(0).permutation(800) < sample_size
    logistic = LogisticRegression(alpha=0.01).fit(texts[is_labeled], labels[is_labeled])
    actual = score_adaptation(weights, texts, labels, is_labeled)
    assert actual >= logistic.score(texts[~is_labeled], labels[~is_labeled]) - 0.01


def test_adaptation_predicts_a_class_without_labels():
    weights, texts, labels = simulate_texts([100] * 3)
    is_labeled = (labels > 0) & (np.arange(300) % 2 == 0)
    unadapted_accuracy = np.mean((weights.argmax(axis=1) == labels)[~is_labeled])
    for rows in (slice(None), is_labeled):
        assert (
            score_adaptation(weights, texts, labels, is_labeled, rows) >= unadapted_accuracy - 0.02
        )


def test_fit_changes_nothing_with_too_few_texts():
    named_classes = WaveClassifier(["screen", "battery"], vectors="static")
    for classifier, texts in [
        (WaveClassifier(), TEXTS),
        (named_classes, TEXTS),
        (named_classes, [""] * 200),
    ]:
        fitted = clone(classifier).fit(texts, [None] * len(texts))
        pd.testing.assert_frame_equal(fitted.classify(TEXTS), classifier.classify(TEXTS))
    assert named_classes.fit(TEXTS * 2).adaptation_ is not None
    assert named_classes.fit().adaptation_ is None


@pytest.mark.parametrize("sample_size", [1, 2, 40])
def test_fit_on_duplicates_of_one_text_preserves_accuracy(sample_size):
    fitted = WaveClassifier().fit(["Lovely."] * sample_size, ["positive"] * sample_size)
    assert fitted.score(TEXTS, LABELS) >= WaveClassifier().score(TEXTS, LABELS) - 0.02
    assert np.isfinite(fitted.shares(TEXTS).iloc[:, 1:]).all(axis=None)


@pytest.mark.parametrize("vectors", ["contextual", "static"])
def test_fitted_weights_are_independent_of_batch_and_training_order(vectors):
    labels = [*LABELS[:20], *[None, np.nan, "", pd.NA] * 10]
    fitted = WaveClassifier(vectors=vectors).fit(TEXTS, labels)
    restored = pickle.loads(pickle.dumps(clone(fitted).fit(TEXTS[::-1], labels[::-1])))
    individual_weights = [restored.weights([text]).iloc[0] for text in TEXTS[:5]]
    np.testing.assert_allclose(individual_weights, fitted.weights(TEXTS)[:5], atol=1e-12)
    assert fitted.n_labels_ == 20


@pytest.mark.parametrize("vectors", ["contextual", "static"])
def test_predict_rejects_classes_changed_after_fit(vectors):
    fitted = WaveClassifier(vectors=vectors).fit(TEXTS, LABELS)
    with pytest.raises(QlabError, match="Call fit again"):
        fitted.set_params(neutral=True).predict(TEXTS)


def test_compare_does_not_leak_labels_through_duplicate_texts():
    random_labels = np.tile(np.random.default_rng(0).choice(["red", "blue"], 60), 3)
    fitted = WaveClassifier(["red", "blue"]).fit(TEXTS * 3, random_labels)
    result = wave.compare(fitted, TEXTS * 3, random_labels)
    assert (
        result.predictions["wave"].eq(random_labels).mean()
        < 0.65
        < fitted.score(TEXTS * 3, random_labels)
    )


def test_fit_retains_labeled_texts_when_subsampling(monkeypatch):
    monkeypatch.setattr(_model, "TARGET_SAMPLE_SIZE", 25)
    fitted = WaveClassifier().fit(TEXTS, [None] * 50 + LABELS[50:])
    assert (len(fitted.adaptation_.text_hashes), fitted.n_labels_) == (25, 10)


@pytest.mark.parametrize("scoring", [None, "accuracy", "f1_macro"])
def test_grid_search_scores_despite_an_empty_text(scoring):
    search = GridSearchCV(WaveClassifier(), {"const": [1]}, cv=2, scoring=scoring)
    assert search.fit([*TEXTS, ""], [*LABELS, "positive"]).best_score_ > 0.6


def test_fit_rejects_invalid_labels():
    with pytest.raises(QlabError, match="labels 'sport' are not among"):
        WaveClassifier().fit(["a", "b"], ["sport", None])
    with pytest.raises(QlabError, match="2 texts and 1 labels"):
        WaveClassifier().fit(["a", "b"], ["positive"])


def test_shares_rejects_texts_that_are_all_unusable():
    with pytest.raises(QlabError, match="no shares"):
        WaveClassifier().shares([""])


def test_shares_counts_predictions_until_labels_correct_them():
    counted = WaveClassifier().shares([*TEXTS, ""])
    assert counted.columns.tolist() == ["class", "share", "low", "high"]
    assert counted["share"][0] == np.mean(WaveClassifier().predict(TEXTS) == "negative")
    assert (counted["low"] < counted["share"]).all()
    assert (counted["share"] < counted["high"]).all()
    biased_labels = ["negative"] * 30 + LABELS[30:]
    corrected = WaveClassifier().fit(TEXTS, biased_labels).shares(TEXTS)
    assert corrected["share"][0] == pytest.approx(biased_labels.count("negative") / 60)


@pytest.mark.parametrize("proportions", [[0.5, 0.5], [0.89, 0.1, 0.01]])
def test_corrected_proportions_have_nominal_coverage_with_a_biased_model(proportions):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(300):
        labels = rng.choice(len(proportions), 550, p=proportions)
        logits = 5 * np.eye(len(proportions))[labels] + 2 * rng.normal(size=(550, len(proportions)))
        weights = softmax(logits + 2 * np.arange(len(proportions)), axis=1)
        estimates = _proportions.estimate_corrected_proportions(
            weights[50:], weights[:50], labels[:50]
        )
        is_covered.append(
            [
                estimate.low <= expected <= estimate.high
                for estimate, expected in zip(estimates, proportions, strict=True)
            ]
        )
    assert np.mean(is_covered, axis=0).min() >= 0.93


@pytest.mark.parametrize("minority_count", [3, 30])
def test_balanced_accuracy_intervals_are_calibrated(minority_count):
    rng, labels, is_false_positive, is_covered = (
        np.random.default_rng(0),
        np.arange(200) < minority_count,
        [],
        [],
    )
    for _ in range(400):
        predictions = rng.random(200) < 0.5
        accuracy_estimate = stats.estimate_balanced_proportion(predictions == labels, labels)
        is_covered.append(accuracy_estimate.low <= 0.5 <= accuracy_estimate.high)
        is_false_positive.append(
            stats.estimate_balanced_difference(predictions == labels, ~labels, labels).low > 0
        )
    assert accuracy_estimate.value == pytest.approx(balanced_accuracy_score(labels, predictions))
    assert np.mean(is_covered) >= 0.93
    assert np.mean(is_false_positive) <= 0.05
