"""Match what the sources hold now to a collection's items, so that each keeps its id."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from posixpath import splitext

from crossbits.collection.change.add_remove import replace_uncaptioned
from crossbits.collection.ingest.selection import (
    ChosenRow,
    Listing,
    Listings,
    in_order,
    is_unreadable,
    rows_by_key,
)
from crossbits.collection.model.history import Origin, RemovedItems
from crossbits.collection.model.items import Corpus, Item, file_key, file_keys, key_of
from crossbits.features import pictures
from crossbits.features.words import split_words
from crossbits.utils.grouping import group_by, union

_MOST_TEXTS_COMPARED = 1_000_000
_LEAST_WORDS_SHARED = 0.5
# What a row has in common with the item that it is an edit of, from the surest sign to the weakest.
_EDIT_KEYS: tuple[Callable[[Origin, str | None, str], Hashable], ...] = (
    lambda origin, digest, text: origin.file and (origin.source, origin.file, text),  # the picture was edited
    lambda origin, digest, text: origin.file and (origin.source, origin.file),  # the caption, or both
    lambda origin, digest, text: digest,  # it was moved, and its caption changed or left behind
)


@dataclass
class Plan:
    """What a sync is to change. Items are given by number."""

    new: list[ChosenRow] = field(default_factory=list)  # one with an id is an edit, or has come back
    updated: dict[int, Item] = field(default_factory=dict)  # whose features stay
    updates: Counter[str] = field(default_factory=Counter)  # how many were "moved", "copied" or "edited"
    dropped: list[int] = field(default_factory=list)
    # What was removed by hand, and so is left out: more pictures, more of their places, and all their files.
    declined: set[int] = field(default_factory=set)
    declined_places: dict[int, str] = field(default_factory=dict)
    left_out: list[Origin] = field(default_factory=list)
    # The names of new files that are where such a picture was.
    saved_again: list[str] = field(default_factory=list)
    different: list[str] = field(default_factory=list)
    leftover_captions: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.new or self.updated or self.dropped or self.declined or self.declined_places)


def make_plan(corpus: Corpus, items: list[Item], listings: Listings) -> Plan:
    """Compare the items with the `listings` of the sources that could be read."""
    plan = Plan()
    listed = rows_by_key(listings)
    vanished = {}
    for number, (item, key) in enumerate(zip(items, corpus.identity_keys.tolist(), strict=True)):
        now = _as_listed_now(item, listed.pop(key, []), listings)
        if item.origins and not now.origins:
            vanished[number] = item
        elif vars(now) != vars(item):
            plan.updated[number] = now
            plan.updates[_kind_of_update(item, now)] += 1

    removed = corpus.history.removed()
    earlier_ids = removed.ids_by_identity()
    known_pictures = {item.picture_key for item in removed.departed.values()}
    known_pictures.update(corpus.picture_keys.tolist())
    for key, (row, *others) in listed.items():
        if _was_removed_by_hand(row.merge(others), removed, known_pictures, plan) or key in removed.declined:
            plan.left_out += row.origins
        else:
            row.id = earlier_ids.get(key)
            plan.new.append(row)

    _match_edits(corpus, vanished, plan.new)
    _match_edited_texts(items, vanished, plan.new, listings)
    replaced = replace_uncaptioned(corpus, plan.new)
    plan.dropped = [number for number in vanished if number not in replaced]
    plan.updated = {number: item for number, item in plan.updated.items() if number not in replaced}
    _match_returned_pictures(corpus, removed, plan.new)
    return plan


def _as_listed_now(item: Item, rows: list[ChosenRow], listings: Listings) -> Item:
    """Return an item with the origins, name, labels, group and credit that the rows of its identity give."""
    present = dict.fromkeys(origin for row in rows for origin in row.origins)
    unreadable = {one for one in item.origins if one not in present and is_unreadable(one, listings)}
    origins = in_order((one for one in item.origins if one in present or one in unreadable), present)
    if not origins:
        return replace(item, origins=())
    # It has the labels of all its sources, and nothing tells which came from one that cannot be read.
    labels = union(item.labels if unreadable else (), *(row.labels for row in rows))
    if len(rows) != 1 and set(labels) == set(item.labels):
        labels = item.labels
    source = next((origin for origin in origins if origin.has_caption), origins[0]).source
    main: ChosenRow | Item = next((row for row in rows if row.source == source), item)
    image = origins[0].name if item.image and origins[0].file else item.image
    return replace(item, image=image, labels=labels, group=main.group, origins=origins, credit=main.credit)


def _kind_of_update(old: Item, new: Item) -> str:
    before, now = ({origin[:3] for origin in item.origins if origin.file} for item in (old, new))
    if before != now:
        return "moved" if before - now and now - before else "copied"
    return "" if vars(replace(old, origins=new.origins)) == vars(new) else "edited"


def _was_removed_by_hand(row: ChosenRow, removed: RemovedItems, known_pictures: set[int], plan: Plan) -> bool:
    """Return whether a row is such a picture, that picture saved again, or the caption that it has left."""
    if not (removed.declined or removed.places):
        return False
    places = file_keys(row.origins)
    if row.digest is None:  # dog.txt, or dog.jpg.txt
        places |= {file_key(one.source, splitext(one.file)[0]) for one in row.origins if one.file}
        if places.isdisjoint(removed.places):
            return False
        plan.leftover_captions.append(row.place)
        return True
    picture = key_of(row.digest)
    if picture not in removed.declined and picture not in plan.declined:
        earlier = [removed.places[place] for place in places if place in removed.places]
        if not earlier or picture in known_pictures or not (own := _perceptual_digest(row)):
            return False
        if all(other and pictures.differing_share(own, other) > pictures.MOST_DIFFERING for other in earlier):
            plan.different.append(row.origins[0].name)
            return False
        plan.saved_again.append(row.origins[0].name)
        plan.declined.add(picture)
    new_places = [place for place in places if not removed.places.get(place)]
    if new_places and (own := _perceptual_digest(row)):
        plan.declined_places |= dict.fromkeys(new_places, own)
    return True


def _perceptual_digest(row: ChosenRow) -> str:
    if row.path:
        with suppress(ValueError, OSError):  # reported by feature extraction
            return pictures.perceptual_digest(pictures.make_thumbnail(pictures.decode_picture(row.path)))
    return ""


def _match_edits(corpus: Corpus, vanished: dict[int, Item], new: list[ChosenRow]) -> None:
    """Give new rows the ids of the `vanished` items that they are edits of, and take those items out."""
    for edit_key in _EDIT_KEYS:
        unmatched = (row for row in reversed(new) if row.id is None)  # so that `pop` gives the first
        waiting = group_by((edit_key(row.origins[0], row.digest, row.text), row) for row in unmatched)
        for number, item in list(vanished.items()):
            digest = None if item.picture is None else corpus.picture_digests[item.picture]
            keys = (edit_key(origin, digest, item.text) for origin in item.origins)
            if rows := next((waiting[key] for key in keys if key and waiting.get(key)), None):
                rows.pop().id = vanished.pop(number).id


def _match_edited_texts(
    items: list[Item], vanished: dict[int, Item], new: list[ChosenRow], listings: Listings
) -> None:
    """Do the same for a table's lone texts, which have no file: by their words, and then by their places."""
    lone = ((number, item.origins[0]) for number, item in vanished.items() if item.picture is None)
    for source, numbers in group_by((origin.source, n) for n, origin in lone if not origin.file).items():
        old = {number: items[number].text for number in numbers}
        rows = [row for row in new if row.source == source and not row.digest and row.id is None]
        for number, row in chain(_by_words(old, rows), _by_row_above(items, old, rows, listings[source])):
            if number in vanished and row.id is None:
                row.id = vanished.pop(number).id


