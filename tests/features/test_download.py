"""The download's progress and cancelling, against a small stand-in for the hub on loopback."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import pytest

from crossbits.features import download as downloads
from crossbits.features.download import DEFAULT_MODEL, download, local_folder
from harness.mirror import serving, sha256
from tests.optional import needs

COMMIT, SIZE = "a" * 40, 40_000_000


class Hub(BaseHTTPRequestHandler):
    finish_now = threading.Event()

    def do_HEAD(self):
        self.begin(SIZE)

    def do_GET(self):
        if "/resolve/" in self.path:
            self.begin(SIZE)
            self.wfile.write(bytes(SIZE // 2))
            if self.finish_now.wait(30):
                self.wfile.write(bytes(SIZE // 2))
            return
        tree = [{"type": "file", "path": "model.safetensors", "size": SIZE, "oid": "b" * 40}]
        info = {"id": "some/model", "sha": COMMIT, "siblings": [{"rfilename": "model.safetensors"}]}
        body = json.dumps(tree if "/tree/" in self.path else info).encode()
        self.begin(len(body))
        self.wfile.write(body)

    def begin(self, length):
        self.send_response(404 if "missing" in self.path else 200)
        for name, value in {"Content-Length": length, "X-Repo-Commit": COMMIT, "ETag": "b" * 40}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    needs(find_spec("huggingface_hub"), "the extra crossbits[siglip]")
    Hub.finish_now.clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.handle_error = lambda *_: None  # a cancelled download breaks its connection
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # First, so that this process imports the client with its usual settings.
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        yield server
        Hub.finish_now.set()
        server.shutdown()


def test_a_download_reports_can_be_stopped_and_is_then_not_needed_again(hub, tmp_path):
    def stop(stage, done, total):
        if done:
            raise KeyboardInterrupt(total)

    with pytest.raises(KeyboardInterrupt, match="40"):
        download("some/model", stop)
    assert local_folder("some/model") is None and not list(tmp_path.rglob("*.incomplete"))
    Hub.finish_now.set()
    folder = download("some/model", lambda *_: None)
    assert (folder / "model.safetensors").stat().st_size == SIZE
    hub.shutdown()
    assert download("some/model", stop) == folder


def test_a_model_that_the_hub_lacks_says_what_to_do(hub):
    with pytest.raises(OSError, match=r"could not be downloaded.*network.*--model"):
        download("some/missing", lambda *_: None)


@pytest.mark.parametrize("network", ["refuses", "is silent"])
def test_being_offline_gives_one_message_soon(hub, monkeypatch, capfd, network):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if network == "is silent":
            dead.listen()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{dead.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1")
        deadline = time.monotonic() + 30

        def progress(*_):
            assert time.monotonic() < deadline

        with pytest.raises(OSError, match=r"could not be downloaded.*Check its name and the network"):
            download("some/model", progress)
    assert not capfd.readouterr().err


def test_the_default_model_needs_no_client_and_goes_on_from_where_it_stopped(tmp_path, monkeypatch):
    weights = bytes(range(256)) * 20_000
    path = f"{DEFAULT_MODEL}/resolve/{downloads._REVISION}/model.safetensors"
    monkeypatch.setattr(downloads, "_FILES", {"model.safetensors": sha256(weights)})
    monkeypatch.setattr(downloads, "hub", None)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))

    def stop(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with serving({path: weights}) as mirror:
        monkeypatch.setenv("HF_ENDPOINT", mirror.variables["CROSSBITS_WIKI_URL"])
        mirror.faults[path] = ["stall"]
        with pytest.raises(KeyboardInterrupt):
            download(DEFAULT_MODEL, stop)
        assert local_folder(DEFAULT_MODEL) is None
        folder = download(DEFAULT_MODEL, lambda *_: None)
    assert (folder / "model.safetensors").read_bytes() == weights and mirror.asked[-1][1] >= 10**6
    assert download(DEFAULT_MODEL, stop) == folder
    (folder / "model.safetensors").unlink()
    with pytest.raises(OSError, match="Check that you are online"):
        download(DEFAULT_MODEL, stop)
