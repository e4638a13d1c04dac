"""`fit`: the chapter's six steps, with a search over unspecified compatibility and dimension."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, check_integer, check_seed
from qlab._utils.progress import track_progress
from qlab.hsm import _design, _diagnostics, _projectors, _space, baselines
from qlab.hsm._io import TablesLike, as_tables
from qlab.hsm._model import Fit, solve_classical
from qlab.hsm._optimizer import (
    FINAL_BUDGET,
    SCREENING_BUDGET,
    OptimizationResult,
    StartBudget,
    run_multistart,
)
from qlab.hsm._space import Pattern, Space, Spread
from qlab.hsm._tables import ALPHA, Tables, is_sparse

Dimension = int | Sequence[int] | None
# Multiples of the minimum dimension divide evenly among the outcomes of a factor's largest frame.
DIMENSION_MULTIPLES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
MAX_STEPS_WITHOUT_IMPROVEMENT, SEARCH_OPERATIONS = 2, 12e9
# Scales ``effort`` for sparse tables, which cannot support the large models that cost most.
SPARSE_EFFORT_FACTOR = 0.15
# The fixed cost of evaluating a model, and a lower estimate of the iterations of its fit.
OVERHEAD_OPERATIONS, MIN_EXPECTED_ITERATIONS = 3e6, 200


def fit(
    tables: TablesLike,
    compatible: Iterable[Sequence[str]] | None = None,
    dimension: Dimension = None,
    *,
    incompatible: Iterable[Sequence[str]] | None = None,
    spread: Spread | None = None,
    starts: int | None = None,
    effort: float = 1,
    seed: int = 0,
) -> Fit:
    """Fit an HSM model by maximum likelihood, searching for any unspecified structure.

    A sequence of answers has the probability ‖P(xₘ) ⋯ P(x₁) ψ‖² (Busemeyer & Wang,
    arXiv:1704.04623). The search selects the lowest BIC among the models that pass their χ² test,
    or among all if none passes; for sparse tables it selects the lowest AIC. All variables stay
    compatible unless the overall test is significant.

    Parameters
    ----------
    tables : Tables, path or DataFrame
        The result of `read_tables`, or a source that it reads.
    compatible : iterable of sequences of str, optional
        Groups of compatible variables; all other pairs are incompatible. By default searched.
    dimension : int or sequence of int, optional
        The dimension of the whole space, or of each tensor factor. By default increased from the
        minimum.
    incompatible : iterable of sequences of str, optional
        Instead of ``compatible``, the only groups that are incompatible.
    spread : mapping, optional
        The dimension of each outcome of a frame, as ``{"A": [1, 3]}``. By default even. Requires
        ``compatible`` or ``incompatible``.
    starts : int, optional
        The number of random starts. By default 20 to 200, until five agree or the limit on work is
        reached.
    effort : float, default=1
        Multiplies the limits on the work of the search and of the default starts.
    seed : int, default=0
        The seed of the starts.

    Returns
    -------
    Fit
        The selected model.

    Examples
    --------
    >>> from qlab import hsm
    >>> fit = hsm.fit(hsm.load("clinton-gore"))
    >>> fit.dimension, fit.n_parameters, round(fit.g2, 2)
    (4, 5, 0.01)
    """
    tables = as_tables(tables)
    if not isinstance(effort, int | float) or not effort > 0:
        raise QlabError(f"effort must be a positive number, not {effort!r}.")
    effort *= SPARSE_EFFORT_FACTOR if is_sparse(tables.counts) else 1
    final_budget = FINAL_BUDGET._replace(max_operations=effort * FINAL_BUDGET.max_operations)
    if starts is not None:
        final_budget = StartBudget(check_integer("starts", starts, 1, 10_000), starts, 1, math.inf)
    search = ModelSearch(tables, dimension, check_seed(seed), effort * SEARCH_OPERATIONS)
    if compatible is None and incompatible is None:
        if spread:
            raise QlabError(
                f"spread={spread!r} refers to frames. Set compatible or incompatible as well."
            )
        selection_summary = search.find_pattern()
    else:
        pattern = _space.build_pattern(tables.levels, compatible, incompatible)
        space = _space.build_space(tables.levels, pattern, dimension, spread)
        if dimension is not None or spread:
            return fit_space(tables, space, final_budget, seed)
        search.search_dimensions(pattern)
        search.ensure_fit(pattern)
        selection_summary = ""
    return search.finalize_fit(final_budget, selection_summary)


def fit_space(tables: Tables, space: Space, budget: StartBudget, seed: int) -> Fit:
    """Fit the model of one space, or raise if it exceeds the limits on size."""
    design = _design.build_design(space, tables.orders)
    if not design.is_within_limits:
        raise QlabError(
            f"{len(tables.counts):,} cells in dimension {space.dimension:,} are above the limit of "
            f"{_design.MAX_OPERATIONS:,} operations a step and {_design.MAX_JACOBIAN_ENTRIES:,} "
            "derivatives. Use fewer variables, levels or dimensions."
        )
    return Fit(
        tables,
        space,
        _count_parameters(space, design, tables),
        optimize_parameters(space, tables, budget, seed),
    )


def optimize_parameters(
    space: Space, tables: Tables, budget: StartBudget, seed: int
) -> tuple[OptimizationResult, ...]:
    """Return the results of all starts, best first."""
    if exact_result := solve_classical(space, tables):
        return (exact_result,)
    return tuple(run_multistart(_design.build_design(space, tables.orders), tables, budget, seed))


@dataclass
class ModelSearch:
    """The state of a model search: the fits so far, and the remaining budget of operations."""

    tables: Tables
    dimension: Dimension
    seed: int
    remaining_operations: float
    fits_by_space: dict[tuple[Pattern, tuple[int, ...]], Fit | None] = field(default_factory=dict)
    best_fit: Fit | None = None
    cut_short: bool = False

    def find_pattern(self) -> str:
        """Hill-climb over patterns from those that the tests suggest; return a description."""
        variables = self.tables.variables
        classical_pattern = _space.build_covering_pattern(variables, set())
        incompatible_pattern = _space.build_covering_pattern(
            variables, _space.get_pairs_within([variables])
        )
        if not _diagnostics.run_overall_tests(self.tables, self.seed)[0].p < ALPHA:
            self.search_dimensions(classical_pattern)
            if self.best_fit:
                return "The overall test found no effect, so all variables were kept compatible."
        order_effect_pairs = _diagnostics.find_order_effect_pairs(self.tables, self.seed)
        observed_pairs = _space.get_pairs_within(self.tables.orders)
        bell_pattern = _space.build_covering_pattern(
            variables, _space.get_pairs_within([variables]) - observed_pairs
        )
        # As in a Bell test, tables can agree on every margin and still have no joint distribution.
        if (
            not order_effect_pairs
            and bell_pattern != classical_pattern
            and not _space.get_incompatible_pairs(bell_pattern) & observed_pairs
        ):
            self.search_dimensions(bell_pattern, 2)
            if self.best_fit and self.best_fit.is_adequate:
                return "It was enough to make incompatible the variables never asked together."
        initial_patterns = [
            _space.build_covering_pattern(variables, order_effect_pairs),
            incompatible_pattern,
            classical_pattern,
        ]
        initial_operations = self.remaining_operations
        if is_sparse(self.tables.counts):
            self.search_dimensions(incompatible_pattern, 2)
        with track_progress(100, "Search") as advance:
            # Small dimensions come first: a wrong pattern fits any data in a large, costly space.
            for max_multiple_count in (1, 2, len(DIMENSION_MULTIPLES)):
                for pattern in self._generate_patterns(initial_patterns):
                    if self.remaining_operations <= 0 and self.best_fit:
                        self.cut_short = True
                        break
                    previous_percent = self._get_remaining_percent(initial_operations)
                    self.search_dimensions(pattern, max_multiple_count)
                    advance(previous_percent - self._get_remaining_percent(initial_operations))
        self.ensure_fit(incompatible_pattern)
        return "The compatibility was found from order-effect tests and model comparison."

    def search_dimensions(
        self, pattern: Pattern, max_multiple_count: int = len(DIMENSION_MULTIPLES)
    ) -> None:
        """Increase the rotated factors' dimensions together, then decrease each while no worse."""
        if self.dimension is not None:
            try:
                self.evaluate_space(_space.build_space(self.tables.levels, pattern, self.dimension))
            except QlabError:
                return
            return
        minimal_space = _space.build_minimal_space(self.tables.levels, pattern)
        is_rotated = np.array([len(factor) > 1 for factor in pattern])

        def evaluate_multiples(multiple_indices: np.ndarray) -> Fit | None:
            dimensions = np.take(DIMENSION_MULTIPLES, multiple_indices) * minimal_space.dimensions
            return self.evaluate_space(
                replace(minimal_space, dimensions=tuple(dimensions.tolist()))
            )

        fits: list[Fit] = []
        for multiple_index in range(max_multiple_count if is_rotated.any() else 1):
            if (candidate := evaluate_multiples(multiple_index * is_rotated)) is None:
                break
            # Stop at once if the new dimension adds no parameters and does not improve AIC.
            is_saturated = bool(fits) and candidate.n_parameters == fits[-1].n_parameters
            fits.append(candidate)
            steps_without_improvement = multiple_index - np.argmin(
                [round(model.aic) for model in fits]
            )
            if candidate.is_adequate or steps_without_improvement >= (
                1 if is_saturated else MAX_STEPS_WITHOUT_IMPROVEMENT
            ):
                break
        if is_rotated.sum() < 2 or not fits:
            return
        best_fit = min(fits, key=_get_selection_key)
        multiple_indices = fits.index(best_fit) * is_rotated
        for decrement in np.eye(len(pattern), dtype=int):
            while multiple_indices @ decrement and (
                candidate := evaluate_multiples(multiple_indices - decrement)
            ):
                if _get_selection_key(candidate) > _get_selection_key(best_fit):
                    break
                best_fit, multiple_indices = candidate, multiple_indices - decrement

    def evaluate_space(self, space: Space) -> Fit | None:
        """Fit a model from a few starts, unless it is too large or would lose even with G² = 0."""
        key = (space.factors, space.dimensions)
        if key in self.fits_by_space:
            return self.fits_by_space[key]
        self.fits_by_space[key] = None
        self.remaining_operations -= OVERHEAD_OPERATIONS + 1000 * len(self.tables.counts)
        design = _design.build_design(space, self.tables.orders) if space.is_within_limits else None
        if design is None or not design.is_within_limits:
            self.cut_short = True
            return None
        jacobian_shape = sorted((len(design.leaves), design.step_length))
        rank_cost = jacobian_shape[0] * jacobian_shape[1] * (jacobian_shape[0] / 2 + 20)
        if (
            self.best_fit
            and rank_cost + MIN_EXPECTED_ITERATIONS * design.operations_per_iteration
            > self.remaining_operations
        ):
            self.cut_short = True
            return None
        self.remaining_operations -= rank_cost
        rank = _count_parameters(space, design, self.tables)
        perfect_fit = Fit(
            self.tables, space, rank, (OptimizationResult(np.empty(0), 0.0, 0, True),)
        )
        if self.best_fit and _get_selection_key(perfect_fit) >= _get_selection_key(self.best_fit):
            return None
        results = optimize_parameters(space, self.tables, SCREENING_BUDGET, self.seed)
        self.remaining_operations -= design.operations_per_iteration * sum(
            result.steps for result in results
        )
        candidate = self.fits_by_space[key] = Fit(self.tables, space, rank, results)
        self.best_fit = min(self.best_fit or candidate, candidate, key=_get_selection_key)
        return candidate

    def ensure_fit(self, pattern: Pattern) -> None:
        """If there is no fit yet, fit ``pattern`` directly, which raises the reason for failure."""
        if not self.best_fit:
            space = _space.build_space(self.tables.levels, pattern, self.dimension)
            self.best_fit = fit_space(self.tables, space, SCREENING_BUDGET, self.seed)

    def finalize_fit(self, budget: StartBudget, selection_summary: str) -> Fit:
        """Refit the best model with the full ``budget`` of starts, and attach the search table."""
        assert self.best_fit
        final_fit = replace(
            self.best_fit,
            optimization_results=optimize_parameters(
                self.best_fit.space, self.tables, budget, self.seed
            ),
        )
        other_fits = [
            model for model in self.fits_by_space.values() if model and model is not self.best_fit
        ]
        table = pd.DataFrame(
            {"compatibility": str(model.space), "dimension": model.dimension, **model.scores}
            for model in [final_fit, *sorted(other_fits, key=_get_selection_key)]
        )
        sentences = [selection_summary]
        if self.dimension is None and not final_fit.space.is_classical:
            sentences.append("The dimension was grown from the minimum.")
        if other_fits:
            sentences.append(
                f"Of {len(table):,} models fitted, this has"
                f" {_describe_selection_rule(self.best_fit)}."
            )
        if self.cut_short:
            sentences.append(
                "The search was cut short by its limits on work or size, so a better model may "
                "exist; a larger effort searches further."
            )
        selection_summary = " ".join(sentences).strip()
        return replace(
            final_fit, search=table, cut_short=self.cut_short, selection_summary=selection_summary
        )

    def _generate_patterns(self, initial_patterns: list[Pattern]) -> Iterator[Pattern]:
        """Yield ``initial_patterns``, then the best pattern's neighbours until it is stable."""
        levels = self.tables.levels
        queue = (
            [self.best_fit.space.factors, *initial_patterns] if self.best_fit else initial_patterns
        )
        visited: set[Pattern] = set()
        while queue:
            yield from queue
            best_patterns = [self.best_fit.space.factors] if self.best_fit else initial_patterns
            visited |= set(queue)
            neighbors = {
                pattern
                for best_pattern in best_patterns
                for pattern in _space.generate_neighbors(list(levels), best_pattern)
            }
            queue = sorted(
                neighbors - visited,
                key=lambda pattern: (
                    _space.build_minimal_space(levels, pattern).dimension,
                    pattern,
                ),
            )

    def _get_remaining_percent(self, budget: float) -> int:
        return int(100 * max(self.remaining_operations, 0) / budget) if math.isfinite(budget) else 0


def _get_selection_key(model: Fit) -> tuple[bool, float]:
    """Return a sort key, lowest best. Rounding resolves ties for the earlier, simpler model."""
    if is_sparse(model.tables.counts):
        return False, round(model.aic, 2)
    return not model.is_adequate, round(model.bic, 2)


def _describe_selection_rule(best: Fit) -> str:
    if is_sparse(best.tables.counts):
        return "the lowest AIC; the tables are too sparse to choose by the χ² test"
    if best.is_adequate:
        return "the lowest BIC among those that pass the χ² test"
    return "the lowest BIC, and none passes the χ² test"


def _count_parameters(space: Space, design: _design.Design, tables: Tables) -> int:
    if space.is_classical:
        return baselines.count_joint_parameters(tables)
    return _projectors.compute_rank(design, _design.sample_point(design, np.random.default_rng(0)))
