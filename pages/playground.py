"""Playground: every slider retrains at once."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.playground import controls
from crossbits.ui.playground.data import NEW_DATA, choose_data_set, choose_vocabularies
from crossbits.ui.playground.export import show_export
from crossbits.ui.playground.live_query import choose_query, show_hits
from crossbits.ui.playground.run_map import has_planes, map_data, show_map
from crossbits.ui.playground.runs import run, too_small_to_score
from crossbits.ui.playground.scores import show_bits, show_pins, show_scores
from crossbits.ui.playground.sweep import prepare_neighbours, show_sweep
from crossbits.ui.shared.collections import choose_collection
from crossbits.ui.shared.messages import explained
from crossbits.ui.shared.methods import SETUP_SETTINGS
from crossbits.ui.shared.settings import cleared
from crossbits.utils.paths import ASSETS

TABS = {"pins": "Pinned runs", "bits": "The bits", "sweep": "Sweep a parameter", "keep": "Keep this model"}
SAME_SPREAD = ("seed", "item", "view", "q", "bit", "tab", "cells", "more", "vocabularies")

settings = open_page("playground", "Playground: a slider retrains")
st.html(ASSETS / "playground.css")

# The controls that a class moves most come first, so that a projector shows them with the figures.
first, last = (st.sidebar.container(key=f"controls-{name}") for name in ("first", "last"))
with first, explained(settings.notices):
    inputs = choose_data_set(settings)
    with last:
        inputs = inputs or choose_vocabularies(settings, choose_collection(settings, NEW_DATA))
    setup = controls.choose_setup(settings, inputs, more=last)
with last:
    protocol = controls.choose_protocol(settings, inputs)
    resets = cleared(*SETUP_SETTINGS, "sweep", "against", "cells", "protocol", "item", "bit")
    settings.button("Reset the parameters", "reset", resets)

# Comparing the seeds takes five fits, so it lasts only until the visitor moves to settings that need more.
settings.keep_only_through("spread", [*SAME_SPREAD, *settings.listed("sweep"), *settings.listed("against")])

settings.show_chips()
scores, figures = (st.container(gap=None, key=f"result-{name}") for name in ("scores", "figures"))
with explained():
    full = run(inputs, setup)
    trained = controls.choose_step(settings, full, draw=False)
    trained.scores(protocol)  # so that a refusal is explained here
with first:
    bits = range(1, trained.model.n_bits + 1)
    bit = settings.slider("Show the boundary of bit", "bit", bits, 1) if has_planes(full) else 1

hits = None
left, right = st.container(key="live-query").columns([2, 5])
with left, st.container(gap="xxsmall"):
    query = choose_query(settings, trained)
with right, explained(stop=False):
    hits = query.hits(trained, protocol, k=6)
    show_hits(trained, query, hits)
with figures:
    show_map(settings, full, map_data(full, trained, bit, hits, query.searched_view(trained)))
with scores:
    if too_small := too_small_to_score(inputs.data):
        st.info(too_small, icon=":material/info:")
    else:
        show_scores(settings, trained, protocol)

tabs = {name: title for name, title in TABS.items() if not (too_small and name in ("pins", "sweep"))}
opened = "sweep" if settings.get("sweep") and not too_small else next(iter(tabs))
tab, place = settings.tabs("tab", tabs, opened)
with place:
    if tab == "pins":
        show_pins(settings, trained, protocol)
    elif tab == "bits":
        show_bits(trained, protocol)
    elif tab == "sweep":
        show_sweep(settings, trained, protocol)
    else:
        show_export(settings, trained, protocol)

prepare_neighbours(settings, full, trained, protocol)
