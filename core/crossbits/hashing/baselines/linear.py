"""What the linear baselines share: a linear map and a threshold per bit, learned on principal axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from numpy.typing import NDArray

from crossbits.hashing.base import CONSTANT_VIEW, BuiltInHasher, CollapseError
from crossbits.hashing.common.blocks import open_views
from crossbits.hashing.common.hash_functions import LinearHash
from crossbits.hashing.common.pca import PrincipalAxes, fit_pca, scaling_for
from crossbits.utils.arrays import Matrix

_MOST_DENSE = 32  # rows or columns, for a full SVD
_RIDGE = 0.3


@dataclass(frozen=True)
class PrincipalView:
    """One view's training items, centred and scaled, as coordinates Z for which Z'Z is diagonal."""

    axes: PrincipalAxes
    points: Matrix

    def penalty(self, ridge: float) -> float:
        """Return what is added to the diagonal of Z'Z: `ridge` times a feature's mean sum of squares."""
        return ridge * float(self.axes.eigenvalues.sum()) / len(self.axes.mean)

    def whitener(self, ridge: float) -> Matrix:
        """Return the diagonal of (Z'Z + penalty)^-1/2."""
        return 1 / np.sqrt(self.axes.eigenvalues + self.penalty(ridge))

    def regress(self, targets: Matrix, ridge: float) -> Matrix:
        """Return the ridge regression of `targets` on the coordinates."""
        return self.whitener(ridge)[:, None] ** 2 * (self.points.T @ targets)

    def hash_function(self, weights: Matrix) -> LinearHash:
        """Return the function that maps the training items to Z @ weights."""
        return LinearHash(self.axes.mean, self.axes.on_features(weights))


class LinearHasher(BuiltInHasher):
    """A method whose bit is the sign of (x - mean) w - threshold."""

    _stored = ("means_", "weights_", "thresholds_")

    def _set_maps(
        self, views: list[PrincipalView], weights: Sequence[Matrix], cuts: Matrix | None = None
    ) -> None:
        """Store maps given on the coordinates, and their thresholds, (n_views, n_bits), by default 0."""
        cuts = np.zeros((len(views), self.n_bits)) if cuts is None else cuts
        self.means_ = [view.axes.mean for view in views]
        self.weights_, self.thresholds_ = [], []
        for view, part, cut in zip(views, weights, cuts, strict=True):
            spread = spreads(view.points @ part)
            self.weights_.append(view.axes.on_features(part / spread))
            self.thresholds_.append(cut / spread)

    def _set_maps_cut_at_medians(self, views: list[PrincipalView], weights: Sequence[Matrix]) -> None:
        cuts = [medians(view.points @ part) for view, part in zip(views, weights, strict=True)]
        self._set_maps(views, weights, np.array(cuts))

    def _project(self, features: Matrix, view: int) -> Matrix:
        return LinearHash(self.means_[view], self.weights_[view])(features) - self.thresholds_[view]


class IntegratedHasher(BuiltInHasher):
    """A method whose own code is `encode_joint` of every view.

    Neither paper can encode an item that lacks a view. Here `encode` estimates the joint projection from one
    view, by ridge regression. That view's own terms of the sum would not do: they can oppose another view's.
    """

    _stored = ("hash_functions_", "joint_terms_")

    def _set_maps(self, views: list[PrincipalView], weights: Matrix) -> None:
        """Store a map, (all the views' coordinates, n_bits), and each view's estimate of it."""
        parts = split_by_view(weights, views)
        projections = np.hstack([view.points for view in views]) @ weights
        self.joint_terms_ = [view.hash_function(part) for view, part in zip(views, parts, strict=True)]
        self.hash_functions_ = [view.hash_function(view.regress(projections, _RIDGE)) for view in views]

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        if len(given) < len(self.joint_terms_):
            return super()._project_joint(given)
        return np.sum([self.joint_terms_[view](features) for view, features in given.items()], axis=0)


def principal_views(matrices: Sequence[Matrix]) -> list[PrincipalView]:
    """Return each view on its principal axes."""
    scaling = scaling_for(*((rows - rows[0]).var(axis=0) for rows in matrices))
    pca = fit_pca(open_views(matrices), scaling)
    views = []
    for index, (axes, rows) in enumerate(zip(pca.axes, matrices, strict=True)):
        if len(axes.eigenvalues) == 0:
            raise CollapseError(CONSTANT_VIEW, index)
        views.append(PrincipalView(axes, axes.coordinates(rows)))
    return views


def unit_views(matrices: Sequence[Matrix]) -> list[PrincipalView]:
    """Return each view on its principal axes, with a mean square row length of 1."""
    views = []
    for view in principal_views(matrices):
        axes, gain = view.axes, view.axes.variance**-0.5
        scaled = replace(axes, gains=gain * axes.gains, eigenvalues=gain**2 * axes.eigenvalues)
        views.append(PrincipalView(scaled, gain * view.points))
    return views


def split_by_view(stacked: Matrix, views: list[PrincipalView]) -> list[Matrix]:
    """Return each view's rows of a matrix that has a row for every coordinate of every view."""
    return np.split(stacked, np.cumsum([view.points.shape[1] for view in views])[:-1])


def spreads(values: Matrix) -> Matrix:
    """Return what to divide each bit's projections by, so that the views count alike when joined."""
    deviations = values.std(axis=0)
    return np.where(deviations == 0, 1, deviations)


def medians(values: Matrix) -> Matrix:
    """Return each column's median, but never an item's own value, where rounding would decide its bit."""
    middle = len(values) // 2
    return np.sort(values, axis=0)[middle - 1 : middle + 1].mean(axis=0)


def top_singular_pair(matrix: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
    """Return the unit vectors p and q that maximise p' matrix q."""
    if min(matrix.shape) <= _MOST_DENSE or not matrix.any():
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
    else:
        start = rng.standard_normal(min(matrix.shape))
        left, _, right = scipy.sparse.linalg.svds(matrix / np.abs(matrix).max(), k=1, v0=start, tol=1e-4)
    sign = leading_signs(left[:, :1])
    return sign * left[:, 0], sign * right[0]


def leading_signs(vectors: Matrix) -> Matrix:
    """Return the sign of each column's largest entry, to fix an eigenvector's arbitrary sign."""
    return np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def lowest_balanced(cost: Matrix, count: int) -> Matrix:
    """Return the V with V'V = I and V'1 = 0 that minimises tr(V' cost V), overwriting `cost`.

    The constant vector must be an eigenvector of `cost`.
    """
    # The constant vector is no code; this moves it past all the others.
    cost += 2 * np.abs(cost).sum(axis=1).max() / len(cost)
    _, vectors = scipy.linalg.eigh(cost, subset_by_index=(0, count - 1), overwrite_a=True)
    return vectors * leading_signs(vectors)


def fill_bits(directions: Matrix, n_bits: int, rng: np.random.Generator) -> Matrix:
    """Return n_bits columns: the directions, then random mixtures of them where they are too few."""
    count = directions.shape[1]
    return np.hstack([directions, directions @ rng.standard_normal((n_bits - count, count)).T])


def agreeing(projections: Sequence[Matrix]) -> NDArray[np.bool_]:
    """Return which bits the views agree on more than not, given each view's (n, n_bits) projections.

    The relaxed eigenproblems also return directions on which one view is the other's negative. Such a bit
    shifts similar items apart. If every bit is so, the first is kept.
    """
    overlaps = np.sum([np.sum(left * right, axis=0) for left, right in combinations(projections, 2)], axis=0)
    kept = overlaps > 1e-9 * np.abs(overlaps).max()
    if not kept.any():
        kept[0] = True
    return kept
