"""Both encoders in four languages: 24 of the sample's concepts, each with a caption and two queries.

The first query is a word of the caption. The second is its plural or, in Chinese, another way to say it.
The texts, in language_queries.csv, are model-written.
"""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import report
from benchmarks.search.descriptive import found_items
from benchmarks.search.sample import read_items
from crossbits import Collection
from crossbits.collection.change.training import new_model, train
from crossbits.collection.sample import load_sample
from crossbits.features.classic import ClassicEncoder
from crossbits.features.encoder import Encoder
from crossbits.features.words import ENGLISH, language_name

Rows = list[dict[str, str]]
TITLES = [item["title"] for item in read_items()]


def recalls(collection: Collection, titles: list[str], rows: Rows, *more: str) -> str:
    """Return how often each kind of query puts its concept first, among items with these titles."""

    def is_first(row: dict[str, str], column: str) -> bool:
        return [titles[item] for item in found_items(collection, row[column], True)[:1]] == [row["title"]]

    columns = ("word", "other_form", *more)
    return " / ".join(f"{np.mean([is_first(row, column) for row in rows]):.2f}" for column in columns)


def captioned(encoder: Encoder, rows: Rows) -> tuple[Collection, list[str]]:
    """Return the concepts' pictures under the rows' captions, and each one's title."""
    captions = {row["title"]: row["caption"] for row in rows}
    chosen = np.flatnonzero(np.isin(TITLES, list(captions)))
    corpus, titles = load_sample(encoder.name).corpus.only(chosen), [TITLES[item] for item in chosen]
    items = [replace(item, text=captions[title]) for item, title in zip(corpus.items, titles, strict=True)]
    encoder = encoder.learn_texts(texts := [item.text for item in items], seed=0)
    corpus = replace(corpus, encoder=encoder, items=items, text_features=encoder.text_features(texts))
    return Collection(train(corpus, new_model(encoder, None, None, 0)), None), titles


def main() -> None:
    with Path(__file__).with_name("language_queries.csv").open(newline="", encoding="utf-8") as file:
        every_row = list(csv.DictReader(file))
    classic, siglip = (load_sample(name).corpus.encoder for name in ("classic", "siglip"))
    assert isinstance(classic, ClassicEncoder)
    classic = replace(classic, topics=ClassicEncoder.from_settings({}).topics)  # a new collection's
    encoders = {
        "Classic": classic,
        "Classic, English stemmer": replace(classic, topics=replace(classic.topics, language=ENGLISH)),
        "SigLIP": siglip,
    }
    table = []
    for language in dict.fromkeys(row["language"] for row in every_row):
        rows = [row for row in every_row if row["language"] == language]
        own = [recalls(*captioned(encoder, rows), rows) for encoder in encoders.values()]
        whole = [recalls(Collection.sample(name), TITLES, rows, "caption") for name in ("classic", "siglip")]
        table.append([language_name(language), *own, *whole])
    header = ["Language", *encoders, "Whole sample, classic", "Whole sample, SigLIP"]
    chance = f"chance is {1 / len(rows):.2f}, and {2 / len(TITLES):.3f} on the whole sample"
    report(f"Recall@1, re-ranked, of a word / its other form / the caption; {chance}", header, table)


if __name__ == "__main__":
    main()
