"""Search: a text finds pictures, a picture finds texts."""

import streamlit as st

from crossbits.collection import PICTURES, NoKnownWord
from crossbits.ui.app import open_page
from crossbits.ui.search.controls import (
    MODEL_SETTINGS,
    choose_filters,
    choose_models,
    choose_order,
    offer_siglip,
    side_by_side_button,
)
from crossbits.ui.search.results import Result, explain_numbers, search_page, show_results, show_why
from crossbits.ui.shared.cards import feature_bytes
from crossbits.ui.shared.collections import choose_collection
from crossbits.ui.shared.messages import explained, warn
from crossbits.ui.shared.query import QUERY_PARTS, ask, left_behind, readable, with_extra_terms
from crossbits.ui.shared.settings import cleared
from crossbits.ui.shared.viewer import OPEN, show_opened

settings = open_page("search", "crossbits · Search pictures and words by learned hashing")
settings.keep_only_through("page", (OPEN, "combine"))

with st.sidebar:
    also = {**left_behind(settings), **cleared(*MODEL_SETTINGS, "label", "folder", OPEN)}
    collection = choose_collection(settings, also)
    # The list of models has to import them all, so it is drawn after the hits unless they depend on it.
    is_stored_model = settings.values.keys().isdisjoint(MODEL_SETTINGS)
    with (model_controls := st.container()):
        models = [] if is_stored_model else choose_models(settings, collection)
    lengths = [model.n_bits for model in models] or [collection.n_bits]
    with st.expander("Filters and number of hits"):
        filters = choose_filters(settings, collection, max(lengths))

saving = feature_bytes(collection, PICTURES) // -(-lengths[0] // 8)
st.container(key="intro").markdown(
    f"Every picture and text here is a code of **{lengths[0]} bits**"
    + f", {saving:,} times smaller than a picture's features" * (saving > 1)
    + ", so a search only counts the bits that differ."
)
asked = ask(settings, collection)
with st.sidebar.expander("Add and subtract"):
    terms = with_extra_terms(settings, asked)
with (above_hits := st.container(horizontal=True, vertical_alignment="center", key="above-hits")):
    settings.show_chips(first=QUERY_PARTS)
    order = choose_order(settings, collection)

results: list[Result] = []
with st.container(gap="xsmall"), explained(stop=False):
    if not terms:
        st.info("Type a few words, upload a picture, or click an example.")
    elif (is_stored_model or models) and (terms := readable(settings, collection, terms)):
        answering = [one.collection() for one in models] or [collection]
        try:
            results, page = search_page(settings, answering, terms, order, **filters)
        except NoKnownWord as error:
            warn(error)
            offer_siglip(settings, collection, "SigLIP knows words that no text here has.")
        else:
            best = [hit for _, found in results for hit in found if hit.rank == 1]
            has_picture = any(term.image is not None and term.weight > 0 for term in terms)
            if has_picture and best and not any(hit.stands_out for hit in best):
                reason = "Nothing here looks like it to SIFT, which matches shapes. SigLIP knows subjects."
                offer_siglip(settings, collection, reason, photos=True)
            kind = "Joint query" if len(terms) > 1 else "Query" if asked.like is None else "More like this"
            show_results(settings, results, kind, page, order, asked.with_new_item)

if is_stored_model:
    with model_controls:
        models = choose_models(settings, collection)
if models:
    with above_hits:
        side_by_side_button(settings, models)


def show_reasons(item: int) -> None:
    """Draw why an opened hit is near, by each model."""
    if results and collection.encoder.reads_queries and collection.encoder.is_fetched():
        for one, found in results:
            show_why(one, terms, found.trace.side, item)
        explain_numbers(terms)


with explained(stop=False):
    show_opened(settings, collection, show_reasons)

if collection.path is None:
    st.caption(
        f"The sample is {len(collection) // 2:,} emoji in two styles (Noto, and Microsoft's Fluent), "
        "with texts from Unicode CLDR and "
        "WordNet. Its texts give their labels away, so it is a demonstration, not a benchmark."
    )
