"""Validation of input matrices, and their conversion to probability profiles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import preprocessing

from qlab._utils.errors import QlabError, check_limit, format_items
from qlab._utils.svd import Matrix
from qlab.data._matrix import to_float_array

MAX_BLOCK_CELLS = 2_000_000
# MAX_CELLS includes zeros: the model fits them too, so they take as long as other cells.
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10_000_000, 1_000_000, 10_000_000_000


def to_profiles(data: Any, name: str = "The matrix") -> Matrix:
    """Return non-negative ``data`` (N, M) with each row divided by its sum: equation 1.

    Sparse input stays sparse. Errors name a DataFrame's labels, and otherwise zero-based indices.
    """
    values, row_labels, column_labels = _to_finite_floats(data, name)
    is_sparse = sparse.issparse(values)
    if values.min() < 0:
        row, column = (int(indices[0]) for indices in (values < 0).nonzero())
        location = (
            f"row {format_items(row_labels[[row]])}, column {format_items(column_labels[[column]])}"
        )
        raise QlabError(
            f"{name}, {location}: {values[row, column]:g} is negative; expected a count or a"
            " probability."
        )
    row_maxima = to_dense(values.max(axis=1)).reshape(-1, 1)
    if len(zero_rows := row_labels[row_maxima[:, 0] == 0]):
        location = format_items(zero_rows[:1]) + (
            f" (and {len(zero_rows) - 1:,} more)" if len(zero_rows) > 1 else ""
        )
        raise QlabError(
            f"{name}, row {location}: all values are zero, so the row cannot be normalised."
            " Remove the row."
        )
    # Dividing by the row maximum first keeps the sum of very large values finite.
    scaled = (
        (values / row_maxima).tocsr() if is_sparse else np.divide(values, row_maxima, order="C")
    )
    return preprocessing.normalize(scaled, "l1", copy=False)


def divide_by_row_sums(values: np.ndarray) -> np.ndarray:
    """Normalise the rows of non-negative ``values`` (n, M), unvalidated; zero rows stay zero."""
    sums = values.sum(axis=1, keepdims=True)
    return values / np.where(sums > 0, sums, 1)


def iterate_blocks(profiles: Matrix, row_cost: int = 0) -> Iterator[np.ndarray]:
    """Yield dense blocks of rows; ``row_cost`` is the number of workspace cells per row."""
    row_count, column_count = profiles.shape
    block_count = -(-row_count * max(column_count, row_cost) // MAX_BLOCK_CELLS)
    block_size = -(-row_count // block_count)
    for start in range(0, row_count, block_size):
        yield to_dense(profiles[start : start + block_size])


def to_dense(matrix: Any) -> np.ndarray:
    """Return a sparse ``matrix`` as an ndarray, and any other unchanged."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def get_dense_rows(data: Any, row_indices: np.ndarray) -> np.ndarray:
    """Return the rows of ``data`` at ``row_indices`` as dense floats, not normalised."""
    return to_dense(_to_finite_floats(data, "The matrix")[0][row_indices])


def _to_finite_floats(data: Any, name: str) -> tuple[Any, pd.Index, pd.Index]:
    """Return data as finite floats, dense or CSR, with the labels of its rows and columns."""
    if not sparse.issparse(data):
        frame = data if isinstance(data, pd.DataFrame) else _to_frame(data, name)
        _check_shape(frame.shape, name)
        return to_float_array(frame, name), frame.index, frame.columns
    _check_shape(data.shape, name)
    if data.dtype.kind == "c":
        raise QlabError(f"{name} is complex ({data.dtype}); expected counts or probabilities.")
    cells = sparse.coo_array(data, dtype=float)
    if len(nonfinite := np.flatnonzero(~np.isfinite(cells.data))):
        location = f"{name}, row {cells.row[nonfinite[0]]}, column {cells.col[nonfinite[0]]}"
        problem = "missing" if np.isnan(cells.data[nonfinite[0]]) else "infinite"
        raise QlabError(f"{location}: the value is {problem}.")
    return cells.tocsr(), pd.RangeIndex(data.shape[0]), pd.RangeIndex(data.shape[1])


def _to_frame(data: Any, name: str) -> pd.DataFrame:
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
    except ValueError:
        raise QlabError(f"{name} has rows of different lengths.") from None
    _check_shape(array.shape, name)
    return pd.DataFrame(array, copy=False)


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise QlabError(f"{name} must have rows and columns, but its shape is {shape}.")
    check_limit(name, shape[0], "rows", MAX_ROWS)
    check_limit(name, shape[1], "columns", MAX_COLUMNS)
    check_limit(name, shape[0] * shape[1], "cells", MAX_CELLS)
