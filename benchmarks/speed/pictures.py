"""The time that a photo's default features take, and what their cheaper dense SIFT does to accuracy."""

import csv
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_score
from threadpoolctl import threadpool_limits

from benchmarks.common import best_seconds, report
from crossbits.collection.ingest.extraction import Extractor, extract_chunk
from crossbits.features import fisher, visual_words
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pictures import decode_picture
from crossbits.features.sift import Descriptors, root_normalise
from crossbits.utils.paths import SAMPLE_DATA
from harness.flickr import FLICKR

N_PHOTOS = 160


def opencv_dense_sift(grey: np.ndarray, cell: int) -> Descriptors:
    """Extract SIFT on the same grid with `cv2.SIFT.compute`, whose cells are 1.5 diameters wide."""
    rows, columns = (range(2, max(length // cell, 4) - 1) for length in grey.shape)
    points = [cv2.KeyPoint(x * cell, y * cell, cell / 1.5, 0) for y in rows for x in columns]
    points, values = cv2.SIFT.create().compute(grey, points)
    places, textured = np.array([(*point.pt, 4 * cell) for point in points], np.float32), values.any(axis=1)
    return Descriptors(root_normalise(values[textured]), places[textured])


@contextmanager
def plain_opencv() -> Iterator[None]:
    with (
        patch.object(visual_words, "dense_sift", opencv_dense_sift),
        patch.object(fisher, "dense_sift", opencv_dense_sift),
    ):
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield
    cv2.setNumThreads(before)


def learned(files: Sequence[Path]) -> ClassicEncoder:
    """Return a new collection's encoder, with vocabularies learned from some of the pictures."""
    pictures = map(decode_picture, files[:: len(files) // N_PHOTOS])
    return ClassicEncoder.from_settings({}).learn_pictures(pictures, seed=0)


def as_a_build_does(encoder: ClassicEncoder, files: Sequence[Path]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        extractor = Extractor(Path(folder))
        found = extractor.pictures(encoder, {str(file): str(file) for file in files})
        return np.array([found[str(file)].features for file in files], dtype=np.float32)


def accuracy() -> str:
    """Return how often a linear classifier names the label of a sample picture from an unseen concept."""
    with (SAMPLE_DATA / "items.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    files = [SAMPLE_DATA / row["image"] for row in rows]
    labels, groups = ([row[name] for row in rows] for name in ("label", "group"))
    whole = as_a_build_does(encoder := learned(files), files)
    features = list(map(encoder.learn_shortening(whole, seed=0).shortened, whole))
    scores = cross_val_score(RidgeClassifier(), features, labels, groups=groups, cv=GroupKFold())
    return f"{scores.mean():.3f}"


def main() -> None:
    files = sorted((FLICKR / "images").iterdir())[:N_PHOTOS]
    encoder = learned(files)

    def loop(encoder: ClassicEncoder) -> float:
        with one_thread():
            return best_seconds(lambda: [extract_chunk(encoder, [file]) for file in files])

    with plain_opencv():
        plain, plain_accuracy = loop(encoder), accuracy()
    rows = (
        ("One thread, with OpenCV's SIFT on the grid", plain, plain_accuracy),
        ("One thread", loop(encoder), accuracy()),
        ("One thread, without Fisher vectors", loop(replace(encoder, fisher=None)), ""),
        ("Every core, as in a build", best_seconds(partial(as_a_build_does, encoder, files)), ""),
    )
    report(
        f"The default features and a thumbnail, for {len(files)} photos",
        ["Way", "ms a photo", "Speed-up", "Sample's label accuracy"],
        ([way, f"{1e3 * took / len(files):.1f}", f"{plain / took:.2f}x", right] for way, took, right in rows),
    )


if __name__ == "__main__":
    main()
