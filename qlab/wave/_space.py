"""A classifier's semantic space, which maps texts to their units' distances."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qlab._utils.errors import check_limit
from qlab._utils.files import PathLike
from qlab._utils.progress import track_progress
from qlab.data._texts import as_texts
from qlab.wave import _languages, _units, _vectors, _waves
from qlab.wave._languages import Language
from qlab.wave._units import Splitter, Units
from qlab.wave._vectors import Vectors, compute_inner_products, normalize_rows, sum_row_groups
lazy from qlab.wave._centroids import compute_centroid_distances

MAX_TEXTS, MAX_TEXT_CHARACTERS = 5_000_000, 2_000_000
# Equation 7 compares all pairs of a text's units.
MAX_CENTROID_UNITS = 20_000
# Texts are processed in blocks of about this many characters, which bounds the memory in use.
STATIC_BLOCK_SIZE, CONTEXTUAL_BLOCK_SIZE = 2_000_000, 100_000
# A block holds a value per unit and class, so its size is divided by 1 + C // this.
CLASSES_PER_BLOCK_DIVISOR = 50
# The cosine with the negative class that is assigned to a hedge, such as "but".
HEDGE_COSINE = 0.2


@dataclass(frozen=True)
class Packets:
    """The wave packets of a block of texts.

    Attributes
    ----------
    units : Units
        The U units that have a vector.
    directions : ndarray of shape (len(units.names), d)
        The unit vector of each name.
    distances : ndarray of shape (U, C)
        The distance from each unit to each class.
    peak_distances : ndarray of shape (U,)
        The distance from each unit to the topic, or to its text's centroid.
    foreign_indices : ndarray
        The indices of the texts that were excluded by the language check.
    """

    units: Units
    directions: np.ndarray
    distances: np.ndarray
    peak_distances: np.ndarray
    foreign_indices: np.ndarray

    def compute_text_directions(self, text_count: int) -> np.ndarray:
        """Return the (text_count, d) mean directions of the texts' distinct units."""
        unit_counts = np.bincount(self.units.text_indices, minlength=text_count).tolist()
        return normalize_rows(sum_row_groups(self.directions, self.units.codes, unit_counts))


