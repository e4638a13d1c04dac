"""95 % confidence intervals and paired tests. Missing values raise an error."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
lazy from scipy.stats import bootstrap as resample

from qlab._utils.errors import QlabError

__all__ = [
    "Estimate",
    "bootstrap",
    "cross_validated",
    "estimate_balanced_difference",
    "estimate_balanced_proportion",
    "estimate_root_sum",
    "estimate_weighted_mean",
    "mcnemar",
    "mean",
    "paired_difference",
    "paired_improvement",
    "proportion",
]

CONFIDENCE_LEVEL = 0.95
_UPPER_QUANTILE = (1 + CONFIDENCE_LEVEL) / 2
_RESAMPLE_COUNT = 2000


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its 95 % confidence interval.

    Attributes
    ----------
    value : float
        The point estimate.
    low, high : float
        The limits of the interval. They are infinite if the sample is too small to bound it.
    p : float, default=nan
        For a comparison, the two-sided p-value of no effect.
    """

    value: float
    low: float
    high: float
    # Excluded from equality, because the default NaN does not equal itself.
    p: float = field(default=np.nan, compare=False)

    @classmethod
    def from_exact_value(cls, value: float) -> Estimate:
        """Create an estimate that has no sampling error.

        Parameters
        ----------
        value : float
            The exact value.

        Returns
        -------
        Estimate
            Both limits equal ``value``.
        """
        return cls(float(value), float(value), float(value))

    def percent(self) -> Estimate:
        """Convert a fraction to per cent.

        Returns
        -------
        Estimate
            A copy with the value and the limits multiplied by 100.
        """
        return replace(self, value=100 * self.value, low=100 * self.low, high=100 * self.high)

    def clip(self, min_value: float, max_value: float) -> Estimate:
        """Clip the interval to the range of possible values.

        Parameters
        ----------
        min_value, max_value : float
            The limits of that range.

        Returns
        -------
        Estimate
            The clipped estimate. An infinite or NaN interval is left unchanged.
        """
        if not np.isfinite(self.high - self.low):
            return self
        return replace(self, low=max(self.low, min_value), high=min(self.high, max_value))

    def describe(self, digits: int = 1, unit: str = "") -> str:
        """Format the estimate for use in a sentence.

        Parameters
        ----------
        digits : int, default=1
            The number of decimal places.
        unit : str, default=""
            The unit that follows the value.

        Returns
        -------
        str
            Text such as "23.4 % (95 % interval 23.2 to 23.6)".
        """
        text = f"{self.value:.{digits}f} {unit}".strip()
        if np.isfinite(self.low) and self.low != self.high:
            text += f" (95 % interval {self.low:.{digits}f} to {self.high:.{digits}f})"
        return text.replace("-", "−")


def mean(values: ArrayLike, strata: ArrayLike | None = None) -> Estimate:
    """Estimate a mean, with Student's interval.

    Parameters
    ----------
    values : array-like of shape (n,)
        The sample.
    strata : array-like of shape (n,), optional
        The labels of a design's fixed cells. Differences between cells then do not count as
        sampling error: the variance is Σₕ nₕsₕ²/n². If a cell has fewer than two values, the
        wider, unstratified interval is used.

    Returns
    -------
    Estimate
        The mean, with the p-value of a mean of zero.
    """
    (sample,) = _validate_samples(values)
    labels = np.zeros(len(sample)) if strata is None else np.asarray(strata)
    _, stratum_indices, stratum_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sample_mean = float(sample.mean())
    if len(sample) < 2:
        return Estimate(sample_mean, -np.inf, np.inf)
    if stratum_sizes.min() < 2:
        return mean(sample)
    deviations = sample - (np.bincount(stratum_indices, sample) / stratum_sizes)[stratum_indices]
    standard_error = np.sqrt(
        np.sum(deviations**2 * (stratum_sizes / (stratum_sizes - 1))[stratum_indices])
    ) / len(sample)
    degrees_of_freedom = len(sample) - len(stratum_sizes)
    half_width = float(special.stdtrit(degrees_of_freedom, _UPPER_QUANTILE) * standard_error)
    p = (
        2 * special.stdtr(degrees_of_freedom, -abs(sample_mean) / standard_error)
        if standard_error
        else float(sample_mean == 0)
    )
    return Estimate(sample_mean, sample_mean - half_width, sample_mean + half_width, float(p))


def estimate_weighted_mean(values: ArrayLike, counts: ArrayLike) -> Estimate:
    """Estimate a mean from values with frequencies, with the normal interval.

    Parameters
    ----------
    values : array-like of shape (n,)
        The values.
    counts : array-like of shape (n,)
        The number of occurrences of each value.

    Returns
    -------
    Estimate
        The weighted mean, with the p-value of a mean of zero.
    """
    sample, weights = _validate_samples(values, counts)
    sample_mean = float(np.average(sample, weights=weights))
    standard_error = (
        float(np.average((sample - sample_mean) ** 2, weights=weights) / weights.sum()) ** 0.5
    )
    half_width = float(special.ndtri(_UPPER_QUANTILE)) * standard_error
    p = (
        2 * special.ndtr(-abs(sample_mean) / standard_error)
        if standard_error
        else float(sample_mean == 0)
    )
    return Estimate(sample_mean, sample_mean - half_width, sample_mean + half_width, float(p))


