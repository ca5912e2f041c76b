"""Items in order. A picture with several captions is several items, but only one result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Matrix


@dataclass(frozen=True, eq=False)
class Ranking:
    """Four columns, with the best item in the first place."""

    items: NDArray[np.intp]
    results: NDArray[np.integer]  # equal for items that are shown as one hit
    distances: NDArray[np.integer]  # Hamming's
    scores: Matrix | NDArray[np.integer]

    def __getitem__(self, places: Any) -> "Ranking":
        return Ranking(self.items[places], self.results[places], self.distances[places], self.scores[places])

    @staticmethod
    def joined(parts: Sequence["Ranking"]) -> "Ranking":
        """Return one after the other."""
        columns = ((part.items, part.results, part.distances, part.scores) for part in parts)
        return Ranking(*map(np.concatenate, zip(*columns, strict=True)))

    @cached_property
    def first_places(self) -> NDArray[np.intp]:
        """Where each result first appears, by its rank."""
        return np.sort(np.unique(self.results, return_index=True)[1])

    def best_of_each(self) -> "Ranking":
        """Return each result once, at its best."""
        return self[self.first_places]

    def at_ranks(self, ranks: range) -> "Ranking":
        """Return some results, with those of their further items that lie among them."""
        places = np.append(self.first_places, len(self.items))
        start, stop = (places[min(rank, len(places) - 1)] for rank in (ranks.start, ranks.stop))
        part = self[start:stop]
        return part[~np.isin(part.results, self.results[:start])] if start else part
