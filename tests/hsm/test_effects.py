import numpy as np
import pytest

from qlab import QlabError, hsm
from tests.hsm.simulation import simulate_survey, tabulate_survey


def test_shifts_are_signed_differences_of_proportions():
    table = hsm.shifts(hsm.load("clinton-gore")).set_index("question")
    assert table.loc["Gore", ["answer", "after"]].tolist() == ["yes", "Clinton"]
    assert table.loc["Gore", "points"] == pytest.approx(100 * (298 / 447 - 329 / 432))
    proportions, totals = np.array([299 / 449, 330 / 434]), np.array([449, 434])
    error = np.sqrt(np.sum(proportions * (1 - proportions) / totals))
    assert np.ptp(table.loc["Gore", ["low", "high"]]) == pytest.approx(2 * 196 * error, rel=1e-3)


def test_shifts_merges_confounded_questions():
    responses = simulate_survey(0, ("ABC", "CBA"), levels=3)
    tables = tabulate_survey(responses, 3)
    assert hsm.shifts(tables).query("question == 'A'")["after"].tolist() == ["B, C"] * 3
    first, last = (responses["A"] > 0).groupby(responses["order"]).mean()
    assert hsm.contrast(tables, "A", ["1", "2"], "C").value == pytest.approx(100 * (last - first))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("D", "1", "A"), "variable 'D'"),
        (("B", "7", "A"), "level of B"),
        (("B", ["0", "1"], "A"), "some answers"),
        (("B", "1", []), "an earlier question"),
        (("C", "1", "A"), "always asked after"),
        (("A", "1", "C"), "never asked after"),
    ],
)
def test_contrast_rejects_invalid_arguments(arguments, message):
    with pytest.raises(QlabError, match=message):
        hsm.contrast(tabulate_survey(simulate_survey(0, ("ABC", "BAC"))), *arguments)
