"""The steps from a query's features to its hits: project, sign and pack, scan, re-rank."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, HashedCorpus, Tag, folder_tag
from crossbits.collection.search.filters import folder_tags, having, label_tags
from crossbits.collection.search.hits import Hit
from crossbits.collection.search.query import Query, Term, project, read_query
from crossbits.collection.search.rerank import rerank
from crossbits.index.distances import hamming_distances
from crossbits.index.hamming import OneQueryIndex
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.validation import check_choice, check_count

SIDES = ("pictures", "texts")
SHORTLIST = 100  # at the least
_LONGEST_SHORTLIST = 500  # whose rows take about 8 ms to read and check
_SHORTLIST_A_CUBE_ROOT = 20


@dataclass(frozen=True)
class Answer:
    """The hits, and each stage that led to them."""

    hits: list[Hit]
    hit_codes: Codes  # in the order of `hits`
    has_more: bool  # whether a further page has hits
    query: Query
    projection: Matrix
    code: Codes
    side: int
    n_searched: int
    scan_seconds: float  # with the filters
    rerank_seconds: float
    shortlist: range  # the ranks, counted from 0, of the results that were re-ranked


def answer(
    hashed: HashedCorpus,
    query: Query | Sequence[Term],
    k: int = 10,
    *,
    find: str | None = None,
    labels: Sequence[str] = (),
    folder: str | os.PathLike[str] | None = None,
    offset: int = 0,
    radius: int | None = None,
    reranked: bool = True,
    weighted: bool = False,
    among: NDArray[np.bool_] | None = None,
) -> Answer:
    """Search the collection; `among` narrows it to some items. A shortlist is always a weighted one."""
    corpus = hashed.corpus
    end = check_count("k", k) + check_count("offset", offset, 0)
    query = query if isinstance(query, Query) else read_query(corpus, query)
    projection = project(hashed.model, query.parts)
    code = pack_signs(projection[None])
    started, side = time.perf_counter(), _side(corpus, query, find)
    allowed = corpus.findable[side] if among is None else corpus.findable[side] & among
    folders = set() if folder is None else folder_tags(corpus, folder)
    for tags in filter(None, (label_tags(corpus, labels), folders)):
        allowed = allowed & having(corpus, tags)
    n_searched = int(np.count_nonzero(allowed))
    if radius is not None:
        allowed = allowed & (
            hamming_distances(code, hashed.codes[side])[0] <= check_count("radius", radius, 0)
        )

    # Each shortlist is re-ranked by itself, so that a further page neither repeats nor loses a hit.
    length = max(k, shortlist_length(n_searched // _items_a_result(corpus, side))) if reranked else end
    wanted = -(-end // length) * length + 1
    scanned, ids = _scan(hashed, projection, side, allowed, wanted, weighted=weighted or reranked)
    (distances,) = hamming_distances(code, hashed.codes[side, ids])
    firsts = _first_of_each(corpus, side, ids)
    scan_ended = time.perf_counter()
    found: list[tuple[int, float]] = []
    starts = range(offset - offset % length, min(end, len(firsts)), length)
    for start in starts:
        places = _shortlist(corpus, side, ids, firsts, start, length)
        scores = scanned[places]
        if reranked:
            # Hamming order settles what features cannot: ties, and the ranks that each kind of item holds.
            places = places[np.lexsort((ids[places], distances[places]))]
            order, scores = rerank(hashed, query.parts, side, ids[places], is_typed=query.is_typed)
            places = places[order]
        shown = _first_of_each(corpus, side, ids[places])[max(offset - start, 0) : end - start]
        found += zip(places[shown].tolist(), scores[shown].tolist(), strict=True)
    seconds = (scan_ended - started, time.perf_counter() - scan_ended)
    hits = [
        _hit(corpus, rank, int(ids[place]), int(distances[place]), score, folders)
        for rank, (place, score) in enumerate(found, offset + 1)
    ]
    codes = hashed.codes[side, [hit.item for hit in hits]]
    stages = (query, projection, code[0], side, n_searched)
    shortlist = range(starts[0], min(starts[-1] + length, len(firsts))) if reranked and starts else range(0)
    return Answer(hits, codes, len(firsts) > end, *stages, *seconds, shortlist)


def shortlist_length(n_results: int) -> int:
    """Return how many of so many results are re-ranked together (docs/search.md gives what they hold)."""
    return min(max(SHORTLIST, round(_SHORTLIST_A_CUBE_ROOT * math.cbrt(n_results))), _LONGEST_SHORTLIST)


def _side(corpus: Corpus, query: Query, find: str | None) -> int:
    if find is not None:
        check_choice("find", find, SIDES)
        return SIDES.index(find)
    wanted = TEXTS if query.is_pictures_only else PICTURES
    return wanted if corpus.findable[wanted].any() else 1 - wanted


def _items_a_result(corpus: Corpus, side: int) -> int:
    return max(1, len(corpus.items) // max(len(corpus.thumbnails), 1)) if side == PICTURES else 1


def _scan(
    hashed: HashedCorpus,
    projection: Matrix,
    side: int,
    allowed: NDArray[np.bool_],
    wanted: int,
    *,
    weighted: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best items' scores and numbers, as far as it takes to hold `wanted` distinct results."""
    corpus, index = hashed.corpus, OneQueryIndex(hashed.codes[side])
    reach = wanted * _items_a_result(corpus, side)
    while True:
        count = min(reach, len(index) + 1)
        if weighted:
            (scores,), (ids,) = index.search_weighted(projection, count, allowed=allowed)
        else:
            (distances,), (ids,) = index.search(pack_signs(projection[None]), count, allowed=allowed)
            scores = -distances
        firsts = _first_of_each(corpus, side, ids)
        if len(firsts) >= wanted or len(ids) < reach:
            end = firsts[wanted] if len(firsts) > wanted else len(ids)
            return scores[:end], ids[:end]
        reach *= 2


def _first_of_each(corpus: Corpus, side: int, ids: np.ndarray) -> np.ndarray:
    """Return the places to show: a picture with several captions appears once, at its best."""
    if side == TEXTS:
        return np.arange(len(ids))
    return np.sort(np.unique(corpus.picture_of[ids], return_index=True)[1])


def _shortlist(
    corpus: Corpus, side: int, ids: np.ndarray, firsts: np.ndarray, start: int, length: int
) -> np.ndarray:
    """Return the places of `length` distinct results from the `start`th on, with their further captions."""
    places = np.arange(firsts[start], firsts[start + length] if start + length < len(firsts) else len(ids))
    if side == TEXTS:
        return places
    return places[~np.isin(corpus.picture_of[ids[places]], corpus.picture_of[ids[: firsts[start]]])]


def _hit(corpus: Corpus, rank: int, number: int, distance: int, score: float, folders: set[Tag]) -> Hit:
    item = corpus.items[number]
    # Of an item with copies, the one in the folder that was asked for.
    in_folder = tuple(origin for origin in item.origins if folder_tag(origin) in folders)
    path = next(iter(corpus.paths(replace(item, origins=in_folder + item.origins))), None)
    shown = (item.image, item.text, list(item.labels), distance, number, corpus.thumbnail(number))
    return Hit(rank, *shown, item.id, path, float(score))
