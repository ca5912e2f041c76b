"""A run's items as places on a plane, in the shared space or in one view. assets/map.js draws them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crossbits.hashing.common.algebra import polar
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import GREY, SERIES, VERMILION
from crossbits.utils.arrays import Matrix

_MOST_ITEMS = 60  # more would hide each other
# Grey is for the other classes, and vermilion for the query.
_CLASS_COLOURS = [*(colour for colour in SERIES if colour not in (GREY, VERMILION)), "#882255"]
_BORDER = 0.08
_GRID = 41
_MOST_POINTS = 200


class SharedSpace:
    """The two main axes of a trained model's projections of some held-out items, each at length 1.

    Places are shares of the map's sides, from 0 to 1.
    """

    def __init__(self, full: Run) -> None:
        self.full = full
        self.rows = np.sort(np.random.default_rng(0).permutation(full.split.test)[:_MOST_ITEMS])
        self.trained = self.projections(full)
        self._stacked = _directions(np.vstack(self.trained))
        centred = self._stacked - self._stacked.mean(axis=0)
        axes = np.linalg.svd(centred, full_matrices=False)[2][:2].T
        # A fixed sign keeps the picture from flipping between runs.
        axes *= np.where((centred @ axes)[:10].sum(axis=0) < 0, -1, 1)
        self._axes = np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))
        places = self._stacked @ self._axes
        sides = np.ptp(places, axis=0)
        self.sides = np.where(sides > 0, sides, 1) * (1 + 2 * _BORDER)
        self._centre = places.min(axis=0) + sides / 2

    def projections(self, trained: Run) -> list[Matrix]:
        """Return each view's projections of the map's items."""
        return [values[self.rows] for values in trained.projections]

    def placed(self, projections: list[Matrix], others: Sequence[Matrix] = ()) -> list[Matrix]:
        """Return the places of each view's projections of the map's items, and then of other projections.

        An earlier step has its own arbitrary rotation, so all its views are turned alike to face the last.
        """
        stacked = _directions(np.vstack(projections))
        turn = polar(stacked.T @ self._stacked) @ self._axes
        # Every step fills the map alike, so that a shorter line between two views means more agreement.
        turn *= np.linalg.norm(self._stacked @ self._axes) / (np.linalg.norm(stacked @ turn) or 1)
        return [
            (_directions(rows) @ turn - self._centre) / self.sides + 0.5 for rows in (*projections, *others)
        ]


def class_key(inputs: RunInputs) -> dict[str, str]:
    """Return the colour of each of the largest classes. There are too few colours for the others."""
    largest = sorted(name for name, _ in inputs.class_sizes.most_common(len(_CLASS_COLOURS)))
    return dict(zip(largest, _CLASS_COLOURS, strict=False))


def class_colours(inputs: RunInputs, rows: Any) -> list[str]:
    """Return the colour of each row's first label, the same in every figure."""
    key = class_key(inputs)
    return [key.get(name, GREY) for name in inputs.classes(rows)]


def rounded(values: Any) -> Any:
    """Return arrays as short lists of numbers."""
    return np.round(np.asarray(values, dtype=float), 3).tolist()


def _directions(rows: Matrix) -> Matrix:
    """A row's length changes none of its bits, and a few long rows would crowd the others together."""
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)


class Plane:
    """A two-dimensional view as it is, or a slice of a wider one along its two main axes."""

    def __init__(self, trained: Run, view: int) -> None:
        self._trained, self._view = trained, view
        self.items = np.sort(np.random.default_rng(0).permutation(len(trained.split.train))[:_MOST_POINTS])
        self._rows = trained.inputs.data.views[view][trained.split.train[self.items]]
        self._mean = self._rows.mean(axis=0)
        self._is_slice = self._rows.shape[1] != 2
        axes = np.eye(2)
        if self._is_slice:
            axes = np.linalg.svd(self._rows - self._mean, full_matrices=False)[2][:2]
        self._axes = np.pad(axes, ((0, 2 - len(axes)), (0, 0)))
        points = (self._rows - self._mean) @ self._axes.T
        sides = np.ptp(points, axis=0)
        self._sides = 1.15 * np.where(sides > 0, sides, 1)
        self._centre = points.min(axis=0) + sides / 2

    def drawn(self) -> dict[str, Any]:
        """Return what does not change as the model trains: the axes, some training items and the anchors."""
        anchors = getattr(self._trained.model, "anchors_", None)
        name = self._trained.inputs.data.view_names[self._view]
        axis = "main axis" if self._is_slice else "feature"
        return {
            "title": name + " (a slice)" * self._is_slice,
            "x": f"{axis} 1",
            "y": f"{axis} 2",
            "sides": self._sides.tolist(),
            "points": self._places(self._rows),
            "colours": class_colours(self._trained.inputs, self._trained.split.train[self.items]),
            "anchors": self._places(anchors[self._view]) if anchors else [],
        }

    def grids(self, project: Callable[[Matrix, int], Matrix]) -> Matrix:
        """Return each bit's values over the plane, (n_bits, rows, columns), at most 1 in size."""
        shares = np.linspace(-0.5, 0.5, _GRID)
        places = np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2) * self._sides + self._centre
        values = project(self._mean + places @ self._axes, self._view).T
        return (values / (np.abs(values).max(axis=1, keepdims=True) + 1e-30)).reshape(-1, _GRID, _GRID)

    def _places(self, rows: Matrix) -> list[list[float]]:
        return rounded(((rows - self._mean) @ self._axes.T - self._centre) / self._sides + 0.5)


def has_planes(trained: Run) -> bool:
    """Return whether every view is two-dimensional, so that a plane shows all of a hash function."""
    return all(rows.shape[1] == 2 for rows in trained.inputs.data.views)


def planes_of(trained: Run) -> list[Plane]:
    """Return the first two views' planes."""
    return [Plane(trained, view) for view in (0, 1)]
