"""Full-batch training of any of the networks, and the early stopping rules."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from qlab._utils.progress import track_progress
from qlab.qgcn import _metrics
from qlab.qgcn._graph import Graph
from qlab.qgcn._kernels import operations
from qlab.qgcn._networks.convolution import ConvolutionNetwork
from qlab.qgcn._networks.diffusion import DiffusionNetwork
from qlab.qgcn._networks.residual import ResidualNetwork
from qlab.qgcn._result import Run

SHORT_WINDOW, LONG_WINDOW = 10, 100
# A network is pruned if its best validation score, plus twice its gain over the latter half of its
# epochs, plus this margin, is below score_to_beat.
PRUNING_MARGIN = 0.03
Network = ConvolutionNetwork | DiffusionNetwork | ResidualNetwork


class Trainer:
    """The training loop of a network. The paper's models keep the last weights, others the best.

    Attributes
    ----------
    stop_reason : str
        Why training ended; empty until then.
    """

    def __init__(
        self,
        graph: Graph,
        model: str,
        settings: dict[str, Any],
        build_network: Callable[[np.random.Generator], Network],
        seed: int,
    ) -> None:
        self._graph, self._model, self._settings = graph, model, settings
        self._rng = np.random.Generator(np.random.SFC64(seed))
        self._network = network = build_network(self._rng)
        self._penalty = (
            0.0 if isinstance(network, ResidualNetwork) else network.weights.compute_penalty()
        )
        self._history: list[tuple[float, float, float, float]] = []
        # The best (validation score, −loss) up to each epoch, and the (epoch, penalty, logits) of
        # the best epoch.
        self._best_scores: list[tuple[float, float]] = []
        self._checkpoint = 0, 0.0, np.zeros(0)
        self.stop_reason = ""

    def train_epochs(
        self, epoch_count: int, max_epochs: int, early_stopping: bool, score_to_beat: float
    ) -> None:
        """Train for ``epoch_count`` more epochs, or until a stopping rule applies.

        ``score_to_beat`` is the best validation score of the models trained before.
        """
        graph, network = self._graph, self._network
        train_codes, validation_codes = graph.codes[graph.train], graph.codes[graph.validation]
        with track_progress(epoch_count, f"Training {self._model}") as advance_progress:
            for epoch in range(len(self._history) + 1, len(self._history) + epoch_count + 1):
                loss, accuracy = network.accumulate_gradients(train_codes, self._rng)
                train_metrics = loss + self._penalty, accuracy
                self._penalty = network.apply_gradients()
                if isinstance(network, ConvolutionNetwork):
                    validation_logits = network.compute_validation_logits()
                else:
                    logits = network.compute_logits()
                    validation_logits = logits[graph.validation]
                loss, accuracy, _ = operations.compute_cross_entropy(
                    validation_logits, validation_codes, len(graph.classes)
                )
                self._history.append((*train_metrics, loss + self._penalty, accuracy))
                if not isinstance(network, ConvolutionNetwork):
                    scores = (
                        _metrics.compute_validation_score(
                            graph, self._compute_probabilities(validation_logits)
                        ),
                        -loss,
                    )
                    if epoch == 1 or scores > self._best_scores[-1]:
                        self._checkpoint = epoch, self._penalty, logits
                    self._best_scores.append(max([*self._best_scores[-1:], scores]))
                advance_progress(1)
                self.stop_reason = (
                    self._get_early_stop_reason(score_to_beat) if early_stopping else ""
                )
                if epoch == max_epochs:
                    self.stop_reason = f"it reached the limit of {max_epochs:,} epochs"
                if self.stop_reason:
                    return

    def make_run(self) -> Run:
        """Return the `Run` of the last or the best weights."""
        epoch, penalty, logits = self._checkpoint
        if isinstance(self._network, ConvolutionNetwork):
            epoch, penalty, logits = (
                len(self._history),
                self._penalty,
                self._network.compute_logits(),
            )

        return Run.from_probabilities(
            self._graph,
            self._model,
            self._settings,
            self._compute_probabilities(logits),
            self._history,
            epoch,
            penalty,
            self.stop_reason or "it is still training",
        )

    def _compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits[:, : len(self._graph.classes)].astype(float), axis=1)

    def _get_early_stop_reason(self, score_to_beat: float) -> str:
        """Return the reason to stop early, or an empty string to continue."""
        epoch = len(self._history)
        if not isinstance(self._network, ConvolutionNetwork):
            max_stale_epochs = self._network.max_epochs_without_improvement
            best_score, halfway_score = (
                self._best_scores[-1][0],
                self._best_scores[(epoch - 1) // 2][0],
            )
            if epoch - self._checkpoint[0] >= max_stale_epochs:
                return f"the validation nodes had not improved for {max_stale_epochs} epochs"
            if (
                2 * epoch >= max_stale_epochs
                and best_score + 2 * (best_score - halfway_score) + PRUNING_MARGIN < score_to_beat
            ):
                return "it was too far behind another candidate"
        elif epoch > LONG_WINDOW:
            window = np.array(self._history[-LONG_WINDOW:])[:, 2:]
            loss_change, accuracy_change = window[-SHORT_WINDOW:].mean(axis=0) - window.mean(axis=0)
            if loss_change > 0 and accuracy_change < 0:
                return (
                    f"validation loss and accuracy were both worse over the last {SHORT_WINDOW} "
                    f"epochs than over the last {LONG_WINDOW}"
                )
        return ""
