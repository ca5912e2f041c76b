"""A file that only grows, in which any part can be read and checked without the rest.

The data is cut into blocks, each followed by its CRC-32. The manifest holds the length, and the CRC of the
last, unfinished block. Bytes past that length belong to a later change or a failed one, and no reader sees
them. Nothing is mapped or replaced, since Windows could then not go on writing.
"""

import os
import threading
import weakref
import zlib
from pathlib import Path
from typing import IO, NamedTuple

from crossbits.collection.storage.atomic import sync_file

BLOCK_DATA, BLOCK = 4092, 4096
MOST_HELD_BYTES = 4_000_000  # a smaller file is checked whole on opening, and then needs no handle
_BLOCKS_AT_ONCE = 256
_SEEKING = threading.Lock()


class Damaged(ValueError):
    """A collection's files are not as they were written."""

    def __init__(self, collection: str, cause: object) -> None:
        super().__init__(collection, cause)

    def __str__(self) -> str:
        collection, cause = self.args
        return f"The collection {collection!r} is damaged: {cause}. Restore a copy, or build it again."


class Extent(NamedTuple):
    """How much of a file belongs to one state of a collection."""

    name: str
    length: int  # of the data, without the checksums
    last_crc: int

    @classmethod
    def empty(cls, name: str) -> "Extent":
        """Return the extent of a file that has yet to be written."""
        return cls(name, 0, _first_crc(name, 0))

    @property
    def size(self) -> int:
        """Its bytes on the disk."""
        return self.length + (BLOCK - BLOCK_DATA) * (self.length // BLOCK_DATA)


class CheckedFile:
    """Reads one extent, from any number of threads. It takes over `file`, and closes it."""

    def __init__(self, extent: Extent, file: IO[bytes], collection: str) -> None:
        self.extent, self.collection = extent, collection
        self._file: IO[bytes] | None = file
        self._closing: weakref.finalize | None = weakref.finalize(self, file.close)
        self._held: bytes | None = None
        if os.fstat(file.fileno()).st_size < extent.size:
            raise Damaged(collection, f"{extent.name} is cut short")
        if extent.length <= MOST_HELD_BYTES:
            self._held = bytes(self.read())
            self.close()

    def close(self) -> None:
        """Let go of the file, which Windows needs before its folder can be moved."""
        if self._closing:
            self._closing()
        self._file = self._closing = None

    def read(self, start: int = 0, stop: int | None = None) -> memoryview:
        """Return some of the data, having checked the blocks that it lies in."""
        stop = self.extent.length if stop is None else stop
        if not 0 <= start <= stop <= self.extent.length:
            raise Damaged(self.collection, f"{self.extent.name} does not fit the other files")
        if self._held is not None:
            return memoryview(self._held)[start:stop]
        first, end, data = start // BLOCK_DATA, -(-stop // BLOCK_DATA), bytearray()
        for run in range(first, end if start < stop else first, _BLOCKS_AT_ONCE):
            run_end = min(run + _BLOCKS_AT_ONCE, end)
            stored = memoryview(self._bytes_between(run * BLOCK, min(run_end * BLOCK, self.extent.size)))
            for block in range(run, run_end):
                data += self._checked(block, stored[(block - run) * BLOCK :][:BLOCK])
        return memoryview(data)[start - first * BLOCK_DATA : stop - first * BLOCK_DATA]

    def _checked(self, block: int, stored: memoryview) -> memoryview:
        data, is_last = stored[:BLOCK_DATA], block == self.extent.length // BLOCK_DATA
        expected = self.extent.last_crc if is_last else int.from_bytes(stored[BLOCK_DATA:], "little")
        if zlib.crc32(data, _first_crc(self.extent.name, block)) != expected:
            raise Damaged(self.collection, f"{self.extent.name} does not match its checksum")
        return data

    def _bytes_between(self, start: int, stop: int) -> bytes:
        assert self._file is not None
        if hasattr(os, "pread"):  # which forked processes can share too
            return os.pread(self._file.fileno(), stop - start, start)
        with _SEEKING:
            self._file.seek(start)
            return self._file.read(stop - start)


def append(folder: Path, extent: Extent, data: bytes) -> Extent:
    """Write `data` after an extent, and return the longer one. `sync` then makes it last."""
    (name, length, crc), rest, pieces = extent, memoryview(data), list[bytes | memoryview]()
    while rest:
        room = BLOCK_DATA - length % BLOCK_DATA
        piece, rest = rest[:room], rest[room:]
        length, crc = length + len(piece), zlib.crc32(piece, crc)
        pieces.append(piece)
        if len(piece) == room:
            pieces.append(crc.to_bytes(4, "little"))
            crc = _first_crc(name, length // BLOCK_DATA)
    with (folder / name).open("r+b" if extent.length else "wb") as file:
        file.seek(extent.size)
        file.write(b"".join(pieces))
    return Extent(name, length, crc)


def sync(folder: Path, extent: Extent) -> None:
    """Wait until a file is on the disk."""
    with (folder / extent.name).open("r+b") as file:
        sync_file(file.fileno())


def _first_crc(name: str, block: int) -> int:
    # So that a block from another place or another file does not pass.
    return zlib.crc32(name.encode(), block & 0xFFFFFFFF)
