"""From a source's rows to a corpus: select the rows, describe their pictures and texts, and append them."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from crossbits.collection.ingest.checkpoint import Checkpoint, Extracted
from crossbits.collection.ingest.extraction import extract_pictures, learn_pictures
from crossbits.collection.ingest.records import Report, Source
from crossbits.collection.ingest.selection import Rows, lookalike_labels, new_rows
from crossbits.collection.items import PICTURES, TEXTS, Corpus, Item
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.utils.arrays import Matrix
from crossbits.utils.progress import Progress

_TEXT_CHUNK = 256
_PAIRS_SHOWN = 500


def new_corpus(
    source: Source,
    encoder: Encoder,
    seed: int,
    checkpoint: Checkpoint,
    progress: Progress,
    cluster: Any = None,
) -> tuple[Corpus, Report]:
    """Return a source's items, described by an encoder that has first learned from them."""
    rows, report = new_rows(source, (), progress)
    _fetch_if_needed(encoder, rows, progress)
    files = {digest: row.path for (digest, _), row in rows.items() if digest and row.path}
    encoder = learn_pictures(encoder, files, seed, checkpoint, progress)
    rows, pictures = _describe_pictures(encoder, rows, (), report, checkpoint, progress, cluster)
    if captions := [row.text for row in rows.values() if row.text]:
        progress("Learning from the texts", 0, 1)
        encoder = encoder.learn_texts(captions, seed)
        progress("Learning from the texts", 1, 1)
    texts = _describe_captions(encoder, rows, report, checkpoint, progress)
    nothing = np.zeros((0, 0), np.float16)
    corpus = _append(Corpus(encoder, (), [], [], nothing, nothing), rows, pictures, texts, report)
    return _learn_pairs(corpus, report), report


def extended_corpus(
    corpus: Corpus, source: Source, checkpoint: Checkpoint, progress: Progress
) -> tuple[Corpus, Report]:
    """Return the corpus with a source's new items after its own, described by its encoder as it is."""
    rows, report = new_rows(source, set(map(corpus.identity, range(len(corpus.items)))), progress)
    _fetch_if_needed(corpus.encoder, rows, progress)
    known = set(corpus.picture_digests)
    rows, pictures = _describe_pictures(corpus.encoder, rows, known, report, checkpoint, progress)
    texts = _describe_captions(corpus.encoder, rows, report, checkpoint, progress)
    return _append(corpus, rows, pictures, texts, report), report


def describe_texts(
    encoder: Encoder, texts: list[str], checkpoint: Checkpoint | None, progress: Progress
) -> dict[str, Matrix]:
    """Return each distinct text's features."""
    distinct = list(dict.fromkeys(texts))
    features: dict[str, Matrix] = {}
    for start in range(0, len(distinct), _TEXT_CHUNK):
        progress("Describing texts", start, len(distinct))
        chunk = distinct[start : start + _TEXT_CHUNK]

        def describe(chunk: list[str] = chunk) -> Matrix:
            return encoder.text_features(chunk).astype(np.float16)

        # Only a pretrained model is slow enough on texts for its work to be worth keeping.
        if checkpoint and not encoder.has_vocabularies:
            features.update(zip(chunk, checkpoint.once([encoder, chunk], describe), strict=True))
        else:
            features.update(zip(chunk, describe(), strict=True))
        progress("Describing texts", len(features), len(distinct))
    return features


def _fetch_if_needed(encoder: Encoder, rows: Rows, progress: Progress) -> None:
    pictures = any(row.path and row.picture_vector is None for row in rows.values())
    if pictures or any(row.text and row.text_vector is None for row in rows.values()):
        encoder.fetch(progress)


