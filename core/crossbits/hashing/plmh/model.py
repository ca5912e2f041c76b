"""Parametric Local Multimodal Hashing (Zhai, Chang, Zhen, Liu, Chen and Gao, 2013).

Each item is projected by a blend of its nearest anchors' linear maps, so a bit's boundary can bend. Bits are
learned one at a time, each maximising w'ZSZ'w / w'Fw (Eq. 8); the pairs that it gets wrong then gain weight.

reference.py forms Z, S and F, and calls eigh for each bit. They do not fit in memory at real sizes, so this
class keeps only products with them: S u (similarity.py) and Z'F^-1 Z g, which are all that Algorithm 1
needs (eigensolver.py). anchors.py does Step 1, and supervision.py makes S^xy.

>>> PLMH(n_bits=16, random_state=0).fit([images, texts], labels).encode(new_texts, view=1)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from crossbits.hashing.base import BuiltInHasher, Callback, Count, Flag, NonNegative, Positive, Views
from crossbits.hashing.common.algebra import neighbor_graph
from crossbits.hashing.plmh.anchors import LocalHash, fit_coder
from crossbits.hashing.plmh.eigensolver import MOST_EXACT, DeflatedSmoother, Smoother, best_bit, make_smoother
from crossbits.hashing.plmh.similarity import Similarity
from crossbits.hashing.plmh.supervision import cross_blocks, read_labels
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import hinted
from crossbits.utils.reuse import stage
from crossbits.utils.threads import one_blas_thread
from crossbits.utils.validation import check_count, check_each_view, check_size

_AS_PRINTED = {"n_nearest_anchors": 8, "mu": 1.0, "pair_share": 0.001, "balance": False, "use_pairing": False}
# With few pairs per item, a flexible model can make any code agree across views, so it is penalised more.
_WITH_MANY_PAIRS = {"n_nearest_anchors": 5, "ridge": 0.5, "eta": 0.7, "alpha": 0.2, "tol": 0.2}
_WITH_FEW_PAIRS = {"n_nearest_anchors": 8, "ridge": 2.0, "eta": 0.5, "alpha": 0.0, "tol": 0.1}
_WITH_SCARCE_PAIRS = _WITH_FEW_PAIRS | {"eta": 0.3}
_MOST_RIDGE = 30.0
_MANY_PAIRS = 25  # observed similar pairs per item
_LEAST_RIDGE = 1e-9
_MOST_ITEMS = 300_000  # The neighbour graphs compare every two items, and a view takes 16 kB per item.


def _default_settings(pairs_per_item: float, extended: bool, widths: list[int]) -> dict[str, Any]:
    """Return the values of the parameters left at None, given the observed similar pairs per item."""
    if pairs_per_item >= _MANY_PAIRS:
        return _WITH_MANY_PAIRS
    if pairs_per_item >= 1 or not extended:
        return _WITH_FEW_PAIRS
    # A narrow view is usually the more distilled one. With a large ridge it sets the codes for the others.
    ridges = tuple(min(max(widths) / width, _MOST_RIDGE) for width in widths)
    return _WITH_SCARCE_PAIRS | {"ridge": ridges}


@dataclass(eq=False, repr=False, kw_only=True)
class PLMH(BuiltInHasher):
    """Locally linear hash functions, learned from labels, a sample of labelled pairs, or pairing alone.

    Parameters left at None are chosen to suit the supervision; `settings_` holds the values used.

    n_anchors, n_nearest_anchors: anchors per view, and how many of them an item blends.
    n_neighbors, mu: the size of each view's neighbour graph, and its weight against the cross-view pairs.
    use_labels: whether labels, where given, say which pairs are similar. If not, the pairing alone does.
    pair_share: the share of cross-view pairs observed.
    use_pairing: whether a share of the labelled pairs is joined by what the pairing implies: each item is
        similar to itself, and each observed pair holds with its views swapped.
    ridge: the penalty on the maps, one number or one per view.
    eta: how hard a bit is pushed away from the earlier ones.
    alpha: how much weight a violated pair gains.
    balance: whether the dissimilar pairs together weigh as much as the similar ones.
    tol, max_iter: when Algorithm 1 stops.

    `fit`'s labels are None, or have one entry per item or, for unpaired views, one entry per view.
    After `fit`, `anchors_` holds each view's anchor items, `objective_` each bit's rho, and `violations_`,
    (n_bits, 2), the shares of similar and of dissimilar cross-view pairs that each bit gets wrong.
    """

    training_seconds = 1.5
    presets: ClassVar = {"ours": {}, "paper": _AS_PRINTED}
    _paired = False
    summary = "Locally linear hash functions, one bit at a time. Learns from labels, or from the pairs alone."
    bit_by_bit = True

    n_anchors: Count = 50
    n_nearest_anchors: Count | None = None
    n_neighbors: Count = 8
    mu: NonNegative = 0.1
    use_labels: Flag = True
    pair_share: Positive = 1.0
    use_pairing: Flag = True
    ridge: float | Sequence[float] | None = None
    eta: NonNegative | None = None
    alpha: NonNegative | None = None
    balance: Flag = True
    tol: NonNegative | None = None
    max_iter: Count = 50

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        """Run Algorithm 2."""
        sizes = [len(rows) for rows in views]
        self._check_sizes(sizes)
        # Separate streams, so that changing the pairs does not move the anchors.
        pair_rng, anchor_rng, bit_rng, landmark_rng = np.random.default_rng(self.random_state).spawn(4)
        members, paired = read_labels(labels if self.use_labels else None, sizes)
        extended = self.use_pairing and paired and self.pair_share < 1 and bool(members[0].any())
        blocks = cross_blocks(members, paired, self.pair_share, self.balance, pair_rng, extended)
        n_similar = sum(block.n_similar for _, _, block in blocks)
        pairs_per_item = n_similar / (sum(sizes) * (len(sizes) - 1) / 2)
        self.settings_: dict[str, Any] = {
            name: default if getattr(self, name) is None else getattr(self, name)
            for name, default in _default_settings(pairs_per_item, extended, self.n_features_).items()
        }
        local = self.n_anchors, self.settings_["n_nearest_anchors"]
        ridges, tol = np.broadcast_to(self.settings_["ridge"], len(sizes)).tolist(), self.settings_["tol"]

        def make_smoothers() -> list[Smoother]:
            parts = zip(points, coders, ridges, strict=True)
            return [make_smoother(x, coder.weights(x), ridge, tol, landmark_rng) for x, coder, ridge in parts]

        with one_blas_thread(max(sizes) <= MOST_EXACT):
            coded = stage("anchors", local, lambda: [fit_coder(rows, *local, anchor_rng) for rows in views])
            coders, points, anchor_rows = zip(*coded, strict=True)
            smoothers = stage("smoothers", (local, ridges, tol), make_smoothers)
            count = self.n_neighbors
            graphs = stage("neighbours", count, lambda: [neighbor_graph(rows, count) for rows in points])
            targets = self._learn_bits(Similarity(graphs, self.mu, blocks), smoothers, bit_rng, callback)
            maps = [one.anchor_maps(columns) for one, columns in zip(smoothers, targets, strict=True)]
        self.hash_functions_ = [LocalHash(coder, *parts) for coder, parts in zip(coders, maps, strict=True)]
        self.anchors_ = [rows[chosen] for rows, chosen in zip(views, anchor_rows, strict=True)]
        return self

    def pair_weights(self, items: ArrayLike, n_bits: int, others: ArrayLike | None = None) -> Matrix:
        """Return S^xy after `n_bits` bits, between training `items` of view 0 and `others` of view 1.

        Both are row numbers, and `others` defaults to `items`. A similar pair is positive, a dissimilar one
        negative and an unobserved one 0. A stored model does not keep what this needs.
        """
        check_is_fitted(self)
        if not hasattr(self, "_first_pairs"):
            raise ValueError("A stored model does not keep its training pairs; fit it again to see them.")
        left, right = self._projections
        if check_count("n_bits", n_bits, least=0) > len(left):
            raise ValueError(f"n_bits must be at most {len(left)}, the bits learned, got {n_bits}.")
        rows = _row_numbers(items, left.shape[1])
        columns = _row_numbers(items if others is None else others, right.shape[1])
        first = np.zeros((len(rows), len(columns)))
        for block in self._first_pairs:
            first += block.first_weights(rows, columns)
        growth = np.ones_like(first)
        for u, v in zip(left[:n_bits, rows], right[:n_bits, columns], strict=True):  # Step 3.3 again
            growth += self.settings_["alpha"] * np.maximum(-np.sign(first) * np.outer(u, v), 0)
        return first * growth

    def _learn_bits(
        self,
        similarity: Similarity,
        smoothers: list[Smoother],
        rng: np.random.Generator,
        callback: Callback | None,
    ) -> list[Matrix]:
        """Run Step 3, and return each view's g, (n, n_bits), for which w = F^-1 Z g."""
        spans, tol = similarity.spans, self.settings_["tol"]
        deflated = [DeflatedSmoother(smoother, self.n_bits) for smoother in smoothers]
        views = list(zip(deflated, spans, strict=True))

        def smooth(values: Matrix) -> Matrix:
            return np.concatenate([smoother(values[span]) for smoother, span in views])

        targets = np.empty((self.n_bits, spans[-1].stop))
        projections = np.empty_like(targets)
        self.violations_ = np.empty((self.n_bits, 2))
        for target, projection, violations in zip(targets, projections, self.violations_, strict=True):
            start = rng.standard_normal(len(target))
            rho, target[:], projection[:] = best_bit(similarity, smooth, start, tol, self.max_iter)
            for smoother, span in views:
                # At unit RMS, Step 3.3's updates matter, and the views count alike in a joint code.
                size = np.sqrt(np.mean(projection[span] ** 2)) or 1.0
                projection[span] /= size
                target[span] = smoother.undeflated(target[span]) / size
                smoother.penalise(projection[span], self.settings_["eta"])
            similarity.reweight(projection, self.settings_["alpha"])
            violations[:] = similarity.violations(projection)
            self._report_step(rho, callback)
        # For `pair_weights`, which covers the first two views.
        self._first_pairs = [block for left, right, block in similarity.cross if [left, right] == spans[:2]]
        self._projections = [projections[:, span].astype(np.float32) for span in spans[:2]]
        return [targets[:, span].T for span in spans]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.pair_share > 1:
            raise ValueError(f"pair_share must be at most 1, which is every pair, got {self.pair_share!r}.")
        if self.ridge is not None:
            ridge = min(check_each_view("ridge", self.ridge, len(self.n_features_), positive=True))
            if ridge < _LEAST_RIDGE:
                raise ValueError(f"ridge must be at least {_LEAST_RIDGE}, or F is singular; got {ridge!r}.")

    def _check_sizes(self, sizes: list[int]) -> None:
        if max(sizes) > _MOST_ITEMS:
            limit = f"PLMH trains on at most {_MOST_ITEMS:,} items, got {max(sizes):,}"
            raise ValueError(hinted(f"{limit}; train on a sample, and encode the rest.", "--train-size"))
        maps = min(self.n_anchors, max(sizes)), max(self.n_features_), self.n_bits
        check_size("The maps of {:,} anchors by {:,} features by {:,} bits", maps, 8, "use fewer of any")
        floats = len(sizes) * (min(*sizes, 1_000) + 3 * self.n_bits)  # a row of landmarks, and three of bits
        self._check_memory(min(sizes), floats, f"{self.n_bits:,} bits", "use fewer bits")


def _row_numbers(items: ArrayLike, n_items: int) -> NDArray[np.intp]:
    rows = np.asarray(items)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= n_items)).any():
        raise ValueError(f"Items must be a list of row numbers from 0 to {n_items - 1}, got {rows}.")
    return rows.astype(np.intp)
