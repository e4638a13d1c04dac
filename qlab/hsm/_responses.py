"""A file's rows as answers to ballots, and their tabulation."""

import math
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, check_limit
from qlab.data._columns import ColumnMapper
from qlab.data._levels import Levels
from qlab.hsm._ballots import Ballots
from qlab.hsm._tables import MAX_LEVELS, Order, Tables, check_cell_count, get_shape

MAX_RESPONDENTS = 1e12
# Without explicit orders, a pattern of filled columns counts as skipped answers if it is a subset
# of another pattern and has less than this fraction of its rows.
MAX_SKIP_RATIO = 0.2
PROPORTION_SUM_TOLERANCE = 0.03
# Rounded proportions can sum to slightly more than 1.
MAX_PROPORTION_SUM = 1.05


@dataclass(frozen=True)
class Responses:
    """The rows of a table of counts or respondents.

    Attributes
    ----------
    mapper : ColumnMapper
        The source table and the roles of its columns.
    answers : DataFrame
        A column for each variable; "" where it was not asked or is missing.
    orders : list of tuple of str
        The variables of each ballot, in the order asked.
    ballot_indices : ndarray of shape (n_rows,)
        Each row's index in ``orders``.
    amounts : dict of str to ndarray of shape (n_rows,)
        Whichever of "count", "weight", "proportion" and "n" the source has.
    has_explicit_order : bool
        Whether the orders were read, rather than inferred from the filled columns.
    """

    mapper: ColumnMapper
    answers: pd.DataFrame
    orders: list[Order]
    ballot_indices: np.ndarray
    amounts: dict[str, np.ndarray]
    has_explicit_order: bool

    @classmethod
    def from_columns(
        cls,
        mapper: ColumnMapper,
        indexed_ballots: Ballots,
        columns: dict[int, Levels],
        amount_columns: dict[str, int],
        *,
        has_explicit_order: bool,
    ) -> Self:
        """Collect each variable's answers; raise if a row answers a question not on its ballot."""
        (ballots, ballot_indices), table = indexed_ballots, mapper.table
        questions = {column: table.names[column] for column in columns if not has_explicit_order}
        questions |= {
            column: name for ballot in ballots for name, column in ballot if column in columns
        }
        answers = {questions[column]: np.full(len(table), "", object) for column in columns}
        for column, levels in columns.items():
            is_asked = np.array([column in dict(ballot).values() for ballot in ballots])[
                ballot_indices
            ]
            if (is_unexpected := ~is_asked & (levels.values != "")).any():
                order = ">".join(
                    name for name, _ in ballots[ballot_indices[is_unexpected.argmax()]]
                )
                problem = f"{order!r} does not name {table.names[column]!r}, which is answered"
                raise QlabError(
                    f"{table.format_location(is_unexpected.argmax())}: the order"
                    f" {problem if order else 'is empty'}."
                )
            answers[questions[column]][is_asked] = levels.values[is_asked]
        amounts = {
            role: table.parse_numbers([column], expects_integers=role in ("count", "n"))[:, 0]
            for role, column in amount_columns.items()
        }
        for role, values in amounts.items():
            if (values < 0).any():
                raise QlabError(
                    f"{table.format_location(values.argmin(), amount_columns[role])}:"
                    f" {values.min():g} is negative."
                )
        orders = [tuple(name for name, column in ballot if column in columns) for ballot in ballots]
        responses = cls(
            mapper, pd.DataFrame(answers), orders, ballot_indices, amounts, has_explicit_order
        )
        return responses if has_explicit_order else responses._resolve_skips()

    def tabulate_rows(self, rows: np.ndarray, name: str) -> tuple[Tables, int]:
        """Tabulate ``rows``; return the tables and the number of rows used."""
        counts, notes = self._compute_row_counts(rows), list(self.mapper.notes)
        weights = self.amounts.get("weight", np.ones(len(self.ballot_indices)))
        rows_by_order = self._select_complete_rows(rows, counts, notes)
        for order in [
            key
            for key, order_rows in rows_by_order.items()
            if not counts[order_rows] @ weights[order_rows]
        ]:
            notes.append(f"The table {'>'.join(order)} has no respondents and was left out.")
            del rows_by_order[order]
        if not rows_by_order:
            raise QlabError(f"{name} has no respondents.")

        variables = [
            variable
            for variable in self.answers
            if any(variable in order for order in rows_by_order)
        ]
        levels = {
            variable: _collect_levels(self.answers[variable].iloc[rows], name)
            for variable in variables
        }
        check_cell_count(levels, rows_by_order)
        # Sorting makes the result independent of the order of the rows.
        orders = sorted(
            rows_by_order, key=lambda order: (len(order), [*map(variables.index, order)])
        )
        blocks = []
        for order in orders:
            order_rows, table_shape = rows_by_order[order], get_shape(levels, order)
            codes = [
                pd.Index(levels[variable]).get_indexer(self.answers[variable].iloc[order_rows])
                for variable in order
            ]
            if (
                "count" in self.amounts
                and np.any(counts[order_rows] % 1)
                and counts[order_rows].sum() < MAX_PROPORTION_SUM
            ):
                raise QlabError(
                    f"{name}: the counts of {'>'.join(order)} look like proportions. Name their "
                    "column proportion, and give each table's size in a column n."
                )
            cell_indices = np.ravel_multi_index(codes, table_shape)
            amounts = counts[order_rows] * [
                weights[order_rows] > 0,
                weights[order_rows],
                weights[order_rows] ** 2,
            ]
            blocks.append(
                [np.bincount(cell_indices, values, math.prod(table_shape)) for values in amounts]
            )
        respondent_counts, weight_sums, squared_weight_sums = np.hstack(blocks)
        tables = Tables(levels, tuple(orders), respondent_counts, name, tuple(notes))
        tables = (
            tables.with_weights(weight_sums, squared_weight_sums)
            if "weight" in self.amounts
            else tables
        )
        if not 1 < tables.counts.sum() <= MAX_RESPONDENTS:
            raise QlabError(
                f"{name} must hold from 2 to {MAX_RESPONDENTS:,.0f} respondents; got"
                f" {tables.counts.sum():,g}."
            )
        return tables, sum(map(len, rows_by_order.values()))

    def _select_complete_rows(
        self, rows: np.ndarray, counts: np.ndarray, notes: list[str]
    ) -> dict[Order, np.ndarray]:
        """Return each order's rows without missing answers; append ``notes`` about the others."""
        blocks_by_order: dict[Order, list[np.ndarray]] = {}
        for ballot, order_rows in pd.Series(rows).groupby(self.ballot_indices[rows]):
            blocks_by_order.setdefault(self.orders[ballot], []).append(order_rows.to_numpy())
        if empty_blocks := blocks_by_order.pop((), None):
            notes.append(
                f"{sum(map(len, empty_blocks)):,} row(s) answer none of the variables and were left"
                " out."
            )
        complete_rows, skipped_count = {}, 0.0
        for order, order_rows in (
            (order, np.concatenate(blocks)) for order, blocks in blocks_by_order.items()
        ):
            is_complete = (self.answers.iloc[order_rows][[*order]] != "").all(axis=1).to_numpy()
            complete_rows[order], skipped_count = (
                order_rows[is_complete],
                skipped_count + counts[order_rows[~is_complete]].sum(),
            )
        if skipped_count:
            notes.append(
                f"{skipped_count:,.0f} respondent(s) lack an answer to a question that they were"
                " asked, and were left out. That assumes that skipping is unrelated to the"
                " answers."
            )
        return complete_rows

    def _compute_row_counts(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's respondent count. Proportions are converted only for ``rows``."""
        counts = self.amounts.get("count", np.ones(len(self.ballot_indices)))
        groups = (
            pd.Series(rows).groupby(self.ballot_indices[rows])
            if "proportion" in self.amounts
            else ()
        )
        for _, table_rows in groups:
            proportions, sample_sizes = (
                self.amounts["proportion"][table_rows],
                self.amounts["n"][table_rows],
            )
            location = self.mapper.table.format_location(table_rows.iloc[0])
            if np.ptp(sample_sizes):
                raise QlabError(
                    f"{location}: n varies within this table. For several groups, set by."
                )
            if not any(
                math.isclose(proportions.sum(), total, rel_tol=PROPORTION_SUM_TOLERANCE)
                for total in (1, 100)
            ):
                raise QlabError(
                    f"{location}: this table's proportions sum to {proportions.sum():g}, not to 1"
                    " or 100."
                )
            counts[table_rows] = sample_sizes * proportions / proportions.sum()
        return counts

    def _resolve_skips(self) -> Self:
        """Distinguish unasked questions from skipped answers and from blanks to be filled down."""
        table, row_counts = self.mapper.table, np.bincount(self.ballot_indices)
        if self.amounts.keys() & {"count", "proportion"}:
            longest = max(self.orders, key=len)
            has_only_suffixes = all(
                order == longest[len(longest) - len(order) :] for order in self.orders
            )
            is_interleaved = np.count_nonzero(np.diff(self.ballot_indices)) > len(self.orders)
            if has_only_suffixes and is_interleaved and table.options.get("fill_down") is None:
                raise QlabError(
                    f"{table.name}: the blanks at the left may repeat the cells above. Set "
                    "fill_down to true if they do, or to false if those questions were not asked."
                )
            return self
        frequent_indices, variable_sets = (
            np.argsort(-row_counts)[:100],
            [set(order) for order in self.orders],
        )
        orders = list(self.orders)
        for index, variables in enumerate(variable_sets):
            superset_indices = (
                other_index
                for other_index in frequent_indices
                if variables < variable_sets[other_index]
                and row_counts[index] < MAX_SKIP_RATIO * row_counts[other_index]
            )
            orders[index] = self.orders[next(superset_indices, index)] if variables else ()
        return replace(self, orders=orders)


def get_natural_sort_key(label: str) -> tuple[str, str]:
    """Return a case-insensitive sort key in which "2" precedes "10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label.casefold()), label


def _collect_levels(answers: pd.Series, name: str) -> tuple[str, ...]:
    labels = [label for label in answers.unique() if label]
    if len(labels) < 2:
        raise QlabError(
            f"{name}: {answers.name!r} has only one level, {labels[0]!r}. Set exclude to it, or add"
            " a row with a count of 0 for another level."
        )
    advice = "If it is not a question, set exclude to it."
    check_limit(f"{name}: {answers.name!r}", len(labels), "levels", MAX_LEVELS, advice)
    return tuple(sorted(labels, key=get_natural_sort_key))
