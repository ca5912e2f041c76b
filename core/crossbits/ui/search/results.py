"""The search page's hits, from one model or two side by side, and why an opened one is near."""

import math
from html import escape
from typing import Any, NamedTuple

import streamlit as st

from crossbits.collection import PICTURES, SIDES, TEXTS, Collection, Hit, Hits, Influence, Term
from crossbits.features.pictures import make_thumbnail
from crossbits.hashing.registry import method_name
from crossbits.ui.loading import load_everything
from crossbits.ui.shared import cards
from crossbits.ui.shared.collections import cached
from crossbits.ui.shared.messages import bring_into_view, download_button, excerpt, for_this_visitor, plain
from crossbits.ui.shared.query import cached_search
from crossbits.ui.shared.settings import Changes, Settings
from crossbits.ui.shared.viewer import clickable_card, current_page, item_link, page_buttons, refuse_page
from crossbits.utils.output import bit_strip, data_url

_TEXT_WIDTH = 70
_BOTH = '<span class="both">both</span>'
_NEARER, _FURTHER = "0, 158, 115", "213, 94, 0"  # the palette's green and vermilion

_influences = cached(max_entries=16, show_spinner="Leaving out each word and region")(Collection.influences)


class ModelHits(NamedTuple):
    collection: Collection  # under one model
    hits: Hits

    def identity(self, hit: Hit) -> int | None:
        """Return what two models' hits are compared by: a picture is one hit under any of its captions."""
        return self.collection[hit.item].picture if self.hits.trace.view == PICTURES else hit.item


def search_page(
    settings: Settings, collections: list[Collection], terms: list[Term], order: str, filters: dict[str, Any]
) -> list[ModelHits]:
    """Return each model's page of hits that the URL names; past the last page, the first."""
    offset = (current_page(settings) - 1) * filters["k"]
    options = {"rerank": order == "reranked", "weighted": order == "weighted", "offset": offset, **filters}
    results = [ModelHits(one, cached_search(one, terms, **options)) for one in collections]
    if offset and not any(result.hits for result in results):
        refuse_page(settings, 1)
        return search_page(settings, collections, terms, order, filters)
    return results


def show_results(settings: Settings, results: list[ModelHits], title: str, order: str, also: Changes) -> None:
    """Draw each model's code for the query, and its hits. `also` comes with "More like this"."""
    page = current_page(settings)
    if notes := results[0].hits.notes:
        st.markdown(f":material/info: {plain(for_this_visitor(' '.join(notes)))}")
    shared = _show_overlap(results, order) if len(results) > 1 else None
    heads = []
    for place, (column, result) in enumerate(zip(st.columns(len(results)), results, strict=True)):
        with column:
            heads.append(st.container(key=f"hits-head{place}"))
            if result.hits:
                _show_hits(settings, result, shared, "beside" if place else "", also)
            elif page > 1:
                st.info("This model's hits ended on an earlier page.")
            else:
                st.info("No item passes these filters. Widen the radius, or clear the labels or the folder.")
    load_everything()  # only now, since a model's title and caveats are its class's
    for head, (collection, hits) in zip(heads, results, strict=True):
        with head:
            _show_code_and_status(collection, hits, title, page, order)
    # "More like this" and the next page are clicked at the foot of the hits that they replace.
    like = settings.get("like")
    bring_into_view("chips-query", f"{hash(like)} {page}" if like or settings.get("page") else None)
    if any(result.hits for result in results):
        _show_foot(settings, results, order)


def _show_overlap(results: list[ModelHits], order: str) -> set[int | None]:
    """Say how many hits two models share, and return those."""
    left, right = (set(map(result.identity, result.hits)) for result in results)
    shared = left & right
    text = f"marks the <b>{len(shared)}</b> of {max(len(left), len(right))} hits that the two models share."
    if order == "reranked":
        text += " Re-ranking by the same features hides most of their difference."
    st.html(f'<div class="sharing">{_BOTH} {text}</div>')
    return shared


def _show_code_and_status(collection: Collection, hits: Hits, title: str, page: int, order: str) -> None:
    model, trace = collection.model, hits.trace
    count = f"{len(hits)} {SIDES[trace.view]}" + (f", page {page:,}," if page > 1 else "")
    code_size = cards.byte_size(trace.n_searched * len(trace.code))
    feature_size = cards.byte_size(trace.n_searched * cards.feature_bytes(collection, trace.view))
    ordering = f"{'weighted' if order == 'weighted' else 'Hamming'} order, no re-ranking"
    if ranks := trace.shortlist:
        which = f"codes {ranks.start + 1:,} to {ranks.stop:,}" if ranks.start else f"best {len(ranks):,}"
        ordering = f"{which} re-ranked in {1000 * trace.rerank_seconds:.1f} ms"
    st.html(
        f'<div class="query"><div><b>{title}</b>{cards.BIT_LEGEND}</div>'
        f'<span class="code">{bit_strip(trace.code, model.n_bits)}</span>{cards.distance_histogram(hits)}'
        f'<span class="summary"><b>{count} by {model.title}, {model.n_bits} bits</b>, on '
        f"{collection.encoder.title}<br><small>features extracted in {1000 * trace.query.seconds:.1f} ms · "
        f"{trace.n_searched:,} codes scanned in {1000 * trace.scan_seconds:.1f} ms: {code_size}, "
        f"where their features take {feature_size} · {ordering}</small></span></div>"
    )
    if model.needs_labels or (len(collection.label_names) > 1 and getattr(model, "use_labels", False)):
        effect = "it finds a query's class more surely than the item itself"
        st.caption(f"{model.title} has learned from the labels, so {effect}.")
    elif model.search_caveat:
        st.caption(model.search_caveat)


