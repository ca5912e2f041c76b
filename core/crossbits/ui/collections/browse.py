"""Look through a collection's items or its duplicates, and remove items."""

from contextlib import suppress
from copy import copy
from html import escape

import numpy as np
import streamlit as st

from crossbits.collection import Collection, Copy, DuplicateSearch
from crossbits.ui.shared import viewer
from crossbits.ui.shared.cards import item_card, picture_html, show_table
from crossbits.ui.shared.collections import Target, cached, can_change
from crossbits.ui.shared.job_controls import done_once, job_button
from crossbits.ui.shared.jobs import Outcome, in_turn
from crossbits.ui.shared.messages import scroll_box, valid_unicode
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.utils.messages import Progress

TICKS = ("ticked", "ticked_pictures")  # each lists items; the second means all that share their pictures
_CARDS_A_PAGE = 18
_GROUPS_A_PAGE = 8
_CARDS_A_GROUP = 12


def look_through(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw a page of pictures, or of their captions one by one, with boxes to remove some."""
    editable = can_change(target.path)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        wanted = settings.text("Only names, texts or labels that contain", "filter", also=cleared("page"))
        by_picture = len(_card_items(collection, "", True)) < len(collection)  # some have several captions
        if by_picture and settings.toggle("A card for each caption", "each", False, also=cleared("page")):
            by_picture = False
        numbers = _card_items(collection, wanted.casefold(), by_picture)
        page = viewer.choose_page(settings, len(numbers), _CARDS_A_PAGE)
    with st.container(horizontal=True, key="items"):
        if not page:
            st.info("No item contains that.")
        for number in numbers[page].tolist():
            sharing = viewer.same_picture(collection, number) if by_picture else [number]
            link = viewer.item_link(collection, sharing[0])
            with st.container(width=150, gap=None):
                viewer.clickable_card(settings, collection, number, item_card(collection, number))
                if editable and len(sharing) > 1:
                    settings.tick(f"Picture and its {len(sharing):,} captions", "ticked_pictures", link)
                elif editable:
                    settings.tick(f"Item {collection[number].id}", "ticked", link)
                elif len(sharing) > 1:
                    st.caption(f"{len(sharing):,} captions")
    if editable:
        _remove_ticked(settings, target, collection)
    viewer.show_opened(settings, collection)


@cached(max_entries=16, show_spinner="Reading every item")
def _card_items(collection: Collection, wanted: str, by_picture: bool) -> np.ndarray:
    """Return the numbers of the items that contain `wanted`, or of only the first with each picture."""
    numbers = np.arange(len(collection))
    if wanted:
        texts = (f"{item.image or ''} {item.text} {' '.join(item.labels)}" for item in collection)
        numbers = np.flatnonzero([wanted in text.casefold() for text in texts])
    pictures = collection.picture_of[numbers]
    has_card = pictures < 0
    has_card[np.unique(pictures, return_index=True)[1]] = True
    return numbers[has_card] if by_picture else numbers


def _remove_ticked(settings: Settings, target: Target, collection: Collection) -> None:
    for name in TICKS:
        there = _linked_items(settings, name, collection)
        if gone := len(settings.listed(name)) - len(there):
            settings.refuse(name, f"{gone} ticked item(s) are no longer there.", "|".join(there) or None)

    def run(_: Progress) -> Outcome:
        ids = [collection[number].id for number in _ticked_items(settings, collection)]
        target.check_unchanged()
        copy(collection).remove(ids=ids)
        return Outcome(f"Removed {len(ids):,} item(s) from {target.name}.", then=cleared(*TICKS))

    count = sum(len(settings.listed(name)) for name in TICKS)
    with st.container(horizontal=True, vertical_alignment="center"):
        label, title = f"Remove {count} ticked", f"Removing from {target.name}"
        job_button(settings, label, title, run, (target, *map(settings.get, TICKS)), disabled=not count)
        if count:
            settings.button("Clear the ticks", "clear-ticks", cleared(*TICKS))
    if count:
        _show_ticked(collection, _ticked_items(settings, collection))


def _linked_items(settings: Settings, name: str, collection: Collection) -> dict[str, int]:
    """Return the numbers of a setting's items that are still there, by their links."""
    numbers = {}
    for link in settings.listed(name):
        with suppress(ValueError):
            numbers[link] = viewer.resolve_link(link, collection)
    return numbers


def _ticked_items(settings: Settings, collection: Collection) -> list[int]:
    items, pictures = (_linked_items(settings, name, collection).values() for name in TICKS)
    return sorted(set(items).union(*(viewer.same_picture(collection, number) for number in pictures)))


def _show_ticked(collection: Collection, numbers: list[int]) -> None:
    """Name every file of the items. One card stands for all the identical files of its picture."""
    ids: dict[str, list[str]] = {}
    for item in (collection[number] for number in numbers):
        names = [str(path) for path in collection.paths(item)] or [item.image or item.text]
        for name in dict.fromkeys([*names, *item.copies]):
            ids.setdefault(name, []).append(str(item.id))
    st.caption(f"Ticked, on all pages: {len(numbers):,} item(s). No file is deleted from the disk.")
    with scroll_box(len(ids)):
        show_table(("File or text", "Item ids"), [(name, ", ".join(own)) for name, own in ids.items()])


def duplicates(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw a page of groups, once they have been found, with only the files that are still there."""
    finished = _finished_search(collection)

    def run(progress: Progress) -> Outcome:
        with in_turn(progress):
            search = collection.duplicate_search(progress)
            search.listing(progress)  # which reads the files here, where it can be cancelled
        finished[:] = [search]
        return Outcome()

    def is_done() -> bool:
        return bool(finished) and not finished[0].is_outdated()

    if not done_once(settings, ("copies", collection.key), "Looking for copies", run, is_done, "Look again"):
        return
    listing = finished[0].listing()
    if listing.caveat:
        st.info(listing.caveat)
    if not listing.groups:
        st.info("No copies were found." if listing.caveat else "No two of its files hold the same picture.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        count = f"**{len(listing.groups):,} group(s)** of copies and near copies."
        can_sync = can_change(target.path) and collection.history.sources
        advice = "; delete those that you do not want yourself, and then sync" if can_sync else ""
        st.markdown(f"{count} crossbits never deletes an original{advice}.", width="stretch")
        page = viewer.choose_page(settings, len(listing.groups), _GROUPS_A_PAGE)
    st.caption("Identical files have the same bytes. Near copies only look the same, so check them first.")
    with st.container(key="duplicates", horizontal=True):
        for number in page:
            _show_group(settings, collection, number, listing.groups[number])
    viewer.show_opened(settings, collection)


@cached(max_entries=16)
def _finished_search(collection: Collection) -> list[DuplicateSearch]:
    """Return a list that is empty until the collection's search for duplicates has ended."""
    return []


def _show_group(settings: Settings, collection: Collection, number: int, group: list[Copy]) -> None:
    with st.container(border=True, horizontal=True, width="content", key=f"group-{number}"):
        for place, file in enumerate(group[:_CARDS_A_GROUP]):
            name = valid_unicode(file.path)
            picture = picture_html(collection.thumbnail(file.item), name)
            wrapping = escape(name).replace("/", "/<wbr>")
            facts = f"<b>{file.kind.capitalize()}</b><br>{file.size.replace(', ', '<br>')}"
            card = f'<div class="card">{picture}<div>{facts}</div><div class="path">{wrapping}</div></div>'
            with st.container(width=150):
                viewer.clickable_card(settings, collection, file.item, card, f"{number}-{place}")
        if rest := [f"{file.path}\n    {file.kind}: {file.size}" for file in group[_CARDS_A_GROUP:]]:
            text = valid_unicode("\n".join([f"And {len(rest):,} more:", *rest]))
            st.container(width=330, height=220, border=False).text(text)
