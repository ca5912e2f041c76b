"""How a view is scaled before it is factorised. A view's scale acts as its weight in the objective."""

import numpy as np

from crossbits.arrays import Matrix

SCALINGS = ("auto", "views", "columns", "none")
CAP = 3.0
POWER = 0.0
SIZE = 1.0
SHRINK = 1.0


def column_factors(variances: Matrix, scaling: str) -> Matrix:
    """Return what each centred column is multiplied by."""
    varies = variances > 0
    if scaling == "none" or not varies.any():
        return np.ones(len(variances))
    spreads = np.sqrt(variances[varies])
    factors = np.zeros(len(variances))
    if scaling == "columns":
        factors[varies] = 1 / spreads
    elif scaling == "auto":
        factors[varies] = 1 / np.maximum(spreads, CAP * np.median(spreads))
    else:
        factors[varies] = 1 / spreads.max()
    return factors / np.linalg.norm(factors[varies] * spreads) * SIZE * len(spreads) ** -POWER


def whitening_gains(energies: Matrix, n_features: int, whiten: float) -> Matrix:
    """Return what each principal axis is multiplied by; the view keeps its total variance."""
    if whiten == 0 or len(energies) == 0:
        return np.ones(len(energies))
    gains = (energies / energies.sum() + SHRINK / n_features) ** (-whiten / 2)
    return gains * np.sqrt(energies.sum() / (energies @ gains**2))
