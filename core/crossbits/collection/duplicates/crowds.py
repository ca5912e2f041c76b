"""Crowds: many pictures that look alike, such as a fixed camera's frames, whose pairs are too many to try."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from crossbits.index import hamming_distances
from crossbits.utils.arrays import Codes

_SAMPLED, _LEAST_SAMPLED, _LEAST_CROWD = 512, 8, 1_024
NEIGHBOURS, _WINDOW, _ROWS_AT_ONCE = 2, 2_048, 512


def in_a_crowd(codes: Codes, radius: int) -> NDArray[np.bool_]:
    """Return whether each code has very many others within `radius`, judged by a sample."""
    sample = np.random.default_rng(0).permutation(codes)[:_SAMPLED]
    least = max(_LEAST_SAMPLED, _LEAST_CROWD * len(sample) / len(codes))
    parts = np.array_split(codes, len(codes) // _ROWS_AT_ONCE + 1)
    return np.concatenate([(hamming_distances(part, sample) <= radius).sum(axis=1) > least for part in parts])


def nearest_pairs(outlines: NDArray[np.uint8], asked: NDArray[np.bool_]) -> Iterator[NDArray[np.int64]]:
    """Yield batches, (2, n_pairs), that pair each outline asked for with the few that are nearest to it.

    Outlines are sorted along the direction in which they vary most, and only a window of that order is
    searched. A copy lies close by in any such order, and the cost is linear.
    """
    if len(outlines) < 2 or not asked.any():
        return
    sample = outlines[np.random.default_rng(0).permutation(np.flatnonzero(asked))[:_SAMPLED]].astype(
        np.float32
    )
    mean = sample.mean(axis=0)
    direction = np.linalg.svd(sample - mean, full_matrices=False)[2][0]
    order = np.argsort(np.einsum("ij,j", outlines, direction), kind="stable")
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        if not len(rows := rows[asked[rows]]):
            continue
        window = order[max(start - _WINDOW, 0) : start + _ROWS_AT_ONCE + _WINDOW]
        others = outlines[window] - mean
        # Squared distances, but for a term that is the same along a row.
        distances = np.vecdot(others, others) - 2 * (outlines[rows] - mean) @ others.T
        distances[rows[:, None] == window] = np.inf
        for _ in range(min(NEIGHBOURS, len(window) - 1)):
            nearest = distances.argmin(axis=1)
            distances[np.arange(len(rows)), nearest] = np.inf
            yield np.stack([rows, window[nearest]])
