"""Step 2 of reading: reducing a file's cells to the data rows and their column names."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from qlab._utils.errors import QlabError, check_choice
from qlab.data import _header
from qlab.data._conventions import KEYWORDS, normalize_name
from qlab.data._formats import Source, read_cells
from qlab.data._table import ReadOptions, Table

# In a smaller table, a last row without a label can equal the column sums by chance.
MIN_UNLABELED_TOTAL_ROWS, MIN_UNLABELED_TOTAL_COLUMNS = 6, 3


def open_table(
    source: Source,
    *,
    as_lines: bool = False,
    is_data_row: _header.RowPredicate | None = None,
    **options: Unpack[ReadOptions],
) -> Table:
    """Read a file or DataFrame, and drop its titles, extra header rows, empty rows and totals.

    ``as_lines`` is that of `read_cells`. ``is_data_row`` replaces header detection: it returns
    whether the first row is data.
    """
    for name in options:
        check_choice("option", name, ReadOptions.__optional_keys__)
    table = replace(read_cells(source, options, as_lines=as_lines), options=options)
    if table.unit == "line" or table.column_names is None:
        table = _drop_padding(table)
    if table.column_names is None:
        table = _header.set_column_names(table, is_data_row)
    table = _header.drop_extra_headers(replace(table, rows_in_file=len(table)))
    if not table.codes.size:
        raise QlabError(f"{table.name} has no rows below its header.")
    if not as_lines:
        table = _drop_footnotes(table)
    if options.get("fill_down"):
        table = _fill_down(table)
    return table if options.get("totals") is False else _drop_totals(table)


def make_secondary_options(
    options: ReadOptions, prefix: str, sheet: str | None, header: bool | None
) -> ReadOptions:
    """Return the options of a second file, which has its own sheet, header and columns."""
    return {**options, "prefix": prefix, "sheet": sheet, "header": header, "exclude": ()}


def match_sums(totals: np.ndarray, sums: np.ndarray, *, has_total_label: bool) -> np.ndarray:
    """Return where ``totals`` equal ``sums``: within 1 % if labelled as totals, else exactly."""
    return np.isclose(totals, sums, rtol=0.01 if has_total_label else 1e-9, atol=0)


def _drop_padding(table: Table) -> Table:
    """Drop empty rows and, if the table has no column names yet, its titles and empty columns."""
    # In a single-column table, a row with an empty field is an empty cell, and is kept.
    has_content = table.codes.any(axis=1) | (table.codes.shape[1] == 1)
    if not table.codes.any():
        raise QlabError(f"{table.name} is empty.")
    empty_lines = np.append(table.empty_lines, table.lines[~has_content])
    table = table.select_rows(has_content)
    if table.column_names is None:
        table = _header.drop_titles(table)
        table = replace(table, codes=table.codes[:, table.codes.any(axis=0)])
    if skipped_count := np.sum((table.lines[0] < empty_lines) & (empty_lines < table.lines[-1])):
        return table.select_rows(
            slice(None), f"{skipped_count:,} empty row(s) within the table were skipped."
        )
    return table


def _drop_footnotes(table: Table) -> Table:
    """Drop the trailing rows that contain only a source or a note, unless all rows do."""
    is_note = table.values.match_pattern(KEYWORDS["footnote"])[table.codes[:, 0]]
    is_note &= ~table.codes[:, 1:].any(axis=1)
    is_trailing_note = np.logical_and.accumulate(is_note[::-1])[::-1]
    return table if is_note.all() else table.drop_rows(is_trailing_note, "footnotes")


def _fill_down(table: Table) -> Table:
    """Fill the leading blanks of each row from the cells above them."""
    is_leading = np.cumsum(table.codes != 0, axis=1) == 0
    source_rows = np.maximum.accumulate(np.where(is_leading, 0, np.arange(len(table))[:, None]))
    return replace(table, codes=np.take_along_axis(table.codes, source_rows, axis=0))


def _drop_totals(table: Table) -> Table:
    """Drop rows of totals and subtotals. Raise if a first or last "Total" row is not a sum."""
    if len(table) < 3 or len(table.names) < 2:
        return table
    # A text of four or more words that begins with "All" is not a label.
    is_label_code = table.values.match_pattern(KEYWORDS["total"]) & ~table.values.match_pattern(
        r"(\s.*){3}"
    )
    has_total_label = is_label_code[table.codes[:, :10]].any(axis=1)
    is_total = np.zeros(len(table), bool)
    candidate_codes = table.codes[[*np.flatnonzero(has_total_label)[:100], -1]]
    columns = np.flatnonzero(table.values.is_number[candidate_codes].any(axis=0))[:30].tolist()
    # Both decimal marks are tried, because the data columns are not known yet.
    for mark in ".," if columns else ():
        sample = table.select_rows([*range(min(len(table) - 1, 20)), -1]).coerce_numbers(
            columns, mark
        )
        if has_total_label.any() or np.all(sample[-1] >= 0.99 * np.nansum(sample[:-1], axis=0)):
            is_total |= _find_total_rows(
                np.nan_to_num(table.coerce_numbers(columns, mark)), has_total_label
            )
    # Among many rows with the same label, such as the answer "All", one can be a sum by chance.
    is_total &= ~has_total_label | (2 * is_total[has_total_label].sum() >= has_total_label.sum())
    for row in (0, len(table) - 1):
        for column, cell in enumerate(table.get_text(slice(10), row)):
            is_unverified_total = (
                normalize_name(cell) in map(normalize_name, KEYWORDS["explicit_total"])
                and not is_total[row]
            )
            if (
                is_unverified_total
                and np.sum(table.codes[:, column] == table.codes[row, column]) == 1
            ):
                if table.options.get("totals") is None:
                    raise QlabError(
                        f"{table.format_location(row)}: {cell!r} suggests a row of totals, but it"
                        " is not the sum of the other rows. Set totals to true to drop it, or to"
                        " false to keep it."
                    )
                is_total[row] = True
    return table.drop_rows(is_total, "totals")


def _find_total_rows(values: np.ndarray, has_total_label: np.ndarray) -> np.ndarray:
    """Return the mask of labelled totals and subtotals, and of a last row that is an exact sum."""
    cumulative, rows = (
        np.cumsum(values * ~has_total_label[:, None], axis=0),
        np.flatnonzero(has_total_label),
    )
    is_total, is_nonzero = np.zeros(len(values), bool), values[rows] != 0
    for sums in (cumulative[-1], np.diff(cumulative[rows], axis=0, prepend=0)):
        # Columns of means or rates do not add up, so half of the columns suffice.
        is_match = match_sums(values[rows], sums, has_total_label=True) & is_nonzero
        is_total[rows] |= 2 * is_match.sum(axis=1) >= np.maximum(is_nonzero.sum(axis=1), 1)
    is_exact = match_sums(values[-1], cumulative[-2], has_total_label=False).all()
    is_total[-1] |= (
        is_exact
        and len(values) >= MIN_UNLABELED_TOTAL_ROWS
        and np.count_nonzero(values[-1]) >= MIN_UNLABELED_TOTAL_COLUMNS
    )
    return is_total
