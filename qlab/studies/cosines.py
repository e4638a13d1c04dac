"""The pairwise loops of Gruzdeva et al. 2025, and its cosine approximations for 0 ≤ x ≤ π."""

import math
import os
from collections.abc import Callable, Sequence

from joblib import Parallel, delayed

from qlab._sweep.workers import exit_with_parent

__all__ = [
    "compute_linear_cosine",
    "compute_pairwise_density",
    "compute_parallel_density",
    "extend_by_symmetry",
    "make_table_cosine",
    "make_taylor_cosine",
]

Cosine = Callable[[float], float]
# A wave's modulus A/r, and its phase kr.
Waves = Sequence[tuple[float, float]]


def make_taylor_cosine(order: int) -> Cosine:
    """Build the series Σ (−1)ⁿx²ⁿ/(2n)!, evaluated by Horner's rule.

    Parameters
    ----------
    order : int
        The last n of the sum, which starts at 0.

    Returns
    -------
    callable
        The approximate cosine of an angle in radians.
    """
    coefficients = [(-1) ** n / math.factorial(2 * n) for n in range(order, -1, -1)]

    def compute_cosine(x: float) -> float:
        total, square = 0.0, x * x
        for coefficient in coefficients:
            total = total * square + coefficient
        return total

    return compute_cosine


def make_table_cosine(row_count: int) -> Cosine:
    """Build a lookup table of the cosine, which returns the row at or below the angle.

    Parameters
    ----------
    row_count : int
        The number of equally spaced rows that cover [0, 2π).

    Returns
    -------
    callable
        The approximate cosine of an angle in [0, 2π).
    """
    values, period = [math.cos(math.tau * row / row_count) for row in range(row_count)], math.tau
    return lambda x: values[int(x / period * row_count)]


def compute_linear_cosine(x: float) -> float:
    """Compute 1 − 2x/π, the line through the cosine's values at 0, π/2 and π.

    Parameters
    ----------
    x : float
        The angle, from 0 to π.

    Returns
    -------
    float
        The approximate cosine.
    """
    return 1 - 2 * x / math.pi


_DEFAULT_TABLE_COSINE = make_table_cosine(1000)
_EXACT_VALUES = {0.0: 1.0, math.pi / 2: 0.0, math.pi: -1.0}


def extend_by_symmetry(cosine: Cosine) -> Cosine:
    """Extend an approximation to all angles, since the cosine is even and periodic.

    Parameters
    ----------
    cosine : callable
        An approximation for angles from 0 to π.

    Returns
    -------
    callable
        The approximation for any angle.
    """
    return lambda x: cosine(abs(math.remainder(x, math.tau)))


def compute_optimized_cosine(x: float, table_cosine: Cosine = _DEFAULT_TABLE_COSINE) -> float:
    """Return the paper's final cosine: exact at multiples of π/2, and otherwise from a table."""
    x = abs(math.remainder(x, math.tau))
    return _EXACT_VALUES[x] if x in _EXACT_VALUES else table_cosine(x)


def compute_pairwise_density(
    waves: Waves, cosine: Cosine = math.cos, rows: range | None = None
) -> float:
    """Compute the density by the nested loops of equations 4 and 5, in O(M²) steps.

    Parameters
    ----------
    waves : sequence of (float, float)
        The modulus A/r and the phase kr of each of the M waves.
    cosine : callable, default=math.cos
        The cosine, for any angle.
    rows : range, optional
        The indices j of the outer loop, for a partial sum. By default all.

    Returns
    -------
    float
        The density, or the partial sum.
    """
    total = 0.0
    for j in range(len(waves)) if rows is None else rows:
        modulus, phase = waves[j]
        cross_sum = 0.0
        for other_modulus, other_phase in waves[j + 1 :]:
            cross_sum += other_modulus * cosine(phase - other_phase)
        total += modulus * (modulus + 2 * cross_sum)
    return total


def compute_parallel_density(waves: Waves, process_count: int) -> float:
    """Compute the paper's optimised sum: a table of cosines, on several processes.

    Parameters
    ----------
    waves : sequence of (float, float)
        The modulus A/r and the phase kr of each wave.
    process_count : int
        The number of processes. Their rows are interleaved, which balances the load.

    Returns
    -------
    float
        The approximate density.
    """
    row_ranges = (range(start, len(waves), process_count) for start in range(process_count))
    calls = (
        delayed(compute_pairwise_density)(waves, compute_optimized_cosine, rows)
        for rows in row_ranges
    )
    return sum(
        Parallel(process_count, initializer=exit_with_parent, initargs=(os.getpid(),))(calls)
    )
