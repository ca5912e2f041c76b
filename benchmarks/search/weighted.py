"""What 8, 16 and 32 bytes an item find on Flickr8k with SigLIP, beside FAISS's quantisers.

A collection is built from the 1,500 training pairs as own vectors, with its defaults. Then its items give way
to 4,500 unseen photos, and each photo's first caption must find it. Draws
docs/measurements/recall.svg.
"""

import statistics
import tempfile
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import MEASUREMENTS, report
from crossbits import Collection, HammingIndex
from crossbits.utils.arrays import Matrix, unit_rows
from harness.flickr import Pairs, siglip_splits

K = 10
SIZES = (8, 16, 32)
N_TIMED, N_TIMED_QUERIES, N_REPEATS = 1_000_000, 5, 7
FIGURE = MEASUREMENTS / "recall.svg"


class Result(NamedTuple):
    family: str
    recipe: str
    size: int  # bytes an item
    recalls: list[float]  # at 1 and at K
    milliseconds: float


def trained_on(pairs: Pairs, folder: Path, **options: Any) -> Collection:
    np.savez(folder / "trained.npz", image=pairs.photos, text=pairs.captions)
    return Collection.build(folder / "trained.npz", folder / "built", overwrite=True, **options)


def replace_items(collection: Collection, folder: Path, photos: Matrix) -> None:
    """Leave only these photos in the collection, in order, under the model that it has."""
    n_old = len(collection)
    np.savez(folder / "unseen.npz", image=photos)
    collection.add(folder / "unseen.npz")
    collection.remove(ids=[item.id for item in collection.items[:n_old]])
    assert len(collection) == len(photos)


def found(collection: Collection, captions: Matrix, k: int = K, **options: bool) -> np.ndarray:
    return np.array([[hit.item for hit in collection.search(row, k=k, **options)] for row in captions])


def recalls(ids: np.ndarray) -> list[float]:
    """Return recall at 1 and at K, where query i belongs to item i."""
    right = ids == np.arange(len(ids))[:, None]
    return [float(right[:, :k].any(axis=1).mean()) for k in (1, K)]


def exact_top(captions: Matrix, photos: Matrix) -> np.ndarray:
    return np.argsort(-(captions @ photos.T), axis=1)[:, :K]


def timed(search: Any, queries: np.ndarray) -> float:
    """Return the milliseconds of one query: the median over some, of each one's fastest CPU time."""
    repeats = partial(timeit.repeat, timer=time.process_time, repeat=N_REPEATS, number=1)
    rows = queries[:N_TIMED_QUERIES, None]
    return 1e3 * statistics.median(min(repeats(partial(search, row, K))) for row in rows)


def repeated(codes: np.ndarray) -> np.ndarray:
    return codes[np.random.default_rng(0).integers(len(codes), size=N_TIMED)]


def ours(trained: Pairs, unseen: Pairs, size: int, folder: Path) -> Iterator[Result]:
    collection = trained_on(trained, folder, bits=8 * size)
    replace_items(collection, folder, unseen.photos)
    index = HammingIndex(repeated(collection.codes()[0]), n_threads=1)
    for weighted, title, search, encode in (
        (False, "Hamming", index.search, collection.model.encode),
        (True, "weighted", index.search_weighted, collection.model.project),
    ):
        scores = recalls(found(collection, unseen.captions, rerank=False, weighted=weighted))
        yield Result(f"crossbits, {title}", "", size, scores, timed(search, encode(unseen.captions, 1)))


def faiss_recipes(size: int) -> Iterator[tuple[str, str]]:
    """Yield (family, recipe), each of which takes `size` bytes an item."""
    for width in (4 * size, 8 * size):
        start = f"PCA{width},L2norm,"
        yield "FAISS PQ", f"{start}RR{width},PQ{size}np"
        yield "FAISS OPQ", f"{start}OPQ{size},PQ{size}np"
        yield "FAISS PQ fast scan", f"{start}RR{width},PQ{2 * size}x4np"
    if width := 8 * (size - 8):  # RaBitQ keeps two floats beside its bits
        yield "FAISS RaBitQ", f"PCA{width},L2norm,RR{width},RaBitQ"


