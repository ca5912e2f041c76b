"""A class of 30 on one served app, beside one visitor alone: their waits, their privacy, and the memory."""

import io
import random
import re
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from itertools import cycle

import numpy as np
import psutil
from PIL import Image

from benchmarks.common import report
from benchmarks.search.sample import read_items
from crossbits import Collection
from crossbits.utils.paths import SAMPLE_DATA
from harness.driving import server_process
from harness.protocol import Client

VISITORS, ROUNDS = 30, 4
PAUSE_SECONDS = 5  # at most, between one visitor's answer and their next move
BEHIND_A_PROXY = {"X-Forwarded-For": "class"}
PLAYGROUNDS = ("method=ucmfh", "method=plmh")
Waits = dict[str, list[float]]


def photo(row: dict[str, str]) -> bytes:
    """Return one of the sample's pictures as a JPEG of about 2 MB."""
    pixels = np.asarray(Image.open(SAMPLE_DATA / row["image"]).convert("RGB").resize((2000, 2000)))
    grain, file = np.random.default_rng(0).integers(0, 24, pixels.shape, np.uint8), io.BytesIO()
    Image.fromarray(np.maximum(pixels, grain) - grain).save(file, "JPEG", quality=92)
    return file.getvalue()


def shown(client: Client) -> list[str]:
    return re.findall(r'<img class="picture" src="[^"]+" alt="([^"]+)"', client.html())


def timed(seconds: list[float], move: Callable[[], Client]) -> Client:
    started = time.perf_counter()
    client = move()
    seconds.append(time.perf_counter() - started)
    return client


def one_round(address: str, token: str, row: dict[str, str], picture: bytes, waits: Waits) -> str:
    """Search, upload and move sliders, checking each answer. Return the link to the upload's hits."""
    rng = random.Random(token + row["title"])

    def after_a_pause(what: str, move: Callable[[], Client]) -> Client:
        time.sleep(rng.uniform(0, PAUSE_SECONDS))
        return timed(waits[what], move)

    def check_hits(**query: object) -> None:
        expected = [hit.image for hit in Collection.sample().search(k=12, rerank=False, **query)]
        assert shown(client) == expected

    with after_a_pause("Open the search page", lambda: Client(address, token, BEHIND_A_PROXY)) as client:
        after_a_pause("Type words", lambda: client.type("Type a few words", row["title"]))
        check_hits(text=row["title"])
        after_a_pause("Upload a picture", lambda: client.upload("Or upload a picture", {"mine.jpg": picture}))
        check_hits(image=picture)
        link = client.query
        settings = rng.choice(PLAYGROUNDS)
        after_a_pause("Open the playground", lambda: client.go("playground", settings))
        for label in ("Seed", "mu"):
            stop = rng.choice(client.labelled("slider", label).options)
            after_a_pause("Move a slider, which retrains", lambda: client.slide(label, stop))  # noqa: B023
            assert len(client.all("metric")) == 2
    return link


def rounds(address: str, waits: Waits, n_visitors: int) -> None:
    """Let everyone work at their own pace, and then try to see a neighbour's upload."""
    rows, tokens = read_items()[:: 2 * 3], [f"{visitor:032x}" for visitor in range(n_visitors)]
    for turn in range(ROUNDS):
        own = rows[turn * n_visitors :][:n_visitors]
        moves = [(address, token, row, photo(row), waits) for token, row in zip(tokens, own, strict=True)]
        with ThreadPoolExecutor(VISITORS) as pool:
            links = list(pool.map(lambda move: one_round(*move), moves))
    for token, link in zip(tokens, links[1:], strict=False):
        with Client(f"{address}/?{link}", token, BEHIND_A_PROXY) as neighbour:
            assert not shown(neighbour), "A visitor saw another's upload."


def in_step(address: str, waits: Waits) -> None:
    """Let everyone move a slider in the same instant, while one more visitor searches."""
    titles, link = (
        cycle(row["title"] for row in read_items()),
        f"{address}/playground?{PLAYGROUNDS[0]}&gamma=0.1",
    )
    seeds = {"the same seed": [50] * VISITORS, "30 different seeds": range(60, 60 + VISITORS)}
    with ExitStack() as sessions, ThreadPoolExecutor(VISITORS) as pool:
        searcher, *clients = (sessions.enter_context(Client(url)) for url in [address, *[link] * VISITORS])
        for what, chosen in seeds.items():
            slides = [
                partial(client.slide, "Seed", str(seed)) for client, seed in zip(clients, chosen, strict=True)
            ]
            moves = [pool.submit(timed, waits[f"In one instant, {what}"], slide) for slide in slides]
            while wait(moves, timeout=0.5).not_done:
                timed(waits["A search meanwhile"], partial(searcher.type, "Type a few words", next(titles)))
            assert all(len(move.result().all("metric")) == 2 for move in moves)


def a_class(n_visitors: int) -> tuple[Waits, float]:
    """Return a new server's waits, and its peak memory in MB."""
    waits: Waits = defaultdict(list)
    peak, done = [0], threading.Event()
    with (
        tempfile.TemporaryDirectory() as home,
        server_process(home) as (address, server),
    ):

        def watch_memory() -> None:
            while not done.wait(0.1) and server.poll() is None:
                peak[0] = max(peak[0], psutil.Process(server.pid).memory_info().rss)

        threading.Thread(target=watch_memory, daemon=True).start()
        rounds(address, waits, n_visitors)
        if n_visitors > 1:
            in_step(address, waits)
        done.set()
    return waits, peak[0] / 1e6


def main() -> None:
    (together, megabytes), (alone, megabytes_alone) = map(a_class, (VISITORS, 1))
    rows = [
        [
            what,
            f"{np.median(own):.2f}",
            f"{max(own):.2f}",
            f"{np.median(alone[what]):.2f}" if alone[what] else "",
        ]
        for what, own in together.items()
    ]
    header = ["Move", "Median, s", "Slowest, s", "Median alone, s"]
    report(f"{VISITORS} visitors at once, on the same cores as the server", header, rows)
    print(
        f"\nThe server's peak memory is {megabytes:,.0f} MB, and {megabytes_alone:,.0f} MB for one visitor."
    )


if __name__ == "__main__":
    main()
