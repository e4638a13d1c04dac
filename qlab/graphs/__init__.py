"""Whole-graph classification by quantum spatial graph convolution (Shah et al. 2021, after Bai)."""

from qlab.graphs._collection import GraphSet
from qlab.graphs._comparison import compare
from qlab.graphs._io import read_tu
from qlab.graphs._model import GraphClassifier
from qlab.graphs.datasets import load
lazy from qlab.graphs import baselines, datasets, plots

__all__ = [
    "GraphClassifier",
    "GraphSet",
    "baselines",
    "compare",
    "datasets",
    "load",
    "plots",
    "read_tu",
]
