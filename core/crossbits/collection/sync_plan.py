"""Match what the sources hold now to a collection's items, so that each keeps its id."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from crossbits.collection.history import Origin
from crossbits.collection.ingest.selection import ChosenRow, Rows, pooled
from crossbits.collection.items import Corpus, Identity, Item, keys_of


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

    to_describe: dict[int, Rows] = field(default_factory=dict)  # by source; a row with an id is an edit
    relisted: dict[int, Item] = field(default_factory=dict)
    dropped: list[int] = field(default_factory=list)
    # Why items were listed anew.
    n_moved: int = 0
    n_relabelled: int = 0
    n_copies: int = 0

    def __bool__(self) -> bool:
        return bool(self.to_describe or self.relisted or self.dropped)


# From the surest sign that a row is an edit of an item to the weakest. Each gives a key to match by.
_SIGNS: tuple[Callable[[Origin, str | None, str], Hashable], ...] = (
    lambda origin, digest, text: origin.file and (origin.source, origin.file, text),  # the picture was edited
    lambda origin, digest, text: origin.file and (origin.source, origin.file),  # the caption, or both
    lambda origin, digest, text: digest,  # it was moved, and its caption changed or left behind
)


def make_plan(corpus: Corpus, items: list[Item], listings: dict[int, Listing]) -> Plan:
    """Compare the items with the `listings` of those sources that could be read."""
    found: dict[int, list[_Found]] = {}
    for number, listing in listings.items():
        for key, (identity, row) in zip(keys_of(listing.rows).tolist(), listing.rows.items(), strict=True):
            found.setdefault(key, []).append(_Found(number, identity, row))

    plan, vanished = Plan(), []
    for place, (item, key) in enumerate(zip(items, corpus.identity_keys.tolist(), strict=True)):
        rows = {one.source: one.row for one in found.pop(key, ())}
        present = [origin for row in rows.values() for origin in row.origins]
        kept = tuple(origin for origin in item.origins if origin in present or _is_unread(origin, listings))
        if origins := pooled(kept, tuple(present)):
            _relist(plan, place, item, origins, rows.get(origins[0].source))
        elif item.origins:
            vanished.append(place)

    new = []
    for first, *others in (rows for key, rows in found.items() if key not in corpus.history.declined):
        first.row.origins += tuple(origin for other in others for origin in other.row.origins)
        plan.to_describe.setdefault(first.source, {})[first.identity] = first.row
        new.append(first)
    for sign in _SIGNS:
        vanished = _claim_edits(corpus, items, vanished, new, sign)
    plan.dropped = vanished
    return plan


def _is_unread(origin: Origin, listings: dict[int, Listing]) -> bool:
    if origin.source not in listings:
        return True
    parts = origin.name.split("/")
    return any("/".join(parts[: end + 1]) in listings[origin.source].unread for end in range(len(parts)))


def _relist(plan: Plan, place: int, item: Item, origins: tuple[Origin, ...], row: ChosenRow | None) -> None:
    """Note an item whose content is the same, if anything else about it is not. Its first origin names it."""
    image = item.image and origins[0].name
    told = row or item
    now_listed = replace(
        item, image=image, labels=told.labels, group=told.group, origins=origins, credit=told.credit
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
