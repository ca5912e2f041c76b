"""Playground: every slider retrains at once."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.playground import controls
from crossbits.ui.playground.data import choose_inputs
from crossbits.ui.playground.export import show_export
from crossbits.ui.playground.live_query import choose_query, find_hits, show_hits
from crossbits.ui.playground.planes import has_planes
from crossbits.ui.playground.run_map import show_map
from crossbits.ui.playground.runs import measure, run, too_small_to_score
from crossbits.ui.playground.scores import show_bits, show_pins, show_scores
from crossbits.ui.playground.sweep import SWEEP_SETTINGS, Sweep, prepare_neighbours, show_sweep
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
    inputs = choose_inputs(settings, relearn=True, more=last)
    setup = controls.choose_setup(settings, inputs, more=last)
with last:
    protocol = controls.choose_protocol(settings, inputs)
    resets = cleared(*SETUP_SETTINGS, *SWEEP_SETTINGS, "protocol", "item", "bit")
    settings.button("Reset the parameters", "reset", resets)

# Comparing the seeds takes five fits, so it lasts only until the visitor moves to settings that need more.
compare_seeds = settings.read("Comparing the seeds", "spread", (False, True), False)
settings.keep_only_through("spread", [*SAME_SPREAD, *settings.listed("sweep"), *settings.listed("against")])

settings.show_chips()
scores, figures = (st.container(gap=None, key=f"result-{name}") for name in ("scores", "figures"))
with explained():
    full = run(inputs, setup)
    trained = controls.choose_step(settings, full, draw=False)
    measured = measure(trained, protocol)
with first:
    bits = range(1, trained.model.n_bits + 1)
    bit = settings.slider("Show the boundary of bit", "bit", bits, 1) if has_planes(full) else 1

found = None
asking, hits = st.container(key="live-query").columns([2, 5])
with asking, st.container(gap="xxsmall"):
    query = choose_query(settings, trained)
with hits, explained(stop=False):
    found = find_hits(trained, query, protocol, k=6)
    show_hits(trained, found)
with figures:
    show_map(settings, full, trained, bit, found)
with scores:
    if too_small := too_small_to_score(inputs.data):
        st.info(too_small, icon=":material/info:")
    else:
        show_scores(settings, trained, protocol, compare_seeds=compare_seeds)

sweep = Sweep.of(full, trained, protocol, compare_seeds=compare_seeds)
tabs = {name: title for name, title in TABS.items() if not (too_small and name in ("pins", "sweep"))}
opened = "sweep" if settings.get("sweep") and not too_small else next(iter(tabs))
tab, place = settings.tabs("tab", tabs, opened)
with place:
    if tab == "pins":
        show_pins(settings, trained, protocol, compare_seeds=compare_seeds)
    elif tab == "bits":
        show_bits(trained, measured)
    elif tab == "sweep":
        show_sweep(settings, sweep)
    else:
        show_export(settings, trained, protocol)

prepare_neighbours(settings, full, sweep)
