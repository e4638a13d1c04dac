"""Node classification on a user's graph, beside classifiers that ignore the edges."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import pandas as pd

from qlab import qgcn
from qlab._utils.errors import QlabError
from qlab._utils.estimators import Baselines
from qlab.analysis._inputs import make_example_notice
from qlab.data._formats import Source
from qlab.data._table import ReadOptions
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
from qlab.evidence.plots import intervals, plot_confusion
from qlab.qgcn import datasets, plots
from qlab.qgcn._model import FEATURES_ONLY


@record_call("11_your_graph")
def analyze_graph(
    data: Source | qgcn.Graph | None = None,
    edges: Source | None = None,
    *,
    model: str = "auto",
    epochs: int | None = None,
    neighbours: int = 10,
    id_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    text_column: str | None = None,
    feature_columns: Sequence[str] = (),
    source_column: str | None = None,
    target_column: str | None = None,
    weight_column: str | None = None,
    edge_header: bool | None = None,
    edge_exclude: Sequence[str] = (),
    edge_sheet: str | None = None,
    candidate: Any = None,
    baselines: Baselines = None,
    seed: int = 0,
    **read_options: Unpack[ReadOptions],
) -> Analysis:
    """Predict the labels of a graph's nodes, and test whether the edges help.

    Parameters
    ----------
    data : path, DataFrame, Graph or NetworkX graph, optional
        The node table, or a file with the whole graph. By default an example.
    edges : path or DataFrame, optional
        The edge table. Without it, each node is joined to its nearest neighbours.
    model : str, default="auto"
        One of `qgcn.MODELS`.
    epochs : int, optional
        The maximum number of epochs. By default that of the model.
    neighbours : int, default=10
        The number of neighbours of each node if there are no ``edges``.
    id_column, label_column, split_column, text_column : str, optional
        Columns of the node table. By default detected.
    feature_columns : sequence of str, default=()
        By default all numeric columns, unless there is a text.
    source_column, target_column, weight_column : str, optional
        Columns of the edge table. By default detected.
    edge_header, edge_exclude, edge_sheet
        The ``header``, ``exclude`` and ``sheet`` of ``edges``.
    candidate : classifier or callable, optional
        Replaces ``model`` as the method under test; see `qgcn.compare`.
    baselines : mapping, optional
        Further methods by name, in the same form.
    seed : int, default=0
        The seed of the split, the weights and the dropout.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Analysis
        Its ``model`` is the `qgcn.Run` that made the predictions. To label new nodes, include them
        in ``data`` with a blank label; there is no ``apply_to``.

    Examples
    --------
    >>> import qlab
    >>> analysis = qlab.analyze_graph(qlab.qgcn.load("digits"), model="gcn", epochs=5)
    >>> len(analysis.tables["predictions"])
    1797
    """
    is_table = isinstance(data, str | os.PathLike | pd.DataFrame)
    if edges is not None and not is_table:
        raise QlabError(
            "edges was given without a node table. Set data to the table of nodes and labels."
        )
    input_notices: list[Output] = []
    if data is None:
        graph: Any = qgcn.load(datasets.EXAMPLE)
        input_notices.append(
            make_example_notice(f"a built-in example: {datasets.EXAMPLE_DESCRIPTION}")
        )
    elif is_table:
        graph = qgcn.read_graph(
            data,
            edges,
            id_column=id_column,
            label_column=label_column,
            split_column=split_column,
            text_column=text_column,
            feature_columns=feature_columns,
            source_column=source_column,
            target_column=target_column,
            weight_column=weight_column,
            edge_header=edge_header,
            edge_exclude=edge_exclude,
            edge_sheet=edge_sheet,
            neighbours=neighbours,
            seed=seed,
            **read_options,
        )
    else:
        graph = (
            qgcn.from_networkx(data, label=label_column or "label", seed=seed)
            if hasattr(data, "nodes")
            else data
        )
    comparison = qgcn.compare(
        graph, model, seed, candidate=candidate, baselines=baselines, epochs=epochs
    )
    run = comparison.model

    # The graph helps only if it also beats the user's baselines; a candidate must beat them all.
    decisive_baselines = [
        name
        for name in comparison.baselines
        if candidate is not None or name in {FEATURES_ONLY, *(baselines or ())}
    ]
    decisive = comparison.between(comparison.candidate, *decisive_baselines)
    summary = sentences.format_verdict(
        decisive, "the graph" if candidate is None else comparison.candidate
    )
    summary = summary if decisive_baselines else "There are no features to compare the graph with."
    if len(graph.test):
        summary += (
            f" The predictions, by {run.model}, are right for {100 * run.accuracy:.0f} % of the"
            " test nodes."
        )
    else:
        summary += f" The predictions are by {run.model}."
    confusion_counts = comparison.confusion(run.model)
    sections: dict[str, list[Output]] = {
        "data": [*input_notices, *make_notices(graph), Sentence(repr(graph))],
        "comparison": [*_describe_comparison(comparison, decisive)],
        "training": [*_describe_training(run)],
        "confusion": [
            FigureOutput(
                "confusion",
                partial(plot_confusion, confusion_counts),
                f"Counts of {comparison.cases}.",
            ),
            TableOutput("confusion", confusion_counts, row_count=0),
        ],
        "predictions": [TableOutput("predictions", run.table(), row_count=10)],
    }
    return Analysis(summary, _write_methods(comparison), sections, comparison, run)


def _describe_comparison(comparison: Comparison, decisive: Comparison) -> Iterator[Output]:
    run = comparison.model
    yield from make_notices(comparison)
    if decisive.baselines:
        yield Sentence(sentences.format_gains(decisive), "lead")
    selection = (
        "It did best" if comparison.best == run.model else f"The model {comparison.best} did better"
    )
    yield Sentence(
        f"The predictions are those of {run.model}, whose {comparison.metric} on the"
        f" {comparison.cases} is {sentences.format_score(comparison, run.model)}. {selection} on"
        " the validation nodes.",
        "finding",
    )
    if other_baselines := [name for name in comparison.baselines if name not in decisive.baselines]:
        yield Sentence(
            sentences.format_gains(comparison.between(comparison.candidate, *other_baselines)),
            "finding",
        )
    yield FigureOutput(
        "accuracy", partial(intervals, comparison), is_headline=True, alias="comparison"
    )
    score = comparison.score(run.model).value
    yield Metrics({"accuracy": 100 * run.accuracy} | {comparison.metric: 100 * score}, "higher")
    caption = f"On the {comparison.cases}. The gains are those of {comparison.candidate}."
    yield TableOutput("accuracy", comparison.table(), caption)


def _describe_training(run: qgcn.Run) -> Iterator[Output]:
    if run.epoch:
        yield Sentence(
            f"Training ended because {run.stopped}. The weights of epoch {run.epoch:,} were kept."
        )
        yield FigureOutput("curves", partial(plots.plot_training, run))
    else:
        yield Sentence(
            f"The chosen method is no network of the graph: {run.settings['classifier']}."
        )
    yield TableOutput("history", run.history, row_count=0)


def _write_methods(comparison: Comparison) -> str:
    run = comparison.model
    settings = ", ".join(f"{name} = {value}" for name, value in run.settings.items())
    test = (
        "McNemar's exact test"
        if comparison.metric == "accuracy"
        else "the method of DeLong et al. (1988)"
    )
    return (
        f"{run.graph!r} These methods of node classification were fitted to the training nodes and"
        f" tuned on the validation nodes: {'; '.join(comparison.methods)}. The graph networks"
        " follow Shah et al. (2021, doi:10.32604/csse.2021.014234), Feng et al. (2020) and Kiani,"
        f" Fesser & Weber (2024). The methods were compared in {comparison.metric} on the"
        f" {comparison.cases} by {test}, with paired 95 % intervals that treat nodes as"
        " independent. The predictions are those of"
        f" {run.model}{f' ({settings})' if settings else ''}."
    )
