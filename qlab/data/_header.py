"""Detection of title rows, the header row, and extra header rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from qlab._utils.errors import QlabError, format_items
from qlab.data._conventions import HEADER_NAMES, KEYWORDS, normalize_name
from qlab.data._numbers import is_consecutive, is_number
from qlab.data._table import Table

SAMPLE_ROWS = 50
RowPredicate = Callable[[Sequence[str]], bool]
MIN_YEAR, MAX_YEAR = 1900, 2100
# Shorter rows of data are often consecutive, or increasing, by chance.
MIN_INDEX_LENGTH, MIN_AXIS_LENGTH = 5, 8


def drop_titles(table: Table) -> Table:
    """Drop the titles, comments and column group names above the header."""
    sample, first_row = table.get_text(rows=slice(2 * SAMPLE_ROWS)), 0
    while first_row < min(len(sample) - 1, SAMPLE_ROWS) and (
        _is_title(sample[first_row], sample[first_row + 1 :] != "")
        or (table.options.get("header") is not False and _has_group_header(sample[first_row:]))
    ):
        first_row += 1
    notes = (
        f"Line {line} was read as a title: {' '.join(row[row != ''])[:80]!r}."
        for line, row in zip(table.lines[:first_row], sample, strict=False)
    )
    return table.select_rows(slice(first_row, None), *notes)


def set_column_names(table: Table, is_data_row: RowPredicate | None) -> Table:
    """Use the first row as the column names or, if it is data, number the columns from 1."""
    first_row, has_header = table.get_text(rows=0).tolist(), table.options.get("header")
    if has_header is None:
        has_header = not is_data_row(first_row) if is_data_row else _has_header(table)
    if not has_header:
        return replace(
            table,
            column_names=[str(column + 1) for column in range(len(first_row))],
            has_header=False,
        )
    body = replace(
        table.select_rows(slice(1, None)),
        column_names=[first_row[0].removeprefix("# "), *first_row[1:]],
    )
    header_width = np.flatnonzero(table.codes[0]).max(initial=0) + 1
    has_extra_cells = body.codes[:, header_width:].any(axis=1)
    # R omits the name of the row labels' column, so every row is one cell longer than the header.
    is_r_header = header_width == len(first_row) - 1 and has_extra_cells.all()
    if is_r_header and (is_consecutive(body.get_text(0)) or body.numeric_fractions[1:].all()):
        return replace(body, column_names=["", *body.names[:-1]])
    if has_extra_cells.any():
        raise QlabError(
            f"{body.format_location(has_extra_cells.argmax())}: there are more cells than the"
            f" header has names ({header_width}). Quote text that contains the separator, or name"
            " the column."
        )
    return body


def drop_extra_headers(table: Table) -> Table:
    """Drop rows of questions, units or codes below the header, and repeats of the header."""
    if len(table.names) < 2 or not table.has_header:
        return table
    is_header = np.zeros(len(table), bool)
    marked_rows = np.flatnonzero(
        table.values.match_pattern(KEYWORDS["header"])[table.codes[:2]].any(axis=1)
    )
    is_header[: marked_rows.max(initial=-1) + 1] = True
    for row in range(is_header.sum(), min(len(table) - 1, 2)):
        is_header[row] = is_header[:row].all() and _has_extra_header(
            table.select_rows(slice(row, 1000))
        )
    # Concatenated files keep their headers. The longest name preselects the rows to compare.
    longest_name = max(table.names, key=len)
    repeated_rows = np.flatnonzero(
        table.values.match_choices([longest_name])[table.codes[:, table.names.index(longest_name)]]
    )
    if len(longest_name) > 1 and (table.get_text(rows=repeated_rows) == table.names).all():
        is_header[repeated_rows] = True
    return table.drop_rows(is_header, "further headers")


def _has_extra_header(table: Table) -> bool:
    """Return whether the first row is an extra header.

    It is if it has unique text in every numeric or categorical column, or repeats a column name.
    """
    sample = table.get_text(rows=slice(1000))
    first_row, other_rows = sample[0], sample[1:]
    is_unique_text = (
        ~(other_rows == first_row).any(axis=0)
        & ~(table.values.is_number | table.is_missing)[table.codes[0]]
    )
    is_repeated_name = [
        len(name) > 3 and normalize_name(cell) == normalize_name(name)
        for cell, name in zip(first_row, table.names, strict=True)
    ]
    is_categorical = np.array([10 * len(set(column)) <= len(column) for column in other_rows.T])
    is_numeric = table.values.is_number[table.codes[1:]].all(axis=0)
    is_informative = (is_categorical | is_numeric) & (first_row != "")
    # A single unexpected word could be a typo, unless the rest of its row is blank.
    is_otherwise_blank = is_numeric.any() and np.isin(first_row[~is_informative], ["", "-"]).all()
    is_outlier = (
        is_informative.sum() > (not is_otherwise_blank) and is_unique_text[is_informative].all()
    )
    return bool(is_outlier or (is_unique_text & is_repeated_name).any())


def _is_title(row: np.ndarray, is_filled_below: np.ndarray) -> bool:
    """Return whether ``row`` is a comment, or text in far fewer cells than the rows below."""
    filled_columns = np.flatnonzero(row != "")
    if not len(filled_columns):
        return True
    widest_row = is_filled_below[is_filled_below.sum(axis=1).argmax()]
    width, first_cell = widest_row.sum(), row[filled_columns[0]]
    if width < 2 or is_number(first_cell):
        return False
    if first_cell.startswith(("# ", "% ")) or first_cell in "#%":
        return len(filled_columns) != width or first_cell in "#%"
    has_last_column = filled_columns[-1] >= np.flatnonzero(widest_row)[-1]
    has_numbers = any(map(is_number, row[filled_columns]))
    return 2 * len(filled_columns) <= width and not has_last_column and not has_numbers


def _has_group_header(rows: np.ndarray) -> bool:
    """Return whether the first row names groups of the columns that the second row names."""
    if len(rows) < 3 or rows.shape[1] < 2 or any(map(is_number, rows[:2].flat)):
        return False
    has_gaps = ((rows[0] == "") & (rows[1] != ""))[1:].any() and rows[1].all()
    return any(map(is_number, rows[2])) and bool(
        has_gaps or (_has_conventional_name(rows[1:]) and not _has_conventional_name(rows))
    )


def _has_conventional_name(rows: np.ndarray) -> bool:
    """Return whether the first row has a conventional column name that does not recur below."""
    is_unique = ~(rows[1:] == rows[0]).any(axis=0)
    return any(normalize_name(cell) in HEADER_NAMES for cell in rows[0, is_unique])


def _has_header(table: Table) -> bool:
    """Return whether the first row is a header, judged by the rows below. Raise if ambiguous."""
    sample, codes = table.get_text(rows=slice(SAMPLE_ROWS)), table.codes[:SAMPLE_ROWS]
    first_row, is_numeric = sample[0], table.values.is_number[codes]
    if _has_conventional_name(sample) or first_row[0].startswith("#") or len(sample) == 1:
        return not is_numeric[0].all()

    def make_error(reason: str) -> QlabError:
        return QlabError(
            f"{table.format_location(0)}: {reason}. Set {table.options.get('prefix', '')}header to"
            " true if this line holds column names, or to false if it holds data."
        )

    numeric_columns = np.flatnonzero(is_numeric[1:].any(axis=0))
    if not len(numeric_columns):
        is_repeated = (table.codes[1:] == table.codes[0]).any(axis=0) & (first_row != "")
        is_categorical = [2 * len(set(column)) <= len(column) for column in sample.T]
        is_sentence = any(len(cell.split()) > 2 for cell in first_row) and not any(is_categorical)
        if is_sentence or (is_repeated.any() and is_repeated[is_categorical].all()):
            raise make_error("this line looks like the lines below")
        return not is_numeric[0].any()
    # The first column may contain labels, some of which are numbers.
    data_columns = (
        numeric_columns[1:]
        if numeric_columns[0] == 0 and len(numeric_columns) > 1
        else numeric_columns
    )
    is_text = ~(is_numeric[0] | table.is_missing[codes[0]])
    texts = first_row[data_columns][is_text[data_columns]]
    if (
        len(texts)
        and not is_numeric[0, data_columns].any()
        and (len(texts) > 1 or not is_numeric[0, 0])
    ):
        return True
    if len(texts):
        raise make_error(f"{texts[0]!r} is not a number, though others in its row are")
    if (
        first_row[0] == ""
        and all(first_row[data_columns])
        and (numeric_columns[0] or is_consecutive(sample[1:, 0]))
    ):
        return True
    has_index_name = numeric_columns[0] == 0 and is_text[0] and is_numeric[1:, 0].all()
    if has_index_name or (
        _is_axis(first_row[numeric_columns]) and not _is_axis(sample[1, numeric_columns])
    ):
        if is_consecutive(first_row[numeric_columns]) and not all(
            map(str.isdigit, sample[1:, numeric_columns].flat)
        ):
            return True
        raise make_error(f"{format_items(first_row[numeric_columns], 4)} could be names or data")
    return False


def _is_axis(cells: np.ndarray) -> bool:
    """Return whether numbers look like axis coordinates: indices, years or wavelengths."""
    if not all(cell.replace(".", "", 1).isdecimal() for cell in cells):
        return False
    numbers = np.array([float(cell) for cell in cells])
    is_years = all(cell.isdecimal() for cell in cells) and np.all(
        (numbers >= MIN_YEAR) & (numbers <= MAX_YEAR)
    )
    is_increasing = bool(np.all(np.diff(numbers) > 0))
    is_index = is_consecutive(cells) and (numbers[0] == 0 or len(cells) >= MIN_INDEX_LENGTH)
    return is_index or (is_increasing and bool(is_years or len(cells) >= MIN_AXIS_LENGTH))
