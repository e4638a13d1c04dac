"""Read files of counts, proportions or respondents as contingency tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack, overload

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, check_limit, format_items
from qlab.data._columns import EXCLUDED, ColumnMapper
from qlab.data._conventions import normalize_name
from qlab.data._formats import Source
from qlab.data._table import ReadOptions, as_list
from qlab.data._table_cleanup import open_table
from qlab.hsm import _ballots
from qlab.hsm._responses import Responses, get_natural_sort_key
from qlab.hsm._tables import MAX_CELLS, MAX_VARIABLES, RESERVED_COLUMN_NAMES, Tables

type TablesLike = Tables | Source
MAX_GROUPS = 1000
# A column with fewer distinct values may hold a category, such as a school subject.
MIN_SUBJECT_COUNT = 10


@overload
def read_tables(
    source: Source, *, by: None = None, **read_options: Unpack[ReadOptions]
) -> Tables: ...
@overload
def read_tables(
    source: Source, *, by: str, **read_options: Unpack[ReadOptions]
) -> dict[str, Tables]: ...
def read_tables(
    source: Source,
    *,
    by: str | None = None,
    variables: Sequence[str] | None = None,
    order: str | None = None,
    forms: _ballots.Forms | None = None,
    count: str | None = None,
    weight: str | None = None,
    **read_options: Unpack[ReadOptions],
) -> Tables | dict[str, Tables]:
    """Read a file or DataFrame with a column for each variable, blank where it was not asked.

    Columns with conventional names for the order, count and weight are detected.

    Parameters
    ----------
    source : path or DataFrame
        Counts, proportions or respondents.
    by : str, optional
        A column of groups, which are tabulated separately.
    variables : sequence of str, optional
        The columns of answers. By default those that an order names, or all if there are no orders.
    order : str, optional
        The column that lists a row's variables as asked, such as "A>B", or that names its form.
        Without it or position columns, the order is that of the columns.
    forms : str or mapping, optional
        The order of each form, as ``{"1": "A>B", "2": "B>A"}`` or "1=A>B;2=B>A".
    count : str, optional
        The column of counts. Columns ``proportion`` and ``n`` can replace it. Without either, each
        row is one respondent.
    weight : str, optional
        The column of survey weights, for which the tests are then corrected.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Tables or dict of str to Tables
        The tables; with ``by``, those of each group.
    """
    table = open_table(source, **read_options)
    mapper = ColumnMapper(table, by, None if forms else variables, order, count, weight)
    group_columns = mapper.assign_named_columns("group", by)
    _check_subjects_unique(mapper, group_columns)
    explicit_ballots = _ballots.read_explicit_ballots(mapper, order, forms)
    if explicit_ballots:
        _assign_questions(mapper, explicit_ballots[0], variables)
    amount_columns = _assign_amount_columns(mapper, count, weight)
    if not explicit_ballots:
        form_column = (
            None
            if variables
            else mapper.assign_column("form", None, predicate=mapper.is_categorical)
        )
        mapper.assign_role(
            "not used, being ids",
            mapper.find_candidates("id")
            + [
                column
                for column in mapper.find_candidates("row")
                if table.names[column] in ("", "Unnamed: 0", "subject")
            ],
        )
        columns = sorted(
            mapper.assign_named_columns("variable", variables)
            or mapper.assign_role("variable", mapper.get_unassigned_columns())
        )
    else:
        columns = [
            column for column, role in sorted(mapper.assigned_roles.items()) if role == "variable"
        ]
    _check_variables(mapper, columns, explicit_ballots)
    answers = {column: mapper.read_levels(column) for column in columns}
    if not explicit_ballots:
        mapper.notes.append("There is no order column, so the order asked is that of the columns.")
        is_answered = np.array(
            [(levels.values != "") | levels.is_nonresponse for levels in answers.values()]
        ).T
        ballots = _ballots.infer_ballots(mapper, is_answered, columns)
        if not variables:
            _ballots.check_inferred_ballots(mapper, ballots, form_column)
    else:
        ballots = explicit_ballots
    responses = Responses.from_columns(
        mapper, ballots, answers, amount_columns, has_explicit_order=bool(explicit_ballots)
    )
    if not count and "count" in amount_columns:
        _check_count_column(mapper, responses, amount_columns)
    if not variables:
        _check_amounts(
            mapper, responses, amount_columns, [*group_columns], is_count_named=bool(count)
        )
    if not group_columns:
        tables, used_row_count = responses.tabulate_rows(np.arange(len(table)), table.name)
        return replace(tables, account=mapper.summarize(used_row_count))
    group_labels = mapper.read_levels(group_columns[0]).values
    if (is_blank := group_labels == "").any():
        raise QlabError(
            f"{table.format_location(is_blank.argmax())}: the column by={by!r} is empty."
        )
    rows_by_group = pd.Series(group_labels).groupby(group_labels).indices
    check_limit(repr(by), len(rows_by_group), "groups", MAX_GROUPS)
    title = f"{table.name}, {table.names[group_columns[0]]}"
    tabulations = {
        group: responses.tabulate_rows(rows_by_group[group], f"{title} {group}")
        for group in sorted(rows_by_group, key=get_natural_sort_key)
    }
    read_summary = mapper.summarize(
        sum(used_row_count for _, used_row_count in tabulations.values())
    )
    return {
        group: replace(tables, account=read_summary) for group, (tables, _) in tabulations.items()
    }


def as_tables(source: TablesLike) -> Tables:
    """Return ``source`` if it is `Tables`; otherwise read it with `read_tables`."""
    if isinstance(source, Mapping):
        raise QlabError(
            f"tables holds {len(source)} groups. Choose one, as tables[{next(iter(source), '')!r}]."
        )
    return source if isinstance(source, Tables) else read_tables(source)


def _check_subjects_unique(mapper: ColumnMapper, group_columns: list[int]) -> None:
    """Raise if a respondent has several rows in a group, which would invalidate every test."""
    for column in mapper.find_candidates("subject"):
        keys = pd.DataFrame(mapper.table.get_text([column, *group_columns]))
        keys = keys[~mapper.table.is_missing[mapper.table.codes[:, column]]]
        if keys[0].nunique() >= MIN_SUBJECT_COUNT and keys.duplicated().any():
            raise QlabError(
                f"{mapper.table.name}: {mapper.table.names[column]!r} repeats in"
                f" {keys.duplicated().sum():,} rows, but the tests need independent rows. Keep one"
                " row for each respondent. If the rows are different people, set exclude to it."
            )


def _assign_questions(mapper: ColumnMapper, ballots: list[_ballots.Ballot], variables: Any) -> None:
    """Assign the role "variable" to the columns that the orders name, within ``variables``."""
    questions = {column: name for ballot in ballots for name, column in ballot}
    requested_names = {normalize_name(name): name for name in as_list(variables)}
    if unknown_names := [
        name
        for key, name in requested_names.items()
        if key not in map(normalize_name, questions.values())
    ]:
        raise QlabError(
            f"variables contains {format_items(unknown_names)}, which no order names. Add it to the"
            " orders, or remove it from variables."
        )
    for column, name in questions.items():
        if mapper.assigned_roles.get(column) != EXCLUDED:
            is_requested = not requested_names or normalize_name(name) in requested_names
            mapper.assign_role(
                "variable" if is_requested else "summed over, as if not asked", [column]
            )


def _assign_amount_columns(
    mapper: ColumnMapper, count: str | None, weight: str | None
) -> dict[str, int]:
    """Find the columns of counts, or of proportions and table sizes, and of weights."""
    detected = {
        "count": mapper.assign_column("count", count, "count"),
        "weight": mapper.assign_column("weight", weight, "weight"),
    }
    if detected["count"] is None:
        detected["proportion"] = mapper.assign_column("proportion", None)
        if detected["proportion"] is None:
            detected["count"] = next(
                iter(mapper.assign_role("count", mapper.find_candidates_by_tier("n")[0][:1])), None
            )
        elif (n_column := mapper.assign_column("n", None)) is None:
            raise QlabError(f"{mapper.table.name} has proportions but no column n of table sizes.")
        else:
            detected["n"] = n_column
    columns = {role: column for role, column in detected.items() if column is not None}
    if not columns.keys() & {"count", "proportion"}:
        mapper.notes.append("There is no column of counts, so each row was read as one respondent.")
    if "weight" in columns:
        name = mapper.table.names[columns["weight"]]
        mapper.notes.append(
            f"Rows are weighted by {name!r}; the tests allow for that, but not for clusters."
        )
    return columns


def _check_variables(
    mapper: ColumnMapper, columns: list[int], explicit_ballots: _ballots.Ballots | None
) -> None:
    table_name, advice = mapper.table.name, "Set variables to the columns that hold answers."
    if not columns:
        raise QlabError(f"{table_name} has no variables. {advice}")
    names = (
        {name for ballot in explicit_ballots[0] for name, column in ballot if column in columns}
        if explicit_ballots
        else mapper.get_names(columns)
    )
    check_limit(table_name, len(names), "variables", MAX_VARIABLES, advice)
    invalid_names = [
        name
        for name in names
        if name in RESERVED_COLUMN_NAMES or ">" in name or [*names].count(name) > 1
    ]
    if invalid_names:
        raise QlabError(
            f"{table_name}: rename {format_items(invalid_names)}, or set exclude to it. A"
            " variable's name must be unique, without '>', and none of"
            f" {format_items(RESERVED_COLUMN_NAMES)}."
        )


def _check_count_column(
    mapper: ColumnMapper, responses: Responses, amount_columns: dict[str, int]
) -> None:
    """Raise if a column is named like counts, in a file whose rows seem to be respondents."""
    table, name = mapper.table, mapper.table.names[amount_columns["count"]]
    id_columns = mapper.find_candidates("id", [*range(len(table.names))])
    cells = responses.answers.assign(order=responses.ballot_indices)
    if (id_columns or "weight" in amount_columns) and cells.duplicated().mean() > 0.5:
        raise QlabError(
            f"{table.name} seems to have a row for each respondent, so {name!r} may not hold"
            " counts. If it does, set count to it; if not, set exclude to it."
        )


def _check_amounts(
    mapper: ColumnMapper,
    responses: Responses,
    amount_columns: dict[str, int],
    group_columns: list[int],
    *,
    is_count_named: bool,
) -> None:
    """Raise if counts may be answers, answers may be counts, or counts would be pooled."""
    table, cells = mapper.table, responses.answers.assign(order=responses.ballot_indices)
    for column in group_columns:
        cells[0] = table.get_text(column)
    if "count" in amount_columns and cells.duplicated().any():
        name = table.names[amount_columns["count"]]
        # "frequency" and "n" are also names that a question can have.
        if not is_count_named and not normalize_name(name).startswith("count"):
            raise QlabError(
                f"{table.name} repeats cells, so {name!r} may not hold counts. If it does, set "
                "count to it; if not, set variables to the questions."
            )
        other_columns = sorted({*mapper.get_unassigned_columns()} - {*mapper.find_candidates("id")})
        for column in other_columns if "weight" not in amount_columns else ():
            if (
                cells.assign(probe=table.get_text(column)).duplicated().sum()
                < cells.duplicated().sum()
            ):
                raise QlabError(
                    f"{table.name} counts the same cell for several values of"
                    f" {table.names[column]!r}. Set by to that column to keep them apart, or set"
                    " variables to pool them."
                )
    if amount_columns.keys() & {"count", "proportion"} or not 4 <= len(table) <= MAX_CELLS:
        return
    last_variable_columns = (
        []
        if responses.has_explicit_order
        else [max(column for column, role in mapper.assigned_roles.items() if role == "variable")]
    )
    for column in {
        *mapper.get_unassigned_columns(),
        *last_variable_columns,
        *amount_columns.values(),
    } - {*mapper.find_candidates("id")}:
        other_cells = cells.drop(columns=table.names[column], errors="ignore")
        first_table = other_cells[other_cells["order"] == other_cells["order"].iloc[0]].drop(
            columns="order"
        )
        is_cell_list = first_table.shape[1] and 2 * len(first_table) > math.prod(
            first_table.nunique().tolist()
        )
        is_numeric = table.numeric_fractions[column] == 1 and len(set(table.get_text(column))) > 2
        if is_numeric and is_cell_list and not other_cells.duplicated().any():
            raise QlabError(
                f"{table.name} lists each cell once, so {table.names[column]!r} may hold counts. If"
                " so, set count to it; if each row is a respondent, set variables."
            )
