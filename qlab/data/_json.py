"""Parsing of JSON as pandas and web services write it, and of JSON Lines."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from qlab._utils.errors import QlabError, check_choice, check_limit, format_items
from qlab.data._conventions import HEADER_NAMES, normalize_name
from qlab.data._delimited import build_table_from_rows
from qlab.data._table import MAX_CELLS, ReadOptions, Table, build_table_from_frame

MAX_FLATTENING_DEPTH = 4


def read_json(name: str, origin: str, text: str, options: ReadOptions) -> Table:
    """Read a list of records, an object of columns or rows, or an object that wraps a list."""
    rows, unit = dict(_parse_documents(name, text)), "line"
    if len(rows) == 1:
        rows, unit = (
            dict(enumerate(_extract_records(name, rows.popitem()[1], options), start=1)),
            "row",
        )
    if all(isinstance(row, list) for row in rows.values()):
        text_rows = (
            (number, ["" if cell is None else str(cell) for cell in row])
            for number, row in rows.items()
        )
        return replace(build_table_from_rows(name, origin, text_rows), unit=unit)
    records = [
        dict(_flatten_fields(row)) if isinstance(row, dict) else {"text": row}
        for row in rows.values()
    ]
    check_limit(
        name, len(records) * len(set().union(*records)), "cells", min(MAX_CELLS, 20 * len(text))
    )
    return replace(
        build_table_from_frame(pd.DataFrame(records, list(rows), dtype=object), name, origin),
        unit=unit,
    )


def _parse_documents(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Yield the line number and the value of each top-level JSON document in ``text``."""
    # Numbers are kept as strings, so that long ids lose no digits.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    end, line_number, previous_start = 0, 1, 0
    while (start := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
        line_number, previous_start = line_number + text.count("\n", previous_start, start), start
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise QlabError(f"{name}, line {error.lineno}: invalid JSON ({error.msg}).") from None
        yield line_number, document


def _extract_records(name: str, document: Any, options: ReadOptions) -> list[Any]:
    """Return the rows of the table that a single JSON document contains."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    members = list(document.values())
    if {"columns", "data"} <= document.keys():
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    arrays = {
        key: value
        for key, value in _flatten_fields(document, serialize=False)
        if isinstance(value, list) and value
    }
    record_arrays = {key: array for key, array in arrays.items() if isinstance(array[0], dict)}
    record_arrays.pop("schema.fields", None)
    if (sheet := options.get("sheet")) is not None:
        check_choice("sheet", sheet, arrays)
        return arrays[sheet]
    if len(record_arrays) > 1:
        raise QlabError(
            f"{name} has tables under {format_items(record_arrays)}. Set"
            f" {options.get('prefix', '')}sheet."
        )
    if not record_arrays and all(
        isinstance(member, list) and len(member) == len(members[0]) for member in members
    ):
        return [dict(zip(document, row, strict=True)) for row in zip(*members, strict=True)]
    if not record_arrays and all(isinstance(member, dict) for member in members):
        return _convert_nested_objects(name, document)
    if record_arrays or not any(
        normalize_name(key) in HEADER_NAMES and key not in arrays for key in document
    ):
        pairs = [{"id": key, "text": value} for key, value in document.items()]
        return max((record_arrays or arrays).values(), key=len, default=pairs)
    return [document]


def _convert_nested_objects(name: str, document: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Convert {column: {row: cell}}, pandas' default, or {row: {column: cell}} to records."""
    inner_keys = dict.fromkeys(key for member in document.values() for key in member)
    check_limit(
        name, len(inner_keys) * len(document), "cells", 20 * sum(map(len, document.values())) + 1000
    )

    def score_as_column_names(keys: Any) -> tuple[bool, bool, int]:
        return (
            not all(map(str.isdigit, keys)),
            any(normalize_name(key) in HEADER_NAMES for key in keys),
            -len(keys),
        )

    if score_as_column_names(document) >= score_as_column_names(inner_keys):
        document = {
            row: {key: column.get(row) for key, column in document.items()} for row in inner_keys
        }
    is_numbered = all(map(str.isdigit, document))
    return [cells if is_numbered else {"": row} | cells for row, cells in document.items()]


def _flatten_fields(
    record: dict[str, Any], depth: int = 1, serialize: bool = True
) -> Iterator[tuple[str, Any]]:
    """Yield a record's fields, with those of nested objects under names such as "user.name".

    With ``serialize``, the remaining arrays and objects become JSON strings.
    """
    for key, value in record.items():
        if isinstance(value, dict) and depth < MAX_FLATTENING_DEPTH:
            nested_fields = _flatten_fields(value, depth + 1, serialize)
            yield from ((f"{key}.{name}", nested_value) for name, nested_value in nested_fields)
        else:
            is_serialized = serialize and isinstance(value, list | dict)
            yield key, json.dumps(value, ensure_ascii=False) if is_serialized else value
