import numpy as np
import pytest
from scipy import stats

from qlab import hsm
from qlab.hsm import _diagnostics
from tests.hsm.simulation import make_binary_tables


def make_cycle_tables(correlations):
    counts = [1000 * np.array([1 + r, 1 - r, 1 - r, 1 + r]) for r in correlations]
    return make_binary_tables(["AB", "BC", "CD", "DA"], counts)


def test_diagnose_matches_scipy_on_a_poll():
    table = hsm.diagnose(hsm.load("clinton-gore")).set_index(["test", "variables"])
    expected = {
        ("order effect", "Clinton, Gore"): [[219, 20, 79, 129], [243, 11, 86, 92]],
        ("joint distribution", "Clinton, Gore"): [[219, 20, 79, 129], [243, 11, 86, 92]],
        ("marginal invariance", "Gore"): [[298, 149], [329, 103]],
        ("QQ equality", "Clinton, Gore"): [[348, 99], [335, 97]],
    }
    for key, counts in expected.items():
        reference = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")
        assert table.loc[key, ["statistic", "p", "df"]].tolist() == pytest.approx(reference[:3])


def test_apply_holm_correction_ignores_nan():
    adjusted = _diagnostics.apply_holm_correction([0.04, np.nan, 0.01, 0.03])
    assert adjusted == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


def test_tsirelson_correlations_violate_chsh_and_fit_an_hsm_model():
    tables = make_cycle_tables(np.array([1, 1, 1, -1]) / 2**0.5)
    table = hsm.diagnose(tables).set_index("test")
    for test in ("CHSH", "Contextuality-by-Default"):
        assert table.loc[test, "statistic"] == pytest.approx(2 * 2**0.5)
    assert table.index[table["significant"]].tolist() == [
        "overall",
        "joint distribution",
        "CHSH",
        "Contextuality-by-Default",
    ]
    assert table.loc["joint distribution", "effect"] == pytest.approx((2 * 2**0.5 - 2) / 16)
    pattern = [("A", "C"), ("B", "D")]
    assert hsm.fit(tables, incompatible=pattern, dimension=4).g2 < 0.01
    assert hsm.fit(make_cycle_tables([1, 1, 1, -1]), incompatible=pattern, dimension=4).g2 > 1000


def test_fit_selects_tensor_factors_when_chsh_is_significant():
    tables = make_cycle_tables([0.6, 0.6, 0.6, -0.6])
    tables = tables.with_counts(tables.counts * 70 / 4000)
    table = hsm.diagnose(tables).set_index("test")
    assert table.loc["joint distribution", "p"] > 0.4
    assert table.loc["overall", "p"] == pytest.approx(2 * table.loc["CHSH", "p"])
    fit = hsm.fit(tables)
    assert (str(fit.space), fit.g2) == ("(A | C) ⊗ (B | D)", pytest.approx(0, abs=0.01))


def test_diagnose_accepts_correlations_within_the_chsh_bound():
    table = hsm.diagnose(make_cycle_tables([0.4, 0.4, 0.4, -0.4])).set_index("test")
    assert table.loc["joint distribution", "effect"] == pytest.approx(0, abs=1e-9)
    assert not table["significant"].any()


def test_contextuality_by_default_subtracts_marginal_shifts():
    same, opposite = [0, 0, 0, 500], [0, 500, 0, 0]
    tables = make_binary_tables(["AB", "BC", "CD", "DA"], [same, same, same, opposite])
    effects = hsm.diagnose(tables).set_index("test")["effect"]
    assert effects[["CHSH", "Contextuality-by-Default"]].tolist() == pytest.approx([2, 0])


def test_diagnose_controls_false_positives_in_sparse_tables():
    template = make_binary_tables(["ABCDEF", "FEDCBA"], np.full(128, 1.5))
    samples = [
        template.sample_counts(np.ones(128), np.random.default_rng(seed)) for seed in range(30)
    ]
    rows = [hsm.diagnose(sample).iloc[1] for sample in samples]
    assert sum(stats.chi2.sf(row["statistic"], row["df"]) < 0.05 for row in rows) > 6
    assert sum(row["significant"] for row in rows) <= 4
