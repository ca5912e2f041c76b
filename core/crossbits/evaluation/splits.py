"""Splits: which items are trained on, which are searched and which are the queries."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from crossbits.evaluation.dataset import Dataset
from crossbits.hashing.base import Callback, CollapseError, Hasher
from crossbits.utils.validation import check_count, check_type


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers, ascending. Neither `train` nor `database` holds any of the `test` queries."""

    train: NDArray[np.intp]
    database: NDArray[np.intp]
    test: NDArray[np.intp]
    seed: int = 0


def make_split(
    data: Dataset, seed: int = 0, *, test_share: float | None = None, train_size: int | None = None
) -> Split:
    """Return a split that keeps each group on one side.

    With no `test_share` it is the data's standard split, or a random quarter where there is none.
    `train_size` trains on at most that many of the training items, drawn at random.
    """
    check_data(data)
    rng = np.random.default_rng(check_count("seed", seed, 0))
    if test_share is None and data.test is not None:
        is_test, marks = data.test, (data.train, data.database)
    else:
        share, marks = 0.25 if test_share is None else test_share, (None, None)
        if not (isinstance(share, Real) and 0 < share < 1):
            raise ValueError(f"test_share must be above 0 and below 1, got {share!r}.")
        is_test = whole_groups(data.group_ids, share * len(data), rng)
        if is_test.all():
            raise ValueError("A split needs at least 2 groups of items, got 1; add items or drop the groups.")
    train, database = (np.flatnonzero(~is_test if mask is None else mask) for mask in marks)
    if train_size is not None:
        train = np.sort(rng.permutation(train)[: check_count("train_size", train_size, 2)])
    return Split(train, database, np.flatnonzero(is_test), seed)


def fit_on(model: Hasher, data: Dataset, split: Split, *, callback: Callback | None = None) -> Hasher:
    """Return a copy of `model` fitted on the split's training items, with their labels if there are any."""
    check_arguments(model, data, split)
    labels = None if data.labels is None else data.labels[split.train]
    try:
        return clone(model).fit([view[split.train] for view in data.views], labels, callback=callback)
    except CollapseError as error:
        raise error.renamed(data.view_names, split.train) from None


def count_unlabelled(data: Dataset, split: Split) -> int:
    """Return how many queries have no label, in data that has labels."""
    return 0 if data.labels is None else int((~data.labels[split.test].any(axis=1)).sum())


def seeded(model: Hasher, seed: int) -> Hasher:
    """Set a model's `random_state`, if it has one."""
    return model.set_params(random_state=seed) if "random_state" in model.get_params() else model


def check_data(data: Any) -> None:
    check_type("data", data, Dataset, "a Dataset, such as collection.dataset() or Dataset(views, labels)")


def check_arguments(model: Hasher, data: Dataset, split: Split) -> None:
    """Refuse a model, data or split of the wrong kind, or a split that was made for larger data."""
    check_type("model", model, Hasher, "a Hasher, such as UCMFH()")
    check_data(data)
    check_type("split", split, Split, "a Split, from make_split(data)")
    if (last := max(np.max(rows, initial=0) for rows in (split.database, split.test))) >= len(data):
        raise ValueError(f"split names item {last:,}, but data has {len(data):,}; use make_split(data).")


def whole_groups(groups: NDArray[np.intp], n_items: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Return a mask of random groups, at least one and where possible not all, of about `n_items` items."""
    names, sizes = np.unique(groups, return_counts=True)
    order = rng.permutation(len(names))
    totals = np.cumsum(sizes[order])[: max(1, len(names) - 1)]
    return np.isin(groups, names[order[: np.argmin(np.abs(totals - n_items)) + 1]])


def sampled(data: Dataset, n_items: int | None) -> Dataset:
    """Return the data or, if it has more than `n_items` items, always the same sample of its groups."""
    if n_items is None or len(data) <= n_items:
        return data
    notes = (*data.notes, f"A sample of the {len(data):,} items is used, and split at random.")
    return data.take(sample_rows(data.group_ids, n_items), notes=notes)


def sample_rows(groups: NDArray[np.intp], n_items: int) -> NDArray[np.intp]:
    """Return the rows of `sampled`. One huge group is cut short."""
    check_count("The number of items", n_items, 2)
    return np.flatnonzero(whole_groups(groups, n_items, np.random.default_rng(0)))[: 2 * n_items]
