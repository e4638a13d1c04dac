"""Topics, clusters and search of a user's documents."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline

from qlab import lsa
from qlab._utils.errors import QlabError, check_choice, format_items
from qlab._utils.estimators import (
    Baselines,
    get_candidate_name,
    is_estimator,
    merge_baselines,
    set_random_state,
)
from qlab.analysis._inputs import (
    as_text_source,
    make_apply_options,
    make_example_notice,
    select_present_columns,
)
from qlab.data import read_documents
from qlab.data._formats import Source
from qlab.data._table import ReadOptions, as_list
from qlab.data._texts import Documents
from qlab.evidence import sentences
from qlab.evidence._analysis import Analysis, record_call
from qlab.evidence._comparison import Comparison
from qlab.evidence._outputs import (
    FigureOutput,
    Metrics,
    Output,
    Sentence,
    TableOutput,
    make_notices,
)
from qlab.evidence.plots import intervals
from qlab.lsa import _findings, _markup, _tokens, datasets, plots, views
from qlab.lsa._clustering import Clusters
lazy from qlab import wave

# More classes than this are unlikely to be the clusters that the user is looking for.
MAX_DEFAULT_CLUSTERS = 100
# A user's sparse vectors are reduced to the number of dimensions in which clusters are fitted.
REDUCED_DIMENSION = 100
TERMS_PER_TOPIC = 8
type Embedder = Callable[[list[str]], np.ndarray]


@record_call("08_your_documents")
def analyze_documents(
    data: Source | Sequence[str] | None = None,
    *,
    queries: Sequence[str] = (),
    n_components: int | None = None,
    n_clusters: int | None = None,
    vectors: str = "lsa",
    language: str = "en",
    apply_to: Source | None = None,
    weighting: str = "tf-idf",
    stop_words: Sequence[str] = (),
    min_df: int | None = None,
    text_column: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    apply_sheet: str | None = None,
    apply_header: bool | None = None,
    candidate: Any = None,
    baselines: Baselines = None,
    seed: int = 0,
    **read_options: Unpack[ReadOptions],
) -> Analysis:
    """Find the topics and the stable clusters of a corpus, and search it.

    Parameters
    ----------
    data : path, DataFrame or sequence of str, optional
        A table, JSON Lines, a file of lines or a directory of files. By default an example.
    queries : sequence of str, default=()
        Searches whose hits are exported.
    n_components : int, optional
        The number of topics. By default 100, or fewer for a small corpus.
    n_clusters : int, optional
        By default the number of classes in ``label_column``, or else the most stable number.
    vectors : {"lsa", "encoder"}, default="lsa"
        The vectors of the clusters and the map.
    language : {"en", "ru", "any"}, default="en"
        Selects the encoder.
    apply_to : path or DataFrame, optional
        More documents, which are assigned to the fitted topics and clusters.
    weighting : {"tf-idf", "log-entropy", "raw"}, default="tf-idf"
        The term weights.
    stop_words : sequence of str, default=()
        Words to ignore, besides common English ones.
    min_df : int, optional
        The minimum number of documents for a term. By default 2, or 1 under 100 documents.
    text_column, id_column : str, optional
        The columns of the texts and of their ids. By default detected.
    label_column : str, optional
        Known classes, against which the clusters are scored.
    apply_sheet : str, optional
        The ``sheet`` of ``apply_to``.
    apply_header : bool, optional
        The ``header`` of ``apply_to``; by default that of ``data``.
    candidate : transformer, optional
        A scikit-learn transformer of raw texts. Its vectors replace ``vectors``.
    baselines : mapping, optional
        Further such transformers by name. They are scored against ``label_column``.
    seed : int, default=0
        The seed of the solver and of the clustering.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Analysis
        Its ``model`` is the fitted `lsa.LSA`, and ``apply_to`` returns each new document's cluster
        and topic coordinates. Without labels, ``comparison`` is None.

    Examples
    --------
    >>> import qlab
    >>> analysis = qlab.analyze_documents(queries=["beach"])
    >>> analysis.tables["vectors"]["cluster"].nunique()
    4
    """
    check_choice("vectors", vectors, ["lsa", "encoder"])
    if baselines and label_column is None:
        raise QlabError("baselines are scored against known classes. Set label_column.")
    columns = {"text_column": text_column, "id_column": id_column}
    source = as_text_source(datasets.load_example() if data is None else data)
    documents = read_documents(
        source,
        text_column=text_column,
        id_column=id_column,
        label_column=label_column,
        **read_options,
    )
    inputs: list[Output] = [make_example_notice("a synthetic example")] if data is None else []
    inputs += make_notices(documents)
    read_new = partial(
        _read_new_documents, make_apply_options(read_options, apply_sheet, apply_header), columns
    )
    new_documents = None if apply_to is None else read_new(apply_to)

    texts, ignored_words = (
        documents.texts,
        [*_tokens.make_stop_keys("english"), *as_list(stop_words)],
    )
    index = lsa.LSA(
        n_components,
        weighting=weighting,
        stop_words=ignored_words,
        min_df=min_df,
        random_state=seed,
    ).fit(texts)
    embedders: dict[str, Embedder] = {"LSA": index.transform}
    if candidate is not None:
        name = get_candidate_name(candidate, [*embedders, *(baselines or ())])
        embedders = {name: _fit_embedder(name, candidate, texts, seed)} | embedders
    elif vectors == "encoder":
        embedders = {"the encoder": partial(_encode, language)} | embedders
    for name, transformer in merge_baselines({}, baselines).items():
        embedders[name] = _fit_embedder(name, transformer, texts, seed)
    (candidate_name, embed), *baseline_embedders = embedders.items()

    points, class_count = embed(texts), len(set(documents.labels) - {""})
    clusters = suggested = index.clusters(None, seed, points)
    if n_clusters is not None or 2 <= class_count <= MAX_DEFAULT_CLUSTERS:
        clusters = index.clusters(class_count if n_clusters is None else n_clusters, seed, points)
    comparison = None
    if label_column is not None:
        clusterings = {candidate_name: clusters.labels} | {
            name: index.clusters(len(clusters.table), seed, embed_baseline(texts)).labels
            for name, embed_baseline in baseline_embedders
        }
        comparison = lsa.compare_clusters(documents.labels.tolist(), clusterings)

    assign = partial(_assign_documents, index, clusters, embed)
    sections: dict[str, list[Output]] = {
        "data": inputs,
        "topics": [*_describe_topics(index, texts)],
        "clusters": [*_describe_clusters(clusters, suggested, documents, points)],
        "comparison": [*_describe_comparison(comparison, clusters, class_count)]
        if comparison
        else [],
        "search": [*_describe_search(index, as_list(queries), documents, clusters)],
        "vectors": [
            TableOutput(
                "vectors", _make_vector_table(index, documents, clusters.labels), row_count=5
            )
        ],
        "applied": []
        if new_documents is None
        else [*_describe_applied(new_documents, assign(new_documents))],
    }
    methods_text = _write_methods(index, documents, candidate_name, clusters, comparison)
    return Analysis(
        _findings.format_summary(clusters),
        methods_text,
        sections,
        comparison,
        index,
        partial(_read_and_assign, read_new, assign),
    )


def _read_new_documents(options: ReadOptions, columns: dict[str, Any], source: Any) -> Documents:
    source = as_text_source(source)
    return read_documents(source, **select_present_columns(source, options, columns, as_lines=True))


def _encode(language: str, texts: list[str]) -> np.ndarray:
    return wave.embed([_markup.strip_markup(text) for text in texts], language=language)


def _fit_embedder(name: str, transformer: Any, texts: list[str], seed: int) -> Embedder:
    """Fit a user's transformer of texts, and return its validated, dense transformation."""
    is_estimator(name, transformer, "transform", allow_function=False)
    model = set_random_state(clone(transformer), seed)
    vectors = model.fit_transform(texts)
    values = vectors.data if sparse.issparse(vectors) else np.asarray(vectors)
    is_matrix = np.ndim(vectors) == 2 and np.shape(vectors)[0] == len(texts)
    if not (is_matrix and values.dtype.kind in "fiu" and np.isfinite(values).all()):
        raise QlabError(
            f"The model {name!r} must return a row of finite numbers for each of {len(texts):,}"
            f" texts; got shape {np.shape(vectors)} of type {values.dtype}."
        )
    if sparse.issparse(vectors):
        reducer = TruncatedSVD(min(REDUCED_DIMENSION, *vectors.shape), random_state=seed)
        model = make_pipeline(model, reducer.fit(vectors))
    return model.transform


