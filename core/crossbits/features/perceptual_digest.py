"""256 bits by which a picture is recognised after it has been saved again. It cannot be drawn from them."""

import hashlib
from functools import cache

import numpy as np

from crossbits.features.pictures import decode_picture
from crossbits.utils.arrays import Matrix

_SIDE, _FREQUENCIES, _BITS = 32, 16, 256
# `python -m benchmarks.tuning.perceptual_digest` shows what other shares let through.
MOST_DIFFERING = 0.1


def perceptual_digest(thumbnail: bytes) -> str:
    """Return the signs of fixed random projections of a thumbnail's low frequencies, in hexadecimal."""
    small = np.asarray(decode_picture(thumbnail).convert("YCbCr").resize((_SIDE, _SIDE)), np.float64)
    cosines = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5) / _SIDE)
    spectrum = (cosines @ small.transpose(2, 0, 1) @ cosines.T).reshape(3, -1)[:, 1:]  # less the mean colour
    return np.packbits(_projections() @ spectrum.ravel() > 0).tobytes().hex()


def differing_share(one: str, other: str) -> float:
    """Return the share of their bits in which two digests differ."""
    return (int(one, 16) ^ int(other, 16)).bit_count() / _BITS


@cache
def _projections() -> Matrix:
    # Digests are stored, and NumPy does not promise the same random numbers in its next release.
    data = hashlib.shake_128(b"crossbits").digest(_BITS * 3 * (_FREQUENCIES**2 - 1) // 8)
    return 2.0 * np.unpackbits(np.frombuffer(data, np.uint8)).reshape(_BITS, -1) - 1
