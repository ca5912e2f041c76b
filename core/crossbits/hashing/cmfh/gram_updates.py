"""UCMFH's updates (Algorithm 1), in a form that never touches the items.

Eq. 11 makes V linear in the features, V = sum of Z A over the views, so Z'V and V'V follow from the
Gram matrix. Bases are held transposed, (rank, n_bits), like the embeddings.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crossbits.hashing.common.pca import Axes, Spectrum
from crossbits.utils.arrays import Matrix


@dataclass(frozen=True)
class Factors:
    """The state after one iteration; each list has an entry a view."""

    mixing: list[Matrix]  # A, for the V that these U and W give
    correlations: list[Matrix]  # Z'V
    bases: list[Matrix]  # U'
    embeddings: list[Matrix]  # W
    objective: float


def random_factor(axes: Axes, n_bits: int, rng: np.random.Generator) -> Matrix:
    """Return a starting U' or W, drawn on the features so that it ignores the axes' arbitrary signs."""
    return axes.directions.T @ rng.standard_normal((len(axes.mean), n_bits)) / np.sqrt(n_bits)


def factorise(
    spectrum: Spectrum, n_bits: int, alphas: Matrix, mu: float, gamma: float, rng: np.random.Generator
) -> Iterator[Factors]:
    """Run Algorithm 1 from random U and W. From a random V, W could reproduce it and training stall."""
    bases = [random_factor(axes, n_bits, rng) for axes in spectrum.axes]
    embeddings = [random_factor(axes, n_bits, rng) for axes in spectrum.axes]
    return iterate(spectrum, bases, embeddings, alphas, mu, gamma)


def stiffness(basis: Matrix, ridge: float) -> Matrix:
    """Return UU' + ridge I, the curvature that one view gives an item's latent vector."""
    curvature = basis.T @ basis
    # The floor keeps it invertible with gamma = 0 and more bits than features.
    curvature.flat[:: len(curvature) + 1] += max(ridge, 1e-12 * np.trace(curvature), 1e-100)
    return curvature


def update_bases(latent_gram: Matrix, correlations: list[Matrix], gamma: float) -> list[Matrix]:
    """Return each view's U' given V'V and Z'V (Eq. 13)."""
    ridge = max(gamma, 1e-12 * np.trace(latent_gram), 1e-100)
    inverse = np.linalg.inv(latent_gram + ridge * np.eye(len(latent_gram)))
    return [correlation @ inverse for correlation in correlations]


def factorisation_loss(
    axes: Axes, basis: Matrix, correlation: Matrix, latent_gram: Matrix, gamma: float
) -> float:
    """Return |X - VU|^2 + gamma (|U|^2 + |V|^2) for one view."""
    residual = axes.energies.sum() + np.vdot(basis, basis @ latent_gram - 2 * correlation)
    return float(residual + gamma * (np.vdot(basis, basis) + np.trace(latent_gram)))


def iterate(
    spectrum: Spectrum, bases: list[Matrix], embeddings: list[Matrix], alphas: Matrix, mu: float, gamma: float
) -> Iterator[Factors]:
    """Yield the state after each round of updates to U, W and V, without end; the start sets the first V."""
    views = range(len(bases))
    energies = [axes.energies[:, None] for axes in spectrum.axes]
    regressors = [mu / (mu * energy + gamma) if mu else np.zeros_like(energy) for energy in energies]

    def update_latent() -> tuple[list[Matrix], list[Matrix], Matrix]:  # Eq. 11
        compliance = np.linalg.inv(sum(alphas[t] * stiffness(bases[t], mu + gamma) for t in views))
        mixing = [alphas[t] * (bases[t] + mu * embeddings[t]) @ compliance for t in views]
        correlations = spectrum.gram_times(mixing)
        return mixing, correlations, np.sum([mixing[t].T @ correlations[t] for t in views], axis=0)

    mixing, correlations, latent_gram = update_latent()
    while True:
        bases = update_bases(latent_gram, correlations, gamma)
        embeddings = [regressors[t] * correlations[t] for t in views]  # Eq. 15
        mixing, correlations, latent_gram = update_latent()
        objective = 0.0
        for t, embedding in enumerate(embeddings):  # Eq. 9
            loss = factorisation_loss(spectrum.axes[t], bases[t], correlations[t], latent_gram, gamma)
            misfit = np.trace(latent_gram) + np.vdot(embedding, energies[t] * embedding - 2 * correlations[t])
            objective += alphas[t] * (loss + mu * misfit + gamma * np.vdot(embedding, embedding))
        yield Factors(mixing, correlations, bases, embeddings, float(objective))
