"""The map of a run: the shared space, the objective and Play. assets/map.js is its browser side."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import streamlit as st

from crossbits.evaluation import fit_on
from crossbits.hashing.base import Hasher
from crossbits.hashing.plmh.model import PLMH
from crossbits.ui.playground.live_query import Found
from crossbits.ui.playground.planes import (
    Plane,
    SharedSpace,
    class_colours,
    class_key,
    has_planes,
    planes_of,
    rounded,
)
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import GREY, MINUS, PLUS, VERMILION, VIEWS
from crossbits.ui.shared.fits import Fits
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Matrix
from crossbits.utils.output import data_url
from crossbits.utils.paths import ASSETS

Frame = dict[str, Any]
_ITERATIONS_SHOWN = 12  # each is a fit of its own
_BITS_SHOWN = 24
_PALETTE = {"minus": MINUS, "plus": PLUS, "views": VIEWS, "query": VERMILION, "other": GREY}
_KEY = "map"
_RECORDINGS: Fits[dict[str, Any]] = Fits(8)


def frame(space: SharedSpace, step: int, projections: list[Matrix], note: str = "") -> Frame:
    """Return the map's points at one step, with a sentence on how far apart an item's views lie."""
    differing = np.mean([(projections[0] > 0) != (other > 0) for other in projections[1:]])
    total, name = len(space.full.model.objective_), space.full.setup.step_name
    when = f"{name.capitalize()} {step} of {total}" if step else "The random start"
    if not total:
        when = "Solved in one step"
    caption = f"{when}: a held-out item's views differ in {differing:.0%} of their bits.{note}"
    return {"step": step, "points": rounded(space.placed(projections)), "caption": caption}


def recording(full: Run, bit: int) -> dict[str, Any]:
    """Return the frames of a run's training. An iterative method's planes show `bit`."""
    space = SharedSpace(full)
    planes = planes_of(full) if has_planes(full) or isinstance(full.model, PLMH) else []
    frames = _by_bit(space, planes) if full.model.bit_by_bit else _by_iteration(space, planes, bit)
    return {"frames": list(frames), "planes": [plane.drawn() for plane in planes]}


def _by_bit(space: SharedSpace, planes: list[Plane]) -> Iterator[Frame]:
    """A later bit changes no earlier one, so the trained model holds every step."""
    model = space.full.model
    grids = [plane.grids(model.project) for plane in planes]
    for step in _steps(len(model.objective_), _BITS_SHOWN):
        shown: Frame = {"bit": step, "grids": rounded([grid[step - 1] for grid in grids])}
        note = ""
        if isinstance(model, PLMH):
            shown["weights"] = _weight_gains(model, planes[0].items, step - 1)
            note = " Items grow as their pairs gain weight." if np.ptp(shown["weights"]) else ""
        yield frame(space, step, [values[:, :step] for values in space.trained], note) | shown


def _by_iteration(space: SharedSpace, planes: list[Plane], bit: int) -> Iterator[Frame]:
    full = space.full

    def at(step: int, project: Any) -> Frame:
        projections = [project(rows[space.rows], view) for view, rows in enumerate(full.inputs.data.views)]
        grids = rounded([plane.grids(project)[bit - 1] for plane in planes])
        return frame(space, step, projections) | {"bit": bit, "grids": grids}

    if start := getattr(full.model, "start_", None):
        yield at(0, lambda rows, view: start[view](rows))
    *earlier, last = _steps(len(full.model.objective_), _ITERATIONS_SHOWN)
    for step in earlier:
        yield at(step, _stopped(full, step).project)
    yield at(last, full.model.project)


def _stopped(full: Run, step: int) -> Hasher:
    return fit_on(full.setup.after(step).model(full.inputs), full.inputs.data, full.split)


def _steps(total: int, most: int) -> list[int]:
    """Return at most so many steps, closest at the start, where most happens."""
    if total <= most:
        return list(range(1, total + 1))
    steps = np.maximum(np.geomspace(1, total, most).round(), np.arange(1, most + 1))
    return np.unique(steps).astype(int).tolist()


def _weight_gains(model: PLMH, items: Any, n_bits: int) -> list[list[float]]:
    """Return, for each view, how each item's pairs' weights have grown, against the average item's."""
    before, after = (np.abs(model.pair_weights(items, done)) for done in (0, n_bits))
    gains = [(after.sum(axis=axis) + 1e-30) / (before.sum(axis=axis) + 1e-30) for axis in (1, 0)]
    return rounded([(gain / gain.mean()) ** 3 for gain in gains])  # cubed, so that a small gain shows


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
        *_, (query,), hits = space.placed(projections, [found.hits.trace.projection[None], searched])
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
