"""Reading of a user's texts, with labels from a column of class names or of star ratings."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, check_choice, format_items
from qlab.data._columns import ColumnMapper
from qlab.data._conventions import get_conventional_names, normalize_name
from qlab.data._formats import Source
from qlab.data._levels import read_levels
from qlab.data._table import ReadOptions
from qlab.data._texts import Documents, map_text_columns
from qlab.wave._languages import NEGATIVE, NEUTRAL, POSITIVE, SENTIMENTS
from qlab.wave._space import check_text_limits

UNLABELED = "unlabelled"
_LABEL_ALIASES = {
    NEGATIVE: ("neg", "critical", "bad", "false", "-1", "0", "негативный", "отрицательный"),
    NEUTRAL: ("neu", "mixed", "нейтральный"),
    POSITIVE: ("pos", "good", "true", "1", "+1", "позитивный", "положительный"),
}
# As in "4", "4,5", "4/5", "Rated 4 stars" and "5.0 out of 5 stars".
_RATING_PATTERN = re.compile(
    r"[^\d-]*(\d(?:[.,]\d+)?)\s*(?:(?:/|out of|of|von|из|sur|de)\s*5(?:[.,]0)?)?\s*\D*"
)
_LABEL_NAMES_HINT = (
    "label_names, as '1=negative,2=positive'. your_texts also takes your own classes."
)
# Bounds the search for a label column in a wide table.
MAX_SCANNED_COLUMNS = 100


@dataclass(frozen=True)
class Texts(Documents):
    """A user's texts and their labels, in input order."""

    def join_results(self, results: pd.DataFrame) -> pd.DataFrame:
        """Return ``table`` with ``results`` appended. A conflicting input column gets "input_"."""
        table, used_names = self.table, {*self.table.columns, *results.columns}
        for name in {*results.columns} & {*table.columns}:
            new_name = name
            while new_name in used_names:
                new_name = f"input_{new_name}"
            table = table.rename(columns={name: new_name})
        table = table.reset_index(drop=table.index.name in {None, *used_names})
        return pd.concat([table, results.reset_index(drop=True)], axis=1)


def read_texts(
    source: Source,
    classes: Iterable[str] | None = None,
    *,
    text_column: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    stars_column: str | None = None,
    label_names: str | Mapping[object, str] | None = None,
    three_stars: str = NEGATIVE,
    **read_options: Unpack[ReadOptions],
) -> Texts:
    """Read texts, with their labels or star ratings if they have any.

    A column that is named explicitly must match the classes. One that is detected by its
    conventional name is ignored if it does not.

    Parameters
    ----------
    source : path or DataFrame
        A table, JSON Lines, a file of lines or a directory of files.
    classes : iterable of str, optional
        The valid labels. By default "negative", "neutral" and "positive".
    text_column, id_column : str, optional
        The columns of texts and of ids. By default detected.
    label_column, stars_column : str, optional
        The column of labels, or that of ratings from 1 to 5, but not both. By default detected.
    label_names : str or mapping, optional
        The classes of other label values, such as "1=negative,2=positive".
    three_stars : {"negative", "neutral", "unlabelled"}, default="negative"
        The class of a rating of 3. Higher ratings are positive, and lower ones negative.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Texts
        The ``texts``, their ``ids`` and ``labels`` ("" if missing), the source ``table``, and
        ``notes`` on how it was read.
    """
    check_choice("value of three_stars", three_stars, (NEGATIVE, NEUTRAL, UNLABELED))
    if label_column and stars_column:
        raise QlabError("Set label_column or stars_column, not both.")
    mapper = map_text_columns(
        source,
        label_column,
        stars_column,
        text_column=text_column,
        id_column=id_column,
        **read_options,
    )
    class_names = [*(classes or SENTIMENTS)]
    read_labels = partial(
        _read_labels,
        mapper,
        classes=class_names,
        label_map=_build_label_map(class_names, label_names),
    )
    read_stars = partial(_read_star_labels, mapper, classes=class_names, three_stars=three_stars)
    labels = column = None
    if not stars_column:
        column = mapper.assign_column(
            "label", label_column, "label_column", partial(_is_readable, read_labels)
        )
        if column is None and (label_names or not mapper.table.has_header):
            readable_columns = [
                index
                for index in mapper.get_unassigned_columns()[:MAX_SCANNED_COLUMNS]
                if _is_readable(read_labels, index)
            ]
            column = (
                mapper.assign_role("label", readable_columns)[0]
                if len(readable_columns) == 1
                else None
            )
    if column is not None:
        labels = read_labels(column)
        for cell, label in sorted(set(zip(mapper.read_levels(column).values, labels, strict=True))):
            if label and cell.casefold() != label.casefold():
                mapper.notes.append(f"The label {cell!r} is read as {label}.")
    elif (
        column := mapper.assign_column(
            "stars", stars_column, "stars_column", partial(_is_readable, read_stars)
        )
    ) is not None:
        labels = read_stars(column)
        rule = f"above three is positive, below three negative, and exactly three {three_stars}"
        mapper.notes.append(f"The labels are the stars in {mapper.table.names[column]!r}: {rule}.")
    if labels is None:
        _note_unused_labels(mapper, class_names)
    elif unlabeled_count := np.sum(labels == ""):
        mapper.notes.append(
            f"{unlabeled_count:,} row(s) have no label; they are classified but not scored."
        )
    texts = Texts.from_mapper(mapper, labels)
    check_text_limits(texts.texts)
    return texts


