"""Vector code that sums byte tables over many codes at once, for the weighted scan.

A code is cut into fields of a few bits, and each field indexes a table. One byte shuffle looks up a whole
vector of codes, as in FAISS's fast scan. That needs the same field of many codes side by side, so tiles of
codes are transposed as they are read: in registers for one query, and into the first-level cache for several
to share. The stored codes stay as they are, unless the index keeps a transposed copy.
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
from numba.extending import intrinsic

from crossbits.index.codes import COPY_TILE
from crossbits.index.kernel import I8, I16, I32, I64, call, concatenate, load, shuffle, splat, store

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


def _field_bits() -> list[list[int]]:
    """Return, lowest first, the bits of a run that make each field, in the order of `_cut_fields`."""
    if not _SIX_BITS:
        return [[4 * nibble + 3 - bit for bit in range(4)] for nibble in range(2 * RUN)]
    fields = []
    for byte in range(RUN):
        if byte % 3 == 0:
            fields.append(
                [8 * top + bit if top < RUN else -1 for top in range(byte, byte + 3) for bit in (1, 0)]
            )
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
    """Emit: ask for a tile's worth of the bytes that lie ahead."""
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
            rows = [concatenate(builder, lanes[code : code + _LANES]) for code in range(0, TILE, _LANES)]
        fields = _cut_fields(builder, rows if is_copy else _transposed(builder, rows))
        yield builder.mul(builder.udiv(start, I64(RUN)), I64(RUN_FIELDS)), fields


def _tile_order(per_lane: int) -> list[int]:
    """Return the code that the transposition puts at each place, if a lane is loaded with `per_lane`."""
    rows = _neighbours_first(RUN // per_lane)
    return [
        (row * _LANES + lane) * per_lane + i
        for lane in range(_LANES)
        for row in rows
        for i in range(per_lane)
    ]


TILE_ORDERS = np.array([*map(_tile_order, (1, 2, 4)), range(TILE)])
"""Which of a tile's codes has the mark at each place, in each of the cases that `order_of` tells apart."""


@numba.njit(inline="always")
def order_of(width: int, is_copy: bool) -> int:
    """Return the row of TILE_ORDERS for codes of this width."""
    return 3 if is_copy else 2 if width == 4 else 1 if width == 8 else 0


@intrinsic
def mark_allowed(_context: Any, address: Any, order: Any) -> Any:
    """Return a mark for each of a tile's booleans that is true, placed by a row of TILE_ORDERS."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address, order = arguments
        ordered = flags = load(builder, address, _VECTOR)
        for row, places in enumerate(TILE_ORDERS.tolist()):
            is_row = builder.icmp_signed("==", order, I64(row))
            ordered = builder.select(is_row, shuffle(builder, flags, flags, places), ordered)
        true = builder.icmp_unsigned("!=", ordered, _VECTOR(None))
        return builder.zext(builder.bitcast(true, ir.IntType(TILE)), I64)

    return types.int64(types.int64, types.int64), emit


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


def _emit_next_marked(is_copy: bool, _context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    start, last, width, tables, limit, marks = arguments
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


@intrinsic
def next_marked(_context: Any, start: Any, last: Any, width: Any, tables: Any, limit: Any, marks: Any) -> Any:
    """Return the address of the first group from `start` with a code whose entries sum to at most `limit`.

    `marks` gets a word for each of its tiles, with a bit for each such code. It stops at the group at `last`.
    """
    return types.int64(*[types.int64] * 6), partial(_emit_next_marked, False)


@intrinsic
def next_in_copy(
    _context: Any, start: Any, last: Any, width: Any, tables: Any, limit: Any, marks: Any
) -> Any:
    """Do the same in a `transposed_copy`."""
    return types.int64(*[types.int64] * 6), partial(_emit_next_marked, True)


@intrinsic
def store_tile(_context: Any, codes: Any, width: Any, address: Any) -> Any:
    """Write a tile's columns to `address`, one after another, in whole runs."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        codes, width, address = arguments
        for size in _by_width(builder, width):
            _prefetch(builder, codes, size)
            for first, columns in _runs(builder, codes, width, size, is_copy=False):
                run = builder.add(address, builder.mul(first, I64(TILE)))
                for place, fields in enumerate(columns):
                    store(builder, builder.add(run, I64(place * TILE)), fields)

    return types.void(*[types.int64] * 3), emit


@intrinsic
def mark_stored(_context: Any, columns: Any, n_fields: Any, tables: Any, limit: Any, marks: Any) -> Any:
    """Write to `marks` what `next_marked` does, for one stored group. Return whether any is set."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        columns, n_fields, tables, limit, marks = arguments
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

    return types.boolean(*[types.int64] * 5), emit
