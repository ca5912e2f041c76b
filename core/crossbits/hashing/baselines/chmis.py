"""Composite Hashing with Multiple Information Sources (Zhang, Wang and Si, SIGIR 2011), weights adjusted.

With Lap the sum of the views' neighbour-graph Laplacians, and Z = [a_1 X_1, a_2 X_2, ...] for view weights a
that sum to 1, it minimises

    graph_weight tr(V' Lap V) + |V - ZW|^2 + ridge |W|^2

over W, a, and real codes V with V'V = nI and V'1 = 0. An item's code is sign(zW), from all its views.

The objective is the CMFH paper's Eq. 3. The solver and the graph are reconstructions. Encoding one view is
an extension; see `IntegratedHasher`.

>>> CHMIS(n_bits=32, random_state=0).fit([images, texts]).encode_joint([new_images, new_texts])
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.optimize
from scipy.sparse.csgraph import laplacian

from crossbits.hashing.base import Callback, Count, NonNegative, Positive, Views
from crossbits.hashing.baselines import linear
from crossbits.hashing.baselines.sampling import sample_items
from crossbits.hashing.common.algebra import neighbor_graph, squares
from crossbits.utils.arrays import Matrix


@dataclass(eq=False, repr=False, kw_only=True)
class CHMIS(linear.IntegratedHasher):
    """One code from all of an item's views, which keeps each view's neighbours together.

    `ridge` is in units of a feature's mean variance. The eigenproblem is n by n, so training uses a random
    `max_items` of a larger set. `objective_` is per item.
    """

    reconstructed = True
    summary = "Baseline: one code from all of an item's views. Not made for search across views."
    search_caveat = "CHMIS is made for items with every view; from one view it can only guess the code."

    n_neighbors: Count = 7
    graph_weight: NonNegative = 1.0
    ridge: Positive = 30.0
    max_items: int = 1_000
    max_iter: Count = 3

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        chosen = sample_items("CHMIS", len(views[0]), self.max_items, rng)
        principal = linear.unit_views([rows[chosen] for rows in views])
        laplacians = [laplacian(neighbor_graph(view.points, self.n_neighbors)) for view in principal]
        graph = self.graph_weight * sum(laplacians)
        ranks = [view.points.shape[1] for view in principal]
        n_items = len(chosen)
        penalty = self.ridge * n_items / sum(rows.shape[1] for rows in views)
        count = min(self.n_bits, n_items - 1)

        shares = np.full(len(principal), 1 / len(principal))
        for _ in range(self.max_iter):
            joined = np.hstack([share * view.points for share, view in zip(shares, principal, strict=True)])
            regression = np.linalg.solve(joined.T @ joined + penalty * np.eye(sum(ranks)), joined.T)
            codes = np.sqrt(n_items) * linear.lowest_balanced(graph - joined @ regression, count)
            weights = regression @ codes
            parts = zip(principal, linear.split_by_view(weights, principal), strict=True)
            fits = [view.points @ part for view, part in parts]
            shares = best_shares(fits, codes, shares)
            loss = squares(codes - np.tensordot(shares, fits, 1)) + penalty * squares(weights)
            self._report_step((loss + np.vdot(codes, graph @ codes)) / n_items, callback)
        weights = linear.fill_bits(weights, self.n_bits, rng)
        self._set_maps(principal, np.repeat(shares, ranks)[:, None] * weights)
        return self


def best_shares(fits: Views, codes: Matrix, start: Matrix) -> Matrix:
    """Return the weights, summing to 1, under which the views' fits add up nearest to the codes."""
    flat = np.reshape(fits, (len(fits), -1))
    gram, target = flat @ flat.T / codes.size, flat @ codes.ravel() / codes.size
    return scipy.optimize.minimize(
        lambda shares: (shares @ (gram @ shares - 2 * target), 2 * (gram @ shares - target)),
        start,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(fits),
        constraints=scipy.optimize.LinearConstraint(np.ones(len(fits)), 1, 1),
        tol=1e-12,
    ).x
