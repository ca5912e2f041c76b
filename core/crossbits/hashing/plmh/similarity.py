"""PLMH's matrix S (Eq. 8): neighbour graphs within the views, and the observed pairs across them.

A bit with projections u and v violates the pair (i, j) when u_i v_j and S_ij differ in sign. Its weight
then grows by alpha |u_i v_j| times its first weight. Signs never change.

Each block starts scaled so that an item's positive weights sum to 1 on average. That keeps the meaning of mu
the same for any number of items, neighbours or observed pairs.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, sparray

from crossbits.hashing.common.blocks import consecutive_slices
from crossbits.utils.arrays import Matrix
from crossbits.utils.jit import compiled

Indices = NDArray[np.intp]


class ListedPairs:
    """A sparse block: a neighbour graph, the pairing, or sampled pairs."""

    def __init__(self, first_weights: sparray, n_similar: int | None = None) -> None:
        """`n_similar` is how many similar pairs were observed, where the block holds more than those."""
        self._first = csr_array(first_weights)
        self.weights = self._first.copy()
        self._transposed = self.weights.T  # shares its data with weights
        self._rows = np.repeat(np.arange(self._first.shape[0]), np.diff(self._first.indptr))
        self.n_similar = int(np.sum(self._first.data > 0)) if n_similar is None else n_similar

    def with_pairing(self, items: Indices, total: float) -> "ListedPairs":
        """Return sampled pairs, and what follows from row i being one item in both views.

        Each pair holds with its views swapped, and each of `items` is similar to itself. All the similar
        pairs weigh alike, and `total` together.
        """
        own = coo_array((np.ones(len(items)), (items, items)), shape=self._first.shape)
        similar = ((self._first > 0) + (self._first.T > 0) + (own > 0)).astype(np.float64)
        dissimilar = self._first.minimum(self._first.T).minimum(0)
        # The dissimilar pairs shrink with the sampled similar ones, so that their balance is kept.
        weight, before = total / similar.sum(), total / max(self.n_similar, 1)
        return ListedPairs(weight * (similar + dissimilar / before), self.n_similar)

    def products(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Return S v and S'u."""
        return self.weights @ right, self._transposed @ left

    def reweight(self, left: Matrix, right: Matrix, alpha: float) -> None:
        """Raise the weights of the pairs that a bit violates."""
        agreement = left[self._rows] * right[self._first.indices] * np.sign(self._first.data)
        self.weights.data += alpha * self._first.data * np.maximum(-agreement, 0)

    def violations(self, left: Matrix, right: Matrix) -> Matrix:
        """Return [[similar pairs split, similar pairs], [dissimilar pairs joined, dissimilar pairs]]."""
        split = (left > 0)[self._rows] != (right > 0)[self._first.indices]
        similar = self._first.data > 0
        n_split, n_joined = np.sum(split & similar), np.sum(~split & ~similar)
        return np.array([[n_split, np.sum(similar)], [n_joined, np.sum(~similar)]])

    def first_weights(self, rows: Indices, columns: Indices) -> Matrix:
        """Return part of the block as it was before the first bit."""
        return self._first[rows][:, columns].toarray()


