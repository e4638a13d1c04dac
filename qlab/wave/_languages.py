"""Language resources: token types, lemmas, language detection and the built-in anchors."""

import re
import string
import tomllib
import unicodedata
import zlib
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
lazy from simplemma.strategies import DefaultDictionaryFactory

from qlab._embeddings.checkpoints import ENGLISH_MODEL, MULTILINGUAL_MODEL
from qlab._utils.caches import get_cache_directory
from qlab._utils.errors import check_choice
from qlab._utils.files import write_atomically

NEGATIVE, NEUTRAL, POSITIVE = SENTIMENTS = ("negative", "neutral", "positive")
ANY, NONE_OF_THESE = "any", "none of these"
# A fast test that selects the few texts on which the slow emoji patterns are run.
_EMOJI_PREFILTER = re.compile(r"[:;\u2600-\U0001faff](?:(?<![:;])|['-]*[()D])")
_ELONGATION = re.compile(r"(.)\1\1+")
# Foreignness scores, which are summed over a text. Negative ones are evidence for the language.
STOP_WORD_SCORE, KNOWN_SCORE, LATIN_SCORE, UNKNOWN_SCORE, FOREIGN_SCORE = -3, -1, 0.25, 1, 2
# Shorter words are weak evidence for a language; a short unknown one is probably an abbreviation.
MIN_KNOWN_LENGTH, MIN_UNKNOWN_LENGTH = 3, 4
# Bounds the number of edits that the spelling check generates.
MAX_SPELLCHECK_LENGTH = 19
# `guess_language` reads about this many texts, and this many characters of each.
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 1000, 300


class TokenType(IntEnum):
    """The role of a token. BREAK ends the scope of a negation, and END ends a text."""

    CONTENT = 0
    STOP_WORD = 1
    NEGATOR = 2
    BREAK = 3
    END = 4


_CONTENT, _PUNCTUATION_TYPES = TokenType.CONTENT, {",": TokenType.BREAK, "\0": TokenType.END}


