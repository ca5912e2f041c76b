"""From a source's rows to described items, a batch at a time, so that no step holds all their features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.collection.ingest.captions import merge_uncaptioned
from crossbits.collection.ingest.extraction import Checkpoint, Extracted, extract_pictures, learn_pictures
from crossbits.collection.ingest.listing import Listing, notes_to_keep
from crossbits.collection.ingest.selection import DIGEST, ChosenRow, Report, Rows, lookalike_labels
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
from crossbits.utils.messages import Progress
from crossbits.utils.validation import check_choice

_TEXT_CHUNK = 256
PICTURES_SHOWN = 2_000  # to an encoder that learns to shorten their features


def choose_encoder(name: str | None, settings: Mapping[str, Any], source: Path, reading: Reading) -> Encoder:
    """Return the named encoder; unnamed, the one that the settings or the source call for."""
    files = source.iterdir() if reading.uploaded else [source]
    brings_vectors = any(file.suffix.lower() in VECTOR_SUFFIXES for file in files)
    brings_vectors |= bool(reading.image_vectors or reading.text_vectors)
    return encoder_named(name, settings, brings_vectors=brings_vectors)


def encoder_named(name: str | None, settings: Mapping[str, Any], *, brings_vectors: bool = False) -> Encoder:
    """Return an encoder that has learned nothing yet."""
    with_a_setting = (kind.name for kind in ENCODERS.values() if settings.keys() & set(kind.setting_names))
    name = name or next(with_a_setting, "vectors" if brings_vectors else "classic")
    check_choice("encoder", name, tuple(ENCODERS))
    kind = ENCODERS[name]
    if unknown := sorted(settings.keys() - set(kind.setting_names)):
        raise ValueError(
            f"The {name} encoder has no setting {unknown[0]!r}; it has: "
            f"{', '.join(kind.setting_names) or 'none'}."
        )
    if brings_vectors and kind.has_vocabularies:
        raise ValueError(
            f"The {name} encoder makes its own features; choose the encoder 'vectors' to use yours."
        )
    return kind.from_settings(settings)


@dataclass(frozen=True)
class Work:
    """What every step of a build, an add or a sync shares."""

    checkpoint: Checkpoint
    report: Report
    progress: Progress
    cluster: Any = None


class Description:
    """Describes some of a source's rows. Pictures that `base` has already are not described again."""

    def __init__(self, source: Source, rows: Rows, encoder: Encoder, base: Corpus | None, work: Work) -> None:
        """Do the slow part, the picture files, and leave in `rows` only those that can be used."""
        self._source, self._base, self._work, self.rows = source, base, work, rows
        self._shorten: Callable[[Matrix], Matrix] | None = None
        self._known = known_pictures(base, rows) if base else {}
        files = {digest: path for digest, path in _files(source, rows).items() if digest not in self._known}
        self._extracted, causes = extract_pictures(
            encoder, files, work.checkpoint, work.progress, work.cluster
        )
        for digest, text in [identity for identity in rows if identity[0] in causes]:
            row = rows.pop((digest, text))
            assert digest and row.path
            work.report.skip(row, causes[digest])
            source.memory.refuse(DIGEST, row.path, causes[digest])

    def learn_shortening(self, encoder: Encoder, seed: int, taught: Rows) -> Encoder:
        """Return an encoder that has learned to shorten the pictures' features, as `batches` then does."""
        digests = [digest for digest in _files(self._source, taught) if digest in self._extracted]
        chosen = set(sorted(digests)[:PICTURES_SHOWN])
        # In the order that they were kept in, which reads each of the checkpoint's files once.
        features = (self._extracted[digest].features for digest in digests if digest in chosen)
        learned = encoder.learn_shortening(features, seed)
        self._shorten = None if learned is encoder else learned.shortened
        return learned

    def batches(self, encoder: Encoder, new_ids: Iterator[int]) -> Iterator[Corpus]:
        """Yield the rows as items. A row that has no id takes the next of `new_ids`."""
        waiting, base = iter(self.rows.items()), self._base
        widths = (base.picture_features.shape[1], base.text_features.shape[1]) if base else (0, 0)
        for done in range(0, len(self.rows), BATCH):
            self._work.progress("Storing the items", done, len(self.rows))
            rows = dict(islice(waiting, BATCH))
            first_rows: dict[str, ChosenRow] = {}
            for (digest, _), row in rows.items():
                if digest:
                    first_rows.setdefault(digest, row)
            pictures = [self._picture(digest, row) for digest, row in first_rows.items()]
            number: dict[str | None, int] = {digest: i for i, digest in enumerate(first_rows)}
            yield Corpus(
                encoder,
                [
                    row.item(number.get(digest), next(new_ids) if row.id is None else row.id)
                    for (digest, _), row in rows.items()
                ],
                list(first_rows),
                [picture.thumbnail for picture in pictures],
                _matrix([picture.features for picture in pictures], widths[PICTURES], "picture"),
                _matrix(self._texts(encoder, list(rows.values())), widths[TEXTS], "text"),
            )
            self._work.progress("Storing the items", done + len(rows), len(self.rows))

    def _picture(self, digest: str, row: ChosenRow) -> Extracted:
        if self._base and digest in self._known:
            picture = self._known[digest]
            return Extracted(self._base.picture_features[[picture]][0], self._base.thumbnails[picture])
        if not self._source.picture_vectors:
            found = self._extracted[digest]
            return replace(found, features=self._shorten(found.features)) if self._shorten else found
        thumbnail = b""
        if row.path:
            self._work.progress("Making thumbnails", row.position + 1, len(self._source.rows))
            with suppress(ValueError):  # its vector is all that a search needs
                thumbnail = make_thumbnail(decode_picture(row.path))
        return Extracted(self._source.picture_vectors[row.position], thumbnail)

    def _texts(self, encoder: Encoder, rows: list[ChosenRow]) -> list[Matrix | None]:
        if vectors := self._source.text_vectors:
            return [vectors[row.position] for row in rows]
        texts = [row.text for row in rows if row.text]
        read = describe_texts(encoder, texts, self._work.checkpoint, self._work.progress)
        return [read.get(row.text) for row in rows]


