"""Figures of LSA. Each takes a result and optional Axes, and returns the Figure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qlab import style
from qlab.lsa._clustering import Clusters
from qlab.lsa._model import LSA

__all__ = ["plot_document_map", "plot_hits", "plot_spectrum", "plot_topics"]

MAX_COLORED_CLUSTERS = 12


@style.styled
def plot_topics(table: pd.DataFrame, ax: Any = None) -> Figure:
    """Plot the term weights of the first six topics as bar charts.

    Parameters
    ----------
    table : DataFrame
        The result of `LSA.topics`.
    ax : array of Axes, optional
        One Axes per topic, in rows of three. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    topic_count = min(table["topic"].nunique(), 6)
    row_count, column_count = -(-topic_count // 3), min(topic_count, 3)
    figure, panels = style.canvas(
        ax, figsize=(3.1 * column_count, 2.5 * row_count), nrows=row_count, ncols=column_count
    )
    for topic, axes in enumerate(np.ravel(panels)):
        terms = table[table["topic"] == topic]
        colors = np.where(terms["weight"] > 0, *style.COLORS[:2])
        axes.barh(-terms["rank"], terms["weight"], color=colors)
        axes.set_yticks(-terms["rank"], [style.escape_label(term, 18) for term in terms["term"]])
        axes.axvline(0, color=style.GRAY, linewidth=0.8)
        axes.set(title=f"topic {topic}", xlabel="weight", visible=topic < topic_count)
    return figure


@style.styled
def plot_document_map(
    positions: pd.DataFrame, clusters: Clusters, ax: Axes | None = None
) -> Figure:
    """Plot documents in two dimensions, coloured by cluster.

    Parameters
    ----------
    positions : DataFrame
        The result of `views.project_documents`.
    clusters : Clusters
        The result of `LSA.clusters`. Clusters after the twelfth are grey.
    ax : Axes, optional
        By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, axes = style.canvas(ax, figsize=(9.4, 4.6))
    marker_size = 7 if len(positions) > 500 else 30
    for row in clusters.table.head(MAX_COLORED_CLUSTERS).itertuples():
        points = positions[positions["cluster"] == row.cluster]
        names = {"theme": row.name, "leftover": "(leftover)"}
        label = style.escape_label(
            f"{row.cluster}: {names.get(row.kind, f'({row.kind}) {row.name}')}", 48
        )
        series_style = style.get_series_style(row.cluster)
        axes.scatter(
            points["x"], points["y"], marker_size, label=label, linewidths=0, **series_style
        )
    if len(remaining_points := positions[positions["cluster"] >= MAX_COLORED_CLUSTERS]):
        axes.scatter(
            remaining_points["x"],
            remaining_points["y"],
            marker_size,
            "#bbbbbb",
            label="smaller clusters",
            zorder=0,
        )
    axes.set(xlabel="first map direction", ylabel="second map direction")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=(30 / marker_size) ** 0.5)
    return figure


@style.styled
def plot_hits(table: pd.DataFrame, note: str = "", ax: Axes | None = None) -> Figure:
    """Plot the cosines of one query's hits as a bar chart.

    Parameters
    ----------
    table : DataFrame
        The result of `views.make_hit_table` for one query.
    note : str, default=""
        Text above the chart, such as the result of `views.format_search_note`.
    ax : Axes, optional
        By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    margins = {"left": 0.68, "right": 0.98, "top": 0.82, "bottom": 0.13}
    figure, axes = style.canvas(ax, figsize=(9.4, 3.7), gridspec_kw=margins)
    lines = (style.escape_label(line, 125) for line in note.splitlines())
    figure.text(0.01, 0.985, "\n".join(lines), va="top")
    axes.barh(-table["rank"], table["score"])
    axes.set_yticks(
        -table["rank"], [style.escape_label(text, 92) for text in table["text"]], fontsize=8.5
    )
    axes.set(xlabel="cosine with the query", xlim=(min([0, *table["score"]]), 1))
    if table.empty:
        axes.text(0.5, 0.5, "no known word, no hits", ha="center", transform=axes.transAxes)
    return figure


@style.styled
def plot_spectrum(index: LSA, ax: Any = None) -> Figure:
    """Plot the singular values and the cumulative explained energy.

    Parameters
    ----------
    index : LSA
        A fitted model.
    ax : pair of Axes, optional
        By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, (value_axes, energy_axes) = style.canvas(ax, figsize=(9.4, 3.1), ncols=2)
    topics = np.arange(len(index.singular_values_))
    value_axes.plot(topics, index.singular_values_, ".-")
    value_axes.set(xlabel="topic", ylabel="singular value")
    energy_axes.plot(topics + 1, 100 * np.cumsum(index.explained_energy_), ".-")
    energy_axes.set(xlabel="topics kept, k", ylabel="explained energy (%)")
    for axes in (value_axes, energy_axes):
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
