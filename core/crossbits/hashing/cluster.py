"""Training passes over Dask arrays. Dask schedules the blocks, and redoes those that a lost worker held."""

from typing import Any

import dask
import dask.array
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from crossbits.arrays import Codes, Matrix
from crossbits.hashing.blocks import BLOCK_ROWS, Blocks, Work, dense

_SUMMED_AT_ONCE = 4


class ClusterBlocks(Blocks):
    """Blocks whose passes run on the current Dask scheduler; only sums, codes and a sample come back."""

    def __init__(self, sources: list[Any]) -> None:
        super().__init__(sources)
        # Whole blocks to a task: the sums then round as they do in one process.
        chunk_rows = min(source.chunksize[0] for source in sources if dask.is_dask_collection(source))
        chunks = (max(1, chunk_rows // BLOCK_ROWS) * BLOCK_ROWS, -1)
        self.sources = [_chunked(source, chunks) for source in sources]

    def take(self, rows: slice | NDArray[np.intp]) -> list[Matrix]:
        return [dense(part) for part in dask.compute(*(source[rows] for source in self.sources))]

    def total(self, work: Work) -> Matrix:
        sums = self._tasks(Blocks.total, work)
        while len(sums) > 1:
            starts = range(0, len(sums), _SUMMED_AT_ONCE)
            sums = [dask.delayed(sum)(sums[start : start + _SUMMED_AT_ONCE]) for start in starts]
        return sums[0].compute()

    def stack(self, work: Work) -> Codes:
        return np.concatenate(dask.compute(*self._tasks(Blocks.stack, work)))

    def _tasks(self, local_pass: Any, work: Work) -> list[Any]:
        shared_work = dask.delayed(work, traverse=False)
        chunks = zip(*(source.to_delayed().ravel() for source in self.sources), strict=True)
        return [dask.delayed(_run_pass)(local_pass, shared_work, list(chunk)) for chunk in chunks]


def _chunked(source: Any, chunks: tuple[int, int]) -> Any:
    if dask.is_dask_collection(source):
        return source.rechunk(chunks)
    return dask.array.from_array(source, chunks, name=False, meta=np.empty((0, 0), source.dtype)).map_blocks(
        dense
    )


def _run_pass(local_pass: Any, work: Work, chunk: list[Any]) -> Any:
    return local_pass(Blocks([part.tocsr() if scipy.sparse.issparse(part) else part for part in chunk]), work)
