"""Classifiers of labelled texts: the wave model's variants, and the classical baselines."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from qlab._utils.progress import track_progress
from qlab.wave._languages import NEGATIVE, NEUTRAL, POSITIVE, SENTIMENTS
from qlab.wave._model import WaveClassifier
from qlab.wave._space import embed
from qlab.wave._units import factorize_strings

__all__ = [
    "as_method",
    "collect_predictions",
    "make_default_baselines",
    "make_variants",
    "predict_cross_validated",
    "predict_vader",
]

WAVE, CLASSICAL, IN_PHASE = VARIANTS = ("wave", "no interference", "const = 0")
UNFITTED, VADER, MAJORITY = "unfitted", "VADER", "most frequent class"
TFIDF_LOGISTIC, ENCODER_LOGISTIC = "tf-idf logistic regression", "encoder logistic regression"
FOLD_COUNT = 5
# VADER's time grows with the square of a text's length.
MAX_VADER_CHARACTERS = 20_000
# A compound score of smaller magnitude is neutral.
VADER_NEUTRAL_THRESHOLD = 0.05
# The regularisation strengths of the two logistic regressions.
TFIDF_ALPHA, ENCODER_ALPHA = 0.1, 1 / 0.03
# From n texts and their labels to n classes, or to None where the method does not apply. No method
# may use a text's own label for its class.
Method = Callable[[list[str], np.ndarray], Sequence[str | None] | None]


def collect_predictions(methods: Mapping[str, Method], texts: Any, labels: Any) -> pd.DataFrame:
    """Run several methods on labelled texts.

    Parameters
    ----------
    methods : mapping of str to callable
        Each maps n texts and their labels to n classes, or to None if it does not apply.
    texts : sequence of str
        The n texts.
    labels : array-like of shape (n,)
        Their classes.

    Returns
    -------
    DataFrame
        The columns ``method``, ``label`` and ``prediction``, for each applicable method and text.
    """
    texts, labels = list(texts), np.asarray(labels, object)
    predictions = {name: method(texts, labels) for name, method in methods.items()}
    tables = (
        pd.DataFrame({"method": name, "label": labels, "prediction": classes})
        for name, classes in predictions.items()
        if classes is not None
    )
    return pd.concat(tables, ignore_index=True)


def as_method(classifier: WaveClassifier) -> Method:
    """Wrap a classifier as a method for `collect_predictions`.

    Parameters
    ----------
    classifier : WaveClassifier
        The classifier. If it is fitted, its training texts are cross-validated.

    Returns
    -------
    callable
        A function from texts and labels to classes, which ignores the labels.
    """
    return lambda texts, _labels: classifier.classify(texts, held_out=True)["prediction"].tolist()


def make_variants(classifier: WaveClassifier) -> dict[str, Method]:
    """Build the methods for a classifier unchanged, without interference, and at const = 0.

    The last separates the two effects of interference: it sums before squaring, but has no phase.

    Parameters
    ----------
    classifier : WaveClassifier
        The classifier, fitted or not.

    Returns
    -------
    dict of str to callable
        The three methods by name. An adapted classifier is followed by all three, unfitted.
    """
    overrides: dict[str, dict[str, Any]] = {
        WAVE: {},
        CLASSICAL: {"interference": False},
        IN_PHASE: {"interference": True, "const": 0},
    }
    methods = {
        name: as_method(clone(classifier).set_params(**parameters))
        for name, parameters in overrides.items()
    }
    if classifier.adaptation_ is None:
        return methods
    names = (UNFITTED, f"{UNFITTED}, {CLASSICAL}", f"{UNFITTED}, {IN_PHASE}")
    return {WAVE: as_method(classifier)} | dict(zip(names, methods.values(), strict=True))


def make_default_baselines(classifier: WaveClassifier, seed: int = 0) -> dict[str, Method]:
    """Build the classical baselines that apply to a classifier.

    Parameters
    ----------
    classifier : WaveClassifier
        Determines the classes, the language and the encoder.
    seed : int, default=0
        The seed of the cross-validation folds.

    Returns
    -------
    dict of str to callable
        VADER, for English sentiment; a logistic regression on tf-idf; one on the encoder's vectors,
        if ``classifier`` was fitted on those with labels; and the most frequent class.
    """
    classes, baselines = set(classifier.classes_), dict[str, Method]()
    if {NEGATIVE, POSITIVE} <= classes <= set(SENTIMENTS) and classifier.language == "en":
        baselines[VADER] = partial(predict_vader, neutral=NEUTRAL in classes)
    baselines[TFIDF_LOGISTIC] = partial(predict_cross_validated, seed=seed)
    if classifier.n_labels_ and classifier.build_space().vectors.is_contextual:
        encode = partial(embed, language=classifier.language, model=classifier.model)
        estimator = make_pipeline(StandardScaler(), _make_logistic_regression(ENCODER_ALPHA))
        baselines[ENCODER_LOGISTIC] = partial(
            predict_cross_validated, estimator=estimator, extract_features=encode, seed=seed
        )
    baselines[MAJORITY] = lambda _texts, labels: [pd.Series(labels).mode()[0]] * len(labels)
    return baselines


def predict_vader(
    texts: Sequence[str], _labels: Any = None, neutral: bool = False
) -> list[str] | None:
    """Classify texts by the sign of VADER's compound score (Hutto & Gilbert 2014).

    With two classes a score of zero is negative: complaints lack emotional words more often.

    Parameters
    ----------
    texts : sequence of str
        The English texts.
    _labels : array-like, optional
        Ignored.
    neutral : bool, default=False
        Whether a score between −0.05 and 0.05 is "neutral".

    Returns
    -------
    list of str or None
        The classes, or None if a text has more than 20,000 characters.
    """
    if max(map(len, texts)) > MAX_VADER_CHARACTERS:
        return None
    analyzer = SentimentIntensityAnalyzer()
    scores = np.array([analyzer.polarity_scores(text)["compound"] for text in texts])
    classes = np.where(scores > 0, POSITIVE, NEGATIVE)
    return np.where(neutral & (np.abs(scores) < VADER_NEUTRAL_THRESHOLD), NEUTRAL, classes).tolist()


def predict_cross_validated(
    texts: Sequence[str],
    labels: Any,
    estimator: Any = None,
    extract_features: Any = None,
    seed: int = 0,
) -> list[str] | None:
    """Predict each text by five-fold cross-validation. Duplicate texts share a fold.

    Parameters
    ----------
    texts : sequence of str
        The n texts.
    labels : array-like of shape (n,)
        Their classes.
    estimator : classifier, optional
        A scikit-learn classifier of the features. By default a logistic regression.
    extract_features : callable, optional
        Maps the texts to an array with n rows. By default the tf-idf of character n-grams.
    seed : int, default=0
        The seed of the folds.

    Returns
    -------
    list of str or None
        The held-out classes, or None unless two classes have five distinct texts each.
    """
    targets = pd.Series(list(labels), dtype=object)
    if np.sum(pd.Series(list(texts)).groupby(targets).nunique() >= FOLD_COUNT) < 2:
        return None
    estimator = _make_logistic_regression(TFIDF_ALPHA) if estimator is None else estimator
    if extract_features is None:
        # Character n-grams replace stemming, in any language. The vectorizer uses no labels.
        vectorizer = CountVectorizer(analyzer="char_wb", ngram_range=(3, 5), max_features=20_000)
        estimator = make_pipeline(TfidfTransformer(sublinear_tf=True), estimator)
    features = (extract_features or vectorizer.fit_transform)(texts)
    # A class with fewer texts than folds is stratified with the most frequent class.
    strata = targets.where(targets.map(targets.value_counts()) >= FOLD_COUNT, targets.mode()[0])
    folds = StratifiedGroupKFold(FOLD_COUNT, shuffle=True, random_state=seed)
    predicted = np.empty(len(targets), object)
    with track_progress(FOLD_COUNT, "Training baselines") as advance:
        for train_rows, test_rows in folds.split(
            features, strata, factorize_strings(list(texts))[0]
        ):
            predicted[test_rows] = (
                clone(estimator)
                .fit(features[train_rows], targets[train_rows])
                .predict(features[test_rows])
            )
            advance(1)
    return predicted.tolist()


def _make_logistic_regression(alpha: float) -> LogisticRegression:
    return LogisticRegression(alpha=alpha, class_weight="balanced", max_iter=1000)
