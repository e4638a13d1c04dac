import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from qlab import QlabError, wave
from qlab.wave import WaveClassifier, _space, _units

PAPER_ANCHORS = {"negative": "worst", "positive": "excellent"}


def make_static_classifier(classes=None, **settings):
    return WaveClassifier(classes, vectors="static", **settings)


def embed_word(word):
    (vector,) = make_static_classifier().build_space().vectors.get_vectors([word]).astype(float)
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("topic", ["quality", None])
@pytest.mark.parametrize(
    ("const", "decay", "interference"), [(1, 1, True), (4, 2, True), (1, 1, False)]
)
def test_explain_matches_the_papers_equations(topic, const, decay, interference):
    words, A = (
        np.array([embed_word(word) for word in ("good", "bad", "great")]),
        np.array([2, 1, 1]),
    )
    peak_distances = (
        1 / (words @ embed_word(topic)) if topic else np.mean(1 / (words @ words.T), axis=1)
    )
    densities = []
    for anchor in PAPER_ANCHORS.values():
        r = 1 / (words @ embed_word(anchor))
        modulus, phase = A / r ** ((1 + decay) / 2), const / peak_distances * r
        pair_terms = np.outer(modulus, modulus) * np.cos(phase[:, None] - phase)
        densities.append(pair_terms.sum() if interference else pair_terms.trace())

    classifier = make_static_classifier(
        PAPER_ANCHORS, topic=topic, const=const, decay=decay, interference=interference
    )
    explanation = classifier.explain("good bad great good")
    np.testing.assert_allclose(explanation.classes["density"], densities, rtol=1e-4)
    np.testing.assert_allclose(
        explanation.classes["weight"], densities / np.sum(densities), rtol=1e-4
    )
    assert explanation.classes.at["positive", "interference"] == pytest.approx(
        densities[1] - np.sum(modulus**2), abs=1e-4
    )
    positive_waves = explanation.units[explanation.units["class"] == "positive"]
    np.testing.assert_allclose(
        positive_waves[["amplitude", "phase"]].T, [modulus, phase], rtol=1e-4
    )


def test_explain_gives_zero_amplitude_for_a_negative_cosine():
    assert embed_word("battery") @ make_static_classifier().build_space().classes[1] < 0
    waves = make_static_classifier().explain("battery").units.set_index("class")
    assert waves.at["positive", "amplitude"] == 0


def test_negation_swaps_opposite_classes_only():
    affirmative, negated = make_static_classifier().weights(["good", "not good"]).to_numpy()
    np.testing.assert_allclose(negated, affirmative[::-1], rtol=1e-5)
    assert make_static_classifier(negation=False).predict(["not good"]) == ["positive"]
    assert make_static_classifier(["football", "banking"]).predict(["not football"]) == ["football"]
    assert make_static_classifier(["hot", "cold"], negation=True).predict(["not hot"]) == ["cold"]


@pytest.mark.parametrize("vectors", ["contextual", "static"])
@pytest.mark.parametrize("unit", _units.UNITS)
def test_classify_returns_a_note_and_no_class_for_unusable_texts(vectors, unit):
    texts = ["", None, " \n", "123 !!!", "Das ist sehr schlecht", "Excellent \ud83d", "Terrible."]
    classifier = WaveClassifier(vectors=vectors, unit=unit)
    table = classifier.classify(texts)
    notes = ["empty"] * 3 + ["no usable unit", "language not recognised", "", ""]
    assert table["note"].tolist() == notes
    assert table.iloc[:5, 3:].isna().all(axis=None)
    with pytest.warns(UserWarning, match="1 text.* English"):
        assert classifier.predict(texts).tolist() == [None] * 5 + ["positive", "negative"]
    assert classifier.predict([""]).tolist() == [None]
    assert classifier.explain("").prediction is None
    assert classifier.weights([]).shape == (0, 2)


@pytest.mark.parametrize("vectors", ["contextual", "static"])
def test_weights_are_independent_of_order_and_block_size(vectors, monkeypatch):
    texts, classifier = wave.load("example")["text"], WaveClassifier(vectors=vectors)
    expected = classifier.weights(texts)
    classifier.build_space().vectors.clear_cache()
    monkeypatch.setattr(_space, f"{vectors.upper()}_BLOCK_SIZE", 100)
    pd.testing.assert_frame_equal(
        classifier.weights(texts[::-1])[::-1], expected, atol=1e-12, rtol=0
    )


def test_classify_abstains_below_min_margin():
    texts = wave.load("example")["text"]
    margins = make_static_classifier().classify(texts)["margin"]
    has_class = (
        make_static_classifier(min_margin=margins.median()).classify(texts)["prediction"].notna()
    )
    assert has_class.tolist() == (margins >= margins.median()).tolist()


def test_predict_reuses_cached_embeddings_after_set_params(monkeypatch):
    texts, classifier = (
        ["A goal in the last minute. The fans sang."],
        WaveClassifier(unit="sentence"),
    )
    classifier.predict(texts)
    source, embedded = classifier.build_space().vectors, []
    embed = source._embed
    monkeypatch.setattr(
        source, "_embed", lambda strings: embedded.extend(strings) or embed(strings)
    )
    changed = clone(classifier).set_params(const=3, classes=["soccer", "gardening"])
    assert changed.predict(texts) == ["soccer"]
    assert embedded == ["soccer", "gardening"]


