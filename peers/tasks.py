"""The functions that `peers.call_peer` runs on Python 3.13. Each imports only its own peer."""

import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np


def encode_sentences(models: list[str], texts: list[str]) -> list[dict[str, Any]]:
    """Return each model's unit ``vectors`` and ``max_length`` in sentence-transformers."""
    from sentence_transformers import SentenceTransformer

    encoders = (SentenceTransformer(model, device="cpu") for model in models)
    return [
        {
            "vectors": encoder.encode(texts, normalize_embeddings=True).tolist(),
            "max_length": encoder.max_seq_length,
        }
        for encoder in encoders
    ]


def write_word_vectors(paths: list[str], vectors: dict[str, list[float]]) -> None:
    """Write files with gensim, in the formats that their names imply."""
    from gensim.models import KeyedVectors

    table = KeyedVectors(len(next(iter(vectors.values()))))
    table.add_vectors(list(vectors), np.array(list(vectors.values())))
    for path in map(Path, paths):
        is_binary, is_glove = ".bin" in path.suffixes, "glove" in path.name
        table.save_word2vec_format(str(path), binary=is_binary, write_header=not is_glove)


def time_gensim_lsa(texts: list[str], rank: int) -> float:
    """Return the seconds that gensim takes from raw texts to a fitted LSI model."""
    from gensim import corpora, models, parsing, utils

    def fit_model() -> object:
        stop_words = parsing.preprocessing.STOPWORDS
        documents = [
            [word for word in utils.simple_preprocess(text) if word not in stop_words]
            for text in texts
        ]
        dictionary = corpora.Dictionary(documents)
        dictionary.filter_extremes(no_below=2, no_above=1, keep_n=None)
        bags = [dictionary.doc2bow(document) for document in documents]
        return models.LsiModel(models.TfidfModel(bags)[bags], rank, dictionary, random_seed=0)

    return _measure_seconds(fit_model, repeats=1)[0]


def time_encoders(model: str, texts: list[str], with_onnx: bool) -> dict[str, Any]:
    """Return ``[seconds, vectors]`` of sentence-transformers and of 8-bit ONNX Runtime."""
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model, device="cpu")
    encoder.encode(["warming up"])
    runs = {"float32": _measure_seconds(partial(encoder.encode, texts, normalize_embeddings=True))}
    if with_onnx:
        encode = _export_onnx_encoder(model, encoder.tokenizer)
        # Its best batch size is small: 1 if the texts are long.
        timings = [_measure_seconds(partial(encode, texts, batch_size)) for batch_size in (1, 8)]
        runs["onnx"] = min(timings, key=lambda timing: timing[0])
    return {name: [seconds, vectors.tolist()] for name, (seconds, vectors) in runs.items()}


def _measure_seconds(function: Callable[[], Any], repeats: int = 2) -> tuple[float, Any]:
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def _export_onnx_encoder(model: str, tokenizer: Any) -> Callable[[list[str], int], np.ndarray]:
    """Export and dynamically quantize the model; return its encoder of length-sorted batches.

    The attention fused by onnxruntime.transformers is slower on a CPU, and is not used.
    """
    import onnxruntime
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from transformers import AutoModel

    bert = AutoModel.from_pretrained(model, attn_implementation="eager")

    class HiddenStates(torch.nn.Module):
        def forward(self, ids: Any, mask: Any) -> Any:
            return self.bert(input_ids=ids, attention_mask=mask).last_hidden_state

    network, input_names = HiddenStates(), ["input_ids", "attention_mask"]
    network.bert = bert
    example = tokenizer(["a", "a padded pair"], padding=True, return_tensors="pt")
    axes = {name: {0: "texts", 1: "tokens"} for name in input_names}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        float_path, int8_path = Path(directory, "float32.onnx"), Path(directory, "int8.onnx")
        inputs = tuple(example[name] for name in input_names)
        torch.onnx.export(
            network.eval(),
            inputs,
            float_path,
            input_names=input_names,
            dynamic_axes=axes,
            dynamo=False,
        )
        quantize_dynamic(float_path, int8_path, per_channel=True)
        session = onnxruntime.InferenceSession(int8_path, options)

    def encode(texts: list[str], batch_size: int) -> np.ndarray:
        tokens = tokenizer(texts, truncation=True)["input_ids"]
        lengths = np.array(list(map(len, tokens)))
        vectors = np.empty((len(texts), bert.config.hidden_size), np.float32)
        for batch in np.split(np.argsort(lengths), range(batch_size, len(texts), batch_size)):
            mask = np.arange(lengths[batch].max()) < lengths[batch, None]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = np.concatenate([tokens[index] for index in batch])
            feed = dict(zip(input_names, (ids, mask.astype(int)), strict=True))
            vectors[batch] = session.run(None, feed)[0].sum(axis=1, where=mask[..., None])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return encode


if __name__ == "__main__":
    function_name, result_path = sys.argv[1:]
    Path(result_path).write_text(json.dumps(globals()[function_name](**json.load(sys.stdin))))
