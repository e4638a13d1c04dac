"""Input handling that the analyses share."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from qlab.data._columns import ColumnMapper
from qlab.data._formats import Source
from qlab.data._table import ReadOptions, as_list
from qlab.data._table_cleanup import make_secondary_options, open_table
from qlab.data._texts import as_texts
from qlab.evidence._outputs import Sentence


def make_example_notice(description: str = "a built-in example") -> Sentence:
    """Return the notice of an analysis that was given no data."""
    return Sentence(
        f"No data was given, so this is {description}. Set data to use your own.", "notice"
    )


def make_apply_options(options: ReadOptions, sheet: str | None, header: bool | None) -> ReadOptions:
    """Return the options of ``apply_to``, which inherits ``header`` unless that is set."""
    return make_secondary_options(
        options, "apply_", sheet, options.get("header") if header is None else header
    )


def select_present_columns(
    source: Source, options: ReadOptions, columns: Mapping[str, Any], *, as_lines: bool = False
) -> dict[str, Any]:
    """Return ``options`` with the column parameters, without the columns that ``source`` lacks."""
    selected_options: dict[str, Any] = dict(options)
    if requested_columns := {name: value for name, value in columns.items() if as_list(value)}:
        find_columns = ColumnMapper(open_table(source, as_lines=as_lines, **options)).find_columns
        for name, value in requested_columns.items():
            if present_columns := list(filter(find_columns, as_list(value))):
                selected_options[name] = value if isinstance(value, str) else present_columns
    return selected_options


def as_text_source(source: Source | Sequence[str]) -> Source:
    """Return a path or a DataFrame unchanged, and a sequence of texts as a DataFrame."""
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        return source
    return pd.DataFrame({"text": as_texts(source, "data")})
