"""An approximation of Multi-View Spectral Hashing (Kim, Kang and Choi, ECCV 2012).

The views' distances are merged by their geometric mean, and S is the neighbour graph under the result. With
Z the views joined, bit j's unit vector w maximises

    w'Z'SZw - decorrelation * the sum over earlier bits l of (w'Z'Z w_l)^2

An item's code is sign(zW), from all its views.

Only the outline is the paper's, taken from its abstract. Every formula is a reconstruction, and the graph is
exact where the paper's is approximate. Encoding one view is an extension; see `IntegratedHasher`.

>>> MVSH(n_bits=32, random_state=0).fit([images, texts]).encode_joint([new_images, new_texts])
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse

from crossbits.hashing.base import Callback, Count, Positive, Views
from crossbits.hashing.baselines.linear import IntegratedHasher, fill_bits, leading_signs, unit_views
from crossbits.hashing.baselines.sampling import sample_items
from crossbits.hashing.common.algebra import squared_distances
from crossbits.utils.arrays import Matrix

_MOST_AXES = 256  # each bit is an eigenproblem of this size


@dataclass(eq=False, repr=False, kw_only=True)
class MVSH(IntegratedHasher):
    """One code from all of an item's views, learned a bit at a time from one merged neighbour graph.

    `decorrelation` is in units of the top eigenvalue of Z'SZ over the squared top eigenvalue of Z'Z. Bits
    are sought among Z's 256 leading principal axes; once none gains, the rest are random mixtures. The
    distances are n by n, so training uses a random `max_items` of a larger set.
    """

    reconstructed = True
    summary = "Baseline, approximated: one code from all of an item's views. Not for search across views."
    search_caveat = "MVSH is made for items with every view; from one view it can only guess the code."

    n_neighbors: Count = 10
    decorrelation: Positive = 0.3
    max_items: int = 3_000

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        chosen = sample_items("MVSH", len(views[0]), self.max_items, rng)
        principal = unit_views([rows[chosen] for rows in views])
        graph = merged_graph([view.points for view in principal], self.n_neighbors)
        joined = np.hstack([view.points for view in principal])
        variances, axes = (part[..., -_MOST_AXES:] for part in np.linalg.eigh(joined.T @ joined))
        points = joined @ axes
        local = points.T @ (graph @ points)
        best = axes @ sequential_directions(local, variances, self.decorrelation, self.n_bits)
        self._set_maps(principal, fill_bits(best * leading_signs(best), self.n_bits, rng))
        return self


def merged_graph(views: list[Matrix], n_neighbors: int) -> scipy.sparse.csr_array:
    """Return exp(-D^2 / s^2) between nearest neighbours, for D the geometric mean of the views' distances.

    s is the neighbours' mean distance, so the views' own scales cancel.
    """
    n_items, count = len(views[0]), min(n_neighbors, len(views[0]) - 1)
    merged = np.zeros((n_items, n_items))
    for points in views:
        merged += np.log(squared_distances(points, points) + 1e-12)  # copies are at distance 0
    np.fill_diagonal(merged, np.inf)
    nearest = np.argpartition(merged, count - 1, axis=1)[:, :count]
    distances = np.exp(np.take_along_axis(merged, nearest, axis=1) / (2 * len(views))).ravel()
    places = np.repeat(np.arange(n_items), count), nearest.ravel()
    graph = scipy.sparse.csr_array((np.exp(-((distances / distances.mean()) ** 2)), places), merged.shape)
    return graph.maximum(graph.T)


def sequential_directions(local: Matrix, variances: Matrix, decorrelation: float, most: int) -> Matrix:
    """Return each bit's direction while one still gains, given Z'SZ and the diagonal Z'Z."""
    remaining, top = local.copy(), (len(local) - 1,) * 2
    largest = np.abs(np.linalg.eigvalsh(local)).max()
    directions: list[Matrix] = []
    while len(directions) < most:
        (gain,), vector = scipy.linalg.eigh(remaining, subset_by_index=top)
        if directions and gain < 1e-9 * largest:
            break
        directions.append(vector[:, 0])
        overlap = variances / variances.max() * vector[:, 0]
        remaining -= decorrelation * largest * np.outer(overlap, overlap)
    return np.transpose(directions)
