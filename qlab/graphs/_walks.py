"""Mixing matrices (G, M, M) of walks on aligned adjacency matrices (G, M, M)."""

import numpy as np

MAX_BLOCK_CELLS = 100_000


def compute_average_mixing(adjacency: np.ndarray) -> np.ndarray:
    """Return Q = Σₛ Pₛ ∘ Pₛ over the eigenprojectors of each symmetric matrix.

    That is the long-time average of |exp(−iAt)|², the continuous-time quantum walk. Eigenvalues
    that agree to rounding share one projector.
    """
    blocks = np.array_split(adjacency, min(-(-adjacency.size // MAX_BLOCK_CELLS), len(adjacency)))
    return np.concatenate([_compute_mixing_block(block.astype(float)) for block in blocks])


def _compute_mixing_block(adjacency: np.ndarray) -> np.ndarray:
    eigenvalues, eigenvectors = np.linalg.eigh(adjacency)
    tolerance = 1e-11 * np.abs(eigenvalues).max(axis=1, keepdims=True)
    is_eigenspace_end = np.diff(eigenvalues, axis=1, append=np.inf) > tolerance
    mixing, projector = np.zeros_like(adjacency), np.zeros_like(adjacency)
    for vector, is_complete in zip(
        eigenvectors.transpose(2, 0, 1), is_eigenspace_end.T, strict=True
    ):
        projector += vector[:, :, None] * vector[:, None, :]
        mixing[is_complete] += projector[is_complete] ** 2
        projector[is_complete] = 0
    return mixing


def compute_transition_matrix(adjacency: np.ndarray) -> np.ndarray:
    """Return one step of the classical walk, D⁻¹A.

    Its long-time average is the same from every start vertex in a component, so it would be an
    uninformative baseline.
    """
    return adjacency / np.maximum(adjacency.sum(axis=2, keepdims=True), 1)


WALKS = {"quantum": compute_average_mixing, "classical": compute_transition_matrix}
