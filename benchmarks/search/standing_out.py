"""The line below which hits stand out: the rules that were tried, and how the chosen one errs.

Alternate queries choose the rule, and the others are reported. Each query's first twelve hits count.
"""

import csv
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from benchmarks.common import best_seconds, report
from benchmarks.search import descriptive
from benchmarks.search.encoders import siglip_collection
from benchmarks.search.sample import read_items
from crossbits import Collection, Term
from crossbits.collection import Hits
from crossbits.collection.change.training import new_model, train
from crossbits.collection.model.items import HashedCorpus
from crossbits.collection.search.chance import MARGIN, SampledDistances
from crossbits.collection.search.query import read_query
from crossbits.collection.search.steps import Request, search
from crossbits.utils.arrays import unit_rows
from crossbits.utils.paths import SAMPLE_DATA
from crossbits.utils.threads import one_blas_thread
from harness.flickr import FLICKR, first_captions, read_rows, siglip_pictures, siglip_splits

K, N_QUERIES, N_PHOTOS = 12, 120, 300
MARGINS = (-1, -0.5, -0.25, 0, 0.25, 0.5, 1)
ORDERS = {
    "Hamming": Request(K, reranked=False),
    "Weighted": Request(K, reranked=False, weighted=True),
    "Re-ranked": Request(K),
}
WORDS = "dog man water snow girl boy grass beach ball bike woman street rock pool child field"

Asked = list[tuple[Term, Sequence[int]]]  # each query, with its right items
Case = tuple[str, HashedCorpus, Asked]


class Judged(NamedTuple):
    found: Hits
    is_right: np.ndarray


def only(hashed: HashedCorpus, items: np.ndarray) -> HashedCorpus:
    return HashedCorpus(hashed.corpus.only(items), hashed.hasher, hashed.codes[:, items])


def sample_cases(photos: list[Path]) -> Iterator[Case]:
    rows, sample = read_items(), Collection.sample()._hashed
    groups = np.array([row["group"] for row in rows])
    some = [rows[item] for item in np.random.default_rng(0).choice(len(rows), N_QUERIES, replace=False)]
    own = [np.flatnonzero(groups == row["group"]) for row in some]
    titles: Asked = [(Term(text=row["title"]), right) for row, right in zip(some, own, strict=True)]
    yield "Sample, UCMFH 256: titles", sample, titles
    for method, bits in (("ucmfh", 32), ("cca", 64), ("plmh", 64), ("dlfh", 64), ("random", 64)):
        hashed = train(sample.corpus, new_model(sample.corpus.encoder, method, bits, 0))
        yield f"Sample, {hashed.model.title} {bits}: titles", hashed, titles
    queries = itertools.chain(*map(descriptive.read_queries, ("tuning", "reported")))
    yield "Sample: descriptive queries", sample, [(Term(text=q.text), list(q.answers)) for q in queries]
    files = [SAMPLE_DATA / row["image"] for row in some[:60]]
    yield "Sample: its own pictures", sample, [(Term(image=f), r) for f, r in zip(files, own, strict=False)]
    yield "Sample: photos, with no answer", sample, [(Term(image=photo), []) for photo in photos[:60]]


