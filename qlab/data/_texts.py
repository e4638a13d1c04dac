"""Reading of texts from a table's column, JSON, a file of lines, or a directory of files."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError
from qlab.data._columns import EXCLUDED, ColumnMapper, ReadSummary
from qlab.data._formats import TEXT_SUFFIXES, Source, get_suffix
from qlab.data._table import ReadOptions
from qlab.data._table_cleanup import open_table


@dataclass(frozen=True)
class Documents:
    """Texts in input order.

    Attributes
    ----------
    texts : list of str
        One text per row; "" for an empty cell.
    ids : pandas.Index of shape (n_texts,)
        The values of the id column, or else the row numbers from 1.
    labels : ndarray of shape (n_texts,)
        Each row's class, or "" if it is unlabelled.
    table : pandas.DataFrame
        The source's columns as strings, except the excluded ones.
    notes : tuple of str
        Sentences on what was skipped or inferred.
    account : ReadSummary
        The format, the row counts and each column's role.
    """

    texts: list[str]
    ids: pd.Index
    labels: np.ndarray
    table: pd.DataFrame
    notes: tuple[str, ...]
    account: ReadSummary

    @classmethod
    def from_mapper(cls, mapper: ColumnMapper, labels: np.ndarray | None = None) -> Any:
        """Build the documents from the result of `map_text_columns`."""
        table, summary = mapper.table, mapper.summarize()
        columns = {role: column for column, role in mapper.assigned_roles.items()}
        ids: pd.Index = pd.RangeIndex(1, len(table) + 1, name="row")
        if "id" in columns:
            ids = pd.Index(
                table.get_text(columns["id"]), "str", name=mapper.get_names([columns["id"]])[0]
            )
        if labels is None:
            labels = np.full(len(table), "", object)
        retained_columns = [
            column
            for column in range(len(table.names))
            if mapper.assigned_roles.get(column) != EXCLUDED
        ]
        texts = table.get_text(columns["text"]).tolist()
        return cls(
            texts, ids, labels, table.to_frame(retained_columns), tuple(mapper.notes), summary
        )


def read_documents(
    source: Source,
    *,
    text_column: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    **read_options: Unpack[ReadOptions],
) -> Documents:
    """Read a collection of texts, with their ids and optional labels.

    Parameters
    ----------
    source : path-like or pandas.DataFrame
        A table or JSON file, a .txt or .md file with one text per line, or a directory with one
        .txt or .md file per text.
    text_column : str, optional
        The column of texts. By default, a column with a name such as "text", "review" or "body",
        or else the only column of prose.
    id_column : str, optional
        The column of ids. By default, a column with a name such as "id", or else the file names
        or the row numbers from 1.
    label_column : str, optional
        The column of class labels. By default, no labels are read.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Documents
        The ``texts``, ``ids`` and ``labels`` in input order, the source's columns as ``table``,
        the ``notes`` on what was skipped, and the read summary, ``account``.

    Examples
    --------
    >>> import pandas as pd
    >>> from qlab import data
    >>> table = pd.DataFrame({"id": ["a", "b"], "review": ["Works well", "Too loud"]})
    >>> data.read_documents(table).texts
    ['Works well', 'Too loud']
    """
    mapper = map_text_columns(
        source, label_column, text_column=text_column, id_column=id_column, **read_options
    )
    label_columns = mapper.assign_named_columns("label", label_column)
    return Documents.from_mapper(
        mapper, mapper.read_levels(label_columns[0]).values if label_columns else None
    )


def map_text_columns(
    source: Source,
    *reserved_names: str | None,
    text_column: str | None = None,
    id_column: str | None = None,
    **read_options: Unpack[ReadOptions],
) -> ColumnMapper:
    """Open ``source`` and assign its text and id columns, as `read_documents` describes.

    ``reserved_names`` are the names of the columns that will get other roles.
    """
    is_table = text_column not in (None, "text") and get_suffix(source) in TEXT_SUFFIXES
    table = open_table(source, as_lines=not is_table, **read_options)
    mapper = ColumnMapper(table, text_column, id_column, *reserved_names)

    def has_text(column: int) -> bool:
        return bool(not table.is_numeric_column[column] and table.codes[:, column].any())

    def is_id_column(column: int) -> bool:
        is_named_id = column in mapper.find_candidates_by_tier("id")[0]
        return bool(table.codes[:, column].any()) and (
            is_named_id or not mapper.is_categorical(column)
        )

    if mapper.assign_column("text", text_column, "text_column", has_text) is None:
        mapper.assign_role("text", [_find_prose_column(mapper)])
    mapper.assign_column("id", id_column, predicate=is_id_column)
    return mapper


def as_texts(texts: Any, name: str = "texts") -> list[str]:
    """Convert a list, array, Series or one-column table to a list of str; missing is ""."""
    if getattr(texts, "ndim", 1) == 2 and texts.shape[1] == 1:
        texts = pd.DataFrame(texts).iloc[:, 0]
    is_list = isinstance(texts, Iterable) and getattr(texts, "ndim", 1) == 1
    if not is_list or isinstance(texts, str | bytes | dict | set):
        raise QlabError(f"{name} must be a list of strings; got {type(texts).__name__}.")
    items = texts.tolist() if hasattr(texts, "tolist") else list(texts)
    for index, text in enumerate(items):
        if not isinstance(text, str):
            if not (pd.api.types.is_scalar(text) and pd.isna(text)):
                raise QlabError(
                    f"{name} must be a list of strings; got {str(text)[:40]} at index {index}."
                )
            items[index] = ""
    return items


def _find_prose_column(mapper: ColumnMapper) -> int:
    """Return the only column, or the one with far more words per cell than any other."""
    unassigned = mapper.get_unassigned_columns()
    cells = mapper.table.get_text(unassigned, slice(500))
    mean_word_counts = [
        sum(len(cell.split()) for cell in column) / len(column) for column in cells.T
    ]
    sorted_counts = [*sorted(mean_word_counts, reverse=True), 0]
    if not unassigned or (
        len(unassigned) > 1 and sorted_counts[0] < 2.5 * max(sorted_counts[1], 1)
    ):
        raise mapper.make_ambiguity_error("text", "text_column", unassigned)
    return unassigned[int(np.argmax(mean_word_counts))]
