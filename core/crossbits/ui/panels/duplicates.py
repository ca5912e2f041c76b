"""Groups of copies and near copies. Nothing here changes a collection or a file."""

from html import escape

import streamlit as st

from crossbits.collection import Copy, InspectableCollection
from crossbits.ui.state.collections import Target
from crossbits.ui.state.jobs import Outcome, in_turn
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.cards import picture_html
from crossbits.ui.widgets.jobs import done_once
from crossbits.ui.widgets.messages import storable
from crossbits.ui.widgets.paging import choose_page
from crossbits.ui.widgets.viewer import clickable_card, show_opened
from crossbits.utils.progress import Progress

_GROUPS_A_PAGE = 8
_MOST_IN_A_GROUP = 12


def duplicates(settings: Settings, target: Target, collection: InspectableCollection) -> None:
    """Draw a page of groups, once they have been found."""

    def find(progress: Progress) -> Outcome:
        with in_turn(progress):
            collection.duplicate_groups(progress)
        return Outcome("")

    def is_found() -> bool:
        return collection.found_duplicates is not None

    if not done_once(
        settings, ("copies", collection.key), "Looking for copies", find, is_found, "Look again"
    ):
        return
    if not (groups := collection.found_duplicates):
        st.info("No two of its files hold the same picture.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.markdown(
            f"**{len(groups):,} group(s)** of copies and near copies. crossbits never deletes an original"
            + (
                "; delete those that you do not want yourself, and then sync."
                if _can_sync(target, collection)
                else "."
            ),
            width="stretch",
        )
        numbers = choose_page(settings, range(len(groups)), _GROUPS_A_PAGE)
    st.caption("Identical files have the same bytes. Near copies only look the same, so check them first.")
    with st.container(key="duplicates", horizontal=True):
        for number in numbers:
            _show_group(settings, collection, number, groups[number])
    show_opened(settings, collection)


def _can_sync(target: Target, collection: InspectableCollection) -> bool:
    return target.can_change() and bool(collection.sources)


def _show_group(
    settings: Settings, collection: InspectableCollection, number: int, group: list[Copy]
) -> None:
    with st.container(border=True, horizontal=True, width="content", key=f"group-{number}"):
        for place, copy in enumerate(group[:_MOST_IN_A_GROUP]):
            name = storable(str(copy.path))
            picture = picture_html(collection.thumbnail(copy.item), name)
            wrapping = escape(name).replace("/", "/<wbr>")
            facts = f"<b>{copy.kind.capitalize()}</b><br>{copy.size.replace(', ', '<br>')}"
            card = f'<div class="card">{picture}<div>{facts}</div><div class="path">{wrapping}</div></div>'
            with st.container(width=150):
                clickable_card(settings, collection, copy.item, card, f"{number}-{place}")
        if len(group) > _MOST_IN_A_GROUP:
            with st.container(width=330, height=220, border=False):
                rest = [
                    f"{storable(str(copy.path))}\n    {copy.kind}: {copy.size}"
                    for copy in group[_MOST_IN_A_GROUP:]
                ]
                st.text("\n".join([f"And {len(rest):,} more:", *rest]))
