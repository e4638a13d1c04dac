"""Categorical columns: merging the spellings of each level, and detecting missing values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, format_items
from qlab.data._conventions import KEYWORDS
from qlab.data._table import Table

# A level that is an integer, or that starts with its integer code, as in "-8. Don't know".
_CODED_LEVEL_PATTERN = re.compile(r"\(?(0|-?[1-9]\d{0,5})([.:)] .+)?")
# Codes such as 9, 98 and 999, which surveys reserve for missing answers.
_HIGH_CODE_PATTERN = re.compile(r"[7-9]|([6-9])\1+|9+[678]")
# Negative codes that mirror a scale are answers if each has this fraction of a column's cells.
# Codes for missing answers, such as "implausible", are rarer.
MIN_BIPOLAR_FRACTION = 0.05


@dataclass(frozen=True)
class Levels:
    """A categorical column's (n_rows,) ``values``, with "" for missing ones.

    ``is_nonresponse`` masks the missing answers to questions that were asked, such as
    refusals and error cells.
    """

    values: np.ndarray
    is_nonresponse: np.ndarray
    notes: tuple[str, ...]


def read_levels(table: Table, column: int) -> Levels:
    """Merge spellings that differ in case, spacing or Unicode form, and blank missing values."""
    codes, inverse = np.unique(table.codes[:, column], return_inverse=True)
    texts, frequencies = table.values.decode_strings(codes).tolist(), Counter[str]()
    for text, frequency in zip(texts, np.bincount(inverse).tolist(), strict=True):
        frequencies[text] += frequency
    missing = set(compress(texts, table.is_missing[codes]))
    spellings: dict[str, list[str]] = {}
    for text in sorted(frequencies.keys() - missing, key=lambda text: (-frequencies[text], text)):
        spellings.setdefault(_normalize_level(text), []).append(text)

    name, notes = table.names[column], []
    negative_codes, high_codes = _find_off_scale_codes(list(spellings))
    if table.options.get("missing") is None:
        uncertain_codes = high_codes
        if _is_mirror_image(negative_codes, list(spellings)):
            rarest_count = min(frequencies[spellings[code][0]] for code in negative_codes)
            if rarest_count >= MIN_BIPOLAR_FRACTION * (len(table) - frequencies[""]):
                negative_codes = []
            else:
                uncertain_codes = negative_codes + high_codes
        if uncertain_codes:
            default_markers = table.values.decode_strings(
                np.flatnonzero(table.is_missing)[1:]
            ).tolist()
            raise QlabError(
                f"{table.name}, column {name!r}: {format_items(uncertain_codes)} may stand for"
                " missing answers. Set missing to"
                f" {','.join([*high_codes, *negative_codes, *default_markers])} if so, or to [] if"
                " all values are answers."
            )
        missing.update(*(spellings.pop(code) for code in negative_codes))
    possible_markers = {
        *negative_codes,
        *high_codes,
        *KEYWORDS["not_applicable"],
        *KEYWORDS["nonresponse"],
        *KEYWORDS["ambiguous"],
    }
    if retained := [variants[0] for key, variants in spellings.items() if key in possible_markers]:
        notes.append(
            f"In {name!r}, {format_items(retained)} stay(s) a level, unless missing lists it."
        )
    if markers := sorted(missing - {""}):
        notes.append(
            f"In {name!r}, {sum(frequencies[marker] for marker in markers):,} cell(s) with"
            f" {format_items(markers)} were read as missing. The option missing replaces the list"
            " of such values; [] has none."
        )
    merged = [variants for variants in spellings.values() if len(variants) > 1]
    notes += [
        f"In {name!r}, {format_items(variants)} were read as one label." for variants in merged[:10]
    ]
    canonical = {text: variants[0] for variants in spellings.values() for text in variants}
    values = np.array([canonical.get(text, "") for text in texts], object)
    is_nonresponse = [
        text in missing and text.lower() not in ["", *KEYWORDS["not_applicable"]] for text in texts
    ]
    return Levels(values[inverse], np.array(is_nonresponse)[inverse], tuple(notes))


def check_class_labels(classes: Sequence[object], label_count: int) -> None:
    """Raise if the ``classes`` of ``label_count`` labels look like lists, or like measurements."""
    names = {str(name) for name in classes}
    for name in sorted(names):
        # A comma between digits is a decimal mark.
        tags = {tag.strip() for tag in re.split(r"[;|#]|,(?!\d)", name)}
        if len(tags) > 1 and tags <= names:
            raise QlabError(
                f"The label {name!r} lists several classes, but qlab predicts one. Keep one label"
                " in each row, or join them with + to make each combination a class."
            )
    numbers = pd.to_numeric(pd.Series(classes, dtype="str").str.replace(",", "."), errors="coerce")
    max_classes = min(20, label_count / 2) if (numbers % 1).any() else label_count / 2
    if len(classes) > max(10, max_classes) and numbers.notna().all():
        raise QlabError(
            f"The labels are {len(classes):,} different numbers, from {numbers.min():g} to "
            f"{numbers.max():g}, so they seem continuous. qlab predicts classes: bin them first."
        )


def _normalize_level(text: str) -> str:
    """Return a key that ignores case, spacing, Unicode form, a final "." or ".0", and synonyms."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    key = key.removesuffix(".") or key
    key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", key.replace("−", "-").replace("’", "'"))
    return KEYWORDS["synonyms"].get(key, key)


def _is_mirror_image(negative_codes: list[str], levels: list[str]) -> bool:
    """Return whether the codes are −k … −1 beside 1 … k ± 1, as on a scale without a midpoint."""
    code_count = len(negative_codes)
    positive_count = sum(str(code) in levels for code in range(1, code_count + 3))
    is_run = negative_codes == [str(code) for code in range(-code_count, 0)]
    return is_run and code_count > 1 and abs(code_count - positive_count) <= 1


def _find_off_scale_codes(levels: list[str]) -> tuple[list[str], list[str]]:
    """Return the negative levels, and the high missing-value codes, outside the response scale.

    The scale is the run of consecutive integers that contains the smallest non-negative level.
    """
    level_by_code = {
        int(match[1]): level for level in levels if (match := _CODED_LEVEL_PATTERN.fullmatch(level))
    }
    codes = level_by_code.keys()
    scale = {min((code for code in codes if code >= 0), default=0)} & codes
    while neighbors := {code + step for code in scale for step in (-1, 1)} & codes - scale:
        scale |= neighbors
    has_scale = len(scale) + len(levels) - len(codes) > 1
    if codes == {-code for code in codes} or not has_scale:
        return [], []
    high_codes = [code for code in sorted(codes - scale) if code > 0]
    negative_levels = [level_by_code[code] for code in sorted(codes - scale) if code < 0]
    is_reserved = all(_HIGH_CODE_PATTERN.fullmatch(str(code)) for code in high_codes)
    return negative_levels, [level_by_code[code] for code in high_codes if is_reserved]
