"""What the two compiled scans share: pieces of LLVM code, the heap of best keys, and their signature."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from crossbits.index.keys import Keys
from crossbits.utils.jit import compiled

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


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


@intrinsic
def lowest_bit(_context: Any, word: Any) -> Any:
    """Return the place of the lowest set bit of a word that has one."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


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
    """Compile (codes, start, stop, allowed, queries, heaps, *more) once, for arrays writable or not."""
    codes, queries = (types.Array(kind, 2, "C", readonly=True) for kind in (types.uint8, query_type))
    mask = types.Array(types.boolean, 1, "C", readonly=True)
    signature = types.void(codes, types.int64, types.int64, mask, queries, types.int64[:, ::1], *more)

    def compile_now(function: Callable[..., None]) -> Callable[..., None]:
        # numba's cache watches only the function's own file, so its name stands for the others.
        sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
        function.__qualname__ += f"_{zlib.crc32(sources):x}"
        return compiled(function, signature)

    return compile_now