def test_classifier_supports_grid_search_pipelines_and_pickling():
    reviews = wave.load("example")
    search = GridSearchCV(make_static_classifier(), {"const": [0, 1]}, cv=2).fit(
        reviews["text"], reviews["label"]
    )
    restored = pickle.loads(pickle.dumps(make_pipeline(search.best_estimator_)))
    accuracy = np.mean(restored.predict(reviews["text"]) == reviews["label"])
    assert restored.score(reviews["text"], reviews["label"]) == accuracy > 0.7


def test_score_rejects_labels_that_are_not_classes():
    with pytest.raises(QlabError, match="labels 0, 1 are not among"):
        make_static_classifier().score(["good", "bad"], [1, 0])


def test_predict_supports_the_neutral_class():
    assert WaveClassifier(neutral=True).predict(["It's okay, I guess. Average."]) == ["neutral"]


def test_predict_supports_named_classes():
    topics = WaveClassifier({"sport": ["sports"], "business": ["business", "markets"]})
    news = ["The striker scored twice in the final.", "Shares fell after the profit warning."]
    assert topics.predict(news).tolist() == ["sport", "business"]


@pytest.mark.parametrize(
    ("language", "texts"),
    [
        ("ru", ["Сломался через неделю.", "Чудесная гостиница!"]),
        ("any", ["Nach einer Woche kaputt.", "¡Un hotel maravilloso!"]),
    ],
)
def test_predict_supports_other_languages(language, texts):
    assert WaveClassifier(language=language).predict(texts).tolist() == ["negative", "positive"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": ["sport"]}, "at least two classes.*'sport'"),
        ({"classes": "sport"}, "list of at least two"),
        ({"classes": {"a": "good", "b": []}}, "anchor of 'b'"),
        ({"classes": {"a": "good", "b": "good"}}, "'a', 'b' have the same anchors"),
        ({"classes": {"a": "good", "b": "☃"}}, "anchor '☃' is unknown"),
        ({"classes": ["спорт", "news"]}, "'спорт' is not English"),
        ({"classes": ["red", "green", "blue"], "negation": True}, "two classes"),
        ({"unit": "words"}, "Did you mean 'word'"),
        ({"unit": str.lower}, "list of strings"),
        ({"const": np.nan}, "const must be a number"),
        ({"language": "de"}, "Unknown language"),
        ({"interference": "no"}, "interference"),
        ({"vectors": "statik"}, "'statik', which is not a file"),
    ],
)
def test_predict_rejects_invalid_parameters(settings, message):
    with pytest.raises(QlabError, match=message):
        make_static_classifier().set_params(**settings).predict(["good"])


def test_predict_rejects_an_oversized_text():
    with pytest.raises(QlabError, match="Text number 2 has 2,000,001 characters"):
        make_static_classifier().predict(["good", "a" * 2_000_001])


def test_predict_rejects_too_many_units_without_a_topic(monkeypatch):
    monkeypatch.setattr(_space, "MAX_CENTROID_UNITS", 2)
    with pytest.raises(QlabError, match="Set topic"):
        make_static_classifier().predict(["red green blue"])


@pytest.mark.parametrize("vectors", ["contextual", "static"])
def test_classify_handles_emoji_and_misspellings(vectors):
    positive_texts = ["😍😍😍", "👍🏽", "❤️", ":)", "This phone 😍", "Delivery 👍"]
    negative_texts = ["😡😡", "👎", "🤬", ":(", "This phone 😡", "Delivery 👎"]
    table = WaveClassifier(vectors=vectors).classify(
        [*positive_texts, *negative_texts, "Awsome", "很好👍"]
    )
    assert table["prediction"][:12].tolist() == ["positive"] * 6 + ["negative"] * 6
    assert table["note"][12:].tolist() == ["", "language not recognised"]


def test_weights_ignore_emoji_and_hedges_with_custom_static_anchors():
    text = "red green blue " * 12
    original, extended = (
        make_static_classifier(PAPER_ANCHORS, negation=True)
        .weights([text, f"{text} was :)"])
        .to_numpy()
    )
    np.testing.assert_array_equal(original, extended)
    original, extended = make_static_classifier(const=0).weights([text, f"{text} was"])["negative"]
    assert extended > original


def test_predict_assigns_unrelated_texts_to_none_of_these():
    texts = ["The battery dies by noon.", "The screen cracked.", "Don't buy it.", "A big mistake."]
    expected = ["battery", "screen", "none of these", "none of these"]
    for classes in (expected[:3], {"battery": "battery", "screen": "screen", expected[2]: None}):
        assert WaveClassifier(classes).predict(texts).tolist() == expected


def test_embed_returns_the_classifiers_unit_vectors():
    embeddings = wave.embed(["Sturdy  and light.", "", None])
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), [1, 0, 0], atol=1e-6)
    densities = (WaveClassifier().build_space().classes @ embeddings[0]) ** 2
    weights = WaveClassifier().weights(["Sturdy  and light."]).iloc[0]
    np.testing.assert_allclose(weights, densities / densities.sum(), rtol=1e-5)