def _assign_documents(
    index: lsa.LSA, clusters: Clusters, embed: Embedder, documents: Documents
) -> pd.DataFrame:
    return _make_vector_table(index, documents, clusters.place(embed(documents.texts)))


def _read_and_assign(
    read: Callable[[Any], Documents], assign: Callable[[Documents], pd.DataFrame], source: Any
) -> pd.DataFrame:
    return assign(read(source))


def _make_vector_table(index: lsa.LSA, documents: Documents, labels: np.ndarray) -> pd.DataFrame:
    coordinates, names = index.transform(documents.texts), index.get_feature_names_out()
    table = pd.DataFrame(coordinates, documents.ids.rename("document"), names)
    table.insert(0, "cluster", labels)
    return table


def _describe_topics(index: lsa.LSA, texts: list[str]) -> Iterator[Output]:
    energy, top_terms = index.explained_energy_, index.topics(TERMS_PER_TOPIC)
    yield Sentence(
        f"{len(texts):,} documents use {len(index.terms_):,} terms. The {len(energy)} leading"
        f" topic(s) hold {100 * energy.sum():.0f} % of the weighted matrix's energy.",
        "finding",
    )
    yield Metrics({"documents": len(texts), "energy": energy.sum()})
    yield FigureOutput(
        "topics", partial(plots.plot_topics, index.topics()), "The leading topics' heaviest terms."
    )
    topics = pd.DataFrame({"topic": range(len(energy)), "energy %": 100 * energy})
    for column, sign in {"positive terms": 1, "negative terms": -1}.items():
        topics[column] = (
            top_terms[sign * top_terms["weight"] > 0].groupby("topic")["term"].agg(", ".join)
        )
    topics["heaviest document"] = views.make_excerpts(
        texts, index.topics(1, "documents")["document"]
    )
    yield TableOutput("topics", topics.fillna(""), row_count=10)
    yield FigureOutput("spectrum", partial(plots.plot_spectrum, index))


