import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from qlab import QlabError
from qlab._sweep.fingerprint import Fingerprint
from qlab.lsa import LSA, _model, datasets

TEXTS = datasets.load_example()
THEMES = np.repeat(range(4), 10)


def make_random_texts(document_count, term_count, length, seed=0):
    rng = np.random.default_rng(seed)
    draws = (term_count ** rng.random((document_count, length))).astype(int)
    return [" ".join(f"w{number}" for number in row) for row in draws]


@pytest.mark.parametrize("weighting", ["raw", "tf-idf", "log-entropy"])
def test_term_vectors_match_the_weighting_formulas(weighting):
    vectorizer = CountVectorizer(stop_words="english")
    expected = counts = vectorizer.fit_transform(TEXTS).toarray()
    if weighting == "tf-idf":
        expected = counts * np.log(40 / (counts > 0).sum(axis=0))
    if weighting == "log-entropy":
        p = counts / counts.sum(axis=0)
        expected = np.log(1 + counts) * (1 + np.log(p**p).sum(axis=0) / np.log(40))
    if weighting != "raw":
        expected = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    index = LSA(3, weighting=weighting).fit(TEXTS)
    assert list(index.terms_) == list(vectorizer.get_feature_names_out())
    np.testing.assert_allclose(index.term_vectors(TEXTS).toarray(), expected)


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 3), st.integers(3, 30))
def test_fit_matches_dense_svd_on_tiny_and_rank_deficient_corpora(
    seed, document_count, copy_count, term_count
):
    texts = [*make_random_texts(document_count, term_count, 4, seed) * copy_count, ""]
    matrix = LSA(1).fit(texts).term_vectors(texts).toarray()
    rank = np.linalg.matrix_rank(matrix)
    index = LSA(int(rank)).fit(texts)
    np.testing.assert_allclose(index.singular_values_, np.linalg.svdvals(matrix)[:rank])
    np.testing.assert_allclose(index.document_vectors_ @ index.components_, matrix, atol=1e-8)
    assert index.explained_energy_.sum() == pytest.approx(1)
    with pytest.raises(QlabError, match=f"largest possible k is {rank}"):
        LSA(int(rank) + 1).fit(texts)


@pytest.mark.parametrize(
    "texts",
    [
        make_random_texts(700, 5000, 60),
        make_random_texts(1500, 900, 12),
        make_random_texts(40, 9000, 150) * 15,
        [f"a{n} b{n} c{n}" for n in range(300) for _ in range(2 + (n < 25))],
    ],
    ids=["wide", "tall", "rank 40", "repeated singular values"],
)
def test_fit_captures_the_optimal_energy_of_large_corpora(texts):
    index = LSA(40).fit(texts)
    assert min(len(texts), len(index.terms_)) > 500
    optimum = np.linalg.svdvals(index.term_vectors(texts).toarray())[:40]
    assert np.sum(index.singular_values_**2) == pytest.approx(np.sum(optimum**2), rel=1e-3)
    assert np.all(np.diff(index.singular_values_) <= 0)
    np.testing.assert_allclose(index.components_ @ index.components_.T, np.eye(40), atol=1e-3)
    np.testing.assert_allclose(index.transform(texts), clone(index).fit_transform(texts), atol=1e-6)


def test_fit_detects_the_rank_of_a_large_corpus():
    texts = make_random_texts(40, 9000, 150) * 15
    with pytest.raises(QlabError, match="largest possible k is 40"):
        LSA(41).fit(texts)
    assert LSA().fit_transform(texts).shape == (600, 40)


def test_component_signs_are_invariant_to_seed_and_document_order():
    texts = make_random_texts(700, 5000, 60)
    first = LSA(5, tolerance=1e-12).fit(texts)
    second = LSA(5, tolerance=1e-12, random_state=7).fit(texts[::-1])
    np.testing.assert_allclose(first.components_, second.components_, atol=1e-4)


def test_search_ranks_by_cosine_without_dividing_by_s():
    index, query = LSA(6).fit(TEXTS), "sand and waves"
    topics = np.linalg.svd(index.term_vectors(TEXTS).toarray()).Vh[:6].T
    cosines = cosine_similarity(
        index.term_vectors([query]) @ topics, index.term_vectors(TEXTS) @ topics
    )[0]
    hits = index.search(query, top=5)
    assert list(hits) == ["query", "document", "rank", "score"]
    assert list(hits["document"]) == list(np.argsort(-cosines)[:5])
    np.testing.assert_allclose(hits["score"], cosines[hits["document"]])


def test_empty_documents_keep_their_rows_and_unknown_queries_have_no_hits():
    index = LSA(4).fit(["", *TEXTS, None, "the of", "xylophone"])
    hits = index.search(["zebra", "", "sea", "xylophone"], top=99)
    assert len(index.document_vectors_) == 44
    assert hits.groupby("query")["document"].agg(set).to_dict() == {2: {*range(1, 41)}, 3: {43}}
    assert list(np.flatnonzero(index.clusters().labels < 0)) == [0, 41, 42, 43]
    assert index.search([]).empty
    assert index.similar_documents(0).empty


