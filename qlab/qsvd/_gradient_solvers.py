"""L-BFGS on the scale-invariant objective ‖|Uc|²/‖Uc‖² − p‖², for large K and a learned U."""

import numpy as np

from qlab._utils.jit import compile_cached
from qlab.qsvd import _born, _lbfgs

MAX_STEPS = 300


def improve_states(
    bases: np.ndarray,
    observed: np.ndarray,
    offsets: np.ndarray,
    is_pending: np.ndarray,
    states: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Run L-BFGS from every start for the pending rows; see `_solvers.SolverFunction`."""
    for matrix_index, basis in enumerate(bases):
        rows = np.flatnonzero(is_pending[matrix_index])
        if not len(rows):
            continue
        targets = observed[matrix_index, rows]
        initial_states = _born.compute_initial_states(basis, targets, offsets.shape[1])
        for offset in offsets:
            new_states, new_errors = minimize_errors(
                basis, targets, _born.normalize_states(initial_states + offset)
            )
            is_improved = new_errors < errors[matrix_index, rows]
            states[matrix_index, rows[is_improved]] = _born.normalize_states(
                new_states[is_improved]
            )
            errors[matrix_index, rows[is_improved]] = new_errors[is_improved]


def minimize_errors(
    basis: np.ndarray,
    observed: np.ndarray,
    initial_states: np.ndarray,
    *,
    is_length_free: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Run L-BFGS from ``initial_states`` (N, parts, K), in the dtype of ``basis`` (K, M).

    Return the unnormalised states, and their squared errors against ``observed`` (N, M). With
    ``is_length_free`` the model is q = |Uc|² for a c of any length, as in the paper's test 1.
    """

    def evaluate_objective(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        amplitudes = _born.compute_amplitudes(basis, points.reshape(-1, *initial_states.shape[1:]))
        errors = _compute_errors_and_gradients(amplitudes, observed, rows, not is_length_free)
        return errors, (amplitudes.reshape(-1, amplitudes.shape[-1]) @ basis.T).reshape(
            points.shape
        )

    solutions, errors = _lbfgs.minimize_batch(
        evaluate_objective,
        initial_states.astype(basis.dtype).reshape(len(initial_states), -1),
        _estimate_state_curvature(observed)[:, None],
        tolerance=1e-4 if basis.dtype == np.float32 else 1e-10,
        max_steps=MAX_STEPS,
    )
    return solutions.reshape(initial_states.shape).astype(float), errors


def learn_basis(basis: np.ndarray, observed: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Minimise the error jointly over ``basis`` (K, M) and ``states``; return orthonormal rows.

    This step is qlab's, not the paper's. The arguments are a fitted model of ``observed`` (N, M).
    """
    observed = observed.astype(np.float32)
    rows, basis_size = np.arange(len(observed)), basis.size

    def evaluate_objective(points: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u, z = (
            points[0, :basis_size].reshape(basis.shape),
            points[0, basis_size:].reshape(-1, len(basis)),
        )
        amplitudes = z @ u
        errors = _compute_errors_and_gradients(
            amplitudes.reshape(*states.shape[:2], -1), observed, rows, True
        )
        gradient = np.concatenate([(z.T @ amplitudes).ravel(), (amplitudes @ u.T).ravel()])
        return errors.sum(keepdims=True), gradient[None]

    # Gauss–Newton diagonal, 8 Σₙ|cₙₖ|²pₙᵢ, with lower limits for unused features and basis vectors.
    basis_curvature = 8 * (np.sum(states**2, axis=1) + 1e-4).T @ (observed + observed.mean())
    state_curvature = np.repeat(_estimate_state_curvature(observed), states[0].size)
    solutions, _ = _lbfgs.minimize_batch(
        evaluate_objective,
        np.concatenate([basis.ravel(), states.ravel()], dtype=np.float32)[None],
        np.concatenate([basis_curvature.ravel(), state_curvature], dtype=np.float32)[None],
        tolerance=1e-5,
        max_steps=MAX_STEPS,
    )
    return np.linalg.qr(solutions[0, :basis_size].reshape(basis.shape).T.astype(float)).Q.T


def _estimate_state_curvature(observed: np.ndarray) -> np.ndarray:
    """Estimate each row's second derivative in c, (N,)."""
    return 8 * np.vecdot(observed, observed)


@compile_cached(fastmath=True, nogil=True)
def _compute_errors_and_gradients(
    amplitudes: np.ndarray, observed: np.ndarray, rows: np.ndarray, is_normalized: bool
) -> np.ndarray:
    """Return f = ‖q − p‖² (B,), and overwrite ``amplitudes`` y (B, parts, M) with ∂f/∂y.

    With q = |y|²/‖y‖² and e = q − p that is 4(e − eᵀq)y/‖y‖². Unnormalised, it is 4ey.
    """
    batch_size, part_count, feature_count = amplitudes.shape
    errors, fitted = (
        np.empty(batch_size, amplitudes.dtype),
        np.empty(feature_count, amplitudes.dtype),
    )
    scalar = amplitudes.dtype.type
    for n in range(batch_size):
        target, total = observed[rows[n]], scalar(0)
        fitted[:] = 0
        for part_index in range(part_count):
            for i in range(feature_count):
                square = amplitudes[n, part_index, i] * amplitudes[n, part_index, i]
                fitted[i] += square
                total += square
        scale = scalar(1) / total if is_normalized else scalar(1)
        error, overlap = scalar(0), scalar(0)
        for i in range(feature_count):
            residual = scale * fitted[i] - target[i]
            error += residual * residual
            overlap += residual * fitted[i]
            fitted[i] = residual
        overlap = scale * overlap if is_normalized else scalar(0)
        errors[n] = error
        for part_index in range(part_count):
            for i in range(feature_count):
                amplitudes[n, part_index, i] *= scalar(4) * scale * (fitted[i] - overlap)
    return errors
