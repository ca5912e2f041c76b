"""The data of a run's map: the shared space, a bit's boundary, and Play. assets/map.js draws it.

A place on a map is a pair of shares of its sides, from 0 to 1.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import streamlit as st

from crossbits.collection import Hits
from crossbits.evaluation import fit_on
from crossbits.hashing.common.algebra import polar
from crossbits.hashing.plmh.model import PLMH
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import GREY, MINUS, PLUS, SERIES, VERMILION, VIEWS
from crossbits.ui.shared.fits import Fits
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.output import data_url
from crossbits.utils.paths import ASSETS

Json = dict[str, Any]
Project = Callable[[Matrix, int], Matrix]  # as a model's `project`
_MOST_ITEMS = 60  # more would hide each other
_MOST_POINTS = 200
_GRID = 41
_ITERATIONS_SHOWN = 12  # each is a fit of its own
_BITS_SHOWN = 24
_PALETTE = {"minus": MINUS, "plus": PLUS, "views": VIEWS, "query": VERMILION, "other": GREY}
_CLASS_COLOURS = [*(colour for colour in SERIES if colour not in (GREY, VERMILION)), "#882255"]
_JS, _CSS = ((ASSETS / name).read_text(encoding="utf-8") for name in ("map.js", "map.css"))
_RECORDINGS: Fits[Json] = Fits(8)


class Plane:
    """A two-dimensional view as it is, or a slice of a wider one along its two main axes."""

    def __init__(self, trained: Run, view: int) -> None:
        self._trained, self._view = trained, view
        self.items = np.sort(np.random.default_rng(0).permutation(len(trained.split.train))[:_MOST_POINTS])
        self._rows = trained.inputs.data.views[view][trained.split.train[self.items]]
        self._mean = self._rows.mean(axis=0)
        self._is_slice = self._rows.shape[1] != 2
        self._axes = _main_axes(self._rows) if self._is_slice else np.eye(2)
        self._centre, self._sides = _box((self._rows - self._mean) @ self._axes)

    def json(self) -> Json:
        """Return what does not change as the model trains: the axes, some training items and the anchors."""
        anchors = getattr(self._trained.model, "anchors_", None)
        name = self._trained.inputs.data.view_names[self._view]
        title, axis = (f"{name} (a slice)", "main axis") if self._is_slice else (name, "feature")
        return {
            "title": title,
            "x": f"{axis} 1",
            "y": f"{axis} 2",
            "sides": self._sides.tolist(),
            "points": self._places(self._rows),
            "colours": _colours(self._trained.inputs, self._trained.split.train[self.items]),
            "anchors": self._places(anchors[self._view]) if anchors else [],
        }

    def grids(self, project: Project) -> Matrix:
        """Return each bit's values over the plane, (n_bits, rows, columns), at most 1 in size."""
        shares = np.linspace(-0.5, 0.5, _GRID)
        points = np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2) * self._sides + self._centre
        values = project(self._mean + points @ self._axes.T, self._view).T
        return (values / (np.abs(values).max(axis=1, keepdims=True) + 1e-30)).reshape(-1, _GRID, _GRID)

    def _places(self, rows: Matrix) -> list[list[float]]:
        return _rounded(((rows - self._mean) @ self._axes - self._centre) / self._sides + 0.5)


