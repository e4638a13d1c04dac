import numpy as np
import pytest

from qlab import stats
from qlab.studies import hsm as paper

# G² of the order effect, of dimension 2 and of dimension 4, from a separate implementation.
REFERENCE_G2 = [
    (10.16, 71.15, 0.012),
    (4.44, 122.45, 0.008),
    (73.00, 61.63, 0.551),
    (67.22, 151.30, 28.572),
    (28.73, 12.05, 1.484),
    (1.67, 15.03, 0.694),
]


def test_compute_rotation_probabilities_matches_the_closed_form():
    table = paper.compute_rotation_probabilities(65)
    angle, state = np.radians(table["rotation"].to_numpy()), np.radians(65)
    assert table["yes_ab"].to_numpy() == pytest.approx((np.cos(state) * np.cos(angle)) ** 2)
    assert table["yes_ba"].to_numpy() == pytest.approx((np.cos(state - angle) * np.cos(angle)) ** 2)
    assert table["agree_ab"].to_numpy() == pytest.approx(table["agree_ba"])


def test_notebook_matches_the_reference_values(notebook):
    run = notebook("hsm")
    g2 = run.polls.pivot_table("g2", "poll", "method", sort=False)
    actual = g2[["one joint distribution", "HSM, dimension 2", "HSM, dimension 4"]].to_numpy()
    assert actual == pytest.approx(np.array(REFERENCE_G2), abs=0.01)
    sums = run.tests.loc[["QQ equality", "order effect"], "statistic"]
    assert sums.tolist() == pytest.approx([68.60, 597.3], abs=0.05)
    for p in (run.hsm_replicates["p"], run.classical_replicates["joint_p"]):
        assert stats.proportion(p < 0.05).low < 0.05 < stats.proportion(p < 0.05).high
    assert np.mean(run.hsm_replicates["joint_p"] < 0.05) > 0.95
    assert "no evidence of incompatibility" in " ".join(run.findings)
    bell = run.experiments.iloc[:4]
    assert bell["S"].tolist() == pytest.approx([2.4225, 2.7276, 2.00009, 2.00003], abs=5e-5)
    assert bell["hsm_g2"].tolist() == pytest.approx([2.206, 80.355, 11.343, 4.385], abs=0.01)
    assert bell["joint_g2"].tolist() == pytest.approx([6.149, 734.804, 68.501, 308.592], abs=0.01)
    assert run.experiments["excess"].iloc[4:].tolist() == pytest.approx([0.452, 0.276], abs=5e-4)
