"""The terms by which classical models make an answer depend on earlier answers."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from qlab._utils.errors import check_limit
from qlab.hsm._tables import Order, Tables, cache_per_design, get_shape

MAX_COEFFICIENTS, MAX_DENSE_ENTRIES = 3000, 10_000
type Matrix = np.ndarray | sparse.csr_array
# New (n_cells,) masses, and a function from their gradient to the gradients of the old masses and
# of the coefficients.
DistortionResult = tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]
Distortion = Callable[[np.ndarray, np.ndarray], DistortionResult]


def densify_if_small(matrix: sparse.csr_array) -> Matrix:
    """Convert a small matrix to dense, since a sparse product's overhead would dominate."""
    return matrix.toarray() if math.prod(matrix.shape) <= MAX_DENSE_ENTRIES else matrix


def apply_tilt(terms: np.ndarray, masses: np.ndarray, coefficients: np.ndarray) -> DistortionResult:
    """Multiply (n_cells,) masses by exp(terms @ coefficients)."""
    factors = np.exp(terms @ coefficients)
    tilted_masses = masses * factors
    return tilted_masses, lambda gradient: (gradient * factors, (gradient * tilted_masses) @ terms)


def apply_repetition(
    steps: list[tuple[Matrix, Matrix]], masses: np.ndarray, repeat_probability: np.ndarray
) -> DistortionResult:
    """Apply each of the `build_repetition_steps` in turn, with the (1,) ``repeat_probability``."""
    changes = []
    for step, _ in steps:
        changes.append(step @ masses)
        masses = masses + repeat_probability * changes[-1]

    def backpropagate(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probability_gradient = np.zeros(1)
        for (_, transposed), change in zip(steps[::-1], changes[::-1], strict=True):
            probability_gradient += gradient @ change
            gradient = gradient + repeat_probability * (transposed @ gradient)
        return gradient, probability_gradient

    return masses, backpropagate


def build_carry_over_terms(tables: Tables) -> np.ndarray:
    """Return (n_cells, n_terms): agreements with the previous answer, then answers' positions."""
    answers = [(name, level) for name, levels in tables.levels.items() for level in levels[1:]]
    blocks = []
    for order in tables.orders:
        labels = _get_answer_labels(tables, order)
        terms = np.zeros((labels.shape[1], 1 + len(answers)))
        terms[:, 0] = np.sum(labels[1:] == labels[:-1], axis=0)
        for column, (name, level) in enumerate(answers, 1):
            if name in order:
                terms[:, column] = order.index(name) * (labels[order.index(name)] == level)
        blocks.append(terms)
    return np.vstack(blocks) / max(map(len, tables.orders))


def build_repetition_steps(tables: Tables) -> list[tuple[Matrix, Matrix]]:
    """Return for each position the (n_cells, n_cells) change if all repeat the previous answer.

    Each matrix is paired with its transpose. An answer that is not a level of the next question is
    not repeated.
    """
    cell_indices = np.arange(len(tables.counts))
    targets = np.tile(cell_indices, (max(map(len, tables.orders)) - 1, 1))
    for order, table_indices in tables.split_by_table(cell_indices).items():
        labels, codes = (
            _get_answer_labels(tables, order),
            np.indices(table_indices.shape).reshape(len(order), -1),
        )
        for depth in range(1, len(order)):
            is_same = labels[depth - 1, :, None] == np.array(tables.levels[order[depth]])
            new_codes = codes.copy()
            new_codes[depth] = np.where(is_same.any(axis=1), is_same.argmax(axis=1), codes[depth])
            targets[depth - 1, table_indices.ravel()] = table_indices[*new_codes]
    identity = sparse.eye_array(len(cell_indices), format="csr")
    steps = (densify_if_small((identity[target].T - identity).tocsr()) for target in targets)
    return [(step, step.T) for step in steps]


@cache_per_design
def build_logit_terms(tables: Tables) -> tuple[Matrix, np.ndarray, Matrix]:
    """Return each possible answer's terms, each question's size, and each cell's answers."""
    columns: dict[object, int] = {}
    repeats: list[float] = []
    terms, level_counts, paths = [], [], []
    for order, cell_indices in tables.split_by_table(np.arange(len(tables.counts))).items():
        for depth, variable in enumerate(order):
            prefix_shape, first_row = cell_indices.shape[: depth + 1], len(repeats)
            answer_rows = (
                first_row
                + np.arange(cell_indices.size) * math.prod(prefix_shape) // cell_indices.size
            )
            paths.append([cell_indices.ravel(), answer_rows])
            level_counts += [prefix_shape[-1]] * math.prod(prefix_shape[:-1])
            for row_index, (*earlier_levels, level) in enumerate(
                np.ndindex(prefix_shape), first_row
            ):
                if level:
                    current_answer, earlier_answers = (
                        (variable, level),
                        list(zip(order, earlier_levels, strict=False)),
                    )
                    keys = [
                        current_answer,
                        *((current_answer, name) for name, _ in earlier_answers),
                    ]
                    interactions = [
                        frozenset([current_answer, answer])
                        for answer in earlier_answers
                        if answer[1]
                    ]
                    terms += [
                        (row_index, columns.setdefault(key, len(columns)))
                        for key in [*keys, *interactions]
                    ]
            labels = _get_answer_labels(tables, order[: depth + 1])
            is_repeat = (labels[-1] == labels[max(depth - 1, 0)]).reshape(-1, prefix_shape[-1])
            repeats += list((1.0 * is_repeat - is_repeat[:, :1]).ravel())
    check_limit("It", len(columns), "coefficients", MAX_COEFFICIENTS)
    indicators = [
        sparse.csr_array((np.ones(indices.shape[1]), tuple(indices)))
        for indices in (np.transpose(terms), np.hstack(paths))
    ]
    design_matrix = sparse.hstack([indicators[0], np.c_[repeats]], format="csr")
    return densify_if_small(design_matrix), np.array(level_counts), densify_if_small(indicators[1])


def _get_answer_labels(tables: Tables, order: Order) -> np.ndarray:
    """Return the (n_questions, n_cells) answer labels of one table."""
    codes = np.indices(get_shape(tables.levels, order)).reshape(len(order), -1)
    return np.array(
        [
            np.take(tables.levels[name], level_codes)
            for name, level_codes in zip(order, codes, strict=True)
        ]
    )