class SharedSpace:
    """The two main axes of a fully trained model's projections of some held-out items."""

    def __init__(self, full: Run) -> None:
        self.full = full
        self.rows = np.sort(np.random.default_rng(0).permutation(full.split.test)[:_MOST_ITEMS])
        self.trained = [values[self.rows] for values in full.projections]
        # A row's length changes none of its bits, and a few long rows would crowd the others together.
        self._last = unit_rows(np.vstack(self.trained))
        axes = _main_axes(self._last)
        # A fixed sign keeps the picture from flipping between runs.
        first_items = (self._last - self._last.mean(axis=0))[:10].sum(axis=0)
        self._axes = axes * np.where(first_items @ axes < 0, -1, 1)
        self._centre, self.sides = _box(self._last @ self._axes)

    def places(self, projections: list[Matrix], others: Sequence[Matrix] = ()) -> list[Any]:
        """Return the places of each view's projections of the map's items, and then of other projections."""
        stacked = unit_rows(np.vstack(projections))
        # An earlier step has its own arbitrary rotation, so all its views are turned alike to face the last.
        turn = polar(stacked.T @ self._last) @ self._axes
        # Every step fills the map alike, so that a shorter line between two views means more agreement.
        turn *= np.linalg.norm(self._last @ self._axes) / (np.linalg.norm(stacked @ turn) or 1)
        points = (unit_rows(rows) @ turn for rows in (*projections, *others))
        return [_rounded((rows - self._centre) / self.sides + 0.5) for rows in points]

    def frame(self, step: int, projections: list[Matrix], grids: list[Matrix], bit: int) -> Json:
        """Return the points at one step, one bit's grids, and a sentence on how well the views agree."""
        differing = np.mean([(projections[0] > 0) != (other > 0) for other in projections[1:]])
        when = "Solved in one step"
        if total := len(self.full.model.objective_):
            when = f"{self.full.step_name.capitalize()} {step} of {total}" if step else "The random start"
        return {
            "step": step,
            "points": self.places(projections),
            "caption": f"{when}: a held-out item's views differ in {differing:.0%} of their bits.",
            "bit": bit,
            "grids": _rounded([grid[bit - 1] for grid in grids]),
        }


def has_planes(trained: Run) -> bool:
    """Return whether every view is two-dimensional, so that a plane shows all of a hash function."""
    return all(rows.shape[1] == 2 for rows in trained.inputs.data.views)


def recording(full: Run, bit: int) -> Json:
    """Return the frames of a run's training. An iterative method's planes show `bit`."""
    space = SharedSpace(full)
    planes = [Plane(full, 0), Plane(full, 1)] if has_planes(full) or isinstance(full.model, PLMH) else []
    frames = _by_bit(space, planes) if full.model.bit_by_bit else _by_iteration(space, planes, bit)
    return {"frames": list(frames), "planes": [plane.json() for plane in planes]}


def _by_bit(space: SharedSpace, planes: list[Plane]) -> Iterator[Json]:
    """A later bit changes no earlier one, so the trained model holds every step."""
    model = space.full.model
    grids = [plane.grids(model.project) for plane in planes]
    for step in _steps(len(model.objective_), _BITS_SHOWN):
        frame = space.frame(step, [values[:, :step] for values in space.trained], grids, step)
        if isinstance(model, PLMH):
            before, after = (np.abs(model.pair_weights(planes[0].items, done)) for done in (0, step - 1))
            gains = [(after.sum(axis=axis) + 1e-30) / (before.sum(axis=axis) + 1e-30) for axis in (1, 0)]
            # Cubed, so that a small gain over the average item's shows.
            frame["weights"] = _rounded([(gain / gain.mean()) ** 3 for gain in gains])
            if np.ptp(frame["weights"]):
                frame["caption"] += " Items grow as their pairs gain weight."
        yield frame


def _by_iteration(space: SharedSpace, planes: list[Plane], bit: int) -> Iterator[Json]:
    full, data = space.full, space.full.inputs.data

    def frame(step: int, project: Project) -> Json:
        projections = [project(rows[space.rows], view) for view, rows in enumerate(data.views)]
        return space.frame(step, projections, [plane.grids(project) for plane in planes], bit)

    if start := getattr(full.model, "start_", None):
        yield frame(0, lambda rows, view: start[view](rows))
    *earlier, last = _steps(len(full.model.objective_), _ITERATIONS_SHOWN)
    for step in earlier:
        yield frame(step, fit_on(replace(full.setup, step=step).model(full.inputs), data, full.split).project)
    yield frame(last, full.model.project)


def _steps(total: int, most: int) -> list[int]:
    """Return at most so many steps, closest at the start, where most happens."""
    count = min(total, most)
    steps = np.maximum(np.geomspace(1, total, count).round(), np.arange(1, count + 1))
    return np.unique(steps).astype(int).tolist()


