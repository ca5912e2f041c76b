"""Turn a listing's rows into items with features, a batch at a time, so that no step holds all of those."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.collection.ingest.captions import merge_uncaptioned
from crossbits.collection.ingest.extraction import Extractor, PictureFeatures
from crossbits.collection.ingest.file_cache import FileCache
from crossbits.collection.ingest.selection import ChosenRow, Listing, lookalike_labels, select_rows
from crossbits.collection.model.history import History, RememberedSource, RemovedItems
from crossbits.collection.model.items import BATCH, PICTURES, TEXTS, Corpus, keys_of, look_up
from crossbits.collection.store.draft import Draft
from crossbits.collection.store.stored import StoredCorpus
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.features.registry import ENCODERS
from crossbits.sources.rows import Reading, Source
from crossbits.sources.vectors import VECTOR_SUFFIXES
from crossbits.utils.arrays import Matrix
from crossbits.utils.grouping import group_by
from crossbits.utils.messages import Progress
from crossbits.utils.validation import check_choice


def choose_encoder(name: str | None, settings: Mapping[str, Any], source: Path, reading: Reading) -> Encoder:
    """Return the named encoder; unnamed, the one that the settings or the source call for."""
    files = source.iterdir() if reading.uploaded else [source]
    is_vectors = any(file.suffix.lower() in VECTOR_SUFFIXES for file in files)
    return encoder_named(name, settings, is_vectors or bool(reading.image_vectors or reading.text_vectors))


def encoder_named(name: str | None, settings: Mapping[str, Any], brings_vectors: bool = False) -> Encoder:
    """Return an encoder that has learned nothing yet."""
    with_a_setting = (kind.name for kind in ENCODERS.values() if settings.keys() & set(kind.setting_names))
    name = name or next(with_a_setting, "vectors" if brings_vectors else "classic")
    check_choice("encoder", name, tuple(ENCODERS))
    kind = ENCODERS[name]
    if unknown := sorted(settings.keys() - set(kind.setting_names)):
        known = ", ".join(kind.setting_names) or "none"
        raise ValueError(f"The {name} encoder has no setting {unknown[0]!r}; it has: {known}.")
    if brings_vectors and kind.has_vocabularies:
        remedy = "choose the encoder 'vectors' to use yours"
        raise ValueError(f"The {name} encoder makes its own features; {remedy}.")
    return kind.from_settings(settings)


class ExtractedRows:
    """The usable rows of a listing, with the features of the pictures that `base` lacks.

    Without a `base` the collection is new, and the encoder first learns from those pictures.
    """

    def __init__(
        self, listing: Listing, encoder: Encoder, extractor: Extractor, base: Corpus | None, seed: int = 0
    ) -> None:
        self._source, self._extractor, self._base = listing.source, extractor, base
        rows = listing.rows.values()
        self._stored = stored_pictures(base, rows) if base else {}
        files = {} if listing.source.picture_vectors else files_of(rows, without=self._stored)
        if base:
            self.pictures = extractor.pictures(encoder, files)
        else:
            held_out = {row.digest for row in rows if row.is_held_out}
            self.pictures = extractor.learn_pictures(encoder, files, seed, held_out)
        self.rows = listing.usable_rows(self.pictures.failures)

    def batches(self, encoder: Encoder, new_ids: Iterator[int]) -> Iterator[Corpus]:
        """Yield the rows as items, with their texts' features. A row with no id takes one of `new_ids`."""
        for start in range(0, len(self.rows), BATCH):
            self._extractor.progress("Storing the items", start, len(self.rows))
            rows = self.rows[start : start + BATCH]
            by_digest = group_by((row.digest, row) for row in rows if row.digest)
            pictures = [self._picture(digest, own[0]) for digest, own in by_digest.items()]
            number: dict[str | None, int] = {digest: i for i, digest in enumerate(by_digest)}
            ids = [next(new_ids) if row.id is None else row.id for row in rows]
            items = [row.item(number.get(row.digest), id) for row, id in zip(rows, ids, strict=True)]
            thumbnails = [picture.thumbnail for picture in pictures]
            picture_features = _stacked([picture.features for picture in pictures], self._base, PICTURES)
            text_features = _stacked(self._text_features(encoder, rows), self._base, TEXTS)
            yield Corpus(encoder, items, list(by_digest), thumbnails, picture_features, text_features)
            self._extractor.progress("Storing the items", start + len(rows), len(self.rows))

    def _picture(self, digest: str, row: ChosenRow) -> PictureFeatures:
        if self._base and (number := self._stored.get(digest)) is not None:
            return PictureFeatures(self._base.picture_features[[number]][0], self._base.thumbnails[number])
        if not self._source.picture_vectors:
            return self.pictures[digest]
        thumbnail = b""
        if row.path:
            self._extractor.progress("Making thumbnails", row.position + 1, len(self._source.rows))
            with suppress(ValueError):  # its vector is all that a search needs
                thumbnail = make_thumbnail(decode_picture(row.path))
        return PictureFeatures(self._source.picture_vectors[row.position], thumbnail)

    def _text_features(self, encoder: Encoder, rows: list[ChosenRow]) -> list[Matrix | None]:
        if vectors := self._source.text_vectors:
            return [vectors[row.position] for row in rows]
        features = self._extractor.texts(encoder, [row.text for row in rows])
        return [features.get(row.text) for row in rows]


