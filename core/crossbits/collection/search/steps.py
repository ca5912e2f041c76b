"""From a query's features to its hits: project, sign and pack, scan, re-rank. reference.py is the plain form.

Beyond that, it filters and pages, and a picture with several captions is several items but one result.
"""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.items import PICTURES, SIDES, TEXTS, Corpus, HashedCorpus, Tag, take
from crossbits.collection.search.chance import SampledDistances
from crossbits.collection.search.filters import folder_tags, has_any, label_tags
from crossbits.collection.search.hits import Hit, Hits, Trace
from crossbits.collection.search.query import Query, project
from crossbits.features.encoder import Candidates
from crossbits.index.codes import hamming_distances
from crossbits.index.hamming import OneQueryIndex
from crossbits.utils.arrays import Matrix, pack_signs
from crossbits.utils.threads import one_blas_thread
from crossbits.utils.validation import check_choice, check_count

# A ranking is an array of these, best first. `result` is equal for items that are shown as one hit.
RANKED = np.dtype([("item", np.intp), ("result", np.intp), ("distance", np.intp), ("score", float)])
_SHORTEST_SHORTLIST, _LONGEST_SHORTLIST = 100, 2_000


@dataclass(frozen=True, eq=False)
class Request:
    """Which hits, among which items, and in which order: the options of `Collection.search`."""

    k: int = 10
    offset: int = 0
    find: str | None = None
    labels: Sequence[str] = ()
    folder: str | os.PathLike[str] | None = None
    radius: int | None = None
    reranked: bool = True
    weighted: bool = False

    def __post_init__(self) -> None:
        check_count("k", self.k)
        check_count("offset", self.offset, 0)
        if self.find is not None:
            check_choice("find", self.find, SIDES)
        if self.radius is not None:
            check_count("radius", self.radius, 0)


