"""PLMH's Algorithm 1: the best single bit under the constraint F = ZZ' + ridge I.

A column of Z is an item's lifted vector, gamma(x) (x) [x, 1], less the mean of them all. Every solution of
Eq. 8 is w = F^-1 Z g for some g with one value per item, and its projections are Z'w = H g, where
H = Z' F^-1 Z is the smoother of ridge regression. The solver needs only products with H.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike

from crossbits.hashing.common.blocks import row_blocks
from crossbits.hashing.plmh.reference import INTERCEPT
from crossbits.utils.arrays import Matrix

# Up to this many items H is exact. Beyond it, w is confined to the span of some items' lifted vectors.
MOST_EXACT = 2_500
_LANDMARKS = 1_000
_INDEPENDENT = 1e-4  # the least share of a search direction that the others must leave unexplained
Operator = Callable[[Matrix], Matrix]


class ExactSmoother:
    """H = K (K + ridge I)^-1 as an n-by-n matrix, K being the centred Gram matrix of the lifted vectors."""

    def __init__(self, points: Matrix, weights: Matrix, ridge: float, dtype: DTypeLike) -> None:
        self.points, self.weights = points, weights
        lifted = points.astype(dtype), weights.astype(dtype)
        kernel = _lifted_gram(*lifted, *lifted)
        means = kernel.mean(axis=0)
        kernel -= means
        kernel -= (means - means.mean())[:, None]
        diagonal = np.diag_indices_from(kernel)
        kernel[diagonal] += ridge
        # Only the lower triangle is filled and read from here on.
        self._factor, _ = scipy.linalg.cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
        smoother, _ = scipy.linalg.get_lapack_funcs("potri", (kernel,))(self._factor, lower=True)
        smoother *= -ridge
        smoother[diagonal] += 1
        self._smoother = np.asfortranarray(smoother, dtype=dtype)
        self._product = scipy.linalg.get_blas_funcs("symv", (self._smoother,))

    def __call__(self, targets: Matrix) -> Matrix:
        """Return H g."""
        return self._product(1.0, self._smoother, targets, lower=True)

    def anchor_maps(self, targets: Matrix) -> tuple[Matrix, Matrix]:
        """Return the slopes and intercepts of w = F^-1 Z g for each column g of `targets`."""
        centred = targets - targets.mean(axis=0)
        shares = scipy.linalg.cho_solve((self._factor, True), centred, check_finite=False)
        return _anchor_maps(self, self.points, self.weights, shares)


class LandmarkSmoother:
    """H = QQ', with Q (n, n_landmarks): every item counts, but w combines the landmarks' lifted vectors."""

    def __init__(
        self, points: Matrix, weights: Matrix, ridge: float, dtype: DTypeLike, rng: np.random.Generator
    ) -> None:
        self.points, self.weights = points, weights
        rows = rng.permutation(len(points))[:_LANDMARKS]
        self._landmarks = points[rows], weights[rows]
        eigenvalues, axes = scipy.linalg.eigh(_lifted_gram(*self._landmarks, *self._landmarks), driver="evd")
        kept = eigenvalues > 1e-8 * eigenvalues[-1]
        orthonormal = axes[:, kept] / np.sqrt(eigenvalues[kept])
        lifted = np.empty((len(points), kept.sum()))
        for chunk in row_blocks(len(points)):
            lifted[chunk] = _lifted_gram(points[chunk], weights[chunk], *self._landmarks) @ orthonormal
        lifted -= lifted.mean(axis=0)
        factor = scipy.linalg.cholesky(lifted.T @ lifted + ridge * np.eye(kept.sum()), lower=True)
        whitened = scipy.linalg.solve_triangular(factor, lifted.T, lower=True, overwrite_b=True)
        self._basis = whitened.T.astype(dtype)
        self._to_landmarks = scipy.linalg.solve_triangular(factor, orthonormal.T, lower=True).T

    def __call__(self, targets: Matrix) -> Matrix:
        """Return H g."""
        return self._basis @ (targets.astype(self._basis.dtype) @ self._basis)

    def anchor_maps(self, targets: Matrix) -> tuple[Matrix, Matrix]:
        """Return the slopes and intercepts of w = F^-1 Z g for each column g of `targets`."""
        return _anchor_maps(self, *self._landmarks, self._to_landmarks @ (self._basis.T @ targets))


Smoother = ExactSmoother | LandmarkSmoother


class DeflatedSmoother:
    """H after a penalty on each earlier bit has been added to F: this project's reading of Step 3.4."""

    def __init__(self, smoother: Smoother, n_bits: int) -> None:
        self.smoother = smoother
        # H = H0 - removed' removed, and each row of `removed` is H0 times that row of `sources`.
        self._removed = np.empty((n_bits, len(smoother.points)))
        self._sources = np.empty_like(self._removed)
        self._count = 0

    def __call__(self, targets: Matrix) -> Matrix:
        """Return H g."""
        removed = self._removed[: self._count]
        return self.smoother(targets) - (removed @ targets) @ removed

    def undeflated(self, targets: Matrix) -> Matrix:
        """Return the g0 for which H0 g0 = H g."""
        return targets - (self._removed[: self._count] @ targets) @ self._sources[: self._count]

    def penalise(self, projection: Matrix, eta: float) -> None:
        """Add eta (Zu)(Zu)' / (u' H0 u) to F, by Sherman and Morrison's formula."""
        smoothed, removed = self.smoother(projection), self._removed[: self._count]
        strength = projection @ smoothed
        if eta > 0 and strength > 0:
            smoothed = smoothed - (removed @ projection) @ removed
            norm = np.sqrt(strength / eta + max(float(projection @ smoothed), 0.0))
            self._sources[self._count] = self.undeflated(projection) / norm
            self._removed[self._count] = smoothed / norm
            self._count += 1


