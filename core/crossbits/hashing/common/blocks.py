"""Read paired views a block of rows at a time, from memory, from disk or on a Dask cluster."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import (
    check_fits_memory,
    dense,
)

BLOCK_ROWS = 2048
Work: TypeAlias = Callable[[list[Matrix]], Any]
"""A function of one block: the same rows of every view."""


class Blocks:
    """Views that give rows by slicing, with the passes that training makes over them."""

    def __init__(self, sources: list[Any]) -> None:
        self.sources = sources
        self.n_items: int = sources[0].shape[0]
        self.widths: list[int] = [source.shape[1] for source in sources]

    def take(self, rows: slice | NDArray[np.intp]) -> list[Matrix]:
        """Return a slice of the rows, or rows by ascending number, of every view."""
        return [dense(source[rows]) for source in self.sources]

    def whole(self) -> list[Matrix]:
        """Return every view in memory."""
        check_fits_memory((self.n_items, max(self.widths)))
        return self.take(slice(None))

    def total(self, work: Work) -> Matrix:
        """Return the sum of `work` over the blocks, in double precision."""
        results = map(work, self)
        total = np.array(next(results), dtype=np.float64)
        for result in results:
            total += result
        return total

    def stack(self, work: Work) -> NDArray[Any]:
        """Return the rows that `work` gives for each block, in order."""
        return np.concatenate([work(block) for block in self])

    def __iter__(self) -> Iterator[list[Matrix]]:
        for start in range(0, self.n_items, BLOCK_ROWS):
            yield self.take(slice(start, start + BLOCK_ROWS))
