"""Downloads of models, against a loopback server that speaks the hub's protocol."""

import hashlib
import http.server
import json
import threading

import huggingface_hub.constants
import pytest

from qlab import QlabError
from qlab._embeddings import checkpoints
from qlab._utils.errors import DataUnavailableError

MODEL, COMMIT = "someone/model", "a" * 40
POOLING_FILE = "pooler/config.json"
FILES = {
    "config.json": json.dumps({"model_type": "bert", "max_position_embeddings": 64}).encode(),
    "tokenizer.json": b"{}",
    "model.safetensors": b"weights" * 1000,
    "modules.json": b'[{"type": "Transformer", "path": ""}, {"type": "Pooling", "path": "pooler"}]',
    POOLING_FILE: b'{"pooling_mode_cls_token": true}',
}


class HubHandler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, _, filename = self.path.partition("/resolve/")[2].partition("/")
        self.server.requests.append(filename)
        exists = filename in FILES and revision in ("main", COMMIT)
        status = self.server.statuses.get(filename, 200 if exists else 404)
        contents = FILES[filename] if status == 200 else b""
        self.send_response(status)
        if status == 200:
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha256(contents).hexdigest()}"')
        self.send_header("Content-Length", str(len(contents)))
        self.end_headers()
        return contents

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.requests, server.statuses = [], {}
        endpoint = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_load_checkpoint_downloads_once_and_then_makes_no_request(server):
    checkpoint = checkpoints.load_checkpoint(MODEL)
    assert checkpoint.pooling == "cls"
    assert checkpoint.weights_path.read_bytes() == FILES["model.safetensors"]
    server.requests.clear()
    assert checkpoints.load_checkpoint(MODEL) == checkpoint
    assert server.requests == []


def test_load_checkpoint_uses_main_where_the_pinned_revision_is_absent(server):
    checkpoint = checkpoints.load_checkpoint(checkpoints.ENGLISH_MODEL)
    assert checkpoint.weights_path.parent.name == COMMIT


@pytest.mark.parametrize("filename", ["modules.json", POOLING_FILE, "tokenizer_config.json"])
def test_load_checkpoint_does_not_take_a_server_error_for_a_missing_file(server, filename):
    server.statuses[filename] = 503
    with pytest.raises(DataUnavailableError, match=f"{filename} .*503"):
        checkpoints.load_checkpoint(MODEL)
    assert server.requests.count(filename) == 1
    server.statuses.clear()
    assert checkpoints.load_checkpoint(MODEL).pooling == "cls"


@pytest.mark.parametrize(
    ("status", "message"), [(401, "HF_TOKEN"), (403, "HF_TOKEN"), (404, "has no config.json")]
)
def test_load_checkpoint_names_the_cause_of_a_rejected_request(server, status, message):
    server.statuses = dict.fromkeys(FILES, status)
    with pytest.raises(DataUnavailableError, match=f"{message}.*set model to their directory"):
        checkpoints.load_checkpoint(MODEL)


def test_load_checkpoint_reports_an_unreachable_hub(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(DataUnavailableError, match="ConnectError"):
        checkpoints.load_checkpoint(MODEL)


def test_load_checkpoint_never_returns_corrupt_weights(server):
    path = checkpoints.load_checkpoint(MODEL).weights_path
    path.write_bytes(bytes(1000) + path.read_bytes()[1000:])
    with pytest.raises(QlabError, match=r"model\.safetensors .* is damaged"):
        checkpoints.load_checkpoint(str(path.parent))
    server.statuses["model.safetensors"] = 503
    with pytest.raises(DataUnavailableError, match=r"model\.safetensors .* is damaged"):
        checkpoints.load_checkpoint(MODEL)
    server.statuses.clear()
    assert (
        checkpoints.load_checkpoint(MODEL).weights_path.read_bytes() == FILES["model.safetensors"]
    )
