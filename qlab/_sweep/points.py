"""The points of a sweep: expanding the grid, evaluating a point, and tabulating the results."""

import dataclasses
import inspect
import itertools
import math
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from qlab._sweep.fingerprint import is_library_file
from qlab._utils.errors import QlabError, check_limit, format_items

Point = dict[str, Any]
Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
Columns = dict[str, list[Any]]

FAILURE_COLUMN = "failure"
MAX_POINTS = 1_000_000
is_evaluating = ContextVar("is_evaluating", default=False)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """The result of one point: ``columns`` of equal length, or a ``failure`` message.

    ``failure_location`` is the innermost frame of the user's code, as the function's name, its
    first line number, and the number of the line that raised.
    """

    columns: Columns
    failure: str | None = None
    failure_location: tuple[str, int, int] | None = None

    @property
    def row_count(self) -> int:
        """The number of table rows. A point without columns still has one row."""
        return len(next(iter(self.columns.values()), [None]))


def wrap_scalar(values: Any) -> Iterable[Any]:
    """Return the values of a grid axis. A string or a non-iterable is a single value."""
    return [values] if isinstance(values, str) or not np.iterable(values) else values


def expand_grid(grid: Grid) -> list[Point]:
    """List all combinations of ``{name: values}``, or copy a list of points."""
    points: Iterable[Any] = grid
    if isinstance(grid, Mapping):
        axes = [list(itertools.islice(wrap_scalar(axis), MAX_POINTS + 1)) for axis in grid.values()]
        check_limit("The grid", math.prod(map(len, axes)), "points", MAX_POINTS)
        points = (zip(grid, values, strict=True) for values in itertools.product(*axes))
    points = [dict(point) for point in itertools.islice(points, MAX_POINTS + 1)]
    check_limit("The grid", len(points), "points", MAX_POINTS)
    if not points:
        raise QlabError("The grid has 0 points. Give each parameter at least one value.")
    return points


def check_arguments(function: Callable[..., Any], points: list[Point], fixed: Point) -> None:
    """Raise if the arguments do not match the signature, so that no point has to fail on them."""
    # A partial with a __wrapped__ attribute has still bound some of the arguments.
    signature = inspect.signature(
        function,
        follow_wrapped=not isinstance(function, partial),
        annotation_format=Format.FORWARDREF,
    )
    for names in {tuple(point) for point in points}:
        if conflicts := set(names) & {*fixed, FAILURE_COLUMN}:
            raise QlabError(
                f"{format_items(conflicts)} cannot be swept: a name in grid must not be in fixed,"
                f" nor be {FAILURE_COLUMN!r}."
            )
        try:
            signature.bind(**dict.fromkeys([*names, *fixed]))
        except TypeError as error:
            raise QlabError(
                f"The names in grid and fixed do not match the function's signature: {error}."
            ) from None


def evaluate_point(function: Callable[..., Any], point: Point, fixed: Point) -> Outcome:
    """Call ``function(**point, **fixed)``, and return an exception as the outcome's failure."""
    try:
        with is_evaluating.set(True):
            columns = _convert_to_columns(function(**point, **fixed))
        if FAILURE_COLUMN in columns:
            raise QlabError(f"The column name {FAILURE_COLUMN!r} is reserved. Rename that result.")
        # A result that equals the parameter of the same name shares its column.
        for name in columns.keys() & point.keys():
            if not all(np.array_equal(value, point[name]) for value in columns[name]):
                columns[f"{name}_result"] = columns.pop(name)
    except (Exception, SystemExit) as error:
        # Cython frames have relative paths, which `is_library_file` does not recognise.
        locations = [
            (frame.f_code.co_name, frame.f_code.co_firstlineno, line_number)
            for frame, line_number in traceback.walk_tb(error.__traceback__)
            if not is_library_file(frame.f_code.co_filename)
            and not frame.f_code.co_filename.endswith((".pyx", ".pxi"))
        ]
        return Outcome({}, f"{type(error).__name__}: {error}", locations[-1] if locations else None)
    return Outcome(columns)


def _convert_to_columns(result: Any) -> Columns:
    if isinstance(result, pd.DataFrame):
        table = result.reset_index() if any(result.index.names) else result
        return {name: column.tolist() for name, column in table.items()}
    if dataclasses.is_dataclass(result):
        result = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    if isinstance(result, Mapping | pd.Series):
        return {name: [value] for name, value in result.items()}
    return {"value": [result]}


def tabulate_outcomes(points: list[Point], outcomes: dict[int, Outcome]) -> pd.DataFrame:
    """Tabulate parameters, results and failures. The keys of ``outcomes`` index ``points``."""
    parameter_names = dict.fromkeys(name for index in outcomes for name in points[index])
    result_names = dict.fromkeys(name for outcome in outcomes.values() for name in outcome.columns)
    table: Columns = {name: [] for name in [*parameter_names, *result_names, FAILURE_COLUMN]}
    for index, outcome in outcomes.items():
        constants, row_count = points[index] | {FAILURE_COLUMN: outcome.failure}, outcome.row_count
        for name, column in table.items():
            column.extend(outcome.columns.get(name) or [constants.get(name, np.nan)] * row_count)
    return pd.DataFrame(table).astype({FAILURE_COLUMN: "str"})
