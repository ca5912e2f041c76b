"""CMFH, UCMFH and SCMFH as Ding, Guo, Zhou and Gao write them, to be read beside their paper.

The symbols and the equation numbers are the paper's. Each list has one entry a view t: X[t] is (n, d_t) and
centred (line 1 of both algorithms), U[t] is (k, d_t) and W[t] is (d_t, k). V is (n, k), and its signs are the
training items' codes. A new item's code is the sign of x P[t] (Eq. 4). The paper also calls SCMFH's
classifiers W. Here they are w, so W is always UCMFH's embeddings.

>>> model = fit([images, texts], n_bits=32)  # or fit([images, texts], labels), which is SCMFH
>>> queries, database = encode(model, new_texts, t=1), model.V > 0

The classes beside this file are faster, and the tests hold them to these functions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import inv
from numpy.typing import ArrayLike, NDArray
from sklearn.svm import SVC

Matrix = NDArray[np.floating]
Views = Sequence[Matrix]


@dataclass
class Fit:
    """What training gives, and the objective after each round."""

    V: Matrix
    U: Views
    P: Views
    objective: list[float]
    W: Views = ()  # UCMFH's embeddings
    w: Matrix | None = None  # SCMFH's classifiers, one a row
    means: Views = ()  # what `fit` took from each view to centre it


def squared(A: Matrix) -> float:
    """Return the squared Frobenius norm."""
    return float(np.sum(A**2))


def update_U(X: Views, V: Matrix, gamma: float) -> Views:
    return [inv(V.T @ V + gamma * np.eye(V.shape[1])) @ (V.T @ X_t) for X_t in X]  # Eq. 13


def update_W(X: Views, V: Matrix, mu: float, gamma: float) -> Views:
    return [mu * inv(mu * X_t.T @ X_t + gamma * np.eye(X_t.shape[1])) @ (X_t.T @ V) for X_t in X]  # Eq. 15


def update_V(X: Views, U: Views, W: Views, alpha: Sequence[float], mu: float, gamma: float) -> Matrix:
    views, I = range(len(X)), np.eye(len(U[0]))
    numerator = sum(alpha[t] * (X[t] @ (U[t].T + mu * W[t])) for t in views)
    denominator = sum(alpha[t] * (U[t] @ U[t].T + (mu + gamma) * I) for t in views)
    return numerator @ inv(denominator)  # Eq. 11


def ucmfh(X: Views, U: Views, W: Views, alpha: Sequence[float], mu: float, gamma: float, rounds: int) -> Fit:
    """Algorithm 1, from any U and W. The paper draws them at random."""
    views, I, objective = range(len(X)), np.eye(len(U[0])), []
    V = update_V(X, U, W, alpha, mu, gamma)  # line 4
    for _ in range(rounds):
        U = update_U(X, V, gamma)  # line 5
        W = update_W(X, V, mu, gamma)  # line 6
        V = update_V(X, U, W, alpha, mu, gamma)  # line 4
        rebuilding = sum(alpha[t] * squared(X[t] - V @ U[t]) for t in views)
        embedding = sum(alpha[t] * squared(V - X[t] @ W[t]) for t in views)
        size = sum(alpha[t] * (squared(U[t]) + squared(W[t]) + squared(V)) for t in views)
        objective.append(rebuilding + mu * embedding + gamma * size)  # Eq. 9
    P = [(U[t].T + mu * W[t]) @ inv(U[t] @ U[t].T + (mu + gamma) * I) for t in views]  # Eq. 18
    return Fit(V, U, P, objective, W=W)


def cmfh(X: Views, U: Views, alpha: Sequence[float], gamma: float, rounds: int) -> Fit:
    """The factorisation alone (Section III). With mu = 0, Eq. 15 makes every W zero."""
    return ucmfh(X, U, [np.zeros(U_t.T.shape) for U_t in U], alpha, 0.0, gamma, rounds)


def update_classifiers(V: Matrix, Y: Matrix, C: float) -> tuple[Matrix, Matrix]:
    """Solve Eq. 25 for each class j by a ready-made SVM, as the paper does. Row j of w is w_j."""
    # The library minimises |w|^2 / 2 + C * slack, so its C is 1 / (2 C) of the paper's.
    svms = [SVC(kernel="linear", C=1 / (2 * C), tol=1e-5).fit(V, Y_j) for Y_j in Y.T]
    return np.vstack([svm.coef_ for svm in svms]), np.hstack([svm.intercept_ for svm in svms])


def update_row(A: Matrix, B: Matrix, w: Matrix, b: Matrix, y: Matrix, mu: float, sweeps: int = 50) -> Matrix:
    """Solve Eq. 26 for one item's v, through its dual."""
    Y_i, g, A_inverse = np.diag(y), 1 - y * b, inv(A)
    M = Y_i @ w @ A_inverse @ w.T @ Y_i / 4
    H = -Y_i @ w @ A_inverse @ B / 2 + g
    beta = np.zeros(len(y))
    for _ in range(sweeps):  # Eq. 31: maximise beta H - beta M beta', one beta_j at a time
        for j in range(len(y)):
            beta[j] = np.clip(beta[j] + (H[j] / 2 - M[j] @ beta) / (M[j, j] + 1e-100), 0, mu)  # Eq. 28
    return (beta @ Y_i @ w + B) @ A_inverse / 2  # Eq. 30


