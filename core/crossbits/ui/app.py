"""What surrounds every page."""

import streamlit as st

from crossbits.paths import ASSETS
from crossbits.ui.state.url import Settings

PAGES = {
    "search": ("Search", "search"),
    "playground": ("Playground", "tune"),
    "how_it_works": ("How it works", "school"),
    "compare": ("Compare", "leaderboard"),
    "collections": ("Collections", "photo_library"),
}


def route() -> None:
    """Draw the logo and the menu, and run the page that the URL names."""
    st.session_state["routed"] = True
    st.set_page_config(page_title="crossbits", page_icon=str(ASSETS / "logo.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"))
    st.html(ASSETS / "style.css")
    pages = [
        st.Page(
            f"pages/{name}.py",
            title=title,
            icon=f":material/{icon}:",
            url_path="front" if name == "search" else name,
            default=name == "search",
        )
        for name, (title, icon) in PAGES.items()
    ]
    # Streamlit serves the default page at / alone, and people will type /search.
    pages.append(st.Page("pages/search.py", title="Search", visibility="hidden"))
    st.navigation(pages, position="top").run()


def open_page(name: str, heading: str, *, with_query: bool = False) -> Settings:
    """Begin a page, and return its settings."""
    if "routed" not in st.session_state:
        # Until st.navigation has run once, Streamlit opens files in pages/ itself, bypassing app.py.
        route()
        st.stop()
    st.subheader(heading, anchor=False)
    return Settings(name, with_query=with_query)
