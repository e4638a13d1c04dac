"""The three sources of vectors. Each is loaded once per process, and caches its embeddings."""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from threading import Lock

import numpy as np
from scipy import sparse

from qlab._embeddings import checkpoints
from qlab._embeddings.word_vectors import read_word_vectors
from qlab._utils.errors import QlabError
from qlab._utils.files import PathLike
from qlab.wave._units import NEGATION_PREFIX, factorize_strings
lazy from qlab._embeddings.conversion import convert_checkpoint
lazy from qlab._embeddings.encoder import Encoder

CONTEXTUAL, STATIC = "contextual", "static"
MAX_CACHED_VECTORS = 200_000
# The cache can grow fast, because its rows use no memory until they are written.
CACHE_GROWTH_FACTOR, MIN_CACHE_ROWS = 4, 4096
# Takes n strings, and returns their (n, d) vectors: zero for an unknown one.
EmbedFunction = Callable[[list[str]], np.ndarray]


class Vectors:
    """A cached embedding of whole units if ``is_contextual``, and otherwise of single words.

    ``vocabulary`` maps words to rows of ``table``; those words bypass ``embed``.
    """

    def __init__(
        self,
        embed: EmbedFunction,
        name: str,
        vocabulary: dict[str, int] | None = None,
        table: np.ndarray | None = None,
        *,
        is_contextual: bool = False,
    ) -> None:
        self.name, self.is_contextual = name, is_contextual
        self._embed, self._vocabulary, self._table = embed, vocabulary, table
        self.dimension = embed(["a"]).shape[1]
        self._lock = Lock()
        self.clear_cache()

    def get_vectors(self, strings: list[str]) -> np.ndarray:
        """Return the (n, d) vectors of ``strings``, embedding only the uncached ones."""
        if not self._vocabulary or self._table is None:
            return self._get_or_embed(strings)
        rows = np.fromiter(map(self._vocabulary.get, strings, repeat(-1)), int, len(strings))
        vectors, missing_indices = self._table.take(rows, axis=0), np.flatnonzero(rows < 0).tolist()
        vectors[missing_indices] = self._get_or_embed([strings[index] for index in missing_indices])
        return vectors

    def _get_or_embed(self, strings: list[str]) -> np.ndarray:
        with self._lock:
            if len(self._cache_rows) > MAX_CACHED_VECTORS:
                self.clear_cache()
            if new_strings := [
                string for string in dict.fromkeys(strings) if string not in self._cache_rows
            ]:
                self._add_to_cache(new_strings)
            return self._cache[np.fromiter(map(self._cache_rows.__getitem__, strings), int)]

    def clear_cache(self) -> None:
        """Discard the cached vectors."""
        self._cache_rows: dict[str, int] = {}
        self._cache = np.empty((0, self.dimension), np.float32)

    def _add_to_cache(self, new_strings: list[str]) -> None:
        start, stop = len(self._cache_rows), len(self._cache_rows) + len(new_strings)
        if stop > len(self._cache):
            new_cache = np.empty(
                (max(CACHE_GROWTH_FACTOR * stop, MIN_CACHE_ROWS), self.dimension), np.float32
            )
            new_cache[:start] = self._cache[:start]
            self._cache = new_cache
        self._cache[start:stop] = self._embed(new_strings)
        self._cache_rows.update(zip(new_strings, range(start, stop), strict=True))

    def embed_units(self, names: list[str], negation_axis: np.ndarray | None = None) -> np.ndarray:
        """Return the (n, d) vectors of units, of length 1 or 0. Static ones are sums over words.

        A negated word is reflected along the unit vector ``negation_axis``. If that is parallel to
        the difference of two class vectors, this swaps the word's cosines with them.
        """
        if self.is_contextual:
            return normalize_rows(self.get_vectors(names))
        joined = " ".join(names)
        codes, words = (
            factorize_strings(joined.split()) if joined.count(" ") >= len(names) else (None, names)
        )
        table = self.get_vectors([word.removeprefix(NEGATION_PREFIX) for word in words])
        if negation_axis is not None:
            negated_indices = [
                index for index, word in enumerate(words) if word[0] == NEGATION_PREFIX
            ]
            table[negated_indices] -= (
                2
                * compute_inner_products(table[negated_indices], negation_axis[None])
                * negation_axis
            )
        if codes is not None:
            table = sum_row_groups(table, codes, [name.count(" ") + 1 for name in names])
        return normalize_rows(table)


