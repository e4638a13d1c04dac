"""A BERT checkpoint in CTranslate2's int8 format, converted once and without PyTorch."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from huggingface_hub import cached_assets_path
lazy from ctranslate2 import specs

from qlab._embeddings.checkpoints import Checkpoint
from qlab._utils.errors import QlabError
from qlab._utils.files import compute_checksum


def convert_checkpoint(checkpoint: Checkpoint) -> Path:
    """Return the directory of the converted model, in Hugging Face's assets cache.

    Its name ends in its checksum, so a corrupt conversion is detected and repeated.
    """
    weights_path = checkpoint.weights_path.resolve()
    state = (
        weights_path,
        weights_path.stat().st_size,
        weights_path.stat().st_mtime_ns,
        checkpoint.config,
    )
    key = hashlib.sha256(ascii((state, ctranslate2.__version__)).encode()).hexdigest()[:24]
    try:
        cache_directory = cached_assets_path("qlab", "ctranslate2", "int8")
        for directory in cache_directory.glob(f"{key}-*"):
            if directory.name == f"{key}-{compute_checksum(directory)}":
                return directory
            shutil.rmtree(directory, ignore_errors=True)
        return _save_atomically(_build_specification(checkpoint), cache_directory, key)
    except OSError as error:
        raise QlabError(
            f"The converted model cannot be stored: {error}. Set HF_ASSETS_CACHE to a writable "
            "directory."
        ) from None


def _save_atomically(specification: Any, cache_directory: Path, key: str) -> Path:
    """Create the model's directory atomically, even if another process is creating it too."""
    with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
        temporary_path = Path(temporary_directory, "model")
        temporary_path.mkdir()
        specification.save(str(temporary_path))
        directory = cache_directory / f"{key}-{compute_checksum(temporary_path)}"
        try:
            temporary_path.rename(directory)
        except OSError:
            if not directory.is_dir():
                raise
    return directory


def _build_specification(checkpoint: Checkpoint) -> Any:
    config, load_tensor = checkpoint.config, checkpoint.load_tensor

    def fill_linear(layer: Any, *names: str) -> None:
        layer.weight = np.concatenate([load_tensor(f"{name}.weight") for name in names])
        layer.bias = np.concatenate([load_tensor(f"{name}.bias") for name in names])

    def fill_norm(layer: Any, name: str) -> None:
        layer.gamma = load_tensor(f"{name}.LayerNorm.weight")
        layer.beta = load_tensor(f"{name}.LayerNorm.bias")

    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=specs.common_spec.EmbeddingsMerge.ADD,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = load_tensor("embeddings.word_embeddings.weight")
    encoder.embeddings[1].weight = load_tensor("embeddings.token_type_embeddings.weight")
    encoder.position_encodings.encodings = load_tensor("embeddings.position_embeddings.weight")
    fill_norm(encoder.layernorm_embedding, "embeddings")
    for layer_index, layer in enumerate(encoder.layer):
        prefix = f"encoder.layer.{layer_index}"
        qkv_names = (
            f"{prefix}.attention.self.{projection}" for projection in ("query", "key", "value")
        )
        fill_linear(layer.self_attention.linear[0], *qkv_names)
        fill_linear(layer.self_attention.linear[1], f"{prefix}.attention.output.dense")
        fill_norm(layer.self_attention.layer_norm, f"{prefix}.attention.output")
        fill_linear(layer.ffn.linear_0, f"{prefix}.intermediate.dense")
        fill_linear(layer.ffn.linear_1, f"{prefix}.output.dense")
        fill_norm(layer.ffn.layer_norm, f"{prefix}.output")

    model = specs.TransformerEncoderModelSpec(encoder)
    # The encoder receives token ids, so only the size of its vocabulary matters.
    model.register_vocabulary([str(token) for token in range(len(encoder.embeddings[0].weight))])
    model.config.unk_token = "0"
    model.config.layer_norm_epsilon = config.get("layer_norm_eps", 1e-12)
    model.validate()
    model.optimize(quantization="int8")
    return model
