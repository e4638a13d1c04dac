import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlab import QlabError, wave
from qlab.studies import cosines, optimization
from qlab.wave import _centroids


def compute_reference_density(A, r, k):
    j, n = np.triu_indices(len(A), 1)
    cross = A[j] * A[n] / (r[j] * r[n]) * np.cos(k[j] * r[j] - k[n] * r[n])
    return math.fsum((A / r) ** 2) + 2 * math.fsum(cross)


@given(st.integers(1, 1000), st.integers(0, 1000))
def test_density_equals_the_papers_sum_over_pairs(unit_count, seed):
    waves = optimization.sample_waves(unit_count, seed)
    expected = compute_reference_density(*waves)
    assert wave.density(*waves) == pytest.approx(expected, rel=1e-12, abs=1e-12)


def test_density_matches_closed_forms():
    assert wave.density([1, 1], [1, 1], [0, np.pi]) == pytest.approx(0)
    assert wave.density([1, 1], [1, 1], [0, np.pi], interference=False) == 2
    assert wave.density([3], [2], [5], decay=2) == pytest.approx(9 / 2**3)
    assert wave.density([1, 7], [2, np.inf], [1, 1]) == pytest.approx(1 / 4)
    assert wave.density([], [], []) == 0
    np.testing.assert_allclose(wave.density([1, 1], [[1, 1], [2, 2]], 0), [4, 1])


@pytest.mark.parametrize(
    "waves", [([1, 1], [1, 1, 1], [1]), ([1], [-1], [1]), ([1], [0], [1]), ([np.nan], [1], [1])]
)
def test_density_rejects_invalid_waves(waves):
    with pytest.raises(QlabError):
        wave.density(*waves)


def test_compute_centroid_distances_matches_equation_7():
    vectors = np.random.default_rng(0).random((6, 20), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = np.array([0, 1, 2, 5, 2, 4])
    actual = _centroids.compute_centroid_distances(vectors, rows, np.array([0, 3, 4, 6]))
    texts = [vectors[text_rows] for text_rows in np.split(rows, [3, 4])]
    expected = np.concatenate([np.mean(1 / (text @ text.T), axis=1) for text in texts])
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_pairwise_loops_match_the_reference_density():
    waves = optimization.sample_waves(60)
    pairs, expected = optimization.as_wave_pairs(*waves), compute_reference_density(*waves)
    assert cosines.compute_pairwise_density(pairs) == pytest.approx(expected, rel=1e-12)
    table_density = cosines.compute_pairwise_density(pairs, cosines.compute_optimized_cosine)
    assert cosines.compute_parallel_density(pairs, 2) == pytest.approx(table_density, rel=1e-12)
    assert (
        abs(table_density - expected) < math.tau / 1000 * sum(modulus for modulus, _ in pairs) ** 2
    )
    assert [cosines.compute_optimized_cosine(n * math.pi / 2) for n in (0, 1, -2, 4)] == [
        1,
        0,
        -1,
        1,
    ]
