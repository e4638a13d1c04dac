"""Held-out errors within a row: on half of its counts, or on a fifth of its cells.

Scoring the cells that the coefficients were fitted to would favour nonlinear models, even on noise.
"""

from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from qlab._utils.errors import QlabError
from qlab.qsvd._profiles import divide_by_row_sums
from qlab.qsvd.baselines import encode_profiles

HIDDEN_CELL_FRACTION, IMPUTATION_ITERATIONS = 0.2, 6
PERMUTATION_COUNT, MAX_TESTED_COLUMNS = 20, 100
# Dependence must exceed its mean under permutation by this many standard deviations.
MIN_Z_SCORE = 4


def is_count_data(values: np.ndarray) -> bool:
    """Return whether ``values`` (n, M) are integers, and not only zeros and ones."""
    return bool(1 < values.max() < 1e12 and not np.any(values % 1))


def has_dependent_columns(values: np.ndarray, rng: np.random.Generator) -> bool:
    """Return whether the profiles of ``values`` (n, M) correlate far more than permuted ones."""

    def sum_squared_correlations(table: np.ndarray) -> float:
        profiles = divide_by_row_sums(table)
        scaled = normalize(profiles - profiles.mean(axis=0), axis=0)
        return float(np.sum((scaled.T @ scaled) ** 2))

    values = values[:, np.argsort(-values.sum(axis=0), kind="stable")[:MAX_TESTED_COLUMNS]]
    # Rows may differ in sampling depth, so also normalise by row sums and by geometric means.
    depths = np.exp(np.log(values + 0.5).mean(axis=1, keepdims=True))
    tables = values, divide_by_row_sums(values), values / depths
    null_statistics = [
        [sum_squared_correlations(rng.permuted(table, axis=0)) for table in tables]
        for _ in range(PERMUTATION_COUNT)
    ]
    return bool(
        np.all(
            sum_squared_correlations(values)
            > np.mean(null_statistics, 0) + MIN_Z_SCORE * np.std(null_statistics, 0)
        )
    )


def draw_split(values: np.ndarray, unseen: str, seed: int) -> np.ndarray:
    """Return (n, M): the visible counts if ``unseen`` is "counts", else a mask of scored cells."""
    rng, column_count = np.random.default_rng(seed), values.shape[1]
    if unseen == "counts":
        return rng.binomial(values.astype(np.int64), 0.5)
    is_scored = (
        np.arange(column_count) < (HIDDEN_CELL_FRACTION if unseen == "cells" else 1) * column_count
    )
    return rng.permuted(np.tile(is_scored, (len(values), 1)), axis=1)


def compute_held_out_errors(
    model: Any, mean_profile: np.ndarray, values: np.ndarray, unseen: str, split: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Σ(q − p)² and Σ(√q − √p)², each (n,), over the held-out entries of ``values`` (n, M).

    ``split`` comes from `draw_split`, and ``mean_profile`` (M,) from the training rows. Hidden
    "cells" are initialised to that mean, and imputed again from each reconstruction. The
    coefficients depend neither on the hidden cells nor on their sum.
    """

    def reconstruct_profiles(visible: np.ndarray) -> np.ndarray:
        # The small addend keeps a row whose visible entries are all zero normalisable.
        coordinates = encode_profiles(model, divide_by_row_sums(visible + 1e-12 * mean_profile))
        profiles = (
            np.asarray(model.inverse_transform(coordinates))
            if coordinates.size
            else mean_profile + 0 * visible
        )
        if profiles.shape != visible.shape or not np.isfinite(profiles).all():
            raise QlabError(
                f"inverse_transform must return finite values of shape {visible.shape}; got shape"
                f" {profiles.shape}, with {np.sum(~np.isfinite(profiles)):,} non-finite value(s)."
            )
        return np.maximum(profiles, 0)

    targets, is_scored = divide_by_row_sums(values), split
    if unseen == "counts":
        fitted, targets = reconstruct_profiles(split), divide_by_row_sums(values - split)
        is_scored = targets.sum(axis=1, keepdims=True) > 0
    elif unseen == "cells":
        visible_profiles, fitted = divide_by_row_sums(values * ~is_scored), mean_profile
        for _ in range(IMPUTATION_ITERATIONS):
            visible_mass = np.sum(fitted * ~is_scored, axis=1, keepdims=True)
            fitted = reconstruct_profiles(
                np.where(is_scored, fitted, visible_mass * visible_profiles)
            )
    else:
        fitted = reconstruct_profiles(targets)
    residuals, root_residuals = (
        fitted - targets,
        np.sqrt(divide_by_row_sums(fitted)) - np.sqrt(targets),
    )
    return np.sum(residuals**2, axis=1, where=is_scored), np.sum(
        root_residuals**2, axis=1, where=is_scored
    )
