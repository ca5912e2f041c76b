"""How the time and memory of `crossbits build` grow with the number of pictures."""

import argparse
import csv
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import report
from crossbits import Collection
from crossbits.utils.paths import SAMPLE_DATA


def write_pictures(folder: Path, count: int) -> list[tuple[str, str]]:
    """Write distinct 400 by 300 JPEGs, each of two of the sample's pictures, and return them with texts."""
    with (SAMPLE_DATA / "items.csv").open(newline="", encoding="utf-8") as file:
        items = [(Image.open(SAMPLE_DATA / row["image"]).copy(), row["text"]) for row in csv.DictReader(file)]
    rng, rows = np.random.default_rng(0), []
    for number in range(count):
        scene, parts = Image.new("RGB", (400, 300), "white"), rng.choice(len(items), 2)
        for left, part in zip((0, 200), parts, strict=True):
            scene.paste(items[part][0], (left + int(rng.integers(40)), int(rng.integers(140))))
        scene.save(folder / f"{number}.jpg")
        rows.append((f"{number}.jpg", " ".join(items[part][1] for part in parts)))
    return rows


def build(table: Path, target: Path) -> tuple[float, float]:
    """Return the seconds and the peak resident megabytes of the command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "crossbits", "build", str(table), str(target)]
    silenced = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=silenced), 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000, 20_000])
    sizes, table = parser.parse_args().sizes, []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = write_pictures(folder, max(sizes))
        for size in sizes:
            with (folder / "items.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([("image", "text"), *rows[:size]])
            seconds, peak = build(folder / "items.csv", folder / str(size))
            stored = sum(file.stat().st_size for file in (folder / str(size)).iterdir())
            table.append(
                [size, f"{seconds:.0f}", f"{1e3 * seconds / size:.1f}", f"{peak:,.0f}", f"{stored / 1e6:.0f}"]
            )
        for row in table:
            row[0] = f"{len(Collection.open(folder / str(row[0]))):,}"
    report("Building a collection", ["Pictures", "Seconds", "ms a picture", "Peak MB", "MB on disk"], table)


if __name__ == "__main__":
    main()
