from qlab._embeddings import checkpoints, conversion
from qlab._embeddings.checkpoints import ENGLISH_MODEL


def test_convert_checkpoint_replaces_a_corrupt_conversion(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "cached_assets_path", lambda *_names: tmp_path)
    checkpoint = checkpoints.load_checkpoint(ENGLISH_MODEL)
    path = conversion.convert_checkpoint(checkpoint) / "model.bin"
    expected = path.read_bytes()
    path.write_bytes(expected[:-1000] + bytes(1000))
    assert (conversion.convert_checkpoint(checkpoint) / "model.bin").read_bytes() == expected
