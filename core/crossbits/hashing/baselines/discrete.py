"""What SCRATCH, BATCH and DLFH share: each training item keeps the code learned from its own labels."""

from abc import abstractmethod
from typing import Any

import numpy as np

from crossbits.hashing.base import Hasher, Record
from crossbits.hashing.common.labels import training_labels
from crossbits.utils.arrays import Matrix, pack_signs
from crossbits.utils.validation import check_count


class DiscreteHasher(Hasher):
    """A supervised method that optimises the codes as +-1 values, for any number of views.

    Unlabelled items are not trained on. Their rows of `codes_` are their joint codes, as a new item's is.
    """

    needs_labels = True
    unified = True
    _most_bits = 8_192  # every iteration works on matrices of bits by bits

    max_iter: int

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        check_count("max_iter", self.max_iter)
        members = training_labels(labels, len(views[0]))
        labelled = members.any(axis=1)
        self._check_memory(len(members), 5 * self.n_bits, f"{self.n_bits:,} bits", "use fewer bits")
        codes = np.empty((len(members), self.n_bits))
        codes[labelled] = self._learn(
            [rows[labelled] for rows in views],
            members[labelled].astype(np.float64),
            rng,
            record,
        )
        codes[~labelled] = self.project_joint([rows[~labelled] for rows in views])
        self.codes_ = pack_signs(codes)

    @abstractmethod
    def _learn(self, views: list[Matrix], labels: Matrix, rng: np.random.Generator, record: Record) -> Matrix:
        """Set `hash_functions_` and return the +-1 codes, given the 0/1 label matrix."""
