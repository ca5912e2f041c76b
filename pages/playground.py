"""Playground: every slider retrains at once."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.panels import playground
from crossbits.ui.panels.export import show_keeping
from crossbits.ui.state.datasets import choose_material
from crossbits.ui.state.runs import measure, run
from crossbits.ui.widgets.controls import choose_protocol, choose_setup
from crossbits.ui.widgets.live_query import choose_query, show_hits
from crossbits.ui.widgets.messages import explained

settings = open_page("playground", "Playground: move a slider in the sidebar, and the model retrains")

with st.sidebar:
    material = choose_material(settings, relearn=True)
    setup = choose_setup(settings, material)
    protocol = choose_protocol(settings, material)
    st.button("Reset the parameters", on_click=settings.clear, args=(("data", "method"),))

with explained():
    full = run(material, setup)
    step = playground.chosen_step(settings, full)
    trained = full if step == len(full.model.objective_) else run(material, setup.after(step))
    measured = measure(trained, protocol)

playground.show_scores(trained, measured)
left, right = st.columns([2, 3], gap="medium")
with left:
    playground.show_objective(settings, full)
with right:
    playground.show_space(settings, trained)
playground.show_planes(settings, trained)
playground.show_bits(trained, measured)

st.markdown("**A live query**, against the training items in Hamming order")
with explained(stop=False):
    show_hits(trained, choose_query(settings, trained), k=7)

pins, sweep, keep = st.tabs(
    ["Pinned runs", "Sweep a parameter", "Keep this model"],
    default="Sweep a parameter" if settings.get("sweep") else None,
)
with pins:
    playground.show_pins(trained, measured)
with keep:
    show_keeping(trained)
with sweep:
    playground.show_sweep(settings, full, protocol)
