"""The model "diffusion": a perceptron's logits, propagated by a polynomial of Ã."""

from dataclasses import dataclass

import numpy as np

from qlab.qgcn._kernels import dropout, operations
from qlab.qgcn._kernels.operations import CsrMatrix
from qlab.qgcn._networks.perceptron import WEIGHT_DECAY, Perceptron

VIEW_COUNT, EPOCHS, REFERENCE_LABEL_COUNT = 2, 1000, 140
LEARNING_RATE, TEMPERATURE, WARM_UP_EPOCHS = 0.02, 0.3, 100
# Clipping the shifted logits keeps the sharpened probabilities clear of subnormal numbers.
MIN_SHIFTED_LOGIT = -16


@dataclass(frozen=True)
class DiffusionConfig:
    """The order K of the polynomial, and the weight of the consistency loss."""

    hops: int
    consistency: float


# 16 hops suit very few labels, and 2 hops suit edges that are weakly related to the labels.
CANDIDATES = (
    DiffusionConfig(8, 2.0),
    DiffusionConfig(4, 3.0),
    DiffusionConfig(16, 0.0),
    DiffusionConfig(2, 0.0),
)


def compute_weight_decay(label_count: int) -> float:
    """Return the paper's weight decay, reduced for many labels, on which it would underfit."""
    return WEIGHT_DECAY * min(1, REFERENCE_LABEL_COUNT / label_count) ** 0.5


class DiffusionNetwork:
    """logits = (I + Ã + … + Ãᴷ)/(K + 1) · ReLU(XW₀)W₁, with hand-derived gradients.

    Training applies node dropout before propagation, in `VIEW_COUNT` independent views. The loss is
    the views' cross-entropy plus their squared distance from their sharpened mean prediction, over
    all nodes, labelled or not (after Feng et al. 2020, GRAND).
    """

    max_epochs_without_improvement = 200

    def __init__(
        self,
        operator: CsrMatrix,
        features: CsrMatrix,
        train: np.ndarray,
        weights: Perceptron,
        config: DiffusionConfig,
    ) -> None:
        self.weights, self._config = weights, config
        self._operator, self._features = operator, features
        self._train, self._epoch = train, 0

    def accumulate_gradients(
        self, codes: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Accumulate the gradients; return the training nodes' cross-entropy and accuracy."""
        weights, class_count, node_count = (
            self.weights,
            self.weights.class_count,
            self._operator.row_count,
        )
        self._epoch += 1
        feature_mask = dropout.sample_packed_mask(rng, len(self._features.data))
        features = dropout.DropoutCsrMatrix(self._features, feature_mask, self._features.indptr)
        hidden = features.matmul(weights.hidden_weights.value)
        node_logits = weights.compute_output(hidden, dropout.sample_packed_mask(rng, hidden.size))
        node_mask = dropout.sample_dropout_mask(rng, VIEW_COUNT * node_count).reshape(
            VIEW_COUNT, 1, node_count
        )
        node_mask = node_mask * np.float32(dropout.DROPOUT_SCALE)
        # From here on, the node axis is last, which is fastest in NumPy.
        views = self._propagate_views(node_mask * node_logits.T[:class_count].copy())

        train_logits = views[:, :, self._train].transpose(0, 2, 1).reshape(-1, class_count)
        loss, accuracy, train_gradient = operations.compute_cross_entropy(
            np.ascontiguousarray(train_logits), np.tile(codes, VIEW_COUNT), class_count
        )
        # The weight is ramped up, because sharpening would reinforce arbitrary early predictions.
        consistency_weight = self._config.consistency * min(self._epoch / WARM_UP_EPOCHS, 1)
        view_gradients = (
            _compute_consistency_gradient(views, consistency_weight)
            if consistency_weight
            else np.zeros_like(views)
        )
        view_gradients[:, :, self._train] += train_gradient.reshape(
            VIEW_COUNT, -1, class_count
        ).transpose(0, 2, 1)

        gradient = operations.allocate_zeros(node_count, operations.pad_width(class_count))
        gradient[:, :class_count] = (
            (node_mask * self._propagate_views(view_gradients)).sum(axis=0).T
        )
        gradient = weights.backpropagate_output(hidden, gradient)
        features.add_transposed_matmul(gradient, weights.hidden_weights.gradient)
        return loss, accuracy

    def apply_gradients(self) -> float:
        """Apply one Adam step to all parameters, and return the weight penalty."""
        return self.weights.apply_gradients(LEARNING_RATE)

    def compute_logits(self) -> np.ndarray:
        """Return the logits of all nodes."""
        hidden = self._features.matmul(self.weights.hidden_weights.value)
        return self._apply_polynomial(self.weights.compute_output(hidden))

    def _propagate_views(self, views: np.ndarray) -> np.ndarray:
        """Apply the polynomial, which is symmetric, to (n_views, n_classes, n_nodes) ``views``."""
        width = VIEW_COUNT * self.weights.class_count
        columns = operations.allocate_zeros(views.shape[2], operations.pad_width(width))
        columns[:, :width] = views.reshape(width, -1).T
        return self._apply_polynomial(columns).T[:width].copy().reshape(views.shape)

    def _apply_polynomial(self, values: np.ndarray) -> np.ndarray:
        """Apply the polynomial to (n_nodes, width) ``values`` by Horner's rule; overwrite them."""
        values /= self._config.hops + 1
        total = values
        for _ in range(self._config.hops):
            total = self._operator.matmul(total, addend=values)
        return total


def _compute_consistency_gradient(logits: np.ndarray, weight: float) -> np.ndarray:
    """Return the gradient of weight · mean ‖p − target‖² for (n_views, n_classes, n_nodes) logits.

    The target is the views' mean p to the power 1/`TEMPERATURE`, normalised, and held constant.
    """
    probabilities = np.exp(
        np.maximum(logits - logits.max(axis=1, keepdims=True), MIN_SHIFTED_LOGIT)
    )
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    target = probabilities.sum(axis=0) ** (1 / TEMPERATURE)
    gradient = probabilities - target / target.sum(axis=0)
    gradient -= (gradient * probabilities).sum(axis=1, keepdims=True)
    gradient *= probabilities
    gradient *= 2 * weight / (logits.shape[0] * logits.shape[2])
    return gradient
