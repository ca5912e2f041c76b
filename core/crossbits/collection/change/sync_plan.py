"""Match what the sources hold now to a collection's items, so that each keeps its id."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from crossbits.collection.ingest.selection import DIGEST, ChosenRow, Rows, pooled
from crossbits.collection.model.history import FileNotes, Gone, Origin
from crossbits.collection.model.items import Corpus, Identity, Item, keys_of
from crossbits.features.words import split_words


class Listing(NamedTuple):
    """What one source holds now."""

    rows: Rows
    unread: set[str]  # files and folders that are there but could not be read, whose items are left alone


class _Found(NamedTuple):
    source: int
    identity: Identity
    row: ChosenRow


@dataclass
class Plan:
    """The differences. Items are given by number."""

    to_describe: dict[int, Rows] = field(
        default_factory=dict
    )  # by source; a row with an id is an edit, or is back
    relisted: dict[int, Item] = field(default_factory=dict)
    dropped: list[int] = field(default_factory=list)
    declined: set[int] = field(default_factory=set)  # more pictures to leave out
    # Why items were listed anew.
    n_moved: int = 0
    n_relabelled: int = 0
    n_copies: int = 0

    def __bool__(self) -> bool:
        return bool(self.to_describe or self.relisted or self.dropped or self.declined)


_MOST_TEXTS_COMPARED = 1_000_000
_LEAST_WORDS_SHARED = 0.5
# From the surest sign that a row is an edit of an item to the weakest. Each gives a key to match by.
_SIGNS: tuple[Callable[[Origin, str | None, str], Hashable], ...] = (
    lambda origin, digest, text: origin.file and (origin.source, origin.file, text),  # the picture was edited
    lambda origin, digest, text: origin.file and (origin.source, origin.file),  # the caption, or both
    lambda origin, digest, text: digest,  # it was moved, and its caption changed or left behind
)


def make_plan(
    corpus: Corpus, items: list[Item], listings: dict[int, Listing], notes: dict[int, FileNotes]
) -> Plan:
    """Compare the items with the `listings` of the sources that could be read. `notes` are older."""
    found: dict[int, list[_Found]] = {}
    for number, listing in listings.items():
        for key, (identity, row) in zip(keys_of(listing.rows).tolist(), listing.rows.items(), strict=True):
            found.setdefault(key, []).append(_Found(number, identity, row))

    plan, vanished = Plan(), []
    for place, (item, key) in enumerate(zip(items, corpus.identity_keys.tolist(), strict=True)):
        rows = {one.source: one.row for one in found.pop(key, ())}
        present = dict.fromkeys(origin for row in rows.values() for origin in row.origins)
        unread = {origin for origin in item.origins if origin not in present and _is_unread(origin, listings)}
        if origins := pooled(
            (origin for origin in item.origins if origin in present or origin in unread), present
        ):
            _relist(plan, place, item, origins, rows, has_unread=bool(unread))
        elif item.origins:
            vanished.append(place)

    gone, new = corpus.history.gone(), []
    plan.declined = _saved_again(corpus, gone, [one for rows in found.values() for one in rows], notes)
    declined, departed = gone.declined | plan.declined, gone.ids_by_identity()
    for key, (first, *others) in found.items():
        if key not in declined and _picture_key(first.identity[0]) not in declined:
            first.row.origins += tuple(origin for other in others for origin in other.row.origins)
            first.row.labels = pooled(first.row.labels, *(other.row.labels for other in others))
            first.row.id = departed.get(key)
            plan.to_describe.setdefault(first.source, {})[first.identity] = first.row
            new.append(first)
    for sign in _SIGNS:
        vanished = _claim_edits(corpus, items, vanished, new, sign)
    plan.dropped = _claim_edited_texts(items, vanished, listings, plan.to_describe)
    _claim_returned_pictures(corpus, gone, new)
    return plan


def _picture_key(digest: str | None) -> int | None:
    return int(keys_of([digest])[0]) if digest else None


def _saved_again(corpus: Corpus, gone: Gone, new: list[_Found], notes: dict[int, FileNotes]) -> set[int]:
    """Return the keys of new pictures whose files held, the last time, a picture that was removed by hand."""
    keys = set()
    for source, (digest, _), row in new if gone.declined else ():
        before = (notes.get(source, {}).get(f"{DIGEST}:{origin.file}") for origin in row.origins)
        if digest and any(note and _picture_key(note[2]) in gone.declined for note in before):
            keys.add(int(keys_of([digest])[0]))
    others = {item.picture_key for item in gone.departed.values()}.union(corpus.picture_keys.tolist())
    return keys - others - gone.declined if keys else keys


def _is_unread(origin: Origin, listings: dict[int, Listing]) -> bool:
    if origin.source not in listings:
        return True
    parts = origin.name.split("/")
    return any("/".join(parts[: end + 1]) in listings[origin.source].unread for end in range(len(parts)))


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
    told = rows.get(origins[0].source, item)
    now_listed = replace(
        item,
        image=item.image and origins[0].name,
        labels=labels if len(rows) == 1 or set(labels) != set(item.labels) else item.labels,
        group=told.group,
        origins=origins,
        credit=told.credit,
    )
    if vars(now_listed) == vars(item):
        return
    plan.relisted[place] = now_listed
    before, now = set(item.origins), set(origins)
    if before - now and now - before:
        plan.n_moved += 1
    elif before != now:
        plan.n_copies += 1
    else:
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


def _claim_returned_pictures(corpus: Corpus, gone: Gone, new: list[_Found]) -> None:
    """Give a picture that is back, under other captions, the ids that it had."""
    taken, waiting = {row.id for _, _, row in new}, dict[int | None, deque[int]]()
    for id, item in gone.departed.items():
        if item.picture_key and id not in taken:
            waiting.setdefault(item.picture_key, deque()).append(id)
    for key in corpus.picture_keys.tolist() if waiting else ():
        waiting.pop(key, None)  # it never left, so these are new captions
    for _, (digest, _), row in new if waiting else ():
        if row.id is None and (ids := waiting.get(_picture_key(digest))):
            row.id = ids.popleft()
