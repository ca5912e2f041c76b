"""The changes to a collection. Each takes its present state and returns the next, which the caller stores."""

from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.collection.ingest.checkpoint import checkpoint_at
from crossbits.collection.ingest.pipeline import describe_texts, extended_corpus
from crossbits.collection.ingest.records import Report
from crossbits.collection.ingest.sources.opening import Reading, open_source
from crossbits.collection.items import HashedCorpus, Identity
from crossbits.collection.training import encode_items, new_model, train
from crossbits.hashing.registry import method_name
from crossbits.utils.progress import Progress


def add(
    old: HashedCorpus, source: Path, reading: Reading, scratch: Path, progress: Progress
) -> tuple[HashedCorpus, Report]:
    """Read a source, describe its new items, and encode them. `scratch` keeps an interrupted run's work."""
    with open_source(source, reading) as rows, checkpoint_at(scratch) as checkpoint:
        corpus, report = extended_corpus(old.corpus, rows, checkpoint, progress)
    if not report.added:
        return old, report
    codes = encode_items(corpus, old.model, np.arange(len(old.corpus.items), len(corpus.items)))
    return HashedCorpus(corpus, old.model, np.hstack([old.codes, codes])), report


def remove(old: HashedCorpus, unwanted: Container[Identity]) -> HashedCorpus:
    """Leave out some items."""
    ids = np.flatnonzero([old.corpus.identity(i) not in unwanted for i in range(len(old.corpus.items))])
    if not len(ids):
        raise ValueError("That would remove every item; delete the collection instead.")
    return HashedCorpus(old.corpus.only(ids), old.model, old.codes[:, ids])


def retrain(
    old: HashedCorpus,
    method: str | None,
    bits: int | None,
    seed: int | None,
    parameters: Mapping[str, Any],
    progress: Progress,
) -> HashedCorpus:
    """Train on the stored features again; what is None stays as it was."""
    corpus, own, now = old.corpus, method_name(old.model), old.model.get_params()
    name, state = (method or own).lower(), now["random_state"] if seed is None else seed
    kept = {**(now if name == own else {}), **parameters}
    model = new_model(corpus.encoder, name, now["n_bits"] if bits is None else bits, state, kept)
    texts = [item.text for item in corpus.items]
    if any(map(corpus.encoder.unknown_words, texts)):  # added texts brought new words
        encoder = corpus.encoder.learn_texts(texts, state)
        read = describe_texts(encoder, texts, None, progress)
        corpus = replace(corpus, encoder=encoder, text_features=np.array([read[text] for text in texts]))
    return train(corpus, model, progress)
