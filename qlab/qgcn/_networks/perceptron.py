"""The two weight matrices of the convolution and diffusion models, and their optimiser state."""

import numpy as np

from qlab._utils.jit import compile_cached
from qlab.qgcn._kernels import operations, simd
from qlab.qgcn._kernels.dropout import DROPOUT_SCALE, HIDDEN_UNITS

WEIGHT_DECAY = 5e-4


class Parameter:
    """A float32 matrix ``value``, its accumulated ``gradient``, and Adam's moments."""

    def __init__(self, row_count: int, column_count: int, weight_decay: float) -> None:
        self.value, self.gradient = (
            operations.allocate_zeros(row_count, column_count),
            operations.allocate_zeros(row_count, column_count),
        )
        self._first_moment, self._second_moment = (
            operations.allocate_zeros(row_count, column_count).ravel() for _ in range(2)
        )
        self._weight_decay, self._step_count = weight_decay, 0

    def apply_gradients(self, learning_rate: float) -> float:
        """Apply one Adam step, and return the weight penalty of the updated value."""
        self._step_count += 1
        value, gradient = self.value.ravel(), self.gradient.ravel()
        return operations.apply_adam_step(
            value,
            gradient,
            self._first_moment,
            self._second_moment,
            self._step_count,
            learning_rate,
            self._weight_decay,
        )


class Perceptron:
    """W₀ and W₁, with Glorot initialisation and no biases. W₁ is padded with zero columns."""

    def __init__(
        self,
        feature_count: int,
        class_count: int,
        rng: np.random.Generator,
        weight_decay: float = WEIGHT_DECAY,
    ) -> None:
        self.class_count, self._weight_decay = class_count, weight_decay
        self.hidden_weights = Parameter(feature_count, HIDDEN_UNITS, weight_decay)
        self.output_weights = Parameter(
            HIDDEN_UNITS, operations.pad_width(class_count), weight_decay
        )
        for weights in (self.hidden_weights.value, self.output_weights.value[:, :class_count]):
            limit = (6 / sum(weights.shape)) ** 0.5
            weights[:] = limit * (2 * rng.random(weights.shape, np.float32) - 1)

    def apply_gradients(self, learning_rate: float) -> float:
        """Apply one Adam step to both matrices, and return the updated weight penalty."""
        return self.hidden_weights.apply_gradients(
            learning_rate
        ) + self.output_weights.apply_gradients(learning_rate)

    def compute_penalty(self) -> float:
        """Return (weight_decay/2)(‖W₀‖² + ‖W₁‖²)."""
        squares = (
            np.vdot(parameter.value, parameter.value)
            for parameter in (self.hidden_weights, self.output_weights)
        )
        return self._weight_decay / 2 * float(sum(squares))

    def compute_output(
        self, hidden: np.ndarray, mask_words: np.ndarray | None = None
    ) -> np.ndarray:
        """Return ReLU(H)W₁, and overwrite the (n, 64) ``hidden`` H with its masked activations.

        Dropout keeps the units whose bits are set in the (n,) ``mask_words``; None disables it.
        """
        scale = 1 if mask_words is None else DROPOUT_SCALE
        mask_words = np.full(len(hidden), ~np.uint64(0)) if mask_words is None else mask_words
        logits = operations.allocate_zeros(len(hidden), self.output_weights.value.shape[1])
        _forward_output_layer(hidden, mask_words, self._transpose_output_weights(scale), logits)
        return logits

    def backpropagate_output(self, hidden: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Backpropagate ``gradient`` through `compute_output` with dropout.

        Accumulate the gradient of W₁, and return that of H, which overwrites ``hidden``.
        """
        weight_gradient = operations.allocate_zeros(self.class_count, HIDDEN_UNITS)
        _backpropagate_output_layer(
            hidden, gradient, self._transpose_output_weights(DROPOUT_SCALE), weight_gradient
        )
        self.output_weights.gradient[:, : self.class_count] += DROPOUT_SCALE * weight_gradient.T
        return hidden

    def _transpose_output_weights(self, scale: int) -> np.ndarray:
        transposed = operations.allocate_aligned(self.class_count, HIDDEN_UNITS)
        return np.multiply(self.output_weights.value.T[: self.class_count], scale, out=transposed)


@compile_cached()
def _forward_output_layer(
    hidden: np.ndarray, mask_words: np.ndarray, class_weights: np.ndarray, logits: np.ndarray
) -> None:
    for row in range(len(hidden)):
        units = simd.load_vector(hidden, row * HIDDEN_UNITS, HIDDEN_UNITS)
        units = simd.select_by_bits(mask_words[row], simd.select_positive(units, units))
        simd.store_vector(hidden, row * HIDDEN_UNITS, units)
        for class_index in range(len(class_weights)):
            logits[row, class_index] = simd.compute_dot(
                units, simd.load_vector(class_weights, class_index * HIDDEN_UNITS, HIDDEN_UNITS)
            )


@compile_cached()
def _backpropagate_output_layer(
    hidden: np.ndarray, gradient: np.ndarray, class_weights: np.ndarray, weight_gradient: np.ndarray
) -> None:
    for row in range(len(hidden)):
        units = simd.load_vector(hidden, row * HIDDEN_UNITS, HIDDEN_UNITS)
        total = simd.make_zeros(HIDDEN_UNITS)
        for class_index in range(len(class_weights)):
            offset, factor = class_index * HIDDEN_UNITS, gradient[row, class_index]
            total = simd.add_scaled(
                total, factor, simd.load_vector(class_weights, offset, HIDDEN_UNITS)
            )
            accumulated = simd.load_vector(weight_gradient, offset, HIDDEN_UNITS)
            simd.store_vector(weight_gradient, offset, simd.add_scaled(accumulated, factor, units))
        simd.store_vector(hidden, row * HIDDEN_UNITS, simd.select_positive(units, total))
