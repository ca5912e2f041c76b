"""The search page's hits, from one model or two side by side, and why an opened one is near."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import streamlit as st
from PIL import Image

from crossbits.collection import (
    PICTURES,
    SIDES,
    TEXTS,
    Collection,
    Hit,
    Hits,
    Influence,
    Term,
)
from crossbits.features.pictures import make_thumbnail
from crossbits.hashing.registry import method_name
from crossbits.ui.loading import load_everything
from crossbits.ui.shared.cards import (
    BIT_LEGEND,
    asked_page,
    byte_size,
    distance_histogram,
    feature_bytes,
    hit_card,
    page_buttons,
    refuse_page,
    show_table,
)
from crossbits.ui.shared.messages import bring_into_view, download_button, for_this_visitor, plain
from crossbits.ui.shared.query import find
from crossbits.ui.shared.settings import Changes, Settings
from crossbits.ui.shared.viewer import clickable_card, item_link
from crossbits.utils.output import bit_strip, data_url

_TEXT_WIDTH = 70
_NEARER, _FURTHER = "0, 158, 115", "213, 94, 0"  # the palette's green and vermilion


class Result(NamedTuple):
    """The collection under one model, and its answer."""

    collection: Collection
    found: Hits

    def shown_thing(self, hit: Hit) -> int | None:
        """Return what a hit stands for: a picture is the same hit under any of its captions."""
        return self.collection[hit.item].picture if self.found.trace.side == PICTURES else hit.item


def search_page(
    settings: Settings,
    collections: Sequence[Collection],
    terms: Sequence[Term],
    order: str,
    k: int,
    **filters: Any,
) -> tuple[list[Result], int]:
    """Return each model's page of hits that the URL names, and its number; past the last one, the first."""
    options = {"rerank": order == "reranked", "weighted": order == "weighted", **filters}

    def results(offset: int) -> list[Result]:
        return [Result(one, find(one, terms, k=k, offset=offset, **options)) for one in collections]

    page = asked_page(settings)
    found = results((page - 1) * k)
    if page > 1 and not any(result.found for result in found):
        return results(0), refuse_page(settings, 1)
    return found, page


def show_results(
    settings: Settings, results: Sequence[Result], kind: str, page: int, order: str, with_new_item: Changes
) -> None:
    """Draw each model's code for the query, and its hits. `kind` is what to call the query."""
    if notes := results[0].found.notes:
        st.markdown(f":material/info: {plain(for_this_visitor(' '.join(notes)))}")
    shown = [set(map(result.shown_thing, result.found)) for result in results]
    shared = set.intersection(*shown) if len(results) > 1 else set()
    if len(results) > 1:
        st.html(
            f'<div class="sharing"><span class="both">both</span> marks the <b>{len(shared)}</b> of '
            f"{max(map(len, shown))} hits that the two models share."
            + " Re-ranking by the same features hides most of their difference." * (order == "reranked")
            + "</div>"
        )
    columns = st.columns(len(results))
    heads = [column.container(key=f"hits-head{place}") for place, column in enumerate(columns)]
    for place, (column, result) in enumerate(zip(columns, results, strict=True)):
        with column:
            if result.found:
                key = "beside" if place else ""
                _show_hits(settings, result, shared, key, with_new_item, is_alone=len(results) == 1)
            elif page > 1:
                st.info("This model's hits ended on an earlier page.")
            else:
                st.info(
                    "Nothing lies within this radius and filter. Widen the radius, or clear the labels or "
                    "the folder."
                )
    load_everything()  # only now, since a model's title and caveats are its class's
    for head, result in zip(heads, results, strict=True):
        with head:
            _show_code_and_status(result, kind, page, order)
    # "More like this" and the next page are clicked at the foot of the hits that they replace.
    like = settings.get("like")
    bring_into_view("chips-query", f"{hash(like)} {page}" if like or settings.get("page") else None)
    if any(shown):
        _show_foot(settings, results, page, order)


def _show_code_and_status(result: Result, kind: str, page: int, order: str) -> None:
    collection, found = result
    model, n_searched = collection.model, found.trace.n_searched
    counted = f"{len(found)} {SIDES[found.trace.side]}" + f", page {page:,}," * (page > 1)
    steps = [
        f"features extracted in {_ms(found.trace.query.seconds)}",
        f"{n_searched:,} codes scanned in {_ms(found.trace.scan_seconds)}: "
        f"{byte_size(n_searched * len(found.trace.code))}, where their features take "
        f"{byte_size(n_searched * feature_bytes(collection, found.trace.side))}",
    ]
    if ranks := found.trace.shortlist:
        which = f"codes {ranks.start + 1:,} to {ranks.stop:,}" if ranks.start else f"best {len(ranks):,}"
        steps.append(f"{which} re-ranked in {_ms(found.trace.rerank_seconds)}")
    else:
        steps.append(f"{'weighted' if order == 'weighted' else 'Hamming'} order, no re-ranking")
    st.html(
        f'<div class="query"><div><b>{kind}</b>{BIT_LEGEND}</div>'
        f'<span class="code">{bit_strip(found.trace.code, model.n_bits)}</span>{distance_histogram(found)}'
        f'<span class="summary"><b>{counted} by {model.title}, {model.n_bits} bits</b>, on '
        f"{collection.encoder.title}<br><small>{' · '.join(steps)}</small></span></div>"
    )
    if model.needs_labels or (len(collection.label_names) > 1 and getattr(model, "use_labels", False)):
        st.caption(
            f"{model.title} has learned from the labels, so it finds a query's class more surely than "
            "the item itself."
        )
    elif model.search_caveat:
        st.caption(model.search_caveat)


