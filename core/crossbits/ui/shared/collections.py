"""List, choose and open the collections that this visitor may see."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st

from crossbits.collection import SAMPLE_ENCODERS, Collection, Term, close_all, is_collection, named, stamp
from crossbits.features.registry import ENCODERS
from crossbits.hashing.registry import method_name
from crossbits.ui.shared.messages import explained
from crossbits.ui.shared.settings import Changes, Settings
from crossbits.ui.shared.visitors import Visitor, current_visitor

MOST_VISITOR_COLLECTIONS = 3

# Streamlit's cache, for functions of a collection and a query. All visitors share the results.
_HASHES = {Collection: lambda collection: collection.key, Term: repr}
cached = partial(st.cache_resource, hash_funcs=_HASHES, show_spinner=False, show_time=True)


@dataclass(frozen=True)
class Target:
    """A collection as it was when the page was drawn."""

    name: str
    path: Path | None  # None for the sample
    stamp: str

    def check_unchanged(self) -> Path:
        """Return its folder, unless it has since been deleted or changed."""
        if self.path is None or not is_collection(self.path):
            raise ValueError(f"{self.name} has been deleted since the page was drawn, so nothing was done.")
        if stamp(self.path) != self.stamp:
            cause = f"{self.name} has changed since the page was drawn, so nothing was done."
            raise ValueError(f"{cause} The page now shows it as it is; check it, and try again.")
        return self.path


def can_change(path: Path | None) -> bool:
    """Return whether this visitor may change the collection there. The sample and zips are read-only."""
    visitor = current_visitor()
    return path is not None and path.is_dir() and (visitor.is_host or path.is_relative_to(visitor.folder))


def offered_collections(visitor: Visitor) -> dict[str, Path | None]:
    """Return the collections on offer by name, the one to open first at the front."""
    offered: dict[str, Path | None] = {named.SAMPLE: None}
    for home in (named.home(), visitor.collections):
        offered |= {name: home / name for name in named.names(home)}
    # `streamlit run app.py -- PATH` names a collection to start with.
    given = Path(sys.argv[1]).resolve() if len(sys.argv) == 2 else None
    if given is None or not is_collection(given):
        return offered
    namesake = offered.get(given.name, given)
    name = given.name if namesake and namesake.resolve() == given else f"{given.name} (given)"
    return {name: given} | offered


def new_folder(visitor: Visitor, name: str) -> Path:
    """Return where a visitor's new collection goes."""
    folders = [named.folder_of(name, home) for home in (named.home(), visitor.collections)]
    if {folder.name for folder in folders} & offered_collections(visitor).keys():
        raise ValueError(f"There is a collection named {name} already; choose another name.")
    if not visitor.is_host and len(named.names(visitor.collections)) >= MOST_VISITOR_COLLECTIONS:
        raise ValueError(f"A visitor can keep {MOST_VISITOR_COLLECTIONS} collections; delete one first.")
    return folders[-1]


def choose_target(settings: Settings, also: Changes, only_for_it: Iterable[str]) -> Target:
    """Draw the list of collections. If the link's is not here, the settings `only_for_it` are ignored."""
    offered = offered_collections(current_visitor())
    first = next(iter(offered))
    wanted = settings.values.get("collection", first)
    if wanted not in offered:
        settings.refuse("collection", f"There is no collection named {wanted[:80]} here, so this is {first}.")
        settings.forget(*only_for_it)
    name = settings.select("Collection", "collection", list(offered), first, also=also)
    path = offered[name]
    with explained(settings.notices):
        return Target(name, path, stamp(path) if path else "")


def choose_collection(settings: Settings, also: Changes) -> Collection:
    """Draw the choice of collection, and for the sample of its features, and return it open."""
    target = choose_target(settings, also, ("picture", "like", "open", "folder", "page"))
    encoder = SAMPLE_ENCODERS[0]
    if target.path is None:
        encoder = settings.select("Features", "encoder", SAMPLE_ENCODERS, encoder, format_func=encoder_title)
    with explained(settings.notices):
        return open_target(target, encoder)


def encoder_title(name: str) -> str:
    return ENCODERS[name].title


def open_target(target: Target, sample_encoder: str = SAMPLE_ENCODERS[0]) -> Collection:
    """Every page opens its collection here, so this is where a guest is kept from the host's files."""
    return _open(target, sample_encoder, current_visitor().is_host)


def close_target(target: Target) -> None:
    """Close a collection's files, since Windows cannot delete open ones."""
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
    if encoder != "siglip":
        return Collection.sample(encoder)
    # Under one method and code length, so that a change of features changes nothing else.
    shipped = Collection.sample().model
    return Collection.sample(encoder).with_method(method_name(shipped), shipped.n_bits, {})
