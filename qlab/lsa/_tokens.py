"""Tokenisation of texts into a sparse matrix of word counts.

`tokenize_text` defines what a word is. Calling it on every text would be slow, so the texts are
first split into fragments at ASCII punctuation in compiled code, and it is called only on the
distinct non-ASCII fragments.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from qlab._utils.errors import QlabError
from qlab._utils.progress import track_progress
from qlab._utils.threads import open_thread_pool
from qlab.lsa._markup import strip_markup

CHUNK_CHARACTERS = 1_000_000
# The tokens that result from splitting contractions such as "don't" and "we've" at the apostrophe.
_CONTRACTION_FRAGMENTS = (
    "ll ve don didn doesn isn wasn aren weren hasn haven hadn couldn wouldn shouldn"
)
_ASCII_TRANSLATION = bytes(
    byte if byte > 127 else ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    for byte in range(256)
)
_GREEK_WITHOUT_ACCENTS = dict(zip("άέήίόύώϊϋ", "αεηιουωιυ", strict=True))
_ACCENT_FOLDING = str.maketrans(
    _GREEK_WITHOUT_ACCENTS | dict.fromkeys("\u0301\u0307\u0308") | {"ё": "е"}
)


class _SeparatorTable(dict):
    """A `str.translate` table that maps all but letters, digits and combining marks to a space."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        # Soft hyphens and joiners are deleted, but the zero-width space separates words.
        is_invisible = category == "Cf" and code != 0x200B
        self[code] = code if category[0] in "LMN" else None if is_invisible else ord(" ")
        return self[code]


_SEPARATOR_TABLE = _SeparatorTable()


def tokenize_text(text: str) -> list[str]:
    """Split text into lower-case runs of two or more letters or digits, at least one a letter."""
    runs = (
        unicodedata.normalize("NFKC", text.replace("™", " "))
        .lower()
        .translate(_SEPARATOR_TABLE)
        .split()
    )
    return [run for run in runs if len(run) > 1 and any(map(str.isalpha, run))]


def fold_word(word: str) -> str:
    """Return a word's key: the form under which its spellings are matched.

    Latin accents distinguish words and are preserved. Greek accents, Russian stress marks and the
    diaeresis of ё are removed, because upper-case and informal text omit them.
    """
    return word if word.isascii() else word.casefold().translate(_ACCENT_FOLDING)


def make_stop_keys(stop_words: str | Iterable[str] | None) -> set[str]:
    """Return the keys of the stop words: "english" (scikit-learn's list), a list, or None."""
    if isinstance(stop_words, str):
        if stop_words != "english":
            raise QlabError(
                f"stop_words must be 'english', a list of words or None; got {stop_words!r}."
            )
        return {*ENGLISH_STOP_WORDS, *_CONTRACTION_FRAGMENTS.split()}
    return {
        fold_word(word)
        for entry in (() if stop_words is None else stop_words)
        for word in tokenize_text(entry)
    }


