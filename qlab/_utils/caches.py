"""Cache directories, with a temporary fallback if the default ones are not writable."""

import atexit
import os
import sys
from pathlib import Path
lazy import shutil
lazy import tempfile

lazy from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return ``QLAB_CACHE``, else the user's cache directory if writable, else a temporary one."""
    if configured_path := os.environ.get("QLAB_CACHE"):
        return Path(configured_path).expanduser()
    directory = user_cache_path("qlab")
    if not _is_writable(directory):
        # Kernels and workers inherit the variable, and so share the temporary directory.
        os.environ["QLAB_CACHE"] = str(directory := _create_temporary_directory())
    return directory


def configure_numba_cache() -> None:
    """Set ``NUMBA_CACHE_DIR`` if the package is read-only, where cached kernels cannot import."""
    if "NUMBA_CACHE_DIR" in os.environ or _is_writable(Path(__file__).with_name("__pycache__")):
        return
    directory = get_cache_directory() / "numba"
    os.environ["NUMBA_CACHE_DIR"] = str(
        directory if _is_writable(directory) else _create_temporary_directory()
    )
    if "numba" in sys.modules:
        sys.modules["numba"].core.config.reload_config()


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK)


def _create_temporary_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="qlab-cache-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)
