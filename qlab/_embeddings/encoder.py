"""Contextual vectors: a sentence encoder run in CTranslate2."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby

import ctranslate2
import joblib
import numpy as np

from qlab._embeddings.checkpoints import Checkpoint
from qlab._embeddings.conversion import convert_checkpoint
from qlab._utils.threads import open_thread_pool

# Batches of this size keep a layer's activations in the processor's cache.
BATCH_TOKENS = 256


class Encoder:
    """A sentence encoder that runs on all permitted cores."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._tokenizer = checkpoint.load_tokenizer()
        start_id, *prompt_ids, end_id = self._tokenizer.encode(checkpoint.prefix.rstrip()).ids
        self._prefix_ids, self._suffix_ids = [start_id, *prompt_ids], [end_id]
        # CTranslate2 avoids AVX-512, which slowed processors before Ice Lake. Later ones gain.
        if "AVX512_ICL" in np.show_config("dicts").get("SIMD Extensions", {}).get("found", ()):
            os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")
        self._network = ctranslate2.Encoder(
            str(convert_checkpoint(checkpoint)), intra_threads=1, inter_threads=joblib.cpu_count()
        )

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return (n, d) vectors. That of a long text is the sum over its windows."""
        text_indices, windows = [], []
        # The tokenizer rejects lone surrogates, which occur in corrupt exports.
        texts = [text.encode(errors="ignore").decode() for text in texts]
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        for text_index, encoding in enumerate(encodings):
            for window in self._split_windows(encoding.ids):
                text_indices.append(text_index)
                windows.append(window)
        batches = list(_make_batches([len(window) for window in windows]))
        vectors = np.zeros((len(texts), self._checkpoint.config["hidden_size"]), np.float32)
        with open_thread_pool(len(batches)) as pool:
            results = pool.map(
                self._encode_windows, ([windows[index] for index in batch] for batch in batches)
            )
            for batch, pooled in zip(batches, results, strict=True):
                for window_index, vector in zip(batch, pooled, strict=True):
                    vectors[text_indices[window_index]] += vector
        return vectors

    def _split_windows(self, tokens: list[int]) -> Iterator[list[int]]:
        """Split tokens evenly into the fewest windows of at most ``max_length`` tokens."""
        capacity = self._checkpoint.max_length - len(self._prefix_ids) - len(self._suffix_ids)
        window_count = -(-len(tokens) // capacity)
        for index in range(window_count):
            start, stop = (
                index * len(tokens) // window_count,
                (index + 1) * len(tokens) // window_count,
            )
            yield self._prefix_ids + tokens[start:stop] + self._suffix_ids

    def _encode_windows(self, windows: list[list[int]]) -> np.ndarray:
        states = np.asarray(self._network.forward_batch(windows).last_hidden_state)
        return states.mean(axis=1) if self._checkpoint.pooling == "mean" else states[:, 0].copy()


def _make_batches(lengths: list[int]) -> Iterator[list[int]]:
    """Yield batches of indices into ``lengths`` whose lengths are equal.

    Padding would change the rounding, which int8 amplifies, and so make a text's vector depend on
    the other texts in its batch.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    for length, group in groupby(order, lengths.__getitem__):
        indices, batch_size = list(group), max(BATCH_TOKENS // length, 1)
        yield from (
            indices[start : start + batch_size] for start in range(0, len(indices), batch_size)
        )
