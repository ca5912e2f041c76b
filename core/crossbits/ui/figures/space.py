"""A run's items as places on a plane that holds still while the model trains. assets/map.js draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crossbits.hashing.common.algebra import polar
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import Run
from crossbits.ui.widgets.palette import GREY, SERIES, VERMILION
from crossbits.utils.arrays import Matrix

_MOST_ITEMS = 60  # more would hide each other
# Grey is for the other classes, and vermilion for the query.
_CLASS_COLOURS = [*(colour for colour in SERIES if colour not in (GREY, VERMILION)), "#882255"]
_BORDER = 0.08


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
