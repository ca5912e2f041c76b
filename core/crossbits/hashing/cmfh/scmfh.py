"""Supervised collective matrix factorization hashing (Ding, Guo, Zhou and Gao, Section V).

Minimises, over a latent matrix V that all views share and one linear SVM (w, b) a class (Eq. 24),

    sum over views of  alpha (|X - VU|^2 + gamma (|U|^2 + |V|^2))
    + mu * sum over classes of  (hinge loss of Vw' + b  +  C |w|^2)

`_iterate` is reference.py's loop, on each view's principal axes. svm.py resumes the classifiers from the last
round, and row_qp.py solves all rows together. By default V starts from the labels, and is rescaled between
rounds as in gram_updates.py. Last it is centred and rotated, and each view's hash function regressed on it.

>>> model = SCMFH(n_bits=64, random_state=0).fit([images, texts], labels)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.base import Record
from crossbits.hashing.cmfh.base import AS_PRINTED, CMFHBase
from crossbits.hashing.cmfh.gram_updates import balancing, denominator, factorisation_loss, update_bases
from crossbits.hashing.cmfh.scmfh_solvers import SOLVERS, Classifiers, solve_rows
from crossbits.hashing.common.blocks import open_views
from crossbits.hashing.common.labels import training_labels
from crossbits.utils.arrays import Matrix, pack_signs
from crossbits.utils.validation import check_choice, check_real

# A long start lets the first classifiers reach their margin with small weights.
_START_LENGTH = 4.0


@dataclass(frozen=True)
class _State:
    latent: Matrix
    unsupervised: Matrix  # V as the features alone would have it
    bases: list[Matrix]
    classifiers: Classifiers
    objective: float


@dataclass(eq=False, repr=False, kw_only=True)
class SCMFH(CMFHBase):
    """Codes from paired views and their labels. docs/methods.md describes the parameters.

    After `fit`, `latent_` is V before its rotation, `svm_weights_` is (n_classes, n_bits) and `svm_bias_`
    is (n_classes,), classes in sorted order. An unlabelled item has no hinge loss; its code is moved as
    the labels moved the items like it.
    """

    training_seconds = 4.0
    presets: ClassVar = {"ours": {}, "paper": {**AS_PRINTED, "init": "random", "gamma": 0.01, "max_iter": 20}}
    summary = "The same factorisation, with a margin between classes. Needs labels."
    needs_labels = True
    hash_function_choices = ("projection", "ridge", "kernel")
    # With shorter rows the hinge loss outweighs the features, and a class collapses onto one code.
    _row_length = 1.0

    gamma: float = 0.1  # at the paper's 0.01, the optimum V crowds into fewer directions and retrieves worse
    mu: float = 1.0
    C: float = 1.0
    hash_function: str = "kernel"
    init: str = "labels"
    solver: str = "batched"

    def _fit(self, views: list[Any], labels: Any, rng: np.random.Generator, record: Record) -> None:
        self._check_shared_parameters()
        check_real("mu", self.mu)
        check_real("C", self.C, positive=True)
        check_choice("init", self.init, ("labels", "random"))
        check_choice("solver", self.solver, SOLVERS)
        blocks = open_views(views)
        members = training_labels(labels, blocks.n_items)
        n_classes = members.shape[1]
        sizes = f"{n_classes:,} labels and {self.n_bits:,} bits"
        self._check_memory(blocks.n_items, 5 * (n_classes + self.n_bits), sizes, "use fewer of either")
        views = blocks.whole()
        self._fit_pca(blocks)
        coordinates = [axes.coordinates(rows) for axes, rows in zip(self._axes, views, strict=True)]
        last = self._converge(self._iterate(coordinates, members, rng), record)
        self.bases_ = [basis.T for basis in self._in_columns(last.bases)]
        self.latent_ = last.latent
        self.svm_weights_, self.svm_bias_ = last.classifiers.weights, last.classifiers.bias

        latent = last.unsupervised + self._guess_unlabelled(
            views, last.latent - last.unsupervised, members, rng
        )
        # The hinge loss can move V off centre, which no hash function of centred features could follow.
        centred = latent - latent.mean(axis=0)
        self._set_rotation(centred, rng)
        targets = centred @ self.rotation_
        self.codes_ = pack_signs(targets)
        if self.hash_function == "projection":  # Eq. 33
            weights = [
                basis @ np.linalg.solve(denominator(basis, self.gamma), self.rotation_)
                for basis in last.bases
            ]
            self.hash_functions_ = self._linear_hashes(weights)
        elif self.hash_function == "ridge":
            self.hash_functions_ = self._ridge_hashes([rows.T @ targets for rows in coordinates])
        else:
            self.hash_functions_ = self._kernel_hashes(views, targets, rng)

    def _start(self, members: NDArray[np.bool_], rng: np.random.Generator) -> Matrix:
        """Return a random V; with init="labels" the items of a class share a random part of it."""
        latent = rng.standard_normal((len(members), self.n_bits))
        if self.init == "labels":
            centres = rng.standard_normal((members.shape[1], self.n_bits))
            latent = _START_LENGTH * (latent + (members - members.mean(axis=0)) @ centres)
        return latent / np.sqrt(self.n_bits)

    def _iterate(
        self, coordinates: list[Matrix], members: NDArray[np.bool_], rng: np.random.Generator
    ) -> Iterator[_State]:
        """Yield the state after each round of Algorithm 2."""
        alphas, views = self._alphas, range(len(coordinates))
        labelled = members.any(axis=1)
        signs = np.where(members[labelled], 1.0, -1.0)
        classifiers = Classifiers(signs, self.n_bits, self.C)
        multipliers = None
        latent = self._start(members, rng)
        correlations: list[Matrix] = [rows.T @ latent for rows in coordinates]
        while True:
            classifiers.refit(latent[labelled], rng)
            bases = update_bases(latent.T @ latent, correlations, self.gamma)
            inverse = np.linalg.inv(sum(alphas[t] * denominator(bases[t], self.gamma) for t in views))
            unsupervised = sum(alphas[t] * (coordinates[t] @ bases[t]) for t in views) @ inverse
            latent = unsupervised.copy()
            latent[labelled], multipliers = solve_rows(
                latent[labelled],
                inverse,
                signs,
                classifiers.weights,
                classifiers.bias,
                self.mu,
                self.solver,
                multipliers,
            )
            correlations = [rows.T @ latent for rows in coordinates]
            latent_gram = latent.T @ latent
            losses = [
                factorisation_loss(self._axes[t], bases[t], correlations[t], latent_gram, self.gamma)
                for t in views
            ]
            objective = alphas @ losses + self.mu * classifiers.losses(latent[labelled]).sum()
            yield _State(latent, unsupervised, bases, classifiers, float(objective))
            if self.accelerate:  # V becomes VT, which T^-1 undoes in U and the classifiers
                shrinking = self.gamma * np.sum([alphas[t] * (bases[t].T @ bases[t]) for t in views], axis=0)
                shrinking += self.mu * self.C * classifiers.weights.T @ classifiers.weights
                scale = balancing(self.gamma * alphas.sum() * latent_gram, shrinking)
                latent, correlations = latent @ scale, [part @ scale for part in correlations]
                classifiers.weights[:] = np.linalg.solve(scale, classifiers.weights.T).T
