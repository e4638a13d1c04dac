import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from qlab import QlabError
from qlab.qsvd import QuantumSVD, _profiles

COUNTS = np.random.default_rng(0).poisson(2.0, (40, 9)).astype(float)
PROFILES = COUNTS / COUNTS.sum(axis=1, keepdims=True)


@given(
    st.integers(0, 1000),
    st.integers(1, 12),
    st.integers(1, 9),
    st.integers(1, 6),
    st.sampled_from(["real", "complex"]),
    st.sampled_from(["newton", "lbfgs"]),
    st.sampled_from(["svd", "learned"]),
)
def test_fit_satisfies_the_model_invariants(
    seed, row_count, column_count, rank, field, solver, basis
):
    rng = np.random.default_rng(seed)
    data = rng.poisson(0.7, (row_count, column_count))
    data[np.arange(row_count), rng.integers(column_count, size=row_count)] += 1
    rank = min(rank, row_count, column_count)
    model = QuantumSVD(rank, field=field, solver=solver, basis=basis).fit(data)
    fitted = model.inverse_transform(model.coefficients_)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(rank), atol=1e-10)
    np.testing.assert_allclose(np.linalg.norm(model.coefficients_, axis=1), 1)
    np.testing.assert_allclose(
        fitted, np.abs(model.coefficients_ @ model.components_) ** 2, atol=1e-12
    )
    distance = np.linalg.norm(fitted - data / data.sum(axis=1, keepdims=True))
    assert model.error_ == pytest.approx(distance, abs=1e-6)
    assert 0 <= model.lower_bound_ <= model.error_


def test_fit_uses_the_singular_vectors_of_the_amplitudes():
    expected = np.linalg.svd(np.sqrt(PROFILES)).Vh[:3]
    overlap = QuantumSVD(3).fit(COUNTS).components_ @ expected.T
    np.testing.assert_allclose(np.abs(overlap), np.eye(3), atol=1e-9)


def test_fit_is_exact_on_low_rank_amplitudes():
    rng = np.random.default_rng(1)
    amplitudes = rng.random((20, 3)) @ rng.random((3, 8))
    model = QuantumSVD(3).fit(amplitudes**2)
    assert model.error_ < 1e-5
    assert model.certified_.all()


def test_fit_with_learned_basis_recovers_the_generating_subspace():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(np.column_stack([np.ones(12), rng.normal(size=(12, 2))])).Q.T
    coefficients = np.column_stack([np.full(300, 2), rng.normal(size=(300, 4)).view(complex)])
    data = np.abs(coefficients @ basis) ** 2
    learned = QuantumSVD(3, basis="learned").fit(data)
    assert learned.error_ < 0.05 * QuantumSVD(3).fit(data).error_
    assert np.linalg.svdvals(learned.components_ @ basis.T).min() > 0.999


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.coo_matrix, pd.DataFrame, list])
def test_fit_gives_the_same_coefficients_for_every_input_type(convert):
    actual, expected = QuantumSVD(3).fit(convert(COUNTS)), QuantumSVD(3).fit(COUNTS)
    np.testing.assert_allclose(actual.coefficients_, expected.coefficients_, atol=1e-6)


def test_transform_is_independent_of_other_rows_and_block_size(monkeypatch):
    model = QuantumSVD(4).fit(COUNTS)
    np.testing.assert_allclose(model.transform(COUNTS[::-3]), model.coefficients_[::-3], atol=1e-6)
    monkeypatch.setattr(_profiles, "MAX_BLOCK_CELLS", 1000)
    np.testing.assert_allclose(model.transform(COUNTS), model.coefficients_, atol=1e-6)


def test_fit_ignores_row_scale_and_does_not_modify_its_input():
    scaled = COUNTS * np.logspace(-300, 307, len(COUNTS))[:, None]
    original = scaled.copy()
    assert QuantumSVD().fit(scaled).error_ == pytest.approx(QuantumSVD().fit(COUNTS).error_)
    np.testing.assert_array_equal(scaled, original)


def test_fit_selects_the_solver_by_rank():
    digits = load_digits().data[:60]
    assert [QuantumSVD(rank).fit(digits).solver_ for rank in (12, 13)] == ["newton", "lbfgs"]


def test_fit_gives_the_same_error_with_every_solver():
    digits = load_digits().data[:60]
    errors = [
        QuantumSVD(2, solver=solver).fit(digits).error_
        for solver in ("newton", "lbfgs", "nelder-mead")
    ]
    np.testing.assert_allclose(errors, errors[0], rtol=1e-4)


def test_quantum_svd_works_in_a_grid_searched_pipeline():
    digits, labels = load_digits(return_X_y=True)
    pipeline = make_pipeline(
        QuantumSVD(output="parts"), LogisticRegression(alpha=0.01, max_iter=2000)
    )
    search = GridSearchCV(pipeline, {"quantumsvd__n_components": [2, 8]}, cv=2)
    search.fit(digits[:400], labels[:400])
    assert search.best_params_ == {"quantumsvd__n_components": 8}
    assert search.best_score_ > 0.7


