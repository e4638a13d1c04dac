import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score, average_precision_score

from qlab import QlabError, lsa
from qlab.lsa import _ranking, datasets
from qlab.studies.lsa import compute_interpolated_precision


@given(st.integers(0, 1000), st.integers(1, 20))
def test_compute_average_precision_matches_scikit_learn(seed, relevant_count):
    rng = np.random.default_rng(seed)
    scores, relevant = rng.random(20), rng.permutation(20)[:relevant_count]
    expected = average_precision_score(np.isin(range(20), relevant), scores)
    assert _ranking.compute_average_precision(scores, relevant) == pytest.approx(expected)


def test_compute_average_precision_averages_over_tie_orders():
    scores, relevant = np.array([1, 1, 1, 2, -np.inf]), np.array([0, 1, 4])
    is_relevant, finite = np.isin(range(5), relevant), scores.clip(0)
    precisions = [
        average_precision_score(is_relevant, 9 * finite + order) for order in permutations(range(5))
    ]
    assert _ranking.compute_average_precision(scores, relevant) == pytest.approx(
        np.mean(precisions)
    )


def test_compute_interpolated_precision_spaces_tied_documents_evenly():
    np.testing.assert_allclose(compute_interpolated_precision(np.zeros(9), np.array([0])), 1 / 5)


def test_compare_does_not_break_ties_by_document_order():
    assert lsa.compare(lsa.load("nine_titles"), lsa.LSA(2)).score("term matching").value < 0.95


def test_compare_clusters_matches_the_jackknife_of_adjusted_rand_score():
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(3, size=(2, 60))
    close = np.where(rng.random(60) < 0.85, labels, noise)
    clusterings = {"close": [0, 1, *close], "noise": [0, 1, *noise]}
    result = lsa.compare_clusters(["", None, *labels], clusterings)
    leave_one_out = [
        adjusted_rand_score(np.delete(labels, n), np.delete(close, n)) for n in range(60)
    ]
    assert result.score().value == pytest.approx(adjusted_rand_score(labels, close))
    assert result.scores["close"].std(ddof=0) == pytest.approx(59 * np.std(leave_one_out))
    assert result.verdict == "helps"


def test_compare_clusters_needs_two_repeated_classes():
    with pytest.raises(QlabError, match="two classes that occur more than once"):
        lsa.compare_clusters([*"aabc"], {"LSA": np.arange(4)})


def test_compare_clusters_has_a_low_false_positive_rate():
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    noisy_labels = np.where(
        rng.random((60, 2, 90)) < 0.6, labels, rng.integers(3, size=(60, 2, 90))
    )
    verdicts = [lsa.compare_clusters(labels, {"a": a, "b": b}).verdict for a, b in noisy_labels]
    assert verdicts.count("helps") <= 3


def test_lsa_notebook_falls_back_to_the_example_without_data(qlab, tmp_path):
    result = qlab("run", "lsa", cwd=tmp_path, QLAB_DATA=str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert "built-in example" in result.stderr
    verdicts = pd.read_csv(next(tmp_path.rglob("claims.csv")))["verdict"]
    assert list(verdicts) == ["reproduced"] + ["not run"] * 6


def test_lsa_notebook_paper_profile_fails_without_data(qlab, tmp_path):
    result = qlab("run", "lsa", "--profile", "paper", cwd=tmp_path, QLAB_DATA=str(tmp_path))
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


def test_your_documents_notebook_preserves_rows_and_ids(qlab, tmp_path):
    texts = [*datasets.load_example(), "", "<script>sea</script> $5_{ beach"]
    ids = [f"{number:03}" for number in range(42)]
    pd.DataFrame({"ID": ids, "Body": texts}).to_csv(tmp_path / "a.csv", index=False, sep=";")
    result = qlab("run", "8", "-p", "data=a.csv", "-p", "queries=script,zebra", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (run_directory,) = (tmp_path / "reports" / "runs").glob("*/")
    vectors, hits = (
        pd.read_csv(run_directory / "tables" / name, dtype=str)
        for name in ("vectors.csv", "search.csv")
    )
    assert list(vectors["document"]) == ids
    assert set(hits["query"]) == {"script"}
    notices = " ".join(json.loads((run_directory / "run.json").read_text())["notices"])
    assert "'040'" in notices
    assert "'zebra'" in notices
    assert "<script" not in (run_directory / "report.html").read_text()


def test_lsa_notebook_reproduces_deerwester_claims(notebook):
    run = notebook("lsa", collections=["med"])
    assert [claim.verdict for claim in run.claims[:4]] == ["reproduced"] * 4
    assert [claim.verdict for claim in run.claims[5:]] == ["not run"] * 2
    assert set(run.two_topic_index.search("human computer interaction", 5)["document"]) == set(
        range(5)
    )


def test_compare_matches_reference_precisions_on_med():
    result = lsa.compare(lsa.load("med"))
    np.testing.assert_allclose(result.table()[result.metric], [0.649, 0.492, 0.503], atol=0.01)
    assert (result.verdict, result.best) == ("helps", "LSA")


def test_compare_adds_a_transformer_to_the_baselines():
    collection = lsa.load("nine_titles")
    comparison = lsa.compare(
        collection, lsa.LSA(2), baselines={"copy": lsa.LSA(2), "counts": CountVectorizer()}
    )
    assert comparison.baselines == ["term matching", "BM25", "copy", "counts"]
    assert comparison.gain("copy").value == 0
    assert 0.5 < comparison.score("counts").value < comparison.score().value


def test_compare_rejects_scores_of_the_wrong_shape():
    with pytest.raises(QlabError, match="must return scores of shape"):
        lsa.compare(lsa.load("nine_titles"), lambda documents, queries: np.ones(3))
