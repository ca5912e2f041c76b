"""The states that training passes through, as frames for assets/map.js to show and play."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crossbits.evaluation import fit_on
from crossbits.hashing.base import Hasher
from crossbits.hashing.plmh.model import PLMH
from crossbits.ui.figures.planes import Plane, has_planes, planes_of
from crossbits.ui.figures.space import SharedSpace, rounded
from crossbits.ui.state.runs import Run
from crossbits.utils.arrays import Matrix

Frame = dict[str, Any]
_ITERATIONS_SHOWN = 12  # each is a fit of its own
_BITS_SHOWN = 24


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
