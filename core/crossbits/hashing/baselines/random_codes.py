"""Random codes: the floor that every learned method must beat.

>>> RandomCodes(n_bits=16, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

import hashlib
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import BuiltInHasher, Callback, Views
from crossbits.utils.arrays import Matrix


class RandomCodes(BuiltInHasher):
    """A keyed digest of each row: equal rows get equal codes, and any other two are unrelated.

    Random projections would not do, since they keep near rows near and so score above chance.
    """

    title = "Random codes"
    training_seconds = 0.1
    summary = "Learns nothing: the floor that every method must beat."
    search_caveat = "Random codes learn nothing, so these hits are chance, at best re-ranked."
    _paired = False
    _stored = ("key_",)

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        self.key_ = np.random.default_rng(self.random_state).bytes(16).hex()
        return self

    def _project(self, features: Matrix, view: int) -> Matrix:
        return self._project_joint({view: features})

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        # Single precision, so that stored features give the code that the originals did; + 0 makes -0 into 0.
        with np.errstate(over="ignore"):
            rows = (np.hstack(list(given.values()), dtype=np.float32) + 0).astype("<f4")
        salt = f"{self.key_} {list(given)}".encode()
        digests = b"".join(hashlib.shake_128(salt + row.tobytes()).digest(2 * self.n_bits) for row in rows)
        return (np.frombuffer(digests, dtype="<i2").reshape(len(rows), self.n_bits) + 0.5) / 2**15
