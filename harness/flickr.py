"""Flickr8k's rows and their SigLIP vectors, for the benchmarks that need them."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path

from crossbits.utils.arrays import Matrix, unit_rows
from harness import DATA

FLICKR = DATA / "flickr8k"
CACHE = user_cache_path("crossbits", appauthor=False) / "benchmarks"


class Pairs(NamedTuple):
    """SigLIP's vectors of some photos, and of each one's first caption."""

    photos: Matrix
    captions: Matrix


def siglip_splits() -> tuple[Pairs, Pairs, Pairs]:
    """Return the 1,500 training pairs, the 500 test pairs, and the 4,500 others of the official list."""
    with np.load(FLICKR / "siglip.npz") as few, np.load(FLICKR / "siglip_train.npz") as many:
        is_test = few["is_test"]
        seen = {Path(name).name for name in few["name"]}
        is_other = np.array([Path(name).name not in seen for name in many["name"]])
        trained, test, others = (
            Pairs(unit_rows(stored["image"][rows]), unit_rows(stored["text"][rows]))
            for stored, rows in ((few, ~is_test), (few, is_test), (many, is_other))
        )
    return trained, test, others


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
