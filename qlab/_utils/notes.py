"""Notes: a tuple of sentences, attached to a result, on what was skipped or inferred."""

from collections.abc import Iterable
from typing import Any


def get_notes(result: Any) -> tuple[str, ...]:
    """Return ``result.notes``, or ``result.attrs["notes"]`` for a DataFrame."""
    return result.attrs.get("notes", ()) if hasattr(result, "attrs") else result.notes


def set_notes(table: Any, notes: Iterable[str]) -> Any:
    """Store the unique ``notes`` in a DataFrame's ``attrs``, and return the DataFrame."""
    table.attrs["notes"] = tuple(dict.fromkeys(notes))
    return table
