"""The one pass over the training items: their mean and their centred Gram matrix X'X."""

from functools import partial

import numpy as np

from crossbits.hashing.common.blocks import BLOCK_ROWS, Blocks
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_finite, check_squares

_HEAD_ROWS = 255
# Below this many multiplications, double precision costs too little to give up.
_SINGLE_PRECISION_FROM = 2e10


def gram_matrix(blocks: Blocks) -> tuple[Matrix, Matrix, float]:
    """Return the stacked features' mean, their centred Gram matrix, and its relative rounding error."""
    head = np.hstack(blocks.take(slice(_HEAD_ROWS)))
    # Sums are taken about a typical value, so a large offset costs no digits and a constant gives exactly 0.
    origin = np.sort(head, axis=0)[len(head) // 2].astype(_precision(blocks, head))
    sums = blocks.total(partial(_block_sums, origin))
    if not np.isfinite(sums).all():
        check_squares(sums, _largest_value(blocks))
    offset = sums[-1, :-1] / blocks.n_items
    gram = sums[:-1, :-1] - np.outer(blocks.n_items * offset, offset)
    return origin + offset, gram, float(np.finfo(origin.dtype).eps)


def _block_sums(origin: Matrix, block: list[Matrix]) -> Matrix:
    """Return Z'Z for Z = [rows - origin, 1], whose last row holds the column sums."""
    shifted = np.empty((len(block[0]), len(origin) + 1), origin.dtype)
    shifted[:, -1] = 1
    start = 0
    with np.errstate(invalid="ignore", over="ignore"):
        for rows in block:
            columns = slice(start, start + rows.shape[1])
            np.subtract(rows, origin[columns], out=shifted[:, columns])
            start = columns.stop
        return shifted.T @ shifted


def _precision(blocks: Blocks, head: Matrix) -> type[np.floating]:
    """Multiply large single-precision input as it is, twice as fast, unless its squares leave that range."""
    if head.dtype != np.float32 or blocks.n_items * head.shape[1] ** 2 < _SINGLE_PRECISION_FROM:
        return np.float64
    sizes = np.abs(head).max(axis=0)
    return np.float32 if ((sizes == 0) | ((sizes > 1e-12) & (sizes < 1e12))).all() else np.float64


def _largest_value(blocks: Blocks) -> float:
    """Return the largest magnitude, or name the first row that is not finite."""
    largest = 0.0
    for number, block in enumerate(blocks):
        for view, rows in enumerate(block):
            check_finite(rows, view, number * BLOCK_ROWS)
            largest = max(largest, float(np.abs(rows).max()))
    return largest