@dataclass(frozen=True)
class Language:
    """One section of languages.toml.

    Attributes
    ----------
    token_types : dict
        The type of each word that is not a content word.
    foreign_words, ambiguous_words : frozenset of str
        Words that are frequent only in other languages, and in both this one and others.
    hedges : frozenset of str
        The function words that indicate negative sentiment in a long review.
    emoji_patterns : dict
        By replacement word, the pattern of its emoji.
    phrase_separator : re.Pattern
        Matches the boundary between two phrases.
    anchors : dict
        The built-in anchors by "sentences" or "words", then by class.
    """

    code: str
    name: str
    script: str
    model: str
    token_types: dict[str, TokenType]
    foreign_words: frozenset[str]
    ambiguous_words: frozenset[str]
    hedges: frozenset[str]
    emoji_patterns: dict[str, re.Pattern[str]]
    phrase_separator: re.Pattern[str]
    anchors: dict[str, dict[str, list[str]]]

    @cached_property
    def _dictionary(self) -> dict[str, str]:
        return {} if self.code == ANY else _load_lemmas(self.code)

    @cached_property
    def analyze_token(self) -> Any:
        """`_analyze_token` with an LRU cache."""
        return lru_cache(maxsize=2**18)(self._analyze_token)

    @cached_property
    def is_misspelled(self) -> Any:
        """`_is_misspelled` with an LRU cache."""
        return lru_cache(maxsize=2**16)(self._is_misspelled)

    def analyze_tokens(self, tokens: list[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return `analyze_token` of n tokens, by field. Most need only a dictionary lookup."""
        lemmas = list(map(self._dictionary.get, tokens, repeat("")))
        special_words = self.foreign_words.union(self.ambiguous_words, self.token_types)
        slow_indices = [
            index
            for index, token in enumerate(tokens)
            if not lemmas[index] or len(token) < MIN_KNOWN_LENGTH or token in special_words
        ]
        token_types, foreignness = (
            bytearray([_CONTENT]) * len(tokens),
            np.full(len(tokens), KNOWN_SCORE, float),
        )
        for index in slow_indices:
            lemmas[index], token_types[index], foreignness[index] = self.analyze_token(
                tokens[index]
            )
        return lemmas, np.frombuffer(token_types, np.int8), foreignness

    def replace_emoji(self, texts: list[str]) -> dict[int, str]:
        """Return the texts that may contain emoji, by index, with sentiment emoji as words."""
        texts_by_index = {
            index: text
            for index, text in enumerate(texts)
            if (":" in text or ";" in text or not text.isascii()) and _EMOJI_PREFILTER.search(text)
        }
        for word, pattern in self.emoji_patterns.items():
            texts_by_index = {
                index: pattern.sub(f", {word}, ", text).strip(", ")
                for index, text in texts_by_index.items()
            }
        return texts_by_index

    def _is_misspelled(self, word: str) -> bool:
        """Return whether ``word`` is one edit from a dictionary word, ignoring doubled letters."""
        spellings = (
            {word, re.sub(r"(.)\1", r"\1", word)} if len(word) <= MAX_SPELLCHECK_LENGTH else ()
        )
        splits = [
            (form[:index], form[index:]) for form in spellings for index in range(1, len(form) + 1)
        ]
        letters = ["", *(string.ascii_lowercase if word.isascii() else "аеиолнст")]
        edits = [
            head + letter + tail[skip:]
            for head, tail in splits
            for letter in letters
            for skip in (0, 1)
        ]
        edits += [head + tail[1::-1] + tail[2:] for head, tail in splits]
        return not self._dictionary.keys().isdisjoint(edits)

    def _analyze_token(self, token: str) -> tuple[str, TokenType, float]:
        """Return a lower-case token's lemma, its `TokenType`, and its foreignness score.

        The score is negative for a word of the language, lowest for one such as "the"; up to 1 for
        one that the dictionary lacks; 2 or more for one of another language; and otherwise 0.
        """
        word = token if token.isalpha() else token.strip("'")
        if "'" in word:
            word = "not" if word.endswith("n't") else word.partition("'")[0]
        if not word.isalpha():
            return word, _PUNCTUATION_TYPES.get(word, TokenType.STOP_WORD), 0
        if self.code == ANY:
            return word, _CONTENT, KNOWN_SCORE
        if word in self.token_types:
            score = STOP_WORD_SCORE if len(word) >= MIN_KNOWN_LENGTH else KNOWN_SCORE
            return word, self.token_types[word], 0 if word in self.ambiguous_words else score
        if word in self.foreign_words or word in self.ambiguous_words:
            return word, _CONTENT, FOREIGN_SCORE if word in self.foreign_words else 0
        if lemma := self._dictionary.get(word) or self._dictionary.get(word.capitalize()):
            return lemma, _CONTENT, KNOWN_SCORE if len(word) >= MIN_KNOWN_LENGTH else 0
        return self._analyze_unknown_word(word)

    def _analyze_unknown_word(self, word: str) -> tuple[str, TokenType, float]:
        if not is_in_script(word, self.script):
            # Brand names are Latin in any language. Without spaces, a token is many words.
            return (
                word,
                _CONTENT,
                LATIN_SCORE if word.isascii() else max(FOREIGN_SCORE, len(word) / 2),
            )
        if _ELONGATION.search(word):
            return self.analyze_token(_ELONGATION.sub(r"\1\1", word))
        is_accented = self.script == "LATIN" and not word.isascii()
        score = UNKNOWN_SCORE if len(word) >= MIN_UNKNOWN_LENGTH else 0
        return word, _CONTENT, FOREIGN_SCORE if is_accented else score


@cache
def load_language(code: str) -> Language:
    """Load "en", "ru" or "any", which has the English word lists and the multilingual model."""
    sections = tomllib.loads(Path(__file__).with_name("languages.toml").read_text())
    emoji_patterns = map(re.compile, sections.pop("emoji"))
    check_choice("language", code, [*sections, ANY])
    section = sections["en" if code == ANY else code]
    types_by_key = {
        "stop_words": TokenType.STOP_WORD,
        "negators": TokenType.NEGATOR,
        "contrasts": TokenType.BREAK,
    }
    token_types = {
        word: token_type
        for key, token_type in types_by_key.items()
        for word in section[key].split()
    }
    conjunctions = "|".join(f"{section['separators']} {section['contrasts']}".split())
    return Language(
        code,
        section["name"],
        section["script"],
        ENGLISH_MODEL if code == "en" else MULTILINGUAL_MODEL,
        token_types,
        frozenset(section["foreign_words"].split()),
        frozenset(section["ambiguous_words"].split()),
        frozenset(() if code == ANY else section["hedges"].split()),
        dict(zip(section["emoji_words"], emoji_patterns, strict=True)),
        re.compile(rf"[.,;:!?…()\[\]\"“”«»—–\n]|\s-+|-+\s|\b(?:{conjunctions})\b", re.IGNORECASE),
        {key: section[key] for key in ("sentences", "words")},
    )


def _load_lemmas(code: str) -> dict[str, str]:
    """Return simplemma's lemmas in lower case, from a cache that is faster to load and query."""
    cache_path = get_cache_directory() / "lemmas" / f"{code}-{version('simplemma')}"
    with suppress(OSError, zlib.error):
        words = iter(zlib.decompress(cache_path.read_bytes()).decode().split("\n"))
        return dict(zip(words, words, strict=True))
    dictionary = DefaultDictionaryFactory().get_dictionary(code)
    lemmas = {word: lemma.lower() for word, lemma in dictionary.items() if word.isalpha()}
    with suppress(OSError):
        write_atomically(
            cache_path, zlib.compress("\n".join(map("\n".join, lemmas.items())).encode(), 1)
        )
    return lemmas


def is_in_script(word: str, script: str) -> bool:
    """Return whether ``word`` begins with a letter of ``script``, such as "LATIN"."""
    return script in unicodedata.name(word[0], "")


def guess_language(texts: list[str]) -> str:
    """Choose between English and Russian by the script of a sample of the texts.

    Parameters
    ----------
    texts : list of str
        The texts, of which about 1,000 are sampled at equal intervals.

    Returns
    -------
    str
        "ru" if the sample has more Cyrillic than Latin letters, otherwise "en".
    """
    sample = " ".join(
        text[:SAMPLE_CHARACTERS] for text in texts[:: max(len(texts) // SAMPLE_TEXTS, 1)]
    ).lower()
    return "ru" if len(re.findall("[а-яё]", sample)) > len(re.findall("[a-z]", sample)) else "en"
