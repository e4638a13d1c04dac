"""A space and its answer sequences, as the arrays that the compiled kernels read.

A *point* is one complex vector: ψ, then the Uᵀ of each frame except a factor's first. A *step* is
one real vector: the real and imaginary parts of a change of ψ, then a matrix X for each U, which
updates it to exp(K) U with the skew-Hermitian K = (X − Xᵀ)/2 + i(X + Xᵀ)/2.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qlab.hsm._space import Space
from qlab.hsm._tables import Order

# Limits on the arithmetic of one optimiser iteration, and on the entries of the Jacobian.
MAX_OPERATIONS, MAX_JACOBIAN_ENTRIES = 100_000_000, 25_000_000


class Design(NamedTuple):
    """A space and a set of orders, as arrays. An *event* is one answer to one variable.

    Attributes
    ----------
    dimension : int
        The length of ψ.
    frames : ndarray of shape (n_rotated_frames, 2)
        The offset of each U in a point, and its dimension.
    events : ndarray of shape (n_events, 3)
        The factor's stride in ψ, its dimension, and the offset of U (0 if U = I).
    masks : ndarray of shape (n_events, max_factor_dimension)
        The diagonal of M.
    nodes : ndarray of shape (n_nodes, 2)
        Each node's parent and last event. Parents precede their children.
    leaves : ndarray of shape (n_cells,)
        The node of each cell.
    """

    dimension: int
    frames: np.ndarray
    events: np.ndarray
    masks: np.ndarray
    nodes: np.ndarray
    leaves: np.ndarray

    @property
    def step_length(self) -> int:
        """The number of entries in a step vector."""
        return 2 * self.dimension + int(np.sum(self.frames[:, 1] ** 2))

    @property
    def operations_per_iteration(self) -> int:
        """The approximate arithmetic operations per iteration; a core does about 10⁹ a second."""
        _, factor_dimensions, is_rotated = self.events[self.nodes[:, 1]].T
        projection_cost = self.dimension * np.sum(
            6 + np.where(is_rotated, 6 + factor_dimensions * 0.6, 0)
        )
        return int(projection_cost + 4 * np.sum(self.frames[:, 1] ** 3) + 30 * self.step_length)

    @property
    def is_within_limits(self) -> bool:
        """Whether the cost of an iteration and the size of the Jacobian are within their limits."""
        jacobian_entry_count = len(self.leaves) * self.step_length
        return (
            self.operations_per_iteration <= MAX_OPERATIONS
            and jacobian_entry_count <= MAX_JACOBIAN_ENTRIES
        )


def build_design(space: Space, orders: Iterable[Order]) -> Design:
    """Build the prefix tree of the answer sequences of ``orders``."""
    frames, members, first_event = [], [], {}
    events: list[tuple[int, int, int]] = []
    next_offset = space.dimension
    for factor_index, (factor, factor_dimension) in enumerate(
        zip(space.factors, space.dimensions, strict=True)
    ):
        stride = math.prod(space.dimensions[factor_index + 1 :])
        for frame in factor:
            offset = 0 if frame == factor[0] else next_offset
            if offset:
                frames.append((offset, factor_dimension))
                next_offset += factor_dimension**2
            for variable, axis_levels in zip(
                frame, space.get_axis_levels(frame, factor_dimension), strict=True
            ):
                first_event[variable] = len(events)
                for level in range(len(space.levels[variable])):
                    events.append((stride, factor_dimension, offset))
                    members.append(np.resize(axis_levels == level, max(space.dimensions)))

    nodes = [(0, 0)]
    leaves: list[int] = []
    nodes_by_prefix: dict[Order, range] = {(): range(1)}
    for order in orders:
        for depth, variable in enumerate(order):
            if order[: depth + 1] not in nodes_by_prefix:
                variable_events = [
                    first_event[variable] + index for index in range(len(space.levels[variable]))
                ]
                child_nodes = [
                    (parent, event)
                    for parent in nodes_by_prefix[order[:depth]]
                    for event in variable_events
                ]
                nodes_by_prefix[order[: depth + 1]] = range(
                    len(nodes), len(nodes) + len(child_nodes)
                )
                nodes += child_nodes
        leaves += nodes_by_prefix[order]
    arrays = (np.array(frames, int).reshape(-1, 2), events, members, nodes, leaves)
    return Design(space.dimension, *map(np.array, arrays))


def sample_point(design: Design, rng: np.random.Generator) -> np.ndarray:
    """Draw a state and unitaries uniformly (Mezzadri 2007)."""
    state = rng.normal(size=2 * design.dimension).view(complex)
    blocks = [state / np.linalg.norm(state)]
    for _, factor_dimension in design.frames:
        unitary, upper_triangular = np.linalg.qr(
            rng.normal(size=(factor_dimension, 2 * factor_dimension)).view(complex)
        )
        blocks.append((unitary * np.sign(upper_triangular.diagonal())).ravel())
    return np.concatenate(blocks)
