"""Descriptive queries on the sample, such as "red fruit" or "worn on the head", with both encoders.

The queries and the titles that answer them, in descriptive_queries.csv, are model-labelled. Settings are
chosen on the tuning half (--half tuning), and the docs give the reported half.
"""

import argparse
import csv
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import report
from crossbits import Collection
from harness import ROOT

K = 10
QUERIES = Path(__file__).with_name("descriptive_queries.csv")
KINDS = ("colour", "shape", "kind", "use")


class Query(NamedTuple):
    text: str
    kind: str
    answers: frozenset[int]  # the sample's items


def read_queries(half: str, table: Path = QUERIES) -> list[Query]:
    with (ROOT / "sample_data" / "items.csv").open(newline="", encoding="utf-8") as file:
        titles = [row["title"] for row in csv.DictReader(file)]
    with table.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["half"] == half]
    return [
        Query(
            row["query"],
            row["kind"],
            frozenset(item for item, title in enumerate(titles) if title in row["answers"].split(";")),
        )
        for row in rows
    ]


def found_items(collection: Collection, text: str, rerank: bool) -> list[int]:
    try:
        return [hit.item for hit in collection.search(text, k=K, rerank=rerank)]
    except ValueError:  # no known word
        return []


def scores(search: Callable[[str], Sequence[int]], queries: Sequence[Query]) -> np.ndarray:
    """Return, for each query, whether its first hit answers it, and its nDCG@10."""
    discounts, rows = 1 / np.log2(np.arange(K) + 2), []
    for query in queries:
        right = np.isin(search(query.text), list(query.answers))
        rows.append(
            [right[:1].sum(), right @ discounts[: len(right)] / discounts[: len(query.answers)].sum()]
        )
    return np.array(rows)


def chance(queries: Sequence[Query], n_items: int) -> np.ndarray:
    """Return what `scores` gives on average for a random order."""
    discounts = 1 / np.log2(np.arange(K) + 2)
    shares = np.array([len(query.answers) / n_items for query in queries])
    best = np.array([discounts[: len(query.answers)].sum() for query in queries])
    return np.column_stack([shares, shares * discounts.sum() / best])


def summary(values: np.ndarray, queries: Sequence[Query]) -> list[str]:
    kinds = np.array([query.kind for query in queries])
    means = [*values.mean(axis=0), *(values[kinds == kind, 1].mean() for kind in KINDS)]
    return [f"{mean:.3f}" for mean in means]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=("reported", "tuning"), default="reported")
    parser.add_argument("--encoder", choices=("classic", "siglip"), help="only this one")
    options = parser.parse_args()
    queries, rows = read_queries(options.half), []
    for encoder in [options.encoder] if options.encoder else ["classic", "siglip"]:
        sample = Collection.sample(encoder)
        for rerank in (False, True):
            values = scores(partial(found_items, sample, rerank=rerank), queries)
            title = f"{encoder}, {'re-ranked' if rerank else 'Hamming alone'}"
            rows.append([title, *summary(values, queries)])
    rows.append(["Chance", *summary(chance(queries, len(sample)), queries)])
    report(
        f"{len(queries)} model-labelled descriptive queries, the {options.half} half",
        ["Search", "Precision@1", "nDCG@10", *(f"{kind}s" for kind in KINDS)],
        rows,
    )


if __name__ == "__main__":
    main()
