"""Which hits stand out: the distance below which a code is nearer to a query than chance would bring it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.items import HashedCorpus
from crossbits.index.codes import hamming_distances
from crossbits.utils.arrays import Matrix, evenly_spread, pack_signs

MARGIN = 0.25  # `python -m benchmarks.search.standing_out` chose it on validation queries
_MOST_MEASURED = 2_500


@dataclass(frozen=True, eq=False)
class SampledDistances:
    """A query's distances to an evenly spread sample of the codes. No filter changes them.

    They are those of the scan: in a weighted one, a bit that differs counts for its weight.
    """

    distances: Matrix
    weights: Matrix  # (n_bits,), with a mean of 1
    n_codes: int
    is_weighted: bool

    @classmethod
    def of(cls, hashed: HashedCorpus, projection: Matrix, view: int, weighted: bool) -> Self:
        findable = hashed.corpus.findable[view]
        codes, code = hashed.codes[view].take(_sampled(findable), axis=0), pack_signs(projection[None])
        weights = np.ones(len(projection), np.float32)
        if weighted and projection.any():
            weights = (np.abs(projection) / np.abs(projection).mean()).astype(np.float32)
            distances = np.unpackbits(codes ^ code, axis=1, count=len(weights)) @ weights
        else:
            distances = hamming_distances(code, codes)[0].astype(np.float32)
        return cls(distances, weights, int(np.count_nonzero(findable)), weighted)

    def threshold(self, margin: float = MARGIN) -> float:
        """Return the distance below which a code stands out.

        An unrelated code differs in about half the bits, and the least of n normal values is seldom
        sqrt(2 ln n) deviations below their mean. The threshold is `margin` deviations below that.
        """
        half = len(self.weights) / 2
        # Right hits would widen the near side, most of all for a query that fits half the collection.
        beyond = self.distances[self.distances >= half] - half
        measured = float(np.linalg.norm(beyond)) / math.sqrt(len(beyond) or 1)
        # A few codes may be closer together by luck.
        of_coin_tosses = float(np.linalg.norm(self.weights)) / 2
        return half - max(measured, of_coin_tosses) * (math.sqrt(2 * math.log(self.n_codes + 1)) + margin)

    def distances_of(self, scores: NDArray[np.number], projection: Matrix) -> Matrix:
        """Return the scan's scores as distances."""
        if not self.is_weighted:
            return -scores.astype(np.float32)
        best_score = float(np.abs(projection).sum()) or 1
        return len(projection) / 2 * (1 - scores.astype(np.float64) / best_score)


def _sampled(findable: NDArray[np.bool_]) -> NDArray[np.intp]:
    items = evenly_spread(len(findable), _MOST_MEASURED)
    if np.count_nonzero(findable[items]) >= _MOST_MEASURED // 4:  # which saves a pass over all the items
        return items[findable[items]]
    items = np.flatnonzero(findable)
    return items[evenly_spread(len(items), _MOST_MEASURED)]
