"""Checks on parameters, views and memory. Each raises a ValueError that names the cause."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import requires
from importlib.util import find_spec
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np
import psutil

from crossbits.utils.arrays import Matrix

_KINDS: dict[str, Any] = {
    "a string": str,
    "a path": str | PathLike,
    "a whole number": Integral,
    "a number": Real,
    "a dict": Mapping,
    "a list": Iterable,
    "a function": Callable,
}
MOST_ARRAY_BYTES = 8_000_000_000  # of one array that is made from something smaller, such as a sparse matrix
_ALWAYS_FITS = 50_000_000  # bytes; for less than this the system is not asked, so small work stays quick


def check_kind(kind: str, *, optional: bool = True, **arguments: object) -> None:
    """Refuse an argument that is not of a kind such as "a path", or None where that is allowed."""
    for name, value in arguments.items():
        if not (optional and value is None):
            check_type(name, value, _KINDS[kind], kind)


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {wanted}, got {short_repr(value)}.")


def short_repr(value: object) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return repr(value)[:40] if value is None or isinstance(value, str | Real) else f"a {type(value).__name__}"


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, got {int(value):,}.")
    return int(value)


def check_real(name: str, value: Any, *, positive: bool = False) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or (positive and value == 0):
        bound = "above 0" if positive else "of at least 0"
        raise ValueError(f"{name} must be a number {bound}, got {value!r}.")


def random_generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(f"random_state must be a whole number of at least 0, got {seed!r}.") from None


def check_each_view(name: str, value: Any, n_views: int, *, positive: bool = False) -> list[float]:
    """Return one number a view, given those or one for all."""
    if np.shape(value) not in ((), (n_views,)):
        raise ValueError(f"{name} must be one number, or {n_views}, one a view, got {value!r}.")
    values = list(value) if np.shape(value) else [value] * n_views
    for one in values:
        check_real(name, one, positive=positive)
    return values


def check_view_weights(weights: Any, n_views: int) -> Matrix:
    if weights is None:
        return np.ones(n_views)
    if np.shape(weights) != (n_views,):
        raise ValueError(f"view_weights must hold one number for each of {n_views} views, got {weights!r}.")
    if not any(check_each_view("Each of view_weights", weights, n_views)):
        raise ValueError(f"At least one of view_weights must be above 0, got {weights!r}.")
    return np.asarray(weights, dtype=np.float64)


def check_views(views: Sequence[Any], *, paired: bool = True) -> list[Matrix]:
    check_view_list(views)
    for features in views:
        check_fits_memory(getattr(features, "shape", ()))
    matrices = [check_view(features, view) for view, features in enumerate(views)]
    check_lengths([len(rows) for rows in matrices], paired=paired)
    return matrices


def check_view_list(views: Any) -> None:
    if not isinstance(views, list | tuple) or len(views) < 2:
        raise ValueError("Give a list of two or more views, such as [images, texts].")


def check_lengths(lengths: list[int], *, paired: bool) -> None:
    if paired:
        check_paired(lengths)
    if min(lengths) < 2:
        raise ValueError(f"Training needs at least 2 items, got {min(lengths)}.")


def check_paired(lengths: list[int]) -> None:
    if len(set(lengths)) > 1:
        raise ValueError(f"The views must have one row an item each, but have {lengths} rows.")


def check_view(features: Any, view: int) -> Matrix:
    """Return one view as a dense, finite float64 matrix."""
    rows = as_numbers(features, view)
    check_matrix_shape(rows.shape, view)
    check_finite(rows, view)
    return rows


def as_numbers(features: Any, view: int) -> Matrix:
    rows = dense(features) if hasattr(features, "toarray") else features
    try:
        return np.asarray(rows, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"View {view} must be a matrix of numbers with one item a row: {error}") from None


def dense(rows: Any) -> Matrix:
    if not hasattr(rows, "toarray"):
        return np.asarray(rows)
    check_fits_memory(rows.shape)
    return rows.toarray()


def check_matrix_shape(shape: tuple[int, ...], view: int) -> None:
    if len(shape) != 2 or shape[1] == 0:
        raise ValueError(f"View {view} must be a matrix with one item a row, got shape {shape}.")


def check_finite(rows: Matrix, view: int | str, first_row: int = 0) -> None:
    if not np.isfinite(rows).all():
        row = first_row + np.flatnonzero(~np.isfinite(rows).all(axis=1))[0]
        raise ValueError(f"View {view} holds NaN or infinity, first in row {row}; remove or fill those rows.")


def check_squares(sums: Matrix, largest: float) -> None:
    if not np.isfinite(sums).all():
        raise ValueError(f"Features as large as {largest:.3g} overflow when squared; scale them down.")


def check_fits_memory(shape: tuple[int, ...]) -> None:
    if len(shape) == 2:
        remedy = "use fewer items, or reduce the features first, for instance with TruncatedSVD"
        check_size("A dense view of {:,} items by {:,} features", shape, 8, remedy)


def check_size(what: str, shape: Sequence[int], item_bytes: int, remedy: str) -> None:
    """Refuse an array past the limit before it is made. `what` has a place for each of its sizes."""
    what, n_bytes = what.format(*shape), math.prod(map(float, shape)) * item_bytes
    if n_bytes > MOST_ARRAY_BYTES:
        limit = f"the limit is {MOST_ARRAY_BYTES / 1e9:g} GB"
        raise ValueError(f"{what} would take {n_bytes / 1e9:,.1f} GB, and {limit}; {remedy}.")
    check_memory(what, n_bytes, remedy)


def check_memory(what: str, n_bytes: float, remedy: str) -> None:
    """Refuse work that cannot fit in memory, before it starts. `n_bytes` is the least that it needs."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (room := memory_room()):
        need = f"{what} would take at least {n_bytes / 1e9:,.2f} GB of memory"
        raise ValueError(f"{need}, and this process can have only {room / 1e9:,.2f} GB more; {remedy}.")


def memory_room() -> float:
    """Return the bytes left to this process. Other programs' memory comes and goes, so it is not counted."""
    process, total = psutil.Process(), psutil.virtual_memory().total
    used = process.memory_info()
    if sys.platform != "linux":
        return max(total - used.rss, 0)
    rooms = [total - (used.rss - used.shared)]  # mapped files give their pages back
    for kind, n_bytes in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            rooms.append(limit - n_bytes)
    return max(min(rooms), 0)


def require_extra(extra: str, feature: str, modules: tuple[str, ...]) -> None:
    """Raise ValueError, with the command that installs `extra`, unless all its `modules` can be imported."""
    if not all(map(find_spec, modules)):
        packages = re.findall(rf"(.+); extra == ['\"]{extra}['\"]", "\n".join(requires("crossbits") or ()))
        command = f'"{sys.executable}" -m pip install ' + " ".join(f'"{one}"' for one in packages)
        raise ValueError(f"{feature} needs the extra crossbits[{extra}]. Install it with: {command}")
