"""Checks on what is passed to the index, each with a message that names the cause."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Codes, Matrix

# A distance shares one int64 with an id, and the vector kernels add distances in 16 bits.
MOST_BYTES = 4_000


def check_codes(codes: Any, name: str = "codes") -> Codes:
    """Return packed codes as a C-ordered matrix, without copying one that already is."""
    packed = np.asarray(codes)
    if packed.dtype != np.uint8:
        raise ValueError(
            f"{name} must be packed uint8, got {packed.dtype}; use model.encode(features, view) "
            "or numpy.packbits(bits, axis=1)."
        )
    if packed.ndim != 2 or not 1 <= packed.shape[1] <= MOST_BYTES:
        raise ValueError(
            f"{name} must have one code a row, of 1 to {MOST_BYTES:,} bytes, got shape {packed.shape}."
        )
    return np.ascontiguousarray(packed)


def check_queries(queries: Any, width: int) -> Codes:
    """Return queries as a matrix of `width` bytes a row; one flat code becomes one row."""
    packed = check_codes(np.atleast_2d(queries), "queries")
    if packed.shape[1] != width:
        raise ValueError(
            f"The codes have {width} bytes each but the queries have {packed.shape[1]}; "
            "encode both with the same model."
        )
    return packed


def check_projections(projections: Any, width: int) -> Matrix:
    """Return finite projections, one for each bit of a code of `width` bytes; one flat row becomes a row."""
    rows = np.atleast_2d(projections)
    if rows.dtype.kind not in "fiu":
        raise ValueError(
            f"projections must be real numbers, got {rows.dtype}; use model.project(features, view)."
        )
    if rows.ndim != 2:
        raise ValueError(f"projections must have one query a row, got shape {rows.shape}.")
    if -(-rows.shape[1] // 8) != width:
        raise ValueError(
            f"The codes have {width} bytes each, so a query needs {8 * width - 7} to {8 * width} "
            f"projections, got {rows.shape[1]}; use project(features, view) of the model that made the codes."
        )
    rows = np.ascontiguousarray(rows, dtype=np.float64)
    if not np.isfinite(rows).all():
        row = np.flatnonzero(~np.isfinite(rows).all(axis=1))[0]
        raise ValueError(f"projections hold NaN or infinity, first in row {row}.")
    return rows


def check_allowed(allowed: Any, n_codes: int) -> NDArray[np.bool_] | None:
    """Return the filter as one contiguous boolean a code, or None for no filter."""
    if allowed is None:
        return None
    mask = np.asarray(allowed)
    if mask.shape != (n_codes,) or (mask.size and mask.dtype != np.bool_):
        raise ValueError(
            f"allowed must be a boolean mask of shape ({n_codes},), got {mask.dtype} of shape {mask.shape}."
        )
    return np.ascontiguousarray(mask, dtype=np.bool_)
