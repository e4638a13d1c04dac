import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from peers import call_peer
from qlab import QlabError, wave
from qlab._embeddings import checkpoints
from qlab._embeddings.checkpoints import ENGLISH_MODEL


@pytest.fixture
def model_directory(tmp_path):
    """A directory with the English model's required files."""
    snapshot = checkpoints.load_checkpoint(ENGLISH_MODEL).weights_path.parent
    (tmp_path / "config.json").write_bytes((snapshot / "config.json").read_bytes())
    for name in ("tokenizer.json", "model.safetensors"):
        (tmp_path / name).symlink_to(snapshot / name)
    return tmp_path


def test_model_directory_gives_the_same_weights_as_the_model_name(model_directory):
    texts = ["Sturdy and light.", "It fell apart."]
    expected = wave.WaveClassifier().weights(texts)
    np.testing.assert_allclose(wave.WaveClassifier(model=model_directory).weights(texts), expected)


@pytest.mark.parametrize(
    ("filename", "contents", "message"),
    [
        ("config.json", {"model_type": "mpnet"}, "unsupported architecture 'mpnet'"),
        ("config.json", {"model_type": "bert", "is_decoder": True}, "is_decoder"),
        ("modules.json", [{"type": "Pooling", "path": "../other"}], "outside the model"),
        ("modules.json", [{"type": "Pooling", "path": "pool"}], "has no pool/config.json"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "'Dense'"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "max_tokens"),
        ("config_sentence_transformers.json", {"truncate_dim": 64}, "truncate_dim"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "default_prompt_name"),
        ("tokenizer.json", {}, "tokenizer.json .* cannot be read"),
        ("model.safetensors", {}, "weights .* cannot be read"),
    ],
)
def test_fit_rejects_an_unsupported_model(model_directory, filename, contents, message):
    path = model_directory / filename
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(json.dumps(contents))
    with pytest.raises(QlabError, match=message):
        wave.WaveClassifier(model=model_directory).fit()


def write_model(directory, source, files, transformer_path="", pooling_path="1_Pooling"):
    """Write a sentence-transformers model with the weights in ``source`` and some JSON files."""
    package = "sentence_transformers.models"
    files = {
        "modules.json": [
            {"name": "0", "path": transformer_path, "type": f"{package}.Transformer"},
            {"name": "1", "path": pooling_path, "type": f"{package}.Pooling"},
        ],
        f"{pooling_path}/config.json": {
            "word_embedding_dimension": 384,
            "pooling_mode_mean_tokens": pooling_path == "1_Pooling",
            "pooling_mode_cls_token": pooling_path != "1_Pooling",
        },
        "config_sentence_transformers.json": {
            "prompts": {"topic": "Find the topic of this passage: "},
            "default_prompt_name": "topic",
        },
        **files,
    }
    (directory / transformer_path).mkdir(parents=True)
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (directory / transformer_path / name).symlink_to((source / name).resolve())
    for name, contents in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(json.dumps(contents))
    return str(directory)


@pytest.mark.peers
def test_embed_applies_model_settings_as_sentence_transformers_does(model_directory):
    cased = {"tokenizer_config.json": {"do_lower_case": False, "model_max_length": 40}}
    variants = [
        (cased, {}),
        (cased | {"sentence_bert_config.json": {"do_lower_case": True}}, {}),
        ({"tokenizer_config.json": {"strip_accents": False}}, {}),
        ({"tokenizer_config.json": {"tokenize_chinese_chars": False}}, {}),
        ({}, {"pooling_path": "pooler"}),
        ({"bert/sentence_bert_config.json": {"max_seq_length": 50}}, {"transformer_path": "bert"}),
    ]
    models = [
        write_model(model_directory / f"model{index}", model_directory, files, **paths)
        for index, (files, paths) in enumerate(variants)
    ]
    texts = ["GREAT Battery", "it broke", "café naïve résumé", "中文 大学 日本人"]
    peers = call_peer("encode_sentences", models=models, texts=texts)
    for model, peer in zip(models, peers, strict=True):
        assert np.vecdot(wave.embed(texts, model=model), peer["vectors"]).min() > 0.995, model
        assert checkpoints.load_checkpoint(model).max_length == peer["max_length"]


def test_load_tensor_converts_bfloat16(model_directory):
    expected = np.array([[1.5, -2.25], [2.0**-20, 3e38]]).astype(ml_dtypes.bfloat16)
    (model_directory / "model.safetensors").unlink()
    save_file({"bert.weight": expected}, model_directory / "model.safetensors")
    actual = checkpoints.load_checkpoint(str(model_directory)).load_tensor("weight")
    assert actual.dtype == np.float32
    np.testing.assert_array_equal(actual, expected.astype(np.float32))
