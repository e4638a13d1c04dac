"""Hilbert space multi-dimensional models (Busemeyer & Wang, arXiv:1704.04623)."""

from qlab.hsm._comparison import compare
from qlab.hsm._diagnostics import diagnose
from qlab.hsm._effects import contrast, shifts
from qlab.hsm._findings import describe_test
from qlab.hsm._io import read_tables
from qlab.hsm._model import Bootstrap, Fit
from qlab.hsm._search import fit
from qlab.hsm._tables import ALPHA, Tables, compute_p_value, compute_scores
from qlab.hsm.datasets import load
lazy from qlab.hsm import baselines, datasets, plots
lazy from qlab.hsm._power import estimate_power

__all__ = [
    "ALPHA",
    "Bootstrap",
    "Fit",
    "Tables",
    "baselines",
    "compare",
    "compute_p_value",
    "compute_scores",
    "contrast",
    "datasets",
    "describe_test",
    "diagnose",
    "estimate_power",
    "fit",
    "load",
    "plots",
    "read_tables",
    "shifts",
]
