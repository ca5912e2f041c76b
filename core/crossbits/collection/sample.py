"""The sample that ships with the project."""

import threading
from dataclasses import replace
from functools import cache

import numpy as np

from crossbits.collection import opening
from crossbits.collection.model.history import History, RememberedSource
from crossbits.collection.model.items import Corpus, HashedCorpus
from crossbits.collection.store.packing import unpack_arrays, unpack_serialised
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.hashing.registry import method_name
from crossbits.hashing.stored import StoredModel
from crossbits.utils.arrays import unit_rows
from crossbits.utils.paths import SAMPLE_DATA
from crossbits.utils.threads import one_blas_thread
from crossbits.utils.validation import check_choice

SAMPLE_FOLDER = SAMPLE_DATA / "collection"
SAMPLE_TABLE = SAMPLE_DATA / "items.csv"
SAMPLE_SIGLIP = SAMPLE_DATA / "siglip.npz"
SAMPLE_SIGLIP_MODEL = SAMPLE_DATA / "siglip-model.npz"
SAMPLE_ENCODERS = ("classic", "siglip")
_LOADING = threading.Lock()  # or each of an app's first visitors would load a copy


def load_sample(encoder: str = "classic") -> HashedCorpus:
    """Return the sample with its SIFT and LDA features, or with its SigLIP ones."""
    check_choice("encoder", encoder, SAMPLE_ENCODERS)
    with _LOADING:
        return _load(encoder)


def load_sample_under_shipped_model(encoder: str) -> HashedCorpus:
    """Do as `load_sample` does, but give any features the method and code length of the shipped ones."""
    shipped = load_sample()
    if encoder == shipped.corpus.encoder.name:
        return shipped
    from crossbits.collection.change.training import new_model, train  # which a search does without

    corpus = siglip_corpus()
    with one_blas_thread():  # more gain little at this size, and on a busy machine lose much
        return train(corpus, new_model(corpus.encoder, method_name(shipped.model), shipped.model.n_bits, 0))


@cache
def _load(encoder: str) -> HashedCorpus:
    if encoder == "siglip":
        shipped_model = unpack_serialised(SAMPLE_SIGLIP_MODEL.read_bytes())
        return HashedCorpus(siglip_corpus(), StoredModel(*shipped_model), shipped_model[1]["codes"])
    shipped = opening.load(SAMPLE_FOLDER)
    # Its table and pictures lie wherever crossbits is installed.
    known = shipped.corpus.history
    history = History(known.lineage, known.next_id, sources=(RememberedSource(str(SAMPLE_TABLE), False),))
    return replace(shipped, corpus=replace(shipped.corpus.in_memory(), history=history))


@cache
def siglip_corpus() -> Corpus:
    """Return the sample's items with their SigLIP features."""
    stored = unpack_arrays(SAMPLE_SIGLIP)
    pictures, texts = (
        unit_rows(stored[side] * stored[f"{side}_step"]).astype(np.float16) for side in ("image", "text")
    )
    corpus = _load("classic").corpus
    return replace(corpus, encoder=PretrainedEncoder(), picture_features=pictures, text_features=texts)
