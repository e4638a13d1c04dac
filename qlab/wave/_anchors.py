"""Validation and embedding of the anchors that define the classes and the topic."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qlab._utils.errors import QlabError, format_items
from qlab.wave import _languages
from qlab.wave._languages import NEGATIVE, NONE_OF_THESE, POSITIVE, SENTIMENTS, Language, TokenType
from qlab.wave._units import tokenize
from qlab.wave._vectors import Vectors, normalize_rows

MAX_CLASSES = 1000
BUILT_IN_CLASSES = (*SENTIMENTS, NONE_OF_THESE)
# Two class vectors with a greater cosine are equal up to rounding.
MAX_CLASS_COSINE = 1 - 1e-6


def parse_classes(classes: Any, neutral: bool) -> dict[str, list[str] | None]:
    """Return each class's anchors by name, or None for a class with built-in anchors."""
    if classes is None:
        return dict.fromkeys(SENTIMENTS if neutral else (NEGATIVE, POSITIVE))
    if neutral:
        raise QlabError(
            "neutral=True requires classes=None. Add a neutral class to classes instead."
        )
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise QlabError(
            f"classes must be a list of at least two names, or a mapping from names to words or "
            f"sentences; got {classes!r}."
        )
    names = [_check_text("A class name", name) for name in classes]
    if not 2 <= len(set(names)) <= MAX_CLASSES:
        raise QlabError(
            f"classes must have at least two classes and at most {MAX_CLASSES:,}; got "
            f"{format_items(dict.fromkeys(names)) or 'none'}."
        )
    if not isinstance(classes, Mapping):
        classes = {name: None if name in BUILT_IN_CLASSES else name for name in names}
    anchors_by_class: dict[str, list[str] | None] = dict.fromkeys(names)
    for name, anchors in classes.items():
        is_list = isinstance(anchors, Iterable) and not isinstance(anchors, str)
        anchor_list = list(anchors) if is_list else [anchors]
        if anchors is not None or name not in BUILT_IN_CLASSES:
            anchors_by_class[name] = [
                _check_text(f"An anchor of {name!r}", anchor) for anchor in anchor_list or [""]
            ]
    return anchors_by_class


def embed_classes(
    classes: dict[str, list[str] | None], vectors: Vectors, language: Language
) -> np.ndarray:
    """Return (C, d) unit vectors: the mean direction of each class's anchors."""
    built_in_anchors = language.anchors["sentences" if vectors.is_contextual else "words"]
    mean_vectors = []
    for name, anchors in classes.items():
        if anchors is None:
            # A small vector file may lack some built-in words; the remaining ones suffice.
            anchor_vectors = normalize_rows(vectors.get_vectors(built_in_anchors[name]))
            if not anchor_vectors.any():
                raise QlabError(
                    f"The anchors {format_items(built_in_anchors[name], 3)} are unknown to the "
                    f"vectors {vectors.name}. Set classes to other anchors."
                )
        else:
            anchor_vectors = np.array(
                [embed_anchor(anchor, vectors, language) for anchor in anchors]
            )
        mean_vectors.append(anchor_vectors.mean(axis=0))
    class_vectors = normalize_rows(np.array(mean_vectors))
    for first, second in np.argwhere(
        np.triu(class_vectors @ class_vectors.T, 1) > MAX_CLASS_COSINE
    ):
        duplicates = format_items([[*classes][first], [*classes][second]])
        raise QlabError(
            f"The classes {duplicates} have the same anchors. Set distinct ones in classes."
        )
    return class_vectors


def embed_anchor(anchor: str, vectors: Vectors, language: Language) -> np.ndarray:
    """Return the (d,) unit vector of a word or sentence. It is not lemmatised: "worst" stays."""
    token_types = {word: language.analyze_token(word)[1] for word in tokenize(anchor)[1]}
    words = [word for word, token_type in token_types.items() if token_type == TokenType.CONTENT]
    words = words or [word for word in token_types if any(map(str.isalnum, word))]
    if language.code == "en" and any(
        word.isalpha() and not _languages.is_in_script(word, language.script) for word in words
    ):
        raise QlabError(f"The anchor {anchor!r} is not English. Set language to 'ru' or 'any'.")
    strings = [anchor] if vectors.is_contextual else words
    embeddings = vectors.get_vectors(strings)
    missing = [
        string for string, vector in zip(strings, embeddings, strict=True) if not vector.any()
    ]
    if missing or not words:
        detail = f": they lack {format_items(missing)}" if len(strings) > 1 else ""
        raise QlabError(f"The anchor {anchor!r} is unknown to the vectors {vectors.name}{detail}.")
    return normalize_rows(embeddings.sum(axis=0, keepdims=True))[0]


def _check_text(description: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise QlabError(f"{description} must be a word or a sentence; got {value!r}.")
    return str(value)
