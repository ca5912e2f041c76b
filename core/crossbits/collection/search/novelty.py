"""Tell a picture that is unlike all of a collection's, such as a photo among emoji."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossbits.collection.model.items import Corpus
from crossbits.utils.arrays import Matrix, unit_rows

# `python -m benchmarks.search.novelty` chose this on validation pictures.
OWN_SHARE_BELOW = 0.05
_MOST_COMPARED = 2_000


@dataclass(frozen=True, eq=False)
class Likeness:
    """Some of a collection's pictures, and each one's cosine with the most alike of the others."""

    pictures: Matrix
    best_cosines: Matrix

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        """Compare a collection's pictures, or a part that is spread evenly."""
        count = corpus.n_pictures
        rows = np.arange(0, count, -(-count // _MOST_COMPARED) or 1)
        pictures = unit_rows(corpus.picture_features[rows].astype(np.float32))
        cosines = pictures @ pictures.T
        np.fill_diagonal(cosines, -1)
        return cls(pictures, cosines.max(axis=1, initial=-1))

    def is_unlike(self, features: Matrix, found: Matrix, share: float = OWN_SHARE_BELOW) -> bool:
        """Return whether a picture's best cosine is below that of nearly all the collection's own.

        `found` holds its hits' pictures, since a large collection's best match may not be among `pictures`.
        """
        if not len(self.pictures):
            return False
        best = np.max(np.vstack([self.pictures, unit_rows(found)]) @ unit_rows(features))
        return bool(best < np.quantile(self.best_cosines, share))
