import os
import subprocess
import sys

import numpy as np

from qlab import wave
from qlab._embeddings import checkpoints
from qlab._embeddings.checkpoints import ENGLISH_MODEL, MULTILINGUAL_MODEL
from qlab.wave import _vectors


def test_static_vector_is_the_sum_of_its_word_pieces():
    words = ["phone", "earpiece", "v3i", "naïve", "Motorola", "e-mail"]
    checkpoint = checkpoints.load_checkpoint(ENGLISH_MODEL)
    table = checkpoint.load_tensor("embeddings.word_embeddings.weight")
    encodings = checkpoint.load_tokenizer().encode_batch(words, add_special_tokens=False)
    actual = _vectors.load_vectors("static", ENGLISH_MODEL).get_vectors([*words, "x" * 200])
    np.testing.assert_allclose(
        actual[:-1], [table[encoding.ids].sum(0) for encoding in encodings], atol=1e-6
    )
    assert not actual[-1].any()


def test_fetch_models_returns_the_default_models():
    assert wave.fetch_models() == [ENGLISH_MODEL, MULTILINGUAL_MODEL]


def test_default_classifier_runs_without_pytorch_numba_or_a_network():
    wave.WaveClassifier().fit()
    code = "import sys; from qlab import wave; wave.WaveClassifier().predict(['fine']); "
    code += "sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert result.returncode == 0


def test_vector_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(_vectors, "MAX_CACHED_VECTORS", 3)
    source = _vectors.Vectors(
        lambda strings: np.array([[len(string)] for string in strings]), "lengths"
    )
    for length in range(1, 20):
        assert source.get_vectors(["x" * length, "x"]).tolist() == [[length], [1]]
        assert len(source._cache_rows) <= 5
