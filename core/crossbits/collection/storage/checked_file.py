"""A file that only grows, in which any part can be read and checked without the rest.

The data is cut into blocks, each followed by the CRC-32 of all the data up to there. The manifest holds the
length, and that CRC at the end of the last whole block and of the data. So a copy that went on differently
fails at once. Bytes past that length belong to a later change or a failed one, and no reader sees them.
Nothing is mapped or replaced, since Windows could then not go on writing.
"""

import os
import threading
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.storage.atomic import sync_file

BLOCK_DATA, BLOCK = 4092, 4096
_CRC = BLOCK - BLOCK_DATA
MOST_HELD_BYTES = 4_000_000  # a smaller file is checked whole on opening, and then needs no handle
# A re-ranked query reads hundreds of rows. Up to this size it would lose to brute force by that, so the
# file is held once it has been read in many places.
_MOST_HELD_WHEN_BUSY, _BYTES_A_PLACE = 100_000_000, 32_000
_BLOCKS_AT_ONCE = 256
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

    def checked(self, block: int, stored: memoryview) -> memoryview | None:
        """Return a block's data if it is as written. `stored` starts with the 4 bytes before the block."""
        data, is_last = stored[_CRC:][:BLOCK_DATA], block == self.n_whole_blocks
        if self.blocks_crc is None or block == 0:
            start = zlib.crc32(self.name.encode(), block & 0xFFFFFFFF)  # so another file's block fails
        else:
            start = self.blocks_crc if is_last else int.from_bytes(stored[:_CRC], "little")
        end = self.last_crc if is_last else int.from_bytes(stored[_CRC + BLOCK_DATA :], "little")
        return data if zlib.crc32(data, start) == end else None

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
        end = extent.n_whole_blocks * BLOCK
        if end and extent.blocks_crc not in (
            None,
            int.from_bytes(self._bytes_between(end - _CRC, end), "little"),
        ):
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
        first, end, data = start // BLOCK_DATA, -(-stop // BLOCK_DATA), bytearray()
        for run in range(first, end if start < stop else first, _BLOCKS_AT_ONCE):
            run_end = min(run + _BLOCKS_AT_ONCE, end)
            stored = self._bytes_between(max(run * BLOCK - _CRC, 0), min(run_end * BLOCK, self.extent.size))
            blocks = memoryview(stored if run else bytes(_CRC) + stored)
            for block in range(run, run_end):
                checked = self.extent.checked(block, blocks[(block - run) * BLOCK :][: _CRC + BLOCK])
                if checked is None:
                    raise Damaged(self.collection, f"{self.extent.name} does not match its checksum")
                data += checked
        return memoryview(data)[start - first * BLOCK_DATA : stop - first * BLOCK_DATA]

    def rows(self, numbers: NDArray[np.integer], size: int) -> NDArray[np.uint8]:
        """Return some rows, (n, size), of data that consists of rows of `size` bytes."""
        self.check()
        if numbers.max(initial=-1) >= (n_rows := self.extent.length // size):
            raise Damaged(self.collection, f"{self.extent.name} does not fit the other files")
        if self._held is not None:
            return np.frombuffer(self._held, np.uint8, n_rows * size).reshape(n_rows, size)[numbers]
        # Neighbours in the file are read together.
        wanted, places = np.unique(numbers.astype(np.int64), return_inverse=True)
        firsts, lasts = wanted[np.diff(wanted, prepend=-2) != 1], wanted[np.diff(wanted, append=-2) != 1]
        data = b"".join(map(self.read, (size * firsts).tolist(), (size * (lasts + 1)).tolist()))
        self._hold_if_busy(len(firsts))
        return np.frombuffer(data, np.uint8).reshape(-1, size)[places]

    def _hold_if_busy(self, n_places: int) -> None:
        before, self._n_places_read = self._n_places_read, self._n_places_read + n_places
        is_due = before <= self.extent.length // _BYTES_A_PLACE < self._n_places_read
        if is_due and self.extent.length <= _MOST_HELD_WHEN_BUSY:
            with suppress(Damaged):  # which is raised by the queries that need those rows
                self._held = self.read().toreadonly()

    def _bytes_between(self, start: int, stop: int) -> bytes:
        assert self._file is not None
        if hasattr(os, "pread"):  # which forked processes can share too
            return os.pread(self._file.fileno(), stop - start, start)
        with _SEEKING:
            self._file.seek(start)
            return self._file.read(stop - start)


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
        try:
            with (folder / extent.name).open("rb") as file:
                stored = file.read(extent.size)
        except OSError:
            stored = b""
        self.is_cut = len(stored) < extent.size  # then nothing shows that it is not another copy's
        padded = memoryview(bytes(_CRC) + stored.ljust(extent.size, b"\0"))
        blocks = [padded[block * BLOCK :][: _CRC + BLOCK] for block in range(extent.n_whole_blocks + 1)]
        self.data = b"".join(block[_CRC:][:BLOCK_DATA] for block in blocks)
        self._intact = [extent.checked(*numbered) is not None for numbered in enumerate(blocks)]
        last = extent.n_whole_blocks - 1
        if (
            last >= 0
            and self._intact[last]
            and extent.blocks_crc not in (None, int.from_bytes(blocks[last][-_CRC:], "little"))
        ):
            self._intact = [False] * len(blocks)  # another copy's, and nothing shows where the two parted

    def read(self, start: int = 0, stop: int | None = None) -> bytes | None:
        """Return some of the data, or None if any of it may not be as written."""
        stop = len(self.data) if stop is None else stop
        is_intact = start == stop or all(self._intact[start // BLOCK_DATA : (stop - 1) // BLOCK_DATA + 1])
        return self.data[start:stop] if is_intact and 0 <= start <= stop <= len(self.data) else None

    def rows(self, size: int) -> list[bytes | None]:
        """Return the data as rows of one size."""
        return [self.read(start, start + size) for start in range(0, len(self.data), size or 1)]
