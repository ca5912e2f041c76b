"""Checks on what is passed to a hashing method, each with a message that names the cause."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse

from crossbits.arrays import Matrix


def check_view(features: Any, view: int) -> Matrix:
    """Return one view as a dense, finite float64 matrix."""
    rows = np.asarray(features.toarray() if scipy.sparse.issparse(features) else features, dtype=np.float64)
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise ValueError(f"View {view} must be a matrix with one item a row, got shape {rows.shape}.")
    if not np.isfinite(rows).all():
        row = np.flatnonzero(~np.isfinite(rows).all(axis=1))[0]
        raise ValueError(f"View {view} holds NaN or infinity, first in row {row}; remove or fill those rows.")
    return rows


def check_views(views: Sequence[Any], *, paired: bool = True) -> list[Matrix]:
    """Return the training views as matrices; paired views must have the same number of rows."""
    if not isinstance(views, list | tuple) or len(views) < 2:
        raise ValueError("fit takes a list of two or more views, such as [images, texts].")
    matrices = [check_view(features, view) for view, features in enumerate(views)]
    lengths = [len(rows) for rows in matrices]
    if paired and len(set(lengths)) > 1:
        raise ValueError(f"The views must have one row an item each, but have {lengths} rows.")
    if min(lengths) < 2:
        raise ValueError(f"Training needs at least 2 items, got {min(lengths)}.")
    return matrices


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse a parameter that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")


def check_real(name: str, value: Any, *, positive: bool = False) -> None:
    """Refuse a parameter that is negative or not finite, or zero where it must be positive."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or (positive and value == 0):
        raise ValueError(f"{name} must be a number {'above' if positive else 'of at least'} 0, got {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse a parameter that is not one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
