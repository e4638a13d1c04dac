"""The hand-derived gradients against autograd, on dense matrices and with the same random draws."""

import copy

import numpy as np
import pytest

from qlab import qgcn
from qlab.qgcn import _propagation
from qlab.qgcn._kernels import dropout
from qlab.qgcn._kernels.operations import CsrMatrix
from qlab.qgcn._model import PAPER_MODELS
from qlab.qgcn._networks import convolution, diffusion, residual
from qlab.qgcn._networks.perceptron import WEIGHT_DECAY, Parameter, Perceptron
from qlab.qgcn._networks.receptive_field import Operator
from qlab.qgcn._propagation import CompressedMatrix

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def make_leaf_tensor(torch, array):
    return torch.tensor(array, dtype=torch.float64, requires_grad=True)


def assert_gradient_matches(actual, tensor):
    expected = tensor.grad.numpy()
    assert np.abs(expected).max() > 0
    assert np.abs(actual - expected).max() < 2e-4 * np.abs(expected).max()


def sample_dropped_features(inputs, nodes, rng):
    rows, dense = inputs[nodes], np.zeros(inputs.shape)
    rows.data *= 2 * dropout.sample_dropout_mask(rng, rows.nnz)
    dense[nodes] = rows.toarray()
    return dense


def sample_hidden_mask(node_count, nodes, rng):
    mask = np.zeros((node_count, 64))
    mask[nodes] = 2 * dropout.sample_dropout_mask(rng, 64 * len(nodes)).reshape(-1, 64)
    return mask


def perturb_in_torch(torch, model, eigenvalues, scale_logits, noise):
    steps = torch.sigmoid(scale_logits) * noise
    if model != "qgcn":
        return torch.diag(
            torch.softmax(eigenvalues.log() + steps.diagonal() / eigenvalues.sqrt(), 0)
        )
    off_diagonal = torch.triu(steps / (eigenvalues[:, None] + eigenvalues).sqrt(), 1)
    diagonal = torch.diag(steps.diagonal() / eigenvalues.sqrt())
    factor = torch.eye(len(eigenvalues)) + (diagonal + off_diagonal + off_diagonal.T) / 2
    product = factor @ torch.diag(eigenvalues) @ factor
    return product / product.trace()


