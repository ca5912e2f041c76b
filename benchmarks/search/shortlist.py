"""What share of the exact top ten a shortlist holds, among up to a million made-up photos.

A made-up photo is a real one's SigLIP vector, drawn towards the mean, plus noise with the real photos'
covariance. So the mean and the covariance stay the real ones. The noise is as strong as makes two photos
from one original as alike as a real photo and its nearest other. The queries are real captions.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import report
from crossbits import Collection, HammingIndex, Hasher
from crossbits.collection.search.steps import shortlist_length
from crossbits.utils.arrays import Matrix, unit_rows
from harness.flickr import siglip_splits

K, N_QUERIES, ROWS_AT_ONCE = 10, 500, 10_000
SIZES, LENGTHS = (4_500, 30_000, 100_000, 1_000_000), (100, 500, 1_000, 2_000, 4_000)


def made_up_photos(real: Matrix, count: int) -> Iterator[Matrix]:
    rng, centred = np.random.default_rng(count), real - (mean := real.mean(axis=0))
    cosines = unit_rows(centred) @ unit_rows(centred).T
    np.fill_diagonal(cosines, -1)
    kept = float(np.median(cosines.max(axis=1)))  # the share of the variance that is the original's
    spread = np.linalg.qr(centred, mode="r") * ((1 - kept) / len(real)) ** 0.5
    for start in range(0, count, ROWS_AT_ONCE):
        originals = centred[np.arange(start, min(start + ROWS_AT_ONCE, count)) % len(real)]
        noise = rng.standard_normal(originals.shape, np.float32) @ spread
        yield unit_rows(mean + kept**0.5 * originals + noise)


def shares_held(model: Hasher, photos: Iterator[Matrix], captions: Matrix) -> list[object]:
    """Return a table's cells: the share at each of `LENGTHS`, and then the search's own length and share."""
    codes, tops, top_cosines = [], [], []
    for part in photos:
        cosines = captions @ part.T
        top = np.argpartition(cosines, -K)[:, -K:]
        tops.append(top + sum(map(len, codes)))
        top_cosines.append(np.take_along_axis(cosines, top, axis=1))
        codes.append(model.encode(part, 0))
    exact = np.take_along_axis(np.hstack(tops), np.argsort(np.hstack(top_cosines))[:, -K:], axis=1)
    index = HammingIndex(np.vstack(codes))
    lengths = (*LENGTHS, shortlist_length(len(index)))
    _, ranked = index.search_weighted(model.project(captions, 1), max(lengths))
    shares = [f"{np.mean(list(map(np.isin, exact, ranked[:, :length]))):.3f}" for length in lengths]
    return [*shares[:-1], f"{lengths[-1]:,}", shares[-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="other captions, which chose the length")
    trained, _, unseen = siglip_splits()
    captions = unseen.captions[-N_QUERIES:] if parser.parse_args().validation else unseen.captions[:N_QUERIES]
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(source := Path(scratch, "trained.npz"), image=trained.photos, text=trained.captions)
        model = Collection.build(source, Path(scratch, "built")).model
    rows = [[f"{len(unseen.photos):,} real", *shares_held(model, iter([unseen.photos]), captions)]]
    for size in SIZES:
        rows.append([f"{size:,} made up", *shares_held(model, made_up_photos(unseen.photos, size), captions)])
    header = ["Photos", *map("{:,}".format, LENGTHS), "The search's length", "Its share"]
    report(f"The share of the exact top {K} in a shortlist, by its length", header, rows)


if __name__ == "__main__":
    main()
