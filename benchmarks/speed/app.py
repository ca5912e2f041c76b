"""How long a visitor waits for results and a refit, and what a large collection costs."""

import io
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from benchmarks.common import cost_of_python, report
from benchmarks.search.sample import read_items
from benchmarks.speed.scale import write_vectors
from crossbits import Collection
from crossbits.collection import paired_features
from crossbits.hashing.registry import make_model, method_title
from crossbits.utils.paths import SAMPLE_DATA
from harness.driving import BROWSER, chromium, new_visitor, served, server_process
from harness.protocol import Client

METHODS = ("ucmfh", "scmfh", "plmh", "kcmfh")
SIZES, LAUNCHES, REDRAWS = (30_000, 300_000), 3, 20


def seconds_each(work: Callable[[Any], Any], inputs: Iterable[Any]) -> list[float]:
    times = []
    for given in inputs:
        started = time.perf_counter()
        work(given)
        times.append(time.perf_counter() - started)
    return times


def cells(seconds: list[float]) -> list[str]:
    return [f"{1e3 * value:,.{1 if value < 0.1 else 0}f}" for value in (np.median(seconds), max(seconds))]


def large_photo() -> bytes:
    """Return a 12-megapixel JPEG with a camera's grain, which is what makes one slow to decode."""
    pixels = np.asarray(
        Image.open(SAMPLE_DATA / read_items()[0]["image"]).convert("RGB").resize((4000, 3000))
    )
    grain, file = np.random.default_rng(0).normal(0, 8, pixels.shape), io.BytesIO()
    Image.fromarray((0.8 * pixels + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    return file.getvalue()


def library() -> None:
    sample, photo, paired = Collection.sample(), large_photo(), paired_features("sample")
    sample.search("horse")
    titles = [row["title"] for row in read_items()[::5]]
    rows = [
        ["A text query", *cells(seconds_each(sample.search, titles))],
        [
            f"A 12-megapixel JPEG of {len(photo) / 1e6:.0f} MB",
            *cells(seconds_each(partial(sample.search, None), [photo] * 5)),
        ],
    ]
    chosen = np.random.default_rng(0).permutation(len(paired.items))[:1_000]
    views, labels = [view[chosen] for view in paired.views], [paired.labels[i] for i in chosen]
    for method in METHODS:
        models = [make_model(method, n_bits=32, random_state=seed) for seed in range(6)]
        times = seconds_each(lambda model: model.fit(views, labels), models)[1:]
        rows.append([f"Refit {method_title(method)}, 1,000 items, 32 bits", *cells(times)])
    report("On the sample", ["Work", "Median, ms", "Slowest, ms"], rows)


def in_a_browser() -> None:
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        launches = []
        for _ in range(3):
            page, started = new_visitor(browser), time.perf_counter()
            with served(Path(home)) as address:
                page.goto(address)
                page.locator(".st-key-hits img.picture").first.wait_for()
                launches.append(time.perf_counter() - started)
                page.context.close()
        rows = [["Launch to the first hits", *cells(launches)]]
    report("In Chromium, on the same cores as the server", ["Wait", "Median, ms", "Slowest, ms"], rows)


def page_costs(home: Path, page: str, queries: list[str]) -> tuple[float, float, float]:
    """Return a new server's CPU seconds up to its first page and for each further one, and its peak MB."""
    with server_process(home) as (address, server), ThreadPoolExecutor(1) as watcher:
        process, done = psutil.Process(server.pid), threading.Event()

        def peak_megabytes() -> float:
            peak = 0
            while not done.wait(0.01):
                peak = max(peak, process.memory_info().rss)
            return peak / 1e6

        peak = watcher.submit(peak_megabytes)
        try:
            with Client(f"{address}/{page}?collection=large") as client:
                first = sum(process.cpu_times()[:2])
                for query in queries:
                    assert 'class="card' in client.go(page, f"collection=large&{query}").html()
                further = (sum(process.cpu_times()[:2]) - first) / len(queries)
        finally:
            done.set()
        return first, further, peak.result()


def large_collections() -> None:
    moves = {
        "collections": [f"page={80 * turn + 2}" for turn in range(REDRAWS)],
        "search": [f"like={1000 * turn}" for turn in range(REDRAWS)],
    }
    costs: dict[str, list[np.ndarray]] = {page: [] for page in moves}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            home, vectors = Path(scratch), Path(scratch, "vectors.npy")
            write_vectors(vectors, size)
            cost_of_python("-m", "crossbits", "build", vectors, home / "collections" / "large")
            for page, queries in moves.items():
                costs[page].append(np.min([page_costs(home, page, queries) for _ in range(LAUNCHES)], axis=0))
    measures = (("launch and first page, CPU s", 1, 2), ("a further page, CPU ms", 1e3, 0), ("peak MB", 1, 0))
    rows = [
        [
            f"{page.title()}: {what}",
            *(f"{unit * cost[i]:.{digits}f}" for cost in both),
            f"{both[1][i] / both[0][i]:.2f}x",
        ]
        for page, both in costs.items()
        for i, (what, unit, digits) in enumerate(measures)
    ]
    report("The server, on a collection of vectors", ["", *map("{:,} items".format, SIZES), "Growth"], rows)


if __name__ == "__main__":
    library()
    large_collections()
    if BROWSER:
        in_a_browser()
    else:
        print("\nThe waits in a browser were not measured: they need Chromium on the PATH.")
