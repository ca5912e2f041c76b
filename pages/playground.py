"""Playground: every slider retrains at once."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.figures.planes import has_planes
from crossbits.ui.panels import playground
from crossbits.ui.panels.export import show_export
from crossbits.ui.panels.neighbours import prepare_neighbours
from crossbits.ui.panels.scores import show_scores
from crossbits.ui.panels.sweep import SWEEP_SETTINGS, Sweep, show_sweep
from crossbits.ui.parameters import SETUP_SETTINGS
from crossbits.ui.state.datasets import choose_inputs
from crossbits.ui.state.runs import measure, run
from crossbits.ui.state.url import cleared
from crossbits.ui.widgets import controls
from crossbits.ui.widgets.live_query import choose_query, find_hits, show_hits
from crossbits.ui.widgets.messages import explained
from crossbits.ui.widgets.run_map import show_map
from crossbits.utils.paths import ASSETS

TABS = {"pins": "Pinned runs", "bits": "The bits", "sweep": "Sweep a parameter", "keep": "Keep this model"}

settings = open_page("playground", "Playground: a slider retrains")
st.html(ASSETS / "playground.css")

# The controls that a class moves most come first, so that a projector shows them with the figures.
first, stepping, last = (st.sidebar.container(key=f"controls-{name}") for name in ("first", "step", "last"))
with first, explained(settings.notices):
    inputs = choose_inputs(settings, relearn=True, more=last)
    setup = controls.choose_setup(settings, inputs, more=last)
with last:
    protocol = controls.choose_protocol(settings, inputs)
    resets = cleared(*SETUP_SETTINGS, *SWEEP_SETTINGS, "protocol", "item", "bit", "spread")
    settings.button("Reset the parameters", "reset", resets)

settings.show_chips()
scores, figures = (st.container(gap=None, key=f"result-{name}") for name in ("scores", "figures"))
with explained():
    full = run(inputs, setup)
    with stepping:
        trained = controls.choose_step(settings, full)
        bits = range(1, trained.model.n_bits + 1)
        bit = settings.slider("Show the boundary of bit", "bit", bits, 1) if has_planes(full) else 1
        spread_at = controls.choose_spread(settings, trained)
    measured = measure(trained, protocol)

found = None
asking, hits = st.container(key="live-query").columns([2, 5])
with asking, st.container(gap="xxsmall"):
    query = choose_query(settings, trained)
with hits, explained(stop=False):
    found = find_hits(trained, query, k=6)
    show_hits(trained, found)
with figures:
    show_map(settings, full, trained, bit, found)
with scores:
    show_scores(trained, measured, spread_at, protocol)

sweep = Sweep.of(full, trained, protocol)
tab, place = settings.tabs("tab", TABS, "sweep" if settings.get("sweep") else "pins")
with place:
    if tab == "pins":
        playground.show_pins(settings, trained, measured)
    elif tab == "bits":
        playground.show_bits(trained, measured)
    elif tab == "sweep":
        show_sweep(settings, sweep, spread_at)
    else:
        show_export(settings, trained, protocol)

prepare_neighbours(settings, full, sweep)
