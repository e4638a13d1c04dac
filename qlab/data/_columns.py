"""Steps 3 and 4 of reading: assigning roles to columns, and summarising the assignment."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from qlab._utils.errors import QlabError, format_items, make_unknown_name_error
from qlab.data._conventions import EXPORTS, ROLES, get_conventional_names, normalize_name
from qlab.data._levels import Levels, read_levels
from qlab.data._table import Table, as_list

EXCLUDED, UNUSED, UNUSED_CATEGORICAL = "excluded", "not used", "not used, but like labels"
ColumnPredicate = Callable[[int], Any]


class ReadSummary(NamedTuple):
    """A file's name, format or encoding (``origin``), row counts, and column names by role."""

    name: str
    origin: str
    rows_in_file: int
    rows_used: int
    columns: dict[str, list[str]]

    def __str__(self) -> str:
        roles = (f"{role}: {format_items(names, 8)}" for role, names in self.columns.items())
        return (
            f"{self.name} ({self.origin}) has {self.rows_in_file:,} rows, of which "
            f"{self.rows_used:,} were used. Columns – {'; '.join(roles)}."
        )

    def __deepcopy__(self, _memo: object) -> ReadSummary:
        # pandas deep-copies attrs in every operation, which is slow for thousands of columns.
        return self


