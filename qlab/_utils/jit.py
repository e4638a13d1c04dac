"""Compilation with numba, through a disk cache that recovers from corrupt files."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _RecoveringCache(FunctionCache):
    """Treats an entry that cannot be loaded as a cache miss."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        # Unpickling corrupt bytes can raise any exception type.
        except Exception:
            self.flush()
            return None


def compile_cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like ``numba.njit(cache=True, **options)``."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        dispatcher._cache = _RecoveringCache(function)
        return dispatcher

    return decorate
