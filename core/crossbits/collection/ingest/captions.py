"""A caption belongs to its picture, wherever the file lies. These steps change the listed rows to say so."""

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from crossbits.collection.ingest.listing import Listing, is_unread
from crossbits.collection.ingest.selection import DIGEST, ChosenRow, Report, Rows, distinct_rows, pooled
from crossbits.collection.model.history import Origin, RemovedItems
from crossbits.collection.model.items import Corpus, Identity, Item, keys_of, place_key, take
from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.features.words import check_text_length
from crossbits.sources.folders import caption_lines
from crossbits.sources.listing import folded, last_part, list_files, suffix_of
from crossbits.sources.rows import Row, tidy
from crossbits.sources.tables import DEEPEST
from crossbits.utils.messages import silent

ItemsByPicture: TypeAlias = Mapping[str, Sequence[Item]]
_RowsByPicture: TypeAlias = dict[str, list[tuple[Listing, ChosenRow]]]


def by_picture(corpus: Corpus, items: Iterable[Item]) -> dict[str, list[Item]]:
    """Return some items by their pictures' digests."""
    shown = [item for item in items if item.picture is not None]
    found: dict[str, list[Item]] = {}
    for digest, item in zip(
        take(corpus.picture_digests, [i.picture or 0 for i in shown]), shown, strict=True
    ):
        found.setdefault(digest, []).append(item)
    return found


def find_moved_pictures(listing: Listing, known: ItemsByPicture) -> None:
    """Look below a table for the pictures that it names in vain. A folder lists all of its own anyway."""
    source, layout = listing.source, listing.source.reading.layout
    if not (source.path and layout and layout.kind == "table" and listing.left_behind):
        return
    found = {digest for digest, _ in listing.rows}
    own = {
        d: [o for item in items for o in item.origins if o.source == listing.number]
        for d, items in known.items()
    }
    wanted = {d for d in own.keys() - found if any(origin.name in listing.left_behind for origin in own[d])}
    files = {origin.file for digest in wanted for origin in own[digest] if origin.file}
    # Only a file with the name or the size of one of them is read.
    names, sizes = {last_part(file) for file in files}, {source.memory.size_before(DIGEST, f) for f in files}
    (table,), taken, rows = layout.tables.values(), {row.path for row in source.rows}, []
    for folder in {".", *table["pictures"]} if wanted else ():
        with suppress(OSError):
            for file in list_files(source.path.parent / folder, DEEPEST)[0]:
                path = os.path.join(os.path.normpath(source.path.parent / folder), file)  # noqa: PTH118
                is_picture = suffix_of(file) in PICTURE_SUFFIXES and path not in taken
                if is_picture and (last_part(file) in names or Path(path).stat().st_size in sizes):
                    rows.append(Row(name := tidy(source.memory.name(path)), name, path))
    candidates = distinct_rows(replace(source, rows=rows), listing.number, Report(), silent)
    for identity, row in candidates.items():
        if identity[0] in wanted or row.origins[0].file in files:  # which may have been saved again
            listing.rows[identity] = row


def match_captions(
    listings: Mapping[int, Listing],
    known: ItemsByPicture,
    keeps_caption: Callable[[Item], bool],
    removed: RemovedItems,
) -> dict[int, set[str]]:
    """Give each listed picture its captions. Return, by source, the old names of those that have moved."""
    found = _rows_by_picture(listings)
    known = {
        **_returned(listings, found.keys() - known.keys(), removed),
        **_saved_again(found, known),
        **known,
    }
    names = _follow_moved_pictures(listings, found, known)
    merge_uncaptioned(listings, known, keeps_caption)
    return names


def loose_captions(listing: Listing) -> dict[str, list[Row]]:
    """Return all that may be a moved picture's caption, by the name that it would have been given under."""
    rows = {}
    for row in (row for row in listing.rows.values() if row.text_file):
        for origin in row.origins:
            stem, file = posixpath.splitext(origin.name)[0], f"{listing.source.path}{os.sep}{origin.file}"
            name = stem if suffix_of(stem) in PICTURE_SUFFIXES else f"{stem}.jpg"  # any suffix pairs with it
            rows[name] = [Row(name, name, None, line, text_file=file) for line in caption_lines(row.text)]
    return rows | listing.left_behind


def captioned_under(listing: Listing, name: str, rows: list[Row]) -> Item:
    """Take some rows as left behind under a name, and return a stand-in for their picture's item."""
    listing.left_behind.setdefault(name, rows)
    return Item(name, rows[0].text, (), None, None, origins=(Origin(listing.number, name, None),))


