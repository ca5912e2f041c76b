"""The search page's model choice, extra terms and results."""

import posixpath
from collections.abc import Sequence
from typing import Any

import streamlit as st

from crossbits.collection import (
    HIT_FIELDS,
    SIDES,
    TEXTS,
    Answer,
    Hit,
    InspectableCollection,
    Term,
    hit_records,
    to_csv,
)
from crossbits.hashing.registry import METHODS, method_class, method_name
from crossbits.ui.state.datasets import choose_vocabularies
from crossbits.ui.state.items import item_link
from crossbits.ui.state.runs import run, training_turn
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.cards import BIT_LEGEND, bit_strip, hit_card, show_table
from crossbits.ui.widgets.controls import (
    SETUP_SETTINGS,
    choose_labels,
    choose_setup,
    choose_step,
    search_title,
)
from crossbits.ui.widgets.messages import bring_into_view, plain
from crossbits.ui.widgets.paging import asked_page, page_buttons, refuse_page
from crossbits.ui.widgets.query import NO_QUERY, Asked, choose_picture
from crossbits.ui.widgets.viewer import clickable_card

PLAYGROUND = "playground"
MODEL_SETTINGS = ("method", "bits", "trained", *SETUP_SETTINGS)
_WEIGHTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)
_ALL_FOLDERS = "."
_MOST_FOLDERS = 500
_TEXT_WIDTH = 70


def choose_model(settings: Settings, stored: InspectableCollection) -> InspectableCollection:
    """Draw the choice of model, and return the collection under it, trained now unless it is stored."""
    own_method, own_bits = method_name(stored.model), stored.model.n_bits
    method = settings.select(
        "Model",
        "method",
        [*METHODS, *([PLAYGROUND] if settings.get("trained") else [])],
        own_method,
        format_func=lambda name: "From the playground" if name == PLAYGROUND else search_title(name),
        also=cleared("trained", *SETUP_SETTINGS),
    )
    if method == PLAYGROUND:
        st.caption("As you trained it, on part of the items.")
        inputs = choose_vocabularies(settings, stored)
        setup = choose_setup(settings, inputs, method_setting="trained")
        return choose_step(settings, run(inputs, setup)).whole
    st.caption(method_class(method).summary)
    bits = settings.slider(
        "Code length in bits", "bits", sorted({8, 16, 32, 64, 128, 256, own_bits}), own_bits
    )
    labels = choose_labels(settings, method, stored)
    if (method, bits) == (own_method, own_bits) and labels.items() <= stored.model.get_params().items():
        return stored
    with settings.notices:  # where its spinner is seen on a phone too
        return _trained(stored.key, method, bits, labels, stored)


def extra_terms(settings: Settings) -> tuple[list[Term], float]:
    """Draw the terms to add and subtract, and return them with the main picture's weight."""
    with st.expander("Add and subtract"):
        plus = settings.text("Plus these words", "plus", placeholder="sand")
        plus_weight = settings.slider("Weight of the added words", "plus_weight", _WEIGHTS, 1.0)
        picture_weight = settings.slider("Weight of the query's picture", "picture_weight", _WEIGHTS, 1.0)
        minus = settings.text("Minus these words", "minus", placeholder="people")
        minus_picture = choose_picture(settings, "Minus this picture", "minus_upload", "Minus this picture")
        minus_weight = settings.slider("Weight of what is subtracted", "minus_weight", _WEIGHTS, 0.5)
    terms = [
        Term(text=words, weight=weight)
        for words, weight in ((plus, plus_weight), (minus, -minus_weight))
        if words
    ]
    if minus_picture:
        terms.append(Term(image=minus_picture, weight=-minus_weight))
    return terms, picture_weight


def choose_folder(settings: Settings, collection: InspectableCollection) -> str | None:
    """Draw the choice of a subfolder, if the collection has any."""
    folders, asked = collection.folders, settings.get("folder")
    if not folders and asked is None:
        return None
    if len(folders) > _MOST_FOLDERS:  # then the list opens one level at a time
        way = f"{asked}/"
        folders = [
            name for name in folders if "/" not in name or way.startswith(f"{posixpath.dirname(name)}/")
        ]
    folder = settings.select(
        "Only in this folder",
        "folder",
        [_ALL_FOLDERS, *folders],
        _ALL_FOLDERS,
        format_func=lambda name: "all folders" if name == _ALL_FOLDERS else name,
    )
    return None if folder == _ALL_FOLDERS else folder


