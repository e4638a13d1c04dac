import pandas as pd
import pytest

from qlab import QlabError, wave

NEGATIVE, NEUTRAL, POSITIVE = "negative", "neutral", "positive"


def read_columns(classes=None, options=None, **columns):
    row_count = len(next(iter(columns.values())))
    return wave.read_texts(
        pd.DataFrame({"Text": ["a"] * row_count} | columns), classes, **options or {}
    )


@pytest.mark.parametrize(
    ("three_stars", "expected"), [(NEGATIVE, NEGATIVE), (NEUTRAL, NEUTRAL), ("unlabelled", "")]
)
def test_read_texts_applies_three_stars(three_stars, expected):
    source = read_columns(Rating=["1", "3", "4,5", "", "5"], options={"three_stars": three_stars})
    assert source.labels.tolist() == [NEGATIVE, expected, POSITIVE, "", POSITIVE]
    assert f"three {three_stars}" in source.notes[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([0, 1, None], [NEGATIVE, POSITIVE, ""]),
        ([-1, 0, 1], [NEGATIVE, NEUTRAL, POSITIVE]),
        (["POS", "Neg", "NA"], [POSITIVE, NEGATIVE, ""]),
    ],
)
def test_read_texts_accepts_label_aliases(cells, expected):
    assert read_columns(Sentiment=cells).labels.tolist() == expected


def test_read_texts_ignores_a_detected_column_that_does_not_match():
    source = read_columns(category=["shoes", "hats"], rating=[9, 2], stars=[5, 1])
    assert source.labels.tolist() == [POSITIVE, NEGATIVE]
    assert "category" not in source.account.columns["stars"]
    assert read_columns(["hats", "shoes"], category=["Shoes", "hats"]).labels.tolist() == [
        "shoes",
        "hats",
    ]


def test_read_texts_rejects_an_explicit_column_that_does_not_match():
    with pytest.raises(QlabError, match="9 is not on a scale"):
        read_columns(rating=[9, 2], options={"stars_column": "rating"})
    with pytest.raises(QlabError, match="'4' is none of the classes"):
        read_columns(label=[4, 1], options={"label_column": "label"})
    with pytest.raises(QlabError, match="Unknown column 'verdict'"):
        read_columns(label=[0, 1], options={"label_column": "verdict"})


def test_join_results_renames_conflicting_input_columns():
    table = read_columns(prediction=["mine"], input_prediction=["too"]).join_results(
        pd.DataFrame({"prediction": [POSITIVE]})
    )
    assert table.iloc[0, 1:].to_dict() == {
        "input_input_prediction": "mine",
        "input_prediction": "too",
        "prediction": POSITIVE,
    }
