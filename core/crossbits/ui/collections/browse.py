"""Look through a collection's items or its duplicates, and remove items."""

from collections.abc import Iterable, Sequence
from copy import copy
from html import escape

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import Collection, Copy, DuplicateSearch
from crossbits.ui.shared.cards import choose_page, item_card, picture_html, show_table
from crossbits.ui.shared.collections import Target
from crossbits.ui.shared.job_controls import done_once, job_button
from crossbits.ui.shared.jobs import Outcome, in_turn
from crossbits.ui.shared.messages import storable
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.ui.shared.viewer import clickable_card, item_link, linked_items, same_picture, show_opened
from crossbits.utils.messages import Progress

_PAGE = 18
_ROWS_UNSCROLLED = 10
_TICKS = ("ticked", "ticked_pictures")  # each lists items; the second means all that share their pictures
_GROUPS_A_PAGE = 8
_MOST_IN_A_GROUP = 12


def look_through(settings: Settings, target: Target, collection: Collection) -> None:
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
            sharing = same_picture(collection, number) if by_picture else [number]
            with st.container(width=150, gap=None):
                clickable_card(settings, collection, number, item_card(collection, number))
                if editable and len(sharing) > 1:
                    label = f"Picture and its {len(sharing):,} captions"
                    settings.tick(label, "ticked_pictures", item_link(collection, sharing[0]))
                elif editable:
                    label = f"Item {collection[number].id}"
                    settings.tick(label, "ticked", item_link(collection, number))
                elif len(sharing) > 1:
                    st.caption(f"{len(sharing):,} captions")
    if editable:
        _remove_ticked(settings, target, collection)
    show_opened(settings, collection)


@st.cache_resource(max_entries=4, show_spinner=False)
def _first_items(key: str, _collection: Collection) -> NDArray[np.intp] | None:
    """Return, for each item, the first with its picture. None if no two share one."""
    pictures = _collection.picture_of
    _, firsts, groups = np.unique(pictures, return_index=True, return_inverse=True)
    own = np.arange(len(pictures))
    found = np.where(pictures < 0, own, firsts[groups])
    return None if np.array_equal(found, own) else found


@st.cache_resource(max_entries=16, show_spinner="Reading every item", show_time=True)
def _cards(key: str, wanted: str, by_picture: bool, _collection: Collection) -> NDArray[np.intp]:
    found = _containing(wanted, _collection) if wanted else np.arange(len(_collection))
    if by_picture and (firsts := _first_items(key, _collection)) is not None:
        return found[np.unique(firsts[found], return_index=True)[1]]
    return found


def _containing(wanted: str, collection: Collection) -> NDArray[np.intp]:
    words = (f"{item.image or ''} {item.text} {' '.join(item.labels)}" for item in collection)
    return np.flatnonzero([wanted in text.casefold() for text in words])


def _remove_ticked(settings: Settings, target: Target, collection: Collection) -> None:

    def read_ticks() -> list[dict[str, int]]:
        return [linked_items(settings, name, collection) for name in _TICKS]

    items, pictures = ticks = read_ticks()
    for name, there in zip(_TICKS, ticks, strict=True):
        if gone := len(settings.listed(name)) - len(there):
            settings.refuse(name, f"{gone} ticked item(s) are no longer there.", "|".join(there) or None)

    def work(_: Progress) -> Outcome:
        alone, whole = read_ticks()
        now = _ticked_items(collection, alone.values(), whole.values())
        target.check_unchanged()
        copy(collection).remove(ids=[collection[number].id for number in now])
        return Outcome(f"Removed {len(now):,} item(s) from {target.name}.", then=cleared(*_TICKS))

    with st.container(horizontal=True, vertical_alignment="center"):
        count = len(items) + len(pictures)
        label, title = f"Remove {count} ticked", f"Removing from {target.name}"
        job_button(settings, label, title, work, (target, tuple(items), tuple(pictures)), disabled=not count)
        if count:
            settings.button("Clear the ticks", "clear-ticks", cleared(*_TICKS))
    if count:
        _show_ticked(collection, _ticked_items(collection, items.values(), pictures.values()))


def _ticked_items(collection: Collection, alone: Iterable[int], whole: Iterable[int]) -> list[int]:
    return sorted(set(alone).union(*(same_picture(collection, number) for number in whole)))


def _show_ticked(collection: Collection, numbers: list[int]) -> None:
    """Name every file of the items. One card stands for all the identical files of its picture."""
    ids: dict[str, list[int]] = {}
    for item in (collection[number] for number in numbers):
        own = [str(path) for path in collection.paths(item)] or [item.image or item.text]
        for name in dict.fromkeys([*own, *item.copies]):
            ids.setdefault(name, []).append(item.id)
    rows = [(name, ", ".join(map(str, own))) for name, own in ids.items()]
    st.caption(f"Ticked, on all pages: {len(numbers):,} item(s). No file is deleted from the disk.")
    with st.container(height=360 if len(rows) > _ROWS_UNSCROLLED else "content", border=False):
        show_table(("File or text", "Item ids"), rows)


def duplicates(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw a page of groups, once they have been found, with only the files that are still there."""
    found = _found(collection.key)

    def find(progress: Progress) -> Outcome:
        with in_turn(progress):
            search = collection.duplicate_search(progress)
            search.listing(progress)  # which reads the files here, where it can be cancelled
        found[:] = [search]
        return Outcome("")

    def is_done() -> bool:
        return bool(found) and not found[0].is_outdated()

    if not done_once(settings, ("copies", collection.key), "Looking for copies", find, is_done, "Look again"):
        return
    listing = found[0].listing()
    if listing.caveat:
        st.info(listing.caveat)
    if not (groups := listing.groups):
        st.info("No copies were found." if listing.caveat else "No two of its files hold the same picture.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        can_sync = target.can_change() and collection.history.sources
        advice = "; delete those that you do not want yourself, and then sync" if can_sync else ""
        st.markdown(
            f"**{len(groups):,} group(s)** of copies and near copies. "
            f"crossbits never deletes an original{advice}.",
            width="stretch",
        )
        numbers = choose_page(settings, range(len(groups)), _GROUPS_A_PAGE)
    st.caption("Identical files have the same bytes. Near copies only look the same, so check them first.")
    with st.container(key="duplicates", horizontal=True):
        for number in numbers:
            _show_group(settings, collection, number, groups[number])
    show_opened(settings, collection)


@st.cache_resource(max_entries=16, show_spinner=False)
def _found(key: str) -> list[DuplicateSearch]:
    """Return the place of a collection's search, which is empty until that has ended."""
    return []


def _show_group(settings: Settings, collection: Collection, number: int, group: list[Copy]) -> None:
    with st.container(border=True, horizontal=True, width="content", key=f"group-{number}"):
        for place, file in enumerate(group[:_MOST_IN_A_GROUP]):
            name = storable(str(file.path))
            picture = picture_html(collection.thumbnail(file.item), name)
            wrapping = escape(name).replace("/", "/<wbr>")
            facts = f"<b>{file.kind.capitalize()}</b><br>{file.size.replace(', ', '<br>')}"
            card = f'<div class="card">{picture}<div>{facts}</div><div class="path">{wrapping}</div></div>'
            with st.container(width=150):
                clickable_card(settings, collection, file.item, card, f"{number}-{place}")
        if len(group) > _MOST_IN_A_GROUP:
            with st.container(width=330, height=220, border=False):
                rest = [
                    f"{storable(str(file.path))}\n    {file.kind}: {file.size}"
                    for file in group[_MOST_IN_A_GROUP:]
                ]
                st.text("\n".join([f"And {len(rest):,} more:", *rest]))
