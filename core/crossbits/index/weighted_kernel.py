"""The compiled weighted scan: a cheap lower bound on each code's penalty, and the exact sum for a few.

A code is cut into fields of a few bits, and its penalty is the sum of one table entry per field. Scaled down
to bytes and rounded down, the entries give a bound, and one byte shuffle looks them up for a whole vector of
codes, as in FAISS's fast scan. That needs the same field of many codes side by side, so tiles of codes are
transposed as they are read: in registers for one query, and into the first-level cache for several to share.
The stored codes stay as they are, unless the index keeps a transposed copy. Start with `scan`, at the end.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from crossbits.index import kernel
from crossbits.index.codes import COPY_TILE, ID_BITS, Keys, Weights
from crossbits.index.kernel import I8, I16, I32, I64, Span, call, load, replace_worst, shuffle, splat, store
from crossbits.utils.arrays import Codes

# numba keys its cache on the same features, so a cached kernel always fits the CPU.
_TRIPLE, _, _listed = cpu_target.target_context.codegen().magic_tuple()
_FEATURES = _listed.split(",")
_SIX_BITS = "+avx512vbmi" in _FEATURES  # Its shuffle reaches 64 entries, and any other 16.
TILE = 64 if "+avx512bw" in _FEATURES else 32 if "+avx2" in _FEATURES else 16  # Codes in one vector.
TILES = 4  # Stored together, to share each load of a table.
RUN = 16  # A lane: the bytes of a code that are transposed together, and summed in one saturating byte.
_LANES = TILE // RUN
_VECTOR, _TOTALS = ir.VectorType(I8, TILE), ir.VectorType(I16, TILE)
_WHOLE_WIDTHS = (4, 8, 16)  # Loaded a vector at a time; others a lane at a time.
_COMMON_WIDTHS = (*_WHOLE_WIDTHS, 32)  # Each has a loop of its own.
CACHE_LINE = 64
_PREFETCH_BYTES = 8_192  # Into the second-level cache: a burst into the first measured slower than none.
_GROUP = TILES * TILE
_WHOLE_TILE = -1 if TILE == 64 else (1 << TILE) - 1  # A mark for each code, as an int64.
_HEADROOM = 1.3  # A run saturates at this many times its share of the penalty to beat.
_RESCALE_BELOW = 0.9
_SCALE_BITS = 24
_TABLE_BYTES_AT_ONCE = 1 << 18  # The byte tables of one pass stay in the second-level cache.


def _field_bits() -> list[list[int]]:
    """Return, lowest first, the bits of a run that make each field, in the order of `_cut_fields`."""
    if not _SIX_BITS:
        return [[4 * nibble + 3 - bit for bit in range(4)] for nibble in range(2 * RUN)]
    fields = []
    for byte in range(RUN):
        if byte % 3 == 0:
            three = range(byte, byte + 3)
            fields.append([8 * top + bit if top < RUN else -1 for top in three for bit in (1, 0)])
        fields.append([8 * byte + 7 - bit for bit in range(6)])
    return fields


FIELD_BITS = np.array(_field_bits())
"""Numbered as numpy.unpackbits does, with -1 for a place that holds no bit of the run."""
RUN_FIELDS, ENTRIES = len(FIELD_BITS), 1 << FIELD_BITS.shape[1]


@numba.njit(inline="always")
def count_fields(width: int) -> int:
    """Return how many fields, from the first, cover a code of `width` bytes."""
    rest = width % RUN
    return width // RUN * RUN_FIELDS + rest + ((rest + 2) // 3 if _SIX_BITS else rest)


def _cut_fields(builder: Any, columns: list[Any]) -> list[Any]:
    """Emit: each byte's two nibbles; or its low six bits, with a field for the top two of three bytes."""
    if not _SIX_BITS:
        four, low = _VECTOR([4] * TILE), _VECTOR([15] * TILE)
        return [field for byte in columns for field in (builder.lshr(byte, four), builder.and_(byte, low))]
    fields, pairs = [], ir.VectorType(I16, TILE // 2)  # There is no shift of single bytes.
    for first in range(0, len(columns), 3):
        three, tops = columns[first : first + 3], []
        for place, byte in enumerate(three):
            moved = builder.lshr(builder.bitcast(byte, pairs), pairs([6 - 2 * place] * pairs.count))
            tops.append(builder.and_(moved, pairs([0x0303 << 2 * place] * pairs.count)))
        # The shuffle reads only six bits, so the bytes need no mask.
        fields += [builder.bitcast(reduce(builder.or_, tops), _VECTOR), *three]
    return fields


def _load_table(builder: Any, tables: Any, field: Any) -> Any:
    """Emit: a field's table, repeated to fill a vector."""
    table = load(builder, builder.add(tables, builder.mul(field, I64(ENTRIES))), ir.VectorType(I8, ENTRIES))
    return shuffle(builder, table, table, list(range(ENTRIES)) * (TILE // ENTRIES))


def _add_entries(builder: Any, sums: Any, table: Any, fields: Any) -> Any:
    """Emit: sums + table[fields], saturating."""
    if _SIX_BITS:
        entries = call(builder, "llvm.x86.avx512.permvar.qi.512", _VECTOR, table, fields)
    elif TILE > RUN:
        name = "llvm.x86.avx512.pshuf.b.512" if TILE == 64 else "llvm.x86.avx2.pshuf.b"
        entries = call(builder, name, _VECTOR, table, fields)
    elif _TRIPLE.startswith(("aarch64", "arm64")):
        entries = call(builder, "llvm.aarch64.neon.tbl1.v16i8", _VECTOR, table, fields)
    else:  # Right on any CPU, and one instruction with SSSE3.
        entries = _VECTOR(None)
        for place in map(I32, range(TILE)):
            entry = builder.extract_element(table, builder.extract_element(fields, place))
            entries = builder.insert_element(entries, entry, place)
    return call(builder, f"llvm.uadd.sat.v{TILE}i8", _VECTOR, sums, entries)


def _add_run(builder: Any, total: Any, sums: Any) -> None:
    builder.store(builder.add(builder.load(total), builder.zext(sums, _TOTALS)), total)


def _marks(builder: Any, totals: Any, limit: Any) -> Any:
    """Emit: a word with one bit set for each total that is at most `limit`."""
    limit = call(builder, "llvm.smin.i64", I64, limit, I64((1 << totals.type.element.width) - 1))
    close = builder.icmp_unsigned("<=", totals, splat(builder, limit, totals.type))
    return builder.zext(builder.bitcast(close, ir.IntType(TILE)), I64)


def _neighbours_first(n_rows: int) -> list[int]:
    """Return the rows in bit-reversed order, so that the first round of interleaving pairs neighbours.

    Memory is then read upwards. Jumping about in a tile misleads the prefetcher, and can halve the speed.
    """
    return sorted(range(n_rows), key=lambda row: f"{row:04b}"[::-1])


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Emit: transpose each lane of `rows`."""
    rows, half = [rows[row] for row in _neighbours_first(len(rows))], len(rows) // 2
    low = [lane + i // 2 + i % 2 * TILE for lane in range(0, TILE, RUN) for i in range(RUN)]
    high = [place + RUN // 2 for place in low]
    for _ in range(4):  # Each round of interleaving rotates a byte's (vector, place) address by one bit.
        rows = [shuffle(builder, rows[i], rows[i + half], side) for i in range(half) for side in (low, high)]
    return rows


def _by_width(builder: Any, width: Any) -> Iterator[int | None]:
    """Emit a branch for each common width, and one for all others (None), which the caller's loop fills."""
    other, done = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(width, other)
    for size in (*_COMMON_WIDTHS, None):
        builder.position_at_end(builder.append_basic_block() if size else other)
        if size:
            switch.add_case(I64(size), builder.block)
        yield size
        builder.branch(done)
    builder.position_at_end(done)


def _prefetch(builder: Any, codes: Any, size: int | None) -> None:
    """Emit: ask for a tile's worth of the bytes ahead."""
    for ahead in range(_PREFETCH_BYTES, _PREFETCH_BYTES + (size or 0) * TILE, CACHE_LINE):
        line = builder.inttoptr(builder.add(codes, I64(ahead)), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(1), I32(1))


def _runs(builder: Any, codes: Any, width: Any, size: int | None, is_copy: bool) -> Iterator[tuple[Any, Any]]:
    """Emit a loop over the runs of the tile at `codes`. Yield a run's first field number and its fields.

    Whole runs are read, so the last may hold up to 15 bytes of what follows each code.
    """
    width, n_rows = I64(size) if size else width, min(size or RUN, RUN)
    with cgutils.for_range_slice(builder, I64(0), width, I64(RUN)) as (start, _):
        if is_copy:
            run = builder.add(codes, builder.mul(start, I64(COPY_TILE)))
            rows = [load(builder, builder.add(run, I64(row * COPY_TILE)), _VECTOR) for row in range(n_rows)]
        elif size in _WHOLE_WIDTHS:
            rows = [load(builder, builder.add(codes, I64(row * TILE)), _VECTOR) for row in range(n_rows)]
        else:
            run = builder.add(codes, start)
            starts = [builder.add(run, builder.mul(width, I64(code))) for code in range(TILE)]
            lanes = [load(builder, address, ir.VectorType(I8, RUN)) for address in starts]
            rows = [kernel.concatenate(builder, lanes[i : i + _LANES]) for i in range(0, TILE, _LANES)]
        fields = _cut_fields(builder, rows if is_copy else _transposed(builder, rows))
        yield builder.mul(builder.udiv(start, I64(RUN)), I64(RUN_FIELDS)), fields


def _tile_order(per_lane: int) -> list[int]:
    """Return the code that the transposition puts at each place, if a lane is loaded with `per_lane`."""
    rows = _neighbours_first(RUN // per_lane)
    firsts = [(row * _LANES + lane) * per_lane for lane in range(_LANES) for row in rows]
    return [first + i for first in firsts for i in range(per_lane)]


TILE_ORDERS = np.array([*map(_tile_order, (1, 2, 4)), range(TILE)])
"""Which of a tile's codes has the mark at each place, in each of the cases that `order_of` distinguishes."""


@numba.njit(inline="always")
def order_of(width: int, is_copy: bool) -> int:
    """Return the row of TILE_ORDERS for codes of this width."""
    return 3 if is_copy else 2 if width == 4 else 1 if width == 8 else 0


@kernel.emitted(types.int64)
def mark_allowed(builder: Any, address: Any, order: Any) -> Any:
    """Return a mark for each of a tile's booleans that is true, placed by a row of TILE_ORDERS."""
    ordered = flags = load(builder, address, _VECTOR)
    for row, places in enumerate(TILE_ORDERS.tolist()):
        is_row = builder.icmp_signed("==", order, I64(row))
        ordered = builder.select(is_row, shuffle(builder, flags, flags, places), ordered)
    true = builder.icmp_unsigned("!=", ordered, _VECTOR(None))
    return builder.zext(builder.bitcast(true, ir.IntType(TILE)), I64)


def _tile_totals(builder: Any, runs: Iterator[tuple[Any, Any]], tables: Any, is_one_run: bool) -> Any:
    """Emit: the sum of each code's entries; as bytes, if there is one run."""
    total = cgutils.alloca_once_value(builder, _TOTALS(None))
    for first, columns in runs:
        sums = _VECTOR(None)
        for place, fields in enumerate(columns):
            table = _load_table(builder, tables, builder.add(first, I64(place)))
            sums = _add_entries(builder, sums, table, fields)
        _add_run(builder, total, sums)
    return builder.trunc(builder.load(total), _VECTOR) if is_one_run else builder.load(total)


def _next_marked(is_copy: bool, builder: Any, ends: Any, width: Any, query: Any, marks: Any) -> Any:
    """Emit: the address of the first group with a code whose entries sum to at most the query's limit.

    `ends` has the addresses of the first and the last group to try, in the codes or their `transposed_copy`.
    `query` is (its tables, its limit). `marks` gets a word for each tile, with a bit for each such code.
    """
    tables, limit = cgutils.unpack_tuple(builder, query)
    start, last = cgutils.unpack_tuple(builder, ends)
    group, stored_together = cgutils.alloca_once_value(builder, start), I64(COPY_TILE if is_copy else TILE)
    for size in _by_width(builder, width):
        head, advance, found = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        first, marked = builder.load(group), cgutils.alloca_once_value(builder, I64(0))
        with cgutils.for_range(builder, I64(TILES)) as tile:
            code = builder.mul(tile.index, I64(TILE))
            _prefetch(builder, builder.add(first, builder.mul(code, width)), size)
            place = builder.urem(code, stored_together)
            offset = builder.add(builder.mul(builder.sub(code, place), width), place)
            runs = _runs(builder, builder.add(first, offset), width, size, is_copy)
            word = _marks(builder, _tile_totals(builder, runs, tables, size in _WHOLE_WIDTHS), limit)
            store(builder, builder.add(marks, builder.mul(tile.index, I64(8))), word)
            builder.store(builder.or_(builder.load(marked), word), marked)
        following = builder.add(first, builder.mul(width, I64(TILES * TILE)))
        is_marked = cgutils.is_not_null(builder, builder.load(marked))
        builder.cbranch(builder.or_(is_marked, builder.icmp_unsigned(">", following, last)), found, advance)
        builder.position_at_end(advance)
        builder.store(following, group)
        builder.branch(head)
        builder.position_at_end(found)
    return builder.load(group)


next_marked = kernel.emitted(types.int64)(partial(_next_marked, False))
next_in_copy = kernel.emitted(types.int64)(partial(_next_marked, True))


@kernel.emitted(types.void)
def store_tile(builder: Any, codes: Any, width: Any, address: Any) -> None:
    """Write a tile's columns to `address`, one after another, in whole runs."""
    for size in _by_width(builder, width):
        _prefetch(builder, codes, size)
        for first, columns in _runs(builder, codes, width, size, is_copy=False):
            run = builder.add(address, builder.mul(first, I64(TILE)))
            for place, fields in enumerate(columns):
                store(builder, builder.add(run, I64(place * TILE)), fields)


@kernel.emitted(types.boolean)
def mark_stored(builder: Any, columns: Any, n_fields: Any, tables: Any, limit: Any, marks: Any) -> Any:
    """Write to `marks` what `next_marked` does, for one stored group. Return whether any is set."""
    tiles = [builder.add(columns, builder.mul(n_fields, I64(tile * TILE))) for tile in range(TILES)]
    totals = [cgutils.alloca_once_value(builder, _TOTALS(None)) for _ in tiles]
    with cgutils.for_range_slice(builder, I64(0), n_fields, I64(RUN_FIELDS)) as (first, _):
        runs = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in tiles]
        last = call(builder, "llvm.smin.i64", I64, builder.add(first, I64(RUN_FIELDS)), n_fields)
        with cgutils.for_range_slice(builder, first, last, I64(1)) as (field, _):
            table, offset = _load_table(builder, tables, field), builder.mul(field, I64(TILE))
            for tile, run in zip(tiles, runs, strict=True):
                fields = load(builder, builder.add(tile, offset), _VECTOR)
                builder.store(_add_entries(builder, builder.load(run), table, fields), run)
        for total, run in zip(totals, runs, strict=True):
            _add_run(builder, total, builder.load(run))
    words = [_marks(builder, builder.load(total), limit) for total in totals]
    for tile, word in enumerate(words):
        store(builder, builder.add(marks, I64(8 * tile)), word)
    return cgutils.is_not_null(builder, reduce(builder.or_, words))


@kernel.emitted(types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """Return the place of the lowest set bit of a word that has one."""
    return builder.cttz(word, cgutils.true_bit)


@kernel.emitted(types.int64)
def _penalty(builder: Any, code: Any, weights: Any, width: Any) -> Any:
    """Return the exact penalty of the `width` bytes at `code`, given the address of the query's weights."""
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


@kernel.compiled_scan(types.int32, types.Array(types.uint8, 1, "C", readonly=True))
def scan(codes: Codes, span: Span, allowed: NDArray, weights: Weights, heaps: Keys, copy: Codes) -> None:
    """Push codes[start:stop] into each query's max-heap of keys; an empty `allowed` lets all pass.

    `copy` is the codes' `transposed_copy`, or empty.
    """
    start, stop = span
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
                    task = (ends, width, (tables, limit), np.int64(marks.ctypes.data))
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
