"""Section 4 of Gruzdeva et al. 2025: the measurements and plots of Table 6 and Figure 4."""

import math
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats as distributions

from qlab import stats, style
from qlab.studies import cosines
from qlab.wave import WaveClassifier, _waves

__all__ = [
    "PUBLISHED",
    "PUBLISHED_EXPONENT",
    "as_wave_pairs",
    "compute_deviations",
    "compute_loop_densities",
    "fit_exponent",
    "measure_seconds",
    "plot_cosine_methods",
    "plot_scaling",
    "sample_waves",
]

# Table 6: the time in per cent of math.cos, and the largest deviation.
PUBLISHED = {
    "Taylor 6": (239, 0.0001004702957823067),
    "Taylor 4": (106, 0.023977787376392445),
    "Taylor 2": (63, 1.1239099258720886),
    "Table 100": (58, 0.035826794978996435),
    "Table 1,000": (58, 0.0042015594319668725),
    "Table 10,000": (58, 0.0003627159973305094),
    "Linear": (43, 0.21048888756342232),
}
PUBLISHED_EXPONENT = 0.88
FITTED_SIZE_COUNT = 4


def compute_deviations(methods: dict[str, cosines.Cosine]) -> pd.DataFrame:
    """Compute each approximation's largest deviation from the cosine, as in Table 6.

    Parameters
    ----------
    methods : dict of str to callable
        The approximations by name.

    Returns
    -------
    DataFrame
        For each ``method``: ``published_time`` and the ``published`` deviation, or NaN; the
        deviation ``reproduced`` at x = 2π/k for k = 2 … 100, since the paper does not state its
        angles; and the ``worst_case`` from 0 to π, including the points just below a table's steps.
    """
    sparse_grid = [math.tau / k for k in range(2, 101)]
    edges = np.linspace(0, math.pi, 10_001)
    dense_grid = [*edges.tolist(), *(edges[1:] - 1e-12).tolist()]

    def compute_max_deviation(method: str, grid: list[float]) -> float:
        return max(abs(methods[method](x) - math.cos(x)) for x in grid)

    rows = [
        (
            method,
            *PUBLISHED.get(method, (math.nan, math.nan)),
            compute_max_deviation(method, sparse_grid),
            compute_max_deviation(method, dense_grid),
        )
        for method in methods
    ]
    return pd.DataFrame(
        rows, columns=["method", "published_time", "published", "reproduced", "worst_case"]
    )


def fit_exponent(times: pd.DataFrame, algorithm: str, use_largest: bool = True) -> stats.Estimate:
    """Fit time ∝ Mᵉ to an algorithm's four largest or smallest numbers of units M.

    Parameters
    ----------
    times : DataFrame
        The columns ``algorithm``, ``units`` and ``seconds``.
    algorithm : str
        The algorithm whose rows are fitted.
    use_largest : bool, default=True
        Whether to fit the largest numbers of units, or the smallest.

    Returns
    -------
    Estimate
        The exponent e, with its 95 % interval.
    """
    rows = times[times["algorithm"] == algorithm]
    unit_counts = sorted(rows["units"].unique(), reverse=use_largest)[:FITTED_SIZE_COUNT]
    rows = rows[rows["units"].isin(unit_counts)]
    regression = distributions.linregress(np.log(rows["units"]), np.log(rows["seconds"]))
    low, high = distributions.t.interval(stats.CONFIDENCE_LEVEL, len(rows) - 2, 0, 1)
    return stats.Estimate(
        *(float(regression.slope + quantile * regression.stderr) for quantile in (0, low, high))
    )


