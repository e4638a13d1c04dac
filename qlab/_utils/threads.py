"""A thread pool that respects BLAS's thread limit, and thread limits for child processes."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

lazy from joblib import cpu_count
lazy from threadpoolctl import ThreadpoolController


class ThreadPool(NamedTuple):
    """A number of threads, and a `map` that runs on them."""

    thread_count: int = 1
    map: Callable[..., Iterator[Any]] = map


# The `pool` attribute is the innermost open pool of the current thread.
_local = threading.local()


def get_thread_variables(thread_count: int) -> dict[str, str]:
    """Return the variables that limit a process's libraries and sweeps to ``thread_count``."""
    names = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")]
    return dict.fromkeys([*names, "LOKY_MAX_CPU_COUNT"], str(thread_count))


def get_thread_pool() -> ThreadPool:
    """Return the pool that the calling thread has open, or a serial one."""
    return getattr(_local, "pool", None) or ThreadPool()


@contextmanager
def open_thread_pool(max_threads: int = sys.maxsize) -> Iterator[ThreadPool]:
    """Open a pool as large as BLAS's, up to ``max_threads``, for work that releases the GIL.

    BLAS obeys `get_thread_variables`, threadpool_limits and CPU affinity, so the pool does too.
    BLAS is limited to one thread meanwhile, so its rounding is the same on any number of cores.
    """
    blas_thread_counts = [library.num_threads for library in _get_blas_controller().lib_controllers]
    outer_pool = getattr(_local, "pool", None)
    thread_count = min(
        [max_threads, *([outer_pool.thread_count] if outer_pool else blas_thread_counts)]
    )
    thread_count = min(thread_count, cpu_count()) if thread_count > 1 else 1
    with (
        _get_blas_controller().limit(limits=1)
        if max(blas_thread_counts, default=1) > 1
        else nullcontext()
    ):
        executor = ThreadPoolExecutor(thread_count)
        _local.pool = ThreadPool(thread_count, executor.map if thread_count > 1 else map)
        try:
            yield _local.pool
        finally:
            _local.pool = outer_pool
            executor.shutdown(cancel_futures=True)


@cache
def _get_blas_controller() -> Any:
    """Find NumPy's and SciPy's BLAS. An earlier import would freeze their thread settings."""
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")
