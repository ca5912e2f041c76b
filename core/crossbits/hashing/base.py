"""What every hashing method has in common: real projections, signed and packed into codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.validation import check_paired, check_view

Callback: TypeAlias = Callable[[int, int, float], None]
"""Called after each training step with (steps done, steps at most, objective)."""


def pack_signs(projections: Matrix) -> Codes:
    """Return the packed code of each row: a bit is 1 where the value is positive."""
    return np.packbits(projections > 0, axis=1)


class Hasher(BaseEstimator, ABC):
    """A model that maps several views of an item into one Hamming space.

    `fit` sets `n_features_` and `hash_functions_` (one of each a view), and `objective_` (one value a
    training step, or none). A method with `unified` set also has `codes_`, the training items' shared codes.
    """

    # All that the commands, the collections and the app know of a method.
    title: ClassVar[str] = "This method"
    summary: ClassVar[str]  # one line
    search_caveat: ClassVar[str] = ""  # why it is a poor one to find single items with
    needs_labels: ClassVar[bool] = False
    unified: ClassVar[bool] = False
    bit_by_bit: ClassVar[bool] = False  # a training step is one more bit, not one more iteration
    reads_blocks: ClassVar[bool] = False  # a view may be on disk, or a Dask array
    # The fitted attributes that encoding needs, and the names in the stored format of those that differ.
    _stored: ClassVar[tuple[str, ...]] = ("hash_functions_",)
    _stored_as: ClassVar[dict[str, str]] = {}

    n_bits: int
    n_features_: list[int]
    objective_: list[float]
    codes_: Codes
    hash_functions_: Sequence[Callable[[Matrix], Matrix]]

    @abstractmethod
    def fit(self, views: Sequence[Any], labels: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn from one (n, n_features) matrix a view, and labels where the method uses them."""

    def _project(self, features: Matrix, view: int) -> Matrix:
        """Project rows that have passed `_checked`."""
        return self.hash_functions_[view](features)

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
        check_paired([len(rows) for rows in given.values()])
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


def check_can_train(model: Hasher, *, labelled: bool) -> None:
    """Refuse a method that needs labels for data that has none, before any work is done."""
    if model.needs_labels and not labelled:
        raise ValueError(
            f"{model.title} needs labels, and this data has fewer than two. Choose another method, "
            "such as ucmfh, plmh or cca."
        )
