from simplemma.strategies import DefaultDictionaryFactory

from qlab.wave import _languages


def test_load_lemmas_recovers_from_a_corrupt_or_unwritable_cache(tmp_path, monkeypatch):
    dictionary = DefaultDictionaryFactory().get_dictionary("en")
    expected = {word: dictionary[word].lower() for word in dictionary if word.isalpha()}
    monkeypatch.setenv("QLAB_CACHE", str(tmp_path))
    assert _languages._load_lemmas("en") == _languages._load_lemmas("en") == expected
    (cache_path,) = (tmp_path / "lemmas").iterdir()
    cache_path.write_bytes(cache_path.read_bytes()[:-100])
    assert _languages._load_lemmas("en") == expected
    monkeypatch.setenv("QLAB_CACHE", str(cache_path))
    assert _languages._load_lemmas("en") == expected