def _show_hits(
    settings: Settings,
    result: Result,
    shared: set[int | None],
    place: str,
    with_new_item: Changes,
    *,
    is_alone: bool,
) -> None:
    collection, found = result
    first_beyond = next((hit for hit in found if not hit.stands_out), None)
    if first_beyond and first_beyond.rank == 1:
        st.markdown("**No hit stands out.** These are the nearest codes, but chance brings some as near.")
    wide = found.trace.side == TEXTS
    width = (315 if wide else 148) if is_alone else (470 if wide else 110)
    with st.container(horizontal=True, gap="xsmall", key=f"hits{place}"):
        for hit in found:
            card = hit_card(collection, found, hit, wide=wide, is_shared=result.shown_thing(hit) in shared)
            if hit is first_beyond:
                card = f'<div class="chance-line">{card}<span>no nearer than chance →</span></div>'
            with st.container(width=width, gap=None):
                clickable_card(settings, collection, hit.item, card, place)
                link = item_link(collection, hit.item)
                changes = {**with_new_item, "like": link}
                settings.button("More like this", f"like-{link}{place}", changes, type="tertiary")


def _show_foot(settings: Settings, results: Sequence[Result], page: int, order: str) -> None:
    has_more = any(result.found.trace.has_more for result in results)
    with st.container(horizontal=True, vertical_alignment="center"):
        if page > 1 or has_more:
            page_buttons(settings, page, has_more)
        for side, (collection, found) in zip(("left", "right"), results, strict=False):
            label, file, model = "Download CSV", "hits.csv", collection.model
            if len(results) > 1:  # the side tells two settings of one method apart
                label += f", {side}: {model.title}, {model.n_bits} bits"
                file = f"hits-{side}-{method_name(model)}-{model.n_bits}.csv"
            if found:
                download_button(label, found.to_csv(), file, "text/csv")
        st.caption(
            "Click a hit to see why it is near. As many hits stand out as codes lie left of the histogram's "
            "line. Each strip is a hit's code. Its strong bits differ from the "
            "query's; their number is the Hamming distance."
            + " In this order it need not rise."
            * (order != "hamming")
        )
    with st.expander("The hits as a table"):
        for collection, found in results:
            st.caption(f"{collection.model.title}, {collection.model.n_bits} bits")
            _show_as_table(found)


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.1f} ms"


def _show_as_table(hits: Sequence[Hit]) -> None:
    columns = {
        "rank": [str(hit.rank) for hit in hits],
        "id": [str(hit.id) for hit in hits],
        "score": [f"{hit.score:.4g}" for hit in hits],
        "distance": [str(hit.distance) for hit in hits],
        "stands out": ["yes" if hit.stands_out else "no" for hit in hits],
        "text": [hit.text[:_TEXT_WIDTH] + "…" * (len(hit.text) > _TEXT_WIDTH) for hit in hits],
        "image": [hit.image or "" for hit in hits],
        "path": [str(hit.path or "") for hit in hits],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    show_table(list(filled), zip(*filled.values(), strict=True))


def show_why(collection: Collection, terms: Sequence[Term], side: int, item: int) -> None:
    """Draw one model's reasons."""
    query, model = _influences(collection.key, repr(terms), collection, terms), collection.model
    if not query:
        return
    gains = [one.bits_gained(query, model, collection.code(side, item)) for one in query]
    largest = max([model.n_bits / 16, *(abs(gain) for own in gains for gain in own)])
    parts = (
        _regions(one.picture, own, largest) if one.picture else _words(one, own, largest)
        for one, own in zip(query, gains, strict=True)
    )
    signed = (
        f"<div>{'<small>Minus</small>' * (one.whole.weight < 0)}{part}</div>"
        for one, part in zip(query, parts, strict=True)
    )
    st.html(
        f'<div class="why"><b>Why it is near, by {model.title} with {model.n_bits} bits</b>'
        f"{''.join(signed)}</div>"
    )


def explain_numbers(terms: Sequence[Term]) -> None:
    """Draw what the numbers mean."""
    st.caption(
        "Each word or region of the query was left out in turn, and the rest encoded again. Its number is "
        "how many bits further from this hit the query then lies, so green brought the two codes together. "
        "With nothing left, half the bits differ."
        + " A stored item is read again from its text and its thumbnail."
        * any(term.id is not None for term in terms)
    )


def _words(text: Influence, gains: list[int], largest: float) -> str:
    words = "".join(
        f'<span class="word" style="{_shade(gain, largest)}">{escape(word)} <b>{gain:+}</b></span>'
        for word, gain in zip(text.words, gains, strict=True)
    )
    return words + f"<small>and {text.n_untried:,} more words, not tried</small>" * bool(text.n_untried)


def _regions(picture: Image.Image, gains: list[int], largest: float) -> str:
    side = math.isqrt(len(gains))
    cells = "".join(f'<span style="{_shade(gain, largest)}"><b>{gain:+}</b></span>' for gain in gains)
    return (
        f'<div class="regions"><img src="{data_url(make_thumbnail(picture))}" alt="The query">'
        f'<div style="grid-template: repeat({side}, 1fr) / repeat({side}, 1fr)">{cells}</div></div>'
    )


def _shade(gain: int, largest: float) -> str:
    return f"background: rgba({_NEARER if gain > 0 else _FURTHER}, {0.55 * abs(gain) / largest:.2f})"


@st.cache_resource(max_entries=16, show_spinner="Leaving out each word and region in turn", show_time=True)
def _influences(key: str, spelled: str, _collection: Collection, _terms: Sequence[Term]) -> list[Influence]:
    return _collection.influences(_terms)
