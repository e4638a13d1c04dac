from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from qlab import QlabError
from qlab.lsa import LSA, _findings, datasets, plots, views

GROUPS = np.arange(40) % 3


def make_themed_texts(theme_count, documents_per_theme=25, leftover_count=0, seed=0):
    """Return texts of three theme words and three common words, then texts of common words only."""
    rng = np.random.default_rng(seed)
    common_words = [f"any{number}" for number in range(300)]
    theme_vocabularies = [
        [f"theme{theme}x{number}" for number in range(8)] for theme in range(theme_count)
    ]
    texts = [
        [*rng.choice(vocabulary, 3), *rng.choice(common_words, 3)]
        for vocabulary in theme_vocabularies
        for _ in range(documents_per_theme)
    ]
    return list(map(" ".join, [*texts, *rng.choice(common_words, (leftover_count, 4))]))


@pytest.mark.parametrize("theme_count", [3, 5])
def test_clusters_recovers_and_names_planted_themes(theme_count):
    texts = make_themed_texts(theme_count)
    clusters = LSA().fit(texts).clusters()
    assert adjusted_rand_score(np.repeat(range(theme_count), 25), clusters.labels) > 0.95
    assert list(clusters.table["kind"]) == ["theme"] * theme_count
    for row in clusters.table.itertuples():
        members = [
            texts[row_index].split() for row_index in np.flatnonzero(clusters.labels == row.cluster)
        ]
        covered = [bool({*row.name.split(", ")} & {*words}) for words in members]
        assert (row.documents, row.coverage) == (len(members), pytest.approx(np.mean(covered)))
    assert f"Stable themes make up {theme_count} of the {theme_count}" in _findings.format_clusters(
        clusters
    )


def test_clusters_marks_unrelated_documents_as_leftover():
    index = LSA().fit(make_themed_texts(3, documents_per_theme=60, leftover_count=150))
    clusters = index.clusters(4)
    assert list(clusters.table["kind"]) == ["leftover", "theme", "theme", "theme"]
    sentence = _findings.format_clusters(clusters)
    assert "cluster(s) 0 are leftovers" in sentence
    assert clusters.table["name"][0] not in sentence
    figure = plots.plot_document_map(
        views.project_documents(index.document_vectors_, clusters), clusters
    )
    assert figure.axes[0].get_legend().get_texts()[0].get_text() == "0: (leftover)"


def test_clusters_marks_random_texts_as_chance():
    sentences = []
    for seed in range(20):
        draws = 200 ** np.random.default_rng(seed).random((40, 8))
        texts = [" ".join(f"w{number:.0f}" for number in row) for row in draws]
        sentences.append(_findings.format_clusters(LSA().fit(texts).clusters(3)))
    assert sum("Stable themes" in sentence for sentence in sentences) <= 1
    assert sum("cannot be told from chance" in sentence for sentence in sentences) >= 17


def test_clusters_marks_split_themes_as_unstable():
    index = LSA().fit(make_themed_texts(2, documents_per_theme=60))
    clusters = index.clusters(7)
    assert (clusters.table["kind"] == "unstable").sum() >= 4
    sentence = _findings.format_clusters(
        replace(clusters, table=clusters.table.assign(kind="unstable"))
    )
    assert sentence.startswith("None of the 7 clusters is a stable theme. The 120 document(s)")


def test_format_clusters_reports_a_single_cluster():
    index = LSA().fit(make_themed_texts(2, documents_per_theme=60))
    assert "one cluster" in _findings.format_clusters(index.clusters(1))


@pytest.fixture
def vectors():
    vectors = np.eye(150)[GROUPS] + 1 + np.random.default_rng(0).normal(0, 0.02, (40, 150))
    vectors[0] = 0
    return vectors


def test_clusters_and_place_accept_custom_vectors(vectors):
    clusters = LSA().fit(datasets.load_example()).clusters(3, vectors=vectors)
    assert (clusters.labels[0], adjusted_rand_score(GROUPS[1:], clusters.labels[1:])) == (-1, 1)
    assert list(clusters.place(7 * vectors)) == list(clusters.labels)


def test_clusters_rejects_invalid_vectors(vectors):
    index = LSA().fit(datasets.load_example())
    for invalid_vectors in (vectors[1:], vectors[:, 0], vectors * np.nan, vectors * 0, "encoder"):
        with pytest.raises(QlabError, match="40 rows of finite numbers"):
            index.clusters(3, vectors=invalid_vectors)


@pytest.mark.parametrize(
    "texts", [["sea", ""], ["sea", "oven"], ["sea"] * 9 + ["oven"], ["sea sand", "sea", "oven"]]
)
def test_clusters_assigns_every_nonempty_document_of_a_tiny_corpus(texts):
    clusters = LSA().fit(texts).clusters()
    assert clusters.table["documents"].sum() == sum(map(bool, texts))
