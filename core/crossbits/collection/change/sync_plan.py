"""Match what the sources hold now to a collection's items, so that each keeps its id."""

import posixpath
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from crossbits.collection.change.add_remove import claim_uncaptioned
from crossbits.collection.ingest.captions import in_order
from crossbits.collection.ingest.listing import Listing, is_unread
from crossbits.collection.ingest.selection import ChosenRow, Rows, pooled
from crossbits.collection.model.history import Origin, RemovedItems
from crossbits.collection.model.items import Corpus, Identity, Item, key_of, keys_of, place_key, place_keys
from crossbits.features.pictures import (
    MOST_DIFFERING,
    decode_picture,
    differing_share,
    make_thumbnail,
    perceptual_digest,
)
from crossbits.features.words import split_words


class _Found(NamedTuple):
    source: int
    identity: Identity
    row: ChosenRow


@dataclass
class Plan:
    """The differences. Items are given by number."""

    to_describe: dict[int, Rows] = field(
        default_factory=dict
    )  # by source; a row with an id is an edit, or back
    relisted: dict[int, Item] = field(default_factory=dict)
    dropped: list[int] = field(default_factory=list)
    # What was removed by hand, and so is left out: more pictures, more of their places, and all their files.
    declined: set[int] = field(default_factory=set)
    declined_places: dict[int, str] = field(default_factory=dict)
    left_out: list[Origin] = field(default_factory=list)
    # The names of new files that lie where such a picture did.
    saved_again: list[str] = field(default_factory=list)
    different: list[str] = field(default_factory=list)
    leftover_captions: list[str] = field(default_factory=list)
    # Why items were listed anew.
    n_moved: int = 0
    n_relabelled: int = 0
    n_copies: int = 0

    def __bool__(self) -> bool:
        return bool(
            self.to_describe or self.relisted or self.dropped or self.declined or self.declined_places
        )


_MOST_TEXTS_COMPARED = 1_000_000
_LEAST_WORDS_SHARED = 0.5
# From the surest sign that a row is an edit of an item to the weakest. Each gives a key to match by.
_SIGNS: tuple[Callable[[Origin, str | None, str], Hashable], ...] = (
    lambda origin, digest, text: origin.file and (origin.source, origin.file, text),  # the picture was edited
    lambda origin, digest, text: origin.file and (origin.source, origin.file),  # the caption, or both
    lambda origin, digest, text: digest,  # it was moved, and its caption changed or left behind
)


def make_plan(corpus: Corpus, items: list[Item], listings: dict[int, Listing]) -> Plan:
    """Compare the items with the `listings` of the sources that could be read."""
    found: dict[int, list[_Found]] = {}
    for number, listing in listings.items():
        for key, (identity, row) in zip(keys_of(listing.rows).tolist(), listing.rows.items(), strict=True):
            found.setdefault(key, []).append(_Found(number, identity, row))

    plan, vanished = Plan(), []
    for place, (item, key) in enumerate(zip(items, corpus.identity_keys.tolist(), strict=True)):
        rows = {one.source: one.row for one in found.pop(key, ())}
        present = dict.fromkeys(origin for row in rows.values() for origin in row.origins)
        unread = {origin for origin in item.origins if origin not in present and is_unread(origin, listings)}
        staying = (origin for origin in item.origins if origin in present or origin in unread)
        if origins := in_order(pooled(staying, present)):
            _relist(plan, place, item, origins, rows, has_unread=bool(unread))
        elif item.origins:
            vanished.append(place)

    removed, new = corpus.history.removed(), []
    departed, known = removed.ids_by_identity(), {item.picture_key for item in removed.departed.values()}
    known.update(corpus.picture_keys.tolist())
    for key, (first, *others) in found.items():
        first.row.origins = in_order(pooled(first.row.origins, *(other.row.origins for other in others)))
        first.row.labels = pooled(first.row.labels, *(other.row.labels for other in others))
        if _was_removed_by_hand(plan, removed, known, first) or key in removed.declined:
            plan.left_out += first.row.origins
        else:
            first.row.id = departed.get(key)
            plan.to_describe.setdefault(first.source, {})[first.identity] = first.row
            new.append(first)
    for sign in _SIGNS:
        vanished = _claim_edits(corpus, items, vanished, new, sign)
    vanished = _claim_edited_texts(items, vanished, listings, plan.to_describe)
    captioned = set(claim_uncaptioned(corpus, plan.to_describe.values()))
    plan.dropped = [place for place in vanished if place not in captioned]
    plan.relisted = {place: item for place, item in plan.relisted.items() if place not in captioned}
    _claim_returned_pictures(corpus, removed, new)
    return plan


def _was_removed_by_hand(plan: Plan, removed: RemovedItems, known_pictures: set[int], new: _Found) -> bool:
    """Return whether a row is such a picture, that picture saved again, or the caption that it has left."""
    if not (removed.declined or removed.places):
        return False
    (digest, _), row, places = new.identity, new.row, place_keys(new.row.origins)
    if digest is None:  # dog.txt, or dog.jpg.txt
        places |= {place_key(o.source, posixpath.splitext(o.file)[0]) for o in row.origins if o.file}
        is_leftover = not places.isdisjoint(removed.places)
        plan.leftover_captions += [row.place] * is_leftover
        return is_leftover
    if (picture := key_of(digest)) not in removed.declined and picture not in plan.declined:
        there = [removed.places[place] for place in places if place in removed.places]
        if not there or picture in known_pictures or not (own := _perceptual_digest(row)):
            return False
        if all(other and differing_share(own, other) > MOST_DIFFERING for other in there):
            plan.different.append(row.origins[0].name)
            return False
        plan.saved_again.append(row.origins[0].name)
        plan.declined.add(picture)
    if (unknown := [place for place in places if not removed.places.get(place)]) and (
        own := _perceptual_digest(row)
    ):
        plan.declined_places |= dict.fromkeys(unknown, own)
    return True


