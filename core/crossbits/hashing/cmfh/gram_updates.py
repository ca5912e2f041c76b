"""UCMFH's updates (Algorithm 1), in a form that never touches the items.

From reference.py to here: Z is a view's features on its principal axes, so Z'Z is diagonal, and Eq. 15's
inverse is a division. Eq. 11 makes V linear in the features, V = sum of Z A over the views. Eqs. 9, 13 and 15
use V only through Z'V and V'V, which therefore follow from the Gram matrix. U is held transposed, like W.

Algorithm 1 can need thousands of rounds. A large mu ties V and W together, so neither moves far while the
other is held; and only the small gamma sets V's size against U's. So after the first round `accelerate`
rescales the factors exactly, and moves each W together with V. No step can raise the objective.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from crossbits.hashing.common.pca import JointPCA, PrincipalAxes
from crossbits.utils.arrays import Matrix

# Successive over-relaxation: a step of up to twice the way to a parabola's lowest point still ends lower.
_OVERSHOOT = 1.8


@dataclass(frozen=True)
class Factors:
    """The state after one iteration; each list has one entry per view."""

    mixing: list[Matrix]  # A, for the V that these U and W give
    correlations: list[Matrix]  # Z'V
    latent_gram: Matrix  # V'V
    bases: list[Matrix]  # U'
    embeddings: list[Matrix]  # W
    objective: float


def random_start(pca: JointPCA, n_bits: int, rng: np.random.Generator) -> tuple[list[Matrix], list[Matrix]]:
    """Return each view's first U' and W. From a random V instead, W could reproduce it and training stall."""

    def draw(axes: PrincipalAxes) -> Matrix:  # on the features, since the axes' signs are arbitrary
        return axes.directions.T @ rng.standard_normal((len(axes.mean), n_bits)) / np.sqrt(n_bits)

    return [draw(axes) for axes in pca.axes], [draw(axes) for axes in pca.axes]


def denominator(basis: Matrix, ridge: float) -> Matrix:
    """Return UU' + ridge I: one view's part of the matrix that Eqs. 11, 18 and 33 invert."""
    matrix = basis.T @ basis
    # The floor keeps it invertible with gamma = 0 and more bits than features.
    matrix.flat[:: len(matrix) + 1] += max(ridge, 1e-12 * np.trace(matrix), 1e-100)
    return matrix


def update_bases(latent_gram: Matrix, correlations: list[Matrix], gamma: float) -> list[Matrix]:
    """Return each view's U' given V'V and Z'V (Eq. 13)."""
    ridge = max(gamma, 1e-12 * np.trace(latent_gram), 1e-100)
    inverse = np.linalg.inv(latent_gram + ridge * np.eye(len(latent_gram)))
    return [correlation @ inverse for correlation in correlations]


def factorisation_loss(
    axes: PrincipalAxes, basis: Matrix, correlation: Matrix, latent_gram: Matrix, gamma: float
) -> float:
    """Return |X - VU|^2 + gamma (|U|^2 + |V|^2) for one view."""
    residual = axes.eigenvalues.sum() + np.vdot(basis, basis @ latent_gram - 2 * correlation)
    return float(residual + gamma * (np.vdot(basis, basis) + np.trace(latent_gram)))


def balancing(growing: Matrix, shrinking: Matrix) -> Matrix:
    """Return a T that minimises tr(T' growing T) + tr(T^-1 shrinking T^-T); at the minimum already, I."""
    size, identity = np.trace(growing + shrinking) / len(growing), np.eye(len(growing))
    if not (size > 0 and shrinking.any()):  # there is no minimum
        return identity
    # The same small term in both leaves alone the directions that V does not use.
    values, vectors = np.linalg.eigh(growing / size)
    roots = np.sqrt(np.maximum(values, 0) + 1e-6)
    half = vectors * roots
    values, turn = np.linalg.eigh(half.T @ (shrinking / size + 1e-6 * identity) @ half)
    factor = vectors / roots @ turn * np.maximum(values, 1e-12) ** 0.25
    return np.linalg.cholesky(factor @ factor.T)  # only TT' matters, and this T turns V little


@dataclass(frozen=True)
class Updates:
    """Eq. 9 on some training items, and the steps that lower it."""

    pca: JointPCA
    alphas: Matrix
    mu: float
    gamma: float

    def iterate(self, bases: list[Matrix], embeddings: list[Matrix], accelerate: bool) -> Iterator[Factors]:
        """Yield the state after each round of updates to U, W and V, without end."""
        state = self._with_latent(bases, embeddings)  # the start sets the first V
        for done in count():
            bases = update_bases(state.latent_gram, state.correlations, self.gamma)
            if accelerate and done:
                bases, embeddings = self._rescaled(bases, state)
                embeddings = self._moved_with_latent(bases, embeddings)
            else:
                embeddings = self._regressed(state.correlations)
            state = self._with_latent(bases, embeddings)
            yield state

    def _regressed(self, correlations: list[Matrix]) -> list[Matrix]:
        """Return each view's W given Z'V (Eq. 15)."""
        if self.mu == 0:
            return [np.zeros_like(part) for part in correlations]
        return [self.mu * part / self._curvature(t) for t, part in enumerate(correlations)]

    def _curvature(self, view: int) -> Matrix:
        """Return the diagonal of mu Z'Z + gamma I, as a column."""
        return self.mu * self.pca.axes[view].eigenvalues[:, None] + self.gamma

    def _denominator(self, bases: list[Matrix]) -> Matrix:
        """Return the matrix that Eq. 11 inverts."""
        pairs = zip(self.alphas, bases, strict=True)
        return np.sum([alpha * denominator(basis, self.mu + self.gamma) for alpha, basis in pairs], axis=0)

    def _with_latent(self, bases: list[Matrix], embeddings: list[Matrix]) -> Factors:
        """Return the state with the best V for these U and W (Eq. 11)."""
        views, inverse = range(len(bases)), np.linalg.inv(self._denominator(bases))
        mixing = [(bases[t] + self.mu * embeddings[t]) @ (self.alphas[t] * inverse) for t in views]
        correlations = [self.pca.correlation(t, mixing) for t in views]
        latent_gram = np.sum([mixing[t].T @ correlations[t] for t in views], axis=0)
        objective = 0.0
        for t, embedding in enumerate(embeddings):  # Eq. 9
            loss = factorisation_loss(self.pca.axes[t], bases[t], correlations[t], latent_gram, self.gamma)
            loss += np.vdot(embedding, self._curvature(t) * embedding - 2 * self.mu * correlations[t])
            objective += self.alphas[t] * (loss + self.mu * np.trace(latent_gram))
        return Factors(mixing, correlations, latent_gram, bases, embeddings, float(objective))

    def _rescaled(self, bases: list[Matrix], state: Factors) -> tuple[list[Matrix], list[Matrix]]:
        """Return T^-1 U and WT, for the T that suits Eq. 9 best when V becomes VT, which keeps VU."""
        growing = self.alphas.sum() * (self.mu + self.gamma) * state.latent_gram
        shrinking = np.zeros_like(growing)
        for t, (alpha, embedding) in enumerate(zip(self.alphas, state.embeddings, strict=True)):
            slope = self._curvature(t) * embedding - 2 * self.mu * state.correlations[t]
            growing += alpha * embedding.T @ slope
            shrinking += alpha * self.gamma * (bases[t].T @ bases[t])
        scale = balancing((growing + growing.T) / 2, shrinking)
        inverse = np.linalg.inv(scale).T
        return [basis @ inverse for basis in bases], [embedding @ scale for embedding in state.embeddings]

    def _moved_with_latent(self, bases: list[Matrix], embeddings: list[Matrix]) -> list[Matrix]:
        """Return each view's W in turn, stepped past the best one for a V that follows it by Eq. 11."""
        if self.mu == 0:
            return embeddings
        # On these axes Eq. 11's inverse is a division, and each entry of a W has a parabola of its own.
        divisors, turn = np.linalg.eigh(self._denominator(bases))
        embeddings = [embedding @ turn for embedding in embeddings]
        shares = [alpha / divisors for alpha in self.alphas]
        mixing = [shares[t] * (basis @ turn + self.mu * embeddings[t]) for t, basis in enumerate(bases)]
        for t, axes in enumerate(self.pca.axes):
            held = self._curvature(t)
            following = np.maximum(held - self.mu**2 * np.outer(axes.eigenvalues, shares[t]), 1e-9 * held)
            slope = self.mu * self.pca.correlation(t, mixing) - held * embeddings[t]
            step = _OVERSHOOT * slope / following
            embeddings[t] += step
            mixing[t] += self.mu * shares[t] * step
        return [embedding @ turn.T for embedding in embeddings]
