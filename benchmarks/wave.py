"""The wave model beside other encoders, VADER and the paper's loop, and on large inputs."""

import platform
import re
import sys
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from benchmarks.corpora import load_news
from benchmarks.measure import Row, measure_peak_memory, measure_time, run_in_new_process
from peers import call_peer
from qlab import data, wave
from qlab._embeddings import checkpoints
from qlab.data import _registry
from qlab.studies import cosines, optimization
from qlab.studies.wave import balance_classes
from qlab.wave import _languages, _vectors, baselines
from qlab.wave.datasets import CLOTHING, PHONES, RUSSIAN

ENCODED_TEXT_COUNTS = {PHONES: 500, CLOTHING: 150}
# These confine CTranslate2 and PyTorch. ONNX Runtime has no such setting.
AVX2_ONLY = {
    "CT2_FORCE_CPU_ISA": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def run_measurements() -> Iterator[Row]:
    """Measure the density, both kinds of vectors, a million texts, and the defaults' accuracy."""
    waves = optimization.sample_waves(1000)
    linear_seconds, actual = measure_time(partial(wave.density, *waves), 200)
    loop_seconds, expected = measure_time(
        partial(cosines.compute_pairwise_density, optimization.as_wave_pairs(*waves))
    )
    speedup = f"{loop_seconds / linear_seconds:,.0f}×,"
    speedup += f" relative difference {abs(actual / expected - 1):.0e}"
    yield "Density of 1,000 units, against the pairwise loop", speedup, "1,000×, 1e-12"

    for text_count in (100_000, 1_000_000):
        seconds, gigabytes = measure_peak_memory(partial(_time_classification, text_count))
        yield f"{text_count:,} short texts, static", f"{seconds:.1f} s, {gigabytes:.2f} GB", "2 GB"
    yield from run_timings()

    targets = [(PHONES, "contextual", 94), (CLOTHING, "contextual", 85)]
    for name, vector_type, target in [
        *targets,
        (RUSSIAN, "contextual", 80),
        (PHONES, "static", 84),
        (CLOTHING, "static", 80),
    ]:
        reviews = balance_classes(wave.load(name)).query("held_out")
        classifier = wave.WaveClassifier(
            vectors=vector_type, language="ru" if name == RUSSIAN else "en"
        )
        accuracy = 100 * classifier.score(reviews["text"], reviews["label"])
        yield f"Accuracy, {vector_type}, held-out {name}", f"{accuracy:.1f} %", f"{target} %"
    yield from measure_adaptation()


def run_timings() -> Iterator[Row]:
    """Time both kinds of vectors beside their peers."""
    yield from _time_static()
    yield from _time_contextual(only_avx2=False)
    if platform.machine() in ("x86_64", "AMD64"):
        yield from run_in_new_process(partial(_time_contextual, only_avx2=True), **AVX2_ONLY)


def measure_adaptation() -> Iterator[Row]:
    """Measure `fit` and `shares` on every second text; the others served to choose the method."""
    for name, (texts, labels, classifier) in _load_labeled_sets().items():
        if classifier.classes is not None:
            before, after = _score_before_and_after(classifier, texts, labels)
            target = {"news": "82 %", "intents": "65 %"}[name]
            yield f"No labels, {name}", f"{after:.1f} %, from {before:.1f}", target
            changes = [
                -np.subtract(*_score_before_and_after(*sample))
                for sample in _sample_imbalanced_sets(texts, labels)
            ]
            result = f"{np.mean(changes):+.1f} points, at worst {min(changes):+.1f}"
            yield f"No labels, {len(changes)} skewed samples of {name}", result, "−2 points"
        for label_count in (10, 50, 200, 400):
            draw_count = 5 if name == "intents" else 20
            runs = [
                _score_with_labels(classifier, texts, labels, label_count, seed)
                for seed in range(draw_count)
            ]
            fitted, unfitted, logistic, coverage = 100 * np.mean(runs, axis=0)
            result = f"{fitted:.1f} %; unfitted {unfitted:.1f}, logistic regression {logistic:.1f}"
            yield f"{label_count} labels, {name}", result, "ahead, level"
            yield (
                f"{label_count} labels, {name}: intervals of shares",
                f"{coverage:.1f} % cover",
                "95 %",
            )
        if classifier.classes is not None:
            # Copies cost no embedding, but as much fitting as any other texts.
            repeated_texts, repeated_labels = np.resize(texts, 10_000), np.resize(labels, 10_000)
            for label_count in (0, 500, 10_000):
                start_time = time.process_time()
                clone(classifier).fit(
                    repeated_texts, np.where(np.arange(10_000) < label_count, repeated_labels, None)
                )
                seconds = f"{time.process_time() - start_time:.2f} s"
                yield f"Fitting 10,000 embedded {name}, {label_count:,} labels", seconds, "1 s"


def _load_labeled_sets() -> dict[str, tuple[np.ndarray, np.ndarray, wave.WaveClassifier]]:
    intents = pd.read_csv(*data.fetch("banking77").values())
    topic_sets = {"intents": (intents["text"], intents["category"].str.replace("_", " "))}
    if (path := _registry.get_data_directory().parent / "samples" / "ag-news-2000.csv").exists():
        rows = pd.read_csv(path, header=None)
        topics = dict(enumerate(["world", "sports", "business", "technology"], 1))
        topic_sets["news"] = rows[1] + ". " + rows[2], rows[0].map(topics)
    else:
        print(f"{path} is absent, so the news are left out.", file=sys.stderr)
    labeled_sets = {
        name: (
            *(column.to_numpy(object)[1::2] for column in pair),
            wave.WaveClassifier(sorted({*pair[1]})),
        )
        for name, pair in topic_sets.items()
    }
    for name in (PHONES, CLOTHING, RUSSIAN):
        reviews = wave.load(name).query("held_out and label != 'neutral'")
        classifier = wave.WaveClassifier(language="ru" if name == RUSSIAN else "en")
        labeled_sets[name] = (*reviews[["text", "label"]].to_numpy(object).T, classifier)
    return labeled_sets


def _score_before_and_after(
    classifier: wave.WaveClassifier, texts: np.ndarray, labels: np.ndarray
) -> list[float]:
    return [
        100 * model.score(texts, labels) for model in (classifier, clone(classifier).fit(texts))
    ]


def _sample_imbalanced_sets(texts: np.ndarray, labels: np.ndarray) -> Iterator[tuple]:
    """Yield random subsets of the classes, in which all but one are subsampled, some to zero."""
    rng, names = np.random.default_rng(0), np.unique(labels)
    for _ in range(100):
        classes = rng.permutation(names)[: min(rng.choice([2, 3, 4, 10, 77]), len(names))]
        rates = [1, *rng.choice([0, 0.05, 0.2, 0.5, 1], len(classes) - 1)]
        is_retained = rng.random(len(labels)) < pd.Series(labels).map(pd.Series(rates, classes))
        yield wave.WaveClassifier(classes.tolist()), texts[is_retained], labels[is_retained]


def _score_with_labels(
    classifier: wave.WaveClassifier,
    texts: np.ndarray,
    labels: np.ndarray,
    label_count: int,
    seed: int,
) -> tuple[float, float, float, float]:
    """Return the fitted, unfitted and logistic accuracies on unlabelled texts, and the coverage."""
    is_labeled = np.random.default_rng(seed).permutation(len(texts)) < label_count
    fitted, is_unlabeled = (
        clone(classifier).fit(texts, np.where(is_labeled, labels, None)),
        ~is_labeled,
    )
    proportions = fitted.shares(texts)
    true_proportions = np.array([np.mean(labels == name) for name in proportions["class"]])
    coverage = np.mean(
        (proportions["low"] <= true_proportions) & (true_proportions <= proportions["high"])
    )

    embeddings = wave.embed(texts, language=classifier.language)
    centered = (embeddings - embeddings.mean(axis=0)) / np.sqrt(embeddings.var(axis=0).sum())
    predictions = labels[is_labeled][0]
    if len({*labels[is_labeled]}) > 1:
        logistic = LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=1000)
        predictions = logistic.fit(centered[is_labeled], labels[is_labeled]).predict(
            centered[is_unlabeled]
        )
    fitted_accuracy, unfitted_accuracy = (
        model.score(texts[is_unlabeled], labels[is_unlabeled]) for model in (fitted, classifier)
    )
    return (
        fitted_accuracy,
        unfitted_accuracy,
        np.mean(predictions == labels[is_unlabeled]),
        coverage,
    )


