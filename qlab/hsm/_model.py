"""A fitted Hilbert space multi-dimensional model, its predictions and its bootstrap."""

import html
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from qlab import stats
from qlab._utils.errors import QlabError, check_choice, check_integer, check_seed
from qlab._utils.progress import track_progress
from qlab.hsm import _projectors, baselines
from qlab.hsm._design import Design, build_design, sample_point
from qlab.hsm._optimizer import (
    AGREEMENT_TOLERANCE,
    FINE_TOLERANCE,
    OptimizationResult,
    fit_samples,
    minimize_g2,
)
from qlab.hsm._space import Space, get_incompatible_pairs
from qlab.hsm._tables import (
    Order,
    Tables,
    check_order,
    compute_scores,
    get_shape,
    is_adequate,
    is_sparse,
    make_cell_frame,
)

OrderLike = str | Iterable[str]
# Equally good fits must agree this closely on a probability for it to count as identified.
IDENTIFICATION_TOLERANCE = 0.01
# A prediction is identified only if its gradient is this close to the Jacobian's row space.
ROW_SPACE_TOLERANCE = 1e-6
MIN_DEFAULT_REFITS, MAX_DEFAULT_REFITS, BOOTSTRAP_OPERATIONS = 39, 999, 3e9


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A maximum-likelihood fit of an HSM model, as returned by `hsm.fit`.

    A sequence of answers has the probability ‖P(xₘ) ⋯ P(x₁) ψ‖² (Busemeyer & Wang,
    arXiv:1704.04623).

    Attributes
    ----------
    tables : Tables
        The data.
    space : Space
        The model's tensor factors, frames and dimensions.
    n_parameters : int
        The number of identifiable parameters: the Jacobian's rank at a random point.
    optimization_results : tuple
        The result of each start, lowest G² first.
    search : DataFrame
        One row for each model that the search fitted, best first. Empty without a search.
    cut_short : bool
        Whether a limit on work or size ended the search.
    selection_summary : str
        A description of how the compatibility and dimension were selected.
    """

    tables: Tables
    space: Space
    n_parameters: int
    optimization_results: tuple[OptimizationResult, ...]
    search: pd.DataFrame = field(default_factory=pd.DataFrame)
    cut_short: bool = False
    selection_summary: str = ""

    @cached_property
    def scores(self) -> dict[str, float]:
        """n_parameters, g2, df, p, aic and bic."""
        return compute_scores(self.tables, self.g2, self.n_parameters)

    @property
    def g2(self) -> float:
        """G² = 2 Σ n ln(n / Np)."""
        return self.optimization_results[0].g2

    @property
    def df(self) -> int:
        """Σ(cells − 1) − n_parameters."""
        return int(self.scores["df"])

    @property
    def p(self) -> float:
        """The χ² test of fit; NaN if df is 0. For sparse tables see `bootstrap`."""
        return self.scores["p"]

    @property
    def aic(self) -> float:
        """G² + 2 n_parameters."""
        return self.scores["aic"]

    @property
    def bic(self) -> float:
        """G² + n_parameters × ln(respondents)."""
        return self.scores["bic"]

    @property
    def is_adequate(self) -> bool:
        """Whether the χ² test passes at 5 %."""
        return is_adequate(self.g2 / self.tables.design_effect, self.df)

    @property
    def is_sparse(self) -> bool:
        """Whether over a fifth of the fitted counts are below 5, which makes χ² unreliable."""
        return is_sparse(self.probabilities * self.tables.totals)

    @property
    def name(self) -> str:
        """The frames and dimensions, or "classical" if the model is a joint distribution."""
        if self.space.is_classical:
            return f"classical ({self.space})"
        return f"HSM {self.space}, dimension {' × '.join(map(str, self.space.dimensions))}"

    @property
    def dimension(self) -> int:
        """The dimension of the whole space."""
        return self.space.dimension

    @property
    def incompatible(self) -> list[Order]:
        """The pairs of variables whose projectors need not commute."""
        return sorted(tuple(sorted(pair)) for pair in get_incompatible_pairs(self.space.factors))

    @property
    def converged(self) -> bool:
        """Whether the best start converged."""
        return self.optimization_results[0].converged

    @property
    def starts(self) -> pd.DataFrame:
        """Each start's g2, steps, whether it converged, and whether it agrees with the best."""
        table = pd.DataFrame(self.optimization_results).drop(columns="point")
        return table.assign(agrees=table["g2"] <= self.g2 + AGREEMENT_TOLERANCE)

    @property
    def state(self) -> np.ndarray:
        """ψ, (dimension,) complex, on the axes of each factor's first frame. It is not unique."""
        return self.optimization_results[0].point[: self.dimension].copy()

    @cached_property
    def design(self) -> Design:
        """The observed orders, as arrays for the compiled kernels."""
        return build_design(self.space, self.tables.orders)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The fitted (n_cells,) probabilities, in the order of ``tables.counts``."""
        return _projectors.compute_probabilities(self.design, self.optimization_results[0].point)

    def projector(self, variable: str, level: str) -> np.ndarray:
        """Return the projector of one answer. Like ``state``, it is not unique.

        Parameters
        ----------
        variable : str
            The question.
        level : str
            The answer.

        Returns
        -------
        ndarray of shape (dimension, dimension)
            The complex projector on the whole space.
        """
        factor_projector = self._build_factor_projectors(variable)[
            self._get_level_index(variable, level)
        ]
        factor_index, dimensions = self.space.get_factor_index(variable), self.space.dimensions
        left_identity, right_identity = (
            np.eye(math.prod(dimensions[:factor_index])),
            np.eye(math.prod(dimensions[factor_index + 1 :])),
        )
        return np.kron(np.kron(left_identity, factor_projector), right_identity)

    def predict(self, order: OrderLike, given: Mapping[str, str] | None = None) -> pd.DataFrame:
        """Predict the probabilities of the answers in any order, observed or not.

        Parameters
        ----------
        order : str or iterable of str
            The variables in the order asked, as a list or as "A>B".
        given : mapping of str to str, optional
            Earlier answers to condition on, in the order asked.

        Returns
        -------
        DataFrame
            One row for each combination of answers, with its ``probability``. That is
            ``identified`` if the tables determine it: its gradient lies in the row space of their
            Jacobian, and equally good starts agree on it. Otherwise it is arbitrary.
        """
        variables, design, cell_indices = self._build_query(order, given)
        table = make_cell_frame(self.tables.levels, variables).assign(
            **self._predict_cells(design, cell_indices)
        )
        # Observed orders are identified, even in a table so small that the best starts disagree.
        is_observed = not given and any(
            observed[: len(variables)] == variables for observed in self.tables.orders
        )
        return table.assign(identified=table["identified"] | is_observed)

    def transitions(self, first: str, second: str) -> pd.DataFrame:
        """Compute the probability of each answer to ``second`` after each answer to ``first``.

        Parameters
        ----------
        first, second : str
            The two variables, in the order asked.

        Returns
        -------
        DataFrame
            One row for each pair of answers, with the conditional ``probability`` and whether that
            is ``identified``. ``overlap``, tr(P₂P₁)/tr(P₁), is its state-independent counterpart.
            The two are equal if the first answer's projector has rank 1.
        """
        levels = self.tables.levels
        _, design, _ = self._build_query([first, second], None)
        cell_indices = np.arange(len(design.leaves)).reshape(len(levels[first]), -1)
        first_projectors, second_projectors = (
            self._build_factor_projectors(variable) for variable in (first, second)
        )
        if self.space.get_factor_index(first) == self.space.get_factor_index(second):
            overlap = (
                np.einsum("aij,bji->ab", first_projectors, second_projectors)
                / np.einsum("aii->a", first_projectors)[:, None]
            )
        else:
            overlap = np.tile(
                np.einsum("bii->b", second_projectors) / len(second_projectors[0]),
                len(first_projectors),
            )
        predictions = self._predict_cells(design, cell_indices)
        return make_cell_frame(levels, (first, second)).assign(
            **predictions, overlap=overlap.real.ravel()
        )

    def residuals(self) -> pd.DataFrame:
        """Compute the fitted counts and Pearson residuals.

        Returns
        -------
        DataFrame
            The rows of `Tables.to_frame`, with the columns ``fitted`` and ``residual``.
        """
        fitted = self.tables.totals * self.probabilities
        residual = (self.tables.counts - fitted) / np.sqrt(fitted)
        return self.tables.to_frame().assign(fitted=fitted, residual=residual)

    def simulate(self, respondents: int | None = None, seed: int = 0) -> Tables:
        """Sample tables in the observed orders from the fitted model.

        Parameters
        ----------
        respondents : int, optional
            The number of respondents in each table. By default the observed totals.
        seed : int, default=0
            The seed of the sample.

        Returns
        -------
        Tables
            Unweighted simulated tables.
        """
        template = Tables(
            self.tables.levels, self.tables.orders, self.tables.counts, "Simulated tables"
        )
        if respondents is not None:
            respondent_count = check_integer("respondents", respondents, 1, 10**12)
            template = template.with_counts(respondent_count * self.probabilities)
        return template.sample_counts(self.probabilities, np.random.default_rng(check_seed(seed)))

    def bootstrap(self, refits: int | None = None, seed: int = 0) -> Bootstrap:
        """Run a parametric bootstrap: refit the model to tables sampled from it.

        Parameters
        ----------
        refits : int, optional
            The number of refits. By default 39 to 999, depending on their cost.
        seed : int, default=0
            The seed of the samples.

        Returns
        -------
        Bootstrap
            The refits, which give a test of fit and confidence intervals.
        """
        if refits is None:
            cost = self.design.operations_per_iteration * np.mean(
                [result.steps or 10 for result in self.optimization_results]
            )
            refits = int(
                np.clip(BOOTSTRAP_OPERATIONS / (cost + 1), MIN_DEFAULT_REFITS, MAX_DEFAULT_REFITS)
            )
        rng = np.random.default_rng(check_seed(seed))
        # The variance of G² grows with the cell count, so a refit's tolerance may grow too.
        results, tolerance = [], FINE_TOLERANCE * max(len(self.probabilities) / 5, 1)

        def refit_sample(sample: Tables) -> OptimizationResult:
            exact_result, initial_point = (
                solve_classical(self.space, sample),
                self.optimization_results[0].point,
            )
            return exact_result or minimize_g2(self.design, sample, initial_point, tolerance)

        with track_progress(check_integer("refits", refits, 19, 100_000), "Bootstrap") as advance:
            samples = (self.tables.sample_counts(self.probabilities, rng) for _ in range(refits))
            for result in fit_samples(self.design, refit_sample, samples):
                results.append(result)
                advance(1)
        return Bootstrap(self, tuple(results))

    def _build_factor_projectors(self, variable: str) -> np.ndarray:
        """Return the (n_levels, n, n) projectors of ``variable`` on its factor, of dimension n."""
        design = build_design(self.space, [check_order(self.tables.levels, [variable])])
        events = design.nodes[design.leaves, 1]
        _, n, offset = design.events[events[0]]
        unitary_entries = self.optimization_results[0].point[offset : offset + n**2]
        unitary = unitary_entries.reshape(n, n).T if offset else np.eye(n, dtype=complex)
        return (unitary * design.masks[events, None, :n]) @ unitary.conj().T

    def _predict_cells(self, design: Design, cell_indices: np.ndarray) -> dict[str, np.ndarray]:
        """Return the probabilities, normalised over each row of ``cell_indices``, and flags."""
        point, basis = self._generic_row_space
        probabilities, gradients = (
            values[cell_indices] for values in _projectors.compute_jacobian(design, point)
        )
        total_log_gradients = gradients.sum(axis=1) / probabilities.sum(axis=1, keepdims=True)
        log_gradients = (
            gradients / probabilities[..., None] - total_log_gradients[:, None]
        ).reshape(cell_indices.size, -1)
        is_in_row_space = (
            np.linalg.norm(log_gradients - log_gradients @ basis.T @ basis, axis=1)
            < ROW_SPACE_TOLERANCE
        )
        optimal_points = [
            result.point
            for result in self.optimization_results
            if result.g2 <= self.g2 + AGREEMENT_TOLERANCE
        ]
        values = _compute_conditionals(design, cell_indices, optimal_points)
        has_agreement = np.ptp(values, axis=0) < IDENTIFICATION_TOLERANCE
        return {"probability": values[0], "identified": is_in_row_space & has_agreement}

    def _get_level_index(self, variable: str, level: object) -> int:
        check_choice(f"level of {variable}", str(level), self.tables.levels[variable])
        return self.tables.levels[variable].index(str(level))

    def _build_query(
        self, order: OrderLike, conditions: Mapping[str, str] | None
    ) -> tuple[Order, Design, np.ndarray]:
        """Return the variables, the full sequence's design, and the cells that match conditions."""
        levels, conditions = self.tables.levels, conditions or {}
        variables = check_order(levels, order)
        design = build_design(self.space, [check_order(levels, [*conditions, *variables])])
        if not design.is_within_limits:
            raise QlabError(
                f"order={'>'.join(variables)!r} has too many cells to predict"
                f" ({len(design.leaves):,}). Use fewer variables."
            )
        block_index, cell_count = 0, math.prod(get_shape(levels, variables))
        for variable, level in conditions.items():
            block_index = block_index * len(levels[variable]) + self._get_level_index(
                variable, level
            )
        return variables, design, block_index * cell_count + np.arange(cell_count)[None]

    @cached_property
    def _generic_row_space(self) -> tuple[np.ndarray, np.ndarray]:
        # The Jacobian is often rank-deficient at an optimum, so a random point is used instead.
        point = sample_point(self.design, np.random.default_rng(0))
        return point, _projectors.compute_row_space(self.design, point)

    def __repr__(self) -> str:
        # A classical fit is tested by the overall test, which a plain χ² p-value could contradict.
        is_tested = self.df and not self.is_sparse and not self.space.is_classical
        p_text = f", p = {self.p:.3g}" if is_tested else ""
        agreeing_count = int(self.starts["agrees"].sum())
        caveat = "" if self.converged else ", which had not converged"
        if agreeing_count == 1 < len(self.optimization_results):
            caveat += ", so more starts may find a better one"
        starts_text = (
            f" {agreeing_count} of {len(self.optimization_results)} starts reached this"
            f" fit{caveat}."
        )
        return (
            f"{self.name[0].upper()}{self.name[1:]}: G² = {self.g2:.2f} on {self.df} df{p_text},"
            f" with {self.n_parameters}"
            f" parameters.{starts_text * bool(self.optimization_results[0].steps)}"
            f" {self.selection_summary}"
        ).strip()

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self))}</p>"


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """A parametric bootstrap, as returned by `Fit.bootstrap`.

    Attributes
    ----------
    fit : Fit
        The model from which tables were sampled. Each refit starts at its optimum.
    optimization_results : tuple
        The result of each refit.
    """

    fit: Fit
    optimization_results: tuple[OptimizationResult, ...]

    @property
    def g2(self) -> np.ndarray:
        """Each refit's G²."""
        return np.array([result.g2 for result in self.optimization_results])

    @property
    def p(self) -> float:
        """The p-value of the fit without χ²: the proportion of refits with at least its G²."""
        return float(np.mean(np.append(self.g2, np.inf) >= self.fit.g2 - AGREEMENT_TOLERANCE / 10))

    def intervals(self, order: OrderLike, given: Mapping[str, str] | None = None) -> pd.DataFrame:
        """Add 95 % percentile intervals to the predictions of `Fit.predict`.

        Parameters
        ----------
        order : str or iterable of str
            The variables in the order asked, as a list or as "A>B".
        given : mapping of str to str, optional
            Earlier answers to condition on, in the order asked.

        Returns
        -------
        DataFrame
            The predictions with the columns ``low`` and ``high``, which are NaN where a probability
            is not identified.
        """
        variables, design, cell_indices = self.fit._build_query(order, given)
        table = self.fit.predict(variables, given)
        values = _compute_conditionals(
            design, cell_indices, [result.point for result in self.optimization_results]
        )
        limits = np.quantile(
            values, [(1 - stats.CONFIDENCE_LEVEL) / 2, (1 + stats.CONFIDENCE_LEVEL) / 2], axis=0
        )
        low, high = np.where(table["identified"], limits, np.nan)
        return table.assign(low=low, high=high)

    def __repr__(self) -> str:
        return f"Bootstrap of {len(self.g2):,} refits: G² = {self.fit.g2:.2f}, p = {self.p:.3g}."


def solve_classical(space: Space, tables: Tables) -> OptimizationResult | None:
    """Return ψ = √p, which needs no random starts, if each joint cell has one axis; else None."""
    if not space.is_classical or space.dimensions != get_shape(tables.levels, tables.variables):
        return None
    distribution = baselines.estimate_joint_distribution(tables)
    g2 = tables.compute_g2(baselines.build_marginal_map(tables) @ distribution)
    return OptimizationResult(np.sqrt(distribution).astype(complex), g2, 0, True)


def _compute_conditionals(
    design: Design, cell_indices: np.ndarray, points: list[np.ndarray]
) -> np.ndarray:
    values = np.array(
        [_projectors.compute_probabilities(design, point)[cell_indices] for point in points]
    )
    return (values / values.sum(axis=2, keepdims=True)).reshape(len(points), -1)
