"""Classification of a user's texts by the wave model, beside classical baselines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, Unpack

import numpy as np
import pandas as pd
from sklearn.base import clone
lazy from scipy.stats import mannwhitneyu

from qlab import wave
from qlab._utils.errors import QlabError, format_items
from qlab._utils.estimators import (
    Baselines,
    get_candidate_name,
    is_estimator,
    set_random_state,
)
from qlab._utils.files import PathLike
from qlab.analysis import _text_examples
from qlab.analysis._inputs import (
    as_text_source,
    make_apply_options,
    make_example_notice,
    select_present_columns,
)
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
from qlab.wave import _anchors, _findings, _languages, datasets, plots
from qlab.wave._comparison import predict_held_out
from qlab.wave._io import Texts
from qlab.wave._model import EMPTY, FOREIGN
from qlab.wave.baselines import FOLD_COUNT, UNFITTED, WAVE

# The language is checked on about this many texts, and this many characters of each.
LANGUAGE_SAMPLE_SIZE, LANGUAGE_SAMPLE_CHARACTERS = 300, 3000
# The labelled and the unlabelled texts are compared if there are this many of each, at this level.
MIN_TEXTS_FOR_SAMPLING_TEST, SAMPLING_TEST_LEVEL = 10, 0.01
MAX_PLOTTED_CLASSES = 20


@record_call("10_your_texts")
def analyze_texts(
    data: Source | Sequence[str] | None = None,
    *,
    apply_to: Source | None = None,
    adapt: bool = True,
    text_column: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    stars_column: str | None = None,
    label_names: str | Mapping[object, str] | None = None,
    three_stars: str | None = None,
    classes: str | Sequence[str] | Mapping[str, Any] | None = None,
    neutral: bool = False,
    topic: str | None = None,
    language: str | None = None,
    vectors: str = "contextual",
    vector_file: PathLike | None = None,
    model: str | None = None,
    model_folder: PathLike | None = None,
    unit: str | None = None,
    unit_separator: str | None = None,
    const: float = 1.0,
    decay: float = 1.0,
    interference: bool = True,
    min_margin: float = 0.0,
    apply_sheet: str | None = None,
    apply_header: bool | None = None,
    candidate: Any = None,
    baselines: Baselines = None,
    seed: int = 0,
    **read_options: Unpack[ReadOptions],
) -> Analysis:
    """Classify texts with the wave model, and compare it with baselines on any labels.

    Parameters
    ----------
    data : path, DataFrame or sequence of str, optional
        A table, JSON Lines, a file of lines or a directory of files. By default an example.
    apply_to : path or DataFrame, optional
        More texts, which are classified with what was learned from ``data``.
    adapt : bool, default=True
        Whether the classifier learns from the texts and their labels.
    text_column, id_column, label_column, stars_column : str, optional
        The columns of texts, ids, known classes and ratings from 1 to 5. By default detected.
    label_names : str or mapping, optional
        The classes of other label values, such as "1=negative,2=positive".
    three_stars : {"negative", "neutral", "unlabelled"}, optional
        The class of three stars. By default "neutral" if there is that class, else "negative".
    classes : str, sequence or mapping, optional
        The classes' names, or their anchors by name. By default negative and positive.
    neutral, topic, vectors, model, unit, const, decay, interference, min_margin
        See `wave.WaveClassifier`.
    language : {"en", "ru", "any"}, optional
        By default English or Russian, by the script.
    vector_file : path, optional
        A word2vec or GloVe file, which replaces ``vectors``.
    model_folder : path, optional
        A model's directory, which replaces ``model``.
    unit_separator : str, optional
        Splits texts that are already cut into units, and replaces ``unit``.
    apply_sheet : str, optional
        The ``sheet`` of ``apply_to``.
    apply_header : bool, optional
        The ``header`` of ``apply_to``; by default that of ``data``.
    candidate : classifier, optional
        A scikit-learn classifier of raw texts. It replaces the wave model as the method under
        test and as the source of the predictions, and needs labels.
    baselines : mapping, optional
        Further classifiers by name; see `wave.compare`. None removes a built-in one.
    seed : int, default=0
        The seed of the baselines' sample and folds.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Analysis
        Its ``model`` is the fitted classifier, and ``apply_to`` returns the new rows with their
        predictions. Without labels, ``comparison`` is None.

    Examples
    --------
    >>> import qlab
    >>> analysis = qlab.analyze_texts(["Works like a charm.", "Broke in a week."])
    >>> analysis.tables["predictions"]["prediction"].tolist()
    ['positive', 'negative']
    """
    if isinstance(classes, str):
        classes = [name.strip() for name in classes.split(",")]
    # The classes are validated before any label is matched with them.
    _anchors.parse_classes(classes, neutral=False)
    three_stars = three_stars or ("neutral" if neutral else "negative")
    read_source = partial(
        wave.read_texts, classes=classes, label_names=label_names, three_stars=three_stars
    )
    columns: dict[str, Any] = {
        "text_column": text_column,
        "id_column": id_column,
        "label_column": label_column,
        "stars_column": stars_column,
    }
    source = read_source(
        datasets.EXAMPLE_FILE if data is None else as_text_source(data), **columns, **read_options
    )
    description = f"a built-in example of {datasets.EXAMPLE_DESCRIPTION}"
    inputs = [*([make_example_notice(description)] if data is None else []), *make_notices(source)]
    apply_options = make_apply_options(read_options, apply_sheet, apply_header)
    read_new_source = partial(
        _read_new_texts,
        read_source,
        apply_options,
        columns | {"exclude": read_options.get("exclude")},
    )
    new_source = None if apply_to is None else read_new_source(apply_to)
    is_labeled = source.labels != ""
    if (candidate is not None or baselines) and not is_labeled.any():
        raise QlabError("candidate and baselines need labelled texts. Set label_column.")

    classifier = wave.WaveClassifier(
        classes,
        topic,
        vector_file or vectors,
        model=model_folder or model,
        language=language or _languages.guess_language(source.texts),
        unit=methodcaller("split", unit_separator) if unit_separator else unit,
        neutral=neutral or (classes is None and _languages.NEUTRAL in set(source.labels)),
        const=const,
        decay=decay,
        interference=interference,
        min_margin=min_margin,
    )
    if adapt:
        classifier.fit(source.texts, source.labels)
    fitted_model, results = classifier, _classify_texts(classifier, source)
    wave_results = _add_texts(source, results)
    if candidate is not None:
        fitted_model, results = _fit_candidate(candidate, source, set(classifier.classes_), seed)
    scores, comparison = _score_predictions(source, results), None
    if scores:
        comparison = wave.compare(
            classifier, source.texts, source.labels, seed, candidate=candidate, baselines=baselines
        )

    predictions: list[Output] = [*_describe_predictions("predictions", source, results, classifier)]
    predictions.append(
        Sentence(
            _findings.format_adaptation(classifier), "finding" if candidate is None else "text"
        )
    )
    predictions.append(
        Metrics({"texts": len(results), "classified": results["prediction"].notna().sum()})
    )
    if new_source is not None:
        new_results, prefix = _classify_texts(fitted_model, new_source), "In the second file: "
        inputs += make_notices(new_source)
        predictions.append(
            Sentence(
                prefix
                + _findings.format_class_counts(
                    new_results, _score_predictions(new_source, new_results)
                ),
                "finding",
            )
        )
        predictions += _describe_predictions("applied", new_source, new_results, classifier, prefix)
    ranked = _text_examples.rank_by_margin(classifier, wave_results)
    settings = _format_settings(classifier)
    sections: dict[str, Sequence[Output]] = {
        "data": inputs,
        "classifier": [Sentence(settings)],
        "predictions": predictions,
        "shares": [*_describe_proportions(classifier, source, wave_results)],
        "examples": [*_text_examples.describe_examples(classifier, ranked)],
        "comparison": [*_describe_comparison(comparison, scores, classifier, results[is_labeled])]
        if comparison and scores
        else [],
        "to_label": [_text_examples.suggest_texts_to_label(ranked, is_labeled)],
    }
    methods_text = _write_methods(classifier, source, settings, comparison)
    predict_new = partial(_predict_new_texts, fitted_model, read_new_source)
    return Analysis(
        _findings.format_class_counts(results, scores),
        methods_text,
        sections,
        comparison,
        fitted_model,
        predict_new,
    )


def _read_new_texts(
    read_source: Callable[..., Texts], options: ReadOptions, columns: dict[str, Any], source: Any
) -> Texts:
    source = as_text_source(source)
    return read_source(source, **select_present_columns(source, options, columns, as_lines=True))


def _predict_new_texts(
    model: Any, read_source: Callable[[Any], Texts], source: Any
) -> pd.DataFrame:
    texts = read_source(source)
    return _make_export_table(texts, _classify_texts(model, texts))


def _classify_texts(model: Any, source: Texts) -> pd.DataFrame:
    """Return each text's prediction and note. The wave model cross-validates its labelled texts.

    A source that mostly fails the language check is rejected: the other texts are unreliable too.
    """
    if not isinstance(model, wave.WaveClassifier):
        return pd.DataFrame(
            {"prediction": model.predict(np.array(source.texts, object)), "note": ""}
        )
    sample = source.texts[:: max(len(source.texts) // LANGUAGE_SAMPLE_SIZE, 1)]
    notes = model.classify([text[:LANGUAGE_SAMPLE_CHARACTERS] for text in sample])["note"]
    if np.sum(notes == FOREIGN) > np.sum(notes != EMPTY) / 2:
        raise QlabError(
            f"Most of the texts do not seem to be {_languages.load_language(model.language).name}. "
            "For another language set language to 'any', which uses a multilingual model. If the "
            "wrong column was read, set text_column."
        )
    results = model.classify(source.texts, held_out=True)
    if results["margin"].isna().all():
        raise QlabError(
            f"The column {source.account.columns['text'][0]!r} holds no text that can be "
            f"classified. Set text_column to one of {format_items(source.table.columns)}."
        )
    return results


def _fit_candidate(
    candidate: Any, source: Texts, classes: set[str], seed: int
) -> tuple[Any, pd.DataFrame]:
    """Return a user's fitted classifier and its predictions, held out for the labelled texts."""
    name, is_labeled = get_candidate_name(candidate, ()), source.labels != ""
    is_estimator(name, candidate, "predict", allow_function=False)
    texts, labels = np.array(source.texts, object)[is_labeled], source.labels[is_labeled]
    held_out = predict_held_out(name, candidate, classes, seed, texts.tolist(), labels)
    model = set_random_state(clone(candidate), seed).fit(texts, labels)
    results = _classify_texts(model, source)
    results.loc[is_labeled, "prediction"] = held_out
    return model, results