def _perceptual_digest(row: ChosenRow) -> str:
    with suppress(ValueError, OSError):  # reported if it is described
        return perceptual_digest(make_thumbnail(decode_picture(row.path))) if row.path else ""
    return ""


def _relist(
    plan: Plan,
    place: int,
    item: Item,
    origins: tuple[Origin, ...],
    rows: dict[int, ChosenRow],
    has_unread: bool,
) -> None:
    """Note an item whose content is the same, if anything else about it is not. Its first origin names it."""
    # It has the labels of all its sources, and nothing tells which came from one that cannot be read.
    labels = pooled(item.labels * has_unread, *(row.labels for row in rows.values()))
    told = rows.get(next((origin for origin in origins if origin.has_caption), origins[0]).source, item)
    now_listed = replace(
        item,
        image=item.image and (origins[0].name if origins[0].file else item.image),
        labels=labels if len(rows) == 1 or set(labels) != set(item.labels) else item.labels,
        group=told.group,
        origins=origins,
        credit=told.credit,
    )
    if vars(now_listed) == vars(item):
        return
    plan.relisted[place] = now_listed
    before, now = ({origin[:3] for origin in own if origin.file} for own in (item.origins, origins))
    if before - now and now - before:
        plan.n_moved += 1
    elif before != now:
        plan.n_copies += 1
    elif vars(replace(item, origins=origins)) != vars(now_listed):
        plan.n_relabelled += 1


def _claim_edits(
    corpus: Corpus,
    items: list[Item],
    vanished: list[int],
    new: list[_Found],
    sign: Callable[[Origin, str | None, str], Hashable],
) -> list[int]:
    """Give new rows the ids of the vanished items that they share a sign with, and return the other items."""
    waiting: dict[Hashable, deque[ChosenRow]] = {}
    for _, (digest, text), row in new:
        if row.id is None and (key := sign(row.origins[0], digest, text)):
            waiting.setdefault(key, deque()).append(row)
    left = []
    for place in vanished:
        item = items[place]
        digest = None if item.picture is None else corpus.picture_digests[item.picture]
        queues = (waiting.get(sign(origin, digest, item.text)) for origin in item.origins)
        if rows := next(filter(None, queues), None):
            rows.popleft().id = item.id
        else:
            left.append(place)
    return left


def _claim_edited_texts(
    items: list[Item], vanished: list[int], listings: dict[int, Listing], to_describe: dict[int, Rows]
) -> list[int]:
    """Do the same for a table's lone texts, which have no file: by their words, and then by their places."""
    left = dict.fromkeys(vanished)
    by_source: dict[int, list[int]] = {}
    for place in vanished:
        if items[place].picture is None and not (origin := items[place].origins[0]).file:
            by_source.setdefault(origin.source, []).append(place)
    for source, places in by_source.items():
        rows = listings[source].rows
        new = [
            row for (digest, _), row in to_describe.get(source, {}).items() if not digest and row.id is None
        ]
        for place, row in chain(_alike(items, places, new), _in_one_place(items, places, new, source, rows)):
            if place in left and row.id is None:
                row.id = items[place].id
                del left[place]
    return list(left)


def _alike(items: list[Item], places: list[int], new: list[ChosenRow]) -> list[tuple[int, ChosenRow]]:
    """Return the pairs that share most of their words, the most alike first."""
    if len(places) * len(new) > _MOST_TEXTS_COMPARED:
        return []
    old_words, new_words = (
        [set(split_words(one.text)) for one in side] for side in (map(items.__getitem__, places), new)
    )
    shares = (
        (2 * len(before & now) / (len(before) + len(now) or 1), place, row)
        for place, before in zip(places, old_words, strict=True)
        for row, now in zip(new, new_words, strict=True)
    )
    alike = (found for found in shares if found[0] >= _LEAST_WORDS_SHARED)
    return [(place, row) for _, place, row in sorted(alike, key=lambda found: -found[0])]


def _in_one_place(
    items: list[Item], places: list[int], new: list[ChosenRow], source: int, rows: Rows
) -> Iterator[tuple[int, ChosenRow]]:
    """Yield the pairs of a text that has gone and a new one, where both follow the same unchanged row."""
    gone, added = set(places), {id(row) for row in new}
    waiting: dict[str | None, deque[int]] = {}
    above = None
    for place, item in enumerate(items):
        if place in gone:
            waiting.setdefault(above, deque()).append(place)
        elif any(origin.source == source for origin in item.origins):
            above = item.text
    above = None
    for row in rows.values():
        if id(row) not in added:
            above = row.text
        elif waiting.get(above):
            yield waiting[above].popleft(), row


def _claim_returned_pictures(corpus: Corpus, removed: RemovedItems, new: list[_Found]) -> None:
    """Give a picture that is back, under other captions, the ids that it had."""
    taken, waiting = {row.id for _, _, row in new}, dict[int | None, deque[int]]()
    for id, item in removed.departed.items():
        if item.picture_key and id not in taken:
            waiting.setdefault(item.picture_key, deque()).append(id)
    for key in corpus.picture_keys.tolist() if waiting else ():
        waiting.pop(key, None)  # it never left, so these are new captions
    for _, (digest, _), row in new if waiting else ():
        if row.id is None and (ids := waiting.get(key_of(digest) if digest else None)):
            row.id = ids.popleft()
