"""Classical models of contingency tables. Each returns probabilities and a parameter count."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.sparse.linalg import lsqr

from qlab._utils.errors import check_limit
from qlab.hsm import _order_terms
from qlab.hsm._tables import Tables, cache_per_design, get_shape

__all__ = ["CARRY_OVER", "JOINT", "MODELS", "fit_carry_over", "fit_joint", "fit_repeated_answers"]

MAX_JOINT_CELLS, MAX_JOINT_TERMS = 20_000, 4_000_000
MIN_PROBABILITY = 1e-100
JOINT, ORDER_LOGIT = "joint distribution", "classical order effects"
CARRY_OVER, REPEATED_ANSWERS = "joint with carry-over", "joint with repeated answers"
MAX_ITERATIONS, EM_TOLERANCE = 5000, 1e-5
Bounds = list[tuple[float, float]]


class BaselineFit(NamedTuple):
    """A fitted classical model."""

    probabilities: np.ndarray
    n_parameters: int


def fit_saturated(tables: Tables) -> BaselineFit:
    """Give each cell its observed proportion."""
    return BaselineFit(tables.counts / tables.totals, tables.free_cell_count)


def fit_independence(tables: Tables) -> BaselineFit:
    """Fit one distribution for each variable, independent of other questions and answers."""
    pooled_margins = {
        name: sum(tables.compute_margins([name]).values()) for name in tables.variables
    }
    blocks = [
        math.prod(np.ix_(*(pooled_margins[name] / np.sum(pooled_margins[name]) for name in order)))
        for order in tables.orders
    ]
    parameter_count = sum(len(levels) - 1 for levels in tables.levels.values())
    return BaselineFit(np.concatenate([np.ravel(block) for block in blocks]), parameter_count)


def fit_joint(tables: Tables) -> BaselineFit:
    """Fit one distribution over all variables, of which every table is a margin.

    Parameters
    ----------
    tables : Tables
        The data.

    Returns
    -------
    probabilities : ndarray of shape (n_cells,)
        The fitted probabilities, in the order of ``tables.counts``.
    n_parameters : int
        The number of identifiable parameters.
    """
    return BaselineFit(
        build_marginal_map(tables) @ estimate_joint_distribution(tables),
        count_joint_parameters(tables),
    )


def estimate_joint_distribution(tables: Tables) -> np.ndarray:
    """Return the maximum-likelihood (n_joint_cells,) distribution, last variable fastest."""
    margins = build_marginal_map(tables)
    if all(len(order) == len(tables.levels) for order in tables.orders):
        return margins.T @ tables.counts / tables.counts.sum()
    return _optimize_joint(
        tables, partial(_order_terms.apply_tilt, np.zeros((len(tables.counts), 0))), []
    )[0]


@cache_per_design
def count_joint_parameters(tables: Tables) -> int:
    """Count Π(levels − 1) parameters for each set of variables that were asked together."""
    subsets = {
        subset
        for names in {tuple(sorted(order)) for order in tables.orders}
        for subset_size in range(1, len(names) + 1)
        for subset in itertools.combinations(names, subset_size)
    }
    return sum(math.prod(n - 1 for n in get_shape(tables.levels, subset)) for subset in subsets)


def fit_carry_over(tables: Tables) -> BaselineFit:
    """Fit a joint distribution with log-linear order effects.

    Each table adds to the joint log-probabilities one term for each agreement with the previous
    answer, which is negative for contrast, and for each answer a trend with its question's
    position.

    Parameters
    ----------
    tables : Tables
        The data.

    Returns
    -------
    probabilities : ndarray of shape (n_cells,)
        The fitted probabilities, in the order of ``tables.counts``.
    n_parameters : int
        The number of identifiable parameters.
    """
    return _fit_distorted_joint(tables, _build_carry_over_family(tables))


def fit_repeated_answers(tables: Tables) -> BaselineFit:
    """Fit a joint distribution of opinions, and a probability of repeating the last answer.

    For two yes-or-no questions this classical process implies the QQ equality.

    Parameters
    ----------
    tables : Tables
        The data.

    Returns
    -------
    probabilities : ndarray of shape (n_cells,)
        The fitted probabilities, in the order of ``tables.counts``.
    n_parameters : int
        The number of identifiable parameters.
    """
    return _fit_distorted_joint(tables, _build_repetition_family(tables))


def compute_joint_distance(tables: Tables) -> float:
    """Return the L∞ distance from the cell proportions to the nearest joint distribution's.

    This linear program gives 0 exactly when a joint distribution reproduces every table.
    """
    margins, observed = (
        sparse.csr_array(build_marginal_map(tables)),
        fit_saturated(tables).probabilities,
    )
    distance_column, joint_cell_count = -np.ones((len(observed), 1)), margins.shape[1]
    result = optimize.linprog(
        np.append(np.zeros(joint_cell_count), 1),
        sparse.block_array(
            [[margins, distance_column], [-margins, sparse.csr_array(distance_column)]]
        ),
        np.concatenate([observed, -observed]),
        [np.append(np.ones(joint_cell_count), 0)],
        [1],
    )
    return max(float(result.fun), 0.0)


def fit_bayes_net(tables: Tables) -> BaselineFit:
    """Fit by EM the forest of strongest pairwise links (Chow & Liu 1968) that BIC supports."""
    margins, joint_shape = build_marginal_map(tables), get_shape(tables.levels, tables.variables)
    gains = np.zeros((len(joint_shape), len(joint_shape)))
    for pair in itertools.combinations(range(len(joint_shape)), 2):
        if pair_margins := tables.compute_margins([tables.variables[axis] for axis in pair]):
            pooled = np.sum(list(pair_margins.values()), axis=0)
            bic_penalty = math.prod(joint_shape[axis] - 1 for axis in pair) * math.log(
                tables.counts.sum()
            )
            gains[pair] = max(float(compute_independence_g2(pooled)) - bic_penalty, 0)
    edges = list(zip(*minimum_spanning_tree(-gains).nonzero(), strict=True))

    def marginalize(distribution: np.ndarray, *retained_axes: int) -> np.ndarray:
        return (
            distribution.sum(
                tuple(set(range(len(joint_shape))) - set(retained_axes)), keepdims=True
            )
            + MIN_PROBABILITY
        )

    distribution, g2, transposed = (
        np.full(joint_shape, 1 / math.prod(joint_shape)),
        math.inf,
        margins.T,
    )
    for _ in range(MAX_ITERATIONS):
        probabilities = margins @ distribution.ravel()
        if g2 - (g2 := tables.compute_g2(probabilities)) < EM_TOLERANCE:
            break
        expected = distribution * (
            transposed @ (tables.counts / (probabilities + MIN_PROBABILITY))
        ).reshape(joint_shape)
        expected /= expected.sum()
        marginals = [marginalize(expected, axis) for axis in range(len(joint_shape))]
        edge_factors = [
            marginalize(expected, a, b) / (marginals[a] * marginals[b]) for a, b in edges
        ]
        distribution = np.asarray(math.prod(marginals + edge_factors))
    parameter_count = (
        sum(joint_shape)
        - len(joint_shape)
        + sum((joint_shape[a] - 1) * (joint_shape[b] - 1) for a, b in edges)
    )
    return BaselineFit(probabilities, parameter_count)


def fit_order_logit(tables: Tables) -> BaselineFit:
    """Fit a classical process with order effects: each answer is a multinomial logit.

    Its log odds are a constant, a shift for each earlier question, a symmetric association with
    each earlier answer, and one term for repeating the last answer. Having only pairwise terms, it
    is the baseline for tables too sparse for a full joint distribution.
    """
    terms, level_counts, paths = _order_terms.build_logit_terms(tables)
    offsets, counts = np.cumsum(level_counts) - level_counts, tables.counts @ paths
    totals = np.repeat(np.add.reduceat(counts, offsets), level_counts)
    # A first level has no terms, so each other level's row is already a contrast.
    gram = terms.T @ (terms * (totals + 1e-4 * totals.max())[:, None])
    eigenvalues, eigenvectors = np.linalg.eigh(
        gram if isinstance(gram, np.ndarray) else gram.toarray()
    )
    # Whitened coefficients are identified, and converge in far fewer steps.
    is_identified = eigenvalues > 1e-12 * eigenvalues[-1]
    basis, transposed = (
        eigenvectors[:, is_identified] / np.sqrt(eigenvalues[is_identified]),
        terms.T,
    )

    def compute_log_probabilities(coefficients: np.ndarray) -> np.ndarray:
        logits = terms @ (basis @ coefficients)
        return logits - np.logaddexp.reduceat(logits, offsets).repeat(level_counts)

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = compute_log_probabilities(coefficients)
        return -counts @ log_probabilities, transposed @ (
            totals * np.exp(log_probabilities) - counts
        ) @ basis

    solution = _minimize_loss(compute_loss, np.zeros(basis.shape[1]))
    return BaselineFit(np.exp(paths @ compute_log_probabilities(solution)), len(solution))


MODELS = {
    CARRY_OVER: fit_carry_over,
    REPEATED_ANSWERS: fit_repeated_answers,
    ORDER_LOGIT: fit_order_logit,
    JOINT: fit_joint,
    "Bayes net": fit_bayes_net,
    "independence": fit_independence,
    "saturated": fit_saturated,
}


def compute_independence_g2(counts: np.ndarray) -> np.ndarray:
    """Return the G² of independence of (..., rows, columns) tables."""
    rows, columns = counts.sum(axis=-1, keepdims=True), counts.sum(axis=-2, keepdims=True)
    expected = rows * columns / rows.sum(axis=-2, keepdims=True)
    return np.maximum(2 * special.rel_entr(counts, expected).sum(axis=(-2, -1)), 0)


@cache_per_design
def build_marginal_map(tables: Tables) -> _order_terms.Matrix:
    """Return the (n_cells, n_joint_cells) matrix that sums a joint distribution into tables."""
    joint_shape = get_shape(tables.levels, tables.variables)
    joint_cell_count = math.prod(joint_shape)
    check_limit("A joint distribution", joint_cell_count, "cells", MAX_JOINT_CELLS)
    check_limit("Its map", joint_cell_count * len(tables.orders), "cells × tables", MAX_JOINT_TERMS)
    answers = dict(
        zip(tables.variables, np.indices(joint_shape).reshape(len(joint_shape), -1), strict=True)
    )
    cell_indices = tables.split_by_table(np.arange(len(tables.counts)))
    rows = np.concatenate(
        [cell_indices[order][*(answers[name] for name in order)] for order in tables.orders]
    )
    entries = np.ones(len(rows)), (rows, np.tile(np.arange(joint_cell_count), len(cell_indices)))
    return _order_terms.densify_if_small(
        sparse.csr_array(entries, (len(tables.counts), joint_cell_count))
    )


class _DistortionFamily(NamedTuple):
    """A distortion of joint margins, its coefficients' bounds, and the total parameter count."""

    distort: _order_terms.Distortion
    bounds: Bounds
    n_parameters: int


