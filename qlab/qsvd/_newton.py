"""Damped Newton descent on the sphere: the compiled solver for small K.

The objective ‖|Uc|² − p‖² is a quartic in c. It depends on the basis only through the fourth
moments T = Σᵢ uᵢ⊗uᵢ⊗uᵢ⊗uᵢ and on a row only through B = Uᵀdiag(p)U, so a step costs the same
for any number of features. One problem is too small to fill a SIMD register; the kernel
therefore advances `LANE_COUNT` problems together, with the SIMD lane as every array's last axis.
"""

import numpy as np
from numba import njit

from qlab._utils.jit import compile_cached
from qlab.qsvd import _born

LANE_COUNT = 32
# Each rule is (gradient tolerance relative to ‖p‖², maximum number of steps). Restarts use the
# coarse rule, and only the best one is refined, if it lowers the error.
FINE_STOPPING_RULE, COARSE_STOPPING_RULE = (1e-11, 200), (3e-4, 25)
ROUNDING_TOLERANCE = 1e-14
# Factors of the damping after an accepted and a rejected step.
DAMPING_DECREASE, DAMPING_INCREASE = 0.2, 4.0

# Fused multiply-adds only: reordering sums would let a result depend on its lane.
_compile_kernel = compile_cached(error_model="numpy", fastmath={"contract"}, nogil=True)
_compile_inline = njit(inline="always")


