"""The exact Hamming scan beside FAISS and usearch, and a memory-mapped scan beside one read of its bytes."""

import argparse
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import faiss
import numpy as np
import usearch.index

from benchmarks.common import report
from benchmarks.speed.racing import race, read_once
from crossbits import UCMFH, HammingIndex
from crossbits.evaluation import fit_on, make_split, read_features
from crossbits.index.hamming import usable_cores
from crossbits.utils.arrays import Codes
from harness import DATA

K = 50
BITS = (64, 128, 256)
QUERIES = (1, 100)
# usearch holds every distance at once, so it is timed on a few queries and scaled.
USEARCH_PAIRS = 4_000_000


def random_codes(n_codes: int, n_bits: int) -> tuple[Codes, Codes]:
    codes = np.random.default_rng(0).integers(256, size=(100 + n_codes, n_bits // 8), dtype=np.uint8)
    return codes[:100], codes[100:]


def learned_codes(wiki: Path, n_codes: int, n_bits: int) -> tuple[Codes, Codes]:
    """Return UCMFH's codes of held-out Wiki pictures, and of random blends of two Wiki texts."""
    data, rng = read_features(wiki), np.random.default_rng(0)
    split = make_split(data)
    model = fit_on(UCMFH(n_bits=n_bits, random_state=0), data, split)
    blocks = []
    for _ in range(0, n_codes, 2_000):
        first, second = data.views[1][rng.choice(split.train, (2, 2_000))]
        blocks.append(model.encode(first + rng.random((2_000, 1)) / 2 * (second - first), view=1))
    return model.encode(data.views[0][split.test[:100]], view=0), np.concatenate(blocks)[:n_codes]


def time_searches(queries: Codes, codes: Codes, n_threads: int) -> Iterator[tuple[int, list[float]]]:
    """Yield (queries, seconds for crossbits, FAISS's heap, FAISS's counting, usearch and one read)."""
    ours, theirs = HammingIndex(codes, n_threads=n_threads), faiss.IndexBinaryFlat(8 * codes.shape[1])
    theirs.add(codes)
    if not np.array_equal(ours.search(queries[:2], K)[0], theirs.search(queries[:2], K)[0]):
        raise SystemExit("The scan and FAISS found different distances.")
    exact = partial(
        usearch.index.search, metric=usearch.index.MetricKind.Hamming, exact=True, threads=n_threads
    )

    def search_faiss(batch: Codes, use_heap: bool) -> None:
        theirs.use_heap = use_heap  # type: ignore[attr-defined]
        theirs.search(batch, K)

    for n_queries in QUERIES:
        batch, few = queries[:n_queries], min(n_queries, max(n_threads, USEARCH_PAIRS // len(codes)))
        works = [partial(search_faiss, batch, use_heap) for use_heap in (True, False)]
        works = [partial(ours.search, batch, K), *works, partial(read_once, codes, n_threads)]
        *seconds, read = race(works, *turns(n_queries * len(codes)))
        (slow,) = race([partial(exact, codes, batch[:few], K)], n_rounds=1, n_calls=1 + (n_queries == 1))
        yield n_queries, [*seconds, slow * n_queries / few, read]


def turns(n_pairs: int) -> tuple[int, int]:
    """Return a race's rounds and calls a round: short searches need many to show their best."""
    return (12, 8) if n_pairs <= 10**6 else (4, 2) if n_pairs <= 10**8 else (2, 1)


def print_scan(
    kind: str, make: Callable[[int, int], tuple[Codes, Codes]], sizes: list[int], n_threads: int
) -> None:
    faiss.omp_set_num_threads(n_threads)
    rows, ratios, made = [], [], {n_bits: make(max(sizes), n_bits) for n_bits in BITS}
    for n_codes, (n_bits, (queries, codes)) in product(sizes, made.items()):
        for n_queries, seconds in time_searches(queries, codes[:n_codes], n_threads):
            ratios.append(min(seconds[1:3]) / seconds[0])
            times = [f"{1e3 * part:,.{2 if part < 0.01 else 0}f}" for part in seconds]
            # A search that cost no more than reading the codes would have the ceiling as its speed-up.
            reads = [times[-1], f"{min(seconds[1:3]) / seconds[-1]:.1f}x"] if n_queries == 1 else ["", ""]
            rows.append([f"{n_codes:,}", n_bits, n_queries, *times[:-1], f"{ratios[-1]:.1f}x", *reads])
    peers = ["FAISS heap", "FAISS counting", "usearch"]
    header = ["Codes", "Bits", "Queries", "crossbits, ms", *peers, "Speed-up", "One read, ms", "Ceiling"]
    report(f"Top {K} among {kind} codes, {n_threads} thread{'s' * (n_threads > 1)}", header, rows)
    print(
        f"\nOver FAISS's better mode: geometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x."
    )


def print_mapped(n_codes: int, n_threads: int) -> None:
    print(f"\n### One query over {n_codes:,} memory-mapped 64-bit codes, in the page cache\n")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "codes"
        with path.open("wb") as file:
            for first in range(0, n_codes, 1_000_000):
                rng.bit_generator.random_raw(min(1_000_000, n_codes - first)).tofile(file)
        codes = np.memmap(path, dtype=np.uint8, mode="r", shape=(n_codes, 8))
        query = rng.integers(256, size=8, dtype=np.uint8)

        def search() -> None:
            HammingIndex(codes, n_threads=n_threads).search(query, K)

        read, scan = race([partial(read_once, codes, n_threads), search], n_rounds=12, n_calls=2)
        tracemalloc.start()
        search()
        _, allocated = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    print("| Scan, ms | One read (`numpy.max`, same threads), ms | Ratio | Allocated by the search |")
    print("|---:" * 4 + "|")
    print(f"| {1e3 * scan:.0f} | {1e3 * read:.0f} | {scan / read:.2f}x | {allocated / 1e3:.0f} kB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds wiki/wiki.mat")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--mapped", type=int, default=100_000_000, help="codes in the memory-mapped file")
    options = parser.parse_args()
    if options.threads > 1:
        print_scan("random", random_codes, options.sizes[:1], 1)
    print_scan("random", random_codes, options.sizes, options.threads)
    if (wiki := options.data / "wiki" / "wiki.mat").exists():
        print_scan("learned", partial(learned_codes, wiki), options.sizes, options.threads)
    else:
        print(f"\nLearned codes were not measured: they need {wiki}.")
    print_mapped(options.mapped, options.threads)


if __name__ == "__main__":
    main()
