"""Users' own vectors, from .npy and .npz files."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from crossbits.sources.archives import ZIP_DAMAGE, check_archive
from crossbits.sources.rows import Row, Source, tidy
from crossbits.sources.text_files import decode
from crossbits.utils.arrays import Matrix, unit_rows

_VALUES_AT_ONCE = 1 << 20
VECTOR_SUFFIXES = frozenset({".npy", ".npz"})
_SIDES = ("image", "text")
_WORDS = ("name", "caption", "label", "group")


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


def read_vectors(path: Path, side: str) -> Matrix:
    """Return the matrix of one side, "image" or "text", with rows of unit length."""
    with ExitStack() as stack:
        arrays = ArrayFile(path, stack)
        return check_vectors(arrays.whole(_array_of(arrays, side)), path.name)


def read_vector_source(path: Path, encoding: str | None, stack: ExitStack) -> Source:
    """Return the rows of a file that holds `image` vectors, and perhaps `text` ones and those in _WORDS."""
    arrays = ArrayFile(path, stack)
    names = {side: side for side in _SIDES if side in arrays.names} or {"image": _array_of(arrays, "image")}
    sides = {side: Vectors(arrays, name) for side, name in names.items()}
    words = {key: _cells(arrays, key, encoding) for key in _WORDS if key in arrays.names}
    lengths = {key: len(sides[key]) for key in sides} | {key: len(words[key]) for key in words}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"The arrays in {path.name} must have one row an item, but their lengths are {lengths}."
        )
    rows = []
    for i in range(max(lengths.values())):
        cell, place = {key: values[i] for key, values in words.items()}, f"row {i + 1}"
        name = cell.get("name") or place if "image" in sides else None
        labels = (cell["label"],) if cell.get("label") else ()
        rows.append(Row(place, name, None, cell.get("caption", ""), labels, cell.get("group")))
    return Source(rows, picture_vectors=sides.get("image"), text_vectors=sides.get("text"))


def attach_vectors(source: Source, path: Path, side: str, stack: ExitStack) -> None:
    """Give the source's rows their vectors from a file with as many rows, in the same order."""
    arrays = ArrayFile(path, stack)
    vectors = Vectors(arrays, _array_of(arrays, side))
    if source.skipped:
        raise ValueError(
            f"Vectors are matched to rows by order, so every row must be usable. {source.skipped[0]}"
        )
    if len(vectors) != len(source.rows):
        raise ValueError(
            f"{path.name} has {len(vectors):,} vectors, but the source has {len(source.rows):,} rows."
        )
    if side == "text":
        source.text_vectors = vectors
        return
    source.picture_vectors = vectors
    for row in source.rows:
        row.name = row.name or row.place


def _cells(arrays: ArrayFile, name: str, encoding: str | None) -> list[str]:
    values = arrays.whole(name).ravel()
    if values.dtype.kind != "S":
        return list(map(tidy, values.astype(str).tolist()))
    joined = b"\n".join(cell.replace(b"\n", b"\r") for cell in values.tolist())  # tidy puts them back
    text = decode(joined, f"The array {name!r} in {arrays.path.name}", encoding)
    return list(map(tidy, text.split("\n")))


def _array_of(arrays: ArrayFile, side: str) -> str:
    if side not in arrays.names and len(arrays.names) != 1:
        raise ValueError(
            f"{arrays.path.name} has no array named {side!r}; it holds: {', '.join(arrays.names)}."
        )
    return side if side in arrays.names else arrays.names[0]
