"""The search page's model choice, extra terms and results."""

from collections.abc import Sequence

import streamlit as st

from crossbits.collection import (
    HIT_FIELDS,
    SHORTLIST,
    SIDES,
    TEXTS,
    Answer,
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
from crossbits.ui.widgets.cards import BIT_LEGEND, bit_strip, hit_card
from crossbits.ui.widgets.controls import (
    SETUP_SETTINGS,
    choose_labels,
    choose_setup,
    choose_step,
    search_title,
)
from crossbits.ui.widgets.messages import bring_into_view, plain
from crossbits.ui.widgets.query import NO_QUERY, Asked, choose_picture

PLAYGROUND = "playground"
MODEL_SETTINGS = ("method", "bits", "trained", *SETUP_SETTINGS)
_WEIGHTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)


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


def show_answer(
    settings: Settings,
    collection: InspectableCollection,
    asked: Asked,
    terms: Sequence[Term],
    found: Answer,
    reranked: bool,
) -> None:
    """Draw the query's code, what answered it, and the hits."""
    model = collection.model
    kind = "Joint query" if len(terms) > 1 else "Query" if asked.like is None else "More like this"
    order = (
        f"on (nearest {max(SHORTLIST, len(found.hits))} by features)" if reranked else "off (Hamming order)"
    )
    st.html(
        f'<div class="query"><b>{kind}</b><span class="code">{bit_strip(found.code, model.n_bits)}</span>'
        f'{BIT_LEGEND}<span class="summary"><b>{len(found.hits)} {SIDES[found.side]}</b> by '
        f"{model.title}, {model.n_bits} bits, on {collection.encoder.title}"
        f" · {found.n_searched:,} codes in {1000 * found.seconds:.1f} ms · re-ranking {order}</span></div>"
    )
    bring_into_view("chips-query", asked.like if settings.get("like") else None)
    with st.container(gap=None):
        if unknown := found.query.unknown_words:
            st.caption(plain(f"Not in this collection's texts, so left out: {', '.join(unknown)}"))
        if model.needs_labels or (collection.is_labelled and getattr(model, "use_labels", False)):
            st.caption(
                f"{model.title} has learned from the labels, so it finds a query's class more surely than "
                "the item itself."
            )
        elif model.search_caveat:
            st.caption(model.search_caveat)
    if not found.hits:
        st.info("Nothing lies within this radius and filter. Widen the radius, or clear the labels.")
        return
    wide = found.side == TEXTS
    with st.container(horizontal=True, key="hits"):
        for hit in found.hits:
            with st.container(width=330 if wide else 150, gap=None):
                st.html(hit_card(collection, found, hit, wide=wide))
                link = item_link(collection, hit.item)
                settings.button("More like this", f"like-{link}", {**NO_QUERY, "like": link}, type="tertiary")
    with st.container(horizontal=True, vertical_alignment="center"):
        csv = to_csv(hit_records(found.hits), HIT_FIELDS)
        st.download_button(
            "Download CSV", csv, "hits.csv", "text/csv", icon=":material/download:", on_click="ignore"
        )
        st.caption(
            "Each strip is a hit's code. Its strong bits differ from the query's; "
            "their number is the Hamming distance."
        )


@st.cache_resource(max_entries=8, show_spinner="Training on the stored features", show_time=True)
def _trained(
    key: str, method: str, bits: int, parameters: dict[str, bool], _collection: InspectableCollection
) -> InspectableCollection:
    with training_turn():
        return _collection.with_model(method, bits, parameters)
