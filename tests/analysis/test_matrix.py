import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA, FastICA
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import FunctionTransformer

from qlab import QlabError, analyze_matrix
from qlab.qsvd.baselines import BASELINES, LEARNED, PCA_EQUAL


def make_counts(row_count=60):
    rng = np.random.default_rng(0)
    profiles = rng.dirichlet(np.ones(3), row_count) @ rng.dirichlet(np.ones(8), 3)
    names = pd.Index([f"s{index}" for index in range(row_count)], name="sample")
    return pd.DataFrame(rng.multinomial(500, profiles), names, list("abcdefgh"))


def test_analyze_matrix_keeps_labels_and_zero_rows_and_projects_a_second_table(tmp_path):
    counts = make_counts()
    counts.loc["s1"] = 0
    counts.assign(depth=np.arange(60) % 2 + 1).to_csv(tmp_path / "a.csv")
    counts.iloc[:4, ::-1].assign(new=counts.sum(axis=1)).to_csv(tmp_path / "b.csv")
    analysis = analyze_matrix(
        tmp_path / "a.csv", apply_to=tmp_path / "b.csv", labels="depth", ranks=[2], totals=False
    )
    tables = analysis.tables
    assert tables["coordinates"]["depth"].tolist() == ["1", "2"] * 30
    assert tables["coordinates"].loc["s1"].iloc[1:].isna().all()
    pd.testing.assert_frame_equal(
        tables["applied_coefficients"], tables["coefficients"].iloc[:4, :4], atol=1e-5
    )
    pd.testing.assert_frame_equal(
        analysis.apply_to(tmp_path / "b.csv"), tables["applied_coordinates"]
    )
    assert "left out with 50 % of its counts" in " ".join(analysis.notes)
    assert f"on the validation rows: {analysis.comparison.best}, at K = 2." in analysis.findings[1]


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, np.asarray, sparse.csr_array])
def test_analyze_matrix_gives_the_same_result_for_a_file_and_for_data_in_memory(tmp_path, convert):
    counts = make_counts()
    counts.to_csv(tmp_path / "a.csv")
    expected, actual = (
        analyze_matrix(data, ranks=[2]) for data in (tmp_path / "a.csv", convert(counts))
    )
    assert actual.metrics == pytest.approx(expected.metrics)
    np.testing.assert_allclose(
        actual.apply_to(convert(counts[:3])),
        expected.tables["coordinates"].iloc[:3, :-1],
        atol=1e-6,
    )


def test_analyze_matrix_finds_no_help_and_no_map_in_noise():
    analysis = analyze_matrix(np.random.default_rng(0).poisson(5, (200, 20)), ranks=[2])
    assert analysis.summary.startswith("The quantum SVD does not help here.")
    assert not any(" helps here" in finding for finding in analysis.findings)
    assert analysis.findings[-1].startswith("There is no map, since column means")
    assert not hasattr(analysis, "plot_map")


def test_analyze_matrix_names_rows_with_unstable_coordinates():
    counts = make_counts()
    counts.loc["s7"] = [1, 0, 1, 0, 0, 1, 0, 0]
    metadata = pd.DataFrame({"pH": np.arange(60) / 9}, counts.index)[::-1]
    analysis = analyze_matrix(counts.T, transpose=True, metadata=metadata, ranks=[2])
    assert analysis.tables["coordinates"]["pH"].astype(float).is_monotonic_increasing
    assert analysis.tables["coordinates"]["instability"].idxmax() == "s7"
    assert any("unstable" in note and "'s7'" in note for note in analysis.notes)


def test_analyze_matrix_rejects_a_label_column_of_transposed_data():
    with pytest.raises(QlabError, match="Set metadata"):
        analyze_matrix(make_counts(), labels="a", transpose=True)


def test_analyze_matrix_scores_a_candidate_like_the_equivalent_baseline():
    baselines = {"ICA": lambda K: FastICA(2 * K - 2), "fixed": PCA(1), "column means": None}
    analysis = analyze_matrix(make_counts(), ranks=[2, 3], candidate=PCA(), baselines=baselines)
    comparison = analysis.comparison
    assert comparison.candidate == "PCA"
    assert LEARNED in comparison.controls
    assert comparison.baselines == [*list(BASELINES)[1:], "ICA", "fixed"]
    for step in comparison.steps.values():
        np.testing.assert_allclose(step.scores["PCA"], step.scores[PCA_EQUAL])
    assert "PCA" in analysis.summary.partition(".")[0]
    assert any(note.startswith("fixed is the same at every K") for note in analysis.notes)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearRegression(), "with fit, transform, inverse_transform"),
        (PCA, "an instance of"),
        (FunctionTransformer(inverse_func=lambda x: x[:, :1], check_inverse=False), "of shape"),
        (FunctionTransformer(inverse_func=lambda x: x + np.nan, check_inverse=False), "non-finite"),
    ],
)
def test_analyze_matrix_rejects_an_invalid_candidate(model, message):
    with pytest.raises(QlabError, match=message):
        analyze_matrix(make_counts(), ranks=[2], candidate=model)
