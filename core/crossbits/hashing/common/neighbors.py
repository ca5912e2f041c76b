"""The nearest-neighbour graph, for the methods that keep a view's local structure."""

import numpy as np
import scipy.sparse

from crossbits.utils.arrays import Matrix

_CHUNK = 512


def neighbor_graph(points: Matrix, n_neighbors: int) -> scipy.sparse.csr_array:
    """Return exp(-d^2 / 2) between two items when either is among the other's nearest, and 0 elsewhere.

    The points should have a mean square length near 1.
    """
    graph = _nearest_neighbors(points, n_neighbors)
    graph.data = np.exp(-graph.data / 2)
    return graph.maximum(graph.T)


def _nearest_neighbors(points: Matrix, n_neighbors: int) -> scipy.sparse.csr_array:
    """Return an n-by-n sparse matrix whose row i holds the squared distances to i's nearest other items."""
    n_items = len(points)
    count = min(n_neighbors, n_items - 1)
    points = points.astype(np.float32)
    squares = np.einsum("ij,ij->i", points, points)
    columns, distances = np.empty((n_items, count), dtype=np.intp), np.empty((n_items, count))
    for start in range(0, n_items, _CHUNK):
        rows = np.arange(start, min(start + _CHUNK, n_items))
        # An item's own square is the same along its row, so it is added after the choice.
        partial = (-2 * points[rows]) @ points.T
        partial += squares
        partial[rows - start, rows] = np.inf
        columns[rows] = np.argpartition(partial, count - 1, axis=1)[:, :count]
        distances[rows] = np.take_along_axis(partial, columns[rows], axis=1) + squares[rows, None]
    starts = np.arange(n_items + 1) * count
    return scipy.sparse.csr_array((np.maximum(distances, 0).ravel(), columns.ravel(), starts), (n_items,) * 2)
