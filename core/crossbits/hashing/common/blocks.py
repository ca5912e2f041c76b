"""Read paired views a block of rows at a time, from memory, from disk or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from crossbits.utils import validation
from crossbits.utils.arrays import Matrix

BLOCK_ROWS = 2048
# Sums are added in a tree with this many branches. A cluster uses the same tree, and so rounds alike.
SUMMED_AT_ONCE = 16
BlockFunction: TypeAlias = Callable[[list[Matrix]], Any]
"""A function of one block: the same rows of every view."""


def row_blocks(n_rows: int, size: int = BLOCK_ROWS) -> list[slice]:
    """Return slices of `size` rows that cover `n_rows`."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def subtree_rows(most_rows: int) -> int:
    """Return the rows of the largest whole branch of that tree with at most so many, or of one block."""
    rows = BLOCK_ROWS
    while rows * SUMMED_AT_ONCE <= most_rows:
        rows *= SUMMED_AT_ONCE
    return rows


def consecutive_slices(sizes: Sequence[int]) -> list[slice]:
    """Return where each part is, when parts of these sizes are joined."""
    return [slice(*ends) for ends in pairwise([0, *accumulate(sizes)])]


class Blocks:
    """Views that give rows by slicing, with the passes that training makes over them."""

    def __init__(self, sources: list[Any]) -> None:
        self.sources = sources
        self.n_items: int = sources[0].shape[0]
        self.widths: list[int] = [source.shape[1] for source in sources]

    def take(self, rows: slice | NDArray[np.intp]) -> list[Matrix]:
        """Return a slice of the rows, or rows by ascending number, of every view."""
        return [validation.dense(source[rows]) for source in self.sources]

    def whole(self) -> list[Matrix]:
        """Return every view in memory."""
        validation.check_fits_memory((self.n_items, max(self.widths)))
        return self.take(slice(None))

    def total(self, function: BlockFunction) -> Matrix:
        """Return the sum of `function` over the blocks, in double precision."""
        return self._total(function, range(self.n_items))

    def _total(self, function: BlockFunction, rows: range) -> Matrix:
        if len(rows) <= BLOCK_ROWS:
            return np.asarray(function(self.take(slice(rows.start, rows.stop))), dtype=np.float64)
        first, *others = row_blocks(len(rows), subtree_rows(len(rows) - 1))
        total = self._total(function, rows[first])
        for branch in others:
            total += self._total(function, rows[branch])
        return total

    def stack(self, function: BlockFunction) -> NDArray[Any]:
        """Return the rows that `function` gives for each block, in order."""
        return np.concatenate([function(block) for block in self])

    def __iter__(self) -> Iterator[list[Matrix]]:
        return map(self.take, row_blocks(self.n_items))


def open_views(views: Sequence[Any]) -> Blocks:
    """Return the training views as blocks, having checked their shapes but read none of their rows."""
    validation.check_view_list(views)
    sources = [_sliceable(features, view) for view, features in enumerate(views)]
    validation.check_lengths([source.shape[0] for source in sources], paired=True)
    return as_blocks(sources)


def as_blocks(sources: list[Any]) -> Blocks:
    """Return views that are already checked as blocks."""
    if any(hasattr(source, "__dask_graph__") for source in sources):
        from crossbits.hashing.common.dask import ClusterBlocks  # Dask is optional

        return ClusterBlocks(sources)
    return Blocks(sources)


class _Chunks:
    """A list of matrices, read as if they were stacked."""

    def __init__(self, chunks: list[Any], view: int) -> None:
        widths = sorted({chunk.shape[1] for chunk in chunks})
        if len(widths) > 1:
            raise ValueError(f"The chunks of view {view} must have one width, but have {widths} features.")
        self.chunks = chunks
        self.starts = np.cumsum([0, *(chunk.shape[0] for chunk in chunks)])
        self.shape = (int(self.starts[-1]), widths[0])
        self.dtype = np.result_type(*{chunk.dtype for chunk in chunks})

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Matrix:
        numbers = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        cuts = np.searchsorted(numbers, self.starts)
        parts = []
        for i in np.flatnonzero(np.diff(cuts)):
            local: Any = numbers[cuts[i] : cuts[i + 1]] - self.starts[i]
            if local[-1] - local[0] + 1 == len(local):  # a slice is read much faster than a list of rows
                local = slice(local[0], local[-1] + 1)
            parts.append(validation.dense(self.chunks[i][local]))
        return np.concatenate(parts, dtype=self.dtype)


def _sliceable(features: Any, view: int) -> Any:
    if isinstance(features, Iterator):
        raise ValueError(f"View {view} is an iterator, but training reads it twice; pass a list of chunks.")
    if isinstance(features, list | tuple) and features and len(getattr(features[0], "shape", ())) == 2:
        return _Chunks([_sliceable(chunk, view) for chunk in features], view)
    # Memory maps, sparse matrices and HDF5 or Dask arrays stay where they are.
    if getattr(getattr(features, "dtype", None), "kind", "O") not in "biuf":
        features = validation.as_numbers(features, view)
    validation.check_matrix_shape(features.shape, view)
    if np.isnan(features.shape).any():
        raise ValueError(f"View {view} has an unknown shape, {features.shape}; call compute_chunk_sizes().")
    return features.tocsr() if scipy.sparse.issparse(features) else features
