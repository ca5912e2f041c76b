"""Read a matrix in an .npy or .npz file a few rows at a time, since it may be larger than memory."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from crossbits.sources.limits import ZIP_DAMAGE, check_archive
from crossbits.utils.arrays import Matrix, unit_rows

_VALUES_AT_ONCE = 1 << 20


def check_vectors(values: np.ndarray, what: str, first_row: int = 0) -> Matrix:
    """Return vectors as rows of unit length, refusing any that cannot be compared."""
    _check_kind(values.dtype, values.shape, what)
    rows = np.atleast_2d(values).astype(np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1) | ~rows.any(axis=1))):
        raise ValueError(f"{what}: vector {first_row + bad[0] + 1} holds NaN or infinity, or only zeros.")
    return unit_rows(rows)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return an .npy file's shape, whether it is stored by column, and its type, leaving it at its values."""
    is_first_version = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if is_first_version else npy.read_array_header_2_0(file)


class ArrayFile:
    """The arrays of an .npz by name, or an .npy as one array named "". `stack` closes what it opens."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self._stack, self._archive = path, stack, None
        self.names = [""]
        if zipfile.is_zipfile(path):
            with self.reading():
                self._archive = stack.enter_context(zipfile.ZipFile(path))
            check_archive(self._archive, path.name)
            self.names = [name[:-4] for name in self._archive.namelist() if name.endswith(".npy")]

    def open(self, name: str) -> IO[bytes]:
        """Return one array's .npy data."""
        file = self._archive.open(f"{name}.npy") if self._archive else self.path.open("rb")
        return self._stack.enter_context(file)

    def whole(self, name: str) -> np.ndarray:
        """Return one array."""
        with self.reading():
            return npy.read_array(self.open(name), allow_pickle=False)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Give one message for whatever stops an array from being read."""
        try:
            yield
        except (ValueError, *ZIP_DAMAGE):
            raise ValueError(
                f"{self.path.name} is not a readable .npy or .npz of plain arrays; it is damaged, "
                "or holds Python objects."
            ) from None


class Vectors:
    """One array's rows, as float16 of unit length. They are quickest to read in order."""

    def __init__(self, arrays: ArrayFile, name: str) -> None:
        self._arrays, self._name = arrays, name
        with arrays.reading():
            self._file = arrays.open(name)
            shape, by_column, self._kind = read_header(self._file)
            if self._kind.hasobject:
                raise ValueError
        _check_kind(self._kind, shape, arrays.path.name)
        self._count, self._width = (1, *shape)[-2:]
        self._start = self._file.tell()
        self._whole = np.atleast_2d(arrays.whole(name)) if by_column else None
        self._at_once, self._held_rows = max(_VALUES_AT_ONCE // self._width, 1), range(0)
        self._held = np.zeros((0, self._width), np.float16)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: int) -> Matrix:
        if row not in self._held_rows:
            self._held_rows = range(row, min(row + self._at_once, self._count))
            values = self._read(row, len(self._held_rows))
            self._held = check_vectors(values, self._arrays.path.name, row).astype("<f2", order="C")
        return self._held[row - self._held_rows.start]

    def _read(self, first: int, count: int) -> np.ndarray:
        if self._whole is not None:
            return self._whole[first : first + count]
        row_bytes = self._width * self._kind.itemsize
        with self._arrays.reading():
            self._file.seek(self._start + first * row_bytes)
            return np.frombuffer(self._file.read(count * row_bytes), self._kind).reshape(count, self._width)


def _check_kind(kind: np.dtype, shape: tuple[int, ...], what: str) -> None:
    if kind.kind not in "fiub" or len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(f"{what} must be numbers, one vector a row; got {kind} of shape {shape}.")
