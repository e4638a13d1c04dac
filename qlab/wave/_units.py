"""Segmentation of texts into semantic units, vectorised over arrays of token codes."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qlab._utils.errors import QlabError
from qlab.wave._languages import FOREIGN_SCORE, UNKNOWN_SCORE, Language, TokenType

Splitter = Callable[[str], Iterable[str]]

UNITS = ("word", "trigram", "phrase", "collocation", "sentence", "text")
NEGATION_PREFIX = "¬"
# The number of content words that a negator affects, and the length above which hedges count.
NEGATION_SCOPE, LONG_TEXT_TOKENS = 3, 32
# The length of a unit in content words, and the step from one unit to the next.
_WINDOWS = {"word": (1, 1), "trigram": (3, 2), "collocation": (3, 3)}
_URL_AND_MENTION_PATTERNS = re.compile(r"https?://[^\s\0]+"), re.compile(r"@\w+")
_NON_ASCII_SYMBOL = re.compile(r"[^\0-\x7f\w]")
_SYMBOL_REPLACEMENTS = {"’": "'", "…": ",", "—": ",", "–": ","}
# Keeps the bytes of words and the end of a text, and turns all punctuation into commas.
_BYTE_TRANSLATION = bytes(
    byte if byte > 127 or chr(byte).isalnum() or byte in b"'\0" else b" ,"[byte in b".,;:!?()\n"]
    for byte in range(256)
)
# The space after a full stop is optional before a capital, since informal text often omits it.
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|(?<=\w\w[.!?…])(?=[A-ZА-ЯЁ])|(?<=[。！？])|\n\s*\n")


@dataclass(frozen=True)
class Tokens:
    """The T words and punctuation marks of a block of texts, in order.

    Attributes
    ----------
    text_indices : ndarray of shape (T,)
        The index of each token's text.
    token_types, foreignness : ndarray of shape (T,)
        Each token's `TokenType` and foreignness score, from `Language.analyze_token`.
    codes : ndarray of shape (T,)
        Each token's index into ``lemmas``.
    """

    text_indices: np.ndarray
    token_types: np.ndarray
    foreignness: np.ndarray
    codes: np.ndarray
    lemmas: list[str]
    language: Language

    def find_foreign_texts(self) -> np.ndarray:
        """Return the indices of the texts whose words are all, or mostly, unknown."""
        is_foreign = self._flag_foreign_texts(self.foreignness)
        # The spelling check is slow, so it runs only on the texts that are flagged without it.
        unknown_codes = np.unique(
            self.codes[(self.foreignness == UNKNOWN_SCORE) & is_foreign[self.text_indices]]
        )
        misspelled_codes = [
            code for code in unknown_codes if self.language.is_misspelled(self.lemmas[code])
        ]
        if misspelled_codes:
            is_foreign &= self._flag_foreign_texts(
                np.where(np.isin(self.codes, misspelled_codes), 0, self.foreignness)
            )
        return np.flatnonzero(is_foreign)

    def _flag_foreign_texts(self, foreignness: np.ndarray) -> np.ndarray:
        # A word with a score of 0, such as "ok", counts as neither known nor unknown.
        known_counts, unknown_counts = (
            np.bincount(self.text_indices, sign * foreignness > 0) for sign in (-1, 1)
        )
        return (np.bincount(self.text_indices, foreignness) >= FOREIGN_SCORE) | (
            (known_counts == 0) & (unknown_counts > 0)
        )

    def make_negation_mask(self) -> np.ndarray:
        """Mask the first content words after a negator, up to the next punctuation or "but"."""
        indices = np.arange(len(self.token_types))
        last_boundary = np.maximum.accumulate(
            np.where(self.token_types >= TokenType.NEGATOR, indices, 0)
        )
        content_counts = np.cumsum(self.token_types == TokenType.CONTENT)
        return (self.token_types[last_boundary] == TokenType.NEGATOR) & (
            content_counts - content_counts[last_boundary] <= NEGATION_SCOPE
        )


@dataclass(frozen=True)
class Units:
    """The distinct units of each text, U in total, ordered by text.

    Attributes
    ----------
    text_indices, codes, counts : ndarray of shape (U,)
        Each unit's text index, its index into ``names``, and its amplitude A.
    """

    text_indices: np.ndarray
    codes: np.ndarray
    counts: np.ndarray
    names: list[str]

    def select_units(self, mask: np.ndarray) -> Units:
        """Return the units for which the (U,) ``mask`` is True."""
        return Units(self.text_indices[mask], self.codes[mask], self.counts[mask], self.names)

    def drop_texts(self, text_indices: np.ndarray) -> Units:
        """Drop the units of the texts at ``text_indices``, and the names that only they use."""
        if not len(text_indices):
            return self
        remaining = self.select_units(~np.isin(self.text_indices, text_indices))
        codes, used_codes = pd.factorize(remaining.codes)
        return Units(
            remaining.text_indices,
            codes,
            remaining.counts,
            [self.names[code] for code in used_codes.tolist()],
        )

    def get_text_offsets(self) -> np.ndarray:
        """Return the start offset of each text's units, and U. Texts without units are omitted."""
        return np.flatnonzero(np.diff(self.text_indices, prepend=-1, append=-1))


