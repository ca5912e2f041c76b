"""Pages of a long list. No control here has an option for each page, so none grows with the list."""

import re
from collections.abc import Sequence
from typing import TypeVar

import streamlit as st

from crossbits.ui.state.url import Settings

T = TypeVar("T")


def asked_page(settings: Settings) -> int:
    """Return the page that the URL names, counted from 1."""
    asked = settings.values.get("page", "1")
    return int(asked) if re.fullmatch("[1-9][0-9]{0,8}", asked) else refuse_page(settings, 1)


def refuse_page(settings: Settings, instead: int) -> int:
    """Say that the URL's page is not there, and return the one that is shown."""
    message = f"There is no page {settings.values['page'][:20]}, so this is page {instead:,}."
    settings.refuse("page", message, instead)
    return instead


def page_buttons(settings: Settings, page: int, has_more: bool) -> None:
    """Draw the ways to the page before and the page after."""
    # Typing new words and then clicking must not turn the page of a list that the visitor has not seen.
    paged = hash(frozenset((name, value) for name, value in settings.values.items() if name != "page"))
    for label, side, target, is_there in (
        ("Previous", "left", page - 1, page > 1),
        ("Next", "right", page + 1, has_more),
    ):
        settings.button(
            label,
            f"page-{side}-{paged}",
            {"page": target},
            icon=f":material/chevron_{side}:",
            icon_position=side,
            disabled=not is_there,
        )


def choose_page(settings: Settings, entries: Sequence[T], length: int) -> Sequence[T]:
    """Draw the choice of a page, if there are several, and return its entries."""
    n_pages, page = max(1, -(-len(entries) // length)), asked_page(settings)
    if page > n_pages:
        page = refuse_page(settings, n_pages)
    with st.container(horizontal=True, vertical_alignment="bottom", width="content"):
        if n_pages > 1:
            binding = settings.bind("page", page, lambda typed: {"page": typed}, n_pages)
            st.number_input(f"Page (of {n_pages:,})", 1, n_pages, page, width=110, **binding)
            page_buttons(settings, page, page < n_pages)
    return entries[(page - 1) * length : page * length]
