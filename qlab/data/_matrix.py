"""Reading of numeric matrices, with or without row and column labels."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, format_items
from qlab.data._columns import EXCLUDED, ColumnMapper
from qlab.data._conventions import is_total_label
from qlab.data._formats import Source
from qlab.data._table import ReadOptions, build_table_from_frame
from qlab.data._table_cleanup import match_sums, open_table

# Fewer values look like row numbers by chance: increasing ones, and repeated or shuffled ones.
MIN_SERIAL_ROWS, MIN_UNORDERED_SERIAL_ROWS = 6, 8


def read_matrix(
    source: Source,
    *,
    row_labels: bool | None = None,
    columns: Sequence[object] = (),
    **read_options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Read a file as a matrix of finite floats.

    By default, columns of text or ids, and a column that is the sum of the others, are left out.

    Parameters
    ----------
    source : path-like or pandas.DataFrame
        The file or table to read.
    row_labels : bool, optional
        Whether the first column contains row labels. By default this is inferred from the column
        names and contents.
    columns : sequence of str, default=()
        The names of the data columns. By default they are inferred.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    pandas.DataFrame of shape (n_rows, n_columns)
        The matrix. Unlabelled rows and columns are numbered from 1. Its ``attrs`` have the file's
        ``name``, the ``notes`` on what was skipped, and the read summary, ``account``.

    Raises
    ------
    QlabError
        If a cell is missing or not a number, or if the layout is ambiguous.

    Examples
    --------
    >>> import pandas as pd
    >>> from qlab import data
    >>> table = pd.DataFrame({"site": ["a", "b"], "oak": [3, 0], "ash": [1, 4]})
    >>> data.read_matrix(table).loc["a"].to_dict()
    {'oak': 3.0, 'ash': 1.0}
    """
    table = open_table(source, **read_options)
    mapper = ColumnMapper(table, columns)
    label_column = _assign_row_labels(mapper, row_labels)
    data_columns = mapper.assign_named_columns("data", columns) or _assign_data_columns(
        mapper, row_labels is False
    )
    values = table.parse_numbers(data_columns)
    if (
        not columns
        and (total_index := _find_total_column(mapper, data_columns, values)) is not None
    ):
        mapper.assign_role("not used, being the sum of the data", [data_columns.pop(total_index)])
        values = np.delete(values, total_index, axis=1)
    if not columns:
        _check_no_annotations(
            mapper,
            data_columns,
            values,
            row_labels is None and label_column is None,
            row_labels is False,
        )
    index: pd.Index = pd.RangeIndex(1, len(table) + 1, name="row")
    if label_column is not None:
        index_name = table.names[label_column] if table.has_header else ""
        index = pd.Index(table.get_text(label_column).tolist(), name=index_name or "row")
    column_labels = (
        mapper.get_names(data_columns)
        if table.has_header
        else [column + 1 for column in data_columns]
    )
    summary = mapper.summarize()
    if unused_names := [
        name
        for role, names in summary.columns.items()
        if role not in ("data", "row labels", EXCLUDED)
        for name in names
    ]:
        mapper.notes.append(f"The column(s) {format_items(unused_names)} were not read as data.")
    matrix = pd.DataFrame(values, index, column_labels, copy=False)
    matrix.attrs = {"name": table.name, "notes": tuple(mapper.notes), "account": summary}
    return matrix


def to_float_array(frame: pd.DataFrame, name: str) -> np.ndarray:
    """Return a DataFrame's cells as finite floats, or raise an error that locates a bad cell."""
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        values = frame.to_numpy(float, na_value=np.nan)
        if np.isfinite(values).all():
            return values
    table = build_table_from_frame(frame, name, "a DataFrame")
    return table.parse_numbers(range(len(table.names) - frame.shape[1], len(table.names)))


def _assign_row_labels(mapper: ColumnMapper, row_labels: bool | None) -> int | None:
    """Assign a first column that is named or filled like labels, else an id or a text column."""
    if row_labels is not None:
        return mapper.assign_role("row labels", [0])[0] if row_labels else None
    table, fractions = mapper.table, mapper.table.numeric_fractions
    unassigned = mapper.get_unassigned_columns()
    leading = [
        column
        for column in unassigned[:1]
        if (column in mapper.find_candidates("row") or not table.is_numeric_column[column])
        and not table.is_boolean_column[column]
    ]
    # An unnamed numeric first column, such as a saved pandas index, is the last choice.
    is_row_number = bool(leading) and not table.names[leading[0]] and fractions[leading[0]] == 1
    other_columns = mapper.find_candidates("id") + [
        column
        for column in unassigned
        if not fractions[column] and not table.is_boolean_column[column]
    ]
    candidates = other_columns + leading if is_row_number else leading + other_columns
    return mapper.assign_role("row labels", candidates[:1])[0] if candidates else None


