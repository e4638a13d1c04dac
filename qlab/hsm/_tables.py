"""A collection of contingency tables, and the likelihood-ratio statistic of a model for it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, wraps

import numpy as np
import pandas as pd
from scipy import special

from qlab._utils.errors import QlabError, check_choice, check_limit, format_items
from qlab.data._columns import ReadSummary

Order = tuple[str, ...]
Levels = Mapping[str, tuple[str, ...]]

ALPHA = 0.05
MIN_EXPECTED_COUNT, MAX_SPARSE_CELL_FRACTION = 5, 0.2  # Cochran's (1954) rule
MAX_VARIABLES, MAX_LEVELS, MAX_CELLS = 30, 30, 20_000
# Result tables have these columns beside one column for each variable.
RESERVED_COLUMN_NAMES = (
    "order",
    "count",
    "probability",
    "identified",
    "overlap",
    "low",
    "high",
    "fitted",
    "residual",
)


@dataclass(frozen=True, eq=False)
class Tables:
    """Contingency tables, one for each order in which variables were asked.

    Attributes
    ----------
    levels : mapping of str to tuple of str
        The possible answers to each variable.
    orders : tuple of tuple of str
        The variables of each table, in the order asked.
    counts : ndarray of shape (n_cells,)
        The concatenated tables, each with its last variable changing fastest. Weighted counts sum
        to each table's effective size, (Σw)²/Σw² (Kish 1965).
    name : str, default="The table"
        The name used in reports.
    notes : tuple of str, default=()
        The decisions that `read_tables` made.
    account : ReadSummary, optional
        The role of each column of the source.
    weights : ndarray of shape (n_cells,), optional
        Σw²/Σw of each cell's survey weights, on the scale of the counts. It is the ratio of a
        count's variance to that of an unweighted count. None without survey weights.
    sample_size : float, optional
        The number of respondents, if the counts are weighted.
    """

    levels: Levels
    orders: tuple[Order, ...]
    counts: np.ndarray = field(repr=False)
    name: str = "The table"
    notes: tuple[str, ...] = ()
    account: ReadSummary | None = field(default=None, repr=False)
    weights: np.ndarray | None = field(default=None, repr=False)
    sample_size: float | None = None

    @property
    def respondents(self) -> float:
        """The unweighted number of respondents."""
        return self.sample_size or float(self.counts.sum())

    @property
    def cell_weights(self) -> np.ndarray:
        """The (n_cells,) ``weights``, or ones if the counts are unweighted."""
        return np.ones(len(self.counts)) if self.weights is None else self.weights

    @cached_property
    def design_effect(self) -> float:
        """The mean factor by which weights inflate G² (Rao & Scott 1984); 1 for sparse tables."""
        if self.weights is None or is_sparse(self.counts):
            return 1.0
        return float(np.average(self.weights, weights=1 - self.counts / self.totals))

    @property
    def variables(self) -> Order:
        """The variables' names."""
        return tuple(self.levels)

    @cached_property
    def cells_per_table(self) -> np.ndarray:
        """The (n_tables,) number of cells in each table."""
        return np.array([math.prod(get_shape(self.levels, order)) for order in self.orders])

    @cached_property
    def totals(self) -> np.ndarray:
        """The (n_cells,) total count of the table to which each cell belongs."""
        return self._sum_per_table(self.counts)

    @property
    def free_cell_count(self) -> int:
        """Σ(cells − 1), the number of parameters of the saturated model."""
        return len(self.counts) - len(self.orders)

    def split_by_table(self, values: np.ndarray | None = None) -> dict[Order, np.ndarray]:
        """Split a vector of cell values into one array for each table.

        Parameters
        ----------
        values : ndarray of shape (n_cells,), optional
            The values to split. By default ``counts``.

        Returns
        -------
        dict of tuple to ndarray
            For each order, an array with one axis for each of its variables.
        """
        values = self.counts if values is None else values
        return {
            order: values[offset : offset + cell_count].reshape(get_shape(self.levels, order))
            for order, offset, cell_count in zip(
                self.orders, self._offsets, self.cells_per_table, strict=True
            )
        }

    def compute_margins(
        self, variables: Sequence[str], values: np.ndarray | None = None
    ) -> dict[Order, np.ndarray]:
        """Sum each table that contains ``variables`` over its other variables.

        Parameters
        ----------
        variables : sequence of str
            The variables to retain.
        values : ndarray of shape (n_cells,), optional
            The values to sum. By default ``counts``.

        Returns
        -------
        dict of tuple to ndarray
            For each such order, an array whose axes follow ``variables``.
        """
        return {
            order: np.einsum(counts, range(len(order)), [order.index(name) for name in variables])
            for order, counts in self.split_by_table(values).items()
            if set(variables) <= set(order)
        }

    def compute_moments(self, variables: Sequence[str]) -> dict[Order, np.ndarray]:
        """Compute the margins of the counts and of the squared weights.

        Parameters
        ----------
        variables : sequence of str
            The variables to retain.

        Returns
        -------
        dict of tuple to ndarray
            For each order that contains ``variables``, the two margins stacked on a first axis.
        """
        squared_weights = self.compute_margins(variables, self.counts * self.cell_weights)
        return {
            order: np.array([counts, squared_weights[order]])
            for order, counts in self.compute_margins(variables).items()
        }

    def normalize_per_table(self, values: np.ndarray) -> np.ndarray:
        """Scale cell values so that those of each table sum to 1.

        Parameters
        ----------
        values : ndarray of shape (n_cells,)
            The values to scale.

        Returns
        -------
        ndarray of shape (n_cells,)
            Each value divided by its table's sum.
        """
        return values / self._sum_per_table(values)

    def compute_g2(self, probabilities: np.ndarray) -> float:
        """Compute the likelihood-ratio statistic G² = 2 Σ n ln(n / Np).

        Parameters
        ----------
        probabilities : ndarray of shape (n_cells,)
            A model's probability p of each cell.

        Returns
        -------
        float
            G², where n is a cell's count and N is its table's total.
        """
        return max(2 * float(special.rel_entr(self.counts, self.totals * probabilities).sum()), 0.0)

    def with_counts(self, counts: np.ndarray) -> Tables:
        """Return a copy with other counts.

        Parameters
        ----------
        counts : array-like of shape (n_cells,)
            The new counts.

        Returns
        -------
        Tables
            Tables with the same levels, orders and weights.
        """
        return replace(self, counts=np.asarray(counts, dtype=float))

    def with_weights(self, weight_sums: np.ndarray, squared_weight_sums: np.ndarray) -> Tables:
        """Return a copy with survey weights applied.

        Parameters
        ----------
        weight_sums, squared_weight_sums : ndarray of shape (n_cells,)
            Σw and Σw² over the respondents in each cell.

        Returns
        -------
        Tables
            Tables whose counts sum to each table's effective size.
        """
        scale = self._sum_per_table(weight_sums) / self._sum_per_table(squared_weight_sums)
        weights = np.divide(
            scale * squared_weight_sums,
            weight_sums,
            out=np.ones(len(weight_sums)),
            where=weight_sums > 0,
        )
        return replace(
            self, counts=scale * weight_sums, weights=weights, sample_size=self.respondents
        )

    def sample_counts(self, probabilities: np.ndarray, rng: np.random.Generator) -> Tables:
        """Sample multinomial tables of the same sizes, keeping each cell's weight.

        Parameters
        ----------
        probabilities : ndarray of shape (n_cells,)
            The probability of each cell. They are normalised within each table.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        Tables
            A copy with the sampled counts.
        """
        expected = self.split_by_table(
            self.totals * self.normalize_per_table(probabilities) / self.cell_weights
        ).values()
        samples = [rng.multinomial(max(round(n.sum()), 1), n.ravel() / n.sum()) for n in expected]
        return self.with_counts(self.cell_weights * np.concatenate(samples))

    def to_frame(self) -> pd.DataFrame:
        """Convert the tables to the format that `read_tables` reads.

        Returns
        -------
        DataFrame
            One row for each cell, with its ``order``, a column for each variable, and ``count``.
        """
        table_frames = [
            make_cell_frame(self.levels, order).assign(order=">".join(order))
            for order in self.orders
        ]
        frame = pd.concat(table_frames, ignore_index=True).fillna("")
        return frame[["order", *self.variables]].assign(count=self.counts)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return self.cells_per_table.cumsum() - self.cells_per_table

    def _sum_per_table(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._offsets).repeat(self.cells_per_table)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, max_rows=30)


