"""`Dataset`: paired features with their labels, groups and standard split. Also three toy sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.common.labels import is_membership, label_matrix
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_finite, check_paired, check_view_list, dense

TOYS = ("blobs", "rings", "checkerboard")


class Dataset:
    """Two or more views of the same items, one item a row.

    `labels` takes any form that the methods take, and is kept as a boolean (n, n_classes) matrix. Items
    with the same value in `groups` stay on one side of a split, and match each other in recall@k. `test`
    marks the queries of a standard split. Of the other items, `train` may mark the only ones to train on, and
    `database` the only ones to search. `notes` are caveats to show with its scores.
    """

    def __init__(
        self,
        views: Sequence[Any],
        labels: Any = None,
        groups: Any = None,
        test: Any = None,
        name: str = "",
        view_names: Sequence[str] | None = None,
        *,
        train: Any = None,
        database: Any = None,
        notes: Sequence[str] = (),
    ) -> None:
        check_view_list(views)
        self.name, self.notes = name, tuple(notes)
        self.view_names = tuple(view_names or default_view_names(len(views)))
        if len(self.view_names) != len(views) or len(set(self.view_names)) != len(views):
            raise ValueError(f"Give {len(views)} different view names, got {self.view_names}.")
        self.views = list(map(_matrix, views, self.view_names))
        check_paired([len(rows) for rows in self.views])
        if labels is not None and not (is_membership(labels) and len(labels) == len(self)):
            labels = label_matrix(labels, len(self))
        if labels is not None and not labels.any():
            raise ValueError("No item has a label; label some, or leave the labels out to score by recall@k.")
        self.labels: NDArray[np.bool_] | None = labels
        self.groups: NDArray[np.intp] | None = None
        if groups is not None:
            self.groups = np.unique(_column(groups, "groups", len(self)), return_inverse=True)[1]
        self.group_ids = np.arange(len(self)) if self.groups is None else self.groups  # one an item, always
        self.test = _mask(test, "test", len(self))
        self.train = _mask(train, "train", len(self))
        self.database = _mask(database, "database", len(self))
        for part, mask in (("train", self.train), ("database", self.database)):
            if mask is not None and (self.test is None or mask[self.test].any()):
                raise ValueError(f"{part} needs test too, and must be false for every query that test marks.")
        if self.test is not None and np.isin(self.group_ids[self.test], self.group_ids[~self.test]).any():
            cause = "The standard split has groups on both sides, so training would see the queries"
            raise ValueError(f"{cause}; mend it, or leave it out to split at random.")

    def __len__(self) -> int:
        return len(self.views[0])

    def __repr__(self) -> str:
        widths = ", ".join(map("{} {}".format, self.view_names, (rows.shape[1] for rows in self.views)))
        classes = "no labels" if self.labels is None else f"{self.labels.shape[1]} classes"
        return f"Dataset({self.name!r}, {len(self)} items, {widths}, {classes})"

    def take(self, rows: Any, *, notes: Sequence[str] = ()) -> "Dataset":
        """Return the items at `rows`, with no standard split."""
        labels, groups = (None if values is None else values[rows] for values in (self.labels, self.groups))
        views = [view[rows] for view in self.views]
        return Dataset(views, labels, groups, None, self.name, self.view_names, notes=notes)


def default_view_names(n_views: int) -> tuple[str, ...]:
    return ("image", "text") if n_views == 2 else tuple(f"view{view}" for view in range(n_views))


def _matrix(features: Any, name: str) -> Matrix:
    rows = dense(features)
    if rows.dtype.kind not in "biuf" or rows.ndim != 2 or 0 in rows.shape:
        wanted = "a matrix of real numbers with one item a row"
        raise ValueError(f"The view {name!r} must be {wanted}, got {rows.dtype} of shape {rows.shape}.")
    check_finite(rows, repr(name))
    return np.ascontiguousarray(rows, dtype=np.float64 if rows.itemsize > 4 else np.float32)


def _column(values: Any, name: str, n_items: int) -> NDArray[Any]:
    column = np.asarray(values)
    if column.shape != (n_items,):
        raise ValueError(f"{name} must hold one value for each of {n_items} items, got shape {column.shape}.")
    return column


def _mask(marks: Any, name: str, n_items: int) -> NDArray[np.bool_] | None:
    if marks is not None and set(_column(marks, name, n_items).tolist()) != {0, 1}:
        raise ValueError(f"{name} must be true or false for each item, with some of each.")
    return None if marks is None else np.asarray(marks, dtype=bool)


def toy_dataset(name: str, n_items: int = 600, seed: int = 0) -> Dataset:
    """Return two views that share only each item's class. Lines separate the classes only in "blobs"."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_items) % {"blobs": 4, "rings": 3, "checkerboard": 2}[name]

    def view(turn: float) -> Matrix:
        if name == "rings":
            angles, radii = rng.uniform(0, 2 * np.pi, n_items), 0.4 + 0.8 * labels
        else:
            quarters = labels if name == "blobs" else labels + 2 * rng.integers(2, size=n_items)
            angles, radii = turn + np.pi / 2 * quarters, np.full(n_items, 1.5)
        noise = rng.normal(scale=0.09 if name == "rings" else 0.35, size=(n_items, 2))
        return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]) + noise

    return Dataset([view(np.pi / 4), view(2.0)], labels, name=name)