def _time_static() -> Iterator[Row]:
    """Each timing starts with empty lemma and vector caches, so small sets cost more per text."""
    classifier = wave.WaveClassifier(vectors="static").fit()
    articles = load_news()
    text_sets = {name: wave.load(name)["text"].tolist() for name in (PHONES, CLOTHING)}
    text_sets |= {"news sentences": _split_sentences(articles), "news articles": articles[:10_000]}
    for name, texts in text_sets.items():
        repeat_count = 15 if len(texts) < 10_000 else 2
        wave_seconds, _ = measure_time(partial(_classify_uncached, classifier, texts), repeat_count)
        vader_seconds, _ = measure_time(partial(baselines.predict_vader, texts), repeat_count)
        yield (
            f"Static, {len(texts):,} {name}, against VADER",
            _format_rates(texts, wave_seconds, vader_seconds),
            "3×",
        )


def _time_contextual(only_avx2: bool) -> list[Row]:
    """Time the encoders, and give the 8-bit ones' mean cosine with the float32 vectors."""
    classifier, rows = wave.WaveClassifier().fit(), []
    for name, text_count in ENCODED_TEXT_COUNTS.items():
        texts = wave.load(name)["text"].tolist()[:text_count]
        queries = [f"query: {text}" for text in texts]
        wave_seconds, _ = measure_time(partial(_classify_uncached, classifier, texts), 2)
        peers = call_peer(
            "time_encoders", model=checkpoints.ENGLISH_MODEL, texts=queries, with_onnx=not only_avx2
        )
        seconds, float32_vectors = peers["float32"]
        case = f"Contextual{', AVX2 only' * only_avx2}, {text_count} {name}, against"
        cosine = np.vecdot(wave.embed(texts), float32_vectors).mean()
        result = f"{_format_rates(texts, wave_seconds, seconds)}; cosine {cosine:.4f}"
        rows.append((f"{case} sentence-transformers", result, "3×" if only_avx2 else "4×"))
        if "onnx" in peers:
            seconds, quantized = peers["onnx"]
            cosine = np.vecdot(quantized, float32_vectors).mean()
            result = f"{_format_rates(texts, wave_seconds, seconds)}; its cosine {cosine:.4f}"
            rows.append((f"{case} ONNX Runtime with 8-bit weights", result, "1×"))
    return rows


def _classify_uncached(classifier: wave.WaveClassifier, texts: list[str]) -> None:
    _languages.load_language("en").analyze_token.cache_clear()
    _languages.load_language("en").is_misspelled.cache_clear()
    _vectors.load_vectors(classifier.vectors, checkpoints.ENGLISH_MODEL).clear_cache()
    classifier.classify(texts)


def _format_rates(texts: list[str], wave_seconds: float, peer_seconds: float) -> str:
    rates = f"{len(texts) / wave_seconds:,.0f} against {len(texts) / peer_seconds:,.0f}"
    return f"{rates} a second: {peer_seconds / wave_seconds:.1f}×"


def _split_sentences(articles: list[str]) -> list[str]:
    return [sentence for article in articles for sentence in re.split(r"(?<=\.) ", article)]


def _time_classification(text_count: int) -> float:
    """Classify distinct texts, each the halves of two sentences of news."""
    sentences = [sentence.split() for sentence in _split_sentences(load_news())]
    pairs = np.random.default_rng(0).integers(len(sentences), size=(text_count, 2))
    texts = [" ".join(sentences[first][:7] + sentences[second][-7:]) for first, second in pairs]
    return measure_time(partial(wave.WaveClassifier(vectors="static").classify, texts), 1)[0]
