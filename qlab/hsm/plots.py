"""Figures of HSM models. Each takes a result and optional Axes, and returns the Figure."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qlab import style
from qlab.evidence._comparison import Comparison
from qlab.evidence.plots import draw_error_bars, intervals
from qlab.hsm._comparison import make_model_table
from qlab.hsm._model import Fit
from qlab.stats import Estimate

__all__ = ["plot_fitted_tables", "plot_models", "plot_power", "plot_residuals"]

MAX_PANELS, MAX_TICK_LABELS = 9, 24


@style.styled
def plot_fitted_tables(
    fit: Fit, baselines: Mapping[str, np.ndarray] | None = None, ax: Any = None
) -> Figure:
    """Plot observed and fitted proportions, for at most the nine worst-fitted tables.

    Parameters
    ----------
    fit : Fit
        The HSM model.
    baselines : mapping of str to ndarray of shape (n_cells,), optional
        The probabilities of other models, by name.
    ax : array-like of Axes, optional
        One Axes for each table. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    tables = fit.tables
    squared_residuals = tables.split_by_table(fit.residuals()["residual"].to_numpy() ** 2)
    worst_orders = sorted(squared_residuals, key=lambda order: -squared_residuals[order].mean())[
        :MAX_PANELS
    ]
    displayed_orders = [order for order in tables.orders if order in worst_orders]
    grid = {"ncols": min(len(displayed_orders), 3), "nrows": -(-len(displayed_orders) // 3)}
    figure_size = (max(3.1 * grid["ncols"], 7), 2.3 * grid["nrows"] + 1)
    figure, panels = style.canvas(ax, figsize=figure_size, **grid)
    observed = tables.split_by_table(tables.counts / tables.totals)
    probabilities_by_model = {
        "classical" if fit.space.is_classical else "HSM": fit.probabilities,
        **(baselines or {}),
    }
    for axes, order in zip(np.ravel(panels), displayed_orders, strict=False):
        positions = np.arange(observed[order].size)
        edges = np.arange(len(positions) + 1) - 0.5
        axes.stairs(observed[order].ravel(), edges, fill=True, color="#d4d4d4", label="observed")
        for index, (name, values) in enumerate(probabilities_by_model.items()):
            series_style = style.get_series_style(index) | {"linestyle": "", "markersize": 4}
            fitted = tables.split_by_table(values)[order].ravel()
            axes.plot(positions, fitted, label=name, **series_style, zorder=3 - index / 10)
        axes.set_title(style.escape_label(" > ".join(order), 34))
        labels = [] if len(positions) > MAX_TICK_LABELS else _format_cell_labels(fit, order)
        rotation = 90 if sum(map(len, labels)) > 32 else 0
        axes.set_xticks(positions[: len(labels)], labels, rotation=rotation, fontsize=7.5)
    for axes in np.ravel(panels)[len(displayed_orders) :]:
        axes.set_axis_off()
    figure.supylabel("proportion", fontsize="medium")
    handles = np.ravel(panels)[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=4)
    return figure


@style.styled
def plot_models(comparison: Comparison, ax: Any = None) -> Figure:
    """Plot each model's BIC, and the first model's held-out gain over it.

    Parameters
    ----------
    comparison : Comparison
        The ``comparison`` of the result of `qlab.analyze_tables`.
    ax : pair of Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure_size = (9.4, 1.2 + 0.35 * len(comparison.methods))
    figure, (bic_axes, gain_axes) = style.canvas(ax, figsize=figure_size, ncols=2, sharey=True)
    bic = make_model_table(comparison)["bic"]
    bic_axes.bar_label(bic_axes.barh(bic.index, bic - bic.min(), 0.6), fmt="{:,.1f}", padding=3)
    bic_axes.set(xlabel="BIC above the lowest (less is better)", xlim=(0, 1.25 * np.ptp(bic) + 1))
    intervals(
        comparison,
        {name.replace("⊗", "×"): (comparison.candidate, name) for name in comparison.methods},
        gain_axes,
    )
    gain_axes.set_xlabel("the first model's gain in held-out\nlog-likelihood, with 95 % interval")
    gain_axes.locator_params("x", nbins=5)
    return figure


def _format_cell_labels(fit: Fit, order: tuple[str, ...]) -> list[str]:
    answers = itertools.product(*(fit.tables.levels[variable] for variable in order))
    return [
        ", ".join(style.escape_label(level, 24 // len(order)) for level in cell) for cell in answers
    ]


@style.styled
def plot_residuals(fit: Fit, ax: Any = None) -> Figure:
    """Plot each cell's Pearson residual against its fitted count.

    Parameters
    ----------
    fit : Fit
        The HSM model.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, axes = style.canvas(ax, figsize=(6.4, 3))
    cells = fit.residuals()
    axes.scatter(cells["fitted"], cells["residual"], s=14, rasterized=len(cells) > 1000)
    for limit in (-2, 2):
        axes.axhline(limit, **style.REFERENCE_LINE_STYLE)
    axes.set(xlabel="fitted count", ylabel="Pearson residual")
    return figure


@style.styled
def plot_power(power: pd.DataFrame, target: float = 0.8, ax: Any = None) -> Figure:
    """Plot power against the number of respondents.

    Parameters
    ----------
    power : DataFrame
        The table "power" of `hsm.estimate_power`.
    target : float, default=0.8
        The power at which a reference line is drawn.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, axes = style.canvas(ax)
    for index, (aim, rows) in enumerate(power.groupby("aim", sort=False)):
        estimates = [Estimate(*row).percent() for row in rows[["power", "low", "high"]].to_numpy()]
        draw_error_bars(
            axes, rows["respondents"], estimates, label=aim, **style.get_series_style(index)
        )
    axes.axhline(100 * target, **style.REFERENCE_LINE_STYLE)
    axes.set(xscale="log", xlabel="respondents", ylabel="studies (%), with 95 % interval")
    sample_sizes = power["respondents"].unique()
    axes.set_xticks(sample_sizes, [f"{sample_size:,}" for sample_size in sample_sizes])
    axes.minorticks_off()
    figure.legend(loc="outside upper center", ncols=2)
    return figure
