import os
import subprocess
import sys

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from qlab._utils.threads import get_thread_pool, get_thread_variables, open_thread_pool

PRINT_POOL_SIZE = """
from qlab._utils.threads import open_thread_pool
with open_thread_pool(8) as pool:
    print(pool.thread_count)
"""


def test_open_thread_pool_respects_the_blas_limit():
    with threadpool_limits(1), open_thread_pool(8) as pool:
        assert pool.thread_count == 1


def test_open_thread_pool_restores_blas_thread_counts():
    expected = threadpool_info()
    with open_thread_pool(8) as pool:
        assert 1 <= pool.thread_count <= joblib.cpu_count()
        assert list(pool.map(abs, [-3, 2, -1])) == [3, 2, 1]
    assert threadpool_info() == expected


def get_subprocess_pool_size(setup_code, variables):
    command = [sys.executable, "-c", f"{setup_code}\n{PRINT_POOL_SIZE}"]
    return int(subprocess.check_output(command, env=os.environ | variables))


def test_open_thread_pool_respects_thread_variables():
    assert get_subprocess_pool_size("", get_thread_variables(1)) == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_open_thread_pool_respects_cpu_affinity_set_after_imports():
    setup_code = "import os, scipy.linalg; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert get_subprocess_pool_size(setup_code, {}) == 1


def test_open_thread_pool_inherits_and_restores_the_outer_pool():
    with open_thread_pool() as outer:
        with open_thread_pool() as inner:
            assert get_thread_pool() is inner
            assert inner.thread_count == outer.thread_count
        assert get_thread_pool() is outer
    assert get_thread_pool().thread_count == 1
