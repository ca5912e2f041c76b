"""The sample that ships with the project."""

import threading
from dataclasses import replace
from functools import cache

import numpy as np

from crossbits.collection import opening
from crossbits.collection.model.history import History, RememberedSource
from crossbits.collection.model.items import Corpus, HashedCorpus
from crossbits.collection.store.packing import unpack_arrays, unpack_serialised
from crossbits.features.classic import ClassicEncoder, PlainEncoder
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
SAMPLE_ENCODERS = ("classic", "plain", "siglip")
_LOADING = threading.Lock()  # or each of an app's first visitors would load a copy


def load_sample(encoder: str = "classic") -> HashedCorpus:
    check_choice("encoder", encoder, SAMPLE_ENCODERS)
    with _LOADING:
        return _load(encoder)


@cache
def _load(encoder: str) -> HashedCorpus:
    if encoder == "plain":
        return _plain(_load("classic"))
    if encoder == "siglip":
        shipped_model = unpack_serialised(SAMPLE_SIGLIP_MODEL.read_bytes())
        return HashedCorpus(siglip_corpus(), StoredModel(*shipped_model), shipped_model[1]["codes"])
    shipped = opening.load(SAMPLE_FOLDER)
    # Its table and pictures are wherever crossbits is installed.
    known = shipped.corpus.history
    history = History(known.lineage, known.next_id, sources=(RememberedSource(str(SAMPLE_TABLE), False),))
    return replace(shipped, corpus=replace(shipped.corpus.in_memory(), history=history))


def _plain(shipped: HashedCorpus) -> HashedCorpus:
    """Return the sample under its visual words and topics alone, with a model of the same settings."""
    from crossbits.collection.change.training import new_model, train  # slow, and needed only here
    from crossbits.collection.ingest.pipeline import learn_pairs

    corpus, model = shipped.corpus, shipped.model
    assert isinstance(corpus.encoder, ClassicEncoder)
    stored = corpus.picture_features[:], corpus.text_features[:]
    encoder, *features = PlainEncoder.within(corpus.encoder, *stored)
    pictures, texts = (rows.astype(np.float16) for rows in features)
    corpus = replace(corpus, encoder=encoder, picture_features=pictures, text_features=texts)
    unfitted = new_model(encoder, method_name(model), model.n_bits, 0, model.get_params())
    with one_blas_thread():
        return train(learn_pairs(corpus), unfitted)


def siglip_corpus() -> Corpus:
    """Return the sample's items with their SigLIP features."""
    stored = unpack_arrays(SAMPLE_SIGLIP.read_bytes())
    views = (unit_rows(stored[view] * stored[f"{view}_step"]) for view in ("image", "text"))
    pictures, texts = (rows.astype(np.float16) for rows in views)
    corpus = _load("classic").corpus
    return replace(corpus, encoder=PretrainedEncoder(), picture_features=pictures, text_features=texts)
