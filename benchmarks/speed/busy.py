"""The app on a machine whose cores are all taken by other programs, beside an idle one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

from benchmarks.common import report
from harness.driving import served
from harness.protocol import Client

MOST_SECONDS = 90
STEPS: dict[str, Callable[[Client], object]] = {
    "Open the playground": lambda client: client.go("playground", ""),
    "Move the seed five times": lambda client: [client.slide("Seed", f"{tens}0") for tens in range(1, 6)],
    "The Features lesson at 64 bits": lambda client: client.go("how_it_works", "lesson=features&length=64"),
}


def waits(home: str) -> list[str]:
    """Return each step's seconds on a new server."""
    found = []
    with (
        ThreadPoolExecutor(1) as pool,
        served(home) as at,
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
        idle = waits(scratch)
        for _ in range(os.cpu_count() or 1):
            others.callback(
                others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill
            )
        rows = zip(STEPS, waits(scratch), idle, strict=True)
    report("With one busy process a core", ["Wait", "Busy, s", "Idle, s"], rows)


if __name__ == "__main__":
    main()
