"""Gruzdeva et al. 2025: its published accuracies, and reproductions of its tables and plots."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from qlab import style
from qlab._utils.errors import QlabError, check_seed
from qlab.evidence._comparison import Comparison
from qlab.evidence.plots import draw_error_bars, label_cells
from qlab.studies.geometry import InterferenceMap
from qlab.wave._io import Texts
from qlab.wave._languages import NEGATIVE, NEUTRAL, POSITIVE
from qlab.wave.baselines import CLASSICAL, WAVE

__all__ = [
    "PUBLISHED",
    "PUBLISHED_RUSSIAN",
    "SOURCE",
    "as_reviews",
    "balance_classes",
    "make_paper_table",
    "plot_accuracy_by_const",
    "plot_accuracy_by_unit",
    "plot_interference_map",
    "plot_similarities",
]

SOURCE = "Gruzdeva et al. 2025"
# Tables 4 and 5: the accuracy with interference, and without.
PUBLISHED = {
    "word": (65.2, 60.4),
    "trigram": (67.8, 64.2),
    "phrase": (73.2, 65.2),
    "collocation": (80.4, 65.4),
}
# Table 1, by the number of classes.
PUBLISHED_RUSSIAN = {2: 79.3, 3: 76.4}
# The density is infinite at each word, so the colour scale saturates at this quantile.
SATURATION_QUANTILE = 0.97


def as_reviews(source: Texts) -> pd.DataFrame:
    """Convert a user's labelled texts to the format of `wave.load`.

    Parameters
    ----------
    source : Texts
        The result of `wave.read_texts`, with both positive and negative labels.

    Returns
    -------
    DataFrame
        The columns ``text``, ``label`` and ``held_out``. The last is always True, since these texts
        were not used to choose the defaults.
    """
    table = pd.DataFrame({"text": source.texts, "label": source.labels, "held_out": True})
    if not {NEGATIVE, POSITIVE} <= set(source.labels):
        raise QlabError(
            "The reviews need positive and negative labels. Set label_column or stars_column."
        )
    return table[table["label"] != ""]


def balance_classes(reviews: pd.DataFrame, class_count: int = 2, seed: int = 0) -> pd.DataFrame:
    """Subsample reviews to equally many of each class, within each value of ``held_out``.

    Parameters
    ----------
    reviews : DataFrame
        A result of `wave.load`.
    class_count : int, default=2
        With 2, neutral reviews are dropped.
    seed : int, default=0
        The seed of the subsample.

    Returns
    -------
    DataFrame
        The retained rows, in their original order.
    """
    if class_count == 2:
        reviews = reviews[reviews["label"] != NEUTRAL]
    if reviews["label"].value_counts().nunique() == 1:
        return reviews
    shuffled = reviews.sample(frac=1, random_state=check_seed(seed))
    groups = shuffled.groupby(["held_out", "label"])
    min_class_sizes = (
        groups["text"].transform("size").groupby(shuffled["held_out"]).transform("min")
    )
    return shuffled[groups.cumcount() < min_class_sizes].sort_index()


def make_paper_table(predictions: pd.DataFrame, method: str = WAVE) -> pd.DataFrame:
    """Tabulate a method's metrics as in Tables 4 and 5.

    Parameters
    ----------
    predictions : DataFrame
        The columns ``reviews``, ``unit``, ``method``, ``label`` and ``prediction``.
    method : str, default="wave"
        The method to tabulate.

    Returns
    -------
    DataFrame
        A row for each set of ``reviews`` and ``metric``, and a column for each unit.
    """
    tables = {}
    for name, rows in predictions.groupby("reviews", sort=False):
        columns = {}
        for unit, comparison in Comparison.from_groups(rows, "unit").items():
            columns[unit] = {"accuracy (%)": round(100 * comparison.score(method).value, 1)}
            for (label, metric), value in comparison.by_class(method).stack().items():
                columns[unit][f"{metric}, {label}"] = round(value, 2)
        tables[name] = pd.DataFrame(columns)
    return pd.concat(tables, names=["reviews", "metric"]).reset_index()


@style.styled
def plot_interference_map(density_map: InterferenceMap, ax: Any = None) -> Figure:
    """Plot the paper's Figure 1 with and without interference, and the classes' densities.

    Parameters
    ----------
    density_map : InterferenceMap
        The result of `geometry.compute_interference_map`.
    ax : sequence of three Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    margins: dict[str, Any] = {
        "left": 0.02,
        "right": 0.98,
        "bottom": 0.1,
        "top": 0.91,
        "wspace": 0.1,
        "width_ratios": [1, 1, 0.6],
    }
    figure, (*panels, bar_axes) = style.canvas(ax, figsize=(9.4, 3.7), ncols=3, gridspec_kw=margins)
    norm, half_width = (
        PowerNorm(0.5, 0, np.quantile(density_map.density, SATURATION_QUANTILE) or 1),
        density_map.axis[-1],
    )
    maps = {"density with interference": density_map.density, "without": density_map.classical}
    for axes, (title, density) in zip(panels, maps.items(), strict=True):
        axes.imshow(
            density, norm=norm, extent=2 * [-half_width, half_width], origin="lower", aspect="equal"
        )
        axes.plot(density_map.words["x"], density_map.words["y"], "o", color="black")
        axes.plot(0, 0, "+", color="black", markersize=9)
        axes.set(
            xticks=[], yticks=[], xlabel=f"{2 * half_width:.1f} across, in 1/cos; yellow is dense"
        )
        axes.set_title(title, y=1)
    _label_words(panels[1], density_map.words, half_width)

    explanation = density_map.explanation
    for index, (column, label) in enumerate({"density": "with", "classical": "without"}.items()):
        positions = np.arange(len(explanation.classes)) + 0.38 * index - 0.19
        bars = bar_axes.bar(positions, explanation.classes[column], 0.36, label=label)
        bar_axes.bar_label(bars, fmt="{:.3g}", fontsize=8.5, rotation=90, padding=2)
    bar_axes.set_xticks(
        range(len(explanation.classes)), style.make_distinct_labels(explanation.classes.index)
    )
    bar_axes.set(yticks=[], ylim=(0, 1.7 * explanation.classes.iloc[:, :3].max(axis=None) or 1))
    bar_axes.set_title(
        style.escape_label(f"class: {explanation.prediction or explanation.note}", 34), y=1
    )
    bar_axes.legend(title="density, by interference", loc="upper center", ncols=2, columnspacing=1)
    return figure


