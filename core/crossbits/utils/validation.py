"""Checks on what is passed to the library, each with a message that names the cause."""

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
# The most that one array may take when it is made from something smaller, such as a sparse matrix.
MOST_ARRAY_BYTES = 8_000_000_000
_ALWAYS_FITS = 50_000_000  # bytes; for less than this the system is not asked, so small work stays quick


def check_kind(kind: str, *, optional: bool = True, **arguments: object) -> None:
    """Raise ValueError unless each argument is of a kind such as "a path", or None where that is allowed."""
    for name, value in arguments.items():
        if not (optional and value is None):
            check_type(name, value, _KINDS[kind], kind)


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    """Raise ValueError unless a value is an instance of `kind`, which `wanted` says in words."""
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {wanted}, got {short_repr(value)}.")


def short_repr(value: object) -> str:
    """Return a few words for a wrong value."""
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return repr(value)[:40] if value is None or isinstance(value, str | Real) else f"a {type(value).__name__}"


def require_extra(extra: str, feature: str, modules: tuple[str, ...]) -> None:
    """Raise ValueError, with the command that installs `extra`, unless all its `modules` can be imported."""
    if all(map(find_spec, modules)):
        return
    declared = (
        re.fullmatch(rf"(.+); extra == ['\"]{extra}['\"]", line) for line in requires("crossbits") or ()
    )
    packages = " ".join(f'"{match[1]}"' for match in declared if match)
    raise ValueError(
        f"{feature} needs the extra crossbits[{extra}]. Install it with: "
        f'"{sys.executable}" -m pip install {packages}'
    )


def check_view(features: Any, view: int) -> Matrix:
    """Return one view as a dense, finite float64 matrix."""
    rows = as_numbers(features, view)
    check_matrix_shape(rows.shape, view)
    check_finite(rows, view)
    return rows


def check_views(views: Sequence[Any], *, paired: bool = True) -> list[Matrix]:
    """Return the training views as matrices; paired views must have the same number of rows."""
    check_view_list(views)
    for features in views:
        check_fits_memory(getattr(features, "shape", ()))
    matrices = [check_view(features, view) for view, features in enumerate(views)]
    check_lengths([len(rows) for rows in matrices], paired=paired)
    return matrices


def as_numbers(features: Any, view: int) -> Matrix:
    """Return features as a dense float64 array."""
    rows = dense(features) if hasattr(features, "toarray") else features
    try:
        return np.asarray(rows, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"View {view} must be a matrix of numbers with one item a row: {error}") from None


def dense(rows: Any) -> Matrix:
    """Return rows, which may be a sparse matrix, as an array of their own type."""
    if not hasattr(rows, "toarray"):
        return np.asarray(rows)
    check_fits_memory(rows.shape)
    return rows.toarray()


def check_fits_memory(shape: tuple[int, ...]) -> None:
    """Refuse a view that is too large to hold whole, in double precision."""
    if len(shape) == 2:
        remedy = "use fewer items, or reduce the features first, for instance with TruncatedSVD"
        check_size("A dense view of {:,} items by {:,} features", shape, 8, remedy)


def check_size(what: str, shape: Sequence[int], item_bytes: int, remedy: str) -> None:
    """Refuse an array past the limit before it is made. `what` has a place for each of its sizes."""
    n_bytes = math.prod(map(float, shape)) * item_bytes
    if n_bytes > MOST_ARRAY_BYTES:
        raise ValueError(
            f"{what.format(*shape)} would take {n_bytes / 1e9:,.1f} GB, and the limit is "
            f"{MOST_ARRAY_BYTES / 1e9:g} GB; {remedy}."
        )
    check_memory(what.format(*shape), n_bytes, remedy)


