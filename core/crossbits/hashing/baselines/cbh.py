"""An approximation of Cluster-Based Hashing (Rafailidis and Crestani, SIGIR 2016).

Each view is clustered, and the items' soft memberships of all the clusters are joined as one more view. Over
each such view F's factors V_F and basis U_F, and a consensus V, it minimises

    the sum over F of |F - V_F U_F|^2 + consensus_weight |V_F - V|^2 + gamma (|U_F|^2 + |V_F|^2)

A view's hash function is a ridge regression onto V, cut at its median, where a bit's entropy is greatest.

Only the outline is the paper's, taken from its abstract. Every formula is a reconstruction.

>>> CBH(n_bits=32, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans2

from crossbits.hashing.base import Record
from crossbits.hashing.baselines.linear import LinearHasher, medians, unit_views
from crossbits.hashing.common.algebra import misfit, ridge_regression, squared_distances, squares
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_count, check_real

_KMEANS_ROUNDS = 15


@dataclass(eq=False, repr=False)
class CBH(LinearHasher):
    """Joint factorisation of any number of views and of their clusters.

    `n_clusters` is for each view. `ridge` is added to each view's covariance, in units of its mean variance.
    `objective_` is per item.
    """

    reconstructed = True
    summary = "Baseline, approximated: factorises the views together with their clusters."
    _most_bits = 8_192  # every iteration works on matrices of bits by bits

    n_bits: int = 32
    _: KW_ONLY
    n_clusters: int = 20
    consensus_weight: float = 1.0
    gamma: float = 1.0
    ridge: float = 0.1
    max_iter: int = 30
    random_state: int | None = None

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        check_count("n_clusters", self.n_clusters, least=2, most=10_000)
        check_real("consensus_weight", self.consensus_weight, positive=True)
        check_real("gamma", self.gamma, positive=True)
        check_real("ridge", self.ridge)
        check_count("max_iter", self.max_iter)
        principal = unit_views(views)
        clusters = np.hstack([memberships(view.points, self.n_clusters, rng) for view in principal])
        clusters -= clusters.mean(axis=0)
        clusters /= np.sqrt(squares(clusters) / len(clusters)) or 1
        consensus = self._factorise([*(view.points for view in principal), clusters], rng, record)
        weights = [view.regress(consensus, self.ridge) for view in principal]
        cuts = [medians(view.points @ part) for view, part in zip(principal, weights, strict=True)]
        self._keep(principal, weights, cuts)

    def _factorise(self, tables: list[Matrix], rng: np.random.Generator, record: Record) -> Matrix:
        """Return the consensus V."""
        tie, gamma = self.consensus_weight, self.gamma
        consensus = 0.1 * rng.standard_normal((len(tables[0]), self.n_bits))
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
            record(loss / len(consensus))
        return consensus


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
