"""Parametric Local Multimodal Hashing (Zhai, Chang, Zhen, Liu, Chen and Gao, 2013).

Each item is projected by a blend of its nearest anchors' linear maps, so a bit's boundary can bend. Bits are
learned one at a time, each maximising w'ZSZ'w / w'Fw (Eq. 8); the pairs that it gets wrong then gain weight.

    model = PLMH(n_bits=16, random_state=0).fit([images, texts], labels)
    codes = model.encode(images, view=0)
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from crossbits.arrays import Matrix
from crossbits.hashing.base import Callback, Hasher
from crossbits.hashing.checks import check_choice, check_count, check_real, check_views
from crossbits.hashing.plmh_coding import LocalHash, fit_coder
from crossbits.hashing.plmh_similarity import Similarity, cross_blocks, neighbor_graph, read_labels
from crossbits.hashing.plmh_smoother import MOST_EXACT, DeflatedSmoother, ExactSmoother, LandmarkSmoother
from crossbits.hashing.plmh_solver import best_bit


class _Settings(NamedTuple):
    n_nearest_anchors: int
    mu: float
    ridge: float
    eta: float
    alpha: float


_WITH_LABELS = _Settings(n_nearest_anchors=3, mu=0.1, ridge=0.3, eta=1.0, alpha=0.3)
_WITH_FEW_PAIRS = _Settings(n_nearest_anchors=8, mu=0.3, ridge=3.0, eta=0.3, alpha=0.0)


class PLMH(Hasher):
    """Locally linear hash functions, learned bit by bit from labels, sampled pairs or pairing alone."""

    _stored = ("hashes_",)

    def __init__(
        self,
        n_bits: int = 32,
        *,
        n_anchors: int = 50,
        n_nearest_anchors: int | None = None,
        n_neighbors: int = 8,
        mu: float | None = None,
        pair_share: float = 1.0,
        ridge: float | Sequence[float] | None = None,
        eta: float | None = None,
        alpha: float | None = None,
        balance: bool = True,
        root: bool = True,
        tol: float = 0.02,
        max_iter: int = 30,
        random_state: int | None = None,
    ) -> None:
        self.n_bits = n_bits
        self.n_anchors = n_anchors
        self.n_nearest_anchors = n_nearest_anchors
        self.n_neighbors = n_neighbors
        self.mu = mu
        self.pair_share = pair_share
        self.ridge = ridge
        self.eta = eta
        self.alpha = alpha
        self.balance = balance
        self.root = root
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, views: Sequence[Any], labels: Any = None, *, callback: Callback | None = None) -> Self:
        """Run Algorithm 2. For unpaired views, pass `labels` as one entry a view."""
        matrices = check_views(views, paired=False)
        sizes = [len(rows) for rows in matrices]
        members, paired = read_labels(labels, sizes)
        auto = _WITH_LABELS if members[0].any() and self.pair_share == 1 else _WITH_FEW_PAIRS
        s = auto._replace(**{k: getattr(self, k) for k in auto._fields if getattr(self, k) is not None})
        rng = np.random.default_rng(self.random_state)
        dtype = np.float32 if self.tol >= 1e-2 else np.float64
        coders, smoothers, graphs, self.anchors_ = [], [], [], []
        with threadpool_limits(1 if max(sizes) <= MOST_EXACT else None):
            for rows, ridge in zip(matrices, np.broadcast_to(s.ridge, len(sizes)), strict=True):
                coder, points, anchors = fit_coder(rows, self.n_anchors, s.n_nearest_anchors, self.root, rng)
                weights = coder.weights(points)
                smoother = (
                    ExactSmoother(points, weights, ridge, dtype)
                    if len(rows) <= MOST_EXACT
                    else LandmarkSmoother(points, weights, ridge, dtype, rng)
                )
                coders.append(coder)
                smoothers.append(DeflatedSmoother(smoother, self.n_bits))
                graphs.append(neighbor_graph(points, self.n_neighbors, s.mu))
                self.anchors_.append(rows[anchors])
            similarity = Similarity(
                graphs, cross_blocks(members, paired, self.pair_share, self.balance, rng), sizes
            )
            spans = similarity.spans

            def smooth(targets: Matrix) -> Matrix:
                return np.concatenate(
                    [each(targets[span]) for each, span in zip(smoothers, spans, strict=True)]
                )

            self.objective_ = []
            sources = [np.empty((size, self.n_bits)) for size in sizes]
            for k in range(self.n_bits):
                rho, targets, values = best_bit(
                    similarity, smooth, rng.standard_normal(sum(sizes)), self.tol, self.max_iter
                )
                bit = []
                for each, span, source in zip(smoothers, spans, sources, strict=True):
                    size = np.sqrt(np.mean(values[span] ** 2)) or 1.0
                    source[:, k] = each.undeflated(targets[span]) / size
                    bit.append(values[span] / size)
                    each.penalise(bit[-1], s.eta)
                if s.alpha:
                    similarity.reweight(bit, s.alpha)
                self.objective_.append(rho)
                if callback:
                    callback(k + 1, self.n_bits, rho)
            self.hashes_ = [
                LocalHash(coder, *(part.astype(np.float32) for part in each.smoother.anchor_maps(source)))
                for coder, each, source in zip(coders, smoothers, sources, strict=True)
            ]
        self.n_features_ = [rows.shape[1] for rows in matrices]
        return self

    def _project(self, features: Matrix, view: int) -> Matrix:
        return self.hashes_[view].project(features)
