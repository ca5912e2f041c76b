"""A collection's or a source's pairs as plain matrices, for evaluation and the playground."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy
from numpy.typing import NDArray

from crossbits.collection import named, opening, places
from crossbits.collection.ingest.extraction import Checkpoint, Extractor
from crossbits.collection.ingest.file_cache import FileCache
from crossbits.collection.ingest.pipeline import choose_encoder, list_first_source, new_corpus
from crossbits.collection.ingest.selection import Rows
from crossbits.collection.model.items import (
    PICTURES,
    TEXTS,
    Corpus,
    HashedCorpus,
    Item,
    keys_of,
    take,
    with_codes,
)
from crossbits.collection.sample import load_sample
from crossbits.collection.store.draft import new_draft
from crossbits.evaluation import Dataset
from crossbits.evaluation.splits import sample_rows
from crossbits.features.classic import ClassicEncoder
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import decode_picture
from crossbits.features.registry import OwnVectors
from crossbits.features.sift import Descriptors
from crossbits.features.visual_words import PictureDescriptors, SiftSettings, VisualWords, extract_descriptors
from crossbits.hashing.base import Hasher
from crossbits.sources.folder_labels import splits_by_folder
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import Progress, silent

# One coarse grid: a tenth of the full cost, and small enough to keep in memory.
_QUICK = SiftSettings(sampling="dense", cells=(10,))
_VOCABULARY_PICTURES = 120
_ROWS_READ = 20_000  # of a large collection, to draw a sample from


def describe_thumbnails(corpus: Corpus) -> list[PictureDescriptors]:
    """Return the descriptors of each picture, which do not depend on the vocabulary."""
    descriptions = []
    for thumbnail in corpus.thumbnails:
        try:
            descriptions.append(extract_descriptors(decode_picture(thumbnail), _QUICK))
        except ValueError:  # too faint to survive as a thumbnail
            descriptions.append(
                PictureDescriptors(
                    [Descriptors(np.zeros((0, 128)), np.zeros((0, 3)))], np.ones(108) / 108**0.5
                )
            )
    return descriptions


def with_visual_words(
    corpus: Corpus, n_words: int, described: Callable[[], list[PictureDescriptors]]
) -> Corpus:
    """Return the corpus with pictures described by so many visual words, and any colours that it had.

    The stored words are pooled. Only if they are too few is `described` asked for `describe_thumbnails`.
    """
    assert isinstance(corpus.encoder, ClassicEncoder) and corpus.encoder.visual_words
    stored = corpus.encoder.visual_words
    settings = replace(_QUICK, n_words=n_words, colour_weight=stored.settings.colour_weight)
    if n_words <= stored.n_words:
        words, features = stored.pooled(n_words, corpus.picture_features[:])
    else:
        descriptions = described()
        words = VisualWords.learn(
            descriptions[:: len(descriptions) // _VOCABULARY_PICTURES or 1], settings, 0
        )
        features = np.array([words.histogram(description) for description in descriptions])
    encoder = replace(corpus.encoder, sift=words.settings, visual_words=words, fisher=None, space=None)
    return replace(corpus, encoder=encoder, picture_features=features.astype(np.float16))


def with_topics(corpus: Corpus, n_topics: int) -> Corpus:
    """Return the corpus with texts described as in the papers, by this many topics alone."""
    assert isinstance(corpus.encoder, ClassicEncoder) and corpus.encoder.topic_model
    texts = [item.text for item in corpus.items]
    model, features = corpus.encoder.topic_model.with_topics_alone(texts, n_topics)
    encoder = replace(corpus.encoder, topics=model.settings, topic_model=model, space=None)
    return replace(corpus, encoder=encoder, text_features=features.astype(np.float16))


def with_both(pictures: Corpus, texts: Corpus) -> Corpus:
    """Return the first corpus's picture features with the second's text features."""
    assert isinstance(pictures.encoder, ClassicEncoder) and isinstance(texts.encoder, ClassicEncoder)
    encoder = replace(
        pictures.encoder, topics=texts.encoder.topics, topic_model=texts.encoder.topic_model, space=None
    )
    return replace(pictures, encoder=encoder, text_features=texts.text_features)


class PairedFeatures:
    """One row for each of some items that have both a picture and a text. `items` gives their numbers."""

    def __init__(
        self,
        whole: Corpus,
        items: NDArray[np.intp],
        notes: Sequence[str] = (),
        queries: NDArray[np.intp] | None = None,
    ) -> None:
        if not len(items):
            raise ValueError(
                "No item has both a picture and a text, so there are no pairs to learn from or score."
            )
        self._whole, self.items, self.encoder = whole, items, whole.encoder
        self._notes, self._queries = notes, queries

    @property
    def label_names(self) -> list[str]:
        """The rows' labels in order, which is that of a data set's columns."""
        return sorted({label for row in self.labels or () for label in row})

    @cached_property
    def labels(self) -> list[tuple[str, ...]] | None:
        """Each row's labels, if there are at least two."""
        labels = [item.labels for item in take(self._whole.items, self.items)]
        return labels if len({label for row in labels for label in row}) > 1 else None

    @cached_property
    def views(self) -> list[Matrix]:
        """The pictures' and the texts' features."""
        return [self._whole.features(view, self.items) for view in (PICTURES, TEXTS)]

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """One number a row. Rows that share a picture or a group share a number."""
        pictures, first = self._whole.picture_of[self.items], dict[str, int]()
        partners = [
            first.setdefault(item.group, picture) if item.group else picture
            for item, picture in zip(take(self._whole.items, self.items), pictures, strict=True)
        ]
        shape = (self._whole.n_pictures,) * 2
        links = scipy.sparse.coo_array((np.ones(len(pictures)), (pictures, partners)), shape=shape)
        return scipy.sparse.csgraph.connected_components(links, directed=False)[1][pictures].astype(np.intp)

    def item(self, row: int) -> Item:
        """Return one row's item."""
        return self._whole.items[self.items[row]]

    def thumbnail(self, row: int) -> bytes:
        """Return one row's thumbnail as WebP, or no bytes."""
        return self._whole.thumbnail(self.items[row])

    def take(self, rows: NDArray[np.intp]) -> "PairedFeatures":
        """Return some of the rows."""
        return PairedFeatures(self._whole, self.items[rows], self._notes, self._queries)

    def sampled(self, n_items: int | None) -> "PairedFeatures":
        """Return the rows or, if there are more than `n_items`, always the same sample of their groups."""
        if n_items is None or len(self.items) <= n_items:
            return self
        thinned = self.take(np.arange(0, len(self.items), len(self.items) // max(n_items, _ROWS_READ) or 1))
        return thinned.take(sample_rows(thinned.groups, n_items))

    def dataset(self, name: str) -> Dataset:
        """Return the rows' features, labels and groups, and any split of their source's."""
        test = None if self._queries is None else np.isin(self.items, self._queries)
        return Dataset(self.views, self.labels, self.groups, test, name, notes=self._notes)

    def with_visual_words(self, n_words: int) -> "PairedFeatures":
        """Return the rows with their pictures described by this many visual words, and their colours."""
        return _all_of(with_visual_words(self.corpus, n_words, lambda: self._descriptions))

    def with_topics(self, n_topics: int) -> "PairedFeatures":
        """Return the rows with their texts described by this many topics alone."""
        return _all_of(with_topics(self.corpus, n_topics))

    def with_texts_of(self, other: "PairedFeatures") -> "PairedFeatures":
        """Return these rows' pictures with the same rows' texts as `other` describes them."""
        return _all_of(with_both(self.corpus, other.corpus))

    def hashed(self, model: Hasher, trained: NDArray[np.intp]) -> HashedCorpus:
        """Return all the items that the rows came from, under a model fitted on the rows `trained`."""
        return with_codes(self._whole, model, self.items[trained])

    @cached_property
    def corpus(self) -> Corpus:
        """Just its rows, in memory."""
        return self._whole.only(self.items)

    @cached_property
    def _descriptions(self) -> list[PictureDescriptors]:
        return describe_thumbnails(self.corpus)


def paired_features(
    path: str | Path, progress: Progress | None = None, encoder: str | None = None, *, own_split: bool = True
) -> PairedFeatures:
    """Return the pairs of a stored collection, or of a source. `encoder` is for a source or the sample."""
    place = named.locate(str(path))
    if named.is_sample(str(path)):
        corpus = load_sample(encoder or "classic").corpus
    elif places.is_collection(place):
        corpus = opening.load(place).corpus
        if encoder not in (None, corpus.encoder.name):
            raise ValueError(
                f"This collection keeps the encoder that it was built with, {corpus.encoder.name}."
            )
    else:
        return _pairs_of_source(
            place, choose_encoder(encoder, {}, place, Reading()), progress or silent, own_split
        )
    return PairedFeatures(corpus, corpus.pairs, _notes_without_a_split(corpus))


def _pairs_of_source(place: Path, encoder: Encoder, progress: Progress, own_split: bool) -> PairedFeatures:
    with open_source(place, Reading()) as source, tempfile.TemporaryDirectory() as scratch:
        extractor = Extractor(Checkpoint(Path(scratch)), progress)
        listing = list_first_source(source, FileCache(place), progress)
        rows = listing.rows
        split = _by_own_split(rows) if own_split else None
        with new_draft(Path(scratch, places.DRAFT), place.name) as draft:
            corpus = new_corpus(
                replace(listing, rows=split or rows), encoder, 0, draft, extractor
            ).in_memory()
    notes = [f"Skipped {skipped}" for skipped in listing.report.skipped]
    if not split:
        return PairedFeatures(corpus, corpus.pairs, notes + _notes_without_a_split(corpus))
    held_out = keys_of(identity for identity, row in split.items() if row.is_held_out)
    queries = np.flatnonzero(np.isin(corpus.identity_keys, held_out))
    notes.append(f"The source's own split gives the {len(queries):,} queries. Nothing was learned from them.")
    if n_unused := len(rows) - len(split):
        notes.append(
            f"{n_unused:,} items are not used: they lack a picture or a text, lie in another part of the "
            "split, or share a picture or a group with a query."
        )
    return PairedFeatures(corpus, corpus.pairs, notes, queries)


def _by_own_split(rows: Rows) -> Rows | None:
    """Return the training rows and the queries, if the source names both. Validation stands in for test."""
    pairs = {(digest, text): row for (digest, text), row in rows.items() if digest and text}
    parts: dict[str, Rows] = {}
    for (identity, row), by_folder in zip(pairs.items(), splits_by_folder(list(pairs.values())), strict=True):
        parts.setdefault(row.split or by_folder, {})[identity] = row
    queries = parts.get("test") or parts.get("val") or {}
    pictures, groups = {digest for digest, _ in queries}, {row.group for row in queries.values()} - {None}
    training = {
        (digest, text): row
        for (digest, text), row in parts.get("train", {}).items()
        if digest not in pictures and row.group not in groups
    }
    if not (queries and training):
        return None
    return training | {identity: replace(row, is_held_out=True) for identity, row in queries.items()}


def _notes_without_a_split(corpus: Corpus) -> list[str]:
    learned = (
        " The features were learned from all the items, without labels."
        if corpus.encoder.has_vocabularies
        else ""
    )
    return [f"The queries are drawn at random.{learned}"]


def numbered_items(count: int) -> Corpus:
    """Return texts with no features, which stand for the rows of a data set that has no items."""
    items = [Item(None, f"item {row}", (), None, None, id=row) for row in range(count)]
    return Corpus(OwnVectors(), items, [], [], np.zeros((0, 0)), np.zeros((count, 0)))


def _all_of(corpus: Corpus) -> PairedFeatures:
    return PairedFeatures(corpus, np.arange(len(corpus.items)))
