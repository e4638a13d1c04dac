"""Quantum graph convolutional networks (Shah et al. 2021, doi:10.32604/csse.2021.014234)."""

from qlab.graphs import GraphClassifier, read_tu
from qlab.qgcn._bures import (
    bures_distance,
    bures_metric,
    classical_fisher_information,
    density_matrix,
    quantum_fisher_information,
    symmetric_logarithmic_derivative,
)
from qlab.qgcn._comparison import compare
from qlab.qgcn._graph import Graph
from qlab.qgcn._io import from_networkx, read_graph
from qlab.qgcn._metrics import compute_node_scores, select_measure
from qlab.qgcn._model import EPOCHS, MODELS, train, training
from qlab.qgcn._result import Run
from qlab.qgcn.datasets import load
lazy from qlab.qgcn import baselines, datasets, plots

__all__ = [
    "EPOCHS",
    "MODELS",
    "Graph",
    "GraphClassifier",
    "Run",
    "baselines",
    "bures_distance",
    "bures_metric",
    "classical_fisher_information",
    "compare",
    "compute_node_scores",
    "datasets",
    "density_matrix",
    "from_networkx",
    "load",
    "plots",
    "quantum_fisher_information",
    "read_graph",
    "read_tu",
    "select_measure",
    "symmetric_logarithmic_derivative",
    "train",
    "training",
]
