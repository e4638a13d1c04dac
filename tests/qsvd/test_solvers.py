import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, rosen, rosen_der
from threadpoolctl import threadpool_limits

from qlab.qsvd import _born, _gradient_solvers, _lbfgs, _newton, _solvers
from qlab.qsvd.grid import Stack, draw_random_matrices


def make_problem(K, M, N, matrices, seed):
    stack = Stack.from_profiles(draw_random_matrices(K, M, N, matrices, seed), K)
    return stack.profiles, stack.bases


def fit_problem(observed, bases, *arguments):
    return Stack(observed, bases).fit(*arguments)


def compute_reference_errors(basis, observed, coefficients):
    """Return ‖|Uc|² − p‖² (N, C) for each of N rows and C coefficient vectors."""
    fitted = np.abs(coefficients @ basis) ** 2
    return ((observed[:, None] - fitted[None]) ** 2).sum(axis=-1)


@pytest.mark.parametrize("field", ["real", "complex"])
@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_fit_matches_a_grid_search_at_rank_two(field, solver):
    observed, bases = make_problem(2, 5, 30, 1, seed=3)
    angle, phase = np.meshgrid(
        np.linspace(0, np.pi, 500), np.linspace(0, np.pi, 200) if field == "complex" else [0]
    )
    candidates = np.stack([np.cos(angle), np.sin(angle) * np.exp(1j * phase)], -1).reshape(-1, 2)
    expected = compute_reference_errors(bases[0], observed[0], candidates).min(axis=1)
    actual = fit_problem(observed, bases, field, 0, solver).squared_errors[0]
    assert np.all(actual <= expected * 1.001)
    np.testing.assert_allclose(actual, expected, atol=3e-5)


def test_fit_matches_multistart_bfgs_at_rank_four():
    observed, bases = make_problem(4, 9, 5, 1, seed=1)
    rng = np.random.default_rng(0)

    def evaluate_objective(z, row):
        c = (z[:4] + 1j * z[4:]) / np.linalg.norm(z)
        return compute_reference_errors(bases[0], row[None], c[None]).item()

    expected = [
        min(minimize(evaluate_objective, rng.normal(size=8), args=(row,)).fun for _ in range(10))
        for row in observed[0]
    ]
    actual = fit_problem(observed, bases, "complex", 0).squared_errors[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7)


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(1, 6))
def test_compute_optimality_gaps_gives_a_lower_bound_from_any_state(seed, rank, extra_features):
    observed, bases = make_problem(rank, rank + extra_features, 6, 1, seed)
    random_states = _born.normalize_states(np.random.default_rng(seed).normal(size=(1, 6, 2, rank)))
    bound = _born.compute_squared_errors(bases, observed, random_states)
    bound -= _born.compute_optimality_gaps(bases, observed, random_states)
    assert np.all(bound <= fit_problem(observed, bases, "complex", 0).squared_errors + 1e-12)


def test_fit_bound_is_tight_where_the_problem_is_convex():
    # Every 2 × 2 density matrix has rank at most 2, so the relaxation is exact.
    solution = fit_problem(*make_problem(2, 7, 10, 20, seed=0), "complex", 0)
    assert solution.certified.all()
    np.testing.assert_allclose(solution.squared_bounds, solution.squared_errors, rtol=1e-6)


def test_fit_never_certifies_a_local_minimum():
    problem = make_problem(3, 7, 20, 1, seed=0)
    local_solution = fit_problem(*problem, "real", 0, "nelder-mead")
    best_solution = fit_problem(*problem, "complex", 0)
    is_worse = local_solution.squared_errors > 1.001 * best_solution.squared_errors
    assert is_worse.sum() > 5
    assert not local_solution.certified[is_worse].any()


