"""Tell a view whose features are in different units from one whose features merely differ in spread."""

import numpy as np

from crossbits.arrays import Matrix

_MOST_SPREAD_RATIO = 30


def scaling_for(*variances: Matrix) -> str:
    """Return "columns" if the quartiles of any view's spreads are far apart, else "auto"."""
    quartiles = [np.sqrt(np.quantile(view[view > 0], [0.25, 0.75])) for view in variances if view.any()]
    return "columns" if any(high > _MOST_SPREAD_RATIO * low for low, high in quartiles) else "auto"
