"""Blocked sparse products for matrices with long rows, three similar rows at a time.

A CSR product is memory-bound: it loads 64 floats for each entry. In the high-order operator, the
rows of neighbouring nodes have mostly the same columns, so one load can serve three rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from llvmlite.binding import get_host_cpu_features
from scipy import sparse

from qlab._utils.jit import compile_cached
from qlab.qgcn._kernels import operations, simd
from qlab.qgcn._kernels.operations import PREFETCH_DISTANCE, CsrMatrix

GROUP_SIZE, MAX_CANDIDATE_ROWS = 3, 48
# 2,048 dense rows of 64 floats occupy 512 KiB, which fits in the per-core cache.
PANEL_COLUMNS = 2048
# GROUP_SIZE accumulators of this many floats must fit in the vector registers.
LANE_COUNT = 64 if get_host_cpu_features().get("avx512f") else 16
# Tile values are read from main memory, so they are prefetched this many tiles ahead.
TILE_PREFETCH_DISTANCE = 256


@dataclass(frozen=True)
class BlockedCsrMatrix:
    """A float32 matrix of (`GROUP_SIZE`, 1) tiles, ordered by column panel and then by row group.

    ``groups`` (n_groups, GROUP_SIZE) lists the rows that share tiles. An unused slot holds zeros
    and repeats a row index of its group. ``tile_offsets`` (n_groups + 1,) is the number of tiles
    before each group.
    """

    groups: np.ndarray
    tile_offsets: np.ndarray
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    row_count: int

    @classmethod
    def from_csr(cls, matrix: sparse.csr_array, row_slots: np.ndarray) -> Self:
        """Convert a SciPy matrix, given the ``row_slots`` that `group_similar_rows` assigned."""
        row_count, width = matrix.shape
        used_groups, row_groups = np.unique(row_slots // GROUP_SIZE, return_inverse=True)
        groups = np.full((len(used_groups), GROUP_SIZE), row_count)
        groups[row_groups, row_slots % GROUP_SIZE] = np.arange(row_count)
        indptr = np.append(matrix.indptr, matrix.nnz).astype(np.int64)
        indices = matrix.indices.astype(np.uint32)
        indptr, indices, data = _build_tiles(indptr, indices, matrix.data, groups, width)
        tile_offsets = np.cumsum(
            np.append(0, np.diff(indptr).reshape(-1, len(used_groups)).sum(axis=0))
        )
        groups = np.where(groups < row_count, groups, groups.min(axis=1, keepdims=True))
        return cls(groups, tile_offsets, indptr, indices, data, row_count)

    def matmul(self, dense: np.ndarray) -> np.ndarray:
        """Return self @ dense, whose width must be a result of `operations.pad_width`."""
        output = operations.allocate_zeros(self.row_count, dense.shape[1])
        self.add_matmul(dense, output)
        return output

    def add_matmul(self, dense: np.ndarray, output: np.ndarray) -> None:
        """Add self @ dense to ``output``."""
        width, operands = dense.shape[1], (self.groups, self.indptr, self.indices, self.data)
        kernel = _make_product_kernel(
            operations.LANE_COUNTS[-1] if width % LANE_COUNT else LANE_COUNT
        )
        operations.run_row_blocks(kernel, (*operands, dense, output), self.tile_offsets, width)


def convert_to_fastest_format(matrix: sparse.csr_array) -> CsrMatrix | BlockedCsrMatrix:
    """Return the faster format for products without dropout: blocked if ``matrix`` is dense."""
    row_count, width = matrix.shape
    is_dense = matrix.nnz > row_count * width / 3
    return (
        BlockedCsrMatrix.from_csr(matrix, np.arange(row_count))
        if is_dense
        else CsrMatrix.from_csr(matrix)
    )


def group_similar_rows(operator: sparse.csr_array) -> np.ndarray:
    """Return a slot for each row of a square matrix; `GROUP_SIZE` consecutive slots form a group.

    Greedily, the longest unassigned row is grouped with those of its strongest neighbours whose
    columns overlap most with its own.
    """
    indptr, indices = operator.indptr, operator.indices.astype(np.uint32)
    lengths = np.diff(indptr)
    row_slots, is_shared = np.full(len(lengths), -1), np.zeros(len(lengths), np.uint8)
    weights, indptr_int64, slot_count = np.sqrt(lengths), indptr.astype(np.int64), 0
    for row in np.argsort(-lengths, kind="stable"):
        if row_slots[row] >= 0:
            continue
        row_slots[row] = slot_count
        span = slice(indptr[row], indptr[row + 1])
        row_columns = indices[span]
        strengths = np.where(
            row_slots[row_columns] < 0, operator.data[span] * weights[row_columns], 0
        )
        candidates = np.argsort(-strengths)[: min(MAX_CANDIDATE_ROWS, np.count_nonzero(strengths))]
        is_shared[row_columns] = 1
        overlaps = _score_overlaps(indptr_int64, indices, row_columns[candidates], is_shared)
        is_shared[row_columns] = 0
        members = row_columns[candidates[np.argsort(-overlaps)[: GROUP_SIZE - 1]]]
        row_slots[members] = slot_count + 1 + np.arange(len(members))
        slot_count += GROUP_SIZE
    return row_slots


@compile_cached()
def _score_overlaps(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, is_shared: np.ndarray
) -> np.ndarray:
    """Return, for each of ``rows``, the number of shared columns minus that of unshared ones."""
    scores = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        shared_count = 0
        for column in indices[indptr[row] : indptr[row + 1]]:
            shared_count += is_shared[column]
        scores[index] = 2 * shared_count - (indptr[row + 1] - indptr[row])
    return scores


@compile_cached()
def _build_tiles(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, groups: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count the tiles of each panel and group, then fill them; return indptr, indices and data."""
    group_count = len(groups)
    ends = np.zeros(-(-width // PANEL_COLUMNS) * group_count + 2, np.int64)
    last_seen, tile_indices = np.zeros(width, np.int64), np.zeros(width, np.int64)
    for group in range(group_count):
        for row in groups[group]:
            for column in indices[indptr[row] : indptr[row + 1]]:
                ends[column // PANEL_COLUMNS * group_count + group + 2] += (
                    last_seen[column] <= group
                )
                last_seen[column] = group + 1
    for slot in range(1, len(ends)):
        ends[slot] += ends[slot - 1]
    # The padding lets the product kernel prefetch past the last tile.
    tile_columns = np.zeros(ends[-1] + PREFETCH_DISTANCE, np.uint32)
    tile_values = np.zeros((ends[-1], GROUP_SIZE), np.float32)
    for group in range(group_count):
        for row_in_group, row in enumerate(groups[group]):
            for entry_index in range(indptr[row], indptr[row + 1]):
                column = indices[entry_index]
                if last_seen[column] <= group_count + group:
                    slot = column // PANEL_COLUMNS * group_count + group + 1
                    last_seen[column], tile_indices[column] = group_count + group + 1, ends[slot]
                    tile_columns[ends[slot]] = column
                    ends[slot] += 1
                tile_values[tile_indices[column], row_in_group] = data[entry_index]
    return ends[:-1], tile_columns, tile_values


@cache
def _make_product_kernel(lane_count: int) -> Callable[..., None]:
    """Return the kernel that adds A @ B to its output, ``lane_count`` columns of B at a time."""

    @compile_cached(nogil=True)
    def multiply_tiles(
        groups: np.ndarray,
        indptr: np.ndarray,
        indices: np.ndarray,
        data: np.ndarray,
        dense: np.ndarray,
        output: np.ndarray,
        start_group: int,
        stop_group: int,
    ) -> None:
        stride = dense.shape[1]
        for panel in range(0, len(indptr) - 1, len(groups)):
            for group in range(start_group, stop_group):
                begin, end = np.uint64(indptr[panel + group]), np.uint64(indptr[panel + group + 1])
                for column_offset in range(0, stride if end > begin else 0, lane_count):
                    sum_0 = sum_1 = sum_2 = simd.make_zeros(lane_count)
                    for row_in_group in range(GROUP_SIZE):
                        for line_offset in range(0, lane_count, operations.FLOATS_PER_LINE):
                            simd.prefetch_line(
                                output,
                                groups[group, row_in_group] * stride + column_offset + line_offset,
                            )
                    for tile_index in range(begin, end):
                        simd.prefetch_line(data, (tile_index + TILE_PREFETCH_DISTANCE) * GROUP_SIZE)
                        prefetch_offset = (
                            indices[tile_index + np.uint64(PREFETCH_DISTANCE)] * stride
                            + column_offset
                        )
                        for line_offset in range(0, lane_count, operations.FLOATS_PER_LINE):
                            simd.prefetch_line(dense, prefetch_offset + line_offset)
                        term = simd.load_vector(
                            dense, indices[tile_index] * stride + column_offset, lane_count
                        )
                        sum_0 = simd.add_scaled(sum_0, data[tile_index, 0], term)
                        sum_1 = simd.add_scaled(sum_1, data[tile_index, 1], term)
                        sum_2 = simd.add_scaled(sum_2, data[tile_index, 2], term)
                    simd.accumulate_vector(output, groups[group, 0] * stride + column_offset, sum_0)
                    simd.accumulate_vector(output, groups[group, 1] * stride + column_offset, sum_1)
                    simd.accumulate_vector(output, groups[group, 2] * stride + column_offset, sum_2)

    return multiply_tiles
