"""BERT checkpoints: their files, and the settings that turn a text into a vector."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import ml_dtypes  # noqa: F401 (registers bfloat16 with NumPy)
import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import CompiledTokenizer, Tokenizer, normalizers

from qlab._embeddings import hub
from qlab._utils.errors import QlabError, format_items
from qlab._utils.files import compute_checksum, get_run_directory, record_used_inputs

ENGLISH_MODEL = "intfloat/e5-small-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Each default model's revision and maximum length, so that it needs none of the optional files.
_PINNED_MODELS = {
    ENGLISH_MODEL: ("ffb93f3bd4047442299a41ebb6fa998a38507c52", 512),
    MULTILINGUAL_MODEL: ("e8f8c211226b894fcb81acc59f3b34ba3efd5f42", 128),
}
# Identifies the English model in a directory of any name.
_ENGLISH_WEIGHTS_SHA256 = "45bfa60070649aae2244fbc9d508537779b93b6f353c17b0f95ceccb1c5116c1"
_POOLING_MODES = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}
_SUPPORTED_CONFIG = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}
# Keys of tokenizer_config.json, and the attributes of BertNormalizer that they override.
_NORMALIZER_ATTRIBUTES = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
# Maps a file name within a model to its path, or to None if the model has no such file.
type FileResolver = Callable[[str], Path | None]


@dataclass(frozen=True)
class Checkpoint:
    """A model's files, and how it turns a text into a vector.

    Attributes
    ----------
    max_length : int
        The maximum number of tokens in one input.
    prefix : str
        The prompt that precedes every text.
    pooling : {"mean", "cls"}
        Whether a text's vector is the mean of its tokens' vectors, or the first of them.
    lowercase : bool
        ``do_lower_case`` of sentence_bert_config.json.
    tokenizer_config : dict
        The contents of tokenizer_config.json.
    """

    name: str
    config: dict[str, Any]
    weights_path: Path
    tokenizer_path: Path
    max_length: int
    prefix: str
    pooling: str = "mean"
    lowercase: bool = False
    tokenizer_config: dict[str, Any] = field(default_factory=dict)

    def load_tokenizer(self) -> CompiledTokenizer:
        """Return the tokenizer, without truncation or padding."""
        try:
            tokenizer = Tokenizer.from_file(str(self.tokenizer_path))
        except Exception as error:  # The library raises nothing more specific.
            raise QlabError(f"tokenizer.json of {self.name} cannot be read: {error}.") from None
        normalizer = tokenizer.normalizer
        if isinstance(normalizer, normalizers.BertNormalizer):
            for key in _NORMALIZER_ATTRIBUTES.keys() & self.tokenizer_config.keys():
                setattr(normalizer, _NORMALIZER_ATTRIBUTES[key], self.tokenizer_config[key])
        if self.lowercase:
            steps = [normalizers.Lowercase(), *filter(None, [normalizer])]
            tokenizer.normalizer = normalizers.Sequence(steps)
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()

    def load_tensor(self, name: str) -> np.ndarray:
        """Return a weight tensor as float32, by its name in a plain BertModel."""
        legacy_name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        aliases = {name, legacy_name, f"bert.{name}", f"bert.{legacy_name}"}
        try:
            with safe_open(self.weights_path, "numpy") as file:
                key = min(aliases.intersection(file.keys()), default=name)
                return file.get_tensor(key).astype(np.float32, copy=False)
        except (SafetensorError, TypeError) as error:
            raise QlabError(f"The weights of {self.name} cannot be read: {error}.") from None


def load_checkpoint(model: str) -> Checkpoint:
    """Return the model in a directory or on Hugging Face. Only uncached files are downloaded."""
    directory = Path(model).expanduser()
    revision, pinned_length = _PINNED_MODELS.get(model, (None, None))
    resolve_file: FileResolver = partial(_resolve_local_file, directory)
    if not directory.is_dir():
        revision = hub.resolve_revision(model, revision)
        resolve_file = partial(hub.fetch_file, model, revision)

    def require_file(filename: str) -> Path:
        if path := resolve_file(filename):
            return path
        raise QlabError(f"The model {model} has no {filename}.")

    modules = [] if pinned_length else _read_json(resolve_file("modules.json"))
    module_paths = {module["type"].rpartition(".")[2]: module.get("path", "") for module in modules}
    root = _get_module_directory(module_paths, "Transformer", "")
    config = _read_json(require_file(str(root / "config.json")))
    _check_architecture(model, config)
    tokenizer_path = require_file(str(root / "tokenizer.json"))
    weights_path = require_file(str(root / "model.safetensors"))
    if revision and get_run_directory():
        record_used_inputs({f"{model}@{revision}": hub.get_checksum(weights_path)})
    is_e5 = re.search(r"\be5\b", directory.name.lower()) or (
        directory.is_dir() and compute_checksum(weights_path) == _ENGLISH_WEIGHTS_SHA256
    )
    max_length = pinned_length or config["max_position_embeddings"]
    prefix = "query: " if is_e5 else ""
    checkpoint = Checkpoint(model, config, weights_path, tokenizer_path, max_length, prefix)
    if pinned_length:
        return checkpoint
    pooling_file = str(_get_module_directory(module_paths, "Pooling", "1_Pooling") / "config.json")
    return _apply_settings(
        checkpoint,
        set(module_paths),
        pooling=_read_json(
            (require_file if "Pooling" in module_paths else resolve_file)(pooling_file)
        ),
        transformer=_read_json(resolve_file(str(root / "sentence_bert_config.json"))),
        tokenizer=_read_json(resolve_file(str(root / "tokenizer_config.json"))),
        pipeline=_read_json(resolve_file("config_sentence_transformers.json")),
    )


def _resolve_local_file(directory: Path, filename: str) -> Path | None:
    path = directory / filename
    if path.is_file() and hub.is_corrupt(path):
        raise QlabError(f"{filename} of the model {directory} is damaged. Download it again.")
    return path if path.is_file() else None


def _get_module_directory(paths: dict[str, str], module: str, default: str) -> PurePosixPath:
    path = PurePosixPath(paths.get(module, default))
    if path.is_absolute() or ".." in path.parts:
        raise QlabError(f"modules.json has the path {str(path)!r}, which is outside the model.")
    return path


def _read_json(path: Path | None) -> Any:
    try:
        return json.loads(path.read_bytes()) if path else {}
    except ValueError as error:
        raise QlabError(f"{path} is not valid JSON: {error}.") from None


def _check_architecture(model: str, config: dict[str, Any]) -> None:
    for key, expected in _SUPPORTED_CONFIG.items():
        actual = config.get(key, None if key == "model_type" else expected)
        if actual != expected:
            raise QlabError(
                f"The model {model} has the unsupported architecture {actual!r} ({key}). "
                f"qlab runs BERT encoders, such as {ENGLISH_MODEL}."
            )


def _apply_settings(
    checkpoint: Checkpoint,
    modules: set[str],
    *,
    pooling: dict[str, Any],
    transformer: dict[str, Any],
    tokenizer: dict[str, Any],
    pipeline: dict[str, Any],
) -> Checkpoint:
    """Apply the optional configuration files of sentence-transformers, or reject them."""
    flags = [key for key, value in pooling.items() if key.startswith("pooling") and value is True]
    mode = "+".join(_POOLING_MODES.get(flag, flag) for flag in flags)
    mode = str(pooling.get("pooling_mode") or mode or "mean")
    prompt_name = pipeline.get("default_prompt_name")
    prefix = (pipeline.get("prompts") or {}).get(prompt_name) if prompt_name else checkpoint.prefix
    is_unsupported = {
        **dict.fromkeys(modules - {"Transformer", "Pooling", "Normalize"}, True),
        mode: mode not in _POOLING_MODES.values(),
        "default_prompt_name": prefix is None,
        "include_prompt": prefix and not pooling.get("include_prompt", True),
        "truncate_dim": pipeline.get("truncate_dim"),
    }
    if unsupported := sorted(filter(is_unsupported.get, is_unsupported)):
        raise QlabError(
            f"The model {checkpoint.name} has the unsupported {format_items(unsupported)}. qlab "
            "pools whole vectors by the mean or by the first token, with a prompt that is listed."
        )
    max_length = transformer.get("max_seq_length") or tokenizer.get("model_max_length")
    return replace(
        checkpoint,
        max_length=int(min(max_length or checkpoint.max_length, checkpoint.max_length)),
        prefix=str(prefix),
        pooling=mode,
        lowercase=bool(transformer.get("do_lower_case")),
        tokenizer_config=tokenizer,
    )