def _describe_clusters(
    clusters: Clusters, suggested: Clusters, documents: Documents, points: np.ndarray
) -> Iterator[Output]:
    yield Sentence(_findings.format_clusters(clusters), "lead")
    if len(suggested.table) != len(clusters.table):
        yield Sentence(f"Resampling suggests n_clusters = {len(suggested.table)}.", "finding")
    if len(empty_ids := documents.ids[clusters.labels < 0]):
        yield Sentence(
            f"{len(empty_ids):,} document(s) are empty or have no word in the topics:"
            f" {format_items(empty_ids, 5)}. They keep their rows, with cluster −1.",
            "notice",
        )
    positions = views.project_documents(np.asarray(points), clusters)
    yield FigureOutput(
        "map", partial(plots.plot_document_map, positions, clusters), is_headline=True
    )
    central_texts = views.make_excerpts(documents.texts, clusters.table["central_document"])
    yield TableOutput("clusters", clusters.table.assign(central_document=central_texts).round(2))


def _describe_comparison(
    comparison: Comparison, clusters: Clusters, class_count: int
) -> Iterator[Output]:
    yield Sentence(
        f"The {len(clusters.table)} clusters agree with the {class_count:,} labels by an adjusted"
        f" Rand index of {sentences.format_score(comparison)}, where 0 is chance and 1 is perfect.",
        "finding",
    )
    yield Metrics({"adjusted_rand_index": comparison.score().value}, "higher")
    yield TableOutput("comparison", comparison.table().dropna(axis=1, how="all").round(3))
    if comparison.baselines:
        yield Sentence(sentences.verdict(comparison, comparison.candidate), "lead")
    yield FigureOutput("comparison", partial(intervals, comparison))


def _describe_search(
    index: lsa.LSA, queries: list[str], documents: Documents, clusters: Clusters
) -> Iterator[Output]:
    if queries:
        hits = views.make_hit_table(index, queries, documents.texts, documents.ids)
        for query in sorted(set(queries) - set(hits["query"])):
            yield Sentence(
                f"The query {query!r} has no word in the index, so it has no hits.", "notice"
            )
        yield TableOutput("search", hits, row_count=50)
    query = queries[0] if queries else clusters.table.sort_values("coverage")["name"].iloc[-1]
    rank = len(index.components_)
    plot = partial(_plot_search, index, documents.texts, query=query, k=rank)
    yield FigureOutput("search", plot, controls={"query": query, "k": (1, rank, rank)})


def _plot_search(index: lsa.LSA, texts: list[str], *, query: str, k: int) -> Any:
    truncated = index.truncate(k)
    note = views.format_search_note(truncated, query, f"your {len(texts):,} documents")
    return plots.plot_hits(views.make_hit_table(truncated, [query], texts), note)


def _describe_applied(documents: Documents, table: pd.DataFrame) -> Iterator[Output]:
    yield from make_notices(documents)
    empty_count = np.sum(table["cluster"] < 0)
    yield Sentence(
        f"Of {len(table):,} new document(s), {len(table) - empty_count:,} were placed in their"
        f" nearest cluster, and {empty_count:,} are empty or have no word in the topics.",
        "finding",
    )
    yield TableOutput("applied", table, row_count=5)


def _write_methods(
    index: lsa.LSA,
    documents: Documents,
    vectors: str,
    clusters: Clusters,
    comparison: Comparison | None,
) -> str:
    text = (
        f"The {len(documents.texts):,} documents of {documents.account.name} were represented by"
        f" {index.weighting} weights of {len(index.terms_):,} terms, without English stop words,"
        f" and reduced to {len(index.components_)} topics by latent semantic analysis (Deerwester"
        f" et al. 1990). Spherical k-means divided the vectors of {vectors} into"
        f" {len(clusters.table)} clusters. A cluster's stability is its mean Jaccard similarity to"
        " its best match in 20 bootstrap resamples."
    )
    if comparison:
        text += (
            f" Agreement with the labels of {len(comparison.scores):,} documents was measured by"
            " the adjusted Rand index (Hubert & Arabie 1985), with 95 % jackknife intervals."
        )
    return text
