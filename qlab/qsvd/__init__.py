"""Quantum-probabilistic SVD (Kozhisseri & Surov 2022, doi:10.17586/2226-1494-2022-22-3-567-573)."""

from qlab.qsvd._comparison import compare
from qlab.qsvd._io import read_labels, read_matrix
from qlab.qsvd._model import QuantumSVD
from qlab.qsvd.datasets import load
from qlab.qsvd.grid import improvement_grid
lazy from qlab.qsvd import baselines, datasets, plots

__all__ = [
    "QuantumSVD",
    "baselines",
    "compare",
    "datasets",
    "improvement_grid",
    "load",
    "plots",
    "read_labels",
    "read_matrix",
]
