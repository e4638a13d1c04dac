"""Born's rule on a real basis: probabilities, starting points and the optimality certificate.

A *state* is a coefficient vector c held as real rows: (2, K) for [Re c, Im c], (1, K) for a real
c. Leading axes broadcast: bases (..., K, M) go with states (..., N, parts, K).
"""

import numpy as np

PART_COUNTS = {"real": 1, "complex": 2}
# A norm or a magnitude below this counts as zero.
ZERO_TOLERANCE = 1e-6
FIRST_OFFSET_NORM, RESTART_OFFSET_NORM = 0.6, 2.5


def compute_amplitudes(bases: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return the wavefunctions Uc as (..., N, parts, M): equation 7."""
    flat_states = states.reshape(*states.shape[:-3], -1, states.shape[-1])
    return (flat_states @ bases).reshape(*states.shape[:-1], -1)


def compute_probabilities(bases: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return q = |Uc|² as (..., N, M): equation 5."""
    amplitudes = compute_amplitudes(bases, states)
    return np.einsum("...rm,...rm->...m", amplitudes, amplitudes)


def compute_squared_errors(
    bases: np.ndarray, observed: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Return f = ‖q − p‖² for each experiment, (..., N): equation 9."""
    residuals = compute_probabilities(bases, states) - observed
    return np.vecdot(residuals, residuals)


def compute_initial_states(bases: np.ndarray, observed: np.ndarray, part_count: int) -> np.ndarray:
    """Return the real states Uᵀ√p, from which the solvers start."""
    projection = np.sqrt(observed) @ bases.mT
    states = np.zeros((*projection.shape[:-1], part_count, projection.shape[-1]))
    states[..., 0, :] = projection
    # A row that shares no feature with the basis projects to zero, which cannot be normalised.
    states[..., 0, 0] += np.linalg.norm(projection, axis=-1) < ZERO_TOLERANCE
    return states


def draw_start_offsets(
    start_count: int, part_count: int, rank: int, rng: np.random.Generator
) -> np.ndarray:
    """Return displacements (start_count, part_count, K) of the initial state.

    The first offset changes only the imaginary part, which would stay zero if it started at zero.
    All rows use the same offsets, so a row's result does not depend on the other rows.
    """
    offsets = rng.standard_normal((start_count, part_count, rank))
    offsets[0, 0] = 0
    lengths = np.where(np.arange(start_count) == 0, FIRST_OFFSET_NORM, RESTART_OFFSET_NORM)
    norms = np.maximum(np.linalg.norm(offsets, axis=(1, 2)), np.finfo(float).tiny)
    return offsets / norms[:, None, None] * lengths[:, None, None]


def compute_optimality_gaps(
    bases: np.ndarray, observed: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Return upper bounds (..., N) on f(``states``) − min f, where f = ‖q − p‖².

    f is convex in the density matrix X = ZZᵀ. With e = q − p, S = 2Uᵀdiag(e)U and μ = 2eᵀq, its
    tangent plane bounds it from below by f − (μ − λ_min(S)) over all density matrices.
    """
    fitted = compute_probabilities(bases, states)
    residuals = fitted - observed
    rank = bases.shape[-2]
    gradients = np.zeros((*residuals.shape[:-1], rank, rank))
    # One row of the lower triangle at a time: all K²/2 products at once would not fit the cache.
    for a in range(rank):
        gradients[..., a, : a + 1] = (
            residuals @ (bases[..., a, None, :] * bases[..., : a + 1, :]).mT
        )
    min_eigenvalues = np.linalg.eigvalsh(gradients)[..., 0]
    return np.maximum(2 * (np.vecdot(residuals, fitted) - min_eigenvalues), 0)


def normalize_states(states: np.ndarray) -> np.ndarray:
    """Scale each state to length 1: equation 8."""
    return states / np.linalg.norm(states, axis=(-2, -1), keepdims=True)


def to_coefficients(states: np.ndarray) -> np.ndarray:
    """Return (N, K) coefficients in a fixed gauge; they are complex if the states are.

    A global phase and conjugation leave |Uc|² unchanged. The first coefficient is made real and
    positive, and then the largest imaginary part positive. If the first coefficient vanishes,
    the first non-zero one is used instead.
    """
    coefficients = states[:, 0] + 1j * states[:, 1] if states.shape[1] == 2 else states[:, 0]
    rows = np.arange(len(coefficients))
    leading_indices = np.argmax(np.abs(coefficients) > ZERO_TOLERANCE, axis=1)
    magnitudes = np.abs(coefficients[rows, leading_indices])
    coefficients = coefficients * (coefficients[rows, leading_indices].conj() / magnitudes)[:, None]
    coefficients[rows, leading_indices] = magnitudes
    coefficients[:, 0] = coefficients[:, 0].real
    needs_conjugation = coefficients.imag[rows, np.abs(coefficients.imag).argmax(axis=1)] < 0
    return np.where(needs_conjugation[:, None], coefficients.conj(), coefficients)


def to_states(coefficients: np.ndarray) -> np.ndarray:
    """Return (N, K) coefficients as states (N, 2, K)."""
    return np.stack([coefficients.real, coefficients.imag], axis=1)
