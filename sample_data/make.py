"""Rebuild the sample's collection (`make sample`), and with --siglip its SigLIP features too."""

import csv
import shutil
import sys

import numpy as np

from crossbits.cli import main
from crossbits.collection.sample import SAMPLE_FOLDER, SAMPLE_SIGLIP
from crossbits.features.pictures import decode_picture
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.utils.paths import SAMPLE_DATA


def save_siglip(pictures: np.ndarray, texts: np.ndarray) -> None:
    """Store vectors in one byte a value, with a step for each column."""
    arrays = {}
    for side, rows in (("image", pictures), ("text", texts)):
        step = np.abs(rows).max(axis=0) / 127
        arrays |= {side: np.round(rows / step).astype(np.int8), f"{side}_step": step.astype(np.float32)}
    np.savez_compressed(SAMPLE_SIGLIP, **arrays)


if __name__ == "__main__":
    if "--siglip" in sys.argv:
        with (SAMPLE_DATA / "items.csv").open(newline="", encoding="utf-8") as file:
            items = list(csv.DictReader(file))
        encoder = PretrainedEncoder()
        save_siglip(
            encoder.picture_features([decode_picture(SAMPLE_DATA / item["image"]) for item in items]),
            encoder.text_features([item["text"] for item in items]),
        )
    shutil.rmtree(SAMPLE_FOLDER, ignore_errors=True)
    main(["build", str(SAMPLE_DATA / "items.csv"), str(SAMPLE_FOLDER)])
