"""Compare: methods by code lengths, on any data."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.compare import comparison
from crossbits.ui.playground.live_query import choose_query, show_hits
from crossbits.ui.playground.runs import too_small_to_score
from crossbits.ui.shared.messages import explained, plain

settings = open_page("compare", "Compare the methods")

with st.sidebar, explained(settings.notices):
    chosen = comparison.choose_comparison(settings)

settings.show_chips()
if not (cases := chosen.comparison.cases):
    st.info("Choose at least one method and one code length in the sidebar.")
    st.stop()

with explained():
    too_small = too_small_to_score(chosen.inputs.data)
if too_small:
    st.info(too_small, icon=":material/info:")
    bits = max(chosen.comparison.lengths)
elif scored := comparison.score_all(chosen):
    comparison.show_scores(settings, chosen, scored)
    cases, bits = list(scored), comparison.show_charts(settings, scored)
else:
    st.stop()

st.markdown("**One query's hits**, against the training items in Hamming order")
with explained():
    with st.spinner("Training each method once more, for its hits", show_time=True):
        runs = {choice: chosen.first_run(choice, bits) for choice, length in cases if length == bits}
    with st.container(width=480):
        query = choose_query(settings, next(iter(runs.values())))
    for choice, trained in runs.items():
        st.caption(plain(choice.display_name))
        show_hits(trained, query, query.hits(trained, chosen.comparison.protocols[0], k=7))
