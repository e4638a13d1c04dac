"""Readers of non-negative matrices and of their row labels."""

from collections.abc import Sequence
from typing import Unpack

import pandas as pd

from qlab import data
from qlab._utils.errors import QlabError, format_items
from qlab._utils.notes import set_notes
from qlab.data._columns import ColumnMapper
from qlab.data._formats import Source
from qlab.data._table import ReadOptions
from qlab.data._table_cleanup import open_table
from qlab.qsvd import _profiles


def read_matrix(
    source: Source,
    *,
    transpose: bool = False,
    row_labels: bool | None = None,
    columns: Sequence[object] = (),
    **read_options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Read a matrix of non-negative numbers, with one experiment per row.

    Parameters
    ----------
    source : path or DataFrame
        The table to read.
    transpose : bool, default=False
        Whether the source has one experiment per column, as in the paper.
    row_labels : bool, optional
        Whether the first column holds the rows' names. By default detected.
    columns : sequence, default=()
        The data columns. By default all numeric columns except ids and totals.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    DataFrame of shape (N, M)
        The values, not normalised. Rows of zeros are kept, and named in ``attrs["notes"]``.
    """
    matrix = data.read_matrix(source, row_labels=row_labels, columns=columns, **read_options)
    if transpose:
        matrix = matrix.T.rename_axis(index="row", columns=None)
        set_notes(matrix, (note for note in matrix.attrs["notes"] if "transpose" not in note))
    is_nonzero, summary = matrix.to_numpy().any(axis=1), matrix.attrs["account"]
    _profiles.to_profiles(matrix[is_nonzero] if is_nonzero.any() else matrix, matrix.attrs["name"])
    if len(zero_rows := matrix.index[~is_nonzero]):
        note = (
            f"{len(zero_rows):,} row(s) hold only zeros, and are not analysed:"
            f" {format_items(zero_rows, 5)}."
        )
        matrix.attrs["notes"] += (note,)
        if not transpose:
            matrix.attrs["account"] = summary._replace(rows_used=int(is_nonzero.sum()))
    return matrix


def read_labels(
    source: Source,
    column: str | None = None,
    rows: pd.Index | None = None,
    **read_options: Unpack[ReadOptions],
) -> pd.Series:
    """Read a column of row labels.

    Parameters
    ----------
    source : path or DataFrame
        The table to read.
    column : str, optional
        The column of labels. It may be omitted if there is only one besides the rows' names.
    rows : Index, optional
        The names of a matrix's rows. The labels are aligned with them through the column that
        contains the most of these names. By default the labels are in the source's order.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Series of str
        The labels, with "" where one is missing.
    """
    mapper = ColumnMapper(open_table(source, **read_options), column)
    table = mapper.table
    if rows is not None:
        match_counts = pd.Series(
            {
                column_index: rows.astype(str).isin(table.get_text(column_index)).sum()
                for column_index in mapper.get_unassigned_columns()
            }
        )
        if not match_counts.any():
            raise QlabError(f"No column of {table.name} names the rows, {format_items(rows, 3)}.")
        row_names = table.get_text(mapper.assign_role("row labels", [match_counts.idxmax()])[0])
    if column is None and len(mapper.get_unassigned_columns()) == 1:
        column = table.names[mapper.get_unassigned_columns()[0]]
    column_index = mapper.require_column("label", column, "labels")
    labels = matched_labels = pd.Series(
        mapper.read_levels(column_index).values, name=table.names[column_index]
    )
    if rows is not None:
        matched_labels = labels.set_axis(row_names).loc[
            lambda series: series.index.isin(rows.astype(str))
        ]
        if len(duplicates := matched_labels.index[matched_labels.index.duplicated()]):
            raise QlabError(
                f"{table.name} has several rows for {format_items(duplicates.unique(), 5)}."
            )
        labels = matched_labels.reindex(rows.astype(str), fill_value="").set_axis(rows)
    if unlabeled_count := (labels == "").sum():
        mapper.notes.append(
            f"{unlabeled_count:,} of {len(labels):,} rows have no label in {table.name}."
        )
    labels.attrs["account"] = mapper.summarize(len(matched_labels))
    return set_notes(labels, mapper.notes)
