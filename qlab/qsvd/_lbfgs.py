"""L-BFGS on a batch of independent problems, whose evaluations share one matrix product."""

from collections.abc import Callable

import numpy as np

from qlab._utils.jit import compile_cached

Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
HISTORY_LENGTH = 12
CONVERGENCE_WINDOW = 4
# A rejected step is retried until its relative length falls to this value.
MIN_STEP_LENGTH = 1e-4

_compile_kernel = compile_cached(error_model="numpy", fastmath={"contract", "reassoc"}, nogil=True)


def minimize_batch(
    objective: Objective,
    initial_points: np.ndarray,
    curvature: np.ndarray,
    *,
    tolerance: float,
    max_steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise one non-negative function for each row of ``initial_points`` (Nocedal 1980).

    Parameters
    ----------
    objective : callable
        Maps points (B, n) and their row indices (B,) to values (B,) and gradients (B, n).
    initial_points : ndarray of shape (N, n)
        The starting points, whose dtype the solver keeps.
    curvature : ndarray broadcastable to (N, n)
        A positive estimate of the Hessian's diagonal, whose inverse is the preconditioner.
    tolerance : float
        A row stops when its relative decrease over `CONVERGENCE_WINDOW` steps is below this.
    max_steps : int
        The maximum number of steps for each row.

    Returns
    -------
    points : ndarray of shape (N, n)
        The best point of each row.
    values : ndarray of shape (N,)
        The objective at ``points``.
    """
    rows, points, (row_count, dimension) = (
        np.arange(len(initial_points)),
        initial_points.copy(),
        initial_points.shape,
    )
    preconditioner = np.broadcast_to(1 / curvature, initial_points.shape).astype(
        initial_points.dtype, order="C"
    )
    values, gradients = objective(points, rows)
    # Ring buffers of each row's most recent steps and gradient changes.
    steps, gradient_changes = np.zeros(
        (2, row_count, HISTORY_LENGTH, dimension), initial_points.dtype
    )
    inverse_curvatures, alphas = np.zeros((2, row_count, HISTORY_LENGTH))
    step_lengths, hessian_scales = np.ones((2, row_count))
    recent_values = np.full((row_count, CONVERGENCE_WINDOW + 1), np.inf)
    recent_values[:, 0] = values
    state = (
        points,
        gradients,
        preconditioner,
        steps,
        gradient_changes,
        inverse_curvatures,
        step_lengths,
        hessian_scales,
    )
    thresholds = tolerance, float(np.sqrt(np.finfo(initial_points.dtype).tiny))
    for iteration in range(max_steps):
        proposals = np.empty((len(rows), dimension), initial_points.dtype)
        _propose_steps(*state, rows, iteration, alphas, proposals)
        rows = rows[
            : _accept_steps(
                *state,
                rows,
                iteration,
                values,
                recent_values,
                *objective(proposals, rows),
                *thresholds,
            )
        ]
        if not len(rows):
            break
    return points, values


@_compile_kernel
def _propose_steps(
    points: np.ndarray,
    gradients: np.ndarray,
    preconditioner: np.ndarray,
    steps: np.ndarray,
    gradient_changes: np.ndarray,
    inverse_curvatures: np.ndarray,
    step_lengths: np.ndarray,
    hessian_scales: np.ndarray,
    rows: np.ndarray,
    iteration: int,
    alphas: np.ndarray,
    proposals: np.ndarray,
) -> None:
    """Run the two-loop recursion on ``rows`` (B,); store the steps; fill ``proposals`` (B, n)."""
    scalar, dimension, oldest_iteration = (
        points.dtype.type,
        points.shape[1],
        max(iteration - HISTORY_LENGTH, 0),
    )
    for batch_index in range(len(rows)):
        row = rows[batch_index]
        for i in range(dimension):
            proposals[batch_index, i] = gradients[row, i]
        for past_iteration in range(iteration - 1, oldest_iteration - 1, -1):
            slot, dot_product = past_iteration % HISTORY_LENGTH, scalar(0)
            for i in range(dimension):
                dot_product += steps[row, slot, i] * proposals[batch_index, i]
            coefficient = scalar(inverse_curvatures[row, slot] * dot_product)
            alphas[row, slot] = coefficient
            for i in range(dimension):
                proposals[batch_index, i] -= coefficient * gradient_changes[row, slot, i]
        for i in range(dimension):
            proposals[batch_index, i] *= scalar(hessian_scales[row]) * preconditioner[row, i]
        for past_iteration in range(oldest_iteration, iteration):
            slot, dot_product = past_iteration % HISTORY_LENGTH, scalar(0)
            for i in range(dimension):
                dot_product += gradient_changes[row, slot, i] * proposals[batch_index, i]
            coefficient = scalar(alphas[row, slot] - inverse_curvatures[row, slot] * dot_product)
            for i in range(dimension):
                proposals[batch_index, i] += coefficient * steps[row, slot, i]
        for i in range(dimension):
            step = scalar(-step_lengths[row]) * proposals[batch_index, i]
            steps[row, iteration % HISTORY_LENGTH, i], proposals[batch_index, i] = (
                step,
                points[row, i] + step,
            )


@_compile_kernel
def _accept_steps(
    points: np.ndarray,
    gradients: np.ndarray,
    preconditioner: np.ndarray,
    steps: np.ndarray,
    gradient_changes: np.ndarray,
    inverse_curvatures: np.ndarray,
    step_lengths: np.ndarray,
    hessian_scales: np.ndarray,
    rows: np.ndarray,
    iteration: int,
    values: np.ndarray,
    recent_values: np.ndarray,
    proposal_values: np.ndarray,
    proposal_gradients: np.ndarray,
    tolerance: float,
    min_curvature: float,
) -> int:
    """Accept the steps that lower the objective, and return the number of unconverged rows.

    The indices of those rows are moved to the front of ``rows``.
    """
    scalar, dimension, slot, active_count = (
        points.dtype.type,
        points.shape[1],
        iteration % HISTORY_LENGTH,
        0,
    )
    for batch_index in range(len(rows)):
        row, curvature, squared_change_norm = rows[batch_index], scalar(0), scalar(0)
        # A rejected step still measures curvature, so it enters the history like any other.
        for i in range(dimension):
            change = proposal_gradients[batch_index, i] - gradients[row, i]
            gradient_changes[row, slot, i] = change
            curvature += steps[row, slot, i] * change
            squared_change_norm += change * preconditioner[row, i] * change
        is_convex, is_improved = (
            curvature > min_curvature and squared_change_norm > min_curvature,
            proposal_values[batch_index] < values[row],
        )
        inverse_curvatures[row, slot] = 1 / curvature if is_convex else 0.0
        hessian_scales[row] = curvature / squared_change_norm if is_convex else hessian_scales[row]
        step_lengths[row] = (
            (1.0 if is_convex else 2 * step_lengths[row]) if is_improved else step_lengths[row] / 4
        )
        if is_improved:
            values[row] = proposal_values[batch_index]
            for i in range(dimension):
                points[row, i] += steps[row, slot, i]
                gradients[row, i] = proposal_gradients[batch_index, i]
        recent_values[row, (iteration + 1) % (CONVERGENCE_WINDOW + 1)] = values[row]
        decrease = recent_values[row, (iteration + 2) % (CONVERGENCE_WINDOW + 1)] - values[row]
        if decrease > tolerance * values[row] or (
            not is_improved and step_lengths[row] > MIN_STEP_LENGTH and decrease == 0
        ):
            rows[active_count] = row
            active_count += 1
    return active_count