def cache_per_design[T](function: Callable[[Tables], T]) -> Callable[[Tables], T]:
    """Cache a function that depends only on the levels and orders, which folds and refits share.

    ``function`` receives tables with a count of 1 in each cell. Do not mutate its result.
    """

    @lru_cache(maxsize=2)
    def call_cached(levels: tuple, orders: tuple[Order, ...], cell_count: int) -> T:
        return function(Tables(dict(levels), orders, np.ones(cell_count)))

    @wraps(function)
    def call_with_design(tables: Tables) -> T:
        levels = tuple((name, tuple(labels)) for name, labels in tables.levels.items())
        return call_cached(levels, tuple(tables.orders), len(tables.counts))

    return call_with_design


def get_shape(levels: Levels, order: Iterable[str]) -> tuple[int, ...]:
    """Return the number of levels of each variable in ``order``."""
    return tuple(len(levels[variable]) for variable in order)


def make_cell_frame(levels: Levels, order: Order) -> pd.DataFrame:
    """Return the answers of each cell of one table, a column for each variable."""
    return pd.MultiIndex.from_product([levels[name] for name in order], names=order).to_frame(False)


def check_order(levels: Levels, order: str | Iterable[str]) -> Order:
    """Validate ``order``, a sequence of variables or a string "A>B", and return it as a tuple."""
    names = tuple(map(str.strip, order.split(">")) if isinstance(order, str) else order)
    for name in names:
        check_choice("variable", name, levels)
    if not names or len(set(names)) < len(names):
        raise QlabError(
            f"order=[{format_items(names)}] must name one or more variables, once each."
        )
    check_cell_count(levels, [names])
    return names