def load_vectors(vectors: PathLike, model: PathLike) -> Vectors:
    """Return a model's `CONTEXTUAL` or `STATIC` vectors, or those of a word2vec or GloVe file."""
    if vectors in (CONTEXTUAL, STATIC):
        directory = Path(model).expanduser()
        return _load_model_vectors(
            str(directory.resolve() if directory.is_dir() else model), vectors == CONTEXTUAL
        )
    path = Path(vectors).expanduser()
    if not path.is_file():
        raise QlabError(
            f"vectors must be {CONTEXTUAL!r}, {STATIC!r} or a word2vec or GloVe file; got "
            f"{str(vectors)!r}, which is not a file. To choose an encoder by name or directory, "
            "set model."
        )
    # A symbolic link is not resolved, because its name determines the format.
    return _load_file_vectors(path.absolute(), path.stat().st_mtime_ns)


def fetch_models() -> list[str]:
    """Download and convert the default models, so that they work offline.

    Returns
    -------
    list of str
        The models' names on Hugging Face.
    """
    names = [checkpoints.ENGLISH_MODEL, checkpoints.MULTILINGUAL_MODEL]
    for name in names:
        convert_checkpoint(checkpoints.load_checkpoint(name))
    return names


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale (n, d) vectors to length 1, in place; zero vectors stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.where(lengths > 0, lengths, 1)[:, None]
    return vectors


def compute_inner_products(directions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (n, C) inner products. With BLAS, a row's rounding would depend on the other rows."""
    return np.einsum("nd,cd->nc", directions, points)


@lru_cache(maxsize=4)
def _load_model_vectors(model: str, is_contextual: bool) -> Vectors:
    checkpoint = checkpoints.load_checkpoint(model)
    if is_contextual:
        return Vectors(Encoder(checkpoint), model, is_contextual=True)

    tokenizer = checkpoint.load_tokenizer()
    table = checkpoint.load_tensor("embeddings.word_embeddings.weight")
    unknown_ids = {tokenizer.token_to_id("[UNK]"), tokenizer.token_to_id("<unk>")}
    # WordPiece does not split a word of its vocabulary, so that word needs no tokenization.
    is_wordpiece = tokenizer.token_to_id("##s") is not None

    def embed(words: list[str]) -> np.ndarray:
        token_ids = (tokenizer.encode(word, add_special_tokens=False).ids for word in words)
        return _sum_row_lists(
            table, [ids if unknown_ids.isdisjoint(ids) else [] for ids in token_ids]
        )

    return Vectors(embed, model, tokenizer.get_vocab() if is_wordpiece else {}, table)


@lru_cache(maxsize=1)
def _load_file_vectors(path: Path, _modification_time: int) -> Vectors:
    row_indices, table = read_word_vectors(path)

    def embed(words: list[str]) -> np.ndarray:
        spellings = ((word, word.capitalize(), word.upper()) for word in words)
        rows = [
            [row_indices[form] for form in forms if form in row_indices][:1] for forms in spellings
        ]
        return _sum_row_lists(table, rows)

    return Vectors(embed, path.name)


def _sum_row_lists(table: np.ndarray, groups: list[list[int]]) -> np.ndarray:
    return sum_row_groups(
        table, np.fromiter(chain.from_iterable(groups), int), list(map(len, groups))
    )


def sum_row_groups(table: np.ndarray, rows: np.ndarray, group_sizes: list[int]) -> np.ndarray:
    """Sum consecutive groups of ``table[rows]``, whose lengths are ``group_sizes``."""
    csr_arrays = np.ones(len(rows), np.float32), rows, np.cumsum([0, *group_sizes])
    return sparse.csr_array(csr_arrays, shape=(len(group_sizes), len(table))) @ table
