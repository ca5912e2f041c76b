"""SCMFH's classifiers (Eq. 25): one hinge-loss linear SVM a class, with a bias that is not penalised.

reference.py calls LIBSVM, which takes six times as long as this solver even from a cold start, and would
double a fit's time. This one also resumes from the last round's answer. LIBLINEAR penalises the bias.
"""

import numpy as np
from numpy.typing import NDArray

from crossbits.utils.arrays import Matrix
from crossbits.utils.jit import compiled


def hinge_losses(latent: Matrix, signs: Matrix, weights: Matrix, bias: Matrix) -> Matrix:
    """Return the slack of each item and class, (n, n_classes)."""
    return np.maximum(0, 1 - signs * (latent @ weights.T + bias))


class Classifiers:
    """One-against-the-rest SVMs for fixed labels, refitted as V moves. `signs` is +-1, (n, n_classes)."""

    def __init__(self, signs: Matrix, n_bits: int, C: float) -> None:
        self.signs = signs
        self.C = C
        self.weights = np.zeros((signs.shape[1], n_bits))
        self.bias = np.where(signs.sum(axis=0) > 0, 1.0, -1.0)
        self._duals = np.zeros(signs.shape[::-1])

    def losses(self, latent: Matrix) -> Matrix:
        """Return each class's value of Eq. 25."""
        return self._losses(latent, self.weights, self.bias)

    def refit(
        self, latent: Matrix, rng: np.random.Generator, tol: float = 0.02, most_sweeps: int = 100
    ) -> None:
        """Move each classifier towards its optimum, until no margin is wrong by more than `tol`."""
        weights, bias = self.weights.copy(), self.bias.copy()
        order = rng.permutation(len(latent))
        for j, signs in enumerate(np.ascontiguousarray(self.signs.T)):
            weights[j], bias[j] = _descend(
                latent, signs, self._duals[j], bias[j], 0.5 / self.C, order.copy(), tol, most_sweeps
            )
        # Stopping early must never raise the objective.
        better = self._losses(latent, weights, bias) < self.losses(latent)
        self.weights = np.where(better[:, None], weights, self.weights)
        self.bias = np.where(better, bias, self.bias)

    def _losses(self, latent: Matrix, weights: Matrix, bias: Matrix) -> Matrix:
        return hinge_losses(latent, self.signs, weights, bias).sum(axis=0) + self.C * np.sum(
            weights**2, axis=1
        )


@compiled
def _descend(
    latent: Matrix,
    signs: Matrix,
    duals: Matrix,
    bias: float,
    bound: float,
    order: NDArray[np.intp],
    tol: float,
    most_sweeps: int,
) -> tuple[Matrix, float]:
    """Dual coordinate descent with shrinking; the bias is the multiplier of sum(duals * signs) = 0."""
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
