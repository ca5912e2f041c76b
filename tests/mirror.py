"""A loopback stand-in for the hosts of Wiki and COCO, and small files for it to serve."""

import contextlib
import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import scipy.io
from PIL import Image

from tests import sources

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


def made_up_coco():
    """Return 16 of the sample's pictures in four classes, and one with no object. Most show a "thing" too."""
    files, images, captions, objects = {}, [], [], []
    classes = ["animal", "fruit", "vehicle", "plant", "thing"]
    for number, title in enumerate([*sources.TITLES, "pizza"]):
        name = f"{number:012}.jpg"
        files[f"val2017/{name}"] = sources.saved(Image.open(sources.picture(title)).convert("RGB"), "JPEG")
        images.append({"id": number, "file_name": name, "license": 4, "flickr_url": f"flickr/{number}"})
        captions += [{"image_id": number, "caption": f"{start} {title}.\n"} for start in ("A", 'One, "big"')]
        shown = [] if title == "pizza" else [number // 4] + [4] * bool(number % 4)
        objects += [{"image_id": number, "category_id": kind} for kind in shown]
    common = {"images": images, "licenses": [{"id": 4, "name": "Attribution License", "url": "cc/by"}]}
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for kind, records in (("captions", captions), ("instances", objects)):
            document = {**common, "annotations": records, "categories": categories}
            archive.writestr(f"annotations/{kind}_val2017.json", json.dumps(document))
        archive.writestr("padding", np.random.default_rng(0).bytes(600_000))  # so that it comes in pieces
    return {**files, ZIP: packed.getvalue()}


def made_up_wiki():
    """Return files laid out as Wiki's: 150 training pairs and 60 queries, in three classes."""
    random, features, files = np.random.default_rng(0), {}, {}
    for part, name, count in (("tr", "train", 150), ("te", "test", 60)):
        labels = np.arange(count) % 3
        features[f"I_{part}"] = np.eye(20)[labels] + random.random((count, 20))
        features[f"T_{part}"] = np.eye(10)[labels] + random.random((count, 10))
        files[f"{name}set_txt_img_cat.list"] = "".join(f"a\tb\t{label + 1}\n" for label in labels).encode()
    scipy.io.savemat(packed := io.BytesIO(), features)
    return {"raw_features.mat": packed.getvalue(), **files}