def _label_words(axes: Axes, words: pd.DataFrame, half_width: float) -> None:
    """Label the words in two columns at the map's sides, so that no labels overlap."""
    box = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 1}
    sorted_words = words.sort_values("x")
    for side, column_words in (
        (-1, sorted_words[: len(words) // 2]),
        (1, sorted_words[len(words) // 2 :]),
    ):
        label_ys = np.linspace(-half_width, half_width, len(column_words) + 2)[1:-1]
        for (word, position), label_y in zip(
            column_words.sort_values("y").iterrows(), label_ys, strict=True
        ):
            label_x = side * 0.97 * half_width
            axes.plot(
                [position["x"], 0.85 * label_x],
                [position["y"], label_y],
                color="white",
                linewidth=0.7,
            )
            alignment = "left" if side < 0 else "right"
            axes.text(
                label_x, label_y, style.escape_label(word, 16), ha=alignment, va="center", bbox=box
            )


@style.styled
def plot_similarities(cosines: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Plot the paper's Figure 3 as a heat map of cosines.

    Parameters
    ----------
    cosines : DataFrame
        The result of `geometry.compute_similarities`.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    figure, axes = style.canvas(ax, figsize=(4.6, 3.4))
    axes.imshow(cosines, cmap="Blues", vmin=0)
    label_cells(axes, cosines, ".2f", is_dark=cosines.to_numpy() > 0.6)
    axes.set_title("cosines between possible anchors")
    return figure


@style.styled
def plot_accuracy_by_unit(predictions: pd.DataFrame, ax: Any = None) -> Figure:
    """Plot Tables 4 and 5: the accuracy by unit, beside the published one.

    Parameters
    ----------
    predictions : DataFrame
        The columns ``reviews``, ``unit``, ``method``, ``label`` and ``prediction``.
    ax : sequence of Axes, optional
        One for each set of reviews. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    set_count = predictions["reviews"].nunique()
    figure, panels = style.canvas(
        ax, figsize=(3.6 * set_count + 2, 3.5), ncols=set_count, sharey=True
    )
    review_sets = predictions.groupby("reviews", sort=False)
    for axes, (name, rows) in zip(np.ravel(panels), review_sets, strict=True):
        comparisons = Comparison.from_groups(rows, "unit")
        positions = np.arange(len(comparisons))
        for index, method in enumerate(rows["method"].unique()):
            accuracies = [comparison.score(method).percent() for comparison in comparisons.values()]
            series_style = style.get_series_style(index) | {"linestyle": "none", "label": method}
            draw_error_bars(axes, positions + 0.15 * (index - 1), accuracies, **series_style)
        for index, method in enumerate((WAVE, CLASSICAL)):
            published = [PUBLISHED.get(unit, (np.nan, np.nan))[index] for unit in comparisons]
            series_style = style.get_series_style(index) | {
                "markerfacecolor": "white",
                "label": f"paper: {method}",
            }
            axes.plot(positions, published, ":", linewidth=1, **series_style)
        axes.set(title=style.escape_label(name), xticks=positions, xticklabels=list(comparisons))
    np.ravel(panels)[0].set_ylabel("accuracy (%)")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


@style.styled
def plot_accuracy_by_const(table: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Plot the accuracy against const, with and without interference.

    Parameters
    ----------
    table : DataFrame
        The columns ``reviews`` and ``const``, and the accuracies "wave" and "no interference".
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    figure, axes = style.canvas(ax)
    for index, (name, rows) in enumerate(table.groupby("reviews", sort=False)):
        series_style = style.get_series_style(index)
        axes.plot(rows["const"], rows[WAVE], label=style.escape_label(name), **series_style)
        axes.plot(rows["const"], rows[CLASSICAL], "--", color=series_style["color"], linewidth=1)
    axes.set(xlabel="const", ylabel="accuracy (%)", title="dashed: without interference")
    axes.legend()
    return figure
