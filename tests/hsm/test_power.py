import pytest

from qlab import QlabError, hsm


def test_estimate_power_grows_with_the_sample():
    analysis = hsm.estimate_power(["A>B", "B>A"], plan_sizes=[40, 4000], plan_runs=8)
    small, large = analysis.tables["power"].query("aim == 'finds the effect'")["power"]
    assert small < 0.5 < 0.9 < large
    assert analysis.metrics == {"respondents: finds the effect": 4000}
    assert "a true shift of 10 points" in analysis.summary
    assert "4,000 respondents to find the effect" in analysis.summary
    assert "more than 4,000 respondents for HSM" in analysis.summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"orders": ["A>B"]}, "two orders"), ({"plan_shift": 99}, "No random model")],
)
def test_estimate_power_rejects_an_impossible_plan(arguments, message):
    with pytest.raises(QlabError, match=message):
        hsm.estimate_power(**arguments)
