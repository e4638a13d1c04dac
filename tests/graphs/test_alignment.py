import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.stats import entropy

from qlab.graphs import GraphClassifier, _alignment, _walks
from qlab.graphs._collection import as_graphs

DEGENERATE_GRAPHS = [nx.empty_graph(1), nx.disjoint_union(nx.path_graph(3), nx.path_graph(3))]
SYMMETRIC_GRAPHS = [nx.complete_graph(5), nx.cycle_graph(6), nx.petersen_graph(), nx.star_graph(4)]


@pytest.mark.parametrize(
    "graph", [*DEGENERATE_GRAPHS, *SYMMETRIC_GRAPHS, nx.gnp_random_graph(7, 0.5, 1)]
)
def test_compute_average_mixing_matches_the_simulated_time_average(graph):
    adjacency = nx.to_numpy_array(graph)
    step, state, probability_sum = expm(-0.37j * adjacency), np.eye(len(graph)), 0
    for _ in range(20_000):
        state = step @ state
        probability_sum += np.abs(state) ** 2
    np.testing.assert_allclose(
        _walks.compute_average_mixing(adjacency[None])[0], probability_sum / 20_000, atol=2e-3
    )


@given(st.integers(0, 1000), st.integers(1, 9))
def test_compute_average_mixing_is_doubly_stochastic(seed, vertex_count):
    upper = np.triu(np.random.default_rng(seed).poisson(0.4, (5, vertex_count, vertex_count)))
    mixing = _walks.compute_average_mixing(upper + upper.mT)
    assert mixing.min() >= 0
    np.testing.assert_allclose([mixing.sum(axis=1), mixing.sum(axis=2)], 1)


def test_compute_depth_entropies_matches_networkx_ego_graphs():
    graphs = [
        *DEGENERATE_GRAPHS,
        *(nx.gnp_random_graph(vertex_count, 0.25, vertex_count) for vertex_count in (9, 6, 9)),
    ]
    balls = [
        [nx.ego_graph(graph, vertex, radius) for radius in (1, 2, 3)]
        for graph in graphs
        for vertex in graph
    ]
    expected = [
        [entropy([d for _, d in ball.degree]) if ball.edges else 0 for ball in row] for row in balls
    ]
    np.testing.assert_allclose(
        _alignment.compute_depth_entropies(as_graphs(graphs), 3), expected, atol=1e-8
    )


def test_fit_align_matches_the_matrix_products_of_the_paper():
    graphs = [nx.gnp_random_graph(9, 0.3, seed) for seed in range(4)]
    labels = np.arange(9) % 2
    pairs = [(nx.to_numpy_array(graph), labels) for graph in graphs]
    aligned = GraphClassifier(n_prototypes=5).fit_align(pairs)
    C = np.eye(5)[aligned.prototype_indices[18:27]]
    np.testing.assert_array_equal(aligned.adjacency[2], C.T @ (pairs[2][0] + np.eye(9)) @ C)
    np.testing.assert_array_equal(
        aligned.features[2], C.T @ np.column_stack([np.ones(9), 1 - labels, labels])
    )
