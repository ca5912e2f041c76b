"""Small two-dimensional data sets, in which a hash function can be seen whole."""

import numpy as np

from crossbits.evaluation.dataset import Dataset
from crossbits.utils.arrays import Matrix

TOYS = ("blobs", "rings", "checkerboard")


def toy_dataset(name: str, n_items: int = 600, seed: int = 0) -> Dataset:
    """Return two views that share only each item's class.

    Lines separate the blobs. No line separates the rings, or the checkerboard's two colours.
    """
    rng = np.random.default_rng(seed)
    labels = np.arange(n_items) % {"blobs": 4, "rings": 3, "checkerboard": 2}[name]

    def view(turn: float) -> Matrix:
        if name == "rings":
            angles, radii = rng.uniform(0, 2 * np.pi, n_items), 0.4 + 0.8 * labels
        else:
            quarters = labels if name == "blobs" else labels + 2 * rng.integers(2, size=n_items)
            angles, radii = turn + np.pi / 2 * quarters, np.full(n_items, 1.5)
        noise = rng.normal(scale=0.09 if name == "rings" else 0.35, size=(n_items, 2))
        return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]) + noise

    return Dataset([view(np.pi / 4), view(2.0)], labels, name=name)
