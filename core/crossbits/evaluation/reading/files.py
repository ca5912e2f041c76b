"""Read a data set from the feature files that the field passes around."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.reading import child
from crossbits.evaluation.reading.child import Parts
from crossbits.evaluation.reading.layouts import CODE_ROLES, ROLES, UnclearVariables
from crossbits.evaluation.reading.variables import PICKLE_SUFFIXES, READING, SUFFIXES, files_under
from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.utils.messages import hinted
from crossbits.utils.validation import check_type

_LIMIT = 8_000_000_000  # bytes, unpacked
_HOLD_PICTURES = PICTURE_SUFFIXES | {".parquet", ".zip", ".tar"}


def read_features(
    source: str | os.PathLike[str] | bytes, names: Mapping[str, str] | None = None, *, max_bytes: int = _LIMIT
) -> Dataset:
    """Return the data set in an .npz, .mat or HDF5 file, or in all those and the .npy files under a folder.

    `names` picks variables where the layout is not a known one; any key but "labels", "groups" and "test" is
    a view. "A+B" joins a training and a test part, "A+B+C" has the database between them, and "none" leaves a
    role out. A source is refused once its unpacked arrays, with their dense copies, pass `max_bytes`.
    """
    check_type("source", source, str | os.PathLike | bytes, "a path, or a file's bytes")
    check_type("names", names or {}, Mapping, "a dict from a role to a variable, such as {'image': 'A'}")
    name = ""
    if not isinstance(source, bytes):
        source = Path(source)
        source.stat()  # so that a missing file is a FileNotFoundError
        name = source.name or source.resolve().name
    try:
        answer, arrays = _ask_child(source, dict(names or {}), int(min(max_bytes, 2**60)))
        return _dataset(arrays, answer["unused"], Path(name).stem)
    except (ValueError, MemoryError) as error:
        cause = "it does not fit in this computer's memory" if isinstance(error, MemoryError) else str(error)
        raise ValueError(f"Cannot use {name or 'the file'}: {cause.rstrip('.')}.") from error


def read_codes(source: Path, names: Mapping[str, str]) -> Dataset:
    """Return another program's codes as a data set: its views are the bits, and its test part the queries."""
    data = read_features(source, {role: names.get(role, role) for role in CODE_ROLES})
    for view, codes in zip(data.view_names, data.views, strict=True):
        if (odd := codes[~np.isin(codes, (-1, 0, 1))]).size:
            cause = f"Codes must be ±1 or 0/1, a value a bit, but {data.name}'s {view} codes hold {odd[0]:g}"
            raise ValueError(f"{cause}. Take the sign of real values, and unpack bytes.")
    if len({codes.shape[1] for codes in data.views}) > 1:
        raise ValueError(f"The image and the text codes must have one length, but this is {data}.")
    return data


def holds_features(path: Path) -> bool:
    """Return whether a path is for `read_features`. Among pictures, only a known layout makes it so."""
    if not path.is_dir():
        return path.suffix.lower() in SUFFIXES + PICKLE_SUFFIXES
    suffixes = {file.suffix.lower() for file in files_under(path)}
    if suffixes.isdisjoint(SUFFIXES):
        return False
    if suffixes.isdisjoint(_HOLD_PICTURES):
        return True
    with suppress(ValueError):
        return bool(_ask_child(path, None, _LIMIT)[0]["is_known"])
    return False


def _ask_child(source: Path | bytes, names: dict[str, str] | None, max_bytes: int) -> tuple[Any, Any]:
    """Return the child's answer, and the `Parts` of each view and role."""
    path, data = ("", source) if isinstance(source, bytes) else (str(source), b"")
    request = json.dumps({"path": path, "names": names, "max_bytes": max_bytes})
    with tempfile.TemporaryFile() as output:  # not a pipe, whose bytes would be a second copy in memory
        _run_child(request, data, output)
        output.seek(0)
        with np.load(output, allow_pickle=False) as saved:
            answer = json.loads(saved["answer"].item())
            if "error" in answer:
                raise ValueError(hinted(answer["error"], answer.get("hint", "")))
            arrays = (saved[f"arr_{number}"] for number in range(len(saved) - 1))
            return answer, {key: [(one, next(arrays)) for one in own] for key, own in answer["names"].items()}


def _run_child(request: str, data: bytes, output: IO[bytes]) -> None:
    # Not multiprocessing, which would run the user's script again. Each BLAS thread reserves memory.
    command = [sys.executable, "-P", "-m", child.__name__, request]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, input=data, stdout=output, stderr=subprocess.PIPE, env=env, check=False)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        if not (titles := [line.removeprefix(READING) for line in lines if line.startswith(READING)]):
            raise ValueError(f"its reader could not start ({' '.join(lines[-1:])})")
        raise ValueError(f"{titles[-1]} is damaged or too large, and stopped its reader; fetch it again")