def _assign_data_columns(mapper: ColumnMapper, is_first_column_data: bool) -> list[int]:
    """Assign every non-id column that has any number, so that its malformed cells are reported."""
    table = mapper.table
    id_columns = {
        *mapper.find_candidates("id"),
        *(column for column in mapper.find_candidates("row") if column == 0),
    }
    mapper.assign_role(
        "not used, being ids", sorted(id_columns - ({0} if is_first_column_data else set()))
    )
    unassigned = mapper.get_unassigned_columns()
    data_columns = [column for column in unassigned if table.numeric_fractions[column]] or [
        column for column in unassigned if table.is_boolean_column[column]
    ]
    if not data_columns:
        raise QlabError(
            f"{table.name} has no column of numbers; it has {format_items(table.names)}."
        )
    return mapper.assign_role("data", data_columns)


def _find_total_column(
    mapper: ColumnMapper, data_columns: list[int], values: np.ndarray
) -> int | None:
    """Return the index in ``values`` of a column that is the sum of the others in every row."""
    if len(data_columns) < 3 or mapper.table.options.get("totals") is False:
        return None
    half_sums = values.sum(axis=1) / 2
    index = int(np.abs(values[:100] - half_sums[:100, None]).sum(axis=0).argmin())
    has_total_label = is_total_label(mapper.table.names[data_columns[index]])
    is_sum = match_sums(
        values[:, index], 2 * half_sums - values[:, index], has_total_label=has_total_label
    ).all()
    return index if is_sum and (has_total_label or (len(values) > 3 and half_sums.any())) else None


def _check_no_annotations(
    mapper: ColumnMapper,
    data_columns: list[int],
    values: np.ndarray,
    is_unlabeled: bool,
    is_first_column_data: bool,
) -> None:
    """Raise if the name or the values of a data column suggest that it is row metadata."""
    table = mapper.table
    id_columns = [
        data_columns[index]
        for index in _find_id_like_columns(values)
        if index or not is_first_column_data
    ]
    if id_columns[:1] == [0] and is_unlabeled:
        raise QlabError(
            f"{table.name}: the first column, {table.names[0]!r}, may number the rows. Set "
            "row_labels to true if it does, or to false if it holds data."
        )
    annotations = mapper.find_candidates("annotation", data_columns[is_first_column_data:])
    # Among many columns, such as terms, some names match by chance. Annotations come first or last.
    outer_columns = {*data_columns[: len(annotations) + 1], *data_columns[-len(annotations) - 1 :]}
    if names := mapper.get_names(sorted({*id_columns, *outer_columns.intersection(annotations)})):
        raise QlabError(
            f"{table.name}: {format_items(names)} may be row metadata, and not data. Set exclude"
            f" to {','.join(names)} to leave that out, or set columns to all data columns."
        )


def _find_id_like_columns(values: np.ndarray) -> list[int]:
    """Return integer columns that are far larger than the rest, or outer ones that number rows."""
    if len(values) < MIN_SERIAL_ROWS or values.shape[1] < 2:
        return []
    sample, outer_columns = values[:1000], [0, values.shape[1] - 1]
    steps, sorted_steps = np.diff(sample, axis=0), np.diff(np.sort(sample, axis=0), axis=0)
    is_grouped = np.isin(steps, (0, 1)).all(axis=0) & (steps.sum(axis=0) > 1) & (sample[0] > 0)
    is_serial = (steps > 0).all(axis=0) | (is_grouped | (sorted_steps == 1).all(axis=0)) & (
        len(sample) >= MIN_UNORDERED_SERIAL_ROWS
    )
    is_serial &= is_serial.mean() <= 0.5
    medians, other_sums = (
        np.median(sample, axis=0),
        np.median(sample.sum(axis=1)[:, None] - sample, axis=0),
    )
    is_large = (np.ptp(sample, axis=0) < 3 * sample.min(axis=0)) & (medians > 2 * other_sums)
    is_id_like = (medians > 50 * np.maximum(other_sums, 10)) & (sorted_steps > 0).all(axis=0)
    is_id_like[outer_columns] |= is_serial[outer_columns]
    is_id_like[0] |= is_large[0]
    return np.flatnonzero(is_id_like & ~np.any(sample % 1, axis=0)).tolist()
