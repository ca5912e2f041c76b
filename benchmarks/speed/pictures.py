"""Picture features for a folder beside one-thread loops, and what the cheaper dense SIFT does to accuracy."""

import csv
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_score
from threadpoolctl import threadpool_limits

from benchmarks.common import best_seconds, report
from crossbits.collection.ingest.checkpoint import Checkpoint
from crossbits.collection.ingest.extraction import extract_chunk, extract_pictures
from crossbits.features import visual_words
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pictures import decode_picture
from crossbits.features.sift import Descriptors, root_normalise
from crossbits.utils.paths import SAMPLE_DATA
from crossbits.utils.progress import silent
from harness import DATA


def opencv_dense_sift(grey: np.ndarray, cell: int) -> Descriptors:
    """Describe the same grid of patches with `cv2.SIFT.compute`, whose cells are 1.5 diameters wide."""
    rows, columns = (range(2, max(length // cell, 4) - 1) for length in grey.shape)
    points = [cv2.KeyPoint(x * cell, y * cell, cell / 1.5, 0) for y in rows for x in columns]
    values = cv2.SIFT.create().compute(grey, points)[1]
    values = values[values.any(axis=1)]
    return Descriptors(root_normalise(values), np.zeros((len(values), 3)))


plain_opencv = partial(patch.object, visual_words, "dense_sift", opencv_dense_sift)


@contextmanager
def one_thread() -> Iterator[None]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield
    cv2.setNumThreads(before)


def learned(files: Sequence[Path]) -> ClassicEncoder:
    return ClassicEncoder().learn_pictures(map(decode_picture, files[:: len(files) // 200 or 1]), seed=0)


def as_a_build_does(encoder: ClassicEncoder, files: Sequence[Path]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        found, _ = extract_pictures(
            encoder, {str(file): str(file) for file in files}, Checkpoint(Path(folder)), silent
        )
        return np.array([found[str(file)].features for file in files], dtype=np.float32)


def accuracy() -> str:
    """Return how often a linear classifier names the label of a sample picture from an unseen concept."""
    with (SAMPLE_DATA / "items.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    files = [SAMPLE_DATA / row["image"] for row in rows]
    labels, groups = ([row[name] for row in rows] for name in ("label", "group"))
    features = as_a_build_does(learned(files), files)
    return (
        f"{cross_val_score(RidgeClassifier(), features, labels, groups=groups, cv=GroupKFold()).mean():.3f}"
    )


def main() -> None:
    folder = DATA / "flickr8k" / "images"
    files = sorted((folder if folder.is_dir() else SAMPLE_DATA / "images").iterdir())[:320]
    encoder = learned(files)

    def loop() -> float:
        with one_thread():
            return best_seconds(lambda: [extract_chunk(encoder, [file]) for file in files])

    with plain_opencv():
        plain, plain_accuracy = loop(), accuracy()
    single, threaded = loop(), best_seconds(partial(as_a_build_does, encoder, files))
    own_accuracy = accuracy()
    rows = (
        ("One thread, OpenCV's SIFT at keypoints and on the grid", plain, plain_accuracy),
        ("One thread, pooled dense SIFT", single, own_accuracy),
        ("A build: every core, pooled dense SIFT", threaded, own_accuracy),
    )
    report(
        f"Features and thumbnails of {len(files)} pictures",
        ["Way", "ms a picture", "Speed-up", "Sample's label accuracy"],
        ([way, f"{1e3 * took / len(files):.1f}", f"{plain / took:.2f}x", right] for way, took, right in rows),
    )
    print(f"\nThe threads alone give {single / threaded:.2f}x.")


if __name__ == "__main__":
    main()
