"""One form for labels: a boolean matrix with one row per item and one column per class."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from crossbits.hashing.common.blocks import consecutive_slices
from crossbits.utils.validation import check_size

# The supervised methods hold several classes-by-classes matrices.
MOST_CLASSES = 12_000
# A label on more than this share of the items makes nearly every pair similar.
_COMMON_SHARE = 0.75
_FEWER_LABELS = "keep the commonest labels, or give what only identifies items as groups"


def label_matrix(labels: Any, n_items: int) -> NDArray[np.bool_]:
    """Return (n_items, n_classes) membership, classes in sorted order.

    `labels` holds one value per item (flat, or as a column), one list of names per item, or a one-hot or
    multi-hot matrix of 0/1 or -1/+1. An item with an empty list or an all-zero row is unlabelled.
    """
    members = sparse_labels(labels, n_items)
    check_size("A table of {:,} items by {:,} different labels", members.shape, 1, _FEWER_LABELS)
    return members.toarray()


def sparse_labels(labels: Any, n_items: int) -> scipy.sparse.csr_array:
    """Return `label_matrix` in sparse form, which has room for any number of classes."""
    if labels is None:
        raise ValueError("This method needs labels: pass one label, or a list of labels, for each item.")
    n_labels = count_labels(labels)
    if n_labels != n_items:
        raise ValueError(f"There are {n_items} items but {n_labels} labels; give one entry per item.")
    if scipy.sparse.issparse(labels):
        if labels.shape[1:] > (1,):
            return _from_indicator(labels, labels.tocsr().data)
        labels = labels.toarray()
    if getattr(labels, "ndim", 1) == 1 and any(isinstance(row, list | tuple | set) for row in labels):
        rows = [list(row) if isinstance(row, list | tuple | set) else [row] for row in labels]
        if not _is_indicator(rows):
            return _from_lists(rows)
    # As objects, or numpy would turn a NaN among names into the name "nan".
    values = np.asarray(labels, dtype=None if isinstance(labels, np.ndarray) else object)
    if values.ndim == 1 or values.shape[1:] == (1,):
        return _from_lists([[value] for value in values.ravel().tolist()])
    return _from_indicator(values, values)


def shared_labels(entries: Sequence[Any]) -> list[scipy.sparse.csr_array]:
    """Return `sparse_labels` of several sets of items, in which a class has the same column throughout."""
    sizes = [count_labels(entry) for entry in entries]
    shapes = [getattr(entry, "shape", ()) for entry in entries]
    widths = {shape[1] if len(shape) > 1 else 1 for shape in shapes if shape}
    if len(widths) > 1:
        raise ValueError(f"The labels must have the same columns, one per class, but have shapes {shapes}.")
    if widths - {1} and all(shapes):
        return [sparse_labels(entry, size) for entry, size in zip(entries, sizes, strict=True)]
    joined = sparse_labels([row for entry in entries for row in _as_list(entry)], sum(sizes))
    return [joined[span] for span in consecutive_slices(sizes)]


def is_membership(labels: Any) -> bool:
    """Return whether labels are a boolean matrix already; `label_matrix` reads one column as two classes."""
    return isinstance(labels, np.ndarray) and labels.dtype == np.bool_ and labels.ndim == 2


def count_labels(labels: Any) -> int:
    """Return how many items the labels are for."""
    if shape := getattr(labels, "shape", ()):
        return shape[0]
    return len(labels) if hasattr(labels, "__len__") else 1


def informative_labels(labels: Any, n_items: int) -> NDArray[np.bool_]:
    """Return the part of `label_matrix` that separates items. Some items, or all, may have no label.

    A tag on nearly every item, such as "photo", is left out wherever an item has a rarer label.
    """
    members = sparse_labels(labels, n_items)
    check_size("Training on {:,} items with {:,} different labels", members.shape, 8, _FEWER_LABELS)
    counts, n_labelled = members.sum(axis=0), np.count_nonzero(members.sum(axis=1))
    if counts.any() and np.isin(counts, (0, n_items)).all():
        raise ValueError(
            "Every item has the same label, so there is only one class; this method needs labels of at "
            "least 2 classes. Label the items apart, or train without labels, as UCMFH does."
        )
    common = counts > _COMMON_SHARE * n_labelled
    kept = members.toarray()
    kept[np.ix_(kept[:, ~common].any(axis=1), common)] = False
    if np.count_nonzero(counts[~common]) > 1:
        kept[:, counts == n_labelled] = False  # an item with that tag alone is as good as unlabelled
    return kept[:, kept.any(axis=0)]


def optional_labels(labels: Any, n_items: int, use_labels: bool) -> NDArray[np.bool_]:
    """Return `informative_labels`, or no class at all if `use_labels` is off."""
    return informative_labels(labels, n_items) if use_labels else np.zeros((n_items, 0), dtype=bool)


def training_labels(labels: Any, n_items: int) -> NDArray[np.bool_]:
    """Return `informative_labels` for a method that cannot do without them."""
    members = informative_labels(labels, n_items)
    if members.shape[1] < 2:
        raise ValueError(
            f"This method needs labels on at least 2 items, of at least 2 classes, got {members.shape[1]}; "
            "label more items or choose an unsupervised method such as UCMFH."
        )
    if members.shape[1] > MOST_CLASSES:
        raise ValueError(
            f"This method takes at most {MOST_CLASSES:,} different labels, got {members.shape[1]:,}; "
            f"{_FEWER_LABELS}."
        )
    return members


def _as_list(labels: Any) -> list[Any]:
    if not hasattr(labels, "shape"):
        return list(labels)
    values = np.asarray(labels.toarray() if scipy.sparse.issparse(labels) else labels)
    return (values.ravel() if values.size == len(values) else values).tolist()


def _is_indicator(rows: list[list[Any]]) -> bool:
    same_width = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return same_width and all(value in (-1, 0, 1) for row in rows for value in row)


def _from_indicator(matrix: Any, values: NDArray[Any]) -> scipy.sparse.csr_array:
    if matrix.ndim != 2 or not ((values == 0) | (values == 1) | (values == -1)).all():
        raise ValueError(f"A label matrix must hold only 0/1 or -1/+1; got other values in {matrix.shape}.")
    return scipy.sparse.csr_array(matrix > 0, dtype=bool)


def _from_lists(rows: list[list[Any]]) -> scipy.sparse.csr_array:
    names = {name for row in rows for name in row if name is not None}
    for name in names:
        if not (isinstance(name, str | bytes) or (isinstance(name, Real | np.bool_) and math.isfinite(name))):
            raise ValueError(
                f"A label must be a name or a number other than NaN or infinity, got {name!r}; "
                "label that item, or give it None to leave it unlabelled."
            )
    column = {name: i for i, name in enumerate(sorted(names, key=lambda name: (isinstance(name, str), name)))}
    cells = [(item, column[name]) for item, row in enumerate(rows) for name in row if name is not None]
    items, columns = np.array(cells, dtype=np.intp).reshape(-1, 2).T
    return scipy.sparse.csr_array((np.ones(len(cells), bool), (items, columns)), (len(rows), len(column)))
