"""Supervised collective matrix factorization hashing (Ding, Guo, Zhou and Gao, Section V).

Minimises, over a latent matrix V that all views share and one linear SVM (w, b) a class (Eq. 24),

    sum over views of  alpha (|X - VU|^2 + gamma (|U|^2 + |V|^2))
    + mu * sum over classes of  (hinge loss of Vw' + b  +  C |w|^2)

`_train` is reference.py's loop, on each view's principal axes, with the faster solvers of scmfh_solvers.py.
By default V starts from the labels, and is rescaled between rounds as in gram_updates.py. Last it is centred
and rotated, and each view's hash function is a regression onto it.

>>> model = SCMFH(n_bits=64, random_state=0).fit([images, texts], labels)
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.base import Callback, NonNegative, Positive, Views
from crossbits.hashing.cmfh.base import AS_PRINTED, CMFHBase
from crossbits.hashing.cmfh.gram_updates import balancing, denominator, factorisation_loss, update_bases
from crossbits.hashing.cmfh.scmfh_solvers import SOLVERS, Classifiers, solve_rows
from crossbits.hashing.common.blocks import open_views
from crossbits.hashing.common.labels import training_labels
from crossbits.utils.arrays import Matrix, pack_signs
from crossbits.utils.validation import check_choice

# A long start lets the first classifiers reach their margin with small weights.
_START_LENGTH = 4.0


@dataclass(eq=False, repr=False, kw_only=True)
class SCMFH(CMFHBase):
    """Codes from paired views and their labels. docs/methods.md describes the parameters.

    After `fit`, `latent_` is V before its rotation, `svm_weights_` is (n_classes, n_bits) and `svm_bias_`
    is (n_classes,), classes in sorted order. An unlabelled item has no hinge loss; its code is moved as
    the labels moved the items like it.
    """

    training_seconds = 4.0
    presets: ClassVar = {"ours": {}, "paper": {**AS_PRINTED, "max_iter": 20, "init": "random", "gamma": 0.01}}
    summary = "The same factorisation, with a margin between classes. Needs labels."
    needs_labels = True
    hash_function_choices = ("projection", "ridge", "kernel")
    # With shorter rows the hinge loss outweighs the features, and a class collapses onto one code.
    _row_length = 1.0

    gamma: NonNegative = 0.3  # at the paper's 0.01, V crowds into fewer directions and retrieves worse
    mu: NonNegative = 1.0
    C: Positive = 1.0
    hash_function: str = "kernel"
    tol: NonNegative = 3e-5  # the objective crosses plateaus, on which UCMFH's 1e-4 would stop
    init: str = "labels"
    solver: str = "batched"

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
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
        bases, unsupervised = self._train(coordinates, members, rng, callback)
        self.bases_ = [basis.T for basis in self._in_columns(bases)]

        latent = unsupervised + self._guess_unlabelled(views, self.latent_ - unsupervised, members, rng)
        # The hinge loss can move V off centre, which no hash function of centred features could follow.
        centred = latent - latent.mean(axis=0)
        self._set_rotation(centred, rng)
        targets = centred @ self.rotation_
        self.codes_ = pack_signs(targets)
        if self.hash_function == "projection":  # Eq. 33
            weights = [u @ np.linalg.solve(denominator(u, self.gamma), self.rotation_) for u in bases]
            self.hash_functions_ = self._linear_hashes(weights)
        elif self.hash_function == "ridge":
            self.hash_functions_ = self._ridge_hashes([rows.T @ targets for rows in coordinates])
        else:
            self.hash_functions_ = self._kernel_hashes(views, targets, rng)
        return self

    def _start(self, members: NDArray[np.bool_], rng: np.random.Generator) -> Matrix:
        """Return a random V; with init="labels" the items of a class share a random part of it."""
        latent = rng.standard_normal((len(members), self.n_bits))
        if self.init == "labels":
            centres = rng.standard_normal((members.shape[1], self.n_bits))
            latent = _START_LENGTH * (latent + (members - members.mean(axis=0)) @ centres)
        return latent / np.sqrt(self.n_bits)

    def _train(
        self, coordinates: Views, members: NDArray[Any], rng: np.random.Generator, callback: Callback | None
    ) -> tuple[list[Matrix], Matrix]:
        """Run Algorithm 2, and set V and the classifiers. Return each U', and the V of the features alone."""
        alphas, views = self._alphas, range(len(coordinates))
        labelled = members.any(axis=1)
        svms = Classifiers(np.where(members[labelled], 1.0, -1.0), self.n_bits, self.C)
        duals = None
        latent = self._start(members, rng)
        correlations: list[Matrix] = [rows.T @ latent for rows in coordinates]
        while True:
            svms.refit(latent[labelled], rng)
            bases = update_bases(latent.T @ latent, correlations, self.gamma)
            inverse = np.linalg.inv(sum(alphas[t] * denominator(bases[t], self.gamma) for t in views))
            unsupervised = sum(alphas[t] * (coordinates[t] @ bases[t]) for t in views) @ inverse
            latent = unsupervised.copy()
            latent[labelled], duals = solve_rows(latent[labelled], inverse, svms, self.mu, self.solver, duals)
            correlations = [rows.T @ latent for rows in coordinates]
            latent_gram = latent.T @ latent
            parts = zip(self._axes, bases, correlations, strict=True)
            losses = [factorisation_loss(*part, latent_gram, self.gamma) for part in parts]
            objective = alphas @ losses + self.mu * svms.losses(latent[labelled]).sum()
            if self._end_round(objective, callback):
                self.latent_ = latent
                self.svm_weights_, self.svm_bias_ = svms.weights, svms.bias
                return bases, unsupervised
            if self.accelerate:  # V becomes VT, which T^-1 undoes in U and the classifiers
                shrinking = self.gamma * np.sum([alphas[t] * (bases[t].T @ bases[t]) for t in views], axis=0)
                shrinking += self.mu * self.C * svms.weights.T @ svms.weights
                scale = balancing(self.gamma * alphas.sum() * latent_gram, shrinking)
                latent, correlations = latent @ scale, [part @ scale for part in correlations]
                svms.weights[:] = np.linalg.solve(scale, svms.weights.T).T
