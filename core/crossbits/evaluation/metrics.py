"""Scores and curves of a Hamming ranking, each beside its chance level."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.special import gammaln

from crossbits.hashing.common.labels import count_labels, is_membership, shared_labels
from crossbits.index import hamming_distances
from crossbits.utils.arrays import Codes, Matrix, unit_rows
from crossbits.utils.validation import check_count

_PAIRS_AT_ONCE = 1 << 19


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


class Measure(NamedTuple):
    value: float
    chance: float


@dataclass(frozen=True, eq=False)
class Curves:
    """The papers' curves, as means over the queries that have a match. Chance is one precision for all."""

    recall: NDArray[np.float64]
    precision_at_recall: NDArray[np.float64]
    n: NDArray[np.intp]
    precision_at_n: NDArray[np.float64]
    radius: NDArray[np.intp]
    precision_by_radius: NDArray[np.float64]  # A query that finds nothing within the radius counts 0.
    recall_by_radius: NDArray[np.float64]
    matching_pairs: NDArray[np.int64]  # Pairs at each distance in `radius`.
    other_pairs: NDArray[np.int64]
    chance: float


@dataclass(eq=False)
class Ranking:
    """Query codes against database codes. Ties are shuffled for each query, from `seed`.

    Labels take any form that `Dataset` takes, and two items match when they share one.
    A cut-off past the database's size means the whole database.
    """

    query_codes: Codes
    database_codes: Codes
    query_labels: Any
    database_labels: Any
    seed: int = 0
    n_bits: int | None = None
    direction: str = ""
    protocol: str = ""

    def __post_init__(self) -> None:
        for name in ("query_codes", "database_codes"):
            given = getattr(self, name)
            if not (isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype == np.uint8):
                remedy = "np.packbits(values > 0, axis=1) makes them"
                raise ValueError(f"{name} must be packed codes, uint8 of shape (items, bytes); {remedy}.")
        sizes = [len(self.query_codes), len(self.database_codes)]
        sides = self.query_labels, self.database_labels
        if 0 in sizes or any(side is None for side in sides) or list(map(count_labels, sides)) != sizes:
            shapes = [np.asarray(side, dtype=object).shape for side in sides]
            raise ValueError(
                f"Scoring needs queries and a database, with labels for each code; got {sizes[0]} and "
                f"{sizes[1]} codes, and labels of shapes {shapes[0]} and {shapes[1]}."
            )
        are_matrices = all(map(is_membership, sides)) and sides[0].shape[1] == sides[1].shape[1]
        self._members = list(map(scipy.sparse.csr_array, sides)) if are_matrices else shared_labels(sides)

    def mean_average_precision(self, cutoff: int | None = None) -> Measure:
        """Return mAP over the first `cutoff` items (CMFH Eq. 34), or over the whole database.

        AP divides by the matches found within the cut-off, and a query that finds none counts 0.
        """
        depth = len(self.database_codes) if cutoff is None else cutoff
        return self._measure(depth, _average_precision, chance_average_precision)

    def recall_at(self, k: int) -> Measure:
        """Return the share of queries with at least one match in the first k items."""
        return self._measure(k, lambda hits: hits.any(axis=1), chance_of_any)

    def precision_at(self, n: int) -> Measure:
        """Return the mean share of matches among the first n items."""
        return self._measure(n, lambda hits: hits.mean(axis=1), lambda matches, items, _: matches / items)

    def curves(self, n_points: int = 20) -> Curves:
        """Return precision by recall and by N, at `n_points` each, and precision and recall by radius."""
        check_count("n_points", n_points)
        n_items, steps = len(self.database_codes), np.arange(1, n_points + 1)
        n = np.unique(np.geomspace(1, n_items, n_points).round().astype(np.intp))
        radius = np.arange((self.n_bits or 8 * self.query_codes.shape[1]) + 1)
        at_recall, at_n, counts = [], [], []
        for distances, matches, keys in self._keys():
            scored = matches.any(axis=1)
            hits = (np.sort(keys[scored]) & 1).astype(bool)
            n_matches = hits.sum(axis=1, keepdims=True)
            needed = -(-n_matches * steps // n_points)
            places = np.nonzero(hits)[1][np.cumsum(n_matches)[:, None] - n_matches + needed - 1]
            at_recall.append(needed / (places + 1))
            at_n.append(np.cumsum(hits, axis=1)[:, n - 1] / n)
            cells = (np.arange(len(hits))[:, None] * 2 + matches[scored]) * len(radius) + distances[scored]
            counts.append(np.bincount(cells.ravel(), minlength=len(hits) * 2 * len(radius)))
        others, matching = np.concatenate(counts).reshape(-1, 2, len(radius)).swapaxes(0, 1)
        if not len(matching):
            raise ValueError("No query has a match in the database, so there is no curve; use more items.")
        found = np.cumsum(matching, axis=1)
        return Curves(
            recall=steps / n_points,
            precision_at_recall=np.concatenate(at_recall).mean(axis=0),
            n=n,
            precision_at_n=np.concatenate(at_n).mean(axis=0),
            radius=radius,
            precision_by_radius=np.mean(found / np.maximum(found + np.cumsum(others, axis=1), 1), axis=0),
            recall_by_radius=np.mean(found / found[:, -1:], axis=0),
            matching_pairs=matching.sum(axis=0),
            other_pairs=others.sum(axis=0),
            chance=float(found[:, -1].mean() / n_items),
        )

    def _measure(self, cutoff: int, score: Callable[..., Any], chance: Callable[..., Any]) -> Measure:
        """Return the means over the queries of `score(hits)` and `chance(n_matches, n_items, depth)`."""
        n_items, scores, chances = len(self.database_codes), [], []
        depth = min(check_count("The cut-off", cutoff), n_items)
        for _, matches, keys in self._keys():
            if depth < n_items:
                keys.partition(depth)
            scores.append(score((np.sort(keys[:, :depth]) & 1).astype(bool)))
            chances.append(chance(np.count_nonzero(matches, axis=1), n_items, depth))
        return Measure(float(np.concatenate(scores).mean()), float(np.concatenate(chances).mean()))

    def _keys(self) -> Iterator[tuple[NDArray[np.int32], NDArray[np.bool_], NDArray[np.uint32]]]:
        """Yield, for a few queries at a time, distances, matches, and keys that sort into the ranking.

        A key holds the distance, then random bits, then the match, so no argsort is needed.
        """
        rng = np.random.default_rng(self.seed)
        queries, by_class = self._members[0], self._members[1].T.tocsr()
        distance_bits = (8 * self.query_codes.shape[1]).bit_length()
        step = max(1, _PAIRS_AT_ONCE // len(self.database_codes))
        for first in range(0, len(self.query_codes), step):
            matches = (queries[first : first + step] @ by_class).toarray()
            distances = hamming_distances(self.query_codes[first : first + step], self.database_codes)
            keys = rng.integers(1 << 32, size=distances.shape, dtype=np.uint32)
            keys >>= distance_bits + 1
            keys <<= 1
            keys |= distances.view(np.uint32) << 32 - distance_bits
            keys |= matches
            yield distances, matches, keys


def _average_precision(hits: NDArray[np.bool_]) -> NDArray[np.float64]:
    found, places = np.cumsum(hits, axis=1), np.arange(1, hits.shape[1] + 1)
    return (found * hits / places).sum(axis=1) / np.maximum(found[:, -1], 1)


def cosine_recall(
    queries: Matrix, database: Matrix, query_groups: np.ndarray, database_groups: np.ndarray, k: int = 10
) -> Measure:
    """Return the share of queries with an item of their own group among the k of highest cosine."""
    matches = query_groups[:, None] == database_groups
    # A seeded shuffle breaks ties, so constant vectors score at chance.
    order = np.random.default_rng(0).permutation(len(database))
    nearest = order[np.argsort(-unit_rows(queries) @ unit_rows(database[order]).T, kind="stable")[:, :k]]
    chance = chance_of_any(matches.sum(axis=1), len(database), min(k, len(database)))
    is_found = np.take_along_axis(matches, nearest, axis=1).any(axis=1)
    return Measure(float(is_found.mean()), float(chance.mean()))
