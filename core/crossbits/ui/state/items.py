"""How a URL names an item, so that a link cannot come to mean another one."""

import hashlib

import streamlit as st

from crossbits.collection.items import Holdings
from crossbits.ui.state.url import Settings


def fingerprint(holdings: Holdings, item: int) -> str:
    """Return a short digest of an item's picture and text."""
    return hashlib.sha256(repr(holdings.identity(item)).encode()).hexdigest()[:10]


def item_link(holdings: Holdings, item: int) -> str:
    """Return the setting that names an item: its number and its fingerprint."""
    return f"{item}-{fingerprint(holdings, item)}"


def linked_item(settings: Settings, name: str, holdings: Holdings) -> int | None:
    """Return the item that a setting names, wherever it is now. A bare number is taken at its word."""
    if (asked := settings.get(name)) is None:
        return None
    digits, _, mark = asked.partition("-")
    there = digits.isdecimal() and len(digits) < 12 and int(digits) < len(holdings.items)
    if there and mark in ("", fingerprint(holdings, int(digits))):
        return int(digits)
    changed = "The collection has changed since this link was made"
    if (item := numbers_by_fingerprint(holdings.key, holdings).get(mark)) is not None:
        settings.refuse(name, f"{changed}. Its item is now number {item}.", item_link(holdings, item))
    else:
        settings.refuse(
            name, f"{changed}, and its item is gone." if mark else f"There is no item {asked[:20]}."
        )
    return item


@st.cache_resource(max_entries=4, show_spinner=False)
def numbers_by_fingerprint(key: str, _holdings: Holdings) -> dict[str, int]:
    """Return each item's number, by its fingerprint."""
    return {fingerprint(_holdings, item): item for item in range(len(_holdings.items))}
