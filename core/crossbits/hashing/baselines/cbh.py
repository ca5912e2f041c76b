"""An approximation of Cluster-Based Hashing (Rafailidis and Crestani, SIGIR 2016).

Each view is clustered, and the items' soft memberships of all the clusters are joined as one more view. Over
each such view F's factors V_F and basis U_F, and a consensus V, it minimises

    the sum over F of |F - V_F U_F|^2 + consensus_weight |V_F - V|^2 + gamma (|U_F|^2 + |V_F|^2)

A view's hash function is a ridge regression onto V, cut at its median, where a bit's entropy is greatest.

Only the outline is the paper's, taken from its abstract. Every formula is a reconstruction.

>>> CBH(n_bits=32, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.cluster.vq import kmeans2

from crossbits.hashing.base import Callback, Count, NonNegative, Positive, Views
from crossbits.hashing.baselines.linear import LinearHasher, unit_views
from crossbits.hashing.common.algebra import misfit, ridge_regression, squared_distances, squares
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_count

_KMEANS_ROUNDS = 15


@dataclass(eq=False, repr=False, kw_only=True)
class CBH(LinearHasher):
    """Joint factorisation of any number of views and of their clusters.

    `n_clusters` is for each view. `ridge` is added to each view's covariance, in units of its mean variance.
    `objective_` is per item.
    """

    reconstructed = True
    summary = "Baseline, approximated: factorises the views together with their clusters."
    _most_bits = 8_192  # every iteration works on matrices of bits by bits

    n_clusters: int = 20
    consensus_weight: Positive = 1.0
    gamma: Positive = 1.0
    ridge: NonNegative = 0.1
    max_iter: Count = 30

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        check_count("n_clusters", self.n_clusters, least=2, most=10_000)
        principal = unit_views(views)
        clusters = np.hstack([memberships(view.points, self.n_clusters, rng) for view in principal])
        clusters -= clusters.mean(axis=0)
        clusters /= np.sqrt(squares(clusters) / len(clusters)) or 1
        tables = [*(view.points for view in principal), clusters]

        tie, gamma = self.consensus_weight, self.gamma
        consensus = 0.1 * rng.standard_normal((len(clusters), self.n_bits))
        factors = [consensus] * len(tables)
        for _ in range(self.max_iter):
            loss = 0.0
            for index, table in enumerate(tables):
                basis = ridge_regression(factors[index], table, gamma)
                inverse = np.linalg.inv(basis @ basis.T + (tie + gamma) * np.eye(self.n_bits))
                own = factors[index] = (table @ basis.T + tie * consensus) @ inverse
                loss += misfit(table, own, basis) + gamma * (squares(basis) + squares(own))
            consensus = np.mean(factors, axis=0)
            loss += tie * sum(squares(own - consensus) for own in factors)
            self._report_step(loss / len(consensus), callback)
        self._set_maps_cut_at_medians(principal, [view.regress(consensus, self.ridge) for view in principal])
        return self


def memberships(points: Matrix, n_clusters: int, rng: np.random.Generator) -> Matrix:
    """Return exp(-d / mean d), for d a squared distance to a k-means centre, with rows that sum to 1."""
    centres = points[rng.permutation(len(points))[:n_clusters]]
    # scikit-learn's KMeans moves the centre of an empty cluster. This leaves it, and warns.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres, _ = kmeans2(points, centres, _KMEANS_ROUNDS, minit="matrix")
    distances = squared_distances(points, centres)
    closeness = np.exp((distances.min(axis=1, keepdims=True) - distances) / (distances.mean() or 1))
    return closeness / closeness.sum(axis=1, keepdims=True)
