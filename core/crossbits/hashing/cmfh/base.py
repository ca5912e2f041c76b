"""What CMFH, UCMFH, SCMFH and KCMFH share: their parameters, training loop and stored hash functions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.base import Hasher, Record
from crossbits.hashing.common.algebra import itq_rotation
from crossbits.hashing.common.blocks import Blocks, open_views
from crossbits.hashing.common.hash_functions import (
    ROW_LENGTH,
    SCALINGS,
    KernelHash,
    LinearHash,
    fit_kernel_hash,
)
from crossbits.hashing.common.pca import JointPCA, fit_pca
from crossbits.utils.arrays import Matrix
from crossbits.utils.reuse import stage
from crossbits.utils.validation import (
    check_choice,
    check_count,
    check_each_view,
    check_real,
    check_view_weights,
)

# Bounds a stored model's size and a query's cost.
_MOST_LANDMARKS = 2_500
AS_PRINTED = {
    "hash_function": "projection",
    "rotate": False,
    "scaling": "none",
    "accelerate": False,
    "max_iter": 50,
}


class _Step(Protocol):
    @property
    def objective(self) -> float: ...


Step = TypeVar("Step", bound=_Step)
Function = TypeVar("Function")


@dataclass(eq=False, repr=False)
class CMFHBase(Hasher):
    """A method that learns one code an item from all its views, and a hash function for each view.

    After `fit`: `codes_`, `objective_`, `n_iter_`, `bases_` (U, (n_bits, n_features) a view), `rotation_`
    and `hash_functions_`. A stored model keeps only what encoding needs.
    """

    unified = True
    _most_bits = 8_192  # every iteration inverts matrices of bits by bits
    hash_function_choices: ClassVar[tuple[str, ...]]
    _row_length: ClassVar[float] = ROW_LENGTH

    n_bits: int = 64
    _: KW_ONLY
    gamma: float = 0.01
    view_weights: Sequence[float] | None = None
    hash_function: str = "ridge"
    ridge: float | Sequence[float] = 1.0
    kernel_width: float = 0.5
    rotate: bool = True
    scaling: str = "auto"
    whiten: float = 0.0
    accelerate: bool = True
    max_iter: int = 200
    tol: float = 1e-4
    random_state: int | None = None

    def _training_views(self, views: Sequence[Any]) -> list[Any]:
        return open_views(views).sources  # left where they are, which may be on disk

    def preprocess(self, features: Any, view: int) -> Matrix:
        """Return one view's features as they were factorised: centred, scaled and whitened."""
        rows = self._checked(features, view)
        if not hasattr(self, "_axes"):
            raise ValueError("A stored model keeps only what encoding needs; fit it again to inspect it.")
        return self._axes[view].preprocess(rows)

    def _check_shared_parameters(self) -> None:
        check_count("max_iter", self.max_iter)
        for name in ("gamma", "whiten", "tol"):
            check_real(name, getattr(self, name))
        check_each_view("ridge", self.ridge, len(self.n_features_))
        check_real("kernel_width", self.kernel_width, positive=True)
        if self.whiten > 1:
            raise ValueError(f"whiten must be from 0 (none) to 1 (full), got {self.whiten!r}.")
        check_choice("hash_function", self.hash_function, self.hash_function_choices)
        for name in ("rotate", "accelerate"):
            check_choice(name, getattr(self, name), (True, False))
        check_choice("scaling", self.scaling, SCALINGS)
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

    def _converge(self, steps: Iterator[Step], record: Record) -> Step:
        """Run the steps until the objective falls by less than `tol` of itself, and return the last."""
        for step in islice(steps, self.max_iter):
            record(step.objective)
            self.n_iter_ = len(self.objective_)
            if self.n_iter_ > 1 and abs(self.objective_[-2] - step.objective) < self.tol * step.objective:
                break
        return step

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

    def _kernel_hashes(
        self, views: list[Matrix], targets: Matrix, rng: np.random.Generator
    ) -> list[KernelHash]:
        return self._fit_kernels(partial(fit_kernel_hash, targets=targets), views, rng)

    def _fit_kernels(
        self, fit_one: Callable[..., Function], views: list[Matrix], rng: np.random.Generator
    ) -> list[Function]:
        """Return a kernel regression for each view, all on the same landmark items."""
        n_items = len(views[0])
        landmarks = np.sort(rng.permutation(n_items)[:_MOST_LANDMARKS])
        fit = partial(fit_one, landmarks=landmarks, width=self.kernel_width)
        return [fit(rows, ridge=ridge) for rows, ridge in zip(views, self._ridges, strict=True)]

    def _guess_unlabelled(
        self, views: list[Matrix], values: Matrix, members: NDArray[np.bool_], rng: np.random.Generator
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
