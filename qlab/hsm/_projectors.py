"""Steps 3 to 5: the state, the projectors, and the probability of each sequence of answers.

p(x₁, …, xₘ) = ‖P(xₘ) ⋯ P(x₁) ψ‖², with P = U M U† acting on one tensor factor. Sequences with a
common prefix share their projections, as the nodes of a tree whose root is ψ.
"""

import numpy as np
from numba import uint64

from qlab._utils.jit import compile_cached
from qlab.hsm._design import Design

# Keeps the logarithm finite if a starting point gives an observed cell a probability of 0.
MIN_PROBABILITY = 1e-30
RANK_TOLERANCE = 1e-9

# Indices are cast to uint64 in hot loops, where a negative-index check would prevent vectorisation.
compile_kernel = compile_cached(
    error_model="numpy", fastmath={"contract", "reassoc", "nsz"}, nogil=True
)


def compute_probabilities(design: Design, point: np.ndarray) -> np.ndarray:
    """Return the (n_cells,) probabilities at ``point``."""
    return propagate_state(design, point)[0]


def compute_jacobian(design: Design, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n_cells,) probabilities and their (n_cells, step_length) derivatives."""
    cell_probabilities, states, matrices = propagate_state(design, point)
    gradients = np.zeros((len(cell_probabilities), design.step_length))
    backpropagate_gradient(design, states, matrices, np.ones(len(cell_probabilities)), gradients)
    return cell_probabilities, gradients


def compute_rank(design: Design, point: np.ndarray) -> int:
    """Return the Jacobian's rank."""
    return int(np.linalg.matrix_rank(_compute_scaled_jacobian(design, point), rtol=RANK_TOLERANCE))


def compute_row_space(design: Design, point: np.ndarray) -> np.ndarray:
    """Return an orthonormal (rank, step_length) basis of the Jacobian's row space."""
    _, singular_values, right_vectors = np.linalg.svd(
        _compute_scaled_jacobian(design, point), full_matrices=False
    )
    return right_vectors[singular_values > RANK_TOLERANCE * singular_values[0]]


def _compute_scaled_jacobian(design: Design, point: np.ndarray) -> np.ndarray:
    """Return the Jacobian of 2√p, in which improbable cells have the same scale as others."""
    cell_probabilities, gradients = compute_jacobian(design, point)
    return gradients / np.sqrt(cell_probabilities)[:, None]


