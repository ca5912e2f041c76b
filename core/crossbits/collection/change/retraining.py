"""Train a stored collection again, on its stored features or on new ones."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.collection import places
from crossbits.collection.change.edit import Editing
from crossbits.collection.change.training import check_enough_pairs, new_model, train
from crossbits.collection.ingest.extraction import Extractor, checkpoint_at
from crossbits.collection.ingest.file_cache import file_digest
from crossbits.collection.ingest.pipeline import learn_pairs
from crossbits.collection.ingest.selection import Report
from crossbits.collection.model.items import Corpus, HashedCorpus, Item
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_name
from crossbits.utils.messages import Progress


def retrain(editing: Editing, encoder: Encoder | None, model: Hasher, progress: Progress) -> Report:
    """Store the collection under `model`. With an `encoder`, its features are first extracted again."""
    old, seed, report = editing.latest.corpus, model.get_params()["random_state"], Report()
    # Not a stored corpus, so that its means are computed again.
    pictures = (old.picture_digests, old.thumbnails, old.picture_features)
    corpus = Corpus(old.encoder, old.items, *pictures, old.text_features, old.history.after_training())
    with checkpoint_at(editing.folder / places.SCRATCH, progress) as extractor:
        if encoder:
            corpus = _with_encoder(corpus, encoder, seed, extractor, report.notes)
        elif old.encoder.has_vocabularies:
            texts = [item.text for item in old.items]
            if old.history.n_changed or not old.encoder.has_learned(texts):
                corpus = _with_texts_learned(corpus, texts, seed, extractor)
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
    old_method, settings = method_name(old.model), old.model.get_params()
    is_same_encoder = encoder.name == old.corpus.encoder.name
    follows_encoder = not is_same_encoder and old_method == old.corpus.encoder.default_method
    method = (method or (encoder.default_method if follows_encoder else old_method)).lower()
    if method == old_method:
        kept = {name: value for name, value in settings.items() if is_same_encoder or name == "use_labels"}
        parameters = {**kept, **parameters}
    bits = settings["n_bits"] if bits is None else bits
    return new_model(encoder, method, bits, settings["random_state"] if seed is None else seed, parameters)


def _with_texts_learned(corpus: Corpus, texts: list[str], seed: int, extractor: Extractor) -> Corpus:
    """Return the corpus with an encoder that has learned its items' texts, and with their new features."""
    encoder = corpus.encoder.learn_texts([text for text in texts if text], seed)
    features = extractor.texts(encoder, texts)
    width = max(map(len, features.values()), default=corpus.picture_features.shape[-1])
    no_text = np.zeros(width, np.float16)
    rows = np.array([features.get(text, no_text) for text in texts])
    return replace(corpus, encoder=encoder, text_features=rows)


def _with_encoder(
    corpus: Corpus, encoder: Encoder, seed: int, extractor: Extractor, notes: list[str]
) -> Corpus:
    """Return the same items with the features of an encoder that first learns from them."""
    if not encoder.reads_queries:
        raise ValueError("Your own vectors cannot be made from the pictures; build a collection from them.")
    if encoder.has_vocabularies:  # now, and not after the slow feature extraction
        check_enough_pairs(encoder, int(corpus.findable.all(axis=0).sum()))
    digests, items = list(corpus.picture_digests), list(corpus.items)
    pictured = [(digests[item.picture], item) for item in items if item.picture is not None]
    originals: dict[str, str] = {}
    for done, (digest, item) in enumerate(pictured):
        extractor.progress("Looking for the originals", done, len(pictured))
        for path in corpus.paths(item):
            with suppress(ValueError, OSError):
                if digest not in originals and file_digest(path) == digest:
                    originals[digest] = str(path)
    thumbnails = dict(zip(digests, corpus.thumbnails, strict=True))
    files = picture_files(thumbnails, originals, extractor, notes)
    no_file = dict.fromkeys(thumbnails.keys() - files.keys(), "It has neither an original nor a thumbnail.")
    _check_none_failed(no_file, pictured)
    pictures = extractor.learn_pictures(encoder, files, seed)
    _check_none_failed(pictures.failures, pictured)
    features = np.array([pictures[digest].features for digest in digests], np.float16)
    corpus = replace(corpus, encoder=pictures.encoder, picture_features=features)
    corpus = _with_texts_learned(corpus, [item.text for item in items], seed, extractor)
    if captions := [item.text for item in items if item.text]:
        notes += corpus.encoder.language_notes(captions)
    return corpus


def _check_none_failed(failures: Mapping[str, str], items: list[tuple[str, Item]]) -> None:
    for digest, item in items:
        if digest in failures:
            cause = f"{len(failures):,} picture(s) cannot be given these features, so nothing was changed."
            raise ValueError(f"{cause} One is item {item.id}, {item.image}: {failures[digest]}")


def picture_files(
    thumbnails: Mapping[str, bytes], originals: Mapping[str, str], extractor: Extractor, notes: list[str]
) -> dict[str, str]:
    """Return by digest the file to read each picture from: its original, or else its thumbnail."""
    files = {}
    for digest, thumbnail in thumbnails.items():
        if digest in originals:
            files[digest] = originals[digest]
        elif thumbnail:
            files[digest] = str(extractor.folder / f"thumbnail-{len(files)}.webp")
            Path(files[digest]).write_bytes(thumbnail)
    if n_small := len(files.keys() - originals.keys()):
        notes.append(f"{n_small:,} picture(s) have no original, so their thumbnails gave their features.")
    return files