def flickr_cases(folder: Path) -> Iterator[Case]:
    words: dict[str, set[str]] = {}
    for image, text in (rows := read_rows("train")) + read_rows("test"):
        words.setdefault(image, set()).update(text.lower().split())
    seen, unseen = first_captions(rows), [image for image, _ in first_captions(read_rows("test"))]

    def having(word: str, images: Sequence[str]) -> np.ndarray:
        return np.flatnonzero([bool({word, f"{word}s"} & words[image]) for image in images])

    with (table := folder / "photos.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "text"), *((FLICKR / i, t) for i, t in seen[:N_PHOTOS])])
    classic = Collection.build(table, folder / "classic", encoder="classic")._hashed
    images, name = [image for image, _ in seen[:N_PHOTOS]], f"{N_PHOTOS} photos, classic"
    yield f"{name}: common words", classic, [(Term(text=w), having(w, images)) for w in WORDS.split()]
    dogs = [FLICKR / unseen[place] for place in having("dog", unseen)[:60]]
    yield f"{name}: unseen dog photos", classic, [(Term(image=dog), having("dog", images)) for dog in dogs]

    trained, _, others = siglip_splits()
    model = siglip_collection(folder / "trained", *trained).model
    large = siglip_collection(folder / "large", others.photos).with_model(model)._hashed
    emoji = Collection.sample("siglip")._corpus
    foods = emoji.text_features[np.flatnonzero([row["label"] == "food and drink" for row in read_items()])]
    for size in (30, 500, len(others.photos)):
        hashed, name = only(large, np.arange(size)), f"{size:,} photos, SigLIP"
        captions = enumerate(others.captions[: min(size, N_QUERIES)])
        yield f"{name}: captions", hashed, [(Term(text=vector), [item]) for item, vector in captions]
        yield f"{name}: foods, with no answer", hashed, [(Term(text=v), []) for v in foods[:N_QUERIES]]

    # Half of these photos are of dogs, and each query is the mean of five other dogs' captions.
    is_dog = having("dog", unseen)
    chosen = [unseen[place] for place in (*is_dog, *np.setdiff1d(range(len(unseen)), is_dog)[: len(is_dog)])]
    half = siglip_collection(folder / "half", siglip_pictures(chosen)).with_model(model)._hashed
    with np.load(FLICKR / "siglip.npz") as stored:
        names = [f"images/{Path(name).name}" for name in stored["name"][~stored["is_test"]]]
    means = unit_rows(trained.captions[having("dog", names)[:200]].reshape(40, 5, -1).mean(axis=1))
    asked: Asked = [(Term(text=mean), range(len(is_dog))) for mean in means]
    yield f"{len(chosen)} photos, half of dogs, SigLIP: dogs", half, asked


def judge(hashed: HashedCorpus, asked: Asked) -> dict[str, list[Judged]]:
    judged: dict[str, list[Judged]] = {order: [] for order in ORDERS}
    for term, right in asked:
        with suppress(ValueError):  # no known word
            query = read_query(hashed.corpus, [term])
            for order, request in ORDERS.items():
                found = search(hashed, query, request)
                judged[order].append(Judged(found, np.isin([hit.item for hit in found], right)))
    return judged


def by_median(sampled: SampledDistances, margin: float) -> float:
    """Return the line from the median and the median deviation of all the distances."""
    middle = np.median(sampled.distances)
    deviation = max(
        1.4826 * np.median(np.abs(sampled.distances - middle)), np.linalg.norm(sampled.weights) / 2
    )
    return middle - deviation * (np.sqrt(2 * np.log(sampled.n_codes + 1)) + margin)


def shares(
    queries: Sequence[Judged], line: Callable[[SampledDistances], float] = SampledDistances.threshold
) -> list[float]:
    """Return the shares of right hits that stand out, of wrong ones that do not, and of queries with none."""
    counts = [np.count_nonzero(one.trace.nearest < line(one.trace.sampled)) for one, _ in queries]
    stands = np.concatenate([np.arange(len(q.is_right)) < n for q, n in zip(queries, counts, strict=True)])
    right = np.concatenate([query.is_right for query in queries])
    return [x.mean() if len(x) else np.nan for x in (stands[right], ~stands[~right], np.equal(counts, 0))]


def shown(values: Sequence[float]) -> str:
    return " / ".join("-" if np.isnan(value) else f"{value:.2f}" for value in values)


def print_time() -> None:
    rng, findable = np.random.default_rng(0), np.ones((2, 10**6), bool)
    hashed = SimpleNamespace(
        corpus=SimpleNamespace(findable=findable), codes=rng.integers(0, 256, (2, 10**6, 16), "u1")
    )
    for weighted in (False, True):
        sampled = partial(SampledDistances.of, hashed, rng.standard_normal(128, np.float32), 0, weighted)
        seconds = best_seconds(lambda of=sampled: of().threshold())
        print(f"\nOn a million codes, {weighted=}: {1000 * seconds:.2f} ms")


@one_blas_thread()
def main() -> None:
    photos = [FLICKR / image for image, _ in first_captions(read_rows("test"))]
    with tempfile.TemporaryDirectory() as folder:
        every = itertools.chain(sample_cases(photos), flickr_cases(Path(folder)))
        cases = {name: judge(hashed, asked) for name, hashed, asked in every}
    validation = [queries[::2] for orders in cases.values() for queries in orders.values()]

    def balanced(line: Callable[[SampledDistances], float]) -> str:
        kept, dimmed, _ = np.nanmean([shares(queries, line) for queries in validation], axis=0)
        return f"{(kept + dimmed) / 2:.3f} ({shown([kept, dimmed])})"

    report(
        "Validation: the mean of right hits kept and wrong hits dimmed. Chance is 0.5",
        ["Margin", f"From the far side (in use, at {MARGIN})", "From the median"],
        (
            [m, *(balanced(partial(rule, margin=m)) for rule in (SampledDistances.threshold, by_median))]
            for m in MARGINS
        ),
    )
    report(
        "Reported: right hits kept / wrong hits dimmed / queries with no hit standing out",
        ["Collection and queries", "Queries", *ORDERS],
        (
            [name, len(orders["Hamming"][1::2]), *(shown(shares(own[1::2])) for own in orders.values())]
            for name, orders in cases.items()
        ),
    )
    print_time()


if __name__ == "__main__":
    main()
