"""The model "walk": a residual network on a continuous-time quantum walk, and its controls."""

import math
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly
from scipy import special

from qlab._utils.jit import compile_cached
from qlab.qgcn._kernels import operations
from qlab.qgcn._kernels.operations import CsrMatrix
from qlab.qgcn._networks.perceptron import Parameter

BLOCK_COUNT, WIDTH, EPOCHS, LEARNING_RATE = 6, 32, 200, 0.007
WALK_TIME, DEGREE = 2, 4
# Predictions use a moving average of the weights over about AVERAGED_EPOCHS epochs. It changes
# slowly, so later epochs evaluate it only every EVALUATION_INTERVAL epochs.
AVERAGED_EPOCHS, EVALUATION_INTERVAL = 8, 4
# A value is dropped if its random byte is below this threshold: a dropout rate of 0.2.
DROPOUT_THRESHOLD = 51
DROPOUT_SCALE = 256 / (256 - DROPOUT_THRESHOLD)
# The default of torch.nn.LayerNorm.
LAYER_NORM_EPSILON = 1e-5

_ORDERS = np.arange(DEGREE + 1)
_SERIES_FACTORS = np.where(_ORDERS, 2, 1)
_WALK_COEFFICIENTS = _SERIES_FACTORS * (-1) ** (_ORDERS // 2) * special.jv(_ORDERS, WALK_TIME)
# The filters whose outputs each block concatenates with z, as Chebyshev series in A.
FILTERS = {
    "quantum": [_WALK_COEFFICIENTS * (_ORDERS % 2 == 0), _WALK_COEFFICIENTS * (_ORDERS % 2 == 1)],
    "heat": [_SERIES_FACTORS * special.ive(_ORDERS, WALK_TIME)],
    "mean": [[0, 1]],
    "polynomial": [[0, 1], [0, 0, 1]],
    "none": [],
}


def compute_filter_coefficients(filters: str) -> np.ndarray:
    """Return (n_filters, n_powers) coefficients of I, A, A², …; row 0 is the identity filter."""
    polynomials = [cheb2poly(coefficients) for coefficients in [[1], *FILTERS[filters]]]
    max_length = max(map(len, polynomials))
    return np.array(
        [np.pad(coefficients, (0, max_length - len(coefficients))) for coefficients in polynomials],
        np.float32,
    )


class ResidualNetwork:
    """Blocks h ← h + ReLU([z, cos(At)z, sin(At)z] W₁) W₂ with z = LayerNorm(h).

    exp(iAt) keeps every frequency of A = D^(−1/2) A D^(−1/2), where diffusion keeps only the
    smoothest (Kiani, Fesser & Weber 2024). Dropout follows each product. The first channel of z is
    fixed at 1, which provides the bias of every layer. The gradients are derived by hand.
    """

    max_epochs_without_improvement = 50

    def __init__(
        self,
        operator: CsrMatrix,
        features: CsrMatrix,
        shape: tuple[int, int],
        train: np.ndarray,
        filters: str,
        rng: np.random.Generator,
    ) -> None:
        """Initialise the weights randomly for ``shape`` = (n_features, n_classes)."""
        self._operator, self._features, self._train = operator, features, train
        self._coefficients, self._class_count = compute_filter_coefficients(filters), shape[1]
        shapes = [
            (shape[0], WIDTH),
            *[(len(self._coefficients) * WIDTH, WIDTH), (WIDTH, WIDTH)] * BLOCK_COUNT,
        ]
        self.parameters = [
            Parameter(*weight_shape, 0.0) for weight_shape in [*shapes, (WIDTH, shape[1])]
        ]
        for parameter in self.parameters:
            parameter.value[:] = (
                rng.uniform(-1, 1, parameter.value.shape) / len(parameter.value) ** 0.5
            )
        self._blocks = [
            self.parameters[index : index + 2] for index in range(1, 2 * BLOCK_COUNT, 2)
        ]
        self._averaged_weights = [parameter.value.copy() for parameter in self.parameters]
        self._epoch, self._logits = 0, np.zeros(0)
        # Activations are kept between epochs: freeing them all at once would return their memory to
        # the operating system, to be reallocated in every epoch.
        self._tape: dict[int, tuple[Any, ...]] = {}

    def accumulate_gradients(
        self, codes: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Accumulate the gradients; return the training nodes' cross-entropy and accuracy."""
        state, output_weights = self._features.matmul(self.parameters[0].value), self.parameters[-1]
        for block_index, (inner_weights, outer_weights) in enumerate(self._blocks):
            normalized, inverse_stds = _apply_layer_norm(state)
            hidden, masks = (
                self._apply_filters(normalized, inner_weights.value),
                sample_dropout_mask(rng, (2, *state.shape)),
            )
            operations.apply_relu_dropout(hidden.reshape(-1), masks[0].reshape(-1), DROPOUT_SCALE)
            state += hidden @ (DROPOUT_SCALE * outer_weights.value) * masks[1]
            self._tape[block_index] = (
                inner_weights,
                outer_weights,
                normalized,
                inverse_stds,
                hidden,
                masks[1],
            )
        normalized, inverse_stds = _apply_layer_norm(state[self._train])
        loss, accuracy, logit_gradient = operations.compute_cross_entropy(
            normalized @ output_weights.value, codes, self._class_count
        )

        output_weights.gradient += normalized.T @ logit_gradient
        gradient = operations.allocate_zeros(*state.shape)
        gradient[self._train] = _backpropagate_layer_norm(
            logit_gradient @ output_weights.value.T, normalized, inverse_stds
        )
        for inner_weights, outer_weights, normalized, inverse_stds, hidden, output_mask in reversed(
            self._tape.values()
        ):
            output_gradient = gradient * output_mask
            outer_weights.gradient += DROPOUT_SCALE * (hidden.T @ output_gradient)
            hidden_gradient, input_gradient = (
                output_gradient @ (DROPOUT_SCALE * outer_weights.value.T.copy()),
                np.zeros_like(gradient),
            )
            operations.backpropagate_relu_dropout(
                hidden_gradient.reshape(-1), hidden.reshape(-1), DROPOUT_SCALE
            )
            power_gradients = []
            for power, weights in enumerate(self._regroup_by_power(inner_weights.value)):
                hidden_gradient = (
                    self._operator.matmul(hidden_gradient) if power else hidden_gradient
                )
                power_gradients.append((normalized.T @ hidden_gradient).ravel())
                input_gradient += hidden_gradient @ weights.T.copy()
            inner_weights.gradient += (self._coefficients @ power_gradients).reshape(-1, WIDTH)
            gradient += _backpropagate_layer_norm(input_gradient, normalized, inverse_stds)
        self._features.add_transposed_matmul(gradient, self.parameters[0].gradient)
        return loss, accuracy

    def apply_gradients(self) -> float:
        """Apply one Adam step to all parameters, and return the weight penalty, which is zero."""
        self._epoch += 1
        for parameter, average in zip(self.parameters, self._averaged_weights, strict=True):
            parameter.apply_gradients(LEARNING_RATE)
            average += (parameter.value - average) / min(1 + self._epoch / 4, AVERAGED_EPOCHS)
        return 0.0

    def compute_logits(self) -> np.ndarray:
        """Return the logits of all nodes under the averaged weights, as last evaluated."""
        if (
            self._epoch < self.max_epochs_without_improvement / 2
            or not self._epoch % EVALUATION_INTERVAL
        ):
            state = self._features.matmul(self._averaged_weights[0])
            for inner_weights, outer_weights in zip(
                self._averaged_weights[1:-1:2], self._averaged_weights[2::2], strict=True
            ):
                hidden = self._apply_filters(_apply_layer_norm(state)[0], inner_weights)
                state += np.maximum(hidden, 0, out=hidden) @ outer_weights
            self._logits = _apply_layer_norm(state)[0] @ self._averaged_weights[-1]
        return self._logits

    def _regroup_by_power(self, inner_weights: np.ndarray) -> np.ndarray:
        """Regroup W₁ as (powers, width, width) Mₖ, so that Σ f(A) z W_f = Σ Aᵏ z Mₖ."""
        return (self._coefficients.T @ inner_weights.reshape(-1, WIDTH**2)).reshape(
            -1, WIDTH, WIDTH
        )

    def _apply_filters(self, normalized: np.ndarray, inner_weights: np.ndarray) -> np.ndarray:
        """Return Σ Aᵏ z Mₖ by Horner's rule."""
        *lower, highest = self._regroup_by_power(inner_weights)
        total = normalized @ highest
        for weights in reversed(lower):
            total = self._operator.matmul(total, addend=normalized @ weights)
        return total


def sample_dropout_mask(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return a uint8 mask that is 1 for the values that dropout keeps."""
    random_bytes = rng.bit_generator.random_raw(math.prod(shape) // 8).view(np.uint8)
    return (random_bytes >= DROPOUT_THRESHOLD).view(np.uint8).reshape(shape)


def _apply_layer_norm(state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardise each row's channels but the first, which is set to 1; also return 1/σ (n,)."""
    normalized, inverse_stds = (
        operations.allocate_aligned(len(state), WIDTH),
        np.empty(len(state), np.float32),
    )
    _standardize_rows(state, normalized, inverse_stds)
    return normalized, inverse_stds


@compile_cached(fastmath=True, error_model="numpy")
def _standardize_rows(state: np.ndarray, normalized: np.ndarray, inverse_stds: np.ndarray) -> None:
    channel_weight = np.float32(1 / (WIDTH - 1))
    for row in range(len(state)):
        total = squares = np.float32(0)
        # Shifting by one of the values avoids cancellation in the sum of squares.
        origin, bias_offset = state[row, 1], state[row, 0] - state[row, 1]
        for channel in range(WIDTH):
            total += state[row, channel] - origin
            squares += (state[row, channel] - origin) * (state[row, channel] - origin)
        mean = channel_weight * (total - bias_offset)
        variance = max(
            channel_weight * (squares - bias_offset * bias_offset) - mean * mean, np.float32(0)
        )
        inverse_stds[row] = np.float32(1) / np.sqrt(variance + np.float32(LAYER_NORM_EPSILON))
        center, scale = origin + mean, inverse_stds[row]
        for channel in range(WIDTH):
            normalized[row, channel] = (state[row, channel] - center) * scale
        normalized[row, 0] = 1


@compile_cached(fastmath=True)
def _backpropagate_layer_norm(
    gradient: np.ndarray, normalized: np.ndarray, inverse_stds: np.ndarray
) -> np.ndarray:
    """Backpropagate an (n, WIDTH) ``gradient`` through `_apply_layer_norm`, in place."""
    channel_weight = np.float32(1 / (WIDTH - 1))
    for row in range(len(gradient)):
        total = projection = -gradient[row, 0]
        for channel in range(WIDTH):
            total += gradient[row, channel]
            projection += gradient[row, channel] * normalized[row, channel]
        total, projection, scale = (
            channel_weight * total,
            channel_weight * projection,
            inverse_stds[row],
        )
        for channel in range(WIDTH):
            gradient[row, channel] = (
                gradient[row, channel] - total - projection * normalized[row, channel]
            ) * scale
        gradient[row, 0] = 0
    return gradient
