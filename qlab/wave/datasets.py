"""Texts to classify: the public reviews, and the built-in example."""

from pathlib import Path

import pandas as pd

from qlab import data
from qlab._utils.errors import check_choice
from qlab.wave._io import convert_stars_to_labels
from qlab.wave._languages import NEGATIVE, NEUTRAL, POSITIVE

__all__ = ["CLOTHING", "EXAMPLE", "EXAMPLE_DESCRIPTION", "PHONES", "RUSSIAN", "TOPICS", "load"]

PHONES, CLOTHING, RUSSIAN = "phone_sentences", "clothing_reviews", "russian_reviews"
EXAMPLE = "example"
EXAMPLE_FILE = Path(__file__).with_name("example_reviews.csv")
EXAMPLE_DESCRIPTION = "60 synthetic, model-written and model-labelled reviews"
TOPICS = {PHONES: "smartphone", CLOTHING: "clothes", RUSSIAN: "телефон", EXAMPLE: "product"}


def load(name: str = PHONES) -> pd.DataFrame:
    """Load a set of labelled reviews.

    Three stars are negative in English, as among Amazon's "critical" reviews that the paper used,
    and neutral in Russian, as in its Table 1. Clothing ratings without a text are dropped.

    Parameters
    ----------
    name : str, default="phone_sentences"
        "phone_sentences", "clothing_reviews", "russian_reviews", or the synthetic "example".

    Returns
    -------
    DataFrame
        The columns ``text``, ``label``, ``stars`` (except for the phone sentences) and
        ``held_out``, which marks every second review. Those were not used to choose the defaults.
    """
    check_choice("data set", name, TOPICS)
    (path,) = [EXAMPLE_FILE] if name == EXAMPLE else data.fetch(name).values()
    if name == PHONES:
        rows = [line.rsplit("\t", 1) for line in path.read_text().splitlines()]
        reviews = pd.DataFrame(rows, columns=["text", "label"])
        reviews["label"] = reviews["label"].map({"0": NEGATIVE, "1": POSITIVE})
    else:
        column_names = {"Review Text": "text", "Rating": "stars", "rating": "stars"}
        reviews = pd.read_csv(path).rename(columns=column_names)[["text", "stars"]]
        reviews = reviews.dropna(ignore_index=True)
        three_stars = NEUTRAL if name == RUSSIAN else NEGATIVE
        reviews.insert(
            1, "label", convert_stars_to_labels(reviews["stars"].to_numpy(), three_stars)
        )
    return reviews.assign(held_out=reviews.index % 2 == 1)
