"""Concurrent execution of jobs, with a timeout for each and a clean shutdown on Ctrl-C."""

import os
import time
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from qlab._runner import execution, index, notebook_registry
from qlab._runner.kernel import Kernel
from qlab._runner.plan import Job
from qlab._utils.files import MANUSCRIPT_VARIABLE
from qlab._utils.threads import get_thread_variables

TICK_SECONDS = 0.5
# Updates of a long index are throttled to this fraction of the wall time.
MAX_INDEX_TIME_FRACTION = 0.1


def run_jobs(
    jobs: list[Job],
    output_directory: Path,
    on_result: Callable[[execution.RunResult], None],
    *,
    core_count: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    use_cache: bool = True,
    manuscript: bool = False,
) -> list[execution.RunResult]:
    """Run ``jobs``, call ``on_result`` as each finishes, and keep the index up to date.

    Up to ``core_count`` notebooks run concurrently and divide that many cores. By default one runs
    at a time with all cores. On Ctrl-C, running jobs end as interrupted and pending ones are
    cancelled.
    """
    # The overview reads the claims of the other runs, so it runs in a second stage.
    stages = [
        [job for job in jobs if (job.path.stem == notebook_registry.OVERVIEW) == is_overview]
        for is_overview in (False, True)
    ]
    worker_count = max(min(core_count or 1, len(stages[0])), 1)
    options = {
        "QLAB_NO_CACHE": None if use_cache else "1",
        MANUSCRIPT_VARIABLE: "1" if manuscript else None,
        "QLAB_SCHEDULER": scheduler,
    }
    environment = {name: value for name, value in options.items() if value}
    if core_count:
        environment |= get_thread_variables(
            max(min(core_count, os.cpu_count() or 1) // worker_count, 1)
        )

    results: list[execution.RunResult] = []
    batch_id, next_index_time = uuid.uuid4().hex[:12], 0.0
    with ThreadPoolExecutor(worker_count) as pool:
        for stage in stages:
            kernels = [Kernel(environment, timeout) for _ in stage]
            pending_futures = {
                pool.submit(execution.run_job, job, output_directory, kernel, batch_id)
                for job, kernel in zip(stage, kernels, strict=True)
            }
            is_interrupted = False
            while pending_futures:
                try:
                    for future in wait(pending_futures, TICK_SECONDS, FIRST_COMPLETED).done:
                        pending_futures.remove(future)
                        results.append(future.result())
                        on_result(results[-1])
                        if not pending_futures or time.monotonic() > next_index_time:
                            start_time = time.monotonic()
                            index.write_index(output_directory)
                            next_index_time = (
                                start_time
                                + (time.monotonic() - start_time) / MAX_INDEX_TIME_FRACTION
                            )
                    for kernel in kernels:
                        kernel.tick()
                except BaseException as error:
                    pending_futures = {future for future in pending_futures if not future.cancel()}
                    for kernel in kernels:
                        kernel.stop("interrupted")
                    if not isinstance(error, KeyboardInterrupt):
                        raise
                    is_interrupted = True
            if is_interrupted:
                raise KeyboardInterrupt
    return results
