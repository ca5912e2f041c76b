"""What CMFH, UCMFH, SCMFH and KCMFH share: their parameters, training loop and stored hash functions."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.base import BuiltInHasher, Callback, Count, Flag, NonNegative, Positive, Views
from crossbits.hashing.cmfh.gram_updates import Factors, Updates
from crossbits.hashing.common.algebra import itq_rotation
from crossbits.hashing.common.blocks import Blocks, open_views
from crossbits.hashing.common.hash_functions import KernelHash, LinearHash, fit_kernel_hash
from crossbits.hashing.common.pca import ROW_LENGTH, SCALINGS, JointPCA, fit_pca
from crossbits.utils.arrays import Matrix
from crossbits.utils.reuse import stage
from crossbits.utils.validation import check_choice, check_each_view, check_view_weights

_MOST_LANDMARKS = 2_500  # bounds a stored model's size and a query's cost
AS_PRINTED = {"hash_function": "projection", "rotate": False, "scaling": "none", "accelerate": False}


@dataclass(eq=False, repr=False)
class CMFHBase(BuiltInHasher):
    """A method that learns one code per item from all its views, and a hash function for each view.

    After `fit`: `codes_`, `objective_`, `n_iter_`, `bases_` (U, (n_bits, n_features) per view), `rotation_`
    and `hash_functions_`. A stored model keeps only what encoding needs.
    """

    unified = True
    _most_bits = 8_192  # every iteration inverts matrices of bits by bits
    hash_function_choices: ClassVar[tuple[str, ...]]
    _row_length: ClassVar[float] = ROW_LENGTH

    n_bits: int = 64
    _: KW_ONLY
    mu: NonNegative = 100.0
    gamma: NonNegative = 0.01
    view_weights: Sequence[float] | None = None
    hash_function: str = "ridge"
    ridge: float | Sequence[float] = 1.0
    kernel_width: Positive = 0.5
    rotate: Flag = True
    scaling: str = "auto"
    whiten: NonNegative = 0.0
    accelerate: Flag = True
    max_iter: Count = 200
    tol: NonNegative = 1e-4

    def preprocess(self, features: Any, view: int) -> Matrix:
        """Return one view's features as they were factorised: centred, scaled and whitened."""
        rows = self._checked_features(features, view)
        if not hasattr(self, "_axes"):
            raise ValueError("A stored model keeps only what encoding needs; fit it again to inspect it.")
        return self._axes[view].preprocess(rows)

    def _checked_views(self, views: Views) -> list[Any]:
        return open_views(views).sources  # left where they are, which may be on disk

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.whiten > 1:
            raise ValueError(f"whiten must be from 0 (none) to 1 (full), got {self.whiten!r}.")
        check_choice("hash_function", self.hash_function, self.hash_function_choices)
        check_choice("scaling", self.scaling, SCALINGS)
        check_each_view("ridge", self.ridge, len(self.n_features_))
        check_view_weights(self.view_weights, len(self.n_features_))

    @property
    def _alphas(self) -> Matrix:
        return check_view_weights(self.view_weights, len(self.n_features_))

    @property
    def _ridges(self) -> list[float]:
        return check_each_view("ridge", self.ridge, len(self.n_features_))

    def _fit_pca(self, blocks: Blocks) -> JointPCA:
        settings = self.scaling, self.whiten, self._row_length
        pca = stage("principal axes", settings, partial(fit_pca, blocks, *settings))
        self._axes = pca.axes
        return pca

    def _factorise(self, pca: JointPCA, start: tuple[Any, Any], callback: Callback | None) -> Factors:
        """Run UCMFH's Algorithm 1 from each view's first U' and W, and set `bases_` and `embeddings_`."""
        for state in Updates(pca, self._alphas, self.mu, self.gamma).iterate(*start, self.accelerate):
            if self._end_round(state.objective, callback):
                break
        self.bases_ = [basis.T for basis in self._in_columns(state.bases)]
        self.embeddings_ = self._in_columns(state.embeddings)
        return state

    def _end_round(self, objective: float, callback: Callback | None) -> bool:
        """Report a round's objective, and return whether `tol` or `max_iter` stops the training."""
        fall = abs(self.objective_[-1] - objective) if self.objective_ else np.inf
        self._report_step(objective, callback)
        self.n_iter_ = len(self.objective_)
        return fall < self.tol * objective or self.n_iter_ == self.max_iter

    def _in_columns(self, factors: list[Matrix]) -> list[Matrix]:
        """Return factors of the coordinates, (rank, n_bits), as factors of the preprocessed features."""
        return [axes.directions @ factor for axes, factor in zip(self._axes, factors, strict=True)]

    def _set_rotation(self, latent: Matrix, rng: np.random.Generator) -> None:
        self.rotation_ = itq_rotation(latent, self.n_bits, rng) if self.rotate else np.eye(self.n_bits)

    def _linear_hashes(self, weights: list[Matrix]) -> list[LinearHash]:
        """Return hash functions on the features, given their weights on the coordinates."""
        pairs = zip(self._axes, weights, strict=True)
        return [LinearHash(axes.mean, axes.on_features(part)) for axes, part in pairs]

    def _ridge_hashes(self, correlations: list[Matrix]) -> list[LinearHash]:
        """Return each view's ridge regression to the targets T, given Z'T."""
        views = zip(self._axes, correlations, self._ridges, strict=True)
        return self._linear_hashes([axes.regress(part, ridge) for axes, part, ridge in views])

    def _kernel_hashes(self, views: Views, targets: Matrix, rng: np.random.Generator) -> list[KernelHash]:
        """Return each view's kernel regression to the targets, all on the same landmark items."""
        landmarks = choose_landmarks(len(targets), rng)
        pairs = zip(views, self._ridges, strict=True)
        return [fit_kernel_hash(rows, targets, landmarks, ridge, self.kernel_width) for rows, ridge in pairs]

    def _guess_unlabelled(
        self, views: Views, values: Matrix, members: NDArray[np.bool_], rng: np.random.Generator
    ) -> Matrix:
        """Return `values` with the unlabelled items' rows predicted from the labelled items'."""
        labelled = members.any(axis=1)
        if labelled.all():
            return values
        functions = self._kernel_hashes([rows[labelled] for rows in views], values[labelled], rng)
        guesses = [function(rows[~labelled]) for function, rows in zip(functions, views, strict=True)]
        filled = values.copy()
        filled[~labelled] = np.average(guesses, axis=0, weights=self._alphas)
        return filled

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        shares = self._shares(list(given))
        return np.sum([shares[view] * self._project(rows, view) for view, rows in given.items()], axis=0)

    def _shares(self, views: list[int]) -> dict[int, float]:
        """Return the given views' weights, summing to 1, and equal where all of them are 0."""
        weights = self._alphas[views] if self._alphas[views].any() else np.ones(len(views))
        return dict(zip(views, weights / weights.sum(), strict=True))


def choose_landmarks(n_items: int, rng: np.random.Generator) -> NDArray[np.intp]:
    return np.sort(rng.permutation(n_items)[:_MOST_LANDMARKS])
