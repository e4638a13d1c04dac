"""The graph convolutional network, which is the only module of qlab that imports PyTorch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.adam import adam

from qlab._utils.progress import track_progress

BATCH_SIZE, LEARNING_RATE = 64, 1e-2
FILTER_COUNT, DENSE_UNITS = 24, 64
PREDICTION_BATCH_SIZE = 1024
ADAM_OPTIONS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}
ADAM_OPTIONS |= {"amsgrad": False, "maximize": False}


class Dropout(nn.Module):
    """Dropout at a multiple of 1/256, so that eight units can share one 64-bit random number."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.threshold = round(256 * rate)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """In training, zero random units and rescale the others to preserve the mean."""
        if not self.training:
            return inputs
        random_words = inputs.new_empty(-(-inputs.numel() // 8), dtype=torch.int64).random_(
            -(2**63), None
        )
        random_bytes = random_words.view(torch.uint8)[: inputs.numel()].to(inputs.dtype)
        return inputs * random_bytes.ge_(self.threshold).mul_(256 / (256 - self.threshold)).view(
            inputs.shape
        )


class Network(nn.Module):
    """Graph convolutions Zₜ₊₁ = ReLU(Q Zₜ Wₜ), then an ordinary network along the vertex grid."""

    def __init__(
        self,
        prototype_count: int,
        channel_count: int,
        class_count: int,
        layer_count: int,
        width: int,
    ) -> None:
        super().__init__()
        input_sizes = [channel_count, *[width] * (layer_count - 1)]
        self.weights = nn.ModuleList(
            nn.Linear(input_size, width, bias=False) for input_size in input_sizes
        )
        self.dropout = Dropout(0.4)
        # As images of one row with their channels last, the grids need no copying between layers.
        self.filters = nn.Sequential(
            nn.Conv2d(channel_count + layer_count * width, FILTER_COUNT, (1, 3), padding=(0, 1)),
            nn.ReLU(inplace=True),
            nn.AvgPool2d((1, 2), ceil_mode=True),
            nn.Conv2d(FILTER_COUNT, FILTER_COUNT, (1, 3), padding=(0, 1)),
            nn.ReLU(inplace=True),
            nn.AvgPool2d((1, 2), ceil_mode=True),
        )
        self.head = nn.Sequential(
            nn.Flatten(),
            Dropout(0.5),
            nn.Linear(FILTER_COUNT * -(-prototype_count // 4), DENSE_UNITS),
            nn.ReLU(inplace=True),
            Dropout(0.5),
            nn.Linear(DENSE_UNITS, class_count),
        )

    def forward(self, features: torch.Tensor, mixing: torch.Tensor) -> torch.Tensor:
        """Return logits (G, classes) for grids (G, M, d) and mixing matrices (G, M, M)."""
        activations = [features]
        for weight in self.weights:
            activations.append(weight(torch.bmm(mixing, activations[-1])).relu())
        images = self.dropout(torch.cat(activations, dim=2))[:, None].permute(0, 3, 1, 2)
        return self.head(self.filters(images).permute(0, 2, 3, 1))


def train_network(
    features: np.ndarray,
    mixing: np.ndarray,
    class_indices: np.ndarray,
    layer_count: int,
    width: int,
    epochs: int,
    seed: int,
) -> Network:
    """Fit a network to (G,) class indices, with Adam and a cosine decay of the learning rate."""
    with _configure_device(seed) as device, track_progress(epochs, "Training") as advance:
        _, prototype_count, channel_count = features.shape
        network = Network(
            prototype_count, channel_count, int(class_indices.max()) + 1, layer_count, width
        ).to(device)
        tensors = [torch.from_numpy(array) for array in (features, mixing, class_indices)]
        # torch.optim.Adam would import torch's compiler, which takes as long as two fits.
        weights: list[torch.Tensor] = list(network.parameters())
        first_moments, second_moments = (
            [torch.zeros_like(tensor) for tensor in weights] for _ in range(2)
        )
        steps = [tensor.new_zeros(()) for tensor in weights]
        for epoch in range(epochs):
            learning_rate = LEARNING_RATE * (1 + math.cos(math.pi * epoch / epochs)) / 2
            for batch in torch.randperm(len(class_indices)).tensor_split(
                -(-len(class_indices) // BATCH_SIZE)
            ):
                *inputs, targets = (tensor.index_select(0, batch).to(device) for tensor in tensors)
                loss = nn.functional.cross_entropy(network(*inputs), targets)
                gradients = [tensor.contiguous() for tensor in torch.autograd.grad(loss, weights)]
                with torch.no_grad():
                    adam(
                        weights,
                        gradients,
                        first_moments,
                        second_moments,
                        [],
                        steps,
                        fused=True,
                        lr=learning_rate,
                        **ADAM_OPTIONS,
                    )
            advance(1)
    return network.cpu().eval()


def predict_probabilities(network: Network, features: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Return class probabilities (G, classes)."""
    batches = zip(
        *(torch.from_numpy(array).split(PREDICTION_BATCH_SIZE) for array in (features, mixing)),
        strict=True,
    )
    with torch.no_grad():
        return torch.cat([network(*batch) for batch in batches]).double().softmax(dim=1).numpy()


@contextmanager
def _configure_device(seed: int) -> Iterator[str]:
    """Yield the device, with a forked and seeded RNG, and one CPU thread for reproducibility."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            torch.manual_seed(seed)
            yield "cuda" if torch.cuda.is_available() else "cpu"
    finally:
        torch.set_num_threads(thread_count)
