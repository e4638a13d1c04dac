import numpy as np
import pandas as pd
import pytest

from qlab import wave
from qlab.evidence._comparison import NO_CLASS
from qlab.studies.wave import balance_classes
from qlab.wave import baselines
from qlab.wave.baselines import WAVE


def test_predict_cross_validated_keeps_duplicates_in_one_fold():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice([*"abcdefgh"], 12)) for _ in range(60)] * 3
    labels = np.tile(rng.choice(["x", "y"], 60), 3)
    assert np.mean(baselines.predict_cross_validated(texts, labels) == labels) < 0.7


def test_compare_skips_unlabeled_rows_and_inapplicable_baselines():
    classifier = wave.WaveClassifier(["music", "food"], vectors="static")
    comparison = wave.compare(
        classifier, ["a song", "bread", "", "a meal"], ["music", None, "food", "food"]
    )
    assert comparison.methods == [*baselines.VARIANTS, baselines.MAJORITY]
    assert comparison.predictions[WAVE].tolist() == ["music", NO_CLASS, "food"]


@pytest.mark.parametrize(
    ("name", "settings", "min_accuracy"),
    [
        ("phone_sentences", {}, 0.94),
        ("phone_sentences", {"vectors": "static"}, 0.84),
        ("clothing_reviews", {}, 0.85),
        ("clothing_reviews", {"vectors": "static"}, 0.72),
        ("russian_reviews", {"language": "ru"}, 0.80),
    ],
)
def test_default_classifier_meets_accuracy_target_on_held_out_reviews(name, settings, min_accuracy):
    reviews = balance_classes(wave.load(name)).query("held_out")
    assert wave.WaveClassifier(**settings).score(reviews["text"], reviews["label"]) >= min_accuracy


def test_compare_uses_balanced_accuracy_for_imbalanced_labels():
    reviews = wave.load("example").sort_values("label")
    reviews = pd.concat([reviews[:8], *[reviews[30:]] * 3])
    constant_baseline = {"guess": lambda texts, _labels: ["positive"] * len(texts)}
    comparison = wave.compare(
        wave.WaveClassifier(), reviews["text"], reviews["label"], baselines=constant_baseline
    )
    comparison = comparison.between(comparison.candidate, "guess")
    assert (comparison.metric, comparison.verdict) == ("balanced accuracy", "helps")
    assert comparison.score("guess").value == 0.5


def test_compare_adds_encoder_baseline_and_unfitted_control_after_fit():
    reviews = wave.load("example")[["text", "label"]].to_numpy().T
    comparison = wave.compare(wave.WaveClassifier().fit(*reviews), *reviews)
    assert baselines.ENCODER_LOGISTIC in comparison.baselines
    assert baselines.UNFITTED in comparison.controls
