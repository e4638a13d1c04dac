"""The wave model of text as a scikit-learn classifier, for which fitting is optional."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from qlab._utils.errors import QlabError, check_choice, check_number, format_items
from qlab._utils.files import PathLike
from qlab._utils.progress import track_progress
from qlab.data._texts import as_texts
from qlab.wave import _anchors, _languages, _proportions, _vectors, _waves
from qlab.wave._adaptation import Adaptation, can_self_train
from qlab.wave._languages import NEGATIVE, POSITIVE
from qlab.wave._space import Packets, Space, check_text_limits
from qlab.wave._units import UNITS, Splitter

# The values of ``note``: the reasons why a text has no class.
EMPTY, UNUSABLE, FOREIGN = "empty", "no usable unit", "language not recognised"
TIE, LOW_MARGIN = "tie", "margin too small"
# `fit` samples labelled texts up to the maximum, and adds unlabelled ones up to the target size.
MAX_LABELED_TEXTS, TARGET_SAMPLE_SIZE = 20_000, 5000
# Another processor rounds the components of the class vectors differently.
CLASS_VECTOR_TOLERANCE = 0.03


@dataclass(frozen=True)
class Explanation:
    """The waves and densities that determine one text's class.

    Attributes
    ----------
    prediction : str or None
        The class, or None if the text has none.
    margin : float
        The largest weight minus the second largest.
    note : str
        The reason why there is no prediction, or "".
    units : DataFrame
        A row for each unit and class: the unit's ``count`` A and ``wavenumber`` k, and its
        ``distance`` r, ``amplitude`` and ``phase`` kr (radians) at the class.
    classes : DataFrame
        By class, the ``classical`` density (equation 6), the ``interference`` term (equation 5;
        zero if disabled), their sum ``density``, and the ``weight``.
    """

    prediction: str | None
    margin: float
    note: str
    units: pd.DataFrame
    classes: pd.DataFrame

    def _repr_html_(self) -> str:
        summary = pd.DataFrame([{"prediction": self.prediction, "note": self.note}])
        tables = (summary.assign(margin=self.margin), self.classes.reset_index(), self.units)
        options = {"index": False, "max_rows": 60, "classes": "tex2jax_ignore mathjax_ignore"}
        return "".join(table.to_html(**options) for table in tables)


class WaveClassifier(ClassifierMixin, BaseEstimator):
    """Assign each text the class at which the waves of its units have the greatest density.

    After Gruzdeva et al. 2025. A unit that occurs A times, at distance r = 1/cos from a class,
    contributes the wave (A/r) exp(−ikr) (equation 2). The class's density is the squared modulus of
    the sum (equation 4), and its weight is its proportion of all densities (equation 12).

    Parameters
    ----------
    classes : mapping or list of str, optional
        ``{name: words or sentences}``, or a list of names that are their own anchors. By default
        "negative" and "positive", with built-in anchors.
    topic : str, optional
        The word or sentence at which all waves are in phase (equations 8 and 9). By default each
        text's centroid.
    vectors : {"contextual", "static"} or path, default="contextual"
        A sentence encoder, its table of word pieces, or a word2vec or GloVe file.
    model : str or path, optional
        A BERT model's name on Hugging Face, or its directory. By default chosen by ``language``.
    language : {"en", "ru", "any"}, default="en"
        Texts in another language get no class. "any" disables this check and lemmatisation.
    unit : str or callable, optional
        "word", "trigram", "phrase", "collocation", "sentence", "text", or a function from a text
        to its units. By default "text" for contextual vectors, otherwise "word".
    neutral : bool, default=False
        Whether the default classes include "neutral".
    const : float, default=1.0
        The phase of every wave at the topic. With 0, the amplitudes add.
    decay : float, default=1.0
        The exponent m, by which one wave's density falls as 1/r^(1 + m).
    interference : bool, default=True
        False adds the units' densities instead of their waves (equation 6).
    negation : bool, optional
        Whether the three content words after a negator swap their cosines with two classes. By
        default enabled for static vectors with classes named "negative" and "positive".
    min_margin : float, default=0.0
        A text whose two largest weights differ by less gets no class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class names, in the order of the weights. Available without fitting.
    adaptation_ : object or None
        The linear model that `fit` has learned, or None if the anchors alone are used.
    n_labels_ : int
        The number of labels that `fit` has used.

    Examples
    --------
    >>> from qlab import wave
    >>> wave.WaveClassifier().predict(["Works like a charm.", "Broke in a week.", ""]).tolist()
    ['positive', 'negative', None]
    """

    adaptation_: Adaptation | None = None

    def __init__(
        self,
        classes: Any = None,
        topic: str | None = None,
        vectors: PathLike = "contextual",
        *,
        model: PathLike | None = None,
        language: str = "en",
        unit: str | Splitter | None = None,
        neutral: bool = False,
        const: float = 1.0,
        decay: float = 1.0,
        interference: bool = True,
        negation: bool | None = None,
        min_margin: float = 0.0,
    ) -> None:
        self.classes = classes
        self.topic = topic
        self.vectors = vectors
        self.model = model
        self.language = language
        self.unit = unit
        self.neutral = neutral
        self.const = const
        self.decay = decay
        self.interference = interference
        self.negation = negation
        self.min_margin = min_margin

    @property
    def classes_(self) -> np.ndarray:
        """The names of the classes, in the order of the weights."""
        return np.array([*_anchors.parse_classes(self.classes, self.neutral)], object)

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Adapt the classes to texts, and learn from any labels.

        Without labels, the built-in sentiment classes are not adapted, and other classes need 100
        texts and ten per class. ``adaptation_`` is None if nothing is learned.

        Parameters
        ----------
        X : sequence of str, optional
            The n texts. Without them, only the parameters are validated and the vectors loaded.
        y : array-like of shape (n,), optional
            Each text's class; None, NaN or "" for an unlabelled text.

        Returns
        -------
        WaveClassifier
            The classifier itself.
        """
        space, texts = self.build_space(), as_texts([] if X is None else X)
        labels, is_sentiment = self.encode_labels(y, len(texts)), space.negative_index is not None
        self.adaptation_, self._fitted_classes = None, space.classes
        label_count = np.sum(labels >= 0)
        if not texts or (is_sentiment and not label_count):
            return self
        text_hashes = _hash_texts(texts)
        rows = np.lexsort((text_hashes, labels < 0))[
            : np.clip(label_count, TARGET_SAMPLE_SIZE, MAX_LABELED_TEXTS)
        ]
        blocks = self._compute_block_weights(space, [texts[row] for row in rows])
        block_results = [
            (weights, packets.compute_text_directions(len(weights)))
            for _, packets, weights in blocks
        ]
        weights, directions = map(np.concatenate, zip(*block_results, strict=True))
        is_usable = ~np.isnan(weights[:, 0])
        rows = rows[is_usable]
        if np.any(labels[rows] >= 0) or can_self_train(labels[rows], len(space.classes)):
            sample = weights[is_usable], directions[is_usable], labels[rows], text_hashes[rows]
            self.adaptation_ = Adaptation(*sample, is_sentiment)
        return self

    @property
    def n_labels_(self) -> int:
        """The number of labels that `fit` has learned from."""
        return int(np.sum(self.adaptation_.labels >= 0)) if self.adaptation_ else 0

    def predict(self, X: Any) -> np.ndarray:
        """Predict each text's class.

        Parameters
        ----------
        X : sequence of str
            The n texts.

        Returns
        -------
        ndarray of shape (n,)
            The class names, or None for a text without a class; `classify` gives the reason. After
            fitting with labels it is "" instead, since scikit-learn's scorers fail on None.
        """
        table = self.classify(X)
        if foreign_count := np.sum(table["note"] == FOREIGN):
            name = _languages.load_language(self.language).name
            advice = "Set language to 'en', 'ru' or 'any'."
            warnings.warn(
                f"{foreign_count:,} text(s) do not seem to be {name}. {advice}", stacklevel=2
            )
        return table["prediction"].to_numpy(object, na_value="" if self.n_labels_ else None)

    def weights(self, X: Any) -> pd.DataFrame:
        """Compute each text's class weights (equation 12), adapted if the classifier is fitted.

        Parameters
        ----------
        X : sequence of str
            The n texts.

        Returns
        -------
        DataFrame of shape (n, n_classes)
            Rows sum to 1, but are not probabilities. The row of an unusable text is NaN.
        """
        return self.classify(X).iloc[:, 3:].set_axis(self.classes_, axis=1)

    def classify(self, X: Any, *, held_out: bool = False) -> pd.DataFrame:
        """Classify texts, and return the predictions with their margins and weights.

        Parameters
        ----------
        X : sequence of str
            The texts. The index of a Series is preserved.
        held_out : bool, default=False
            Whether a text whose label was passed to `fit` is classified by cross-validation.

        Returns
        -------
        DataFrame
            A row for each text: ``prediction``; ``margin``, the largest weight minus the second;
            ``note``, the reason if there is no prediction; and ``weight_NAME`` for each class.
        """
        texts, space, adaptation = as_texts(X), self.build_space(), self.adaptation_
        current_vectors, fitted_vectors = (
            space.classes,
            self._fitted_classes if adaptation else space.classes,
        )
        if current_vectors.shape != fitted_vectors.shape or not np.allclose(
            current_vectors, fitted_vectors, atol=CLASS_VECTOR_TOLERANCE
        ):
            raise QlabError(
                "The class vectors changed after fit(), through classes, neutral, vectors, model or"
                " language. Call fit again."
            )
        weights, is_foreign = np.empty((len(texts), len(space.classes))), np.zeros(len(texts), bool)
        for block, packets, block_weights in self._compute_block_weights(space, texts):
            weights[block] = (
                adaptation.adapt_weights(
                    block_weights, packets.compute_text_directions(len(block_weights))
                )
                if adaptation
                else block_weights
            )
            is_foreign[block][packets.foreign_indices] = True
        if held_out and adaptation and self.n_labels_:
            text_hashes, first_rows = np.unique(
                adaptation.text_hashes[adaptation.labels >= 0], return_index=True
            )
            hash_indices = pd.Index(text_hashes).get_indexer(_hash_texts(texts))
            weights[hash_indices >= 0] = adaptation.held_out_weights[
                first_rows[hash_indices[hash_indices >= 0]]
            ]
        table = self._make_prediction_table(texts, weights, is_foreign)
        return table.set_axis(X.index) if isinstance(X, pd.Series | pd.DataFrame) else table

    def shares(self, X: Any) -> pd.DataFrame:
        """Estimate each class's proportion of the usable texts.

        Labels passed to `fit` correct the estimates by prediction-powered inference (Angelopoulos
        et al. 2023), and must be a random sample of such texts.

        Parameters
        ----------
        X : sequence of str
            The texts.

        Returns
        -------
        DataFrame
            The columns ``class``, ``share``, ``low`` and ``high``. With labels, the interval has
            95 % confidence. Without, it is a heuristic range that assigns the quarter of the texts
            with the smallest margins to either of their two best classes.
        """
        weights = self.classify(X, held_out=True).iloc[:, 3:].dropna().to_numpy()
        if not len(weights):
            raise QlabError("None of the texts in X can be classified, so there are no shares.")
        if (adaptation := self.adaptation_) and self.n_labels_:
            is_labeled = adaptation.labels >= 0
            estimates = _proportions.estimate_corrected_proportions(
                weights, adaptation.held_out_weights[is_labeled], adaptation.labels[is_labeled]
            )
        else:
            estimates = _proportions.estimate_counted_proportions(weights)
        rows = [(estimate.value, estimate.low, estimate.high) for estimate in estimates]
        names = pd.Index(self.classes_, name="class")
        return pd.DataFrame(rows, names, ["share", "low", "high"]).reset_index()

    def explain(self, text: str) -> Explanation:
        """Compute each unit's wave at each class, and the interference term of each density.

        Parameters
        ----------
        text : str
            One text.

        Returns
        -------
        Explanation
            The ``prediction``, ``margin`` and ``note`` of `classify`; the table ``units``, with
            each wave's amplitude and phase; and the table ``classes``, with the densities.
        """
        if not isinstance(text, str):
            raise QlabError(f"text must be a str; got {type(text).__name__}.")
        row = self.classify([text]).iloc[0]
        packets, names = self.build_space().compute_packets([text]), self.classes_
        units, (modulus, phase) = packets.units, self._propagate_waves(packets)
        unit_columns = {
            "unit": np.repeat(np.array(units.names, object)[units.codes], len(names)),
            "class": np.tile(names, len(units.codes)),
            "count": np.repeat(units.counts, len(names)),
            "wavenumber": np.repeat(self.const / packets.peak_distances, len(names)),
            "distance": packets.distances.ravel(),
            "amplitude": modulus.ravel(),
            "phase": phase.ravel(),
        }
        classical, density = (
            _waves.compute_intensity(
                _waves.compute_terms(modulus, phase, interference).sum(axis=0), interference
            )
            for interference in (False, self.interference and len(modulus) > 1)
        )
        class_columns = {
            "classical": classical,
            "interference": density - classical,
            "density": density,
        }
        class_columns["weight"] = row.iloc[3:].to_numpy(float)
        return Explanation(
            None if row["note"] else row["prediction"],
            float(row["margin"]),
            row["note"],
            pd.DataFrame(unit_columns),
            pd.DataFrame(class_columns, pd.Index(names, name="class")),
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy on the labelled texts. A text without a class counts as an error.

        Parameters
        ----------
        X : sequence of str
            The n texts.
        y : array-like of shape (n,)
            Each text's class; None, NaN or "" for an unlabelled text.
        sample_weight : array-like of shape (n,), optional
            The texts' weights; by default equal.

        Returns
        -------
        float
            The accuracy, from 0 to 1.
        """
        predictions = self.predict(X)
        labels = self.encode_labels(y, len(predictions))
        weights = (labels >= 0) * np.asarray(1 if sample_weight is None else sample_weight)
        if not weights.any():
            raise QlabError(f"There are {len(labels):,} texts and no labels.")
        return float(np.average(predictions == self.classes_[labels], weights=weights))

    def encode_labels(self, y: Any, text_count: int) -> np.ndarray:
        """Validate labels, and convert them to indices into `classes_`.

        Parameters
        ----------
        y : array-like of shape (text_count,) or None
            The class names. None means that no text is labelled.
        text_count : int
            The expected number of labels.

        Returns
        -------
        ndarray of shape (text_count,)
            The class indices; −1 for None, NaN or "".
        """
        labels = pd.Series(
            np.full(text_count, None) if y is None else np.ravel(np.asarray(y, object))
        )
        if len(labels) != text_count:
            raise QlabError(f"There are {text_count:,} texts and {len(labels):,} labels.")
        if unknown_labels := set(labels.dropna()) - {*self.classes_, ""}:
            raise QlabError(
                f"The labels {format_items(sorted(unknown_labels, key=str))} are not among the "
                f"classes {format_items(self.classes_)}."
            )
        return pd.Index(self.classes_).get_indexer(labels)

    def build_space(self) -> Space:
        """Validate the parameters, load the vectors, and embed the classes and the topic.

        Returns
        -------
        Space
            The source of ``vectors``, and the unit vectors of the ``classes`` and the ``topic``.
        """
        self._check_parameters()
        classes = _anchors.parse_classes(self.classes, self.neutral)
        language = _languages.load_language(self.language)
        vectors = _vectors.load_vectors(self.vectors, self.model or language.model)
        class_vectors = _anchors.embed_classes(classes, vectors, language)
        topic = _anchors.embed_anchor(self.topic, vectors, language) if self.topic else None
        unit = self.unit or ("text" if vectors.is_contextual else "word")

        negation_axis, names = None, [*classes]
        opposites = [NEGATIVE, POSITIVE] if {NEGATIVE, POSITIVE} <= set(names) else []
        if self.negation and (vectors.is_contextual or len(opposites or names) != 2):
            raise QlabError(
                "negation=True needs static vectors and two classes that are opposites; got"
                f" vectors={str(self.vectors)!r} and the classes {format_items(names)}."
            )
        if self.negation or (self.negation is None and opposites and not vectors.is_contextual):
            first, second = (class_vectors[names.index(name)] for name in opposites or names)
            negation_axis = (first - second) / np.linalg.norm(first - second)
        negative_index = names.index(NEGATIVE) if opposites and classes[NEGATIVE] is None else None
        return Space(vectors, language, unit, class_vectors, topic, negation_axis, negative_index)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        if self.unit is not None and not callable(self.unit):
            check_choice("unit", self.unit, UNITS)
        for name, maximum in {"const": 1e6, "decay": 20, "min_margin": 1}.items():
            check_number(name, getattr(self, name), maximum)
        for name in ("neutral", "interference", "negation"):
            extra_choices = [None] if name == "negation" else []
            check_choice(f"value of {name}", getattr(self, name), [True, False, *extra_choices])
        values = (self.topic or "", self.language, self.vectors, self.model or "")
        for name, value in zip(("topic", "language", "vectors", "model"), values, strict=True):
            if not isinstance(value, str | os.PathLike):
                raise QlabError(f"{name} must be a str; got {value!r}.")

    def _compute_block_weights(
        self, space: Space, texts: list[str]
    ) -> Iterator[tuple[slice, Packets, np.ndarray]]:
        """Yield each block of texts, its packets, and its weights by equation 12."""
        check_text_limits(texts)
        with track_progress(len(texts), "Classifying") as advance:
            for block in space.split_blocks(texts):
                packets = space.compute_packets(texts[block])
                offsets = packets.units.get_text_offsets()[:-1]
                terms = _waves.compute_terms(*self._propagate_waves(packets), self.interference)
                text_densities = _waves.compute_intensity(
                    np.add.reduceat(terms, offsets), self.interference
                )
                densities = np.zeros((block.stop - block.start, len(space.classes)))
                densities[packets.units.text_indices[offsets]] = text_densities
                yield block, packets, _waves.compute_class_weights(densities)
                advance(len(densities))

    def _propagate_waves(self, packets: Packets) -> tuple[np.ndarray, np.ndarray]:
        """Return the (U, C) moduli and phases, with the wave numbers of equation 9."""
        wavenumbers = self.const / packets.peak_distances[:, None]
        counts = packets.units.counts[:, None]
        return _waves.propagate_waves(counts, packets.distances, wavenumbers, self.decay)

    def _make_prediction_table(
        self, texts: list[str], weights: np.ndarray, is_foreign: np.ndarray
    ) -> pd.DataFrame:
        second_weight, best_weight = np.sort(weights, axis=1)[:, -2:].T
        margin, names = best_weight - second_weight, self.classes_
        is_empty = np.zeros(len(texts), bool)
        for index in np.flatnonzero(np.isnan(margin)).tolist():
            is_empty[index] = not texts[index].strip()
        masks_by_note = {
            EMPTY: is_empty,
            FOREIGN: is_foreign,
            UNUSABLE: np.isnan(margin),
            TIE: margin == 0,
            LOW_MARGIN: margin < self.min_margin,
        }
        note_codes = np.select([*masks_by_note.values()], range(1, len(masks_by_note) + 1))
        class_indices = np.where(note_codes == 0, weights.argmax(axis=1), -1)
        columns = {
            "prediction": pd.array(names, "str").take(class_indices, allow_fill=True),
            "margin": margin,
            "note": pd.array(["", *masks_by_note], "str").take(note_codes),
        }
        weight_columns = {
            f"weight_{name}": column for name, column in zip(names, weights.T, strict=True)
        }
        return pd.DataFrame(columns | weight_columns)


def _hash_texts(texts: list[str]) -> np.ndarray:
    """Hash texts, so that samples and folds do not depend on the order of the rows."""
    return pd.util.hash_array(np.array([text.encode(errors="ignore") for text in texts], object))
