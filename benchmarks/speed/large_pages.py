"""What a page costs the app's server on a large collection."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import cost_of_python, report
from benchmarks.speed.scale import write_vectors
from crossbits import Collection
from crossbits.ui.shared.viewer import item_link
from harness.driving import server_process
from harness.protocol import Client

SIZES, LAUNCHES, REDRAWS = (30_000, 300_000), 3, 20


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


def main() -> None:
    costs: dict[str, list[np.ndarray]] = {"collections": [], "search": []}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            home, vectors = Path(scratch), Path(scratch, "vectors.npy")
            write_vectors(vectors, size)
            cost_of_python("-m", "crossbits", "build", vectors, home / "collections" / "large")
            large = Collection.open(home / "collections" / "large")
            moves = {
                "collections": [f"page={80 * turn + 2}" for turn in range(REDRAWS)],
                "search": [f"like={item_link(large, 1000 * turn)}" for turn in range(REDRAWS)],
            }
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
    main()
