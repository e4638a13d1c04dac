"""The result of training a model on a graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from qlab.qgcn import _metrics
from qlab.qgcn._graph import Graph
from qlab.qgcn._splits import SPLIT_NAMES

HISTORY_COLUMNS = ["train_loss", "train_accuracy", "validation_loss", "validation_accuracy"]


@dataclass(frozen=True, eq=False)
class Run:
    """The predictions, scores and training history of one model on one graph.

    After ``model="auto"``, all attributes but ``candidates`` are those of the selected model.

    Attributes
    ----------
    model : str
        The name of the model.
    settings : dict
        The options that were passed or selected.
    accuracy : float
        The fraction of test nodes that are classified correctly, or NaN without test nodes.
    loss : float
        The test cross-entropy plus the weight penalty, as in Table 2 of Shah et al. 2021, or NaN
        without test nodes.
    validation_accuracy : float
        The accuracy of the same weights on the validation nodes.
    validation_score : float
        The model selection score: ``validation_accuracy`` or, for imbalanced classes, ROC AUC.
    epoch : int
        The epoch whose weights were kept; 0 for a classifier without epochs.
    stopped : str
        The reason why training ended.
    history : DataFrame
        One row per epoch, with the columns ``epoch``, ``train_loss``, ``train_accuracy``,
        ``validation_loss`` and ``validation_accuracy``. The training metrics include dropout.
    probabilities : ndarray of shape (n_nodes, n_classes)
        The class probabilities, in the order of ``graph.classes``.
    graph : Graph
        The graph that the model was trained on.
    candidates : mapping of str to Run
        After "auto", the best run of each model that was tried; otherwise empty.
    """

    model: str
    settings: dict[str, Any]
    accuracy: float
    loss: float
    validation_accuracy: float
    validation_score: float
    epoch: int
    stopped: str
    history: pd.DataFrame = field(repr=False)
    probabilities: np.ndarray = field(repr=False)
    graph: Graph = field(repr=False)
    candidates: Mapping[str, Run] = field(repr=False, default_factory=dict)

    @classmethod
    def from_probabilities(
        cls,
        graph: Graph,
        model: str,
        settings: dict[str, Any],
        probabilities: np.ndarray,
        history_rows: Any = (),
        epoch: int = 0,
        penalty: float = 0,
        stopped: str = "it was fitted",
    ) -> Self:
        """Score predicted probabilities. No other step of training reads the test labels.

        Parameters
        ----------
        graph : Graph
            The graph whose nodes were classified.
        model : str
            The name of the model.
        settings : dict
            The options of the model.
        probabilities : ndarray of shape (n_nodes, n_classes)
            The class probabilities.
        history_rows : sequence of tuple, default=()
            For each epoch, the training loss and accuracy, then the validation loss and accuracy.
        epoch : int, default=0
            The epoch of the weights.
        penalty : float, default=0
            The weight penalty, which is added to the test loss.
        stopped : str, default="it was fitted"
            The reason why training ended.

        Returns
        -------
        Run
            The scored run.
        """
        is_correct, loss, accuracy = probabilities.argmax(axis=1) == graph.codes, np.nan, np.nan
        if len(graph.test):
            true_probabilities = probabilities[graph.test, graph.codes[graph.test]]
            loss, accuracy = (
                -np.log(true_probabilities.clip(1e-300)).mean(),
                is_correct[graph.test].mean(),
            )
        history = pd.DataFrame(history_rows, columns=HISTORY_COLUMNS)
        history.insert(0, "epoch", history.index + 1)
        test_metrics = float(accuracy), float(loss + penalty)
        score = _metrics.compute_validation_score(graph, probabilities[graph.validation])
        validation_metrics = float(is_correct[graph.validation].mean()), score
        return cls(
            model,
            settings,
            *test_metrics,
            *validation_metrics,
            epoch,
            stopped,
            history,
            probabilities,
            graph,
        )

    @property
    def predictions(self) -> np.ndarray:
        """The most probable label of each node, of shape (n_nodes,)."""
        return self.graph.classes[self.probabilities.argmax(axis=1)]

    @property
    def notes(self) -> tuple[str, ...]:
        """A warning if every node has the same predicted label; otherwise empty."""
        if np.ptp(self.probabilities.argmax(axis=1)):
            return ()
        return (
            f"{self.model} predicts a single class, {str(self.predictions[0])!r}, for every node."
            " Only its probabilities tell the nodes apart.",
        )

    def table(self) -> pd.DataFrame:
        """Tabulate the predictions.

        Returns
        -------
        DataFrame
            One row per node, in input order, with the columns ``id``, ``prediction``,
            ``confidence``, ``label``, ``split`` and the probability of each class.
        """
        graph = self.graph
        split = np.full(len(graph.ids), "", object)
        for name in SPLIT_NAMES:
            split[getattr(graph, name)] = name
        columns = {
            "id": graph.ids,
            "prediction": self.predictions,
            "confidence": self.probabilities.max(axis=1),
            "label": np.append(graph.classes.astype(object), "")[graph.codes],
            "split": split,
        }
        names = [f"probability {name}" for name in graph.classes]
        return pd.DataFrame(columns | dict(zip(names, self.probabilities.T, strict=True)))