@pytest.mark.parametrize("document_count", [60, 150])
def test_search_in_a_small_corpus_returns_every_document_with_the_word(document_count):
    texts = [*TEXTS, *(f"lone{n} rare{n // 2}" for n in range(document_count - 40))]
    index = LSA().fit(texts)
    vectorizer = CountVectorizer(stop_words="english")
    has_term = vectorizer.fit_transform(texts).toarray().T > 0
    hits = index.search(vectorizer.get_feature_names_out(), top=int(has_term.sum(axis=1).max()))
    for query, is_in_document in enumerate(has_term):
        query_hits = hits[hits["query"] == query]
        assert set(np.flatnonzero(is_in_document)) <= set(query_hits["document"])
        assert query_hits["score"].is_monotonic_decreasing


def test_search_shuffles_tied_hits():
    hits = LSA(2).fit(["sea beach"] * 50 + ["oven bread"] * 50).search("sea")
    assert hits["document"].max() in range(25, 50)


def test_search_in_a_large_corpus_uses_only_topics_in_batches(monkeypatch):
    monkeypatch.setattr(_model, "SMALL_CORPUS_SIZE", 40)
    monkeypatch.setattr(_model, "MAX_SCORES_PER_BATCH", 80)
    index, queries = LSA(6).fit(TEXTS), ["sea", "zebra", "comet", "oven", "goal"]
    expected = cosine_similarity(index.transform(queries), index.document_vectors_).max(axis=1)
    hits = index.search(queries, top=1)
    assert list(hits["query"]) == [0, 2, 3, 4]
    np.testing.assert_allclose(hits["score"], expected[hits["query"]])


def test_set_output_pandas_changes_only_transform():
    default_index, pandas_index = (
        LSA(4).fit(TEXTS),
        LSA(4).set_output(transform="pandas").fit(TEXTS),
    )
    assert list(pandas_index.transform(["sea"])) == ["topic0", "topic1", "topic2", "topic3"]
    assert pandas_index.search("sea").equals(default_index.search("sea"))
    clusters = pandas_index.clusters(4)
    assert list(clusters.place(pandas_index.transform(TEXTS))) == list(clusters.labels)


@pytest.fixture(scope="module")
def index():
    return LSA(4, min_df=2).fit(TEXTS)


def test_topics_lists_the_terms_and_documents_of_one_theme(index):
    assert set(index.topics(2).query("topic == 0")["term"]) == {"sea", "beach"}
    assert set(THEMES[index.topics(5, "documents").query("topic == 0")["document"]]) == {0}


def test_similar_documents_returns_the_same_theme(index):
    assert set(index.similar_documents(20, top=9)["document"]) == set(range(21, 30))


def test_similar_terms_returns_the_same_theme(index):
    assert all(
        term in " ".join(TEXTS[10:20]).lower() for term in index.similar_terms("Oven")["term"]
    )


def test_clusters_recovers_the_example_themes(index):
    clusters = index.clusters(4)
    assert adjusted_rand_score(THEMES, clusters.labels) == 1
    assert "sea" in clusters.table["name"][clusters.labels[0]]


def test_similar_terms_suggests_a_spelling(index):
    with pytest.raises(QlabError, match="Did you mean 'telescope'"):
        index.similar_terms("telescop")


def test_truncate_equals_fitting_fewer_topics():
    full_index, small_index = LSA(8).fit(TEXTS), LSA(3).fit(TEXTS)
    np.testing.assert_allclose(full_index.truncate(3).search("sea"), small_index.search("sea"))
    assert len(full_index.components_) == 8


def test_lsa_supports_pipelines_grid_search_and_pickling():
    search = GridSearchCV(
        make_pipeline(LSA(), LogisticRegression(alpha=0.02)), {"lsa__n_components": [1, 6]}
    )
    assert search.fit(TEXTS, THEMES).best_score_ > 0.9
    assert list(pickle.loads(pickle.dumps(search)).predict(["a comet", "a goal"])) == [2, 3]


@pytest.mark.parametrize(
    ("parameters", "texts", "message"),
    [
        ({}, [], "corpus is empty.*k is 0"),
        ({}, ["", " "], "corpus is empty"),
        ({}, ["the of", "1 2 x"], "stop word.*k is 0"),
        ({"min_df": 2}, ["sea", "beach"], "min_df=2"),
        ({}, ["sea", "sea"], "in every document"),
        ({}, "one string", "list of strings"),
        ({"n_components": 0}, TEXTS, "at least 1"),
        ({"n_components": 10**9}, TEXTS, "largest possible k is 40"),
        ({"weighting": "tfidf"}, TEXTS, "Did you mean 'tf-idf'"),
        ({"stop_words": "french"}, TEXTS, "list of words"),
    ],
)
def test_fit_rejects_invalid_input(parameters, texts, message):
    with pytest.raises(QlabError, match=message):
        LSA(**parameters).fit(texts)


def test_fit_rejects_too_many_documents(monkeypatch):
    monkeypatch.setattr(_model, "MAX_DOCUMENTS", 39)
    with pytest.raises(QlabError, match="40 documents, past the limit of 39"):
        LSA().fit(TEXTS)


def test_fingerprint_depends_on_lsa_parameters():
    assert Fingerprint(LSA(3)).digest != Fingerprint(LSA(4)).digest
