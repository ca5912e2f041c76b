"""Read a data set from the .npz and .mat files that the field passes around."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from crossbits.evaluation.dataset import Dataset, default_view_names
from crossbits.evaluation.reading.layouts import ROLES, find_layout
from crossbits.evaluation.reading.sources import open_source
from crossbits.evaluation.reading.variables import Budget, Variable
from crossbits.utils.arguments import check_type

_Parts = list[tuple[str, NDArray[Any]]]
"""One view's or role's arrays, each with its variable's name: the whole, or a training and a test part."""


def read_features(
    source: str | os.PathLike[str] | bytes,
    names: Mapping[str, str] | None = None,
    *,
    max_bytes: int = 8_000_000_000,
) -> Dataset:
    """Return the data set in an .npz or MATLAB (v5 or v7.3) file, or in a folder of .mat files.

    A file is given by its path or its bytes. `names` picks variables where the layout is not a known one:
    "labels", "groups" and "test" are those, and any other key names a view. "A+B" joins a training and a
    test part, and "none" leaves a role out. A source is refused once its unpacked arrays, with their dense
    real-valued copies, pass `max_bytes`.
    """
    check_type("source", source, str | os.PathLike | bytes, "a path, or a file's bytes")
    check_type("names", names or {}, Mapping, "a dict from a role to a variable, such as {'image': 'A'}")
    name = "" if isinstance(source, bytes) else Path(source).name or Path(source).resolve().name
    budget = Budget(max_bytes)
    try:
        with open_source(source, budget) as variables:
            layout = find_layout(variables, names or {})
            read = {key: [(one, _read(one, variables[one])) for one in layout[key]] for key in layout}
        return _dataset(_arrays(read, budget), Path(name).stem)
    except (ValueError, MemoryError) as error:
        cause = "it does not fit in this computer's memory" if isinstance(error, MemoryError) else str(error)
        raise ValueError(f"Cannot use {name or 'the file'}: {cause.rstrip('.')}.") from error


def _read(name: str, variable: Variable) -> Any:
    if len(variable.shape) > 2:  # Some copies of MIRFLICKR keep gigabytes of pixels in IAll.
        raise ValueError(
            f"{name} must be a matrix of real numbers, got shape {variable.shape}; if those are pictures, "
            "extract their features first"
        )
    return variable.read()


def _arrays(read: dict[str, list[tuple[str, Any]]], budget: Budget) -> dict[str, _Parts]:
    """Return dense matrices, with a cell of views spread into one entry a view."""
    views: dict[str, list[tuple[str, Any]]] = {}
    roles = {
        key: [(name, _out_of_cell(value)) for name, value in read.pop(key)] for key in ROLES if key in read
    }
    for key, parts in read.items():
        if not all(isinstance(value, list) for _, value in parts):
            views[key] = parts
            continue
        n_views = len(parts[0][1])
        if any(len(cell) != n_views for _, cell in parts):
            raise ValueError(f"{parts[0][0]} and {parts[1][0]} must hold the same number of views")
        for view, title in enumerate(default_view_names(n_views)):
            cells = [(f"{name}{{{view + 1}}}", cell[view]) for name, cell in parts]
            views[title if len(read) == 1 else f"{key}{view}"] = cells
    if len(views) < 2:
        raise ValueError(f"two or more views are needed, got {len(views)}; name another")
    return {
        key: [(name, _dense(name, value, budget, key in ROLES)) for name, value in parts]
        for key, parts in (views | roles).items()
    }


def _out_of_cell(value: Any) -> Any:
    """Return a cell of one value an item as a vector; a cell of vectors repeats the labels for each view."""
    if not isinstance(value, list):
        return value
    if any(isinstance(one, list) or one.dtype == object for one in value):
        return value  # cells within a cell, which `_dense` refuses
    return np.array([one.item() for one in value]) if all(one.size == 1 for one in value) else value[0]