@compile_kernel
def propagate_state(design: Design, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cells' probabilities, each node's projected state, and each event's U M U†.

    The last two have an axis for their real and imaginary parts, which lets loops vectorise.
    """
    dimension, _, events, masks, nodes, leaves = design
    matrices = np.zeros((len(events), 2, masks.shape[1], masks.shape[1]))
    for event in range(len(events)):
        factor_dimension, offset = uint64(events[event, 1]), uint64(events[event, 2])
        for k in range(factor_dimension):
            if offset and masks[event, k]:
                axis_offset = offset + k * factor_dimension
                for i in range(factor_dimension):
                    for j in range(factor_dimension):
                        entry = point[axis_offset + i] * point[axis_offset + j].conjugate()
                        matrices[event, 0, i, j] += entry.real
                        matrices[event, 1, i, j] += entry.imag
    states = np.zeros((len(nodes), 2, dimension))
    for i in range(dimension):
        states[0, 0, i], states[0, 1, i] = point[i].real, point[i].imag
    for node in range(1, len(nodes)):
        _apply_projector(events, masks, matrices, nodes[node, 1], states, nodes[node, 0], node)
    cell_probabilities = np.zeros(len(leaves))
    for cell in range(len(leaves)):
        leaf, total = leaves[cell], MIN_PROBABILITY
        for i in range(dimension):
            total += states[leaf, 0, i] ** 2 + states[leaf, 1, i] ** 2
        cell_probabilities[cell] = total
    return cell_probabilities, states, matrices


@compile_kernel
def backpropagate_gradient(
    design: Design,
    states: np.ndarray,
    matrices: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Add the gradient of weights × probabilities to ``gradients``.

    ``gradients`` has one row for each cell, or a single row for their sum. With φ the state and χ
    its adjoint, after (φ′, χ′) and before (φ, χ) a projection, rotating that projector by K changes
    p by 2 Re(χ′†Kφ′ − χ†Kφ).
    """
    dimension, _, events, masks, nodes, leaves = design
    # The extra row is a buffer for one node's contribution to its parent's adjoint.
    buffer_index = len(nodes)
    adjoints = np.zeros((buffer_index + 1, 2, dimension))
    has_children = np.zeros(buffer_index, np.int64)
    is_summed = len(gradients) < len(leaves)
    for row in range(len(gradients)):
        for cell in range(row, len(leaves) if is_summed else row + 1):
            for component in range(2):
                for i in range(dimension):
                    adjoints[leaves[cell], component, i] += (
                        weights[cell] * states[leaves[cell], component, i]
                    )
        node = buffer_index - 1 if is_summed else leaves[row]
        while node:
            parent, event = nodes[node, 0], nodes[node, 1]
            # At the end of a sequence χ′ is a multiple of φ′, so χ = χ′ and χ′†Kφ′ is imaginary.
            source = node
            if has_children[node]:
                source = buffer_index
                _apply_projector(events, masks, matrices, event, adjoints, node, buffer_index)
                _add_rotation_gradient(
                    events, event, dimension, adjoints, node, states, node, 1.0, gradients, row
                )
            _add_rotation_gradient(
                events, event, dimension, adjoints, source, states, parent, -1.0, gradients, row
            )
            for component in range(2):
                for i in range(dimension):
                    adjoints[parent, component, i] += adjoints[source, component, i]
                    adjoints[node, component, i] = 0
            has_children[node], has_children[parent] = 0, 1
            node = node - 1 if is_summed else parent
        radial_component = 0.0
        for component in range(2):
            for i in range(dimension):
                radial_component += adjoints[0, component, i] * states[0, component, i]
        for component in range(2):
            for i in range(dimension):
                gradients[row, component * dimension + i] = 2 * (
                    adjoints[0, component, i] - radial_component * states[0, component, i]
                )
                adjoints[0, component, i] = 0


@compile_kernel
def _apply_projector(
    events: np.ndarray,
    masks: np.ndarray,
    matrices: np.ndarray,
    event: int,
    vectors: np.ndarray,
    source: int,
    target: int,
) -> None:
    """Set vectors[target] = P vectors[source]."""
    stride, factor_dimension = uint64(events[event, 0]), uint64(events[event, 1])
    for block in range(0, vectors.shape[2], stride * factor_dimension):
        for base_index in range(uint64(block), uint64(block) + stride):
            for i in range(factor_dimension):
                index = base_index + i * stride
                real = imaginary = 0.0
                if events[event, 2]:
                    for j in range(factor_dimension):
                        a, b = matrices[event, 0, i, j], matrices[event, 1, i, j]
                        c = vectors[source, 0, base_index + j * stride]
                        d = vectors[source, 1, base_index + j * stride]
                        real += a * c - b * d
                        imaginary += a * d + b * c
                elif masks[event, i]:
                    real, imaginary = vectors[source, 0, index], vectors[source, 1, index]
                vectors[target, 0, index], vectors[target, 1, index] = real, imaginary


@compile_kernel
def _add_rotation_gradient(
    events: np.ndarray,
    event: int,
    dimension: int,
    adjoints: np.ndarray,
    adjoint_index: int,
    states: np.ndarray,
    state_index: int,
    sign: float,
    gradients: np.ndarray,
    row: int,
) -> None:
    """Add the derivative of ±2 Re χ†Kφ with respect to the X of the event's frame."""
    if not events[event, 2]:
        return
    stride, factor_dimension = uint64(events[event, 0]), uint64(events[event, 1])
    offset = uint64(events[event, 2] + dimension)
    for block in range(0, dimension, stride * factor_dimension):
        for base_index in range(uint64(block), uint64(block) + stride):
            for i in range(factor_dimension):
                index = base_index + i * stride
                a, b = (
                    sign * adjoints[adjoint_index, 0, index],
                    sign * adjoints[adjoint_index, 1, index],
                )
                c, d = sign * states[state_index, 0, index], sign * states[state_index, 1, index]
                for j in range(factor_dimension):
                    index = base_index + j * stride
                    gradients[row, offset + i * factor_dimension + j] += (
                        (a + b) * states[state_index, 0, index]
                        + (b - a) * states[state_index, 1, index]
                        - (c + d) * adjoints[adjoint_index, 0, index]
                        + (c - d) * adjoints[adjoint_index, 1, index]
                    )
