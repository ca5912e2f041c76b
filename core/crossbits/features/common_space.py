"""A space in which a picture's and a text's features can be compared, learned from pairs by ridge CCA.

A hashing model's projections give one too, but they are shaped for their signs, and UCMFH's follow the texts
whether or not the pictures can predict them. This keeps only what the two views agree on.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossbits.utils.arrays import Matrix
from crossbits.utils.serialise import storable

# `python -m benchmarks.tuning.classic photos` compares these with others.
RIDGES = (0.002, 0.001)  # each a share of its view's variance
CORRELATION_POWER = 1.5


@storable
@dataclass(frozen=True, eq=False)
class CommonSpace:
    """Each view's mean, (n_features,), and canonical directions, (n_features, n_axes)."""

    means: list[Matrix]
    directions: list[Matrix]

    @classmethod
    def learn(cls, pictures: Matrix, texts: Matrix, n_axes: int) -> Self:
        """Find the directions in which paired rows agree most, weighted by how well they do."""
        means = [rows.mean(axis=0, dtype=np.float64).astype(np.float32) for rows in (pictures, texts)]
        views = [pictures - means[0], texts - means[1]]
        whiteners = [_whitener(rows, ridge) for rows, ridge in zip(views, RIDGES, strict=True)]
        agreement = whiteners[0].T @ (views[0].T @ views[1] / len(texts)) @ whiteners[1]
        left, correlations, right = np.linalg.svd(agreement, full_matrices=False)
        emphasis = correlations[:n_axes] ** CORRELATION_POWER
        directions = [whiteners[0] @ left[:, :n_axes], whiteners[1] @ right[:n_axes].T]
        return cls(means, [(part * emphasis).astype(np.float32) for part in directions])

    def project(self, features: Matrix, view: int) -> Matrix:
        """Return rows of pictures' (view 0) or texts' (view 1) features in the space."""
        return (features - self.means[view]) @ self.directions[view]


def _whitener(centred: Matrix, ridge: float) -> Matrix:
    variances, axes = np.linalg.eigh((centred.T @ centred / len(centred)).astype(np.float64))
    return axes / np.sqrt(variances.clip(0) + ridge * variances.clip(0).sum() + 1e-12)
