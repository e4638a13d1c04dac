"""Comparison of the wave model with its controls and the baselines, on labelled texts."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from qlab._utils.errors import QlabError, check_seed, format_items
from qlab._utils.estimators import (
    Baselines,
    get_candidate_name,
    is_estimator,
    merge_baselines,
    set_random_state,
)
from qlab.data._texts import as_texts
from qlab.evidence import measures
from qlab.evidence._comparison import Comparison
from qlab.wave._model import WaveClassifier
from qlab.wave.baselines import (
    FOLD_COUNT,
    collect_predictions,
    make_default_baselines,
    make_variants,
    predict_cross_validated,
)

MAX_SAMPLE_TEXTS, MAX_SAMPLE_CHARACTERS = 5000, 5_000_000
# Where one class exceeds an even proportion by this much, accuracy rewards always predicting it.
SKEW_THRESHOLD = 0.15


def compare(
    classifier: WaveClassifier,
    texts: Any,
    labels: Any,
    seed: int = 0,
    *,
    candidate: Any = None,
    baselines: Baselines = None,
) -> Comparison:
    """Compare a classifier with its controls and with the applicable baselines.

    A fitted classifier is cross-validated on its training labels. Large inputs are compared on a
    random sample of at most 5,000 texts and 5 million characters.

    Parameters
    ----------
    classifier : WaveClassifier
        The wave model, fitted or not. Its controls are those of `baselines.make_variants`.
    texts : sequence of str
        The n texts.
    labels : array-like of shape (n,)
        Each text's class. Texts whose label is None, NaN or "" are skipped.
    seed : int, default=0
        The seed of the sample and of the baselines' folds.
    candidate : classifier or callable, optional
        The method under test instead of ``classifier``: a scikit-learn classifier of raw texts,
        which is cross-validated, or a function from texts and labels to held-out classes.
    baselines : mapping, optional
        Further methods by name, of the same types as ``candidate``. None removes a built-in one.

    Returns
    -------
    Comparison
        The methods' accuracies, or their balanced accuracies if one class exceeds an equal
        proportion of the labels by 15 points.
    """
    texts = as_texts(texts)
    labels = np.r_[classifier.classes_, [""]][classifier.encode_labels(labels, len(texts))]
    if not np.any(labels != ""):
        raise QlabError(f"There are {len(texts):,} texts and no labels.")
    labeled_rows = np.random.default_rng(check_seed(seed)).permutation(np.flatnonzero(labels != ""))
    rows = labeled_rows[:MAX_SAMPLE_TEXTS]
    rows = np.sort(rows[np.cumsum([len(texts[row]) for row in rows]) <= MAX_SAMPLE_CHARACTERS])
    controls = make_variants(classifier)
    methods = merge_baselines(controls | make_default_baselines(classifier, seed), baselines)
    if candidate is not None:
        methods = {get_candidate_name(candidate, methods): candidate} | methods
    classes = set(classifier.classes_)
    methods = {
        name: partial(predict_held_out, name, model, classes, seed)
        for name, model in methods.items()
    }
    table = collect_predictions(methods, [texts[row] for row in rows], labels[rows])
    cases = "labelled texts" + " drawn at random" * (len(rows) < len(labeled_rows))
    comparison = Comparison.from_table(table, cases=cases, controls=tuple(controls))
    if comparison.candidate != next(iter(methods)):
        raise QlabError("candidate returned None instead of a class for each text.")
    proportions = pd.Series(labels[rows]).value_counts(normalize=True)
    if proportions.max() < 1 / len(proportions) + SKEW_THRESHOLD:
        return comparison
    return replace(comparison, measure=measures.make_balanced_accuracy(labels[rows]))


def predict_held_out(
    name: str, model: Any, classes: set[str], seed: int, texts: list[str], labels: np.ndarray
) -> list[Any] | None:
    """Return a model's validated held-out classes, or None if the model does not apply."""
    if is_estimator(name, model, "predict"):
        predicted: Any = _cross_validate(name, model, texts, labels, seed)
    elif (predicted := model(texts, labels)) is None:
        return None
    if np.shape(predicted) != (len(texts),):
        raise QlabError(
            f"The model {name!r} must return {len(texts):,} classes;"
            f" got shape {np.shape(predicted)}."
        )
    if unknown_classes := set(pd.Series(predicted).dropna()) - classes - {""}:
        raise QlabError(
            f"The model {name!r} predicted {format_items(sorted(unknown_classes, key=str), 5)};"
            f" the classes are {format_items(sorted(classes))}."
        )
    return list(predicted)


def _cross_validate(
    name: str, estimator: Any, texts: list[str], labels: Any, seed: int
) -> list[str]:
    """Return the cross-validated predictions of a scikit-learn classifier of raw texts."""
    seeded_estimator = set_random_state(clone(estimator), seed)
    try:
        predicted = predict_cross_validated(
            texts, labels, seeded_estimator, partial(np.array, dtype=object), seed
        )
    except ValueError as error:
        raise QlabError(
            f"The model {name!r} must accept raw texts, as a pipeline that starts with a vectorizer"
            f" does. It raised: {error!s:.200}"
        ) from error
    if predicted is None:
        raise QlabError(
            f"The model {name!r} needs two classes with {FOLD_COUNT} labelled texts each."
        )
    return predicted
