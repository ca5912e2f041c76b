"""Search: a text finds pictures, a picture finds texts."""

import streamlit as st

from crossbits.collection import SIDES
from crossbits.ui.app import open_page
from crossbits.ui.panels.search import (
    MODEL_SETTINGS,
    choose_folder,
    choose_model,
    choose_order,
    extra_terms,
    search_page,
    show_answer,
)
from crossbits.ui.state.collections import choose_collection
from crossbits.ui.state.url import cleared
from crossbits.ui.widgets.messages import explained
from crossbits.ui.widgets.query import QUERY_PARTS, ask, can_read
from crossbits.ui.widgets.viewer import OPEN, show_opened

settings = open_page("search", "Search pictures with words, and words with pictures")
settings.keep_only_through("page", (OPEN, "combine"))

answering = None
with st.sidebar:
    collection = choose_collection(settings, cleared(*QUERY_PARTS, *MODEL_SETTINGS, "label", "folder", OPEN))
    with st.container(), explained(settings.notices, stop=False):
        answering = choose_model(settings, collection)
    k = settings.slider("Number of hits", "k", range(1, 101), 12)
    radius = settings.slider(
        "Hamming radius",
        "radius",
        [*range((answering or collection).model.n_bits), None],
        None,
        format_func=lambda r: "any" if r is None else str(r),
    )
    labels = settings.several("Only these labels", "label", collection.label_names)
    folder = choose_folder(settings, collection)
    find = settings.select(
        "Find", "find", [None, *SIDES], None, format_func=lambda side: side or "the other modality"
    )
    reranked, weighted = choose_order(settings)
    extras, picture_weight = extra_terms(settings)

asked = ask(settings, collection)
terms = [*asked.terms(picture_weight), *extras]
settings.show_chips(first=QUERY_PARTS)
with st.container(), explained(stop=False):
    if not terms:
        st.info("Type a few words, upload a picture, or click an example.")
    elif answering and can_read(settings, collection, terms):
        with st.spinner("Searching", show_time=True):
            found, page = search_page(
                settings,
                answering,
                terms,
                k,
                find=find,
                labels=labels,
                folder=folder,
                radius=radius,
                reranked=reranked,
                weighted=weighted,
            )
        show_answer(settings, answering, asked, terms, found, page, reranked, weighted)
with explained(stop=False):
    show_opened(settings, collection)

if collection.encoder.caveat:
    st.caption(collection.encoder.caveat)
if collection.path is None:
    st.caption(
        "The sample is 623 emoji in two styles (Noto, and Microsoft's Fluent), "
        "with texts from Unicode CLDR and "
        "WordNet. Its texts give their labels away, so it is a demonstration, not a benchmark."
    )
