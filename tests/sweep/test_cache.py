import functools
import os
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qlab
from qlab import qsvd
from qlab.qsvd import grid

cached_sweep = functools.partial(qlab.sweep, cache=True)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QLAB_CACHE", str(tmp_path / "cache"))


def square_with_stamp(x, data=None):
    """Return a random stamp, which repeats only if the point is loaded from the cache."""
    return {"square": x * x, "stamp": uuid.uuid4().hex}


def list_cache_hits(first, second):
    return (first["stamp"] == second["stamp"]).tolist()


def test_sweep_resumes_after_an_interrupt(monkeypatch, capsys):
    def evaluate(x):
        print(x, end="")
        if str(x) == os.environ["STOP_AT"]:
            raise KeyboardInterrupt
        return x

    monkeypatch.setenv("STOP_AT", "2")
    with pytest.raises(KeyboardInterrupt):
        cached_sweep(evaluate, {"x": range(4)}, jobs=1)
    monkeypatch.setenv("STOP_AT", "")
    assert cached_sweep(evaluate, {"x": range(4)}, jobs=1)["value"].tolist() == [0, 1, 2, 3]
    assert capsys.readouterr().out == "012" + "23"


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, lambda rows: {"rows": rows}])
def test_cache_misses_when_fixed_data_changes(convert):
    def run_sweep(rows):
        return cached_sweep(square_with_stamp, {"x": [1]}, fixed={"data": convert(rows)})

    assert list_cache_hits(run_sweep([[1, 2]]), run_sweep([[1, 2]])) == [True]
    assert list_cache_hits(run_sweep([[1, 2]]), run_sweep([[1, 3]])) == [False]


def test_cache_misses_after_a_referenced_definition_changes():
    namespace = {"__name__": "__main__", "square_with_stamp": square_with_stamp}

    def run_sweep(code):
        exec(code, namespace)
        return cached_sweep(namespace["f"], {"x": [2]})

    first = run_sweep(
        "scale = 3\ndef g(x): return scale * x\ndef f(x): return square_with_stamp(g(x))"
    )
    assert list_cache_hits(
        first, run_sweep("unrelated = 1\n\n\ndef f(x): return square_with_stamp(g(x))")
    ) == [True]
    assert run_sweep("scale = 4")["square"][0] == 64
    assert run_sweep("def g(x): return scale + x")["square"][0] == 36
    assert (
        run_sweep("class C:\n def m(self, x): return x\ndef g(x): return C().m(x)")["square"][0]
        == 4
    )
    assert run_sweep("class C:\n def m(self, x): return x + 1")["square"][0] == 9


@pytest.mark.parametrize("imports", [("import helper", "pass"), ("", "import helper")])
def test_cache_misses_in_a_new_process_after_a_user_module_changes(tmp_path, imports):
    (tmp_path / "main.py").write_text(
        f"import uuid, qlab\n{imports[0]}\ndef f(x):\n {imports[1]}\n"
        " return {'y': helper.g(x), 'stamp': uuid.uuid4().hex}\n"
        "print(*qlab.sweep(f, {'x': [2]}, cache=True).loc[0, ['y', 'stamp']])"
    )

    def run_sweep(body):
        (tmp_path / "helper.py").write_text(f"def h(x): return {body}\ndef g(x): return h(x)")
        return subprocess.check_output([sys.executable, "-B", "main.py"], cwd=tmp_path).split()

    assert run_sweep("x in {'a', 'b', 2}") == run_sweep("x in {'a', 'b', 2}")
    assert run_sweep("x + 1")[0] == b"3"


def test_sweep_recomputes_if_the_cache_is_corrupt_or_unwritable(tmp_path, monkeypatch):
    cached_sweep(square_with_stamp, {"x": [3]})
    (entry,) = (tmp_path / "cache").glob("sweeps/*/*")
    entry.write_bytes(entry.read_bytes()[:9])
    assert cached_sweep(square_with_stamp, {"x": [3]})["square"][0] == 9
    monkeypatch.setenv("QLAB_CACHE", str(entry))
    assert cached_sweep(square_with_stamp, {"x": [3]})["square"][0] == 9


def test_sweep_does_not_use_the_cache_by_default(tmp_path):
    def sum_column(year):
        return pd.read_parquet(f"{tmp_path}/y{year}.parquet")["x"].sum()

    for value in (10, 1000):
        pd.DataFrame({"x": [value]}).to_parquet(tmp_path / "y1.parquet")
        assert qlab.sweep(sum_column, {"year": [1]})["value"].tolist() == [value]
    assert not (tmp_path / "cache").exists()


def test_cache_hits_only_for_equal_points_and_when_enabled(monkeypatch):
    first = cached_sweep(square_with_stamp, {"x": [1, 2]})
    assert list_cache_hits(first, cached_sweep(square_with_stamp, {"x": [1, 3]})) == [True, False]
    assert list_cache_hits(first, cached_sweep(square_with_stamp, {"x": [1.0, True]})) == [
        False,
        False,
    ]
    assert list_cache_hits(first, qlab.sweep(square_with_stamp, {"x": [1, 2]})) == [False, False]
    monkeypatch.setenv("QLAB_NO_CACHE", "1")
    assert list_cache_hits(first, cached_sweep(square_with_stamp, {"x": [1, 2]})) == [False, False]


