"""Stage 3 of the paper: fit each row's state, with restarts for the uncertified rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qlab._utils.threads import open_thread_pool
from qlab.qsvd import _born, _gradient_solvers, _nelder_mead, _newton

SOLVERS = ("auto", "newton", "lbfgs", "nelder-mead")
MAX_AUTO_NEWTON_RANK = 12
# A row is certified if its squared error is within this fraction of its lower bound.
CERTIFICATE_TOLERANCE = 1e-4
# A distance below this fraction of the data's norm counts as an exact fit.
EXACT_FIT_TOLERANCE = 1e-6
# The approximate size of a thread's task. It is fixed, so results are the same at any thread count.
ROWS_PER_CHUNK = 1024

# The arguments are bases (G, K, M), observed (G, N, M), offsets (starts, parts, K), is_pending
# (G, N), states (G, N, parts, K) and errors (G, N). The function overwrites states and errors for
# each pending row whose error it lowers.
SolverFunction = Callable[
    [np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray], None
]
_SOLVER_FUNCTIONS: dict[str, SolverFunction] = {
    "newton": _newton.improve_states,
    "lbfgs": _gradient_solvers.improve_states,
    "nelder-mead": _nelder_mead.improve_states,
}


@dataclass(frozen=True)
class Solution:
    """The fitted states of N rows, with their errors and optimality certificates.

    Attributes
    ----------
    states : ndarray of shape (..., N, parts, K)
        Unit coefficient vectors, as real and (if parts is 2) imaginary parts.
    squared_errors : ndarray of shape (..., N)
        Each row's ‖q − p‖².
    squared_bounds : ndarray of shape (..., N)
        Lower bounds on the global minima of ``squared_errors``.
    certified : ndarray of bool, of shape (..., N)
        Whether the error is within `CERTIFICATE_TOLERANCE` of its bound.
    """

    states: np.ndarray
    squared_errors: np.ndarray
    squared_bounds: np.ndarray
    certified: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        """The Frobenius distance of each matrix, of shape (...,)."""
        return np.sqrt(self.squared_errors.sum(axis=-1))


def resolve_solver(solver: str, rank: int) -> str:
    """Resolve "auto": a Newton step costs K⁴ and an L-BFGS step K·M."""
    if solver != "auto":
        return solver
    return "newton" if rank <= MAX_AUTO_NEWTON_RANK else "lbfgs"


def get_default_start_count(solver: str, rank: int, feature_count: int) -> int:
    """Return the number of starts for an uncertified row, which is lower for costly solvers."""
    if solver == "newton":
        return int(np.clip(10 * (rank - 1), 1, 32))
    return int(np.clip(100_000 // (rank * feature_count), 1, 12)) if solver == "lbfgs" else 1


def fit_states(
    bases: np.ndarray, observed: np.ndarray, offsets: np.ndarray, solver: str
) -> Solution:
    """Fit unit coefficients to G matrices at once: equation 9.

    Parameters
    ----------
    bases : ndarray of shape (G, K, M)
        Orthonormal rows.
    observed : ndarray of shape (G, N, M)
        Rows that sum to 1.
    offsets : ndarray of shape (starts, parts, K)
        The result of `_born.draw_start_offsets`.
    solver : {"newton", "lbfgs", "nelder-mead"}
        The optimiser.

    Returns
    -------
    Solution
        Arrays with the leading axes (G, N).
    """
    chunk_count = observed.shape[1] // ROWS_PER_CHUNK
    # The other solvers spend their time in BLAS, which has threads of its own, or in Python.
    if solver != "newton" or chunk_count < 2:
        return _fit_chunk(bases, observed, offsets, solver)
    with open_thread_pool(chunk_count) as pool:
        chunks = np.array_split(observed, chunk_count, axis=1)
        chunk_fields = pool.map(
            lambda chunk: vars(_fit_chunk(bases, chunk, offsets, solver)).values(), chunks
        )
        return Solution(
            *(np.concatenate(field, axis=1) for field in zip(*chunk_fields, strict=True))
        )


def _fit_chunk(
    bases: np.ndarray, observed: np.ndarray, offsets: np.ndarray, solver: str
) -> Solution:
    dtype = np.float32 if solver == "lbfgs" else np.float64
    problem = np.ascontiguousarray(bases, dtype), np.ascontiguousarray(observed, dtype)
    squared_norms = np.vecdot(observed, observed)
    states = np.zeros((*squared_norms.shape, *offsets.shape[1:]))
    errors, is_certified = np.full(squared_norms.shape, np.inf), np.zeros(squared_norms.shape, bool)
    bounds = np.zeros(squared_norms.shape)
    for stage_offsets in np.split(offsets, [1]):
        if not len(stage_offsets) or is_certified.all():
            break
        _SOLVER_FUNCTIONS[solver](*problem, stage_offsets, ~is_certified, states, errors)
        errors = _born.compute_squared_errors(bases, observed, states)
        # A bound from any state is valid, so the previous one may still be the tighter.
        bounds = np.maximum(
            bounds, errors - _born.compute_optimality_gaps(*problem, states.astype(dtype))
        )
        bounds = np.minimum(bounds, errors)
        is_certified = (
            errors - bounds
            <= CERTIFICATE_TOLERANCE * errors + EXACT_FIT_TOLERANCE**2 * squared_norms
        )
    return Solution(states, errors, bounds, is_certified)
