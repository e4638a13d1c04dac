"""Busemeyer & Wang's chapter and polls: its example, the published figures, and their plots."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from qlab import style
from qlab.hsm import _projectors, _space, baselines
from qlab.hsm._design import build_design
from qlab.hsm._model import Fit
from qlab.hsm._tables import ALPHA, Tables
from qlab.style import REFERENCE_LINE_STYLE

__all__ = [
    "CHAPTER_SPACE",
    "COMPATIBLE",
    "DIMENSION",
    "PUBLISHED_CHSH",
    "PUBLISHED_EXCESS",
    "PUBLISHED_QQ",
    "SEVEN_TABLES",
    "SOURCE",
    "compute_order_shifts",
    "compute_rotation_probabilities",
    "make_recovery_table",
    "plot_polls",
    "plot_quantiles",
    "plot_recovery",
    "plot_rotation",
    "plot_surveys",
    "simulate_classical_tables",
]

SOURCE = "Wang & Busemeyer 2013"
# Each poll's χ² for the QQ equality.
PUBLISHED_QQ = {
    "Clinton–Gore": 0.0119,
    "Gingrich–Dole": 0.0081,
    "White–Black": 0.5515,
    "Rose–Jackson": 28.57,
    "Laboratory, racial hostility": 1.4845,
    "Laboratory, affirmative action": 0.6963,
}
# Delft's CHSH sum, and the Snow Queen's excess over the Contextuality-by-Default bound.
PUBLISHED_CHSH = {"Bell test, Delft": 2.42}
PUBLISHED_EXCESS = {"Snow Queen, correct choices": 0.452, "Snow Queen, all choices": 0.279}
# The chapter's variables. Its Figure 1 is not in our copy, so the seven tables are assumed.
LEVELS = {
    name: tuple("12345"[:level_count])
    for name, level_count in zip("ABCD", (3, 2, 4, 5), strict=True)
}
COMPATIBLE, DIMENSION = [("A", "D"), ("B", "C")], 15
SEVEN_TABLES = ("AB", "AC", "AD", "BC", "BD", "CD", "ABC")
FOURTEEN_TABLES = (*SEVEN_TABLES, "BA", "CA", "DB", "DC", "BCD", "ADB", "CAD")
CHAPTER_SPACE = _space.build_space(LEVELS, _space.build_pattern(LEVELS, COMPATIBLE, None))


def compute_rotation_probabilities(state_angle: float) -> pd.DataFrame:
    """Compute the probabilities of two binary questions as B's axes rotate from A's in a plane.

    Parameters
    ----------
    state_angle : float
        The angle of the state from A's yes-axis, in degrees.

    Returns
    -------
    DataFrame
        For each ``rotation`` from 0 to 90 degrees, the probability of two yeses (``yes_ab``,
        ``yes_ba``) and of agreement (``agree_ab``, ``agree_ba``) in each order.
    """
    levels = dict.fromkeys("AB", ("yes", "no"))
    space = _space.build_space(levels, _space.build_pattern(levels, [], None))
    design, rows = build_design(space, [("A", "B"), ("B", "A")]), []
    state = np.exp(1j * np.radians(state_angle))
    for degrees in range(91):
        yes_axis = np.exp(1j * np.radians(degrees))
        point = np.array([state, yes_axis, 1j * yes_axis]).view(float).astype(complex)
        first, second = _projectors.compute_probabilities(design, point).reshape(2, 2, 2)
        rows.append((degrees, first[0, 0], second[0, 0], first.trace(), second.trace()))
    return pd.DataFrame(rows, columns=["rotation", "yes_ab", "yes_ba", "agree_ab", "agree_ba"])


def simulate_classical_tables(template: Tables, seed: int) -> Tables:
    """Sample tables from one random joint distribution.

    Parameters
    ----------
    template : Tables
        Tables whose levels, orders and totals are copied.
    seed : int
        The seed of the distribution and the sample.

    Returns
    -------
    Tables
        The sampled tables.
    """
    rng, margins = np.random.default_rng([seed, 2]), baselines.build_marginal_map(template)
    return template.sample_counts(margins @ rng.dirichlet(np.ones(margins.shape[1])), rng)


def make_recovery_table(
    fit: Fit, true_point: np.ndarray, unobserved_orders: Iterable[str]
) -> pd.DataFrame:
    """Tabulate fitted against true probabilities, for observed and unobserved orders.

    Parameters
    ----------
    fit : Fit
        A model fitted to simulated tables.
    true_point : ndarray
        The true parameters, from `qlab.hsm.datasets.simulate_tables`.
    unobserved_orders : iterable of str
        Further orders, with one character for each variable.

    Returns
    -------
    DataFrame
        Each cell's ``order``, fitted ``probability`` and ``true`` probability. ``kind`` says
        whether it was observed and, if not, whether it is identified.
    """
    frames = []
    for order in [*fit.tables.orders, *map(tuple, unobserved_orders)]:
        cells = fit.predict(order)
        status = np.where(cells["identified"], "unseen, identified", "unseen, not identified")
        columns = {"order": ">".join(order), "probability": cells["probability"]}
        columns["true"] = _projectors.compute_probabilities(
            build_design(fit.space, [order]), true_point
        )
        columns["kind"] = "observed" if order in fit.tables.orders else status
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def compute_order_shifts(tables: Tables) -> np.ndarray:
    """Compute the effect of the order of two binary questions on the agreeing answers.

    Parameters
    ----------
    tables : Tables
        Two questions in both orders.

    Returns
    -------
    ndarray of shape (2,)
        The first order's percentages of "no, no" and "yes, yes", minus the second's.
    """
    first, second = tables.compute_margins(tables.variables).values()
    return 100 * np.diagonal(first / first.sum() - second / second.sum())


@style.styled
def plot_rotation(table: pd.DataFrame, degrees: int, state_angle: float, ax: Any = None) -> Figure:
    """Plot the projections for two yeses, and their probability against the rotation.

    Parameters
    ----------
    table : DataFrame
        The result of `compute_rotation_probabilities`.
    degrees : int
        The rotation of B from A that is drawn, from 0 to 90.
    state_angle : float
        The angle of the state from A's yes-axis, in degrees.
    ax : pair of Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    margins = {"left": 0.01, "right": 0.98, "bottom": 0.14, "top": 0.92, "width_ratios": [1, 1.4]}
    figure, (plane_axes, curve_axes) = style.canvas(
        ax, figsize=(8.4, 3.6), ncols=2, gridspec_kw=margins
    )
    state, a, b = np.exp(1j * np.radians([state_angle, 0, degrees]))
    for end, name, alignment in ((a, "A yes", "top"), (b, "B yes", "bottom")):
        plane_axes.plot([0, 1.05 * end.real], [0, 1.05 * end.imag], color=style.GRAY, linewidth=1)
        plane_axes.text(1.06 * end.real, 1.06 * end.imag, name, va=alignment)
    plane_axes.annotate("", (state.real, state.imag), (0, 0), arrowprops={"arrowstyle": "->"})
    plane_axes.text(state.real - 0.07, state.imag + 0.03, "ψ")
    for index, (rays, name) in enumerate((((a, b), "ab"), ((b, a), "ba"))):
        steps = itertools.accumulate(
            rays, lambda vector, ray: (vector / ray).real * ray, initial=state
        )
        path, series_style = np.array(list(steps)), style.get_series_style(index)
        plane_axes.plot(path.real, path.imag, **series_style, markevery=[2], linestyle="--")
        label = " then ".join(name.upper())
        marker_style = {"markevery": [degrees], "markersize": 7}
        curve_axes.plot(
            "rotation", f"yes_{name}", data=table, label=label, **series_style, **marker_style
        )
    curve_axes.plot(
        "rotation",
        "agree_ab",
        data=table,
        label="agreement, in either order",
        **REFERENCE_LINE_STYLE,
    )
    plane_axes.set(
        xlim=(-0.15, 1.3), ylim=(-0.15, 1.2), aspect="equal", title="The paths to two yeses"
    )
    plane_axes.set_axis_off()
    curve_axes.set(xlabel="rotation of B from A (degrees)", ylabel="probability", ylim=(0, 1.02))
    curve_axes.set_title("Two yeses, by order")
    curve_axes.legend()
    return figure