@dataclass(frozen=True)
class Space:
    """A source of vectors, with a classifier's classes and topic embedded in it.

    Attributes
    ----------
    classes : ndarray of shape (C, d)
        The classes' unit vectors.
    topic : ndarray of shape (d,) or None
        The topic's unit vector, or None for each text's centroid.
    negation_axis : ndarray of shape (d,) or None
        The direction along which a negated word is reflected, or None to disable negation.
    negative_index : int or None
        The index of the built-in negative class, if there is one.
    """

    vectors: Vectors
    language: Language
    unit: str | Splitter
    classes: np.ndarray
    topic: np.ndarray | None
    negation_axis: np.ndarray | None
    negative_index: int | None

    def split_blocks(self, texts: list[str]) -> Iterator[slice]:
        """Split texts into blocks for `compute_packets`."""
        block_size = CONTEXTUAL_BLOCK_SIZE if self.vectors.is_contextual else STATIC_BLOCK_SIZE
        return _split_into_blocks(
            texts, block_size // (1 + len(self.classes) // CLASSES_PER_BLOCK_DIVISOR)
        )

    def compute_packets(self, texts: list[str]) -> Packets:
        """Segment texts into units, and compute the units' distances."""
        verbatim, is_built_in = self.vectors.is_contextual, self.negative_index is not None
        # Static vectors with other anchors are the paper's recipe, which ignores emoji.
        replacements = self.language.replace_emoji(texts) if verbatim or is_built_in else {}
        replaced_texts = list(texts)
        for index, text in replacements.items():
            replaced_texts[index] = text
        tokens = _units.tokenize_texts(replaced_texts, self.language)
        foreign_indices = tokens.find_foreign_texts()
        if replacements:
            # The replacement word of an emoji must not count as evidence for the language.
            foreign_originals = _units.tokenize_texts(
                [texts[index] for index in replacements], self.language
            ).find_foreign_texts()
            foreign_indices = np.union1d(
                foreign_indices, np.array([*replacements])[foreign_originals]
            )
        negation = self.negation_axis is not None
        has_hedges = is_built_in and negation and self.unit == "word"
        hedges = self.language.hedges if has_hedges else frozenset()
        units = _units.segment_texts(
            replaced_texts,
            tokens,
            self.unit,
            self.language,
            verbatim=verbatim,
            negation=negation,
            hedges=hedges,
        )
        units = units.drop_texts(foreign_indices)
        directions = self.vectors.embed_units(units.names, self.negation_axis)
        class_cosines = compute_inner_products(directions, self.classes)
        is_hedge = _units.make_membership_mask(units.names, hedges)
        class_cosines[is_hedge] = HEDGE_COSINE * (
            np.arange(len(self.classes)) == self.negative_index
        )
        # An unknown word has the zero vector.
        units = units.select_units(np.abs(class_cosines).sum(axis=1)[units.codes] > 0)
        distances = _waves.compute_semantic_distances(class_cosines).take(units.codes, axis=0)
        peak_distances = self._compute_peak_distances(units, directions)
        return Packets(units, directions, distances, peak_distances, foreign_indices)

    def _compute_peak_distances(self, units: Units, directions: np.ndarray) -> np.ndarray:
        if self.topic is not None:
            return _waves.compute_semantic_distances(
                compute_inner_products(directions, self.topic[None])
            )[units.codes, 0]
        offsets = units.get_text_offsets()
        max_unit_count = np.diff(offsets).max(initial=0)
        advice = "Set topic, choose longer units, or split the text."
        check_limit("A text", max_unit_count, "distinct units", MAX_CENTROID_UNITS, advice)
        # A single unit is its own centroid, so the default unit="text" does not import numba.
        if max_unit_count <= 1:
            return np.ones(len(units.codes))
        return compute_centroid_distances(directions, units.codes, offsets)


def embed(texts: Any, *, language: str = "en", model: PathLike | None = None) -> np.ndarray:
    """Embed texts with the sentence encoder.

    Parameters
    ----------
    texts : sequence of str
        The n texts.
    language : {"en", "ru", "any"}, default="en"
        Selects the default ``model``. The texts' language is not checked.
    model : str or path, optional
        A BERT model's name on Hugging Face, or its directory.

    Returns
    -------
    ndarray of shape (n, d)
        The float32 unit vectors. The row of an empty text is zero.
    """
    texts = [" ".join(text.split()) for text in as_texts(texts)]
    check_text_limits(texts)
    vectors = _vectors.load_vectors(
        _vectors.CONTEXTUAL, model or _languages.load_language(language).model
    )
    embeddings = np.zeros((len(texts), vectors.dimension), np.float32)
    with track_progress(len(texts), "Embedding") as advance:
        for block in _split_into_blocks(texts, CONTEXTUAL_BLOCK_SIZE):
            embeddings[block] = vectors.embed_units(texts[block])
            advance(block.stop - block.start)
    return embeddings


def check_text_limits(texts: list[str]) -> None:
    """Raise an error if the number of texts or the length of one exceeds its limit."""
    check_limit("The call", len(texts), "texts", MAX_TEXTS)
    if longest := max(texts, key=len, default=""):
        check_limit(
            f"Text number {texts.index(longest) + 1:,}",
            len(longest),
            "characters",
            MAX_TEXT_CHARACTERS,
        )


def _split_into_blocks(texts: list[str], block_size: int) -> Iterator[slice]:
    ends = np.cumsum(np.fromiter(map(len, texts), int, len(texts)) + 1)
    starts = np.flatnonzero(np.diff(ends // block_size, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(texts)], strict=False)