def _score_predictions(source: Texts, results: pd.DataFrame) -> Comparison | None:
    """Score the predictions of all labelled texts, if there are any."""
    is_labeled = source.labels != ""
    predictions = {WAVE: results["prediction"][is_labeled]}
    return (
        Comparison.from_predictions(source.labels[is_labeled], predictions)
        if is_labeled.any()
        else None
    )


def _add_texts(source: Texts, results: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"id": source.ids, "text": source.texts}).join(results)


def _make_export_table(source: Texts, results: pd.DataFrame) -> pd.DataFrame:
    return source.join_results(
        results.assign(known_class=source.labels) if any(source.labels) else results
    )


def _format_settings(classifier: wave.WaveClassifier) -> str:
    space = classifier.build_space()
    return (
        f"The vectors are the {'contextual' if space.vectors.is_contextual else 'static'} ones of"
        f" {space.vectors.name}, the unit is"
        f" {'your own' if callable(space.unit) else f'the {space.unit}'},"
        f" and language = {classifier.language}."
    )


def _describe_predictions(
    name: str,
    source: Texts,
    results: pd.DataFrame,
    classifier: wave.WaveClassifier,
    prefix: str = "",
) -> Iterator[Output]:
    for note in _findings.format_unclassified_notes(results, classifier):
        yield Sentence(prefix + note, "notice")
    yield TableOutput(
        name, _make_export_table(source, results), row_count=5, preview=_add_texts(source, results)
    )


