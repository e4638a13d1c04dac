import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlab.lsa import _tokens


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't re-use B12, x or 2024!", "don re use b12 or"),
        ("Café—naïve… “ÉCOLE”", "café naïve école"),
        (unicodedata.normalize("NFD", "Año, ano"), "año ano"),
        ("«МОРЕ» и пляж; йод", "море пляж йод"),
        ("Ο ΛΌΓΟΣ· θάλασσα", "λόγος θάλασσα"),
        ("ﬁsh ＳＥＡ hy\u00adphen\u00a0two", "fish sea hyphen two"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
    ],
)
def test_tokenize_text_splits_and_normalizes_words(text, expected):
    vocabulary, _ = _tokens.fit_vocabulary([text], set(), 1)
    assert _tokens.tokenize_text(text) == expected.split()
    assert sorted(vocabulary.terms) == sorted(expected.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("yeast https://www.example.com/p/0?a=1&amp;b &amp; <br />crust", "yeast crust"),
        ("see WWW.example.org or www.example.org/a, HTTP://example.org", "see or"),
        ("ask jo.doe+x@example.co.uk or @help_desk #refund", "ask or refund"),
        ('&lt;A HREF="http://example.org"&gt;Acme&lt;/A&gt; <P>rose</p>', "acme rose"),
        ("caf&eacute;&nbsp;na&#239;ve &amp;quot;tea&amp;quot;", "café naïve tea"),
        ("Kerr #39;s  quot;win quot; salt  amp; oil", "kerr win salt oil"),
        ("<Acme Corp> said cost < price, so gain > loss", "acme corp said cost price so gain loss"),
        ("guitar amp; rock&pop; cut&copy awww. nice", "guitar amp rock pop cut copy awww nice"),
    ],
)
def test_fit_vocabulary_strips_markup_and_keeps_prose(text, expected):
    vocabulary, counts = _tokens.fit_vocabulary([text], set(), 1)
    assert sorted(vocabulary.terms) == sorted(expected.split())
    assert (vocabulary.count_terms([text]) != counts).nnz == 0


def test_fit_vocabulary_merges_spellings_under_the_most_frequent():
    texts = ["λόγος λόγος ΛΟΓΟΣ", "ёлка елка Ёлка за\u0301мок замок замок", "Straße straße STRASSE"]
    vocabulary, counts = _tokens.fit_vocabulary(texts, set(), 1)
    assert dict(zip(vocabulary.terms, counts.sum(axis=0), strict=True)) == dict.fromkeys(
        ["λόγος", "ёлка", "замок", "straße"], 3
    )


@given(
    st.lists(st.text("abÉé1 я—.\n\x00", max_size=30), min_size=1, max_size=8), st.integers(1, 99)
)
def test_fit_vocabulary_counts_match_tokenize_text(texts, chunk_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_tokens, "CHUNK_CHARACTERS", chunk_size)
        vocabulary, counts = _tokens.fit_vocabulary(texts, set(), 1)
        assert (vocabulary.count_terms(texts) != counts).nnz == 0
    for text, row in zip(texts, counts.toarray(), strict=True):
        actual = {
            term: term_count
            for term, term_count in zip(vocabulary.terms, row, strict=True)
            if term_count
        }
        assert actual == Counter(_tokens.tokenize_text(text))
