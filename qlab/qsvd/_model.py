"""The quantum-probabilistic SVD as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from qlab._utils.errors import QlabError, check_choice, check_integer, check_seed, format_items
from qlab._utils.progress import track_progress
from qlab._utils.svd import Matrix, compute_right_singular_vectors, fix_signs
from qlab.qsvd import _born, _gradient_solvers, _profiles, _solvers

MAX_RANK = 500
MAX_NEWTON_RANK = 32
# Data with more cells or rows than these is subsampled to learn a basis.
MAX_LEARNING_CELLS = 8_000_000
MAX_LEARNING_ROWS = 10_000
# Random initial bases are screened on a subsample. Their number is at most the budget over K²M.
SCREENING_ROW_COUNT, MAX_RANDOM_BASES, RANDOM_BASIS_BUDGET = 200, 8, 6000
# Starts per row while a complex basis is learned on a large sample. Real rows need all starts.
REDUCED_START_COUNT = 4


class QuantumSVD(TransformerMixin, BaseEstimator):
    """Approximate each row's probability profile p by |Uc|², with a unit complex vector c.

    The three stages of Kozhisseri & Surov 2022: the rows are normalised to P; the basis U is the
    K leading singular vectors of √P (equation 3); and each row's c minimises ‖|Uc|² − p‖
    (equation 9). The paper's experiments are rows here.

    Parameters
    ----------
    n_components : int, default=3
        K, from 1 to min(N, M), and at most 500 (32 with ``solver="newton"``).
    field : {"complex", "real"}, default="complex"
        The field of the coefficients. "real" is the paper's real-valued control.
    basis : {"svd", "learned"}, default="svd"
        "learned" also optimises U for the error, which the paper does not.
    solver : {"auto", "newton", "lbfgs", "nelder-mead"}, default="auto"
        The optimiser of the coefficients. "auto" is "newton" up to K = 12, and "lbfgs" (in
        float32) above. The paper uses "nelder-mead".
    n_starts : int, optional
        The number of starts for a row that the first start leaves uncertified. By default it
        depends on K and M. "nelder-mead" always uses one.
    output : {"coefficients", "parts"}, default="coefficients"
        What `transform` returns. "parts" gives the real and imaginary parts of complex
        coefficients as 2K − 1 real columns, for estimators that reject complex input.
    random_state : int or None, default=0
        The seed of the starts.

    Attributes
    ----------
    components_ : ndarray of shape (K, M)
        The orthonormal basis.
    coefficients_ : ndarray of shape (N, K)
        Unit rows. A global phase and conjugation do not change the fit, so the first coefficient
        is made real and positive, and the largest imaginary part positive.
    error_ : float
        The Frobenius distance from P.
    row_errors_ : ndarray of shape (N,)
        Each row's Euclidean distance from its profile.
    lower_bound_ : float
        A lower bound on ``error_`` over all coefficients on this basis.
    certified_ : ndarray of bool, of shape (N,)
        Whether a row's squared error is provably within 0.01 % of its global minimum. False does
        not imply that a better fit exists.
    solver_ : str
        The solver that was used.
    n_features_in_ : int
        M, the number of columns.
    feature_names_in_ : ndarray of shape (M,)
        The column names. Defined only if all are strings.

    Examples
    --------
    >>> from qlab import qsvd
    >>> counts = [[8, 1, 1, 2], [1, 7, 2, 2], [3, 3, 5, 1], [2, 2, 2, 6]]
    >>> model = qsvd.QuantumSVD(n_components=2).fit(counts)
    >>> model.coefficients_.shape
    (4, 2)
    >>> bool(model.certified_.all())
    True
    >>> model.inverse_transform(model.transform([[4, 4, 1, 1]])).sum().round(6)
    np.float64(1.0)
    """

    def __init__(
        self,
        n_components: int = 3,
        *,
        field: str = "complex",
        basis: str = "svd",
        solver: str = "auto",
        n_starts: int | None = None,
        output: str = "coefficients",
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.field = field
        self.basis = basis
        self.solver = solver
        self.n_starts = n_starts
        self.output = output
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit the basis and each row's coefficients.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (N, M)
            Non-negative values, with no row of zeros.
        y : None
            Ignored.

        Returns
        -------
        QuantumSVD
            This estimator.
        """
        solution = self._fit_rows(self._fit_basis(X))
        self.coefficients_ = _born.to_coefficients(solution.states)
        self.row_errors_ = np.sqrt(solution.squared_errors)
        self.error_ = float(np.sqrt(solution.squared_errors.sum()))
        self.lower_bound_ = float(np.sqrt(solution.squared_bounds.sum()))
        self.certified_ = solution.certified
        return self

    def fit_basis(self, X: Any) -> Self:
        """Fit only ``components_``, which is all that `transform` and `score` need.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (N, M)
            Non-negative values, with no row of zeros.

        Returns
        -------
        QuantumSVD
            This estimator.
        """
        self._fit_basis(X)
        return self

    def _fit_basis(self, X: Any) -> Matrix:
        """Fit the basis, and return the profiles."""
        observed = _validate_profiles(X)
        rank, start_count = self._validate_parameters(*observed.shape)
        rng = np.random.default_rng(self.random_state)
        self.solver_ = _solvers.resolve_solver(self.solver, rank)
        self._offsets = _born.draw_start_offsets(
            start_count, _born.PART_COUNTS[self.field], rank, rng
        )
        self._columns = X.columns if isinstance(X, pd.DataFrame) else None
        self.n_features_in_ = observed.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if self._columns is not None and self._columns.inferred_type == "string":
            self.feature_names_in_ = self._columns.to_numpy(object)

        self.components_ = compute_right_singular_vectors(observed**0.5, rank)
        if self.basis == "learned":
            self.components_ = self._learn_basis(observed, rng)
        return observed

    def transform(self, X: Any) -> np.ndarray:
        """Fit the coefficients of new rows on the fitted basis.

        A DataFrame's columns are matched by name. Each row's result is independent of the others.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (N, M)
            Non-negative values, with no row of zeros.

        Returns
        -------
        ndarray of shape (N, K) or (N, 2K − 1)
            The coefficients, in the form that ``output`` selects.
        """
        return self._format_output(
            _born.to_coefficients(self._fit_rows(self._validate_new_rows(X)).states)
        )

    def fit_transform(self, X: Any, y: None = None) -> np.ndarray:
        """Fit the model, and return the rows' coefficients without solving for them again.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (N, M)
            Non-negative values, with no row of zeros.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (N, K) or (N, 2K − 1)
            The coefficients, in the form that ``output`` selects.
        """
        return self._format_output(self.fit(X).coefficients_.copy())

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Compute the probabilities |Uc|² of coefficients (equation 5).

        Parameters
        ----------
        X : array-like of shape (N, K) or (N, 2K − 1)
            Coefficients in either ``output`` form. Each row is scaled to unit length.

        Returns
        -------
        ndarray of shape (N, M)
            Rows that sum to 1.
        """
        check_is_fitted(self)
        coefficients, rank = np.asarray(X), len(self.components_)
        if coefficients.ndim != 2 or coefficients.shape[1] not in (rank, 2 * rank - 1):
            raise QlabError(
                f"X must have shape (N, {rank}) or (N, {2 * rank - 1}); got {coefficients.shape}."
            )
        if coefficients.shape[1] > rank:
            imaginary = np.pad(coefficients[:, rank:], ((0, 0), (1, 0)))
            coefficients = coefficients[:, :rank] + 1j * imaginary
        if not (is_valid := np.isfinite(coefficients).all(axis=1) & coefficients.any(axis=1)).all():
            raise QlabError(f"Row {is_valid.argmin()} of X is all zero or not finite.")
        return _born.compute_probabilities(
            self.components_, _born.normalize_states(_born.to_states(coefficients))
        )

    def score_samples(self, X: Any) -> np.ndarray:
        """Compute each row's negative squared error, so that larger is better.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (N, M)
            Non-negative values, with no row of zeros.

        Returns
        -------
        ndarray of shape (N,)
            −‖q − p‖² at the fitted coefficients of each row.
        """
        return -self._fit_rows(self._validate_new_rows(X)).squared_errors

    def score(self, X: Any, y: None = None) -> float:
        """Compute the negative mean squared error of the rows.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (N, M)
            Non-negative values, with no row of zeros.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean of `score_samples`.
        """
        return float(self.score_samples(X).mean())

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str objects
            "c1", "c2", …; or "re_c1", "re_c2", …, "im_c2", … for real and imaginary parts.
        """
        check_is_fitted(self)
        names = [f"c{k}" for k in range(1, len(self.components_) + 1)]
        if self._has_split_output():
            names = [f"re_{name}" for name in names] + [f"im_{name}" for name in names[1:]]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _validate_parameters(self, row_count: int, column_count: int) -> tuple[int, int]:
        """Validate the parameters; return K and the number of starts."""
        check_choice("field", self.field, _born.PART_COUNTS)
        check_choice("basis", self.basis, ("svd", "learned"))
        check_choice("solver", self.solver, _solvers.SOLVERS)
        check_choice("output", self.output, ("coefficients", "parts"))
        if self.random_state is not None:
            check_seed(self.random_state, "random_state")
        solver_limit = MAX_NEWTON_RANK if self.solver == "newton" else MAX_RANK
        reason = f"the matrix has {row_count:,} rows and {column_count:,} columns"
        max_rank, reason = min(
            (min(row_count, column_count), reason), (solver_limit, "the solver's limit")
        )
        rank = check_integer("n_components", self.n_components, 1, max_rank, reason)
        if self.n_starts is None or self.solver == "nelder-mead":
            return rank, _solvers.get_default_start_count(
                _solvers.resolve_solver(self.solver, rank), rank, column_count
            )
        return rank, check_integer("n_starts", self.n_starts, 1)

    def _fit_rows(
        self, observed: Matrix, basis: np.ndarray | None = None, start_count: int | None = None
    ) -> _solvers.Solution:
        block_fields, basis = [], self.components_ if basis is None else basis
        with track_progress(observed.shape[0], "Fitting rows") as advance:
            for block in _profiles.iterate_blocks(observed, self._estimate_row_cost()):
                solution = _solvers.fit_states(
                    basis[None], block[None], self._offsets[:start_count], self.solver_
                )
                block_fields.append([field[0] for field in vars(solution).values()])
                advance(len(block))
        return _solvers.Solution(*map(np.concatenate, zip(*block_fields, strict=True)))

    def _estimate_row_cost(self) -> int:
        """Return the workspace cells per row, which set the block size.

        The certificate's K × K matrices must fit in memory, and small blocks update the progress
        bar more often.
        """
        rank = len(self.components_)
        return 20_000 if self.solver_ == "nelder-mead" else max(rank**2 // 2, 400)

    def _learn_basis(self, observed: Matrix, rng: np.random.Generator) -> np.ndarray:
        row_count, column_count = observed.shape
        sample_size = min(
            MAX_LEARNING_ROWS, max(MAX_LEARNING_CELLS // column_count, 4 * len(self.components_))
        )
        sample = _profiles.to_dense(observed[np.sort(rng.permutation(row_count)[:sample_size])])
        initial_bases, rank = [self.components_], len(self.components_)
        # Where amplitudes change sign, the basis of √P often leads to a local minimum.
        if random_basis_count := min(
            MAX_RANDOM_BASES, RANDOM_BASIS_BUDGET // (rank**2 * column_count)
        ):
            screening_rows = rng.permutation(sample)[:SCREENING_ROW_COUNT]
            random_bases = np.linalg.qr(
                rng.standard_normal((random_basis_count, column_count, rank))
            ).Q.mT
            initial_bases.append(self._learn_best_basis(random_bases, screening_rows))
            # Complex amplitudes can change sign without crossing zero, which avoids local minima.
            if self.field == "real" and len(screening_rows) >= rank:
                initial_bases.append(
                    clone(self).set_params(field="complex").fit_basis(screening_rows).components_
                )
        return self._learn_best_basis(initial_bases, sample)

    def _learn_best_basis(
        self, initial_bases: Iterable[np.ndarray], sample: np.ndarray
    ) -> np.ndarray:
        """Learn a basis from each initial one (K, M); return the best for ``sample`` (n, M)."""
        has_reduced_starts = self.field == "complex" and len(sample) > SCREENING_ROW_COUNT
        start_count = REDUCED_START_COUNT if has_reduced_starts else None
        learned_bases = [
            _gradient_solvers.learn_basis(u, sample, self._fit_rows(sample, u, start_count).states)
            for u in initial_bases
        ]
        # With a single basis, the states only order its vectors, so one start suffices.
        fits = (
            (self._fit_rows(sample, u, start_count if len(learned_bases) > 1 else 1), u)
            for u in learned_bases
        )
        solution, basis = min(fits, key=lambda pair: pair[0].distances)
        # The fit is invariant to rotations and column signs. Rotate to the states' principal axes,
        # and make the first vector non-negative.
        basis = (
            compute_right_singular_vectors(solution.states.reshape(-1, len(basis)), len(basis))
            @ basis
        )
        return fix_signs(basis * np.where(basis[0] < 0, -1, 1))

    def _validate_new_rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        fitted_columns = self._columns
        if (
            isinstance(X, pd.DataFrame)
            and fitted_columns is not None
            and not X.columns.equals(fitted_columns)
        ):
            if mismatched_columns := set(fitted_columns) ^ set(X.columns):
                names = format_items(sorted(mismatched_columns, key=str))
                raise QlabError(f"X must have the columns seen in fit(); new or missing: {names}.")
            X = X[fitted_columns]
        observed = _validate_profiles(X)
        if observed.shape[1] != self.n_features_in_:
            raise QlabError(
                f"X has {observed.shape[1]} features, but QuantumSVD is expecting"
                f" {self.n_features_in_} features as input."
            )
        return observed

    def _has_split_output(self) -> bool:
        return self.output == "parts" and self.field == "complex"

    def _format_output(self, coefficients: np.ndarray) -> np.ndarray:
        if self._has_split_output():
            return np.hstack([coefficients.real, coefficients.imag[:, 1:]])
        return coefficients


def _validate_profiles(X: Any) -> Matrix:
    """Normalise X. An error names the cell, and appends the text that scikit-learn expects."""
    try:
        return _profiles.to_profiles(X)
    except QlabError as error:
        try:
            check_array(X, accept_sparse=True, ensure_non_negative=True, input_name="X")
        except (ValueError, TypeError) as sklearn_error:
            lines = str(sklearn_error).splitlines()
            error.args = (f"{error} ({lines[-1 if 'Reshape' in lines[-1] else 0]})",)
        raise error from None