def _dataset(arrays: dict[str, Parts], unused: dict[str, list[int]], name: str) -> Dataset:
    n_items = _count_items({key: parts[0] for key, parts in arrays.items()})
    by_rows = {key: _with_items_as_rows(parts, n_items) for key, parts in arrays.items()}
    sizes = [len(part) for part in next(iter(by_rows.values()))]
    for place, size in enumerate(sizes):
        if any(len(parts[place]) != size for parts in by_rows.values()):
            raise _mismatch([parts[place] for parts in arrays.values()])
    split: dict[str, Any] = {}
    if len(sizes) == 3:
        # Training items are usually copies of some in the database. Each must stay one item.
        rows = _training_rows([parts for key, parts in by_rows.items() if key not in ROLES])
        is_apart = rows < 0
        by_rows = {key: [first[is_apart], *rest] for key, (first, *rest) in by_rows.items()}
        counts = (is_apart.sum(), *sizes[1:])
        train, database, test = (np.repeat(part, counts) for part in np.eye(3, dtype=bool))
        train[counts[0] + rows[~is_apart]] = True
        split = {"train": train, "database": database, "test": test}
    elif len(sizes) == 2:
        split = {"test": np.repeat([False, True], sizes)}
    joined = {key: np.concatenate(parts) if len(parts) > 1 else parts[0] for key, parts in by_rows.items()}
    roles = {key: joined.pop(key) for key in ROLES if key in joined}
    roles = {key: rows.ravel() if rows.shape[1] == 1 else rows for key, rows in roles.items()}
    labels = roles.get("labels")
    if labels is not None and labels.dtype.kind == "f" and (labels % 1).any():
        raise ValueError(f"{arrays['labels'][0][0]} holds fractions, not class labels; name the labels")
    views, notes = list(joined.values()), []
    if names := [one for one, shape in unused.items() if {*sizes, len(views[0])}.intersection(shape)]:
        note = f"Not used, though with a row for each item: {', '.join(names)}. To use one, give it a role"
        remedy = f"as in labels={names[0]}, or name every view, as in image=A, text=B."
        notes.append(hinted(f"{note}, {remedy}", UnclearVariables.hint))
    return Dataset(views, name=name, view_names=list(joined), notes=notes, **split | roles)


def _training_rows(views: list[list[NDArray[Any]]]) -> NDArray[np.intp]:
    """Return each training item's row in the database, or -1, given each view's three parts."""

    def keys(part: int) -> Iterator[int]:
        for item in zip(*(parts[part] for parts in views), strict=True):
            yield hash(tuple(row.astype(np.float32).tobytes() for row in item))

    rows: dict[int, list[int]] = {}
    for row, key in enumerate(keys(1)):
        rows.setdefault(key, []).append(row)
    return np.array([rows[key].pop(0) if rows.get(key) else -1 for key in keys(0)])


def _count_items(first: dict[str, tuple[str, NDArray[Any]]]) -> int:
    """Return the one size that every array has, as its rows or as its columns."""
    shapes = [array.shape for _, array in first.values()]
    of_roles = [first[key][1].shape for key in ROLES if key in first]
    # Items usually outnumber classes. Equal widths must not pass for the number of items.
    sizes = [max(of_roles[0])] if of_roles else [max(shape) for shape in shapes]
    if len({shape[0] for shape in shapes}) == 1:
        sizes.insert(1 if of_roles else 0, shapes[0][0])
    for size in sizes:
        if all(size in shape for shape in shapes):
            return size
    raise _mismatch(list(first.values()))


def _with_items_as_rows(parts: Parts, n_items: int) -> list[NDArray[Any]]:
    """Return the parts with one item a row; a square part is transposed if the others are."""
    (name, first), rest = parts[0], parts[1:]
    transposed = len(first) != n_items
    width = first.shape[0 if transposed else 1]
    for other, array in rest:
        if width not in array.shape:
            raise ValueError(f"{name} has {width} values an item, but {other} has shape {array.shape}")
        transposed |= first.shape == (width, width) and array.shape[1] != width
    return [one.T if len(one) == width and (transposed or one.shape[1] != width) else one for _, one in parts]


def _mismatch(arrays: Parts) -> ValueError:
    shapes = ", ".join(f"{name} is {array.shape[0]}x{array.shape[1]}" for name, array in arrays)
    return ValueError(f"the rows do not match: each variable needs a row or a column an item, but {shapes}")
