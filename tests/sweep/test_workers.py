import importlib
import os
import platform
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client

from qlab import QlabError, lsa, qsvd, stats
from qlab._runner.processes import kill_process_tree
from qlab._sweep import workers
from qlab._sweep.run import Sweep, SweepWarning, sweep


@contextmanager
def start_cluster(tmp_path_factory, worker_count):
    """Yield the address and processes of a scheduler and workers, each in its own directory."""
    scheduler_file = str(tmp_path_factory.mktemp("cluster") / "scheduler.json")
    options = ["--scheduler-file", scheduler_file, "--host", "127.0.0.1"]
    options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    subcommands = [["scheduler", "--port", "0"]] + [["worker", "--nthreads", "1"]] * worker_count
    processes = []
    for subcommand in subcommands:
        directory = tmp_path_factory.mktemp("machine")
        environment = os.environ | {"QLAB_CACHE": str(directory), "QLAB_DATA": str(directory)}
        command = [sys.executable, "-m", "dask", *subcommand, *options]
        processes.append(
            psutil.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL)
        )
    try:
        with Client(scheduler_file=scheduler_file, set_as_default=False, timeout=120) as client:
            client.wait_for_workers(worker_count, timeout=120)
            address = client.scheduler.address
        yield address, processes
    finally:
        for process in processes:
            kill_process_tree(process.pid)
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory, 2) as (address, _):
        yield address


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    """A user's module, which no worker can import."""
    (tmp_path / "my_helper.py").write_text("SCALE = 2\ndef scale(x): return SCALE * x")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("my_helper")
    del sys.modules["my_helper"]


def test_sweep_on_dask_matches_local_results_without_a_shared_file_system(cluster, user_module):
    def evaluate(seed, data):
        return {
            "value": user_module.scale(np.random.default_rng(seed).random() + data.sum()),
            "directory": str(Path.cwd()),
        }

    arguments = {"grid": {"seed": range(8)}, "fixed": {"data": np.arange(5)}}
    local, remote = sweep(evaluate, **arguments), sweep(evaluate, **arguments, scheduler=cluster)
    pd.testing.assert_series_equal(remote["value"], local["value"], check_exact=True)
    assert not set(remote["directory"]) & set(local["directory"])


def test_improvement_grid_on_dask_matches_local_results(cluster):
    expected = qsvd.improvement_grid([2], 2, cache=False)
    actual = qsvd.improvement_grid([2], 2, cache=False, scheduler=cluster)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_sweep_sends_loaded_data_sets_to_offline_workers(cluster):
    expected = len(lsa.load("med").documents)
    table = sweep(lambda name: len(lsa.load(name).documents), {"name": "med"}, scheduler=cluster)
    assert table["value"].tolist() == [expected]


def test_sweep_on_dask_reruns_the_points_of_a_killed_worker(cluster):
    run = Sweep(lambda x: time.sleep(0.2) or {"y": 2 * x, "pid": os.getpid()}, {"x": range(12)}, {})
    steps = run.iter_steps(scheduler=cluster)
    next(steps)
    psutil.Process(int(run.to_frame()["pid"][0])).kill()
    list(steps)
    assert run.to_frame()["y"].tolist() == list(range(0, 24, 2))


