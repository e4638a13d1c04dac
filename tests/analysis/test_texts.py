import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from qlab import QlabError, analyze_texts, wave

REVIEWS = wave.load("example")[["text", "label"]]


def test_analyze_texts_adds_the_neutral_class_for_three_neutral_stars():
    assert "neutral" in analyze_texts(three_stars="neutral", vectors="static").model.classes_


def test_analyze_texts_names_a_column_without_text():
    with pytest.raises(QlabError, match="column 'stars' holds no text"):
        analyze_texts(pd.DataFrame({"stars": [1, 5]}), vectors="static")


def test_analyze_texts_applies_the_classifier_to_texts_without_the_label_column():
    analysis = analyze_texts(REVIEWS, label_column="label", vectors="static")
    actual = analysis.apply_to(["Excellent, I love it.", "Awful, broken and useless."])
    assert actual["prediction"].tolist() == ["positive", "negative"]


def test_analyze_texts_never_scores_a_candidate_on_its_training_texts():
    memorizer = make_pipeline(CountVectorizer(), KNeighborsClassifier(1))
    shuffled = REVIEWS.assign(label=REVIEWS["label"].sample(frac=1, random_state=0).to_numpy())
    analysis = analyze_texts(
        shuffled, vectors="static", candidate=memorizer, baselines={"prior": DummyClassifier()}
    )
    assert analysis.comparison.candidate == "KNeighborsClassifier"
    assert {"prior", "VADER"} <= set(analysis.comparison.baselines)
    assert analysis.metrics["accuracy"] == pytest.approx(100 * analysis.comparison.score().value)
    assert analysis.metrics["accuracy"] < 70
    assert analysis.apply_to(shuffled)["prediction"].tolist() == shuffled["label"].tolist()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(), "must accept raw texts"),
        (lambda texts, labels: ["positive"], "must return 60 classes"),
        (lambda texts, labels: ["good"] * len(texts), "predicted 'good'"),
    ],
)
def test_analyze_texts_rejects_an_invalid_baseline(model, message):
    with pytest.raises(QlabError, match=message):
        analyze_texts(REVIEWS, vectors="static", baselines={"mine": model})