class LabelPairs:
    """Every pair of labelled items, held exactly in memory linear in the items.

    Items with one label set are interchangeable, and a violation |u_i v_j| is a product of the two items'
    positive or negative parts. So S v needs only sums of v by label set, bit and sign.
    """

    def __init__(
        self, sets: tuple[Indices, Indices], overlap: csr_array, n_similar: int, first: tuple[float, float]
    ) -> None:
        """`sets` gives each item's label set, or -1; `overlap` is 1 where two sets share a label.

        `first` has the sizes of a similar and of a dissimilar pair's first weights.
        """
        self._sets = sets
        self._overlaps = overlap, overlap.T.tocsr()
        self._first = first
        self.n_similar = n_similar
        # Two columns per bit: the negative and the positive part. The first two stand for the first weights.
        self._parts = [np.full((len(side), 2), np.sqrt(0.5)) for side in sets]

    def products(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Return S v and S'u."""
        return self._product(0, right), self._product(1, left)

    def reweight(self, left: Matrix, right: Matrix, alpha: float) -> None:
        """Raise the weights of the pairs that a bit violates."""
        self._parts = [
            np.column_stack([parts, np.maximum(-values, 0), np.maximum(values, 0)])
            for parts, values in zip(self._parts, (alpha * left, right), strict=True)
        ]

    def violations(self, left: Matrix, right: Matrix) -> Matrix:
        """Return [[similar pairs split, similar pairs], [dissimilar pairs joined, dissimilar pairs]]."""
        mine, theirs = self._counts(0, left), self._counts(1, right)
        similar = mine.T @ (self._overlaps[0] @ theirs)
        dissimilar = np.outer(mine.sum(axis=0), theirs.sum(axis=0)) - similar
        split = similar.sum() - similar.trace()
        return np.array([[split, similar.sum()], [dissimilar.trace(), dissimilar.sum()]])

    def first_weights(self, rows: Indices, columns: Indices) -> Matrix:
        """Return part of the block as it was before the first bit."""
        mine, theirs = self._sets[0][rows], self._sets[1][columns]
        similar = self._overlaps[0][mine][:, theirs].toarray() > 0
        return np.where(similar, self._first[0], -self._first[1]) * ((mine >= 0)[:, None] & (theirs >= 0))

    def _counts(self, side: int, projection: Matrix) -> Matrix:
        cells = (2 * self._sets[side] + (projection > 0))[self._sets[side] >= 0]
        return np.bincount(cells, minlength=2 * self._overlaps[side].shape[0]).reshape(-1, 2).astype(float)

    def _product(self, side: int, values: Matrix) -> Matrix:
        overlap = self._overlaps[side]
        sums = _sum_by_set(self._parts[1 - side], self._sets[1 - side], values, overlap.shape[1])
        by_set = _weigh_sets(sums, overlap.indptr, overlap.indices, *self._first)
        return _spread_to_items(self._parts[side], self._sets[side], by_set)


PairBlock = LabelPairs | ListedPairs


class Similarity:
    """S over all views' items, stacked view after view."""

    def __init__(self, graphs: list[csr_array], mu: float, cross: list[tuple[int, int, PairBlock]]):
        """`graphs` has each view's neighbour graph, and `cross` has (view, other view, their S^xy)."""
        self.spans = consecutive_slices([graph.shape[0] for graph in graphs])
        within = [ListedPairs(graph * (mu * graph.shape[0] / graph.sum())) for graph in graphs]  # mu S^x
        self._graphs = list(zip(self.spans, within, strict=True))
        self.cross = [(self.spans[left], self.spans[right], block) for left, right, block in cross]

    def __call__(self, values: Matrix) -> Matrix:
        """Return S u."""
        products = np.concatenate([graph.weights @ values[span] for span, graph in self._graphs])
        for left, right, block in self.cross:
            on_left, on_right = block.products(values[left], values[right])
            products[left] += on_left
            products[right] += on_right
        return products

    def reweight(self, projection: Matrix, alpha: float) -> None:
        """Apply Step 3.3 for one bit."""
        if alpha == 0:
            return
        for span, graph in self._graphs:
            graph.reweight(projection[span], projection[span], alpha)
        for left, right, block in self.cross:
            block.reweight(projection[left], projection[right], alpha)

    def violations(self, projection: Matrix) -> Matrix:
        """Return the shares of the similar and of the dissimilar cross-view pairs that a bit violates."""
        counts = np.zeros((2, 2))
        for left, right, block in self.cross:
            counts += block.violations(projection[left], projection[right])
        return counts[:, 0] / np.maximum(counts[:, 1], 1)


@compiled
def _sum_by_set(parts: Matrix, sets: Indices, values: Matrix, n_sets: int) -> Matrix:
    sums = np.zeros((n_sets, parts.shape[1]))
    for item in range(len(sets)):
        label_set, value = sets[item], values[item]
        if label_set >= 0:
            for part in range(parts.shape[1]):
                sums[label_set, part] += value * parts[item, part]
    return sums


@compiled
def _weigh_sets(
    sums: Matrix, starts: Indices, overlapping: Indices, similar: float, dissimilar: float
) -> Matrix:
    by_set = np.zeros((len(starts) - 1, sums.shape[1]))
    total, shared = np.zeros(sums.shape[1]), np.zeros(sums.shape[1])
    for other in range(len(sums)):
        for part in range(len(total)):
            total[part] += sums[other, part]
    for label_set in range(len(by_set)):
        shared[:] = 0
        for other in overlapping[starts[label_set] : starts[label_set + 1]]:
            for part in range(len(total)):
                shared[part] += sums[other, part]
        for part in range(len(total)):
            # A similar pair gains where the two signs differ, a dissimilar one where they agree.
            by_set[label_set, part] = similar * shared[part ^ 1] - dissimilar * (total[part] - shared[part])
    return by_set


@compiled
def _spread_to_items(parts: Matrix, sets: Indices, by_set: Matrix) -> Matrix:
    products = np.zeros(len(sets))
    for item in range(len(sets)):
        label_set, product = sets[item], 0.0
        if label_set >= 0:
            for part in range(parts.shape[1]):
                product += parts[item, part] * by_set[label_set, part]
        products[item] = product
    return products
