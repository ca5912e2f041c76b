"""Train the sliders' neighbouring stops while the visitor looks, so that a move to one is only drawn."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import streamlit as st

from crossbits.ui.panels.sweep import Sweep
from crossbits.ui.state.runs import Run, measure, run
from crossbits.ui.state.training import in_spare_time
from crossbits.ui.state.url import Settings, Slider

_MOST_SECONDS = 1.5  # slower fits are left until they are asked for, as they are large ones too


def prepare_neighbours(settings: Settings, full: Run, sweep: Sweep) -> None:
    """Have the spare time used for what the page would show after one step of each slider."""

    def prepare(setting: str, value: Any) -> None:
        moved = sweep.moved({setting: value})
        run(moved.inputs, moved.setup)  # which the page trains too, even when it shows an earlier step
        measure(run(moved.inputs, moved.shown), moved.protocol)

    before, st.session_state["sliders"] = st.session_state.get("sliders", {}), settings.sliders
    if full.seconds <= _MOST_SECONDS:
        in_spare_time([partial(prepare, *move) for move in _likeliest_first(settings.sliders, before)])


def _likeliest_first(now: Mapping[str, Slider], before: Mapping[str, Slider]) -> Iterator[tuple[str, Any]]:
    """Yield each slider's neighbours in the page's order, but first those of the one that has just moved."""
    moved = {name for name in now if name in before and before[name].place != now[name].place}
    for name in sorted(now, key=lambda name: name not in moved):
        stops, place = now[name]
        onwards = -1 if name in moved and place < before[name].place else 1
        yield from ((name, stops[i]) for i in (place + onwards, place - onwards) if 0 <= i < len(stops))