def test_run_command_sends_sweeps_to_the_scheduler(cluster, qlab, write_notebook, tmp_path):
    cell = "import os, qlab\nassert 'machine' in qlab.sweep(lambda: os.getcwd(), [{}]).value[0]"
    write_notebook(tmp_path / "a.ipynb", cell)
    result = qlab("run", "a.ipynb", "--scheduler", cluster, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_sweep_on_dask_rejects_workers_with_different_qlab_code(cluster, monkeypatch):
    monkeypatch.setattr(stats, "_UPPER_QUANTILE", 0.95)
    with pytest.raises(QlabError, match="another version"):
        sweep(lambda x: stats.mean([x, 2]), {"x": [1]}, scheduler=cluster)


def test_sweep_sends_the_current_state_of_a_user_module(user_module):
    for user_module.SCALE in (2, 3):
        assert sweep(user_module.scale, {"x": [1, 2]}, jobs=2)["value"].tolist() == [
            user_module.SCALE,
            2 * user_module.SCALE,
        ]


def test_cancel_kills_running_points_and_keeps_finished_points():
    run = Sweep(lambda x: time.sleep(x) or os.getpid(), {"x": [0, 500, 501]}, {})
    for _ in run.iter_steps(jobs=1, requires_workers=True):
        threading.Timer(0.1, run.cancel).start()
    assert run.to_frame()["x"].tolist() == [0]
    assert not psutil.pid_exists(int(run.to_frame()["value"][0]))


def test_connect_names_a_worker_with_another_python_version(cluster, monkeypatch):
    monkeypatch.setattr(platform, "python_version_tuple", lambda: ("3", "99", "0"))
    with pytest.raises(QlabError, match=r"The worker tcp://127\.0\.0\.1:\d+ runs Python 3\."):
        sweep(lambda x: x, {"x": [1]}, scheduler=cluster)


@pytest.mark.parametrize(
    ("process_index", "timeout", "message"), [(1, 1, "lost all its workers"), (0, 60, "scheduler")]
)
def test_sweep_on_dask_raises_if_the_cluster_is_killed(
    tmp_path_factory, monkeypatch, process_index, timeout, message
):
    with start_cluster(tmp_path_factory, 1) as (address, processes):
        steps = Sweep(lambda x: time.sleep(0.2), {"x": range(500)}, {}).iter_steps(
            scheduler=address
        )
        next(steps)
        monkeypatch.setattr(workers, "CLUSTER_TIMEOUT_SECONDS", timeout)
        kill_process_tree(processes[process_index].pid)
        with pytest.raises(QlabError, match=message):
            list(steps)


MODERN_MODULE = """
lazy import colorsys
lazy import xml.dom.minidom
lazy from fractions import Fraction
import os, uuid
from dataclasses import dataclass

@dataclass
class Settings[T]:
    scale: int
    extra: Undefined | None = None

class Model:
    ratio: Fraction
    def predict(self, x: Undefined) -> int:
        return Settings(2).scale * x

def evaluate(x: Undefined) -> dict[str, Undefined]:
    tag = xml.dom.minidom.parseString("<a/>").firstChild.tagName
    value = Model().predict(x) + colorsys.rgb_to_hsv(0, 0, 0)[0]
    return {"value": value, "tag": tag, "pid": os.getpid(), "stamp": uuid.uuid4().hex}
"""


@pytest.fixture
def modern_module(tmp_path, monkeypatch):
    """A user's module with lazy imports and deferred annotations."""
    (tmp_path / "modern_module.py").write_text(MODERN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("modern_module")
    del sys.modules["modern_module"]


@pytest.mark.filterwarnings("error::qlab.SweepWarning")
@pytest.mark.parametrize("backend", ["processes", "cluster"])
def test_sweep_sends_lazy_imports_and_deferred_annotations(modern_module, cluster, backend):
    options = {"jobs": 2} if backend == "processes" else {"scheduler": cluster}
    table = sweep(modern_module.evaluate, {"x": [1, 2]}, strict=True, **options)
    assert table[["value", "tag"]].to_numpy().tolist() == [[2, "a"], [4, "a"]]
    assert os.getpid() not in set(table["pid"])


def test_sweep_caches_code_with_lazy_imports_and_deferred_annotations(modern_module):
    first, second = (sweep(modern_module.evaluate, {"x": [1]}, cache=True) for _ in range(2))
    assert first["stamp"][0] == second["stamp"][0]


def test_sweep_runs_a_replaced_method_of_an_annotated_class(monkeypatch):
    monkeypatch.setattr(
        stats.Estimate, "percent", lambda _self: stats.Estimate.from_exact_value(-1)
    )
    with pytest.warns(SweepWarning, match="runs in this process"):
        table = sweep(lambda x: stats.mean([x, 2]).percent().value, {"x": [1, 2]}, jobs=2)
    assert table["value"].tolist() == [-1, -1]


def test_sweep_runs_the_same_code_when_the_fingerprint_fails(monkeypatch, cluster):
    def evaluate(x, options):
        return stats.mean([x, options["other"]]).value

    # cloudpickle can serialize a mapping proxy, and the fingerprint cannot decompose one.
    arguments = {"grid": {"x": [1, 2]}, "fixed": {"options": MappingProxyType({"other": 2})}}
    monkeypatch.setattr(stats, "mean", lambda _values: stats.Estimate.from_exact_value(-1))
    with pytest.warns(SweepWarning, match="runs in this process"):
        assert sweep(evaluate, jobs=2, **arguments)["value"].tolist() == [-1, -1]
    with pytest.raises(QlabError, match="cannot be sent to workers"):
        sweep(evaluate, scheduler=cluster, **arguments)
