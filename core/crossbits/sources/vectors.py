"""Read users' own vectors from .npy and .npz files, a block of rows at a time."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from crossbits.sources.archives import ZIP_DAMAGE, check_archive
from crossbits.sources.rows import Source, SourceRow, tidy
from crossbits.sources.text_files import decode
from crossbits.utils.arrays import Matrix, unit_rows

VECTOR_SUFFIXES = frozenset({".npy", ".npz"})
_VALUES_A_BLOCK = 1 << 20
_TEXT_ARRAYS = ("name", "caption", "label", "group")


def check_vectors(values: np.ndarray, what: str, first_row: int = 0) -> Matrix:
    """Return vectors as rows of unit length, refusing any that cannot be compared."""
    _check_is_matrix(values.dtype, values.shape, what)
    rows = np.atleast_2d(values).astype(np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1) | ~rows.any(axis=1))):
        raise ValueError(f"{what}: vector {first_row + bad[0] + 1} holds NaN or infinity, or only zeros.")
    return unit_rows(rows)


def _check_is_matrix(dtype: np.dtype, shape: tuple[int, ...], what: str) -> None:
    if dtype.kind not in "fiub" or len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(f"{what} must be numbers, one vector a row; got {dtype} of shape {shape}.")


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return an .npy file's shape, whether it is stored by column, and its type, leaving it at its values."""
    is_first_version = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if is_first_version else npy.read_array_header_2_0(file)


class _ArrayFile:
    """The arrays of an .npz by name, or an .npy as one array named "". `stack` closes what it opens."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self._stack = path, stack
        self._archive = None
        self.names = [""]
        if zipfile.is_zipfile(path):
            with self.explained():
                self._archive = stack.enter_context(zipfile.ZipFile(path))
            check_archive(self._archive, path.name)
            self.names = [name[:-4] for name in self._archive.namelist() if name.endswith(".npy")]

    def name_for(self, side: str) -> str:
        if side not in self.names and len(self.names) != 1:
            held = ", ".join(self.names)
            raise ValueError(f"{self.path.name} has no array named {side!r}; it holds: {held}.")
        return side if side in self.names else self.names[0]

    def open(self, name: str) -> IO[bytes]:
        file = self._archive.open(f"{name}.npy") if self._archive else self.path.open("rb")
        return self._stack.enter_context(file)

    def read(self, name: str) -> np.ndarray:
        with self.explained():
            return npy.read_array(self.open(name), allow_pickle=False)

    def read_texts(self, name: str, encoding: str | None) -> list[str]:
        values = self.read(name).ravel()
        if values.dtype.kind != "S":
            return list(map(tidy, values.astype(str).tolist()))
        joined = b"\n".join(cell.replace(b"\n", b"\r") for cell in values.tolist())  # tidy puts them back
        text = decode(joined, f"The array {name!r} in {self.path.name}", encoding)
        return list(map(tidy, text.split("\n")))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, *ZIP_DAMAGE):
            cause = f"{self.path.name} is not a readable .npy or .npz of plain arrays"
            raise ValueError(f"{cause}; it is damaged, or holds Python objects.") from None


class Vectors:
    """One side's rows, as float16 of unit length. They are quickest to read in order."""

    def __init__(self, arrays: _ArrayFile, side: str) -> None:
        self._arrays = arrays
        name = arrays.name_for(side)
        with arrays.explained():
            self._file = arrays.open(name)
            shape, by_column, self._dtype = read_header(self._file)
            if self._dtype.hasobject:
                raise ValueError
        _check_is_matrix(self._dtype, shape, arrays.path.name)
        self._count, self._width = (1, *shape)[-2:]
        self._start = self._file.tell()
        self._whole = np.atleast_2d(arrays.read(name)) if by_column else None  # which has no rows to stream
        self._block_length = max(_VALUES_A_BLOCK // self._width, 1)
        self._block = lru_cache(1)(self._read_block)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: int) -> Matrix:
        offset = row % self._block_length
        return self._block(row - offset)[offset]

    def _read_block(self, first: int) -> Matrix:
        count = min(self._block_length, self._count - first)
        if self._whole is not None:
            values = self._whole[first : first + count]
        else:
            row_bytes = self._width * self._dtype.itemsize
            with self._arrays.explained():
                self._file.seek(self._start + first * row_bytes)
                values = np.frombuffer(self._file.read(count * row_bytes), self._dtype)
                values = values.reshape(count, self._width)
        return check_vectors(values, self._arrays.path.name, first).astype("<f2", order="C")


def read_vectors(path: Path, side: str) -> Matrix:
    """Return the matrix of one side, "image" or "text", with rows of unit length."""
    with ExitStack() as stack:
        arrays = _ArrayFile(path, stack)
        return check_vectors(arrays.read(arrays.name_for(side)), path.name)


def read_vector_source(path: Path, encoding: str | None, stack: ExitStack) -> Source:
    """Return the rows of a file that holds `image` or `text` vectors, and perhaps the _TEXT_ARRAYS."""
    arrays = _ArrayFile(path, stack)
    sides = [side for side in ("image", "text") if side in arrays.names] or ["image"]
    vectors = {side: Vectors(arrays, side) for side in sides}
    texts = {key: arrays.read_texts(key, encoding) for key in _TEXT_ARRAYS if key in arrays.names}
    lengths = {key: len(vectors[key]) for key in vectors} | {key: len(texts[key]) for key in texts}
    if len(set(lengths.values())) > 1:
        cause = f"The arrays in {path.name} must have one row an item"
        raise ValueError(f"{cause}, but their lengths are {lengths}.")
    rows = []
    for i in range(max(lengths.values())):
        place = f"row {i + 1}"
        cells = {key: values[i] for key, values in texts.items()}
        name = (cells.get("name") or place) if "image" in sides else None
        labels = (cells["label"],) if cells.get("label") else ()
        rows.append(SourceRow(place, name, None, cells.get("caption", ""), labels, cells.get("group")))
    return Source(rows, picture_vectors=vectors.get("image"), text_vectors=vectors.get("text"))


def attach_vectors(source: Source, path: Path, side: str, stack: ExitStack) -> None:
    """Give the source's rows their vectors from a file with as many rows, in the same order."""
    vectors = Vectors(_ArrayFile(path, stack), side)
    if source.skipped:
        cause = "Vectors are matched to rows by order, so every row must be usable."
        raise ValueError(f"{cause} {source.skipped[0]}")
    if len(vectors) != (n_rows := len(source.rows)):
        raise ValueError(f"{path.name} has {len(vectors):,} vectors, but the source has {n_rows:,} rows.")
    if side == "text":
        source.text_vectors = vectors
        return
    source.picture_vectors = vectors
    for row in source.rows:
        row.name = row.name or row.place