def check_cell_count(levels: Levels, orders: Iterable[Order]) -> None:
    """Raise if the tables would have more than `MAX_CELLS` cells, before they are allocated."""
    cell_count = sum(math.prod(get_shape(levels, order)) for order in orders)
    check_limit(
        "The design", cell_count, "cells", MAX_CELLS, "Use fewer variables, or merge levels."
    )


def compute_p_value(g2: float, df: int) -> float:
    """Compute the χ² tail probability of a likelihood-ratio statistic.

    Parameters
    ----------
    g2 : float
        The statistic G².
    df : int
        The degrees of freedom.

    Returns
    -------
    float
        The p-value, or NaN if ``df`` is not positive.
    """
    return float(special.chdtrc(df, g2)) if df > 0 else math.nan


def compute_scores(tables: Tables, g2: float, n_parameters: int) -> dict[str, float]:
    """Compute a model's test of fit, AIC = G² + 2k and BIC = G² + k ln N.

    For p, AIC and BIC, G² is divided by ``tables.design_effect``.

    Parameters
    ----------
    tables : Tables
        The data to which the model was fitted. N is the sum of its counts.
    g2 : float
        The model's G².
    n_parameters : int
        The model's number of parameters, k.

    Returns
    -------
    dict of str to float
        The values of "n_parameters", "g2", "df", "p", "aic" and "bic".
    """
    df, corrected_g2 = tables.free_cell_count - n_parameters, g2 / tables.design_effect
    return {
        "n_parameters": n_parameters,
        "g2": g2,
        "df": df,
        "p": compute_p_value(corrected_g2, df),
        "aic": corrected_g2 + 2 * n_parameters,
        "bic": corrected_g2 + n_parameters * math.log(tables.counts.sum()),
    }


def is_sparse(expected_counts: np.ndarray) -> bool:
    """Return whether over a fifth of the expected counts are below 5, making χ² unreliable."""
    return bool(np.mean(expected_counts < MIN_EXPECTED_COUNT) > MAX_SPARSE_CELL_FRACTION)


def is_adequate(g2: float, df: int) -> bool:
    """Return whether a model passes its χ² test. ``df=0`` is tested as 1, as G² can exceed 0."""
    return compute_p_value(g2, max(df, 1)) >= ALPHA
