"""The quantum information geometry of Shah et al. 2021, for small dense matrices."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from qlab._utils.errors import QlabError
from qlab.qgcn import _edges, _propagation

MAX_DENSE_NODES = 10_000
TOLERANCE = 1e-6


def density_matrix(adjacency: Any) -> np.ndarray:
    """Compute the density matrix ρ = L/tr L of a graph, with L = I − Ã.

    Its eigenpairs are those of equation 13 of Shah et al. 2021, ρ = Σ λₗuₗuₗᵀ.

    Parameters
    ----------
    adjacency : array-like or sparse matrix of shape (n, n)
        Non-negative edge weights, with at least one edge and at most 10,000 nodes.

    Returns
    -------
    ndarray of shape (n, n)
        The density matrix.
    """
    matrix, _ = _edges.merge_edges(_edges.as_coo_array(adjacency))
    if not matrix.nnz or matrix.shape[0] > MAX_DENSE_NODES:
        raise QlabError(
            f"adjacency must have an edge and at most {MAX_DENSE_NODES:,} nodes; got"
            f" {matrix.nnz // 2:,} edges and {matrix.shape[0]:,} nodes."
        )
    laplacian = (
        sparse.eye_array(matrix.shape[0]) - _propagation.build_first_order_operator(matrix)
    ).toarray()
    return laplacian / laplacian.trace()


def bures_distance(first: ArrayLike, second: ArrayLike) -> float:
    """Compute the Bures distance √(2 − 2 tr √(√ρ σ √ρ)).

    Parameters
    ----------
    first, second : array-like of shape (n, n)
        The density matrices ρ and σ.

    Returns
    -------
    float
        The distance, from 0 to √2.
    """
    roots = [
        (vectors * values**0.5) @ vectors.conj().T
        for values, vectors in map(_decompose_density, (first, second))
    ]
    _check_same_shape(*roots)
    # This is min ‖√ρ − √σ V‖ over unitary V, which stays accurate for nearby states.
    left_vectors, _, right_vectors = np.linalg.svd(roots[1] @ roots[0])
    return float(np.linalg.norm(roots[0] - roots[1] @ left_vectors @ right_vectors))


def bures_metric(density: ArrayLike, change: ArrayLike) -> float:
    """Compute ds² = ½ Σⱼₖ |uⱼ† dρ uₖ|²/(λⱼ + λₖ), equation 11 of Shah et al. 2021.

    Parameters
    ----------
    density : array-like of shape (n, n)
        The density matrix ρ, with eigenpairs (λⱼ, uⱼ).
    change : array-like of shape (n, n)
        The displacement dρ.

    Returns
    -------
    float
        The squared Bures distance from ρ to ρ + dρ to second order, which is a quarter of the
        quantum Fisher information.
    """
    return float(quantum_fisher_information(density, np.asarray(change)[None])[0, 0] / 4)


def symmetric_logarithmic_derivative(density: ArrayLike, derivative: ArrayLike) -> np.ndarray:
    """Solve ∂ρ = (ρL + Lρ)/2 for L, equation 2 of Shah et al. 2021.

    Parameters
    ----------
    density : array-like of shape (n, n)
        The density matrix ρ.
    derivative : array-like of shape (n, n) or (n_parameters, n, n)
        The derivative ∂ρ, or one for each parameter.

    Returns
    -------
    ndarray
        L, with the shape of ``derivative``. It is zero on the kernel of ρ, where the equation does
        not determine it.
    """
    values, vectors = _decompose_density(density)
    _check_same_shape(vectors, np.asarray(derivative))
    sums = values[:, None] + values
    factors = np.divide(2, sums, out=np.zeros_like(sums), where=sums > 0)
    return vectors @ (factors * (vectors.conj().T @ derivative @ vectors)) @ vectors.conj().T


def quantum_fisher_information(density: ArrayLike, derivatives: ArrayLike) -> np.ndarray:
    """Compute Fₐᵦ = ½ tr ρ{Lₐ, Lᵦ} = tr Lᵦ∂ₐρ, equations 1–4 of Shah et al. 2021.

    Parameters
    ----------
    density : array-like of shape (n, n)
        The density matrix ρ.
    derivatives : array-like of shape (n_parameters, n, n)
        The derivative ∂ₐρ with respect to each parameter.

    Returns
    -------
    ndarray of shape (n_parameters, n_parameters)
        The quantum Fisher information matrix.
    """
    if np.ndim(derivatives) != 3:
        raise QlabError(
            f"derivatives must have shape (n_parameters, n, n); got {np.shape(derivatives)}."
        )
    logarithmic = symmetric_logarithmic_derivative(density, derivatives)
    return np.einsum("aij,bji->ab", np.asarray(derivatives), logarithmic).real


def classical_fisher_information(probabilities: ArrayLike, derivatives: ArrayLike) -> np.ndarray:
    """Compute Fₐᵦ = Σ ∂ₐp ∂ᵦp/p, equations 5 and 6 of Shah et al. 2021.

    Parameters
    ----------
    probabilities : array-like of shape (n_outcomes,)
        The distribution p. Outcomes of probability zero are omitted from the sum.
    derivatives : array-like of shape (n_parameters, n_outcomes)
        The derivative ∂ₐp with respect to each parameter.

    Returns
    -------
    ndarray of shape (n_parameters, n_parameters)
        The Fisher information matrix.
    """
    distribution, jacobian = np.asarray(probabilities, float), np.asarray(derivatives, float)
    if jacobian.shape[1:] != distribution.shape or distribution.ndim != 1:
        raise QlabError(
            "probabilities and derivatives must have shapes (n,) and (n_parameters, n); got"
            f" {distribution.shape} and {jacobian.shape}."
        )
    _check_distribution(distribution, "probabilities")
    is_positive = distribution > 0
    return (jacobian[:, is_positive] / distribution[is_positive]) @ jacobian[:, is_positive].T


def _decompose_density(density: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    matrix = np.asarray(density)
    is_square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    if not is_square or not np.allclose(matrix, matrix.conj().T, atol=TOLERANCE):
        raise QlabError(
            f"A density matrix must be square, finite and Hermitian; got shape {matrix.shape}."
        )
    values, vectors = np.linalg.eigh(matrix)
    _check_distribution(values, "A density matrix's eigenvalues")
    return np.where(values > len(values) * np.finfo(float).eps, values, 0), vectors


def _check_distribution(values: np.ndarray, name: str) -> None:
    if not (abs(values.sum() - 1) <= TOLERANCE and values.min() >= -TOLERANCE):
        raise QlabError(
            f"{name} must be non-negative and sum to 1; got minimum {values.min():g} and sum"
            f" {values.sum():g}."
        )


def _check_same_shape(first: np.ndarray, second: np.ndarray) -> None:
    if first.shape != second.shape[-2:]:
        raise QlabError(f"The shapes {first.shape} and {second.shape} do not match.")
