"""The weighted scan beside FAISS's IndexPQFastScan, on the same number of bytes an item."""

import argparse
from functools import partial
from itertools import product
from statistics import geometric_mean

import faiss
import numpy as np

from benchmarks.common import report
from benchmarks.speed.racing import race
from crossbits import HammingIndex
from crossbits.index.pool import usable_cores
from crossbits.utils.arrays import Codes

WIDTHS = (8, 16, 32)
QUERIES = (1, 100)


def fast_scan(codes: Codes) -> faiss.Index:
    """Return FAISS's index of the same codes, whose centroids are the 16 sign patterns of a nibble."""
    width = codes.shape[1]
    plain = faiss.IndexPQ(8 * width, 2 * width, 4, faiss.METRIC_INNER_PRODUCT)
    patterns = 2 * np.unpackbits(np.arange(16, dtype=np.uint8)[:, None], axis=1)[:, 4:].astype(np.float32) - 1
    faiss.copy_array_to_vector(np.tile(patterns.ravel(), 2 * width), plain.pq.centroids)
    plain.is_trained = True
    plain.add_sa_codes(codes << 4 | codes >> 4)  # FAISS reads the low nibble first.
    index = faiss.IndexPQFastScan(plain)
    index.referenced_objects = [plain]  # type: ignore[attr-defined]  # It points into the other's codes.
    return index


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, usable_cores()}))
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--k", type=int, default=10)
    options = parser.parse_args()
    rng, rows, ratios = np.random.default_rng(0), [], {n_threads: [] for n_threads in options.threads}
    for width in WIDTHS:
        codes = rng.integers(256, size=(options.size, width), dtype=np.uint8)
        queries, theirs = rng.standard_normal((max(QUERIES), 8 * width), np.float32), fast_scan(codes)
        for n_threads, n_queries in product(options.threads, QUERIES):
            faiss.omp_set_num_threads(n_threads)
            ours, batch = HammingIndex(codes, n_threads=n_threads), queries[:n_queries]
            works = [partial(search, batch, options.k) for search in (ours.search_weighted, theirs.search)]
            shared = np.mean([np.isin(*ids) for ids in zip(*(work()[1] for work in works), strict=True)])
            seconds = race(works, *((20, 8) if n_queries == 1 else (6, 1)))
            ratios[n_threads].append(ratio := seconds[1] / seconds[0])
            times = [f"{1e3 * part:.{2 if part < 0.01 else 0}f}" for part in seconds]
            rows.append([width, n_threads, n_queries, *times, f"{ratio:.1f}x", f"{shared:.0%}"])
    header = ["Bytes", "Threads", "Queries", "crossbits, ms", "FAISS, ms", "Speed-up", "Same hits"]
    report(f"Top {options.k} by weighted score among {options.size:,} random codes", header, rows)
    each = ", ".join(f"{geometric_mean(found):.1f}x on {count}" for count, found in ratios.items())
    every = [ratio for found in ratios.values() for ratio in found]
    print(f"\nGeometric mean {geometric_mean(every):.1f}x (by threads: {each}), least {min(every):.1f}x.")


if __name__ == "__main__":
    main()
