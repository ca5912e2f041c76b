"""A run's items as places on a plane that holds still while the model trains. assets/map.js draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crossbits.hashing.common.algebra import polar
from crossbits.ui.state.runs import Run
from crossbits.ui.widgets.palette import SERIES
from crossbits.utils.arrays import Matrix

_MOST_ITEMS = 120  # more would hide each other
_MOST_CLASS_NAMES = 16
_BORDER = 0.08


class SharedSpace:
    """The two main axes of a trained model's projections of some held-out items.

    Places are shares of the map's sides, from 0 to 1.
    """

    def __init__(self, full: Run) -> None:
        self.full = full
        self.rows = np.sort(np.random.default_rng(0).permutation(full.split.test)[:_MOST_ITEMS])
        self.trained = self.projections(full)
        self._stacked = np.vstack(_at_one_scale(self.trained))
        centred = self._stacked - self._stacked.mean(axis=0)
        axes = np.linalg.svd(centred, full_matrices=False)[2][:2].T
        # A fixed sign keeps the picture from flipping between runs.
        axes *= np.where((centred @ axes)[:10].sum(axis=0) < 0, -1, 1)
        self._axes = np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))
        places = self._stacked @ self._axes
        sides = np.ptp(places, axis=0)
        self._sides = np.where(sides > 0, sides, 1) * (1 + 2 * _BORDER)
        self._centre = places.min(axis=0) + sides / 2

    def projections(self, trained: Run) -> list[Matrix]:
        """Return each view's projections of the map's items."""
        return [values[self.rows] for values in trained.projections]

    def placed(self, projections: list[Matrix], others: Sequence[tuple[int, Matrix]] = ()) -> list[Matrix]:
        """Return the places of each view's projections of the map's items, and then of (view, projections).

        An earlier step has its own arbitrary rotation, so all its views are turned alike to face the last.
        """
        stacked = np.vstack(_at_one_scale(projections))
        turn = polar(stacked.T @ self._stacked) @ self._axes
        # Every step fills the map alike, so that a shorter line between two views means more agreement.
        turn *= _length(self._stacked @ self._axes) / _length(stacked @ turn)
        scales = [_length(values) for values in projections]
        parts = [*enumerate(projections), *others]
        return [(values / scales[view] @ turn - self._centre) / self._sides + 0.5 for view, values in parts]

    def class_names(self, places: list[Matrix]) -> list[tuple[str, list[float]]]:
        """Return the largest classes' names at their centres, leaving out any that would cover another."""
        names, numbers = np.unique(self.full.inputs.classes(self.rows), return_inverse=True)
        points, placed = np.mean(places, axis=0), list[tuple[str, list[float]]]()
        for number in np.argsort(-np.bincount(numbers))[:_MOST_CLASS_NAMES]:
            x, y = np.median(points[numbers == number], axis=0).tolist()
            if names[number] and all(abs(x - a) > 0.25 or abs(y - b) > 0.1 for _, (a, b) in placed):
                placed.append((str(names[number][:24]), [x, y]))
        return placed


def class_colours(trained: Run, rows: Any) -> list[str | None]:
    """Return the colour of each row's first label, the same in every figure; None where it has none."""
    labels = trained.inputs.data.labels
    if labels is None:
        return [None] * len(rows)
    return [SERIES[member.argmax() % len(SERIES)] if member.any() else None for member in labels[rows]]


def rounded(values: Any) -> Any:
    """Return arrays as short lists of numbers."""
    return np.round(np.asarray(values, dtype=float), 3).tolist()


def _length(values: Matrix) -> float:
    return float(np.linalg.norm(values)) or 1.0


def _at_one_scale(projections: list[Matrix]) -> list[Matrix]:
    return [values / _length(values) for values in projections]  # only signs matter to a code
