"""Readers of the word2vec and GloVe file formats."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from qlab._utils.errors import QlabError

# Bounds the reads from a file that is in another format.
MAX_DIMENSION, MAX_WORD_BYTES = 100_000, 10_000


def read_word_vectors(path: Path) -> tuple[dict[str, int], np.ndarray]:
    """Return each word's row index, and the (n_words, dimension) float32 vectors.

    The file is binary if its name contains ``.bin``, and may be compressed. Of repeated words, the
    first is used.
    """
    row_indices: dict[str, int] = {}
    buffer = bytearray()
    try:
        with io.BufferedReader(pa.input_stream(str(path)), 2**20) as stream:
            for word, vector in _read_entries(stream, is_binary=".bin" in path.suffixes):
                if (key := word.decode(errors="replace")) not in row_indices:
                    row_indices[key] = len(row_indices)
                    buffer += vector
        vectors = np.frombuffer(buffer, "<f4").reshape(len(row_indices), -1)
    except (ValueError, OSError) as error:
        raise QlabError(
            f"{path.name} cannot be read as word2vec or GloVe vectors: {error}. "
            "A binary file's name must end in .bin or .bin.gz."
        ) from None
    if not np.isfinite(vectors.sum()):
        raise QlabError(f"{path.name} contains vectors that are not finite.")
    return row_indices, vectors


def _read_entries(stream: io.BufferedReader, *, is_binary: bool) -> Iterator[tuple[bytes, bytes]]:
    """Yield each word and its float32 bytes. word2vec has a header line, and GloVe has none."""
    first_line = stream.readline().removeprefix(b"\xef\xbb\xbf")
    fields = first_line.split()
    has_header = len(fields) == 2 and all(map(bytes.isdigit, fields))
    dimension = int(fields[1]) if has_header else len(fields) - 1
    if not 0 < dimension <= MAX_DIMENSION:
        raise ValueError("line 1 is neither a header nor a vector")
    if is_binary and has_header:
        for index in range(int(fields[0])):
            word = b""
            while (
                not word.endswith(b" ") and len(word) < MAX_WORD_BYTES and (byte := stream.read(1))
            ):
                word += byte
            if len(vector := stream.read(4 * dimension)) < 4 * dimension:
                raise ValueError(f"the file ends within vector {index + 1:,}")
            yield word.strip(b" \n"), vector
        return
    row_count = 0
    for line in filter(bytes.strip, chain([] if has_header else [first_line], stream)):
        # Some of GloVe's words contain spaces.
        word, *values = line.rsplit(maxsplit=dimension)
        row_count += 1
        if len(values) != dimension:
            raise ValueError(f"vector {row_count:,} has {len(values)} values, not {dimension}")
        yield word, np.array(values, "<f4").tobytes()
    if has_header and row_count != int(fields[0]):
        raise ValueError(f"the header declares {int(fields[0]):,} vectors, not {row_count:,}")
