import runpy

import pytest

SOURCE = """
from qlab._utils.jit import compile_cached

@compile_cached()
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_compile_cached_replaces_a_truncated_cache_file(tmp_path, suffix):
    def count_cache_hits():
        double = runpy.run_path(str(tmp_path / "kernel.py"), run_name="__main__")["double"]
        assert double(21) == 42
        return double.stats.cache_hits.total()

    (tmp_path / "kernel.py").write_text(SOURCE)
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
