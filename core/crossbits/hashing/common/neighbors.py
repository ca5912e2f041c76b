"""The nearest-neighbour graph, for the methods that keep a view's local structure."""

import numpy as np
import scipy.sparse

from crossbits.utils.arrays import Matrix


def neighbor_graph(points: Matrix, n_neighbors: int) -> scipy.sparse.csr_array:
    """Return exp(-d^2 / 2) between two items when either is among the other's nearest, and 0 elsewhere.

    The points should have a mean square length near 1.
    """
    from sklearn.neighbors import kneighbors_graph  # a slow import, which only training needs

    nearest = kneighbors_graph(points.astype(np.float32), min(n_neighbors, len(points) - 1), mode="distance")
    graph = scipy.sparse.csr_array(nearest, dtype=np.float64)
    graph.data = np.exp(-(graph.data**2) / 2)
    return graph.maximum(graph.T)
