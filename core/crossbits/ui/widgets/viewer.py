"""Cards that open when clicked, and the dialog that then shows one item large."""

from collections.abc import Callable, Iterable
from html import escape

import streamlit as st

from crossbits.collection import Corpus
from crossbits.ui.state.items import item_link, linked_item, same_picture
from crossbits.ui.state.originals import large_picture
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.messages import explained, storable
from crossbits.utils.strips import data_url

OPEN = "open"
_MOST_CAPTIONS = 200  # one placeholder picture may stand for thousands of texts


def clickable_card(settings: Settings, corpus: Corpus, number: int, card: str, place: object = "") -> None:
    """Draw an item's card under a button that opens it. `place` tells two cards of one item apart."""
    link = item_link(corpus, number)
    with st.container(gap=None, key=f"clickable-{link}-{place}"):
        st.html(card)
        label = f"Open item {corpus.items[number].id}"
        settings.button(label, f"open-{link}-{place}", {OPEN: link}, width="stretch")


def show_opened(settings: Settings, corpus: Corpus, more: Callable[[int], None] | None = None) -> None:
    """Draw the dialog, if the URL names an item to open. `more` draws beside it, given its number."""
    if (number := linked_item(settings, OPEN, corpus)) is None:
        return

    # The title is Markdown, so it is never a user's text.
    @st.dialog(
        f"Item {corpus.items[number].id}", width="large", on_dismiss=lambda: settings.set(cleared(OPEN))
    )
    def dialog() -> None:
        picture, facts = _large_item(corpus, number)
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


def _large_item(corpus: Corpus, number: int) -> tuple[str, str]:
    sharing = same_picture(corpus, number)
    numbers = list(dict.fromkeys([number, *sharing[:_MOST_CAPTIONS]]))
    items = [corpus.items[other] for other in numbers]
    paths = list(dict.fromkeys(path for item in items for path in corpus.paths(item)))
    picture = large_picture(corpus, number, paths)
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
