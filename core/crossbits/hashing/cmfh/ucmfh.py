"""Unsupervised collective matrix factorization hashing (Ding, Guo, Zhou and Gao, Section IV).

Minimises, over a latent matrix V that all views share (Eq. 9),

    sum over views of  alpha (|X - VU|^2 + mu |V - XW|^2 + gamma (|U|^2 + |W|^2 + |V|^2))

reference.py has the algorithm as the paper writes it. This class minimises the same sum in four steps:
one pass puts each view on its principal axes (common/pca.py); gram_updates.py runs the rounds without
touching the items; V is rotated so that its signs lose least (common/algebra.py); and each view gets a hash
function.

>>> model = UCMFH(n_bits=64, random_state=0).fit([images, texts])
>>> model.encode(new_texts, view=1)
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from crossbits.hashing.base import Callback, Views
from crossbits.hashing.cmfh.base import AS_PRINTED, CMFHBase
from crossbits.hashing.cmfh.gram_updates import denominator, random_start
from crossbits.hashing.common.algebra import sample_rows
from crossbits.hashing.common.blocks import open_views
from crossbits.hashing.common.hash_functions import LinearHash
from crossbits.utils.arrays import Matrix, pack_signs


class UCMFH(CMFHBase):
    """Codes from paired views, with no labels. docs/methods.md describes the parameters.

    A view may be an array, a memory map, a sparse matrix, an HDF5 data set, a list of chunks or a Dask
    array; it is read twice, a block at a time. `embeddings_` holds W, (n_features, n_bits) per view, and
    `start_` each view's map into the shared space before the first iteration.
    """

    training_seconds = 0.4
    presets: ClassVar = {"ours": {}, "paper": {**AS_PRINTED, "max_iter": 50}}
    summary = "Factorises both views into one shared code. No labels."
    reads_blocks = True
    hash_function_choices: ClassVar[tuple[str, ...]] = ("projection", "w", "ridge", "kernel")
    _stored = ("hash_functions_", "numerators_", "denominators_", "rotation_")
    _stored_as: ClassVar[dict[str, str]] = {"numerators_": "pulls_", "denominators_": "stiffness_"}

    def latent(self, views: Views) -> Matrix:
        """Return V before its rotation, (n, n_bits); None marks a missing view."""
        return self.project_joint(views) @ self.rotation_.T

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        if self.mu == 0 and self.hash_function == "w":
            raise ValueError("W is zero when mu is 0; raise mu or choose another hash_function than 'w'.")
        blocks = open_views(views)
        pca = self._fit_pca(blocks)
        bases, embeddings = random_start(pca, self.n_bits, rng)
        self.start_ = self._linear_hashes([u + self.mu * w for u, w in zip(bases, embeddings, strict=True)])
        last = self._factorise(pca, (bases, embeddings), callback)

        # The two factors of Eq. 11, kept apart for each view so that any subset of views can be joined.
        numerators = [basis + self.mu * part for basis, part in zip(last.bases, last.embeddings, strict=True)]
        self.numerators_ = self._linear_hashes(numerators)
        self.denominators_ = [denominator(basis, self.mu + self.gamma) for basis in last.bases]

        sample = blocks.take(sample_rows(blocks.n_items, rng))
        every_view = list(range(len(views)))
        latent = _join(self._linear_hashes(last.mixing), sample)
        self._set_rotation(latent, rng)
        joint = self._joint_hashes(every_view)
        self.codes_ = blocks.stack(lambda block: pack_signs(_join(joint, block)))

        if self.hash_function == "projection":  # Eq. 18
            self.hash_functions_ = [self._joint_hashes([view])[0] for view in every_view]
        elif self.hash_function == "w":
            self.hash_functions_ = self._linear_hashes([part @ self.rotation_ for part in last.embeddings])
        elif self.hash_function == "ridge":
            self.hash_functions_ = self._ridge_hashes([part @ self.rotation_ for part in last.correlations])
        else:
            self.hash_functions_ = self._kernel_hashes(sample, latent @ self.rotation_, rng)
        return self

    def _joint_hashes(self, views: list[int]) -> list[LinearHash]:
        """Return each given view's part of the rotated V (Eq. 11, or Eq. 18 for a single view)."""
        shares = self._shares(views)
        total = np.sum([shares[t] * self.denominators_[t] for t in views], axis=0)
        inverse = np.linalg.solve(total, self.rotation_)
        parts = [(self.numerators_[t], shares[t]) for t in views]
        return [LinearHash(part.mean, part.weights @ inverse * share) for part, share in parts]

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        return _join(self._joint_hashes(list(given)), list(given.values()))


@dataclass(eq=False, repr=False, kw_only=True)
class CMFH(UCMFH):
    """Plain collective matrix factorization (Section III): UCMFH with mu = 0, and so without W."""

    summary = "UCMFH without its linear embedding (mu = 0). No labels."
    hash_function_choices = ("projection", "ridge", "kernel")

    mu: float = field(default=0.0, init=False)


def _join(hashes: list[LinearHash], block: list[Matrix]) -> Matrix:
    return np.sum([function(rows) for function, rows in zip(hashes, block, strict=True)], axis=0)
