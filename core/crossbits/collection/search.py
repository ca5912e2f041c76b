"""The steps from a query to its hits: decode, features, project, sign and pack, scan, re-rank."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.ingest.sources.vectors import check_vectors
from crossbits.collection.items import PICTURES, TEXTS, Corpus, HashedCorpus
from crossbits.collection.rerank import rerank
from crossbits.features.pictures import PictureFile, decode_picture
from crossbits.features.words import check_text_length
from crossbits.hashing.base import pack_signs
from crossbits.index import HammingIndex
from crossbits.utils.arrays import Codes, Matrix, unit_rows
from crossbits.utils.validation import check_choice, check_count

SIDES = ("pictures", "texts")
SHORTLIST = 100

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
    """One result. `distance` is the Hamming distance; after re-ranking it need not rise with `rank`."""

    rank: int
    image: str | None
    text: str
    labels: list[str]
    distance: int
    item: int
    thumbnail: bytes = field(repr=False)


@dataclass(frozen=True)
class Query:
    """A query's parts as (view, features, weight)."""

    parts: list[tuple[int, Matrix, float]]
    unknown_words: list[str]


@dataclass(frozen=True)
class Answer:
    """The hits, and each stage that led to them."""

    hits: list[Hit]
    hit_codes: Codes
    query: Query
    projection: Matrix
    code: Codes
    side: int
    n_searched: int
    seconds: float


def answer(
    hashed: HashedCorpus,
    terms: Sequence[Term],
    k: int = 10,
    *,
    find: str | None = None,
    labels: Sequence[str] = (),
    radius: int | None = None,
    reranked: bool = True,
    among: NDArray[np.bool_] | None = None,
) -> Answer:
    """Search the collection; `among` narrows it to some items."""
    started, corpus = time.perf_counter(), hashed.corpus
    check_count("k", k)
    query = read_query(corpus, terms)
    # At unit length, each part has the say that its weight gives it, whatever its view's scale.
    projection = np.sum(
        [weight * unit_rows(hashed.model.project(row[None], view))[0] for view, row, weight in query.parts],
        axis=0,
    )
    code = pack_signs(projection[None])
    side = _side(corpus, terms, find)
    allowed = corpus.findable[side] & _labelled(corpus, labels) & (True if among is None else among)
    distances, ids = _scan(hashed, code, side, allowed, max(k, SHORTLIST) if reranked else k, radius)
    if reranked and len(ids):
        order = rerank(hashed, query.parts, side, ids)
        distances, ids = distances[order], ids[order]
    places = _first_of_each(corpus, side, ids)[:k]
    hits = [_hit(corpus, rank, int(ids[i]), int(distances[i])) for rank, i in enumerate(places, 1)]
    stages = (hashed.codes[side, ids[places]], query, projection, code[0], side, int(allowed.sum()))
    return Answer(hits, *stages, time.perf_counter() - started)


def read_query(corpus: Corpus, terms: Sequence[Term]) -> Query:
    """Return the features of each of a query's terms."""
    encoder, query, refusals = corpus.encoder, Query([], []), []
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
        nothing = ValueError(
            "There is nothing to search for; give a text or a picture with a weight above 0."
        )
        raise next(iter(refusals), nothing)
    return query


def check_items(corpus: Corpus, items: Sequence[int]) -> None:
    """Refuse an item number that the collection does not have."""
    if wrong := [item for item in items if item not in range(len(corpus.items))]:
        raise ValueError(
            f"There is no item {wrong[0]!r}; items are numbered from 0 to {len(corpus.items) - 1}."
        )


def _own_vector(vector: np.ndarray, stored: Matrix) -> Matrix:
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


def _labelled(corpus: Corpus, labels: Sequence[str]) -> NDArray[np.bool_]:
    mask = np.full(len(corpus.items), not labels)
    for label in labels:
        if label not in corpus.label_members:
            known = ", ".join(list(corpus.label_members)[:20]) or "none"
            raise ValueError(f"No item has the label {label!r}. The labels are: {known}.")
        mask[corpus.label_members[label]] = True
    return mask


def _scan(
    hashed: HashedCorpus, code: Codes, side: int, allowed: NDArray[np.bool_], wanted: int, radius: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest items, as far as it takes to hold `wanted` distinct results."""
    corpus, index = hashed.corpus, HammingIndex(hashed.codes[side])
    reach = (
        wanted * max(1, len(corpus.items) // max(len(corpus.thumbnails), 1)) if side == PICTURES else wanted
    )
    while True:
        (distances,), (ids,) = index.search(code, min(reach, len(index) + 1), radius=radius, allowed=allowed)
        distances, ids = distances[ids >= 0], ids[ids >= 0]
        firsts = _first_of_each(corpus, side, ids)
        if len(firsts) >= wanted or len(ids) < reach:
            end = firsts[wanted] if len(firsts) > wanted else len(ids)
            return distances[:end], ids[:end]
        reach *= 2


def _first_of_each(corpus: Corpus, side: int, ids: np.ndarray) -> np.ndarray:
    """Return the places to show: a picture with several captions appears once, at its best."""
    if side == TEXTS:
        return np.arange(len(ids))
    return np.sort(np.unique(corpus.picture_of[ids], return_index=True)[1])


def _hit(corpus: Corpus, rank: int, number: int, distance: int) -> Hit:
    item = corpus.items[number]
    return Hit(rank, item.image, item.text, list(item.labels), distance, number, corpus.thumbnail(number))