def _dense(name: str, value: Any, budget: Budget, may_be_text: bool) -> NDArray[Any]:
    kinds = "biufUS" if may_be_text else "biuf"
    if isinstance(value, list):
        raise ValueError(f"{name} must be a matrix of real numbers, got a cell")
    if value.dtype.kind not in kinds or value.ndim not in (1, 2) or 0 in value.shape:
        raise ValueError(f"{name} must be a matrix of real numbers, got {value.dtype} of shape {value.shape}")
    budget.spend(8 * math.prod(value.shape))
    if scipy.sparse.issparse(value):
        value = value.tocsc()  # scipy 1.15 and 1.16 give COO
        value.check_format(full_check=True)  # A damaged index would be written out of bounds.
        value = value.toarray()
    if value.dtype.kind == "S":
        value = np.char.decode(value, "utf-8", "surrogateescape")
    if value.dtype.kind == "U":
        value = np.char.rstrip(value)  # MATLAB pads a matrix of names to its longest
    if value.dtype.kind == "f" and not np.isfinite(value).all():
        place = np.argwhere(~np.isfinite(value))[0].tolist()
        raise ValueError(
            f"{name} holds NaN or infinity, first at {place} (from 0); remove or fill those items"
        )
    return value.reshape(len(value), -1)


def _dataset(arrays: dict[str, _Parts], name: str) -> Dataset:
    n_items = _count_items({key: parts[0] for key, parts in arrays.items()})
    upright = {key: _upright(parts, n_items) for key, parts in arrays.items()}
    lengths = {tuple(len(rows) for rows in parts) for parts in upright.values()}
    if len(lengths) > 1:
        raise _mismatch([parts[-1] for parts in arrays.values()])
    joined = {key: np.concatenate(parts) if len(parts) > 1 else parts[0] for key, parts in upright.items()}
    labels, groups, test = (_flat(joined.pop(key, None)) for key in ROLES)
    if labels is not None and labels.dtype.kind == "f" and (labels % 1).any():
        raise ValueError(
            f"{arrays['labels'][0][0]} holds fractions, so it is not class labels; name the labels"
        )
    if test is None and len(sizes := lengths.pop()) == 2:
        test = np.repeat([False, True], sizes)
    return Dataset(list(joined.values()), labels, groups, test, name, list(joined))


def _flat(column: NDArray[Any] | None) -> NDArray[Any] | None:
    return column.ravel() if column is not None and column.shape[1] == 1 else column


def _count_items(first: dict[str, tuple[str, NDArray[Any]]]) -> int:
    """Return the one size that every array has, whichever way it lies."""
    shapes = [array.shape for _, array in first.values()]
    told = [first[key][1].shape for key in ROLES if key in first]
    # Items usually outnumber classes. Equal widths must not pass for the number of items.
    sizes = [max(told[0])] if told else [max(shape) for shape in shapes]
    if len({shape[0] for shape in shapes}) == 1:
        sizes.insert(1 if told else 0, shapes[0][0])
    for size in sizes:
        if all(size in shape for shape in shapes):
            return size
    raise _mismatch(list(first.values()))


def _upright(parts: _Parts, n_items: int) -> list[NDArray[Any]]:
    """Return the parts with one item a row; a square part lies as the other does."""
    (name, first), rest = parts[0], parts[1:]
    turned = len(first) != n_items
    width = first.shape[0 if turned else 1]
    for other, array in rest:
        if width not in array.shape:
            raise ValueError(f"{name} has {width} values an item, but {other} has shape {array.shape}")
        turned |= first.shape == (width, width) and array.shape[1] != width
    return [
        array.T if array.shape[0] == width and (turned or array.shape[1] != width) else array
        for _, array in parts
    ]


def _mismatch(arrays: _Parts) -> ValueError:
    shapes = ", ".join(f"{name} is {array.shape[0]}x{array.shape[1]}" for name, array in arrays)
    return ValueError(
        f"the rows do not match: each variable needs one row, or one column, an item, but {shapes}"
    )
