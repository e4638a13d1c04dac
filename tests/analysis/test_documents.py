import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import FunctionTransformer

from qlab import QlabError, analyze_documents, lsa, wave

TEXTS = lsa.datasets.load_example()
CORPUS = pd.DataFrame({"text": TEXTS, "theme": np.repeat([*"abcd"], 10)})


@pytest.mark.parametrize(
    ("vectors", "methods"), [("lsa", ["LSA"]), ("encoder", ["the encoder", "LSA"])]
)
def test_analyze_documents_scores_clusters_and_assigns_new_documents(monkeypatch, vectors, methods):
    embeddings = dict(zip(TEXTS, np.repeat(np.eye(4), 10, axis=0), strict=True)) | {"": np.zeros(4)}
    monkeypatch.setattr(
        wave, "embed", lambda texts, **_: np.array([embeddings[text] for text in texts])
    )
    new_documents = pd.DataFrame({"id": [*"xy"], "text": [TEXTS[25], ""]})
    analysis = analyze_documents(
        CORPUS, vectors=vectors, label_column="theme", apply_to=new_documents
    )
    assert analysis.comparison.methods == methods
    assert analysis.metrics["adjusted_rand_index"] == pytest.approx(1)
    expected = {"x": analysis.tables["vectors"]["cluster"].iloc[25], "y": -1}
    assert analysis.tables["applied"]["cluster"].to_dict() == expected
    assert analysis.apply_to(new_documents)["cluster"].to_dict() == expected
    assert ("cannot tell whether the encoder helps" in analysis.findings[1]) == (len(methods) > 1)


def test_analyze_documents_compares_a_candidate_with_lsa_and_a_baseline():
    noise = FunctionTransformer(lambda texts: np.random.default_rng(0).normal(size=(len(texts), 5)))
    analysis = analyze_documents(
        CORPUS,
        label_column="theme",
        candidate=noise,
        baselines={"tf-idf": TfidfVectorizer(stop_words="english")},
    )
    comparison = analysis.comparison
    assert comparison.methods == ["FunctionTransformer", "LSA", "tf-idf"]
    assert comparison.verdict == "does not help"
    assert comparison.score().value < 0.2 < 0.8 < comparison.score("tf-idf").value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baselines": {"tf-idf": TfidfVectorizer()}}, "Set label_column"),
        ({"candidate": FunctionTransformer(lambda texts: np.ones((3, 2)))}, "each of 40 texts"),
        ({"candidate": FunctionTransformer()}, "finite numbers"),
    ],
)
def test_analyze_documents_rejects_invalid_models(arguments, message):
    with pytest.raises(QlabError, match=message):
        analyze_documents(TEXTS, **arguments)
