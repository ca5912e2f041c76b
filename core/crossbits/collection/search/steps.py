"""From a query's features to its hits: project, scan, re-rank and page. reference.py is the plain form."""

import math
import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.items import (
    PICTURES,
    SIDES,
    TEXTS,
    Corpus,
    HashedCorpus,
    Tag,
    folder_tag,
    take,
)
from crossbits.collection.search.chance import Crowd
from crossbits.collection.search.hits import Hit, Hits, Trace
from crossbits.collection.search.query import Query, project
from crossbits.collection.search.ranking import Ranking, rerank
from crossbits.collection.search.request import Request, allowed_items, folder_tags
from crossbits.index.codes import hamming_distances
from crossbits.index.hamming import OneQueryIndex
from crossbits.utils.arrays import Matrix, pack_signs
from crossbits.utils.threads import one_blas_thread

_SHORTEST_SHORTLIST, _LONGEST_SHORTLIST = 100, 2_000


@one_blas_thread()  # its products are small, and idle threads would spin
def search(hashed: HashedCorpus, query: Query, request: Request) -> Hits:
    """Search a collection."""
    corpus, page = hashed.corpus, request.page

    # Project.
    projection = project(hashed.hasher, query.parts)
    (code,) = pack_signs(projection[None])

    # Scan.
    started, side = time.perf_counter(), _side(corpus, query, request.find)
    folders = folder_tags(corpus, request.folder)
    allowed = allowed_items(corpus, side, request, folders)
    n_searched = int(np.count_nonzero(allowed))
    if request.radius is not None:
        allowed = allowed & (hamming_distances(code, hashed.codes[side])[0] <= request.radius)
    needed = _shortlists_of(page, n_searched // _items_a_result(corpus, side)) if request.reranked else [page]
    ranking = scan(hashed, projection, side, allowed, needed[-1].stop + 1, request.is_scan_weighted)
    parts = [ranking.at_ranks(ranks) for ranks in needed]
    scanned = time.perf_counter()

    # Re-rank.
    if request.reranked:
        parts = [rerank(hashed, query, side, part) for part in parts]
    reranked = time.perf_counter()

    # Page.
    shown = Ranking.joined(parts).best_of_each()[page.start - needed[0].start :][: len(page)]
    crowd = Crowd.of(hashed, projection, side, request.is_scan_weighted)
    n_found = len(ranking.first_places)
    trace = Trace(
        query=query,
        projection=projection,
        code=code,
        side=side,
        n_searched=n_searched,
        scan_seconds=scanned - started,
        rerank_seconds=reranked - scanned,
        shortlist=range(needed[0].start, min(needed[-1].stop, n_found)) if request.reranked else range(0),
        crowd=crowd,
        nearest=crowd.distances_of(ranking.scores[ranking.first_places], projection),
        has_more=n_found > page.stop,
    )
    return Hits(_hits(hashed, shown, page.start + 1, folders, trace), trace)


def scan(
    hashed: HashedCorpus,
    projection: Matrix,
    side: int,
    allowed: NDArray[np.bool_],
    n_results: int,
    weighted: bool,
) -> Ranking:
    """Return the nearest items by their codes, as far as it takes to hold so many distinct results."""
    corpus, codes, code = hashed.corpus, hashed.codes[side], pack_signs(projection[None])
    index, n_items = OneQueryIndex(codes), n_results * _items_a_result(corpus, side)
    mask = None if allowed.all() else allowed
    while True:
        k = min(n_items, len(index) + 1)
        if weighted:
            (scores,), (items,) = index.search_weighted(projection, k, allowed=mask)
        else:
            (scores,), (items,) = index.search(code, k, allowed=mask)
            scores = -scores
        results = corpus.picture_of[items] if side == PICTURES else items
        ranking = Ranking(items, results, hamming_distances(code, codes[items])[0], scores)
        if len(ranking.first_places) >= n_results or len(items) < n_items:
            return ranking
        n_items *= 2


def shortlist_length(n_results: int) -> int:
    """Return how many of so many results are re-ranked together.

    `python -m benchmarks.search.shortlist --validation` shows what other lengths hold. Past 500 it grows
    only as fast as keeps a query quicker than comparing all the features.
    """
    length = max(min(20 * math.cbrt(n_results), 500), 2 * math.sqrt(n_results))
    return min(max(_SHORTEST_SHORTLIST, round(length)), _LONGEST_SHORTLIST)


def _shortlists_of(page: range, n_results: int) -> list[range]:
    """Return the ranks of those that a page lies in. Each is re-ranked alone, so that pages never overlap."""
    length = max(len(page), shortlist_length(n_results))
    return [range(start, start + length) for start in range(page.start // length * length, page.stop, length)]


def _side(corpus: Corpus, query: Query, find: str | None) -> int:
    if find is not None:
        return SIDES.index(find)
    wanted = TEXTS if query.is_pictures_only else PICTURES
    return wanted if corpus.findable[wanted].any() else 1 - wanted


def _items_a_result(corpus: Corpus, side: int) -> int:
    return max(1, len(corpus.items) // max(corpus.n_pictures, 1)) if side == PICTURES else 1


def _hits(
    hashed: HashedCorpus, shown: Ranking, first_rank: int, folders: set[Tag], trace: Trace
) -> list[Hit]:
    corpus, hits = hashed.corpus, list[Hit]()
    # The codes say how many stand out, and the order says which. So one line parts the hits in any order.
    n_standing = int(np.count_nonzero(trace.nearest < trace.crowd.line()))
    columns = shown.items.tolist(), shown.distances.tolist(), shown.scores.tolist()
    pictures = [picture for picture in corpus.picture_of[shown.items].tolist() if picture >= 0]
    thumbnails: dict[int | None, bytes] = dict(zip(pictures, take(corpus.thumbnails, pictures), strict=True))
    for item, number, distance, score in zip(take(corpus.items, shown.items), *columns, strict=True):
        # Of an item with copies, the one in the folder that was asked for.
        origins = tuple(sorted(item.origins, key=lambda origin: folder_tag(origin) not in folders))
        path = next(iter(corpus.paths(replace(item, origins=origins))), None)
        rank = first_rank + len(hits)
        hits.append(
            Hit(
                rank=rank,
                image=item.image,
                text=item.text,
                labels=list(item.labels),
                distance=distance,
                item=number,
                thumbnail=thumbnails.get(item.picture, b""),
                id=item.id,
                path=path,
                score=float(score),
                stands_out=rank <= n_standing,
                code=hashed.codes[trace.side, number].copy(),
            )
        )
    return hits
