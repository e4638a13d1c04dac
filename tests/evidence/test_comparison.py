import numpy as np
import pandas as pd
import pytest

from qlab import QlabError, claims
from qlab._utils.formatting import format_by_key, format_range
from qlab.evidence import measures, plots, sentences
from qlab.evidence._comparison import NO_CLASS, Comparison, stack_tables
from qlab.stats import Estimate

NOISE = np.tile([0.01, -0.01], 20)


def compare_means(**gains):
    """Return a comparison whose candidate scores 0.5 and has ``gains`` over the baselines."""
    scores = {"model": np.full(40, 0.5)} | {
        name: 0.5 - gain + NOISE for name, gain in gains.items()
    }
    return Comparison(pd.DataFrame(scores), measures.make_mean_measure("score"), "rows")


def compare_errors(candidate_error, baseline_error, **fields):
    scores = pd.DataFrame(
        {"model": candidate_error * (1 + NOISE), "PCA": np.full(40, baseline_error)}
    )
    return Comparison(scores, measures.make_distance_measure("distance"), "rows", **fields)


@pytest.mark.parametrize(
    ("result", "verdict", "best", "expected_text"),
    [
        (
            compare_means(a=0.1, b=0.2),
            "helps",
            "model",
            "The method helps here. In score on 40 rows, model",
        ),
        (compare_means(a=0.1, b=-0.1), "does not help", "b", "does not help here."),
        (
            compare_means(a=0.1, b=-0.1),
            "does not help",
            "b",
            "and loses to b (−0.100, 95 % interval −0.103",
        ),
        (
            compare_means(a=0.1, b=0.001),
            "cannot tell",
            "model",
            "cannot tell whether the method helps.",
        ),
        (compare_means(a=-0.001), "cannot tell", "a", "model cannot be told from a (−0.001"),
        (compare_means(), "cannot tell", "model", "No baseline applies to the 40 rows."),
        (compare_errors(1, 4), "helps", "model", "beats PCA (+50.0 %"),
        (compare_errors(4, 1), "does not help", "PCA", "loses to PCA (−100.0 %"),
        (compare_errors(1, 0), "does not help", "PCA", "cannot improve on the exact fit of PCA."),
        (
            compare_errors(1, 4, held_out=False),
            "cannot tell",
            "model",
            "(+50.0 %). Nothing was held out",
        ),
    ],
)
def test_verdict_best_and_sentence_follow_the_gains(result, verdict, best, expected_text):
    assert (result.verdict, result.best) == (verdict, best)
    assert expected_text in sentences.verdict(result)


@pytest.fixture
def result():
    scores = compare_means(a=0.1, twin=-0.1).scores
    return Comparison(
        scores, measures.make_mean_measure("score"), controls=("twin",), selected_method="a"
    )


def test_verdict_ignores_controls_and_best_is_the_chosen_method(result):
    assert (result.verdict, result.best, len(result.table())) == ("helps", "a", 3)


def test_between_changes_the_candidate(result):
    assert result.between("twin", "model").verdict == "helps"


def test_gain_suggests_a_method_name(result):
    with pytest.raises(QlabError, match="Did you mean 'twin'"):
        result.gain("twim")


def test_verdict_false_positive_rate_is_at_most_five_percent():
    rng = np.random.default_rng(0)
    comparisons = (
        Comparison(pd.DataFrame(rng.random((200, 2)) < 0.7, columns=["a", "b"])) for _ in range(400)
    )
    assert np.mean([comparison.verdict == "helps" for comparison in comparisons]) <= 0.05


def test_from_predictions_matches_hand_computed_metrics():
    labels, predictions = [*"aaab"], {"model": ["a", "a", None, "a"], "guess": [*"aaaa"]}
    result = Comparison.from_predictions(labels, predictions)
    assert result.confusion().to_dict("index") == {
        "a": {"a": 2, "b": 0, NO_CLASS: 1},
        "b": {"a": 1, "b": 0, NO_CLASS: 0},
    }
    np.testing.assert_allclose(result.by_class(), [[2 / 3] * 3, [0] * 3, [1 / 3] * 3])
    table = result.table()
    np.testing.assert_allclose(table[["accuracy", "balanced"]], [[0.5, 1 / 3], [0.75, 0.5]])
    assert table["gain"][1] == -0.25
    assert sentences.format_score(result).startswith("50.0 % (95 % interval 15.0 to 85.0)")
    assert (
        plots.plot_confusion(result.confusion()).axes[0].get_xticklabels()[2].get_text() == NO_CLASS
    )


def test_from_groups_pairs_rows_within_each_group():
    table = pd.DataFrame({"K": [2] * 4 + [3] * 4, "method": [*"abab"] * 2, "score": [*range(8)]})
    results = Comparison.from_groups(table, "K", measures.make_mean_measure("score"))
    assert stack_tables(results, "K")[["K", "score"]].to_numpy().tolist() == [
        [2, 1],
        [2, 2],
        [3, 5],
        [3, 6],
    ]
    (line, *_), _ = plots.intervals(results, {"b − a": ("b", "a")}).axes[0].containers
    assert line.get_xdata().tolist() == [1]


def test_make_mean_measure_treats_counts_as_repeated_cases():
    values, counts = np.array([0.0, 1, 3]), np.array([500, 300, 200])
    actual = measures.make_mean_measure("x", counts).estimate_metric(values)
    expected = measures.make_mean_measure("x").estimate_metric(np.repeat(values, counts))
    assert (actual.value, actual.low, actual.high) == pytest.approx(
        (expected.value, expected.low, expected.high), abs=1e-3
    )


def test_make_run_accuracy_gives_identical_runs_a_nonzero_interval():
    perfect = np.ones(20)
    assert measures.make_run_accuracy(1000).gain(perfect, perfect).high == pytest.approx(0.001)
    cross_validated = measures.make_run_accuracy(24, folds=10).estimate_metric(perfect)
    assert (cross_validated.low, cross_validated.high) == pytest.approx((0.862, 1), abs=0.001)


def test_format_outcomes_by_group_merges_equal_outcomes():
    results = {
        2: compare_means(a=0.1),
        3: compare_means(a=-0.1),
        4: compare_means(a=0.1),
        6: compare_means(a=0),
    }
    assert sentences.format_outcomes_by_group(results, "model", "a", "at K =") == (
        "beats a at K = 2 and 4, loses to it at K = 3, and cannot be told from it at K = 6"
    )
    assert (
        sentences.format_outcomes_by_group({"MED": compare_means(a=0.1)}, "a", "model")
        == "loses to model on MED"
    )


def test_format_claim_verdicts_merges_equal_verdicts():
    reproduced, refuted = (
        claims.Claim("Mine", "It gains", measured=Estimate.from_exact_value(value))
        for value in (1, -1)
    )
    assert (
        sentences.format_claim_verdicts(reproduced)
        == sentences.format_claim_verdicts({2: reproduced, 3: reproduced})
        == "reproduced"
    )
    assert sentences.format_claim_verdicts({2: reproduced, 3: refuted, 4: refuted}, "at K =") == (
        "reproduced at K = 2, and not reproduced at K = 3 and 4"
    )


def test_format_by_key_lists_values_and_keys():
    assert (
        format_by_key(pd.Series({2: 0.07, 3: -0.2}), ".0%", "K") == "7 % and −20 % for K = 2 and 3"
    )


def test_format_range_merges_equal_bounds():
    assert (format_range([3, -1.2]), format_range([3.1, 2.9])) == ("−1 to 3", "3")
