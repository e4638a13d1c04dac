import numpy as np
import pytest

from qlab import QlabError, qgcn
from qlab.qgcn._networks import perturbations

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
EIGENVALUES = np.array([0.4, 0.3, 0.2, 0.1])


def make_qubit(bloch):
    return (np.eye(2) + np.tensordot(bloch, PAULI, 1)) / 2


def test_density_matrix_of_complete_graph_is_maximally_mixed_off_constant_vector():
    assert np.allclose(qgcn.density_matrix(1 - np.eye(5)), (np.eye(5) - 1 / 5) / 4)


@pytest.mark.parametrize(
    ("first", "second"), [([0.1, 0.5, -0.3], [0.6, 0, 0.2]), ([0, 0, 1], [1, 0, 0])]
)
def test_bures_distance_of_qubits_matches_hubner_formula(first, second):
    a, b = np.array(first), np.array(second)
    fidelity = (1 + a @ b + np.sqrt((1 - a @ a) * (1 - b @ b))) / 2
    assert qgcn.bures_distance(make_qubit(a), make_qubit(b)) == pytest.approx(
        np.sqrt(2 - 2 * fidelity**0.5)
    )


def test_quantum_fisher_information_of_qubit_matches_closed_form_and_definition():
    bloch = np.array([0.2, -0.4, 0.5])
    density = make_qubit(bloch)
    information = qgcn.quantum_fisher_information(density, PAULI / 2)
    assert np.allclose(information, np.eye(3) + np.outer(bloch, bloch) / (1 - bloch @ bloch))
    a, b, _ = qgcn.symmetric_logarithmic_derivative(density, PAULI / 2)
    assert np.allclose(density @ a + a @ density, PAULI[0])
    assert np.trace(density @ (a @ b + b @ a)) / 2 == pytest.approx(information[0, 1])


def test_quantum_fisher_information_of_pure_qubit_is_one():
    assert np.allclose(qgcn.quantum_fisher_information(make_qubit([0, 0, 1]), PAULI[:1] / 2), 1)


def test_classical_and_quantum_fisher_information_match_bernoulli_formula():
    assert np.allclose(qgcn.classical_fisher_information([0.2, 0.8], [[1, -1]]), 1 / 0.16)
    assert np.allclose(qgcn.quantum_fisher_information(np.diag([0.2, 0.8]), PAULI[2:]), 1 / 0.16)


def test_perturbations_have_bures_distance_predicted_by_metric():
    rng = np.random.default_rng(0)
    scale_logits, noise = rng.standard_normal((4, 4)), 1e-3 * rng.uniform(-0.5, 0.5, (4, 4))
    density, steps = np.diag(EIGENVALUES), noise / (1 + np.exp(-scale_logits))
    diagonal_term = (
        steps.diagonal() @ steps.diagonal() - (steps.diagonal() @ EIGENVALUES**0.5) ** 2
    ) / 4
    off_diagonal_term = np.sum(np.triu(steps, 1) ** 2) / 4
    for perturb, expected in (
        (perturbations.perturb_eigenvalues, diagonal_term),
        (perturbations.perturb_eigenvectors, diagonal_term + off_diagonal_term),
    ):
        perturbed, _ = perturb(EIGENVALUES, scale_logits, noise)
        assert qgcn.bures_distance(density, perturbed) ** 2 == pytest.approx(expected, rel=2e-3)
        assert qgcn.bures_metric(density, perturbed - density) == pytest.approx(expected, rel=2e-3)


def test_perturb_eigenvectors_with_diagonal_noise_matches_perturb_eigenvalues():
    arguments = EIGENVALUES, np.zeros((4, 4)), np.diag([1e-3, -2e-3, 0, 3e-3])
    expected, actual = (
        perturbations.perturb_eigenvalues(*arguments)[0],
        perturbations.perturb_eigenvectors(*arguments)[0],
    )
    assert np.abs(expected - actual).max() < 0.01 * np.abs(expected - np.diag(EIGENVALUES)).max()


@pytest.mark.parametrize(
    "matrix", [np.eye(2), [[0.5, 1], [0, 0.5]], np.diag([2, -1]), np.eye(3) / 3]
)
def test_bures_distance_rejects_invalid_or_mismatched_density_matrix(matrix):
    with pytest.raises(QlabError):
        qgcn.bures_distance(np.eye(2) / 2, matrix)
