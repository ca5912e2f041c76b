"""The compiled weighted scan: a cheap lower bound on each code's penalty, and the exact sum for a few.

A penalty is the sum of one table entry for each field of the code. Scaled down to bytes and rounded down, the
entries give a bound that can be summed for a whole vector of codes at once.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossbits.index.codes import ID_BITS, Keys, Weights
from crossbits.index.kernel import (
    I8,
    I32,
    I64,
    call,
    compiled_scan,
    load,
    lowest_bit,
    replace_worst,
    splat,
)
from crossbits.index.table_sums import (
    CACHE_LINE,
    ENTRIES,
    FIELD_BITS,
    RUN,
    RUN_FIELDS,
    TILE,
    TILE_ORDERS,
    TILES,
    count_fields,
    mark_allowed,
    mark_stored,
    next_in_copy,
    next_marked,
    order_of,
    store_tile,
)
from crossbits.utils.arrays import Codes

_GROUP = TILES * TILE
_WHOLE_TILE = -1 if TILE == 64 else (1 << TILE) - 1  # A mark for each code, as an int64.
_HEADROOM = 1.3  # A run saturates at this many times its share of the penalty to beat.
_RESCALE_BELOW = 0.9
_SCALE_BITS = 24
_NO_COPY = np.empty(0, np.uint8)
_TABLE_BYTES_AT_ONCE = 1 << 18  # The byte tables of one pass stay in the second-level cache.


@intrinsic
def _penalty(_context: Any, code: Any, weights: Any, width: Any) -> Any:
    """Return the exact penalty of the `width` bytes at `code`, given the address of the query's weights."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        code, weights, width = arguments
        eight = ir.VectorType(I32, 8)
        total, zero = cgutils.alloca_once_value(builder, eight(None)), eight(None)
        with cgutils.for_range(builder, width) as loop:
            byte = splat(builder, builder.zext(load(builder, builder.add(code, loop.index), I8), I64), eight)
            bits = builder.and_(byte, eight([128 >> bit for bit in range(8)]))
            weight = load(builder, builder.add(weights, builder.mul(loop.index, I64(32))), eight)
            against = builder.select(builder.icmp_signed("==", bits, zero), weight, builder.sub(zero, weight))
            lost = call(builder, "llvm.smax.v8i32", eight, against, zero)
            builder.store(builder.add(builder.load(total), lost), total)
        return builder.zext(call(builder, "llvm.vector.reduce.add.v8i32", I32, builder.load(total)), I64)

    return types.int64(*[types.int64] * 3), emit


