"""Kozhisseri & Surov 2022: its published figures, its first test, and its plots."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qlab import stats, style
from qlab.evidence.plots import draw_error_bars
from qlab.qsvd import _gradient_solvers
from qlab.qsvd.grid import Stack

__all__ = [
    "PUBLISHED_GAP",
    "PUBLISHED_LENGTH",
    "PUBLISHED_LENGTH_STD",
    "PUBLISHED_PEAK_R2",
    "PUBLISHED_R1",
    "PUBLISHED_R2",
    "SOURCE",
    "estimate_grid_mean",
    "fit_unconstrained_lengths",
    "plot_improvement_curves",
    "plot_improvement_maps",
    "plot_inequality_gap",
    "plot_lengths",
    "plot_r1_by_rank",
    "plot_reconstructions",
]

SOURCE = "Kozhisseri & Surov 2022"
PUBLISHED_R1 = {2: 41, 3: 56, 4: 75}
PUBLISHED_R2, PUBLISHED_GAP, PUBLISHED_PEAK_R2 = 22, 6, 80
PUBLISHED_LENGTH, PUBLISHED_LENGTH_STD = 1.002, 0.016


def fit_unconstrained_lengths(stack: Stack, seed: int = 0) -> np.ndarray:
    """Fit each row's c without the unit-length constraint (test 1, equation 11).

    Parameters
    ----------
    stack : Stack
        G matrices of N rows, with their bases.
    seed : int, default=0
        The seed of the constrained fit, from which this one starts.

    Returns
    -------
    ndarray of shape (G·N,)
        The length ‖c‖ of each row's coefficients.
    """
    problems = zip(stack.bases, stack.profiles, stack.fit("complex", seed).states, strict=True)
    states = [
        _gradient_solvers.minimize_errors(*problem, is_length_free=True)[0] for problem in problems
    ]
    return np.linalg.norm(states, axis=(2, 3)).ravel()


def estimate_grid_mean(grid: pd.DataFrame, column: str) -> stats.Estimate | None:
    """Estimate the mean of a column, with the grid's cells as strata.

    Parameters
    ----------
    grid : DataFrame
        One row per matrix, with the columns K, M, N and ``column``.
    column : str
        A column of fractions, such as R1 or R2. NaN values are dropped.

    Returns
    -------
    Estimate or None
        The mean in per cent, or None if all values are NaN.
    """
    rows = grid.dropna(subset=column)
    cell_indices = rows.groupby(["K", "M", "N"]).ngroup()
    return stats.mean(rows[column], cell_indices).clip(-np.inf, 1).percent() if len(rows) else None


@style.styled
def plot_lengths(values: np.ndarray, ax: Axes | None = None) -> Figure:
    """Draw the paper's Figure 3: the histogram of unconstrained coefficient lengths.

    Parameters
    ----------
    values : ndarray of shape (n,)
        The result of `fit_unconstrained_lengths`.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the plot.
    """
    figure, axes = style.canvas(ax)
    axes.hist(values, bins=50)
    axes.axvline(1, label="unit length", **style.REFERENCE_LINE_STYLE)
    axes.set(xlabel="length ‖c‖ of the coefficient vector", ylabel="number of vectors")
    axes.legend()
    return figure


@style.styled
def plot_inequality_gap(grid: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw the histogram of inequality 4's gap, which is negative where it is reversed.

    Parameters
    ----------
    grid : DataFrame
        One row per matrix, with the columns K and gap.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the plot.
    """
    figure, axes = style.canvas(ax)
    edges = np.histogram_bin_edges(
        100 * grid["gap"], 70, tuple(np.percentile(100 * grid["gap"], [0.5, 99.5]))
    )
    for rank, rank_rows in grid.groupby("K"):
        axes.hist(
            100 * rank_rows["gap"], edges, histtype="step", linewidth=1.5, label=f"K = {rank}"
        )
    axes.axvline(0, **style.REFERENCE_LINE_STYLE)
    axes.set(
        xlabel="gap (% of the cell's mean amplitude distance), central 99 %",
        ylabel="number of matrices",
    )
    axes.legend()
    return figure


@style.styled
def plot_improvement_maps(grid: pd.DataFrame, measure: str = "R1", ax: Any = None) -> Figure:
    """Draw the paper's Figure 4: a heat map of mean R1 or R2 over N and M, for each K.

    Parameters
    ----------
    grid : DataFrame
        One row per matrix, with the columns K, M, N and ``measure``.
    measure : {"R1", "R2"}, default="R1"
        The column to average.
    ax : sequence of Axes, optional
        One Axes for each K. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the plot.
    """
    rank_count = grid["K"].nunique()
    figure, panels = style.canvas(ax, figsize=(2.8 * rank_count + 1, 3.1), ncols=rank_count)
    maps = {
        rank: 100 * rank_rows.pivot_table(measure, "M", "N")
        for rank, rank_rows in grid.groupby("K")
    }
    # A nearly exact baseline can make a loss of any size, which would dominate the colour scale.
    color_scale = style.get_diverging_scale(
        [np.minimum(means.abs(), 100).max(axis=None) for means in maps.values()]
    )
    for axes, (rank, means) in zip(np.ravel(panels), maps.items(), strict=True):
        image = axes.pcolormesh(means.columns, means.index, means, **color_scale)
        losses = means.stack().loc[lambda mean: mean < 0].index
        axes.scatter(*(losses.get_level_values(level) for level in "NM"), c="black", marker="_")
        axes.set(title=f"K = {rank}", xlabel="experiments N", ylabel="features M")
        axes.set(xticks=means.columns, yticks=means.index)
    figure.colorbar(image, ax=np.ravel(panels), label=f"mean {measure} (%); − marks a loss")
    return figure


