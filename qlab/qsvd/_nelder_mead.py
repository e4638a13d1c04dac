"""The paper's solver: one Nelder–Mead run per experiment, over angles and phases."""

import math

import numpy as np
from scipy.optimize import minimize

from qlab.qsvd import _born


def improve_states(
    bases: np.ndarray,
    observed: np.ndarray,
    offsets: np.ndarray,
    is_pending: np.ndarray,
    states: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Run Nelder–Mead once for each pending row; see `_solvers.SolverFunction`.

    The variables are K − 1 hyperspherical angles and, for complex coefficients, K − 1 phases
    (equation 10). The paper does not state its start; here every variable starts at π/2, and
    ``offsets`` gives only the shape.
    """
    _, part_count, rank = offsets.shape

    def compute_distance(angles: np.ndarray, basis: np.ndarray, target: np.ndarray) -> float:
        residual = (
            np.abs(np.dot(_angles_to_coefficients(angles.tolist(), rank), basis)) ** 2 - target
        )
        return math.sqrt(residual @ residual)

    initial_angles = np.full(part_count * (rank - 1), np.pi / 2)
    for matrix_index, row in np.argwhere(is_pending):
        problem = (bases[matrix_index], observed[matrix_index, row])
        angles = (
            minimize(compute_distance, initial_angles, problem, "Nelder-Mead").x
            if rank > 1
            else initial_angles
        )
        coefficients = np.array([_angles_to_coefficients(angles.tolist(), rank)])
        states[matrix_index, row] = _born.to_states(coefficients)[0, :part_count]
        errors[matrix_index, row] = compute_distance(angles, *problem) ** 2


def _angles_to_coefficients(angles: list[float], rank: int) -> list[complex]:
    """Return the unit vector (cos θ₁, e^{iφ₁} sin θ₁ cos θ₂, …); without phases it is real."""
    coefficients: list[complex] = []
    sine_product = 1.0
    for angle in angles[: rank - 1]:
        coefficients.append(sine_product * math.cos(angle))
        sine_product *= math.sin(angle)
    coefficients.append(sine_product)
    for index, phase in enumerate(angles[rank - 1 :], start=1):
        coefficients[index] *= complex(math.cos(phase), math.sin(phase))
    return coefficients
