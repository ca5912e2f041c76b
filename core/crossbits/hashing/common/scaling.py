"""How a view is scaled before it is factorised.

Scale is not neutral in the objective: it acts as the view's weight, and it sets how hard gamma bites.
"""

import numpy as np

from crossbits.utils.arrays import Matrix

SCALINGS = ("auto", "views", "columns", "none")

# docs/measurements/tuning.md sets the first two, and the power, beside other values.
ROW_LENGTH = 0.15
_WIDEST_COLUMN = 3.0  # times the median column's spread
_LEAST_SUM_OF_SQUARES = 40.0
_NARROW_VIEW_POWER = 1 / 3
_WHITENING_RIDGE = 4.0
_MOST_SPREAD_RATIO = 30


def scaling_for(*variances: Matrix) -> str:
    """Return "columns" if any view's spreads lie so far apart that its units must differ, else "auto"."""
    quartiles = [np.sqrt(np.quantile(view[view > 0], [0.25, 0.75])) for view in variances if view.any()]
    return "columns" if any(high > _MOST_SPREAD_RATIO * low for low, high in quartiles) else "auto"


def column_factors(variances: Matrix, scaling: str, length: float = 1.0) -> Matrix:
    """Return what each centred column is multiplied by, for rows of root mean square `length`."""
    varies = variances > 0
    if scaling == "none" or not varies.any():
        return np.ones(len(variances))
    spreads = np.sqrt(variances[varies])
    factors = np.zeros(len(variances))
    if scaling == "columns":
        factors[varies] = 1 / spreads
    elif scaling == "auto":
        factors[varies] = 1 / np.maximum(spreads, _WIDEST_COLUMN * np.median(spreads))
    else:
        factors[varies] = 1 / spreads.max()
    return factors * length / np.linalg.norm(factors[varies] * spreads)


def row_lengths(widths: list[int], n_items: int, scaling: str, typical: float) -> Matrix:
    """Return the root mean square length that each view's rows are scaled to."""
    if scaling != "auto":
        return np.ones(len(widths))
    # A narrow view is usually the more distilled one, as topics are beside a bag of visual words.
    relative_lengths = np.array(widths, dtype=np.float64) ** -_NARROW_VIEW_POWER
    # Few items get longer rows, or the paper's gamma would shrink most of V away.
    length = max(typical, np.sqrt(_LEAST_SUM_OF_SQUARES / n_items))
    return length * relative_lengths / np.exp(np.log(relative_lengths).mean())


def whitening_gains(eigenvalues: Matrix, n_items: int, whiten: float) -> Matrix:
    """Return what each principal axis is multiplied by; the view keeps its total variance."""
    if whiten == 0 or len(eigenvalues) == 0:
        return np.ones(len(eigenvalues))
    gains = (eigenvalues / eigenvalues.sum() + _WHITENING_RIDGE / n_items) ** (-whiten / 2)
    return gains * np.sqrt(eigenvalues.sum() / (eigenvalues @ gains**2))
