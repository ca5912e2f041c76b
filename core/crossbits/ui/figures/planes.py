"""One view's features on a plane, over which a bit's two sides can be drawn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crossbits.ui.figures.space import class_colours, rounded
from crossbits.ui.state.runs import Run
from crossbits.utils.arrays import Matrix

_GRID = 41
_MOST_POINTS = 200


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
