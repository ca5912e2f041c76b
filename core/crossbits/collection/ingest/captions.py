"""Give each picture its captions, even if its file has moved away from them.

These steps edit listings before they are compared with a collection. `known` holds the collection's items
by their pictures' digests, and a caption is "left behind" if no picture has the name that it is given under.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from posixpath import basename, splitext
from typing import TypeAlias

from crossbits.collection.ingest import selection
from crossbits.collection.ingest.file_cache import FileCache
from crossbits.collection.ingest.selection import ChosenRow, Listing, Listings, in_order, is_unreadable
from crossbits.collection.model.history import FileNotes, Origin, RememberedSource, RemovedItems
from crossbits.collection.model.items import Corpus, Item, file_key, keys_of, take
from crossbits.features.words import check_text_length
from crossbits.sources.captions import caption_lines
from crossbits.sources.listing import folded_path, is_picture, list_files
from crossbits.sources.opening import open_source
from crossbits.sources.rows import SourceRow, tidy
from crossbits.sources.tables import SEARCH_DEPTH
from crossbits.utils.grouping import group_by, union
from crossbits.utils.messages import Progress, hinted, silent

ItemsByPicture: TypeAlias = Mapping[str, Sequence[Item]]
_KeepsCaption: TypeAlias = Callable[[Item], bool]  # whether an item does even if no row gives its caption
_Name: TypeAlias = tuple[int, str]  # a source, and the name under which it gives a caption
_RowsByPicture: TypeAlias = dict[str, list[ChosenRow]]


def items_by_picture(corpus: Corpus, items: Iterable[Item]) -> dict[str, list[Item]]:
    pictured = [item for item in items if item.picture is not None]
    digests = take(corpus.picture_digests, [item.picture or 0 for item in pictured])
    return group_by(zip(digests, pictured, strict=True))


def captioned_names(known: ItemsByPicture) -> dict[int, frozenset[str]]:
    """Return, by source, the names under which it has given pictures their captions."""
    origins = (origin for items in known.values() for item in items for origin in item.origins)
    names = group_by((origin.source, origin.name) for origin in origins if origin.has_caption)
    return {source: frozenset(own) for source, own in names.items()}


def list_again(
    source: RememberedSource, number: int, notes: FileNotes, names: frozenset[str], progress: Progress
) -> Listing:
    """Return what a remembered source, with these `captioned_names`, holds now, or raise the reason."""
    path = Path(source.path)
    if source.with_vectors:
        raise ValueError("its features came from your own vectors, so use add and remove for it.")
    if not path.is_absolute() or not (os.path.isdir if source.is_folder else os.path.isfile)(path):
        cause = "it is not there" if source.has_full_path else "a zip names no folder"
        raise ValueError(
            hinted(f"{cause}. If it has moved, give its new place.", "crossbits sync --to PLACE")
        )
    cache = FileCache(path, notes)
    with open_source(path, replace(source.reading, known_pictures=names), cache.read) as opened:
        if not opened.path:
            raise ValueError("it now holds its pictures inside other files, which a sync cannot follow.")
        return selection.select_rows(opened, cache, number, progress)


def find_moved_pictures(listing: Listing, known: ItemsByPicture) -> None:
    """Look below a table for the known pictures that it misses. A folder lists all of its own anyway."""
    source, layout = listing.source, listing.source.reading.layout
    if not (source.path and layout and layout.kind == "table" and listing.left_behind):
        return
    missed, files = set(), set[str]()
    for digest in known.keys() - {row.digest for row in listing.rows.values()}:
        origins = [one for item in known[digest] for one in item.origins if one.source == listing.number]
        if any(origin.name in listing.left_behind for origin in origins):
            missed.add(digest)
            files.update(origin.file for origin in origins if origin.file)
    if not missed:
        return
    (table,) = layout.tables.values()
    folders = union(os.path.normpath(source.path.parent / folder) for folder in (".", *table["pictures"]))
    candidates = [row for folder in folders for row in _similar_files(listing, Path(folder), files)]
    found = selection.select_rows(replace(source, rows=candidates), listing.cache, listing.number, silent)
    for row in found.rows.values():
        if row.digest in missed or row.origins[0].file in files:  # which may have been saved again
            listing.rows[row.identity] = row


def _similar_files(listing: Listing, folder: Path, files: set[str]) -> Iterator[SourceRow]:
    """Yield the unlisted pictures with the name or the size of one of `files`, so that few are read."""
    names, sizes = set(map(basename, files)), set(map(listing.cache.earlier_size, files))
    listed = {row.path for row in listing.source.rows}
    with suppress(OSError):
        for file in filter(is_picture, list_files(folder, SEARCH_DEPTH)[0]):
            path = os.path.join(folder, file)  # noqa: PTH118
            if path not in listed and (basename(file) in names or Path(path).stat().st_size in sizes):
                yield SourceRow(name := tidy(listing.cache.name(path)), name, path)


def match_captions(
    listings: Listings, known: ItemsByPicture, keeps_caption: _KeepsCaption, removed: RemovedItems
) -> bool:
    """Give each listed picture its captions. Return whether any had moved away from one."""
    listed = _rows_by_picture(listings)
    returned = _returned(listings, list(listed.keys() - known.keys()), removed)
    known = {**returned, **_saved_again(listed, known), **known}
    followed = _follow_moved_pictures(listings, listed, known)
    for number, names in group_by(followed).items():
        listings[number].mark_found(set(names))
        _drop_lone_texts(listings[number], names)
    merge_uncaptioned(listings, known, keeps_caption)
    return bool(followed)


def stand_ins(listings: Listings, owners: Callable[[int, list[SourceRow]], Iterable[str]]) -> dict:
    """Return, by digest, items for pictures that the collection has forgotten but whose captions are there.

    `owners` is given a source's number and the captions under one name, and returns their pictures' digests.
    """
    found = []
    for number, listing in listings.items():
        for name, rows in (_lone_texts_as_captions(listing) | listing.left_behind).items():
            item = Item(name, rows[0].text, (), None, None, origins=(Origin(number, name, None),))
            for digest in owners(number, rows):
                listing.left_behind.setdefault(name, rows)
                found.append((digest, item))
    return group_by(found)


def _lone_texts_as_captions(listing: Listing) -> dict[str, list[SourceRow]]:
    """Return the lines of each text file, by the name of the picture whose sidecar it would be."""
    captions = {}
    for row in (row for row in listing.rows.values() if row.text_file):
        for origin in row.origins:
            stem, lines = splitext(origin.name)[0], caption_lines(row.text)
            name = stem if is_picture(stem) else f"{stem}.jpg"  # any suffix pairs with it
            captions[name] = [SourceRow(name, name, None, line, text_file=origin.file) for line in lines]
    return captions


def _returned(listings: Listings, new: list[str], removed: RemovedItems) -> ItemsByPicture:
    """Return stand-ins for the removed pictures that are back, but not where their captions are."""
    digests = dict(zip(keys_of(new).tolist(), new, strict=True))
    back = (item for item in removed.departed.values() if item.picture_key in digests)
    if not (by_place := {item.caption_place: [digests[item.picture_key]] for item in back}):
        return {}
    return stand_ins(listings, lambda source, rows: by_place.get(file_key(source, rows[0].name or ""), ()))


def _saved_again(listed: _RowsByPicture, known: ItemsByPicture) -> ItemsByPicture:
    """Return by their new digests the items of pictures that were edited away from their captions."""
    new_rows = (row for digest in listed.keys() - known.keys() for row in listed[digest])
    new = {origin[:3]: str(row.digest) for row in new_rows for origin in row.origins}
    edited = []
    for item in (item for digest in known.keys() - listed.keys() for item in known[digest]):
        if places := [origin[:3] for origin in item.origins if not origin.has_caption and origin[:3] in new]:
            edited.append((new[places[0]], item))
    return group_by(edited)


def _moved_items(
    listings: Listings, listed: _RowsByPicture, known: ItemsByPicture
) -> Iterator[tuple[_Name, tuple[str, Item]]]:
    """Yield each name whose picture is now elsewhere, with that picture's digest and item."""
    for digest, items in known.items():
        files = {(origin.source, origin.file) for row in listed.get(digest, ()) for origin in row.origins}
        for item in items:
            still_exists = files or any(one.file and is_unreadable(one, listings) for one in item.origins)
            for source, name, file, has_caption in item.origins:
                if still_exists and has_caption and source in listings and (source, file) not in files:
                    yield (source, name), (digest, item)


