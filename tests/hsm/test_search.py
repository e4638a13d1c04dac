import itertools

import numpy as np
import pytest

from qlab import QlabError, hsm
from qlab.hsm import _optimizer, _projectors, _space, datasets
from qlab.studies.hsm import (
    CHAPTER_SPACE,
    COMPATIBLE,
    FOURTEEN_TABLES,
    simulate_classical_tables,
)

BINARY = dict.fromkeys("ABCD", ("no", "yes"))

TWO_FACTORS = _space.build_space(
    BINARY, _space.build_pattern(BINARY, None, [("A", "B"), ("C", "D")])
)

PAIRS = tuple(itertools.permutations("ABCD", 2))


def test_fit_of_chapter_example_has_66_parameters_and_one_optimum(chapter_fit):
    assert (chapter_fit.n_parameters, chapter_fit.df, chapter_fit.converged) == (66, 22, True)
    assert chapter_fit.starts["agrees"].all()
    assert chapter_fit.g2 == pytest.approx(chapter_fit.tables.compute_g2(chapter_fit.probabilities))
    assert chapter_fit.aic == pytest.approx(chapter_fit.g2 + 132)
    assert chapter_fit.bic == pytest.approx(chapter_fit.g2 + 66 * np.log(7000))
    assert (chapter_fit.residuals()["residual"] ** 2).sum() == pytest.approx(
        chapter_fit.g2, rel=0.05
    )


def test_fit_of_fourteen_tables_has_176_parameters_and_lower_g2_than_true_model():
    tables, point = datasets.simulate_tables(CHAPTER_SPACE, FOURTEEN_TABLES, 1000, 0)
    fit = hsm.fit(tables, COMPATIBLE, 15, starts=2)
    assert fit.n_parameters == 176
    assert fit.g2 < tables.compute_g2(_projectors.compute_probabilities(fit.design, point))


def test_fit_recovers_tensor_factors():
    tables, _ = datasets.simulate_tables(TWO_FACTORS, PAIRS, 2000, 1)
    fit = hsm.fit(tables)
    assert (fit.incompatible, fit.space.dimensions) == ([("A", "B"), ("C", "D")], (2, 2))
    assert "(A | B) ⊗ (C | D)" in str(fit)
    assert not fit.cut_short
    assert hsm.fit(tables, dimension=4).incompatible == fit.incompatible


def test_fit_reports_a_search_that_reached_its_budget():
    tables, _ = datasets.simulate_tables(TWO_FACTORS, PAIRS, 2000, 1)
    truncated_fit = hsm.fit(tables, effort=1e-4)
    assert truncated_fit.cut_short
    assert "cut short" in str(truncated_fit)


def test_fit_selects_by_aic_for_sparse_tables():
    fit = hsm.fit(datasets.simulate_tables(TWO_FACTORS, ("ABCD", "DCBA"), 80, 1)[0], dimension=4)
    assert "too sparse" in str(fit)
    assert fit.aic == pytest.approx(fit.search["aic"].min(), abs=0.01)


def test_fit_keeps_all_variables_compatible_for_classical_data():
    tables = simulate_classical_tables(datasets.simulate_tables(TWO_FACTORS, PAIRS, 500, 0)[0], 0)
    fit = hsm.fit(tables)
    assert (fit.incompatible, fit.name) == ([], "classical (all variables compatible)")
    assert "HSM" not in str(fit)
    optimized = _optimizer.run_multistart(fit.design, tables, _optimizer.SCREENING_BUDGET, 0)[0]
    assert fit.g2 == pytest.approx(optimized.g2, abs=0.01)
    assert fit.g2 == pytest.approx(tables.compute_g2(fit.probabilities))
    assert fit.n_parameters == _projectors.compute_rank(fit.design, optimized.point)


def test_fit_increases_dimension_until_adequate_or_no_longer_improving():
    assert hsm.fit(hsm.load("clinton-gore")).dimension == 4
    inadequate_fit = hsm.fit(hsm.load("rose-jackson"))
    assert (inadequate_fit.dimension, inadequate_fit.is_adequate) == (4, False)
    assert "none passes" in str(inadequate_fit)


def test_fit_applies_an_uneven_spread():
    fit = hsm.fit(hsm.load(), [], 5, spread={"Clinton": [1, 4]})
    ranks = [np.trace(fit.projector(name, "no")).real for name in ("Clinton", "Gore")]
    assert ranks == pytest.approx([1, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compatible": COMPATIBLE, "dimension": 14}, "at least 15.*minimum.*not 14"),
        ({"compatible": COMPATIBLE, "dimension": 65}, "limit of 64"),
        ({"dimension": 10**9}, "1,024"),
        ({"dimension": 4}, "at least 5"),
        ({"compatible": [("A", "B"), ("B", "C")]}, "cannot be built.*'B' and 'C'"),
        ({"compatible": [("A", "E")]}, "Unknown variable 'E'"),
        ({"compatible": ["A", "D"]}, "groups of variables"),
        ({"compatible": [], "incompatible": []}, "not both"),
        ({"incompatible": [("A", "B"), ("C", "D")], "dimension": 17}, "cannot be split"),
        ({"compatible": [], "dimension": 6, "spread": {"B": [1, 1]}}, "sum to"),
        ({"starts": 0}, "starts"),
        ({"effort": 0}, "effort"),
    ],
)
def test_fit_rejects_invalid_options(chapter_fit, options, message):
    with pytest.raises(QlabError, match=message):
        hsm.fit(chapter_fit.tables, **options)