def sample_waves(unit_count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw random waves with ranges like those of a text.

    Parameters
    ----------
    unit_count : int
        The number of waves M.
    seed : int, default=0
        The seed of the generator.

    Returns
    -------
    amplitudes, distances, wavenumbers : ndarray of shape (M,)
        Uniform on {1, 2, 3}, [1, 10) and [0, 1), respectively.
    """
    rng = np.random.default_rng(seed)
    return (
        rng.integers(1, 4, unit_count) * 1.0,
        rng.uniform(1, 10, unit_count),
        rng.random(unit_count),
    )


def as_wave_pairs(
    amplitudes: np.ndarray, distances: np.ndarray, wavenumbers: np.ndarray
) -> cosines.Waves:
    """Convert waves to the Python floats that the pairwise loops take.

    Parameters
    ----------
    amplitudes, distances, wavenumbers : ndarray of shape (M,)
        A, r and k.

    Returns
    -------
    list of (float, float)
        Each wave's modulus A/r and phase kr.
    """
    modulus, phase = _waves.propagate_waves(amplitudes, distances, wavenumbers, decay=1)
    return list(zip(modulus.tolist(), phase.tolist(), strict=True))


def measure_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """Measure a function's shortest wall-clock time, which has the least noise.

    Parameters
    ----------
    function : callable
        Called without arguments.
    repeat_count : int
        The number of calls.

    Returns
    -------
    float
        The time in seconds.
    """
    timestamps = [time.perf_counter()]
    for _ in range(repeat_count):
        function()
        timestamps.append(time.perf_counter())
    return float(np.diff(timestamps).min())


def compute_loop_densities(
    classifier: WaveClassifier, texts: list[str], cosine: cosines.Cosine
) -> np.ndarray:
    """Compute the densities of equations 4 and 5 by the pairwise loop, with a given cosine.

    Parameters
    ----------
    classifier : WaveClassifier
        Supplies the units, their distances and ``const``.
    texts : list of str
        The texts.
    cosine : callable
        An approximation for angles from 0 to π.

    Returns
    -------
    ndarray of shape (n_texts, n_classes)
        The densities; zero for a text without units.
    """
    packets = classifier.build_space().compute_packets(texts)
    offsets, wavenumbers = (
        packets.units.get_text_offsets(),
        classifier.const / packets.peak_distances,
    )
    waves_by_class = [
        as_wave_pairs(packets.units.counts, distances, wavenumbers)
        for distances in packets.distances.T
    ]
    densities, extended_cosine = (
        np.zeros((len(texts), len(waves_by_class))),
        cosines.extend_by_symmetry(cosine),
    )
    for start, stop in pairwise(offsets):
        text_densities = [
            cosines.compute_pairwise_density(waves[start:stop], extended_cosine)
            for waves in waves_by_class
        ]
        densities[packets.units.text_indices[start]] = text_densities
    return densities


@style.styled
def plot_cosine_methods(table: pd.DataFrame, ax: Any = None) -> Figure:
    """Plot Table 6: the deviations and the times, published and measured.

    Parameters
    ----------
    table : DataFrame
        The result of `compute_deviations`, with the measured times in a column ``percent``.
    ax : sequence of two Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    figure, (deviation_axes, time_axes) = style.canvas(ax, figsize=(8.4, 3.4), ncols=2, sharey=True)
    table = table[::-1]
    for axes, published_column, measured_column in (
        (deviation_axes, "published", "worst_case"),
        (time_axes, "published_time", "percent"),
    ):
        hollow_marker = {"markerfacecolor": "none", "markersize": 8, "linestyle": "none"}
        axes.plot(
            table[published_column],
            table["method"],
            label="published",
            **style.get_series_style(1),
            **hollow_marker,
        )
        axes.plot(
            table[measured_column],
            table["method"],
            linestyle="none",
            label="here",
            **style.get_series_style(0),
        )
    deviation_axes.set(xscale="log", xlabel="largest deviation (here: the worst case)")
    time_axes.axvline(100, **style.REFERENCE_LINE_STYLE)
    time_axes.set(xlabel="time (% of math.cos)", xlim=(0, None))
    time_axes.legend()
    return figure


@style.styled
def plot_scaling(times: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Plot the paper's Figure 4 on logarithmic axes, where an exponent is a slope.

    Parameters
    ----------
    times : DataFrame
        The columns ``algorithm``, ``units`` and ``seconds``.
    ax : Axes, optional
        The Axes to draw on. By default a new figure is created.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    figure, axes = style.canvas(ax, figsize=(7, 4.4))
    for index, (algorithm, rows) in enumerate(times.groupby("algorithm", sort=False)):
        label = f"{algorithm}: exponent {fit_exponent(times, algorithm).value:.2f}"
        axes.loglog(
            rows.groupby("units")["seconds"].min(), label=label, **style.get_series_style(index)
        )
    axes.set(xlabel="units M", ylabel="seconds for one density")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1))
    return figure
