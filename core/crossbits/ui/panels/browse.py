"""Look through a collection's items, and remove some."""

from collections.abc import Sequence

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import InspectableCollection
from crossbits.ui.state.collections import Target
from crossbits.ui.state.items import item_link, linked_items
from crossbits.ui.state.jobs import Outcome
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.cards import item_card
from crossbits.ui.widgets.jobs import job_button
from crossbits.ui.widgets.messages import plain, storable
from crossbits.ui.widgets.paging import choose_page
from crossbits.ui.widgets.viewer import clickable_card, show_opened
from crossbits.utils.progress import Progress

_PAGE = 18
_TICKS = ("ticked", "ticked_pictures")  # each lists items; the second means all that share their pictures


def look_through(settings: Settings, target: Target, collection: InspectableCollection) -> None:
    """Draw a page of pictures, or of their captions one by one, with boxes to remove some."""
    editable, firsts = target.can_change(), _first_items(collection.key, collection)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = "Only names, texts or labels that contain"
        wanted = settings.text(label, "filter", also=cleared("page")).casefold()
        by_picture = firsts is not None and not settings.toggle(
            "A card for each caption", "each", False, also=cleared("page")
        )
        found = _cards(collection.key, wanted, by_picture, collection)
        places: Sequence[int] = choose_page(settings, range(len(found)), _PAGE)
    with st.container(horizontal=True, key="items"):
        if not places:
            st.info("No item contains that.")
        for number in found[places].tolist():
            sharing = collection.same_picture(number) if by_picture else [number]
            with st.container(width=150, gap=None):
                clickable_card(settings, collection, number, item_card(collection, number))
                if editable and len(sharing) > 1:
                    label = f"Picture and its {len(sharing):,} captions"
                    settings.tick(label, "ticked_pictures", item_link(collection, sharing[0]))
                elif editable:
                    label = f"Item {collection.item(number).id}"
                    settings.tick(label, "ticked", item_link(collection, number))
                elif len(sharing) > 1:
                    st.caption(f"{len(sharing):,} captions")
    if editable:
        _remove_ticked(settings, target, collection)
    show_opened(settings, collection)


@st.cache_resource(max_entries=4, show_spinner=False)
def _first_items(key: str, _collection: InspectableCollection) -> NDArray[np.intp] | None:
    """Return, for each item, the first with its picture. None if no two share one."""
    pictures = _collection.picture_of
    _, firsts, groups = np.unique(pictures, return_index=True, return_inverse=True)
    own = np.arange(len(pictures))
    found = np.where(pictures < 0, own, firsts[groups])
    return None if np.array_equal(found, own) else found


@st.cache_resource(max_entries=16, show_spinner="Reading every item", show_time=True)
def _cards(key: str, wanted: str, by_picture: bool, _collection: InspectableCollection) -> NDArray[np.intp]:
    found = _containing(wanted, _collection) if wanted else np.arange(len(_collection))
    if by_picture and (firsts := _first_items(key, _collection)) is not None:
        return found[np.unique(firsts[found], return_index=True)[1]]
    return found


def _containing(wanted: str, collection: InspectableCollection) -> NDArray[np.intp]:
    items = map(collection.item, range(len(collection)))
    words = (f"{item.image or ''} {item.text} {' '.join(item.labels)}" for item in items)
    return np.flatnonzero([wanted in text.casefold() for text in words])


def _remove_ticked(settings: Settings, target: Target, collection: InspectableCollection) -> None:
    def read_ticks() -> list[dict[str, int]]:
        return [linked_items(settings, name, collection) for name in _TICKS]

    items, pictures = ticks = read_ticks()
    for name, there in zip(_TICKS, ticks, strict=True):
        if gone := len(settings.listed(name)) - len(there):
            settings.refuse(name, f"{gone} ticked item(s) are no longer there.", "|".join(there) or None)

    def work(_: Progress) -> Outcome:
        alone, whole = read_ticks()
        now = set(alone.values()).union(*map(collection.same_picture, whole.values()))
        target.check_unchanged()
        collection.to_change().remove(ids=[collection.item(number).id for number in now])
        return Outcome(f"Removed {len(now):,} item(s) from {target.name}.", then=cleared(*_TICKS))

    with st.container(horizontal=True, vertical_alignment="center"):
        count = len(items) + len(pictures)
        label, title = f"Remove {count} ticked", f"Removing from {target.name}"
        job_button(settings, label, title, work, (target, tuple(items), tuple(pictures)), disabled=not count)
        if count:
            settings.button("Clear the ticks", "clear-ticks", cleared(*_TICKS))
            ids = ", ".join(str(collection.item(number).id) for number in items.values())
            names = ", ".join(collection.item(number).image or "a picture" for number in pictures.values())
            parts = [f"item {ids}"] * bool(items) + [f"{names}, with every caption"] * bool(pictures)
            st.caption(plain(storable(f"Ticked, on all pages: {'; '.join(parts)}")))
