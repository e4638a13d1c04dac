"""The backends of a sweep: this process, threads, worker processes, or a Dask cluster."""

import contextlib
import io
import itertools
import operator
import os
import platform
import sys
import threading
import time
import uuid
import warnings
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import LazyImportType
from typing import Any

import cloudpickle
import psutil
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits
lazy from distributed import Client

from qlab._sweep.fingerprint import Binding, Fingerprint, digest_bindings
from qlab._sweep.points import Outcome, Point, evaluate_point
from qlab._utils.errors import QlabError, format_install_hint
from qlab._utils.progress import suppress_progress
from qlab._utils.threads import get_thread_variables, open_thread_pool
from qlab.data import _registry

# Workers take about two seconds to start, so shorter work finishes sooner without them.
MIN_PARALLEL_SECONDS = 6
CLUSTER_TIMEOUT_SECONDS = 20
MAX_DASK_FUTURES = 2000
WORKER_DIED_MESSAGE = "The worker process died: a crash, or no memory."
# The unfinished points, by their index in the grid.
PendingPoints = dict[int, Point]
IndexedOutcomes = Iterator[tuple[int, Outcome]]

# loky replaces a worker whose memory has grown by 300 MB, as it does when loading a data set. No
# result is lost, so the warning would only clutter a report.
warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)

_idle_pools: dict[object, ProcessPoolExecutor] = {}
_pickle_registry_lock = threading.Lock()
# In a local worker: the function and fixed arguments of the latest sweep, by that sweep's id.
_worker_payloads: dict[str, tuple[Callable[..., Any], Point]] = {}


class TransferError(QlabError):
    """Workers cannot be guaranteed to run the code that this process would run."""


class _Pickler(cloudpickle.Pickler):
    """Extends cloudpickle to lazy imports and to annotations with undefined names."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, LazyImportType):
            return operator.getitem, ([obj.resolve()], 0)
        if isinstance(obj, ForwardRef):
            return ForwardRef, (obj.__forward_arg__,)
        try:
            return super().reducer_override(obj)
        except NameError:
            obj.__annotations__ = get_annotations(obj, format=Format.STRING)
            return super().reducer_override(obj)


@dataclass(frozen=True)
class Task:
    """The function, fixed arguments and points of a sweep, and the event that cancels it."""

    function: Callable[..., Any]
    fixed: Point
    points: list[Point]
    cancel_event: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """The fingerprint of the function and the fixed arguments."""
        return Fingerprint(self.function, dict(sorted(self.fixed.items())))

    @cached_property
    def dependencies(self) -> tuple[set[str], set[Binding]]:
        """The user's modules and qlab's globals that the function or any argument references."""
        shared, varying = self.fingerprint, Fingerprint(self.points)
        return shared.user_modules | varying.user_modules, shared.bindings | varying.bindings

    def serialize_payload(self, datasets: dict[str, bytes]) -> bytes:
        """Pickle the user's code by value: a worker may lack its files, or hold an older import."""
        stream = io.BytesIO()
        try:
            user_modules, bindings = self.dependencies
            payload = self.function, self.fixed, datasets, bindings, digest_bindings(bindings)
            with _pickle_registry_lock, contextlib.ExitStack() as stack:
                for name in user_modules - cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
                _Pickler(stream).dump(payload)
        except Exception as error:
            raise TransferError(f"The sweep cannot be sent to workers ({error}).") from None
        return stream.getvalue()


def run_serial(task: Task, pending: PendingPoints, *, stop_if_slow: bool) -> IndexedOutcomes:
    """Run points in this process, and remove each from ``pending``.

    With ``stop_if_slow``, return as soon as workers would finish the remaining points sooner.
    """
    start_time = time.perf_counter()
    with threadpool_limits(1):
        for finished_count, index in enumerate(list(pending), start=1):
            yield index, evaluate_point(task.function, pending.pop(index), task.fixed)
            elapsed = time.perf_counter() - start_time
            is_slow = elapsed > 1 and elapsed / finished_count * len(pending) > MIN_PARALLEL_SECONDS
            if task.cancel_event.is_set() or (stop_if_slow and is_slow and len(pending) > 1):
                return


