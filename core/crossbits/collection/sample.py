"""The sample that ships with the project."""

import threading
from dataclasses import replace
from functools import cache

import numpy as np

from crossbits.collection.history import RememberedSource
from crossbits.collection.items import HashedCorpus
from crossbits.collection.storage import store
from crossbits.collection.storage.packing import unpack_arrays
from crossbits.collection.training import new_model, train
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.utils.arrays import unit_rows
from crossbits.utils.paths import SAMPLE_DATA
from crossbits.utils.validation import check_choice

SAMPLE_FOLDER = SAMPLE_DATA / "collection"
SAMPLE_TABLE = SAMPLE_DATA / "items.csv"
SAMPLE_SIGLIP = SAMPLE_DATA / "siglip.npz"
SAMPLE_ENCODERS = ("classic", "siglip")
_LOADING = threading.Lock()  # or each of an app's first visitors would load a copy


def load_sample(encoder: str = "classic") -> HashedCorpus:
    """Return the sample with its SIFT and LDA features, or with its SigLIP ones."""
    check_choice("encoder", encoder, SAMPLE_ENCODERS)
    with _LOADING:
        return _load(encoder)


@cache
def _load(encoder: str) -> HashedCorpus:
    if encoder == "classic":
        shipped = store.load(SAMPLE_FOLDER)
        # Its table and pictures lie wherever crossbits is installed.
        history = replace(shipped.corpus.history, sources=(RememberedSource(str(SAMPLE_TABLE), False),))
        return replace(shipped, corpus=replace(shipped.corpus.in_memory(), history=history))
    stored = unpack_arrays(SAMPLE_SIGLIP)
    pictures, texts = (
        unit_rows(stored[side] * stored[f"{side}_step"]).astype(np.float16) for side in ("image", "text")
    )
    corpus = replace(
        _load("classic").corpus,
        encoder=PretrainedEncoder(),
        picture_features=pictures,
        text_features=texts,
    )
    return train(corpus, new_model(corpus.encoder, None, None, 0))
