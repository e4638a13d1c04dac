import itertools

import numpy as np
import pytest
import scipy.stats

from qlab import QlabError, stats
from qlab.evidence import measures
from qlab.qgcn._metrics import ROC_AUC

RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.normal(size=(2, 25))


def test_paired_difference_matches_scipy():
    actual, expected = stats.paired_difference(FIRST, SECOND), scipy.stats.ttest_rel(FIRST, SECOND)
    assert (actual.low, actual.high, actual.p) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_proportion_returns_the_wilson_interval(successes):
    actual = stats.proportion(np.arange(20) < successes)
    # Wilson's limits are the proportions from which the observed one is 1.96 standard errors away.
    for limit in (actual.low, actual.high):
        assert (actual.value - limit) ** 2 == pytest.approx(3.841459 * limit * (1 - limit) / 20)
    assert actual.low < actual.high


def test_mcnemar_matches_the_sign_test_of_discordant_pairs():
    actual = stats.mcnemar([1] * 12 + [0] * 3 + [1] * 35, [0] * 12 + [1] * 3 + [1] * 35)
    assert actual.value == pytest.approx(9 / 50)
    assert actual.p == pytest.approx(scipy.stats.binomtest(3, 15).pvalue)
    assert stats.mcnemar([1, 0], [1, 0]).p == 1


def simulate_stratified_mean(rng):
    strata = np.repeat(np.arange(10), 3)
    return stats.mean(10 * strata + rng.normal(size=30), strata), 45


def simulate_improvement(rng):
    baseline_errors = rng.exponential(size=200)
    return stats.paired_improvement(
        0.64 * baseline_errors * rng.uniform(0, 2, 200), baseline_errors
    ), 0.2


def simulate_accuracy_difference(rng):
    return stats.mcnemar(rng.random(100) < 0.8, rng.random(100) < 0.7), 0.1


@pytest.mark.parametrize(
    "simulate_estimate",
    [simulate_stratified_mean, simulate_improvement, simulate_accuracy_difference],
)
def test_intervals_have_95_percent_coverage(simulate_estimate):
    rng = np.random.default_rng(1)
    results = [simulate_estimate(rng) for _ in range(1500)]
    assert np.mean(
        [estimate.low <= true_value <= estimate.high for estimate, true_value in results]
    ) == pytest.approx(0.95, abs=0.02)


def test_bootstrap_of_a_mean_approximates_the_t_interval():
    sample = np.random.default_rng(0).normal(size=400)
    actual, expected = stats.bootstrap(sample, np.mean), stats.mean(sample)
    assert (actual.low, actual.high) == pytest.approx((expected.low, expected.high), abs=0.01)


def test_mean_of_one_value_has_an_infinite_interval():
    assert (stats.mean([3]).low, stats.mean([3]).high) == (-np.inf, np.inf)


def test_mean_rejects_missing_values():
    with pytest.raises(QlabError, match="1 value"):
        stats.mean([1, np.nan, 2])


def test_paired_difference_rejects_samples_of_unequal_length():
    with pytest.raises(QlabError, match="differ in length"):
        stats.paired_difference([1, 2], [1])


def test_cross_validated_uses_the_corrected_variance():
    standard_error = FIRST.std(ddof=1) * np.sqrt(1 / 25 + 1 / 4)
    actual = stats.cross_validated(FIRST, folds=5)
    assert (actual.low, actual.high) == pytest.approx(
        scipy.stats.t.interval(0.95, 24, FIRST.mean(), standard_error)
    )


def test_mcnemar_interval_excludes_zero_exactly_when_significant():
    for wins, losses, ties in itertools.product(range(25), range(25), (1, 300)):
        first = [1] * wins + [0] * losses + [1] * ties
        actual = stats.mcnemar(first, [0] * wins + [1] * (losses + ties))
        assert (actual.low > 0 or actual.high < 0) == (actual.p < 0.05), (wins, losses, ties)


def test_measure_intervals_are_clipped_to_the_valid_range():
    candidate_scores, baseline_scores = np.array([1, 1, 0.9]), np.array([0, 0.05, 0.6])
    for measure in (measures.make_run_accuracy(10), measures.make_run_accuracy(10, 3), ROC_AUC):
        actual = (
            measure.estimate_metric(candidate_scores).high,
            measure.estimate_metric(baseline_scores).low,
            measure.gain(candidate_scores, baseline_scores).high,
        )
        assert actual == (1, 0, 1)
