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
from crossbits.ui.widgets.paging import choose_page
from crossbits.ui.widgets.viewer import clickable_card, show_opened
from crossbits.utils.progress import Progress

_PAGE = 18


def look_through(settings: Settings, target: Target, collection: InspectableCollection) -> None:
    """Draw a page of items, with boxes to remove some."""
    editable = target.can_change()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = "Only names, texts or labels that contain"
        wanted = settings.text(label, "filter", also=cleared("page")).casefold()
        found = _containing(collection.key, wanted, collection) if wanted else None
        places: Sequence[int] = choose_page(
            settings, range(len(collection if found is None else found)), _PAGE
        )
    with st.container(horizontal=True, key="items"):
        if not places:
            st.info("No item contains that.")
        for number in places if found is None else found[places].tolist():
            with st.container(width=150, gap=None):
                clickable_card(settings, collection, number, item_card(collection, number))
                if editable:
                    settings.tick(
                        f"Item {collection.item(number).id}", "ticked", item_link(collection, number)
                    )
    if editable:
        _remove_ticked(settings, target, collection)
    show_opened(settings, collection)


@st.cache_resource(max_entries=16, show_spinner="Reading every item", show_time=True)
def _containing(key: str, wanted: str, _collection: InspectableCollection) -> NDArray[np.intp]:
    items = map(_collection.item, range(len(_collection)))
    words = (f"{item.image or ''} {item.text} {' '.join(item.labels)}" for item in items)
    return np.flatnonzero([wanted in text.casefold() for text in words])


def _remove_ticked(settings: Settings, target: Target, collection: InspectableCollection) -> None:
    ticked = linked_items(settings, "ticked", collection)
    if gone := len(settings.listed("ticked")) - len(ticked):
        settings.refuse("ticked", f"{gone} ticked item(s) are no longer there.", "|".join(ticked) or None)

    def work(_: Progress) -> Outcome:
        now = list(linked_items(settings, "ticked", collection).values())
        target.check_unchanged()
        collection.to_change().remove(now)
        return Outcome(f"Removed {len(now)} item(s) from {target.name}.", then=cleared("ticked"))

    with st.container(horizontal=True, vertical_alignment="center"):
        label, title = f"Remove {len(ticked)} ticked", f"Removing from {target.name}"
        job_button(settings, label, title, work, (target, *ticked), disabled=not ticked)
        if ticked:
            settings.button("Clear the ticks", "clear-ticks", cleared("ticked"))
            ids = (str(collection.item(number).id) for number in ticked.values())
            st.caption(f"Ticked, on all pages: item {', '.join(ids)}")
