"""PLMH's S^xy: the cross-view pairs that labels, a sample of them, or the pairing alone provide."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, vstack

from crossbits.hashing.common.blocks import row_blocks
from crossbits.hashing.common.labels import count_labels, informative_labels, shared_labels
from crossbits.hashing.plmh.similarity import LabelPairs, ListedPairs, PairBlock

Membership: TypeAlias = NDArray[np.bool_]

_MOST_LISTED = 10_000_000
# Label sets that overlap in more ways than this are cheaper to sample than to sum exactly.
_MOST_OVERLAPS = 100_000
_SAMPLED_PER_ITEM = 200
_PAIRS_AT_ONCE = 100_000


def read_labels(labels: Any, sizes: list[int]) -> tuple[list[Membership], bool]:
    """Return each view's label matrix over shared classes, and whether row i is one item in every view."""
    paired = len(set(sizes)) == 1
    if _is_one_entry_per_view(labels, sizes):
        joined = informative_labels(vstack(shared_labels(labels)), sum(sizes))
        return np.split(joined, np.cumsum(sizes)[:-1]), False
    if not paired:
        raise ValueError(
            f"The views have {sizes} rows, so they are not paired; "
            "pass labels as one entry per view, each with one label for each of that view's rows."
        )
    shared = np.zeros((sizes[0], 0), dtype=bool) if labels is None else informative_labels(labels, sizes[0])
    return [shared] * len(sizes), True


def cross_blocks(
    members: list[Membership],
    paired: bool,
    share: float,
    balance: bool,
    rng: np.random.Generator,
    extended: bool,
) -> list[tuple[int, int, PairBlock]]:
    """Return S^xy for each two views: labelled items by their labels, unlabelled ones by their pairing.

    `extended` adds to a sample of labelled pairs what follows from the pairing, which reads no more labels.
    """
    unlabelled = members[0].sum(axis=1) == 0
    scale = 1 / (len(members) - 1)
    blocks: list[tuple[int, int, PairBlock]] = []
    for left, right in combinations(range(len(members)), 2):
        if (members[left].any(axis=0) & members[right].any(axis=0)).any():
            block = _label_block(members[left], members[right], share, balance, scale, rng)
            if extended and isinstance(block, ListedPairs):
                labelled = np.flatnonzero(~unlabelled)
                block = block.with_pairing(labelled, scale * len(labelled))
            blocks.append((left, right, block))
        if paired and unlabelled.any():
            blocks.append((left, right, _pairing_block(unlabelled, share, scale, rng)))
    if len({view for left, right, _ in blocks for view in (left, right)}) < len(members):
        raise ValueError("A view shares no label with any other, so nothing links them; check the labels.")
    return blocks


def _is_one_entry_per_view(labels: Any, sizes: list[int]) -> bool:
    if not isinstance(labels, Sequence) or len(labels) != len(sizes) or set(sizes) == {len(sizes)}:
        return False
    if any(isinstance(entry, str) or not hasattr(entry, "__len__") for entry in labels):
        return False
    lengths = [count_labels(entry) for entry in labels]
    if lengths != sizes:
        raise ValueError(f"The views have {sizes} rows but their labels have {lengths}; give one per row.")
    return True


def _pairing_block(unlabelled: Membership, share: float, scale: float, rng: np.random.Generator) -> PairBlock:
    items = np.flatnonzero(unlabelled)
    seen = rng.permutation(items)[: max(1, round(share * len(items)))]
    weights = np.full(len(seen), scale * len(items) / len(seen))
    return ListedPairs(coo_array((weights, (seen, seen)), shape=(len(unlabelled),) * 2))


def _label_block(
    left: Membership, right: Membership, share: float, balance: bool, scale: float, rng: np.random.Generator
) -> PairBlock:
    n_left, n_right = int(left.any(axis=1).sum()), int(right.any(axis=1).sum())
    total = scale * np.sqrt(n_left * n_right)
    if share < 1:
        return _sampled_block(left, right, max(1, round(share * n_left * n_right)), balance, total, rng)
    (left_sets, left_of), (right_sets, right_of) = _label_sets(left), _label_sets(right)
    if left_sets.sum(axis=0) @ right_sets.sum(axis=0) > _MOST_OVERLAPS:
        count = min(n_left * n_right, _SAMPLED_PER_ITEM * max(n_left, n_right), _MOST_LISTED)
        return _sampled_block(left, right, count, balance, total, rng)
    overlap = (csr_array(left_sets) @ csr_array(right_sets).T).tocsr().astype(float)
    n_similar = np.bincount(left_of[left_of >= 0]) @ (overlap @ np.bincount(right_of[right_of >= 0]))
    weights = _pair_weights(n_similar, n_left * n_right - n_similar, balance, total)
    return LabelPairs((left_of, right_of), overlap, int(n_similar), weights)


def _label_sets(member: Membership) -> tuple[Membership, NDArray[np.intp]]:
    """Return the distinct label sets, and each item's place among them, -1 for an item with no label."""
    _, first, place = np.unique(np.packbits(member, axis=1), axis=0, return_index=True, return_inverse=True)
    empty = int(not member[first[0]].any())
    return member[first[empty:]], place.ravel() - empty


def _sampled_block(
    left: Membership, right: Membership, count: int, balance: bool, total: float, rng: np.random.Generator
) -> PairBlock:
    rows, columns = np.flatnonzero(left.any(axis=1)), np.flatnonzero(right.any(axis=1))
    if count > _MOST_LISTED:
        raise ValueError(
            f"At most {_MOST_LISTED:,} pairs can be sampled, but pair_share asks for {count:,}; "
            "lower it, or pass 1 for all pairs, which are never listed."
        )
    drawn = rng.choice(len(rows) * len(columns), count, replace=False, shuffle=False)
    rows, columns = rows[drawn // len(columns)], columns[drawn % len(columns)]
    left_bits, right_bits = np.packbits(left, axis=1), np.packbits(right, axis=1)
    similar = np.empty(count, dtype=bool)
    for part in row_blocks(count, _PAIRS_AT_ONCE):
        similar[part] = (left_bits[rows[part]] & right_bits[columns[part]]).any(axis=1)
    positive, negative = _pair_weights(similar.sum(), count - similar.sum(), balance, total)
    weights = np.where(similar, positive, -negative)
    return ListedPairs(coo_array((weights, (rows, columns)), shape=(len(left), len(right))))


def _pair_weights(n_similar: float, n_dissimilar: float, balance: bool, total: float) -> tuple[float, float]:
    similar = total / max(n_similar, 1)
    return similar, total / max(n_dissimilar, 1) if balance else similar
