"""Step 6: minimise G² over the state and the unitaries, by L-BFGS from random starts.

Steps are taken in the Lie algebra, so each U stays unitary and old gradients need no transport.
Budgets count arithmetic operations, not seconds, so that results do not depend on the machine.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numba import uint64

from qlab._utils.progress import suppress_progress, track_progress
from qlab._utils.threads import open_thread_pool
from qlab.hsm._design import Design, sample_point
from qlab.hsm._projectors import backpropagate_gradient, compile_kernel, propagate_state
from qlab.hsm._tables import Tables

HISTORY_SIZE, CONVERGENCE_WINDOW, MAX_ITERATIONS = 20, 20, 5000
# A run stops when G² falls by less than its tolerance over `CONVERGENCE_WINDOW` iterations.
FINE_TOLERANCE, COARSE_TOLERANCE = 2e-4, 0.02
# Differences from the best G² below which a start is refined, and counts as agreeing.
REFINEMENT_THRESHOLD, AGREEMENT_TOLERANCE = 0.5, 0.02
# With fewer operations per iteration, a fit's time is spent in Python, which holds the GIL.
MIN_THREADED_OPERATIONS, MAX_THREADS = 100_000, 32
# Line search: the Armijo constant, the shrink factor, and the predicted decrease at which it stops.
ARMIJO_CONSTANT, BACKTRACKING_FACTOR, MIN_DECREASE = 1e-4, 0.3, 1e-11


class OptimizationResult(NamedTuple):
    """The final point of one start, its G², its iteration count, and whether it converged."""

    point: np.ndarray
    g2: float
    steps: int
    converged: bool


class StartBudget(NamedTuple):
    """Run ``min_starts`` to ``max_starts`` starts, until enough agree or operations run out."""

    min_starts: int
    max_starts: int
    min_agreeing_starts: int
    max_operations: float


FINAL_BUDGET, SCREENING_BUDGET = StartBudget(20, 200, 5, 5e9), StartBudget(3, 20, 3, 1e8)


def minimize_g2(
    design: Design,
    tables: Tables,
    point: np.ndarray,
    tolerance: float = FINE_TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> OptimizationResult:
    """Minimise G² locally, starting from ``point``."""
    problem = (design, tables.counts, tables.totals)
    point, g2, iteration_count, has_converged = _run_lbfgs(
        *problem, point, design.step_length, tolerance, max_iterations
    )
    return OptimizationResult(point, max(g2, 0.0), iteration_count, has_converged)


def run_multistart(
    design: Design, tables: Tables, budget: StartBudget, seed: int
) -> list[OptimizationResult]:
    """Minimise G² from random starting points; return the results, lowest G² first."""
    rng = np.random.default_rng(seed)
    results: list[OptimizationResult] = []
    best_g2, operation_count = np.inf, 0.0
    with track_progress(budget.max_starts, "Starts") as advance:
        for start_count in itertools.count(1):
            result = minimize_g2(design, tables, sample_point(design, rng), COARSE_TOLERANCE)
            if result.g2 < best_g2 + REFINEMENT_THRESHOLD:
                refined = minimize_g2(design, tables, result.point)
                result = refined._replace(steps=result.steps + refined.steps)
            results.append(result)
            best_g2, operation_count = (
                min(best_g2, result.g2),
                operation_count + result.steps * design.operations_per_iteration,
            )
            agreeing_count = sum(other.g2 <= best_g2 + AGREEMENT_TOLERANCE for other in results)
            has_consensus = (
                start_count >= budget.min_starts and agreeing_count >= budget.min_agreeing_starts
            )
            if (
                has_consensus
                or start_count == budget.max_starts
                or operation_count > budget.max_operations
            ):
                break
            advance(1)
    return sorted(results, key=lambda result: result.g2)


def fit_samples[T](
    design: Design, fit: Callable[[Tables], T], samples: Iterable[Tables]
) -> Iterator[T]:
    """Yield ``fit`` of each sample in order. A large design uses as many threads as BLAS."""
    if design.operations_per_iteration < MIN_THREADED_OPERATIONS:
        yield from map(fit, samples)
        return
    with open_thread_pool(MAX_THREADS) as pool:
        yield from pool.map(suppress_progress()(fit), samples)


@compile_kernel
def apply_step(design: Design, point: np.ndarray, step: np.ndarray, length: float) -> np.ndarray:
    """Apply length × step: renormalise ψ, and rotate each U by Cayley's (I − K/2)⁻¹(I + K/2)."""
    new_point = np.zeros(len(point), np.complex128)
    dimension, norm = design.dimension, 0.0
    for i in range(dimension):
        new_point[i] = point[i] + length * complex(step[i], step[dimension + i])
        norm += new_point[i].real ** 2 + new_point[i].imag ** 2
    for i in range(dimension):
        new_point[i] *= 1 / np.sqrt(norm)
    for frame in range(len(design.frames)):
        offset, n = design.frames[frame, 0], design.frames[frame, 1]
        # The new U is 2(I − K/2)⁻¹U − U. The Hermitian part of I − K/2 is I: no pivot can vanish.
        system = np.zeros((2, n, 2 * n))
        for i in range(n):
            for j in range(n):
                x = length * step[dimension + offset + i * n + j] / 4
                transposed = length * step[dimension + offset + j * n + i] / 4
                system[0, i, j], system[1, i, j] = (i == j) - x + transposed, -x - transposed
                entry = point[offset + j * n + i]
                system[0, i, n + j], system[1, i, n + j] = entry.real, entry.imag
        for k in range(n):
            inverse = complex(system[0, k, k], -system[1, k, k])
            inverse *= 1 / (inverse.real**2 + inverse.imag**2)
            for i in range(n):
                if i != k:
                    ratio = complex(system[0, i, k], system[1, i, k]) * inverse
                    for j in range(uint64(k + 1), uint64(2 * n)):
                        a, b = system[0, k, j], system[1, k, j]
                        system[0, i, j] -= ratio.real * a - ratio.imag * b
                        system[1, i, j] -= ratio.real * b + ratio.imag * a
        for i in range(n):
            inverse = complex(system[0, i, i], -system[1, i, i])
            inverse *= 2 / (inverse.real**2 + inverse.imag**2)
            for j in range(n):
                solved = complex(system[0, i, n + j], system[1, i, n + j]) * inverse
                new_point[offset + j * n + i] = solved - point[offset + j * n + i]
    return new_point