@cache_per_design
def _build_carry_over_family(tables: Tables) -> _DistortionFamily:
    terms = _order_terms.build_carry_over_terms(tables)
    return _build_family(
        tables, partial(_order_terms.apply_tilt, terms), [(-50, 50)] * terms.shape[1]
    )


@cache_per_design
def _build_repetition_family(tables: Tables) -> _DistortionFamily:
    return _build_family(
        tables,
        partial(_order_terms.apply_repetition, _order_terms.build_repetition_steps(tables)),
        [(0, 0.999)],
    )


def _build_family(
    tables: Tables, distort: _order_terms.Distortion, bounds: Bounds
) -> _DistortionFamily:
    margins = build_marginal_map(tables)
    # A coefficient is counted if, at a random joint distribution, no change of that distribution
    # has the same effect.
    random_margins = margins @ np.random.default_rng(0).dirichlet(np.full(margins.shape[1], 4))
    residuals = []
    for step in np.eye(len(bounds)):
        # Complex-step differentiation gives a derivative without cancellation error.
        derivative = (
            tables.normalize_per_table(distort(random_margins, 1e-20j * step)[0]).imag * 1e20
        )
        residuals.append(
            derivative - margins @ lsqr(margins, derivative, atol=1e-12, btol=1e-12)[0]
        )
    extra_parameter_count = np.linalg.matrix_rank(residuals, tol=1e-8)
    return _DistortionFamily(
        distort, bounds, count_joint_parameters(tables) + int(extra_parameter_count)
    )


