"""Read a MATLAB v5 variable with SciPy, after checking its tags and its size.

SciPy 1.17 does not serve alone. Of 300 copies of a small file with one byte changed, 6 killed the process in
`loadmat`, and none with these checks. `whosmat` fails on a file that holds a categorical, which `loadmat`
drops without a word, and it took 276 MB to list a file of 125 kB.
"""

import io
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import scipy.io

HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_VALUE_TAGS = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _SPARSE, _ARRAY_CLASSES = 1, 5, range(4, 16)
_COMPLEX_FLAG = 0x800
_START_BYTES = 1_024
_KINDS = ["unknown", "cell", "struct", "object", "char", "sparse", "double", "single"]
_KINDS += [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
_KINDS += ["function"]
_OPAQUE = 17  # categorical, string, table and the other newer classes


def list_variables(file: BinaryIO) -> Iterator[tuple[str, tuple[int, ...], str, int]]:
    """Yield each variable's name, shape, kind and offset. Unlike `whosmat`, this unpacks only its start."""
    (_, order), offset = _header(file), HEADER_BYTES
    while file.seek(offset) and (start := file.read(_START_BYTES)):
        tag, n_bytes = struct.unpack_from(f"{order}II", start)
        if tag == _COMPRESSED:
            start = zlib.decompressobj().decompress(start[8:], _START_BYTES)
        flags, *parts = (data for _, data in islice(_elements(memoryview(start)[8:], order), 4))
        code = struct.unpack_from(f"{order}I", flags)[0] & 0xFF
        if code == _OPAQUE:  # It has no shape; its name, "MCOS" and its class follow the flags.
            yield str(parts[0], "latin-1"), (), str(parts[2], "latin-1"), offset
        elif code < len(_KINDS) and parts[1]:
            sizes = tuple(np.frombuffer(parts[0], f"{order}u4").tolist())
            yield str(parts[1], "latin-1"), sizes, _KINDS[code], offset
        offset += 8 + n_bytes


def read_variable(file: BinaryIO, offset: int, name: str, spend: Callable[[int], None]) -> Any:
    """Return the variable at `offset`, after passing its unpacked size to `spend`."""
    header, order = _header(file)
    file.seek(offset)
    kind, n_bytes = struct.unpack(f"{order}II", file.read(8))
    spend(n_bytes)
    body = file.read(n_bytes)
    if kind == _COMPRESSED:
        stream = zlib.decompressobj()
        _, n_bytes = struct.unpack(f"{order}II", stream.decompress(body, 8))
        spend(n_bytes)
        # One byte more than is due, so that the checksum is reached.
        body = stream.decompress(stream.unconsumed_tail, n_bytes + 1)
    if len(body) != n_bytes:
        raise EOFError(f"{name} has {len(body):,} of its {n_bytes:,} bytes")
    _check_matrix(memoryview(body), order, name)
    body = b"".join([header, struct.pack(f"{order}II", _MATRIX, n_bytes), body])
    value = scipy.io.loadmat(io.BytesIO(body))[name]
    return list(value.ravel()) if value.dtype == object else value


def object_error(name: str, matlab_class: str) -> ValueError:
    """Return the error for a value of one of MATLAB's newer classes, whose format is not published."""
    return ValueError(
        f"{name} holds a MATLAB {matlab_class}, which cannot be read here. In MATLAB, save it as a plain "
        f"array: cellstr({name}) for categorical or string labels, table2array({name}) for a table"
    )


def _header(file: BinaryIO) -> tuple[bytes, str]:
    file.seek(0)
    header = file.read(HEADER_BYTES)
    return header, "<" if header.endswith(b"IM") else ">"


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    position = 0
    while position < len(data):
        kind, n_bytes = struct.unpack_from(f"{order}II", data, position)
        if kind >> 16:  # A small element keeps its size in the first word and its bytes in the second.
            yield kind & 0xFFFF, data[position + 4 : position + 8][: kind >> 16]
            position += 8
        else:
            yield kind, data[position + 8 : position + 8 + n_bytes]
            position += 8 + n_bytes + -n_bytes % 8


def _check_matrix(data: memoryview, order: str, name: str) -> None:
    if not data:
        return
    (_, flag_bytes), (_, shape_bytes), _, *parts = _elements(data, order)
    flags, _ = struct.unpack(f"{order}II", flag_bytes)
    if flags & 0xFF == _OPAQUE:
        raise object_error(name, str(parts[0][1], "latin-1"))
    kind, size = flags & 0xFF, math.prod(np.frombuffer(shape_bytes, f"{order}u4").tolist())
    tags = {tag for tag, _ in parts}
    if kind == _CELL:
        whole = tags <= {_MATRIX} and len(parts) == size
    elif kind in _ARRAY_CLASSES:
        n_parts = (3 if kind == _SPARSE else 1) + bool(flags & _COMPLEX_FLAG)
        whole = tags <= _VALUE_TAGS and len(parts) == n_parts and (kind == _SPARSE or size <= len(data))
    else:
        raise ValueError(f"{name} holds a struct or an object; save its fields as variables of their own")
    if not whole:
        raise EOFError(f"{name} does not hold what its header says")
    for _, cell in parts if kind == _CELL else []:
        _check_matrix(cell, order, name)
