"""Which collections this visitor can open, and which they can change."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st

from crossbits.collection import library, store
from crossbits.collection.contents import Contents
from crossbits.collection.library import SAMPLE
from crossbits.collection.sample import sample_contents
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.messages import explained, plain

ENCODER_TITLES = {"classic": "SIFT and LDA", "siglip": "SigLIP", "vectors": "your own vectors"}
MOST_VISITOR_COLLECTIONS = 3
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Opened:
    """A collection as a page sees it."""

    name: str
    path: Path | None  # None for the sample
    contents: Contents


def is_host() -> bool:
    """Return whether the visitor sits at the machine that runs the app."""
    headers = st.context.headers
    # A proxy brings outside visitors to a server on loopback.
    proxied = any(name in headers for name in ("X-Forwarded-For", "Forwarded", "X-Real-Ip"))
    asked_for = urlsplit(f"//{headers.get('Host', 'localhost')}").hostname
    return st.get_option("server.address") in _LOOPBACK and asked_for in _LOOPBACK and not proxied


def visitor_folder() -> Path:
    """Return a folder of this visitor's own, which is deleted with their session."""
    if "visitor_folder" not in st.session_state:
        st.session_state["visitor_folder"] = tempfile.TemporaryDirectory(prefix="crossbits-visitor-")
    return Path(st.session_state["visitor_folder"].name)


def can_change(path: Path | None) -> bool:
    """Return whether this visitor may change the collection at `path`."""
    return path is not None and path.is_dir() and (is_host() or path.is_relative_to(visitor_folder()))


def new_folder(name: str) -> Path:
    """Return where this visitor's new collection goes."""
    folder = library.folder_of(name)
    if name in shelf():
        raise ValueError(f"There is a collection named {name} already; choose another name.")
    if is_host():
        return folder
    if len(library.names(visitor_folder())) >= MOST_VISITOR_COLLECTIONS:
        raise ValueError(f"A visitor can keep {MOST_VISITOR_COLLECTIONS} collections; delete one first.")
    return visitor_folder() / name


def shelf() -> dict[str, Path | None]:
    """Return the collections on offer by name, the one to open first at the front."""
    found: dict[str, Path | None] = {SAMPLE: None}
    for home in (library.home(), *([] if is_host() else [visitor_folder()])):
        found |= {name: home / name for name in library.names(home)}
    # `streamlit run app.py -- PATH` names a collection to start with.
    given = Path(sys.argv[1]).resolve() if len(sys.argv) == 2 else None
    if given is None or not store.is_collection(given):
        return found
    there = found.get(given.name, given)
    return {given.name if there and there.resolve() == given else f"{given.name} (given)": given} | found


def pick_collection(settings: Settings, resets: tuple[str, ...] = ()) -> tuple[str, Path | None]:
    """Draw the list of collections, and return the chosen one's name and path."""
    offered = shelf()
    if (asked := settings.get("collection")) and asked not in offered:
        settings.notices.info(plain(f"There is no collection named {asked} here."))
    name = settings.select("Collection", "collection", list(offered), next(iter(offered)), resets=resets)
    return name, offered[name]


def choose_collection(settings: Settings, *, resets: tuple[str, ...] = (), features: bool = True) -> Opened:
    """Draw the choice of collection, and for the sample of its features, and return it open."""
    (name, path), encoder = pick_collection(settings, resets), "classic"
    if path is None and features:
        encoder = settings.select(
            "Features", "encoder", ("classic", "siglip"), encoder, format_func=ENCODER_TITLES.get
        )
    with explained(settings.notices):
        return Opened(name, path, open_contents(path, encoder))


def open_contents(path: Path | None, encoder: str = "classic") -> Contents:
    """Return the collection as it is stored now."""
    return sample_contents(encoder) if path is None else _load(path, store.stamp(path))


@st.cache_resource(max_entries=4, show_spinner="Opening the collection")
def _load(path: Path, stamp: str) -> Contents:
    return store.load(path)
