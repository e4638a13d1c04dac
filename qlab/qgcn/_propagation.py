"""The propagation operators of the models, and the spectrum that the adversary perturbs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, eigsh

from qlab._utils.errors import QlabError, check_integer, check_limit
from qlab._utils.jit import compile_cached
from qlab._utils.progress import track_progress
from qlab.qgcn._kernels.operations import MIN_MAGNITUDE

WALK_STEPS, MIN_VISIT_PROBABILITY = 5, 1e-4
BLOCK_ROWS, MAX_BLOCKS = 256, 200
# The number of rows from which the size of the walk matrix is estimated.
SAMPLE_ROWS = 32
# Building and training take about 60 bytes for each of the walk's entries.
MAX_WALK_ENTRIES, MAX_WALK_TRANSITIONS = 100_000_000, 200_000_000_000
# A hub connects all pairs of nodes, which would make memory quadratic. The entries are therefore
# limited per graph element (node or edge endpoint).
MAX_ENTRIES_PER_ELEMENT, ALWAYS_ALLOWED_ENTRIES = 200, 1_000_000
MAX_RANK, MAX_DENSE_SOLVER_NODES = 100, 400


@dataclass(frozen=True)
class Spectrum:
    """The largest eigenpairs of L = I − Ã on the largest connected component.

    Attributes
    ----------
    values : ndarray of shape (rank,)
        In descending order.
    vectors : ndarray of shape (n_nodes, rank)
        Orthonormal, and zero outside the component.
    nodes : ndarray of int
        The node indices of the component.
    """

    values: np.ndarray
    vectors: np.ndarray
    nodes: np.ndarray


@dataclass(frozen=True)
class CompressedMatrix:
    """A symmetric matrix E C Eᵀ + diag δ, in which the nodes of a group share a row of C.

    Attributes
    ----------
    core : csr_array of shape (n_groups, n_groups)
        C.
    membership : csr_array of shape (n_nodes, n_groups)
        E, the one-hot encoding of each node's group.
    diagonal : ndarray of shape (n_nodes,)
        δ, which is zero for the only node of a group.
    """

    core: sparse.csr_array
    membership: sparse.csr_array
    diagonal: np.ndarray

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        sums = (self.membership.T @ dense).astype(np.float32)
        return self.membership @ (self.core @ sums) + (self.diagonal * dense.T).T

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array | CompressedMatrix) -> CompressedMatrix:
        """Wrap a CSR ``matrix`` with one group per node; return a compressed one unchanged."""
        if isinstance(matrix, CompressedMatrix):
            return matrix
        node_count = matrix.shape[0]
        return cls(
            matrix, _make_membership_matrix(np.arange(node_count)), np.zeros(node_count, np.float32)
        )


def build_first_order_operator(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Return Ã = D^(−1/2)(A + I)D^(−1/2) (Kipf & Welling 2017).

    A is first scaled to a mean weight of 1, so that the unit of the weights does not matter.
    """
    mean_weight = adjacency.data.mean() if adjacency.nnz else 1
    return _normalize_symmetrically(
        adjacency / mean_weight + sparse.eye_array(adjacency.shape[0], format="csr")
    )