def peers(trained: Pairs, unseen: Pairs, size: int) -> Iterator[Result]:
    """Yield each recipe under both metrics. Each view is centred, without which all do far worse."""
    import faiss

    faiss.omp_set_num_threads(1)

    def centred(pairs: Pairs) -> list[Matrix]:
        return [unit_rows(rows - seen.mean(axis=0)) for rows, seen in zip(pairs, trained, strict=True)]

    for family, recipe in faiss_recipes(size):
        whole = faiss.index_factory(trained.photos.shape[1], recipe)
        index = faiss.downcast_index(whole.index)
        steps = [faiss.downcast_VectorTransform(whole.chain.at(i)) for i in range(whole.chain.size())]
        if hasattr(index, "pq"):
            index.pq.cp.min_points_per_centroid = 1  # only silences a warning
        if isinstance(steps[-1], faiss.OPQMatrix):
            steps[-1].pq = quantiser = faiss.ProductQuantizer(index.d, size, 8)
            quantiser.cp.min_points_per_centroid = 1
        whole.train(np.vstack(centred(trained)))
        assert index.code_size == size
        photos, queries = centred(unseen)
        for step in steps:
            photos, queries = step.apply(photos), step.apply(queries)
        scanner = faiss.IndexPQFastScan if "fast scan" in family else lambda same: same
        for name, metric in (("L2", faiss.METRIC_L2), ("inner product", faiss.METRIC_INNER_PRODUCT)):
            index.metric_type = metric
            if hasattr(index, "rabitq"):
                index.rabitq.metric_type = metric
            index.reset()
            index.add(photos)
            values = recalls(scanner(index).search(queries, K)[1])
            index.reset()
            index.add_sa_codes(repeated(index.sa_encode(photos)))
            yield Result(family, f"{recipe}, {name}", size, values, timed(scanner(index).search, queries))


def best_of_each(results: list[Result]) -> list[Result]:
    """Keep each family's best recipe at each size, chosen on the scores reported, which favours FAISS."""
    ranked = sorted(results, key=lambda result: sum(result.recalls))
    best = {(result.size, result.family): result for result in ranked}
    return [best[key] for key in dict.fromkeys((result.size, result.family) for result in results)]


def paired(values: list[float], digits: int = 3) -> str:
    return " / ".join(f"{value:.{digits}f}" for value in values)


def draw(results: list[Result], exact: float, n_photos: int) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.9), layout="constrained")
    by_bytes, by_time = figure.subplots(1, 2, sharey=True)
    colours = ("#56b4e9", "#0050a0", "#999999", "#d55e00", "#e69f00", "#009e73")
    families = dict.fromkeys(result.family for result in results)
    for family, colour, marker in zip(families, colours, "oosD^v", strict=True):
        own = [result for result in results if result.family == family]
        style = {"color": colour, "marker": marker, "markersize": 5, "linewidth": 1 + ("weighted" in family)}
        values = [result.recalls[-1] for result in own]
        by_bytes.plot([result.size for result in own], values, label=family, **style)
        by_time.plot([result.milliseconds for result in own], values, **style)
    for axes, label in ((by_bytes, "The vectors, 3,072 bytes"), (by_time, None)):
        axes.axhline(exact, color="black", linestyle=":", linewidth=1, label=label)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    by_bytes.set(xticks=SIZES, xlabel="Bytes an item", ylabel=f"Recall@{K} among {n_photos:,} unseen photos")
    by_bytes.minorticks_off()
    by_time.set(xlabel="ms a query: a million codes, one thread")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "crossbits"}):
        figure.savefig(FIGURE, metadata={"Date": None})


def main() -> None:
    trained, _, unseen = siglip_splits()
    n_photos, results = len(unseen.photos), list[Result]()
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            results += [*ours(trained, unseen, size, Path(folder)), *peers(trained, unseen, size)]
    results, exact = best_of_each(results), recalls(exact_top(unseen.captions, unseen.photos))
    rows = [[r.size, r.family, paired(r.recalls), f"{r.milliseconds:.2f}", r.recipe] for r in results]
    rows.append(["3,072", "The vectors", paired(exact), "", ""])
    rows.append(["", "Chance", paired([1 / n_photos, K / n_photos], 4), "", ""])
    header = ["Bytes", "Ranking", f"Recall@1 / @{K}", "ms on a million", "Best recipe"]
    report(f"A caption finds its photo among {n_photos:,} unseen ones", header, rows)
    draw(results, exact[-1], n_photos)


if __name__ == "__main__":
    main()
