"""The compiled Hamming scan: one pass over the stored codes, with a heap of the best for each query.

The inner loop is portable LLVM vector code, which numba compiles for the CPU at hand. It needs no
rearranged copy of the codes, and leaves prefetching to the CPU, which measured faster. A function that
takes a `builder` emits LLVM code; those with public names also serve the other kernels.
"""

import zlib
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossbits.index.codes import ID_BITS, Keys
from crossbits.utils.arrays import Codes
from crossbits.utils.jit import compiled

Span = tuple[int, int]  # of rows: (start, stop)
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_VECTOR_BYTES = 64
# One loop for each (bytes that a code takes in a vector, the widths in bytes that it serves).
_LOOPS = [
    *((slot, [slot]) for slot in (1, 2, 4, 8, 16, 32, 64)),
    (8, [3, 5, 6, 7]),
    *((slot, list(range(slot // 2 + 1, slot))) for slot in (16, 32, 64)),
]
_GROUP_BYTES = 256  # Ruled out by one comparison.
_BLOCK_BYTES = 16_384  # Stays in the first-level cache while every query reads it.


def emitted(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled code call a function that emits LLVM code. The caller leaves out the `builder`."""

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return emit(builder, *cgutils.unpack_tuple(builder, arguments[0]))

        return intrinsic(lambda _context, *kinds: (result(types.StarArgTuple.from_types(kinds)), generate))

    return declare


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def shuffle(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(places))(places))


def splat(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), builder.trunc(value, kind.element), I32(0))
    return shuffle(builder, first, first, [0] * kind.count)


def concatenate(builder: Any, parts: list[Any]) -> Any:
    """Emit: one vector from equal ones, whose number is a power of two."""
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        parts = [shuffle(builder, parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)]
    return parts[0]


@numba.njit(inline="always")
def replace_worst(heaps: Keys, query: int, key: int) -> None:
    parent, child, last = 0, 1, heaps.shape[1] - 1
    while child <= last:
        # Added, not branched on: which child is larger cannot be predicted.
        child += heaps[query, min(child + 1, last)] > heaps[query, child]
        if heaps[query, child] <= key:
            break
        heaps[query, parent] = heaps[query, child]
        parent, child = child, 2 * child + 1
    heaps[query, parent] = key


def compiled_scan(query_type: Any, *more: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Compile (codes, (start, stop), allowed, queries, heaps, *more) once, for arrays writable or not."""
    codes, queries = (types.Array(kind, 2, "C", readonly=True) for kind in (types.uint8, query_type))
    mask = types.Array(types.boolean, 1, "C", readonly=True)
    signature = types.void(codes, types.UniTuple(types.int64, 2), mask, queries, types.int64[:, ::1], *more)

    def compile_now(function: Callable[..., None]) -> Callable[..., None]:
        # numba's cache watches only the function's own file, so its name stands for the others.
        sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
        function.__qualname__ += f"_{zlib.crc32(sources):x}"
        return compiled(function, signature)

    return compile_now


def _load_codes(builder: Any, address: Any, lanes: Any, slot: int, width: Any) -> Any:
    """Emit: one vector of codes, each in `slot` bytes. A `width` is given where zeros must pad them."""
    if width is None:
        return load(builder, address, lanes)
    starts = [builder.add(address, builder.mul(width, I64(code))) for code in range(_VECTOR_BYTES // slot)]
    parts = [load(builder, start, ir.VectorType(I64, slot // 8)) for start in starts]
    places = ir.VectorType(I8, _VECTOR_BYTES)([byte % slot for byte in range(_VECTOR_BYTES)])
    in_code = builder.icmp_unsigned("<", places, splat(builder, width, places.type))
    mask = builder.bitcast(builder.sext(in_code, places.type), lanes)
    return builder.and_(concatenate(builder, parts), mask)


def _group_has_nearer(builder: Any, addresses: Any, query: Any, bound: Any, slot: int, width: Any) -> Any:
    """Emit: is any code in the four vectors at `addresses` at a distance below `bound`?"""
    lane_bits = 8 * min(slot, 8)
    lanes = ir.VectorType(ir.IntType(lane_bits), 8 * _VECTOR_BYTES // lane_bits)
    tiled_query = _load_codes(builder, query, lanes, slot, width)
    counts = []
    for address in addresses:
        differing = builder.xor(_load_codes(builder, address, lanes, slot, width), tiled_query)
        counts.append(call(builder, f"llvm.ctpop.v{lanes.count}i{lane_bits}", lanes, differing))
    least = counts[0]
    if slot <= 8:
        for count in counts[1:]:
            least = builder.select(builder.icmp_unsigned("<", count, least), count, least)
    else:
        # Four counts share each 64-bit lane, so one shuffle adds neighbouring words for all four vectors.
        for field, count in enumerate(counts[1:], start=1):
            least = builder.or_(least, builder.shl(count, lanes([16 * field] * lanes.count)))
        for step in (1, 2, 4)[: (slot // 8).bit_length() - 1]:
            swapped = [lane ^ step for lane in range(lanes.count)]
            least = builder.add(least, shuffle(builder, least, least, swapped))
        least = builder.bitcast(least, ir.VectorType(I16, _VECTOR_BYTES // 2))
    nearer = builder.icmp_unsigned("<", least, splat(builder, bound, least.type))
    below = builder.bitcast(nearer, ir.IntType(least.type.count))
    return builder.icmp_unsigned("!=", below, below.type(0))


@emitted(types.int64)
def _skip_far_groups(builder: Any, start: Any, stop: Any, query: Any, bound: Any, width: Any) -> Any:
    """Return the address of the first group from `start` that may hold a code nearer than `bound`.

    `query` is the address of the query repeated over _VECTOR_BYTES. Only whole groups before `stop` are
    read, and nothing is skipped when a code is wider than a vector.
    """
    position = cgutils.alloca_once_value(builder, start)
    done = builder.append_basic_block("done")
    by_width = builder.switch(width, done)
    for slot, sizes in _LOOPS:
        padded = sizes != [slot]
        head, test, advance = (builder.append_basic_block() for _ in range(3))
        for size in sizes:
            by_width.add_case(I64(size), head)
        builder.position_at_end(head)
        step = builder.mul(width, I64(_VECTOR_BYTES // slot)) if padded else I64(_VECTOR_BYTES)
        *vectors, following = accumulate([builder.load(position), *[step] * 4], builder.add)
        fits = builder.icmp_unsigned("<=", builder.add(vectors[0], I64(_GROUP_BYTES)), stop)
        builder.cbranch(fits, test, done)
        builder.position_at_end(test)
        found = _group_has_nearer(builder, vectors, query, bound, slot, width if padded else None)
        builder.cbranch(found, done, advance)
        builder.position_at_end(advance)
        builder.store(following, position)
        builder.branch(head)
    builder.position_at_end(done)
    return builder.load(position)


@emitted(types.int64)
def _differing_bits(builder: Any, left: Any, right: Any, width: Any) -> Any:
    """Return the Hamming distance between the `width` bytes at two addresses."""
    total, position = (cgutils.alloca_once_value(builder, I64(0)) for _ in range(2))

    def take(size: int) -> None:
        offset, word = builder.load(position), ir.IntType(8 * size)
        words = [load(builder, builder.add(address, offset), word) for address in (left, right)]
        count = builder.ctpop(builder.xor(*words))
        count = builder.trunc(count, I64) if size > 8 else builder.zext(count, I64)
        builder.store(builder.add(builder.load(total), count), total)
        builder.store(builder.add(offset, I64(size)), position)

    # A loop over single words would be turned into gathers, ten times slower.
    with cgutils.for_range(builder, builder.lshr(width, I64(5))):
        take(32)
    for size in (16, 8, 4, 2, 1):
        with builder.if_then(cgutils.is_not_null(builder, builder.and_(width, I64(size)))):
            take(size)
    return builder.load(total)


@compiled_scan(types.uint8)
def scan(codes: Codes, span: Span, allowed: NDArray[np.bool_], queries: Codes, heaps: Keys) -> None:
    """Push codes[start:stop] into each query's max-heap of keys; an empty `allowed` lets all pass.

    Ids only grow, so a code must be strictly nearer than the heap's worst to enter, which breaks ties by id.
    """
    start, stop = span
    width, base = codes.shape[1], np.int64(codes.ctypes.data)
    group = _GROUP_BYTES // width + (width > _GROUP_BYTES)
    block = group * (_BLOCK_BYTES // _GROUP_BYTES)
    tiled = np.empty((len(queries), max(width, _VECTOR_BYTES) + _VECTOR_BYTES), np.uint8)
    for query in range(len(queries)):
        for place in range(tiled.shape[1]):
            tiled[query, place] = queries[query, place] if place < width else tiled[query, place - width]
    for first in range(start, stop, block):
        last = min(first + block, stop)
        for query in range(queries.shape[0]):
            address = np.int64(tiled.ctypes.data) + query * tiled.shape[1]
            row, bound = first, heaps[query, 0] >> ID_BITS
            while row < last and bound > 0:
                found = _skip_far_groups(base + row * width, base + last * width, address, bound, width)
                row = (found - base) // width
                for item in range(row, min(row + group, last)):
                    if allowed.size and not allowed[item]:
                        continue
                    distance = _differing_bits(base + item * width, address, width)
                    if distance < bound:
                        replace_worst(heaps, query, distance << ID_BITS | item)
                        bound = heaps[query, 0] >> ID_BITS
                row += group
