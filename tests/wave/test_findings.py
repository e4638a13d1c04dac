import pytest

from qlab import wave
from qlab.evidence._comparison import Comparison
from qlab.wave import _findings, datasets

EXAMPLE = wave.read_texts(datasets.EXAMPLE_FILE)


def make_static_classifier(**parameters):
    return wave.WaveClassifier(vectors="static", **parameters)


def test_findings_report_accuracy_and_no_notice_if_all_texts_have_a_class():
    classifier = make_static_classifier()
    results = classifier.classify(EXAMPLE.texts)
    scores = Comparison.from_predictions(EXAMPLE.labels, {"wave": results["prediction"]})
    assert "with a label, the accuracy is" in _findings.format_class_counts(results, scores)
    assert _findings.format_unclassified_notes(results, classifier) == []


def test_findings_report_unclassified_texts():
    classifier = make_static_classifier()
    results = classifier.classify(["A great phone", "An awful case", "", "Das ist sehr schlecht"])
    assert _findings.format_class_counts(results).endswith("and 2 without a class.")
    assert "set language to 'any'" in _findings.format_unclassified_notes(results, classifier)[0]


def test_format_interference_gain_depends_on_the_parameters():
    comparison = wave.compare(make_static_classifier(), EXAMPLE.texts, EXAMPLE.labels)
    for parameters, expected in [
        ({}, "no interference ("),
        ({"interference": False}, "switched off"),
        ({"unit": "text"}, "one unit"),
    ]:
        classifier = make_static_classifier(**parameters)
        assert expected in _findings.format_interference_gain(comparison, classifier)


def test_format_adaptation_reports_the_numbers_of_texts_and_labels():
    unadapted = make_static_classifier().fit(EXAMPLE.texts)
    assert "not adapted" in _findings.format_adaptation(unadapted)
    self_trained = make_static_classifier(classes=["screen", "battery"]).fit(EXAMPLE.texts * 2)
    assert _findings.format_adaptation(self_trained).endswith("120 texts, without labels.")
    fitted = make_static_classifier().fit(EXAMPLE.texts, EXAMPLE.labels)
    assert "60 texts and 60 labels" in _findings.format_adaptation(fitted)


@pytest.mark.parametrize("is_imbalanced", [False, True])
def test_format_adaptation_gain_adds_balanced_accuracy_for_imbalanced_labels(is_imbalanced):
    fitted = make_static_classifier().fit(EXAMPLE.texts, EXAMPLE.labels)
    labels = EXAMPLE.labels.copy()
    if is_imbalanced:
        labels[(labels == "negative") & (EXAMPLE.ids > 20)] = ""
    comparison = wave.compare(fitted, EXAMPLE.texts, labels)
    actual = _findings.format_adaptation_gain(comparison)
    assert ("In balanced accuracy" in actual) == is_imbalanced
    assert "In accuracy" in actual
    assert "unfitted, no interference (" in _findings.format_interference_gain(comparison, fitted)
