"""Measures: how a comparison estimates a metric and a paired gain from per-case scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from qlab import stats
from qlab.stats import Estimate

__all__ = ["make_distance_measure", "make_mean_measure", "make_run_accuracy"]


@dataclass(frozen=True)
class Measure:
    """A metric with its interval estimators. Values are fractions until they are displayed.

    Attributes
    ----------
    name : str
        The name of the metric, and of the column that holds it.
    estimate_metric : callable
        Maps one method's (n,) scores to an `Estimate` of the metric.
    gain : callable
        Maps two methods' paired scores to an `Estimate` that is positive if the first is better.
    unit, gain_unit : str
        "%" or "points" to display a fraction multiplied by 100, or "" to display it unchanged.
    digits : int
        The number of decimal places in sentences.
    """

    name: str
    estimate_metric: Callable[[np.ndarray], Estimate]
    gain: Callable[[np.ndarray, np.ndarray], Estimate]
    unit: str = "%"
    gain_unit: str = "points"
    digits: int = 1

    def to_display_unit(self, estimate: Estimate, *, is_gain: bool = False) -> tuple[Estimate, str]:
        """Return a metric or a gain converted to its display unit, and that unit."""
        unit = self.gain_unit if is_gain else self.unit
        return (estimate.percent() if unit else estimate), unit


# Each score is a boolean: whether one case was classified correctly.
ACCURACY = Measure("accuracy", stats.proportion, stats.mcnemar)
# An interval of at most this width has zero width up to rounding error.
DEGENERATE_WIDTH = 1e-9


def make_balanced_accuracy(labels: np.ndarray) -> Measure:
    """Return the mean per-class accuracy for (n,) labels. A constant prediction scores 1/C."""
    estimate_metric, gain = stats.estimate_balanced_proportion, stats.estimate_balanced_difference
    return Measure(
        "balanced accuracy", partial(estimate_metric, labels=labels), partial(gain, labels=labels)
    )


def make_mean_measure(
    name: str, counts: np.ndarray | None = None, *, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> Measure:
    """Create a measure that averages a score for which higher is better.

    Parameters
    ----------
    name : str
        The name of the metric.
    counts : ndarray of shape (n_cases,), optional
        The frequency of each case. By default 1.
    bounds : tuple of float, default=(-inf, inf)
        The range of the true mean, to which intervals are clipped.

    Returns
    -------
    Measure
        Its gain is the mean paired difference.
    """
    average = stats.mean if counts is None else partial(stats.estimate_weighted_mean, counts=counts)
    return Measure(name, *_make_mean_estimators(average, bounds), "", "", 3)


def make_distance_measure(name: str) -> Measure:
    """Create a measure that is the square root of the sum of per-case squared errors.

    Parameters
    ----------
    name : str
        The name of the metric.

    Returns
    -------
    Measure
        Its gain is the relative reduction of that distance.
    """
    return Measure(name, stats.estimate_root_sum, _estimate_relative_gain, "", "%")


def make_run_accuracy(case_count: int, folds: int | None = None) -> Measure:
    """Create a measure that averages the accuracies of repeated runs or folds.

    Identical results do not imply zero sampling error, so a gain with zero variance gets the
    half-width 1 / ``case_count``, or twice that with ``folds``.

    Parameters
    ----------
    case_count : int
        The number of cases on which the runs are scored.
    folds : int, optional
        The number of cross-validation folds. If set, intervals are corrected for shared training
        data, and the metric's interval contains Wilson's for ``case_count`` cases.

    Returns
    -------
    Measure
        A measure named "accuracy".
    """
    if folds is None:
        return Measure("accuracy", *_make_mean_estimators(stats.mean, (0, 1), 1 / case_count))
    estimate_metric, gain = _make_mean_estimators(
        partial(stats.cross_validated, folds=folds), (0, 1), 2 / case_count
    )
    return Measure("accuracy", partial(_widen_to_wilson, estimate_metric, case_count), gain)


def _make_mean_estimators(
    average: Callable[[np.ndarray], Estimate],
    bounds: tuple[float, float],
    fallback_half_width: float = 0,
) -> tuple[Callable[[np.ndarray], Estimate], Callable[[np.ndarray, np.ndarray], Estimate]]:
    """Return a `Measure`'s two estimators. A constant gain gets ``fallback_half_width``."""
    max_difference = bounds[1] - bounds[0]
    return partial(_estimate_mean, average, bounds), partial(
        _estimate_difference, average, max_difference, fallback_half_width
    )


def _estimate_mean(
    average: Callable[[np.ndarray], Estimate], bounds: tuple[float, float], scores: np.ndarray
) -> Estimate:
    return average(scores).clip(*bounds)


def _estimate_difference(
    average: Callable[[np.ndarray], Estimate],
    max_difference: float,
    fallback_half_width: float,
    candidate_scores: np.ndarray,
    baseline_scores: np.ndarray,
) -> Estimate:
    estimate = average(candidate_scores - baseline_scores)
    if fallback_half_width and estimate.high - estimate.low <= DEGENERATE_WIDTH:
        estimate = Estimate(
            estimate.value,
            estimate.value - fallback_half_width,
            estimate.value + fallback_half_width,
        )
    return estimate.clip(-max_difference, max_difference)


def _estimate_relative_gain(candidate_scores: np.ndarray, baseline_scores: np.ndarray) -> Estimate:
    # The relative gain over a zero error is undefined, but it cannot be positive.
    return (
        stats.paired_improvement(candidate_scores, baseline_scores)
        if baseline_scores.any()
        else Estimate(np.nan, -np.inf, 0)
    )


def _widen_to_wilson(
    estimate_metric: Callable[[np.ndarray], Estimate], case_count: int, accuracies: np.ndarray
) -> Estimate:
    estimate = estimate_metric(accuracies)
    wilson = stats.proportion(np.arange(case_count) < round(estimate.value * case_count))
    return Estimate(estimate.value, min(estimate.low, wilson.low), max(estimate.high, wilson.high))
