"""Items, hits and codes as HTML. Every piece of a user's text is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
import streamlit as st

from crossbits.collection import Answer, Collection, Corpus, Hit
from crossbits.ui.widgets.messages import storable
from crossbits.ui.widgets.palette import MINUS, PLUS
from crossbits.utils.strips import bit_strip, data_url

_MOST_SHOWN = 600  # characters of a text
_N_BARS = 48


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


def item_card(corpus: Corpus, number: int, facts: str = "", *, wide: bool = False) -> str:
    """Return an item of a collection."""
    item = corpus.items[number]
    return card(corpus.thumbnail(number), item.image, item.text, item.labels, facts, wide=wide)


def facts_line(left: str, right: str = "") -> str:
    """Return two short facts, the first in bold."""
    return f'<div class="facts"><b>{escape(left)}</b><span class="distance">{escape(right)}</span></div>'


def hit_card(
    collection: Collection, found: Answer, hit: Hit, *, wide: bool = False, is_shared: bool = False
) -> str:
    """Return a hit with its rank, its distance, and its bits against the query's."""
    strip = bit_strip(found.hit_codes[found.hits.index(hit)], collection.hashed.hasher.n_bits, found.code)
    facts = facts_line(f"#{hit.rank}", f"distance {hit.distance}") + f'<div class="strip">{strip}</div>'
    if is_shared:
        facts = f'<span class="both">both</span>{facts}'
    drawn = item_card(collection.corpus, hit.item, facts, wide=wide)
    return drawn if hit.stands_out else f'<div class="by-chance">{drawn}</div>'


def distance_histogram(found: Answer) -> str:
    """Return the query's distances to all the codes, with the line below which they stand out."""
    crowd, n_bits = found.crowd, len(found.projection)
    step = max(n_bits / _N_BARS, 1)
    edges = np.arange(found.line % step - step, n_bits + step, step)  # so that no bar straddles the line
    sampled = np.histogram(crowd.distances, edges)[0] * crowd.n_codes / max(len(crowd.distances), 1)
    # A sample misses the nearest few, which the scan found. On a linear scale they would not show.
    heights = np.log1p(np.maximum(sampled, np.histogram(found.nearest, edges)[0]))
    bars = [f'<i style="height:{height / (heights.max() or 1):.0%}"></i>' for height in heights]
    n_near = int(np.count_nonzero(edges[:-1] + step / 2 < found.line))
    kind = "weighted distance" if crowd.is_weighted else "distance"
    meaning = (
        f"The number of codes at each {kind} from the query, on a log scale. Unrelated ones crowd near half "
        f"the bits, and those below {max(found.line, 0):.1f} stand out."
    )
    return (
        f'<div class="histogram" role="img" title="{meaning}" aria-label="{meaning}"><div>'
        f"{''.join(bars[:n_near])}<hr>{''.join(bars[n_near:])}</div>"
        f"<small><span>0</span><span>{kind} to all codes</span><span>{n_bits}</span></small></div>"
    )


def feature_bytes(collection: Collection, view: int) -> int:
    """Return the size of one item's stored features, which have half precision."""
    return 2 * collection.hashed.hasher.n_features_[view]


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
