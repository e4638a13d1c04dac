"""Classification of a user's whole graphs by the quantum walk, beside classical baselines."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from qlab import graphs
from qlab._utils.errors import check_choice, check_integer
from qlab._utils.estimators import Baselines
from qlab._utils.files import PathLike
from qlab._utils.formatting import format_range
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
from qlab.graphs import plots
from qlab.graphs._collection import as_graph_set, as_graphs
from qlab.graphs._model import check_torch

# The number of times that each profile repeats the cross-validation.
PROFILE_REPEATS = {"quick": 2, "paper": 10}


@record_call("12_graph_classification")
def analyze_graph_collection(
    data: PathLike | graphs.GraphSet | Iterable[Any] | None = None,
    labels: ArrayLike | None = None,
    *,
    apply_to: PathLike | graphs.GraphSet | Iterable[Any] | None = None,
    profile: str = "quick",
    repeats: int | None = None,
    folds: int | None = None,
    depth: int = 6,
    n_prototypes: int = 32,
    epochs: int = 80,
    encoding: str | None = None,
    shown: int = 1,
    candidate: Any = None,
    baselines: Baselines = None,
    cache: bool = False,
    seed: int = 0,
) -> Analysis:
    """Cross-validate the quantum walk network on labelled graphs, beside classical baselines.

    Parameters
    ----------
    data : path, GraphSet or sequence of graphs, optional
        A directory in the TU format, or graphs as `graphs.GraphClassifier` takes them. By default
        MUTAG.
    labels : array-like of shape (n_graphs,), optional
        The classes of a sequence of graphs. By default each ``G.graph["label"]``.
    apply_to : path, GraphSet or sequence of graphs, optional
        More graphs, which the best method labels.
    profile : {"quick", "paper"}, default="quick"
        Repeats the cross-validation 2 or 10 times.
    repeats : int, optional
        Overrides the profile's number.
    folds : int, optional
        By default 10, or as many as the smallest class allows.
    depth, n_prototypes, epochs : int
        See `graphs.GraphClassifier`.
    encoding : str, optional
        The encoding of the directories' files. By default detected.
    shown : int, default=1
        The graph whose alignment is drawn, counted from 1.
    candidate : classifier, optional
        Replaces the quantum walk network, which needs PyTorch; see `graphs.compare`.
    baselines : mapping, optional
        Further classifiers by name. None removes a built-in one.
    cache : bool, default=False
        Whether the folds are stored on disk and reused; see `qlab.sweep`.
    seed : int, default=0
        The seed of the folds and the networks.

    Returns
    -------
    Analysis
        Its ``model`` is the best method, fitted to all graphs, and ``apply_to`` returns that
        method's predictions.

    Examples
    --------
    >>> import networkx as nx
    >>> import qlab
    >>> shapes = [make(size) for size in range(5, 15) for make in (nx.cycle_graph, nx.star_graph)]
    >>> candidate = qlab.graphs.baselines.make_weisfeiler_lehman_classifier()
    >>> labels = ["ring", "star"] * 10
    >>> analysis = qlab.analyze_graph_collection(shapes, labels, candidate=candidate, folds=2)
    >>> analysis.apply_to([nx.cycle_graph(9)])["prediction"].tolist()
    ['ring']
    """
    check_choice("profile", profile, PROFILE_REPEATS)
    network = graphs.GraphClassifier(
        depth=depth, n_prototypes=n_prototypes, epochs=epochs, random_state=seed
    )
    if candidate is None:
        check_torch()
    collection = as_graph_set(
        graphs.load("mutag") if data is None else _read_graphs(data, encoding), labels
    )
    new_collections = [] if apply_to is None else [_read_graphs(apply_to, encoding)]
    alignment = _describe_alignment(
        candidate if isinstance(candidate, graphs.GraphClassifier) else network, collection, shown
    )
    repeats = PROFILE_REPEATS[profile] if repeats is None else repeats
    comparison = graphs.compare(
        collection,
        candidate=network if candidate is None else candidate,
        baselines=baselines,
        repeats=repeats,
        folds=folds,
        seed=seed,
        cache=cache,
    )
    model = clone(comparison.model).fit(collection.graphs, collection.labels)
    predict = partial(_predict, model, encoding)

    held_out_predictions = pd.DataFrame(comparison.predictions)[
        ["label", comparison.best]
    ].set_axis(["label", "prediction"], axis=1)
    subject = "the quantum walk" if candidate is None else comparison.candidate
    sections: dict[str, Sequence[Output]] = {
        "data": [*make_notices(collection, *new_collections), Sentence(f"{collection}.")],
        "alignment": [alignment],
        "comparison": [*_describe_comparison(comparison, collection, subject)],
        "predictions": [
            Sentence(f"The predictions are those of: {comparison.best}."),
            TableOutput("predictions", _number_graphs(held_out_predictions), row_count=5),
            *(TableOutput("applied", predict(new), row_count=5) for new in new_collections),
        ],
    }
    summary = (
        f"{sentences.format_verdict(comparison, subject)} It labels"
        f" {100 * comparison.score().value:.0f} % of the graphs of {collection.name} correctly"
    )
    accuracies = [100 * comparison.score(name).value for name in comparison.baselines]
    summary += f", and the classical methods {format_range(accuracies)} %." if accuracies else "."
    methods_text = _write_methods(
        comparison, collection, repeats, network if candidate is None else None
    )
    return Analysis(summary, methods_text, sections, comparison, model, predict)


def _read_graphs(source: Any, encoding: str | None) -> graphs.GraphSet:
    return (
        graphs.read_tu(source, encoding)
        if isinstance(source, str | os.PathLike)
        else as_graph_set(source)
    )


def _number_graphs(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="graph"))


def _predict(model: Any, encoding: str | None, source: Any) -> pd.DataFrame:
    return _number_graphs(
        pd.DataFrame({"prediction": model.predict(_read_graphs(source, encoding).graphs)})
    )


def _describe_alignment(
    network: graphs.GraphClassifier, collection: graphs.GraphSet, graph_number: int
) -> Output:
    aligner, converted = clone(network), as_graphs(collection.graphs, network.vertex_attribute)
    graph = converted[check_integer("shown", graph_number, 1, len(converted)) - 1]
    aligner.fit_align(converted)
    caption = f"Graph {graph_number}. Prototypes that it does not use keep to themselves."
    return FigureOutput(
        "pipeline", partial(plots.plot_alignment, graph, aligner.align([graph])), caption
    )


def _describe_comparison(
    comparison: Comparison, collection: graphs.GraphSet, subject: str
) -> Iterator[Output]:
    majority = pd.Series(collection.labels).value_counts(normalize=True).max()
    yield Sentence(
        f"On {collection.name}, the method “{comparison.candidate}” labels"
        f" {sentences.format_score(comparison)} of held-out"
        f" graphs correctly. Always guessing the commonest class gives {100 * majority:.1f} %.",
        "finding",
    )
    yield Sentence(sentences.format_gains(comparison), "finding")
    yield FigureOutput(
        "graph_accuracy", partial(intervals, comparison), is_headline=True, alias="comparison"
    )
    yield TableOutput(
        "accuracy", comparison.table(), f"The gains are those of {subject}, paired by fold."
    )
    yield TableOutput("folds", comparison.scores.rename_axis("fold"), row_count=0)
    yield Metrics((100 * comparison.scores.mean()).to_dict(), "higher")


def _write_methods(
    comparison: Comparison,
    collection: graphs.GraphSet,
    repeats: int,
    network: graphs.GraphClassifier | None,
) -> str:
    method = comparison.candidate
    if network is not None:
        method = (
            "a reconstruction of the quantum walk network of Shah et al. (2021,"
            f" doi:10.32604/csse.2021.014234), with depth {network.depth},"
            f" {network.n_prototypes} prototypes and {network.epochs} epochs"
        )
    return (
        f"The {len(collection.graphs):,} graphs of {collection.name} were classified by {method}."
        f" The baselines were: {'; '.join(comparison.baselines) or 'none'}. Accuracy was estimated"
        f" by {repeats} repeat(s) of stratified {len(comparison.scores) // repeats}-fold"
        " cross-validation, with 95 % intervals corrected for shared training data (Nadeau &"
        " Bengio 2003)."
    )