def convert_stars_to_labels(stars: np.ndarray, three_stars: str) -> np.ndarray:
    """Return the sentiment of (n,) stars: positive above three, and negative below."""
    three_star_label = "" if three_stars == UNLABELED else three_stars
    return np.array([NEGATIVE, three_star_label, POSITIVE], object)[
        np.sign(stars - 3).astype(int) + 1
    ]


def _is_readable(read_column: Any, column: int) -> bool:
    try:
        return bool(read_column(column).any())
    except QlabError:
        return False


def _note_unused_labels(mapper: ColumnMapper, classes: list[str]) -> None:
    unused_columns = {*mapper.find_candidates("label"), *mapper.find_candidates("stars")}
    unused_columns |= {
        *filter(mapper.is_categorical, mapper.get_unassigned_columns()[:MAX_SCANNED_COLUMNS])
    }
    if unused_columns:
        mapper.notes.append(
            "No labels were used, though"
            f" {format_items(mapper.get_names(sorted(unused_columns)))} may hold some. To use such"
            " a column, set label_column to it. If its values are not the classes"
            f" {format_items(classes)}, also set {_LABEL_NAMES_HINT}"
        )


def _build_label_map(
    classes: list[str], label_names: str | Mapping[object, str] | None
) -> dict[str, str]:
    """Map each case-folded label to its class. ``label_names`` replaces the built-in aliases."""
    if isinstance(label_names, str):
        entries = (entry.partition("=") for entry in re.split("[,;]", label_names))
        label_names = {label: class_name for label, _, class_name in entries}
    label_map = {alias: name for name in classes for alias in _LABEL_ALIASES.get(name, ())}
    if label_names:
        label_map = {
            str(label).strip().casefold(): class_name.strip()
            for label, class_name in label_names.items()
        }
    for name in label_map.values():
        check_choice("class in label_names", name, [*classes, UNLABELED])
    return {name.casefold(): name for name in classes} | label_map | {"": ""}


def _read_labels(
    mapper: ColumnMapper, column: int, classes: list[str], label_map: dict[str, str]
) -> np.ndarray:
    cells = pd.Series(read_levels(mapper.table, column).values, dtype="str")
    keys = cells.str.casefold().str.replace(r"^([+-]?\d+)[.,]0+$", r"\1", regex=True)
    # If −1 occurs, 0 is the midpoint of the scale rather than negative.
    if (keys == "-1").any() and label_map.get("0") == label_map.get("-1") == NEGATIVE:
        label_map = {alias: name for alias, name in label_map.items() if alias != "0"}
        label_map |= {"0": NEUTRAL} if NEUTRAL in classes else {}
    labels = keys.map(label_map).replace(UNLABELED, "")
    if (is_unknown := labels.isna().to_numpy()).any():
        raise QlabError(
            f"{mapper.table.format_location(is_unknown.argmax(), column)}:"
            f" {cells[is_unknown.argmax()]!r:.60} is "
            f"none of the classes {format_items(classes)}. Set {_LABEL_NAMES_HINT}"
        )
    return labels.to_numpy(object)


def _read_star_labels(
    mapper: ColumnMapper, column: int, classes: Sequence[str], three_stars: str
) -> np.ndarray:
    if not {NEGATIVE, POSITIVE} <= set(classes):
        raise QlabError(
            "stars_column needs the classes 'negative' and 'positive';"
            f" got {format_items(classes)}."
        )
    table = mapper.table
    rated_rows = np.flatnonzero(~table.is_missing[table.codes[:, column]])
    codes, cells = pd.factorize(table.get_text(column, rated_rows))
    stars = np.array([_parse_stars(cell) for cell in cells])[codes]
    if (is_out_of_range := ~(((stars >= 1) & (stars <= 5)) | (stars == 0.5))).any():
        location, cell = (
            table.format_location(rated_rows[is_out_of_range.argmax()], column),
            cells[codes[is_out_of_range.argmax()]],
        )
        raise QlabError(f"{location}: {cell:.60} is not on a scale of one to five stars.")
    has_rating_name = any(
        normalize_name(table.names[column]) in tier for tier in get_conventional_names("stars")[:2]
    )
    if not has_rating_name and stars.max(initial=5 * (not len(stars))) < 3:
        raise QlabError(
            f"{table.names[column]!r} has no value above 2, so it seems to hold labels, not "
            "ratings. Set label_column to it, and label_names, as '1=negative,2=positive'."
        )
    labels = np.full(len(table), "", object)
    labels[rated_rows] = convert_stars_to_labels(stars, three_stars)
    return labels


def _parse_stars(cell: str) -> float:
    match = _RATING_PATTERN.fullmatch(cell)
    return float(match[1].replace(",", ".")) if match else len(re.findall("[★⭐]", cell))
