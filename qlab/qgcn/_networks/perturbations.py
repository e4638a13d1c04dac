"""Random perturbations of a density matrix's leading eigenspace, with learned scale logits ξ."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

# The perturbed ρ′ (k, k), and the function that maps the gradient of ρ′ to the gradient of ξ.
PerturbationResult = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
Perturbation = Callable[[np.ndarray, np.ndarray, np.ndarray], PerturbationResult]


def perturb_eigenvalues(
    eigenvalues: np.ndarray, scale_logits: np.ndarray, noise: np.ndarray
) -> PerturbationResult:
    """Return ρ′ = diag softmax(ln λ + φ), with φ = sigmoid(ξ) rε/√λ (Sun et al. 2019).

    ``eigenvalues`` is λ (k,), which sums to 1. Only the diagonals of ``scale_logits`` ξ and
    ``noise`` rε, both (k, k), are used.
    """
    scales = expit(scale_logits.diagonal())
    shift = scales * noise.diagonal() / np.sqrt(eigenvalues)
    perturbed = eigenvalues * np.exp(shift - shift.max())
    perturbed /= perturbed.sum()

    def backpropagate(gradient: np.ndarray) -> np.ndarray:
        shift_gradient = perturbed * (gradient.diagonal() - perturbed @ gradient.diagonal())
        return np.diag(shift_gradient * shift * (1 - scales))

    return np.diag(perturbed), backpropagate


def perturb_eigenvectors(
    eigenvalues: np.ndarray, scale_logits: np.ndarray, noise: np.ndarray
) -> PerturbationResult:
    """Return ρ′ = (I + G)Λ(I + G), normalised to trace 1: qlab's reconstruction of the model.

    G is symmetric, with Gₗₗ = sigmoid(ξₗₗ) rεₗₗ/(2√λₗ) and Gₗₘ = sigmoid(ξₗₘ) rεₗₘ/(2√(λₗ + λₘ)).
    The denominators are those of the Bures metric, equation 11. Only the upper triangles of
    ``scale_logits`` ξ and ``noise`` rε, both (k, k), are used.
    """
    scales, identity = expit(scale_logits), np.eye(len(eigenvalues))
    upper = np.triu(scales * noise) / (
        2 * np.sqrt(eigenvalues[:, None] + eigenvalues - np.diag(eigenvalues))
    )
    factor = identity + upper + upper.T - np.diag(upper.diagonal())
    product = (factor * eigenvalues) @ factor
    perturbed = product / product.trace()

    def backpropagate(gradient: np.ndarray) -> np.ndarray:
        product_gradient = (
            gradient + gradient.T - 2 * np.vdot(gradient, perturbed) * identity
        ) / product.trace()
        factor_gradient = product_gradient @ (factor * eigenvalues)
        upper_gradient = factor_gradient + factor_gradient.T - np.diag(factor_gradient.diagonal())
        return upper_gradient * upper * (1 - scales)

    return perturbed, backpropagate
