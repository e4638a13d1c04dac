"""Model files from the Hugging Face cache, downloaded if they are missing or corrupt."""

import re
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

lazy import huggingface_hub

from qlab._utils.errors import DataUnavailableError, QlabError
from qlab._utils.files import compute_checksum

LOCAL_COPY_HINT = (
    "Copy its files to this machine (config.json, tokenizer.json, model.safetensors and any other"
    " .json files), and set model to their directory."
)


def resolve_revision(model: str, pinned_revision: str | None) -> str:
    """Return the commit to use: ``pinned_revision`` if it is available, otherwise that of main."""
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model) or Path(model).is_file():
        raise QlabError(f"The model {model!r} is neither a directory nor a name on Hugging Face.")
    with suppress(DataUnavailableError):
        if pinned_revision and fetch_file(model, pinned_revision, "config.json"):
            return pinned_revision
    if config_path := fetch_file(model, None, "config.json"):
        return config_path.parent.name
    raise DataUnavailableError(
        f"The model {model!r} is not a directory, and Hugging Face has no config.json for it."
        f" {LOCAL_COPY_HINT}"
    )


def fetch_file(model: str, revision: str | None, filename: str) -> Path | None:
    """Return the path of a model's file, or None if the hub has confirmed that it does not exist.

    Any other failure raises `DataUnavailableError`: an optional file can change the embeddings.
    """
    cached = huggingface_hub.try_to_load_from_cache(model, filename, revision=revision)
    if cached is not None and not isinstance(cached, str):
        return None
    if cached and not is_corrupt(Path(cached)):
        return Path(cached)
    try:
        # hf_hub_download retries an unreachable hub for 23 s, whereas this request fails at once.
        huggingface_hub.get_hf_file_metadata(
            huggingface_hub.hf_hub_url(model, filename, revision=revision),
            timeout=huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT,
        )
        path = Path(
            huggingface_hub.hf_hub_download(
                model, filename, revision=revision, force_download=bool(cached)
            )
        )
    # The hub's HTTP client has no base class in common with OSError.
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == HTTPStatus.NOT_FOUND and not cached:
            _record_missing_file(model, revision, filename)
            return None
        reason = f"HTTP status {status}" if status else type(error).__name__
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            reason += ". Check the name; a private or gated model needs a token in HF_TOKEN"
        raise DataUnavailableError(
            f"{filename} of the model {model!r} is {'damaged' if cached else 'not cached'}, and"
            f" could not be downloaded from Hugging Face ({reason}). {LOCAL_COPY_HINT}"
        ) from None
    if is_corrupt(path):
        raise DataUnavailableError(f"The download of {model!r} has a damaged {filename}.")
    return path


def is_corrupt(path: Path) -> bool:
    """Return whether ``path`` links to a cache blob whose name is not its SHA-256 checksum."""
    return _get_blob_checksum(path) is not None and _get_blob_checksum(path) != compute_checksum(
        path
    )


def get_checksum(path: Path) -> str:
    """Return the SHA-256 of a file from `fetch_file`, without hashing a verified blob again."""
    return _get_blob_checksum(path) or compute_checksum(path)


def _get_blob_checksum(path: Path) -> str | None:
    blob = path.readlink() if path.is_symlink() else path
    is_checksum = blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name)
    return blob.name if is_checksum else None


def _record_missing_file(model: str, revision: str | None, filename: str) -> None:
    """Write the cache's marker of a missing file, so that the model loads offline later."""
    config_path = huggingface_hub.try_to_load_from_cache(model, "config.json", revision=revision)
    if isinstance(config_path, str):
        snapshot = Path(config_path).parent
        marker = snapshot.parents[1] / ".no_exist" / snapshot.name / filename
        with suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
