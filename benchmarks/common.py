"""What the benchmarks share: where the data is, timing, and Markdown tables."""

import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("CROSSBITS_DATA", ROOT.parent / "shared" / "data"))


def best_seconds(work: Callable[[], Any], patience: float = 1.0) -> float:
    """Return the fastest of at least two calls, and of as many more as fit in `patience` seconds."""
    times: list[float] = []
    while len(times) < 2 or (sum(times) < patience and len(times) < 50):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def report(title: str, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n### {title}\n\n{table(header, rows)}", flush=True)


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"a machine with {os.cpu_count()} cores of {names[0] if names else platform.machine()}"


if __name__ == "__main__":
    print(f"Measured on {hardware()}.")