@style.styled
def plot_r1_by_rank(
    grid: pd.DataFrame, single_start: pd.DataFrame, ax: Axes | None = None
) -> Figure:
    """Draw mean R1 by K: as published, with one start for the real model, and at the optimum.

    Parameters
    ----------
    grid : DataFrame
        One row per matrix, with the columns K, M, N and R1, for both models at their optimum.
    single_start : DataFrame
        The same columns, for the real model from one Nelder–Mead start.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the plot.
    """
    figure, axes = style.canvas(ax)
    labels = "both models at their optimum", "real model from one Nelder–Mead start"
    for index, (table, label) in enumerate(zip((grid, single_start), labels, strict=True)):
        _draw_grid_means(axes, table, "K", "R1", label=label, **style.get_series_style(index))
    axes.plot(
        list(PUBLISHED_R1), list(PUBLISHED_R1.values()), "k*", markersize=11, label="published"
    )
    axes.set(xlabel="basis vectors K", ylabel="mean R1 (%), with 95 % interval")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper left")
    return figure


@style.styled
def plot_improvement_curves(grid: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw the paper's Figure 5: mean R2 against M − K, with one curve for each K.

    Parameters
    ----------
    grid : DataFrame
        One row per matrix, with the columns K, M, N and R2.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the plot.
    """
    figure, axes = style.canvas(ax)
    for index, (rank, rank_rows) in enumerate(
        grid.assign(extra_features=grid["M"] - grid["K"]).groupby("K")
    ):
        _draw_grid_means(
            axes,
            rank_rows,
            "extra_features",
            "R2",
            label=f"K = {rank}",
            **style.get_series_style(index),
        )
    axes.axhline(0, color=style.GRAY, linewidth=0.8)
    axes.set(xlabel="features beyond the rank, M − K", ylabel="mean R2 (%), with 95 % interval")
    axes.legend()
    return figure


@style.styled
def plot_reconstructions(
    source: np.ndarray, fitted: dict[str, np.ndarray], coefficients: np.ndarray, ax: Any = None
) -> Figure:
    """Draw a matrix and three approximations, above the coefficients' phases and the residuals.

    Parameters
    ----------
    source : ndarray of shape (N, M)
        The probability profiles.
    fitted : dict of str to ndarray of shape (N, M)
        Three approximations, by title.
    coefficients : ndarray of shape (N, K)
        The complex model's coefficients.
    ax : array of Axes of shape (2, 4), optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the plot.
    """
    # Fixed margins: solving the layout would take most of a slider's redraw time.
    margins = {"left": 0.06, "right": 0.88, "top": 0.93, "bottom": 0.2}
    margins |= {"hspace": 0.6, "wspace": 0.3}
    figure, panels = style.canvas(ax, figsize=(9.4, 5.2), nrows=2, ncols=4, gridspec_kw=margins)
    row_count, rank = coefficients.shape
    residuals = [approximation - source for approximation in fitted.values()]

    def draw_matrix(
        axes: Axes, values: np.ndarray, title: str, xlabel: str, **color_options: Any
    ) -> Any:
        column_count = values.shape[1]
        axes.set(xlabel=xlabel, xticks=[1, column_count], yticks=[1, row_count])
        axes.set_title(title, y=1)
        return axes.imshow(
            values, extent=(0.5, column_count + 0.5, row_count + 0.5, 0.5), **color_options
        )

    for axes, (name, values) in zip(panels[0], {"source": source, **fitted}.items(), strict=True):
        probability_image = draw_matrix(axes, values, name, "feature", vmin=0, vmax=source.max())
    for axes, values in zip(panels[1, 1:], residuals, strict=True):
        title = f"distance {np.linalg.norm(values):.4f}"
        residual_image = draw_matrix(
            axes, values, title, "feature", **style.get_diverging_scale(residuals)
        )
    cyclic_scale = {"cmap": style.CYCLIC, "vmin": -np.pi, "vmax": np.pi}
    title = f"phases at K = {rank}"
    phase_image = draw_matrix(
        panels[1, 0], np.angle(coefficients), title, "coefficient", **cyclic_scale
    )
    for axes in panels[:, 0]:
        axes.set_ylabel("experiment", labelpad=0)
    for axes, image, label in (
        (panels[0, 3], probability_image, "probability"),
        (panels[1, 3], residual_image, "fit − source (probability)"),
    ):
        figure.colorbar(image, axes.inset_axes((1.08, 0, 0.07, 1)), label=label)
    colorbar_axes = panels[1, 0].inset_axes((0, -0.36, 1, 0.06))
    colorbar = figure.colorbar(
        phase_image, colorbar_axes, orientation="horizontal", label="phase (radians)"
    )
    colorbar.set_ticks([-np.pi, 0, np.pi], labels=["−π", "0", "π"])
    return figure


def _draw_grid_means(
    axes: Axes, grid: pd.DataFrame, x_column: str, measure: str, **line_style: Any
) -> None:
    means = {x: estimate_grid_mean(rows, measure) for x, rows in grid.groupby(x_column)}
    defined_means = {x: mean for x, mean in means.items() if mean}
    draw_error_bars(axes, list(defined_means), defined_means.values(), **line_style)
