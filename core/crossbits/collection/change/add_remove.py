"""Add a source's items to a collection, and remove items from it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.change.edit import Editing
from crossbits.collection.ingest import captions
from crossbits.collection.ingest.listing import Listing, captioned_names, notes_to_keep, notes_without
from crossbits.collection.ingest.selection import Report, Rows, pooled
from crossbits.collection.model.history import RememberedSource
from crossbits.collection.model.items import Corpus, Item, keys_of, look_up, take
from crossbits.sources.opening import open_source, source_path
from crossbits.sources.rows import Reading
from crossbits.utils.messages import Progress, silent


class Chosen(NamedTuple):
    """Some items, known so that they can be found after another writer has renumbered or rebuilt them."""

    lineage: str
    ids: NDArray[np.int64]
    identity_keys: NDArray[np.uint64]

    @classmethod
    def among(cls, corpus: Corpus, numbers: list[int]) -> "Chosen":
        """Return the items that have these numbers now."""
        return cls(corpus.history.lineage, corpus.ids[numbers], corpus.identity_keys[numbers])

    def places_in(self, corpus: Corpus) -> NDArray[np.intp]:
        """Return the numbers of those that are still there."""
        if corpus.history.lineage == self.lineage:
            return np.flatnonzero(np.isin(corpus.ids, self.ids))
        return np.flatnonzero(np.isin(corpus.identity_keys, self.identity_keys))


def add(editing: Editing, path: Path, reading: Reading, progress: Progress) -> Report:
    """Add a source's new items, and remember the source as an origin of all that it holds."""
    corpus, report = editing.latest.corpus, Report()
    sources, place_now = list(corpus.history.sources), str(source_path(path))
    number = next((i for i, known in enumerate(sources) if known.path == place_now), len(sources))
    items = list(corpus.items) if number < len(sources) else None  # any may have moved within it
    names = captioned_names(items or ()).get(number, frozenset())
    with open_source(path, replace(reading, known_pictures=names)) as source:
        report.note_layout(source)
        rows = _rows_to_add(corpus, items, Listing.of(source, number, progress), report)
        origins = [origin for row in rows.values() for origin in row.origins if origin.source == number]
        if own := origins and RememberedSource.of(source):
            sources[number : number + 1] = [own]
        relisted = _take_out_present(corpus, rows, report)
        departed = corpus.history.removed().ids_by_identity()
        for row, key in zip(rows.values(), keys_of(rows).tolist(), strict=True):
            row.id = departed.get(key)
        for place in claim_uncaptioned(corpus, [rows]):
            relisted.pop(place, None)
        if rows or relisted or tuple(sources) != corpus.history.sources:
            with editing.change(report, progress) as change:
                change.describe(source, rows)
                change.relist(relisted)
                if own and (rows or report.duplicates):
                    change.history = replace(change.history, sources=tuple(sources))
                    change.put_notes({number: notes_to_keep(source.memory.notes, origins)})
    report.added = len(rows)
    report.sort_skipped()
    return report


def remove(editing: Editing, chosen: Chosen) -> None:
    """Take items out, and keep a sync from bringing them back."""
    corpus = editing.latest.corpus
    if places := chosen.places_in(corpus).tolist():
        origins = [origin for item in take(corpus.items, places) for origin in item.origins]
        with editing.change(Report(), silent) as change:
            change.drop(places, by_hand=True)
            notes = corpus.history.file_notes()
            change.put_notes({source: notes_without(own, origins) for source, own in notes.items()})


def claim_uncaptioned(corpus: Corpus, new: Iterable[Rows]) -> list[int]:
    """Give a picture's first caption the id and the files of its item without one. Return those items."""
    rows = [(digest, row) for own in new for (digest, text), row in own.items() if digest and text]
    taken = {row.id for _, row in rows}
    places = look_up(corpus.identity_keys, keys_of((digest, "") for digest, _ in rows)).tolist()
    claimed = []
    for (_, row), place in zip(rows, places, strict=True):
        if place >= 0 and row.id is None and (item := corpus.items[place]).id not in taken:
            files = {(origin.source, origin.file) for origin in row.origins}
            others = [origin for origin in item.origins if (origin.source, origin.file) not in files]
            row.id, row.labels = item.id, pooled(row.labels, item.labels)
            row.origins = captions.in_order((*row.origins, *captions.without_captions(others)))
            row.copies = pooled(row.copies, item.copies)
            taken.add(item.id)
            claimed.append(place)
    return claimed


def _rows_to_add(corpus: Corpus, items: list[Item] | None, listing: Listing, report: Report) -> Rows:
    """Return a source's rows, with each caption given to the picture that it belongs to."""
    digests = [digest for digest, _ in listing.rows if digest]
    if items is None:
        is_shown = np.append(np.isin(corpus.picture_keys, keys_of(digests)), False)[corpus.picture_of]
        is_table_alone = listing.left_behind and not digests
        items = list(corpus.items) if is_table_alone else take(corpus.items, np.flatnonzero(is_shown))
    known, listings = captions.by_picture(corpus, items), {listing.number: listing}
    captions.find_moved_pictures(listing, known)
    found = captions.match_captions(listings, known, lambda _: True, corpus.history.removed())[listing.number]
    if not (digests or found or listing.source.text_vectors or listing.source.picture_vectors):
        found = captions.caption_by_name(listing, known)
    listing.report_to(report, found)
    return listing.rows


def _take_out_present(corpus: Corpus, rows: Rows, report: Report) -> dict[int, Item]:
    """Leave only new rows, and return by number the items of which the others tell more."""
    relisted = {}
    places = look_up(corpus.identity_keys, keys_of(rows)).tolist()
    for identity, place in [found for found in zip(rows, places, strict=True) if found[1] >= 0]:
        report.duplicates += 1
        row, item = rows.pop(identity), corpus.items[place]
        # A file that has no origin is known only by its name.
        names = (row.name, *row.copies) if row.path and not row.origins else ()
        known, files = {item.image, *item.copies}, {origin[:3] for origin in item.origins}
        more = replace(
            item,
            labels=pooled(item.labels, row.labels),
            origins=pooled(item.origins, (o for o in row.origins if o.has_caption or o[:3] not in files)),
            copies=(*item.copies, *(name for name in names if name and name not in known)),
        )
        if vars(more) != vars(item):
            relisted[place] = more
    return relisted
