import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA, FastICA
from sklearn.preprocessing import FunctionTransformer

from qlab import QlabError, qsvd
from qlab.qsvd import _comparison, _holdout
from qlab.qsvd.baselines import BASELINES, LEARNED, MEANS, PCA_EQUAL, REAL

NOISE_GENERATORS = {
    "Poisson": lambda rng, shape: rng.poisson(5, shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "overdispersed": lambda rng, shape: rng.negative_binomial(1, 0.02, shape),
}


def normalize_rows(values):
    return values / values.sum(axis=1, keepdims=True)


def draw_born_profiles(rng, row_count=400):
    return normalize_rows(
        np.abs(rng.normal(size=(row_count, 6)).view(complex) @ rng.normal(size=(3, 30))) ** 2
    )


def draw_mixture_counts(rng, row_count=200, component_count=3):
    return rng.multinomial(
        2000,
        rng.dirichlet([1] * component_count, row_count) @ rng.dirichlet([1] * 12, component_count),
    )


def list_verdicts(result):
    ablations = result.between(REAL, *result.baselines), result.between(LEARNED, REAL, MEANS)
    return [comparison.verdict for comparison in (result, *ablations)]


@pytest.mark.parametrize("noise_name", NOISE_GENERATORS)
@pytest.mark.parametrize("shape", [(200, 20), (60, 8)])
def test_compare_finds_no_help_on_noise(noise_name, shape):
    result = qsvd.compare(
        NOISE_GENERATORS[noise_name](np.random.default_rng(0), shape), [2, 3], jobs=1
    )
    assert "helps" not in list_verdicts(result)
    assert result.best == MEANS or shape[0] < 100


@pytest.mark.parametrize("unseen", ["counts", "cells"])
def test_compare_selects_the_generating_method_and_rank(unseen):
    rng = np.random.default_rng(0)
    data = (
        rng.multinomial(2000, draw_born_profiles(rng))
        if unseen == "counts"
        else draw_born_profiles(rng)
    )
    result = qsvd.compare(data, [2, 3, 4], jobs=1)
    assert (result.verdict, result.best, result.model.K) == ("helps", LEARNED, 3)
    assert result.between(LEARNED, REAL, MEANS).verdict == "helps"
    assert unseen in result.cases


def test_compare_recommends_a_baseline_for_linear_mixtures():
    result = qsvd.compare(draw_mixture_counts(np.random.default_rng(0)), [2, 4], jobs=1)
    assert "helps" not in list_verdicts(result)
    assert (result.model.K, result.best in BASELINES) == (2, True)


def test_compare_selects_the_method_independently_of_test_rows():
    rng = np.random.default_rng(0)
    data = draw_mixture_counts(rng, 400)
    expected = qsvd.compare(data, [2, 3], seed=5, jobs=1)
    data[np.random.default_rng(5).permutation(400)[300:]] = data.mean(axis=0).round()
    actual = qsvd.compare(data, [2, 3], seed=5, jobs=1)
    assert actual.scores.sum().idxmin() == MEANS != actual.best
    assert (actual.best, actual.model.K) == (expected.best, expected.model.K)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_compare_pca_score_matches_scikit_learn_on_held_out_counts(convert):
    data = draw_mixture_counts(np.random.default_rng(0), 40)
    train, held_out = np.split(data[np.random.default_rng(5).permutation(40)], [20])
    visible_counts = np.random.default_rng(5).binomial(held_out, 0.5)
    pca = PCA(2).fit(normalize_rows(train))
    fitted = pca.inverse_transform(pca.transform(normalize_rows(visible_counts)))[10:].clip(0)
    targets = normalize_rows(held_out - visible_counts)[10:]
    options = {"seed": 5, "unseen": "counts", "jobs": 1}
    frobenius_result = qsvd.compare(convert(data), [2], **options)
    assert frobenius_result.score(PCA_EQUAL).value == pytest.approx(
        np.linalg.norm(fitted - targets)
    )
    hellinger_result = qsvd.compare(convert(data), [2], metric="hellinger", **options)
    expected = pytest.approx(np.linalg.norm(normalize_rows(fitted) ** 0.5 - targets**0.5))
    assert hellinger_result.score(PCA_EQUAL).value == expected
    assert (
        frobenius_result.table().set_index("method").at[PCA_EQUAL, hellinger_result.metric]
        == expected
    )


def test_compute_held_out_errors_does_not_leak_hidden_cells():
    def record_inputs(row):
        inputs = []
        spy = FunctionTransformer(lambda rows: inputs.append(rows) or rows)
        is_hidden = _holdout.draw_split(row[None], "cells", 0)
        _holdout.compute_held_out_errors(spy, np.full(10, 0.1), row[None], "cells", is_hidden)
        return np.array(inputs)

    row = np.linspace(1, 2, 10)
    is_ignored = [
        np.allclose(record_inputs(row), record_inputs(row + 5 * unit_vector))
        for unit_vector in np.eye(10)
    ]
    assert sum(is_ignored) == 2


def test_compare_scores_an_identity_transform_like_the_column_means():
    data = np.random.default_rng(0).random((40, 6))
    custom_baselines = {
        "copy": lambda K: FunctionTransformer(),
        "ICA": lambda K: FastICA(2 * K - 2),
    }
    result = qsvd.compare(data, [2], baselines=BASELINES | custom_baselines, jobs=1)
    assert result.baselines[-2:] == ["copy", "ICA"]
    assert result.score("copy").value == pytest.approx(result.score(MEANS).value)


def test_compare_is_invariant_to_the_scale_of_the_data():
    data = np.random.default_rng(0).random((24, 5))
    actual, expected = (
        qsvd.compare(matrix, [2], jobs=1).score(MEANS) for matrix in (1e-30 * data, data)
    )
    assert actual.value == pytest.approx(expected.value)


@pytest.mark.parametrize(("row_count", "rank"), [(6, 2), (40, 2), (40, 1)])
def test_compare_finds_no_help_on_exactly_low_rank_data(row_count, rank):
    rng = np.random.default_rng(0)
    result = qsvd.compare(rng.random((row_count, rank)) @ rng.random((rank, 7)), [2], jobs=1)
    assert (result.verdict != "helps", result.best in BASELINES) == (True, True)


def test_compare_gives_no_interval_or_verdict_for_few_rows():
    result = qsvd.compare(np.random.default_rng(0).random((8, 6)), [2], jobs=1)
    assert result.table()["gain_low"].isna().all()
    assert (result.verdict, result.best) == ("cannot tell", PCA_EQUAL)


def test_choose_ranks_respects_the_matrix_shape():
    assert _comparison.choose_ranks((100, 5), None, []) == (3, [2, 3, 4])
    assert _comparison.choose_ranks((3, 3), None, []) == (2, [2])
    assert _comparison.choose_ranks((100, 50), 5, [2]) == (5, [2, 5])
    with pytest.raises(QlabError, match="from 2 to 5"):
        _comparison.choose_ranks((100, 5), 6, [])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((5, 1)), {}, "at least 2 rows and 2 columns"),
        (np.full((30, 4), 0.5), {"unseen": "counts"}, "Set unseen to cells"),
        (np.ones((30, 4)), {"metric": "Hellinger"}, "Did you mean 'hellinger'"),
    ],
)
def test_compare_rejects_invalid_data_and_options(data, options, message):
    with pytest.raises(QlabError, match=message):
        qsvd.compare(data, **options)


@pytest.mark.parametrize("seed", [0, 2])
def test_compare_finds_no_help_from_phases_on_signed_real_amplitudes(seed):
    rng = np.random.default_rng(seed)
    squares = (rng.standard_normal((400, 5)) @ rng.standard_normal((5, 30))) ** 2
    counts = rng.multinomial(2000, squares / squares.sum(axis=1, keepdims=True))
    result = qsvd.compare(counts, ranks=[3, 6], jobs=1)
    assert (result.best, result.model.K) == (REAL, 3)
    assert result.between(LEARNED, REAL).verdict == "does not help"
