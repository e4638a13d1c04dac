"""Estimates of the classes' proportions among classified texts."""

import numpy as np
from scipy import special

from qlab.stats import CONFIDENCE_LEVEL, Estimate, proportion

# The proportion of texts, by ascending margin, whose two best classes count as interchangeable.
AMBIGUOUS_PROPORTION = 0.25


def estimate_corrected_proportions(
    weights: np.ndarray, held_out_weights: np.ndarray, labels: np.ndarray
) -> list[Estimate]:
    """Return C class proportions by prediction-powered inference (Angelopoulos et al. 2023).

    A proportion is the mean of a model's (N, C) ``weights``, plus its mean error on a random sample
    with (n, C) ``held_out_weights`` and (n,) class indices ``labels``. One error of each sign is
    added to the variance, since a small sample may contain none.
    """
    errors = np.eye(weights.shape[1])[labels] - held_out_weights
    proportions = weights.mean(axis=0) + errors.mean(axis=0)
    variances = (len(errors) * errors.var(axis=0) + 2) / (len(errors) * (len(errors) + 2))
    half_width = special.ndtri((1 + CONFIDENCE_LEVEL) / 2) * np.sqrt(
        variances + weights.var(axis=0) / len(weights)
    )
    values = proportions.clip(0) / proportions.clip(0).sum()
    low, high = (
        np.minimum(proportions - half_width, values),
        np.maximum(proportions + half_width, values),
    )
    return [Estimate(*row) for row in np.clip([values, low, high], 0, 1).T.tolist()]


def estimate_counted_proportions(weights: np.ndarray) -> list[Estimate]:
    """Return each class's proportion of the row maxima of (N, C) weights, with a heuristic range.

    The range assigns the quarter of the texts with the smallest margins to either of their two best
    classes, and adds Wilson's interval. Without labels it has no guaranteed coverage.
    """
    second_class, best_class = np.argsort(weights, axis=1)[:, -2:].T
    margins = np.diff(np.sort(weights, axis=1)[:, -2:]).ravel()
    is_ambiguous = margins <= np.quantile(margins, AMBIGUOUS_PROPORTION)
    return [
        Estimate(
            float(np.mean(best_class == class_index)),
            proportion((best_class == class_index) & ~is_ambiguous).low,
            proportion(
                (best_class == class_index) | ((second_class == class_index) & is_ambiguous)
            ).high,
        )
        for class_index in range(weights.shape[1])
    ]
