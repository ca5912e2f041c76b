"""Inter-Media Hashing (Song, Yang, Yang, Huang and Shen, SIGMOD 2013), for paired items.

Finds orthonormal codes F that minimise, summed over the views, the loss of a ridge regression from the view
onto F plus graph_weight tr(F'LF), L being the Laplacian of the view's neighbour graph. The regressions, cut
at their medians, are the hash functions.

>>> IMH(n_bits=16, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse.csgraph import laplacian

from crossbits.hashing.base import Callback, Count, Flag, NonNegative, Views
from crossbits.hashing.baselines import linear
from crossbits.hashing.baselines.sampling import sample_items
from crossbits.hashing.common.algebra import neighbor_graph

_MOST_ITEMS = 20_000  # An n-by-n matrix is then 3.2 GB, and the eigenproblem needs three.


@dataclass(eq=False, repr=False, kw_only=True)
class IMH(linear.LinearHasher):
    """Codes that keep each view's neighbours together and that each view can predict.

    `ridge` is the paper's beta, in units of a view's mean variance, and `graph_weight` its lambda. The
    eigenproblem is n by n, so training uses a random `max_items` of a larger set. `skip_opposed` drops the
    eigenvectors on which the views' regressions disagree.
    """

    summary = "Baseline: codes that keep each view's neighbours together."

    n_neighbors: Count = 5
    graph_weight: NonNegative = 0.1
    ridge: NonNegative = 0.3
    skip_opposed: Flag = True
    max_items: int = 3_000

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        chosen = sample_items("IMH", len(views[0]), self.max_items, rng, limit=_MOST_ITEMS)
        principal = linear.principal_views([rows[chosen] for rows in views])

        cost = len(principal) * np.eye(len(chosen))
        for view in principal:
            whitened = view.points * view.whitener(self.ridge)
            cost -= whitened @ whitened.T
            unit_points = view.points / np.sqrt(view.axes.eigenvalues.sum() / len(chosen))
            cost += self.graph_weight * laplacian(neighbor_graph(unit_points, self.n_neighbors)).toarray()
        codes = linear.lowest_balanced(cost, min(self.n_bits, len(cost) - 1))
        regressions = [view.whitener(self.ridge)[:, None] ** 2 * view.points.T for view in principal]
        if self.skip_opposed:
            fitted = [view.points @ (onto @ codes) for view, onto in zip(principal, regressions, strict=True)]
            codes = codes[:, linear.agreeing(fitted)]
        codes = linear.fill_bits(codes, self.n_bits, rng)
        self._set_maps_cut_at_medians(principal, [onto @ codes for onto in regressions])
        return self
