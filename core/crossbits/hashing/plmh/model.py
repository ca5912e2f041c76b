"""Parametric Local Multimodal Hashing (Zhai, Chang, Zhen, Liu, Chen and Gao, 2013).

Each item is projected by a blend of its nearest anchors' linear maps, so a bit's boundary can bend. Bits are
learned one at a time, each maximising w'ZSZ'w / w'Fw (Eq. 8); the pairs that it gets wrong then gain weight.

reference.py forms Z, S and F, and calls eigh for each bit. They do not fit in memory at real sizes, so this
class keeps only products with them: S u (similarity.py, pairs.py) and Z'F^-1 Z g (constraint.py). Algorithm 1
needs no more than that (eigensolver.py). anchors.py does Step 1, and supervision.py makes S^xy.

>>> PLMH(n_bits=16, random_state=0).fit([images, texts], labels).encode(new_texts, view=1)
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from crossbits.hashing.base import Hasher, Record
from crossbits.hashing.common.algebra import neighbor_graph
from crossbits.hashing.plmh.anchors import LocalHash, fit_coder
from crossbits.hashing.plmh.eigensolver import MOST_EXACT, DeflatedSmoother, best_bit, make_smoother
from crossbits.hashing.plmh.similarity import Similarity, within_block
from crossbits.hashing.plmh.supervision import cross_blocks, read_labels
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import hinted
from crossbits.utils.reuse import stage
from crossbits.utils.threads import one_blas_thread
from crossbits.utils.validation import (
    check_choice,
    check_count,
    check_each_view,
    check_real,
    check_size,
)

# With few pairs an item, a flexible model can make any code agree across the views, so it is held tighter.
_WITH_MANY_PAIRS = {"n_nearest_anchors": 5, "ridge": 0.5, "eta": 0.7, "alpha": 0.2, "tol": 0.2}
_WITH_FEW_PAIRS = {"n_nearest_anchors": 8, "ridge": 2.0, "eta": 0.5, "alpha": 0.0, "tol": 0.1}
_WITH_SCARCE_PAIRS = _WITH_FEW_PAIRS | {"eta": 0.3}
_STIFFEST_RIDGE = 30.0
_MANY_PAIRS = 25  # observed similar pairs an item
_LEAST_RIDGE = 1e-9
_MOST_ITEMS = 300_000  # The neighbour graphs compare every two items, and a view takes 16 kB an item.


def _default_settings(pairs_an_item: float, extended: bool, widths: list[int]) -> dict[str, Any]:
    """Return the values of the parameters left at None, given the observed similar pairs an item."""
    if pairs_an_item >= _MANY_PAIRS:
        return _WITH_MANY_PAIRS
    if pairs_an_item >= 1 or not extended:
        return _WITH_FEW_PAIRS
    # A narrow view is usually the more distilled one. Held stiff, it sets the codes, and the others follow.
    ridges = tuple(min(max(widths) / width, _STIFFEST_RIDGE) for width in widths)
    return _WITH_SCARCE_PAIRS | {"ridge": ridges}


@dataclass(eq=False, repr=False)
class PLMH(Hasher):
    """Locally linear hash functions, learned from labels, a sample of labelled pairs, or pairing alone.

    Parameters left at None are chosen to suit the supervision; `settings_` holds the values used.

    n_anchors, n_nearest_anchors: anchors a view, and how many of them an item blends.
    n_neighbors, mu: the size of each view's neighbour graph, and its weight against the cross-view pairs.
    use_labels: whether labels, where given, say which pairs are similar. If not, the pairing alone does.
    pair_share: the share of cross-view pairs observed.
    use_pairing: whether a share of the labelled pairs is joined by what the pairing implies: each item is
        similar to itself, and each observed pair holds with its views swapped.
    ridge: the penalty on the maps, one number or one a view.
    eta: how hard a bit is pushed away from the earlier ones.
    alpha: how much weight a violated pair gains.
    balance: whether the dissimilar pairs together weigh as much as the similar ones.
    tol, max_iter: when Algorithm 1 stops.

    `fit`'s labels are None, or have one entry an item, or, for views that are not paired, one entry a view.
    After `fit`, `anchors_` holds each view's anchor items, `objective_` each bit's rho, and `violations_`,
    (n_bits, 2), the shares of similar and of dissimilar cross-view pairs that each bit gets wrong.
    """

    training_seconds = 1.5
    presets: ClassVar = {
        "ours": {},
        "paper": {
            "n_nearest_anchors": 8,
            "mu": 1.0,
            "pair_share": 0.001,
            "balance": False,
            "use_pairing": False,
        },
    }
    _paired = False
    summary = "Locally linear hash functions, one bit at a time. Learns from labels, or from the pairs alone."
    bit_by_bit = True

    n_bits: int = 32
    _: KW_ONLY
    n_anchors: int = 50
    n_nearest_anchors: int | None = None
    n_neighbors: int = 8
    mu: float = 0.1
    use_labels: bool = True
    pair_share: float = 1.0
    use_pairing: bool = True
    ridge: float | Sequence[float] | None = None
    eta: float | None = None
    alpha: float | None = None
    balance: bool = True
    tol: float | None = None
    max_iter: int = 50
    random_state: int | None = None

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        """Run Algorithm 2."""
        self._check_parameters(len(views))
        sizes = [len(rows) for rows in views]
        if max(sizes) > _MOST_ITEMS:
            raise ValueError(
                hinted(
                    f"PLMH trains on at most {_MOST_ITEMS:,} items, got {max(sizes):,}; train on a sample, "
                    "and encode the rest.",
                    "--train-size",
                )
            )
        maps = min(self.n_anchors, max(sizes)), max(rows.shape[1] for rows in views), self.n_bits
        check_size("The maps of {:,} anchors by {:,} features by {:,} bits", maps, 8, "use fewer of any")
        floats = len(sizes) * (min(*sizes, 1_000) + 3 * self.n_bits)  # a row of landmarks, and three of bits
        self._check_memory(min(sizes), floats, f"{self.n_bits:,} bits", "use fewer bits")
        # Separate streams, so that changing the pairs does not move the anchors.
        pair_rng, anchor_rng, rng, landmark_rng = rng.spawn(4)
        members, paired = read_labels(labels if self.use_labels else None, sizes)
        extended = self.use_pairing and paired and self.pair_share < 1 and bool(members[0].any())
        inter_blocks = cross_blocks(members, paired, self.pair_share, self.balance, pair_rng, extended)
        n_similar = sum(block.n_similar for _, _, block in inter_blocks)
        pairs_an_item = n_similar / (sum(sizes) * (len(sizes) - 1) / 2)
        defaults = _default_settings(pairs_an_item, extended, [rows.shape[1] for rows in views])
        settings: dict[str, Any] = {
            name: default if getattr(self, name) is None else getattr(self, name)
            for name, default in defaults.items()
        }

        with one_blas_thread(max(sizes) <= MOST_EXACT):
            local = self.n_anchors, settings["n_nearest_anchors"]
            coded = stage("anchors", local, lambda: [fit_coder(rows, *local, anchor_rng) for rows in views])
            coders, points, chosen = zip(*coded, strict=True)
            ridges, tol = np.broadcast_to(settings["ridge"], len(sizes)).tolist(), settings["tol"]
            exact = stage(
                "smoothers",
                (local, ridges, tol),
                lambda: [
                    make_smoother(rows, coder.weights(rows), ridge, tol, landmark_rng)
                    for rows, coder, ridge in zip(points, coders, ridges, strict=True)
                ],
            )
            smoothers = [DeflatedSmoother(smoother, self.n_bits) for smoother in exact]
            near = stage(
                "neighbours",
                self.n_neighbors,
                lambda: [neighbor_graph(rows, self.n_neighbors) for rows in points],
            )
            graphs = [within_block(graph, self.mu) for graph in near]
            similarity = Similarity(graphs, inter_blocks, sizes)
            targets = self._learn_bits(similarity, smoothers, settings, rng, record)
            self.hash_functions_ = [
                LocalHash(coder, *(part.astype(np.float32) for part in each.smoother.anchor_maps(columns)))
                for coder, each, columns in zip(coders, smoothers, targets, strict=True)
            ]
        self.anchors_ = [rows[items] for rows, items in zip(views, chosen, strict=True)]
        self.settings_ = settings

    def pair_weights(self, items: ArrayLike, n_bits: int, others: ArrayLike | None = None) -> Matrix:
        """Return S^xy after `n_bits` bits, between training `items` of view 0 and `others` of view 1.

        Both are row numbers, and `others` defaults to `items`. A similar pair is positive, a dissimilar one
        negative and an unobserved one 0. A stored model does not keep what this needs.
        """
        check_is_fitted(self)
        if not hasattr(self, "_history"):
            raise ValueError("A stored model does not keep its training pairs; fit it again to see them.")
        check_count("n_bits", n_bits, least=0)
        return self._history.pair_weights(items, items if others is None else others, n_bits)

    def _learn_bits(
        self,
        similarity: Similarity,
        smoothers: list[DeflatedSmoother],
        settings: dict[str, Any],
        rng: np.random.Generator,
        record: Record,
    ) -> list[Matrix]:
        """Run Step 3, and return each view's g, (n, n_bits), for which w = F^-1 Z g."""
        views = list(zip(smoothers, similarity.spans, strict=True))

        def smooth(values: Matrix) -> Matrix:
            return np.concatenate([smoother(values[span]) for smoother, span in views])

        targets = np.empty((self.n_bits, similarity.size))
        projections = np.empty_like(targets)
        violations = []
        for target, projection in zip(targets, projections, strict=True):
            start = rng.standard_normal(similarity.size)
            rho, target[:], projection[:] = best_bit(
                similarity, smooth, start, settings["tol"], self.max_iter
            )
            for smoother, span in views:
                # At unit RMS, Step 3.3's updates matter, and the views count alike in a joint code.
                size = np.sqrt(np.mean(projection[span] ** 2)) or 1.0
                projection[span] /= size
                target[span] = smoother.undeflated(target[span]) / size
                smoother.penalise(projection[span], settings["eta"])
            similarity.reweight(projection, settings["alpha"])
            violations.append(similarity.violations(projection))
            record(rho)
        self.violations_ = np.array(violations)
        self._history = similarity.history(projections, settings["alpha"])
        return [targets[:, span].T for span in similarity.spans]

    def _check_parameters(self, n_views: int) -> None:
        for name in ("n_anchors", "n_neighbors", "max_iter"):
            check_count(name, getattr(self, name))
        if self.n_nearest_anchors is not None:
            check_count("n_nearest_anchors", self.n_nearest_anchors)
        for name in ("eta", "alpha", "tol"):
            if getattr(self, name) is not None:
                check_real(name, getattr(self, name))
        check_real("mu", self.mu)
        check_real("pair_share", self.pair_share, positive=True)
        if self.pair_share > 1:
            raise ValueError(f"pair_share must be at most 1, which is every pair, got {self.pair_share!r}.")
        for name in ("balance", "use_labels", "use_pairing"):
            check_choice(name, getattr(self, name), (True, False))
        for ridge in (
            [] if self.ridge is None else check_each_view("ridge", self.ridge, n_views, positive=True)
        ):
            if ridge < _LEAST_RIDGE:
                raise ValueError(f"ridge must be at least {_LEAST_RIDGE}, or F is singular; got {ridge!r}.")