def test_parts_output_works_after_cloning_and_pickling():
    model = pickle.loads(pickle.dumps(clone(QuantumSVD(output="parts")).fit(COUNTS)))
    coordinates = model.transform(COUNTS)
    assert list(model.get_feature_names_out()) == ["re_c1", "re_c2", "re_c3", "im_c2", "im_c3"]
    assert np.linalg.norm(model.inverse_transform(coordinates) - PROFILES) == pytest.approx(
        model.error_
    )
    assert model.score(COUNTS) == pytest.approx(-(model.error_**2) / len(COUNTS))


ZERO_ROW_REASON = "Its data has a row of zeros, which has no probability profile and is rejected."
EXPECTED_FAILURES = {
    "check_estimators_dtypes": ZERO_ROW_REASON,
    "check_estimator_sparse_tag": ZERO_ROW_REASON,
    "check_estimator_sparse_array": ZERO_ROW_REASON,
    "check_estimator_sparse_matrix": ZERO_ROW_REASON,
    "check_fit2d_1feature": ZERO_ROW_REASON,
    "check_dtype_object": "A non-numeric cell raises a QlabError, not a TypeError.",
}


@pytest.mark.parametrize("output", ["coefficients", "parts"])
def test_quantum_svd_passes_estimator_checks_except_expected_failures(output):
    model = QuantumSVD(2, output=output)
    results = check_estimator(model, expected_failed_checks=EXPECTED_FAILURES, on_skip=None)
    failed = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "xfail"
    }
    assert failed.keys() == EXPECTED_FAILURES.keys()
    for name, error in failed.items():
        cause = (
            "all values are zero"
            if EXPECTED_FAILURES[name] == ZERO_ROW_REASON
            else "is not a number"
        )
        assert cause in str(error.__cause__ or error)


def test_fit_sets_and_resets_feature_names_in():
    model = QuantumSVD().fit(pd.DataFrame(COUNTS, columns=list("abcdefghi")))
    assert model.feature_names_in_.tolist() == list("abcdefghi")
    assert not hasattr(model.fit(COUNTS), "feature_names_in_")


@pytest.mark.parametrize("seed", range(4))
def test_fit_with_learned_basis_recovers_signed_amplitudes(seed):
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=(30, 3))).Q.T
    data = np.abs(rng.normal(size=(200, 6)).view(complex) @ basis) ** 2
    learned = QuantumSVD(3, basis="learned").fit(data)
    # Each column's sign is arbitrary, so the projectors agree only in magnitude.
    actual = learned.components_.T @ learned.components_
    np.testing.assert_allclose(np.abs(actual), np.abs(basis.T @ basis), atol=1e-3)


def test_transform_matches_columns_by_name():
    frame = pd.DataFrame(COUNTS, columns=list("abcdefghi"))
    model = QuantumSVD().fit(frame)
    np.testing.assert_allclose(model.transform(frame.iloc[:, ::-1]), model.coefficients_)
    with pytest.raises(QlabError, match="'a', 'z'"):
        model.transform(frame.rename(columns={"a": "z"}))
    with pytest.raises(QlabError, match="8 features, but QuantumSVD is expecting 9"):
        model.transform(COUNTS[:, 1:])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1, -2, 3], "row 1, column 1: -2 is negative"),
        ([1, 2, np.nan], "row 1, column '?2'?: the value is missing"),
        ([np.inf, 2, 1], "row 1, column '?0'?: .*inf"),
        ([0, 0, 0], "row 1: all values are zero"),
    ],
)
def test_fit_error_names_the_invalid_cell(convert, row, message):
    with pytest.raises(QlabError, match=message):
        QuantumSVD(2).fit(convert(np.array([[1, 2, 3], row, [3, 1, 1]], float)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, "x"]}, ["p", "q"]), "row 'q', column 'b': 'x' is not"),
        (pd.DataFrame({"a": pd.array([1, None], "Int64")}), "row 1, column 'a': .* missing"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "row 1, column '0': .* missing"),
        ([[1, 2], [3]], "different lengths"),
        ([1, 2, 3], "must have rows and columns"),
        (sparse.coo_array((10**6, 10**6)), "past the limit"),
        (np.ones((0, 3)), "must have rows and columns"),
        (np.full((2, 2), 1 + 1j), "not a number"),
    ],
)
def test_fit_rejects_input_that_is_not_a_numeric_matrix(data, message):
    with pytest.raises(QlabError, match=message):
        QuantumSVD(1).fit(data)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_components": 0}, "from 1 to 9"),
        ({"n_components": 10}, "from 1 to 9 .*40 rows and 9 columns"),
        ({"n_components": 2.5}, "whole number"),
        ({"field": "Complex"}, "Did you mean 'complex'"),
        ({"basis": "pca"}, "'svd', 'learned'"),
        ({"n_starts": 0}, "n_starts"),
    ],
)
def test_fit_rejects_invalid_parameters(parameters, message):
    with pytest.raises(QlabError, match=message):
        QuantumSVD(**parameters).fit(COUNTS)


def test_fit_basis_then_transform_equals_fit_transform():
    full_model, basis_model = (QuantumSVD(2, basis="learned") for _ in range(2))
    assert np.array_equal(
        basis_model.fit_basis(COUNTS).transform(COUNTS), full_model.fit_transform(COUNTS)
    )