def check_memory(what: str, n_bytes: float, remedy: str) -> None:
    """Refuse work that cannot fit in memory, before it starts. `n_bytes` is the least that it needs."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (room := memory_room()):
        raise ValueError(
            f"{what} would take at least {n_bytes / 1e9:,.2f} GB of memory, and this process can have only "
            f"{room / 1e9:,.2f} GB more; {remedy}."
        )


def memory_room() -> float:
    """Return the bytes left of the machine's memory, or under a ulimit if that is tighter.

    Other programs' memory is not counted, since it comes and goes.
    """
    process, total = psutil.Process(), psutil.virtual_memory().total
    used = process.memory_info()
    if sys.platform != "linux":
        return max(total - used.rss, 0)
    rooms = [total - (used.rss - used.shared)]  # mapped files give their pages back
    for kind, n_bytes in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            rooms.append(limit - n_bytes)
    return max(min(rooms), 0)


def check_matrix_shape(shape: tuple[int, ...], view: int) -> None:
    """Refuse a view that is not a matrix with at least one column."""
    if len(shape) != 2 or shape[1] == 0:
        raise ValueError(f"View {view} must be a matrix with one item a row, got shape {shape}.")


def check_finite(rows: Matrix, view: int | str, first_row: int = 0) -> None:
    """Refuse NaN and infinity in rows that start at `first_row` of their view."""
    if not np.isfinite(rows).all():
        row = first_row + np.flatnonzero(~np.isfinite(rows).all(axis=1))[0]
        raise ValueError(f"View {view} holds NaN or infinity, first in row {row}; remove or fill those rows.")


def check_squares(sums: Matrix, largest: float) -> None:
    """Refuse features whose sums of squares have overflowed."""
    if not np.isfinite(sums).all():
        raise ValueError(f"Features as large as {largest:.3g} overflow when squared; scale them down.")


def check_view_list(views: Any) -> None:
    """Refuse anything but a list of two or more views."""
    if not isinstance(views, list | tuple) or len(views) < 2:
        raise ValueError("Give a list of two or more views, such as [images, texts].")


def check_paired(lengths: list[int]) -> None:
    """Refuse views of different lengths."""
    if len(set(lengths)) > 1:
        raise ValueError(f"The views must have one row an item each, but have {lengths} rows.")


def check_lengths(lengths: list[int], *, paired: bool) -> None:
    """Refuse too few training items, or paired views of different lengths."""
    if paired:
        check_paired(lengths)
    if min(lengths) < 2:
        raise ValueError(f"Training needs at least 2 items, got {min(lengths)}.")


def check_view_weights(view_weights: Any, n_views: int) -> Matrix:
    """Return one weight a view; None gives each a weight of 1."""
    if view_weights is None:
        return np.ones(n_views)
    if np.shape(view_weights) != (n_views,):
        raise ValueError(
            f"view_weights must hold one number for each of {n_views} views, got {view_weights!r}."
        )
    for weight in view_weights:
        check_real("Each of view_weights", weight)
    if not any(view_weights):
        raise ValueError(f"At least one of view_weights must be above 0, got {view_weights!r}.")
    return np.asarray(view_weights, dtype=np.float64)


def check_each_view(name: str, value: Any, n_views: int, *, positive: bool = False) -> list[float]:
    """Return one number a view, given those or one for all."""
    if np.shape(value) not in ((), (n_views,)):
        raise ValueError(f"{name} must be one number, or {n_views}, one a view, got {value!r}.")
    values = list(value) if np.shape(value) else [value] * n_views
    for one in values:
        check_real(name, one, positive=positive)
    return values


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return a parameter that is a whole number from `least` to `most`, and refuse any other."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, got {int(value):,}.")
    return int(value)


def check_real(name: str, value: Any, *, positive: bool = False) -> None:
    """Refuse a parameter that is negative or not finite, or zero where it must be positive."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or (positive and value == 0):
        raise ValueError(
            f"{name} must be a number {'above' if positive else 'of at least'} 0, got {value!r}."
        )


def random_generator(random_state: Any) -> np.random.Generator:
    """Return numpy's generator for a seed, and refuse one that it cannot start from."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be a whole number of at least 0, got {random_state!r}."
        ) from None


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse a parameter that is not one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