def _describe_pictures(
    encoder: Encoder,
    rows: Rows,
    known: Container[str],
    report: Report,
    checkpoint: Checkpoint,
    progress: Progress,
    cluster: Any = None,
) -> tuple[Rows, dict[str, Extracted]]:
    """Return the rows whose picture can be used, and by digest the pictures that are not yet `known`."""
    new = {digest: row for (digest, _), row in rows.items() if digest and digest not in known}
    files = {digest: row.path for digest, row in new.items() if row.path and row.picture_vector is None}
    outcomes = extract_pictures(encoder, files, checkpoint, progress, cluster)
    given = {digest: row for digest, row in new.items() if row.picture_vector is not None}
    for done, (digest, row) in enumerate(given.items(), 1):
        progress("Making thumbnails", done, len(given))
        thumbnail = b""
        with suppress(ValueError):  # its vector is all that a search needs
            thumbnail = make_thumbnail(decode_picture(row.path)) if row.path else b""
        outcomes[digest] = Extracted(np.asarray(row.picture_vector, np.float16), thumbnail)
    usable = {}
    for (picture, text), row in rows.items():
        if isinstance(cause := outcomes.get(picture or ""), str):
            report.skip(row, cause)
        else:
            usable[picture, text] = row
    return usable, {digest: found for digest in new if isinstance(found := outcomes[digest], Extracted)}


def _describe_captions(
    encoder: Encoder, rows: Rows, report: Report, checkpoint: Checkpoint, progress: Progress
) -> list[Matrix | None]:
    """Return each row's text features, or None where it has no text."""
    unread = [row.text for row in rows.values() if row.text and row.text_vector is None]
    read = describe_texts(encoder, unread, checkpoint, progress)
    if wordless := sum(not read[text].any() for text in unread):
        report.notes.append(
            f"{wordless:,} text(s) hold no word that the collection knows. Retrain to learn new words."
        )
    return [read.get(row.text) if row.text_vector is None else row.text_vector for row in rows.values()]


def _append(
    corpus: Corpus, rows: Rows, pictures: dict[str, Extracted], texts: list[Matrix | None], report: Report
) -> Corpus:
    digests = [*corpus.picture_digests, *pictures]
    number: dict[str | None, int] = {digest: i for i, digest in enumerate(digests)}
    added = (
        Item(row.name, text, row.labels, row.group, number.get(digest))
        for (digest, text), row in rows.items()
    )
    items = (*corpus.items, *added)
    picture_features = _stacked(
        corpus.picture_features, [new.features for new in pictures.values()], "picture"
    )
    widths = (len(row) for row in texts if row is not None)
    no_text = np.zeros(corpus.text_features.shape[1] or next(widths, picture_features.shape[1]))
    text_features = _stacked(corpus.text_features, [no_text if row is None else row for row in texts], "text")
    thumbnails = [*corpus.thumbnails, *(new.thumbnail for new in pictures.values())]
    report.added = len(rows)
    report.notes += lookalike_labels(items)
    report.skipped.sort(key=lambda skipped: (len(skipped.place), skipped.place))
    return Corpus(corpus.encoder, items, digests, thumbnails, picture_features, text_features)


def _learn_pairs(corpus: Corpus, report: Report) -> Corpus:
    pairs = corpus.pairs[:: len(corpus.pairs) // _PAIRS_SHOWN or 1]
    encoder = corpus.encoder.learn_pairs(
        *(corpus.features(view, pairs) - corpus.means[view] for view in (PICTURES, TEXTS))
    )
    if encoder.shared_space and not corpus.encoder.shared_space:
        report.notes.append("The picture and text vectors share one space, and are trained as such.")
    return replace(corpus, encoder=encoder)


def _stacked(old: Matrix, new: list[Matrix], side: str) -> Matrix:
    if not new:
        return old
    if old.shape[1] not in (0, len(new[0])):
        raise ValueError(
            f"The collection's {side} vectors have {old.shape[1]} values, but these have {len(new[0])}."
        )
    rows = np.array(new, dtype=np.float16)
    return np.vstack([old, rows]) if len(old) else rows