def _fit_distorted_joint(tables: Tables, family: _DistortionFamily) -> BaselineFit:
    distribution, coefficients = _optimize_joint(tables, family.distort, family.bounds)
    masses, _ = family.distort(
        build_marginal_map(tables) @ distribution + MIN_PROBABILITY, coefficients
    )
    return BaselineFit(tables.normalize_per_table(masses), family.n_parameters)


def _optimize_joint(
    tables: Tables, distort: _order_terms.Distortion, bounds: Bounds
) -> tuple[np.ndarray, np.ndarray]:
    """Return the maximum-likelihood joint distribution and distortion coefficients."""
    margins, counts, coefficient_count = build_marginal_map(tables), tables.counts, len(bounds)
    transposed = margins.T

    def compute_loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        # Squared parameters need no bounds and can reach a probability of 0, unlike logarithms.
        coefficients, roots = values[:coefficient_count], values[coefficient_count:]
        masses, backpropagate = distort(margins @ roots**2 + MIN_PROBABILITY, coefficients)
        expected = tables.totals * tables.normalize_per_table(masses)
        margin_gradient, coefficient_gradient = backpropagate((expected - counts) / masses)
        gradient = np.concatenate(
            [coefficient_gradient, 2 * roots * (transposed @ margin_gradient)]
        )
        return special.kl_div(counts, expected).sum(), gradient

    pooled = transposed @ (counts + 0.5)
    initial_values = np.append(np.zeros(coefficient_count), np.sqrt(pooled / pooled.sum()))
    solution = _minimize_loss(
        compute_loss,
        initial_values,
        bounds + [(-np.inf, np.inf)] * len(pooled) if coefficient_count else None,
    )
    return solution[coefficient_count:] ** 2 / np.sum(solution[coefficient_count:] ** 2), solution[
        :coefficient_count
    ]


def _minimize_loss(
    compute_loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    initial_values: np.ndarray,
    bounds: Bounds | None = None,
) -> np.ndarray:
    settings = {
        "method": "L-BFGS-B",
        "options": {"ftol": 1e-13, "gtol": 1e-6, "maxiter": MAX_ITERATIONS},
    }
    return optimize.minimize(compute_loss, initial_values, jac=True, bounds=bounds, **settings).x
