"""What the benchmarks share: timing, and Markdown tables."""

import os
import platform
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness import ROOT

MEASUREMENTS = ROOT / "docs" / "measurements"


def best_seconds(work: Callable[[], Any], patience: float = 1.0) -> float:
    """Return the fastest of at least two calls, and of as many more as fit in `patience` seconds."""
    times: list[float] = []
    while len(times) < 2 or (sum(times) < patience and len(times) < 50):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float  # resident; never less than the calling process's own peak


def cost_of_python(*arguments: object) -> Cost:
    """Run Python in a new process, and return what the whole of it cost."""
    started, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    silenced = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=silenced), 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak)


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
