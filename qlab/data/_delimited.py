"""Parsing of delimited text, and conversion of rows of strings to a `Table`."""

import csv
import io
import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from qlab._utils.errors import QlabError, check_limit
from qlab.data._conventions import get_conventional_names, normalize_name
from qlab.data._numbers import is_number
from qlab.data._table import MAX_CELLS, Table, encode_strings

# In order of preference: a decimal comma can make a semicolon file look comma-separated.
SEPARATORS = ("\t", ";", "|", ",")
# Does not occur in text, so each line becomes one cell.
NO_SEPARATOR = "\0"

# The default, 128 kB, is less than one long document.
csv.field_size_limit(2**31 - 1)
# Cells are moved to Arrow in chunks, because Python strings need several times the memory.
CHUNK_CELL_COUNT = 200_000


def read_delimited(name: str, origin: str, text: str, separator: str | None) -> Table:
    """Split ``text`` at ``separator``, which is detected if it is None."""
    # A table copied from a chat or a wiki keeps its Markdown fence. Line numbers are preserved.
    if fence_match := re.fullmatch(r"```\w*(\r?\n.*\n)```\s*", text, re.DOTALL):
        text = fence_match[1]
    if directive := re.match(r'"?sep=(.)"?(?=[\r\n])', text):
        text, separator = text[directive.end() :], separator or directive[1]
    aliases = {"\\t": "\t", "tab": "\t", "space": " "}
    separator = aliases.get(separator or "", separator) or _detect_separator(text)
    if len(separator) != 1 or separator in '"\r\n':
        raise QlabError(
            f"separator must be one character, not a quote or a newline; got {separator!r}."
        )
    # Counting separators rejects an oversized file without parsing it.
    check_limit(name, text.count(separator) * (separator != " "), "cells", MAX_CELLS)
    try:
        table = build_table_from_rows(name, origin, _parse_records(text, separator, strict=True))
    except csv.Error as error:
        if separator not in ("\t", NO_SEPARATOR):
            raise QlabError(
                f"{name}, {error}: a quotation mark is not closed or doubled."
            ) from None
        table = build_table_from_rows(
            name, origin, _parse_records(text, separator, quoting=csv.QUOTE_NONE)
        )
    if multiline_count := int(table.values.match_pattern(r"[\r\n]").sum()):
        # TSV files are often written without quoting. Two stray quotation marks then join several
        # rows into one cell, although every line has the same number of fields.
        separator_counts = (
            line.count(separator) for line in re.split(r"[\r\n]+", text) if line.strip()
        )
        if (
            separator == "\t"
            and len(set(itertools.dropwhile(lambda n: not n, separator_counts))) == 1
        ):
            table = build_table_from_rows(
                name, origin, _parse_records(text, separator, quoting=csv.QUOTE_NONE)
            )
        else:
            origin += f", with {multiline_count:,} quoted cell(s) of several lines"
    return replace(table, origin=origin, implies_decimal_point=separator in ", ")


def build_table_from_rows(
    name: str, origin: str, records: Iterable[tuple[int, list[str]]]
) -> Table:
    """Build a table from ``(line_number, fields)`` pairs, padding short rows and dropping empty."""
    line_buffer, width_buffer, chunks, cells = array("q"), array("q"), [], []
    for line_number, fields in records:
        line_buffer.append(line_number)
        width_buffer.append(len(fields))
        cells += fields
        if len(cells) > CHUNK_CELL_COUNT:
            chunks.append(pa.array(cells, pa.large_string()))
            cells.clear()
            check_limit(name, sum(map(len, chunks)), "cells", MAX_CELLS)
    widths, lines = np.array(width_buffer, int), np.array(line_buffer, int)
    empty_lines, column_count = lines[widths == 0], widths.max(initial=0)
    widths, lines = widths[widths > 0], lines[widths > 0]
    check_limit(name, len(widths) * column_count, "cells", MAX_CELLS)
    flat_codes, values = encode_strings([*chunks, pa.array(cells, pa.large_string())])
    codes = np.zeros((len(widths), column_count), np.int32)
    codes[np.arange(column_count) < widths[:, None]] = flat_codes
    return Table(name, origin, codes, values, lines, empty_lines=empty_lines)


def _parse_records(text: str, separator: str, **dialect: object) -> Iterator[tuple[int, list[str]]]:
    """Yield each record's first line number and its fields."""
    # StringIO would copy the text at four bytes per character.
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, **dialect)  # type: ignore[arg-type]
    line_number = 1
    try:
        for fields in reader:
            yield line_number, fields
            line_number = reader.line_num + 1
    except csv.Error:
        raise csv.Error(f"line {line_number}") from None


def _detect_separator(text: str) -> str:
    """Return the separator that gives the first rows the most consistent number of fields."""
    sample = text[:4_000_000]
    scores = {separator: _score_separator(sample, separator) for separator in SEPARATORS}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    cells = [cell for row in _parse_first_rows(sample, " ")[1:] for cell in row[1:] if cell]
    return " " if cells and all(map(is_number, cells)) else NO_SEPARATOR


def _parse_first_rows(sample: str, separator: str) -> list[list[str]]:
    """Return the first 100 rows that are neither blank nor comments."""
    rows = (row for _, row in _parse_records(sample, separator) if "".join(row).strip())
    return list(itertools.islice((row for row in rows if not row[0].startswith("#")), 100))


def _score_separator(sample: str, separator: str) -> float:
    """Return how consistently ``separator`` splits the first rows; 0 rules it out."""
    rows = _parse_first_rows(sample, separator)
    widths = [len(row) for row in rows]
    modal_count = max(Counter(width for width in widths if width > 1).values(), default=0)
    split_count = sum(width > 1 for width in widths)
    if widths[:1] == [1] and (
        modal_count < 0.8 * split_count or _is_prose(sample, rows, separator)
    ):
        return 0
    # Rows of other widths get a partial score, because trailing empty cells may be omitted.
    return (
        (modal_count + split_count / 2) / len(widths) if 2 * split_count >= len(widths) > 0 else 0
    )


def _is_prose(sample: str, rows: list[list[str]], separator: str) -> bool:
    """Return whether a single-cell first row starts a column of sentences, and is not a title."""
    is_punctuation = sample.count(separator) == sample.count(f"{separator} ")
    has_numbers = any(is_number(cell) for row in rows for cell in row)
    is_text_header = any(
        normalize_name(rows[0][0]) in tier for tier in get_conventional_names("text")
    )
    return is_text_header or (is_punctuation and not has_numbers)
