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
_REACH = 12  # stops of the slider in use, which are all that most have


def prepare_neighbours(settings: Settings, full: Run, sweep: Sweep) -> None:
    """Have the spare time used for what the page would show after the likeliest moves of a slider."""

    def prepare(setting: str, value: Any) -> None:
        moved = sweep.moved({setting: value})
        run(moved.inputs, moved.setup)  # which the page trains too, even when it shows an earlier step
        measure(run(moved.inputs, moved.shown), moved.protocol)

    before, st.session_state["sliders"] = st.session_state.get("sliders", {}), settings.sliders
    if full.seconds <= _MOST_SECONDS:
        in_spare_time([partial(prepare, *move) for move in _likeliest_first(settings.sliders, before)])


def _likeliest_first(now: Mapping[str, Slider], before: Mapping[str, Slider]) -> Iterator[tuple[str, Any]]:
    """Yield the stops of a slider that has just moved, the nearest first, and then the others' neighbours."""
    moved = [name for name in now if name in before and before[name].place != now[name].place]
    for name in dict.fromkeys([*moved, *now]):
        stops, place = now[name]
        onwards = -1 if name in moved and place < before[name].place else 1
        distances = range(1, _REACH + 1 if name in moved else 2)
        places = [place + side * distance for distance in distances for side in (onwards, -onwards)]
        yield from [(name, stops[i]) for i in places if 0 <= i < len(stops)][:_REACH]
