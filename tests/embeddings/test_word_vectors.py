import gzip

import numpy as np
import pytest

from peers import call_peer
from qlab import QlabError, wave

WORD_VECTORS = {"good": [1.0, 0, 0], "bad": [0, 2.0, 0], "Paris": [3.0, 4, 0]}


def assert_word_vectors_are_used(path):
    weights = wave.WaveClassifier(vectors=path).weights(["Paris", "London"])
    np.testing.assert_allclose(weights, [[16 / 25, 9 / 25], [np.nan] * 2], rtol=1e-6)


@pytest.mark.peers
def test_classifier_reads_word_vectors_written_by_gensim(tmp_path):
    names = ["glove.txt", "a.vec", "a.vec.bz2", "a.bin", "a.bin.gz"]
    paths = [str(tmp_path / name) for name in names]
    call_peer("write_word_vectors", paths=paths, vectors=WORD_VECTORS)
    for path in paths:
        assert_word_vectors_are_used(path)


def encode_word_vectors(name):
    if ".bin" in name:
        rows = (
            f"{word} ".encode() + np.float32(row).tobytes() for word, row in WORD_VECTORS.items()
        )
        return b"3 3\n" + b"\n".join(rows)
    lines = [" ".join([word, *map(str, row)]) for word, row in WORD_VECTORS.items()]
    lines = [*lines, ". . . 1 1 1", "good 9 9 9", ""] if "glove" in name else ["3 3", *lines]
    return " \r\n".join(lines).encode()


@pytest.mark.parametrize("name", ["glove.txt", "a.vec", "a.bin", "a.bin.gz"])
def test_classifier_reads_word_vectors_through_a_link(tmp_path, name):
    contents = encode_word_vectors(name)
    (tmp_path / "blob").write_bytes(gzip.compress(contents) if name.endswith(".gz") else contents)
    (tmp_path / name).symlink_to(tmp_path / "blob")
    assert_word_vectors_are_used(tmp_path / name)
    with pytest.raises(QlabError, match=f"anchor 'superb' is unknown to the vectors {name}"):
        wave.WaveClassifier(["superb", "bad"], vectors=tmp_path / name).fit()


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.txt", b"text,label\ngood phone,1\n"),
        ("a.txt", b"good 1 2 3\nbad 1 2\n"),
        ("a.txt", b""),
        ("a.vec", b"4" + encode_word_vectors("a.vec")[1:]),
        ("a.vec", encode_word_vectors("a.bin")),
        ("a.bin", encode_word_vectors("a.bin")[:-3]),
        ("a.bin", b"99999999999 300\n"),
        ("a.bin.gz", b"not gzip"),
    ],
)
def test_classifier_rejects_malformed_word_vectors(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(QlabError, match="cannot be read as word2vec or GloVe"):
        wave.WaveClassifier(vectors=tmp_path / name).fit()
