"""Running a sweep: loading the cached points, and choosing a backend for the others."""

import linecache
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, TypedDict

import joblib
import pandas as pd

from qlab._sweep import points, workers
from qlab._sweep.cache import PointCache
from qlab._sweep.fingerprint import Fingerprint, FingerprintError
from qlab._sweep.points import FAILURE_COLUMN, Grid, Outcome
from qlab._sweep.workers import TransferError
from qlab._utils.errors import QlabError, check_integer
from qlab._utils.progress import track_progress


class SweepWarning(UserWarning):
    """Some points of a sweep failed, or it could not be cached or sent to workers."""


class SweepOptions(TypedDict, total=False):
    """The options of `sweep` that functions built on it accept."""

    jobs: int | None
    scheduler: str | None
    cache: bool


def sweep(
    function: Callable[..., Any],
    grid: Grid,
    *,
    fixed: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = False,
    threaded: bool = False,
    strict: bool = False,
    title: str | None = None,
) -> pd.DataFrame:
    """Call ``function(**point, **fixed)`` at every point of a grid.

    Parameters
    ----------
    function : callable
        Returns a number (the column ``value``), a mapping or a dataclass (one row), or a
        DataFrame (several rows). If it draws random numbers, make the seed an argument.
    grid : mapping or iterable of mapping
        ``{name: values}`` for all combinations, or a list of points; at most a million points.
    fixed : mapping, optional
        Arguments that all points share, such as data. They do not become columns.
    jobs : int, optional
        The number of worker processes. By default the sweep starts in this process, and moves to
        all cores if more than 6 s of work remain. Each point uses one BLAS thread.
    scheduler : str, optional
        The address of a Dask scheduler, to use instead of ``jobs``. The default is the environment
        variable ``QLAB_SCHEDULER``.
    cache : bool, default=False
        Store each point on disk, and reuse it. This declares that a result depends only on the
        function's code and its arguments. A `pathlib.Path` is compared by its contents.
    threaded : bool, default=False
        Use threads instead of the default workers. This declares that the function is thread-safe
        and spends its time outside Python.
    strict : bool, default=False
        If a point failed, raise `QlabError` at the end instead of issuing a `SweepWarning`. The
        table then has no ``failure`` column.
    title : str, optional
        The label of the progress bar. The default is the function's name.

    Returns
    -------
    DataFrame
        The parameters, the results and ``failure``, in grid order. ``failure`` holds the error of
        a failed point, and is missing in other rows. A result that has a parameter's name but
        another value gets the suffix ``_result``.

    Examples
    --------
    >>> import qlab
    >>> qlab.sweep(lambda x, power: x**power, {"x": [2, 3]}, fixed={"power": 2}, strict=True)
       x  value
    0  2      4
    1  3      9
    """
    return Sweep(function, grid, fixed or {}, cache=cache, threaded=threaded).run_to_completion(
        jobs, scheduler, strict=strict, title=title
    )


