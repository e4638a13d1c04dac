from operator import methodcaller

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlab.wave import _languages, _units

ENGLISH = _languages.load_language("en")
REVIEW = "The cameras take sharp pictures at night, but batteries died.It isn't worth money"


def list_units(texts, unit, verbatim=False, negation=False):
    tokens = _units.tokenize_texts(texts, ENGLISH)
    units = _units.segment_texts(texts, tokens, unit, ENGLISH, verbatim=verbatim, negation=negation)
    rows = zip(units.text_indices, units.codes, units.counts, strict=True)
    return [(text_index, units.names[code], amplitude) for text_index, code, amplitude in rows]


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("word", "camera|take|sharp|picture|night|battery|die|worth|money"),
        ("trigram", "camera take sharp|sharp picture night|night battery die|die worth money"),
        ("phrase", "camera take sharp picture night|battery die|worth money"),
        ("collocation", "camera take sharp|picture night|battery die|worth money"),
        ("sentence", "camera take sharp picture night battery die|worth money"),
        ("text", "camera take sharp picture night battery die worth money"),
        (methodcaller("split", "sharp"), "camera take|picture night battery die worth money"),
    ],
)
def test_segment_texts_splits_by_unit(unit, expected):
    assert "|".join(name for _, name, _ in list_units([REVIEW], unit)) == expected


def test_segment_texts_preserves_verbatim_phrases():
    names = [name for _, name, _ in list_units([REVIEW], "phrase", verbatim=True)]
    assert names == [
        "cameras take sharp pictures at night",
        "batteries died",
        "It isn't worth money",
    ]


def test_segment_texts_counts_repeated_units_per_text():
    actual = list_units(["Phones, phone, case", "", "phone"], "word")
    assert actual == [(0, "phone", 2), (0, "case", 1), (2, "phone", 1)]


def test_segment_texts_negates_three_words_up_to_a_break():
    texts = ["not a big red soft chair", "Don’t stop, go", "not cheap but nice", "never", "good"]
    names = " ".join(name for _, name, _ in list_units(texts, "word", negation=True))
    assert names == "¬big ¬red ¬soft chair ¬stop go ¬cheap nice good"


@given(
    st.lists(st.text("ab not good.\0\n'¬é@:/", max_size=30) | st.text(max_size=9), min_size=1),
    st.sampled_from(_units.UNITS),
    st.booleans(),
)
def test_segment_texts_is_independent_of_other_texts(texts, unit, verbatim):
    expected = [
        (text_index, name, amplitude)
        for text_index, text in enumerate(texts)
        for _, name, amplitude in list_units([text], unit, verbatim, negation=True)
    ]
    assert list_units(texts, unit, verbatim, negation=True) == expected


def test_language_detection_distinguishes_foreign_texts_from_informal_english():
    foreign = ["Отличный телефон", "Der Akku hält lange", "No me gusta nada", "很好", "Llegó roto"]
    foreign += ["Produit de mauvaise qualité", "Tuote on todella huono", "هاتف رائع"]
    english = ["ok", "gr8 phone luv it", "Sooo goood", "The café was amazing", "5 stars"]
    english += ["Awsome", "Dissapointed", "awfull qualety"]
    english += ["@shop worst parcel https://example.org/xyzzy/qwrt"]
    assert _units.tokenize_texts(foreign + english, ENGLISH).find_foreign_texts().tolist() == [
        *range(len(foreign))
    ]
    assert _languages.guess_language(foreign[:1]) == "ru"
    assert _languages.guess_language(english) == "en"


@pytest.mark.parametrize("code", ["en", "any"])
def test_analyze_tokens_matches_analyze_token(code):
    language = _languages.load_language(code)
    tokens = _units.tokenize(f"{REVIEW} sooo 4g ox paris und die été плохо ' \0")[1]
    actual = zip(*language.analyze_tokens(tokens), strict=True)
    assert list(actual) == [language.analyze_token(token) for token in tokens]
