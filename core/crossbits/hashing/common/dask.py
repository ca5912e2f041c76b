"""Training passes over Dask arrays. Dask schedules the blocks, and redoes those that a lost worker held."""

from typing import Any

import dask
import dask.array
import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.common.blocks import SUMMED_AT_ONCE, BlockFunction, Blocks, row_blocks, subtree_rows
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import dense


class ClusterBlocks(Blocks):
    """Blocks whose passes run on the current Dask scheduler; only sums, codes and a sample come back."""

    def __init__(self, sources: list[Any]) -> None:
        super().__init__(sources)
        chunk_rows = min(source.chunksize[0] for source in sources if dask.is_dask_collection(source))
        chunks = (subtree_rows(chunk_rows), -1)
        self.sources = [_chunked(source, chunks) for source in sources]

    def take(self, rows: slice | NDArray[np.intp]) -> list[Matrix]:
        return list(dask.compute(*(source[rows] for source in self.sources)))

    def total(self, function: BlockFunction) -> Matrix:
        sums = self._tasks(Blocks.total, function)
        while len(sums) > 1:
            sums = [dask.delayed(sum)(sums[group]) for group in row_blocks(len(sums), SUMMED_AT_ONCE)]
        return sums[0].compute()

    def stack(self, function: BlockFunction) -> NDArray[Any]:
        return np.concatenate(dask.compute(*self._tasks(Blocks.stack, function)))

    def _tasks(self, local_pass: Any, function: BlockFunction) -> list[Any]:
        shared = dask.delayed(function, traverse=False)
        chunks = zip(*(source.to_delayed().ravel() for source in self.sources), strict=True)
        return [dask.delayed(_run_pass)(local_pass, shared, list(chunk)) for chunk in chunks]


def _chunked(source: Any, chunks: tuple[int, int]) -> Any:
    if not dask.is_dask_collection(source):
        return dask.array.from_array(dense(source[:]), chunks, name=False)
    return source.map_blocks(dense, meta=np.empty((0, 0), source.dtype)).rechunk(chunks)


def _run_pass(local_pass: Any, function: BlockFunction, chunk: list[Matrix]) -> Any:
    return local_pass(Blocks(chunk), function)
