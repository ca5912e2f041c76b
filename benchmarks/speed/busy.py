"""The app on a machine whose cores are all taken by other programs, beside an earlier commit."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common import checkout, report
from benchmarks.speed.playground import SETTINGS
from harness import ROOT
from harness.driving import PEER, served
from harness.protocol import Client

MOST_SECONDS = 90
STEPS: dict[str, Callable[[Client], object]] = {
    "Open the playground": lambda client: client.go("playground", SETTINGS["UCMFH"]),
    "Move the seed five times": lambda client: [client.slide("Seed", f"{tens}0") for tens in range(1, 6)],
    "The Features lesson at 64 bits": lambda client: client.go("how_it_works", "lesson=features&length=64"),
}


def waits(root: Path, home: str) -> list[str]:
    """Return each step's seconds on a new server."""
    found = []
    with (
        ThreadPoolExecutor(1) as pool,
        served(home, PYTHONPATH=str(root / "core")) as at,
        Client(at) as client,
    ):
        for step in STEPS.values():
            started, answer = time.perf_counter(), pool.submit(step, client)
            if wait([answer], MOST_SECONDS).not_done:
                return found + [f"over {MOST_SECONDS}"] + ["not reached"] * (len(STEPS) - len(found) - 1)
            answer.result()
            found.append(f"{time.perf_counter() - started:.1f}")
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as others:
        roots = ROOT, checkout(PEER, Path(scratch))
        for _ in range(os.cpu_count() or 1):
            others.callback(
                others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill
            )
        rows = zip(STEPS, *(waits(root, scratch) for root in roots), strict=True)
    report("With one busy process a core", ["Wait", "Now, s", f"{PEER}, s"], rows)


if __name__ == "__main__":
    main()
