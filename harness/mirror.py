"""A loopback stand-in for the hosts of Wiki, COCO and the models."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ZIP = "annotations/annotations_trainval2017.zip"
COMMIT = "a" * 40


class Mirror(ThreadingHTTPServer):
    """Serves `files` by path. `faults` gives a path's next answers: "cut", "stall", "portal" or a status."""

    request_queue_size = 64

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.faults, self.asked, self.closing = files, {}, [], threading.Event()
        self.url, self.token = f"http://127.0.0.1:{self.server_port}", None
        self.variables = {"CROSSBITS_WIKI_URL": self.url, "CROSSBITS_COCO_URL": self.url}
        self.variables["CROSSBITS_COCO_SHA256"] = sha256(files.get(ZIP, b""))


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.begin(200, self.server.files[self.path[1:]])

    def do_GET(self):
        path = self.path[1:].partition("?")[0]
        self.server.asked.append(path)
        faults, data = self.server.faults.get(path), self.server.files.get(path)
        fault = faults.pop(0) if faults else None
        if self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            fault = 401
        if data is None or isinstance(fault, int):
            self.begin(fault or 404, b"")
            return
        if fault == "portal":
            data = b"<html>Sign in</html>"
        self.begin(200, data)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(data[: len(data) // 2] if fault in ("cut", "stall") else data)
        if fault == "stall":
            self.server.closing.wait(60)

    def begin(self, status, data):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("ETag", sha256(data))
        self.send_header("X-Repo-Commit", self.path.partition("/resolve/")[2][:40])
        if status == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(files):
    with Mirror(files) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield mirror
        finally:
            mirror.closing.set()
            mirror.shutdown()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def hub_model(model, files, commit=COMMIT):
    """Return what Hugging Face serves for a model with these files."""
    info = json.dumps({"id": model, "sha": commit}).encode()
    tree = [{"type": "file", "path": name, "size": len(data), "oid": commit} for name, data in files.items()]
    return {
        **{f"api/models/{model}{end}": info for end in ("", "/revision/main", f"/revision/{commit}")},
        f"api/models/{model}/tree/{commit}": json.dumps(tree).encode(),
        **{f"{model}/resolve/{commit}/{name}": data for name, data in files.items()},
    }


def stand_in(data):
    """Return the files of the benchmark data's copies of both hosts."""
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for root in (data / "coco", data / "wiki" / "original")
        for path in root.rglob("*.*")
    }
