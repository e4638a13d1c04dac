"""The figure of a complete or partial sweep: lines, or a heat map for two long axes."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qlab import style

MAX_LINES = 4
MAX_LOG_TICKS, MAX_CATEGORY_TICKS = 8, 12
# With fixed margins the axes do not move as points are added, and each redraw is faster.
_MARGINS = {"left": 0.14, "right": 0.95, "top": 0.92, "bottom": 0.14}
Points = Sequence[Mapping[str, Any]]


@style.styled
def plot_sweep(
    points: Points, values: Sequence[float], metric: str, best_indices: Sequence[int] = ()
) -> Figure:
    """Plot one value per point, and circle the points at ``best_indices``.

    The parameter with the most distinct values is on the x axis, and each combination of the others
    is a series. NaN leaves a gap, and an infinite value is drawn as the symbol ∞.
    """
    figure, axes = style.canvas(figsize=(7.2, 3.7), gridspec_kw=_MARGINS)
    grid = {
        name: {_format_value(point[name]): point[name] for point in points} for name in points[0]
    }
    varying_names = [name for name in grid if len(grid[name]) > 1] or list(grid)[:1]
    x_name, *series_names = sorted(varying_names, key=lambda name: -len(grid[name]))
    is_numeric = all(map(_is_finite_number, grid[x_name].values()))
    x_values = sorted(grid[x_name].values()) if is_numeric else list(grid[x_name].values())
    columns = {_format_value(value): index for index, value in enumerate(x_values)}
    series_labels = [
        ", ".join(_format_value(point[name]) for name in series_names) for point in points
    ]
    rows = {label: index for index, label in enumerate(dict.fromkeys(series_labels))}
    cells = np.array(
        [
            (rows[label], columns[_format_value(point[x_name])])
            for label, point in zip(series_labels, points, strict=True)
        ]
    )
    matrix = np.full((len(rows), len(columns)), np.nan)
    matrix[*cells.T] = values
    finite = np.where(np.isfinite(matrix), matrix, np.nan)
    series_title = style.escape_label(", ".join(series_names))

    is_heat_map = len(rows) > MAX_LINES
    x = np.array(x_values if is_numeric and not is_heat_map else range(len(x_values)), float)
    if is_heat_map:
        has_both_signs = (finite < 0).any() and (finite > 0).any()
        image = axes.imshow(
            finite, origin="lower", **style.get_diverging_scale(finite) if has_both_signs else {}
        )
        figure.colorbar(image, label=style.escape_label(metric, 50))
        _set_category_ticks(axes.yaxis, rows)
        axes.set_ylabel(series_title)
    else:
        for index, series in enumerate(finite):
            axes.plot(x, series, "-" if is_numeric else " ", **style.get_series_style(index))
        axes.set_ylabel(style.escape_label(metric, 50))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.dataLim.update_from_data_x(x, ignore=True)
        axes.autoscale_view()
        if series_names:
            axes.legend(axes.lines, style.make_distinct_labels(rows), title=series_title)
    if is_heat_map or not is_numeric:
        _set_category_ticks(axes.xaxis, columns)
    else:
        _set_x_scale(axes, x_values)
    for row, column in np.argwhere(np.isinf(matrix)):
        symbol, edge = ("∞", 0.97) if matrix[row, column] > 0 else ("−∞", 0.03)
        y, transform = (row, axes.transData) if is_heat_map else (edge, axes.get_xaxis_transform())
        axes.text(x[column], y, symbol, ha="center", va="center", transform=transform)
    for row, column in cells[list(best_indices)]:
        y = row if is_heat_map else matrix[row, column]
        axes.scatter(x[column], y, 220, "none", edgecolors=style.COLORS[1], linewidths=2)
        axes.set_title("the ring marks the best", loc="right")
    axes.set_xlabel(style.escape_label(x_name))
    return figure


def _set_x_scale(axes: Axes, x_values: list[Any]) -> None:
    """Use a logarithmic scale if most of the sorted ``x_values`` would be near the left edge."""
    if len(x_values) > 2 and 0 < 50 * x_values[0] <= x_values[-1] > 8 * np.median(x_values):
        axes.set_xscale("log")
        ticks = x_values[:: math.ceil(len(x_values) / MAX_LOG_TICKS)]
        axes.set_xticks(ticks, list(map(_format_value, ticks)))
        axes.minorticks_off()
    elif all(isinstance(value, int) for value in x_values):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _set_category_ticks(axis: Axis, labels: Collection[str]) -> None:
    step = math.ceil(len(labels) / MAX_CATEGORY_TICKS)
    axis.set_ticks(range(0, len(labels), step), style.make_distinct_labels([*labels][::step], 14))


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _format_value(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
