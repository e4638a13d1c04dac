import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlab import QlabError, hsm
from qlab.hsm import _design, _optimizer, _projectors, _space, datasets
from qlab.studies.hsm import (
    CHAPTER_SPACE,
    COMPATIBLE,
)


@st.composite
def draw_small_model(draw):
    levels = {name: tuple("xyz"[: draw(st.integers(2, 3))]) for name in "ABCD"}
    pairs = st.sampled_from([frozenset(pair) for pair in itertools.combinations("ABCD", 2)])
    pattern = _space.build_covering_pattern(levels, draw(st.sets(pairs)))
    dimensions = [
        dimension + draw(st.integers(0, 1))
        for dimension in _space.build_minimal_space(levels, pattern).dimensions
    ]
    order = st.tuples(st.permutations("ABCD"), st.integers(1, 4)).map(
        lambda pair: tuple(pair[0][: pair[1]])
    )
    orders = draw(st.lists(order, min_size=1, max_size=4, unique=True))
    space = _space.build_space(levels, pattern, dimensions)
    tables, point = datasets.simulate_tables(space, tuple(orders), 100, draw(st.integers(0, 99)))
    return hsm.Fit(tables, space, 0, (_optimizer.OptimizationResult(point, 0, 0, True),))


@given(draw_small_model())
def test_probabilities_equal_products_of_the_full_projectors(model):
    levels, expected = model.tables.levels, []
    matrices = {name: [model.projector(name, level) for level in levels[name]] for name in levels}
    for order in model.tables.orders:
        for sequence in itertools.product(*(matrices[name] for name in order)):
            expected.append(np.linalg.norm(np.linalg.multi_dot([*sequence[::-1], model.state])))
    assert model.probabilities == pytest.approx(np.square(expected))
    for first, second in itertools.combinations(levels, 2):
        first_projector, second_projector = matrices[first][0], matrices[second][0]
        assert np.allclose(
            first_projector @ second_projector, second_projector @ first_projector
        ) == ((first, second) not in model.incompatible)
        overlap = np.trace(first_projector @ second_projector).real / np.trace(first_projector).real
        assert model.transitions(first, second)["overlap"][0] == pytest.approx(overlap)


@given(draw_small_model())
def test_compute_jacobian_matches_finite_differences(model):
    design, point, rng = model.design, model.optimization_results[0].point, np.random.default_rng(0)
    step, weights = rng.normal(size=design.step_length), rng.normal(size=len(design.leaves))
    forward, backward = (
        _projectors.compute_probabilities(
            design, _optimizer.apply_step(design, point, step, length)
        )
        for length in (1e-6, -1e-6)
    )
    _, jacobian = _projectors.compute_jacobian(design, point)
    assert jacobian @ step == pytest.approx((forward - backward) / 2e-6, abs=1e-7)
    summed_gradient = np.zeros((1, design.step_length))
    _projectors.backpropagate_gradient(
        design, *_projectors.propagate_state(design, point)[1:], weights, summed_gradient
    )
    assert summed_gradient[0] == pytest.approx(weights @ jacobian)


def test_projector_is_idempotent(chapter_fit):
    projector = chapter_fit.projector("B", "1")
    assert projector @ projector == pytest.approx(projector)


def test_fit_can_be_pickled(chapter_fit):
    assert pickle.loads(pickle.dumps(chapter_fit)).g2 == chapter_fit.g2


def test_predict_agrees_between_fits_only_where_identified(chapter_fit):
    other_fit = hsm.fit(chapter_fit.tables, COMPATIBLE, 15, seed=5)
    for order, is_identified in (("A>B", True), ("D>A", True), ("B>A", False)):
        first_prediction, second_prediction = chapter_fit.predict(order), other_fit.predict(order)
        assert list(first_prediction) == [*order.split(">"), "probability", "identified"]
        assert (first_prediction["identified"] == is_identified).all()
        assert (
            np.allclose(
                first_prediction["probability"], second_prediction["probability"], atol=1e-3
            )
            == is_identified
        )


def test_predict_conditions_by_the_ratio_of_sequence_probabilities(chapter_fit):
    joint_probabilities = chapter_fit.predict(["A", "B", "C"]).query("A == '2' and B == '1'")[
        "probability"
    ]
    conditional = chapter_fit.predict(["C"], given={"A": "2", "B": "1"})
    assert conditional["probability"].to_numpy() == pytest.approx(
        joint_probabilities / joint_probabilities.sum()
    )
    assert conditional["identified"].all()
    transition_probabilities = (
        chapter_fit.transitions("A", "B").query("A == '3'")["probability"].to_numpy()
    )
    assert transition_probabilities == pytest.approx(
        chapter_fit.predict("B", {"A": "3"})["probability"]
    )


def test_bootstrap_matches_chi_squared_and_binomial_distributions(chapter_fit):
    bootstrap = chapter_fit.bootstrap(200)
    assert bootstrap.g2.mean() == pytest.approx(22, abs=1.5)
    assert bootstrap.p == pytest.approx(chapter_fit.p, abs=0.1)
    assert bootstrap.intervals("B>A")["low"].isna().all()
    # D is asked first or after the compatible A in one table only, so its error is binomial.
    row = bootstrap.intervals("D").iloc[0]
    error = np.sqrt(row["probability"] * (1 - row["probability"]) / 1000)
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * error, rel=0.25)


def test_simulate_is_reproducible_and_has_the_requested_totals(chapter_fit):
    sample = chapter_fit.simulate(10**7, seed=1)
    assert set(sample.totals) == {10**7}
    assert sample.counts / 10**7 == pytest.approx(chapter_fit.probabilities, abs=1e-3)
    assert (sample.counts == chapter_fit.simulate(10**7, seed=1).counts).all()


def test_apply_step_preserves_unitarity_for_a_large_step():
    design, rng = _design.build_design(CHAPTER_SPACE, [("B",)]), np.random.default_rng(0)
    step = rng.normal(size=design.step_length)
    point = _optimizer.apply_step(design, _design.sample_point(design, rng), step, 100.0)
    unitary = point[15:].reshape(15, 15)
    assert unitary @ unitary.conj().T == pytest.approx(np.eye(15), abs=1e-9)


@pytest.mark.parametrize(
    ("order", "given", "message"),
    [("A>E", None, "'E'"), ("A>A", None, "once each"), ("B", {"A": "7"}, "level of A '7'")],
)
def test_predict_rejects_invalid_order_or_conditions(chapter_fit, order, given, message):
    with pytest.raises(QlabError, match=message):
        chapter_fit.predict(order, given)
