"""Parsing of numbers with a decimal point or comma, and optional thousands separators."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, check_choice

_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
# Spaces and apostrophes group thousands under either decimal mark.
_GROUPING = " \u00a0\u202f\u2009'’"
_PATTERNS = {
    mark: rf"[+\-−]?(([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{_GROUPING}][0-9]{{3}})+)"
    rf"([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+\-]?[0-9]+)?"
    for mark, thousands in _THOUSANDS_SEPARATORS.items()
}
NUMBER_PATTERN = "|".join(f"(?:{pattern})" for pattern in _PATTERNS.values())
# "12 %", "$3", "<0.1" or "1.5kg" is a malformed number, and must not be read as a label.
QUANTITY_PATTERN = (
    r"^([$€£(<>]\s*-?[\d.,]+\)?|-?[\d.,]+(\s*[%$€£-]|\s\D{1,5})|-?\d+[.,]\d+\D{1,5}|-?[iI]nf)$"
)


def is_number(text: str) -> bool:
    """Return whether ``text`` is a number under either decimal mark."""
    return re.fullmatch(NUMBER_PATTERN, text) is not None


def format_float(number: float) -> str:
    """Format 7.0 as "7": workbooks and columns with missing values store integers as floats."""
    return f"{number:.0f}" if number.is_integer() and abs(number) < 1e21 else repr(number)


def is_consecutive(cells: Any) -> bool:
    """Return whether ``cells`` are two or more consecutive integers."""
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return False
    return all(int(cell) == int(cells[0]) + offset for offset, cell in enumerate(cells))


def coerce_floats(cells: pd.Series, mark: str) -> np.ndarray:
    """Convert (n,) strings to floats under the decimal ``mark``, with NaN for non-numbers."""
    cells = cells.where(cells.str.fullmatch(_PATTERNS[mark]))
    if cells.str.contains(f"[,−{_GROUPING}]" if mark == "." else f"[.,−{_GROUPING}]").any():
        cells = cells.str.replace(f"[{_THOUSANDS_SEPARATORS[mark]}{_GROUPING}]", "", regex=True)
        cells = cells.str.replace("−", "-").str.replace(",", ".")
    return cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def parse_floats(
    cells: pd.Series,
    format_location: Callable[[int], str],
    decimal: str | None,
    implies_decimal_point: bool,
) -> np.ndarray:
    """Convert (n,) stripped strings to finite floats, all under the same decimal mark.

    ``format_location`` describes an index label of ``cells`` for error messages. If ``decimal`` is
    None, the mark is the one under which every cell is a number. If both marks qualify and give
    different values (1.234), the cells are rejected as ambiguous, unless they have no comma and
    the file's format ``implies_decimal_point``.
    """
    if decimal is not None:
        check_choice("decimal mark", decimal, _PATTERNS)
    has_commas = bool(cells.str.contains(",", regex=False).any())
    marks = (
        [decimal] if decimal else [".", ","] if has_commas or not implies_decimal_point else ["."]
    )
    candidates = sorted(
        (coerce_floats(cells, mark) for mark in marks), key=lambda values: np.isnan(values).sum()
    )
    if (is_invalid := ~np.isfinite(candidates[0])).any():
        cell = cells.iloc[is_invalid.argmax()]
        problem = (
            "has another decimal mark than the others" if is_number(cell) else "is not a number"
        )
        problem = "is too large" if np.isinf(candidates[0][is_invalid][0]) else problem
        raise QlabError(
            f"{format_location(cells.index[is_invalid.argmax()])}: {cell[:60]!r} {problem}."
        )
    if (
        not np.isnan(candidates[-1]).any()
        and (is_ambiguous := candidates[0] != candidates[-1]).any()
    ):
        raise QlabError(
            f"{format_location(cells.index[is_ambiguous.argmax()])}:"
            f" {cells.iloc[is_ambiguous.argmax()]!r} could have a decimal mark or a thousands mark."
            " Set decimal to '.' or ','."
        )
    return candidates[0]
