"""Train a stored collection again, on its stored features or on new ones."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from crossbits.collection import places
from crossbits.collection.change.edit import Editing
from crossbits.collection.change.new_features import with_encoder
from crossbits.collection.change.training import check_enough_pairs, new_model, train
from crossbits.collection.ingest.checkpoint import checkpoint_at
from crossbits.collection.ingest.pipeline import Work, describe_texts, learn_pairs
from crossbits.collection.ingest.report import Report
from crossbits.collection.model.items import Corpus, HashedCorpus
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_name
from crossbits.utils.progress import Progress


def retrain(editing: Editing, encoder: Encoder | None, model: Hasher, progress: Progress) -> Report:
    """Store the collection under `model`. With an `encoder`, its features are first extracted again."""
    corpus, seed, report = editing.latest.corpus, model.get_params()["random_state"], Report()
    with ExitStack() as stack:
        if encoder is None:
            corpus = _with_current_words(corpus, seed, progress)
        else:
            if encoder.has_vocabularies:  # now, and not after every picture has been described
                check_enough_pairs(encoder, int(corpus.findable.all(axis=0).sum()))
            checkpoint = stack.enter_context(checkpoint_at(editing.folder / places.SCRATCH))
            corpus = with_encoder(corpus, encoder, seed, Work(checkpoint, report, progress))
        corpus = learn_pairs(corpus) if corpus.encoder.has_vocabularies else corpus
        editing.save(train(corpus, model, progress), progress)
    return report


def model_like(
    old: HashedCorpus,
    encoder: Encoder,
    method: str | None,
    bits: int | None,
    seed: int | None,
    parameters: Mapping[str, Any],
) -> Hasher:
    """Return an unfitted model in which what is None stays as it was, if it suits these features."""
    own, now, before = method_name(old.model), old.model.get_params(), old.corpus.encoder
    is_same_kind = encoder.name == before.name
    name = (
        method or (own if is_same_kind or own != before.default_method else encoder.default_method)
    ).lower()
    kept = now if is_same_kind else {key: now[key] for key in now.keys() & {"use_labels"}}
    bits, seed = now["n_bits"] if bits is None else bits, now["random_state"] if seed is None else seed
    return new_model(encoder, name, bits, seed, {**(kept if name == own else {}), **parameters})


def _with_current_words(stored: Corpus, seed: int, progress: Progress) -> Corpus:
    """Return a corpus for training again, whose encoder has learned the texts anew if words came or went."""
    encoder, text_features = stored.encoder, stored.text_features
    texts = [item.text for item in stored.items] if encoder.has_vocabularies else []
    if texts and (stored.history.n_changed or not encoder.has_learned(texts)):
        encoder = encoder.learn_texts(texts, seed)
        read = describe_texts(encoder, texts, None, progress)
        text_features = np.array([read[text] for text in texts])
    # Not a stored corpus, so that its means are worked out afresh.
    pictures = (stored.picture_digests, stored.thumbnails, stored.picture_features)
    return Corpus(encoder, stored.items, *pictures, text_features, stored.history.after_training())
