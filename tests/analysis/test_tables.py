import numpy as np
import pytest

from qlab import QlabError, analyze_tables, hsm
from tests.hsm.simulation import simulate_survey


def fit_uniform(tables):
    return 1 / np.repeat(tables.cells_per_table, tables.cells_per_table), 0


def test_analyze_tables_reports_weights_and_a_planned_contrast():
    responses = simulate_survey(1, ("AB", "BA"), process="fatigue", weighted=True)
    analysis = analyze_tables(responses, refits=19, question="B", answers=["0"], after=["A"])
    tables = analysis.model.tables
    shift = hsm.contrast(tables, "B", "0", "A").value
    assert tables.respondents == 1000
    assert f"(effective size {tables.counts.sum():.0f})" in str(analysis.sections["data"])
    assert f"answering “0” changes by {shift:+.1f} points" in " ".join(analysis.findings)
    assert "power" not in analysis.tables


def test_analyze_tables_applies_the_fitted_probabilities_to_new_counts():
    poll = hsm.load("white-black")
    analysis = analyze_tables(poll, refits=19)
    actual = analysis.apply_to(poll.to_frame().assign(count=7))
    assert actual["count"].tolist() == [7] * 8
    np.testing.assert_allclose(actual["probability"], analysis.model.probabilities)
    with pytest.raises(QlabError, match="Unknown level of White 'maybe'"):
        analysis.apply_to(poll.to_frame().replace({"yes": "maybe"}))


@pytest.mark.parametrize("role", ["candidate", "baselines"])
def test_analyze_tables_scores_a_function_that_returns_a_plain_tuple(role):
    model = fit_uniform if role == "candidate" else {"fit_uniform": fit_uniform}
    analysis = analyze_tables(hsm.load("white-black"), refits=19, **{role: model})
    comparison = analysis.comparison
    assert comparison.score("fit_uniform").value == pytest.approx(np.log(1 / 4))
    assert set(hsm.baselines.MODELS) <= set(comparison.methods)
    assert (analysis.summary == "Fit_uniform does not help here.") == (role == "candidate")