class ColumnMapper:
    """Assigns roles to the columns of a table, which are identified by their indices.

    Parameters
    ----------
    table : Table
        The cleaned table.
    *reserved_names : str, sequence of str or None
        The columns that the reader's parameters name. No role is inferred for them.

    Attributes
    ----------
    assigned_roles : dict of int to str
        Each assigned column's role, or the reason why it is unused.
    notes : list of str
        The table's notes, followed by those of the assignment.
    """

    def __init__(self, table: Table, *reserved_names: Any) -> None:
        self.table, self.notes = table, list(table.notes)
        self.assigned_roles: dict[int, str] = {}
        self._normalized_names = [normalize_name(name) for name in table.names]
        self._columns_by_name: dict[str, list[int]] = {}
        for column, name in enumerate(self._normalized_names):
            self._columns_by_name.setdefault(name, []).append(column)
        self._reserved_columns = {
            self.get_column_index(name) for names in reserved_names for name in as_list(names)
        }
        for tool, export in EXPORTS.items():
            if all(normalize_name(name) in self._columns_by_name for name in export["signature"]):
                self.notes += as_list(export.get("note"))
                metadata_columns = {
                    column
                    for name in export.get("unused", ())
                    for column in self._columns_by_name.get(normalize_name(name), ())
                }
                self.assign_role(
                    f"not used, being {tool}'s own",
                    sorted(metadata_columns - self._reserved_columns),
                )
        for name in as_list(table.options.get("exclude")):
            self.assign_role(EXCLUDED, self.find_columns(name) or [self.get_column_index(name)])

    def find_columns(self, name: object) -> list[int]:
        """Return the columns that match ``name`` exactly, or else ignoring case and punctuation."""
        matches = self._columns_by_name.get(normalize_name(name), [])
        exact_matches = [column for column in matches if self.table.names[column] == str(name)]
        return exact_matches or (matches if normalize_name(name) else [])

    def get_column_index(self, name: object) -> int:
        """Return the index of the only column that matches ``name``, or raise."""
        matches = self.find_columns(name)
        if not matches:
            raise make_unknown_name_error("column", name, self.table.names)
        if len(matches) > 1:
            raise QlabError(f"{self.table.name} has several columns named {name!r}. Rename one.")
        return matches[0]

    def get_unassigned_columns(self) -> list[int]:
        """Return the columns that have no role and are not reserved."""
        unavailable = self.assigned_roles.keys() | self._reserved_columns
        return [column for column in range(len(self.table.names)) if column not in unavailable]

    def assign_role(self, role: str, columns: Iterable[int]) -> list[int]:
        """Assign ``role`` to ``columns``, and return them as a list."""
        columns = list(columns)
        self.assigned_roles |= dict.fromkeys(columns, role)
        return columns

    def assign_named_columns(self, role: str, names: Any) -> list[int]:
        """Assign ``role`` to the columns called ``names``, which must have no other role."""
        columns = [self.get_column_index(name) for name in as_list(names)]
        for column in columns:
            if self.assigned_roles.get(column, role) != role:
                raise QlabError(
                    f"The column {self.table.names[column]!r} cannot be {role} as well as"
                    f" {self.assigned_roles[column]}."
                )
        return self.assign_role(role, dict.fromkeys(columns))

    def assign_column(
        self, role: str, name: object, option: str = "", predicate: ColumnPredicate | None = None
    ) -> int | None:
        """Assign ``role`` to the column ``name``, or else to a conventionally named column.

        Only columns that satisfy ``predicate`` are candidates. Several candidates raise
        an error that advises setting ``option``; if ``option`` is empty, the first is used.
        """
        if name is not None:
            return self.assign_named_columns(role, name)[0]
        for tier in self.find_candidates_by_tier(role):
            if candidates := [column for column in tier if predicate is None or predicate(column)]:
                if len(candidates) > 1 and option:
                    raise self.make_ambiguity_error(role, option, candidates)
                return self.assign_role(role, candidates[:1])[0]
        fallbacks = [
            column
            for column in self.get_unassigned_columns()
            if self._normalized_names[column] in ROLES[role].get("fallback", ())
        ]
        # Beside a column "x", the fallback name "y" is a coordinate.
        if (
            fallbacks
            and "x" not in self._columns_by_name
            and not any(
                not self.table.is_numeric_column[column] and self.is_categorical(column)
                for column in set(self.get_unassigned_columns()) - {*fallbacks}
            )
        ):
            return self.assign_role(role, fallbacks[:1])[0]
        return None

    def require_column(
        self, role: str, name: object, option: str, predicate: ColumnPredicate | None = None
    ) -> int:
        """Call `assign_column`, and raise if no column gets the role."""
        if (column := self.assign_column(role, name, option, predicate)) is None:
            raise self.make_ambiguity_error(role, option, self.get_unassigned_columns())
        return column

    def find_candidates_by_tier(
        self, role: str, columns: list[int] | None = None
    ) -> list[list[int]]:
        """Return the ``columns`` (default: unassigned) that match each tier of a role's names."""
        columns = self.get_unassigned_columns() if columns is None else columns
        tiers = [
            [column for column in columns if self._normalized_names[column] in tier]
            for tier in get_conventional_names(role)
        ]
        if pattern := ROLES[role].get("pattern"):
            tiers.append(
                [column for column in columns if re.search(pattern, self.table.names[column])]
            )
        return tiers

    def find_candidates(self, role: str, columns: list[int] | None = None) -> list[int]:
        """Return the sorted union of the tiers of `find_candidates_by_tier`."""
        return sorted(set().union(*self.find_candidates_by_tier(role, columns)))

    def make_ambiguity_error(self, role: str, option: str, columns: Sequence[int]) -> QlabError:
        """Build the error for a ``role`` that matches none or several of ``columns``."""
        return QlabError(
            f"{self.table.name} has no obvious {role} column. Set {option} to one of "
            f"{format_items(self.get_names(columns))}."
        )

    def get_names(self, columns: Iterable[int]) -> list[str]:
        """Return the names of ``columns``, with "column N" for an unnamed one."""
        return [self.table.names[column] or f"column {column + 1}" for column in columns]

    def read_levels(self, column: int) -> Levels:
        """Read a categorical column, and append its notes to `notes`."""
        levels = read_levels(self.table, column)
        self.notes += levels.notes
        return levels

    def is_categorical(self, column: int) -> bool:
        """Return whether a column is categorical, judged by its first 1,000 rows."""
        cells = [cell for cell in self.table.get_text(column, slice(1000)) if cell]
        return 2 <= len(set(cells)) <= min(len(cells) / 2, 100)

    def summarize(self, rows_used: int | None = None) -> ReadSummary:
        """Build the read summary, in which unused categorical columns are listed separately."""
        table, names_by_role = self.table, dict[str, list[str]]()
        unused = [column for column in range(len(table.names)) if column not in self.assigned_roles]
        categorical = filter(self.is_categorical, unused[:100])
        roles = self.assigned_roles | dict.fromkeys(categorical, UNUSED_CATEGORICAL)
        for column, name in enumerate(self.get_names(range(len(table.names)))):
            names_by_role.setdefault(roles.get(column, UNUSED), []).append(name)
        rows_used = len(table) if rows_used is None else rows_used
        return ReadSummary(table.name, table.origin, table.rows_in_file, rows_used, names_by_role)
