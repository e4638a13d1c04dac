"""The methods that are compared: each maps K to a scikit-learn transformer of profiles."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.decomposition import NMF, PCA, TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from qlab._utils.estimators import set_random_state
from qlab.qsvd._model import QuantumSVD
from qlab.qsvd._profiles import divide_by_row_sums

__all__ = ["BASELINES", "LEARNED", "PAPER", "REAL", "fit_method"]

LEARNED, PAPER = "quantum SVD with a learned basis", "quantum SVD"
REAL, SVD, MEANS = "real amplitudes, 2K − 1", "SVD, rank K", "column means"
SVD_EQUAL, PCA_EQUAL = "SVD, rank 2K − 2", "centred PCA, rank 2K − 2"
Methods = Mapping[str, Callable[[int], Any]]


def _amplitudes_to_profiles(amplitudes: np.ndarray) -> np.ndarray:
    return divide_by_row_sums(np.maximum(amplitudes, 0) ** 2)


def make_learned_model(rank: int) -> QuantumSVD:
    """Return the default candidate: the quantum SVD with a learned basis."""
    return QuantumSVD(rank, basis="learned", output="parts")


# A unit length, or a sum of 1, removes one degree of freedom from 2K − 1 coefficients.
CONTROLS: Methods = {
    PAPER: lambda K: QuantumSVD(K, output="parts"),
    REAL: lambda K: QuantumSVD(2 * K - 1, field="real", basis="learned"),
    SVD: lambda K: TruncatedSVD(K, n_iter=10),
}
BASELINES: Methods = {
    MEANS: lambda K: PCA(0, svd_solver="full"),
    SVD_EQUAL: lambda K: TruncatedSVD(2 * K - 2, n_iter=10),
    PCA_EQUAL: lambda K: PCA(2 * K - 2),
    "Hellinger PCA, rank 2K − 2": lambda K: make_pipeline(
        FunctionTransformer(np.sqrt, _amplitudes_to_profiles, check_inverse=False), PCA(2 * K - 2)
    ),
    "KL-NMF, 2K − 1 parts": lambda K: NMF(2 * K - 1, solver="mu", beta_loss="kullback-leibler"),
}


def fit_method(method: Callable[[int], Any], rank: int, profiles: np.ndarray, seed: int) -> Any:
    """Create a method's transformer at rank K, and fit it.

    Parameters
    ----------
    method : callable
        Maps K to a scikit-learn transformer, like the values of `BASELINES`.
    rank : int
        K. Every ``n_components`` of the transformer is capped at min(n, M).
    profiles : ndarray of shape (n, M)
        Rows that sum to 1.
    seed : int
        The transformer's ``random_state``.

    Returns
    -------
    estimator
        The fitted transformer. Of a `QuantumSVD`, only the basis is fitted.
    """
    model = set_random_state(method(rank), seed)
    for name, value in model.get_params().items():
        if name.endswith("n_components") and isinstance(value, int):
            model.set_params(**{name: min(value, *profiles.shape)})
    # NMF warns when it reaches max_iter, and PCA when all rows are identical.
    with warnings.catch_warnings(action="ignore"):
        return (model.fit_basis if isinstance(model, QuantumSVD) else model.fit)(profiles)


def encode_profiles(model: Any, profiles: np.ndarray) -> np.ndarray:
    """Return the coordinates (n, d) of ``profiles`` (n, M) under a fitted ``model``."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.transform(profiles)
