"""Which collections this visitor can open, and which they can change."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from crossbits.collection import (
    SAMPLE_ENCODERS,
    Collection,
    close_all,
    is_collection,
    named,
    stamp,
)
from crossbits.features.registry import ENCODERS
from crossbits.hashing.registry import method_name
from crossbits.ui.shared.messages import explained
from crossbits.ui.shared.settings import Changes, Settings
from crossbits.ui.shared.visitors import Visitor, current_visitor

MOST_VISITOR_COLLECTIONS = 3


@dataclass(frozen=True)
class Target:
    """A collection as it was when the page was drawn."""

    name: str
    path: Path | None  # None for the sample
    stamp: str

    def can_change(self) -> bool:
        """Return whether this visitor may change it."""
        visitor = current_visitor()
        if self.path is None or not self.path.is_dir():
            return False
        return visitor.is_host or self.path.is_relative_to(visitor.folder)

    def check_unchanged(self) -> Path:
        """Refuse a collection that has gone or changed since, and otherwise return its folder."""
        if self.path is None or not is_collection(self.path):
            raise ValueError(f"{self.name} has been deleted since the page was drawn, so nothing was done.")
        if stamp(self.path) != self.stamp:
            raise ValueError(
                f"{self.name} has changed since the page was drawn, so nothing was done. "
                "The page now shows it as it is; check it, and try again."
            )
        return self.path


def offered_collections(visitor: Visitor) -> dict[str, Path | None]:
    """Return the collections on offer by name, the one to open first at the front."""
    found: dict[str, Path | None] = {named.SAMPLE: None}
    for home in (named.home(), visitor.collections):
        found |= {name: home / name for name in named.names(home)}
    # `streamlit run app.py -- PATH` names a collection to start with.
    given = Path(sys.argv[1]).resolve() if len(sys.argv) == 2 else None
    if given is None or not is_collection(given):
        return found
    there = found.get(given.name, given)
    return {given.name if there and there.resolve() == given else f"{given.name} (given)": given} | found


def new_folder(visitor: Visitor, name: str) -> Path:
    """Return where a visitor's new collection goes."""
    folders = [named.folder_of(name, home) for home in (named.home(), visitor.collections)]
    if {folder.name for folder in folders} & offered_collections(visitor).keys():
        raise ValueError(f"There is a collection named {name} already; choose another name.")
    if not visitor.is_host and len(named.names(visitor.collections)) >= MOST_VISITOR_COLLECTIONS:
        raise ValueError(f"A visitor can keep {MOST_VISITOR_COLLECTIONS} collections; delete one first.")
    return folders[-1]


def choose_target(settings: Settings, also: Changes, only_for_it: Iterable[str] = ()) -> Target:
    """Draw the list of collections, and return the chosen one without opening it.

    If the link's collection is not here, the settings `only_for_it` are not applied to another.
    """
    offered = offered_collections(current_visitor())
    first = next(iter(offered))
    if (asked := settings.get("collection")) is not None and asked not in offered:
        settings.refuse("collection", f"There is no collection named {asked[:80]} here, so this is {first}.")
        for name in only_for_it:
            settings.values.pop(name, None)
    name = settings.select("Collection", "collection", list(offered), first, also=also)
    with explained(settings.notices):
        return Target(name, path := offered[name], stamp(path) if path else "")


def choose_collection(settings: Settings, also: Changes) -> Collection:
    """Draw the choice of collection, and for the sample of its features, and return it open."""
    target = choose_target(settings, also, ("picture", "like", "open", "folder", "page"))
    encoder = SAMPLE_ENCODERS[0]
    if target.path is None:
        encoder = settings.select("Features", "encoder", SAMPLE_ENCODERS, encoder, format_func=encoder_title)
    with explained(settings.notices):
        return open_target(target, encoder)


def encoder_title(name: str) -> str:
    """Return how an encoder is written."""
    return ENCODERS[name].title


def open_target(target: Target, encoder: str = SAMPLE_ENCODERS[0]) -> Collection:
    """Return a collection, open. `encoder` chooses between the sample's features.

    Every page gets its collection here, so this is where a visitor is kept from the host's paths and files.
    """
    return _open(target, encoder, current_visitor().is_host)


def close_target(target: Target) -> None:
    """Let go of a collection's files, since Windows cannot delete open ones."""
    assert target.path is not None
    for is_host in (False, True):
        _open.clear(target, SAMPLE_ENCODERS[0], is_host)
    close_all(target.path)  # sessions and cached models hold it too


@st.cache_resource(max_entries=8, show_spinner="Opening the collection")
def _open(target: Target, encoder: str, is_host: bool) -> Collection:
    if not is_host:  # made once, since caches know it by its key
        return _open(target, encoder, True).without_paths()
    if target.path is not None:
        return Collection.open(target.path)
    sample, shipped = Collection.sample(encoder), Collection.sample()
    # Under one method and code length, so that a change of features changes nothing else.
    return (
        sample.with_method(method_name(shipped.model), shipped.n_bits, {}) if encoder == "siglip" else sample
    )
