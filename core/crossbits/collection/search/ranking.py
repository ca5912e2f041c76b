"""Items in order, and their re-ranking by real-valued features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.items import HashedCorpus
from crossbits.collection.search.query import Query
from crossbits.features.encoder import Candidates
from crossbits.utils.arrays import Matrix

# The nearest, so that a longer shortlist does not shift the balance between a query's parts.
_SPREAD_FROM = 100


@dataclass(frozen=True, eq=False)
class Ranking:
    """Four columns, with the best item in the first place."""

    items: NDArray[np.intp]
    results: NDArray[np.integer]  # equal for items that are shown as one hit
    distances: NDArray[np.integer]  # Hamming's
    scores: Matrix | NDArray[np.integer]

    def __getitem__(self, places: Any) -> "Ranking":
        return Ranking(self.items[places], self.results[places], self.distances[places], self.scores[places])

    @staticmethod
    def joined(parts: Sequence["Ranking"]) -> "Ranking":
        """Return one after the other."""
        columns = ((part.items, part.results, part.distances, part.scores) for part in parts)
        return Ranking(*map(np.concatenate, zip(*columns, strict=True)))

    @cached_property
    def first_places(self) -> NDArray[np.intp]:
        """Where each result first appears, by its rank."""
        return np.sort(np.unique(self.results, return_index=True)[1])

    def best_of_each(self) -> "Ranking":
        """Return each result once, at its best."""
        return self[self.first_places]

    def at_ranks(self, ranks: range) -> "Ranking":
        """Return some results, with those of their further items that lie among them."""
        places = np.append(self.first_places, len(self.items))
        start, stop = (places[min(rank, len(places) - 1)] for rank in (ranks.start, ranks.stop))
        part = self[start:stop]
        return part[~np.isin(part.results, self.results[:start])] if start else part


def rerank(hashed: HashedCorpus, query: Query, side: int, shortlist: Ranking) -> Ranking:
    """Return the shortlist in the order of its items' similarity to the query.

    Cosines within one view run far higher than those across views, and so would favour any item that has
    the query's view. The shortlist is therefore split by which views its items have, and each kind is sorted
    within the ranks that it holds in Hamming order, which also settles ties.

    Scores are those of the commonest kind, so that they fall with the rank. An item of another kind takes a
    value between its neighbours'.
    """
    corpus, shortlist = hashed.corpus, shortlist[np.lexsort((shortlist.items, shortlist.distances))]
    has = corpus.described[:, shortlist.items]
    if corpus.encoder.shared_space:
        has[1 - side] = False  # a caption must give its picture no advantage
    kinds, ranks = has[0] + 2 * has[1], np.arange(len(shortlist.items))
    order, commonest = ranks.copy(), ranks[:0]
    its_scores: Matrix = np.zeros(0)
    for kind in sorted(set(kinds.tolist()) - {0}):
        places = np.flatnonzero(kinds == kind)
        views = np.flatnonzero(has[:, places[0]]).tolist()
        rows = {view: corpus.features(view, shortlist.items[places]) for view in views}
        candidates = Candidates(rows, side, corpus.means, hashed.hasher.project)
        scores = _scores(hashed, query, candidates)
        best_first = np.argsort(-scores, kind="stable")
        order[places] = places[best_first]
        if len(places) > len(commonest):
            commonest, its_scores = places, scores[best_first]
    scores = np.interp(ranks, commonest, its_scores) if len(commonest) else np.zeros(len(ranks))
    return replace(shortlist[order], scores=scores)


def _scores(hashed: HashedCorpus, query: Query, candidates: Candidates) -> Matrix:
    """Return the weighted mean of the parts' cosines, each of them scaled to unit spread."""
    cosines, weights = [], []
    for view, features, weight in query.parts:
        cosines.append(hashed.corpus.encoder.similarity(view, features, candidates, is_typed=query.is_typed))
        weights.append(weight / float(cosines[-1][:_SPREAD_FROM].std() or 1))
    return np.array(weights) @ np.array(cosines) / np.abs(weights).sum()
