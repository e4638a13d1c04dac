"""The wave model of text (Gruzdeva et al. 2025, doi:10.3390/e27070767)."""

from qlab.wave._comparison import compare
from qlab.wave._io import read_texts
from qlab.wave._languages import guess_language
from qlab.wave._model import WaveClassifier
from qlab.wave._space import embed
from qlab.wave._vectors import fetch_models
from qlab.wave._waves import density
from qlab.wave.datasets import load
lazy from qlab.wave import baselines, datasets, plots

__all__ = [
    "WaveClassifier",
    "baselines",
    "compare",
    "datasets",
    "density",
    "embed",
    "fetch_models",
    "guess_language",
    "load",
    "plots",
    "read_texts",
]
