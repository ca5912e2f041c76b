"""What each score comes to, exactly, when the database is ranked at random."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln


def chance_of_any(n_matches: NDArray[np.intp], n_items: int, depth: int) -> NDArray[np.float64]:
    """Return the chance that at least one of each query's matches is among the first `depth` items."""
    others = n_items - n_matches
    # C(others, depth) / C(n_items, depth); gammaln is infinite where too few others fill the list.
    log_none = gammaln(others + 1) - gammaln(others - depth + 1)
    return 1 - np.exp(log_none - (gammaln(n_items + 1) - gammaln(n_items - depth + 1)))


def chance_average_precision(n_matches: NDArray[np.intp], n_items: int, depth: int) -> NDArray[np.float64]:
    """Return each query's expected AP over the first `depth` items.

    With h > 0 hits placed at random in R places it is (h (1 - H/R) + H - 1) / (R - 1), for H the R-th
    harmonic number. That is linear in h, so the mean of h and the chance of h > 0 are enough.
    """
    if depth == 1:
        return n_matches / n_items
    harmonic = np.sum(1 / np.arange(1, depth + 1))
    by_hits = (depth - harmonic) * n_matches / n_items
    return (by_hits + (harmonic - 1) * chance_of_any(n_matches, n_items, depth)) / (depth - 1)
