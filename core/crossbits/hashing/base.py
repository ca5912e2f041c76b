"""What every hashing method has in common: real projections, signed and packed into codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.validation import check_view

Callback: TypeAlias = Callable[[int, int, float], None]
"""Called after each training step with (steps done, steps at most, objective)."""


def pack_signs(projections: Matrix) -> Codes:
    """Return the packed code of each row: a bit is 1 where the value is positive."""
    return np.packbits(projections > 0, axis=1)


class Hasher(BaseEstimator, ABC):
    """A model that maps several views of an item into one Hamming space.

    `fit` sets `n_features_` (one width a view) and `objective_` (one value a training step, empty for a
    closed-form method). A method with `unified` set also has `codes_`, the training items' shared codes.
    """

    needs_labels: ClassVar[bool] = False
    unified: ClassVar[bool] = False
    # The fitted attributes that encoding needs. A collection stores them by these names.
    _stored: ClassVar[tuple[str, ...]]

    n_bits: int
    n_features_: list[int]
    objective_: list[float]
    codes_: Codes

    @abstractmethod
    def fit(self, views: Sequence[Any], labels: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn from one (n, n_features) matrix a view, and labels where the method uses them."""

    @abstractmethod
    def _project(self, features: Matrix, view: int) -> Matrix:
        """Project rows that have passed `_checked`."""

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        return np.sum([self._project(features, view) for view, features in given.items()], axis=0)

    def project(self, features: Any, view: int) -> Matrix:
        """Return the real values, (n, n_bits), whose signs are the code of one view's features."""
        return self._project(self._checked(features, view), view)

    def project_joint(self, views: Sequence[Any]) -> Matrix:
        """Return one projection, (n, n_bits), from all the views given; None marks a missing view."""
        check_is_fitted(self)
        if len(views) != len(self.n_features_):
            raise ValueError(
                f"The model has {len(self.n_features_)} views but got {len(views)}; "
                "pass None for a missing view."
            )
        given = {view: self._checked(rows, view) for view, rows in enumerate(views) if rows is not None}
        if not given:
            raise ValueError("Every view is None; give at least one.")
        lengths = [len(rows) for rows in given.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"The views must have one row an item each, but have {lengths} rows.")
        if len(given) == 1:
            ((view, rows),) = given.items()
            return self._project(rows, view)
        return self._project_joint(given)

    def encode(self, features: Any, view: int) -> Codes:
        """Return packed codes, (n, ceil(n_bits / 8)), from one view's features."""
        return pack_signs(self.project(features, view))

    def encode_joint(self, views: Sequence[Any]) -> Codes:
        """Return one packed code an item from all the views given; None marks a missing view."""
        return pack_signs(self.project_joint(views))

    def _checked(self, features: Any, view: int) -> Matrix:
        check_is_fitted(self)
        if view not in range(len(self.n_features_)):
            raise ValueError(f"view must be from 0 to {len(self.n_features_) - 1}, got {view!r}.")
        rows = check_view(features, view)
        if rows.shape[1] != self.n_features_[view]:
            raise ValueError(
                f"View {view} was fitted with {self.n_features_[view]} features but got {rows.shape[1]}."
            )
        return rows
