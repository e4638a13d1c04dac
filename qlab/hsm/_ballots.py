"""Each row's questions and their order, in the formats that survey tools export."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, check_limit, format_items, make_unknown_name_error
from qlab.data._columns import ColumnMapper
from qlab.data._conventions import ROLES
from qlab.hsm._tables import MAX_CELLS

# Limits on the search for an order column by its content.
MAX_SCANNED_COLUMNS, MAX_SCANNED_ROWS = 200, 100

# The questions as asked, each with the column that holds its answers.
Ballot = tuple[tuple[str, int], ...]
Forms = str | Mapping[object, object]
# The distinct ballots, and the (n_rows,) index of each row's ballot.
Ballots = tuple[list[Ballot], np.ndarray]


def read_explicit_ballots(
    mapper: ColumnMapper, order: str | None, forms: Forms | None
) -> Ballots | None:
    """Read the ballots from an order column, position columns or ``forms``; None without any."""
    if forms:
        return _read_form_ballots(mapper, order, _parse_forms(forms))
    column = mapper.assign_column(
        "order", order, "order", lambda index: index not in mapper.find_candidates("position")
    )
    if column is None and (
        candidates := [
            index
            for index in mapper.get_unassigned_columns()[:MAX_SCANNED_COLUMNS]
            if _is_order_column(mapper, index)
        ]
    ):
        if len(candidates) > 1:
            raise mapper.make_ambiguity_error("order", "order", candidates)
        (column,) = mapper.assign_role("order", candidates)
    if column is None:
        return _read_position_ballots(mapper)
    ballot_indices, texts = pd.factorize(mapper.table.get_text(column))
    check_limit(mapper.table.name, len(texts), "orders", MAX_CELLS // 2)
    ballots = []
    for ballot_index, text in enumerate(texts):
        try:
            ballots.append(_parse_ballot(mapper, text))
        except QlabError as error:
            location = mapper.table.format_location(int(np.argmax(ballot_indices == ballot_index)))
            advice = f" If it names a form, {_format_forms_advice(mapper, column)}" * (
                ">" not in text
            )
            raise QlabError(
                f"{location}: the order {text!r} must list columns, as 'A>B'. {error}{advice}"
            ) from None
    return ballots, ballot_indices


def infer_ballots(mapper: ColumnMapper, is_answered: np.ndarray, columns: list[int]) -> Ballots:
    """Infer ballots from the (n_rows, n_columns) mask ``is_answered``, from left to right."""
    patterns, ballot_indices = np.unique(
        is_answered @ 2 ** np.arange(len(columns)), return_inverse=True
    )
    names = mapper.table.names
    return [
        tuple((names[column], column) for bit, column in enumerate(columns) if pattern >> bit & 1)
        for pattern in patterns
    ], ballot_indices


def check_inferred_ballots(mapper: ColumnMapper, ballots: Ballots, form_column: int | None) -> None:
    """Raise if a split ballot's forms cannot be inferred from the filled columns alone."""
    (distinct_ballots, ballot_indices), table = ballots, mapper.table
    if form_column is not None:
        modal_ballots = (
            pd.Series(ballot_indices)
            .groupby(table.get_text(form_column))
            .agg(lambda indices: indices.mode()[0])
        )
        if modal_ballots.duplicated().any():
            raise QlabError(
                f"{table.name}: {table.names[form_column]!r} may name the forms. If so,"
                f" {_format_forms_advice(mapper, form_column)} If not, set exclude to it."
            )
    name_sets = [{name for name, _ in ballot} for ballot in distinct_ballots]
    names_by_stem: dict[str, list[str]] = {}
    for name in sorted(set().union(*name_sets)):
        names_by_stem.setdefault(
            re.sub(r"(?<=\w)([\W_]+[^\W_]+|(?<=\d)[a-zA-Z])$", "", name), []
        ).append(name)
    stem_groups = [group for group in names_by_stem.values() if len(group) > 1]
    exclusive_groups = [
        group for group in stem_groups if all(len(names & {*group}) <= 1 for names in name_sets)
    ]
    is_disjoint = sum(map(bool, name_sets)) > 1 and sum(map(len, name_sets)) == len(
        set().union(*name_sets)
    )
    if len(exclusive_groups) > 1 or is_disjoint:
        raise QlabError(
            f"{table.name} seems to have a column for each question and form. Set forms to what "
            "each form asked, in order, as 'a=tea_a>coffee_a;b=coffee_b>tea_b'; write 'tea:Q7' for "
            "a column that is not named after its question and form. If the columns are all "
            "different questions, set variables to them."
        )


def _format_forms_advice(mapper: ColumnMapper, column: int) -> str:
    first, second, *_ = [*sorted(set(mapper.table.get_text(column)) - {""}), "1", "2"]
    return f"set forms to what each asked, in order, as '{first}=A>B;{second}=B>A'."


def _split_order(text: str) -> list[str]:
    separator = next((symbol for symbol in ("->", "→", ">", "|", ";", ",") if symbol in text), ">")
    return [item.strip() for item in text.split(separator) if item.strip()]


