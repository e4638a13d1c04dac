from dataclasses import replace

import numpy as np
import pytest

from qlab import hsm
from qlab.hsm import _comparison, _findings
from tests.hsm.simulation import simulate_survey, tabulate_survey


def make_conclusion(tables, fit=None, **options):
    fit = fit or hsm.fit(tables)
    comparison = _comparison.cross_validate_models(tables, [fit], **options)
    if comparison.baselines:
        decisive_comparison = comparison.between(
            comparison.candidate, _comparison.find_decisive_baseline(comparison)
        )
        assert decisive_comparison.verdict == comparison.verdict
    return _findings.format_conclusion(hsm.diagnose(tables), fit.bootstrap(19), comparison)


@pytest.mark.parametrize(
    ("name", "phrases", "absent"),
    [
        ("gingrich-dole", ["finds no effect", "no reason to prefer"], "fits"),
        ("white-black", ["rejects one", "dimension 4” fits", "cannot tell whether"], "QQ"),
        ("rose-jackson", ["QQ equality fails", "does not help", "loses to"], "fits"),
        ("bell-delft", ["strongest part is CHSH", "(A1 | A2) ⊗ (B1 | B2)"], "contextual"),
        ("snow-queen-all", ["are contextual"], "no effect"),
    ],
)
def test_format_conclusion_matches_the_test_results(name, phrases, absent):
    text = make_conclusion(tables := hsm.load(name), hsm.fit(tables, effort=0.05))
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert absent not in text


def test_format_conclusion_adds_a_caveat_when_hsm_helps():
    text = make_conclusion(hsm.fit(hsm.load("white-black")).simulate(20_000))
    assert "HSM helps here" in text
    assert "does not show that the answers arise in a quantum way" in text


def test_format_conclusion_omits_qq_test_unless_overall_test_is_significant():
    tables = hsm.load().with_counts([135, 115, 115, 135, 117, 133, 133, 117])
    diagnostics = hsm.diagnose(tables).set_index("test")
    assert diagnostics.loc["QQ equality", "p"] < 0.05 < diagnostics.loc["overall", "p"]
    assert not diagnostics["significant"].any()
    assert "QQ" not in make_conclusion(tables)


def test_format_conclusion_describes_classical_poor_saturated_and_untestable_fits():
    tables = hsm.load("white-black")
    assert "is classical" in make_conclusion(tables, hsm.fit(tables, [("White", "Black")]))
    small_fit = hsm.fit(tables, [], 2)
    assert "does not fit" in make_conclusion(tables, small_fit)
    assert "help" not in make_conclusion(
        tables, small_fit, baselines=dict.fromkeys(hsm.baselines.MODELS)
    )
    assert "shows nothing" in make_conclusion(tables, replace(small_fit, n_parameters=6))
    assert "cannot tell an HSM model" in make_conclusion(
        tabulate_survey(simulate_survey(0, ("AB",)))
    )


def test_format_conclusion_uses_bootstrap_and_omits_bic_for_sparse_tables():
    sparse_tables = hsm.load().with_counts(np.array([12, 0, 0, 1, 1, 0, 0, 12]))
    text = make_conclusion(sparse_tables, hsm.fit(sparse_tables, [], 2))
    assert "by bootstrap" in text
    assert "BIC" not in text
