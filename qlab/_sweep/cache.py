"""The disk cache of sweep points, used when a sweep is called with ``cache=True``."""

import contextlib
import pickle
from pathlib import Path

from qlab._sweep.fingerprint import Fingerprint, describe_environment
from qlab._sweep.points import Columns, Point
from qlab._utils.caches import get_cache_directory
from qlab._utils.files import write_atomically


class PointCache:
    """The cached results of one sweep, in one file per point.

    ``shared_fingerprint`` covers the sweep's function and its fixed arguments.
    """

    def __init__(self, shared_fingerprint: Fingerprint, points: list[Point]) -> None:
        self._shared_fingerprint = shared_fingerprint
        sweep_digest = Fingerprint(describe_environment(), shared_fingerprint.digest).digest
        self._directory = get_cache_directory() / "sweeps" / sweep_digest
        checksums: dict[Path, str] = {}
        self._point_fingerprints = [
            Fingerprint(sorted(point.items()), checksums=checksums) for point in points
        ]

    def load_result(self, index: int) -> Columns | None:
        """Return the cached result of point ``index``, or None if it is missing or corrupt."""
        try:
            path = self._directory / self._point_fingerprints[index].digest
            return pickle.loads(path.read_bytes())
        except Exception:
            return None

    def save_result(self, index: int, result: Columns) -> None:
        """Cache the result of point ``index``, unless an input file changed during the sweep."""
        fingerprint = self._point_fingerprints[index]
        if not (self._shared_fingerprint.has_modified_files() or fingerprint.has_modified_files()):
            # A full or read-only disk, or an unpicklable result, only causes a later cache miss.
            with contextlib.suppress(OSError, pickle.PickleError, TypeError, AttributeError):
                write_atomically(self._directory / fingerprint.digest, pickle.dumps(result))
