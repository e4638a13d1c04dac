import numpy as np
import pytest

from peers import call_peer
from qlab import wave
from qlab._embeddings.checkpoints import ENGLISH_MODEL, MULTILINGUAL_MODEL
from qlab.wave import _vectors


@pytest.mark.peers
@pytest.mark.parametrize(
    ("model", "prefix"), [(ENGLISH_MODEL, "query: "), (MULTILINGUAL_MODEL, "")]
)
def test_encoder_agrees_with_sentence_transformers(model, prefix):
    texts = [*wave.load("example")["text"][:20], "Телефон быстро разряжается.", "café " * 40]
    actual = _vectors.load_vectors("contextual", model).embed_units(texts)
    (peer,) = call_peer("encode_sentences", models=[model], texts=[prefix + text for text in texts])
    assert np.vecdot(actual, peer["vectors"]).min() > 0.995


def test_encoder_reads_the_end_of_a_long_text():
    prefix = "The parcel came on a Tuesday in a brown box. " * 50
    endings = ["I love it, it is wonderful. " * 130, "I hate it, it is terrible. " * 130]
    actual = wave.WaveClassifier().predict([prefix + ending for ending in endings])
    assert actual.tolist() == ["positive", "negative"]
