"""Figures of the quantum SVD. Each takes a result and optional Axes, and returns the Figure."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qlab import style

__all__ = ["plot_basis", "plot_rows"]

MAX_ANNOTATED_POINTS, MAX_LEGEND_GROUPS, MAX_PLOTTED_POINTS = 30, 12, 2000


@style.styled
def plot_rows(
    points: pd.DataFrame, labels: pd.Series | None = None, ax: Axes | None = None
) -> Figure:
    """Draw a scatter plot of rows, coloured by their labels.

    Parameters
    ----------
    points : DataFrame of shape (N, 2)
        The coordinates. At most 2,000 evenly spaced rows are drawn.
    labels : Series of shape (N,), optional
        Floats, or more than 12 distinct numbers, get a colour bar. Otherwise the 12 most frequent
        labels get a legend.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the plot.
    """
    figure, axes = style.canvas(ax, figsize=(7.6, 4.6))
    stride = -(-len(points) // MAX_PLOTTED_POINTS)
    x, y = points.iloc[::stride].to_numpy().T
    point_labels = (
        pd.Series("", range(len(x)))
        if labels is None
        else labels.iloc[::stride].astype(object).fillna("")
    )
    marker_style = {"s": 12 if len(x) > 200 else 28, "linewidths": 0}
    numeric_labels, label_counts = (
        pd.to_numeric(point_labels, errors="coerce"),
        point_labels[point_labels != ""].value_counts(),
    )
    is_continuous = (
        numeric_labels.count() == label_counts.sum() and len(label_counts) > MAX_LEGEND_GROUPS
    )
    is_continuous |= labels is not None and labels.dtype.kind == "f"
    legend_groups = (
        label_counts.index
        if is_continuous
        else sorted(label_counts.index[:MAX_LEGEND_GROUPS], key=str)
    )
    if (is_ungrouped := ~point_labels.isin(legend_groups).to_numpy()).any():
        name = " others" if len(label_counts) > len(legend_groups) else " no label"
        axes.scatter(
            x[is_ungrouped],
            y[is_ungrouped],
            color=style.GRAY,
            alpha=0.5,
            label=name,
            **marker_style,
        )
    if is_continuous:
        figure.colorbar(
            axes.scatter(x, y, c=numeric_labels, **marker_style),
            label=style.escape_label(point_labels.name),
        )
    elif labels is not None:
        for group_index, (name, label) in enumerate(
            zip(legend_groups, style.make_distinct_labels(legend_groups), strict=True)
        ):
            is_in_group = (point_labels == name).to_numpy()
            # Without the space, matplotlib would drop a label that starts with an underscore.
            axes.scatter(
                x[is_in_group],
                y[is_in_group],
                label=f" {label}",
                **marker_style,
                **style.get_series_style(group_index),
            )
        axes.legend(
            title=style.escape_label(point_labels.name), loc="upper left", bbox_to_anchor=(1, 1)
        )
    if len(x) <= MAX_ANNOTATED_POINTS:
        for label, *point in zip(style.make_distinct_labels(points.index, 14), x, y, strict=True):
            axes.annotate(label, point, (3, 3), textcoords="offset points", fontsize=7)
    title = f"{len(x):,} evenly spaced rows of {len(points):,}" if stride > 1 else ""
    axes.set(xlabel=points.columns[0], ylabel=points.columns[1], title=title)
    axes.set_aspect("equal", "datalim")
    return figure


@style.styled
def plot_basis(vectors: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw basis vectors as a heat map.

    Parameters
    ----------
    vectors : DataFrame of shape (M, K)
        One basis vector per column, indexed by the names of the features.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the plot.
    """
    rank = vectors.shape[1]
    figure, axes = style.canvas(ax, figsize=(min(6 + 0.4 * rank, 12), 1.5 + len(vectors) / 6))
    figure.colorbar(axes.imshow(vectors, **style.get_diverging_scale(vectors)), label="amplitude")
    axes.set_yticks(range(len(vectors)), style.make_distinct_labels(vectors.index, 56))
    tick_stride = -(-rank // 12)
    axes.set_xticks(range(0, rank, tick_stride), vectors.columns[::tick_stride])
    axes.set(xlabel="basis vector", ylabel="column")
    return figure
