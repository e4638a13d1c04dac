import itertools

import numpy as np
import pytest

from qlab import hsm
from qlab.hsm import _order_terms, baselines
from tests.hsm.simulation import make_binary_tables, simulate_survey, tabulate_survey

LEVELS = {"A": ("no", "yes"), "B": ("no", "unsure", "yes"), "C": ("no", "yes")}
ORDERS = (("A", "B", "C"), ("C", "B", "A"), ("B", "A", "C"), ("C", "A"))
OPINIONS = dict(
    zip(
        itertools.product(*LEVELS.values()),
        np.random.default_rng(0).dirichlet(np.full(12, 3)),
        strict=True,
    )
)


def make_expected_tables(compute_probability):
    """Return exact tables from the probability of each answer sequence given the opinions."""
    counts = []
    for order in ORDERS:
        table = [
            sum(
                proportion
                * compute_probability(order, answers, dict(zip(LEVELS, opinions, strict=True)))
                for opinions, proportion in OPINIONS.items()
            )
            for answers in itertools.product(*(LEVELS[name] for name in order))
        ]
        counts += [10_000 * mass / sum(table) for mass in table]
    return hsm.Tables(LEVELS, ORDERS, np.array(counts))


def compute_repetition_probability(order, answers, opinions):
    probability = float(answers[0] == opinions[order[0]])
    for name, previous_answer, answer in zip(order[1:], answers, answers[1:], strict=False):
        repeat_probability = 0.3 * (previous_answer in LEVELS[name])
        probability *= repeat_probability * (answer == previous_answer) + (
            1 - repeat_probability
        ) * (answer == opinions[name])
    return probability


def compute_contrast_weight(order, answers, opinions):
    agreements = sum(first == second for first, second in itertools.pairwise(answers))
    drift = 0.2 * order.index("A") * (opinions["A"] == "yes")
    return (answers == tuple(map(opinions.get, order))) * np.exp(drift - 0.5 * agreements)


@pytest.mark.parametrize(
    ("process", "model", "other_model", "extra_parameter_count"),
    [
        (
            compute_repetition_probability,
            baselines.fit_repeated_answers,
            baselines.fit_carry_over,
            1,
        ),
        (compute_contrast_weight, baselines.fit_carry_over, baselines.fit_repeated_answers, 5),
    ],
)
def test_baseline_fits_its_generating_process_exactly(
    process, model, other_model, extra_parameter_count
):
    tables = make_expected_tables(process)
    fitted, parameter_count = model(tables)
    assert (tables.compute_g2(fitted), parameter_count) == (
        pytest.approx(0, abs=0.01),
        11 + extra_parameter_count,
    )
    joint = tables.compute_g2(baselines.fit_joint(tables).probabilities)
    assert 10 < tables.compute_g2(other_model(tables).probabilities) <= joint + 0.01


def test_baseline_parameter_count_excludes_redundant_terms():
    poll = hsm.load("white-black")
    assert baselines.fit_carry_over(poll).n_parameters == 5
    fitted = baselines.fit_order_logit(poll).probabilities
    assert baselines.fit_carry_over(poll).probabilities == pytest.approx(fitted, abs=1e-4)
    single_order_tables = tabulate_survey(simulate_survey(0, ("ABC",)))
    assert baselines.fit_carry_over(single_order_tables).n_parameters == 7
    assert baselines.fit_repeated_answers(single_order_tables).n_parameters == 7


@pytest.mark.parametrize("name", baselines.MODELS)
def test_design_cache_distinguishes_level_labels(name):
    counts = np.random.default_rng(0).integers(20, 200, 8).astype(float)
    orders, model = (("A", "B"), ("B", "A")), baselines.MODELS[name]
    original = hsm.Tables({"A": ("no", "yes"), "B": ("no", "yes")}, orders, counts)
    swap = [1, 0, 3, 2, 6, 7, 4, 5]
    swapped = hsm.Tables({"A": ("no", "yes"), "B": ("yes", "no")}, orders, counts[swap])
    assert model(swapped)[0] == pytest.approx(model(original)[0][swap], abs=1e-6)


@pytest.mark.parametrize("name", baselines.MODELS)
def test_baseline_fit_is_the_same_for_sparse_and_dense_matrices(name, monkeypatch):
    tables = make_expected_tables(compute_repetition_probability)
    dense = baselines.MODELS[name](tables)
    monkeypatch.setattr(_order_terms, "MAX_DENSE_ENTRIES", 0)
    # Renamed variables bypass the per-design cache.
    levels = {variable.lower(): labels for variable, labels in LEVELS.items()}
    orders = tuple(tuple(map(str.lower, order)) for order in ORDERS)
    actual = baselines.MODELS[name](hsm.Tables(levels, orders, tables.counts))
    assert actual.probabilities == pytest.approx(dense.probabilities, abs=1e-6)
    assert actual.n_parameters == dense.n_parameters


def test_fit_joint_matches_expectation_maximization(chapter_tables):
    fitted, parameter_count = baselines.fit_joint(chapter_tables)
    margins, weights = baselines.build_marginal_map(chapter_tables).toarray(), np.full(120, 1 / 120)
    for _ in range(5000):
        weights *= (
            chapter_tables.counts / (margins @ weights) @ margins / chapter_tables.counts.sum()
        )
    assert chapter_tables.compute_g2(fitted) == pytest.approx(
        chapter_tables.compute_g2(margins @ weights), abs=0.01
    )
    assert parameter_count == np.linalg.matrix_rank(margins) - 1 == 51


def test_fit_bayes_net_recovers_a_markov_chain():
    link = np.array([[0.8, 0.2], [0.3, 0.7]])
    chain = 5000 * np.einsum("a,ab,bc->abc", [0.4, 0.6], link, link)
    tables = make_binary_tables(["AB", "BC", "AC"], [chain.sum(axis) for axis in (2, 0, 1)])
    fitted, parameter_count = baselines.fit_bayes_net(tables)
    assert (tables.compute_g2(fitted), parameter_count) == (pytest.approx(0, abs=0.01), 5)


def test_fit_order_logit_preserves_margins_with_a_common_odds_ratio():
    tables = hsm.load("white-black")
    fitted, parameter_count = baselines.fit_order_logit(tables)
    fitted = (fitted * tables.totals).reshape(2, 2, 2)
    for axis in (1, 2):
        assert fitted.sum(axis) == pytest.approx(tables.counts.reshape(2, 2, 2).sum(axis), abs=0.01)
    first, second = (
        counts[0, 0] * counts[1, 1] / (counts[0, 1] * counts[1, 0]) for counts in fitted
    )
    assert (first, parameter_count) == (pytest.approx(second), 5)
