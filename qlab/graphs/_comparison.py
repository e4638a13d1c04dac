"""Repeated cross-validation of a graph classifier and its baselines."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from qlab._sweep.run import SweepOptions, sweep
from qlab._utils.errors import QlabError, check_integer, check_seed, format_items
from qlab._utils.estimators import (
    Baselines,
    get_candidate_name,
    is_estimator,
    merge_baselines,
    set_random_state,
)
from qlab.evidence import measures
from qlab.evidence._comparison import Comparison
from qlab.graphs._collection import GraphSet, as_graph_set, as_graphs, encode_classes
from qlab.graphs._model import GraphClassifier
from qlab.graphs.baselines import make_label_count_classifier, make_weisfeiler_lehman_classifier


def compare(
    collection: GraphSet | Iterable[Any],
    labels: ArrayLike | None = None,
    *,
    candidate: Any = None,
    baselines: Baselines = None,
    repeats: int = 1,
    folds: int | None = None,
    seed: int = 0,
    **options: Unpack[SweepOptions],
) -> Comparison:
    """Cross-validate a graph classifier and the baselines on the same stratified folds.

    Every method is a scikit-learn classifier of a list of graphs, which it receives unconverted.

    Parameters
    ----------
    collection : GraphSet or iterable of graphs
        The graphs, in any form that `GraphClassifier` accepts.
    labels : array-like of shape (n_graphs,), optional
        The classes. By default those of the `GraphSet`, or each ``G.graph["label"]``.
    candidate : classifier, optional
        The method to evaluate. By default ``GraphClassifier()``.
    baselines : mapping, optional
        Further classifiers by name; None removes a built-in one. Those are "Weisfeiler–Lehman",
        "label counts" and, for a quantum `GraphClassifier`, the same network with a "classical
        walk".
    repeats : int, default=1
        The number of repetitions of the cross-validation.
    folds : int, optional
        By default 10, or the size of the smallest class if that is less.
    seed : int, default=0
        The seed of the folds and the classifiers.
    **options
        Passed to `qlab.sweep`.

    Returns
    -------
    Comparison
        The accuracy in each fold. Its ``predictions`` are the held-out predictions of the first
        repeat, and its ``model`` is the best method, unfitted.
    """
    collection = as_graph_set(collection, labels)
    classes, codes = encode_classes(collection.labels, len(collection.graphs))
    if (class_sizes := np.bincount(codes)).min() < 2:
        raise QlabError(
            "labels must contain at least two graphs of each class, but the "
            f"classes {format_items(classes.tolist())} have {format_items(class_sizes.tolist())}."
        )
    folds = min(10, int(class_sizes.min())) if folds is None else folds
    folds = check_integer(
        "folds", folds, 2, int(class_sizes.min()), "the size of the smallest class"
    )
    candidate = GraphClassifier() if candidate is None else candidate
    is_network = isinstance(candidate, GraphClassifier)
    attribute = candidate.vertex_attribute if is_network else None
    # Conversion reports an invalid graph before any fold is fitted.
    as_graphs(collection.graphs, attribute)
    defaults = {
        "Weisfeiler–Lehman": make_weisfeiler_lehman_classifier(attribute),
        "label counts": make_label_count_classifier(attribute),
    }
    if is_network and candidate.walk != "classical":
        defaults = {"classical walk": clone(candidate).set_params(walk="classical")} | defaults
    methods = merge_baselines(defaults, baselines)
    name = f"{candidate.walk} walk" if is_network else get_candidate_name(candidate, methods)
    methods = {name: candidate} | methods
    for name, method in methods.items():
        is_estimator(name, method, "predict", allow_function=False)
    repeat_indices = range(check_integer("repeats", repeats, 1))
    grid = {"repeat": repeat_indices, "fold": range(folds), "method": list(methods)}
    fixed = {"methods": methods, "collection": collection, "folds": folds, "seed": check_seed(seed)}
    scores = sweep(_score_fold, grid, fixed=fixed, strict=True, title="Cross-validating", **options)
    measure = measures.make_run_accuracy(len(collection.graphs), folds)
    first_repeat = scores[scores["repeat"] == 0].explode(["graph", "prediction"]).infer_objects()
    predictions_by_method = first_repeat.pivot(
        index="graph", columns="method", values="prediction"
    )[[*methods]]
    predictions = pd.concat(
        [pd.Series(collection.labels, name="label"), predictions_by_method], axis=1
    )
    result = Comparison.from_table(scores, measure, cases="held-out folds", predictions=predictions)
    return replace(result, model=clone(methods[result.best]))


def _score_fold(
    repeat: int,
    fold: int,
    method: str,
    methods: dict[str, Any],
    collection: GraphSet,
    folds: int,
    seed: int,
) -> dict[str, Any]:
    labels = collection.labels
    (random_state,) = np.random.SeedSequence([seed, repeat]).generate_state(1).tolist()
    splits = StratifiedKFold(folds, shuffle=True, random_state=random_state).split(labels, labels)
    train, test = [*splits][fold]
    model = set_random_state(clone(methods[method]), random_state)
    model.fit([collection.graphs[index] for index in train], labels[train])
    predictions = np.asarray(model.predict([collection.graphs[index] for index in test]))
    if predictions.shape != test.shape or not set(predictions.tolist()) <= set(labels.tolist()):
        raise QlabError(
            f"predict must return a known label for each graph; got {predictions!r:.80}."
        )
    accuracy = float(np.mean(predictions == labels[test]))
    return {"accuracy": accuracy, "graph": test.tolist(), "prediction": predictions.tolist()}
