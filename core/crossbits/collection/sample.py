"""The sample that ships with the project."""

import threading
from dataclasses import replace
from functools import cache

import numpy as np

from crossbits.collection.items import Contents
from crossbits.collection.storage import store
from crossbits.collection.training import new_model, train
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.utils.arrays import unit_rows
from crossbits.utils.paths import SAMPLE_DATA
from crossbits.utils.validation import check_choice

SAMPLE_FOLDER = SAMPLE_DATA / "collection"
SAMPLE_SIGLIP = SAMPLE_DATA / "siglip.npz"
_LOADING = threading.Lock()  # or each of an app's first visitors would load a copy


def sample_contents(encoder: str = "classic") -> Contents:
    """Return the sample with its SIFT and LDA features, or with its SigLIP ones."""
    check_choice("encoder", encoder, ("classic", "siglip"))
    with _LOADING:
        return _load(encoder)


@cache
def _load(encoder: str) -> Contents:
    if encoder == "classic":
        return store.load(SAMPLE_FOLDER)
    with np.load(SAMPLE_SIGLIP, allow_pickle=False) as stored:
        pictures, texts = (
            unit_rows(stored[side] * stored[f"{side}_step"]).astype(np.float16) for side in ("image", "text")
        )
    holdings = replace(
        _load("classic").holdings,
        encoder=PretrainedEncoder(),
        picture_features=pictures,
        text_features=texts,
    )
    return train(holdings, new_model(encoder, None, None, 0))
