"""SCMFH's update of V (Eqs. 26 to 31): one small quadratic programme an item.

Row i minimises  v A v' - 2 v b_i' + mu * (sum over classes of the hinge loss of v).  Its dual has one
multiplier a class, between 0 and mu, and all rows share the dual's matrix W A^-1 W' / 2.
"""

import numpy as np

from crossbits.arrays import Matrix
from crossbits.hashing.compiled import compiled

SOLVERS = ("batched", "cvxopt")
_GAP = 1e-10
_MOST_SWEEPS = 2000


def solve_rows(
    free: Matrix,
    compliance: Matrix,
    signs: Matrix,
    weights: Matrix,
    bias: Matrix,
    mu: float,
    solver: str,
    start: Matrix | None = None,
) -> tuple[Matrix, Matrix]:
    """Return V, (n, n_bits), and the multipliers, (n, n_classes).

    `free` is V without the labels, b A^-1, and `compliance` is A^-1. `start` holds earlier multipliers.
    """
    pushes = weights @ compliance / 2
    coupling = pushes @ weights.T
    scores = free @ weights.T + bias
    multipliers = np.zeros(signs.shape) if start is None else start.copy()
    if mu > 0 and solver == "cvxopt":
        multipliers = _solve_one_by_one(coupling, scores, signs, mu)
    elif mu > 0:
        scores += (multipliers * signs) @ coupling
        _descend(coupling, scores, np.ascontiguousarray(signs), multipliers, float(mu))
    return free + (multipliers * signs) @ pushes, multipliers  # Eq. 30


def _solve_one_by_one(coupling: Matrix, scores: Matrix, signs: Matrix, mu: float) -> Matrix:
    import cvxopt  # GPL, so it is loaded only when chosen.

    n_classes = len(coupling)
    box = cvxopt.matrix(np.vstack([-np.eye(n_classes), np.eye(n_classes)]))
    bounds = cvxopt.matrix(np.repeat([0.0, 1.0], n_classes))
    options = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10}
    multipliers = np.empty(signs.shape)
    for i, (score, sign) in enumerate(zip(scores, signs, strict=True)):
        # Eq. 31, in multipliers divided by mu.
        quadratic = cvxopt.matrix(mu * coupling * np.outer(sign, sign))
        solution = cvxopt.solvers.qp(quadratic, cvxopt.matrix(sign * score - 1), box, bounds, options=options)
        multipliers[i] = mu * np.clip(np.ravel(solution["x"]), 0, 1)
    return multipliers


@compiled
def _descend(coupling: Matrix, scores: Matrix, signs: Matrix, multipliers: Matrix, mu: float) -> None:
    """Coordinate descent on each row's dual, in place, until its duality gap closes."""
    n_items, n_classes = signs.shape
    for i in range(n_items):
        score, sign, beta = scores[i], signs[i], multipliers[i]
        for _ in range(_MOST_SWEEPS):
            for j in range(n_classes):
                shortfall = 1 - sign[j] * score[j]
                if beta[j] == 0 and shortfall <= 0:
                    continue
                moved = min(max(beta[j] + shortfall / max(coupling[j, j], 1e-100), 0.0), mu)
                step = (moved - beta[j]) * sign[j]
                if step != 0:
                    beta[j] = moved
                    for k in range(n_classes):
                        score[k] += step * coupling[j, k]
            gap = 0.0
            for j in range(n_classes):
                shortfall = 1 - sign[j] * score[j]
                gap += mu * max(shortfall, 0.0) - beta[j] * shortfall
            if gap <= _GAP * mu:
                break