def choose_order(settings: Settings) -> tuple[bool, bool]:
    """Draw the choice of what orders the hits, and return whether they are re-ranked, and weighted."""
    # Turning either on turns the other off, since under re-ranking the second switch would change nothing.
    reranked = settings.toggle("Re-rank by real-valued features", "rerank", True, also=cleared("weighted"))
    weighted = settings.toggle(
        "Weigh the query's bits",
        "weighted",
        False,
        also=None if settings.get("weighted") == "on" else {"rerank": False},
        help="Ranks by the same stored codes, but a bit counts as much as the query is sure of it. Off, "
        "every bit counts alike, which is Hamming order. Re-ranking always starts from the weighted order.",
    )
    return reranked, weighted


def search_page(
    settings: Settings, collection: InspectableCollection, terms: Sequence[Term], k: int, **options: Any
) -> tuple[Answer, int]:
    """Return the page of hits that the URL names, and its number; past the last one, the first."""
    page = asked_page(settings)
    found = collection.explain(terms, k, offset=(page - 1) * k, **options)
    if page > 1 and not found.hits:
        return collection.explain(terms, k, **options), refuse_page(settings, 1)
    return found, page


def show_answer(
    settings: Settings,
    collection: InspectableCollection,
    asked: Asked,
    terms: Sequence[Term],
    found: Answer,
    page: int,
    reranked: bool,
    weighted: bool,
) -> None:
    """Draw the query's code, what answered it, and the hits."""
    model = collection.model
    kind = "Joint query" if len(terms) > 1 else "Query" if asked.like is None else "More like this"
    unranked = f"off ({'weighted' if weighted else 'Hamming'} order)"
    order = f"on (best {found.shortlist:,} by features)" if reranked else unranked
    counted = f"{len(found.hits)} {SIDES[found.side]}" + f", page {page:,}," * (page > 1)
    st.html(
        f'<div class="query"><b>{kind}</b><span class="code">{bit_strip(found.code, model.n_bits)}</span>'
        f'{BIT_LEGEND}<span class="summary"><b>{counted}</b> by '
        f"{model.title}, {model.n_bits} bits, on {collection.encoder.title}"
        f" · {found.n_searched:,} codes in {1000 * found.seconds:.1f} ms · re-ranking {order}</span></div>"
    )
    # "More like this" and the next page are clicked at the foot of the hits that they replace.
    bring_into_view(
        "chips-query", f"{asked.like} {page}" if settings.get("like") or settings.get("page") else None
    )
    with st.container(gap=None):
        if unknown := found.query.unknown_words:
            left_out = f"Not learned from this collection's texts, so left out: {', '.join(unknown)}."
            st.caption(plain(left_out + collection.new_words_advice))
        if model.needs_labels or (collection.is_labelled and getattr(model, "use_labels", False)):
            st.caption(
                f"{model.title} has learned from the labels, so it finds a query's class more surely than "
                "the item itself."
            )
        elif model.search_caveat:
            st.caption(model.search_caveat)
    if not found.hits:
        st.info(
            "Nothing lies within this radius and filter. Widen the radius, or clear the labels or the folder."
        )
        return
    wide = found.side == TEXTS
    with st.container(horizontal=True, key="hits"):
        for hit in found.hits:
            with st.container(width=330 if wide else 150, gap=None):
                clickable_card(settings, collection, hit.item, hit_card(collection, found, hit, wide=wide))
                link = item_link(collection, hit.item)
                settings.button("More like this", f"like-{link}", {**NO_QUERY, "like": link}, type="tertiary")
    with st.container(horizontal=True, vertical_alignment="center"):
        if page > 1 or found.has_more:
            page_buttons(settings, page, found.has_more)
        csv = to_csv(hit_records(found.hits), HIT_FIELDS)
        st.download_button(
            "Download CSV", csv, "hits.csv", "text/csv", icon=":material/download:", on_click="ignore"
        )
        st.caption(
            "Click a hit to open it. Each strip is a hit's code. Its strong bits differ from the query's; "
            "their number is the Hamming distance."
            + " In weighted order it need not rise, since unsure bits cost little."
            * (weighted and not reranked)
        )
    with st.expander("The hits as a table"):
        _show_as_table(found.hits)


def _show_as_table(hits: Sequence[Hit]) -> None:
    columns = {
        "rank": [str(hit.rank) for hit in hits],
        "id": [str(hit.id) for hit in hits],
        "score": [f"{hit.score:.4g}" for hit in hits],
        "distance": [str(hit.distance) for hit in hits],
        "text": [hit.text[:_TEXT_WIDTH] + "…" * (len(hit.text) > _TEXT_WIDTH) for hit in hits],
        "image": [hit.image or "" for hit in hits],
        "path": [str(hit.path or "") for hit in hits],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    show_table(list(filled), zip(*filled.values(), strict=True))


@st.cache_resource(max_entries=8, show_spinner="Training on the stored features", show_time=True)
def _trained(
    key: str, method: str, bits: int, parameters: dict[str, bool], _collection: InspectableCollection
) -> InspectableCollection:
    with training_turn():
        return _collection.with_model(method, bits, parameters)
