"""What surrounds every page: the routes, the menu, and any running work."""

from collections.abc import Mapping
from pathlib import Path

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from crossbits.ui.loading import load_everything, load_search
from crossbits.ui.shared.fits import end_spare_time
from crossbits.ui.shared.job_controls import follow_outcomes, show_jobs
from crossbits.ui.shared.query import ITEM_PARTS, MAIN_PARTS, QUERY_SETTINGS
from crossbits.ui.shared.settings import Settings
from crossbits.ui.shared.viewer import OPEN
from crossbits.ui.shared.visitors import KEPT_HOURS, current_visitor, note_visit
from crossbits.utils.paths import ASSETS
from crossbits.utils.threads import one_blas_thread

PAGES = {
    "search": ("Search", ":material/search:"),
    "playground": ("Playground", ":material/tune:"),
    "how_it_works": ("How it works", ":material/school:"),
    "compare": ("Compare", ":material/leaderboard:"),
    "collections": ("Collections", ":material/photo_library:"),
}
_ON_EVERY_PAGE = ("collection", "encoder")
_SHARE_A_QUERY = {"search", "how_it_works"}
_QUERY = "query"  # in `pages_left_at`: whichever of those two pages was left last


def route() -> None:
    """Run the page that the URL names."""
    st.session_state["routed"] = True
    st.set_page_config(page_title="crossbits", page_icon=str(ASSETS / "logo.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"))
    st.html(ASSETS / "style.css")
    # Streamlit serves the default page at / alone, and people will type /search.
    alias = st.Page("pages/search.py", title="Search")
    # Streamlit's own menu drops the settings from the URL, so `open_page` draws one that carries them.
    page = st.navigation([*map(_page, PAGES), alias], position="hidden")
    load = load_search if page.title == alias.title else load_everything
    load()
    # BLAS's threads spin while they wait for each other, which on a busy machine is many times slower.
    with one_blas_thread():
        page.run()


def open_page(name: str, heading: str) -> Settings:
    """Begin a page, and return its settings."""
    if "routed" not in st.session_state:
        # Until st.navigation has run once, Streamlit opens files in pages/ itself, bypassing app.py.
        route()
        st.stop()
    end_spare_time()
    menu = st.container(horizontal=True, gap=None, key="menu")
    st.subheader(heading, anchor=False)
    settings = Settings()
    follow_outcomes(settings)
    with menu:
        _show_menu(settings, name)
        note_visit()
    with settings.notices:
        show_jobs(settings, name)
    return settings


def page_link(settings: Settings, page: str, label: str, values: Mapping[str, str]) -> None:
    """Draw a link to a page with these settings, on the collection that is open now."""
    shared = {name: settings.values[name] for name in _ON_EVERY_PAGE if name in settings.values}
    st.page_link(_page(page), label=label, query_params=dict(sorted({**shared, **values}.items())))


def last_query(settings: Settings, page: str) -> dict[str, str]:
    """Return this tab's query, as far as the page shows it and it means something in the open collection."""
    left_at = st.session_state["pages_left_at"]
    latest = left_at.get(_QUERY, {})
    query = {name: latest[name] for name in MAIN_PARTS if name in latest}
    if latest.get("collection") != settings.get("collection"):
        query = {name: value for name, value in query.items() if value and name not in ITEM_PARTS}
    if page == "search" and query:
        extras = set(QUERY_SETTINGS) - set(MAIN_PARTS)
        query |= {name: value for name, value in left_at.get(page, {}).items() if name in extras}
    return query


def _page(name: str) -> StreamlitPage:
    title, icon = PAGES[name]
    path = "front" if name == "search" else name
    return st.Page(f"pages/{name}.py", title=title, icon=icon, url_path=path, default=name == "search")


@st.cache_resource(max_entries=2_000, ttl=KEPT_HOURS * 3600, show_spinner=False)
def _pages_left_at(visitor: Path, page: str, values: list[tuple[str, str]]) -> dict[str, dict[str, str]]:
    """Return a dict in which to keep each page's last settings, for a reload at this address."""
    return {}


def _show_menu(settings: Settings, current: str) -> None:
    """Link to each page as this tab left it, unless that was on another collection."""
    kept = _pages_left_at(current_visitor().folder, current, sorted(settings.values.items()))
    left_at = st.session_state.setdefault("pages_left_at", dict(kept))
    left_at[current] = settings.values
    if current in _SHARE_A_QUERY:
        left_at[_QUERY] = settings.values
    kept.update(left_at)
    for page, (title, _) in PAGES.items():
        values = left_at.get(page, {})
        if values.get("collection") != settings.get("collection"):
            values = {}
        query = last_query(settings, page) if page in _SHARE_A_QUERY else {}
        left_out = [*_ON_EVERY_PAGE, OPEN]
        if page in _SHARE_A_QUERY:
            left_out += MAIN_PARTS
            if any(values.get(name) != query.get(name) for name in MAIN_PARTS):
                left_out.append("page")
        values = {name: value for name, value in values.items() if name not in left_out}
        page_link(settings, page, title, values | query)
