"""Look through a collection's items, and remove some."""

from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import Collection, Corpus
from crossbits.ui.state.collections import Target
from crossbits.ui.state.items import item_link, linked_items, same_picture
from crossbits.ui.state.jobs import Outcome
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.cards import item_card, show_table
from crossbits.ui.widgets.jobs import job_button
from crossbits.ui.widgets.paging import choose_page
from crossbits.ui.widgets.viewer import clickable_card, show_opened
from crossbits.utils.progress import Progress

_PAGE = 18
_ROWS_UNSCROLLED = 10
_TICKS = ("ticked", "ticked_pictures")  # each lists items; the second means all that share their pictures


def look_through(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw a page of pictures, or of their captions one by one, with boxes to remove some."""
    corpus = collection.corpus
    editable, firsts = target.can_change(), _first_items(corpus.key, corpus)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = "Only names, texts or labels that contain"
        wanted = settings.text(label, "filter", also=cleared("page")).casefold()
        by_picture = firsts is not None and not settings.toggle(
            "A card for each caption", "each", False, also=cleared("page")
        )
        found = _cards(corpus.key, wanted, by_picture, corpus)
        places: Sequence[int] = choose_page(settings, range(len(found)), _PAGE)
    with st.container(horizontal=True, key="items"):
        if not places:
            st.info("No item contains that.")
        for number in found[places].tolist():
            sharing = same_picture(corpus, number) if by_picture else [number]
            with st.container(width=150, gap=None):
                clickable_card(settings, corpus, number, item_card(corpus, number))
                if editable and len(sharing) > 1:
                    label = f"Picture and its {len(sharing):,} captions"
                    settings.tick(label, "ticked_pictures", item_link(corpus, sharing[0]))
                elif editable:
                    label = f"Item {corpus.items[number].id}"
                    settings.tick(label, "ticked", item_link(corpus, number))
                elif len(sharing) > 1:
                    st.caption(f"{len(sharing):,} captions")
    if editable:
        _remove_ticked(settings, target, collection)
    show_opened(settings, corpus)


@st.cache_resource(max_entries=4, show_spinner=False)
def _first_items(key: str, _corpus: Corpus) -> NDArray[np.intp] | None:
    """Return, for each item, the first with its picture. None if no two share one."""
    pictures = _corpus.picture_of
    _, firsts, groups = np.unique(pictures, return_index=True, return_inverse=True)
    own = np.arange(len(pictures))
    found = np.where(pictures < 0, own, firsts[groups])
    return None if np.array_equal(found, own) else found


@st.cache_resource(max_entries=16, show_spinner="Reading every item", show_time=True)
def _cards(key: str, wanted: str, by_picture: bool, _corpus: Corpus) -> NDArray[np.intp]:
    found = _containing(wanted, _corpus) if wanted else np.arange(len(_corpus.items))
    if by_picture and (firsts := _first_items(key, _corpus)) is not None:
        return found[np.unique(firsts[found], return_index=True)[1]]
    return found


def _containing(wanted: str, corpus: Corpus) -> NDArray[np.intp]:
    words = (f"{item.image or ''} {item.text} {' '.join(item.labels)}" for item in corpus.items)
    return np.flatnonzero([wanted in text.casefold() for text in words])


def _remove_ticked(settings: Settings, target: Target, collection: Collection) -> None:
    corpus = collection.corpus

    def read_ticks() -> list[dict[str, int]]:
        return [linked_items(settings, name, corpus) for name in _TICKS]

    items, pictures = ticks = read_ticks()
    for name, there in zip(_TICKS, ticks, strict=True):
        if gone := len(settings.listed(name)) - len(there):
            settings.refuse(name, f"{gone} ticked item(s) are no longer there.", "|".join(there) or None)

    def work(_: Progress) -> Outcome:
        alone, whole = read_ticks()
        now = _ticked_items(corpus, alone.values(), whole.values())
        target.check_unchanged()
        copy(collection).remove(ids=[corpus.items[number].id for number in now])
        return Outcome(f"Removed {len(now):,} item(s) from {target.name}.", then=cleared(*_TICKS))

    with st.container(horizontal=True, vertical_alignment="center"):
        count = len(items) + len(pictures)
        label, title = f"Remove {count} ticked", f"Removing from {target.name}"
        job_button(settings, label, title, work, (target, tuple(items), tuple(pictures)), disabled=not count)
        if count:
            settings.button("Clear the ticks", "clear-ticks", cleared(*_TICKS))
    if count:
        _show_ticked(corpus, _ticked_items(corpus, items.values(), pictures.values()))


def _ticked_items(corpus: Corpus, alone: Iterable[int], whole: Iterable[int]) -> list[int]:
    return sorted(set(alone).union(*(same_picture(corpus, number) for number in whole)))


def _show_ticked(corpus: Corpus, numbers: list[int]) -> None:
    """Name every file of the items. One card stands for all the identical files of its picture."""
    ids: dict[str, list[int]] = {}
    for item in (corpus.items[number] for number in numbers):
        own = [str(path) for path in corpus.paths(item)] or [item.image or item.text]
        for name in dict.fromkeys([*own, *item.copies]):
            ids.setdefault(name, []).append(item.id)
    rows = [(name, ", ".join(map(str, own))) for name, own in ids.items()]
    st.caption(f"Ticked, on all pages: {len(numbers):,} item(s). No file is deleted from the disk.")
    with st.container(height=360 if len(rows) > _ROWS_UNSCROLLED else "content", border=False):
        show_table(("File or text", "Item ids"), rows)
