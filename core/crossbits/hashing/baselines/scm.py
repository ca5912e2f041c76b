"""Semantic Correlation Maximization, sequential form (Zhang and Li, AAAI 2014).

Fits sign(X Wx) sign(Y Wy)' to n_bits S, where S = 2 LL' - 1 for unit-length label rows L. Each bit is the
leading canonical pair of what the earlier bits have left unexplained. S is never formed.

>>> SCM(n_bits=16).fit([images, texts], labels).encode(new_texts, view=1)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import Callback, NonNegative, Views
from crossbits.hashing.baselines import linear
from crossbits.hashing.baselines.sampling import labelled_items
from crossbits.hashing.common.algebra import signs
from crossbits.utils.arrays import Matrix
from crossbits.utils.threads import one_blas_thread


@dataclass(eq=False, repr=False, kw_only=True)
class SCM(linear.LinearHasher):
    """Supervised linear hashing of two views, in time linear in the items.

    `ridge` is added to each view's covariance, in units of its mean variance. `objective_` is the mean
    square of S less the codes' inner products over n_bits, after each bit. Unlabelled items are left out.
    Once a bit would gain more than the last, CCA gives the rest.
    """

    summary = "Baseline: codes whose products copy the label similarity. Needs labels."
    bit_by_bit = True
    needs_labels = True
    _only_two_views = True

    ridge: NonNegative = 0.3

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        views, members = labelled_items(views, labels)
        unit_labels = members / np.sqrt(members.sum(axis=1, keepdims=True))
        principal = linear.principal_views(views)
        whiteners = [view.whitener(self.ridge) for view in principal]
        left, right = (view.points * whitener for view, whitener in zip(principal, whiteners, strict=True))

        directions = [np.empty((len(whitener), self.n_bits)) for whitener in whiteners]
        codes = np.zeros((2, self.n_bits, len(members)))
        n_pairs, totals = len(members) ** 2, unit_labels.sum(axis=0)
        # |S - Bx By' / n_bits|^2, kept up to date without an n-by-n matrix.
        loss = 4 * np.sum((unit_labels.T @ unit_labels) ** 2) - 4 * totals @ totals + n_pairs
        with one_blas_thread():
            for bit, (p, q) in enumerate(self._bits(left, right, unit_labels, rng)):
                directions[0][:, bit], directions[1][:, bit] = whiteners[0] * p, whiteners[1] * q
                u, v = codes[:, bit] = signs(left @ p), signs(right @ q)
                with_similarity = 2 * (u @ unit_labels) @ (v @ unit_labels) - u.sum() * v.sum()
                with_earlier = (codes[0, :bit] @ u) @ (codes[1, :bit] @ v)
                loss += (2 * with_earlier + n_pairs) / self.n_bits**2 - 2 * with_similarity / self.n_bits
                self._report_step(loss / n_pairs, callback)
        self._set_maps(principal, directions)
        return self

    def _bits(
        self, left: Matrix, right: Matrix, unit_labels: Matrix, rng: np.random.Generator
    ) -> Iterator[tuple[Matrix, Matrix]]:
        """Yield each bit's two directions on the whitened views."""
        # X'SY. The features are centred, so the -1 in S contributes nothing.
        semantic = 2 * (left.T @ unit_labels) @ (unit_labels.T @ right)
        residual, last_gain, n_left = self.n_bits * semantic, np.inf, self.n_bits
        while n_left:
            p, q = linear.top_singular_pair(residual, rng)
            gain = float(p @ residual @ q)
            if gain > last_gain:
                break
            yield p, q
            residual -= np.outer(signs(left @ p) @ left, signs(right @ q) @ right)
            last_gain, n_left = gain, n_left - 1
        if n_left:
            # The labels are used up, so the remaining bits come from CCA.
            lefts, correlations, rights = np.linalg.svd(left.T @ right, full_matrices=False)
            canonical = np.vstack([lefts, rights.T])[:, : min(n_left, len(correlations))]
            for column in linear.fill_bits(canonical * linear.leading_signs(canonical), n_left, rng).T:
                yield column[: len(lefts)], column[len(lefts) :]
