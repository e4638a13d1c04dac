"""Latent semantic analysis (Jančovič's lecture; Deerwester et al. 1990)."""

from qlab.lsa._comparison import compare, compare_clusters
from qlab.lsa._model import LSA
from qlab.lsa._weights import WEIGHTINGS, normalize_sparse_rows
from qlab.lsa.datasets import Collection, load
lazy from qlab.lsa import baselines, datasets, plots

__all__ = [
    "LSA",
    "WEIGHTINGS",
    "Collection",
    "baselines",
    "compare",
    "compare_clusters",
    "datasets",
    "load",
    "normalize_sparse_rows",
    "plots",
]
