import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.errors import IapError
from orchestrator.settings import Settings
from orchestrator.tasks import load_split, sources
from orchestrator.tasks.builtin import ORIGINS
from orchestrator.tasks.sources import Source, fill_cache

BODY = b'{"question": "What is 2 + 2?", "answer": "#### 4"}\n'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        if self.server.fault == "silence":
            self.rfile.read()
        elif body is None:
            self.send_error(404)
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:9] if self.server.fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.socket.listen(64)
        http.files, http.asked, http.fault = {"/q.jsonl": BODY}, [], None
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(sources, "HOST", f"http://127.0.0.1:{http.server_port}")
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield http
        http.shutdown()


def fetch(folder):
    source = Source("own/q.jsonl", f"{sources.HOST}/q.jsonl", hashlib.sha256(BODY).hexdigest())
    notices = []
    fill_cache([source], folder, notices.append)
    return notices


def test_the_cache_is_reused_and_repaired(server, tmp_path):
    assert "Downloading own/q.jsonl" in fetch(tmp_path)[0]
    assert fetch(tmp_path) == [] and len(server.asked) == 1
    (tmp_path / "own/q.jsonl").write_bytes(b"damaged")
    fetch(tmp_path)
    assert (tmp_path / "own/q.jsonl").read_bytes() == BODY


@pytest.mark.parametrize(
    ("files", "fault", "cause"),
    [
        ({"/q.jsonl": b"another file"}, None, "published checksum"),
        ({}, None, "404"),
        ({"/q.jsonl": BODY}, "cut", "cut off"),
        ({}, "silence", "did not answer"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, monkeypatch, files, fault, cause):
    server.files, server.fault = files, fault
    if fault == "silence":
        monkeypatch.setattr(sources, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(IapError, match=f"{cause}.*IAP_DATA_DIR"):
        fetch(tmp_path)
    assert list((tmp_path / "own").iterdir()) == []


def test_a_refused_connection_points_to_the_data_dir(server, tmp_path, monkeypatch):
    with socket.socket() as closed:  # bound, so that nothing else can be listening there
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(sources, "HOST", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(IapError, match=r"connection failed.*IAP_DATA_DIR"):
            load_split("mmlu", None, Settings(cache_dir=tmp_path, data_dir=None), [].append)


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(IapError, match="IAP_CACHE_DIR"):
        load_split("svamp", None, Settings(cache_dir=tmp_path / "file", data_dir=None), [].append)


@pytest.mark.parametrize(("task", "split"), [one for one in ORIGINS if one[1] in ("all", "dev")])
def test_a_download_gives_the_same_split_as_the_data_dir(server, published, tmp_path, task, split):
    folder = published(task, split)
    server.files = {
        one.url.removeprefix(sources.HOST): (folder / one.path).read_bytes()
        for one in sources.pinned_sources(ORIGINS[task, split])
    }
    downloaded = load_split(task, split, Settings(cache_dir=tmp_path, data_dir=None), [].append)
    assert downloaded == load_split(task, split, Settings(data_dir=folder), pytest.fail)
    assert sorted(server.asked) == sorted(server.files)
