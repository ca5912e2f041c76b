"""CMFH, UCMFH and SCMFH as Ding, Guo, Zhou and Gao write them, to be read beside their paper.

The symbols and the equation numbers are the paper's. Each list has one entry a view t: X[t] is (n, d_t) and
centred (line 1 of both algorithms), U[t] is (k, d_t) and W[t] is (d_t, k). V is (n, k), and its signs are the
training items' codes. A new item's code is the sign of x P[t] (Eq. 4).

The classes beside this file are faster, and the tests hold them to these functions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.linalg import inv
from sklearn.svm import SVC

from crossbits.utils.arrays import Matrix

Views = Sequence[Matrix]


@dataclass
class Fit:
    """What training gives, and the objective after each round."""

    V: Matrix
    U: Views
    W: Views
    P: Views
    objective: list[float]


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
    return Fit(V, U, W, P, objective)


def cmfh(X: Views, U: Views, alpha: Sequence[float], gamma: float, rounds: int) -> Fit:
    """The factorisation alone (Section III). With mu = 0, Eq. 15 makes every W zero."""
    return ucmfh(X, U, [np.zeros(U_t.T.shape) for U_t in U], alpha, 0.0, gamma, rounds)


def update_classifiers(V: Matrix, Y: Matrix, C: float) -> tuple[Matrix, Matrix]:
    """Solve Eq. 25 for each class j by a ready-made SVM, as the paper does. Row j of W is w_j."""
    # The library minimises |w|^2 / 2 + C * slack, so its C is 1 / (2 C) of the paper's.
    svms = [SVC(kernel="linear", C=1 / (2 * C), tol=1e-8).fit(V, Y_j) for Y_j in Y.T]
    return np.vstack([svm.coef_ for svm in svms]), np.hstack([svm.intercept_ for svm in svms])


def update_row(A: Matrix, B: Matrix, W: Matrix, b: Matrix, y: Matrix, mu: float, sweeps: int = 50) -> Matrix:
    """Solve Eq. 26 for one item's v, through its dual."""
    Y_i, g, A_inverse = np.diag(y), 1 - y * b, inv(A)
    M = Y_i @ W @ A_inverse @ W.T @ Y_i / 4
    H = -Y_i @ W @ A_inverse @ B / 2 + g
    beta = np.zeros(len(y))
    for _ in range(sweeps):  # Eq. 31: maximise beta H - beta M beta', one beta_j at a time
        for j in range(len(y)):
            beta[j] = np.clip(beta[j] + (H[j] / 2 - M[j] @ beta) / (M[j, j] + 1e-100), 0, mu)  # Eq. 28
    return (beta @ Y_i @ W + B) @ A_inverse / 2  # Eq. 30


def scmfh(
    X: Views, Y: Matrix, V: Matrix, alpha: Sequence[float], mu: float, gamma: float, C: float, rounds: int
) -> Fit:
    """Algorithm 2, from any V. Y is (n, classes): +1 where an item is in a class, and -1 where it is not."""
    views, I, objective = range(len(X)), np.eye(V.shape[1]), []
    for _ in range(rounds):
        W, b = update_classifiers(V, Y, C)  # line 4
        U = update_U(X, V, gamma)  # line 5
        A = np.sum([alpha[t] * (U[t] @ U[t].T + gamma * I) for t in views], axis=0)
        B = 2 * np.sum([alpha[t] * X[t] @ U[t].T for t in views], axis=0)  # row i is item i's B
        V = np.array([update_row(A, B[i], W, b, Y[i], mu) for i in range(len(V))])  # line 6
        rebuilding = sum(alpha[t] * squared(X[t] - V @ U[t]) for t in views)
        size = sum(alpha[t] * (squared(U[t]) + squared(V)) for t in views)
        xi = np.maximum(0, 1 - Y * (V @ W.T + b))
        objective.append(rebuilding + gamma * size + mu * (xi.sum() + C * squared(W)))  # Eq. 24
    P = [U[t].T @ inv(U[t] @ U[t].T + gamma * I) for t in views]  # Eq. 33
    return Fit(V, U, [W], P, objective)