def map_data(full: Run, shown: Run, bit: int, hits: Hits | None = None, searched: int = 0) -> Json:
    """Return the model `shown`, a step of `full`, with any query and its hits in the view `searched`."""
    space = SharedSpace(full)
    projections = [values[space.rows] for values in shown.projections]
    planes = [Plane(shown, 0), Plane(shown, 1)] if has_planes(shown) else []
    grids = [plane.grids(shown.model.project) for plane in planes]
    data = {
        "run": f"{full.inputs.key} {full.setup!r} {bit}",
        "views": list(full.inputs.data.view_names),
        "rows": space.rows.tolist(),
        "colours": _colours(full.inputs, space.rows),
        "classes": list(_class_key(full.inputs).items()),
        "sides": space.sides.tolist() if planes else None,  # other data fills the map, to give pictures room
        "objective": list(map(float, full.model.objective_)),
        "stepName": full.step_name,
        "frame": space.frame(len(shown.model.objective_), projections, grids, bit),
        "planes": [plane.json() for plane in planes],
        "palette": _PALETTE,
    }
    if hits is not None:
        rows = full.split.train[[hit.item for hit in hits]]
        others = hits.trace.projection[None], shown.projections[searched][rows]
        *_, (query,), places = space.places(projections, others)
        marks = [{"place": place, **_item(full.inputs, row)} for row, place in zip(rows, places, strict=True)]
        data["query"] = {"place": query, "hits": marks}
    return data


def show_map(settings: Settings, full: Run, data: Json) -> None:
    """Draw `map_data`. A click sets the query, its slider sets the step, and Play asks for the frames."""
    if st.session_state.pop("played", None) == data["run"]:
        data["recording"] = _RECORDINGS.get(data["run"], lambda _: recording(full, data["frame"]["bit"]))

    def picked() -> None:
        if point := st.session_state["map"].pick:
            settings.set({"item": point["item"], "view": point["view"], "q": None})

    def stepped() -> None:
        if (step := st.session_state["map"].step) is not None:
            settings.set({"step": step if step < len(data["objective"]) else None})

    def played() -> None:
        st.session_state["played"] = st.session_state["map"].play

    component = st.components.v2.component("run_map", js=_JS, css=_CSS, isolate_styles=False)
    component(key="map-items", data={"items": [_item(full.inputs, row) for row in data["rows"]]})
    component(key="map", data=data, on_pick_change=picked, on_step_change=stepped, on_play_change=played)


def _item(inputs: RunInputs, row: int) -> Json:
    thumbnail = inputs.paired.thumbnail(row) if inputs.paired else b""
    (label,) = inputs.classes([row])
    words = f"{inputs.caption(row)} ({label})" if label else inputs.caption(row)
    return {"row": int(row), "picture": data_url(thumbnail) if thumbnail else "", "words": words}


def _class_key(inputs: RunInputs) -> dict[str, str]:
    """Return the colour of each of the largest classes. There are too few colours for the others."""
    largest = sorted(name for name, _ in inputs.class_sizes.most_common(len(_CLASS_COLOURS)))
    return dict(zip(largest, _CLASS_COLOURS, strict=False))


def _colours(inputs: RunInputs, rows: np.ndarray) -> list[str]:
    key = _class_key(inputs)
    return [key.get(name, GREY) for name in inputs.classes(rows)]


def _main_axes(rows: Matrix) -> Matrix:
    """Return the two directions of most variance as columns. With one feature, the second is zero."""
    axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False).Vh[:2].T
    return np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))


def _box(points: Matrix) -> tuple[Matrix, Matrix]:
    """Return the centre and the sides of a box that holds the points with a border."""
    sides = np.ptp(points, axis=0)
    return points.min(axis=0) + sides / 2, 1.16 * np.where(sides > 0, sides, 1)


def _rounded(values: Any) -> Any:
    return np.round(np.asarray(values, dtype=float), 3).tolist()
