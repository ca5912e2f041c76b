"""One form for labels: a boolean matrix with a row an item and a column a class."""

import math
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray


def label_matrix(labels: Any, n_items: int) -> NDArray[np.bool_]:
    """Return (n_items, n_classes) membership, classes in sorted order.

    `labels` holds one value an item (flat, or as a column), one list of names an item, or a one-hot or
    multi-hot matrix of 0/1 or -1/+1. An item with an empty list or an all-zero row is unlabelled.
    """
    if labels is None:
        raise ValueError("This method needs labels: pass one label, or a list of labels, for each item.")
    if scipy.sparse.issparse(labels):
        labels = labels.toarray()
    if not hasattr(labels, "__len__") or len(labels) != n_items:
        got = len(labels) if hasattr(labels, "__len__") else 1
        raise ValueError(f"There are {n_items} items but {got} labels; give one entry an item.")
    if getattr(labels, "ndim", 1) == 1 and any(isinstance(row, list | tuple | set) for row in labels):
        rows = [list(row) if isinstance(row, list | tuple | set) else [row] for row in labels]
        if not _is_indicator(rows):
            return _from_lists(rows)
    # As objects, or numpy would turn a NaN among names into the name "nan".
    values = np.asarray(labels, dtype=None if isinstance(labels, np.ndarray) else object)
    if values.ndim == 1 or values.shape[1:] == (1,):
        return _from_lists([[value] for value in values.ravel().tolist()])
    if values.ndim != 2 or not np.isin(values, (-1, 0, 1)).all():
        raise ValueError(f"A label matrix must hold only 0/1 or -1/+1; got other values in {values.shape}.")
    return np.asarray(values > 0, dtype=bool)


def _is_indicator(rows: list[list[Any]]) -> bool:
    same_width = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return same_width and all(value in (-1, 0, 1) for row in rows for value in row)


def _from_lists(rows: list[list[Any]]) -> NDArray[np.bool_]:
    names = {name for row in rows for name in row if name is not None}
    for name in names:
        if not (isinstance(name, str | bytes) or (isinstance(name, Real | np.bool_) and math.isfinite(name))):
            raise ValueError(
                f"A label must be a name or a number other than NaN or infinity, got {name!r}; "
                "label that item, or give it None to leave it unlabelled."
            )
    column = {name: i for i, name in enumerate(sorted(names, key=lambda name: (isinstance(name, str), name)))}
    matrix = np.zeros((len(rows), len(column)), dtype=bool)
    for item, row in enumerate(rows):
        matrix[item, [column[name] for name in row if name is not None]] = True
    return matrix


def training_labels(labels: Any, n_items: int) -> NDArray[np.bool_]:
    """Return `label_matrix` without its empty classes, refusing labels that tell no items apart."""
    members = label_matrix(labels, n_items)
    members = members[:, members.any(axis=0)]
    if members.shape[1] < 2:
        raise ValueError(
            f"This method needs labels of at least 2 classes, got {members.shape[1]}; "
            "label more items or choose an unsupervised method such as UCMFH."
        )
    return members