def estimate_root_sum(squared_errors: ArrayLike) -> Estimate:
    """Estimate the distance √Σ ``squared_errors``.

    Parameters
    ----------
    squared_errors : array-like of shape (n,)
        Each row's squared error.

    Returns
    -------
    Estimate
        The distance, with the transformed interval of the mean squared error.
    """
    (sample,) = _validate_samples(squared_errors)
    estimate = mean(sample)
    return Estimate(
        *(
            max(len(sample) * value, 0) ** 0.5
            for value in (estimate.value, estimate.low, estimate.high)
        )
    )


def cross_validated(values: ArrayLike, folds: int) -> Estimate:
    """Estimate a mean score of repeated k-fold cross-validation.

    Folds share their training rows, so the variance is s²(1/n + 1/(k − 1)) and not s²/n
    (Nadeau & Bengio 2003).

    Parameters
    ----------
    values : array-like of shape (n,)
        The scores, or paired differences, of all folds of all repetitions.
    folds : int
        k, the number of folds in each repetition.

    Returns
    -------
    Estimate
        The mean, with the corrected interval and the p-value of a mean of zero.
    """
    (sample,) = _validate_samples(values)
    inflation = np.sqrt(1 + len(sample) / (folds - 1))
    return mean(sample.mean() + inflation * (sample - sample.mean()))


def proportion(outcomes: ArrayLike) -> Estimate:
    """Estimate a proportion, with Wilson's interval (1927).

    Parameters
    ----------
    outcomes : array-like of shape (n,)
        Booleans, or zeros and ones.

    Returns
    -------
    Estimate
        The proportion of true values.
    """
    (sample,) = _validate_samples(outcomes)
    success_rate, z_squared_over_n = (
        float(sample.mean()),
        float(special.ndtri(_UPPER_QUANTILE)) ** 2 / len(sample),
    )
    center, half_width = (
        success_rate + z_squared_over_n / 2,
        (z_squared_over_n * (success_rate * (1 - success_rate) + z_squared_over_n / 4)) ** 0.5,
    )
    low, high = (
        (center - half_width) / (1 + z_squared_over_n),
        (center + half_width) / (1 + z_squared_over_n),
    )
    return Estimate(success_rate, min(low, success_rate), max(high, success_rate)).clip(0.0, 1.0)


def bootstrap(
    values: ArrayLike, statistic: Callable[[np.ndarray], float], *, seed: int = 0
) -> Estimate:
    """Estimate a statistic, with the percentile interval of 2,000 bootstrap resamples.

    Parameters
    ----------
    values : array-like of shape (n,)
        The sample.
    statistic : callable
        Maps an array of shape (n,) to a float.
    seed : int, default=0
        The seed of the resamples.

    Returns
    -------
    Estimate
        The statistic of ``values``.
    """
    (sample,) = _validate_samples(values)
    if len(sample) < 2:
        return Estimate(float(statistic(sample)), -np.inf, np.inf)
    options = {
        "n_resamples": _RESAMPLE_COUNT,
        "batch": 50,
        "vectorized": False,
        "method": "percentile",
    }
    low, high = resample([sample], statistic, rng=seed, **options).confidence_interval
    return Estimate(float(statistic(sample)), float(low), float(high))


