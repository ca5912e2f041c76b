"""Turn a source's rows into holdings: skip what is unusable or already there, and describe the rest."""

import hashlib
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crossbits.collection.ingest.checkpoint import Extracted, Workshop
from crossbits.collection.ingest.extraction import extract_pictures, file_digest, learn_pictures
from crossbits.collection.ingest.records import Report, Row, Skipped, Source
from crossbits.collection.items import Holdings, Item
from crossbits.features.encoder import Encoder
from crossbits.features.fixed import OwnSharedVectors
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.features.words import check_text_length
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.progress import Progress

_TEXT_CHUNK = 256
_MOST_LABEL_NOTES = 5
_LEAST_PAIRS_TRIED, _PAIRS_TRIED = 30, 500


@dataclass
class Intake:
    """One pass over a source. `report` fills as it goes."""

    source: Source
    shop: Workshop
    progress: Progress
    cluster: Any = None

    def __post_init__(self) -> None:
        self.report = Report(skipped=list(self.source.skipped), notes=list(self.source.notes))

    def start(self, encoder: Encoder, seed: int) -> Holdings:
        """Return new holdings, with an encoder that has learned from them."""
        rows = self._new_rows(set())
        files = {digest: row.path for (digest, _), row in rows.items() if digest and row.path}
        encoder = learn_pictures(encoder, files, seed, self.shop, self.progress)
        nothing = np.zeros((0, 0), np.float16)
        holdings = self._join(Holdings(encoder, [], [], [], nothing, nothing), rows, seed)
        if encoder.name == "vectors" and _share_a_space(holdings):
            self.report.notes.append("The picture and text vectors share one space, and are trained as such.")
            return replace(holdings, encoder=OwnSharedVectors())
        return holdings

    def extend(self, held: Holdings) -> Holdings:
        """Return `held` with the source's new items after its own."""
        there = set(map(held.identity, range(len(held.items))))
        return self._join(held, self._new_rows(there), None)

    def _skip(self, row: Row, cause: object) -> None:
        skipped = Skipped(row.place, row.name, str(cause))
        if skipped not in self.report.skipped[-1:]:  # one row may hold several captions
            self.report.skipped.append(skipped)

    def _new_rows(self, there: set[tuple[str | None, str]]) -> dict[tuple[str | None, str], Row]:
        """Return the usable rows by (picture's digest, text), which is what makes two rows one item."""
        rows: dict[tuple[str | None, str], Row] = {}
        digests = {}
        for done, row in enumerate(self.source.rows, 1):
            self.progress("Reading the source", done, len(self.source.rows))
            try:
                check_text_length(row.text)
                if row.path and row.path not in digests:
                    digests[row.path] = file_digest(row.path)
            except (ValueError, OSError) as error:
                self._skip(row, getattr(error, "strerror", None) or error)
                continue
            if row.text_vector is not None and not row.text:
                row = replace(row, text=f"text vector {_vector_digest(row.text_vector)[:10]}")
            by_vector = None if row.picture_vector is None else _vector_digest(row.picture_vector)
            key = (digests[row.path] if row.path else by_vector, row.text)
            self.report.duplicates += key in there or key in rows
            if key not in there:
                first = rows.get(key, row)
                rows[key] = replace(first, labels=tuple(dict.fromkeys(first.labels + row.labels)))
        return rows

    def _pictures(
        self, held: Holdings, rows: dict[tuple[str | None, str], Row]
    ) -> dict[str, Extracted | str]:
        known = set(held.picture_digests)
        new = {digest: row for (digest, _), row in rows.items() if digest and digest not in known}
        files = {digest: row.path for digest, row in new.items() if row.path and row.picture_vector is None}
        pictures = extract_pictures(held.encoder, files, self.shop, self.progress, self.cluster)
        given = {digest: row for digest, row in new.items() if row.picture_vector is not None}
        for done, (digest, row) in enumerate(given.items(), 1):
            self.progress("Making thumbnails", done, len(given))
            thumbnail = b""
            with suppress(ValueError):  # its vector is all that a search needs
                thumbnail = make_thumbnail(decode_picture(row.path)) if row.path else b""
            pictures[digest] = Extracted(np.asarray(row.picture_vector, np.float16), thumbnail)
        return {digest: pictures[digest] for digest in new}

    def _join(self, held: Holdings, rows: dict[tuple[str | None, str], Row], seed: int | None) -> Holdings:
        if any(
            (row.path and row.picture_vector is None) or (row.text and row.text_vector is None)
            for row in rows.values()
        ):
            held.encoder.fetch(self.progress)
        outcomes = self._pictures(held, rows)
        pictures = {digest: found for digest, found in outcomes.items() if isinstance(found, Extracted)}
        digests = [*held.picture_digests, *pictures]
        number = {digest: i for i, digest in enumerate(digests)}
        items, vectors = [], []
        for (digest, _), row in rows.items():
            if digest and digest not in number:
                self._skip(row, outcomes[digest])
                continue
            items.append(Item(row.name, row.text, row.labels, row.group, number[digest] if digest else None))
            vectors.append(row.text_vector)
        self.report.added = len(items)
        self.report.notes += _lookalike_labels([*held.items, *items])[:_MOST_LABEL_NOTES]
        self.report.skipped.sort(key=lambda skipped: (len(skipped.place), skipped.place))

        encoder = held.encoder
        picture_features = _stacked(
            held.picture_features, [found.features for found in pictures.values()], "picture"
        )
        if seed is not None and (texts := [item.text for item in items if item.text]):
            self.progress("Learning from the texts", 0, 1)
            encoder = encoder.learn_texts(texts, seed)
            self.progress("Learning from the texts", 1, 1)
        unread = [
            item.text for item, vector in zip(items, vectors, strict=True) if item.text and vector is None
        ]
        read = describe_texts(encoder, unread, self.shop, self.progress)
        if wordless := sum(not read[text].any() for text in unread):
            self.report.notes.append(
                f"{wordless:,} text(s) hold no word that the collection knows. Retrain to learn new words."
            )
        found = [
            read.get(item.text) if vector is None else vector
            for item, vector in zip(items, vectors, strict=True)
        ]
        widths = [len(row) for row in found if row is not None]
        width = held.text_features.shape[1] or next(iter(widths), picture_features.shape[1])
        text_features = _stacked(
            held.text_features, [np.zeros(width) if row is None else row for row in found], "text"
        )
        thumbnails = [*held.thumbnails, *(found.thumbnail for found in pictures.values())]
        return Holdings(encoder, [*held.items, *items], digests, thumbnails, picture_features, text_features)