class Sweep:
    """A sweep that can be monitored and cancelled. The constructor loads its cached points.

    Attributes
    ----------
    points : list of dict
        The points, in grid order.
    outcomes : dict
        The outcome of each finished point, by its index in ``points``.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        grid: Grid,
        fixed: Mapping[str, Any],
        *,
        cache: bool = False,
        threaded: bool = False,
    ) -> None:
        self._is_threaded = threaded
        self.points = points.expand_grid(grid)
        self.outcomes: dict[int, Outcome] = {}
        points.check_arguments(function, self.points, dict(fixed))
        self._task = workers.Task(function, dict(fixed), self.points)
        self._cache: PointCache | None = None
        self._point_digests: list[str] = []
        if cache and os.environ.get("QLAB_NO_CACHE") != "1":
            self._load_cached_points()

    def iter_steps(
        self,
        jobs: int | None = None,
        scheduler: str | None = None,
        *,
        requires_workers: bool = False,
    ) -> Iterator[None]:
        """Compute the missing points, and yield after each.

        With ``requires_workers``, processes are used even for a short sweep or for ``jobs=1``.
        """
        with closing(self._dispatch_points(jobs, scheduler, requires_workers)) as completed:
            for index, outcome in completed:
                self.outcomes[index] = outcome
                if self._cache and outcome.failure is None:
                    self._cache.save_result(index, outcome.columns)
                yield

    def run_to_completion(
        self,
        jobs: int | None = None,
        scheduler: str | None = None,
        *,
        strict: bool = False,
        title: str | None = None,
    ) -> pd.DataFrame:
        """Compute the missing points with a progress bar. The parameters are those of `sweep`."""
        title = title or getattr(self._task.function, "__name__", "sweep")
        with track_progress(len(self.points) - len(self.outcomes), title) as advance:
            for _ in self.iter_steps(jobs, scheduler):
                advance(1)
        if failed := self.list_failed_indices():
            point = ", ".join(f"{name}={value!r}" for name, value in self.points[failed[0]].items())
            message = (
                f"{len(failed)} of {len(self.points)} points failed, the first at {point} with "
                f"{self.format_failure(failed[0])}"
            )
            if strict:
                raise QlabError(message)
            warnings.warn(
                f"{message} (see the {FAILURE_COLUMN!r} column)", SweepWarning, stacklevel=3
            )
        return self.to_frame().drop(columns=[FAILURE_COLUMN] if strict else [])

    def reuse_outcomes(self, previous: Sweep | None) -> None:
        """Copy the successful outcomes of ``previous`` whose function and arguments are unchanged.

        This method computes the digests, so it must also have been called before ``previous`` ran.
        """
        with suppress(FingerprintError):
            self._point_digests = [
                Fingerprint(self._task.fingerprint.digest, sorted(point.items())).digest
                for point in self.points
            ]
        if previous and previous._point_digests:
            reusable = {
                previous._point_digests[index]: outcome
                for index, outcome in previous.outcomes.items()
                if not outcome.failure
            }
            self.outcomes |= {
                index: reusable[digest]
                for index, digest in enumerate(self._point_digests)
                if digest in reusable
            }

    def cancel(self) -> None:
        """Stop `iter_steps`, from any thread. Local workers are killed; outcomes are kept."""
        self._task.cancel_event.set()

    def copy_outcomes(self) -> dict[int, Outcome]:
        """Return the outcomes in grid order. Another thread may be adding to them."""
        return dict(sorted(self.outcomes.copy().items()))

    def to_frame(self) -> pd.DataFrame:
        """Return the finished points in grid order."""
        return points.tabulate_outcomes(self.points, self.copy_outcomes())

    def list_failed_indices(self) -> list[int]:
        """Return the indices of the failed points, in grid order."""
        return [index for index, outcome in self.copy_outcomes().items() if outcome.failure]

    def format_failure(self, index: int) -> str:
        """Return the error of point ``index`` with its source line, which workers cannot read."""
        outcome, source_line = self.outcomes[index], ""
        if not outcome.failure_location:
            return outcome.failure or ""
        function_name, first_line_number, line_number = outcome.failure_location
        with suppress(FingerprintError, KeyError):
            (file,) = self._task.fingerprint.source_files[function_name, first_line_number]
            source_line = linecache.getline(file, line_number).strip()
        separator = ": " if source_line else ""
        return f"{outcome.failure} (line {line_number}, in {function_name}{separator}{source_line})"

    def _load_cached_points(self) -> None:
        try:
            self._cache = PointCache(self._task.fingerprint, self.points)
        except FingerprintError as error:
            warnings.warn(f"This sweep cannot be cached: {error}.", SweepWarning, stacklevel=4)
        else:
            for index in range(len(self.points)):
                if (columns := self._cache.load_result(index)) is not None:
                    self.outcomes[index] = Outcome(columns)

    def _dispatch_points(
        self, jobs: int | None, scheduler: str | None, requires_workers: bool
    ) -> Generator[tuple[int, Outcome]]:
        """Run the missing points on the appropriate backend, and yield ``(index, outcome)``."""
        if jobs is not None:
            check_integer("jobs", jobs, 1)
            if scheduler:
                raise QlabError(f"Give jobs or scheduler, not both; got {jobs=} and {scheduler=}.")
        pending = {
            index: point for index, point in enumerate(self.points) if index not in self.outcomes
        }
        if not pending:
            return
        # A nested sweep would deadlock if it were queued behind the point that waits for it.
        is_nested = points.is_evaluating.get()
        address = scheduler or (None if jobs or is_nested else os.environ.get("QLAB_SCHEDULER"))
        if address:
            yield from workers.run_on_dask(self._task, pending, address)
        elif self._is_threaded and jobs is None and not requires_workers:
            yield from workers.run_threaded(self._task, pending)
        else:
            worker_count = jobs or (1 if is_nested else joblib.cpu_count())
            if not requires_workers and jobs in (None, 1):
                yield from workers.run_serial(self._task, pending, stop_if_slow=worker_count > 1)
            try:
                if pending:
                    yield from workers.run_in_processes(self._task, pending, worker_count)
            except TransferError as error:
                if jobs:
                    warnings.warn(f"{error} It runs in this process.", SweepWarning, stacklevel=5)
                yield from workers.run_serial(self._task, pending, stop_if_slow=False)
