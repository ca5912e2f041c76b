"""KCMFH's ranking hash function: the code whose Hamming distances put the classes in order of probability.

The sign of a regression lands near the likeliest class's codeword, and leaves the other classes' order to
rounding. Here a regression gives the classes' probabilities p, and single bits of the code b are flipped
for as long as that raises

    sum_k p_k AP_k(b)  +  _CALIBRATION * sum_k q_k log softmax(_REACH * C b / n_bits)_k

AP_k is the query's average precision if k is its class and each stored item has its class's codeword, a row
of C. The second term, with q proportional to p^2, brings b nearer a codeword the surer that class is, which
is what ranks b when it is itself stored.

A stored model encodes by these constants and this search, so they are part of the stored format.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.common.hash_functions import SphericalKernelHash, fit_spherical_hash
from crossbits.utils.arrays import Matrix
from crossbits.utils.jit import compiled
from crossbits.utils.serialise import storable

MOST_RANKED = 32  # classes; trying one flip compares every two of them
# docs/measurements/tuning.md sets these three beside other values.
_SHARPNESS = 20.0
_REACH = 4.0
_CALIBRATION = 0.3
_LEAST_GAIN = 1e-7
_MOST_SWEEPS = 20
_BLOCK_BITS = 16  # A sweep makes the best flip in each block, which keeps the time linear in the bits.
_CALIBRATED_ON = 500  # items


@storable
@dataclass(frozen=True)
class RankingHash:
    """One view's class scores, and the codewords that they are ranked by. Its values are +1 and -1."""

    scores: SphericalKernelHash  # one column a class
    codewords: Matrix  # (n_classes, n_bits), +-1
    sizes: Matrix  # (n_classes,), training items

    def __call__(self, features: Matrix) -> Matrix:
        return self.signs(self.scores(features))

    def signs(self, scores: Matrix) -> Matrix:
        """Return the codes, (n, n_bits), for class scores, (n, n_classes)."""
        # Least squares estimates a probability, but can fall below 0. This floor keeps the order there.
        chances = np.logaddexp(0, _SHARPNESS * scores) + 1e-12
        chances /= chances.sum(axis=1, keepdims=True)
        sharpened = chances**2 / np.sum(chances**2, axis=1, keepdims=True)
        columns = np.ascontiguousarray(self.codewords.T)
        return _climb(chances, sharpened, columns, self.sizes, _REACH / len(columns), _CALIBRATION)


def fit_ranking_hash(
    features: Matrix,
    members: NDArray[np.bool_],
    targets: Matrix,
    codewords: Matrix,
    landmarks: NDArray[np.intp],
    ridge: float,
    width: float,
) -> RankingHash:
    """Return the hash function whose scores regress `targets`, the labels `members` softened."""
    scores = fit_spherical_hash(features, targets, landmarks, ridge, width)
    # The penalty and the softening shrink the scores towards the classes' shares, so scale them back.
    rows = slice(None, None, -(-len(features) // _CALIBRATED_ON))
    found = replace(scores, bias=np.zeros_like(scores.bias))(features[rows])
    gain = abs(np.sum(found * (members[rows] - scores.bias))) / (np.sum(found**2) or 1)
    scores = replace(scores, weights=gain * scores.weights)
    return RankingHash(scores, codewords, members.sum(axis=0, dtype=np.float64))


@compiled
def expected_precision(agreements: Matrix, chances: Matrix, sizes: Matrix) -> float:
    """Return the expected average precision of a code, given its inner product with each codeword."""
    total = 0.0
    for own in range(len(sizes)):
        ahead = tied = 0.0
        for other in range(len(sizes)):
            ahead += sizes[other] * (agreements[other] > agreements[own])
            tied += sizes[other] * (agreements[other] == agreements[own])
        # The class is spread evenly among the tied items; an integral stands for the sum over their ranks.
        precision = sizes[own] / tied * (1 - ahead / tied * np.log1p(tied / (ahead + 0.5)))
        total += chances[own] * precision
    return total


@compiled
def _log_likelihood(agreements: Matrix, sharpened: Matrix, scale: float) -> float:
    expected = normaliser = 0.0
    for k in range(len(agreements)):
        expected += sharpened[k] * scale * agreements[k]
        normaliser += np.exp(scale * agreements[k])
    return expected - np.log(normaliser)


@compiled
def _climb(
    chances: Matrix, sharpened: Matrix, columns: Matrix, sizes: Matrix, scale: float, calibration: float
) -> Matrix:
    """Return each item's code: from the codewords' weighted vote, first calibrated, and then also ranked."""
    n_bits, n_classes = columns.shape
    codes = np.empty((len(chances), n_bits))
    agreements, flipped = np.empty(n_classes), np.empty(n_classes)
    for item in range(len(chances)):
        code = codes[item]
        agreements[:] = 0
        for bit in range(n_bits):
            code[bit] = 1.0 if np.sum(sharpened[item] * columns[bit]) > _LEAST_GAIN else -1.0
            agreements += code[bit] * columns[bit]
        for ranked in (False, True):
            best = calibration * _log_likelihood(agreements, sharpened[item], scale)
            if ranked:
                best += expected_precision(agreements, chances[item], sizes)
            for _ in range(_MOST_SWEEPS):
                before = best
                for start in range(0, n_bits, _BLOCK_BITS):
                    chosen = -1
                    for bit in range(start, min(start + _BLOCK_BITS, n_bits)):
                        for k in range(n_classes):
                            flipped[k] = agreements[k] - 2 * code[bit] * columns[bit, k]
                        value = calibration * _log_likelihood(flipped, sharpened[item], scale)
                        if ranked:
                            value += expected_precision(flipped, chances[item], sizes)
                        if value > best + _LEAST_GAIN:
                            best, chosen = value, bit
                    if chosen >= 0:
                        code[chosen] = -code[chosen]
                        agreements += 2 * code[chosen] * columns[chosen]
                if best == before:
                    break
    return codes