def _describe_proportions(
    classifier: wave.WaveClassifier, source: Texts, results: pd.DataFrame
) -> Iterator[Output]:
    proportions = classifier.shares(source.texts).sort_values(
        "share", ascending=False, ignore_index=True
    )
    caption = (
        "Counts of predictions. The ranges are rough: only random labels give a 95 % interval."
    )
    if classifier.n_labels_:
        caption = f"Corrected by {classifier.n_labels_:,} labels, with 95 % intervals."
    yield FigureOutput(
        "shares", partial(plots.plot_shares, proportions.head(MAX_PLOTTED_CLASSES)), caption, True
    )
    yield TableOutput("shares", proportions, "As fractions of the texts that could be read.")
    is_labeled = source.labels != ""
    if min(is_labeled.sum(), results["margin"][~is_labeled].count()) >= MIN_TEXTS_FOR_SAMPLING_TEST:
        margins = clone(classifier).classify(source.texts)["margin"]
        if (
            mannwhitneyu(margins[is_labeled].dropna(), margins[~is_labeled].dropna()).pvalue
            < SAMPLING_TEST_LEVEL
        ):
            yield Sentence(
                "The labelled texts differ from the others in how clear they are, so they seem to"
                " be no random sample. The accuracy and the shares may not hold for the whole"
                " file.",
                "notice",
            )