def _show_hits(settings: Settings, result: ModelHits, shared: set | None, key: str, also: Changes) -> None:
    """Draw one model's cards. `shared` is None unless another model is beside it."""
    collection, hits = result
    first_by_chance = next((hit for hit in hits if not hit.stands_out), None)
    if first_by_chance and first_by_chance.rank == 1:
        st.markdown("**No hit stands out.** These are the nearest codes, but chance brings some as near.")
    wide = hits.trace.view == TEXTS
    text_width, picture_width = (315, 148) if shared is None else (470, 110)
    with st.container(horizontal=True, gap="xsmall", key=f"hits{key}"):
        for hit in hits:
            badge = _BOTH if shared and result.identity(hit) in shared else ""
            card = cards.hit_card(collection, hits, hit, badge, wide=wide)
            if hit is first_by_chance:
                card = f'<div class="chance-line">{card}<span>no nearer than chance →</span></div>'
            with st.container(width=text_width if wide else picture_width, gap=None):
                clickable_card(settings, collection, hit.item, card, key)
                link = item_link(collection, hit.item)
                changes = {**also, "like": link}
                settings.button("More like this", f"like-{link}{key}", changes, type="tertiary")


def _show_foot(settings: Settings, results: list[ModelHits], order: str) -> None:
    has_more = any(result.hits.trace.has_more for result in results)
    with st.container(horizontal=True, vertical_alignment="center"):
        if has_more or current_page(settings) > 1:
            page_buttons(settings, has_more)
        for side, (collection, hits) in zip(("left", "right"), results, strict=False):
            label, file = "Download CSV", "hits.csv"
            if len(results) > 1:  # the side tells two settings of one method apart
                label += f", {side}: {collection.model.title}, {collection.n_bits} bits"
                file = f"hits-{side}-{method_name(collection.model)}-{collection.n_bits}.csv"
            if hits:
                download_button(label, hits.to_csv(), file, "text/csv")
        st.caption(
            "Click a hit to see why it is near. As many hits stand out as there are codes left of the "
            "histogram's line. Each strip is a hit's code. Its strong bits differ from the query's; their "
            f"number is the Hamming distance{'' if order == 'hamming' else ', which need not rise here'}."
        )
    with st.expander("The hits as a table"):
        for collection, hits in results:
            st.caption(f"{collection.model.title}, {collection.n_bits} bits")
            _show_as_table(hits)


def _show_as_table(hits: Hits) -> None:
    columns = {
        "rank": [str(hit.rank) for hit in hits],
        "id": [str(hit.id) for hit in hits],
        "score": [f"{hit.score:.4g}" for hit in hits],
        "distance": [str(hit.distance) for hit in hits],
        "stands out": ["yes" if hit.stands_out else "no" for hit in hits],
        "text": [excerpt(hit.text, _TEXT_WIDTH) for hit in hits],
        "image": [hit.image or "" for hit in hits],
        "path": [str(hit.path or "") for hit in hits],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    cards.show_table(list(filled), zip(*filled.values(), strict=True))


def show_why(results: list[ModelHits], terms: list[Term], number: int) -> None:
    """Draw how much each word or region of the query brings an item near, by each model."""
    stored = results[0].collection
    if not stored.encoder.reads_queries or not stored.encoder.is_fetched():
        return
    for collection, hits in results:
        if parts := _influences(collection, terms):
            model, code = collection.model, collection.code(hits.trace.view, number)
            gains = [part.bits_gained(parts, model, code) for part in parts]
            largest = max([model.n_bits / 16, *(abs(gain) for own in gains for gain in own)])
            html = "".join(_shaded_part(part, own, largest) for part, own in zip(parts, gains, strict=True))
            heading = f"Why it is near, by {model.title} with {model.n_bits} bits"
            st.html(f'<div class="why"><b>{heading}</b>{html}</div>')
    has_item = any(term.id is not None for term in terms)
    st.caption(
        "Each word or region of the query was left out in turn, and the rest encoded again. Its number is "
        "how many bits further from this hit the query then is, so green brought the two codes together. "
        "With nothing left, half the bits differ."
        + (" A stored item is read again from its text and its thumbnail." if has_item else "")
    )


def _shaded_part(part: Influence, gains: list[int], largest: float) -> str:
    """Return a text's words or a picture's regions, each with the bits that it gains and shaded by them."""

    def shade(gain: int) -> str:
        return f"background: rgba({_NEARER if gain > 0 else _FURTHER}, {0.55 * abs(gain) / largest:.2f})"

    if part.picture:
        side = math.isqrt(len(gains))
        cells = "".join(f'<span style="{shade(gain)}"><b>{gain:+}</b></span>' for gain in gains)
        grid = f'<div style="grid-template: repeat({side}, 1fr) / repeat({side}, 1fr)">{cells}</div>'
        image = f'<img src="{data_url(make_thumbnail(part.picture))}" alt="The query">'
        html = f'<div class="regions">{image}{grid}</div>'
    else:
        html = ""
        for word, gain in zip(part.words, gains, strict=True):
            html += f'<span class="word" style="{shade(gain)}">{escape(word)} <b>{gain:+}</b></span>'
        if part.n_untried:
            html += f"<small>and {part.n_untried:,} more words, not tried</small>"
    return f"<div><small>Minus</small>{html}</div>" if part.vector.weight < 0 else f"<div>{html}</div>"