def files_of(rows: Iterable[ChosenRow], without: Container[str] = ()) -> dict[str, str]:
    """Return by digest a file of each of the rows' pictures."""
    return {row.digest: row.path for row in rows if row.digest and row.path and row.digest not in without}


def stored_pictures(corpus: Corpus, rows: Iterable[ChosenRow]) -> dict[str, int]:
    """Return, by digest, the numbers of those of the rows' pictures that a corpus has already."""
    digests = [row.digest for row in rows if row.digest]
    numbers = look_up(corpus.picture_keys, keys_of(digests)).tolist()
    return {digest: number for digest, number in zip(digests, numbers, strict=True) if number >= 0}


def list_first_source(source: Source, cache: FileCache, progress: Progress) -> Listing:
    """Return the rows that a new collection takes."""
    listing = select_rows(source, cache, 0, progress)
    merge_uncaptioned({0: listing}, {}, lambda _: True)
    return listing


def new_corpus(listing: Listing, encoder: Encoder, seed: int, draft: Draft, extractor: Extractor) -> Corpus:
    """Fit the encoder to the rows, write them to `draft` as items, and return those."""
    source, report = listing.source, listing.report
    extracted = ExtractedRows(listing, encoder, extractor, None, seed)
    rows, encoder = extracted.rows, extracted.pictures.encoder
    if captions := [row.text for row in rows if row.text and not row.is_held_out]:
        extractor.progress("Learning from the texts", 0, 1)
        encoder = encoder.learn_texts(captions, seed)
        if not source.text_vectors:
            report.notes += encoder.language_notes(captions)
        extractor.progress("Learning from the texts", 1, 1)
    for batch in extracted.batches(encoder, count()):
        draft.add_items(batch)
    history = History(next_id=len(rows))
    if remembered := RememberedSource.of(source):
        history = replace(history, sources=(remembered,))
        draft.put_notes({0: listing.cache.notes_to_store(origin for row in rows for origin in row.origins)})
    draft.put_removed(RemovedItems())
    corpus = StoredCorpus.of(draft.written(), encoder, history)
    report.added = len(rows)
    if n_wordless := int(np.sum(corpus.findable[TEXTS] & ~corpus.has_features[TEXTS])):
        report.notes.append(f"{n_wordless:,} text(s) hold no word that can be searched for.")
    report.notes += lookalike_labels(corpus.label_names)
    report.sort_skipped()
    learned = learn_pairs(corpus)
    if learned.encoder.shared_space and not encoder.shared_space:
        report.notes.append("The picture and text vectors share one space, and are trained as such.")
    return learned


def learn_pairs(corpus: Corpus) -> Corpus:
    """Return the corpus with an encoder that has learned from some of its pairs."""
    pairs = corpus.pairs[:: len(corpus.pairs) // corpus.encoder.most_pairs or 1]
    views = (corpus.features(view, pairs) for view in (PICTURES, TEXTS))
    return replace(corpus, encoder=corpus.encoder.learn_pairs(*views))


def _stacked(rows: Sequence[Matrix | None], base: Corpus | None, view: int) -> Matrix:
    """Stack one view's rows, with zeros for a missing one. They must be as wide as those of `base`."""
    width = (base.picture_features, base.text_features)[view].shape[1] if base else 0
    widths = {len(row) for row in rows if row is not None}
    if width and (wrong := widths - {width}):
        side = ("picture", "text")[view]
        raise ValueError(f"The collection's {side} vectors have {width} values, but these have {min(wrong)}.")
    zeros = np.zeros(width or max(widths, default=0), np.float16)
    stacked = np.array([zeros if row is None else row for row in rows], np.float16)
    return stacked.reshape(len(rows), len(zeros))