def _by_words(old: dict[int, str], new: list[ChosenRow]) -> list[tuple[int, ChosenRow]]:
    """Return the pairs that share most of their words (Dice's coefficient), the most alike first."""
    if len(old) * len(new) > _MOST_TEXTS_COMPARED:
        return []
    new_words = [(row, set(split_words(row.text))) for row in new]
    alike = []
    for number, text in old.items():
        before = set(split_words(text))
        for row, now in new_words:
            share = 2 * len(before & now) / (len(before) + len(now) or 1)
            if share >= _LEAST_WORDS_SHARED:
                alike.append((share, number, row))
    return [(number, row) for _, number, row in sorted(alike, key=lambda pair: -pair[0])]


def _by_row_above(
    items: list[Item], old: dict[int, str], new: list[ChosenRow], listing: Listing
) -> Iterator[tuple[int, ChosenRow]]:
    """Yield the pairs of an old text and a new one that follow the same unchanged row."""
    waiting: dict[str | None, list[int]] = {}
    above = None
    for number, item in enumerate(items):
        if number in old:
            waiting.setdefault(above, []).append(number)
        elif any(origin.source == listing.number for origin in item.origins):
            above = item.text
    above, added = None, {row.identity for row in new}
    for row in listing.rows.values():
        if row.identity not in added:
            above = row.text
        elif waiting.get(above):
            yield waiting[above].pop(0), row


def _match_returned_pictures(corpus: Corpus, removed: RemovedItems, new: list[ChosenRow]) -> None:
    """Give a picture that is back, under other captions, the ids that it had."""
    taken = {row.id for row in new}
    waiting = group_by((item.picture_key, id) for id, item in removed.departed.items() if id not in taken)
    for key in corpus.picture_keys.tolist() if waiting else ():
        waiting.pop(key, None)  # it never left, so these are new captions
    for row in new if waiting else ():
        if row.id is None and row.digest and (ids := waiting.get(key_of(row.digest))):
            row.id = ids.pop(0)