def _follow_moved_pictures(listings: Listings, listed: _RowsByPicture, known: ItemsByPicture) -> list[_Name]:
    """Give each picture that has moved the captions under its old name, and return those names."""
    pictured = (row for rows in listed.values() for row in rows)
    rows_under = group_by(((origin.source, origin.name), row) for row in pictured for origin in row.origins)
    followed, recaptioned = [], set()
    wrong_captions: list[ChosenRow] = []
    for (source, name), moved in group_by(_moved_items(listings, listed, known)).items():
        left_behind = listings[source].left_behind.get(name, [])
        is_shared = len({digest for digest, _ in moved}) > 1  # several pictures have had this name
        for digest, item in moved:
            own = listed.get(digest, [])
            others = [row for row in rows_under.get((source, name), ()) if row.digest != digest]
            captions = [row for row in left_behind if not is_shared or row.text == item.text]
            if not captions and _was_displaced(item, own, others):
                captions = [_with_caption_of(item, SourceRow(name, name, None))]
                wrong_captions += (row for row in others if row.text == item.text)
            if any(row.text_file for row in captions):  # which outranks the caption inside the picture
                wrong_captions += (row for row in own if row.is_embedded)
            for caption in captions:
                listings[source].add(digest, caption, [Origin(source, name, None)])
                followed.append((source, name))
                recaptioned.add(digest)
    for row in wrong_captions:
        is_new = row.digest in recaptioned and all(row.text != item.text for item in known[str(row.digest)])
        if is_new and row.identity in listings[row.source].rows:
            del listings[row.source].rows[row.identity]
            listings[row.source].add(row.digest, replace(row, text=""), row.origins)
    return followed


