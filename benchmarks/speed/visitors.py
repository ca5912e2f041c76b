"""A class of 30 on one served app: how long they wait, whether their data stays apart, and the memory."""

import io
import random
import re
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.common import report
from benchmarks.search.sample import read_items
from crossbits import Collection
from crossbits.utils.paths import SAMPLE_DATA
from harness.driving import server_process
from harness.protocol import Client

VISITORS, ROUNDS = 30, 6
PAUSE_SECONDS = 5  # at most, between one visitor's answer and their next move
BEHIND_A_PROXY = {"X-Forwarded-For": "class"}
Waits = dict[str, list[float]]


def photo(row: dict[str, str]) -> bytes:
    """Return one of the sample's pictures as a JPEG of about 2 MB."""
    pixels = np.asarray(Image.open(SAMPLE_DATA / row["image"]).convert("RGB").resize((2000, 2000)))
    grain, file = np.random.default_rng(0).integers(0, 24, pixels.shape, np.uint8), io.BytesIO()
    Image.fromarray(np.maximum(pixels, grain) - grain).save(file, "JPEG", quality=92)
    return file.getvalue()


def shown(client: Client) -> list[str]:
    return re.findall(r'<img class="picture" src="[^"]+" alt="([^"]+)"', client.html())


def one_round(address: str, token: str, row: dict[str, str], picture: bytes, waits: Waits) -> str:
    """Search, upload and move sliders, checking each answer. Return the link to the upload's hits."""
    rng = random.Random(token + row["title"])

    def timed(what: str, move: Callable[[], Client]) -> Client:
        time.sleep(rng.uniform(0, PAUSE_SECONDS))
        started = time.perf_counter()
        client = move()
        waits[what].append(time.perf_counter() - started)
        return client

    def library(**query: object) -> list[str]:
        return [hit.image for hit in Collection.sample().search(k=12, rerank=False, **query)]

    with timed("Open the search page", lambda: Client(address, token, BEHIND_A_PROXY)) as client:
        timed("Type words", lambda: client.type("Type a few words", row["title"]))
        assert shown(client) == library(text=row["title"])
        timed("Upload a picture", lambda: client.upload("Or upload a picture", {"mine.jpg": picture}))
        assert shown(client) == library(image=picture)
        link = client.query
        method = rng.choice(["ucmfh", "plmh"])
        timed("Open the playground", lambda: client.go("playground", f"method={method}"))
        for label in ("Seed", "mu"):
            stop = rng.choice(client.labelled("slider", label).options)
            timed("Move a slider, which retrains", lambda: client.slide(label, stop))  # noqa: B023
            assert len(client.all("metric")) == 2
    return link


def main() -> None:
    rows, tokens = read_items()[:: 2 * 3], [f"{visitor:032x}" for visitor in range(VISITORS)]
    waits: Waits = defaultdict(list)
    peaks, done = [0], threading.Event()
    with tempfile.TemporaryDirectory() as home, server_process(Path(home)) as (address, server):

        def watch_memory() -> None:
            while not done.wait(0.1):
                peaks[-1] = max(peaks[-1], psutil.Process(server.pid).memory_info().rss)

        threading.Thread(target=watch_memory, daemon=True).start()
        for turn in range(ROUNDS):
            own = rows[turn * VISITORS :][:VISITORS]
            moves = [(address, token, row, photo(row), waits) for token, row in zip(tokens, own, strict=True)]
            with ThreadPoolExecutor(VISITORS) as pool:
                links = list(pool.map(lambda move: one_round(*move), moves))
            peaks.append(0)
        for token, link in zip(tokens, links[1:], strict=False):
            with Client(f"{address}/?{link}", token, BEHIND_A_PROXY) as neighbour:
                assert not shown(neighbour), "A visitor saw another's upload."
        done.set()
    waits["All"] = [seconds for part in waits.values() for seconds in part]
    report(
        f"{VISITORS} visitors at once, on the same cores as the server",
        ["Move", "Count", "Median, s", "Slowest, s"],
        ([what, len(part), f"{np.median(part):.2f}", f"{max(part):.2f}"] for what, part in waits.items()),
    )
    megabytes = [f"{peak / 1e6:,.0f}" for peak in peaks[:ROUNDS]]
    report("Memory", ["Round", *range(1, ROUNDS + 1)], [["The server's peak memory, MB", *megabytes]])


if __name__ == "__main__":
    main()
