"""Dropout at rate 0.5, with one random bit per value, and products that skip dropped entries."""

from dataclasses import dataclass

import numpy as np

from qlab._utils.jit import compile_cached
from qlab.qgcn._kernels import operations, simd
from qlab.qgcn._kernels.operations import CsrMatrix

# One 64-bit word holds the mask of a node's hidden units. Kept values are scaled by 1/(1 − 0.5).
HIDDEN_UNITS, DROPOUT_SCALE = 64, 2
# `np.unpackbits` returns the most significant bit of each byte first.
_BIT_REVERSAL_TABLE = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def sample_dropout_mask(rng: np.random.Generator, bit_count: int) -> np.ndarray:
    """Return a (bit_count,) uint8 mask that is 1 with probability 0.5."""
    return np.unpackbits(
        rng.bit_generator.random_raw(-(-bit_count // 64)).view(np.uint8), count=bit_count
    )


def sample_packed_mask(rng: np.random.Generator, bit_count: int) -> np.ndarray:
    """Return the mask of `sample_dropout_mask` as uint64 words, least significant bit first."""
    random_bytes = bytearray(rng.bit_generator.random_raw(-(-bit_count // 64)).data)
    return np.frombuffer(random_bytes.translate(_BIT_REVERSAL_TABLE), np.uint64)


@dataclass(frozen=True)
class DropoutCsrMatrix:
    """Sparse features after dropout, for products with `HIDDEN_UNITS` columns.

    The k-th entry of row i is kept if bit ``bit_offsets[i] + k`` of ``mask_words`` is set.
    """

    features: CsrMatrix
    mask_words: np.ndarray
    bit_offsets: np.ndarray

    def matmul(self, weights: np.ndarray) -> np.ndarray:
        """Return self @ weights."""
        output = operations.allocate_aligned(self.features.row_count, HIDDEN_UNITS)
        self._multiply_masked(output, weights, False)
        return output

    def add_transposed_matmul(self, dense: np.ndarray, output: np.ndarray) -> None:
        """Add selfᵀ @ dense to ``output``."""
        self._multiply_masked(dense, output, True)

    def _multiply_masked(
        self, row_operand: np.ndarray, column_operand: np.ndarray, is_transposed: bool
    ) -> None:
        entries = self.features.indptr, self.features.indices, self.features.data
        _multiply_masked(
            *entries, self.mask_words, self.bit_offsets, row_operand, column_operand, is_transposed
        )


@compile_cached()
def _multiply_masked(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    mask_words: np.ndarray,
    bit_offsets: np.ndarray,
    row_operand: np.ndarray,
    column_operand: np.ndarray,
    is_transposed: bool,
) -> None:
    low_bit, scale, zeros = np.uint64(1), np.float32(DROPOUT_SCALE), simd.make_zeros(HIDDEN_UNITS)
    for row in range(len(row_operand)):
        row_vector = zeros
        # Prefetching four rows ahead hides the memory latency.
        for line_offset in range(4 * HIDDEN_UNITS, 5 * HIDDEN_UNITS, operations.FLOATS_PER_LINE):
            simd.prefetch_line(row_operand, row * HIDDEN_UNITS + line_offset)
            simd.prefetch_line(data, indptr[row] + line_offset)
            simd.prefetch_line(indices, indptr[row] + line_offset)
        if is_transposed:
            row_vector = simd.load_vector(row_operand, row * HIDDEN_UNITS, HIDDEN_UNITS)
            row_vector = simd.add_scaled(zeros, scale, row_vector)
        for chunk_start in range(indptr[row], indptr[row + 1], 64):
            bit_index, chunk_size = (
                bit_offsets[row] + chunk_start - indptr[row],
                min(indptr[row + 1] - chunk_start, 64),
            )
            low, high, shift = (
                mask_words[bit_index >> 6],
                mask_words[(bit_index + chunk_size - 1) >> 6],
                np.uint64(bit_index & 63),
            )
            word = low >> shift | high << low_bit << (np.uint64(63) - shift)
            word &= ~np.uint64(0) >> np.uint64(64 - chunk_size)
            # Iterating over the set bits avoids a branch on each random bit, which would be
            # mispredicted.
            while word:
                entry_index = np.uint64(chunk_start) + simd.count_trailing_zeros(word)
                word &= word - low_bit
                column_offset = indices[entry_index] * HIDDEN_UNITS
                column_vector = simd.load_vector(column_operand, column_offset, HIDDEN_UNITS)
                if is_transposed:
                    simd.store_vector(
                        column_operand,
                        column_offset,
                        simd.add_scaled(column_vector, data[entry_index], row_vector),
                    )
                else:
                    row_vector = simd.add_scaled(row_vector, data[entry_index], column_vector)
        if not is_transposed:
            simd.store_vector(
                row_operand, row * HIDDEN_UNITS, simd.add_scaled(zeros, scale, row_vector)
            )
