import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from qlab._utils.threads import ThreadPool
from qlab.qgcn._kernels import blocked_csr, dropout, operations
from qlab.qgcn._kernels.operations import CsrMatrix


@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from([8, 16, 24, 64, 128]),
    st.integers(0, 99),
)
def test_csr_matrix_products_match_scipy(row_count, column_count, dense_width, seed):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array((row_count, column_count), density=0.2, format="csr", rng=rng)
    right_operand, left_operand = (
        rng.standard_normal((length, dense_width), np.float32)
        for length in (column_count, row_count)
    )
    csr_matrix = CsrMatrix.from_csr(matrix)
    assert np.allclose(csr_matrix.matmul(right_operand), matrix @ right_operand, atol=1e-5)
    assert np.allclose(
        csr_matrix.matmul(right_operand, addend=left_operand),
        matrix @ right_operand + left_operand,
        atol=1e-5,
    )
    actual = right_operand.copy()
    csr_matrix.add_transposed_matmul(left_operand, actual)
    assert np.allclose(actual, matrix.T @ left_operand + right_operand, atol=1e-5)


@given(st.integers(1, 20), st.integers(1, 300), st.floats(0, 1), st.integers(0, 99))
def test_dropout_csr_matrix_products_match_scipy(row_count, column_count, density, seed):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array((row_count, column_count), density=density, format="csr", rng=rng)
    right_operand, left_operand = (
        rng.standard_normal((length, 64), np.float32) for length in (column_count, row_count)
    )
    mask = dropout.sample_dropout_mask(copy.deepcopy(rng), matrix.nnz)
    offsets = matrix.indptr[:-1:2].astype(np.int64)
    dropout_matrix = dropout.DropoutCsrMatrix(
        CsrMatrix.from_csr(matrix[::2]), dropout.sample_packed_mask(rng, matrix.nnz), offsets
    )
    matrix.data *= 2 * mask
    assert np.allclose(dropout_matrix.matmul(right_operand), matrix[::2] @ right_operand, atol=1e-4)
    actual = right_operand.copy()
    dropout_matrix.add_transposed_matmul(left_operand[::2].copy(), actual)
    assert np.allclose(actual, matrix[::2].T @ left_operand[::2] + right_operand, atol=1e-4)


@pytest.mark.parametrize("width", [8, 48, 64])
def test_matmul_is_correct_and_independent_of_thread_count(monkeypatch, width):
    rng, node_count = np.random.default_rng(0), 2 * blocked_csr.PANEL_COLUMNS + 77
    matrix = sparse.random_array(
        (node_count, node_count), density=0.01, format="csr", dtype="f", rng=rng
    )
    matrix = matrix + matrix.T + sparse.eye_array(node_count, dtype="f")
    row_slots = blocked_csr.group_similar_rows(matrix)
    assert len(set(row_slots)) == node_count
    rows, dense = (
        np.flatnonzero(rng.random(node_count) < 0.6),
        rng.standard_normal((node_count, width), "f"),
    )
    for submatrix in (
        blocked_csr.BlockedCsrMatrix.from_csr(matrix[rows], row_slots[rows]),
        CsrMatrix.from_csr(matrix[rows]),
    ):
        serial_product = submatrix.matmul(dense)
        assert np.allclose(serial_product, matrix[rows] @ dense, atol=1e-4)
        with monkeypatch.context() as patch, ThreadPoolExecutor(3) as executor:
            patch.setattr(operations, "WORK_PER_BLOCK", 1)
            patch.setattr(operations, "get_thread_pool", lambda: ThreadPool(3, executor.map))
            assert np.array_equal(submatrix.matmul(dense), serial_product)