def test_cache_stores_any_column_and_ignores_unrelated_files(tmp_path, monkeypatch):
    def evaluate(x):
        return square_with_stamp(x) | {"reaction_time": 0.4}

    monkeypatch.chdir(tmp_path)
    first = cached_sweep(evaluate, {"x": [1]})
    (tmp_path / "notes.txt").write_text("new")
    assert list_cache_hits(first, cached_sweep(evaluate, {"x": [1]})) == [True]


@pytest.mark.parametrize("relative_path", ["a.parquet", ""])
def test_cache_compares_a_path_by_its_contents(tmp_path, relative_path):
    def sum_column(path):
        return square_with_stamp(0) | {"total": pd.read_parquet(path)["x"].sum()}

    def run_sweep(value):
        pd.DataFrame({"x": [value]}).to_parquet(tmp_path / "in" / "a.parquet")
        return cached_sweep(sum_column, {"path": [tmp_path / "in" / relative_path]})

    (tmp_path / "in").mkdir()
    assert list_cache_hits(run_sweep(10), run_sweep(10)) == [True]
    assert run_sweep(1000)["total"].tolist() == [1000]


def test_cache_skips_a_point_whose_file_changed_during_the_sweep(tmp_path):
    def evaluate(x, path):
        if os.environ.get("EDIT_FILE"):
            path.write_text("1000")
        return int(path.read_text())

    for edit_flag, expected in (("yes", 1000), ("", 10)):
        (tmp_path / "a").write_text("10")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EDIT_FILE", edit_flag)
            assert (
                cached_sweep(evaluate, {"x": [1]}, fixed={"path": tmp_path / "a"})["value"][0]
                == expected
            )


@pytest.mark.parametrize("values", [(re.compile("a"), re.compile("b")), (int | None, str | None)])
def test_cache_compares_regexes_and_union_types_by_value(values):
    first, repeated, different = (
        cached_sweep(square_with_stamp, {"x": [1]}, fixed={"data": values[index]})
        for index in (0, 0, 1)
    )
    assert list_cache_hits(first, repeated) + list_cache_hits(first, different) == [True, False]


def test_cache_compares_the_bound_arguments_of_a_wrapped_partial():
    def multiply(x, scale):
        return x * scale

    for scale in (2, 1000):
        wrapper = functools.update_wrapper(functools.partial(multiply, scale=scale), multiply)
        assert cached_sweep(wrapper, {"x": [1]})["value"][0] == scale


@pytest.mark.filterwarnings("ignore:The workers have another version")
@pytest.mark.parametrize("jobs", [1, 2])
def test_sweep_uses_monkeypatched_qlab_globals(monkeypatch, jobs):
    def compute_mean_gain(**options):
        return qsvd.improvement_grid([2], 2, jobs=jobs, **options)["R2"].mean()

    unpatched, expected = compute_mean_gain(), compute_mean_gain(distribution="lognormal")
    original = grid.draw_random_matrices
    with monkeypatch.context() as patch:
        patch.setattr(grid, "draw_random_matrices", lambda *args: original(*args[:5], "lognormal"))
        assert compute_mean_gain() == expected != unpatched
    with monkeypatch.context() as patch:
        patch.setitem(grid.DISTRIBUTIONS, "uniform", grid.DISTRIBUTIONS["lognormal"])
        assert compute_mean_gain() == expected
    assert compute_mean_gain() == unpatched


def test_cache_does_not_reuse_results_of_a_process_with_outdated_source(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(qlab.__file__).parent, tmp_path / "qlab", ignore=ignored)
    (tmp_path / "qlab" / "_utils" / "probe.py").write_text("def f(x): return x + 1\n")
    import_code = "import pathlib, qlab; from qlab._utils import probe\n"
    edit_code = "pathlib.Path(probe.__file__).write_text('def f(x): return x + 20')\n"
    print_code = "print(qlab.sweep(probe.f, {'x': [0]}, cache=True, jobs=2)['value'][0])"
    actual = [
        subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True)
        for code in (import_code + edit_code + print_code, import_code + print_code)
    ]
    assert actual == ["1\n", "20\n"]


def test_sweep_uses_workers_if_qlab_is_unchanged():
    def evaluate(K):
        return {"error": qsvd.QuantumSVD(K).fit(qsvd.load()[:20]).error_, "process": os.getpid()}

    assert os.getpid() not in set(qlab.sweep(evaluate, {"K": [2, 3]}, jobs=2)["process"])


@pytest.mark.parametrize("package_name", ["qsvd", "lsa", "hsm", "wave", "qgcn", "graphs"])
def test_cache_accepts_every_public_object_as_an_argument(package_name):
    package = getattr(qlab, package_name)
    fixed = {"data": [getattr(package, name) for name in package.__all__]}
    assert list_cache_hits(
        *(cached_sweep(square_with_stamp, {"x": [1]}, fixed=fixed) for _ in range(2))
    ) == [True]
