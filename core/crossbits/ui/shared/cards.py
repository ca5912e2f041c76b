"""Items, hits and tables as HTML, and the colours that all pages use."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import streamlit as st

from crossbits.collection import Collection, Hit, Hits
from crossbits.ui.shared.messages import valid_unicode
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


def swatch(colour: str) -> str:
    return f'<span class="swatch" style="background:{colour}"></span>'


BIT_LEGEND = f"<span>{swatch(MINUS)} −1 {swatch(PLUS)} +1</span>"


def picture_html(thumbnail: bytes, name: str) -> str:
    if not thumbnail:
        return '<div class="picture">no picture</div>'
    return f'<img class="picture" src="{data_url(thumbnail)}" alt="{escape(name)}" title="{escape(name)}">'


def card(thumbnail: bytes, name: str | None, text: str, labels: Sequence[str], facts: str = "") -> str:
    """Return one item; `facts` is HTML that goes above its text."""
    words = escape((text or name or "")[:_MOST_SHOWN])
    return (
        f'<div class="card">{picture_html(thumbnail, name or "")}<div>{facts}<div class="words" '
        f'title="{words}">{words}</div><div class="labels">{escape(", ".join(labels))}</div></div></div>'
    )


def item_card(collection: Collection, number: int, facts: str = "", *, wide: bool = False) -> str:
    """Return a collection's item as a card. A wide one has its text beside its picture."""
    item = collection[number]
    html = card(collection.thumbnail(number), item.image, item.text, item.labels, facts)
    return html.replace('class="card"', 'class="card wide"', 1) if wide else html


def facts_line(left: str, right: str = "") -> str:
    return f'<div class="facts"><b>{escape(left)}</b><span class="distance">{escape(right)}</span></div>'


def hit_card(collection: Collection, hits: Hits, hit: Hit, badge: str = "", *, wide: bool = False) -> str:
    """Return a hit with its rank, its distance, and its bits against the query's. `badge` is HTML."""
    facts = facts_line(f"#{hit.rank}", f"distance {hit.distance}")
    strip = bit_strip(hit.code, collection.n_bits, hits.trace.code)
    html = item_card(collection, hit.item, f'{badge}{facts}<div class="strip">{strip}</div>', wide=wide)
    return html if hit.stands_out else f'<div class="by-chance">{html}</div>'


def distance_histogram(hits: Hits) -> str:
    """Return the query's distances to all the codes, with the line below which they stand out."""
    sampled, n_bits = hits.trace.sampled, len(hits.trace.projection)
    line = sampled.threshold()
    step = max(n_bits / _N_BARS, 1)
    edges = np.arange(line % step - step, n_bits + step, step)  # so that no bar straddles the line
    estimated = np.histogram(sampled.distances, edges)[0] * sampled.n_codes / max(len(sampled.distances), 1)
    # A sample misses the nearest few, which the scan found. On a linear scale they would not show.
    heights = np.log1p(np.maximum(estimated, np.histogram(hits.trace.nearest, edges)[0]))
    bars = [f'<i style="height:{height / (heights.max() or 1):.0%}"></i>' for height in heights]
    n_near = int(np.count_nonzero(edges[:-1] + step / 2 < line))
    kind = "weighted distance" if sampled.is_weighted else "distance"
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
    st.html(f'<div class="cards" style="--card:{width}px">{"".join(cards)}</div>')


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Draw a small table of plain text."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(valid_unicode(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    st.html(f'<div class="table"><table>{line("th", header)}{body}</table></div>')
