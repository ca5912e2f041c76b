"""Flickr8k's rows and their SigLIP vectors, for the benchmarks that need them."""

import csv
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from benchmarks.common import DATA
from crossbits.collection.ingest.checkpoint import Checkpoint
from crossbits.collection.ingest.pipeline import describe_texts
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.progress import silent

FLICKR = DATA / "flickr8k"
CACHE = user_cache_path("crossbits", appauthor=False) / "benchmarks"


def read_rows(split: str) -> list[tuple[str, str]]:
    """Return (picture, caption) for each row of train.csv or test.csv."""
    with (FLICKR / f"{split}.csv").open(newline="", encoding="utf-8") as file:
        return [(row["image"], row["text"].strip()) for row in csv.DictReader(file)]


def first_captions(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return each picture's first row."""
    first: dict[str, str] = {}
    for image, text in rows:
        first.setdefault(image, text)
    return list(first.items())


def siglip_pictures(images: list[str]) -> Matrix:
    """Return the vectors that siglip.npz holds; the model itself needs ten minutes for them."""
    with np.load(FLICKR / "siglip.npz") as stored:
        vectors = dict(zip((Path(name).name for name in stored["name"]), stored["image"], strict=True))
    return unit_rows(np.array([vectors[Path(image).name] for image in images]))


def siglip_texts(texts: list[str]) -> Matrix:
    """Return the model's vectors of some captions, kept in the user's cache folder for the next run."""
    CACHE.mkdir(parents=True, exist_ok=True)
    vectors = describe_texts(PretrainedEncoder(), texts, Checkpoint(CACHE), silent)
    return unit_rows(np.array([vectors[text] for text in texts]))
