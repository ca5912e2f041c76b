"""A code as a sum of directions, each taken with its bit's sign, and the bits that make that sum fit.

For a point v of unit length, a code b of +1 and -1 stands for bD, where D has one direction a bit. A
weighted search scores it by (qD') b = q . bD for a query q. Plain signs, sign(vD'), leave two errors:
directions that overlap are counted twice, and v . bD differs from item to item, so that some lose to their
neighbours even for the query q = v. Flipping a few of the least sure bits lowers

    |c v - bD|^2 + stress (c - v . bD)^2

with one length c for all items. Collections store `AdditiveHash`, so its name and fields are part of the
stored format.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # its parts load on first use, and a search uses none

from crossbits.hashing.common.algebra import signs
from crossbits.hashing.common.hash_functions import LinearHash
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable

# `python -m benchmarks.tuning.weighted` compares these with others.
ROUNDS = 4
LENGTH_SHARE = 1.05  # of what plain signs reach on average; less flips more bits, which costs Hamming order
_FITTED_ROWS = 3_000
_ROWS_AT_ONCE = 256  # so that they stay in cache
_FLIPPED_SHARE = 0.01  # of its size, which a flipped bit's projection keeps
_LEAST_GAIN = 1e-9


@storable
@dataclass(frozen=True)
class AdditiveHash:
    """The projections vD' of a view's point v. A flipped bit's is next to zero, with the bit's sign."""

    embedding: LinearHash  # features to points
    directions: Matrix  # D, (n_bits, n_components)
    length: float
    stress: float

    def __call__(self, features: Matrix) -> Matrix:
        values = self.unflipped(features)
        bits = _best_bits(values, self._overlaps, self.length, self.stress)
        return np.where(bits * values < 0, -_FLIPPED_SHARE * values, values)

    def unflipped(self, features: Matrix) -> Matrix:
        """Return vD' itself, whose signs change less from an item to a near copy of it."""
        return unit_rows(self.embedding(features)) @ self.directions.T

    @cached_property
    def _overlaps(self) -> Matrix:
        return _overlaps(self.directions)


def fit_directions(points: Matrix, rotation: Matrix, rng: np.random.Generator) -> tuple[Matrix, float]:
    """Return D and c for points of unit length, starting from a rotation, (n_components, n_bits)."""
    n_bits = rotation.shape[1]
    directions = rotation.T * np.abs(points @ rotation).mean()
    for _ in range(ROUNDS):
        # Mixtures stand for unseen items. Without them, D fits the codes of the training items alone.
        first, second, third = points[rng.integers(len(points), size=(3, _FITTED_ROWS))]
        mixed = unit_rows(first + (second + rng.choice((-1, 1), (_FITTED_ROWS, 1)) * third) / 2)
        bits = _best_bits(mixed @ directions.T, _overlaps(directions), 1.0, 0.0)
        directions = scipy.linalg.solve(bits.T @ bits + np.eye(n_bits), bits.T @ mixed, assume_a="pos")
    return directions, LENGTH_SHARE * float(np.abs(mixed @ directions.T).sum(axis=1).mean())


def _overlaps(directions: Matrix) -> Matrix:
    overlaps = directions @ directions.T
    np.fill_diagonal(overlaps, 0)
    return overlaps


def _best_bits(values: Matrix, overlaps: Matrix, length: float, stress: float) -> Matrix:
    """Return each row's bits as +1 or -1: its signs, and then the best single flip until none helps."""
    best = signs(values)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(values)))
        own, bits = values[rows], best[rows]
        shortfall = length - np.sum(bits * own, axis=1, keepdims=True)
        fields = (length + stress * shortfall) * own - bits @ overlaps
        own_terms = stress * own**2
        while len(rows):
            costs = bits * fields + own_terms  # a quarter of what flipping each bit adds to the error
            places, flipped = np.arange(len(rows)), costs.argmin(axis=1)
            helps = costs[places, flipped] < -_LEAST_GAIN
            old = (bits[places, flipped] * helps)[:, None]
            fields += 2 * old * (overlaps[flipped] + stress * own[places, flipped, None] * own)
            bits[places, flipped] -= 2 * old[:, 0]
            if 2 * np.count_nonzero(helps) <= len(rows):  # copying costs as much as a step
                best[rows] = bits
                rows, own, bits, fields, own_terms = (
                    part[helps] for part in (rows, own, bits, fields, own_terms)
                )
    return best