@dataclass(frozen=True)
class Vocabulary:
    """The (T,) terms, sorted by their `fold_word` keys, and the column index of each key."""

    terms: np.ndarray
    columns: dict[str, int]

    def count_terms(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return the counts (N, T) of the known terms."""
        return _TokenTable.from_texts(texts).count_keys(self.columns).T.tocsr().astype(float)


def fit_vocabulary(
    texts: Sequence[str], stop_keys: set[str], min_df: int
) -> tuple[Vocabulary, sparse.csr_array]:
    """Return the vocabulary of words in at least ``min_df`` texts, and the (N, T) counts.

    Each term is represented by its most frequent spelling.
    """
    tokens = _TokenTable.from_texts(texts)
    keys = list(set(tokens.keys) - stop_keys)
    counts = tokens.count_keys(_index_keys(keys))
    retained_rows = sorted(
        np.flatnonzero(np.diff(counts.indptr) >= min_df).tolist(), key=keys.__getitem__
    )
    terms = keys = [keys[row] for row in retained_rows]
    if tokens.keys != tokens.spellings:
        spelling_counts: Counter[str] = Counter()
        occurrence_counts = np.diff(tokens.occurrences.indptr)[tokens.fragment_indices].tolist()
        for word, occurrence_count in zip(tokens.spellings, occurrence_counts, strict=True):
            spelling_counts[word] += occurrence_count
        spelling_by_key = {
            fold_word(word): word
            for word in sorted(spelling_counts, key=spelling_counts.__getitem__)
        }
        terms = [spelling_by_key[key] for key in keys]
    vocabulary = Vocabulary(np.array(terms, object), _index_keys(keys))
    return vocabulary, counts[retained_rows].T.tocsr().astype(float)


@dataclass(frozen=True)
class _TokenTable:
    """The W tokens in the P distinct fragments of N texts.

    Attributes
    ----------
    spellings, keys, fragment_indices : sequences of length W
        Each token, its `fold_word` key, and the index of the fragment that contains it.
    occurrences : csr_array of shape (P, N)
        An entry of 1 for each occurrence of a fragment in a text. Matrix products sum the duplicate
        entries.
    """

    spellings: list[str]
    keys: list[str]
    fragment_indices: np.ndarray
    occurrences: sparse.csr_array

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        fragments, occurrences = _count_fragments(texts)
        # A vectorised equivalent of `tokenize_text` for fragments of ASCII letters and digits.
        is_long = pc.greater(pc.binary_length(fragments), 1)
        is_ascii_word = pc.and_not(
            pc.and_(pc.ascii_is_alnum(fragments), is_long), pc.ascii_is_decimal(fragments)
        )
        is_non_ascii = pc.invert(pc.string_is_ascii(fragments))
        token_lists = list(map(tokenize_text, fragments.filter(is_non_ascii).to_pylist()))
        ascii_words, other_words = (
            fragments.filter(is_ascii_word).to_pylist(),
            list(chain.from_iterable(token_lists)),
        )
        fragment_indices = np.r_[
            np.flatnonzero(is_ascii_word),
            np.flatnonzero(is_non_ascii).repeat([*map(len, token_lists)]),
        ]
        return cls(
            ascii_words + other_words,
            [*ascii_words, *map(fold_word, other_words)],
            fragment_indices,
            occurrences,
        )

    def count_keys(self, row_by_key: dict[str, int]) -> sparse.csr_array:
        """Return the (len(row_by_key), N) counts of the keys in ``row_by_key``."""
        rows = np.fromiter(map(row_by_key.get, self.keys, repeat(-1)), np.int32, len(self.keys))
        entries = rows[rows >= 0], self.fragment_indices[rows >= 0].astype(np.int32)
        shape = len(row_by_key), self.occurrences.shape[0]
        return (
            sparse.csr_array((np.ones(len(entries[0]), np.int32), entries), shape)
            @ self.occurrences
        )


def _index_keys(keys: list[str]) -> dict[str, int]:
    return dict(zip(keys, range(len(keys)), strict=True))


def _count_fragments(texts: Sequence[str]) -> tuple[pa.Array, sparse.csr_array]:
    """Return the distinct fragments of ``texts``, and `_TokenTable.occurrences`."""
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))
    boundaries = np.flatnonzero(np.diff(ends // CHUNK_CHARACTERS)) + 1
    chunks = [texts[start:stop] for start, stop in pairwise([0, *boundaries, len(texts)])]
    fragment_counts, encoded_chunks = [np.zeros(1, int)], []
    with (
        track_progress(len(texts), "Reading words") as advance,
        open_thread_pool(len(chunks)) as pool,
    ):
        for lengths, encoded_chunk in pool.map(_split_fragments, chunks):
            fragment_counts.append(lengths)
            encoded_chunks.append(encoded_chunk)
            advance(len(lengths))
    encoded = pa.chunked_array(encoded_chunks).combine_chunks()
    csc_structure = (
        encoded.indices.to_numpy(),
        np.cumsum(np.concatenate(fragment_counts), dtype=np.int32),
    )
    shape = len(encoded.dictionary), len(texts)
    occurrences = sparse.csc_array((np.ones(len(encoded), np.int32), *csc_structure), shape)
    return encoded.dictionary, occurrences.tocsr()


def _split_fragments(texts: Sequence[str]) -> tuple[np.ndarray, pa.DictionaryArray]:
    """Return the number of fragments in each text, and all fragments in order."""
    translated = [
        strip_markup(text).encode(errors="replace").translate(_ASCII_TRANSLATION) for text in texts
    ]
    fragment_lists = pc.ascii_split_whitespace(
        pa.array(translated, pa.large_binary()).view(pa.large_string())
    )
    return np.diff(fragment_lists.offsets.to_numpy()), fragment_lists.values.dictionary_encode()
