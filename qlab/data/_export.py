"""CSV export that is safe against formula injection in spreadsheets."""

import codecs
import os
import re
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from qlab._utils.files import PathLike

_FORMULA_PATTERN = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?!\d*\.?\d+([eE][+-]?\d+)?\Z)")


def write_csv(table: pd.DataFrame, path: PathLike | BinaryIO) -> None:
    """Write a table as UTF-8, with an apostrophe before text that would be read as a formula.

    Unless all text is ASCII, the file starts with a byte-order mark, which Excel needs in order to
    detect the encoding.

    Parameters
    ----------
    table : pandas.DataFrame
        The table. Its index is written too, unless it is unnamed and numbers the rows from 0.
    path : path-like or binary file object
        The destination. An existing file is overwritten.
    """
    table = move_index_to_columns(table)
    columns = [_convert_to_arrow(column) for _, column in table.items()]
    names = [_escape_formula(name) for name in table.columns]
    string_arrays = [
        pa.array(names, pa.string()),
        *(column for column in columns if column.type == pa.large_string()),
    ]
    is_ascii = all(
        compute.all(compute.string_is_ascii(array), min_count=0).as_py() for array in string_arrays
    )
    with (
        Path(path).open("wb")
        if isinstance(path, str | os.PathLike)
        else nullcontext(path) as stream
    ):
        stream.write(b"" if is_ascii else codecs.BOM_UTF8)
        # Arrow formats numbers ten times faster than pandas, which matters for tables of vectors.
        csv.write_csv(pa.table(columns, names), stream)


def move_index_to_columns(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Move a non-default index into columns, and flatten multi-level column names."""
    if isinstance(table, pd.Series):
        table = table.to_frame("value" if table.name is None else table.name)
    if table.columns.nlevels > 1:
        names = [" / ".join(str(level) for level in name if level != "") for name in table.columns]
        table = table.set_axis(names, axis=1)
    if table.index.names != [None] or not table.index.equals(pd.RangeIndex(len(table))):
        return table.reset_index(allow_duplicates=True)
    return table


def _convert_to_builtin(value: object) -> object:
    """Convert arrays and tables to lists and dictionaries, whose str() is never truncated."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return _convert_to_builtin(value.to_dict())
    if isinstance(value, np.ndarray | np.number | np.bool | pd.Index):
        return value.tolist()
    if isinstance(value, dict):
        return {key: _convert_to_builtin(item) for key, item in value.items()}
    if type(value) is list or type(value) is tuple:
        return type(value)(map(_convert_to_builtin, value))
    return value


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "biuf":
        return pa.array(column, from_pandas=True)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pa.array(
        [None if is_missing else _escape_formula(cell) for cell, is_missing in cells],
        pa.large_string(),
    )


def _escape_formula(value: object) -> str:
    text = (
        (value if isinstance(value, str) else str(_convert_to_builtin(value)))
        .encode(errors="replace")
        .decode()
    )
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text
