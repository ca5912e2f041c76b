"""What CHMIS and MVSH share: a code is a linear map of all of an item's views at once."""

import numpy as np

from crossbits.hashing.base import Hasher
from crossbits.hashing.baselines.linear import View
from crossbits.utils.arrays import Matrix

_RIDGE = 0.3


class IntegratedHasher(Hasher):
    """A method whose own code is `encode_joint` of every view.

    Neither paper can encode an item that lacks a view. Here `encode` estimates the joint projection from one
    view, by ridge regression. That view's own terms of the sum would not do: they can oppose another view's.
    """

    _stored = ("hash_functions_", "joint_terms_")

    def _keep(self, views: list[View], weights: Matrix) -> None:
        """Store a map, (all the views' coordinates, n_bits), and each view's estimate of it."""
        parts = np.split(weights, np.cumsum([view.points.shape[1] for view in views])[:-1])
        projections = np.hstack([view.points for view in views]) @ weights
        self.joint_terms_ = [view.hash_function(part) for view, part in zip(views, parts, strict=True)]
        self.hash_functions_ = [view.hash_function(view.regress(projections, _RIDGE)) for view in views]

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        if len(given) < len(self.joint_terms_):
            return super()._project_joint(given)
        return np.sum([self.joint_terms_[view](features) for view, features in given.items()], axis=0)
