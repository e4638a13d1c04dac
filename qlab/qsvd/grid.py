"""Stacks of small random matrices, fitted all at once: the setting of the paper's tests."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from qlab._sweep.run import SweepOptions, sweep
from qlab._utils.errors import QlabError, check_choice, check_integer, check_seed
from qlab._utils.svd import fix_signs
from qlab.qsvd import _born, _solvers
from qlab.qsvd._model import MAX_NEWTON_RANK

__all__ = ["Stack", "compute_improvement", "draw_random_matrices", "improvement_grid", "list_cells"]

# Draws non-negative entries of a given shape. Each row is then divided by its sum.
Distribution = Callable[[np.random.Generator, tuple[int, int, int]], np.ndarray]
DISTRIBUTIONS: dict[str, Distribution] = {
    "uniform": lambda rng, shape: rng.random(shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "dirichlet": lambda rng, shape: rng.dirichlet(np.full(shape[2], 0.2), shape[:2]),
}
SIZE_OFFSETS = range(1, 9)
MAX_MATRICES = 10_000


@dataclass(frozen=True)
class Stack:
    """G matrices of the same shape, each with its own basis.

    Attributes
    ----------
    profiles : ndarray of shape (G, N, M)
        Rows that sum to 1.
    bases : ndarray of shape (G, K, M)
        Orthonormal rows.
    """

    profiles: np.ndarray
    bases: np.ndarray

    @classmethod
    def from_profiles(cls, profiles: np.ndarray, rank: int) -> Stack:
        """Create a stack with the paper's bases: the leading right singular vectors of each √P.

        Parameters
        ----------
        profiles : ndarray of shape (G, N, M)
            Rows that sum to 1.
        rank : int
            K, the number of basis vectors.

        Returns
        -------
        Stack
            The profiles and their bases.
        """
        singular_vectors = np.linalg.svd(np.sqrt(profiles), full_matrices=False).Vh
        return cls(profiles, fix_signs(singular_vectors[:, :rank]))

    def fit(self, field: str, seed: int = 0, solver: str = "newton") -> _solvers.Solution:
        """Fit every matrix as `QuantumSVD` would, without its overhead per matrix.

        Parameters
        ----------
        field : {"complex", "real"}
            The field of the coefficients.
        seed : int, default=0
            The seed of the starting points.
        solver : {"newton", "lbfgs", "nelder-mead"}, default="newton"
            The optimiser.

        Returns
        -------
        Solution
            Has the Frobenius ``distances`` (G,), the ``states`` (G, N, parts, K), and the
            ``squared_errors``, ``squared_bounds`` and ``certified`` flags of the rows (G, N).
        """
        _, rank, feature_count = self.bases.shape
        start_count = _solvers.get_default_start_count(solver, rank, feature_count)
        offsets = _born.draw_start_offsets(
            start_count, _born.PART_COUNTS[field], rank, np.random.default_rng(seed)
        )
        return _solvers.fit_states(self.bases, self.profiles, offsets, solver)

    def compute_svd_distances(self, rank: int, *, centered: bool = False) -> np.ndarray:
        """Compute the error of each matrix's truncated SVD.

        Parameters
        ----------
        rank : int
            The number of singular values to keep.
        centered : bool, default=False
            Whether to subtract the column means first, as PCA does.

        Returns
        -------
        ndarray of shape (G,)
            The Frobenius distances from ``profiles``.
        """
        center = self.profiles.mean(axis=1, keepdims=True) if centered else 0
        return np.linalg.norm(np.linalg.svdvals(self.profiles - center)[:, rank:], axis=1)

    def compute_amplitude_distances(self) -> np.ndarray:
        """Compute ‖P − A²‖, where A is the truncated SVD of √P: the right side of inequality 4.

        Returns
        -------
        ndarray of shape (G,)
            The Frobenius distances from ``profiles``.
        """
        amplitudes = np.sqrt(self.profiles) @ self.bases.mT @ self.bases
        return np.linalg.norm(self.profiles - amplitudes**2, axis=(1, 2))


def draw_random_matrices(
    K: int,
    M: int,
    N: int,
    matrices: int,
    seed: int = 0,
    distribution: str | Distribution = "uniform",
) -> np.ndarray:
    """Draw the random matrices of one cell of the grid.

    Parameters
    ----------
    K : int
        The cell's rank, which only affects the seed.
    M : int
        The number of features (columns).
    N : int
        The number of experiments (rows).
    matrices : int
        The number of matrices, at most 10,000. A larger number only appends matrices.
    seed : int, default=0
        The seed, which is combined with K, M and N.
    distribution : str or callable, default="uniform"
        The distribution of the entries before normalisation: "uniform", "exponential",
        "lognormal", "dirichlet" (of rows, with α = 0.2), or a function ``(rng, shape)`` that
        returns non-negative entries.

    Returns
    -------
    ndarray of shape (matrices, N, M)
        Rows that sum to 1.
    """
    if not callable(distribution):
        check_choice("distribution", distribution, DISTRIBUTIONS)
        distribution = DISTRIBUTIONS[distribution]
    shape = check_integer("matrices", matrices, 1, MAX_MATRICES), N, M
    entries = np.asarray(distribution(np.random.default_rng([check_seed(seed), K, M, N]), shape))
    is_valid = entries.shape == shape and np.isfinite(entries).all() and entries.min() >= 0
    if not is_valid or not entries.any(axis=-1).all():
        raise QlabError(
            f"distribution must return finite entries ≥ 0 of shape {shape}, with no row of zeros;"
            f" got shape {entries.shape}."
        )
    return entries / entries.sum(axis=-1, keepdims=True)


def list_cells(ranks: Iterable[int]) -> list[dict[str, int]]:
    """List the cells of the paper's grid: for each K, M and N from K + 1 to K + 8.

    Parameters
    ----------
    ranks : iterable of int
        The values of K, from 2 to 32.

    Returns
    -------
    list of dict
        The "K", "M" and "N" of each cell.
    """
    valid_ranks = {check_integer("Each rank", rank, 2, MAX_NEWTON_RANK) for rank in ranks}
    return [
        {"K": K, "M": K + m, "N": K + n}
        for K in sorted(valid_ranks)
        for m in SIZE_OFFSETS
        for n in SIZE_OFFSETS
    ]


def compute_improvement(distance: Any, baseline: Any) -> np.ndarray:
    """Compute the relative improvement (baseline − distance)/baseline.

    Parameters
    ----------
    distance : array-like
        The candidate's distances.
    baseline : array-like
        The baseline's distances, of the same shape.

    Returns
    -------
    ndarray
        The improvements as fractions, and NaN where the baseline is exact.
    """
    is_exact = np.asarray(baseline) <= _solvers.EXACT_FIT_TOLERANCE
    return 1 - np.asarray(distance) / np.where(is_exact, np.nan, baseline)


def improvement_grid(
    ranks: Iterable[int] = (2, 3, 4),
    matrices: int = 100,
    seed: int = 0,
    distribution: str | Distribution = "uniform",
    **options: Unpack[SweepOptions],
) -> pd.DataFrame:
    """Run the paper's tests 2 and 3 on random matrices, with M and N from K + 1 to K + 8.

    Parameters
    ----------
    ranks : iterable of int, default=(2, 3, 4)
        The values of K.
    matrices : int, default=100
        The number of random matrices in each cell of the grid.
    seed : int, default=0
        The seed of the matrices and of the starting points.
    distribution : str or callable, default="uniform"
        The distribution of the entries before normalisation: "uniform", "exponential",
        "lognormal", "dirichlet" (of rows, with α = 0.2), or a function ``(rng, shape)`` that
        returns non-negative entries.
    **options
        Passed to `qlab.sweep`. ``cache`` is True by default unless ``distribution`` is a function.

    Returns
    -------
    DataFrame
        One row per matrix, with these columns:

        - ``K``, ``M``, ``N``, and the index ``matrix`` within the cell;
        - the Frobenius distances ``d_svd`` and ``d_amplitude`` (the two sides of inequality 4),
          ``d_real``, ``d_complex``, and ``d_svd_equal`` and ``d_pca_equal`` (at rank 2K − 2);
        - ``certified``, the proportion of rows whose complex fit is provably optimal;
        - as fractions, ``R1`` (equation 14), ``R2`` (equation 15) and ``gap``, the difference
          of inequality 4's sides divided by the cell's mean ``d_amplitude``.
    """
    # Validate the arguments once, instead of failing in every cell.
    draw_random_matrices(2, 3, 3, matrices, seed, distribution)
    fixed = {"matrices": matrices, "seed": seed, "distribution": distribution}
    # A custom distribution may depend on state outside the cache key, such as a file.
    options.setdefault("cache", not callable(distribution))
    return sweep(
        _evaluate_cell, list_cells(ranks), fixed=fixed, strict=True, title="Grid", **options
    )


def _evaluate_cell(
    K: int, M: int, N: int, matrices: int, seed: int, distribution: str | Distribution
) -> pd.DataFrame:
    stack = Stack.from_profiles(draw_random_matrices(K, M, N, matrices, seed, distribution), K)
    real_fit, complex_fit = stack.fit("real", seed), stack.fit("complex", seed)
    svd_distances, amplitude_distances = (
        stack.compute_svd_distances(K),
        stack.compute_amplitude_distances(),
    )
    return pd.DataFrame(
        {
            "matrix": np.arange(matrices),
            "d_svd": svd_distances,
            "d_amplitude": amplitude_distances,
            "d_real": real_fit.distances,
            "d_complex": complex_fit.distances,
            "d_svd_equal": stack.compute_svd_distances(2 * K - 2),
            "d_pca_equal": stack.compute_svd_distances(2 * K - 2, centered=True),
            "certified": complex_fit.certified.mean(axis=1),
            "R1": compute_improvement(complex_fit.distances, real_fit.distances),
            "R2": compute_improvement(complex_fit.distances, svd_distances),
            "gap": (amplitude_distances - svd_distances) / amplitude_distances.mean(),
        }
    )
