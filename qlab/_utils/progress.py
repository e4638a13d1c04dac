"""Progress bars that appear only for long work, and only for its outermost loop."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from tqdm import tqdm

from qlab._utils.files import get_run_directory

DELAY_SECONDS = 2
_is_suppressed = ContextVar("is_progress_suppressed", default=False)


@contextmanager
def track_progress(total: int, title: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that adds finished steps to a bar of ``total`` steps."""
    if _is_suppressed.get() or multiprocessing.parent_process() is not None:
        with suppress_progress():
            yield lambda _steps: None
        return
    # Bars are always text, because a saved notebook cannot restore a widget. A batch run relays
    # stderr to its terminal; JupyterLab gets stdout, because stderr leaves an empty red box.
    is_relayed, is_in_kernel = get_run_directory() is not None, "ipykernel.kernelapp" in sys.modules
    bar = tqdm(
        total=total,
        desc=title,
        bar_format="{desc}: {percentage:3.0f}%|{bar:20}| {n_fmt}/{total_fmt}, {remaining} left",
        delay=DELAY_SECONDS,
        leave=False,
        file=sys.stdout if is_in_kernel and not is_relayed else sys.stderr,
        # None disables the bar if the stream is not a terminal, as in a log file.
        disable=False if is_relayed or is_in_kernel else None,
    )
    with bar, suppress_progress():
        yield bar.update


@contextmanager
def suppress_progress() -> Iterator[None]:
    """Hide all progress bars within the context."""
    with _is_suppressed.set(True):
        yield
