"""Blocks of PLMH's similarity matrix S, and their re-weighting (Algorithm 2, Steps 3.2 and 3.3).

A bit with projections u and v violates the pair (i, j) when u_i v_j and S_ij differ in sign. The pair's weight
then grows by alpha |u_i v_j| times its first weight. Signs never change.
"""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from crossbits.arrays import Matrix

Rows = NDArray[np.intp]


class ListedPairs:
    """A sparse block: a neighbour graph, the pairing, or sampled pairs."""

    def __init__(self, first_weights: scipy.sparse.sparray) -> None:
        self._first = scipy.sparse.csr_array(first_weights)
        self._weights = self._first.copy()
        self._transposed = self._weights.T  # shares its data with _weights
        self._rows = np.repeat(np.arange(self._first.shape[0]), np.diff(self._first.indptr))

    def times(self, right: Matrix) -> Matrix:
        """Return S v."""
        return self._weights @ right

    def products(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Return S v and S'u."""
        return self._weights @ right, self._transposed @ left

    def reweight(self, left: Matrix, right: Matrix, alpha: float) -> None:
        """Raise the weights of the pairs that a bit violates."""
        agreement = left[self._rows] * right[self._first.indices] * np.sign(self._first.data)
        self._weights.data += alpha * self._first.data * np.maximum(-agreement, 0)

    def violations(self, left: Matrix, right: Matrix) -> Matrix:
        """Return [[similar pairs split, similar pairs], [dissimilar pairs joined, dissimilar pairs]]."""
        split = (left > 0)[self._rows] != (right > 0)[self._first.indices]
        similar = self._first.data > 0
        return np.array(
            [[np.sum(split & similar), similar.sum()], [np.sum(~split & ~similar), np.sum(~similar)]]
        )

    def first_weights(self, rows: Rows, columns: Rows) -> Matrix:
        """Return part of the block as it was before the first bit."""
        return self._first[rows][:, columns].toarray()


@dataclass
class _Side:
    """One view's factors: for each bit, an item has one entry, in the column of its label set and sign."""

    sets: Rows
    n_sets: int
    labelled: NDArray[np.bool_]
    factors: scipy.sparse.csr_array = field(init=False)

    def __post_init__(self) -> None:
        self.factors = self._term(np.zeros_like(self.sets), np.ones(len(self.sets)))
        self._transposed = self.factors.T

    def append(self, projection: Matrix, scale: float) -> None:
        term = self._term((projection > 0).astype(np.intp), scale * np.abs(projection))
        self.factors = scipy.sparse.vstack([self.factors, term], format="csr")
        self._transposed = self.factors.T

    def sums(self, values: Matrix) -> Matrix:
        return (self.factors @ values).reshape(-1, 2, self.n_sets)

    def spread(self, sums: Matrix) -> Matrix:
        return self._transposed @ sums.ravel()

    def counts(self, projection: Matrix) -> Matrix:
        cells = ((projection > 0) * self.n_sets + self.sets)[self.labelled]
        return np.bincount(cells, minlength=2 * self.n_sets).reshape(2, -1).astype(np.float64)

    def _term(self, signs: Rows, sizes: Matrix) -> scipy.sparse.csr_array:
        items = np.flatnonzero(self.labelled)
        cells = (signs * self.n_sets + self.sets)[items]
        return scipy.sparse.csr_array((sizes[items], (cells, items)), shape=(2 * self.n_sets, len(self.sets)))


class LabelPairs:
    """Every pair of labelled items, held exactly in memory linear in the items.

    Items with the same label set are interchangeable, so S v needs only sums of v by label set, bit and sign.
    """

    def __init__(
        self,
        sets: tuple[Rows, Rows],
        labelled: tuple[NDArray[np.bool_], NDArray[np.bool_]],
        overlap: scipy.sparse.csr_array,
        similar_weight: float,
        dissimilar_weight: float,
    ) -> None:
        """`sets` gives each item's label set, and `overlap` is 1 where two sets share a label."""
        self._left = _Side(sets[0], overlap.shape[0], labelled[0])
        self._right = _Side(sets[1], overlap.shape[1], labelled[1])
        self._overlap, self._transposed = overlap, overlap.T.tocsr()
        self._similar, self._dissimilar = similar_weight, dissimilar_weight

    def products(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Return S v and S'u."""
        return (
            self._left.spread(self._across(self._right.sums(right), self._overlap)),
            self._right.spread(self._across(self._left.sums(left), self._transposed)),
        )

    def reweight(self, left: Matrix, right: Matrix, alpha: float) -> None:
        """Raise the weights of the pairs that a bit violates."""
        self._left.append(left, alpha)
        self._right.append(right, 1.0)

    def violations(self, left: Matrix, right: Matrix) -> Matrix:
        """Return [[similar pairs split, similar pairs], [dissimilar pairs joined, dissimilar pairs]]."""
        mine, theirs = self._left.counts(left), self._right.counts(right)
        similar = mine @ (self._overlap @ theirs.T)
        dissimilar = np.outer(mine.sum(axis=1), theirs.sum(axis=1)) - similar
        return np.array(
            [[similar.sum() - similar.trace(), similar.sum()], [dissimilar.trace(), dissimilar.sum()]]
        )

    def first_weights(self, rows: Rows, columns: Rows) -> Matrix:
        """Return part of the block as it was before the first bit."""
        similar = self._overlap[self._left.sets[rows]][:, self._right.sets[columns]].toarray() > 0
        observed = np.outer(self._left.labelled[rows], self._right.labelled[columns])
        return observed * np.where(similar, self._similar, -self._dissimilar)

    def _across(self, sums: Matrix, overlap: scipy.sparse.csr_array) -> Matrix:
        similar = (overlap @ sums.reshape(-1, sums.shape[2]).T).T.reshape(len(sums), 2, -1)
        dissimilar = sums.sum(axis=2, keepdims=True) - similar
        # After the first weights, a similar pair gains where the signs differ, a dissimilar one where they agree.
        similar[1:] = similar[1:, ::-1].copy()
        return self._similar * similar - self._dissimilar * dissimilar
