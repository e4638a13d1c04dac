from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse

from qlab._utils import svd
from qlab._utils.threads import ThreadPool


@pytest.mark.parametrize("shape", [(60, 25), (25, 60)])
@pytest.mark.parametrize("is_centered", [False, True])
@pytest.mark.parametrize("max_gram_size", [0, 100])
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_compute_right_singular_vectors_matches_lapack(
    shape, is_centered, max_gram_size, convert, monkeypatch
):
    monkeypatch.setattr(svd, "MAX_GRAM_SIZE", max_gram_size)
    matrix = np.random.default_rng(0).poisson(0.5, shape).astype(float)
    center = matrix.mean(axis=0) * is_centered
    expected = svd.fix_signs(np.linalg.svd(matrix - center).Vh[:4])
    np.testing.assert_allclose(
        svd.compute_right_singular_vectors(convert(matrix), 4, center), expected, atol=1e-6
    )


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
@pytest.mark.parametrize("max_gram_size", [0, 100])
def test_compute_right_singular_vectors_is_orthonormal_beyond_the_rank(
    shape, max_gram_size, monkeypatch
):
    monkeypatch.setattr(svd, "MAX_GRAM_SIZE", max_gram_size)
    vectors = svd.compute_right_singular_vectors(np.ones(shape), 4)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(4), atol=1e-10)
    np.testing.assert_allclose(vectors[0], shape[1] ** -0.5)


def test_fix_signs_is_insensitive_to_rounding():
    nearly_tied = np.array([[0.5, -0.5 - 1e-12], [-0.5 - 1e-12, 0.5], [0.1, -0.9]])
    assert np.sign(svd.fix_signs(nearly_tied)[:, 0]).tolist() == [1, 1, -1]


@pytest.mark.parametrize("shape", [(900, 600), (600, 900)])
def test_compute_right_singular_vectors_is_identical_for_any_thread_count(shape, monkeypatch):
    matrix, results = sparse.random_array(shape, density=0.02, format="csr", rng=0), []
    for thread_count in (1, 2, 5):
        with ThreadPoolExecutor(thread_count) as pool:
            context = nullcontext(ThreadPool(thread_count, pool.map))
            monkeypatch.setattr(
                svd, "open_thread_pool", lambda _max_threads, context=context: context
            )
            results.append(svd.compute_right_singular_vectors(matrix, 10, tolerance=1e-3))
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)
