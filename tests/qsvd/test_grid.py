import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD

from qlab import QlabError, qsvd
from qlab.qsvd.grid import draw_random_matrices


@pytest.fixture(scope="module")
def grid():
    return qsvd.improvement_grid(jobs=1)


def test_improvement_grid_matches_converged_reference_values(grid):
    means = 100 * grid.groupby("K")[["R1", "R2", "certified"]].mean()
    assert len(grid) == 3 * 64 * 100
    np.testing.assert_allclose(means["R1"], [6.2, 20.5, 38.4], atol=1)
    np.testing.assert_allclose(means["R2"], [7.2, 22.7, 40.2], atol=1)
    np.testing.assert_allclose(means["certified"], [100, 94, 79], atol=1.5)
    assert (grid["d_complex"] <= grid["d_real"] + 1e-6).all()


def test_improvement_grid_row_matches_the_estimator(grid):
    matrix = draw_random_matrices(3, 7, 9, 5)[4]
    row = grid.query("K == 3 and M == 7 and N == 9 and matrix == 4").iloc[0]
    svd = TruncatedSVD(3, algorithm="arpack").fit(matrix)
    d_svd = np.linalg.norm(matrix - svd.inverse_transform(svd.transform(matrix)))
    d_real, d_complex = (
        qsvd.QuantumSVD(3, field=field).fit(matrix).error_ for field in ("real", "complex")
    )
    assert row["R1"] == pytest.approx((d_real - d_complex) / d_real)
    assert row["R2"] == pytest.approx((d_svd - d_complex) / d_svd)


@pytest.mark.parametrize(("name", "expected"), [("exponential", 23.7), ("lognormal", 25.3)])
def test_improvement_grid_r2_depends_on_the_distribution(name, expected):
    actual = qsvd.improvement_grid(matrices=30, distribution=name, jobs=1)
    assert 100 * actual["R2"].mean() == pytest.approx(expected, abs=1)


def test_improvement_grid_rejects_a_distribution_with_negative_entries():
    with pytest.raises(QlabError, match="finite entries ≥ 0"):
        qsvd.improvement_grid(distribution=lambda rng, shape: rng.normal(size=shape))
