"""Search: a text finds pictures, a picture finds texts."""

from functools import partial

import streamlit as st

from crossbits.collection import PICTURES, NoKnownWord
from crossbits.ui.app import open_page
from crossbits.ui.search import controls
from crossbits.ui.search.results import search_page, show_results, show_why
from crossbits.ui.shared.cards import feature_bytes
from crossbits.ui.shared.collections import choose_collection
from crossbits.ui.shared.messages import explained, warn
from crossbits.ui.shared.query import QUERY_PARTS, left_behind, query_input, readable, with_extra_terms
from crossbits.ui.shared.settings import cleared
from crossbits.ui.shared.viewer import OPEN, show_opened
from crossbits.utils.arrays import code_bytes

settings = open_page("search", "crossbits · Search pictures and words by learned hashing")
settings.keep_only_through("page", (OPEN, "combine"))

with st.sidebar:
    also = {**left_behind(settings), **cleared(*controls.MODEL_SETTINGS, "label", "folder", OPEN)}
    collection = choose_collection(settings, also)
    # The list of models has to import them all, so it is drawn after the hits unless they depend on it.
    is_stored_model = settings.values.keys().isdisjoint(controls.MODEL_SETTINGS)
    with (model_controls := st.container()):
        models = [] if is_stored_model else controls.choose_models(settings, collection)
    lengths = [model.n_bits for model in models] or [collection.n_bits]
    with st.expander("Filters and number of hits"):
        filters = controls.choose_filters(settings, collection, max(lengths))

ratio = feature_bytes(collection, PICTURES) // code_bytes(lengths[0])
saving = f", {ratio:,} times smaller than a picture's features" if ratio > 1 else ""
intro = f"Every picture and text here is a code of **{lengths[0]} bits**{saving}"
st.container(key="intro").markdown(f"{intro}, so a search only counts the bits that differ.")
query = query_input(settings, collection)
with st.sidebar.expander("Add and subtract"):
    terms = with_extra_terms(settings, query)
with (above_hits := st.container(horizontal=True, vertical_alignment="center", key="above-hits")):
    settings.show_chips(first=QUERY_PARTS)
    order = controls.choose_order(settings, collection)

results = []
with st.container(gap="xsmall"), explained(stop=False):
    if not terms:
        st.info("Type a few words, upload a picture, or click an example.")
    elif (is_stored_model or models) and (terms := readable(settings, collection, terms)):
        collections = [model.collection() for model in models] or [collection]
        try:
            results = search_page(settings, collections, terms, order, filters)
        except NoKnownWord as error:
            warn(error)
            controls.offer_siglip(settings, collection, "SigLIP knows words that no text here has.")
        else:
            best = [hit for _, hits in results for hit in hits if hit.rank == 1]
            has_picture = any(term.image is not None and term.weight > 0 for term in terms)
            if has_picture and best and not any(hit.stands_out for hit in best):
                reason = "Nothing here looks like it to SIFT, which matches shapes. SigLIP knows subjects."
                controls.offer_siglip(settings, collection, reason, photos=True)
            title = "Query" if query.like is None else "More like this"
            show_results(settings, results, "Joint query" if terms[1:] else title, order, query.with_new_item)

if is_stored_model:
    with model_controls:
        models = controls.choose_models(settings, collection)
with above_hits:
    controls.side_by_side_button(settings, models)
with explained(stop=False):
    show_opened(settings, collection, partial(show_why, results, terms) if results else None)

if collection.path is None:
    st.caption(
        f"The sample is {len(collection) // 2:,} emoji in two styles (Noto, and Microsoft's Fluent), "
        "with texts from Unicode CLDR and WordNet. Its texts give their labels away, so it is a "
        "demonstration, not a benchmark."
    )
