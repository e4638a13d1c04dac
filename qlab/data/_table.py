"""A dictionary-encoded table of cells, so that each distinct string is examined only once."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from qlab._utils.errors import QlabError, check_limit, format_items
from qlab.data import _numbers
from qlab.data._conventions import KEYWORDS

MAX_CELLS = 100_000_000
# Placeholders for a workbook's error cells, and for SPSS's and Stata's declared missing values.
ERROR_CELL, DECLARED_MISSING = "#ERROR!", "(declared missing)"
BOOLEAN_VALUES = {"true": "1", "false": "0"}


class ReadOptions(TypedDict, total=False):
    """How to read a file. An option that is absent or None is detected, or raises if ambiguous.

    Attributes
    ----------
    sheet : str
        The sheet of a workbook, or the key of a JSON object, that holds the table.
    separator, decimal, encoding : str
        The field separator, decimal mark and character encoding of a text file.
    header : bool
        Whether the first row holds column names. Without them, columns are named 1, 2, ….
    missing : sequence
        The values, besides blanks, that are missing. By default NA, null and similar markers.
    totals : bool
        Whether rows that are labelled as totals are dropped. By default, if they are sums.
    fill_down : bool
        Whether blanks at the start of a row repeat the cells above.
    exclude : sequence of str
        The columns to ignore.
    prefix : str
        Precedes these options' names in error messages about a second file, as in ``edge_sheet``.
    """

    sheet: str | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    missing: Sequence[object] | None
    totals: bool | None
    fill_down: bool | None
    exclude: Sequence[object]
    prefix: str


@dataclass(frozen=True, eq=False)
class CellValues:
    """The values that a table's codes index: ``strings``, followed by ``numbers``.

    ``strings`` are distinct, and the first is "". ``numbers`` are the cells of a typed source's
    numeric columns. Every mask that a method returns has one entry per code.
    """

    strings: pd.Series
    numbers: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def match_pattern(self, pattern: str) -> np.ndarray:
        """Return the mask of the strings that contain a match of the regular expression."""
        return self._join_masks(
            compute.match_substring_regex(pa.array(self.strings), pattern), False
        )

    def match_choices(self, choices: Sequence[object]) -> np.ndarray:
        """Return the mask of the values that equal one of ``choices``, ignoring case."""
        texts = pd.Series(
            [str(choice).lower().replace("−", "-") for choice in choices], dtype="str"
        )
        number_mask = np.isin(self.numbers, pd.to_numeric(texts, errors="coerce").dropna())
        return self._join_masks(
            self._lowercase_prefixes.isin([*texts, *(texts + ".0")]), number_mask
        )

    @cached_property
    def is_number(self) -> np.ndarray:
        """The mask of the values that are numbers under either decimal mark."""
        return self._join_masks(self.strings.str.fullmatch(_numbers.NUMBER_PATTERN), True)

    def decode_strings(self, codes: np.ndarray) -> np.ndarray:
        """Return the values of ``codes`` as an object array of strings, of the same shape."""
        unique_codes, inverse = np.unique(codes, return_inverse=True)
        string_count = np.searchsorted(unique_codes, len(self.strings))
        numbers = self.numbers[unique_codes[string_count:] - len(self.strings)].tolist()
        texts = [
            *self.strings.iloc[unique_codes[:string_count]].tolist(),
            *map(_numbers.format_float, numbers),
        ]
        return np.array(texts, object)[inverse]

    def decode_floats(
        self, codes: np.ndarray, parse: Callable[[pd.Series], np.ndarray]
    ) -> np.ndarray:
        """Return the values of ``codes`` as floats. ``parse`` gets the strings, indexed by code."""
        floats = np.append(np.zeros(len(self.strings)), self.numbers)
        is_used = np.zeros(len(floats), bool)
        is_used[codes] = True
        string_codes = np.flatnonzero(is_used[: len(self.strings)])
        floats[string_codes] = parse(self.strings.iloc[string_codes])
        return floats[codes]

    def _join_masks(self, string_mask: Any, number_mask: Any) -> np.ndarray:
        return np.append(
            np.asarray(string_mask, bool), np.broadcast_to(number_mask, len(self.numbers))
        )

    @cached_property
    def _lowercase_prefixes(self) -> pd.Series:
        return self.strings.str.slice(0, 100).str.lower().str.replace("−", "-")


def encode_strings(chunks: list[pa.Array]) -> tuple[np.ndarray, CellValues]:
    """Dictionary-encode Arrow string arrays, stripped and in Unicode NFC, as (n,) codes."""
    # Some systems write é as two code points, which would split one label into two.
    # Normalisation is slow, and ASCII chunks do not need it.
    normalized = [
        chunk
        if compute.all(compute.string_is_ascii(chunk)).as_py()
        else compute.utf8_normalize(chunk, form="NFC")
        for chunk in [pa.array([""], pa.large_string()), *chunks]
    ]
    encoded = compute.utf8_trim_whitespace(pa.chunked_array(normalized)).dictionary_encode()
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
    return codes[1:], CellValues(pd.Series(encoded.chunks[-1].dictionary, dtype="str"))


@dataclass(frozen=True, eq=False)
class Table:
    """A rectangular array of cells. Labels such as NA, 007 and long ids are preserved as text.

    Attributes
    ----------
    name, origin : str
        The file's name, and its format or encoding.
    codes : ndarray of shape (n_rows, n_columns)
        Each cell's index into ``values``; 0 is a blank.
    values : CellValues
        The dictionary of cell values.
    lines : ndarray of shape (n_rows,)
        Each row's line number or index label in the source.
    unit : {"line", "row"}
        The word for an entry of ``lines`` in messages.
    column_names : list of str or None
        None until the header has been detected.
    has_header : bool
        Whether ``column_names`` come from the file, and are not generated numbers.
    implies_decimal_point : bool
        Whether the format implies that a point is the decimal mark.
    empty_lines : ndarray
        The numbers of the lines without any field.
    rows_in_file : int
        The number of rows below the header, before any was dropped.
    options : ReadOptions
        The options that the table was read with.
    notes : tuple of str
        Sentences on what was skipped or inferred.
    """

    name: str
    origin: str
    codes: np.ndarray
    values: CellValues
    lines: np.ndarray
    unit: str = "line"
    column_names: list[str] | None = None
    has_header: bool = True
    implies_decimal_point: bool = True
    empty_lines: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    rows_in_file: int = 0
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def names(self) -> list[str]:
        """The column names, or an empty list before the header has been detected."""
        return self.column_names or []

    def select_rows(self, rows: Any, *notes: str) -> Self:
        """Return the table with only ``rows``, and with ``notes`` appended."""
        return replace(
            self, codes=self.codes[rows], lines=self.lines[rows], notes=self.notes + notes
        )

    def drop_rows(self, is_dropped: np.ndarray, description: str) -> Self:
        """Return the table without the masked rows, with a note that calls them ``description``."""
        lines = format_items(self.lines[is_dropped].tolist())
        note = f"Left out as {description}: {self.unit}(s) {lines}."
        return self.select_rows(~is_dropped, note) if lines else self

    def get_text(self, columns: Any = slice(None), rows: Any = slice(None)) -> np.ndarray:
        """Return the cells at the NumPy indices ``rows`` and ``columns`` as strings."""
        return self.values.decode_strings(self.codes[rows][..., columns])

    def to_frame(self, columns: Sequence[int]) -> pd.DataFrame:
        """Return ``columns`` as a DataFrame of strings, indexed by `lines`."""
        names = [self.names[column] or f"column {column + 1}" for column in columns]
        index = pd.Index(self.lines, name="line" if self.unit == "line" else None)
        return pd.DataFrame(self.get_text(list(columns)), index, names, dtype="str")

    def format_location(self, row: int | np.integer, column: int | None = None) -> str:
        """Format the source location of a row or cell, as "polls.csv, line 7, column 'n'"."""
        location = f"{self.name}, {self.unit} {format_items(self.lines[row : row + 1].tolist())}"
        return location if column is None else f"{location}, column {self.names[column]!r}"

    @cached_property
    def is_missing(self) -> np.ndarray:
        """(n_codes,) whether a code is a blank or a missing-value marker."""
        if self.options.get("missing") is not None:
            return self.values.match_choices(
                ["", ERROR_CELL, DECLARED_MISSING, *as_list(self.options.get("missing"))]
            )
        markers = [
            "",
            ERROR_CELL,
            DECLARED_MISSING,
            *KEYWORDS["not_applicable"],
            *KEYWORDS["nonresponse"],
        ]
        return self.values.match_choices(markers) | self.values.match_pattern(
            KEYWORDS["missing_pattern"]
        )

    @cached_property
    def numeric_fractions(self) -> np.ndarray:
        """(n_columns,) the fraction of non-missing cells that are numbers, even malformed ones."""
        is_present = ~self.is_missing
        is_numeric = (
            self.values.is_number | self.values.match_pattern(_numbers.QUANTITY_PATTERN)
        ) & is_present
        return is_numeric[self.codes].sum(axis=0) / np.maximum(
            is_present[self.codes].sum(axis=0), 1
        )

    @cached_property
    def is_numeric_column(self) -> np.ndarray:
        """(n_columns,) whether at least half of a column's non-missing cells are numbers."""
        return self.numeric_fractions >= 0.5

    @cached_property
    def is_boolean_column(self) -> np.ndarray:
        """(n_columns,) whether a column contains only "true" and "false"."""
        return self.values.match_choices([*BOOLEAN_VALUES])[self.codes].all(axis=0)

    def coerce_numbers(self, columns: Sequence[int], mark: str) -> np.ndarray:
        """Return ``columns`` as floats under the decimal ``mark``, with NaN for non-numbers."""
        return self.values.decode_floats(
            self.codes[:, columns], partial(_numbers.coerce_floats, mark=mark)
        )

    def parse_numbers(
        self, columns: Sequence[int], *, expects_integers: bool = False
    ) -> np.ndarray:
        """Return ``columns`` as finite floats, or raise an error that locates an invalid cell.

        With ``expects_integers``, 4.899 is ambiguous in any format.
        """
        codes = self.codes[:, columns]

        def locate_code(code: int) -> str:
            row, column = np.unravel_index(np.argmax(codes == code), codes.shape)
            return self.format_location(row, columns[int(column)])

        def parse_cells(cells: pd.Series) -> np.ndarray:
            if self.is_boolean_column[columns].any():
                cells = cells.str.lower().map(BOOLEAN_VALUES).fillna(cells)
            return _numbers.parse_floats(
                cells,
                locate_code,
                self.options.get("decimal"),
                self.implies_decimal_point and not expects_integers,
            )

        if (is_missing := self.is_missing[codes]).any():
            raise QlabError(
                f"{locate_code(codes.flat[is_missing.argmax()])}: the value is missing."
            )
        return self.values.decode_floats(codes, parse_cells)