@numba.njit(inline="always")
def _fill_tables(weights: NDArray[np.int32], tables: NDArray[np.int32]) -> float:
    """Write each field's penalty for all its values. Return the largest share of the weights in one run."""
    total = run = heaviest = 0
    for field in range(len(tables) // ENTRIES):
        table, first_bit = field * ENTRIES, field // RUN_FIELDS * 8 * RUN
        run = 0 if field % RUN_FIELDS == 0 else run
        tables[table] = 0
        for place in range(FIELD_BITS.shape[1]):
            bit = FIELD_BITS[field % RUN_FIELDS, place]
            weight = weights[first_bit + bit] if 0 <= bit < len(weights) - first_bit else 0
            for entry in range(table, table + (1 << place)):  # Each bit doubles the table.
                tables[entry + (1 << place)] = tables[entry] + max(-weight, 0)
                tables[entry] += max(weight, 0)
            total, run = total + abs(weight), run + abs(weight)
        heaviest = max(heaviest, run)
    return heaviest / max(total, 1)


def scan(*arguments: Any, copy: NDArray[np.uint8] = _NO_COPY) -> None:
    """Run `_scan`, with or without a `transposed_copy` of the codes."""
    _scan(*arguments, copy)


@compiled_scan(types.int32, types.Array(types.uint8, 1, "C", readonly=True))
def _scan(
    codes: Codes,
    start: int,
    stop: int,
    allowed: NDArray[np.bool_],
    weights: Weights,
    heaps: Keys,
    copy: Codes,
) -> None:
    """Push codes[start:stop] into each query's max-heap of keys; an empty `allowed` lets all pass."""
    width, base = codes.shape[1], np.int64(codes.ctypes.data)
    n_fields = count_fields(width)
    n_padded = (width + RUN - 1) // RUN * RUN_FIELDS  # Fields past a code's end have tables of zeros.
    n_entries = n_padded * ENTRIES
    n_rows = max(1, min(len(weights), _TABLE_BYTES_AT_ONCE // n_entries))
    exact, coarse = np.empty((n_rows, n_entries), np.int32), np.empty((n_rows, n_entries), np.uint8)
    shares, scaled_for = np.empty(n_rows), np.empty(n_rows, np.int64)
    scales, limits = np.empty(n_rows, np.int64), np.empty(n_rows, np.int64)
    # A word of marks for each tile, and after them the group's columns, which start on a cache line.
    marks = np.empty((2 * CACHE_LINE + n_padded * _GROUP) // 8, np.int64)
    columns = (np.int64(marks.ctypes.data) + 2 * CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
    is_copy = copy.size > 0 and len(weights) == 1  # Several queries share the work of transposing.
    order, source = order_of(width, is_copy), np.int64(copy.ctypes.data) if is_copy else base
    last_whole = min(stop, len(codes) - RUN) - _GROUP  # A later group would read past the end.
    for first_query in range(0, len(weights), n_rows):
        n_queries = min(n_rows, len(weights) - first_query)
        for row in range(n_queries):
            shares[row] = min(1.0, _HEADROOM * _fill_tables(weights[first_query + row], exact[row]))
            coarse[row], limits[row], scaled_for[row] = 0, 0, 1 << 62  # The first group passes whole.
        first = start - start % _GROUP - _GROUP  # The copy can be read only from the start of a tile.
        while (first := first + _GROUP) < stop:
            group, tile_bytes = base + first * width, TILE * width
            if first <= last_whole and n_queries > 1:
                for tile in range(TILES):
                    store_tile(group + tile * tile_bytes, width, columns + tile * n_fields * TILE)
            for row in range(n_queries):
                tables, limit = np.int64(coarse.ctypes.data) + row * n_entries, limits[row]
                if limit < 0:
                    continue
                if first > last_whole:
                    marks[:TILES] = _WHOLE_TILE
                elif n_queries == 1:
                    ends = source + first * width, source + last_whole * width
                    task = (*ends, width, tables, limit, np.int64(marks.ctypes.data))
                    first = ((next_in_copy(*task) if is_copy else next_marked(*task)) - source) // width
                elif not mark_stored(columns, n_fields, tables, limit, np.int64(marks.ctypes.data)):
                    continue
                query = first_query + row
                address = np.int64(weights.ctypes.data) + query * weights.shape[1] * weights.itemsize
                for tile in range(TILES):
                    close = marks[tile]
                    if allowed.size and first <= last_whole:  # one test a code would often be mispredicted
                        close &= mark_allowed(np.int64(allowed.ctypes.data) + first + tile * TILE, order)
                    while close:
                        item = first + tile * TILE + TILE_ORDERS[order, lowest_bit(close)]
                        close &= close - 1
                        if not start <= item < stop or (allowed.size and not allowed[item]):
                            continue
                        key = _penalty(base + item * width, address, width) << ID_BITS | item
                        if key < heaps[query, 0]:
                            replace_worst(heaps, query, key)
                bound = heaps[query, 0] >> ID_BITS
                if bound < _RESCALE_BELOW * scaled_for[row]:
                    scale = int((255 << _SCALE_BITS) / max(bound * shares[row], 1.0))
                    scaled_for[row], scales[row] = bound, scale
                    for entry in range(n_entries):
                        coarse[row, entry] = min(exact[row, entry] * scale >> _SCALE_BITS, 255)
                # Ids only grow from group to group, so a later code must do strictly better.
                limits[row] = min((bound - 1) * scales[row] >> _SCALE_BITS, 0xFFFF)
