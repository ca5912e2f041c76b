"""Search: a text finds pictures, a picture finds texts."""

import streamlit as st

from crossbits.collection.search import SIDES, answer
from crossbits.ui.app import open_page
from crossbits.ui.panels.search import MODEL_SETTINGS, choose_model, extra_terms, show_answer
from crossbits.ui.state.collections import choose_collection
from crossbits.ui.state.url import cleared
from crossbits.ui.widgets.messages import explained
from crossbits.ui.widgets.query import QUERY_PARTS, ask, can_read

settings = open_page("search", "Search pictures with words, and words with pictures")

contents = None
with st.sidebar:
    opened = choose_collection(settings, cleared(*QUERY_PARTS, *MODEL_SETTINGS, "label"))
    holdings = opened.contents.holdings
    with st.container(), explained(settings.notices, stop=False):
        contents = choose_model(settings, opened.contents)
    k = settings.slider("Number of hits", "k", range(1, 101), 12)
    radius = settings.slider(
        "Hamming radius",
        "radius",
        [*range((contents or opened.contents).model.n_bits), None],
        None,
        format_func=lambda r: "any" if r is None else str(r),
    )
    labels = settings.several("Only these labels", "label", list(holdings.label_members))
    find = settings.select(
        "Find", "find", [None, *SIDES], None, format_func=lambda side: side or "the other modality"
    )
    reranked = settings.toggle("Re-rank by real-valued features", "rerank", True)
    extras, picture_weight = extra_terms(settings)

asked = ask(settings, opened)
terms = [*asked.terms(picture_weight), *extras]
settings.show_chips(first=QUERY_PARTS)
with st.container(), explained(stop=False):
    if not terms:
        st.info("Type a few words, upload a picture, or click an example.")
    elif contents and can_read(settings, holdings, terms):
        with st.spinner("Searching", show_time=True):
            found = answer(contents, terms, k, find=find, labels=labels, radius=radius, reranked=reranked)
        show_answer(settings, contents, asked, terms, found, reranked)

if holdings.encoder.name == "classic":
    st.caption(
        "SIFT features match shapes and colours, not subjects: "
        "with this encoder a photo will not find an emoji "
        "of its subject. The SigLIP features do."
    )
if opened.target.path is None:
    st.caption(
        "The sample is 623 emoji in two styles (Noto, and Microsoft's Fluent), "
        "with texts from Unicode CLDR and "
        "WordNet. Its texts give their labels away, so it is a demonstration, not a benchmark."
    )