def run_threaded(task: Task, pending: PendingPoints) -> IndexedOutcomes:
    """Run points in as many threads as this process may use."""
    evaluate = suppress_progress()(partial(evaluate_point, task.function, fixed=task.fixed))
    with open_thread_pool(len(pending)) as pool:
        yield from zip(pending, pool.map(evaluate, pending.values()), strict=True)


def run_in_processes(task: Task, pending: PendingPoints, worker_count: int) -> IndexedOutcomes:
    """Run points in ``worker_count`` single-threaded local processes."""
    # The payload is sent through a pipe: a file of the user's data would outlive a killed process.
    sweep_id, payload = uuid.uuid4().hex, task.serialize_payload({})

    def submit_point(point: Point, include_payload: bool) -> Future:
        return pool.submit(_evaluate_local, sweep_id, payload if include_payload else None, point)

    retry_indices: list[int] = []
    while pending and not task.cancel_event.is_set():
        # A crashed worker breaks the whole pool. Retrying each unfinished point on its own
        # identifies the one that caused the crash.
        batch = [retry_indices.pop(0)] if retry_indices else list(pending)
        futures: dict[Future, int] = {}
        try:
            with _acquire_pool(worker_count, task) as pool:
                yield from _run_batch(
                    submit_point,
                    batch,
                    pending,
                    futures,
                    2 * worker_count,
                    task.cancel_event.is_set,
                )
        except BrokenExecutor:
            if len(batch) == 1:
                del pending[batch[0]]
                yield batch[0], Outcome({}, WORKER_DIED_MESSAGE)
            else:
                retry_indices = sorted(futures.values()) or list(pending)[:1]


def run_on_dask(task: Task, pending: PendingPoints, address: str) -> IndexedOutcomes:
    """Run points on a Dask cluster, which reruns the points of a lost worker."""
    with connect_to_scheduler(address) as client:
        # Unlike scattered data, the result of a Dask task is recomputed if its worker dies.
        payload = client.submit(
            bytes,
            task.serialize_payload(_registry.serialize_datasets()),
            key=f"qlab-{uuid.uuid4().hex}",
        )
        executor = client.get_executor(pure=False)
        last_check_time = last_worker_seen_time = time.monotonic()

        def submit_point(point: Point, _include_payload: bool) -> Future:
            return executor.submit(_evaluate_remote, payload, point)

        def should_stop() -> bool:
            nonlocal last_check_time, last_worker_seen_time
            if time.monotonic() > last_check_time + 1:
                last_check_time = time.monotonic()
                if client.status != "running":
                    raise QlabError(f"The Dask scheduler at {address} no longer responds.")
                with contextlib.suppress(OSError, AttributeError):
                    if client.nthreads():
                        last_worker_seen_time = last_check_time
            if last_check_time > last_worker_seen_time + CLUSTER_TIMEOUT_SECONDS:
                raise QlabError(f"The Dask cluster at {address} has lost all its workers.")
            return task.cancel_event.is_set()

        yield from _run_batch(
            submit_point, list(pending), pending, {}, MAX_DASK_FUTURES, should_stop
        )


def connect_to_scheduler(address: str) -> Any:
    """Return a Dask client, after checking that there are workers with this Python version."""
    if not find_spec("distributed"):
        raise QlabError(f"A scheduler needs Dask: {format_install_hint('dask')}.")
    try:
        client = Client(address, timeout=CLUSTER_TIMEOUT_SECONDS / 4, set_as_default=False)
    except OSError, ValueError:
        raise QlabError(f"No Dask scheduler answers at {address}.") from None
    try:
        client.wait_for_workers(1, timeout=CLUSTER_TIMEOUT_SECONDS)
    except TimeoutError:
        client.close()
        raise QlabError(f"The Dask scheduler at {address} has no workers.") from None
    # Another Python version would crash on the bytecode of the functions that it receives.
    for name, versions in client.get_versions()["workers"].items():
        worker_version = versions["host"]["python"].split(".")[:3]
        if tuple(worker_version[:2]) != platform.python_version_tuple()[:2]:
            client.close()
            raise QlabError(
                f"The worker {name} runs Python {'.'.join(worker_version)}, and this process"
                f" {platform.python_version()}. Start the workers with the same version."
            )
    return client


