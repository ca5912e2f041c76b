"""Recall from real values, which shows what the sign costs."""

import numpy as np

from crossbits.evaluation.chance import chance_of_any
from crossbits.evaluation.metrics import Measure
from crossbits.utils.arrays import Matrix, unit_rows


def cosine_recall(
    queries: Matrix, database: Matrix, query_groups: np.ndarray, database_groups: np.ndarray, k: int = 10
) -> Measure:
    """Return the share of queries with an item of their own group among the k of highest cosine."""
    matches = query_groups[:, None] == database_groups
    # A seeded shuffle breaks ties, so constant vectors score at chance.
    order = np.random.default_rng(0).permutation(len(database))
    nearest = order[np.argsort(-unit_rows(queries) @ unit_rows(database[order]).T, kind="stable")[:, :k]]
    chance = chance_of_any(matches.sum(axis=1), len(database), min(k, len(database)))
    return Measure(
        float(np.take_along_axis(matches, nearest, axis=1).any(axis=1).mean()), float(np.mean(chance))
    )