@pytest.mark.parametrize(("degree", "radius"), [(2, 2.0), (5, 2.0), (2, 0.0)])
@pytest.mark.parametrize("model", PAPER_MODELS)
def test_convolution_gradients_and_logits_match_torch(
    torch, make_graph_arguments, model, degree, radius
):
    graph, rng = qgcn.Graph(**make_graph_arguments(degree=degree)), np.random.default_rng(1)
    build_operator, perturbation = PAPER_MODELS[model]
    matrix, weights = (
        CompressedMatrix.from_matrix(build_operator(graph.adjacency)),
        Perceptron(60, 3, rng),
    )
    weights.hidden_weights.value *= 10
    spectrum = _propagation.compute_spectrum(matrix, 6)
    adversary = perturbation and convolution.Adversary(perturbation, spectrum, radius)
    network = convolution.ConvolutionNetwork(
        Operator(matrix),
        graph.get_scaled_features(),
        graph.train,
        graph.validation,
        weights,
        adversary,
    )
    initial_logits = rng.standard_normal((6, 6)).astype(np.float32)
    if adversary:
        network.scale_logits.value[:] = initial_logits
    replay_rng = copy.deepcopy(rng)
    loss, _ = network.accumulate_gradients(graph.codes[graph.train], rng)

    hidden_weights, output_weights, scale_logits = (
        make_leaf_tensor(torch, array)
        for array in (
            weights.hidden_weights.value,
            weights.output_weights.value[:, :3],
            initial_logits,
        )
    )
    dense_operator, vectors, spectrum_values = (
        torch.tensor(array.astype(float))
        for array in (matrix @ np.eye(150), spectrum.vectors, spectrum.values)
    )
    operators = [dense_operator]
    if adversary:
        noises = torch.tensor(radius * replay_rng.uniform(-0.5, 0.5, (5, 6, 6)))
        densities = [
            perturb_in_torch(
                torch, model, spectrum_values / spectrum_values.sum(), scale_logits, noise
            )
            for noise in noises
        ]
        operators = [
            dense_operator
            - vectors @ (spectrum_values.sum() * density - spectrum_values.diag()) @ vectors.T
            for density in densities
        ]
    expected_loss, (inputs, hidden, _) = 0, network.dropout_nodes
    for operator in operators:
        features = torch.tensor(
            sample_dropped_features(graph.get_scaled_features(), inputs, replay_rng)
        )
        mask = torch.tensor(sample_hidden_mask(150, hidden, replay_rng))
        logits = (
            operator @ (torch.relu(operator @ features @ hidden_weights) * mask) @ output_weights
        )
        codes = torch.tensor(graph.codes[graph.train])
        expected_loss += torch.nn.functional.cross_entropy(logits[graph.train], codes) / len(
            operators
        )
    expected_loss.backward()

    assert loss == pytest.approx(expected_loss.item(), rel=1e-5)
    assert_gradient_matches(weights.hidden_weights.gradient, hidden_weights)
    assert_gradient_matches(weights.output_weights.gradient[:, :3], output_weights)
    if adversary and radius:
        assert_gradient_matches(-network.scale_logits.gradient, scale_logits)
    expected_logits = (
        dense_operator
        @ torch.relu(
            dense_operator
            @ torch.tensor(graph.get_scaled_features().toarray()).double()
            @ hidden_weights
        )
        @ output_weights
    )
    assert np.allclose(network.compute_logits()[:, :3], expected_logits.detach(), atol=1e-5)
    assert np.allclose(
        network.compute_validation_logits(), network.compute_logits()[graph.validation], atol=1e-5
    )


def test_diffusion_gradients_and_logits_match_torch(torch, graph):
    rng, nodes = np.random.default_rng(1), np.arange(150)
    matrix, weights = (
        _propagation.build_first_order_operator(graph.adjacency),
        Perceptron(60, 3, rng),
    )
    weights.hidden_weights.value *= 30
    config = diffusion.DiffusionConfig(hops=3, consistency=2 * diffusion.WARM_UP_EPOCHS)
    network = diffusion.DiffusionNetwork(
        CsrMatrix.from_csr(matrix),
        CsrMatrix.from_csr(graph.get_scaled_features()),
        graph.train,
        weights,
        config,
    )
    replay_rng = copy.deepcopy(rng)
    network.accumulate_gradients(graph.codes[graph.train], rng)

    hidden_weights, output_weights = (
        make_leaf_tensor(torch, weights.hidden_weights.value),
        make_leaf_tensor(torch, weights.output_weights.value[:, :3]),
    )
    polynomial = torch.tensor(
        sum(np.linalg.matrix_power(matrix.toarray(), k) for k in range(4)) / 4
    ).double()
    features = torch.tensor(sample_dropped_features(graph.get_scaled_features(), nodes, replay_rng))
    node_logits = (
        torch.relu(features @ hidden_weights)
        * torch.tensor(sample_hidden_mask(150, nodes, replay_rng))
    ) @ output_weights
    views = polynomial @ (
        node_logits
        * torch.tensor(2.0 * dropout.sample_dropout_mask(replay_rng, 300).reshape(2, 150, 1))
    )
    target = (views.softmax(2).mean(0) ** (1 / diffusion.TEMPERATURE)).detach()
    consistency_loss = (
        ((views.softmax(2) - target / target.sum(1, keepdim=True)) ** 2).sum(2).mean()
    )
    cross_entropy = -views.log_softmax(2)[:, graph.train, graph.codes[graph.train]].mean()
    (cross_entropy + 2 * consistency_loss).backward()

    assert_gradient_matches(weights.hidden_weights.gradient, hidden_weights)
    assert_gradient_matches(weights.output_weights.gradient[:, :3], output_weights)
    expected_logits = (
        polynomial
        @ torch.relu(torch.tensor(graph.get_scaled_features().toarray()).double() @ hidden_weights)
        @ output_weights
    )
    assert np.allclose(network.compute_logits()[:, :3], expected_logits.detach(), atol=1e-5)