def scmfh(
    X: Views, Y: Matrix, V: Matrix, alpha: Sequence[float], mu: float, gamma: float, C: float, rounds: int
) -> Fit:
    """Algorithm 2, from any V. Y is (n, classes): +1 where an item is in a class, and -1 where it is not."""
    views, I, objective = range(len(X)), np.eye(V.shape[1]), []
    for _ in range(rounds):
        w, b = update_classifiers(V, Y, C)  # line 4
        U = update_U(X, V, gamma)  # line 5
        A = np.sum([alpha[t] * (U[t] @ U[t].T + gamma * I) for t in views], axis=0)
        B = 2 * np.sum([alpha[t] * X[t] @ U[t].T for t in views], axis=0)  # row i is item i's B
        V = np.array([update_row(A, B[i], w, b, Y[i], mu) for i in range(len(V))])  # line 6
        rebuilding = sum(alpha[t] * squared(X[t] - V @ U[t]) for t in views)
        size = sum(alpha[t] * (squared(U[t]) + squared(V)) for t in views)
        xi = np.maximum(0, 1 - Y * (V @ w.T + b))
        objective.append(rebuilding + gamma * size + mu * (xi.sum() + C * squared(w)))  # Eq. 24
    P = [U[t].T @ inv(U[t] @ U[t].T + gamma * I) for t in views]  # Eq. 33
    return Fit(V, U, P, objective, w=w)


def fit(
    features: Views,
    labels: ArrayLike | None = None,
    *,
    n_bits: int = 16,
    mu: float | None = None,
    gamma: float = 0.01,
    C: float = 1.0,
    rounds: int = 20,
    seed: int = 0,
) -> Fit:
    """Train UCMFH on raw features, or SCMFH if each item has a label. UCMFH with mu = 0 is CMFH."""
    rng, alpha = np.random.default_rng(seed), [1.0] * len(features)
    means = [rows.mean(axis=0) for rows in features]
    X = [rows - mean for rows, mean in zip(features, means, strict=True)]  # line 1
    if labels is None:
        U = [rng.standard_normal((n_bits, X_t.shape[1])) for X_t in X]
        W = [rng.standard_normal((X_t.shape[1], n_bits)) for X_t in X]
        model = ucmfh(X, U, W, alpha, 100.0 if mu is None else mu, gamma, rounds)
    else:
        Y = np.where(np.asarray(labels)[:, None] == np.unique(labels), 1.0, -1.0)
        V = rng.standard_normal((len(Y), n_bits)) / np.sqrt(n_bits)
        model = scmfh(X, Y, V, alpha, 1.0 if mu is None else mu, gamma, C, rounds)
    return replace(model, means=means)


def encode(model: Fit, x: Matrix, t: int) -> NDArray[np.bool_]:
    """Return the bits, (n, k), of new items from their raw features in view t."""
    return (x - model.means[t]) @ model.P[t] > 0  # Eq. 4
