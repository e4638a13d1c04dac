import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from qlab.qgcn import _metrics


@pytest.mark.parametrize("class_count", [2, 4])
def test_compute_node_scores_averages_to_roc_auc(class_count):
    rng = np.random.default_rng(class_count)
    codes = rng.choice(class_count, 300, p=[0.8, *[0.2 / (class_count - 1)] * (class_count - 1)])
    probabilities = (rng.random((300, class_count)) + 0.3 * np.eye(class_count)[codes]).round(1)
    expected = np.mean(
        [roc_auc_score(codes == code, probabilities[:, code]) for code in range(class_count)]
    )
    assert _metrics.compute_node_scores(
        _metrics.ROC_AUC, probabilities, codes
    ).mean() == pytest.approx(expected)


@pytest.mark.parametrize("minority_count", [4, 40])
def test_roc_auc_gain_interval_covers_zero_for_equal_classifiers(minority_count):
    rng, codes, false_positive_count = (
        np.random.default_rng(0),
        (np.arange(400) < minority_count).astype(int),
        0,
    )
    for _ in range(400):
        margins = rng.standard_normal((2, 400, 1)) + codes[:, None]
        scores = (
            _metrics.compute_node_scores(_metrics.ROC_AUC, margin * [-1, 1], codes)
            for margin in margins
        )
        false_positive_count += _metrics.ROC_AUC.gain(*scores).low > 0
    assert false_positive_count <= 20