def exit_with_parent(parent_pid: int) -> None:
    """Start a thread that exits this process when the process ``parent_pid`` ends in any way."""

    def watch_parent() -> None:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


@contextlib.contextmanager
def _acquire_pool(worker_count: int, task: Task) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool for one sweep's exclusive use, so that a cancellation affects no other sweep.

    The pool is kept for the next sweep, unless it may have imported the user's modules.
    """
    pool_key = worker_count, Path.cwd(), tuple(sys.path), tuple(os.environ.items())
    pool = _idle_pools.pop(pool_key, None) or ProcessPoolExecutor(
        worker_count,
        timeout=300,
        env=get_thread_variables(1),
        initializer=exit_with_parent,
        initargs=(os.getpid(),),
    )
    is_reusable = False
    try:
        yield pool
        is_reusable = not (task.dependencies[0] or task.cancel_event.is_set())
    finally:
        if is_reusable:
            for key in list(_idle_pools):
                _idle_pools.pop(key).shutdown(kill_workers=True)
            _idle_pools[pool_key] = pool
        else:
            pool.shutdown(kill_workers=True)


def _run_batch(
    submit_point: Callable[[Point, bool], Future],
    batch: list[int],
    pending: PendingPoints,
    futures: dict[Future, int],
    max_futures: int,
    should_stop: Callable[[], bool],
) -> IndexedOutcomes:
    """Submit ``batch`` with at most ``max_futures`` unfinished ``futures`` at a time.

    Yield ``(index, outcome)`` as each point completes, and remove it from ``pending``. A worker
    without the payload returns None, and its point is then resubmitted with the payload.
    """
    unsubmitted = iter(batch)
    while not should_stop():
        for index in itertools.islice(unsubmitted, max_futures - len(futures)):
            futures[submit_point(pending[index], False)] = index
        if not futures:
            return
        for future in wait(futures, timeout=0.1, return_when=FIRST_COMPLETED).done:
            try:
                outcome = future.result()
            except BrokenExecutor, QlabError:
                raise
            except CancelledError:
                raise QlabError("The Dask scheduler has stopped, or cancelled the sweep.") from None
            except Exception as error:
                name = type(error).__name__
                outcome = Outcome(
                    {}, WORKER_DIED_MESSAGE if name == "KilledWorker" else f"{name}: {error}"
                )
            if outcome is None:
                futures[submit_point(pending[futures[future]], True)] = futures[future]
                del futures[future]
            else:
                del pending[futures[future]]
                yield futures.pop(future), outcome


@lru_cache(maxsize=1)
def _deserialize_payload(payload: bytes) -> tuple[Callable[..., Any], Point]:
    function, fixed, datasets, bindings, expected_digest = cloudpickle.loads(payload)
    if digest_bindings(bindings) != expected_digest:
        raise TransferError("The workers have another version of qlab than this process.")
    _registry.install_datasets(datasets)
    return function, fixed


def _evaluate_local(sweep_id: str, payload: bytes | None, point: Point) -> Outcome | None:
    if sweep_id not in _worker_payloads:
        if payload is None:
            return None
        _worker_payloads.clear()
        _worker_payloads[sweep_id] = _deserialize_payload.__wrapped__(payload)
    function, fixed = _worker_payloads[sweep_id]
    return evaluate_point(function, point, fixed)


def _evaluate_remote(payload: bytes, point: Point) -> Outcome:
    function, fixed = _deserialize_payload(payload)
    threadpool_limits(1)
    return evaluate_point(function, point, fixed)