def describe_texts(
    encoder: Encoder, texts: list[str], shop: Workshop | None, progress: Progress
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
        rows = shop.once([encoder, chunk], describe) if shop and encoder.shared_space else describe()
        features.update(zip(chunk, rows, strict=True))
        progress("Describing texts", len(features), len(distinct))
    return features


def _share_a_space(holdings: Holdings) -> bool:
    """Return whether a text's vector is nearly always nearer to its own picture's than to another's."""
    pairs = holdings.pairs[:: len(holdings.pairs) // _PAIRS_TRIED or 1]
    if len(pairs) < _LEAST_PAIRS_TRIED or len(holdings.means[0]) != len(holdings.means[1]):
        return False
    pictures, texts = (unit_rows(holdings.features(view, pairs) - holdings.means[view]) for view in (0, 1))
    cosines = texts @ pictures.T
    return bool(np.mean(cosines < cosines.diagonal()[:, None]) > 0.9)


def _lookalike_labels(items: list[Item]) -> list[str]:
    """Return a note for each set of labels that may be one label mistyped, or may be "a" and "A"."""
    spellings: dict[str, list[str]] = {}
    for label in sorted({label for item in items for label in item.labels}):
        spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), []).append(label)
    return [
        f"The labels {' and '.join(map(repr, alike))} count as different. If they are one, spell them alike."
        for alike in spellings.values()
        if len(alike) > 1
    ]


def _vector_digest(vector: Matrix) -> str:
    return hashlib.sha256(vector.astype("<f2").tobytes()).hexdigest()


def _stacked(old: Matrix, new: list[Matrix], side: str) -> Matrix:
    if not new:
        return old
    if old.shape[1] not in (0, len(new[0])):
        raise ValueError(
            f"The collection's {side} vectors have {old.shape[1]} values, but these have {len(new[0])}."
        )
    rows = np.array(new, dtype=np.float16)
    return np.vstack([old, rows]) if len(old) else rows
