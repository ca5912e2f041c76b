"""Playground: every slider retrains at once."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.panels import playground
from crossbits.ui.panels.export import show_export
from crossbits.ui.state.datasets import choose_inputs
from crossbits.ui.state.runs import measure, run
from crossbits.ui.state.url import cleared
from crossbits.ui.widgets.controls import SETUP_SETTINGS, choose_protocol, choose_setup, choose_step
from crossbits.ui.widgets.live_query import choose_query, show_hits
from crossbits.ui.widgets.messages import explained

settings = open_page("playground", "Playground: move a slider in the sidebar, and the model retrains")

with st.sidebar, explained(settings.notices):
    inputs = choose_inputs(settings, relearn=True)
    setup = choose_setup(settings, inputs)
    protocol = choose_protocol(settings, inputs)
    resets = cleared(*SETUP_SETTINGS, "protocol", "item", "bit", "sweep")
    settings.button("Reset the parameters", "reset", resets)

settings.show_chips()
with explained():
    full = run(inputs, setup)
scores = st.container()
left, right = st.columns([2, 3], gap="medium")
objective = left.container()
with left, explained():
    trained = choose_step(settings, full)
    measured = measure(trained, protocol)

with scores:
    playground.show_scores(trained, measured)
with objective:
    playground.show_objective(full, trained)
with right:
    playground.show_space(settings, trained)
playground.show_planes(settings, trained)
playground.show_bits(trained, measured)

st.markdown("**A live query**, against the training items in Hamming order")
with st.container(), explained(stop=False):
    show_hits(trained, choose_query(settings, trained), k=7)

pins, sweep, keep = st.tabs(
    ["Pinned runs", "Sweep a parameter", "Keep this model"],
    default="Sweep a parameter" if settings.get("sweep") else None,
)
with pins:
    playground.show_pins(settings, trained, measured)
with keep:
    show_export(settings, trained)
with sweep:
    playground.show_sweep(settings, full, protocol)
