"""Open views as blocks, whether they are arrays, lists of chunks, files or Dask arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from crossbits.hashing.common.blocks import Blocks
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import (
    as_numbers,
    check_lengths,
    check_matrix_shape,
    check_view_list,
    dense,
)


def open_views(views: Sequence[Any]) -> Blocks:
    """Return the training views as blocks, having checked their shapes but read none of their rows."""
    check_view_list(views)
    sources = [_sliceable(features, view) for view, features in enumerate(views)]
    check_lengths([source.shape[0] for source in sources], paired=True)
    return _blocks(sources)


def open_view(features: Any, view: int) -> Blocks:
    """Return one view as blocks of its own."""
    return _blocks([_sliceable(features, view)])


def _blocks(sources: list[Any]) -> Blocks:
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
            local = numbers[cuts[i] : cuts[i + 1]] - self.starts[i]
            is_run = local[-1] - local[0] + 1 == len(local)
            parts.append(dense(self.chunks[i][slice(local[0], local[-1] + 1) if is_run else local]))
        return np.concatenate(parts, dtype=self.dtype)


def _sliceable(features: Any, view: int) -> Any:
    if isinstance(features, Iterator):
        raise ValueError(f"View {view} is an iterator, but training reads it twice; pass a list of chunks.")
    if isinstance(features, list | tuple) and features and len(getattr(features[0], "shape", ())) == 2:
        return _Chunks([_sliceable(chunk, view) for chunk in features], view)
    # Memory maps, sparse matrices and HDF5 or Dask arrays stay where they are.
    if getattr(getattr(features, "dtype", None), "kind", "O") not in "biuf":
        features = as_numbers(features, view)
    check_matrix_shape(features.shape, view)
    if np.isnan(features.shape).any():
        raise ValueError(f"View {view} has an unknown shape, {features.shape}; call compute_chunk_sizes().")
    return features.tocsr() if scipy.sparse.issparse(features) else features
