"""The texts that best illustrate a wave classifier: the clearest, and those to label next."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from qlab.evidence._comparison import NO_CLASS
from qlab.evidence._outputs import FigureOutput, Output, Sentence, TableOutput
from qlab.wave import WaveClassifier, plots
from qlab.wave._model import Explanation

EXAMPLE_COUNT, SUGGESTION_COUNT = 6, 50
# Explanations and their text box use only the start of a long text.
MAX_EXPLAINED_CHARACTERS, MAX_EDITABLE_CHARACTERS = 3000, 600
UNITS = ["phrase", "sentence", "collocation", "trigram", "word", "text"]
_COLUMNS = ["id", "text", "prediction", "margin"]


def rank_by_margin(classifier: WaveClassifier, results: pd.DataFrame) -> pd.DataFrame:
    """Return the distinct classified texts by ascending margin, with their ``best`` class."""
    ranked_texts = results.dropna(subset="margin").drop_duplicates("text").sort_values("margin")
    weights = ranked_texts[[f"weight_{name}" for name in classifier.classes_]]
    return ranked_texts.assign(best=classifier.classes_[weights.to_numpy().argmax(axis=1)])


def describe_examples(classifier: WaveClassifier, ranked_texts: pd.DataFrame) -> Iterator[Output]:
    """Yield the tables of the clearest and the least clear texts, and the figure of the waves."""
    for name, rows, caption in (
        ("clearest", _interleave_classes(ranked_texts[::-1]), "The largest margins of each class."),
        ("least_clear", ranked_texts, "The smallest margins."),
    ):
        rows = rows.head(EXAMPLE_COUNT).reset_index(drop=True)
        table = rows[_COLUMNS].fillna({"prediction": NO_CLASS})
        table[["for", "against"]] = [
            _find_decisive_phrases(classifier, *row) for row in rows[["text", "best"]].to_numpy()
        ]
        yield TableOutput(name, table, caption)
    text = " ".join(ranked_texts["text"].iloc[0][:MAX_EDITABLE_CHARACTERS].split())
    plot = partial(_plot_waves, classifier, text=text, unit=UNITS[0])
    yield FigureOutput("waves", plot, controls={"text": text, "unit": UNITS})


def suggest_texts_to_label(ranked_texts: pd.DataFrame, is_labeled: np.ndarray) -> Output:
    """Return the table of the least clear unlabelled texts of each class."""
    rows = _interleave_classes(ranked_texts[~is_labeled[ranked_texts.index]]).head(SUGGESTION_COUNT)
    if rows.empty:
        return Sentence("Every text that can be classified has a label.")
    caption = "Put their classes in a column headed label of your file, and run again."
    return TableOutput("to_label", rows[_COLUMNS].reset_index(drop=True), caption, 10)


def _interleave_classes(rows: pd.DataFrame) -> pd.DataFrame:
    """Order the first row of each class first, then the second of each, and so on."""
    return rows.iloc[np.argsort(rows.groupby("best").cumcount(), kind="stable")]


def _explain(classifier: WaveClassifier, text: str, unit: str) -> Explanation:
    return clone(classifier).set_params(unit=unit).explain(text[:MAX_EXPLAINED_CHARACTERS])


def _plot_waves(classifier: WaveClassifier, *, text: str, unit: str) -> Any:
    return plots.plot_phasors(_explain(classifier, text, unit))


def _find_decisive_phrases(
    classifier: WaveClassifier, text: str, best_class: str
) -> tuple[str, str]:
    """Return the phrases that most favour and most oppose a text's best class."""
    amplitudes = _explain(classifier, text, "phrase").units.pivot_table(
        "amplitude", "unit", "class"
    )
    if amplitudes.empty:
        return "", ""
    margins = amplitudes[best_class] - amplitudes.drop(columns=best_class).max(axis=1)
    return (
        margins.idxmax() if margins.max() > 0 else "",
        margins.idxmin() if margins.min() < 0 else "",
    )