def tokenize(text: str) -> tuple[np.ndarray, list[str]]:
    """Return the codes of a text's lower-case tokens, and the distinct tokens.

    Only the distinct tokens become Python objects.
    """
    text = text.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
        text = _NON_ASCII_SYMBOL.sub(lambda symbol: _SYMBOL_REPLACEMENTS.get(symbol[0], " "), text)
    for pattern in _URL_AND_MENTION_PATTERNS:
        text = pattern.sub(" ", text)
    spaced_bytes = (
        text.encode().translate(_BYTE_TRANSLATION).replace(b",", b" , ").replace(b"\0", b" \0 ")
    )
    tokens = pc.ascii_split_whitespace(pa.array([spaced_bytes.strip()], pa.large_string()))
    encoded = tokens.values.dictionary_encode()
    return encoded.indices.to_numpy().astype(int), encoded.dictionary.to_pylist()


def tokenize_texts(texts: list[str], language: Language) -> Tokens:
    """Tokenise texts in one pass, and look each distinct token up once."""
    codes, vocabulary = tokenize("\0".join([text.replace("\0", " ") for text in texts]) + "\0")
    lemmas, token_types, foreignness = language.analyze_tokens(vocabulary)
    expanded_types = token_types[codes]
    is_end = expanded_types == TokenType.END
    text_indices = np.cumsum(is_end) - is_end
    return Tokens(text_indices, expanded_types, foreignness[codes], codes, lemmas, language)


def factorize_strings(strings: list[str]) -> tuple[np.ndarray, list[str]]:
    """Return each string's code, and the distinct strings in order of first appearance."""
    distinct = list(dict.fromkeys(strings))
    codes_by_string = dict(zip(distinct, range(len(distinct)), strict=True))
    return np.fromiter(map(codes_by_string.__getitem__, strings), int, len(strings)), distinct


def make_membership_mask(names: list[str], members: frozenset[str]) -> np.ndarray:
    """Return a boolean mask of the ``names`` that are in ``members``."""
    return np.frombuffer(bytes(map(members.__contains__, names)), bool)


def segment_texts(
    texts: list[str],
    tokens: Tokens,
    unit: str | Splitter,
    language: Language,
    *,
    verbatim: bool,
    negation: bool,
    hedges: frozenset[str] = frozenset(),
) -> Units:
    """Segment ``texts`` into units. ``tokens`` is the result of `tokenize_texts` for them.

    A unit is a string of lemmas, of which negated ones start with `NEGATION_PREFIX`. With
    ``verbatim``, for an encoder, a phrase or a longer unit retains its original spelling. The
    ``hedges`` count as content words in a text of more than `LONG_TEXT_TOKENS` tokens.
    """
    text_indices, spans = _split_spans(texts, unit, language)
    window = _WINDOWS.get(unit) if isinstance(unit, str) else None
    if verbatim and window is None:
        alphabetic_indices = [
            index for index, span in enumerate(spans) if any(map(str.isalpha, span))
        ]
        return _count_units(
            text_indices[alphabetic_indices],
            *factorize_strings([" ".join(spans[index].split()) for index in alphabetic_indices]),
        )

    if spans is not texts and spans:
        tokens = tokenize_texts(spans, language)
    is_hedge = make_membership_mask(tokens.lemmas, hedges)[tokens.codes]
    is_hedge &= np.bincount(tokens.text_indices)[tokens.text_indices] > LONG_TEXT_TOKENS
    is_content = ((tokens.token_types == TokenType.CONTENT) | is_hedge) & bool(spans)
    lemma_codes, lemmas = factorize_strings(tokens.lemmas)
    # The lowest bit marks negation.
    signed_codes = 2 * lemma_codes[tokens.codes] + (
        tokens.make_negation_mask() & ~is_hedge if negation else 0
    )
    codes, used_codes = pd.factorize(signed_codes[is_content])
    words = [
        NEGATION_PREFIX + lemmas[code >> 1] if code & 1 else lemmas[code >> 1]
        for code in used_codes.tolist()
    ]
    word_spans = tokens.text_indices[is_content]
    if unit == "word":
        return _count_units(word_spans, codes, words)

    sequence = [words[code] for code in codes.tolist()]
    offsets = np.searchsorted(word_spans, np.arange(len(spans) + 1)).tolist()
    unit_spans, names = [], []
    for span, (start, stop) in enumerate(pairwise(offsets)):
        if stop > start:
            window_size, step = window or (stop - start, stop - start)
            for window_start in range(start, max(stop - (window_size - step), start + 1), step):
                unit_spans.append(span)
                names.append(
                    " ".join(sequence[window_start : min(window_start + window_size, stop)])
                )
    return _count_units(text_indices[unit_spans], *factorize_strings(names))


def _split_spans(
    texts: list[str], unit: str | Splitter, language: Language
) -> tuple[np.ndarray, list[str]]:
    """Split texts into spans that no unit crosses; return their text indices and the spans."""
    if unit in ("word", "trigram", "text"):
        return np.arange(len(texts)), texts
    if callable(unit):
        spans_by_text = [_check_units(unit(text)) if text else [] for text in texts]
    else:
        pattern = _SENTENCE_END if unit == "sentence" else language.phrase_separator
        spans_by_text = [pattern.split(text) for text in texts]
    return np.repeat(np.arange(len(texts)), list(map(len, spans_by_text))), list(
        chain(*spans_by_text)
    )


def _check_units(units: object) -> list[str]:
    if isinstance(units, Iterable) and not isinstance(units, str):
        units = list(units)
        if all(isinstance(unit, str) for unit in units):
            return units
    raise QlabError(f"The unit function must return a list of strings; got {units!r:.60}.")


def _count_units(text_indices: np.ndarray, codes: np.ndarray, names: list[str]) -> Units:
    """Merge the repeats of a unit within a text, keeping the order of first appearance."""
    pair_codes, pairs = pd.factorize(text_indices * len(names) + codes)
    text_indices, codes = np.divmod(pairs, max(len(names), 1))
    return Units(text_indices, codes, np.bincount(pair_codes), names)
