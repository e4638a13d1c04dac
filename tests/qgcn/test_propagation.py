import numpy as np
import pytest
from scipy import sparse

from qlab import QlabError
from qlab.qgcn import _propagation
from qlab.qgcn._networks.receptive_field import Operator
from qlab.qgcn._propagation import CompressedMatrix


@pytest.fixture(params=[300, 200])
def weighted_adjacency(request, make_graph_arguments):
    unique_count = request.param
    weights = np.triu(np.random.default_rng(0).uniform(0.1, 5, (300, 300)))
    adjacency = make_graph_arguments(300, degree=3)["adjacency"].toarray() * (weights + weights.T)
    # The nodes from unique_count on are copies of other nodes, with the same edges.
    source_nodes = np.append(np.arange(unique_count), np.arange(300 - unique_count) % 60)
    adjacency = adjacency[np.ix_(source_nodes, source_nodes)]
    assert not adjacency.sum(axis=1).all()
    return adjacency


def normalize_symmetrically(matrix):
    return matrix / np.sqrt(np.outer(matrix.sum(axis=1), matrix.sum(axis=1)))


@pytest.mark.parametrize("degree", [1.5, 4])
def test_get_submatrix_matches_slice_of_high_order_operator(make_graph_arguments, degree):
    rng, matrix = (
        np.random.default_rng(0),
        _propagation.build_high_order_operator(make_graph_arguments(600, 0, degree)["adjacency"]),
    )
    assert matrix.core.shape[0] < 600
    operator, dense = Operator(matrix), matrix @ np.eye(600)
    for sizes in ((600, 600), (595, 600), (20, 400), (400, 20)):
        targets, sources = (rng.permutation(600)[:node_count] for node_count in sizes)
        values = rng.standard_normal((len(sources), 64), "f")
        actual = operator.get_submatrix(targets, sources).matmul(values)
        assert np.allclose(actual, dense[np.ix_(targets, sources)] @ values, atol=1e-5)


def test_build_first_order_operator_matches_definition(weighted_adjacency):
    mean_weight = weighted_adjacency[weighted_adjacency > 0].mean()
    expected = normalize_symmetrically(weighted_adjacency / mean_weight + np.eye(300))
    actual = _propagation.build_first_order_operator(sparse.csr_array(weighted_adjacency))
    assert np.allclose(actual.toarray(), expected)


def test_build_high_order_operator_matches_definition(weighted_adjacency):
    degrees = weighted_adjacency.sum(axis=1, keepdims=True)
    transitions = weighted_adjacency / np.where(degrees, degrees, 1)
    visits = sum(np.linalg.matrix_power(transitions, power) for power in range(1, 6)) / 5
    visits[(visits < 1e-4) | np.eye(300, dtype=bool)] = 0
    expected = normalize_symmetrically(visits + visits.T + 2 * np.eye(300))
    actual = _propagation.build_high_order_operator(sparse.csr_array(weighted_adjacency))
    assert np.allclose(actual @ np.eye(300), expected)


@pytest.mark.parametrize(
    "build_operator",
    [_propagation.build_first_order_operator, _propagation.build_high_order_operator],
)
@pytest.mark.parametrize("node_count", [100, 600])
def test_compute_spectrum_matches_eigenpairs_of_largest_component(
    make_graph_arguments, node_count, build_operator
):
    operator = CompressedMatrix.from_matrix(
        build_operator(make_graph_arguments(node_count, degree=3)["adjacency"])
    )
    actual = _propagation.compute_spectrum(operator, 10)
    assert node_count / 2 < len(actual.nodes) < node_count
    laplacian = np.eye(node_count) - operator @ np.eye(node_count)
    expected = np.linalg.eigvalsh(laplacian[np.ix_(actual.nodes, actual.nodes)])[::-1]
    assert np.allclose(actual.values, expected[:10], atol=1e-5)
    assert np.allclose(laplacian @ actual.vectors, actual.vectors * actual.values, atol=1e-4)


def test_build_high_order_operator_rejects_too_many_entries():
    endpoints = np.random.default_rng(0).integers(100_000, size=(2, 500_000))
    adjacency = sparse.csr_array((np.ones(500_000), tuple(endpoints)), (100_000, 100_000))
    with pytest.raises(QlabError, match=r"has .* entries.*'auto'"):
        _propagation.build_high_order_operator(adjacency + adjacency.T)
