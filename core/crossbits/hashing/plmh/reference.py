"""PLMH with every matrix formed, to be read beside the paper of Zhai, Chang, Zhen, Liu, Chen and Gao.

The symbols and the equation numbers are the paper's, so X, Y and Z have one item a column. As printed the
method is ill-posed; a line marked "ours" is a repair, and docs/plmh.md gives its reason.

The class in model.py is faster, and the tests hold it to these functions.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, eigh

from crossbits.utils.arrays import Matrix

INTERCEPT = 0.1  # the square of a constant appended to each item, which gives every anchor an intercept


@dataclass
class Bit:
    """One bit: a new picture's is the sign of w_x' (lift(x) - the training items' mean lift) (Eq. 4)."""

    w_x: Matrix
    w_y: Matrix
    rho: float
    S_xy: Matrix  # as this bit leaves it


def distances(x: Matrix, others: Matrix) -> Matrix:
    return np.linalg.norm(x[:, None] - others, axis=2)


def local_coding(x: Matrix, anchors: Matrix, n_nearest: int) -> Matrix:
    """Return gamma, (n, m): weights on the nearest anchors, by inverse distance (Section 2.1)."""
    d = np.maximum(distances(x, anchors), 1e-6)
    gamma = np.where(d.argsort(axis=1).argsort(axis=1) < n_nearest, 1 / d, 0)
    return gamma / gamma.sum(axis=1, keepdims=True)


def lift(x: Matrix, gamma: Matrix) -> Matrix:
    """Return X, whose column i is gamma(x_i) (x) x_i (Eq. 6). `x` has one item a row."""
    x = np.column_stack([x, np.full(len(x), np.sqrt(INTERCEPT))])  # ours
    return np.column_stack([np.kron(gamma[i], x[i]) for i in range(len(x))])


def intra_similarity(x: Matrix, n_neighbors: int) -> Matrix:
    """Return S^x: a Gaussian between two items if either is among the other's nearest (Section 2.2)."""
    d = distances(x, x)
    near = (d.argsort(axis=1).argsort(axis=1) <= n_neighbors) & ~np.eye(len(x), dtype=bool)
    S = np.where(near | near.T, np.exp(-(d**2) / 2), 0)
    return S * len(x) / S.sum()  # ours: an item's weights sum to 1 on average


def inter_similarity(labels_x: NDArray[np.bool_], labels_y: NDArray[np.bool_]) -> Matrix:
    """Return S^xy: positive for two items that share a label, negative for two that do not (Section 2.2)."""
    labelled_x, labelled_y = labels_x.any(axis=1), labels_y.any(axis=1)
    similar = labels_x @ labels_y.T
    dissimilar = np.outer(labelled_x, labelled_y) & ~similar
    total = np.sqrt(labelled_x.sum() * labelled_y.sum())
    return total * (similar / similar.sum() - dissimilar / dissimilar.sum())  # ours: the two weigh alike


def plmh(
    X: Matrix,
    Y: Matrix,
    S_x: Matrix,
    S_y: Matrix,
    S_xy: Matrix,
    mu: float,
    ridge: float,
    eta: float,
    alpha: float,
) -> Iterator[Bit]:
    """Algorithm 2 from Step 2 on, a bit at a time. X and Y come from `lift`."""
    ridges = [ridge * np.mean(np.sum(A**2, axis=0)) * np.eye(len(A)) for A in (X, Y)]
    X, Y = (A - A.mean(axis=1, keepdims=True) for A in (X, Y))  # ours
    Z = block_diag(X, Y)  # Eq. 8
    S = S_first = np.block([[mu * S_x, S_xy], [S_xy.T, mu * S_y]])  # Eq. 8
    F = F_first = Z @ Z.T + block_diag(*ridges)  # ours: ZZ' alone is singular
    n_x = X.shape[1]
    while True:
        values, vectors = eigh(Z @ S @ Z.T, F)  # Step 3.1: Algorithm 1 climbs to the top eigenvector
        w_x, w_y = np.split(vectors[:, -1], [len(X)])
        w_x, w_y = (w / np.sqrt(np.mean((w @ A) ** 2)) for w, A in ((w_x, X), (w_y, Y)))  # ours: unit RMS
        projections = np.concatenate([w_x @ X, w_y @ Y])
        S_bit = np.outer(projections, projections)  # Step 3.2
        T = np.where(S_bit * S < 0, S_bit, 0)  # Step 3.3: the pairs that this bit gets wrong
        S = S - alpha * np.abs(S_first) * T  # Steps 3.3 and 3.5; the step's size is ours
        for r in block_diag(X @ X.T @ w_x, Y @ Y.T @ w_y):  # ours, for Step 3.4: a repeated bit costs more
            F = F + eta * np.outer(r, r) / (r @ np.linalg.solve(F_first, r))
        yield Bit(w_x, w_y, values[-1], S[:n_x, n_x:])
