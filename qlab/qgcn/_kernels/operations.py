"""The float32 operations that dominate training time: sparse products, dropout and Adam.

Kernels take preallocated output arrays, because code that allocates is slow to compile.
"""

from collections.abc import Callable
from ctypes import addressof, c_char
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
from scipy import sparse

from qlab._utils.jit import compile_cached
from qlab._utils.threads import get_thread_pool
from qlab.qgcn._kernels import simd

# The supported vector widths, in descending order.
LANE_COUNTS = (64, 32, 16, 8)
# WORK_PER_BLOCK (entries × dense columns) takes about 0.5 ms, which amortises a thread dispatch.
WORK_PER_BLOCK, BLOCKS_PER_THREAD = 20_000_000, 4
CACHE_LINE_BYTES, FLOATS_PER_LINE = 64, 16
# The number of sparse entries by which a product prefetches the dense rows.
PREFETCH_DISTANCE = 16
# The defaults of Kingma & Ba 2015.
ADAM_BETA_1, ADAM_BETA_2, ADAM_EPSILON = 0.9, 0.999, 1e-8
# Smaller magnitudes are flushed to zero, because arithmetic on subnormal numbers is very slow.
MIN_MAGNITUDE, MIN_MOMENT = 1e-12, 1e-24


@dataclass(frozen=True)
class CsrMatrix:
    """A float32 CSR matrix. The width of its dense operands must be a result of `pad_width`."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    row_count: int

    @classmethod
    def from_csr(cls, matrix: sparse.csr_array) -> Self:
        """Convert a SciPy matrix."""
        indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        return cls(indptr, indices, matrix.data.astype(np.float32, copy=False), matrix.shape[0])

    def matmul(self, dense: np.ndarray, addend: np.ndarray | None = None) -> np.ndarray:
        """Return self @ dense + addend."""
        output = allocate_aligned(self.row_count, dense.shape[1])
        self._gather_rows(dense, output[:0] if addend is None else addend, output)
        return output

    def add_matmul(self, dense: np.ndarray, output: np.ndarray) -> None:
        """Add self @ dense to ``output``."""
        self._gather_rows(dense, output, output)

    def add_transposed_matmul(self, dense: np.ndarray, output: np.ndarray) -> None:
        """Add selfᵀ @ dense to ``output``."""
        _make_product_kernels(dense.shape[1])[1](
            self.indptr, self.indices, self.data, dense, output
        )

    def _gather_rows(self, dense: np.ndarray, addend: np.ndarray, output: np.ndarray) -> None:
        width, operands = (
            dense.shape[1],
            (self.indptr, self.indices, self.data, dense, addend, output),
        )
        run_row_blocks(_make_product_kernels(width)[0], operands, self.indptr, width)


def run_row_blocks(
    kernel: Callable[..., None], operands: tuple, entry_offsets: np.ndarray, width: int
) -> None:
    """Call kernel(*operands, start_row, stop_row) on row blocks, in threads for large products.

    ``entry_offsets`` (n_rows + 1,) is the number of entries before each row. Each row is summed by
    one thread in a fixed order, so the result does not depend on the number of blocks.
    """
    pool = get_thread_pool()
    block_count = min(
        int(entry_offsets[-1]) * width // WORK_PER_BLOCK, BLOCKS_PER_THREAD * pool.thread_count
    )
    if block_count < 2 or pool.thread_count < 2:
        kernel(*operands, 0, len(entry_offsets) - 1)
        return
    block_starts = np.searchsorted(
        entry_offsets, entry_offsets[-1] * np.arange(block_count) // block_count
    ).tolist()
    list(
        pool.map(
            partial(kernel, *operands), block_starts, [*block_starts[1:], len(entry_offsets) - 1]
        )
    )


def pad_width(width: int) -> int:
    """Round ``width`` up to what the sparse products accept: 8, or whole cache lines."""
    return (
        LANE_COUNTS[-1]
        if width <= LANE_COUNTS[-1]
        else -(-width // FLOATS_PER_LINE) * FLOATS_PER_LINE
    )


def allocate_aligned(row_count: int, width: int) -> np.ndarray:
    """Return a float32 array aligned to a cache line; a load across two lines costs double."""
    buffer = np.empty(row_count * width + FLOATS_PER_LINE, np.float32)
    byte_offset = -addressof(c_char.from_buffer(buffer.data)) % CACHE_LINE_BYTES
    return np.ndarray((row_count, width), np.float32, buffer, byte_offset)


def allocate_zeros(row_count: int, width: int) -> np.ndarray:
    """Return a float32 array of zeros, aligned to a cache line."""
    array = allocate_aligned(row_count, width)
    array.fill(0)
    return array


@compile_cached(fastmath=True)
def apply_relu_dropout(values: np.ndarray, mask: np.ndarray, scale: float) -> None:
    """Apply ReLU and dropout to flat ``values`` in place, multiplying those kept by ``scale``."""
    factor, zero = np.float32(scale), np.float32(0)
    for index in range(len(values)):
        values[index] = max(values[index], zero) * factor * np.float32(mask[index])


@compile_cached(fastmath=True)
def backpropagate_relu_dropout(gradient: np.ndarray, activations: np.ndarray, scale: float) -> None:
    """Backpropagate a flat ``gradient`` through `apply_relu_dropout`, in place."""
    factor, zero = np.float32(scale), np.float32(0)
    for index in range(len(gradient)):
        gradient[index] *= factor if activations[index] > 0 else zero


@compile_cached(fastmath=True, error_model="numpy")
def apply_adam_step(
    weights: np.ndarray,
    gradient: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    step: int,
    learning_rate: float,
    weight_decay: float,
) -> float:
    """Apply one Adam step (Kingma & Ba 2015) to the flat ``weights`` w, and zero ``gradient``.

    The gradient of the penalty (weight_decay/2)‖w‖² is added here. Return the updated penalty.
    """
    float32 = np.float32
    step_size, bias_correction = (
        float32(learning_rate / (1 - ADAM_BETA_1**step)),
        float32((1 - ADAM_BETA_2**step) ** -0.5),
    )
    decay, squared_norm = float32(weight_decay), float32(0)
    for index in range(len(weights)):
        total_gradient = gradient[index] + decay * weights[index]
        mean = (
            float32(ADAM_BETA_1) * first_moment[index] + float32(1 - ADAM_BETA_1) * total_gradient
        )
        mean_square = (
            float32(ADAM_BETA_2) * second_moment[index]
            + float32(1 - ADAM_BETA_2) * total_gradient * total_gradient
        )
        weight = weights[index] - step_size * mean / (
            np.sqrt(mean_square) * bias_correction + float32(ADAM_EPSILON)
        )
        # Unused weights would decay into subnormal numbers.
        weights[index] = weight if abs(weight) > float32(MIN_MAGNITUDE) else float32(0)
        first_moment[index] = mean if abs(mean) > float32(MIN_MOMENT) else float32(0)
        second_moment[index], gradient[index] = mean_square, 0
        squared_norm += weight * weight
    return weight_decay / 2 * float(squared_norm)


def compute_cross_entropy(
    logits: np.ndarray, codes: np.ndarray, class_count: int
) -> tuple[float, float, np.ndarray]:
    """Return the mean cross-entropy, accuracy and gradient of (n, ≥ class_count) ``logits``."""
    gradient = np.zeros(logits.shape, np.float32)
    loss, accuracy = _accumulate_cross_entropy(logits, codes, class_count, gradient)
    return loss, accuracy, gradient


@compile_cached(fastmath=True, error_model="numpy")
def _accumulate_cross_entropy(
    logits: np.ndarray, codes: np.ndarray, class_count: int, gradient: np.ndarray
) -> tuple[float, float]:
    loss, correct_count, row_weight = 0.0, 0, np.float32(1 / len(codes))
    for row in range(len(codes)):
        code, argmax, total = codes[row], 0, np.float32(0)
        for column in range(class_count):
            argmax = column if logits[row, column] > logits[row, argmax] else argmax
        for column in range(class_count):
            gradient[row, column] = np.exp(logits[row, column] - logits[row, argmax])
            total += gradient[row, column]
        for column in range(class_count):
            gradient[row, column] *= row_weight / total
        gradient[row, code] -= row_weight
        loss += np.log(total) + logits[row, argmax] - logits[row, code]
        correct_count += argmax == code
    return loss / len(codes), correct_count / len(codes)


@cache
def _make_product_kernels(width: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """Return the kernels for A @ B and Aᵀ @ B, vectorised over the ``width`` columns of B."""
    lane_count = next(candidate for candidate in LANE_COUNTS if width % candidate == 0)

    @compile_cached(nogil=True)
    def gather_rows(
        indptr: np.ndarray,
        indices: np.ndarray,
        data: np.ndarray,
        dense: np.ndarray,
        addend: np.ndarray,
        output: np.ndarray,
        start_row: int,
        stop_row: int,
    ) -> None:
        stride, last_index = output.shape[1], np.uint64(len(indices) - 1)
        for row in range(start_row, stop_row):
            for column_offset in range(0, stride, lane_count):
                total = simd.make_zeros(lane_count)
                if len(addend):
                    total = simd.load_vector(addend, row * stride + column_offset, lane_count)
                for index in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    if lane_count == LANE_COUNTS[0]:
                        prefetch_offset = (
                            indices[min(index + np.uint64(PREFETCH_DISTANCE), last_index)] * stride
                            + column_offset
                        )
                        for line_offset in range(0, lane_count, FLOATS_PER_LINE):
                            simd.prefetch_line(dense, prefetch_offset + line_offset)
                    term = simd.load_vector(
                        dense, indices[index] * stride + column_offset, lane_count
                    )
                    total = simd.add_scaled(total, data[index], term)
                simd.store_vector(output, row * stride + column_offset, total)

    @compile_cached()
    def scatter_rows(
        indptr: np.ndarray,
        indices: np.ndarray,
        data: np.ndarray,
        dense: np.ndarray,
        output: np.ndarray,
    ) -> None:
        row_count, stride = dense.shape
        for row in range(row_count):
            for column_offset in range(0, stride, lane_count):
                term = simd.load_vector(dense, row * stride + column_offset, lane_count)
                for index in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    output_offset = indices[index] * stride + column_offset
                    total = simd.load_vector(output, output_offset, lane_count)
                    simd.store_vector(
                        output, output_offset, simd.add_scaled(total, data[index], term)
                    )

    return gather_rows, scatter_rows
