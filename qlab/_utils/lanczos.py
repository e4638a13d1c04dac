"""Block Lanczos with full reorthogonalisation, for positive semi-definite operators."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

BLOCK_WIDTH = 8
# The basis (tiles, m, TILE_LENGTH) and a block (tiles, TILE_LENGTH, b) are tiled along their long
# axis, and padded with zeros. BLAS multiplies such small matrices without copying them first, which
# is three times as fast.
TILE_LENGTH = 256
# Covers eigenvalues not yet found. The true error is 1 to 3 times the raw estimate on natural
# texts, and 6 times on random words.
ERROR_SAFETY_FACTOR = 8
Operator = Callable[[np.ndarray], np.ndarray]


def compute_leading_eigenpairs(
    multiply: Operator, dimension: int, rank: int, dtype: type, tolerance: float, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``rank`` largest eigenvalues, and their eigenvectors (dimension, rank).

    ``multiply`` applies the operator to a block (dimension, b). The iteration stops when the sum
    of the eigenvalues is within about ``tolerance`` of its limit (Golub & Underwood 1977).
    """
    rng, block_width = np.random.default_rng(seed), BLOCK_WIDTH
    while True:
        values, vectors = _run_lanczos(
            multiply, dimension, rank, block_width, dtype, tolerance, rng
        )
        # A block finds at most ``block_width`` copies of a repeated eigenvalue. If it finds that
        # many, there may be more, so retry with a wider block.
        window_ranges = values[: max(rank - block_width + 1, 0)] - values[block_width - 1 :]
        is_repeated = window_ranges <= 1e-5 * values[block_width - 1 :]
        if not np.any(is_repeated & (values[block_width - 1 :] > values[-1] + 1e-5 * values[0])):
            return values, vectors
        block_width = min(4 * block_width, rank)


def _run_lanczos(
    multiply: Operator,
    dimension: int,
    rank: int,
    width: int,
    dtype: type,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    tile_count = -(-dimension // TILE_LENGTH)
    basis: np.ndarray = np.empty(
        (tile_count, min(dimension, 4 * rank + 12 * width), TILE_LENGTH), dtype
    )
    panels: list[np.ndarray] = []
    block = _split_tiles(rng.standard_normal((min(width, dimension), dimension), dtype).T)
    # A convergence check is expensive, so the first is at the size where text data usually passes.
    next_check_size = max((2.8 if tolerance < 5e-3 else 2.3) * rank + 2 * width, 8 * BLOCK_WIDTH)
    basis_size, scale = 0, 0.0
    while True:
        block = _orthonormalize_block(
            block[..., : dimension - basis_size], basis[:, :basis_size], dimension, scale, rng
        )
        start, basis_size = basis_size, basis_size + block.shape[-1]
        if basis_size > basis.shape[1]:
            basis = np.concatenate([basis, np.empty_like(basis[:, : dimension - start])], axis=1)
        basis[:, start:basis_size] = block.mT

        block = _split_tiles(multiply(_join_tiles(block)[:dimension]))
        scale = max(scale, block.max(), -block.min())
        # In exact arithmetic the product lies along the last two blocks and the next one.
        panels.append(
            _subtract_projection(block, basis[:, max(basis_size - 2 * width, 0) : basis_size]).T
        )

        if basis_size >= next_check_size or basis_size == dimension:
            values, vectors = linalg.eigh(
                _assemble_lower_triangle(panels, basis_size), driver="evd"
            )
            values, leading = values[::-1], np.ascontiguousarray(vectors[:, ::-1][:, :rank])
            if (
                basis_size == dimension
                or _estimate_relative_error(values, leading, _join_tiles(block).T) <= tolerance
            ):
                return values[:rank], _join_tiles(basis[:, :basis_size].mT @ leading)[:dimension]
            next_check_size = basis_size + max(0.4 * rank, 3 * width, 0.15 * basis_size)


def _split_tiles(columns: np.ndarray) -> np.ndarray:
    padding = np.zeros((-len(columns) % TILE_LENGTH, columns.shape[1]), columns.dtype)
    return np.concatenate([columns, padding]).reshape(-1, TILE_LENGTH, columns.shape[1])


def _join_tiles(block: np.ndarray) -> np.ndarray:
    return block.reshape(-1, block.shape[-1])


def _subtract_projection(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Subtract from ``block``, in place, its projection on ``basis``; return the coefficients."""
    coefficients = (basis @ block).sum(axis=0)
    block -= basis.mT @ coefficients
    return coefficients


def _estimate_relative_error(
    values: np.ndarray, ritz_vectors: np.ndarray, residual_block: np.ndarray
) -> float:
    """Estimate the relative error of the sum of the leading Ritz values.

    A Ritz value's error is about its squared residual over its gap to the rest of the spectrum.
    """
    rank, last_rows = ritz_vectors.shape[1], ritz_vectors[-len(residual_block) :]
    squared_residuals = np.sum(last_rows * (residual_block @ residual_block.T @ last_rows), axis=0)
    gaps = values[:rank] - values[rank + (len(values) - rank) // 6]
    if not squared_residuals.any():
        return 0.0
    return (
        ERROR_SAFETY_FACTOR
        * np.sum(squared_residuals / np.maximum(gaps, 1e-6 * values[0]))
        / values[:rank].sum()
    )


def _orthonormalize_block(
    block: np.ndarray, basis: np.ndarray, dimension: int, scale: float, rng: np.random.Generator
) -> np.ndarray:
    """Return orthonormal columns that span the component of ``block`` orthogonal to ``basis``.

    A direction that is only rounding error, as when the operator's rank is exhausted, is replaced
    by a random one.
    """
    noise_level = 100 * np.finfo(block.dtype).eps * scale
    while True:
        coefficients = _subtract_projection(block, basis)
        squared_norms, axes = np.linalg.eigh((block.mT @ block).sum(axis=0))
        is_degenerate = squared_norms <= max(noise_level**2, 1e-5 * squared_norms[-1])
        block = block @ (axes / np.sqrt(np.where(is_degenerate, 1, squared_norms)))
        if is_degenerate.any():
            block[..., is_degenerate] = _split_tiles(
                _rescale_small_rows(
                    _join_tiles(block)[:dimension, is_degenerate].T, noise_level, rng
                ).T
            )
        elif squared_norms[0] > max(1e-2 * squared_norms[-1], np.vdot(coefficients, coefficients)):
            return block
        noise_level = 100 * np.finfo(block.dtype).eps


def _rescale_small_rows(
    rows: np.ndarray, noise_level: float, rng: np.random.Generator
) -> np.ndarray:
    """Scale ``rows`` to unit length; those with a norm up to ``noise_level`` become random."""
    is_noise = np.linalg.norm(rows, axis=1) <= noise_level
    rows[is_noise] = rng.standard_normal(rows[is_noise].shape)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _assemble_lower_triangle(panels: list[np.ndarray], basis_size: int) -> np.ndarray:
    """Assemble the block tridiagonal projection of the operator."""
    projected, end = np.zeros((basis_size, basis_size), panels[0].dtype), 0
    for panel in panels:
        end += len(panel)
        projected[end - len(panel) : end, end - panel.shape[1] : end] = panel
    return projected
