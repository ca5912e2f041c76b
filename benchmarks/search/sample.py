"""Search quality on the sample: typed titles, and pictures of concepts that were not trained on."""

import csv
import tempfile
from math import comb
from pathlib import Path

import numpy as np

from benchmarks.common import report
from crossbits import Collection
from crossbits.hashing.registry import METHODS, labels_are_optional, method_class
from crossbits.utils.paths import SAMPLE_DATA
from sample_data.make import BITS, FEATURES, PARAMETERS

K = 10


def read_items() -> list[dict[str, str]]:
    with (SAMPLE_DATA / "items.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def title_ranks(collection: Collection, rerank: bool) -> np.ndarray:
    """Return the rank at which each title finds its own concept, or 11 if that is past the top ten."""
    groups, items, ranks = {row["title"]: row["group"] for row in read_items()}, collection.items, []
    for title, group in groups.items():
        hits = collection.search(title, k=K, rerank=rerank)
        ranks.append(next((hit.rank for hit in hits if items[hit.item].group == group), K + 1))
    return np.array(ranks)


def title_recall(collection: Collection, rerank: bool, k: int = K) -> float:
    """Return the share of titles that bring their own concept into the top k."""
    return float(np.mean(title_ranks(collection, rerank) <= k))


def print_shortlists_share(sample: Collection) -> None:
    """Compare every fifth title's hits with those from a shortlist of all the items."""
    titles = list(dict.fromkeys(row["title"] for row in read_items()))[::5]
    lists = [[[hit.id for hit in sample.search(t, k=k)[:K]] for k in (K, len(sample))] for t in titles]
    ten, first = np.mean([(np.isin(exact, found).mean(), exact[0] in found) for found, exact in lists], 0)
    print(f"\nThe shortlist holds {ten:.3f} of the exact top ten, and {first:.3f} of the exact first hits.")


def held_out_precision(folder: Path) -> list[float]:
    """Return precision@10, plain and re-ranked, and chance, with every fifth concept held out."""
    rows = read_items()
    held = set(sorted({row["group"] for row in rows})[::5])
    kept, queries = ([row for row in rows if (row["group"] in held) == side] for side in (False, True))
    with (folder / "kept.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({**row, "image": SAMPLE_DATA / row["image"]} for row in kept)
    collection = Collection.build(
        folder / "kept.csv", folder / "collection", features=FEATURES, bits=BITS, parameters=PARAMETERS
    )

    def precision(row: dict[str, str], rerank: bool) -> float:
        hits = collection.search(image=SAMPLE_DATA / row["image"], k=K, rerank=rerank)
        return sum(row["label"] in hit.labels for hit in hits) / K

    chance = np.mean([row["label"] == other["label"] for row in queries for other in kept])
    return [*(np.mean([precision(row, rerank) for row in queries]) for rerank in (False, True)), chance]


def every_method(folder: Path) -> None:
    """Report the titles' recall under each method that the search page offers, as `retrain` trains it."""
    Collection.sample().save(folder / "retrained")
    collection, rows = Collection.open(folder / "retrained"), []
    collection.retrain(method="random")  # so that UCMFH, too, starts from a build's parameters
    for method in (name for name in METHODS if not method_class(name).reconstructed):
        optional = labels_are_optional(method)
        for labels in (False, True) if optional else (method_class(method).needs_labels,):
            collection.retrain(method=method, bits=128, parameters={"use_labels": labels} if optional else {})
            recalls = (f"{title_recall(collection, rerank):.3f}" for rerank in (False, True))
            rows.append([collection.model.title, "yes" if labels else "no", *recalls])
    report("A title finds its concept, recall@10", ["Method", "Labels", "Hamming alone", "Re-ranked"], rows)


def main() -> None:
    sample = Collection.sample()
    titles = [*(title_recall(sample, rerank) for rerank in (False, True))]
    titles.append(1 - comb(len(sample) - 2, K) / comb(len(sample), K))
    with tempfile.TemporaryDirectory() as folder:
        pictures = held_out_precision(Path(folder))
        every_method(Path(folder))
    rows = {
        "A title finds its concept, recall@1": [
            *(title_recall(sample, rerank, 1) for rerank in (False, True)),
            2 / len(sample),
        ],
        "The same with plain features": [
            *(title_recall(Collection.sample("plain"), rerank, 1) for rerank in (False, True)),
            2 / len(sample),
        ],
        "A title finds its concept, recall@10": titles,
        "A held-out picture finds its label, precision@10": pictures,
    }
    header = ["Task (UCMFH, unified codes)", "Hamming alone", "Re-ranked", "Chance"]
    report("The sample", header, ([name, *(f"{value:.3f}" for value in row)] for name, row in rows.items()))
    print_shortlists_share(sample)


if __name__ == "__main__":
    main()