def as_list(value: Any) -> list[Any]:
    """Convert None, a scalar or an iterable to a list."""
    return [] if value is None else [value] if np.isscalar(value) else list(value)


def build_table_from_frame(frame: pd.DataFrame, name: str, origin: str) -> Table:
    """Convert a DataFrame to a table. A named or non-integer index becomes the first columns."""
    lines = frame.index.to_numpy() if frame.index.nlevels == 1 else np.arange(len(frame))
    check_limit(name, frame.size, "cells", MAX_CELLS * 10)
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        index_names = [index_name or "" for index_name in frame.index.names]
        frame = frame.reset_index(names=index_names, allow_duplicates=True)
    numeric_columns = np.flatnonzero([dtype.kind in "iuf" for dtype in frame.dtypes])
    numbers = frame.iloc[:, numeric_columns].to_numpy(float, na_value=np.nan)
    # Long ids would lose digits as floats, and infinities must reach the parser's error as text.
    is_exact = ~(np.abs(numbers) >= 2**53).any(axis=0)
    numeric_columns, numbers = numeric_columns[is_exact], numbers[:, is_exact]

    codes, strings = np.zeros(frame.shape, np.int32), [""]
    text_columns = np.setdiff1d(np.arange(frame.shape[1]), numeric_columns)
    for column in text_columns:
        cells = frame.iloc[:, column]
        column_codes, uniques = (
            cells.map(format_cell, "ignore") if cells.dtype == object else cells
        ).factorize()
        codes[:, column] = np.where(column_codes < 0, 0, column_codes + len(strings))
        strings += map(format_cell, uniques.tolist())
    merged_codes, values = encode_strings([pa.array(strings, pa.large_string())])
    codes[:, text_columns] = merged_codes[codes[:, text_columns]]
    number_codes = np.arange(numbers.size, dtype=np.int32).reshape(numbers.shape) + len(
        values.strings
    )
    codes[:, numeric_columns] = np.where(np.isnan(numbers), 0, number_codes)
    column_names = [unicodedata.normalize("NFC", str(label).strip()) for label in frame.columns]
    return Table(
        name, origin, codes, CellValues(values.strings, numbers.ravel()), lines, "row", column_names
    )


def format_cell(value: object) -> str:
    """Convert a typed cell to a string that can be encoded as UTF-8."""
    if isinstance(value, float):
        return _numbers.format_float(value)
    encoded = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    return encoded.decode(errors="replace")