def paired_difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Estimate a mean difference, with the paired t interval and test.

    Parameters
    ----------
    first, second : array-like of shape (n,)
        The paired measurements.

    Returns
    -------
    Estimate
        The mean of ``first − second``.
    """
    return mean(np.subtract(*_validate_samples(first, second)))


def paired_improvement(squared_errors: ArrayLike, baseline: ArrayLike) -> Estimate:
    """Estimate the relative improvement 1 − d/d_baseline of the distance d = √Σ squared errors.

    The interval and test come from the delta method on ln(d/d_baseline), whose influence
    function is (a/ā − b/b̄)/2.

    Parameters
    ----------
    squared_errors : array-like of shape (n,)
        The candidate's squared error a on each row.
    baseline : array-like of shape (n,)
        The baseline's squared error b on the same rows, not all zero.

    Returns
    -------
    Estimate
        The improvement as a fraction, positive if the candidate is better.
    """
    candidate_errors, baseline_errors = _validate_samples(squared_errors, baseline)
    if not baseline_errors.any():
        raise QlabError("baseline is all zeros (an exact fit), so the improvement is undefined.")
    if not candidate_errors.any():
        return Estimate.from_exact_value(1)
    influence = (
        candidate_errors / candidate_errors.mean() - baseline_errors / baseline_errors.mean()
    ) / 2
    log_ratio = mean(np.log(candidate_errors.sum() / baseline_errors.sum()) / 2 + influence)
    value, low, high = -np.expm1([log_ratio.value, log_ratio.high, log_ratio.low])
    return Estimate(float(value), float(low), float(high), log_ratio.p)


def mcnemar(first_correct: ArrayLike, second_correct: ArrayLike) -> Estimate:
    """Estimate the difference of two accuracies on the same cases, with McNemar's exact test.

    The interval is that of Agresti & Min (2005), which adds half a case to each cell. It is
    extended to zero where the exact test is not significant, so that the two always agree.

    Parameters
    ----------
    first_correct, second_correct : array-like of shape (n,)
        Whether each method classified each case correctly.

    Returns
    -------
    Estimate
        The first accuracy minus the second.
    """
    first, second = _validate_samples(first_correct, second_correct)
    wins, losses, adjusted_count = (
        int(np.sum(first > second)),
        int(np.sum(first < second)),
        len(first) + 2,
    )
    center = (wins - losses) / adjusted_count
    half_width = (
        float(special.ndtri(_UPPER_QUANTILE))
        * ((wins + losses + 1) / adjusted_count - center**2) ** 0.5
    )
    half_width /= adjusted_count**0.5
    p = min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))
    value = (wins - losses) / len(first)
    bounds = (
        center - half_width,
        center + half_width,
        value,
        0.0 if p >= 1 - CONFIDENCE_LEVEL else value,
    )
    return Estimate(value, min(bounds), max(bounds), p).clip(-1.0, 1.0)


def estimate_balanced_proportion(outcomes: ArrayLike, labels: ArrayLike) -> Estimate:
    """Estimate the mean over classes of the proportion of true outcomes.

    The interval is that of Price & Bonett (2004), which distributes two successes and two failures
    over the classes.

    Parameters
    ----------
    outcomes : array-like of shape (n,)
        Booleans, or zeros and ones.
    labels : array-like of shape (n,)
        Each case's class.

    Returns
    -------
    Estimate
        The unweighted mean of the classes' proportions.
    """
    (sample,) = _validate_samples(outcomes)
    _, class_indices, class_sizes = np.unique(
        np.asarray(labels), return_inverse=True, return_counts=True
    )
    successes, pseudocount = np.bincount(class_indices, sample), 2 / len(class_sizes)
    adjusted_sizes = class_sizes + 2 * pseudocount
    adjusted_rates = (successes + pseudocount) / adjusted_sizes
    return _average_over_classes(
        successes / class_sizes,
        adjusted_rates,
        adjusted_rates * (1 - adjusted_rates) / adjusted_sizes,
        min_value=0,
    )


def estimate_balanced_difference(
    first: ArrayLike, second: ArrayLike, labels: ArrayLike
) -> Estimate:
    """Estimate the difference of two balanced proportions on the same cases.

    The interval is that of `mcnemar`, with its added cases distributed over the classes.

    Parameters
    ----------
    first, second : array-like of shape (n,)
        Each method's outcomes, as for `estimate_balanced_proportion`.
    labels : array-like of shape (n,)
        Each case's class.

    Returns
    -------
    Estimate
        The first proportion minus the second, with a p-value by the normal approximation.
    """
    differences = np.subtract(*_validate_samples(first, second))
    _, class_indices, class_sizes = np.unique(
        np.asarray(labels), return_inverse=True, return_counts=True
    )
    net_wins, pseudocount = np.bincount(class_indices, differences), 1 / len(class_sizes)
    adjusted_sizes = class_sizes + 2 * pseudocount
    variances = (
        (np.bincount(class_indices, differences**2) + pseudocount) / adjusted_sizes
        - (net_wins / adjusted_sizes) ** 2
    ) / adjusted_sizes
    estimate = _average_over_classes(
        net_wins / class_sizes, net_wins / adjusted_sizes, variances, min_value=-1
    )
    p = 2 * special.ndtr(-abs(np.sum(net_wins / adjusted_sizes)) / np.sqrt(variances.sum()))
    return replace(estimate, p=float(p))


def _average_over_classes(
    values: np.ndarray, centers: np.ndarray, variances: np.ndarray, min_value: float
) -> Estimate:
    value, center = float(values.mean()), float(centers.mean())
    half_width = float(special.ndtri(_UPPER_QUANTILE) * np.sqrt(variances.sum()) / len(values))
    low, high = min(center - half_width, value), max(center + half_width, value)
    return Estimate(value, low, high).clip(min_value, 1.0)


def _validate_samples(*columns: ArrayLike) -> list[np.ndarray]:
    samples = [np.asarray(column, dtype=float) for column in columns]
    if any(sample.ndim != 1 or len(sample) == 0 for sample in samples):
        raise QlabError(
            "Samples must be one-dimensional and non-empty; got shapes"
            f" {[sample.shape for sample in samples]}."
        )
    if len({len(sample) for sample in samples}) > 1:
        raise QlabError(f"Paired samples differ in length: {list(map(len, samples))}.")
    missing_count = sum(int(np.sum(~np.isfinite(sample))) for sample in samples)
    if missing_count:
        raise QlabError(
            f"{missing_count} value(s) are missing or infinite. If they come from a sweep, its "
            "'failure' column gives the cause; drop those rows to continue without them."
        )
    return samples
