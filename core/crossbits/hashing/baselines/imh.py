"""Inter-Media Hashing (Song, Yang, Yang, Huang and Shen, SIGMOD 2013), for paired items.

Finds orthonormal codes F that minimise, summed over the views, the loss of a ridge regression from the view
onto F plus graph_weight tr(F'LF), L being the Laplacian of the view's neighbour graph. The regressions, cut
at their medians, are the hash functions.

>>> IMH(n_bits=16, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import laplacian

from crossbits.hashing.base import Record
from crossbits.hashing.baselines.linear import (
    LinearHasher,
    agreeing,
    fill_bits,
    lowest_balanced,
    medians,
    principal_views,
)
from crossbits.hashing.baselines.sampling import sample_items
from crossbits.hashing.common.algebra import neighbor_graph
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_choice, check_count, check_real

_MOST_ITEMS = 20_000  # An n-by-n matrix is then 3.2 GB, and the eigenproblem needs three.


@dataclass(eq=False, repr=False)
class IMH(LinearHasher):
    """Codes that keep each view's neighbours together and that each view can predict.

    `ridge` is the paper's beta, in units of a view's mean variance, and `graph_weight` its lambda. The
    eigenproblem is n by n, so training uses a random `max_items` of a larger set. `skip_opposed` drops the
    eigenvectors on which the views' regressions disagree.
    """

    summary = "Baseline: codes that keep each view's neighbours together."

    n_bits: int = 32
    _: KW_ONLY
    n_neighbors: int = 5
    graph_weight: float = 0.1
    ridge: float = 0.3
    skip_opposed: bool = True
    max_items: int = 3_000
    random_state: int | None = None

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_real("graph_weight", self.graph_weight)
        check_real("ridge", self.ridge)
        check_choice("skip_opposed", self.skip_opposed, (True, False))
        chosen = sample_items("IMH", len(views[0]), self.max_items, rng, limit=_MOST_ITEMS)
        principal = principal_views([rows[chosen] for rows in views])

        cost = len(principal) * np.eye(len(chosen))
        for view in principal:
            whitened = view.points * view.whitener(self.ridge)
            cost -= whitened @ whitened.T
            unit_points = view.points / np.sqrt(view.axes.eigenvalues.sum() / len(chosen))
            cost += self.graph_weight * laplacian(neighbor_graph(unit_points, self.n_neighbors)).toarray()
        codes = lowest_balanced(cost, min(self.n_bits, len(cost) - 1))
        regressions = [view.whitener(self.ridge)[:, None] ** 2 * view.points.T for view in principal]
        if self.skip_opposed:
            fitted = [view.points @ (onto @ codes) for view, onto in zip(principal, regressions, strict=True)]
            codes = codes[:, agreeing(fitted)]
        codes = fill_bits(codes, self.n_bits, rng)

        weights = [onto @ codes for onto in regressions]
        cuts = [medians(view.points @ part) for view, part in zip(principal, weights, strict=True)]
        self._keep(principal, weights, cuts)