@pytest.mark.parametrize("part_count", [1, 2])
def test_expand_objective_matches_finite_differences(part_count):
    rank, dimension, pair_count = 3, 3 * part_count, 6
    observed, bases = make_problem(rank, 7, 4, 1, seed=0)
    basis, row = bases[0], observed[0, 0]
    z = _born.normalize_states(np.random.default_rng(0).normal(size=(1, part_count, rank))).ravel()
    first_indices, second_indices = np.tril_indices(rank)
    products = basis[first_indices] * basis[second_indices]
    shapes = [(pair_count, 1), (3, pair_count, 1), (pair_count, 1), (dimension, 1), (2, 1)]
    value, gradient_norm = np.zeros(1), np.zeros(1)
    gradient, hessian = np.zeros((dimension, 1)), np.zeros((dimension, dimension, 1))
    problem = (products @ products.T, (products @ row)[:, None], z[:, None].copy(), rank)
    _newton._expand_objective(
        *problem, tuple(map(np.zeros, shapes)), value, gradient, hessian, gradient_norm
    )

    def compute_half_error(step):
        state = _born.normalize_states((z + step).reshape(1, part_count, rank))
        return _born.compute_squared_errors(basis, row[None], state).item() / 2

    steps = 1e-4 * (np.eye(dimension) - np.outer(z, z))
    numeric_hessian = [
        [
            (
                compute_half_error(a + b)
                - compute_half_error(a - b)
                - compute_half_error(b - a)
                + compute_half_error(-a - b)
            )
            / 4e-8
            for a in steps
        ]
        for b in steps
    ]
    radial = (
        4
        * np.sum(_born.compute_probabilities(basis, z.reshape(1, part_count, rank)) ** 2)
        * np.outer(z, z)
    )
    assert value[0] + row @ row == pytest.approx(2 * compute_half_error(0))
    np.testing.assert_allclose(
        gradient[:, 0],
        [(compute_half_error(a) - compute_half_error(-a)) / 2e-4 for a in steps],
        atol=1e-7,
    )
    np.testing.assert_allclose(hessian[..., 0], np.tril(numeric_hessian + radial), atol=1e-6)


def test_minimize_batch_finds_the_minimum_of_each_row():
    shifts = np.random.default_rng(0).normal(size=(7, 4))

    def evaluate_objective(points, rows):
        shifted_points = points - shifts[rows]
        return np.array([*map(rosen, shifted_points)]), np.array([*map(rosen_der, shifted_points)])

    actual, _ = _lbfgs.minimize_batch(
        evaluate_objective, shifts, np.ones((7, 1)), tolerance=1e-10, max_steps=500
    )
    np.testing.assert_allclose(actual, shifts + 1, atol=1e-5)


def test_minimize_errors_unconstrained_length_matches_its_closed_form():
    observed, bases = make_problem(2, 4, 6, 1, seed=0)
    initial_states = fit_problem(observed, bases, "complex", 0).states[0]
    free_states, _ = _gradient_solvers.minimize_errors(
        bases[0], observed[0], initial_states, is_length_free=True
    )
    q = _born.compute_probabilities(bases[0], _born.normalize_states(free_states))
    expected = np.vecdot(q, observed[0]) / np.vecdot(q, q)
    np.testing.assert_allclose((free_states**2).sum(axis=(1, 2)), expected, rtol=1e-5)


@given(st.integers(0, 1000), st.floats(-3, 3), st.booleans())
def test_to_coefficients_is_invariant_to_phase_and_conjugation(seed, phase, is_conjugated):
    states = _born.normalize_states(np.random.default_rng(seed).normal(size=(5, 2, 4)))
    states[0, :, 0] = 0
    expected = _born.to_coefficients(states)
    rotated = (expected.conj() if is_conjugated else expected) * np.exp(1j * phase)
    np.testing.assert_allclose(
        _born.to_coefficients(_born.to_states(rotated)), expected, atol=1e-12
    )
    np.testing.assert_allclose(np.abs(expected), np.hypot(states[:, 0], states[:, 1]))


def test_fit_states_is_independent_of_chunk_size_and_thread_count(monkeypatch):
    observed, bases = make_problem(3, 8, 70, 2, 0)
    unchunked = fit_problem(observed, bases, "complex")
    monkeypatch.setattr(_solvers, "ROWS_PER_CHUNK", 20)
    chunked = fit_problem(observed, bases, "complex")
    with threadpool_limits(1):
        np.testing.assert_array_equal(
            fit_problem(observed, bases, "complex").states, chunked.states
        )
    np.testing.assert_allclose(chunked.squared_errors, unchunked.squared_errors, atol=1e-12)
