"""Small steps that recur in the methods' updates."""

import numpy as np
import scipy
from numpy.typing import NDArray

from crossbits.utils.arrays import Matrix

_MOST_ROWS = 5_000


def signs(values: Matrix) -> Matrix:
    """Return +1 where a value is positive and -1 elsewhere, as a code's bits are."""
    return np.where(values > 0, 1.0, -1.0)


def polar(matrix: Matrix) -> Matrix:
    """Return the R with orthonormal columns (or rows, if it is wide) that maximises tr(R' matrix)."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def ridge_regression(inputs: Matrix, targets: Matrix, penalty: float) -> Matrix:
    """Return the W that minimises |targets - inputs W|^2 + penalty |W|^2."""
    return np.linalg.solve(inputs.T @ inputs + penalty * np.eye(inputs.shape[1]), inputs.T @ targets)


def squares(matrix: Matrix) -> float:
    """Return the sum of the squared entries, |matrix|^2."""
    return float(np.vdot(matrix, matrix))


def misfit(targets: Matrix, factors: Matrix, basis: Matrix) -> float:
    """Return |targets - factors basis|^2."""
    return squares(targets - factors @ basis)


def squared_distances(left: Matrix, right: Matrix) -> Matrix:
    """Return the squared Euclidean distance from each row of `left` to each row of `right`."""
    # scikit-learn's euclidean_distances takes 2.6 times as long in a fit, and 13 times for one query.
    distances = left @ right.T
    distances *= -2
    distances += np.einsum("ij,ij->i", left, left)[:, None]
    distances += np.einsum("ij,ij->i", right, right)
    return np.maximum(distances, 0, out=distances)


def itq_rotation(values: Matrix, n_bits: int, rng: np.random.Generator, n_iter: int = 30) -> Matrix:
    """Return R, (values' width, n_bits), that brings `values @ R` close to its own signs.

    R is orthogonal when square. With more bits than columns its rows are orthonormal, which spreads a
    small space over a longer code.
    """
    values = values[sample_rows(len(values), rng)]
    rotation = polar(rng.standard_normal((values.shape[1], n_bits)))
    for _ in range(n_iter):
        rotation = polar(values.T @ signs(values @ rotation))
    return rotation


def sample_rows(n_items: int, rng: np.random.Generator) -> slice | NDArray[np.intp]:
    """Return as many rows as a rotation needs, in ascending order."""
    if n_items <= _MOST_ROWS:
        return slice(None)
    return np.sort(rng.choice(n_items, _MOST_ROWS, replace=False))


def neighbor_graph(points: Matrix, n_neighbors: int) -> "scipy.sparse.csr_array":
    """Return exp(-d^2 / 2) between two items when either is among the other's nearest, and 0 elsewhere.

    The points should have a mean square length near 1.
    """
    from sklearn.neighbors import kneighbors_graph  # a slow import, which only training needs

    nearest = kneighbors_graph(points.astype(np.float32), min(n_neighbors, len(points) - 1), mode="distance")
    graph = scipy.sparse.csr_array(nearest, dtype=np.float64)
    graph.data = np.exp(-(graph.data**2) / 2)
    return graph.maximum(graph.T)
