"""The playground's tabs: the bits and the pinned runs."""

import pandas as pd
import streamlit as st

from crossbits.hashing.registry import method_title
from crossbits.ui.figures import training
from crossbits.ui.figures.base import bars, show
from crossbits.ui.panels.scores import Scored, offer_seeds
from crossbits.ui.state.collections import offered_collections
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import Measured, Run, measure
from crossbits.ui.state.url import Settings, spelled
from crossbits.ui.state.visitors import current_visitor

_MOST_PINS = 8


def show_bits(trained: Run, measured: Measured) -> None:
    """Draw the bits' balance and correlation, and the distances of pairs."""
    panels = (
        ("Bit balance", training.bit_balance(trained), "A bit says most when it splits the items in half."),
        (
            "Bit correlation",
            training.bit_correlation(trained),
            "Colour off the diagonal means bits that repeat each other.",
        ),
        (
            "Distances",
            training.distances(measured.curves),
            "Retrieval works as far as the two curves come apart.",
        ),
    )
    for (title, drawn, caption), column in zip(panels, st.columns(3), strict=True):
        with column:
            show(drawn, title, title, caption)


def show_pins(settings: Settings, trained: Run, protocol: str, *, compare_seeds: bool) -> None:
    """Draw the pinned runs, with the settings in which they differ and each score's change from the first."""
    pins = st.session_state.setdefault("pins", [])
    first = measure(trained, protocol).held_out[0]
    this = {
        **_data_settings(settings, trained.inputs),
        "method": method_title(trained.setup.method),
        **{name: spelled(value) for name, value in trained.setup.parameters.items()},
        "training size": str(len(trained.split.train)),
        "seed": str(trained.setup.seed),
    }
    facts = {
        "score": f"{first.metric}, {first.protocol}",
        "chance": round(first.chance, 3),
        "seconds": round(trained.seconds, 2),
    }

    def pin() -> None:
        pins[:] = [*pins[1 - _MOST_PINS :], (this, Scored.of(trained, protocol), facts)]

    with st.container(horizontal=True):
        settings.button(
            "Pin this run", f"pin:{this}:{facts['score']}", action=pin, icon=":material/push_pin:"
        )
        settings.button("Clear the pins", "clear-pins", action=pins.clear, disabled=not pins)
        if pins:
            offer_seeds(settings, "pins")
    if not pins:
        st.caption("Pin a run, move a slider, and pin again to set them side by side.")
        return
    chosen, scored, details = zip(*pins, strict=True)
    marks = [_marks(one, scored[0], compare_seeds=compare_seeds) for one in scored]
    setups, values, marked, more = (
        pd.DataFrame(list(part), index=range(1, len(pins) + 1))
        for part in (chosen, [one.values for one in scored], marks, details)
    )
    differing = [name for name in setups if name == "method" or setups[name].nunique() > 1]
    st.dataframe(pd.concat([setups[differing].fillna(""), values, marked.fillna(""), more], axis=1))
    series = {**values.fillna(0).to_dict("list"), "chance": more["chance"].tolist()}
    show(bars(series, [f"pin {i}" for i in values.index], "run", "held-out score"), "pinned")


def _marks(pin: Scored, first: Scored, *, compare_seeds: bool) -> dict[str, str]:
    """Return a pin's spread over the seeds and its change from the first pin, as far as they are known."""
    marks, spreads = {}, pin.spreads() if compare_seeds else {}
    for direction in pin.values:
        if spreads:
            marks[f"{direction}: seeds"] = f"±{spreads[direction]:.3f}"
        if pin is not first:
            change = pin.change_from(first, direction, compare_seeds=compare_seeds)
            marks[f"{direction}: from pin 1"] = " ".join(change).strip()
    return marks


def _data_settings(settings: Settings, inputs: RunInputs) -> dict[str, str]:
    """Return what chose the data. Defaults are spelled out, or a pin at one would seem not to differ."""
    if not inputs.paired:
        is_file = settings.get("data") == "file"
        named = {name: settings.get(name) or "" for name in ("file", "variables") if is_file}
        return {"data": inputs.data.name or "file", **named}
    chosen = {
        "data": settings.get("collection") or next(iter(offered_collections(current_visitor()))),
        "features": inputs.paired.encoder.title,
    }
    if inputs.paired.encoder.has_vocabularies:
        for title, name in (("visual words", "words"), ("topics", "topics")):
            chosen[title] = (settings.get(name) or "auto").replace("auto", "as built")
    return chosen
