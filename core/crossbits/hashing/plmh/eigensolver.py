"""PLMH's Algorithm 1: the best single bit, by the locally optimal conjugate gradient method."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from crossbits.utils.arrays import Matrix

Operator = Callable[[Matrix], Matrix]

_INDEPENDENT = 1e-4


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
        found = _rayleigh_ritz(basis[: 3 if iteration else 2])
        if found is None:
            break
        rho, mix = found
        step[:] = (mix[1:] @ basis[1 : len(mix)].reshape(len(mix) - 1, -1)).reshape(3, -1)
        current *= mix[0]
        current += step
    return rho, current[0], current[1]


def _rayleigh_ritz(basis: Matrix) -> tuple[float, Matrix] | None:
    """Return the largest rho in the span of a few directions, and the mix that attains it (Step 2.3)."""
    targets, projections, products = basis.transpose(1, 0, 2)
    gram = targets @ projections.T
    values, vectors, factor, failed = _generalised_eigh(projections @ products.T, gram)
    if not failed and (factor.diagonal() ** 2 > _INDEPENDENT * gram.diagonal()).all():
        return float(values[-1]), vectors[:, -1]
    # In a space of one or two dimensions, or at the limit of precision, the last direction adds nothing.
    return _rayleigh_ritz(basis[:-1]) if len(basis) > 2 else None


def _generalised_eigh(numerator: Matrix, gram: Matrix) -> tuple[Matrix, Matrix, Matrix, int]:
    # LAPACK directly: for a 3-by-3 problem, scipy.linalg.eigh's checks take longer than the solution.
    factor = np.array(gram, order="F")
    values, vectors, failed = scipy.linalg.lapack.dsygv(numerator, factor, overwrite_b=True)
    return values, vectors, factor, failed
