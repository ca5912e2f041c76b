"""How a URL names an item, so that a link cannot come to mean another one."""

import re
from contextlib import suppress

import numpy as np

from crossbits.collection import Corpus
from crossbits.ui.state.url import Settings

_LINK = re.compile(r"([0-9]{1,18})@(.+)")
_LINEAGE_SHOWN = 6


def same_picture(corpus: Corpus, number: int) -> list[int]:
    """Return the items that share an item's picture, one for each of its captions."""
    pictures = corpus.picture_of
    return np.flatnonzero(pictures == pictures[number]).tolist() if pictures[number] >= 0 else [number]


def item_link(corpus: Corpus, number: int) -> str:
    """Return the setting that names an item: its id, and the lineage in which that id means it."""
    return f"{corpus.items[number].id}@{corpus.history.lineage[:_LINEAGE_SHOWN]}"


def number_linked(link: str, corpus: Corpus) -> int:
    """Return where a link's item is now, or say why it is not there."""
    if not (match := _LINK.fullmatch(link)):
        raise ValueError(f"There is no item {link[:30]}.")
    if match[2] != corpus.history.lineage[:_LINEAGE_SHOWN]:
        raise ValueError(
            "This link's item belongs to another collection, or to an earlier build of this one."
        )
    if (number := corpus.place_of(int(match[1]))) is None:
        raise ValueError("The collection has changed since this link was made, and its item is gone.")
    return number


def linked_item(settings: Settings, name: str, corpus: Corpus) -> int | None:
    """Return the item that a setting names, if it is there."""
    if (link := settings.get(name)) is None:
        return None
    try:
        return number_linked(link, corpus)
    except ValueError as error:
        settings.refuse(name, str(error))
        return None


def linked_items(settings: Settings, name: str, corpus: Corpus) -> dict[str, int]:
    """Return, by their links, those of a setting's several items that are there."""
    found = {}
    for link in settings.listed(name):
        with suppress(ValueError):
            if item_link(corpus, number := number_linked(link, corpus)) == link:
                found[link] = number
    return found
