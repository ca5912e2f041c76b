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

WIDTH, N_CLUSTERS, ROWS_AT_ONCE, REPEATS, N_QUERIES = 768, 1000, 2000, 3, 101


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
            "Remove one item": ("remove", collection, "--id", repeat),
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
    queries = [seconds(collection.search, image=query) for query in draw(N_QUERIES, 2**32)]
    np.save(folder / "one.npy", draw(1, 2**33 + len(collection)))
    collection.add(folder / "one.npy")  # which imports scikit-learn
    np.save(folder / "one.npy", draw(1, 2**33 + len(collection)))
    adding = seconds(collection.add, folder / "one.npy")
    (folder / "times.json").write_text(json.dumps([opening, queries, adding]))


def exact_search_seconds(vectors: Path) -> float:
    """The peer: the best time of one product with all the float32 vectors in memory, on every core."""
    rows, (query,) = np.load(vectors), draw(1, 2**32)
    return best_seconds(lambda: np.argpartition(rows @ query, -10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[30_000, 140_000, 300_000, 1_000_000])
    sizes, commands, rows, waits = parser.parse_args().sizes, [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        for size in sizes:
            (folder := Path(scratch, str(size))).mkdir()
            write_vectors(folder / "vectors.npy", size)
            build = cost_of_python("-m", "crossbits", "build", folder / "vectors.npy", folder / "collection")
            commands.append(command_costs(folder))
            peak = cost_of_python("-m", "benchmarks.speed.scale", "--in-library", folder).peak_megabytes
            opening, queries, adding = json.loads((folder / "times.json").read_text())
            built = [f"{build.seconds:.0f}", f"{build.peak_megabytes:,.0f}"]
            rows.append([f"{size:,}", *built, f"{opening:.2f}", f"{adding:.2f}", f"{peak:.0f}"])
            waits.append([queries[0], statistics.median(queries), max(queries)])
        # Last, since a child's peak memory starts from its parent's.
        peers = [exact_search_seconds(Path(scratch, str(size), "vectors.npy")) for size in sizes]
    raced = [
        [f"{size:,}", *(f"{1e3 * seconds:.1f}" for seconds in (*own, peer)), f"{peer / own[1]:.1f}x"]
        for size, own, peer in zip(sizes, waits, peers, strict=True)
    ]
    report("A re-ranked query, in ms", ["Items", "First", "Median", "Slowest", "NumPy", "Speed-up"], raced)
    report("In the library", ["Items", "Build, s", "Build, MB", "Open, s", "Add one, s", "Peak MB"], rows)
    costs = [[name, *("{:.2f} s, {:.0f} MB".format(*own[name]) for own in commands)] for name in commands[0]]
    report("Whole commands: CPU time and peak memory", ["", *map("{:,}".format, sizes)], costs)


if __name__ == "__main__":
    time_in_library(Path(sys.argv[2])) if sys.argv[1:2] == ["--in-library"] else main()
