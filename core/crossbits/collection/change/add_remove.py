"""Add a source's items to a collection, and remove items from it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossbits.collection.change.edit import Editing
from crossbits.collection.ingest import captions
from crossbits.collection.ingest.file_cache import FileCache, notes_without
from crossbits.collection.ingest.selection import (
    ChosenRow,
    ChosenRows,
    Listing,
    Report,
    in_order,
    select_rows,
)
from crossbits.collection.model.history import RememberedSource
from crossbits.collection.model.items import Corpus, Item, keys_of, look_up, take
from crossbits.sources.opening import open_source, source_path
from crossbits.sources.rows import Reading
from crossbits.utils.grouping import union
from crossbits.utils.messages import Progress, silent


def add(editing: Editing, path: Path, reading: Reading, progress: Progress) -> Report:
    """Add a source's new items, and remember the source as an origin of all that it holds."""
    corpus = editing.latest.corpus
    sources = corpus.history.sources
    absolute = str(source_path(path))
    number = next((i for i, source in enumerate(sources) if source.path == absolute), len(sources))
    known = {}
    if number < len(sources):  # it was added before, so any picture may have moved within it
        known = captions.items_by_picture(corpus, corpus.items)
        reading = replace(reading, known_pictures=captions.captioned_names(known).get(number, frozenset()))
    cache = FileCache(path)
    with open_source(path, reading, cache.read) as source:
        listing = select_rows(source, cache, number, progress)
        _match_captions(corpus, listing, known)
        report = listing.report
        origins = [one for row in listing.rows.values() for one in row.origins if one.source == number]
        new, updated = _new_and_updated(corpus, listing.rows)
        report.duplicates += len(listing.rows) - len(new)
        remembered = RememberedSource.of(source) if origins else None
        if remembered:
            sources = (*sources[:number], remembered, *sources[number + 1 :])
        if new or updated or sources != corpus.history.sources:
            with editing.change(report, progress) as change:
                report.added = len(change.add(replace(listing, rows=new)))
                change.update(updated)
                if remembered and (report.added or report.duplicates):
                    change.sources = sources
                    change.draft.put_notes({number: cache.notes_to_store(origins)})
    report.sort_skipped()
    return report


def _match_captions(corpus: Corpus, listing: Listing, known: captions.ItemsByPicture) -> None:
    digests = [digest for digest, _ in listing.rows if digest]
    if not known and listing.left_behind and not digests:  # a table alone may name any picture
        known = captions.items_by_picture(corpus, corpus.items)
    elif not known:  # only the items of the source's own pictures are read
        is_listed = np.append(np.isin(corpus.picture_keys, keys_of(digests)), False)[corpus.picture_of]
        known = captions.items_by_picture(corpus, take(corpus.items, np.flatnonzero(is_listed)))
    captions.find_moved_pictures(listing, known)
    removed = corpus.history.removed()
    any_moved = captions.match_captions({listing.number: listing}, known, lambda _: True, removed)
    if not (digests or any_moved or listing.source.text_vectors or listing.source.picture_vectors):
        captions.caption_by_name(listing, known)


def _new_and_updated(corpus: Corpus, rows: ChosenRows) -> tuple[ChosenRows, dict[int, Item]]:
    """Return the rows that are no items yet, and by number the items to which the others add anything."""
    new, updated = {}, {}
    keys = keys_of(rows)
    numbers = look_up(corpus.identity_keys, keys).tolist()
    earlier_ids = corpus.history.removed().ids_by_identity()
    for row, key, number in zip(rows.values(), keys.tolist(), numbers, strict=True):
        if number < 0:
            row.id = earlier_ids.get(key)
            new[row.identity] = row
            continue
        item = corpus.items[number]
        files = {origin[:3] for origin in item.origins}
        origins = union(item.origins, (one for one in row.origins if one.has_caption or one[:3] not in files))
        names = (row.name, *row.copies) if row.path and not row.origins else ()  # an upload has only its name
        copies = union(item.copies, (name for name in names if name and name != item.image))
        merged = replace(item, labels=union(item.labels, row.labels), origins=origins, copies=copies)
        if vars(merged) != vars(item):
            updated[number] = merged
    for replaced in replace_uncaptioned(corpus, new.values()):
        updated.pop(replaced, None)
    return new, updated


def replace_uncaptioned(corpus: Corpus, new: Iterable[ChosenRow]) -> set[int]:
    """Give a picture's first caption the id and the files of its uncaptioned item. Return those items."""
    rows = [row for row in new if row.digest and row.text]
    numbers = look_up(corpus.identity_keys, keys_of((row.digest, "") for row in rows)).tolist()
    taken, replaced = {row.id for row in rows}, set()
    for row, number in zip(rows, numbers, strict=True):
        if number >= 0 and row.id is None and (item := corpus.items[number]).id not in taken:
            files = {(origin.source, origin.file) for origin in row.origins}
            others = [origin for origin in item.origins if (origin.source, origin.file) not in files]
            row.id = item.id
            row.origins = in_order(row.origins, captions.without_captions(others))
            row.labels, row.copies = union(row.labels, item.labels), union(row.copies, item.copies)
            taken.add(item.id)
            replaced.add(number)
    return replaced


def remove(editing: Editing, seen: Corpus, chosen: list[int]) -> None:
    """Take out some items of `seen`, which another writer may since have renumbered or built again."""
    corpus = editing.latest.corpus
    if corpus.history.lineage == seen.history.lineage:
        is_chosen = np.isin(corpus.ids, seen.ids[chosen])
    else:
        is_chosen = np.isin(corpus.identity_keys, seen.identity_keys[chosen])
    if numbers := np.flatnonzero(is_chosen).tolist():
        origins = [origin for item in take(corpus.items, numbers) for origin in item.origins]
        with editing.change(Report(), silent) as change:
            change.drop(numbers, by_hand=True)
            notes = corpus.history.file_notes()
            change.draft.put_notes({source: notes_without(own, origins) for source, own in notes.items()})
