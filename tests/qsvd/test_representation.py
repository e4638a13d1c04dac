import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer

from qlab import QlabError
from qlab.qsvd._representation import Representation

TABLE = pd.DataFrame(np.random.default_rng(0).poisson(9, (30, 4)), columns=list("abcd"))
PROFILES = TABLE.to_numpy() / TABLE.to_numpy().sum(axis=1, keepdims=True)
REPRESENTATION = Representation("PCA", 2, PCA(2).fit(PROFILES), TABLE.columns)


def test_transform_aligns_columns_by_name_and_keeps_all_rows():
    table = pd.DataFrame({"z": [2, 3, 0], "c": [3, 0, 0], "a": [1, 0, 1]}, ["p", "q", "p"])
    actual = REPRESENTATION.transform(table)
    expected = REPRESENTATION.transformer.transform([[0.25, 0, 0.75, 0], [1, 0, 0, 0]])
    np.testing.assert_allclose(actual.loc["p"], expected)
    assert actual["x1"].isna().tolist() == [False, True, False]
    unknown_note, missing_note, zero_row_note = actual.attrs["notes"]
    assert "50 % of its counts: 'z'" in unknown_note
    assert ("'b', 'd'" in missing_note, "'q'" in zero_row_note) == (True, True)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"z": [1]}), "no non-zero value in the columns 'a'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "some repeat"),
        (pd.DataFrame({"a": [-1]}), "negative"),
    ],
)
def test_transform_rejects_an_invalid_table(table, message):
    with pytest.raises(QlabError, match=message):
        REPRESENTATION.transform(table)


def test_instability_equals_binomial_deviation_over_median_distance():
    successes = np.random.default_rng(0).integers(300, 700, 400)
    counts = pd.DataFrame({"a": successes, "b": 1000 - successes})
    identity = Representation("identity", 2, FunctionTransformer(), counts.columns)
    relative_deviation = np.sqrt(successes * (1000 - successes) / 1000).mean() / np.median(
        pdist(successes[:, None])
    )
    # The 90th percentile of ten absolute normal values averages 1.41.
    assert identity.instability(counts).mean() == pytest.approx(1.41 * relative_deviation, rel=0.06)
    assert identity.instability(counts / 7).isna().all()
