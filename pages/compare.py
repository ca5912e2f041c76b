"""Compare: methods by code lengths, on any data."""

import streamlit as st

from crossbits.hashing.registry import METHODS, method_title
from crossbits.ui.app import open_page
from crossbits.ui.panels import compare
from crossbits.ui.state.datasets import choose_inputs
from crossbits.ui.state.runs import run
from crossbits.ui.state.starting import is_sample
from crossbits.ui.widgets.controls import PRESET_TITLES, choose_protocol
from crossbits.ui.widgets.live_query import choose_query, find_hits, show_hits
from crossbits.ui.widgets.messages import explained, plain

settings = open_page("compare", "Compare the methods")

with st.sidebar, explained(settings.notices):
    inputs = choose_inputs(settings)
    methods = settings.several(
        "Methods", "methods", METHODS, ("ucmfh", "plmh", "cca", "random"), format_func=method_title
    )
    presets = settings.several(
        "Presets", "presets", list(PRESET_TITLES), ("ours",), PRESET_TITLES.__getitem__
    )
    lengths = sorted(settings.several("Code lengths", "lengths", (8, 16, 24, 32, 64, 128), (16, 32)))
    runs = settings.slider("Runs", "runs", (1, 2, 3, 5, 10, 25), 1)
    st.caption(f"{compare.about_runs(inputs.data)} From two on, the page says whether a lead is noise.")
    protocol = choose_protocol(settings, inputs)
    as_built = inputs.paired is not None and settings.toggle(
        "Train as a build does", "as_built", not is_sample(inputs)
    )

settings.show_chips()
entries = compare.run_all(inputs, compare.rows_of(methods, presets), lengths, protocol, runs, as_built)
if not entries:
    st.info("Choose at least one method and one code length in the sidebar.")
    st.stop()

unused = " (a source's split column is not used)" * (inputs.paired is not None)
st.caption(
    f"Held-out queries{unused}. {plain(compare.settings_used(inputs, entries, as_built))} "
    "A method with no unified codes is scored per-modality."
)
compare.show_table(entries)

trained_lengths = sorted({bits for _, bits in entries})
left, right = st.columns(2)
with left:
    bits = settings.select(
        "Curves and hits at", "bits", trained_lengths, trained_lengths[-1], format_func="{} bits".format
    )
with right:
    directions = list(
        dict.fromkeys(name for key, entry in entries.items() if key[1] == bits for name in entry.curves)
    )
    direction = settings.select("Direction of the curves", "direction", directions, directions[0])
compare.show_curves(entries, bits, direction)
compare.show_times(entries)

st.markdown("**One query's hits**, against the training items in Hamming order")
with explained():
    with st.spinner("Training each method once more, for its hits", show_time=True):
        first_runs = {
            row: run(inputs, row.setup(inputs, bits, as_built)) for row, length in entries if length == bits
        }
    with st.container(width=480):
        query = choose_query(settings, next(iter(first_runs.values())))
    for row, trained in first_runs.items():
        st.caption(plain(entries[row, bits].legend))
        show_hits(trained, find_hits(trained, query, k=7))
