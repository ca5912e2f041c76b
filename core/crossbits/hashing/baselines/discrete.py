"""What SCRATCH, BATCH and DLFH share: each training item keeps the code learned from its own labels."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import Callback, Hasher
from crossbits.hashing.common.labels import training_labels
from crossbits.utils.arrays import Matrix, pack_signs
from crossbits.utils.validation import check_count, check_seed, check_views


class DiscreteHasher(Hasher):
    """A supervised method that optimises the codes as +-1 values, for any number of views.

    Unlabelled items are not trained on. Their rows of `codes_` are their joint codes, as a new item's is.
    """

    needs_labels = True
    unified = True
    _most_bits = 8_192  # every iteration works on matrices of bits by bits

    max_iter: int
    random_state: int | None

    def fit(self, views: Sequence[Any], labels: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn from one (n, n_features) matrix a view, and one label, or several, an item."""
        check_count("max_iter", self.max_iter)
        check_seed(self.random_state)
        matrices = check_views(views)
        members = training_labels(labels, len(matrices[0]))
        labelled = members.any(axis=1)
        self._check_memory(len(members), 5 * self.n_bits, f"{self.n_bits:,} bits", "use fewer bits")
        self.n_features_ = [rows.shape[1] for rows in matrices]
        self.objective_ = []
        codes = np.empty((len(members), self.n_bits))
        codes[labelled] = self._learn(
            [rows[labelled] for rows in matrices],
            members[labelled].astype(np.float64),
            np.random.default_rng(self.random_state),
            callback,
        )
        codes[~labelled] = self.project_joint([rows[~labelled] for rows in matrices])
        self.codes_ = pack_signs(codes)
        return self

    @abstractmethod
    def _learn(
        self, views: list[Matrix], labels: Matrix, rng: np.random.Generator, callback: Callback | None
    ) -> Matrix:
        """Set `hash_functions_` and return the +-1 codes, given the 0/1 label matrix."""

    def _record(self, objective: float, callback: Callback | None) -> None:
        self.objective_.append(objective)
        if callback:
            callback(len(self.objective_), self.max_iter, objective)
