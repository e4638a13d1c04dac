"""The sentences that report classification results."""

from dataclasses import replace

import numpy as np
import pandas as pd

from qlab._utils.formatting import join_words
from qlab.evidence import sentences
from qlab.evidence._comparison import Comparison
from qlab.evidence.measures import ACCURACY
from qlab.wave import _languages
from qlab.wave._model import FOREIGN, WaveClassifier
from qlab.wave.baselines import UNFITTED, WAVE

# Keeps the summary of an analysis within 50 words.
MAX_CLASS_WORDS = 16


def format_class_counts(results: pd.DataFrame, scores: Comparison | None = None) -> str:
    """Return the number of texts in each class and, if there are ``scores``, the accuracy."""
    counts = results["prediction"].value_counts()
    # Only the largest classes are named, up to MAX_CLASS_WORDS words in total.
    word_counts = np.cumsum([1 + len(str(name).split()) for name in counts.index])
    named_count = int(np.sum(word_counts <= MAX_CLASS_WORDS))
    phrases = [f"{text_count:,} {name}" for name, text_count in counts.head(named_count).items()]
    phrases += (
        [f"{counts[named_count:].sum():,} in other classes"] if len(counts) > named_count else []
    )
    phrases += (
        [f"{unclassified_count:,} without a class"]
        if (unclassified_count := len(results) - counts.sum())
        else []
    )
    text = f"The {len(results):,} text(s) come out as {join_words(phrases)}."
    if scores:
        text += f" On the {len(scores.scores):,} with a label, the accuracy is "
        text += f"{sentences.format_score(scores)}."
    return text


def format_unclassified_notes(results: pd.DataFrame, classifier: WaveClassifier) -> list[str]:
    """Return a notice of why rows have no class, or an empty list if all have one."""
    counts = results["note"].value_counts().drop("", errors="ignore")
    if counts.empty:
        return []
    reasons = join_words(f"{row_count:,} “{note}”" for note, row_count in counts.items())
    text = f"Some rows have no class. Their notes are: {reasons}."
    if FOREIGN in counts:
        name = _languages.load_language(classifier.language).name
        text += f" To score texts that are not {name}, set language to 'any'."
    return [text]


def format_adaptation(classifier: WaveClassifier) -> str:
    """Return the numbers of texts and labels that the classifier was adapted to."""
    adaptation, label_count = classifier.adaptation_, classifier.n_labels_
    if adaptation is None:
        return "The classes were not adapted to these texts: the anchors alone decide."
    text = f"The classes were adapted to {len(adaptation.text_hashes):,} texts"
    held_out_note = "No text is scored by a model that has seen its label."
    return (
        f"{text} and {label_count:,} labels. {held_out_note}"
        if label_count
        else f"{text}, without labels."
    )


def format_adaptation_gain(comparison: Comparison) -> str:
    """Return the gain over the unfitted model; for imbalanced labels, in both accuracy measures."""
    pair = comparison.between(WAVE, UNFITTED)
    measures = dict.fromkeys([pair.measure, ACCURACY])
    return " ".join(sentences.format_gains(replace(pair, measure=measure)) for measure in measures)


def format_interference_gain(comparison: Comparison, classifier: WaveClassifier) -> str:
    """Return the gain from interference, or the reason why there is none."""
    if classifier.build_space().unit == "text":
        return (
            "Each text is one unit, so nothing interferes: the result is due to the vectors and "
            "the classes. Set unit to 'sentence' or 'phrase' to test interference."
        )
    if not classifier.interference:
        return "Interference is switched off."
    return sentences.format_gains(comparison.between(*comparison.controls[-3:]))
