"""Rebuild the sample's collection (`make sample`), and with --siglip its SigLIP features too.

The visual words depend on BLAS's rounding, so another number of threads gives other picture features.
"""

import csv
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossbits import Collection
from crossbits.collection import opening
from crossbits.collection.change.edit import write
from crossbits.collection.change.training import new_model, train
from crossbits.collection.model.history import History
from crossbits.collection.sample import (
    SAMPLE_FOLDER,
    SAMPLE_SIGLIP,
    SAMPLE_SIGLIP_MODEL,
    SAMPLE_TABLE,
    siglip_corpus,
)
from crossbits.collection.store.database import FILE
from crossbits.collection.store.packing import pack_state
from crossbits.features.pictures import decode_picture
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.hashing.stored import model_state
from crossbits.utils.paths import SAMPLE_DATA

# Fewer Fisher values than the default, since the playground trains on the features at every slider move.
# More LSI values, since 512 blur a thousand concepts: keywords find their own first 51% of the time, not 62%.
FEATURES = {"fisher": 80, "lsi": 896}
# The app shows the sample in Hamming order, so its codes must be good alone (docs/measurements/tuning.md).
BITS, PARAMETERS = 256, {"ridge": (1.0, 0.1), "whiten": 0.5}
# Ids in links and in saved copies belong to this lineage, so every build keeps it.
LINEAGE = "9afbe4f42cdd718b"


def save_siglip(pictures: np.ndarray, texts: np.ndarray) -> None:
    """Store vectors in one byte a value, with a step for each column."""
    arrays = {}
    for side, rows in (("image", pictures), ("text", texts)):
        step = np.abs(rows).max(axis=0) / 127
        arrays |= {side: np.round(rows / step).astype(np.int8), f"{side}_step": step.astype(np.float32)}
    np.savez_compressed(SAMPLE_SIGLIP, **arrays)


def ship(built: Collection) -> None:
    """Store it without its source's place, which `load_sample` supplies."""
    assert built.path is not None
    hashed = opening.load(built.path)
    history = History(LINEAGE, len(built))
    shutil.rmtree(SAMPLE_FOLDER, ignore_errors=True)
    SAMPLE_FOLDER.mkdir()
    shipped = replace(hashed, corpus=replace(hashed.corpus, history=history))
    write(shipped, SAMPLE_FOLDER / FILE, is_reproducible=True)


def ship_siglip_model() -> None:
    """Store what a build would train on the SigLIP features, so that a search need not wait for that."""
    hashed = train(corpus := siglip_corpus(), new_model(corpus.encoder, None, None, 0))
    SAMPLE_SIGLIP_MODEL.write_bytes(pack_state(model_state(hashed.model), codes=hashed.codes))


if __name__ == "__main__":
    if "--siglip" in sys.argv:
        with SAMPLE_TABLE.open(newline="", encoding="utf-8") as file:
            items = list(csv.DictReader(file))
        encoder = PretrainedEncoder()
        save_siglip(
            encoder.picture_features([decode_picture(SAMPLE_DATA / item["image"]) for item in items]),
            # The few texts past 64 tokens are cut short here, where a build would read them in pieces.
            encoder._run([item["text"] for item in items], pictures=False),
        )
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch, "built")
        ship(Collection.build(SAMPLE_TABLE, place, features=FEATURES, bits=BITS, parameters=PARAMETERS))
    ship_siglip_model()