def improve_states(
    bases: np.ndarray,
    observed: np.ndarray,
    offsets: np.ndarray,
    is_pending: np.ndarray,
    states: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Run Newton's method from every start for the pending rows; see `_solvers.SolverFunction`."""
    first_indices, second_indices = np.tril_indices(bases.shape[1])
    products = np.ascontiguousarray(bases[:, first_indices] * bases[:, second_indices])
    problem = (products @ products.mT, observed @ products.mT, np.vecdot(observed, observed))
    initial_states = _born.compute_initial_states(bases, observed, offsets.shape[1])
    # The paper's matrices have too few rows to fill the lanes with one start each.
    lane_count = LANE_COUNT if observed.shape[1] > LANE_COUNT // 2 else LANE_COUNT // 2
    if len(offsets) > 1:
        previous_errors = errors.copy()
        _minimize_errors(
            *problem,
            initial_states,
            offsets,
            is_pending,
            states,
            errors,
            LANE_COUNT,
            *COARSE_STOPPING_RULE,
        )
        initial_states, offsets, is_pending = states, 0 * offsets[:1], errors < previous_errors
        errors[is_pending] = np.inf
    _minimize_errors(
        *problem,
        initial_states,
        offsets,
        is_pending,
        states,
        errors,
        lane_count,
        *FINE_STOPPING_RULE,
    )


@_compile_kernel
def _minimize_errors(
    moments: np.ndarray,
    targets: np.ndarray,
    scales: np.ndarray,
    initial_states: np.ndarray,
    offsets: np.ndarray,
    is_pending: np.ndarray,
    states: np.ndarray,
    best_errors: np.ndarray,
    lane_count: int,
    tolerance: float,
    max_steps: int,
) -> None:
    """Minimise from each initial state + offset for every pending row.

    ``states`` and ``best_errors`` are overwritten where the error decreases.
    """
    matrix_count, row_count, part_count, rank = initial_states.shape
    dimension, pair_count, start_count = part_count * rank, targets.shape[2], len(offsets)
    point, new_point, step = (
        np.ones((dimension, lane_count)),
        np.ones((dimension, lane_count)),
        np.zeros((dimension, lane_count)),
    )
    gradient, newton_step = np.zeros((dimension, lane_count)), np.zeros((dimension, lane_count))
    target, hessian = (
        np.zeros((pair_count, lane_count)),
        np.zeros((dimension, dimension, lane_count)),
    )
    blocks, sums = np.zeros((3, pair_count, lane_count)), np.zeros((2, lane_count))
    workspace = (np.zeros_like(target), blocks, np.zeros_like(target), np.zeros_like(step), sums)
    value, new_value, gradient_norm = (
        np.zeros(lane_count),
        np.zeros(lane_count),
        np.zeros(lane_count),
    )
    damping, shift, scale, is_accepted = (
        np.ones(lane_count),
        np.ones(lane_count),
        np.ones(lane_count),
        np.zeros(lane_count),
    )
    lane_rows, lane_starts, step_counts = (
        np.full(lane_count, -1),
        np.full(lane_count, 0),
        np.full(lane_count, 0),
    )
    best_starts = np.full(row_count, 0)

    # ``lane_count`` is an argument because LLVM unrolls fixed-length loops instead of vectorising.
    for matrix_index in range(matrix_count):
        next_row, next_start = 0, 0
        best_starts[:] = 0
        while True:
            active_count = 0
            for lane in range(lane_count):
                if lane_rows[lane] < 0:
                    while next_row < row_count and not is_pending[matrix_index, next_row]:
                        next_row += 1
                    if next_row == row_count:
                        continue
                    lane_rows[lane], lane_starts[lane], step_counts[lane] = next_row, next_start, 0
                    for r in range(part_count):
                        for a in range(rank):
                            point[r * rank + a, lane] = initial_states[matrix_index, next_row, r, a]
                            step[r * rank + a, lane] = offsets[next_start, r, a]
                    for pair in range(pair_count):
                        target[pair, lane] = targets[matrix_index, next_row, pair]
                    scale[lane] = scales[matrix_index, next_row]
                    value[lane], damping[lane] = np.inf, 0.5 * scale[lane]
                    next_start += 1
                    if next_start == start_count:
                        next_row, next_start = next_row + 1, 0
                active_count += 1
            if active_count == 0:
                break

            _retract_to_sphere(point, step, new_point, gradient_norm)
            _expand_objective(
                moments[matrix_index],
                target,
                new_point,
                rank,
                workspace,
                new_value,
                gradient,
                hessian,
                gradient_norm,
            )
            for lane in range(lane_count):
                new_value[lane] += scale[lane]
                is_improved = new_value[lane] <= value[lane] + ROUNDING_TOLERANCE * scale[lane]
                is_accepted[lane] = 1.0 if is_improved else 0.0
                value[lane] = new_value[lane] if is_improved else value[lane]
                factor = DAMPING_DECREASE if is_improved else DAMPING_INCREASE
                damping[lane] = max(factor * damping[lane], ROUNDING_TOLERANCE * scale[lane])
                shift[lane] = damping[lane] + 2.0 * gradient_norm[lane]
            _solve_newton_step(hessian, gradient, shift, newton_step)
            for i in range(dimension):
                for lane in range(lane_count):
                    point[i, lane] = new_point[i, lane] if is_accepted[lane] else point[i, lane]
                for lane in range(lane_count):
                    step[i, lane] = (
                        newton_step[i, lane] if is_accepted[lane] else 0.25 * step[i, lane]
                    )

            for lane in range(lane_count):
                step_counts[lane] += 1
                is_converged = is_accepted[lane] and gradient_norm[lane] <= tolerance * scale[lane]
                row = lane_rows[lane]
                if row < 0 or not (is_converged or step_counts[lane] == max_steps):
                    continue
                lane_rows[lane] = -1
                # Ties go to the earlier start, so that the order of finishing does not matter.
                wins_tie = (
                    value[lane] == best_errors[matrix_index, row]
                    and lane_starts[lane] < best_starts[row]
                )
                if value[lane] < best_errors[matrix_index, row] or wins_tie:
                    best_errors[matrix_index, row], best_starts[row] = (
                        value[lane],
                        lane_starts[lane],
                    )
                    for r in range(part_count):
                        for a in range(rank):
                            states[matrix_index, row, r, a] = point[r * rank + a, lane]


@_compile_kernel
def _retract_to_sphere(
    point: np.ndarray, step: np.ndarray, new_point: np.ndarray, scratch: np.ndarray
) -> None:
    """Set new_point = (point + step) / ‖point + step‖; ``scratch`` holds the norms."""
    dimension, lane_count = point.shape
    for lane in range(lane_count):
        scratch[lane] = 0.0
    for i in range(dimension):
        for lane in range(lane_count):
            scratch[lane] += (point[i, lane] + step[i, lane]) ** 2
    for lane in range(lane_count):
        scratch[lane] = 1.0 / np.sqrt(scratch[lane])
    for i in range(dimension):
        for lane in range(lane_count):
            new_point[i, lane] = (point[i, lane] + step[i, lane]) * scratch[lane]


@_compile_kernel
def _expand_objective(
    moments: np.ndarray,
    target: np.ndarray,
    z: np.ndarray,
    rank: int,
    workspace: tuple[np.ndarray, ...],
    value: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    gradient_norm: np.ndarray,
) -> None:
    """Expand half the objective to second order on the sphere, at the unit vector z = vec Z.

    With Wʳˢ = T·(ZᵣZₛᵀ), Q = ΣᵣWʳʳ, S = 2(Q − B) and μ = ⟨S, ZZᵀ⟩:

        value    = ‖q‖² − 2qᵀp            (the objective less ‖p‖²)
        gradient = g = vec SZ − μz,       gradient_norm = ‖g‖
        hessian  = 4W + I⊗S − μI − vzᵀ − zvᵀ,   v = 4(vec BZ − (qᵀp)z) + 3g    (lower triangle)

    That is JᵀJ + I⊗S − μI − gzᵀ − zgᵀ + 4‖q‖²zzᵀ, whose last term penalises radial steps.
    """
    dimension, lane_count = z.shape
    outer, w, s, v, sums = workspace
    pair_count, is_complex = len(moments), dimension > rank
    _contract_moments(moments, z, 0, 0, rank, outer, w[0])
    if is_complex:
        _contract_moments(moments, z, rank, 0, rank, outer, w[1])
        _contract_moments(moments, z, rank, rank, rank, outer, w[2])
    for pair in range(pair_count):
        for lane in range(lane_count):
            s[pair, lane] = 2.0 * (w[0, pair, lane] + w[2, pair, lane] - target[pair, lane])

    for lane in range(lane_count):
        sums[0, lane], sums[1, lane], gradient_norm[lane] = 0.0, 0.0, 0.0
    for offset in range(0, dimension, rank):
        for a in range(rank):
            i = offset + a
            for lane in range(lane_count):
                gradient[i, lane], v[i, lane] = 0.0, 0.0
            for b in range(rank):
                pair = _get_pair_index(a, b)
                for lane in range(lane_count):
                    gradient[i, lane] += s[pair, lane] * z[offset + b, lane]
                    v[i, lane] += target[pair, lane] * z[offset + b, lane]
            for lane in range(lane_count):
                sums[0, lane] += z[i, lane] * gradient[i, lane]
                sums[1, lane] += z[i, lane] * v[i, lane]

    # So far `gradient` is vec SZ, `v` is vec BZ, and the two sums are μ and qᵀp.
    for lane in range(lane_count):
        value[lane] = 0.5 * sums[0, lane] - sums[1, lane]
    for i in range(dimension):
        for lane in range(lane_count):
            g = gradient[i, lane] - sums[0, lane] * z[i, lane]
            gradient[i, lane] = g
            v[i, lane] = 4.0 * (v[i, lane] - sums[1, lane] * z[i, lane]) + 3.0 * g
        for lane in range(lane_count):
            gradient_norm[lane] += gradient[i, lane] ** 2
    for lane in range(lane_count):
        gradient_norm[lane] = np.sqrt(gradient_norm[lane])

    for i in range(dimension):
        for j in range(i + 1):
            r, t = int(i >= rank), int(j >= rank)
            pair = _get_pair_index(i - r * rank, j - t * rank)
            is_same_part, is_diagonal = 1.0 * (r == t), 1.0 * (i == j)
            for lane in range(lane_count):
                hessian[i, j, lane] = (
                    4.0 * w[r + t, pair, lane]
                    + is_same_part * s[pair, lane]
                    - is_diagonal * sums[0, lane]
                    - v[i, lane] * z[j, lane]
                    - z[i, lane] * v[j, lane]
                )


@_compile_inline
def _get_pair_index(a: int, b: int) -> int:
    """Return the index of {a, b} in `numpy.tril_indices` order."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@_compile_inline
def _contract_moments(
    moments: np.ndarray,
    z: np.ndarray,
    x_offset: int,
    y_offset: int,
    rank: int,
    outer: np.ndarray,
    quartic: np.ndarray,
) -> None:
    """Set quartic = T·(xyᵀ), where x and y start at ``x_offset`` and ``y_offset`` in ``z``."""
    for a in range(rank):
        for b in range(a + 1):
            pair, weight = _get_pair_index(a, b), 0.5 if a == b else 1.0
            for lane in range(z.shape[1]):
                outer[pair, lane] = weight * (
                    z[x_offset + a, lane] * z[y_offset + b, lane]
                    + z[x_offset + b, lane] * z[y_offset + a, lane]
                )
    np.dot(moments, outer, quartic)


@_compile_kernel
def _solve_newton_step(
    hessian: np.ndarray, gradient: np.ndarray, shift: np.ndarray, step: np.ndarray
) -> None:
    """Solve (hessian + shift·I) step = −gradient by Cholesky, overwriting the lower triangle.

    A negative pivot is replaced by its absolute value, which still gives a descent direction.
    """
    dimension, lane_count = gradient.shape
    for i in range(dimension):
        for j in range(i + 1):
            for k in range(j):
                for lane in range(lane_count):
                    hessian[i, j, lane] -= hessian[i, k, lane] * hessian[j, k, lane]
            if j < i:
                for lane in range(lane_count):
                    hessian[i, j, lane] *= hessian[j, j, lane]
        for lane in range(lane_count):
            pivot = max(abs(hessian[i, i, lane] + shift[lane]), shift[lane])
            hessian[i, i, lane] = 1.0 / np.sqrt(pivot)
    for i in range(dimension):
        for lane in range(lane_count):
            step[i, lane] = -gradient[i, lane]
        for k in range(i):
            for lane in range(lane_count):
                step[i, lane] -= hessian[i, k, lane] * step[k, lane]
        for lane in range(lane_count):
            step[i, lane] *= hessian[i, i, lane]
    for i in range(dimension - 1, -1, -1):
        for k in range(i + 1, dimension):
            for lane in range(lane_count):
                step[i, lane] -= hessian[k, i, lane] * step[k, lane]
        for lane in range(lane_count):
            step[i, lane] *= hessian[i, i, lane]
