import os

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import qlab
from qlab import QlabError, stats
from qlab._sweep.run import SweepWarning, sweep


def test_sweep_returns_a_tidy_table_in_grid_order():
    table = qlab.sweep(lambda a, b, c: a * b + c, {"a": [2, 1], "b": range(2)}, fixed={"c": 5})
    assert table.drop(columns="failure").to_dict("list") == {
        "a": [2, 2, 1, 1],
        "b": [0, 1, 0, 1],
        "value": [5, 7, 5, 6],
    }
    assert table["failure"].isna().all()


def test_sweep_expands_a_data_frame_and_suffixes_a_conflicting_column():
    table = sweep(lambda n: pd.DataFrame({"n": range(5, 5 + n)}), [{"n": 1}, {"n": 2}])
    assert table[["n", "n_result"]].to_numpy().tolist() == [[1, 5], [2, 5], [2, 6]]


@pytest.mark.parametrize("jobs", [1, 2])
def test_sweep_records_a_failure_and_keeps_the_other_points(jobs):
    with pytest.warns(SweepWarning, match="1 of 3 points failed, the first at x=0"):
        table = sweep(lambda x: 6 / x, {"x": [1, 0, 2]}, jobs=jobs)
    assert table["value"].dropna().tolist() == [6, 3]
    assert table["failure"][1].startswith("ZeroDivisionError")
    with pytest.raises(QlabError, match="failure"):
        stats.mean(table["value"])


def test_sweep_raises_on_a_failure_if_strict():
    with pytest.raises(QlabError, match="ZeroDivisionError"):
        sweep(lambda x: 6 / x, {"x": [1, 0, 2]}, strict=True)


def test_sweep_loses_only_the_point_that_crashes_a_worker():
    with pytest.warns(SweepWarning, match="worker process died"):
        table = sweep(lambda x: os._exit(1) if x == 1 else x, {"x": range(5)}, jobs=2)
    assert table["value"].dropna().tolist() == [0, 2, 3, 4]


def test_sweep_gives_equal_results_on_each_backend_with_one_blas_thread():
    def evaluate(seed):
        thread_count = max(pool["num_threads"] for pool in threadpool_info())
        return {"draw": np.random.default_rng(seed).random(), "threads": thread_count}

    serial, parallel = (
        sweep(evaluate, {"seed": range(6)}, jobs=jobs, cache=False) for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel)
    assert set(parallel["threads"]) == {1}
    assert sweep(evaluate, {"seed": range(6)}, threaded=True)["draw"].equals(serial["draw"])


@pytest.mark.parametrize(
    ("grid", "message"),
    [({"y": [1]}, "do not match"), ({"x": []}, "has 0"), ({"x": range(10**12)}, "1,000,000")],
)
def test_sweep_rejects_an_invalid_grid(grid, message):
    with pytest.raises(QlabError, match=message):
        sweep(lambda x: x, grid)


def test_sweep_shows_a_progress_bar_with_its_title(monkeypatch, capsys):
    monkeypatch.setattr("qlab._utils.progress.DELAY_SECONDS", 0)
    monkeypatch.setenv("QLAB_RUN_DIR", "")
    sweep(lambda x: x, {"x": range(3)}, title="Squares")
    assert "Squares:   0%" in capsys.readouterr().err
