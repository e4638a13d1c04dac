import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

from qlab import QlabError, hsm
from qlab.hsm import _optimizer, baselines
from tests.hsm.simulation import make_binary_tables


def test_compare_and_bootstrap_do_not_depend_on_threading(monkeypatch):
    fit = hsm.fit(hsm.load("clinton-gore"), [], 4, starts=3)

    def compute_results():
        return [
            *fit.bootstrap(19).g2,
            *hsm.compare(fit.tables, [fit], baselines=dict.fromkeys(baselines.MODELS))["held_out"],
        ]

    expected = compute_results()
    monkeypatch.setattr(_optimizer, "MIN_THREADED_OPERATIONS", 0)
    with ThreadPoolExecutor(3) as pool:
        monkeypatch.setattr(_optimizer, "open_thread_pool", lambda _max_threads: nullcontext(pool))
        assert compute_results() == expected


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda tables: (2 * tables.counts / tables.totals, 1), "sum to 1 in each table"),
        (lambda tables: (np.tile([1.5, -0.5, 0, 0], 2), 1), "non-negative"),
        (lambda tables: (np.full(8, np.nan), 1), "non-negative"),
        (lambda tables: (np.full(4, 0.25), 1), "8 probabilities"),
        (lambda tables: np.full(8, 0.25), "number of parameters"),
        (lambda tables: (np.full(8, 0.25), -1), "parameter count"),
        ("joint", "must be a function"),
    ],
)
def test_compare_rejects_an_invalid_baseline(model, message):
    with pytest.raises(QlabError, match=message):
        hsm.compare(hsm.load(), baselines={"mine": model})


def test_compare_ranks_the_true_model_first(chapter_tables, chapter_fit):
    table = hsm.compare(chapter_tables, [chapter_fit]).set_index("model")
    assert table["held_out"].idxmax() == table["aic"].idxmin() == table.index[0]
    assert table.loc["joint distribution", "high"] < 0
    # Each parameter gains ½ in the sample, and costs ½ × 5/4 when fitted to four fifths of it.
    in_sample = (
        chapter_tables.counts @ np.log(chapter_tables.counts / chapter_tables.totals + 1e-12) / 7000
    )
    loss = 7000 * (in_sample - table.loc["saturated", "held_out"])
    assert loss == pytest.approx(88 * (1 + 5 / 4) / 2, rel=0.3)


def test_compare_rejects_a_fit_to_other_tables(chapter_fit):
    with pytest.raises(QlabError, match="other tables"):
        hsm.compare(hsm.load(), [chapter_fit])


def test_compare_and_diagnose_omit_an_oversized_joint_distribution_with_notes():
    names = "ABCDEFGHIJKLMNOP"
    tables = make_binary_tables(list(itertools.pairwise(names)), np.tile([40, 10, 10, 40], 15))
    assert "65,536 cells" in hsm.diagnose(tables).attrs["notes"][0]
    table = hsm.compare(tables, [hsm.fit(tables, [], 2)])
    assert "joint distribution" not in set(table["model"])
    assert len(table.attrs["notes"]) == 4
    assert hsm.diagnose(tables).query("test == 'overall'")["p"].tolist() == [1]
