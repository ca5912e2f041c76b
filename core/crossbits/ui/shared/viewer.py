"""Browse items: the links that name them, the pages of a long list, and the dialog that shows one large."""

import hashlib
import io
import re
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path

import numpy as np
import streamlit as st

from crossbits.collection import Collection
from crossbits.features.pictures import decode_picture, picture_bytes
from crossbits.ui.shared.messages import explained, first_few, valid_unicode
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.utils.output import data_url

OPEN = "open"
_LINEAGE_SHOWN = 6
_LONGEST_SIDE = 1600
_MOST_CAPTIONS = 200  # one placeholder picture may stand for thousands of texts


def same_picture(collection: Collection, number: int) -> list[int]:
    """Return the items that share an item's picture, one for each of its captions."""
    pictures = collection.picture_of
    return np.flatnonzero(pictures == pictures[number]).tolist() if pictures[number] >= 0 else [number]


def item_link(collection: Collection, number: int) -> str:
    """Return the setting that names an item: its id, and the lineage in which that id means it."""
    return f"{collection[number].id}@{collection.history.lineage[:_LINEAGE_SHOWN]}"


def resolve_link(link: str, collection: Collection) -> int:
    """Return the number that a link's item has now, or say why it is not there."""
    if not (match := re.fullmatch("(0|[1-9][0-9]{0,17})@(.+)", link)):
        raise ValueError(f"There is no item {link[:30]}.")
    if match[2] != collection.history.lineage[:_LINEAGE_SHOWN]:
        raise ValueError("This link's item belongs to another collection, or an earlier build of this one.")
    if (number := collection.number_of(int(match[1]))) is None:
        raise ValueError("The collection has changed since this link was made, and its item is gone.")
    return number


def linked_item(settings: Settings, name: str, collection: Collection) -> int | None:
    """Return the number of the item that a setting names, if it is there."""
    try:
        return resolve_link(settings.values[name], collection) if name in settings.values else None
    except ValueError as error:
        settings.refuse(name, str(error))
        return None


def current_page(settings: Settings) -> int:
    """Return the page that the URL names, counted from 1."""
    if not re.fullmatch("[1-9][0-9]{0,8}", settings.values.get("page", "1")):
        refuse_page(settings, 1)
    return int(settings.values.get("page", 1))


def refuse_page(settings: Settings, instead: int) -> None:
    message = f"There is no page {settings.values['page'][:20]}, so this is page {instead:,}."
    settings.refuse("page", message, instead)


def page_buttons(settings: Settings, has_more: bool) -> None:
    page = current_page(settings)
    # Typing new words and then clicking must not turn the page of a list that the visitor has not seen.
    which_list = hash(frozenset((name, value) for name, value in settings.values.items() if name != "page"))
    for label, side, to, off in (("Previous", "left", -1, page == 1), ("Next", "right", 1, not has_more)):
        key, icon = f"page-{side}-{which_list}", f":material/chevron_{side}:"
        settings.button(label, key, {"page": page + to}, icon=icon, icon_position=side, disabled=off)


def choose_page(settings: Settings, n_entries: int, length: int) -> range:
    """Draw the choice of a page, if there are several, and return the indices of its entries."""
    n_pages = max(1, -(-n_entries // length))
    if current_page(settings) > n_pages:
        refuse_page(settings, n_pages)
    page = current_page(settings)
    with st.container(horizontal=True, vertical_alignment="bottom", width="content"):
        if n_pages > 1:
            binding = settings.bind("page", page, lambda typed: {"page": typed}, n_pages)
            st.number_input(f"Page (of {n_pages:,})", 1, n_pages, page, width=110, **binding)
            page_buttons(settings, page < n_pages)
    return range(n_entries)[(page - 1) * length : page * length]


def clickable_card(settings: Settings, collection: Collection, number: int, card: str, key: str = "") -> None:
    """Draw an item's card under a button that opens it. `key` tells two cards of one item apart."""
    link = item_link(collection, number)
    with st.container(gap=None, key=f"clickable-{link}-{key}"):
        st.html(card)
        label = f"Open item {collection[number].id}"
        settings.button(label, f"open-{link}-{key}", {OPEN: link}, width="stretch")


def show_opened(settings: Settings, collection: Collection, more: Callable | None = None) -> None:
    """Draw the dialog, if the URL names an item to open. `more` draws beside it, given its number."""
    if (number := linked_item(settings, OPEN, collection)) is None:
        return

    # The title is Markdown, so it is never a user's text.
    @st.dialog(f"Item {collection[number].id}", width="large", on_dismiss=lambda: settings.set(cleared(OPEN)))
    def dialog() -> None:
        picture, facts = _picture_and_facts(collection, number)
        left, right = st.columns([3, 2], gap="medium") if picture else (None, st.container())
        if left:
            alt = escape(collection[number].image or "")
            left.html(f'<div class="large"><img src="{data_url(picture)}" alt="{alt}"></div>')
        above_facts = right.container(gap="xsmall")
        right.html(f'<div class="large">{facts}</div>')
        if more:
            with above_facts, explained(stop=False):
                more(number)

    dialog()


def _picture_and_facts(collection: Collection, number: int) -> tuple[bytes, str]:
    numbers = list(dict.fromkeys([number, *same_picture(collection, number)]))
    items = [collection[other] for other in numbers[:_MOST_CAPTIONS]]
    paths = list(dict.fromkeys(path for item in items for path in collection.paths(item)))
    picture, remark = _large_picture(collection, number, paths)
    captions = first_few(numbers, _MOST_CAPTIONS, lambda other: collection[other].text)
    return picture, (
        _html_list("Text" if items[0].picture is None else "Caption", captions)
        + _html_list("Label", (label for item in items for label in item.labels))
        + _html_list("Credit", (item.credit for item in items))
        + (_html_list("File", paths) or _html_list("Name", (item.image for item in items)))
        + f'<p class="remark">{escape(remark)}</p>'
    )


def _large_picture(collection: Collection, number: int, paths: list[Path]) -> tuple[bytes, str]:
    """Return an unchanged file of the item as WebP, or else an edited one or its thumbnail, and a remark."""
    if (digest := collection.picture_digest(collection[number])) is None:
        return b"", ""
    thumbnail = collection.thumbnail(number)
    edited = b""
    cause = ""
    for path in paths:
        try:
            data = picture_bytes(path)
            # A picture that is known only by its vector has no thumbnail, and no digest of a file.
            if not thumbnail or hashlib.sha256(data).hexdigest() == digest:
                return _as_webp(data), ""
            edited = edited or _as_webp(data)
        except ValueError as error:
            cause = str(error)
        except OSError as error:
            cause = f"The picture file cannot be read: {error.strerror}."
    if edited:
        return edited, "The file has changed since its features were extracted. Sync extracts them again."
    return thumbnail, f"This is the thumbnail. {cause}".strip() if thumbnail else ""


def _as_webp(data: bytes) -> bytes:
    buffer = io.BytesIO()  # a browser reads neither HEIC nor TIFF, and an original may be huge
    decode_picture(data, _LONGEST_SIDE).save(buffer, "WEBP", quality=85, method=0)
    return buffer.getvalue()


def _html_list(title: str, values: Iterable[object]) -> str:
    entries = [f"<li>{escape(valid_unicode(value))}</li>" for value in dict.fromkeys(values) if value]
    heading = f"{title}s" if len(entries) > 1 else title
    return f'<b>{heading}</b><ul class="{title.lower()}s">{"".join(entries)}</ul>' if entries else ""