def _is_order_column(mapper: ColumnMapper, column: int) -> bool:
    texts = set(mapper.table.get_text(column, slice(MAX_SCANNED_ROWS))) - {""}
    match_counts = (
        sum(bool(mapper.find_columns(item)) for item in _split_order(text)) for text in texts
    )
    return bool(texts) and all(match_count > 1 for match_count in match_counts)


def _parse_ballot(mapper: ColumnMapper, text: str, form: str = "") -> Ballot:
    """Read "A>B". An item may be "question:column", or a column named for question and ``form``."""
    items, ballot = _split_order(text), []
    # A survey tool's display order also lists screens that have no answer column.
    if "|" in text and ">" not in text:
        items = [item for item in items if mapper.find_columns(item)] or items
    for item in items:
        question, _, column_name = (
            ("", "", item) if mapper.find_columns(item) else item.rpartition(":")
        )
        if not mapper.find_columns(column_name):
            raise make_unknown_name_error(
                "variable", column_name, mapper.get_names(mapper.get_unassigned_columns())
            )
        column = mapper.get_column_index(column_name)
        affix = rf"(?i)^{re.escape(form)}[\W_]+|[\W_]*{re.escape(form)}$"
        name = (
            re.sub(affix, "", mapper.table.names[column], count=1)
            if form
            else mapper.table.names[column]
        )
        ballot.append((question.strip() or name, column))
    if len(dict(ballot)) < len(ballot):
        raise QlabError(f"{text!r} names a variable twice; list each once.")
    return tuple(ballot)


def _parse_forms(forms: Forms) -> dict[str, str]:
    if isinstance(forms, Mapping):
        questions_by_form = {
            form: [order] if isinstance(order, str) else order for form, order in forms.items()
        }
        return {str(form): ">".join(items) for form, items in questions_by_form.items()}  # type: ignore[arg-type]
    entries = [entry.partition("=") for entry in str(forms).split(";") if entry.strip()]
    if not all(equals for _, equals, _ in entries):
        raise QlabError(f"forms must have the format '1=A>B;2=B>A'; got {forms!r}.")
    return {form.strip(): text for form, _, text in entries}


def _read_form_ballots(mapper: ColumnMapper, order: str | None, forms: dict[str, str]) -> Ballots:
    """Find each row's form by a column that names it, or else by the columns that it fills."""
    table = mapper.table
    column = (
        mapper.assign_column("order", order) if order or mapper.find_candidates("order") else None
    )
    column = mapper.assign_column("form", None, "order") if column is None else column
    literal_ballots = [_parse_ballot(mapper, text) for text in forms.values()]
    column_sets = [{index for _, index in ballot} for ballot in literal_ballots]
    is_disjoint = sum(map(len, column_sets)) == len(set().union(*column_sets))
    ballots = (
        [_parse_ballot(mapper, text, form) for form, text in forms.items()]
        if is_disjoint
        else literal_ballots
    )
    if column is not None:
        names, cells = [form.casefold() for form in forms], mapper.read_levels(column).values
        ballot_indices = pd.Index([*names, ""]).get_indexer(
            pd.Series(cells, dtype="str").str.casefold()
        )
        if (ballot_indices < 0).any():
            raise QlabError(
                f"{table.format_location(ballot_indices.argmin())}: forms lacks"
                f" {cells[ballot_indices.argmin()]!r}; it has {format_items(forms)}. Add it to"
                " forms."
            )
        return [*ballots, ()], ballot_indices
    if not is_disjoint:
        raise mapper.make_ambiguity_error("form", "order", mapper.get_unassigned_columns())
    filled_counts = [
        np.sum(~table.is_missing[table.codes[:, [*columns]]], axis=1) for columns in column_sets
    ]
    return ballots, np.argmax(filled_counts, axis=0)


def _read_position_ballots(mapper: ColumnMapper) -> Ballots | None:
    """Sort each row's questions by columns such as Q1_position, which are blank if not asked."""
    table, questions = mapper.table, {}
    for column in mapper.find_candidates("position"):
        match = re.search(ROLES["position"]["pattern"], table.names[column])
        if answer_columns := mapper.find_columns(
            next(filter(None, match.groups())) if match else ""
        ):
            questions[column] = answer_columns[0]
    if len(questions) < 2:
        return None
    positions = table.coerce_numbers(mapper.assign_role("position", questions), ".")
    distinct_positions, ballot_indices = np.unique(
        np.nan_to_num(positions, nan=np.inf), axis=0, return_inverse=True
    )
    ballots = []
    for ballot_index, ballot_positions in enumerate(distinct_positions):
        ranked = sorted(
            pair
            for pair in zip(ballot_positions, questions.values(), strict=True)
            if pair[0] < np.inf
        )
        if len({position for position, _ in ranked}) < len(ranked):
            raise QlabError(
                f"{table.format_location(int(np.argmax(ballot_indices == ballot_index)))}: two"
                " questions have the same position."
            )
        ballots.append(tuple((table.names[column], column) for _, column in ranked))
    return ballots, ballot_indices
