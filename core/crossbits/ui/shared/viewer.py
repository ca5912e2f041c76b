"""Links to items, and the dialog that shows a clicked one large."""

import hashlib
import io
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np
import streamlit as st

from crossbits.collection import Collection
from crossbits.features.pictures import decode_picture, picture_bytes
from crossbits.ui.shared.messages import explained, storable
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.utils.output import data_url

_LINK = re.compile(r"([0-9]{1,18})@(.+)")
_LINEAGE_SHOWN = 6
_LONGEST_SIDE = 1600
OPEN = "open"
_MOST_CAPTIONS = 200  # one placeholder picture may stand for thousands of texts


def same_picture(collection: Collection, number: int) -> list[int]:
    """Return the items that share an item's picture, one for each of its captions."""
    pictures = collection.picture_of
    return np.flatnonzero(pictures == pictures[number]).tolist() if pictures[number] >= 0 else [number]


def item_link(collection: Collection, number: int) -> str:
    """Return the setting that names an item: its id, and the lineage in which that id means it."""
    return f"{collection[number].id}@{collection.history.lineage[:_LINEAGE_SHOWN]}"


def number_linked(link: str, collection: Collection) -> int:
    """Return where a link's item is now, or say why it is not there."""
    if not (match := _LINK.fullmatch(link)):
        raise ValueError(f"There is no item {link[:30]}.")
    if match[2] != collection.history.lineage[:_LINEAGE_SHOWN]:
        raise ValueError(
            "This link's item belongs to another collection, or to an earlier build of this one."
        )
    if (number := collection.number_of(int(match[1]))) is None:
        raise ValueError("The collection has changed since this link was made, and its item is gone.")
    return number


def linked_item(settings: Settings, name: str, collection: Collection) -> int | None:
    """Return the item that a setting names, if it is there."""
    if (link := settings.get(name)) is None:
        return None
    try:
        return number_linked(link, collection)
    except ValueError as error:
        settings.refuse(name, str(error))
        return None


def linked_items(settings: Settings, name: str, collection: Collection) -> dict[str, int]:
    """Return, by their links, those of a setting's several items that are there."""
    found = {}
    for link in settings.listed(name):
        with suppress(ValueError):
            if item_link(collection, number := number_linked(link, collection)) == link:
                found[link] = number
    return found


@dataclass(frozen=True)
class LargePicture:
    """WebP bytes, or none, and what the visitor should know of them."""

    data: bytes
    remark: str = ""


def large_picture(collection: Collection, number: int, paths: list[Path]) -> LargePicture:
    """Return the first of an item's files that can be read, an unchanged one if any, or its thumbnail."""
    if (digest := collection.picture_digest(collection[number])) is None:
        return LargePicture(b"")
    thumbnail = collection.thumbnail(number)
    edited, cause = None, ""
    for path in paths:
        try:
            data = picture_bytes(path)
            # A picture that is known only by its vector has no thumbnail, and no digest of a file.
            if not thumbnail or hashlib.sha256(data).hexdigest() == digest:
                return LargePicture(_shown(data))
            edited = edited or _shown(data)
        except ValueError as error:
            cause = str(error)
        except OSError as error:
            cause = f"The picture file cannot be read: {error.strerror}."
    if edited:
        return LargePicture(edited, "The file has changed since it was described. Sync describes it again.")
    return LargePicture(thumbnail, f"This is the thumbnail. {cause}".strip() if thumbnail else "")


def _shown(data: bytes) -> bytes:
    # Encoded again, since a browser reads neither HEIC nor TIFF, and an original may be huge.
    buffer = io.BytesIO()
    decode_picture(data, _LONGEST_SIDE).save(buffer, "WEBP", quality=85, method=0)
    return buffer.getvalue()


def clickable_card(
    settings: Settings, collection: Collection, number: int, card: str, place: object = ""
) -> None:
    """Draw an item's card under a button that opens it. `place` tells two cards of one item apart."""
    link = item_link(collection, number)
    with st.container(gap=None, key=f"clickable-{link}-{place}"):
        st.html(card)
        label = f"Open item {collection[number].id}"
        settings.button(label, f"open-{link}-{place}", {OPEN: link}, width="stretch")


def show_opened(
    settings: Settings, collection: Collection, more: Callable[[int], None] | None = None
) -> None:
    """Draw the dialog, if the URL names an item to open. `more` draws beside it, given its number."""
    if (number := linked_item(settings, OPEN, collection)) is None:
        return

    # The title is Markdown, so it is never a user's text.
    @st.dialog(f"Item {collection[number].id}", width="large", on_dismiss=lambda: settings.set(cleared(OPEN)))
    def dialog() -> None:
        picture, facts = _large_item(collection, number)
        left, right = st.columns([3, 2], gap="medium") if picture else (None, st.container())
        if left:
            left.html(f'<div class="large">{picture}</div>')
        with right:
            reasons = st.container(gap="xsmall")
            st.html(f'<div class="large">{facts}</div>')
        if more:
            with reasons, explained(stop=False):
                more(number)

    dialog()


def _large_item(collection: Collection, number: int) -> tuple[str, str]:
    sharing = same_picture(collection, number)
    numbers = list(dict.fromkeys([number, *sharing[:_MOST_CAPTIONS]]))
    items = [collection[other] for other in numbers]
    paths = list(dict.fromkeys(path for item in items for path in collection.paths(item)))
    picture = large_picture(collection, number, paths)
    captions = [item.text for item in items]
    if n_more := len(sharing) - len(numbers):
        captions.append(f"… and {n_more:,} more")
    facts = (
        _listed("Caption" if items[0].picture is not None else "Text", captions)
        + _listed("Label", (label for item in items for label in item.labels))
        + _listed("Credit", (item.credit for item in items))
        + (_listed("File", map(str, paths)) or _listed("Name", (item.image for item in items)))
        + f'<p class="remark">{escape(picture.remark)}</p>'
    )
    image = f'<img src="{data_url(picture.data)}" alt="{escape(items[0].image or "")}">'
    return image if picture.data else "", facts


def _listed(title: str, texts: Iterable[str | None]) -> str:
    distinct = [storable(text) for text in dict.fromkeys(texts) if text]
    entries = "".join(f"<li>{escape(text)}</li>" for text in distinct)
    heading = title + "s" * (len(distinct) > 1)
    return f'<b>{heading}</b><ul class="{title.lower()}s">{entries}</ul>' if distinct else ""
