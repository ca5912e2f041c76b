"""PLMH's matrix S (Eq. 8): neighbour graphs within the views, and the observed pairs across them.

Each block starts scaled so that an item's positive weights sum to 1 on average. That keeps the meaning of mu
the same for any number of items, neighbours or observed pairs.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from crossbits.hashing.plmh.pairs import Block, ListedPairs
from crossbits.utils.arrays import Matrix


@dataclass(frozen=True)
class WeightHistory:
    """What it takes to replay the re-weighting between views 0 and 1."""

    blocks: list[Block]
    projections: tuple[Matrix, Matrix]  # (n_bits, n) a view
    alpha: float

    def pair_weights(self, items: ArrayLike, others: ArrayLike, n_bits: int) -> Matrix:
        """Return part of S^xy as it stood after `n_bits` bits."""
        left, right = self.projections
        if n_bits > len(left):
            raise ValueError(f"n_bits must be at most {len(left)}, the bits learned, got {n_bits}.")
        rows, columns = _row_numbers(items, left.shape[1]), _row_numbers(others, right.shape[1])
        first = np.zeros((len(rows), len(columns)))
        for block in self.blocks:
            first += block.first_weights(rows, columns)
        growth = np.ones_like(first)
        for mine, theirs in zip(left[:n_bits, rows], right[:n_bits, columns], strict=True):
            growth += self.alpha * np.maximum(-np.sign(first) * np.outer(mine, theirs), 0)
        return first * growth


class Similarity:
    """S over all views' items, stacked view after view."""

    def __init__(
        self, graphs: list[ListedPairs], inter_blocks: list[tuple[int, int, Block]], sizes: list[int]
    ):
        self.size = sum(sizes)
        self.spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
        self._graphs = list(zip(self.spans, graphs, strict=True))
        self._inter_blocks = [
            (self.spans[left], self.spans[right], block) for left, right, block in inter_blocks
        ]

    def __call__(self, values: Matrix) -> Matrix:
        """Return S u."""
        products = np.concatenate([graph.times(values[span]) for span, graph in self._graphs])
        for left, right, block in self._inter_blocks:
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
        for left, right, block in self._inter_blocks:
            block.reweight(projection[left], projection[right], alpha)

    def violations(self, projection: Matrix) -> Matrix:
        """Return the shares of the similar and of the dissimilar cross-view pairs that a bit violates."""
        counts = np.zeros((2, 2))
        for left, right, block in self._inter_blocks:
            counts += block.violations(projection[left], projection[right])
        return counts[:, 0] / np.maximum(counts[:, 1], 1)

    def history(self, projections: Matrix, alpha: float) -> WeightHistory:
        """Return the history of the first two views' pairs, given every bit's projections as rows."""
        first, second = self.spans[:2]
        blocks = [block for left, right, block in self._inter_blocks if (left, right) == (first, second)]
        kept = projections[:, first].astype(np.float32), projections[:, second].astype(np.float32)
        return WeightHistory(blocks, kept, alpha)


def _row_numbers(items: ArrayLike, n_items: int) -> NDArray[np.intp]:
    rows = np.asarray(items)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= n_items)).any():
        raise ValueError(f"Items must be a list of row numbers from 0 to {n_items - 1}, got {rows}.")
    return rows.astype(np.intp)


def within_block(graph: scipy.sparse.csr_array, mu: float) -> ListedPairs:
    """Return mu S^x, given one view's neighbour graph."""
    return ListedPairs(graph * (mu * graph.shape[0] / graph.sum()))