def _returned(listings: Mapping[int, Listing], new: set[str], removed: RemovedItems) -> ItemsByPicture:
    """Return stand-ins for the pictures that had left and are back, but not where their captions are."""
    digests = dict(zip(keys_of(sorted(new)).tolist(), sorted(new), strict=True))
    left = (item for item in removed.departed.values() if item.picture_key in digests)
    places, found = {item.caption_place: digests[item.picture_key] for item in left}, dict[str, list[Item]]()
    for listing in listings.values() if places else ():
        for name, rows in loose_captions(listing).items():
            if digest := places.get(place_key(listing.number, name)):
                found.setdefault(digest, []).append(captioned_under(listing, name, rows))
    return found


def _saved_again(found: _RowsByPicture, known: ItemsByPicture) -> ItemsByPicture:
    """Return by their new digests the pictures that were edited where they lie apart from their captions."""
    new = {
        origin[:3]: digest
        for digest in found.keys() - known.keys()
        for _, row in found[digest]
        for origin in row.origins
    }
    edited: dict[str, list[Item]] = {}
    for item in (item for digest in known.keys() - found.keys() for item in known[digest]):
        if digests := [
            new[origin[:3]] for origin in item.origins if not origin.has_caption and origin[:3] in new
        ]:
            edited.setdefault(digests[0], []).append(item)
    return edited


def _follow_moved_pictures(
    listings: Mapping[int, Listing], found: _RowsByPicture, known: ItemsByPicture
) -> dict[int, set[str]]:
    """Give each known picture that has moved the captions at its old place. Return those names, by source."""
    lying: dict[tuple[int, str], list[Identity]] = {}
    for listing in listings.values():
        for identity, row in listing.rows.items():
            for origin in row.origins if identity[0] else ():
                lying.setdefault((origin.source, origin.name), []).append(identity)
    moved: dict[tuple[int, str], list[tuple[str, Item]]] = {}  # by old place
    for digest, items in known.items():
        files = {(origin.source, origin.file) for _, row in found.get(digest, ()) for origin in row.origins}
        for item in items:
            if files or any(origin.file and is_unread(origin, listings) for origin in item.origins):
                for source, name, file, has_caption in item.origins:
                    if has_caption and source in listings and (source, file) not in files:
                        moved.setdefault((source, name), []).append((digest, item))

    names: dict[int, set[str]] = {number: set() for number in listings}
    misplaced, recaptioned = list[tuple[Listing, Identity]](), set[str]()
    for (source, name), claims in moved.items():
        listing, origin, is_shared = listings[source], Origin(source, name, None), len(dict(claims)) > 1
        for digest, item in claims:
            own, others = found.get(digest, []), [i for i in lying.get((source, name), ()) if i[0] != digest]
            rows = [
                row for row in listing.left_behind.get(name, ()) if not is_shared or row.text == item.text
            ]
            if not rows and others and own and item.text:  # another picture has taken its place
                taken_over = [identity for identity in others if identity[1] == item.text]
                texts = {row.text for _, row in own} - {""}
                if item.text not in texts and (taken_over or not texts):
                    rows = [Row(name, name, None, item.text, item.labels, item.group, credit=item.credit)]
                    misplaced += ((listing, identity) for identity in taken_over)
            for given in rows:
                _add(listing.rows, digest, given, (origin,))
                names[source].add(name)
                recaptioned.add(digest)
            if any(row.text_file for row in rows):  # which outranks the caption inside the picture
                misplaced += ((at, (digest, row.text)) for at, row in own if row.is_embedded)
    stored = {(digest, item.text) for digest, items in known.items() for item in items}
    for listing, (picture, text) in misplaced:
        if picture in recaptioned and (picture, text) not in stored and (picture, text) in listing.rows:
            row = listing.rows.pop((picture, text))
            _add(listing.rows, picture, replace(row, text=""), row.origins)
    for number, listing in listings.items():
        sidecars = {row.text_file for name in names[number] for row in listing.left_behind.get(name, ())}
        _drop_lone_texts(listing, {listing.source.memory.name(file) for file in sidecars if file})
    return names


