"""The arguments of a panel's sweep, and its results labelled as in the panel's text boxes."""

import builtins
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qlab._sweep import plots, points
from qlab._sweep.run import Sweep
from qlab.widgets import _axis_syntax
from qlab.widgets._call import CallSite

LabeledGrid = dict[str, dict[str, Any]]


class SweepConfig:
    """The current arguments of a panel's ``call``, with the grid parsed from ``axis_texts``.

    ``initial`` is the configuration with which the panel was created.

    Attributes
    ----------
    function, grid, fixed
        The arguments of `qlab.sweep`.
    axes : dict
        The values of each parameter, by label.
    axis_texts : dict
        The values of each parameter, as typed.
    labeled_points : list of dict
        The points of the grid, with each non-numeric value replaced by its label.
    """

    def __init__(
        self,
        call: CallSite,
        initial: SweepConfig | None = None,
        axis_texts: Mapping[str, str] | None = None,
    ) -> None:
        self._call, self._namespace = call, vars(builtins) | call.namespace
        self.function = call.evaluate_argument("function")
        self.fixed = dict(call.evaluate_argument("fixed") or {})
        self.axes: LabeledGrid = initial.axes if initial else _evaluate_grid(call)
        if axis_texts is not None:
            # Re-evaluating the grid only updates its objects. It may fail, for example if the
            # grid's variable has been reassigned.
            with suppress(Exception):
                current_axes = _evaluate_grid(call)
                self.axes = {name: axis | current_axes[name] for name, axis in self.axes.items()}
            self.axes = {
                name: _axis_syntax.parse_axis(name, text, self.axes[name], self._namespace)
                for name, text in axis_texts.items()
            }
        self.axis_texts = dict(
            axis_texts or {name: ", ".join(axis) for name, axis in self.axes.items()}
        )
        self.grid = {name: list(axis.values()) for name, axis in self.axes.items()}
        self.labeled_points = points.expand_grid(
            {
                name: [
                    value if type(value) in (int, float) else label for label, value in axis.items()
                ]
                for name, axis in self.axes.items()
            }
        )

    def create_sweep(self, cache: bool) -> Sweep:
        """Return a sweep with these arguments, which has not started."""
        return Sweep(self.function, self.grid, self.fixed, cache=cache)

    def format_code(self, self_expression: str) -> str:
        """Return the equivalent call of `qlab.sweep`.

        ``self_expression`` evaluates to this object, and is used for values that have no name.
        """

        def format_value(name: str, index: int, label: str) -> str:
            if _axis_syntax.is_literal(value := self.grid[name][index]):
                return repr(value)
            is_named = self._namespace.get(label) is value
            return label if is_named else f"{self_expression}.grid[{name!r}][{index}]"

        grid = ", ".join(
            f"{name!r}: [{', '.join(format_value(name, *pair) for pair in enumerate(axis))}]"
            for name, axis in self.axes.items()
        )
        function, fixed = (
            self._call.get_source(name) or f"{self_expression}.{name}"
            for name in ("function", "fixed")
        )
        fixed_argument = f", fixed={fixed}" if self.fixed else ""
        return f"import qlab; qlab.sweep({function}, {{{grid}}}{fixed_argument})"

    def plot_outcomes(self, outcomes: dict[int, points.Outcome], metric: Any) -> Figure:
        """Plot the result column ``metric``. A point with several rows is plotted as their mean."""
        columns = {index: outcome.columns.get(metric) for index, outcome in outcomes.items()}
        with np.errstate(invalid="ignore"):
            values = [
                np.array(columns.get(index) or np.nan, float).mean()
                for index in range(len(self.labeled_points))
            ]
        prefix = "mean " if any(len(column or ()) > 1 for column in columns.values()) else ""
        return plots.plot_sweep(self.labeled_points, values, f"{prefix}{metric or ''}")

    def format_failures(self, sweep: Sweep) -> list[str]:
        """Describe each distinct failure, with its source line and the points that raised it."""
        points_by_error: dict[str, list[str]] = {}
        for index in sweep.list_failed_indices():
            points_by_error.setdefault(sweep.format_failure(index), []).append(
                ", ".join(f"{name} = {value}" for name, value in self.labeled_points[index].items())
            )
        return [f"{error}, at {'; '.join(labels)}" for error, labels in points_by_error.items()]

    def label_table(self, sweep: Sweep, table: pd.DataFrame) -> pd.DataFrame:
        """Return a sweep's ``table``, with labels for the values that CSV could not distinguish."""
        labels = pd.DataFrame(
            [
                self.labeled_points[index]
                for index, outcome in sweep.copy_outcomes().items()
                for _ in range(outcome.row_count)
            ],
            dtype=object,
        )
        object_names = [
            name
            for name, values in self.grid.items()
            if not all(isinstance(value, str | int | float) for value in values)
        ]
        return table.assign(
            **{name: labels[name].to_numpy() for name in object_names if len(table)}
        )


def _evaluate_grid(call: CallSite) -> LabeledGrid:
    grid = call.evaluate_argument("grid")
    return {name: _axis_syntax.label_values(values) for name, values in grid.items()}
