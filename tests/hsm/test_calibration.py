import numpy as np
import pytest
from scipy import stats

from qlab import hsm
from qlab.hsm import _comparison, baselines
from tests.hsm.simulation import (
    NULL_DESIGNS,
    PROCESSES,
    estimate_false_positive_rate,
    is_hsm_best,
    simulate_survey,
    tabulate_survey,
)


@pytest.mark.parametrize(
    ("design", "survey_count"),
    [("two binary questions", 200), ("informative weights", 300), ("two five-point scales", 100)],
)
def test_overall_test_has_nominal_false_positive_rate(design, survey_count):
    actual = estimate_false_positive_rate(NULL_DESIGNS[design], survey_count)
    assert actual.low < 0.05 < actual.high


@pytest.mark.parametrize("process", PROCESSES)
def test_verdict_does_not_favor_hsm_on_classical_order_effects(process):
    assert not is_hsm_best(process, 0, effort=0.03)


def test_verdict_favors_hsm_on_hsm_data():
    assert is_hsm_best("HSM 2", 0, effort=0.03)


def test_weighted_margin_test_and_contrast_match_design_based_wald_test():
    responses = simulate_survey(3, ("AB", "BA"), 20_000, weighted=True)
    proportions, variances = [], []
    for _, rows in responses.groupby("order"):
        weights = rows["weight"] / rows["weight"].sum()
        proportions.append(weights @ rows["A"])
        variances.append(np.sum((weights * (rows["A"] - proportions[-1])) ** 2))
    standard_error = np.sqrt(sum(variances))
    tables = hsm.read_tables(responses)
    row = hsm.diagnose(tables).query("test == 'marginal invariance'").iloc[0]
    assert row["p"] == pytest.approx(
        2 * stats.norm.sf(abs(np.diff(proportions)) / standard_error), abs=0.005
    )
    actual = hsm.contrast(tables, "A", "1", "B")
    assert actual.value == pytest.approx(100 * (proportions[1] - proportions[0]))
    assert actual.high - actual.low == pytest.approx(2 * 196 * standard_error, rel=0.01)


def test_sample_counts_has_the_variance_of_a_weighted_survey():
    responses, rng = simulate_survey(0, ("AB", "BA"), 4000, weighted=True), np.random.default_rng(0)
    tables = tabulate_survey(responses)
    proportions = tables.normalize_per_table(tables.counts)
    sampled_proportions = [
        tables.normalize_per_table(tables.sample_counts(proportions, rng).counts)[3]
        for _ in range(2000)
    ]
    responses = responses.query("order == 'A>B'")
    weights, is_both_yes = (
        responses["weight"] / responses["weight"].sum(),
        responses["A"] * responses["B"],
    )
    assert np.std(sampled_proportions) == pytest.approx(
        np.linalg.norm(weights * (is_both_yes - proportions[3])), rel=0.05
    )


def test_cross_validated_score_has_the_variance_of_a_weighted_mean():
    tables = tabulate_survey(simulate_survey(0, ("AB", "BA"), 4000, weighted=True))
    proportions = tables.normalize_per_table(tables.counts)
    comparison = _comparison.cross_validate_models(
        tables,
        [hsm.fit(tables)],
        baselines=dict.fromkeys(baselines.MODELS) | {"joint": baselines.fit_joint},
    )
    log_proportions, mean = (
        np.log(proportions),
        tables.counts @ np.log(proportions) / tables.counts.sum(),
    )
    standard_error = (
        np.sqrt(tables.counts * tables.weights @ (log_proportions - mean) ** 2)
        / tables.counts.sum()
    )
    score = comparison.score("joint")
    assert score.value == pytest.approx(mean, abs=0.005)
    assert score.high - score.value == pytest.approx(1.96 * standard_error, rel=0.03)
