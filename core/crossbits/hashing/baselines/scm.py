"""Semantic Correlation Maximization, sequential form (Zhang and Li, AAAI 2014).

Fits sign(X Wx) sign(Y Wy)' to n_bits S, where S = 2 LL' - 1 for unit-length label rows L. Each bit is the
leading canonical pair of what the earlier bits have left unexplained. S is never formed.

>>> SCM(n_bits=16).fit([images, texts], labels).encode(new_texts, view=1)
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from crossbits.hashing.base import Record
from crossbits.hashing.baselines.linear import (
    LinearHasher,
    fill_bits,
    leading_signs,
    principal_views,
    top_singular_pair,
)
from crossbits.hashing.baselines.sampling import labelled_items
from crossbits.hashing.common.algebra import signs
from crossbits.utils.arrays import Matrix
from crossbits.utils.threads import one_blas_thread
from crossbits.utils.validation import check_real


@dataclass(eq=False, repr=False)
class SCM(LinearHasher):
    """Supervised linear hashing of two views, in time linear in the items.

    `ridge` is added to each view's covariance, in units of its mean variance. `objective_` is the mean
    square of S less the codes' inner products over n_bits, after each bit. Unlabelled items are left out.
    Once a bit would gain more than the last, CCA gives the rest.
    """

    summary = "Baseline: codes whose products copy the label similarity. Needs labels."
    bit_by_bit = True
    needs_labels = True
    _only_two_views = True

    n_bits: int = 32
    _: KW_ONLY
    ridge: float = 0.3
    random_state: int | None = None

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        check_real("ridge", self.ridge)
        views, members = labelled_items(views, labels)
        unit_labels = members / np.sqrt(members.sum(axis=1, keepdims=True))
        principal = principal_views(views)
        whiteners = [view.whitener(self.ridge) for view in principal]
        left, right = (view.points * whitener for view, whitener in zip(principal, whiteners, strict=True))

        directions = [np.empty((len(whitener), self.n_bits)) for whitener in whiteners]
        loss = _Loss(unit_labels, self.n_bits)
        with one_blas_thread():
            for bit, (p, q) in enumerate(self._bits(left, right, unit_labels, rng)):
                directions[0][:, bit], directions[1][:, bit] = whiteners[0] * p, whiteners[1] * q
                record(loss.add(bit, signs(left @ p), signs(right @ q)))
        self._keep(principal, directions)

    def _bits(
        self, left: Matrix, right: Matrix, unit_labels: Matrix, rng: np.random.Generator
    ) -> Iterator[tuple[Matrix, Matrix]]:
        """Yield each bit's two directions on the whitened views."""
        # X'SY. The features are centred, so the -1 in S contributes nothing.
        semantic = 2 * (left.T @ unit_labels) @ (unit_labels.T @ right)
        residual, last_gain, n_left = self.n_bits * semantic, np.inf, self.n_bits
        while n_left:
            p, q = top_singular_pair(residual, rng)
            gain = float(p @ residual @ q)
            if gain > last_gain:
                break
            yield p, q
            residual -= np.outer(signs(left @ p) @ left, signs(right @ q) @ right)
            last_gain, n_left = gain, n_left - 1
        if n_left:
            # The labels have no more to give, so the remaining bits come from CCA.
            lefts, correlations, rights = np.linalg.svd(left.T @ right, full_matrices=False)
            canonical = np.vstack([lefts, rights.T])[:, : min(n_left, len(correlations))]
            for column in fill_bits(canonical * leading_signs(canonical), n_left, rng).T:
                yield column[: len(lefts)], column[len(lefts) :]


class _Loss:
    """The mean of (S - Bx By' / n_bits)^2, kept up to date without an n-by-n matrix."""

    def __init__(self, unit_labels: Matrix, n_bits: int) -> None:
        self._labels = unit_labels
        self._codes = np.zeros((2, n_bits, len(unit_labels)))
        self._n_pairs = len(unit_labels) ** 2
        totals = unit_labels.sum(axis=0)
        self._sum = 4 * np.sum((unit_labels.T @ unit_labels) ** 2) - 4 * totals @ totals + self._n_pairs

    def add(self, bit: int, left: Matrix, right: Matrix) -> float:
        n_bits = self._codes.shape[1]
        with_similarity = 2 * (left @ self._labels) @ (right @ self._labels) - left.sum() * right.sum()
        with_earlier = (self._codes[0, :bit] @ left) @ (self._codes[1, :bit] @ right)
        self._sum += (2 * with_earlier + self._n_pairs) / n_bits**2 - 2 * with_similarity / n_bits
        self._codes[:, bit] = left, right
        return float(self._sum / self._n_pairs)