def _describe_comparison(
    comparison: Comparison,
    scores: Comparison,
    classifier: wave.WaveClassifier,
    labeled_results: pd.DataFrame,
) -> Iterator[Output]:
    is_wave = comparison.candidate == WAVE
    yield Sentence(sentences.format_gains(comparison), "finding")
    if UNFITTED in comparison.methods:
        yield Sentence(_findings.format_adaptation_gain(comparison), "finding")
    yield Sentence(_findings.format_interference_gain(comparison, classifier), "finding")
    yield Metrics({"accuracy": 100 * scores.score().value}, "higher")
    yield FigureOutput("methods", partial(intervals, comparison), alias="comparison")
    subject = "the wave model" if is_wave else comparison.candidate
    yield TableOutput("methods", comparison.table(), f"The gain is that of {subject}.")
    yield FigureOutput("confusion", partial(plot_confusion, scores.confusion()))
    yield TableOutput("confusion", scores.confusion(), row_count=0)
    yield TableOutput("metrics", scores.by_class(), "For all labelled texts.")
    if is_wave:
        margins = labeled_results["margin"].where(labeled_results["note"] == "")
        is_correct = scores.scores[WAVE].to_numpy()
        deciles = margins.quantile(np.arange(10) / 10, interpolation="lower").dropna().unique()
        rows = [
            (
                threshold,
                100 * (margins >= threshold).mean(),
                100 * is_correct[margins >= threshold].mean(),
            )
            for threshold in deciles
        ]
        caption = "The per cent of texts that a min_margin keeps, and the accuracy on those."
        yield TableOutput(
            "abstention", pd.DataFrame(rows, columns=["min_margin", "kept", "accuracy"]), caption
        )


def _write_methods(
    classifier: wave.WaveClassifier, source: Texts, settings: str, comparison: Comparison | None
) -> str:
    text = (
        f"The {len(source.texts):,} texts of {source.account.name} were assigned to"
        f" {len(classifier.classes_)} classes by the wave model of Gruzdeva et al. (2025,"
        f" doi:10.3390/e27070767), with const = {classifier.const:g} and decay ="
        f" {classifier.decay:g}. {settings} {_findings.format_adaptation(classifier)}"
    )
    if classifier.n_labels_:
        text += (
            " Class proportions were estimated by prediction-powered inference (Angelopoulos et al."
            " 2023)."
        )
    if comparison:
        text += (
            f" The method under test, {comparison.candidate}, was compared in {comparison.metric}"
            f" on {len(comparison.scores):,} {comparison.cases}, with paired 95 % intervals and"
            f" {FOLD_COUNT}-fold cross-validation of every trained model. The baselines were:"
            f" {'; '.join(comparison.baselines) or 'none'}."
        )
    return text
