"""Users' own vectors, from .npy and .npz files."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossbits.collection.ingest.records import Row, Source, tidy
from crossbits.collection.ingest.sources.archives import ZIP_DAMAGE, check_archive
from crossbits.collection.storage.packing import unpack_arrays
from crossbits.utils.arrays import Matrix, unit_rows

VECTOR_SUFFIXES = frozenset({".npy", ".npz"})
_NAMES = ("image", "text", "name", "caption", "label", "group")


def read_vectors(path: Path, side: str) -> Matrix:
    """Return the matrix of one side, "image" or "text", with rows of unit length."""
    return _matrix(path, _arrays(path), side)


def check_vectors(values: np.ndarray, what: str) -> Matrix:
    """Return vectors as rows of unit length, refusing any that cannot be compared."""
    if values.dtype.kind not in "fiub" or values.ndim not in (1, 2) or values.size == 0:
        raise ValueError(
            f"{what} must be numbers, one vector a row; got {values.dtype} of shape {values.shape}."
        )
    rows = np.atleast_2d(values).astype(np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1) | ~rows.any(axis=1))):
        raise ValueError(f"{what}: vector {bad[0] + 1} holds NaN or infinity, or only zeros.")
    return unit_rows(rows)


def read_vector_source(path: Path) -> Source:
    """Return the rows of a file that holds `image` vectors, and perhaps the other arrays in _NAMES."""
    arrays = _arrays(path)
    sides = {side: _matrix(path, arrays, side) for side in ("image", "text") if side in arrays}
    sides = sides or {"image": _matrix(path, arrays, "image")}
    words = {
        key: [tidy(str(v)) for v in arrays[key].astype(str).ravel()] for key in _NAMES[2:] if key in arrays
    }
    lengths = {key: len(rows) for key, rows in sides.items()} | {
        key: len(cells) for key, cells in words.items()
    }
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"The arrays in {path.name} must have one row an item, but their lengths are {lengths}."
        )
    rows = []
    for i in range(max(lengths.values())):
        cell, place = {key: values[i] for key, values in words.items()}, f"row {i + 1}"
        picture, text = (sides[side][i] if side in sides else None for side in ("image", "text"))
        name = None if picture is None else cell.get("name") or place
        labels = (cell["label"],) if cell.get("label") else ()
        rows.append(Row(place, name, None, cell.get("caption", ""), labels, cell.get("group"), picture, text))
    return Source(rows)


def attach_vectors(source: Source, path: Path, side: str) -> None:
    """Give each of the source's rows its vector from a file with as many rows, in the same order."""
    vectors = read_vectors(path, side)
    if source.skipped:
        raise ValueError(
            f"Vectors are matched to rows by order, so every row must be usable. {source.skipped[0]}"
        )
    if len(vectors) != len(source.rows):
        raise ValueError(
            f"{path.name} has {len(vectors):,} vectors, but the source has {len(source.rows):,} rows."
        )
    source.rows = [
        replace(row, picture_vector=vector, name=row.name or row.place)
        if side == "image"
        else replace(row, text_vector=vector)
        for row, vector in zip(source.rows, vectors, strict=True)
    ]


def _arrays(path: Path) -> dict[str, np.ndarray]:
    if is_npz := zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_archive(archive, path.name)
    try:
        return unpack_arrays(path) if is_npz else {"": np.load(path, mmap_mode="r", allow_pickle=False)}
    except (ValueError, *ZIP_DAMAGE):
        raise ValueError(
            f"{path.name} is not a readable .npy or .npz of plain arrays; it is damaged, "
            "or holds Python objects."
        ) from None


def _matrix(path: Path, arrays: dict[str, np.ndarray], side: str) -> Matrix:
    if side not in arrays and len(arrays) != 1:
        raise ValueError(f"{path.name} has no array named {side!r}; it holds: {', '.join(arrays)}.")
    return check_vectors(arrays[side] if side in arrays else next(iter(arrays.values())), path.name)
