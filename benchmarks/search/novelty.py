"""The rule by which the app says that an upload is unlike a collection's pictures, and how often it errs.

The sample is built again without every fifth concept, and 400 Flickr8k photos make a second collection.
Each is asked with held-out pictures of its own kind and of the other's. Half of those choose the rule.
"""

import csv
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import report
from benchmarks.search.sample import read_items
from crossbits import Collection
from crossbits.collection.model.items import Corpus
from crossbits.collection.search.novelty import OWN_SHARE_BELOW, Likeness
from crossbits.features.pictures import decode_picture
from crossbits.utils.paths import SAMPLE_DATA
from harness.flickr import FLICKR, first_captions, read_rows

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2)
N_PHOTOS, N_ASKED = 400, 250


def built(rows: list[tuple[Path, str]], folder: Path, **options: object) -> Corpus:
    with (table := folder.with_suffix(".csv")).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "text"), *rows])
    return Collection.build(table, folder, **options).corpus


def flagged(corpus: Corpus, pictures: list[Path]) -> np.ndarray:
    """Return (pictures, shares): whether the rule calls each picture unlike the collection's."""
    likeness, encoder = Likeness.of(corpus), corpus.encoder
    features = encoder.picture_features([encoder.prepare(decode_picture(file)) for file in pictures])
    no_hits = features[:0]
    return np.array([[likeness.is_unlike(row, no_hits, share) for share in SHARES] for row in features])


def main() -> None:
    items = read_items()
    held = sorted({row["group"] for row in items})[::5]
    kept = [(SAMPLE_DATA / row["image"], row["text"]) for row in items if row["group"] not in held]
    trained = [(FLICKR / image, text) for image, text in first_captions(read_rows("train"))[:N_PHOTOS]]
    photos = [FLICKR / image for image, _ in first_captions(read_rows("test"))[:N_ASKED]]
    with tempfile.TemporaryDirectory() as folder:
        of_emoji = built(kept, Path(folder, "emoji"), features={"fisher": 80})
        of_photos = built(trained, Path(folder, "photos"))
        for half, title in enumerate(("Validation", "Reported")):
            emoji = [SAMPLE_DATA / row["image"] for row in items if row["group"] in held[half::2]]
            errors = [
                wrong.mean(axis=0)
                for corpus, own, other in (
                    (of_emoji, emoji, photos[half::2]),
                    (of_photos, photos[half::2], emoji),
                )
                for wrong in (flagged(corpus, own), ~flagged(corpus, other))
            ]
            report(
                f"{title}: the rule's errors on {len(emoji)} emoji and {N_ASKED // 2} photos",
                [
                    "Share",
                    "Emoji among emoji",
                    "Photo among emoji",
                    "Photo among photos",
                    "Emoji among photos",
                ],
                (
                    [f"{share}{' (in use)' * (share == OWN_SHARE_BELOW)}", *(f"{error:.3f}" for error in row)]
                    for share, row in zip(SHARES, np.transpose(errors), strict=True)
                ),
            )


if __name__ == "__main__":
    main()
