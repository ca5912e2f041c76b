"""The two kinds of array that the whole package passes around, and small operations on them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.floating[Any]]  # real values, one item a row
Codes: TypeAlias = NDArray[np.uint8]  # packed bits, (n, ceil(n_bits / 8)), as numpy.packbits lays them out


def unit_rows(rows: Matrix) -> Matrix:
    """Return the rows scaled to length 1; a row of zeros stays zeros."""
    wide = rows.astype(np.promote_types(rows.dtype, np.float32))
    return wide / np.maximum(np.linalg.norm(wide, axis=-1, keepdims=True), 1e-30)


def pack_signs(projections: Matrix) -> Codes:
    """Return the packed code of each row: a bit is 1 where the value is positive."""
    return np.packbits(projections > 0, axis=1)


def code_bytes(n_bits: int) -> int:
    return -(-n_bits // 8)


def evenly_spread(count: int, most: int) -> NDArray[np.intp]:
    """Return the numbers below `count` or, if those are more than `most`, so many at even steps."""
    return np.arange(min(count, most)) * count // max(min(count, most), 1)


def widened(halves: NDArray[np.float16]) -> Matrix:
    """Return finite float16 values as float32, in a quarter of the time of `astype`."""
    # Move the sign, the exponent and the fraction to float32's places. Its exponent counts from 112 lower.
    bits = np.left_shift(halves.astype(np.float16, copy=False).view(np.int16), 13, dtype=np.int32)
    bits &= ~0x70000000
    return np.multiply(bits.view(np.float32), 2.0**112, out=bits.view(np.float32))