def merge_uncaptioned(
    listings: Mapping[int, Listing], known: ItemsByPicture, keeps_caption: Callable[[Item], bool]
) -> None:
    """Make a picture's files without a caption further places of its captioned items, and not an item.

    `keeps_caption` says whether an item has its caption even if no row gives it.
    """
    for digest, found in _rows_by_picture(listings).items():
        items, texts = known.get(digest, ()), {row.text for _, row in found}
        is_stored_apart = len({bool(item.text) for item in items}) > 1  # then its own item keeps its id
        blank = [] if is_stored_apart else [(listing, row) for listing, row in found if not row.text]
        captioned = [row for _, row in found if row.text]
        if not (
            with_files := [(listing, row) for listing, row in blank + found if row.path or row.position >= 0]
        ):
            continue
        listing, first = with_files[0]
        for item in items:
            is_followed = blank or not all(origin.has_caption for origin in item.origins)
            if item.text and item.text not in texts and is_followed and keeps_caption(item):
                own = replace(first, text=item.text, labels=item.labels, group=item.group, credit=item.credit)
                captioned.append(_add(listing.rows, digest, own, ()))
        for row in captioned:
            has_file = any(origin.file for origin in row.origins)
            places = [one for _, one in (blank if has_file else with_files) if one is not row]
            row.origins = in_order(pooled(row.origins, *(without_captions(one.origins) for one in places)))
            row.labels = pooled(row.labels, *(one.labels for _, one in blank))
            names = (name for _, one in blank if not one.origins for name in (one.name, *one.copies))
            row.copies = tuple(name for name in pooled(row.copies, names) if name and name != row.name)
            row.name, row.path = row.origins[0].name if row.origins else row.name, row.path or first.path
        for listing, _ in blank if captioned else ():
            del listing.rows[digest, ""]
            listing.report.duplicates += any(row.text for _, row in found)


def caption_by_name(listing: Listing, known: ItemsByPicture) -> set[str]:
    """Give the captions of a table that came without pictures to those of its names. Return these names."""
    whole, short = dict[str, set[str]](), dict[str, set[str]]()
    for digest, items in known.items():
        for name in (_plain(name) for item in items for name in (item.image, *item.copies) if name):
            whole.setdefault(name, set()).add(digest)
            short.setdefault(last_part(name), set()).add(digest)
    used, spellings = set(), dict[str, set[str]]()
    for name in map(_plain, listing.left_behind):
        spellings.setdefault(last_part(name), set()).add(name)
    for name, rows in listing.left_behind.items():
        last = last_part(_plain(name))
        digests = whole.get(_plain(name)) or (short.get(last, set()) if len(spellings[last]) == 1 else set())
        for row in rows if digests else ():
            used.add(name)
            try:
                check_text_length(row.text)
                if len(digests) > 1:
                    raise ValueError(
                        f"{len(digests)} of the collection's pictures have this name; add its folder."
                    )
            except ValueError as error:
                listing.report.skip(row, error)
                continue
            items = known[min(digests)]
            origins = pooled(*(without_captions(item.origins) for item in items))
            row.labels = pooled(row.labels, *(item.labels for item in items))
            for text in [row.text] if row.text else [item.text for item in items]:
                _add(
                    listing.rows,
                    min(digests),
                    replace(row, name=items[0].image, text=text),
                    origins if text else (),
                )
    return used


def without_captions(origins: Iterable[Origin]) -> tuple[Origin, ...]:
    """Return the origins that have a file, as places of the picture alone."""
    return tuple(origin._replace(has_caption=False) for origin in origins if origin.file)


def in_order(origins: Iterable[Origin]) -> tuple[Origin, ...]:
    """Return origins with the one that names their item first: a file, if possible with the caption."""
    return tuple(sorted(origins, key=lambda origin: (not origin.file, not origin.has_caption)))


def _rows_by_picture(listings: Mapping[int, Listing]) -> _RowsByPicture:
    found: _RowsByPicture = {}
    for listing in listings.values():
        for (digest, _), row in listing.rows.items():
            if digest:
                found.setdefault(digest, []).append((listing, row))
    return found


def _add(rows: Rows, digest: str | None, given: Row, origins: tuple[Origin, ...]) -> ChosenRow:
    """Add a row for a picture, or pool it with the one of its identity."""
    row = rows.setdefault((digest, given.text), ChosenRow.of(given, position=-1))
    row.origins, row.labels = in_order(pooled(row.origins, origins)), pooled(given.labels, row.labels)
    return row


def _drop_lone_texts(listing: Listing, files: set[str]) -> None:
    for identity, row in list(listing.rows.items()) if files else ():
        if identity[0] is None and any(origin.file in files for origin in row.origins):
            row.origins = tuple(origin for origin in row.origins if origin.file not in files)
            if not row.origins:
                del listing.rows[identity]


def _plain(name: str) -> str:
    return folded(name).replace("\\", "/").removeprefix("./")
