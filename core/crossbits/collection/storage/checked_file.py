"""A file that only grows, in which any part can be read and checked without the rest.

The data is cut into blocks, each followed by the CRC-32 of all the data up to there. The manifest holds the
length, and that CRC at the end of the last whole block and of the data. So a copy that went on differently
fails at once. Bytes past that length belong to a later change or a failed one, and no reader sees them.
Nothing is mapped or replaced, since Windows could then not go on writing.
"""

import os
import struct
import threading
import weakref
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from crossbits.collection.storage.atomic import sync_file

BLOCK_DATA, BLOCK = 4092, 4096
_CRC = BLOCK - BLOCK_DATA
_FRAME = struct.Struct(f"<I{BLOCK_DATA}xI")  # a block's data, between the CRC before it and its own
MOST_HELD_BYTES = 4_000_000  # a smaller file is checked whole on opening, and then needs no handle
# A re-ranked query reads hundreds of rows. Up to this size it would lose to brute force by that, so the
# file is held once it has been read in many places.
_MOST_HELD_WHEN_BUSY, _BYTES_A_PLACE = 300_000_000, 32_000
_BLOCKS_AT_ONCE, _ROWS_AT_ONCE = 64, 128  # so that they stay in cache
_SEEKING = threading.Lock()


class Damaged(ValueError):
    """A collection's files are not as they were written."""

    def __init__(self, collection: str, cause: object) -> None:
        super().__init__(collection, cause)

    def __str__(self) -> str:
        collection, cause = self.args
        remedy = "Check and repair it (crossbits check --repair)."
        return f"The collection {collection!r} is damaged: {cause}. {remedy}"


class Extent(NamedTuple):
    """How much of a file belongs to one state of a collection."""

    name: str
    length: int  # of the data, without the checksums
    last_crc: int
    blocks_crc: int | None = None  # None in version 2, where each block's CRC covers that block alone

    @classmethod
    def empty(cls, name: str) -> "Extent":
        """Return the extent of a file that has yet to be written."""
        return cls(name, 0, zlib.crc32(name.encode()), zlib.crc32(name.encode()))

    @property
    def n_whole_blocks(self) -> int:
        """Also the number of its last, unfinished block."""
        return self.length // BLOCK_DATA

    def intact(self, blocks: Sequence[int], stored: bytes) -> list[bool]:
        """Return whether each block is as written. `stored` has a frame for each: see `_FRAME`."""
        view, last, found = memoryview(stored), self.n_whole_blocks, []
        for block, at, (start, end) in zip(blocks, count(_CRC, _FRAME.size), _FRAME.iter_unpack(stored)):
            length = BLOCK_DATA
            if block == last:
                start, end, length = self.blocks_crc, self.last_crc, self.length % BLOCK_DATA
            if block == 0 or self.blocks_crc is None:
                start = zlib.crc32(self.name.encode(), block & 0xFFFFFFFF)  # so another file's block fails
            found.append(zlib.crc32(view[at : at + length], start) == end)
        return found

    @property
    def size(self) -> int:
        """Its bytes on the disk."""
        return self.length + _CRC * self.n_whole_blocks


