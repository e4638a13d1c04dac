"""Parsing and formatting the values of a grid axis, as typed in a sweep panel's text box."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from qlab._sweep.points import wrap_scalar
from qlab._utils.errors import QlabError

MAX_AXIS_VALUES = 1000
_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
_RANGE = re.compile(rf"({_NUMBER})\s*(?:\.\.|to)\s*({_NUMBER})(?:\s+by\s+({_NUMBER}))?")
# A quoted string, or any single character.
_TOKEN = re.compile(r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|.""", re.DOTALL)


def label_values(values: Any) -> dict[str, Any]:
    """Return the values of an axis by label. Objects with the same label get a numeric suffix."""
    axis: dict[str, Any] = {}
    for value in wrap_scalar(values):
        value = value.item() if isinstance(value, np.generic) else value
        label = format_label(value)
        is_collision = label in axis and not is_literal(value)
        axis[f"{label} {len(axis) + 1}" if is_collision else label] = value
    return axis


def format_label(value: Any) -> str:
    """Format a value for `parse_axis`: a string unquoted if unambiguous, an object by name."""
    if isinstance(value, str):
        is_plain = re.fullmatch(r"\w[\w .+/-]*(?<! )", value) and not _RANGE.fullmatch(value)
        return value if is_plain and not _parse_literal(value) else repr(value)
    if is_literal(value) or isinstance(value, float):
        return repr(value)
    return re.sub(r"\W", "", getattr(value, "__name__", "") or type(value).__name__)


def is_literal(value: Any) -> bool:
    """Return whether ``repr(value)`` is a Python literal that recreates the value."""
    literal_types = (str, int, float, bool, complex, tuple, list, dict, set, type(None))
    return type(value) in literal_types and bool(_parse_literal(repr(value)))


def parse_axis(
    name: str, text: str, initial_axis: Mapping[str, Any], namespace: Mapping[str, Any]
) -> dict[str, Any]:
    """Parse ``text``, such as "a, b, c" or "1 to 9 by 2", into values by label.

    A label of ``initial_axis`` gives its value unchanged. Those values also determine what else is
    accepted: unquoted text if they include strings, and the names in ``namespace`` if they include
    functions or other objects.
    """
    types = {type(value) for value in initial_axis.values()}
    has_objects = not all(
        is_literal(value) or isinstance(value, float) for value in initial_axis.values()
    )
    axis: dict[str, Any] = {}
    for item in _split_items(text):
        if item in initial_axis:
            axis[item] = initial_axis[item]
        elif has_objects and item in namespace:
            axis[item] = namespace[item]
        elif types == {str} and item != "None" and not item.startswith(("'", '"')):
            axis[format_label(item)] = item
        elif values := _parse_item(item, float in types and int not in types):
            axis |= {format_label(value): value for value in values}
        elif str in types:
            axis[format_label(item)] = item
        else:
            axis = {}
            break
    if not 0 < len(axis) <= MAX_AXIS_VALUES:
        raise QlabError(
            f"{name} needs 1 to {MAX_AXIS_VALUES:,} values, written like 1, 2, 5 or 0 to 1 by 0.25;"
            f" got {text[:80]!r}."
        )
    return axis


def _parse_item(item: str, convert_to_float: bool) -> list[Any]:
    """Parse one value or range, or return []. The default step is 1 in the last decimal place."""
    if match := _RANGE.fullmatch(item):
        first, last = Decimal(match[1]), Decimal(match[2])
        exponent = min(0, *(int(end.normalize().as_tuple().exponent) for end in (first, last)))
        step = Decimal(match[3] or Decimal(10) ** exponent * (1 if last >= first else -1))
        length = min(math.floor((last - first) / step) + 1, MAX_AXIS_VALUES + 1) if step else 0
        number_type = float if re.search(r"\.\d|[eE]", item.replace("..", " ")) else int
        values: list[Any] = [number_type(first + index * step) for index in range(length)]
    else:
        values = [float(item)] if item.lstrip("+-") == "inf" else _parse_literal(item)
    return [float(value) if convert_to_float and type(value) is int else value for value in values]


def _split_items(text: str) -> Iterable[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += token
    return filter(None, map(str.strip, items))


def _parse_literal(text: str) -> list[Any]:
    """Return ``[value]`` if ``text`` is a Python literal, which may be None, and [] otherwise."""
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return [ast.literal_eval(text)]
    return []
