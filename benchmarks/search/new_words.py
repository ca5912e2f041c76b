"""Queries of words that no text has, or few do, on the sample and on Flickr8k, beside SigLIP.

The sample's queries and answers, in new_word_queries.csv, are model-labelled. On Flickr8k a collection has
each training photo's first caption, and a word's answers are the photos with it in any of their five.
--tune compares settings on the tuning half, and the docs give the other half.
"""

import argparse
import csv
import math
import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import report
from benchmarks.search.descriptive import K, Query, chance, found_items, read_queries, scores
from benchmarks.search.encoders import siglip_collection
from crossbits import Collection
from crossbits.collection.model.items import HashedCorpus
from crossbits.features.reading import WordReader
from crossbits.features.words import split_words
from harness import ROOT
from harness.flickr import FLICKR, first_captions, read_rows, siglip_pictures

N_PHOTOS, N_WORDS = 600, 120
OFF = {"least_cosine": 2.0, "most_texts": 0}
OTHERS = {
    "n_words": (1, 3, 8),
    "least_cosine": (0.3, 0.5),
    "power": (2.0, 5.0),
    "most_texts": (0, 2, 10),
    "synonym_cosine": (0.55, 0.75),
    "synonym_weight": (0.4, 0.8),
}
Tasks = dict[str, list[Query]]


def with_nearness(collection: Collection, nearness: dict[str, float]) -> Collection:
    """Return the same codes with another reading of queries."""
    hashed = collection._hashed
    model = replace(hashed.corpus.encoder.topic_model)
    vars(model)["reader"] = WordReader(model.vocabulary, model.text_counts, **nearness)
    corpus = replace(hashed.corpus, encoder=replace(hashed.corpus.encoder, topic_model=model))
    return Collection(HashedCorpus(corpus, hashed.hasher, hashed.codes))


def sample_tasks(half: str) -> Tasks:
    sample, by_title = Collection.sample(), defaultdict(set)
    with (ROOT / "sample_data" / "items.csv").open(newline="", encoding="utf-8") as file:
        for item, row in enumerate(csv.DictReader(file)):
            by_title[row["title"]].add(item)
    titles = [Query(title, "title", frozenset(items)) for title, items in by_title.items()]
    new = read_queries(half, Path(__file__).with_name("new_word_queries.csv"))
    return {
        "new words": [query for query in new if sample.unknown_words(query.text)],
        "descriptive": read_queries(half),
        "titles": titles[int(half == "reported") :: 2],
    }


def flickr(folder: Path, half: str) -> tuple[Collection, Tasks]:
    rows = first_captions(read_rows("train"))[:N_PHOTOS]
    with (folder / "photos.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "text"), *((FLICKR / image, text) for image, text in rows)])
    collection = Collection.build(folder / "photos.csv", folder / "classic")
    assert [item.text for item in collection._corpus.items] == [" ".join(text.split()) for _, text in rows]
    model, places = collection._corpus.encoder.topic_model, {row[0]: item for item, row in enumerate(rows)}
    known, photos, spellings = model.vocabulary, defaultdict(set), {}
    for image, text in read_rows("train"):
        for word in split_words(text) if image in places else ():
            photos[spellings.setdefault(known.stem(word), word)].add(places[image])
    tasks: Tasks = {"new words": [], "rare words": []}
    for word in map(str, np.random.default_rng(0).permutation(sorted(photos))):
        number = known.number(word)
        if len(photos[word]) >= 3 and (number is None or model.text_counts[number] <= 4):
            task = "new words" if number is None else "rare words"
            tasks[task].append(Query(word, task, frozenset(photos[word])))
    return collection, {task: own[int(half == "reported") :: 2][:N_WORDS] for task, own in tasks.items()}


def cell(collection: Collection, queries: list[Query], rerank: bool) -> str:
    values = scores(partial(found_items, collection, rerank=rerank), queries)
    return f"{values[:, 0].mean():.2f} / {np.mean(values[:, 1] > 0):.2f} / {values[:, 1].mean():.3f}"


def by_chance(queries: list[Query], n_items: int) -> str:
    first, gain = chance(queries, n_items).mean(axis=0)
    missed = np.mean([math.comb(n_items - len(one.answers), K) / math.comb(n_items, K) for one in queries])
    return f"{first:.3f} / {1 - missed:.2f} / {gain:.3f}"


def measure(name: str, classic: Collection, siglip: Collection | None, tasks: Tasks) -> None:
    """Report the defaults beside SigLIP or, without it, beside other settings."""
    settings = {"Known words only": OFF, "Classic": {}}
    if siglip is None:
        changes = [(key, value) for key, values in OTHERS.items() for value in values]
        settings |= {f"{key}={value}": {key: value} for key, value in changes}
    searched = {title: with_nearness(classic, nearness) for title, nearness in settings.items()}
    orders = {"Hamming": False} if siglip is None else {"Hamming": False, "re-ranked": True}
    rows = [
        [f"{title}, {order}", *(cell(collection, queries, rerank) for queries in tasks.values())]
        for title, collection in searched.items()
        for order, rerank in orders.items()
    ]
    if siglip is not None:  # titles would take it minutes, and are not what it is compared on
        cells = (cell(siglip, own, True) if task != "titles" else "" for task, own in tasks.items())
        rows.append(["SigLIP, re-ranked", *cells])
    rows.append(["Chance", *(by_chance(queries, len(classic)) for queries in tasks.values())])
    header = ["Search", *(f"{len(queries)} {task}" for task, queries in tasks.items())]
    report(f"{name}: a right hit first / one in the top {K} / nDCG@{K}", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", action="store_true")
    tune = parser.parse_args().tune
    half = "tuning" if tune else "reported"
    measure(
        "The sample", Collection.sample(), None if tune else Collection.sample("siglip"), sample_tasks(half)
    )
    with tempfile.TemporaryDirectory() as folder:
        classic, tasks = flickr(Path(folder), half)
        photos = siglip_pictures([image for image, _ in first_captions(read_rows("train"))[:N_PHOTOS]])
        measure(
            "Flickr8k", classic, None if tune else siglip_collection(Path(folder, "siglip"), photos), tasks
        )


if __name__ == "__main__":
    main()
