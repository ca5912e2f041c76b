"""Groups of copies and near copies. Nothing here changes a collection or a file."""

from html import escape

import streamlit as st

from crossbits.collection import Collection, Copy, Corpus, DuplicateSearch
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


def duplicates(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw a page of groups, once they have been found, with only the files that are still there."""
    corpus, found = collection.corpus, _found(collection.corpus.key)

    def find(progress: Progress) -> Outcome:
        with in_turn(progress):
            search = DuplicateSearch(collection.hashed, progress)
            search.listing(progress)  # which reads the files here, where it can be cancelled
        found[:] = [search]
        return Outcome("")

    def is_done() -> bool:
        return bool(found) and not found[0].is_outdated()

    if not done_once(settings, ("copies", corpus.key), "Looking for copies", find, is_done, "Look again"):
        return
    listing = found[0].listing()
    if listing.caveat:
        st.info(listing.caveat)
    if not (groups := listing.groups):
        st.info("No copies were found." if listing.caveat else "No two of its files hold the same picture.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        can_sync = target.can_change() and corpus.history.sources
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
            _show_group(settings, corpus, number, groups[number])
    show_opened(settings, corpus)


@st.cache_resource(max_entries=16, show_spinner=False)
def _found(key: str) -> list[DuplicateSearch]:
    """Return the place of a collection's search, which is empty until that has ended."""
    return []


def _show_group(settings: Settings, corpus: Corpus, number: int, group: list[Copy]) -> None:
    with st.container(border=True, horizontal=True, width="content", key=f"group-{number}"):
        for place, copy in enumerate(group[:_MOST_IN_A_GROUP]):
            name = storable(str(copy.path))
            picture = picture_html(corpus.thumbnail(copy.item), name)
            wrapping = escape(name).replace("/", "/<wbr>")
            facts = f"<b>{copy.kind.capitalize()}</b><br>{copy.size.replace(', ', '<br>')}"
            card = f'<div class="card">{picture}<div>{facts}</div><div class="path">{wrapping}</div></div>'
            with st.container(width=150):
                clickable_card(settings, corpus, copy.item, card, f"{number}-{place}")
        if len(group) > _MOST_IN_A_GROUP:
            with st.container(width=330, height=220, border=False):
                rest = [
                    f"{storable(str(copy.path))}\n    {copy.kind}: {copy.size}"
                    for copy in group[_MOST_IN_A_GROUP:]
                ]
                st.text("\n".join([f"And {len(rest):,} more:", *rest]))
