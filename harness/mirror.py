"""A loopback stand-in for the hosts of Wiki and COCO."""

import contextlib
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ZIP = "annotations/annotations_trainval2017.zip"


class Mirror(ThreadingHTTPServer):
    """Serves `files` by path. `faults` gives a path's next answers: "cut", "stall", "whole" or a status."""

    request_queue_size = 64

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.faults, self.asked, self.closing = files, {}, [], threading.Event()
        url, checksum = f"http://127.0.0.1:{self.server_port}/", sha256(files.get(ZIP, b""))
        self.variables = {"CROSSBITS_WIKI_URL": url, "CROSSBITS_COCO_URL": url}
        self.variables["CROSSBITS_COCO_SHA256"] = checksum


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, start = self.path[1:], int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.asked.append((path, start))
        faults, data = self.server.faults.get(path), self.server.files.get(path)
        fault = faults.pop(0) if faults else None
        start = 0 if fault == "whole" else start
        if data is None or start >= len(data) or isinstance(fault, int):
            self.send_error(fault or (404 if data is None else 416))
            return
        body = data[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2] if fault in ("cut", "stall") else body)
        if fault == "stall":
            self.server.closing.wait(60)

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


def stand_in(data):
    """Return the files of the benchmark data's copies of both hosts."""
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for root in (data / "coco", data / "wiki" / "original")
        for path in root.rglob("*.*")
    }