@pytest.mark.parametrize("filters", residual.FILTERS)
def test_residual_gradients_and_logits_match_torch(torch, graph, filters):
    rng, matrix = np.random.default_rng(1), _propagation.build_loopless_operator(graph.adjacency)
    operands = CsrMatrix.from_csr(matrix), CsrMatrix.from_csr(graph.get_scaled_features())
    network = residual.ResidualNetwork(*operands, (60, 3), graph.train, filters, rng)
    replay_rng = copy.deepcopy(rng)
    loss, _ = network.accumulate_gradients(graph.codes[graph.train], rng)

    input_weights, *block_weights, output_weights = weights = [
        make_leaf_tensor(torch, parameter.value) for parameter in network.parameters
    ]
    operator_powers = [torch.tensor(matrix.toarray()).double().matrix_power(k) for k in range(5)]
    filter_bank = [
        sum(float(c) * operator_powers[k] for k, c in enumerate(f))
        for f in residual.compute_filter_coefficients(filters)
    ]

    def apply_layer_norm(state):
        normalized = torch.nn.functional.layer_norm(state[:, 1:], [31])
        return torch.cat([torch.ones(150, 1), normalized], 1)

    def compute_logits(masks):
        state = torch.tensor(graph.get_scaled_features().toarray()).double() @ input_weights
        for inner_weights, outer_weights, (hidden_mask, output_mask) in zip(
            block_weights[::2], block_weights[1::2], masks, strict=True
        ):
            filtered = torch.cat(
                [graph_filter @ apply_layer_norm(state) for graph_filter in filter_bank], 1
            )
            state = (
                state
                + (torch.relu(filtered @ inner_weights) * hidden_mask) @ outer_weights * output_mask
            )
        return apply_layer_norm(state) @ output_weights

    dropout_masks = [
        residual.sample_dropout_mask(replay_rng, (2, 150, 32)) * residual.DROPOUT_SCALE
        for _ in range(6)
    ]
    logits = compute_logits(torch.tensor(np.array(dropout_masks)))[graph.train]
    expected_loss = torch.nn.functional.cross_entropy(
        logits, torch.tensor(graph.codes[graph.train])
    )
    expected_loss.backward()
    assert loss == pytest.approx(expected_loss.item(), rel=1e-4)
    assert np.mean(dropout_masks) == pytest.approx(1, abs=0.01)
    for parameter, tensor in zip(network.parameters, weights, strict=True):
        assert_gradient_matches(parameter.gradient, tensor)
    assert np.allclose(network.compute_logits(), compute_logits([(1, 1)] * 6).detach(), atol=1e-3)


def test_parameter_apply_gradients_matches_torch_adam(torch):
    rng, parameter = np.random.default_rng(0), Parameter(5, 8, WEIGHT_DECAY)
    parameter.value[:] = rng.standard_normal((5, 8))
    tensor = make_leaf_tensor(torch, parameter.value)
    optimizer = torch.optim.Adam([tensor], lr=0.01, weight_decay=WEIGHT_DECAY)
    for gradient in 1e-3 * rng.standard_normal((30, 5, 8)):
        parameter.gradient += gradient
        tensor.grad = torch.tensor(gradient)
        penalty = parameter.apply_gradients(0.01)
        optimizer.step()
    assert np.allclose(parameter.value, tensor.detach(), atol=1e-5)
    assert penalty == pytest.approx(WEIGHT_DECAY / 2 * np.sum(parameter.value**2), rel=1e-5)
