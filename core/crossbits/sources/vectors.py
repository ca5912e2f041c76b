"""Users' own vectors, from .npy and .npz files."""

from contextlib import ExitStack
from pathlib import Path

from crossbits.sources.rows import Row, Source, tidy
from crossbits.sources.text_files import decode
from crossbits.sources.vector_files import ArrayFile, Vectors, check_vectors
from crossbits.utils.arrays import Matrix

VECTOR_SUFFIXES = frozenset({".npy", ".npz"})
_SIDES = ("image", "text")
_WORDS = ("name", "caption", "label", "group")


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
