"""Train a stored collection again, on its stored features or on new ones."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from crossbits.collection import places
from crossbits.collection.change.edit import Editing
from crossbits.collection.change.training import check_enough_pairs, new_model, train
from crossbits.collection.ingest.extraction import (
    checkpoint_at,
    extract_pictures,
    file_digest,
    learn_pictures,
)
from crossbits.collection.ingest.pipeline import PICTURES_SHOWN, Work, describe_texts, learn_pairs
from crossbits.collection.ingest.selection import Report
from crossbits.collection.model.items import Corpus, HashedCorpus
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_name
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import Progress


def with_encoder(corpus: Corpus, encoder: Encoder, seed: int, work: Work) -> Corpus:
    """Return the same items under an encoder that first learns from them."""
    if not encoder.reads_queries:
        raise ValueError("Your own vectors cannot be made from the pictures; build a collection from them.")
    digests, items, originals = list(corpus.picture_digests), list(corpus.items), dict[str, str]()
    for done, item in enumerate(items):
        work.progress("Looking for the originals", done, len(items))
        for path in corpus.paths(item) if item.picture is not None else ():
            with suppress(ValueError, OSError):
                if (digest := digests[item.picture or 0]) not in originals and file_digest(
                    str(path)
                ) == digest:
                    originals[digest] = str(path)
    files = picture_files(dict(zip(digests, corpus.thumbnails, strict=True)), originals, work)
    causes = dict.fromkeys(set(digests) - files.keys(), "It has neither an original nor a thumbnail.")
    if not causes:
        encoder, features, causes = picture_features(encoder, files, seed, work, learns=True)
    for item in items if causes else ():
        if item.picture is not None and (cause := causes.get(digests[item.picture])):
            raise ValueError(
                f"{len(causes):,} picture(s) cannot be given these features, so nothing was changed. "
                f"One is item {item.id}, {item.image}: {cause}"
            )
    texts = [item.text for item in items if item.text]
    if texts:
        encoder = encoder.learn_texts(texts, seed)
        work.report.notes += encoder.language_notes(texts)
    pictures = np.array([features[digest] for digest in digests], np.float16)
    read = describe_texts(encoder, texts, work.checkpoint, work.progress)
    no_text = np.zeros(len(next(iter(read.values()), pictures[0])), np.float16)
    text_features = np.array([read.get(item.text, no_text) for item in items])
    history = corpus.history.after_training()
    return Corpus(encoder, items, digests, corpus.thumbnails, pictures, text_features, history)


def picture_files(
    thumbnails: Mapping[str, bytes], originals: Mapping[str, str], work: Work
) -> dict[str, str]:
    """Return by digest the file to read each picture from: its original, or else its thumbnail."""
    files = {}
    for digest, thumbnail in thumbnails.items():
        if digest in originals:
            files[digest] = originals[digest]
        elif thumbnail:
            (file := work.checkpoint.folder / f"thumbnail-{len(files)}.webp").write_bytes(thumbnail)
            files[digest] = str(file)
    if n_small := len(files.keys() - originals.keys()):
        work.report.notes.append(
            f"{n_small:,} picture(s) have no original at hand, and were described from their thumbnails."
        )
    return files


def picture_features(
    encoder: Encoder, files: Mapping[str, str], seed: int, work: Work, *, learns: bool
) -> tuple[Encoder, dict[str, Matrix], dict[str, str]]:
    """Return the encoder, which first `learns` from the pictures, their features, and why some have none."""
    encoder.fetch(work.progress)
    if learns:
        encoder = learn_pictures(encoder, files, seed, work.checkpoint, work.progress)
    kept, causes = extract_pictures(encoder, files, work.checkpoint, work.progress)
    digests = [digest for digest in files if digest in kept]
    if not learns:
        return encoder, {digest: kept[digest].features for digest in digests}, causes
    shown = set(sorted(digests)[:PICTURES_SHOWN])
    encoder = encoder.learn_shortening((kept[digest].features for digest in digests if digest in shown), seed)
    return encoder, {digest: encoder.shortened(kept[digest].features) for digest in digests}, causes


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
