"""LSA beside scikit-learn and gensim, from raw text to a fitted index; and its clusters."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse.linalg import svds
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from benchmarks.corpora import load_labeled_news, load_news
from benchmarks.measure import Row, measure_peak_memory, measure_time
from peers import call_peer
from qlab import data, lsa, wave
from qlab._utils.formatting import format_range
from qlab.lsa._markup import strip_markup

RANK = 100


def run_measurements() -> Iterator[Row]:
    """Measure the fits, a large corpus, and the clusters."""
    yield from run_timings()
    (fit_seconds, query_seconds), gigabytes = measure_peak_memory(_time_large_corpus)
    measured = f"{fit_seconds:.0f} s, {gigabytes:.1f} GB; a query {1000 * query_seconds:.0f} ms"
    yield "200,000 synthetic documents of 120 words", measured, "3 GB, 50 ms"
    yield from _measure_clusters()


def run_timings() -> Iterator[Row]:
    """Time the fits. The missed energy of both solvers is measured on qlab's matrix."""
    articles, cranfield = load_news(), lsa.load("cranfield").documents
    sentences = [sentence for text in cranfield for sentence in text.split(" . ")]
    excerpts = [" ".join(text.split()[:30]) for text in articles[::4]]
    corpora = {
        "1,000 sentences of Cranfield": (sentences[3000:4000], "2.5×"),
        "1,000 news openings of 30 words": (excerpts[-1000:], "2.5×"),
        "3,000 sentences of Cranfield": (sentences[:3000], "4×"),
        f"{len(excerpts):,} news openings of 30 words": (excerpts, "4×"),
        f"{len(articles):,} news stories": (articles, "4×"),
    }
    for name, (texts, target) in corpora.items():
        repeats = 5 if len(texts) > 10_000 else 15
        qlab_seconds, index = measure_time(partial(lsa.LSA(RANK).fit, texts), repeats)
        sklearn_seconds, _ = measure_time(partial(_fit_scikit_learn, texts), repeats)
        gensim_seconds = call_peer("time_gensim_lsa", texts=texts, rank=RANK)
        matrix = index.term_vectors(texts)
        optimum = np.sum(svds(matrix, RANK, rng=0)[1] ** 2)
        embeddings = (
            index.document_vectors_,
            TruncatedSVD(RANK, random_state=0).fit_transform(matrix),
        )
        qlab_loss, sklearn_loss = (
            1 - np.sum(vectors**2, dtype=float) / optimum for vectors in embeddings
        )
        coarse_seconds, coarse_index = measure_time(
            partial(lsa.LSA(RANK, tolerance=1e-2).fit, texts), repeats
        )
        ratios = (
            f"scikit-learn {sklearn_seconds / qlab_seconds:.1f}×,"
            f" gensim {gensim_seconds / qlab_seconds:.0f}×"
        )
        loss_text = f"misses {qlab_loss:.0e} of the energy, and scikit-learn {sklearn_loss:.0e}"
        yield name, f"{qlab_seconds:.3f} s ({ratios}); {loss_text}", f"{target}, 1e-3"
        loss_text = f"misses {1 - np.sum(coarse_index.singular_values_**2) / optimum:.0e}"
        yield (
            "The same with tolerance=1e-2",
            f"{sklearn_seconds / coarse_seconds:.1f}×; {loss_text}",
            target,
        )


def _measure_clusters() -> Iterator[Row]:
    """Score clusters against labels, and count the verdicts on noise and on planted themes."""
    if (stories := load_labeled_news()) is not None:
        yield from _measure_agreement("2,000 news stories", stories, ("0.40", "0.55"))
        # The method was chosen on the rows at even positions.
        yield from _measure_agreement("Their held-out half", stories[1::2], ("0.40", "0.55"))
    (path,) = data.fetch("banking77").values()
    intents = pd.read_csv(path).rename(columns={"category": "label"})
    last_ten = intents[intents["label"].isin(intents["label"].unique()[-10:])]
    yield from _measure_agreement("Ten banking intents", last_ten, ("", ""))
    for name, theme_proportion, target in (
        ("random words", 0, "5 % at most"),
        ("three themes", 0.4, "most"),
    ):
        detection_rate = np.mean([_has_theme(theme_proportion, seed) for seed in range(100)])
        yield (
            f"100 corpora of {name}",
            f"a theme is reported in {100 * detection_rate:.0f} %",
            target,
        )


def _measure_agreement(name: str, table: pd.DataFrame, targets: tuple[str, str]) -> Iterator[Row]:
    texts, labels = table["text"].tolist(), table["label"]
    indexes = [lsa.LSA(random_state=seed).fit(texts) for seed in range(10)]
    spaces = {"LSA": None, "encoder": wave.embed([strip_markup(text) for text in texts])}
    for (space, vectors), target in zip(spaces.items(), targets, strict=True):
        for cluster_count in (labels.nunique(), None):
            clusterings = [
                index.clusters(cluster_count, index.random_state, vectors) for index in indexes
            ]
            scores = format_range(
                (adjusted_rand_score(labels, clusters.labels) for clusters in clusterings), ".3f"
            )
            count_text = format_range(len(clusters.table) for clusters in clusterings)
            count_text += "" if cluster_count else " suggested"
            measured = f"adjusted Rand index {scores} over ten seeds"
            yield (
                f"{name}: {count_text} {space} clusters",
                measured,
                target if cluster_count else "",
            )


def _has_theme(theme_proportion: float, seed: int) -> bool:
    """Return whether a theme is reported in 30 to 200 random texts of Zipf-distributed words.

    ``theme_proportion`` of the words are drawn from the vocabulary of one of three themes.
    """
    rng = np.random.default_rng(seed)
    shape = rng.integers(30, 200), rng.integers(5, 20)
    theme_words = 1000 + 10 * (np.arange(shape[0]) % 3)[:, None] + rng.integers(10, size=shape)
    words = np.where(
        rng.random(shape) < theme_proportion, theme_words, (500 ** rng.random(shape)).astype(int)
    )
    texts = [" ".join(f"w{number}" for number in row) for row in words]
    return "theme" in lsa.LSA().fit(texts).clusters().table["kind"].tolist()


def _fit_scikit_learn(texts: list[str]) -> np.ndarray:
    vectorizer = TfidfVectorizer(stop_words="english", min_df=2)
    return make_pipeline(vectorizer, TruncatedSVD(RANK, random_state=0)).fit_transform(texts)


def _time_large_corpus() -> tuple[float, float]:
    """Draw Zipf-distributed words, half of them from a range that depends on the topic."""
    rng = np.random.default_rng(0)
    vocabulary = np.array([f"word{number}" for number in range(150_000)], object)
    texts = []
    for topic in rng.integers(300, size=200_000):
        ranks = (len(vocabulary) ** rng.random(120)).astype(int)
        ranks[::2] += 500 * topic
        texts.append(" ".join(vocabulary[ranks % len(vocabulary)]))
    seconds, index = measure_time(lambda: lsa.LSA(RANK).fit(texts), 1)
    return seconds, measure_time(lambda: index.search(texts[0][:40]), 5)[0]
