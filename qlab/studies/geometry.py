"""The geometry of words in semantic space, for the paper's Figures 1 and 3."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qlab._utils.files import PathLike
from qlab.wave import _anchors, _waves
from qlab.wave._model import Explanation, WaveClassifier
from qlab.wave._units import NEGATION_PREFIX

__all__ = ["compute_interference_map", "compute_similarities"]

MAX_WORDS, GRID_SIZE = 12, 150
# The grid's half-width, relative to the greatest distance of a word from the centroid.
GRID_HALF_WIDTH = 2.5
# Bounds the distance 1/cos of unrelated words, since an infinite one cannot be embedded in a plane.
MIN_COSINE = 0.05


@dataclass(frozen=True)
class InterferenceMap:
    """The density around a text's words, in a plane whose origin is their centroid.

    Attributes
    ----------
    explanation : Explanation
        The text's class, and the densities at all classes.
    words : DataFrame
        By word, its ``x``, ``y`` and ``wavenumber``; at most `MAX_WORDS`, by amplitude.
    axis : ndarray of shape (P,)
        The coordinates of the grid, along both x and y.
    density, classical : ndarray of shape (P, P)
        Equations 4 and 6, indexed by y and then x.
    """

    explanation: Explanation
    words: pd.DataFrame
    axis: np.ndarray
    density: np.ndarray
    classical: np.ndarray


def compute_interference_map(classifier: WaveClassifier, text: str) -> InterferenceMap:
    """Embed a text's units in a plane by classical scaling, and sum their waves on a grid.

    Parameters
    ----------
    classifier : WaveClassifier
        Supplies the vectors, the type of unit and ``const``.
    text : str
        The text, of which the 12 units with the largest amplitudes are used.

    Returns
    -------
    InterferenceMap
        The units' coordinates, and the densities with and without interference.
    """
    explanation = classifier.explain(text)
    units = explanation.units.groupby("unit", sort=False)[["amplitude", "count"]].max()
    units = units[units["amplitude"].rank(method="first", ascending=False) <= MAX_WORDS]
    names, unit_count = [name.removeprefix(NEGATION_PREFIX) for name in units.index], len(units)
    coordinates, wavenumbers = (
        np.zeros((2, unit_count)),
        np.full(unit_count, float(classifier.const)),
    )
    if unit_count > 1:
        directions = classifier.build_space().vectors.embed_units(names)
        distances = _waves.compute_semantic_distances(
            np.maximum(directions @ directions.T, MIN_COSINE)
        )
        wavenumbers /= distances.mean(axis=1)
        centering, squared_distances = (
            np.eye(unit_count) - 1 / unit_count,
            distances**2 * (1 - np.eye(unit_count)),
        )
        eigenvalues, eigenvectors = np.linalg.eigh(-centering @ squared_distances @ centering / 2)
        coordinates = (eigenvectors[:, :-3:-1] * np.sqrt(np.maximum(eigenvalues[:-3:-1], 0))).T
    x, y = coordinates
    axis = np.linspace(-GRID_HALF_WIDTH, GRID_HALF_WIDTH, GRID_SIZE) * (
        np.hypot(x, y).max(initial=0) or 1
    )
    grid_distances = np.hypot(axis[None, :, None] - x, axis[:, None, None] - y).clip(1e-9)
    density, classical = (
        _waves.density(
            units["count"].to_numpy(), grid_distances, wavenumbers, interference=interference
        )
        if unit_count
        else np.zeros((GRID_SIZE, GRID_SIZE))
        for interference in (True, False)
    )
    words = pd.DataFrame({"x": x, "y": y, "wavenumber": wavenumbers}, units.index.rename("word"))
    return InterferenceMap(explanation, words, axis, density, classical)


def compute_similarities(
    words: Sequence[str] = ("good", "excellent", "bad", "poor", "worst"),
    vectors: PathLike = "static",
) -> pd.DataFrame:
    """Compute the cosines between words.

    Parameters
    ----------
    words : sequence of str, default=("good", "excellent", "bad", "poor", "worst")
        The n English words.
    vectors : {"static", "contextual"} or path, default="static"
        The source of vectors, as in `WaveClassifier`.

    Returns
    -------
    DataFrame of shape (n, n)
        The cosines, indexed by word.
    """
    space = WaveClassifier(vectors=vectors).build_space()
    directions = np.array(
        [_anchors.embed_anchor(word, space.vectors, space.language) for word in words], float
    )
    return pd.DataFrame(directions @ directions.T, pd.Index(words, name="word"), list(words))
