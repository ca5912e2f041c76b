"""UCMFH's updates (Algorithm 1), in a form that never touches the items.

Eq. 11 makes V linear in the features, V = sum of Z A over the views, so Z'V and V'V follow from the
Gram matrix. Bases are held transposed, (rank, n_bits), like the embeddings.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crossbits.arrays import Matrix
from crossbits.hashing.spectrum import Axes, Spectrum

INIT = [1.0, 1.0]


@dataclass(frozen=True)
class Factors:
    """The state after one iteration; each list has an entry a view."""

    mixing: list[Matrix]  # A
    correlations: list[Matrix]  # Z'V
    bases: list[Matrix]  # U'
    embeddings: list[Matrix]  # W
    objective: float


def random_factor(axes: Axes, n_bits: int, rng: np.random.Generator) -> Matrix:
    """Return a starting U' or W, drawn on the features so that it ignores the axes' arbitrary signs."""
    return axes.directions.T @ rng.standard_normal((len(axes.mean), n_bits)) / np.sqrt(n_bits)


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
    """Yield the state after each round of updates to V, U and W, without end."""
    views = range(len(bases))
    energies = [axes.energies[:, None] for axes in spectrum.axes]
    while True:
        compliance = np.linalg.inv(sum(alphas[t] * stiffness(bases[t], mu + gamma) for t in views))
        mixing = [alphas[t] * (bases[t] + mu * embeddings[t]) @ compliance for t in views]  # Eq. 11
        correlations = spectrum.gram_times(mixing)
        latent_gram = np.sum([mixing[t].T @ correlations[t] for t in views], axis=0)
        bases = update_bases(latent_gram, correlations, gamma)
        embeddings = [
            correlations[t] * (mu / (mu * energies[t] + gamma) if mu else 0) for t in views
        ]  # Eq. 15
        objective = 0.0
        for t in views:  # Eq. 9
            misfit = np.trace(latent_gram) + np.vdot(
                embeddings[t], energies[t] * embeddings[t] - 2 * correlations[t]
            )
            loss = factorisation_loss(spectrum.axes[t], bases[t], correlations[t], latent_gram, gamma)
            objective += alphas[t] * (loss + mu * misfit + gamma * np.vdot(embeddings[t], embeddings[t]))
        yield Factors(mixing, correlations, bases, embeddings, float(objective))