def make_smoother(
    points: Matrix, weights: Matrix, ridge: float, tol: float, rng: np.random.Generator
) -> Smoother:
    """Return one view's H, in single precision where the ridge and the tolerance hide the rounding."""
    dtype = np.float32 if tol >= 0.01 and 0.05 <= ridge <= 100 else np.float64
    square_lengths = (np.einsum("ij,ij->i", points, points) + INTERCEPT) * np.sum(weights**2, axis=1)
    ridge *= float(square_lengths.mean())  # of the lifted vectors
    if len(points) <= MOST_EXACT:
        return ExactSmoother(points, weights, ridge, dtype)
    return LandmarkSmoother(points, weights, ridge, dtype, rng)


def _lifted_gram(points: Matrix, weights: Matrix, others: Matrix, other_weights: Matrix) -> Matrix:
    gram = points @ others.T
    gram += INTERCEPT
    gram *= weights @ other_weights.T
    return gram


def _anchor_maps(
    smoother: Smoother, points: Matrix, weights: Matrix, shares: Matrix
) -> tuple[Matrix, Matrix]:
    """Return the maps that combine these items' lifted vectors, centred on the smoother's training items."""
    slopes = np.empty((weights.shape[1], points.shape[1], shares.shape[1]))
    for anchor, column in enumerate(weights.T):
        near = np.flatnonzero(column)
        slopes[anchor] = points[near].T @ (column[near, None] * shares[near])
    intercepts = INTERCEPT * weights.T @ shares
    mean = np.tensordot(smoother.weights.T @ smoother.points, slopes, axes=2) / len(smoother.points)
    mean += smoother.weights.mean(axis=0) @ intercepts
    return slopes.astype(np.float32), (intercepts - mean).astype(np.float32)


def best_bit(
    similarity: Operator, smoother: Operator, start: Matrix, tol: float, max_iter: int
) -> tuple[float, Matrix, Matrix]:
    """Maximise rho = w'Ew / w'Fw over w = F^-1 Z g, and return rho, g and the projections u = Z'w = H g.

    In these terms w'Ew = u'Su and w'Fw = g'u, and Step 2.2's residual, preconditioned by F^-1, is Su - rho g.
    It stops when the residual's length, in F's inner product, falls below `tol` times rho.
    """
    # For the current point, the residual and the last step: g, u and Su.
    basis = np.zeros((3, 3, len(start)))
    current, residual, step = basis

    def fill(direction: Matrix, targets: Matrix) -> float:
        direction[0], direction[1] = targets, smoother(targets)
        return float(direction[0] @ direction[1])

    square = fill(current, start)
    if square <= 0:
        return 0.0, step[0], step[1]
    current[2] = similarity(current[1])
    current /= np.sqrt(square)
    rho = float(current[1] @ current[2])
    for iteration in range(max_iter):
        if fill(residual, current[2] - rho * current[0]) <= (tol * max(rho, 0)) ** 2:
            break
        residual[2] = similarity(residual[1])
        best = _rayleigh_ritz(basis[: 3 if iteration else 2])
        if best is None:
            break
        rho, mix = best
        step[:] = (mix[1:] @ basis[1 : len(mix)].reshape(len(mix) - 1, -1)).reshape(3, -1)
        current *= mix[0]
        current += step
    return rho, current[0], current[1]


def _rayleigh_ritz(basis: Matrix) -> tuple[float, Matrix] | None:
    """Return the largest rho in the span of a few directions, and the mix that attains it (Step 2.3)."""
    targets, projections, products = basis.transpose(1, 0, 2)
    gram = targets @ projections.T
    factor = np.array(gram, order="F")  # overwritten with its Cholesky factor
    # LAPACK directly: for a 3-by-3 problem, scipy.linalg.eigh's checks take longer than the solution.
    values, vectors, failed = scipy.linalg.lapack.dsygv(projections @ products.T, factor, overwrite_b=True)
    if not failed and (factor.diagonal() ** 2 > _INDEPENDENT * gram.diagonal()).all():
        return float(values[-1]), vectors[:, -1]
    # In a space of one or two dimensions, or at the limit of precision, the last direction adds nothing.
    return _rayleigh_ritz(basis[:-1]) if len(basis) > 2 else None