@compile_kernel
def _run_lbfgs(
    design: Design,
    counts: np.ndarray,
    totals: np.ndarray,
    point: np.ndarray,
    parameter_count: int,
    tolerance: float,
    max_iterations: int,
) -> tuple[np.ndarray, float, int, bool]:
    """Run Nocedal's (1980) two-loop recursion with a backtracking line search."""
    steps, gradient_changes = (
        np.zeros((HISTORY_SIZE, parameter_count)),
        np.zeros((HISTORY_SIZE, parameter_count)),
    )
    curvatures, alphas = np.zeros(HISTORY_SIZE), np.zeros(HISTORY_SIZE)
    weights, g2_history = np.zeros(len(counts)), np.zeros(max_iterations + 1)
    probabilities, states, matrices = propagate_state(design, point)
    g2, scale, update_count = _compute_g2(counts, totals, probabilities), 0.0, 0
    previous_negative_gradient, direction, length = (
        np.zeros(parameter_count),
        np.zeros(parameter_count),
        0.0,
    )
    for iteration in range(max_iterations):
        g2_history[iteration] = g2
        if (
            iteration >= CONVERGENCE_WINDOW
            and g2_history[iteration - CONVERGENCE_WINDOW] - g2 < tolerance
        ):
            return point, g2, iteration, True
        for cell in range(len(counts)):
            weights[cell] = 2 * counts[cell] / probabilities[cell]
        gradients = np.zeros((1, parameter_count))
        backpropagate_gradient(design, states, matrices, weights, gradients)
        negative_gradient = gradients[0]
        curvature = length * (
            _compute_dot(direction, previous_negative_gradient)
            - _compute_dot(direction, negative_gradient)
        )
        if curvature > 0:
            slot = update_count % HISTORY_SIZE
            for i in range(parameter_count):
                steps[slot, i], gradient_changes[slot, i] = (
                    length * direction[i],
                    previous_negative_gradient[i] - negative_gradient[i],
                )
            curvatures[slot], update_count = curvature, update_count + 1
            scale = curvature / _compute_dot(gradient_changes[slot], gradient_changes[slot])
        elif not update_count:
            scale = 0.1 / np.sqrt(_compute_dot(negative_gradient, negative_gradient) + 1)
        for i in range(parameter_count):
            previous_negative_gradient[i] = direction[i] = negative_gradient[i]
        oldest = max(update_count - HISTORY_SIZE, 0)
        for update_index in range(update_count - 1, oldest - 1, -1):
            slot = update_index % HISTORY_SIZE
            alphas[slot] = _compute_dot(steps[slot], direction) / curvatures[slot]
            _add_scaled(direction, -alphas[slot], gradient_changes[slot])
        for i in range(parameter_count):
            direction[i] *= scale
        for update_index in range(oldest, update_count):
            slot = update_index % HISTORY_SIZE
            correction = (
                alphas[slot] - _compute_dot(gradient_changes[slot], direction) / curvatures[slot]
            )
            _add_scaled(direction, correction, steps[slot])
        decrease_rate, length = _compute_dot(direction, negative_gradient), 1.0
        while True:
            if not length * decrease_rate > MIN_DECREASE:
                return point, g2, iteration, True
            candidate = apply_step(design, point, direction, length)
            probabilities, states, matrices = propagate_state(design, candidate)
            candidate_g2 = _compute_g2(counts, totals, probabilities)
            if candidate_g2 <= g2 - ARMIJO_CONSTANT * length * decrease_rate:
                break
            length *= BACKTRACKING_FACTOR
        point, g2 = candidate, candidate_g2
    return point, g2, max_iterations, False


@compile_kernel
def _compute_g2(counts: np.ndarray, totals: np.ndarray, probabilities: np.ndarray) -> float:
    total = 0.0
    for cell in range(len(counts)):
        if counts[cell] > 0:
            total += 2 * counts[cell] * np.log(counts[cell] / (totals[cell] * probabilities[cell]))
    return total


@compile_kernel
def _compute_dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compile_kernel
def _add_scaled(target: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * vector[i]