@style.styled
def plot_recovery(cells: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Plot fitted against true probabilities.

    Parameters
    ----------
    cells : DataFrame
        The result of `make_recovery_table`.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, axes = style.canvas(ax, figsize=(5.4, 4.2))
    for index, (status, rows) in enumerate(cells.groupby("kind")):
        axes.scatter(
            "true", "probability", data=rows, s=16, label=status, **style.get_series_style(index)
        )
    axes.axline((0, 0), slope=1, **REFERENCE_LINE_STYLE)
    axes.set(xlabel="true probability", ylabel="fitted probability")
    axes.legend()
    return figure


@style.styled
def plot_polls(table: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Plot each model's G² for each poll.

    Parameters
    ----------
    table : DataFrame
        One row for each ``poll`` and ``method``, with ``g2`` and ``df``.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, axes = style.canvas(ax, figsize=(8.6, 4.4))
    names, models = table["poll"].unique(), table.groupby(["method", "df"], sort=False)
    tick_positions = -np.arange(len(names))
    for index, ((method, df), rows) in enumerate(models):
        plot_style = style.get_series_style(index) | {
            "label": f"{style.escape_label(method)} ({df} df)"
        }
        heights = -pd.Index(names).get_indexer(rows["poll"]) + 0.3 - 0.6 * index / len(models)
        axes.scatter(rows["g2"], heights, **plot_style)
    for tick_position in tick_positions[::2]:
        axes.axhspan(tick_position - 0.5, tick_position + 0.5, color="#f0f0f0", zorder=0)
    for df, dashes in ((1, "--"), (2, "-."), (3, ":")):
        plot_style = REFERENCE_LINE_STYLE | {"linestyle": dashes, "label": f"5 % limit for {df} df"}
        axes.axvline(special.chdtri(df, ALPHA), **plot_style)
    axes.set_xscale("symlog", linthresh=1)
    axes.set_xticks([0, 1, 10, 100], ["0", "1", "10", "100"])
    axes.set_yticks(tick_positions, names)
    axes.set(xlabel="G² (linear to 1, then logarithmic)", xlim=(-0.1, None))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@style.styled
def plot_surveys(shifts: np.ndarray, table: pd.DataFrame, ax: Any = None) -> Figure:
    """Plot the surveys' order effects, and the G² quantiles of each method with 1 df.

    Parameters
    ----------
    shifts : ndarray of shape (n_surveys, 2)
        The result of `compute_order_shifts` for each survey.
    table : DataFrame
        One row for each survey and ``method``, with ``g2`` and ``df``.
    ax : pair of Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, (shift_axes, quantile_axes) = style.canvas(ax, figsize=(8.8, 3.8), ncols=2)
    shift_axes.scatter(shifts[:, 1], shifts[:, 0], s=16)
    shift_axes.axline((0, 0), slope=-1, label="QQ equality", **REFERENCE_LINE_STYLE)
    shift_axes.set(xlabel="order effect on yes, yes (points)", ylabel="order effect on no, no")
    shift_axes.legend()
    plot_quantiles(table[table["df"] == 1].groupby("method", sort=False)["g2"], 1, quantile_axes)
    return figure


@style.styled
def plot_quantiles(
    samples: Iterable[tuple[str, pd.Series]], df: int, ax: Axes | None = None
) -> Figure:
    """Plot samples of G² against the quantiles of χ².

    Parameters
    ----------
    samples : iterable of (str, Series)
        The label and the values of each sample.
    df : int
        The degrees of freedom of χ².
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure.
    """
    figure, axes = style.canvas(ax, figsize=(5.4, 3.8))
    for index, (label, values) in enumerate(samples):
        expected = special.chdtri(df, 1 - (np.arange(len(values)) + 0.5) / len(values))
        axes.scatter(expected, np.sort(values), s=14, label=label, **style.get_series_style(index))
    axes.axline((df, df), slope=1, label="a model that is true", **REFERENCE_LINE_STYLE)
    axes.set(xlabel=f"quantile of χ² on {df} df", ylabel="G²")
    axes.legend()
    return figure
