"""PLMH's Algorithm 1: the best single bit, by the locally optimal conjugate gradient method."""

from collections.abc import Callable

import numpy as np

from crossbits.arrays import Matrix

Operator = Callable[[Matrix], Matrix]


def best_bit(
    similarity: Operator, smoother: Operator, start: Matrix, tol: float, max_iter: int
) -> tuple[float, Matrix, Matrix]:
    """Maximise rho = w'Ew / w'Fw over w = F^-1 Z g, and return rho, g and the projections u = Z'w = H g.

    In these terms w'Ew = u'Su and w'Fw = g'u, and Step 2.2's residual, preconditioned by F^-1, is Su - rho g.
    It stops when the residual's length, in F's inner product, falls below `tol` times rho.
    """

    def direction(targets: Matrix) -> Matrix:
        projections = smoother(targets)
        return np.stack([targets, projections, similarity(projections)])

    current = direction(start)
    length = current[0] @ current[1]
    if length <= 1e-12 * (start @ start):
        return 0.0, np.zeros_like(start), np.zeros_like(start)
    current /= np.sqrt(length)
    rho = float(current[1] @ current[2])
    last_step: list[Matrix] = []
    for _ in range(max_iter):
        residual = direction(current[2] - rho * current[0])
        if residual[0] @ residual[1] <= (tol * rho) ** 2:
            break
        basis = np.stack([current, residual, *last_step], axis=1)
        rho, mix = _rayleigh_ritz(*basis)
        last_step = [mix[1:] @ basis[:, 1:]]
        current = mix[0] * current + last_step[0]
    return rho, current[0], current[1]


def _rayleigh_ritz(targets: Matrix, projections: Matrix, pulls: Matrix) -> tuple[float, Matrix]:
    """Return the largest rho in the span of a few directions, and the mix that attains it (Step 2.3)."""
    gram = targets @ projections.T
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    spectrum, axes = np.linalg.eigh(gram / np.outer(lengths, lengths))
    # Near convergence, or in a space of one or two dimensions, the directions are not independent.
    kept = spectrum > 1e-4
    whiten = axes[:, kept] / np.sqrt(spectrum[kept]) / lengths[:, None]
    values, vectors = np.linalg.eigh(whiten.T @ (projections @ pulls.T) @ whiten)
    return float(values[-1]), whiten @ vectors[:, -1]