def _with_caption_of(item: Item, row: SourceRow) -> SourceRow:
    return replace(row, text=item.text, labels=item.labels, group=item.group, credit=item.credit)


def _was_displaced(item: Item, own: list[ChosenRow], others: list[ChosenRow]) -> bool:
    """Return whether another picture has taken an item's name, and so left its `own` rows no caption."""
    texts = {row.text for row in own} - {""}
    if not (item.text and own and others) or item.text in texts:
        return False
    return not texts or any(row.text == item.text for row in others)


def _drop_lone_texts(listing: Listing, names: list[str]) -> None:
    """Stop listing as texts of their own the sidecars of the moved pictures with these old names."""
    captions = (row for name in set(names) for row in listing.left_behind.get(name, ()))
    sidecars = {listing.cache.name(row.text_file) for row in captions if row.text_file}
    for row in list(listing.rows.values()):
        if not row.digest and any(origin.file in sidecars for origin in row.origins):
            row.origins = tuple(origin for origin in row.origins if origin.file not in sidecars)
            if not row.origins:
                del listing.rows[row.identity]


def merge_uncaptioned(listings: Listings, known: ItemsByPicture, keeps_caption: _KeepsCaption) -> None:
    """Make a picture's uncaptioned files further places of its captioned items, and not a separate item."""
    for digest, rows in _rows_by_picture(listings).items():
        items, texts = known.get(digest, ()), {row.text for row in rows}
        is_stored_both_ways = len({bool(item.text) for item in items}) > 1  # then both items keep their ids
        uncaptioned = [] if is_stored_both_ways else [row for row in rows if not row.text]
        with_files = [row for row in uncaptioned + rows if row.path or row.position >= 0]
        if not with_files:
            continue
        first = with_files[0]
        captioned = [row for row in rows if row.text]
        for item in items:
            is_apart = uncaptioned or not all(origin.has_caption for origin in item.origins)
            if item.text and item.text not in texts and is_apart and keeps_caption(item):
                captioned.append(listings[first.source].add(digest, _with_caption_of(item, first), ()))
        for row in captioned:
            _add_files(row, uncaptioned, with_files)
        for row in uncaptioned if captioned else ():
            del listings[row.source].rows[row.identity]
            if any(texts):
                listings[row.source].report.duplicates += 1


def _add_files(row: ChosenRow, uncaptioned: list[ChosenRow], with_files: list[ChosenRow]) -> None:
    """Give a caption its picture's uncaptioned files or, if it has no file of its own, all of them."""
    others = uncaptioned if any(origin.file for origin in row.origins) else with_files
    row.origins = in_order(row.origins, *(without_captions(one.origins) for one in others if one is not row))
    row.labels = union(row.labels, *(one.labels for one in uncaptioned))
    names = (name for one in uncaptioned if not one.origins for name in (one.name, *one.copies))
    row.copies = tuple(name for name in union(row.copies, names) if name and name != row.name)
    row.name = row.origins[0].name if row.origins else row.name
    row.path = row.path or with_files[0].path


def caption_by_name(listing: Listing, known: ItemsByPicture) -> None:
    """Give the captions of a table that came without pictures to the known pictures of those names."""
    items = ((digest, item) for digest in known for item in known[digest])
    names = ((name, digest) for digest, item in items for name in (item.image, *item.copies) if name)
    named = union((folded_path(name), digest) for name, digest in names)
    by_path, by_name = group_by(named), group_by((basename(path), digest) for path, digest in named)
    spellings = group_by((basename(path), path) for path in set(map(folded_path, listing.left_behind)))
    found = set()
    for name, rows in listing.left_behind.items():
        path = folded_path(name)
        is_unique = len(spellings[basename(path)]) == 1
        if digests := set(by_path.get(path) or (by_name.get(basename(path), []) if is_unique else [])):
            found.add(name)
            for row in rows:
                _add_named_caption(listing, row, digests, known)
    listing.mark_found(found)


def _add_named_caption(listing: Listing, row: SourceRow, digests: set[str], known: ItemsByPicture) -> None:
    try:
        check_text_length(row.text)
        if len(digests) > 1:
            raise ValueError(f"{len(digests)} of the collection's pictures have this name; add its folder.")
    except ValueError as error:
        listing.report.skip(row, str(error))
        return
    (digest,) = digests
    items = known[digest]
    origins = union(*(without_captions(item.origins) for item in items))
    row = replace(row, name=items[0].image, labels=union(row.labels, *(item.labels for item in items)))
    for text in [row.text] if row.text else [item.text for item in items]:  # a row may give only labels
        listing.add(digest, replace(row, text=text), origins if text else ())


def without_captions(origins: Iterable[Origin]) -> tuple[Origin, ...]:
    """Return the origins that have a file, as places of the picture alone."""
    return tuple(origin._replace(has_caption=False) for origin in origins if origin.file)


def _rows_by_picture(listings: Listings) -> _RowsByPicture:
    return group_by((row.digest, row) for one in listings.values() for row in one.rows.values() if row.digest)
