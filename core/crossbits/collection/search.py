"""The steps from a query to its hits: decode, features, project, sign and pack, scan, re-rank."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.filters import folder_tags, having, label_tags
from crossbits.collection.ingest.sources.vector_files import check_vectors
from crossbits.collection.items import PICTURES, TEXTS, Corpus, FeatureRows, HashedCorpus, Tag, folder_tag
from crossbits.collection.rerank import rerank
from crossbits.features.pictures import PictureFile, decode_picture
from crossbits.features.words import check_text_length
from crossbits.hashing.base import pack_signs
from crossbits.index.distances import hamming_distances
from crossbits.index.hamming import OneQueryIndex
from crossbits.utils.arrays import Codes, Matrix, unit_rows
from crossbits.utils.validation import check_choice, check_count

SIDES = ("pictures", "texts")
SHORTLIST = 100  # at the least
_LONGEST_SHORTLIST = 500  # whose rows take about 8 ms to read and check
_SHORTLIST_A_CUBE_ROOT = 20

TextQuery: TypeAlias = str | np.ndarray
PictureQuery: TypeAlias = PictureFile | np.ndarray


@dataclass(frozen=True, kw_only=True)
class Term:
    """One part of a query: a text, a picture, or a stored item. A negative weight subtracts it."""

    text: TextQuery | None = None
    image: PictureQuery | None = None
    item: int | None = None
    weight: float = 1.0


@dataclass(frozen=True)
class Hit:
    """One result. `distance` is the Hamming distance, which need rise with `rank` only in Hamming order.

    `item` is a place in the collection as it is now, and `id` stays through every change. `path` is the
    original file, if there is one. `score` ordered the hits, highest first.
    """

    rank: int
    image: str | None
    text: str
    labels: list[str]
    distance: int
    item: int
    thumbnail: bytes = field(repr=False)
    id: int = field(default=0, compare=False)
    path: Path | None = field(default=None, compare=False)
    score: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Query:
    """A query's parts as (view, features, weight)."""

    parts: list[tuple[int, Matrix, float]]
    unknown_words: list[str]
    is_typed: bool = False  # whether any part was given as words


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
    seconds: float
    shortlist: int = 0  # how many results were re-ranked together


def answer(
    hashed: HashedCorpus,
    terms: Sequence[Term],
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
    started, corpus = time.perf_counter(), hashed.corpus
    end = check_count("k", k) + check_count("offset", offset, 0)
    query = read_query(corpus, terms)
    # At unit length, each part has the say that its weight gives it, whatever its view's scale.
    projection = np.sum(
        [weight * unit_rows(hashed.model.project(row[None], view))[0] for view, row, weight in query.parts],
        axis=0,
    )
    code = pack_signs(projection[None])
    side = _side(corpus, terms, find)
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
    found: list[tuple[int, float]] = []
    for start in range(offset - offset % length, min(end, len(firsts)), length):
        places = _shortlist(corpus, side, ids, firsts, start, length)
        scores = scanned[places]
        if reranked:
            # Hamming order settles what features cannot: ties, and the ranks that each kind of item holds.
            places = places[np.lexsort((ids[places], distances[places]))]
            order, scores = rerank(hashed, query.parts, side, ids[places], is_typed=query.is_typed)
            places = places[order]
        shown = _first_of_each(corpus, side, ids[places])[max(offset - start, 0) : end - start]
        found += zip(places[shown].tolist(), scores[shown].tolist(), strict=True)
    hits = [
        _hit(corpus, rank, int(ids[place]), int(distances[place]), score, folders)
        for rank, (place, score) in enumerate(found, offset + 1)
    ]
    codes = hashed.codes[side, [hit.item for hit in hits]]
    stages = (query, projection, code[0], side, n_searched)
    shortlist = min(length, len(firsts)) * reranked
    return Answer(hits, codes, len(firsts) > end, *stages, time.perf_counter() - started, shortlist)


def shortlist_length(n_results: int) -> int:
    """Return how many of so many results are re-ranked together (docs/search.md gives what they hold)."""
    return min(max(SHORTLIST, round(_SHORTLIST_A_CUBE_ROOT * math.cbrt(n_results))), _LONGEST_SHORTLIST)


def read_query(corpus: Corpus, terms: Sequence[Term]) -> Query:
    """Return the features of each of a query's terms."""
    is_typed = any(isinstance(term.text, str) and term.weight > 0 for term in terms)
    encoder, query, refusals = corpus.encoder, Query([], [], is_typed), []
    for term in terms:
        if sum(part is not None for part in (term.text, term.image, term.item)) != 1 or not np.isfinite(
            term.weight
        ):
            raise ValueError("A term takes exactly one of text, image and item, and a finite weight.")
        if term.item is not None:
            check_items(corpus, [term.item])
            # In a shared space the picture says it all, and does so for uncaptioned items too.
            views = np.flatnonzero(corpus.described[:, term.item])[: 1 if encoder.shared_space else 2]
            found = [(int(view), corpus.features(view, np.array([term.item]))[0]) for view in views]
        elif isinstance(term.text, str):
            if not term.text.strip():
                raise ValueError("The query is empty; type a word or give a picture.")
            check_text_length(term.text)
            unknown = encoder.unknown_words(term.text)
            try:
                encoder.check_query(term.text)
            except ValueError as error:  # left out, unless nothing else is left to search for
                refusals += [error] * (term.weight > 0)
                query.unknown_words.extend(unknown or [term.text])
                continue
            query.unknown_words.extend(unknown)
            found = [(TEXTS, encoder.text_features([term.text])[0])]
        elif term.text is not None:
            found = [(TEXTS, _own_vector(term.text, corpus.text_features))]
        elif isinstance(term.image, np.ndarray):
            found = [(PICTURES, _own_vector(term.image, corpus.picture_features))]
        else:
            assert term.image is not None
            found = [(PICTURES, encoder.picture_features([encoder.prepare(decode_picture(term.image))])[0])]
        query.parts.extend((view, row, term.weight / len(found)) for view, row in found if term.weight)
    if not any(weight > 0 for _, _, weight in query.parts):
        if not refusals:
            raise ValueError(
                "There is nothing to search for; give a text or a picture with a weight above 0."
            )
        raise ValueError(f"{refusals[0]}{new_words_advice(corpus)}")
    return query


def new_words_advice(corpus: Corpus) -> str:
    """Return what to add to a message about unknown words, if they may be in captions added since."""
    is_behind = corpus.history.n_changed and corpus.encoder.has_vocabularies
    return " If a new caption has the word, crossbits retrain will teach it." if is_behind else ""


def check_items(corpus: Corpus, items: Sequence[int]) -> None:
    """Refuse an item number that the collection does not have."""
    if wrong := [item for item in items if item not in range(len(corpus.items))]:
        raise ValueError(
            f"There is no item {wrong[0]!r}; items are numbered from 0 to {len(corpus.items) - 1}."
        )


def _own_vector(vector: np.ndarray, stored: FeatureRows) -> Matrix:
    rows = check_vectors(np.asarray(vector), "The query")
    if rows.shape != (1, stored.shape[1]):
        raise ValueError(
            f"The query must be one vector of {stored.shape[1]} values, got shape {np.shape(vector)}."
        )
    return rows[0]


def _side(corpus: Corpus, terms: Sequence[Term], find: str | None) -> int:
    if find is not None:
        check_choice("find", find, SIDES)
        return SIDES.index(find)
    wanted = TEXTS if all(term.image is not None for term in terms) else PICTURES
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