@one_blas_thread()  # its products are small, and idle threads would spin
def search(hashed: HashedCorpus, query: Query, request: Request) -> Hits:
    corpus, view = hashed.corpus, _view_to_search(hashed.corpus, query, request.find)
    page = range(int(request.offset), int(request.offset) + int(request.k))  # of ranks, counted from 0

    # Project, sign and pack.
    projection = project(hashed.hasher, query.vectors)
    (code,) = pack_signs(projection[None])

    # Filter.
    started, allowed = time.perf_counter(), corpus.findable[view]
    folders = set() if request.folder is None else folder_tags(corpus, request.folder)
    if folders:
        allowed = allowed & has_any(corpus, folders)
    if request.labels:
        allowed = allowed & has_any(corpus, label_tags(corpus, request.labels))
    n_searched = int(np.count_nonzero(allowed))
    if request.radius is not None:
        allowed = allowed & (hamming_distances(code, hashed.codes[view])[0] <= request.radius)

    # Scan, for one result more than is needed, which shows whether there is a further page.
    weighted = request.weighted or request.reranked
    spans = _shortlists(page, n_searched // _items_a_result(corpus, view)) if request.reranked else [page]
    ranking = scan(hashed, projection, view, allowed, spans[-1].stop + 1, weighted)
    firsts = _firsts(ranking)
    shortlists = [_at_ranks(ranking, firsts, ranks) for ranks in spans]
    scanned = time.perf_counter()

    # Re-rank.
    if request.reranked:
        shortlists = [rerank(hashed, query, view, shortlist) for shortlist in shortlists]
    reranked = time.perf_counter()

    # Hits.
    ordered = np.concatenate(shortlists)
    shown = ordered[_firsts(ordered)][page.start - spans[0].start :][: len(page)]
    sampled = SampledDistances.of(hashed, projection, view, weighted)
    trace = Trace(
        query=query,
        projection=projection,
        code=code,
        view=view,
        n_searched=n_searched,
        scan_seconds=scanned - started,
        rerank_seconds=reranked - scanned,
        shortlist=range(spans[0].start, min(spans[-1].stop, len(firsts))) if request.reranked else range(0),
        sampled=sampled,
        nearest=sampled.distances_of(ranking["score"][firsts], projection),
        has_more=len(firsts) > page.stop,
    )
    return Hits(_hits(hashed, shown, page.start + 1, folders, trace), trace)


def scan(
    hashed: HashedCorpus, projection: Matrix, view: int, allowed: NDArray, n_results: int, weighted: bool
) -> NDArray:
    """Return a ranking of the allowed items by their codes, long enough to hold so many distinct results."""
    corpus, codes, code = hashed.corpus, hashed.codes[view], pack_signs(projection[None])
    index, n_items = OneQueryIndex(codes), n_results * _items_a_result(corpus, view)
    mask = None if allowed.all() else allowed
    while True:
        k = min(n_items, len(index) + 1)
        if weighted:
            (scores,), (items,) = index.search_weighted(projection, k, allowed=mask)
        else:
            (distances,), (items,) = index.search(code, k, allowed=mask)
            scores = -distances
        results = corpus.picture_of[items] if view == PICTURES else items
        if len(items) < n_items or len(set(results.tolist())) >= n_results:
            columns = items, results, hamming_distances(code, codes[items])[0], scores
            return np.asarray(np.rec.fromarrays(columns, dtype=RANKED))
        n_items *= 2


def rerank(hashed: HashedCorpus, query: Query, view: int, shortlist: NDArray) -> NDArray:
    """Return a ranking in the order of its items' similarity to the query, by their real-valued features.

    Cosines within one view run far higher than those across views, and so would favour any item that has
    the query's view. The shortlist is therefore split by which views its items have, and each kind is sorted
    within the ranks that it holds in Hamming order, which also settles ties.
    """
    corpus, shortlist = hashed.corpus, shortlist[np.lexsort((shortlist["item"], shortlist["distance"]))]
    has = corpus.has_features[:, shortlist["item"]]
    if corpus.encoder.shared_space:
        has[1 - view] = False  # a caption must give its picture no advantage
    kinds, n_commonest = has[PICTURES] + 2 * has[TEXTS], 0
    scores = np.zeros(len(shortlist))
    for kind in sorted(set(kinds.tolist()) - {0}):
        ranks = np.flatnonzero(kinds == kind)
        views = np.flatnonzero(has[:, ranks[0]]).tolist()
        rows = {own: corpus.features(own, shortlist["item"][ranks]) for own in views}
        candidates = Candidates(rows, view, corpus.means, hashed.hasher.project)
        similarities = _similarities(corpus, query, candidates)
        best_first = np.argsort(-similarities, kind="stable")
        shortlist[ranks] = shortlist[ranks[best_first]]
        # Scores are the commonest kind's, so that they fall with the rank. Others' are interpolated.
        if len(ranks) > n_commonest:
            scores = np.interp(np.arange(len(shortlist)), ranks, similarities[best_first])
            n_commonest = len(ranks)
    shortlist["score"] = scores
    return shortlist


def _similarities(corpus: Corpus, query: Query, candidates: Candidates) -> Matrix:
    """Return the weighted mean of the cosines with each part of the query, each scaled to unit spread."""
    cosines, weights = [], []
    for view, features, weight in query.vectors:
        cosines.append(corpus.encoder.similarity(view, features, candidates, is_typed=query.is_typed))
        # Among the nearest only, so that a longer shortlist does not shift the balance between the parts.
        weights.append(weight / float(cosines[-1][:_SHORTEST_SHORTLIST].std() or 1))
    return np.array(weights) @ np.array(cosines) / np.abs(weights).sum()


def shortlist_length(n_results: int) -> int:
    """Return how many of so many results are re-ranked together.

    `python -m benchmarks.search.shortlist --validation` shows what other lengths hold. Past 500 it grows
    only as fast as keeps a query quicker than comparing all the features.
    """
    length = max(min(20 * math.cbrt(n_results), 500), 2 * math.sqrt(n_results))
    return min(max(_SHORTEST_SHORTLIST, round(length)), _LONGEST_SHORTLIST)


def _shortlists(page: range, n_results: int) -> list[range]:
    """Return the ranks of each shortlist that a page overlaps. They are fixed, so no page repeats a hit."""
    length = max(len(page), shortlist_length(n_results))
    return [range(start, start + length) for start in range(page.start // length * length, page.stop, length)]


def _firsts(ranking: NDArray) -> NDArray[np.intp]:
    """Return the index of each result's best item, rising."""
    return np.sort(np.unique(ranking["result"], return_index=True)[1])


def _at_ranks(ranking: NDArray, firsts: NDArray[np.intp], ranks: range) -> NDArray:
    """Return the stretch of a ranking that holds some results, without the items of better results."""
    start, stop = (firsts[rank] if rank < len(firsts) else len(ranking) for rank in (ranks.start, ranks.stop))
    stretch = ranking[start:stop]
    return stretch[~np.isin(stretch["result"], ranking["result"][:start])] if start else stretch


def _view_to_search(corpus: Corpus, query: Query, find: str | None) -> int:
    if find is not None:
        return SIDES.index(find)
    wanted = TEXTS if query.is_pictures_only else PICTURES
    return wanted if corpus.findable[wanted].any() else 1 - wanted


def _items_a_result(corpus: Corpus, view: int) -> int:
    return max(1, len(corpus.items) // max(corpus.n_pictures, 1)) if view == PICTURES else 1


def _hits(hashed: HashedCorpus, shown: NDArray, rank: int, folders: set[Tag], trace: Trace) -> list[Hit]:
    corpus, hits = hashed.corpus, list[Hit]()
    # The codes say how many stand out, and the order says which, so they are always the first hits.
    n_standing_out = int(np.count_nonzero(trace.nearest < trace.sampled.threshold()))
    items = take(corpus.items, shown["item"])
    pictures = [item.picture for item in items if item.picture is not None]
    thumbnails: dict[int | None, bytes] = dict(zip(pictures, take(corpus.thumbnails, pictures), strict=True))
    for item, (number, _, distance, score) in zip(items, shown.tolist(), strict=True):
        # Of an item with copies, the one in the folder that was asked for.
        origins = tuple(sorted(item.origins, key=lambda origin: Tag.of_folder(origin) not in folders))
        hit = Hit(
            rank=rank,
            image=item.image,
            text=item.text,
            labels=list(item.labels),
            distance=distance,
            item=number,
            thumbnail=thumbnails.get(item.picture, b""),
            id=item.id,
            path=next(iter(corpus.paths(replace(item, origins=origins))), None),
            score=score,
            stands_out=rank <= n_standing_out,
            code=hashed.codes[trace.view, number].copy(),
        )
        hits.append(hit)
        rank += 1
    return hits
