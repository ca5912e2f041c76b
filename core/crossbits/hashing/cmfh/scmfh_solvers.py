"""SCMFH's two sub-problems: an SVM per class (Eq. 25), and a quadratic programme per item (Eqs. 26-31)."""

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Matrix
from crossbits.utils.jit import compiled

SOLVERS = ("batched", "cvxopt")
_GAP = 1e-10
_MOST_SWEEPS = 200
_SWEEPS_BETWEEN_CONJUGATE_GRADIENTS = 4


class Classifiers:
    """One-against-the-rest SVMs for fixed labels, refitted as V moves. `signs` is +-1, (n, n_classes).

    reference.py calls LIBSVM, which takes six times as long as this solver even from a cold start, and would
    double a fit's time. This one also resumes from the last round's answer. LIBLINEAR penalises the bias.
    """

    def __init__(self, signs: Matrix, n_bits: int, C: float) -> None:
        self.signs = signs
        self.C = C
        self.weights = np.zeros((signs.shape[1], n_bits))
        self.bias = np.where(signs.sum(axis=0) > 0, 1.0, -1.0)
        self._duals = np.zeros(signs.shape[::-1])

    def losses(self, latent: Matrix) -> Matrix:
        """Return each class's value of Eq. 25."""
        slack = np.maximum(0, 1 - self.signs * (latent @ self.weights.T + self.bias)).sum(axis=0)
        return slack + self.C * np.sum(self.weights**2, axis=1)

    def refit(
        self, latent: Matrix, rng: np.random.Generator, tol: float = 0.02, most_sweeps: int = 100
    ) -> None:
        """Move each classifier towards its optimum, until no margin is wrong by more than `tol`."""
        old_losses, old_weights, old_bias = self.losses(latent), self.weights.copy(), self.bias.copy()
        order = rng.permutation(len(latent))
        limits = 0.5 / self.C, tol, most_sweeps
        for j, signs in enumerate(np.ascontiguousarray(self.signs.T)):
            solved = _descend_svm(latent, signs, self._duals[j], old_bias[j], order.copy(), limits)
            self.weights[j], self.bias[j] = solved
        # Stopping early must never raise the objective.
        better = self.losses(latent) < old_losses
        self.weights = np.where(better[:, None], self.weights, old_weights)
        self.bias = np.where(better, self.bias, old_bias)


@compiled
def _descend_svm(
    latent: Matrix, signs: Matrix, duals: Matrix, bias: float, order: NDArray[np.intp], limits: tuple
) -> tuple[Matrix, float]:
    """Dual coordinate descent with shrinking; the bias is the multiplier of sum(duals * signs) = 0."""
    bound, tol, most_sweeps = limits
    n_items, n_bits = latent.shape
    weights, norms = np.zeros(n_bits), np.zeros(n_items)
    imbalance = 0.0
    for i in range(n_items):
        imbalance += duals[i] * signs[i]
        for k in range(n_bits):
            weights[k] += duals[i] * signs[i] * latent[i, k]
            norms[i] += latent[i, k] ** 2
    penalty = max(0.1 * norms.mean(), 1 / (bound * n_items))
    n_active, last_worst, visits, shuffler = n_items, np.inf, 0, 1
    while visits < most_sweeps * n_items:
        was_complete, worst, kept = n_active == n_items, 0.0, 0
        visits += n_active + 1
        for position in range(n_active):
            i = order[position]
            score = bias + penalty * imbalance
            for k in range(n_bits):
                score += weights[k] * latent[i, k]
            shortfall = 1 - signs[i] * score
            if (duals[i] == 0 and shortfall < -last_worst) or (duals[i] == bound and shortfall > last_worst):
                continue
            # Kept items go to a random place: a fixed order converges many times more slowly.
            shuffler = shuffler * 48271 % 2147483647
            place = shuffler % (kept + 1)
            order[position] = order[kept]
            order[kept] = order[place]
            order[place] = i
            kept += 1
            dual = min(max(duals[i] + shortfall / (norms[i] + penalty), 0.0), bound)
            if dual != duals[i]:
                worst = max(worst, abs(shortfall))
                step = (dual - duals[i]) * signs[i]
                duals[i] = dual
                imbalance += step
                for k in range(n_bits):
                    weights[k] += step * latent[i, k]
        bias += penalty * imbalance
        worst = max(worst, abs(penalty * imbalance))
        if worst < tol and was_complete:
            break
        n_active, last_worst = (n_items, np.inf) if worst < tol else (kept, worst)
    return weights, bias


