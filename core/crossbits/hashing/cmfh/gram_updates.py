"""UCMFH's updates (Algorithm 1), in a form that never touches the items.

From reference.py to here: Z is a view's features on its principal axes, so Z'Z is diagonal, and Eq. 15's
inverse is a division. Eq. 11 makes V linear in the features, V = sum of Z A over the views. Eqs. 9, 13 and 15
use V only through Z'V and V'V, which therefore follow from the Gram matrix. U is held transposed, like W.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crossbits.hashing.common.pca import JointPCA, PrincipalAxes
from crossbits.utils.arrays import Matrix


@dataclass(frozen=True)
class Factors:
    """The state after one iteration; each list has an entry a view."""

    mixing: list[Matrix]  # A, for the V that these U and W give
    correlations: list[Matrix]  # Z'V
    bases: list[Matrix]  # U'
    embeddings: list[Matrix]  # W
    objective: float


def random_factor(axes: PrincipalAxes, n_bits: int, rng: np.random.Generator) -> Matrix:
    """Return a starting U' or W, drawn on the features so that it ignores the axes' arbitrary signs."""
    return axes.directions.T @ rng.standard_normal((len(axes.mean), n_bits)) / np.sqrt(n_bits)


def random_start(pca: JointPCA, n_bits: int, rng: np.random.Generator) -> tuple[list[Matrix], list[Matrix]]:
    """Return each view's first U' and W. From a random V instead, W could reproduce it and training stall."""
    bases = [random_factor(axes, n_bits, rng) for axes in pca.axes]
    return bases, [random_factor(axes, n_bits, rng) for axes in pca.axes]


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


def iterate(
    pca: JointPCA, bases: list[Matrix], embeddings: list[Matrix], alphas: Matrix, mu: float, gamma: float
) -> Iterator[Factors]:
    """Yield the state after each round of updates to U, W and V, without end; the start sets the first V."""
    views = range(len(bases))
    eigenvalues = [axes.eigenvalues[:, None] for axes in pca.axes]
    regressors = [
        mu / (mu * eigenvalue + gamma) if mu else np.zeros_like(eigenvalue) for eigenvalue in eigenvalues
    ]

    def update_latent() -> tuple[list[Matrix], list[Matrix], Matrix]:  # Eq. 11
        inverse = np.linalg.inv(sum(alphas[t] * denominator(bases[t], mu + gamma) for t in views))
        mixing = [alphas[t] * (bases[t] + mu * embeddings[t]) @ inverse for t in views]
        correlations = pca.gram_times(mixing)
        return mixing, correlations, np.sum([mixing[t].T @ correlations[t] for t in views], axis=0)

    mixing, correlations, latent_gram = update_latent()
    while True:
        bases = update_bases(latent_gram, correlations, gamma)
        embeddings = [regressors[t] * correlations[t] for t in views]  # Eq. 15
        mixing, correlations, latent_gram = update_latent()
        objective = 0.0
        for t, embedding in enumerate(embeddings):  # Eq. 9
            loss = factorisation_loss(pca.axes[t], bases[t], correlations[t], latent_gram, gamma)
            misfit = np.trace(latent_gram) + np.vdot(
                embedding, eigenvalues[t] * embedding - 2 * correlations[t]
            )
            objective += alphas[t] * (loss + mu * misfit + gamma * np.vdot(embedding, embedding))
        yield Factors(mixing, correlations, bases, embeddings, float(objective))
