"""The public data sets: downloaded once from pinned URLs, and verified on every use."""

import os
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
lazy import pooch
lazy import requests

from qlab._utils.caches import get_cache_directory
from qlab._utils.errors import DataUnavailableError, check_choice
from qlab._utils.files import compute_checksum, record_used_inputs, write_atomically
from qlab._utils.progress import track_progress

TIMEOUT_SECONDS = 15
_fetched_paths: dict[str, Path] = {}


@dataclass(frozen=True)
class Loaded[Data]:
    """The ``data``, with the ``notes`` that a report must show if it is the example."""

    data: Data
    notes: tuple[str, ...] = ()

    @property
    def is_example(self) -> bool:
        """Whether ``data`` is the built-in example, so that claims must be marked as not run."""
        return bool(self.notes)


@cache
def load_sources() -> dict[str, Any]:
    """Return each data set's credit and files from sources.toml, by name."""
    return tomllib.loads(Path(__file__).with_name("sources.toml").read_text())


def get_credit(name: str) -> str:
    """Return the authors and the licence of a public data set.

    Parameters
    ----------
    name : str
        The name of the data set, such as "cora".

    Returns
    -------
    str
        The credit line.
    """
    return load_sources()[name]["credit"]


def get_data_directory() -> Path:
    """Return ``QLAB_DATA``, or else a directory in the user's cache."""
    return Path(os.environ.get("QLAB_DATA") or user_cache_path("qlab") / "data").expanduser()


def fetch(name: str) -> dict[str, Path]:
    """Return the files of a public data set, downloading those that are missing or corrupt.

    Every call verifies the files' checksums. The environment variable ``QLAB_DATA`` sets the
    download directory, and ``QLAB_OFFLINE=1`` forbids downloads.

    Parameters
    ----------
    name : str
        The name of the data set, such as "cora".

    Returns
    -------
    dict of str to pathlib.Path
        The path of each file, by file name.

    Raises
    ------
    DataUnavailableError
        If a file is not cached and cannot be downloaded.
    """
    check_choice("data set", name, load_sources())
    files, paths = load_sources()[name]["files"], {}
    with track_progress(len(files), f"Fetching {name}") as advance:
        for relative_path, source in files.items():
            candidate_paths = (
                directory / relative_path
                for directory in (get_data_directory(), _get_transfer_directory())
            )
            verified_paths = (
                path
                for path in candidate_paths
                if os.access(path, os.R_OK) and compute_checksum(path) == source["sha256"]
            )
            paths[relative_path] = next(verified_paths, None) or _download_file(
                name, get_data_directory() / relative_path, **source
            )
            advance(1)
    _fetched_paths.update(paths)
    record_used_inputs({relative_path: source["sha256"] for relative_path, source in files.items()})
    return {path.name: path for path in paths.values()}


def serialize_datasets() -> dict[str, bytes]:
    """Return the files that this process has fetched, for a worker on another machine."""
    return {
        relative_path: path.read_bytes()
        for relative_path, path in _fetched_paths.items()
        if path.is_file()
    }


def install_datasets(files: dict[str, bytes]) -> None:
    """Store the result of `serialize_datasets` where `fetch` finds and verifies it."""
    for relative_path, contents in files.items():
        write_atomically(_get_transfer_directory() / relative_path, contents)


def _get_transfer_directory() -> Path:
    return get_cache_directory() / "lent"


def load_or_example[Data](
    load: Callable[[], Data], example: Callable[[], Data], description: str, *, required: bool
) -> Loaded[Data]:
    """Load a notebook's default data or, if it is unavailable, a built-in example with a notice.

    Parameters
    ----------
    load : callable
        Returns the data, or raises `DataUnavailableError`. It takes no arguments.
    example : callable
        Returns the example. It takes no arguments.
    description : str
        The name of the example in the notice.
    required : bool
        Whether to raise instead of using the example. Set it when the user named the data, or
        requested the paper profile.

    Returns
    -------
    Loaded
        Its ``data`` is the result of ``load`` or ``example``, ``is_example`` says which, and
        ``notes`` contains the notice if the example was used.
    """
    try:
        return Loaded(load())
    except DataUnavailableError as error:
        if required:
            raise
        notice = f"{error} This run uses a built-in example instead: {description}."
        return Loaded(example(), (f"{notice} Claims that need the real data are not run.",))


def _download_file(name: str, path: Path, url: str, sha256: str) -> Path:
    state = "is damaged" if os.access(path, os.R_OK) else "is not on this machine"
    problem = f"The data set {name!r} {state}"
    if os.environ.get("QLAB_OFFLINE") == "1":
        raise DataUnavailableError(f"{problem}, and QLAB_OFFLINE=1 forbids downloads.")

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    try:
        pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent, downloader=downloader)
    except requests.HTTPError as error:
        reason = f"{url} answered with status {getattr(error.response, 'status_code', '?')}"
    except requests.exceptions.ChunkedEncodingError:
        reason = f"the transfer of {url} was cut off"
    except requests.RequestException:
        reason = f"there is no connection to {url}"
    except OSError:
        reason = f"{path.parent} cannot be written to. Set QLAB_DATA to a writable directory"
    except ValueError:
        reason = f"the file at {url} has the wrong checksum"
    else:
        return path
    raise DataUnavailableError(f"{problem}, and {reason}.")
