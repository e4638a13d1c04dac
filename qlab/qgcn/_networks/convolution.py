"""The paper's five models: logits = Ã ReLU(ÃXW₀)W₁, with an optional perturbation of Ã."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qlab.qgcn._kernels import blocked_csr, dropout, operations
from qlab.qgcn._networks.perceptron import Parameter, Perceptron
from qlab.qgcn._networks.perturbations import Perturbation
from qlab.qgcn._networks.receptive_field import Operator, ReceptiveField, Submatrix
from qlab.qgcn._propagation import Spectrum

LEARNING_RATE, DRAW_COUNT = 0.01, 5


@dataclass(frozen=True)
class Adversary:
    """The perturbation of Ã: its function, the eigenspace that it acts on, and its radius."""

    perturbation: Perturbation
    spectrum: Spectrum
    radius: float


class ConvolutionNetwork:
    """A two-layer graph convolutional network, with hand-derived gradients.

    With an adversary, the loss is the mean over `DRAW_COUNT` draws, in each of which both layers
    use Ã − UΔUᵀ with Δ = t(ρ′ − Λ). That matrix is never formed. It couples all nodes of U's
    component, so the passes are restricted to the training nodes' receptive field only at radius 0.

    Attributes
    ----------
    dropout_nodes
        The nodes of each layer that a perturbation of non-zero radius would affect.
    """

    def __init__(
        self,
        operator: Operator,
        features: sparse.csr_array,
        train: np.ndarray,
        validation: np.ndarray,
        weights: Perceptron,
        adversary: Adversary | None = None,
    ) -> None:
        self.weights, self._adversary = weights, adversary
        self._operator, self._features = operator, features
        component_nodes = adversary.spectrum.nodes if adversary else None
        self.dropout_nodes = layer_nodes = operator.find_layer_nodes(train, component_nodes)
        if adversary:
            vectors = adversary.spectrum.vectors
            self.scale_logits = Parameter(vectors.shape[1], vectors.shape[1], 0.0)
            bases = [sparse.csr_array(vectors[nodes]) for nodes in layer_nodes if adversary.radius]
            self._projections = [
                blocked_csr.convert_to_fastest_format(basis.T.tocsr()) for basis in bases
            ]
            self._expansions = [blocked_csr.convert_to_fastest_format(basis) for basis in bases]
            layer_nodes = layer_nodes if adversary.radius else operator.find_layer_nodes(train)
        self._train_field = ReceptiveField(operator, features, layer_nodes)
        self._validation_field = ReceptiveField(
            operator, features, operator.find_layer_nodes(validation)
        )
        # Masks are sampled for all `dropout_nodes`, so that dropout is the same at every radius.
        input_indices, self._hidden_mask_indices = map(
            np.searchsorted, self.dropout_nodes[:2], layer_nodes, strict=False
        )
        row_offsets = np.cumsum(np.append(0, np.diff(features.indptr)[self.dropout_nodes[0]]))
        self._feature_bit_offsets, self._feature_bit_count = (
            row_offsets[input_indices],
            int(row_offsets[-1]),
        )

    def accumulate_gradients(
        self, codes: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Accumulate the gradients; return the training nodes' cross-entropy and accuracy."""
        if self._adversary is None:
            return self._run_forward_backward(codes, rng, None)[:2]
        eigenvalues, radius = self._adversary.spectrum.values, self._adversary.radius
        trace, metric_sums = eigenvalues.sum(), np.zeros(2)
        for noise in radius * rng.uniform(-0.5, 0.5, (DRAW_COUNT, *self.scale_logits.value.shape)):
            if not radius:
                metric_sums += self._run_forward_backward(codes, rng, None)[:2]
                continue
            perturbed, backpropagate = self._adversary.perturbation(
                eigenvalues / trace, self.scale_logits.value, noise
            )
            delta = (trace * perturbed - np.diag(eigenvalues)).astype(np.float32)
            *metrics, gradient = self._run_forward_backward(codes, rng, delta)
            # The adversary maximises the loss, so its gradient is negated.
            self.scale_logits.gradient -= backpropagate(trace * gradient)
            metric_sums += metrics
        return metric_sums[0] / DRAW_COUNT, metric_sums[1] / DRAW_COUNT

    def apply_gradients(self) -> float:
        """Apply one Adam step to all parameters, and return the weight penalty."""
        if self._adversary:
            self.scale_logits.apply_gradients(LEARNING_RATE)
        return self.weights.apply_gradients(LEARNING_RATE)

    def compute_validation_logits(self) -> np.ndarray:
        """Return the logits of the validation nodes."""
        return self._validation_field.compute_logits(self.weights)

    def compute_logits(self) -> np.ndarray:
        """Return the logits of all nodes."""
        layer_nodes = (self._operator.nodes,) * 3
        return ReceptiveField(self._operator, self._features, layer_nodes).compute_logits(
            self.weights
        )

    def _run_forward_backward(
        self, codes: np.ndarray, rng: np.random.Generator, delta: np.ndarray | None
    ) -> tuple[float, float, np.ndarray]:
        """Run both passes with new dropout masks; return loss, accuracy and the gradient of Δ."""
        field, weights = self._train_field, self.weights
        feature_mask = dropout.sample_packed_mask(rng, self._feature_bit_count)
        features = dropout.DropoutCsrMatrix(field.features, feature_mask, self._feature_bit_offsets)
        hidden, first_modes = self._propagate_layer(
            field.first_operator, features.matmul(weights.hidden_weights.value), delta, 0
        )
        hidden_mask = dropout.sample_packed_mask(
            rng, len(self.dropout_nodes[1]) * dropout.HIDDEN_UNITS
        )[self._hidden_mask_indices]
        logits, second_modes = self._propagate_layer(
            field.second_operator, weights.compute_output(hidden, hidden_mask), delta, 1
        )

        loss, accuracy, gradient = operations.compute_cross_entropy(
            logits, codes, weights.class_count
        )
        if self._adversary:
            gradient /= DRAW_COUNT
        gradient, second_gradient_modes = self._propagate_layer(
            field.second_transposed, gradient, delta, 2, -1
        )
        gradient = weights.backpropagate_output(hidden, gradient)
        gradient, first_gradient_modes = self._propagate_layer(
            field.first_transposed, gradient, delta, 1, -1
        )
        features.add_transposed_matmul(gradient, weights.hidden_weights.gradient)
        return (
            loss,
            accuracy,
            -(first_gradient_modes @ first_modes.T + second_gradient_modes @ second_modes.T),
        )

    def _propagate_layer(
        self,
        submatrix: Submatrix,
        values: np.ndarray,
        delta: np.ndarray | None,
        layer: int,
        direction: int = 1,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (Ã − UΔUᵀ)V and UᵀV, for ``values`` V on ``layer`` (0 input, 1 hidden, 2 output).

        The first result is on the layer ``layer + direction``.
        """
        propagated = submatrix.matmul(values)
        if delta is None:
            return propagated, np.zeros((0, 0))
        modes = self._projections[layer].matmul(values)
        self._expansions[layer + direction].add_matmul(-delta @ modes, propagated)
        return propagated, modes
