"""Items as cards, the colours that they use, and pages of a long list of them."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import TypeVar

import numpy as np
import streamlit as st

from crossbits.collection import Collection, Hit, Hits
from crossbits.ui.shared.messages import storable
from crossbits.ui.shared.settings import Settings
from crossbits.utils.output import MINUS, PLUS, bit_strip, data_url

GREY = "#8C8C8C"
GREEN, PINK, VERMILION, SKY = "#009E73", "#CC79A7", "#D55E00", "#56B4E9"
VIEWS = (GREEN, PINK, SKY, VERMILION, "#7B61B8", "#A6761D")
SERIES = (*VIEWS, MINUS, PLUS, GREY, "#B8B000", "#44AA99")
# Shapes and dashes repeat what the colours say.
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "star", "cross")
DASHES = ("solid", "dash", "dot", "dashdot")
SIGNED = [[0, MINUS], [0.5, "#F2F2F2"], [1, PLUS]]
_MOST_SHOWN = 600  # characters of a text
_N_BARS = 48
T = TypeVar("T")


def swatch(colour: str) -> str:
    """Return a small square of one colour."""
    return f'<span class="swatch" style="background:{colour}"></span>'


BIT_LEGEND = f"<span>{swatch(MINUS)} −1 {swatch(PLUS)} +1</span>"


def picture_html(thumbnail: bytes, name: str) -> str:
    """Return a card's picture, or what stands in for one."""
    if not thumbnail:
        return '<div class="picture">no picture</div>'
    return f'<img class="picture" src="{data_url(thumbnail)}" alt="{escape(name)}" title="{escape(name)}">'


def card(
    thumbnail: bytes,
    name: str | None,
    text: str,
    labels: Sequence[str],
    facts: str = "",
    *,
    wide: bool = False,
) -> str:
    """Return one item; `facts` is HTML that goes above its text."""
    shown = escape((text or name or "")[:_MOST_SHOWN])
    picture = picture_html(thumbnail, name or "")
    return (
        f'<div class="card{" wide" * wide}">{picture}<div>{facts}<div class="words" '
        f'title="{shown}">{shown}</div>'
        f'<div class="labels">{escape(", ".join(labels))}</div></div></div>'
    )


def item_card(collection: Collection, number: int, facts: str = "", *, wide: bool = False) -> str:
    """Return an item of a collection."""
    item = collection[number]
    return card(collection.thumbnail(number), item.image, item.text, item.labels, facts, wide=wide)


def facts_line(left: str, right: str = "") -> str:
    """Return two short facts, the first in bold."""
    return f'<div class="facts"><b>{escape(left)}</b><span class="distance">{escape(right)}</span></div>'


def hit_card(
    collection: Collection, found: Hits, hit: Hit, *, wide: bool = False, is_shared: bool = False
) -> str:
    """Return a hit with its rank, its distance, and its bits against the query's."""
    strip = bit_strip(hit.code, collection.n_bits, found.trace.code)
    facts = facts_line(f"#{hit.rank}", f"distance {hit.distance}") + f'<div class="strip">{strip}</div>'
    if is_shared:
        facts = f'<span class="both">both</span>{facts}'
    drawn = item_card(collection, hit.item, facts, wide=wide)
    return drawn if hit.stands_out else f'<div class="by-chance">{drawn}</div>'


def distance_histogram(found: Hits) -> str:
    """Return the query's distances to all the codes, with the line below which they stand out."""
    crowd, n_bits = found.trace.crowd, len(found.trace.projection)
    line, step = crowd.line(), max(n_bits / _N_BARS, 1)
    edges = np.arange(line % step - step, n_bits + step, step)  # so that no bar straddles the line
    sampled = np.histogram(crowd.distances, edges)[0] * crowd.n_codes / max(len(crowd.distances), 1)
    # A sample misses the nearest few, which the scan found. On a linear scale they would not show.
    heights = np.log1p(np.maximum(sampled, np.histogram(found.trace.nearest, edges)[0]))
    bars = [f'<i style="height:{height / (heights.max() or 1):.0%}"></i>' for height in heights]
    n_near = int(np.count_nonzero(edges[:-1] + step / 2 < line))
    kind = "weighted distance" if crowd.is_weighted else "distance"
    meaning = (
        f"The number of codes at each {kind} from the query, on a log scale. Unrelated ones crowd near half "
        f"the bits, and those below {max(line, 0):.1f} stand out."
    )
    return (
        f'<div class="histogram" role="img" title="{meaning}" aria-label="{meaning}"><div>'
        f"{''.join(bars[:n_near])}<hr>{''.join(bars[n_near:])}</div>"
        f"<small><span>0</span><span>{kind} to all codes</span><span>{n_bits}</span></small></div>"
    )


def feature_bytes(collection: Collection, view: int) -> int:
    """Return the size of one item's stored features, which have half precision."""
    return 2 * collection.n_features[view]


def byte_size(n_bytes: int) -> str:
    """Return a size to three digits."""
    power = min((len(str(n_bytes)) - 1) // 3, 3)
    return f"{float(f'{n_bytes / 1000**power:.3g}'):g} {('bytes', 'kB', 'MB', 'GB')[power]}"


def show_cards(cards: Iterable[str], width: int = 110) -> None:
    """Draw cards in a grid that fills the row."""
    st.html(f'<div class="cards" style="--card:{width}px">{"".join(cards)}</div>')


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Draw a small table of plain text."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(storable(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    st.html(f'<div class="table"><table>{line("th", header)}{body}</table></div>')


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
