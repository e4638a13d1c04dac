"""Plots of estimates and confusion matrices."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from qlab import style
from qlab.evidence._comparison import Comparison
from qlab.stats import Estimate

__all__ = ["draw_error_bars", "intervals", "label_cells", "plot_confusion"]

MAX_TICK_LABELS, MAX_ANNOTATED_ROWS = 30, 12


@style.styled
def intervals(
    results: Comparison | Mapping[Any, Comparison],
    gains: Mapping[str, tuple[str, str]] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot each method's metric, or selected gains, with 95 % intervals.

    Parameters
    ----------
    results : Comparison or mapping of object to Comparison
        Each comparison of a mapping gets its own colour and legend entry.
    gains : mapping of str to tuple of str, optional
        Maps a row label to a (method, baseline) pair, whose gain is plotted instead of the metrics.
    ax : Axes, optional
        By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    comparisons = {"": results} if isinstance(results, Comparison) else results
    rows = list(
        gains or dict.fromkeys(name for result in comparisons.values() for name in result.methods)
    )
    figure_size = (7.6, 1.2 + len(rows) * (0.22 + 0.12 * len(comparisons)))
    figure, axes = style.canvas(ax, figsize=figure_size)
    for series_index, (name, result) in enumerate(comparisons.items()):
        plotted_rows = [row for row in rows if gains or row in result.methods]
        estimates = (
            result.gain(*gains[row][::-1]) if gains else result.score(row) for row in plotted_rows
        )
        displayed = [
            result.measure.to_display_unit(estimate, is_gain=bool(gains)) for estimate in estimates
        ]
        offset = 0.7 * (series_index - (len(comparisons) - 1) / 2) / len(comparisons)
        series_style = style.get_series_style(series_index) | {
            "linestyle": "",
            "label": style.escape_label(name),
        }
        y_positions = [rows.index(row) + offset for row in plotted_rows]
        draw_error_bars(
            axes,
            y_positions,
            (estimate for estimate, _ in displayed),
            horizontal=True,
            **series_style,
        )
    unit = f" ({displayed[0][1]})" if displayed[0][1] else ""
    axes.set_xlabel(f"{'gain in ' * bool(gains)}{result.metric}{unit}, with 95 % interval")
    axes.set_yticks(range(len(rows)), [style.escape_label(row, 60) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x", color="#e6e6e6")
    if gains:
        axes.axvline(0, **style.REFERENCE_LINE_STYLE)
    if len(comparisons) > 1:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return figure


def draw_error_bars(
    axes: Axes, positions: ArrayLike, estimates: Iterable[Estimate], **line_style: Any
) -> None:
    """Draw estimates as a line with error bars.

    Parameters
    ----------
    axes : Axes
        The Axes to draw on.
    positions : array-like of shape (n_estimates,)
        The x coordinates, or the y coordinates with ``horizontal=True``.
    estimates : iterable of Estimate
        The values and their intervals. An infinite or NaN bound gets no bar.
    **line_style
        ``horizontal=True`` draws horizontal bars. Other options are passed to `Axes.errorbar`.
    """
    value, low, high = np.array(
        [(estimate.value, estimate.low, estimate.high) for estimate in estimates]
    ).T
    error_lengths = np.nan_to_num(np.abs([value - low, high - value]), posinf=0)
    if line_style.pop("horizontal", False):
        axes.errorbar(value, positions, xerr=error_lengths, capsize=3, **line_style)
    else:
        axes.errorbar(positions, value, yerr=error_lengths, capsize=3, **line_style)


@style.styled
def plot_confusion(counts: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Plot a confusion matrix, coloured by the percentage of each row.

    Parameters
    ----------
    counts : DataFrame
        The result of `Comparison.confusion`.
    ax : Axes, optional
        By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    side_length = min(2.6 + 0.35 * len(counts), 7)
    figure, axes = style.canvas(ax, figsize=(side_length + 1.8, side_length))
    percentages = 100 * counts.to_numpy() / counts.to_numpy().sum(axis=1, keepdims=True)
    image = axes.imshow(percentages, vmin=0, vmax=100, cmap="Blues")
    figure.colorbar(image, ax=axes, label="share of the label's cases (%)")
    label_cells(axes, counts, ",", is_dark=percentages > 55)
    axes.set(xlabel="prediction", ylabel="label")
    return figure


def label_cells(axes: Axes, table: pd.DataFrame, format_spec: str, is_dark: np.ndarray) -> None:
    """Annotate a table's heatmap with tick labels (up to 30 rows) and values (up to 12 rows).

    Parameters
    ----------
    axes : Axes
        The Axes that show the heatmap.
    table : DataFrame
        The values, with their row and column names.
    format_spec : str
        The format of the values, such as ".2f".
    is_dark : ndarray of bool
        The cells that get white text. It has the shape of ``table``.
    """
    if len(table) <= MAX_TICK_LABELS:
        column_labels, row_labels = (
            style.make_distinct_labels(labels, 20) for labels in table.axes[::-1]
        )
        rotation: dict[str, Any] = {"rotation": 45, "ha": "right"}
        axes.set_xticks(
            range(len(column_labels)),
            column_labels,
            **rotation if len("".join(column_labels)) > 30 else {},
        )
        axes.set_yticks(range(len(row_labels)), row_labels)
    for (row, column), value in np.ndenumerate(table) if len(table) <= MAX_ANNOTATED_ROWS else ():
        color = "white" if is_dark[row, column] else "black"
        axes.text(column, row, format(value, format_spec), color=color, ha="center", va="center")
