"""Packed codes in plain NumPy: the checks on them, and their distances and weighted scores.

A code's penalty is the sum of |weight| over the bits where its sign is not the query's. Its score, the sum
of weight x (+1 or -1), is sum |weight| - 2 x penalty, so the least penalty is the highest score.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.validation import check_size

Keys: TypeAlias = NDArray[np.int64]
"""A distance or a penalty above an id's ID_BITS, so that sorting orders hits, and ties by id."""
Mask: TypeAlias = NDArray[np.bool_] | None
"""Which codes are searched; None is all."""
Neighbours: TypeAlias = tuple[NDArray[np.int32], NDArray[np.int64]]
"""(distances, ids)."""
Weights: TypeAlias = NDArray[np.int32]
"""(n_queries, 8 * n_bytes), with zeros for the bits that pad a code's last byte."""

ID_BITS = 40
MOST_BYTES = 4_000  # The vector kernels add distances in 16 bits.
_SUM_BITS = 22  # A penalty must fit in a key, though rounding may carry it a little past 2 ** _SUM_BITS.
PAST_ANY_PENALTY = (2 << _SUM_BITS) - 1
COPY_TILE = 64  # codes; as many as the widest vector holds
_AT_ONCE = 1 << 15  # codes, or pairs of codes, that stay in cache during one step
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0).astype(np.int32)  # (8, a byte's values)


def join_keys(distances: NDArray[np.int32], ids: NDArray[np.int64]) -> Keys:
    return distances.astype(np.int64) << ID_BITS | ids


def split_keys(keys: Keys) -> Neighbours:
    return (keys >> ID_BITS).astype(np.int32), keys & (1 << ID_BITS) - 1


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
            f"{name} must have one code per row, of 1 to {MOST_BYTES:,} bytes, got shape {packed.shape}."
        )
    return np.ascontiguousarray(packed)


def check_queries(queries: Any, width: int) -> Codes:
    """Return queries as a matrix of `width` bytes per row; one flat code becomes one row."""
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
        raise ValueError(f"projections must be real numbers, got {rows.dtype}; use project(features, view).")
    if rows.ndim != 2:
        raise ValueError(f"projections must have one query per row, got shape {rows.shape}.")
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


def check_allowed(allowed: Any, n_codes: int) -> Mask:
    """Return the filter as one contiguous boolean per code, or None for no filter."""
    if allowed is None:
        return None
    mask = np.asarray(allowed)
    if mask.shape != (n_codes,) or (mask.size and mask.dtype != np.bool_):
        raise ValueError(
            f"allowed must be a boolean mask of shape ({n_codes},), got {mask.dtype} of shape {mask.shape}."
        )
    return np.ascontiguousarray(mask, dtype=np.bool_)


def hamming_distances(queries: Any, codes: Any) -> NDArray[np.int32]:
    """Return the number of differing bits, (n_queries, n_codes), between packed uint8 codes."""
    codes = check_codes(codes)
    queries = check_queries(queries, codes.shape[1])
    shape = len(queries), len(codes)
    check_size("The distances of {:,} queries to {:,} codes", shape, 4, "ask for fewer queries at a time")
    word = f"u{np.gcd(codes.shape[1], 8)}"
    query_words, code_words = queries.view(word), codes.view(word)
    distances = np.zeros(shape, dtype=np.int32)
    n_rows = max(1, _AT_ONCE // max(1, len(codes)))
    for row in range(0, len(queries), n_rows):
        for column in range(0, len(codes), _AT_ONCE):
            rows, columns = slice(row, row + n_rows), slice(column, column + _AT_ONCE)
            for left, right in zip(query_words[rows].T, code_words[columns].T, strict=True):
                distances[rows, columns] += np.bitwise_count(left[:, None] ^ right)
    return distances


def quantise(projections: Matrix) -> tuple[Weights, NDArray[np.int32]]:
    """Return weights, and an exponent for each row, such that projections ~ weights x 2 ** exponent.

    A row's step is a power of two, so small whole numbers lose nothing. It is at most 2 ** -21 of the row's
    sum of |projection|, which leaves 14 bits or more for an average projection of 128.
    """
    # The largest is divided out first, so that the sum cannot overflow.
    _, exponents = np.frexp(np.abs(projections).max(axis=1, keepdims=True))
    _, sum_exponents = np.frexp(np.abs(np.ldexp(projections, -exponents)).sum(axis=1, keepdims=True))
    exponents += sum_exponents - _SUM_BITS
    n_queries, n_bits = projections.shape
    weights = np.zeros((n_queries, n_bits + -n_bits % 8), dtype=np.int32)
    weights[:, :n_bits] = np.rint(np.ldexp(projections, -exponents))
    return weights, exponents


def penalties(weights: Weights, codes: Codes) -> NDArray[np.int32]:
    """Return each code's penalty, (n_queries, n_codes)."""
    totals = np.empty((len(weights), len(codes)), dtype=np.int32)
    totals[:] = np.maximum(weights, 0).sum(axis=1, keepdims=True)  # the penalty of a code of zeros
    for first in range(0, len(codes), _AT_ONCE):
        rows = slice(first, first + _AT_ONCE)
        for column, values in enumerate(codes[rows].T):
            table = weights[:, 8 * column : 8 * column + 8] @ _BITS
            totals[:, rows] -= table.take(values, axis=1)
    return totals


def transposed_copy(codes: Codes) -> NDArray[np.uint8]:
    """Return the codes as the kernel reads them quickest: each COPY_TILE of them, byte by byte."""
    n_tiles, width = len(codes) // COPY_TILE, codes.shape[1]
    tiles = codes[: n_tiles * COPY_TILE].reshape(n_tiles, COPY_TILE, width)
    copy = np.zeros(tiles.size + 16 * COPY_TILE, np.uint8)  # the kernel reads 16 bytes of a code at a time
    copy[: tiles.size].reshape(n_tiles, width, COPY_TILE)[:] = tiles.transpose(0, 2, 1)
    return copy
