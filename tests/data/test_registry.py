import hashlib
import http.server
import socket
import threading

import pytest

from qlab import data
from qlab._utils.errors import DataUnavailableError
from qlab.data import _registry

CONTENTS = b"words " * 5000


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(404 if self.path == "/absent" else 200)
        self.send_header("Content-Length", str(len(CONTENTS)))
        self.end_headers()
        self.wfile.write(
            {"/wrong": CONTENTS.upper(), "/cut": CONTENTS[:99]}.get(self.path, CONTENTS)
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def register_dataset(server, tmp_path, monkeypatch):
    """Replace the registry with a single data set on the loopback server."""

    def register_dataset(route, port=server.server_port):
        source = {
            "url": f"http://127.0.0.1:{port}/{route}",
            "sha256": hashlib.sha256(CONTENTS).hexdigest(),
        }
        monkeypatch.setattr(
            _registry, "load_sources", lambda: {"toy": {"files": {"toy/a.txt": source}}}
        )

    register_dataset("good")
    monkeypatch.setenv("QLAB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("QLAB_OFFLINE")
    return register_dataset


def test_fetch_downloads_once_and_replaces_a_corrupt_file(register_dataset, server):
    path = data.fetch("toy")["a.txt"]
    data.fetch("toy")
    assert (path.read_bytes(), len(server.requests)) == (CONTENTS, 1)
    path.write_bytes(b"damaged")
    assert data.fetch("toy")["a.txt"].read_bytes() == CONTENTS


@pytest.mark.parametrize(
    ("route", "message"),
    [("wrong", "wrong checksum"), ("cut", "cut off"), ("absent", "status 404")],
)
def test_fetch_leaves_no_file_after_a_failed_download(register_dataset, tmp_path, route, message):
    register_dataset(route)
    with pytest.raises(DataUnavailableError, match=message):
        data.fetch("toy")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_fetch_reports_a_connection_failure(register_dataset):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        register_dataset("good", unused_socket.getsockname()[1])
        with pytest.raises(DataUnavailableError, match="no connection"):
            data.fetch("toy")


def test_fetch_reads_a_read_only_cache_without_writing(register_dataset):
    path = data.fetch("toy")["a.txt"]
    expected_mtimes = path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns
    path.parent.chmod(0o555)
    assert data.fetch("toy")["a.txt"] == path
    assert (path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns) == expected_mtimes
    path.parent.chmod(0o755)


def test_fetch_reports_an_unwritable_data_directory(register_dataset, tmp_path, monkeypatch):
    # Permissions do not apply to root, but no user can create a directory inside a file.
    (tmp_path / "file").touch()
    monkeypatch.setenv("QLAB_DATA", str(tmp_path / "file"))
    with pytest.raises(DataUnavailableError, match="Set QLAB_DATA"):
        data.fetch("toy")


def test_load_or_example_uses_the_example_offline_unless_required(
    register_dataset, server, monkeypatch
):
    def load_dataset(required):
        return data.load_or_example(lambda: data.fetch("toy"), list, "nothing", required=required)

    monkeypatch.setenv("QLAB_OFFLINE", "1")
    loaded = load_dataset(False)
    assert (loaded.data, loaded.is_example, server.requests) == ([], True, [])
    assert "built-in example instead: nothing" in loaded.notes[0]
    with pytest.raises(DataUnavailableError, match="QLAB_OFFLINE"):
        load_dataset(True)
    monkeypatch.delenv("QLAB_OFFLINE")
    assert not load_dataset(True).is_example


def test_fetch_command_names_each_unavailable_dataset(qlab, tmp_path):
    result = qlab("fetch", "med", "cora", cwd=tmp_path, QLAB_DATA=str(tmp_path))
    assert result.returncode == 2
    assert ["'med'" in line for line in result.stderr.splitlines()] == [True, False]
