"""PLMH with every matrix formed, to be read beside the paper of Zhai, Chang, Zhen, Liu, Chen and Gao.

The symbols and the equation numbers are the paper's, so X, Y and Z have one item a column. As printed the
method is ill-posed; a line marked "ours" is a repair, and docs/methods.md gives its reason.

>>> model = fit(images, texts, labels, n_bits=16)  # F has (anchors x features)^2 entries, so keep them few
>>> queries, database = encode(model, new_texts, view=1), encode(model, images, view=0)

The class in model.py is faster, and the tests hold it to these functions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import block_diag, eigh, orth

Matrix = NDArray[np.float64]
INTERCEPT = 0.1  # the square of a constant appended to each item, which gives every anchor an intercept


@dataclass
class Bit:
    """One bit: a new picture's is the sign of w_x' (lift(x) - the training items' mean lift) (Eq. 4)."""

    w_x: Matrix
    w_y: Matrix
    rho: float
    S_xy: Matrix  # as this bit leaves it


@dataclass
class HashFunctions:
    """All that encoding one view needs."""

    mean: Matrix
    scale: float
    anchors: Matrix
    n_nearest: int
    W: Matrix  # one bit's w a column
    thresholds: Matrix  # the training items' mean projections


def distances(x: Matrix, others: Matrix) -> Matrix:
    return np.linalg.norm(x[:, None] - others, axis=2)


def k_median(x: Matrix, m: int, rng: np.random.Generator, rounds: int = 10) -> Matrix:
    """Return m anchors, each the item of its cluster that is nearest to the rest of it (Section 2.1)."""
    anchors = rng.permutation(np.unique(x, axis=0))[:m]
    for _ in range(rounds):
        nearest = distances(x, anchors).argmin(axis=1)
        clusters = [x[nearest == k] for k in np.unique(nearest)]
        anchors = np.array([items[distances(items, items).sum(axis=1).argmin()] for items in clusters])
    return anchors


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


def one_bit(E: Matrix, F: Matrix, w: Matrix, tol: float = 1e-9, most: int = 1000) -> tuple[Matrix, float]:
    """Algorithm 1: climb from any w to the greatest rho = w'Ew / w'Fw, which is eigh(E, F)'s last value."""
    F_inverse, step = np.linalg.inv(F), np.zeros(len(w))
    for _ in range(most):
        rho = (w @ E @ w) / (w @ F @ w)  # Step 2.1
        r = E @ w - rho * F @ w  # Step 2.2
        if np.linalg.norm(r) <= tol * np.linalg.norm(E @ w):
            break
        # Step 2.3 searches the plane of w and r. Ours, to need far fewer steps: F^-1 r, and the last step.
        Q = orth(np.column_stack([v / (np.linalg.norm(v) or 1) for v in (w, F_inverse @ r, step)]))
        best = Q @ eigh(Q.T @ E @ Q, Q.T @ F @ Q)[1][:, -1]  # Rayleigh-Ritz
        w, step = best, best - w * (best @ w) / (w @ w)  # Step 2.4
    return w, float(rho)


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
    n_x, rng = X.shape[1], np.random.default_rng(0)
    while True:
        both, rho = one_bit(Z @ S @ Z.T, F, rng.standard_normal(len(Z)))  # Step 3.1
        w_x, w_y = np.split(both, [len(X)])
        w_x, w_y = (w / np.sqrt(np.mean((w @ A) ** 2)) for w, A in ((w_x, X), (w_y, Y)))  # ours: unit RMS
        projections = np.concatenate([w_x @ X, w_y @ Y])
        S_bit = np.outer(projections, projections)  # Step 3.2
        T = np.where(S_bit * S < 0, S_bit, 0)  # Step 3.3: the pairs that this bit gets wrong
        S = S - alpha * np.abs(S_first) * T  # Steps 3.3 and 3.5; the step's size is ours
        for r in block_diag(X @ X.T @ w_x, Y @ Y.T @ w_y):  # ours, for Step 3.4: a repeated bit costs more
            F = F + eta * np.outer(r, r) / (r @ np.linalg.solve(F_first, r))
        yield Bit(w_x, w_y, rho, S[:n_x, n_x:])


def fit(
    x: Matrix,
    y: Matrix,
    labels: ArrayLike | None = None,
    *,
    n_bits: int = 16,
    n_anchors: int = 10,
    n_nearest: int = 5,
    n_neighbors: int = 8,
    mu: float = 0.1,
    ridge: float = 0.5,
    eta: float = 0.7,
    alpha: float = 0.2,
    seed: int = 0,
) -> list[HashFunctions]:
    """Algorithm 2 on two views' raw features, one item a row, and one label an item.

    With no labels, an item is similar to itself alone. Then try ridge=2, eta=0.5 and alpha=0, as PLMH does.
    """
    rng, S_xy = np.random.default_rng(seed), np.eye(len(x))
    if labels is not None:
        members = np.asarray(labels)[:, None] == np.unique(labels)
        S_xy = inter_similarity(members, members)
    means, scales = [x.mean(axis=0), y.mean(axis=0)], [np.sqrt(v.var(axis=0).sum()) for v in (x, y)]
    x, y = (x - means[0]) / scales[0], (y - means[1]) / scales[1]  # ours
    anchors = [k_median(v, n_anchors, rng) for v in (x, y)]  # Step 1
    X, Y = (lift(v, local_coding(v, C, n_nearest)) for v, C in zip((x, y), anchors, strict=True))  # Step 2
    S_x, S_y = intra_similarity(x, n_neighbors), intra_similarity(y, n_neighbors)
    bits = list(islice(plmh(X, Y, S_x, S_y, S_xy, mu, ridge, eta, alpha), n_bits))  # Step 3
    W = [np.column_stack([bit.w_x for bit in bits]), np.column_stack([bit.w_y for bit in bits])]
    return [
        HashFunctions(means[t], scales[t], anchors[t], n_nearest, W[t], lifted.mean(axis=1) @ W[t])
        for t, lifted in enumerate((X, Y))
    ]


def encode(model: list[HashFunctions], x: Matrix, view: int) -> NDArray[np.bool_]:
    """Return the bits, (n, n_bits), of new items from their raw features in view 0 or 1."""
    h = model[view]
    x = (x - h.mean) / h.scale
    projections = lift(x, local_coding(x, h.anchors, h.n_nearest)).T @ h.W  # Eq. 4
    return projections > h.thresholds
