"""The weighted scan beside FAISS's IndexPQFastScan, on the same number of bytes an item."""

import argparse
from functools import partial
from itertools import product
from statistics import geometric_mean

import faiss
import numpy as np

from benchmarks.common import report
from benchmarks.speed.racing import race, read_once
from crossbits import HammingIndex
from crossbits.index.codes import PAST_ANY_PENALTY, quantise
from crossbits.index.hamming import WEIGHTED, usable_cores
from crossbits.utils.arrays import Codes

WIDTHS = (8, 16, 32)
N_QUERIES = 100
SHORTLISTS = list(product((30_000, 300_000, 1_000_000), (500, 2_000)))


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


def random_case(n_codes: int, width: int) -> tuple[Codes, np.ndarray]:
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(n_codes, width), dtype=np.uint8)
    return codes, rng.standard_normal((N_QUERIES, 8 * width), np.float32)


def ms(seconds: float) -> str:
    return f"{1e3 * seconds:.{2 if seconds < 0.01 else 0}f}"


def print_top(n_codes: int, k: int, threads: list[int]) -> None:
    singles, batches, in_place, copied = [], [], [], []
    for width, n_threads in product(WIDTHS, threads):
        codes, queries = random_case(n_codes, width)
        faiss.omp_set_num_threads(n_threads)
        indexes = (HammingIndex(codes, n_threads=n_threads, copy=copy) for copy in (False, True))
        searches = [fast_scan(codes).search, *(index.search_weighted for index in indexes)]

        works = [partial(search, queries[:1], k) for search in searches]
        theirs, *ours, read = race([*works, partial(read_once, codes, n_threads)], 20, 8)
        cells = [f"{ms(seconds)} ({theirs / seconds:.2f}x)" for seconds in (*ours, read)]
        singles.append([width, n_threads, ms(theirs), *cells])

        works = [partial(search, queries, k) for search in searches[:2]]
        shared = np.mean([np.isin(*ids) for ids in zip(*(work()[1] for work in works), strict=True)])
        their_batch, our_batch = race(works, 6, 1)
        gain = their_batch / our_batch
        batches.append([width, n_threads, ms(their_batch), f"{ms(our_batch)} ({gain:.2f}x)", f"{shared:.0%}"])
        in_place += [theirs / ours[0], gain]
        copied += [theirs / ours[1], gain]  # several queries do not use the copy
    title, header = f"Top {k} among {n_codes:,} random codes", ["Bytes", "Threads", "FAISS, ms"]
    report(f"{title}, one query", [*header, "In place, ms", "With a copy, ms", "One read, ms"], singles)
    report(f"{title}, {N_QUERIES} queries", [*header, "crossbits, ms", "Same hits"], batches)
    means = geometric_mean(in_place), geometric_mean(copied)
    print("\nGeometric mean {:.2f}x in place, and {:.2f}x with a copy.".format(*means))


def print_shortlists() -> None:
    """Time what a collection asks, in both of the ways that the index has of answering."""
    faiss.omp_set_num_threads(1)
    rows = []
    for n_codes, k in SHORTLISTS:
        codes, queries = random_case(n_codes, 16)
        allowed = np.random.default_rng(1).random(n_codes) < 0.9
        task = WEIGHTED, quantise(queries[:1].astype(np.float64))[0], k, PAST_ANY_PENALTY, allowed
        index = HammingIndex(codes, n_threads=1)
        works = [partial(index._scan_plain, *task), partial(index._scan_compiled, *task)]
        *ours, theirs = race([*works, partial(fast_scan(codes).search, queries[:1], k)], 6, 4)
        rows.append([f"{n_codes:,}", f"{k:,}", *map(ms, ours), ms(theirs), f"{theirs / ours[1]:.1f}x"])
    header = ["Codes", "Hits", "NumPy, ms", "Kernel, ms", "FAISS, no filter, ms", "FAISS / kernel"]
    report("One query's shortlist among 16-byte codes, nine in ten allowed, one thread", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, usable_cores()}))
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--k", type=int, default=10)
    options = parser.parse_args()
    print_top(options.size, options.k, options.threads)
    print_shortlists()


if __name__ == "__main__":
    main()
