"""Formatting of numbers, ranges and lists for the sentences of reports."""

import math
import re
from collections.abc import Iterable
from typing import Any

# A float with at most this many significant digits is taken to be user input, and is not rounded.
MAX_EXACT_DIGITS = 11


def join_words(items: Iterable[object], *, serial_comma: bool = False) -> str:
    """Join items as "a, b and c".

    Parameters
    ----------
    items : iterable
        At least one item. Each is converted with ``str``.
    serial_comma : bool, default=False
        Whether to put a comma before "and", which suits long clauses.

    Returns
    -------
    str
        The joined items.

    Examples
    --------
    >>> join_words([2, 3, 5])
    '2, 3 and 5'
    """
    *leading_items, last = map(str, items)
    return (
        f"{', '.join(leading_items)}{',' if serial_comma else ''} and {last}"
        if leading_items
        else last
    )


def format_by_key(values: Any, format_spec: str, name: str) -> str:
    """Format the values of a Series with their keys, as "7 % and 23 % for K = 2 and 3".

    Parameters
    ----------
    values : pandas.Series
        The numbers, indexed by their keys.
    format_spec : str
        The format specification of each value, such as ".0%".
    name : str
        The name of the keys, such as "K".

    Returns
    -------
    str
        The phrase, with Unicode minus signs and a space before each "%".
    """
    texts = (format(value, format_spec).replace("%", " %").replace("-", "−") for value in values)
    return f"{join_words(texts)} for {name} = {join_words(values.index)}"


def format_range(values: Iterable[float], format_spec: str = ".0f") -> str:
    """Format the minimum and the maximum of some values, as "3 to 15".

    Parameters
    ----------
    values : iterable of float
        At least one number.
    format_spec : str, default=".0f"
        The format specification of each bound.

    Returns
    -------
    str
        The range, or a single value if both bounds are equal when formatted.
    """
    sorted_values = sorted(values)
    bounds = dict.fromkeys(
        format(bound, format_spec) for bound in (sorted_values[0], sorted_values[-1])
    )
    return " to ".join(bounds).replace("-", "−")


def insert_nonbreaking_spaces(sentence: str) -> str:
    """Keep "22 %" and "K = 3" on one line when a sentence is wrapped."""
    return re.sub(r"(?<=\d) (?=%)| (?=[=±] )|(?<= [=±]) ", "\u00a0", sentence)


def format_number(value: object, digits: int = 4) -> str:
    """Format a float with a Unicode minus sign, NaN as "", and any other type with ``str``.

    Integral and short floats, such as years and prices, are not rounded. Others get ``digits``
    significant digits, or all digits before the decimal point if those are more.
    """
    if not isinstance(value, float):
        return str(value)
    # 14 digits hide the rounding error of sums of decimals.
    text = f"{value + 0.0:.14g}"
    if value.is_integer() and abs(value) < 2**53:
        text = str(int(value))
    elif len(text.partition("e")[0].replace(".", "").lstrip("-0")) > MAX_EXACT_DIGITS:
        text = f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
    return "" if math.isnan(value) else text.replace("-", "−")


def format_numbers(values: Iterable[object]) -> list[str]:
    """Apply `format_number` with the fewest digits that keep distinct values distinct."""
    values = list(values)
    for digits in range(4, 13):
        texts = [format_number(value, digits) for value in values]
        if len(set(texts)) >= len({format_number(value, 12) for value in values}):
            break
    return texts
