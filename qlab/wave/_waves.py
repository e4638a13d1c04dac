"""Equations 2 to 12 of Gruzdeva et al. 2025, as functions of arrays."""

import numpy as np
from numpy.typing import ArrayLike

from qlab._utils.errors import QlabError


def density(
    amplitudes: ArrayLike,
    distances: ArrayLike,
    wavenumbers: ArrayLike,
    *,
    decay: float = 1.0,
    interference: bool = True,
) -> np.ndarray:
    """Return the density ρ of M waves at a point (equation 4), in O(M) steps.

    The paper's sum over pairs, equations 4 and 5, is the expansion of |Σⱼ ψⱼ|² with
    ψⱼ = (Aⱼ/rⱼ) exp(−i kⱼrⱼ).

    Parameters
    ----------
    amplitudes, distances, wavenumbers : array-like of shape (..., M)
        A, r and k; leading axes broadcast. A wave at infinite distance contributes nothing.
    decay : float, default=1.0
        The exponent m, by which one wave's density falls as 1/r^(1 + m).
    interference : bool, default=True
        False omits equation 5, which gives equation 6.

    Returns
    -------
    ndarray of shape (...)
        The density; a scalar for one-dimensional inputs.
    """
    try:
        A, r, k = (np.asarray(values, float) for values in (amplitudes, distances, wavenumbers))
        np.broadcast(A, r, k)
    except (TypeError, ValueError) as error:
        raise QlabError(
            f"amplitudes, distances and wavenumbers must be numeric arrays with broadcastable"
            f" shapes: {error}"
        ) from None
    if not ((r > 0).all() and np.isfinite(A).all() and np.isfinite(k).all()):
        raise QlabError(
            "distances must be positive, and amplitudes and wavenumbers must be finite."
        )
    modulus, phase = propagate_waves(A, np.atleast_1d(r), k, decay)
    return compute_intensity(compute_terms(modulus, phase, interference).sum(axis=-1), interference)


def propagate_waves(
    amplitudes: np.ndarray, distances: np.ndarray, wavenumbers: np.ndarray, decay: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each wave's modulus A/r^((1 + m)/2) and phase kr at its distance (equation 2)."""
    phase = wavenumbers * np.where(distances < np.inf, distances, 0)
    return amplitudes / (distances if decay == 1 else distances ** ((1 + decay) / 2)), phase


def compute_terms(modulus: np.ndarray, phase: np.ndarray, interference: bool) -> np.ndarray:
    """Return the summands of a density: complex waves, or squared moduli without interference."""
    if not interference:
        return modulus**2 + 0 * phase
    # With t = tan(φ/2), exp(−iφ) = 2(1 − it)/(1 + t²) − 1. One vectorised tan is faster than
    # sin and cos.
    tangent = np.tan(phase / 2)
    scale = 2 * modulus / (1 + tangent * tangent)
    waves = np.empty(scale.shape, complex)
    waves.real, waves.imag = scale - modulus, -scale * tangent
    return waves


def compute_intensity(total: np.ndarray, interference: bool) -> np.ndarray:
    """Return the density of a sum of `compute_terms`."""
    return np.abs(total) ** 2 if interference else total


def compute_semantic_distances(cosines: np.ndarray) -> np.ndarray:
    """Return r = 1/cos. Squared, a negative cosine would count as evidence, so it gives r = ∞."""
    return np.divide(1, cosines, out=np.full(cosines.shape, np.inf), where=cosines > 0, dtype=float)


def compute_class_weights(densities: np.ndarray) -> np.ndarray:
    """Return the (n, C) weights of equation 12; NaN for a text whose densities are all zero."""
    totals = densities.sum(axis=1, keepdims=True)
    return np.divide(densities, totals, out=np.full(densities.shape, np.nan), where=totals > 0)
