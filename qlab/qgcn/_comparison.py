"""Comparison of a model with a features-only and an edges-only baseline."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
lazy from sklearn.base import clone

from qlab._utils.errors import QlabError
from qlab._utils.estimators import (
    Baselines,
    get_candidate_name,
    is_estimator,
    merge_baselines,
    set_random_state,
)
from qlab.evidence._comparison import Comparison
from qlab.qgcn import _metrics
from qlab.qgcn._graph import Graph
from qlab.qgcn._model import (
    EDGES_ONLY,
    FEATURES_ONLY,
    TrainingOptions,
    fit_candidates,
    fit_features_only,
    select_best_run,
    train,
)
from qlab.qgcn._result import Run
from qlab.qgcn.baselines import Candidate, propagate_labels

# Maps a graph and a seed to candidates, of which the best on the validation nodes is scored.
Baseline = Callable[[Graph, int], Iterable[Candidate]]
BASELINES: dict[str, Baseline] = {FEATURES_ONLY: fit_features_only, EDGES_ONLY: propagate_labels}
# A classifier gets dense features up to this many values, since many do not accept sparse ones.
MAX_DENSE_VALUES = 100_000_000
# Allows for the rounding of a model that computes in float32.
PROBABILITY_TOLERANCE = 1e-4


def compare(
    graph: Graph,
    model: str = "auto",
    seed: int = 0,
    *,
    candidate: Any = None,
    baselines: Baselines = None,
    **options: Unpack[TrainingOptions],
) -> Comparison:
    """Train a model and the baselines on the same split, and compare their scores.

    The test nodes are scored or, if none has a label, the validation nodes.

    Parameters
    ----------
    graph : Graph
        The graph and its split.
    model : str, default="auto"
        One of `qlab.qgcn.MODELS`. With "auto", the candidate is the best model that uses the edges,
        and the others that do are controls, so the verdict states whether the graph helps.
    seed : int, default=0
        The seed of all methods.
    candidate : classifier or callable, optional
        Replaces ``model``. Either a scikit-learn classifier of the scaled node features, or a
        function that maps the graph, without its test labels, and a seed to probabilities of shape
        (n_nodes, n_classes).
    baselines : mapping, optional
        Further methods by name, in the same form, beside "features only" and "label propagation".
        None removes a built-in one.
    **options
        The options of `train`.

    Returns
    -------
    Comparison
        The per-node scores of each method. Its ``model`` is the `Run`.
    """
    if not isinstance(graph, Graph):
        raise QlabError(f"graph must be a qgcn.Graph; got {type(graph).__name__}.")
    methods = merge_baselines(BASELINES, baselines)
    user_runs = {
        name: _fit_user_model(graph, name, method, seed)
        for name, method in methods.items()
        if method is not BASELINES.get(name)
    }
    if candidate is None:
        run = train(graph, model, seed, **options)
    else:
        run = _fit_user_model(graph, get_candidate_name(candidate, methods), candidate, seed)
    runs = dict(run.candidates or {run.model: run})
    graph_models = [name for name in runs if name != FEATURES_ONLY]
    candidate_name = select_best_run(runs[name] for name in graph_models).model
    if duplicate_names := user_runs.keys() & graph_models:
        raise QlabError(
            f"baselines has the name {duplicate_names.pop()!r} of a built-in model. Rename it."
        )
    for name in [name for name in methods if name not in runs | user_runs]:
        runs |= fit_candidates(graph, name, methods[name](graph, seed))
    runs |= user_runs
    best_run, runs = select_best_run(runs.values()), {candidate_name: runs[candidate_name]} | runs
    if run.candidates:
        run = replace(best_run, candidates=runs)

    nodes, split_name = (
        (graph.test, "test") if len(graph.test) else (graph.validation, "validation")
    )
    measure, codes = _metrics.select_measure(graph, nodes), graph.codes[nodes]
    scores = {
        name: _metrics.compute_node_scores(measure, method_run.probabilities[nodes], codes)
        for name, method_run in runs.items()
    }
    details = {
        name: {"validation": method_run.validation_score}
        | {"settings": ", ".join(f"{key} = {value}" for key, value in method_run.settings.items())}
        for name, method_run in runs.items()
    }
    caveat = "No test node has a label, so the scores are optimistic: their nodes guided training."
    result = Comparison.from_predictions(
        graph.classes[codes],
        {name: method_run.predictions[nodes] for name, method_run in runs.items()},
        cases=f"{split_name} nodes",
        controls=tuple(graph_models),
        selected_method=best_run.model,
        details=pd.DataFrame.from_dict(details, "index"),
        model=run,
        notes=run.notes + (() if len(graph.test) else (caveat,)),
    )
    return replace(result, scores=pd.DataFrame(scores), measure=measure)


def _fit_user_model(graph: Graph, name: str, model: Any, seed: int) -> Run:
    """Fit a user's classifier or function, and validate its probabilities."""
    shape = len(graph.ids), len(graph.classes)
    if is_estimator(name, model, "predict"):
        probabilities = _fit_classifier(graph, set_random_state(clone(model), seed))
    else:
        probabilities = np.asarray(model(graph.mask_test_labels(), seed))
    is_matrix = probabilities.shape == shape and probabilities.dtype.kind in "biuf"
    if not (
        is_matrix
        and probabilities.min() >= 0
        and np.allclose(probabilities.sum(axis=1), 1, atol=PROBABILITY_TOLERANCE)
    ):
        raise QlabError(
            f"The model {name!r} must return probabilities of shape {shape} whose rows sum to 1;"
            f" got shape {probabilities.shape}, starting with {probabilities.ravel()[:3]}."
        )
    return Run.from_probabilities(graph, name, {"classifier": name}, probabilities.astype(float))


def _fit_classifier(graph: Graph, classifier: Any) -> np.ndarray:
    """Return the (n_nodes, n_classes) probabilities of a classifier of the node features."""
    inputs = graph.get_scaled_features()
    features = inputs.toarray() if np.prod(inputs.shape) <= MAX_DENSE_VALUES else inputs
    classifier.fit(features[graph.train], graph.codes[graph.train])
    if not hasattr(classifier, "predict_proba"):
        return np.asarray(classifier.predict(features))[:, None] == np.arange(len(graph.classes))
    probabilities = np.zeros((len(graph.ids), len(graph.classes)))
    probabilities[:, np.unique(graph.codes[graph.train])] = classifier.predict_proba(features)
    return probabilities
