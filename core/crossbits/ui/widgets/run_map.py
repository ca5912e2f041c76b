"""The map of a run: the shared space, the objective and Play. assets/map.js is its browser side."""

from functools import cache
from typing import Any

import streamlit as st

from crossbits.ui.figures.frames import frame, recording
from crossbits.ui.figures.planes import has_planes, planes_of
from crossbits.ui.figures.space import SharedSpace, class_colours, class_key, rounded
from crossbits.ui.state.runs import Run
from crossbits.ui.state.training import Fits
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.live_query import Found
from crossbits.ui.widgets.palette import GREY, MINUS, PLUS, VERMILION, VIEWS
from crossbits.utils.paths import ASSETS
from crossbits.utils.strips import data_url

_PALETTE = {"minus": MINUS, "plus": PLUS, "views": VIEWS, "query": VERMILION, "other": GREY}
_KEY = "map"
_RECORDINGS: Fits[dict[str, Any]] = Fits(8)


def map_data(full: Run, shown: Run, bit: int, found: Found | None) -> dict[str, Any]:
    """Return the model `shown`, a step of `full`, with a query and its hits."""
    space = SharedSpace(full)
    projections = space.projections(shown)
    planes = planes_of(shown) if has_planes(shown) else []
    grids = rounded([plane.grids(shown.model.project)[bit - 1] for plane in planes])
    data = {
        "run": f"{full.key} {bit}",
        "views": list(full.inputs.data.view_names),
        "rows": space.rows.tolist(),
        "colours": class_colours(full.inputs, space.rows),
        "classes": list(class_key(full.inputs).items()),
        "sides": space.sides.tolist() if planes else None,  # other data fills the map, to give pictures room
        "objective": list(map(float, full.model.objective_)),
        "stepName": full.setup.step_name,
        "frame": frame(space, len(shown.model.objective_), projections) | {"bit": bit, "grids": grids},
        "planes": [plane.drawn() for plane in planes],
        "palette": _PALETTE,
    }
    if found is not None:
        searched = shown.projections[found.searched][found.rows]
        *_, (query,), hits = space.placed(projections, [found.projection[None], searched])
        marks = [{"place": rounded(at), **_item(full, row)} for row, at in zip(found.rows, hits, strict=True)]
        data["query"] = {"place": rounded(query), "hits": marks}
    return data


def show_map(settings: Settings, full: Run, shown: Run, bit: int, found: Found | None) -> None:
    """Draw the map. A click sets the query, its slider sets the step, and Play asks for the frames."""
    data = map_data(full, shown, bit, found)
    if st.session_state.pop("played", None) == data["run"]:
        data["recording"] = _RECORDINGS.get((full.key, bit), lambda _: recording(full, bit))

    def picked() -> None:
        if point := st.session_state[_KEY].pick:
            settings.set({"item": point["item"], "view": point["view"], "q": None})

    def stepped() -> None:
        if (step := st.session_state[_KEY].step) is not None:
            settings.set({"step": step if step < len(data["objective"]) else None})

    def played() -> None:
        st.session_state["played"] = st.session_state[_KEY].play

    js, css = _sources()
    component = st.components.v2.component("run_map", js=js, css=css, isolate_styles=False)
    component(key="map-items", data={"items": [_item(full, row) for row in data["rows"]]})
    component(key=_KEY, data=data, on_pick_change=picked, on_step_change=stepped, on_play_change=played)


@cache
def _sources() -> list[str]:
    return [(ASSETS / name).read_text(encoding="utf-8") for name in ("map.js", "map.css")]


def _item(trained: Run, row: int) -> dict[str, Any]:
    inputs = trained.inputs
    thumbnail = inputs.paired.thumbnail(row) if inputs.paired else b""
    (label,) = inputs.classes([row])
    words = inputs.describe(row) + (f" ({label})" if label else "")
    return {"row": int(row), "picture": data_url(thumbnail) if thumbnail else "", "words": words}
