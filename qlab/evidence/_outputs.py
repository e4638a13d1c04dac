"""The sentences, tables, figures and numbers of which an `Analysis` consists."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import pandas as pd


class Sentence(NamedTuple):
    """Text, with the role that decides where a report shows it."""

    text: str
    role: Literal["text", "finding", "lead", "notice", "account"] = "text"


class TableOutput(NamedTuple):
    """A table to export. A report shows ``row_count`` rows of it, or of ``preview``."""

    name: str
    table: pd.DataFrame
    caption: str = ""
    row_count: int = 20
    preview: pd.DataFrame | None = None


class FigureOutput(NamedTuple):
    """A figure that ``plot`` draws on demand, also as ``Analysis.plot_<alias or name>``.

    A figure with ``controls`` is interactive: they are the arguments of `widgets.explore`.
    """

    name: str
    plot: Callable[..., Any]
    caption: str = ""
    is_headline: bool = False
    alias: str = ""
    controls: Mapping[str, Any] | None = None


class Metrics(NamedTuple):
    """Headline numbers by name, and the direction in which they are better."""

    values: Mapping[str, float]
    better: Literal["higher", "lower"] | None = None


type Output = Sentence | TableOutput | FigureOutput | Metrics


def make_notices(*results: Any) -> list[Sentence]:
    """Return the read summaries and the notes of some results."""
    attributes = [result.attrs if hasattr(result, "attrs") else vars(result) for result in results]
    summaries = (
        fields.get(key) for fields in attributes for key in ("account", "edge_read_summary")
    )
    notes = (note for fields in attributes for note in fields.get("notes", ()))
    return [
        *(Sentence(str(summary), "account") for summary in summaries if summary),
        *(Sentence(note, "notice") for note in notes),
    ]
