"""A search's first steps: from a query's terms to their features, and from those to one projection."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, NamedTuple, TypeAlias

import numpy as np
import regex
from PIL import Image

from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, Projector
from crossbits.features.pictures import PictureFile, as_picture_file, decode_picture
from crossbits.features.words import check_text_length, split_words, stem
from crossbits.sources.vectors import check_vectors
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.messages import hinted
from crossbits.utils.validation import check_kind, check_type, short_repr

TextQuery: TypeAlias = str | np.ndarray
PictureQuery: TypeAlias = PictureFile | Image.Image | IO[bytes] | np.ndarray

_MINUS = regex.compile(r"(?<!\S)-([\p{L}\p{Extended_Pictographic}]\S*)")  # not "ice-cream", "-5" or a dash
_MINUS_WEIGHT = 0.5  # as on the search page; at 1, "apple -red" finds whatever is least red
_RETRAIN = hinted("If a new caption has the word, retrain to learn it.", "crossbits retrain")
_CANCELS = "The query cancels itself out: it subtracts all that it adds."


class NoKnownWord(ValueError):
    """No word of a query is in the collection's texts, or near to one that is."""


@dataclass(frozen=True, kw_only=True)
class Term:
    """One part of a query: a text, a picture, or a stored item's id. A negative weight subtracts it."""

    text: TextQuery | None = None
    image: "PictureQuery | Query | None" = None  # a Query is a picture that has been read already
    id: int | None = None
    weight: float = 1.0


class QueryVector(NamedTuple):
    """A term's features in one view."""

    view: int
    features: Matrix
    weight: float


@dataclass
class Query:
    """A query as features, which any model of the collection can project."""

    vectors: list[QueryVector] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how it was read, in sentences
    is_typed: bool = False  # whether any part was given as words
    is_pictures_only: bool = False
    seconds: float = 0.0  # that feature extraction took

    @classmethod
    def of_features(cls, view: int, features: Matrix) -> "Query":
        return cls([QueryVector(view, features, 1.0)])


def read_query(corpus: Corpus, terms: Sequence[Term]) -> Query:
    """Decode a query's terms and extract their features."""
    started, encoder = time.perf_counter(), corpus.encoder
    for term in terms:
        _check_term(term)
    query = Query(is_pictures_only=all(term.image is not None for term in terms))
    left_out, unreadable, has_new_words = list[str](), list[str](), False
    for term in [part for given in terms for part in split_subtracted(given, query.notes)]:
        if isinstance(term.text, str):
            reading = encoder.read(term.text)
            query.is_typed |= bool(term.weight > 0)
            query.notes += reading.notes
            left_out += reading.left_out or ([term.text] if reading.is_empty else [])
            has_new_words |= _has_unlearned_texts(corpus) and bool(encoder.unknown_words(reading.text))
            if reading.is_empty:  # left out, unless nothing else is left to search for
                if term.weight > 0:
                    unreadable.append(term.text)
                continue
            views = {TEXTS: encoder.query_features(reading)}
        else:
            views = _features(corpus, term)
        if term.weight:
            query.vectors += [QueryVector(view, row, term.weight / len(views)) for view, row in views.items()]
    if not any(part.weight > 0 for part in query.vectors):
        raise _nothing_to_search_for(corpus, unreadable)
    if any(part.weight < 0 for part in query.vectors) and _cancel_out(query.vectors):
        raise ValueError(_CANCELS)
    if left_out:
        why = "Not learned from this collection's texts" if encoder.has_vocabularies else "No words"
        query.notes.append(f"{why}, so left out: {', '.join(left_out)}.")
    if has_new_words:
        query.notes.append(_RETRAIN)
    query.notes = list(dict.fromkeys(query.notes))
    query.seconds = time.perf_counter() - started
    query.seconds += sum(term.image.seconds for term in terms if isinstance(term.image, Query))
    return query


