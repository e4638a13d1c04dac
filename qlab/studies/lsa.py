"""Published values and plots for Jančovič's lecture and Deerwester et al. 1990."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qlab import style
from qlab.lsa._model import LSA
from qlab.lsa._ranking import compute_average_precision
from qlab.lsa.baselines import PRECISION, Ranker
from qlab.lsa.datasets import Collection

__all__ = [
    "PUBLISHED_PRECISION",
    "PUBLISHED_SINGULAR_VALUES",
    "SOURCE",
    "TITLE_NAMES",
    "evaluate_ranker",
    "plot_precision_recall",
    "plot_term_pair",
    "plot_topic_plane",
]

SOURCE = "Deerwester et al. 1990"
PUBLISHED_SINGULAR_VALUES = (3.34, 2.54, 2.35, 1.64, 1.50, 1.31, 0.85, 0.56, 0.36)
# Nine-point precision on MED, with raw counts and 100 topics.
PUBLISHED_PRECISION = {"term matching": 0.45, "LSA": 0.51}
TITLE_NAMES = ["c1", "c2", "c3", "c4", "c5", "m1", "m2", "m3", "m4"]
RECALL_LEVELS = np.arange(11) / 10


def evaluate_ranker(ranker: Ranker, collection: Collection) -> pd.DataFrame:
    """Evaluate a ranker on each query of a collection.

    Parameters
    ----------
    ranker : callable
        Maps documents and queries to scores of shape (n_queries, n_documents).
    collection : Collection
        The documents, queries and relevance judgments.

    Returns
    -------
    DataFrame
        One row per query: ``average precision``, and the interpolated precision in the columns
        ``recall 0.0`` to ``recall 1.0``.
    """
    scores_and_judgments = ranker(collection.documents, collection.queries), collection.relevant
    columns = [f"recall {level:.1f}" for level in RECALL_LEVELS]
    table = pd.DataFrame(
        list(map(compute_interpolated_precision, *scores_and_judgments, strict=False)),
        columns=columns,
    )
    table.insert(
        0, PRECISION.name, list(map(compute_average_precision, *scores_and_judgments, strict=False))
    )
    return table.rename_axis("query")


def compute_interpolated_precision(scores: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """Return, for each of `RECALL_LEVELS`, the maximum precision at that recall or higher.

    ``scores`` has shape (N,). Relevant documents are spaced evenly within their group of tied
    scores.
    """
    relevant_scores = np.sort(scores[relevant])[::-1, None]
    hits = np.arange(1, len(relevant_scores) + 1)
    spacing = (np.sum(scores == relevant_scores, axis=1) + 1) / (
        np.sum(relevant_scores == relevant_scores.T, axis=1) + 1
    )
    ranks = (
        np.sum(scores > relevant_scores, axis=1)
        + (hits - np.sum(relevant_scores < relevant_scores.T, axis=1)) * spacing
    )
    required_hits = np.ceil(RECALL_LEVELS * len(hits) - 1e-9).astype(int)
    return np.maximum.accumulate((hits / ranks)[::-1])[::-1][np.maximum(required_hits, 1) - 1]


@style.styled
def plot_term_pair(weights: pd.DataFrame, direction: np.ndarray, ax: Axes | None = None) -> Figure:
    """Plot documents by their weights for two terms, with the terms' shared direction.

    Parameters
    ----------
    weights : DataFrame of shape (n_documents, 2)
        The weights, with the terms as column names.
    direction : ndarray of shape (2,)
        The direction to draw from the origin.
    ax : Axes, optional
        By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, axes = style.canvas(ax, figsize=(4.6, 4.2))
    x_term, y_term = weights.columns
    axes.scatter(weights[x_term], weights[y_term], label="document")
    end = 1.1 * weights.to_numpy().max() * np.asarray(direction) / np.max(direction)
    axes.plot([0, end[0]], [0, end[1]], "--", color=style.COLORS[1], label="shared direction")
    axes.set(
        xlabel=f"weight of “{style.escape_label(x_term)}”",
        ylabel=f"weight of “{style.escape_label(y_term)}”",
    )
    axes.set_aspect("equal")
    axes.legend(loc="upper left")
    return figure


@style.styled
def plot_topic_plane(
    index: LSA, names: list[str], query: np.ndarray, ax: Axes | None = None
) -> Figure:
    """Plot the terms (rows of VS), the documents and a query on the first two topics.

    Parameters
    ----------
    index : LSA
        A model fitted to a small corpus.
    names : list of str
        The documents' labels.
    query : ndarray of shape (n_components,)
        The query's topic coordinates.
    ax : Axes, optional
        By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, axes = style.canvas(ax, figsize=(7.5, 5))
    groups = {
        "term": (index.components_.T * index.singular_values_, index.terms_),
        "document": (index.document_vectors_, names),
    }
    for series_index, (group_name, (vectors, labels)) in enumerate(groups.items()):
        axes.scatter(*vectors[:, :2].T, label=group_name, **style.get_series_style(series_index))
        labels_by_point = pd.DataFrame({"label": labels}).groupby([*vectors[:, :2].round(6).T])[
            "label"
        ]
        for point, label in labels_by_point.agg(", ".join).items():
            alignment = {"xytext": (0, 9), "ha": "center"} if series_index else {"xytext": (5, 0)}
            axes.annotate(
                style.escape_label(label),
                point,
                textcoords="offset points",
                va="center",
                **alignment,
            )
    axes.plot(
        [0, 3 * query[0]], [0, 3 * query[1]], "k--", linewidth=1, label="direction of the query"
    )
    axes.set(xlabel="coordinate on topic 0", ylabel="coordinate on topic 1")
    axes.margins(0.1)
    axes.legend()
    return figure


@style.styled
def plot_precision_recall(results: pd.DataFrame, ax: Any = None) -> Figure:
    """Plot each method's mean interpolated precision against recall.

    Parameters
    ----------
    results : DataFrame
        Rows of `evaluate_ranker`, with the columns ``collection``, ``method`` and ``query``.
    ax : array of Axes, optional
        One Axes per collection. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    collection_count = results["collection"].nunique()
    figure, panels = style.canvas(
        ax, figsize=(max(3.15 * collection_count, 6.4), 3.6), ncols=collection_count, sharey=True
    )
    for axes, (name, rows) in zip(
        np.ravel(panels), results.groupby("collection", sort=False), strict=True
    ):
        curves = rows.filter(like="recall").groupby(rows["method"], sort=False).mean()
        for series_index, (method, curve) in enumerate(curves.iterrows()):
            series_style = style.get_series_style(series_index) | {
                "markersize": 3,
                "linewidth": 1.2,
            }
            axes.plot(RECALL_LEVELS, curve, label=style.escape_label(method), **series_style)
        axes.set(
            title=f"{name}, {rows['query'].nunique()} queries", xlabel="recall", ylim=(0, 1.02)
        )
    np.ravel(panels)[0].set_ylabel("precision")
    axes.legend()
    return figure