def usable_rows(source: Source, work: Work) -> Rows:
    """Return the rows of a source that a new collection takes, and report the others."""
    work.report.note_layout(source)
    merge_uncaptioned({0: (listing := Listing.of(source, 0, work.progress))}, {}, bool)
    listing.report_to(work.report)
    return listing.rows


def new_corpus(source: Source, rows: Rows, encoder: Encoder, seed: int, draft: Draft, work: Work) -> Corpus:
    """Write the rows as items, described by an encoder that has first learned from them, and return them."""
    report, progress = work.report, work.progress
    taught = {identity: row for identity, row in rows.items() if not row.is_held_out}
    fetch_if_needed(encoder, source, rows, progress)
    encoder = learn_pictures(encoder, _files(source, taught), seed, work.checkpoint, progress)
    description = Description(source, rows, encoder, None, work)
    encoder = description.learn_shortening(encoder, seed, taught)
    if captions := [row.text for row in rows.values() if row.text and not row.is_held_out]:
        progress("Learning from the texts", 0, 1)
        encoder = encoder.learn_texts(captions, seed)
        report.notes += [] if source.text_vectors else encoder.language_notes(captions)
        progress("Learning from the texts", 1, 1)
    n_wordless = 0
    for batch in description.batches(encoder, count()):
        draft.add_items(batch)
        n_wordless += int(np.sum(batch.findable[TEXTS] & ~batch.described[TEXTS]))
    if remembered := RememberedSource.of(source):
        origins = (origin for row in rows.values() for origin in row.origins)
        draft.put_notes({0: notes_to_keep(source.memory.notes, origins)})
    draft.put_removed(RemovedItems())
    sources = (remembered,) if remembered else ()
    corpus = StoredCorpus.of(draft.written(), encoder, History(next_id=len(rows), sources=sources))
    report.added = len(rows)
    if n_wordless:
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


def describe_texts(
    encoder: Encoder, texts: list[str], checkpoint: Checkpoint | None, progress: Progress
) -> dict[str, Matrix]:
    """Return each distinct text's features."""
    distinct = list(dict.fromkeys(texts))
    describer = encoder.for_many(len(distinct), pictures=False)
    features: dict[str, Matrix] = {}
    for start in range(0, len(distinct), _TEXT_CHUNK):
        progress("Describing texts", start, len(distinct))
        chunk = distinct[start : start + _TEXT_CHUNK]

        def describe(chunk: list[str] = chunk) -> Matrix:
            return describer.caption_features(chunk).astype(np.float16)

        # Only a pretrained model is slow enough on texts for its work to be worth keeping.
        if checkpoint and not encoder.has_vocabularies:
            features.update(zip(chunk, checkpoint.once([encoder, chunk], describe), strict=True))
        else:
            features.update(zip(chunk, describe(), strict=True))
        progress("Describing texts", len(features), len(distinct))
    return features


def fetch_if_needed(encoder: Encoder, source: Source, rows: Rows, progress: Progress) -> None:
    """Download the encoder, unless the rows bring their own vectors."""
    if _files(source, rows) or (not source.text_vectors and any(row.text for row in rows.values())):
        encoder.fetch(progress)


def _files(source: Source, rows: Rows) -> Mapping[str, str]:
    """Return by digest the picture files that the encoder is to describe."""
    if source.picture_vectors:
        return {}
    return {digest: row.path for (digest, _), row in rows.items() if digest and row.path}


def known_pictures(base: Corpus, rows: Rows) -> dict[str, int]:
    """Return, by digest, the numbers of the rows' pictures that a corpus has already."""
    digests = [digest for digest, _ in rows if digest]
    places = look_up(base.picture_keys, keys_of(digests)).tolist()
    return {digest: place for digest, place in zip(digests, places, strict=True) if place >= 0}


def _matrix(rows: Sequence[Matrix | None], width: int, side: str) -> Matrix:
    """Stack rows, with zeros for a missing one. A `width` of 0 is not known yet."""
    widths = {len(row) for row in rows if row is not None}
    if width and (wrong := widths - {width}):
        raise ValueError(f"The collection's {side} vectors have {width} values, but these have {min(wrong)}.")
    zeros = np.zeros(width or max(widths, default=0), np.float16)
    return np.array([zeros if row is None else row for row in rows], np.float16).reshape(
        len(rows), len(zeros)
    )