def build_loopless_operator(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Return D^(−1/2) A D^(−1/2), whose spectrum lies between −1 and 1."""
    return _normalize_symmetrically(adjacency.copy())


def build_high_order_operator(adjacency: sparse.csr_array) -> CompressedMatrix:
    """Return the operator of the "-t" models (Sun, Koniusz & Wang 2019), within the size limits.

    With P = D⁻¹A, the diagonal and the entries below 10⁻⁴ are removed from S = (P + … + P⁵)/5. Then
    S + Sᵀ + 2I is normalised symmetrically. Nodes with the same edges, such as a hub's leaves, have
    the same rows and columns in S, so the walks are computed between groups of such nodes.
    """
    columns, weights = adjacency.indices, adjacency.data
    row_keys = [
        columns[start:stop].tobytes() + weights[start:stop].tobytes()
        for start, stop in pairwise(adjacency.indptr)
    ]
    node_groups = pd.factorize(np.array(row_keys, object))[0]
    _, representatives, group_sizes = np.unique(node_groups, return_index=True, return_counts=True)
    membership, group_count = _make_membership_matrix(node_groups), len(group_sizes)
    group_adjacency = adjacency[representatives] @ membership
    probabilities = group_adjacency.data / np.repeat(
        group_adjacency.sum(axis=1), np.diff(group_adjacency.indptr)
    )
    walk = (
        group_adjacency.indptr.astype(np.int64),
        group_adjacency.indices.astype(np.uint32),
        probabilities,
        group_sizes,
    )
    _check_walk_limits(walk, len(node_groups) + adjacency.nnz)
    blocks = []
    with track_progress(group_count, "Random walks") as advance:
        for sources in np.array_split(
            np.arange(group_count), min(-(-group_count // BLOCK_ROWS), MAX_BLOCKS)
        ):
            values, columns, indptr, _ = _compute_visit_probabilities(*walk, sources)
            blocks.append(sparse.csr_array((values, columns, indptr), (len(sources), group_count)))
            advance(len(sources))
    visits = sparse.vstack(blocks, format="csr")
    blocks.clear()
    # Transposing sorts each row, and sorted rows are added much faster.
    transposed = visits.T.tocsr()
    core = transposed + transposed.T.tocsr()
    # E copies C's diagonal to all node pairs of a group, and δ restores the diagonal to 2.
    diagonal = 2 - core.diagonal()
    degrees = core @ group_sizes.astype(float) + diagonal
    return CompressedMatrix(
        _normalize_symmetrically(core, degrees),
        membership,
        (diagonal / degrees).astype(np.float32)[node_groups],
    )


def compute_spectrum(operator: CompressedMatrix, rank: int) -> Spectrum:
    """Return the ``rank`` largest eigenpairs of I − Ã on the largest component."""
    # In a symmetric matrix the strong components are the components, and need no transpose.
    _, component = csgraph.connected_components(operator.core, connection="strong")
    node_groups, node_count = operator.membership.indices, len(operator.diagonal)
    # Isolated nodes form one group, but not one component.
    has_edges = np.diff(operator.core.indptr)[node_groups] > 0
    largest_component = np.bincount(component[node_groups], has_edges).argmax()
    nodes = np.flatnonzero(has_edges & (component[node_groups] == largest_component))
    if len(nodes) < 2:
        raise QlabError(
            "The graph has no edges, so it has no spectrum to perturb. Use the model 'auto'."
        )
    limit_reason = f"the largest component has {len(nodes):,} nodes"
    check_integer("rank", rank, 1, min(len(nodes) - 1, MAX_RANK), limit_reason)
    submatrix = CompressedMatrix(
        operator.core, operator.membership[nodes], operator.diagonal[nodes]
    )
    if len(nodes) <= MAX_DENSE_SOLVER_NODES:
        values, vectors = np.linalg.eigh(submatrix @ np.eye(len(nodes)))
    else:
        initial_vector = np.random.default_rng(0).standard_normal(len(nodes))
        product = LinearOperator((len(nodes), len(nodes)), submatrix.__matmul__, dtype=float)
        lanczos_vector_count = max(4 * rank, 40)
        values, vectors = eigsh(
            product, rank, which="SA", v0=initial_vector, ncv=lanczos_vector_count, tol=1e-6
        )
    embedded = np.zeros((node_count, rank), np.float32)
    # Localised eigenvectors have tails of subnormal numbers, on which arithmetic is very slow.
    embedded[nodes] = np.where(np.abs(vectors[:, :rank]) > MIN_MAGNITUDE, vectors[:, :rank], 0)
    return Spectrum(1 - values[:rank], embedded, nodes)


def _make_membership_matrix(node_groups: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(
        (np.ones(len(node_groups), np.float32), node_groups, np.arange(len(node_groups) + 1))
    )


def _normalize_symmetrically(
    matrix: sparse.csr_array, degrees: np.ndarray | None = None
) -> sparse.csr_array:
    degrees = matrix.sum(axis=1, dtype=float) if degrees is None else degrees
    scale = np.where(degrees, degrees, 1) ** -0.5
    matrix.data *= np.repeat(scale, np.diff(matrix.indptr)) * scale[matrix.indices]
    return matrix.astype(np.float32, copy=False)


def _check_walk_limits(
    walk: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray], element_count: int
) -> None:
    """Raise if the size of S or the cost of building it, estimated from a sample, is too large.

    ``element_count`` is the number of nodes plus the number of edge endpoints.
    """
    group_count = len(walk[0]) - 1
    sample = np.random.default_rng(0).choice(
        group_count, min(group_count, SAMPLE_ROWS), replace=False
    )
    values, _, _, sample_transitions = _compute_visit_probabilities(*walk, sample)
    entry_count, transition_count = (
        len(values) * group_count / len(sample),
        sample_transitions * group_count / len(sample),
    )
    subject = "By an estimate, the high-order operator of this graph"
    advice = "Use the model 'auto', which never forms it."
    linear_limit = max(MAX_ENTRIES_PER_ELEMENT * element_count, ALWAYS_ALLOWED_ENTRIES)
    check_limit(subject, entry_count, "entries", min(linear_limit, MAX_WALK_ENTRIES), advice)
    check_limit(subject, transition_count, "steps to build", MAX_WALK_TRANSITIONS, advice)


@compile_cached()
def _compute_visit_probabilities(
    indptr: np.ndarray,
    indices: np.ndarray,
    probabilities: np.ndarray,
    group_sizes: np.ndarray,
    sources: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return the rows ``sources`` of S as (data, indices, indptr), and the number of transitions.

    Each node here is a group of ``group_sizes`` nodes, among which its probability is divided
    equally. A group of one node gets a 1 on the diagonal.
    """
    group_count = len(indptr) - 1
    # A row sums to at most 1, which bounds the number of its entries above the threshold.
    capacity = len(sources) * min(group_count, int(1 / MIN_VISIT_PROBABILITY) + 2)
    values, columns = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
    row_offsets = np.zeros(len(sources) + 1, np.int32)
    current_mass, next_mass, mean_mass = (
        np.zeros(group_count),
        np.zeros(group_count),
        np.zeros(group_count),
    )
    visited, is_new = np.empty(group_count + 1, np.uint32), np.ones(group_count, np.uint8)
    entry_count = transition_count = 0
    for row, source in enumerate(sources):
        visited[0], is_new[source], current_mass[source], visited_count = source, 0, 1.0, 1
        for _ in range(WALK_STEPS):
            for node in visited[:visited_count]:
                mass = current_mass[node]
                transition_count += indptr[node + 1] - indptr[node]
                for edge_index in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    neighbor = indices[edge_index]
                    next_mass[neighbor] += mass * probabilities[edge_index]
                    visited[visited_count] = neighbor
                    visited_count += is_new[neighbor]
                    is_new[neighbor] = 0
            for node in visited[:visited_count]:
                mean_mass[node] += next_mass[node] / WALK_STEPS
                current_mass[node], next_mass[node] = next_mass[node], 0.0
        for node in visited[:visited_count]:
            probability = (
                1.0
                if node == source and group_sizes[node] == 1
                else mean_mass[node] / group_sizes[node]
            )
            if probability >= MIN_VISIT_PROBABILITY:
                values[entry_count], columns[entry_count] = probability, node
                entry_count += 1
            current_mass[node], mean_mass[node], is_new[node] = 0.0, 0.0, 1
        row_offsets[row + 1] = entry_count
    return values[:entry_count].copy(), columns[:entry_count].copy(), row_offsets, transition_count