class CheckedFile:
    """Reads one extent, from any number of threads. It takes over `file`, and closes it.

    Damage that shows at once is noted in `fault`, and raised only by a read, since not every file is needed.
    """

    def __init__(self, extent: Extent, file: IO[bytes] | None, collection: str) -> None:
        self.extent, self.collection, self._file = extent, collection, file
        self._closing: weakref.finalize | None = weakref.finalize(self, file.close) if file else None
        self._held: memoryview | None = None
        self._n_places_read = 0
        self.fault: str | None = None
        try:
            self._check_on_opening()
        except Damaged as damage:
            self.fault = damage.args[1]
        if self.fault or self._held is not None:
            self.close()

    def _check_on_opening(self) -> None:
        extent = self.extent
        if self._file is None:
            raise Damaged(self.collection, f"{extent.name} is missing")
        if os.fstat(self._file.fileno()).st_size < extent.size:
            raise Damaged(self.collection, f"{extent.name} is cut short")
        if extent.length <= MOST_HELD_BYTES:
            self._held = self.read().toreadonly()
        self.read(extent.n_whole_blocks * BLOCK_DATA)
        if _is_another_copys(self._file, extent):
            raise Damaged(self.collection, f"{extent.name} does not match its checksum")

    def check(self) -> None:
        """Raise the damage that showed on opening, if any did."""
        if self.fault:
            raise Damaged(self.collection, self.fault)

    def close(self) -> None:
        """Let go of the file, which Windows needs before its folder can be moved."""
        if self._closing:
            self._closing()
        self._file = self._closing = None

    def read(self, start: int = 0, stop: int | None = None) -> memoryview:
        """Return some of the data, having checked the blocks that it lies in."""
        self.check()
        stop = self.extent.length if stop is None else stop
        if not 0 <= start <= stop <= self.extent.length:
            raise Damaged(self.collection, f"{self.extent.name} does not fit the other files")
        if self._held is not None:
            return self._held[start:stop]
        blocks, data = range(start // BLOCK_DATA, -(-stop // BLOCK_DATA)), bytearray()
        for run in range(0, len(blocks) if start < stop else 0, _BLOCKS_AT_ONCE):
            data += self._blocks(blocks[run : run + _BLOCKS_AT_ONCE]).tobytes()
        return memoryview(data)[start % BLOCK_DATA :][: stop - start]

    def rows(self, numbers: NDArray[np.integer], size: int) -> NDArray[np.uint8]:
        """Return some rows, (n, size), of data that consists of rows of `size` bytes."""
        self.check()
        if numbers.max(initial=-1) >= (n_rows := self.extent.length // size):
            raise Damaged(self.collection, f"{self.extent.name} does not fit the other files")
        if self._held is not None:
            return np.frombuffer(self._held, np.uint8, n_rows * size).reshape(n_rows, size)[numbers]
        found, offsets = np.empty((len(numbers), size), np.uint8), numbers.astype(np.int64) * size
        spans = (offsets[:, None] + np.r_[0:size:BLOCK_DATA, size - 1]) // BLOCK_DATA
        for run in range(0, len(numbers), _ROWS_AT_ONCE):
            some = slice(run, run + _ROWS_AT_ONCE)
            blocks = np.unique(spans[some])
            starts = np.searchsorted(blocks, spans[some, 0]) * BLOCK_DATA + offsets[some] % BLOCK_DATA
            found[some] = sliding_window_view(self._blocks(blocks.tolist()).ravel(), size)[starts]
        self._hold_if_busy(int(np.count_nonzero(np.diff(numbers, prepend=-2) != 1)))
        return found

    def _hold_if_busy(self, n_places: int) -> None:
        before, self._n_places_read = self._n_places_read, self._n_places_read + n_places
        is_due = before <= self.extent.length // _BYTES_A_PLACE < self._n_places_read
        if is_due and self.extent.length <= _MOST_HELD_WHEN_BUSY:
            with suppress(Damaged):  # which is raised by the queries that need those rows
                self._held = self.read().toreadonly()

    def _blocks(self, blocks: Sequence[int]) -> NDArray[np.uint8]:
        """Return the checked data of some blocks, (n, BLOCK_DATA)."""
        assert self._file is not None
        stored = _frames(self._file, blocks)
        if not all(self.extent.intact(blocks, stored)):
            raise Damaged(self.collection, f"{self.extent.name} does not match its checksum")
        return _data(stored)


def _frames(file: IO[bytes], blocks: Sequence[int]) -> bytes:
    """Return each block's frame, with zeros for what lies outside the file."""
    read = partial(os.pread, file.fileno()) if hasattr(os, "pread") else partial(_seek_and_read, file)
    frames = (read(_FRAME.size, at * BLOCK - _CRC) if at else bytes(_CRC) + read(BLOCK, 0) for at in blocks)
    return b"".join([frame.ljust(_FRAME.size, b"\0") for frame in frames])


def _seek_and_read(file: IO[bytes], length: int, start: int) -> bytes:
    with _SEEKING:
        file.seek(start)
        return file.read(length)


def _data(frames: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(frames, np.uint8).reshape(-1, _FRAME.size)[:, _CRC:-_CRC]


def _is_another_copys(file: IO[bytes], extent: Extent) -> bool:
    """Return whether a file's last whole block, though it may be intact, is not the extent's."""
    if extent.blocks_crc is None or not extent.n_whole_blocks:
        return False
    return _FRAME.unpack(_frames(file, [extent.n_whole_blocks - 1]))[1] != extent.blocks_crc


def append(folder: Path, extent: Extent, data: bytes) -> Extent:
    """Write `data` after an extent, and return the longer one. `sync` then makes it last."""
    (name, length, crc, blocks_crc), rest, pieces = extent, memoryview(data), list[bytes | memoryview]()
    while rest:
        room = BLOCK_DATA - length % BLOCK_DATA
        piece, rest = rest[:room], rest[room:]
        length, crc = length + len(piece), zlib.crc32(piece, crc)
        pieces.append(piece)
        if len(piece) == room:
            pieces.append(crc.to_bytes(4, "little"))
            blocks_crc = crc
    with (folder / name).open("r+b" if extent.length else "wb") as file:
        file.seek(extent.size)
        file.write(b"".join(pieces))
    return Extent(name, length, crc, blocks_crc)


def sync(folder: Path, extent: Extent) -> None:
    """Wait until a file is on the disk."""
    with (folder / extent.name).open("r+b") as file:
        sync_file(file.fileno())


class Salvaged:
    """What is left of a file: its data, with zeros for what is missing, and which blocks are as written."""

    def __init__(self, folder: Path, extent: Extent) -> None:
        blocks = range(extent.n_whole_blocks + 1)
        stored, size, is_foreign = bytes(len(blocks) * _FRAME.size), 0, False
        with suppress(OSError), (folder / extent.name).open("rb") as file:
            stored, size = _frames(file, blocks), os.fstat(file.fileno()).st_size
            is_foreign = _is_another_copys(file, extent)
        self.is_cut = size < extent.size  # then nothing shows that it is not another copy's
        self.data, self._intact = _data(stored).tobytes()[: extent.length], extent.intact(blocks, stored)
        if is_foreign and self._intact[-2]:
            self._intact = [False] * len(blocks)  # nothing shows where the two copies parted

    def read(self, start: int = 0, stop: int | None = None) -> bytes | None:
        """Return some of the data, or None if any of it may not be as written."""
        stop = len(self.data) if stop is None else stop
        is_intact = start == stop or all(self._intact[start // BLOCK_DATA : (stop - 1) // BLOCK_DATA + 1])
        return self.data[start:stop] if is_intact and 0 <= start <= stop <= len(self.data) else None

    def rows(self, size: int) -> list[bytes | None]:
        """Return the data as rows of one size."""
        return [self.read(start, start + size) for start in range(0, len(self.data), size or 1)]
