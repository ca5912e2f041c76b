"""A hit as one int64, distance above id, so that sorting keys ranks hits and breaks ties by id."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

ID_BITS = 40

Keys: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_] | None
"""Which codes are searched; None is all."""
Neighbours: TypeAlias = tuple[NDArray[np.int32], NDArray[np.int64]]
"""(distances, ids)."""


def join_keys(distances: NDArray[np.int32], ids: NDArray[np.int64]) -> Keys:
    return distances.astype(np.int64) << ID_BITS | ids


def split_keys(keys: Keys) -> Neighbours:
    return (keys >> ID_BITS).astype(np.int32), keys & (1 << ID_BITS) - 1
