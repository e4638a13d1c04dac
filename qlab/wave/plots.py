"""Figures of the wave model. Each takes a result and optional Axes, and returns the Figure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qlab import style
from qlab.evidence.plots import draw_error_bars
from qlab.stats import Estimate
from qlab.wave._model import Explanation

__all__ = ["plot_phasors", "plot_shares"]

MAX_CLASSES, MAX_UNITS = 7, 12


@style.styled
def plot_phasors(explanation: Explanation, ax: Any = None) -> Figure:
    """Plot a text's waves: their amplitudes by unit, and their sum at each class.

    Parameters
    ----------
    explanation : Explanation
        The result of `WaveClassifier.explain`.
    ax : sequence of two Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    margins = {"left": 0.29, "right": 0.98, "bottom": 0.15, "top": 0.9, "wspace": 0.25}
    figure, (amplitude_axes, sum_axes) = style.canvas(
        ax, figsize=(9, 3.5), ncols=2, gridspec_kw=margins
    )
    weights = explanation.classes["weight"].nlargest(MAX_CLASSES).dropna()
    by_class = dict(iter(explanation.units.groupby("class")))
    max_amplitudes = explanation.units.groupby("unit", sort=False)["amplitude"].max()
    displayed_units = max_amplitudes.index[
        max_amplitudes.rank(method="first", ascending=False) <= MAX_UNITS
    ]
    for index, name in enumerate(name for name in explanation.classes.index if name in weights):
        waves, series_style = by_class[name].set_index("unit"), style.get_series_style(index)
        amplitude_axes.plot(
            waves.loc[displayed_units, "amplitude"],
            -np.arange(len(displayed_units)),
            linestyle="none",
            **series_style,
        )
        partial_sums = np.cumsum([0, *(waves["amplitude"] * np.exp(-1j * waves["phase"]))])
        sum_axes.plot(
            partial_sums.real,
            partial_sums.imag,
            label=f" {style.escape_label(name, 18)}: {weights[name]:.3f}",
            **series_style,
        )
    amplitude_axes.set_yticks(
        -np.arange(len(displayed_units)), [style.escape_label(unit, 32) for unit in displayed_units]
    )
    amplitude_axes.set(
        xlabel="amplitude", title=style.escape_label(explanation.prediction or explanation.note)
    )
    amplitude_axes.locator_params(axis="x", nbins=4)
    sum_axes.set(xlabel="real part", ylabel="imaginary part", title="the waves, head to tail")
    if len(weights):
        sum_axes.set_aspect("equal", "datalim")
        sum_axes.legend(title="weight")
    return figure


@style.styled
def plot_shares(shares: pd.DataFrame, ax: Any = None) -> Figure:
    """Plot the classes' proportions with their intervals.

    Parameters
    ----------
    shares : DataFrame
        The result of `WaveClassifier.shares`.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    figure, axes = style.canvas(ax, figsize=(6.4, 1 + 0.3 * len(shares)))
    estimates = [Estimate(*row).percent() for row in shares[["share", "low", "high"]].to_numpy()]
    draw_error_bars(
        axes,
        range(len(shares)),
        estimates,
        horizontal=True,
        linestyle="",
        **style.get_series_style(0),
    )
    axes.set_yticks(range(len(shares)), [style.escape_label(name, 40) for name in shares["class"]])
    axes.set(xlabel="share of the texts (%)", xlim=(0, None), ylim=(len(shares) - 0.5, -0.5))
    return figure
