"""File reading with size limits, encoding detection, checksums and atomic writes."""

import gzip
import hashlib
import os
import re
import uuid
import zlib
from pathlib import Path

lazy import chardet

from qlab._utils.errors import QlabError, check_limit

PathLike = str | os.PathLike[str]
MAX_FILE_BYTES = 2 * 1024**3
# A file may decompress to the larger of this size and this multiple of its size on disk.
MIN_UNPACKED_LIMIT_BYTES, MAX_COMPRESSION_RATIO = 64 * 1024**2, 200
# chardet's confidence is below this for mixed encodings, such as UTF-8 with an invalid byte.
MIN_ENCODING_CONFIDENCE = 0.01
RUN_DIRECTORY_VARIABLE, MANUSCRIPT_VARIABLE = "QLAB_RUN_DIR", "QLAB_MANUSCRIPT"
# A run's kernel lists the data sets that it used here, for run.json.
USED_INPUTS_FILENAME = ".used-files"
# Metadata files that file managers and Python create.
_SYSTEM_FILE_PATTERN = re.compile(
    r"(^|/)(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini|__pycache__/.*)$"
)


def get_run_directory() -> Path | None:
    """Return the output directory of the current batch run, or None outside a batch run."""
    return (
        Path(os.environ[RUN_DIRECTORY_VARIABLE]) if RUN_DIRECTORY_VARIABLE in os.environ else None
    )


def record_used_inputs(checksums: dict[str, str]) -> None:
    """Append data set or model files, by name and checksum, to the batch run's inputs."""
    if (run_directory := get_run_directory()) and run_directory.is_dir():
        with (run_directory / USED_INPUTS_FILENAME).open("a") as stream:
            stream.writelines(f"{name}\t{digest}\n" for name, digest in checksums.items())


def check_readable_file(path: PathLike) -> Path:
    """Return ``path`` if it is a readable file of at most `MAX_FILE_BYTES`."""
    file = Path(path).expanduser()
    if not file.is_file():
        problem = "is a directory, not a file" if file.is_dir() else "does not exist"
        raise QlabError(f"{file.name} {problem}.")
    if not os.access(file, os.R_OK):
        raise QlabError(f"{file.name} cannot be read: permission denied.")
    check_limit(file.name, file.stat().st_size, "bytes", MAX_FILE_BYTES)
    return file


def _get_unpacked_size_limit(file: Path) -> int:
    """Return the maximum size of ``file`` after decompression, in bytes."""
    return min(
        max(MIN_UNPACKED_LIMIT_BYTES, MAX_COMPRESSION_RATIO * file.stat().st_size), MAX_FILE_BYTES
    )


def check_unpacked_size(file: Path, byte_count: float) -> None:
    """Raise `LimitError` if ``file`` would expand to an excessive ``byte_count`` in memory."""
    remedy = "If it is meant to be that large, save it as plain CSV."
    check_limit(
        file.name, byte_count, "bytes or more when unpacked", _get_unpacked_size_limit(file), remedy
    )


def read_bytes(path: PathLike) -> bytes:
    """Return a file's contents, decompressed if it is gzip."""
    file = check_readable_file(path)
    contents = file.read_bytes()
    if contents.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(file) as stream:
                # Seeking decompresses the stream without buffering it.
                check_unpacked_size(file, stream.seek(_get_unpacked_size_limit(file) + 1))
            return gzip.decompress(contents)
        except (OSError, EOFError, zlib.error) as error:
            raise QlabError(f"{file.name} is a damaged gzip file: {error}.") from None
    return contents


def decode_text(contents: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """Return text without a byte-order mark, and ``encoding`` or else the detected encoding."""
    if not encoding and contents:
        era = chardet.EncodingEra.MODERN_WEB
        detection = chardet.detect(
            contents, encoding_era=era, max_bytes=len(contents), prefer_superset=True
        )
        if not detection["encoding"] or detection["confidence"] < MIN_ENCODING_CONFIDENCE:
            raise QlabError(
                f"{name} is not text in any one encoding: it is binary, damaged or mixed. Save it "
                "as UTF-8, or set encoding."
            )
        encoding = detection["encoding"]
    encoding = encoding or "utf-8"
    try:
        text = contents.decode(encoding)
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
        raise QlabError(
            f"{name} cannot be read as {encoding}: line {line} has an invalid byte. Set encoding."
        ) from None
    except LookupError:
        raise QlabError(f"Unknown encoding {encoding!r}.") from None
    is_ascii = text.isascii() and contents.isascii()
    return text.removeprefix("\ufeff"), "ASCII" if is_ascii else encoding


def list_files(directory: Path) -> list[Path]:
    """List the files in ``directory`` recursively, sorted and without system metadata files."""
    files = filter(Path.is_file, directory.rglob("*"))
    return sorted(
        file
        for file in files
        if not _SYSTEM_FILE_PATTERN.search(file.relative_to(directory).as_posix())
    )


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file, or of the names and contents of the files in a directory."""
    if path.is_dir():
        entries = [
            (file.relative_to(path).as_posix(), compute_checksum(file)) for file in list_files(path)
        ]
        return hashlib.sha256(ascii(entries).encode()).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_atomically(path: Path, contents: str | bytes) -> None:
    """Write ``contents`` to a temporary file and rename it to ``path``, creating directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}")
    encoded = contents.encode(errors="replace") if isinstance(contents, str) else contents
    try:
        temporary_path.write_bytes(encoded)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