def solve_rows(
    free: Matrix, inverse: Matrix, svms: Classifiers, mu: float, solver: str, start: Matrix | None = None
) -> tuple[Matrix, Matrix]:
    """Return V, (n, n_bits), and the multipliers, (n, n_classes).

    Row i minimises  v A v' - 2 v b_i' + mu * (sum over classes of the hinge loss of v).  Its dual has one
    multiplier per class, between 0 and mu. All rows share the dual's matrix W A^-1 W' / 2, so it is formed
    once, where reference.py forms M for each row.

    `free` is V without the labels, b A^-1, and `inverse` is A^-1. `start` holds earlier multipliers.
    """
    signs = svms.signs
    shifts = svms.weights @ inverse / 2
    coupling = shifts @ svms.weights.T
    scores = free @ svms.weights.T + svms.bias
    multipliers = np.zeros(signs.shape) if start is None else start.copy()
    if mu > 0 and solver == "cvxopt":
        multipliers = _solve_one_by_one(coupling, scores, signs, mu)
    elif mu > 0:
        scores += (multipliers * signs) @ coupling
        _descend_rows(coupling, scores, np.ascontiguousarray(signs), multipliers, float(mu))
    return free + (multipliers * signs) @ shifts, multipliers  # Eq. 30


def _solve_one_by_one(coupling: Matrix, scores: Matrix, signs: Matrix, mu: float) -> Matrix:
    try:
        import cvxopt  # GPL, so it is loaded only when chosen.
    except ImportError:
        raise ValueError(
            'solver="cvxopt" needs the package cvxopt, which has no ready-built release on some machines; '
            'solver="batched" reaches the same optimum.'
        ) from None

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
def _descend_rows(coupling: Matrix, scores: Matrix, signs: Matrix, multipliers: Matrix, mu: float) -> None:
    """Coordinate descent on each row's dual, in place, until its duality gap closes."""
    n_items, n_classes = signs.shape
    scratch = np.empty((2, n_classes))
    for i in range(n_items):
        score, sign, beta = scores[i], signs[i], multipliers[i]
        for sweep in range(1, _MOST_SWEEPS + 1):
            if sweep % _SWEEPS_BETWEEN_CONJUGATE_GRADIENTS == 0:
                _conjugate_gradients(coupling, score, sign, beta, mu, scratch)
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


@compiled
def _conjugate_gradients(
    coupling: Matrix, score: Matrix, sign: Matrix, beta: Matrix, mu: float, scratch: Matrix
) -> None:
    """Conjugate gradients on one row's multipliers that are off their bounds, restarted as each meets one.

    Coordinate descent alone crawls where the dual is singular, as it is when classes outnumber bits.
    """
    n_classes = len(beta)
    direction, response = scratch[0], scratch[1]
    direction[:] = 0
    last_residual = np.inf
    for _ in range(3 * n_classes):
        residual = 0.0
        for j in range(n_classes):
            if 0 < beta[j] < mu:
                residual += (sign[j] - score[j]) ** 2
        if residual < _GAP**2 / n_classes:
            return
        response[:] = 0
        slope, room, blocker = 0.0, np.inf, 0
        for j in range(n_classes):
            if not 0 < beta[j] < mu:
                direction[j] = 0
                continue
            direction[j] = sign[j] - score[j] + direction[j] * (residual / last_residual)
            slope += direction[j] * (sign[j] - score[j])
            limit = (mu - beta[j] if direction[j] * sign[j] > 0 else beta[j]) / abs(direction[j])
            if limit < room:
                room, blocker = limit, j
            for k in range(n_classes):
                response[k] += direction[j] * coupling[j, k]
        curvature = 0.0
        for j in range(n_classes):
            curvature += direction[j] * response[j]
        if slope <= 0:
            return
        is_blocked = slope >= room * curvature
        step = room if is_blocked else slope / curvature
        for j in range(n_classes):
            beta[j] = min(max(beta[j] + step * direction[j] * sign[j], 0.0), mu)
            score[j] += step * response[j]
        if is_blocked:
            beta[blocker] = mu if direction[blocker] * sign[blocker] > 0 else 0.0
        last_residual = np.inf if is_blocked else residual