def _features(corpus: Corpus, term: Term) -> dict[int, Matrix]:
    """Return by view the features of a term that is not typed words."""
    encoder = corpus.encoder
    if isinstance(term.image, Query):
        return {PICTURES: term.image.vectors[0].features}
    if term.image is not None and not isinstance(term.image, np.ndarray):
        picture = encoder.trimmed(decode_picture(as_picture_file(term.image)))
        return {PICTURES: encoder.picture_features([encoder.prepare(picture)])[0]}
    if term.id is not None:
        number = corpus.check_id(term.id)
        return {view: corpus.features(view, np.array([number]))[0] for view in item_views(corpus, number)}
    view, given = (PICTURES, term.image) if term.text is None else (TEXTS, term.text)
    vector, width = np.asarray(given), (corpus.picture_features, corpus.text_features)[view].shape[1]
    if vector.dtype.kind not in "biuf" or not vector.ndim:
        wanted = "image must be a picture" if view == PICTURES else "text must be a string"
        raise ValueError(f"{wanted} or a vector of numbers, got {short_repr(given)}.")
    rows = check_vectors(vector, "The query")
    if rows.shape != (1, width):
        raise ValueError(f"The query must be one vector of {width} values, got shape {vector.shape}.")
    return {view: rows[0]}


def project(model: Projector, vectors: Sequence[QueryVector]) -> Matrix:
    """Return the real values whose signs are a query's code.

    The model's joint code assumes one item behind both views, so the words would drown the picture. Asked
    for two of the sample's concepts, it found both in 3% of queries, and this sum in 63%.
    """
    # At unit length, each part counts by its weight, whatever its view's scale.
    return np.sum([weight * unit_rows(model.project(row[None], view))[0] for view, row, weight in vectors], 0)


def split_subtracted(term: Term, notes: list[str]) -> list[Term]:
    """Return "apple -red" as two terms of opposite signs, and note that. Other terms stay as they are."""
    if not isinstance(term.text, str) or not _MINUS.search(term.text):
        return [term]
    rest, minus = _MINUS.sub("", term.text).strip(), " ".join(_MINUS.findall(term.text))
    notes.append(f"{minus}, {'subtracted' if term.weight >= 0 else 'added'}.")
    added = set(map(stem, split_words(rest)))
    if added and added <= set(map(stem, split_words(minus))):
        raise ValueError(_CANCELS)
    subtracted = Term(text=minus, weight=-_MINUS_WEIGHT * term.weight)
    return [Term(text=rest, weight=term.weight), subtracted] if rest else [subtracted]


def item_views(corpus: Corpus, number: int) -> list[int]:
    """Return the views by which a stored item serves as a query."""
    # In a shared space the picture is enough, and uncaptioned items have one too.
    views = np.flatnonzero(corpus.has_features[:, number]).tolist()
    return views[:1] if corpus.encoder.shared_space else views


def _check_term(term: Term) -> None:
    check_type("terms", term, Term, 'a list of Term, such as [Term(text="red")]')
    check_kind("a number", optional=False, weight=term.weight)
    n_given = sum(part is not None for part in (term.text, term.image, term.id))
    if n_given != 1 or not np.isfinite(term.weight):
        raise ValueError("A term takes exactly one of text, image and id, and a finite weight.")
    if isinstance(term.text, str):
        if not term.text.strip():
            raise ValueError("The query is empty; type a word or give a picture.")
        check_text_length(term.text)
        if regex.search(r"\p{Cs}", term.text):  # what Python makes of a stray byte in an argument
            raise ValueError("The query holds a byte that is not valid UTF-8; type it again.")


def _nothing_to_search_for(corpus: Corpus, unreadable: Sequence[str]) -> ValueError:
    if not unreadable:
        return ValueError("There is nothing to search for; give a text or a picture with a weight above 0.")
    quoted = f"query “{unreadable[0][:80]}”"
    if not corpus.encoder.has_vocabularies:
        return ValueError(f"The {quoted} holds no word; type one or give a picture.")
    cause = f"No known word in the {quoted}: no text in this collection has its words, or any like them."
    if _has_unlearned_texts(corpus):
        cause = hinted(f"{cause} {_RETRAIN}", "crossbits retrain")
    return NoKnownWord(cause)


def _cancel_out(vectors: Sequence[QueryVector]) -> bool:
    largest = max(abs(part.weight) for part in vectors)
    sums: dict[int, Matrix] = {}
    for view, features, weight in vectors:
        sums[view] = sums.get(view, 0) + weight / largest * unit_rows(features.astype(np.float64))
    return bool(max(map(np.linalg.norm, sums.values())) < 1e-4)


def _has_unlearned_texts(corpus: Corpus) -> bool:
    return bool(corpus.history.n_changed and corpus.encoder.has_vocabularies)
