"""What opening, searching and changing a collection cost as it grows to a million vectors."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.common import best_seconds, cost_of_python, report

WIDTH, N_CLUSTERS, ROWS_AT_ONCE, REPEATS = 768, 1000, 2000, 3


def draw(count: int, seed: int) -> np.ndarray:
    """Return vectors that lie around fixed centres."""
    centres = np.random.default_rng(0).standard_normal((N_CLUSTERS, WIDTH), np.float32)
    rng = np.random.default_rng([1, seed])
    return centres[rng.integers(N_CLUSTERS, size=count)] + rng.standard_normal((count, WIDTH), np.float32)


def write_vectors(path: Path, count: int) -> None:
    """Write them in parts, since a child's peak memory starts from its parent's."""
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count, ROWS_AT_ONCE):
            file.write(draw(min(ROWS_AT_ONCE, count - start), start).tobytes())


def command_costs(folder: Path) -> dict[str, tuple[float, float]]:
    """Return the least CPU seconds and peak megabytes of each whole command."""
    collection, one, costs = folder / "collection", folder / "one.npy", {}
    for repeat in range(REPEATS):
        np.save(one, draw(1, 2**31 + repeat))
        for name, arguments in {
            "Open and search once": ("search", collection, "--image-vector", one),
            "Add one item": ("add", collection, one),
            "Remove one item": ("remove", collection, "--item", 7),
        }.items():
            costs.setdefault(name, []).append(cost_of_python("-m", "crossbits", *arguments))
    return {name: tuple(np.min(runs, axis=0)[1:]) for name, runs in costs.items()}


def time_in_library(folder: Path) -> None:
    """Open, query and add in this process, and write the seconds that each took."""
    from crossbits import Collection

    def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
        started = time.perf_counter()
        work(*arguments, **options)
        return time.perf_counter() - started

    opening = seconds(Collection.open, folder / "collection")
    collection = Collection.open(folder / "collection")
    first, *queries = (seconds(collection.search, image=query) for query in draw(101, 2**32))
    np.save(folder / "one.npy", draw(1, 2**33))
    adding = seconds(collection.add, folder / "one.npy")
    (folder / "times.json").write_text(json.dumps([opening, first, statistics.median(queries), adding]))


def exact_search_seconds(vectors: Path) -> float:
    """The peer: one product with all the float32 vectors, from the page cache."""
    rows, (query,) = np.load(vectors, mmap_mode="r"), draw(1, 2**32)
    return best_seconds(lambda: np.argpartition(rows @ query, -10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[30_000, 300_000, 1_000_000])
    sizes, commands, rows = parser.parse_args().sizes, [], []
    with tempfile.TemporaryDirectory() as scratch:
        for size in sizes:
            (folder := Path(scratch, str(size))).mkdir()
            write_vectors(folder / "vectors.npy", size)
            build = cost_of_python("-m", "crossbits", "build", folder / "vectors.npy", folder / "collection")
            commands.append(command_costs(folder))
            peak = cost_of_python("-m", "benchmarks.speed.scale", "--in-library", folder).peak_megabytes
            opening, first, query, adding = json.loads((folder / "times.json").read_text())
            built = [f"{size:,}", f"{build.seconds:.0f}", f"{build.peak_megabytes:,.0f}"]
            used = [f"{opening:.2f}", f"{first:.2f}", f"{1e3 * query:.1f}", f"{adding:.2f}", f"{peak:.0f}"]
            rows.append((folder, query, built + used))
        table = [[*row, f"{exact_search_seconds(f / 'vectors.npy') / query:.1f}x"] for f, query, row in rows]
    header = ["Items", "Build, s", "Build, MB", "Open, s", "First query, s", "Query, ms", "Add one, s"]
    report("In the library", [*header, "Peak MB", "Query's speed-up"], table)
    growth = [
        [name, *(f"{costs[name][0]:.2f} s, {costs[name][1]:.0f} MB" for costs in commands)]
        + [
            " and ".join(f"{ratio:.2f}x" for ratio in np.divide(costs[name], first))
            for costs in commands[1:2]
        ]
        for name, first in commands[0].items()
    ]
    report(
        "Whole commands: CPU time and peak memory", ["", *map("{:,}".format, sizes), "Second / first"], growth
    )


if __name__ == "__main__":
    time_in_library(Path(sys.argv[2])) if sys.argv[1:2] == ["--in-library"] else main()
