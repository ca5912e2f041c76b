"""A collection's or a source's pairs as plain matrices, for evaluation and the playground."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy
from numpy.typing import NDArray

from crossbits.collection import named, opening, places
from crossbits.collection.ingest.extraction import Extractor
from crossbits.collection.ingest.file_cache import FileCache
from crossbits.collection.ingest.pipeline import choose_encoder, list_first_source, new_corpus
from crossbits.collection.ingest.selection import ChosenRows
from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, Item, keys_of, take
from crossbits.collection.sample import load_sample
from crossbits.collection.store.draft import new_draft
from crossbits.evaluation import Dataset
from crossbits.evaluation.splits import sample_rows
from crossbits.features.classic import ClassicEncoder
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import decode_picture
from crossbits.features.sift import Descriptors
from crossbits.features.topics import TopicModel
from crossbits.features.visual_words import PictureDescriptors, SiftSettings, VisualWords, extract_descriptors
from crossbits.sources.folder_labels import splits_by_folder
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import Progress, silent

# One coarse grid: a tenth of the full cost, and small enough to keep in memory.
_QUICK = SiftSettings(sampling="dense", cells=(10,))
_BLANK = PictureDescriptors([Descriptors(np.zeros((0, 128)), np.zeros((0, 3)))], np.ones(108) / 108**0.5)
_VOCABULARY_PICTURES = 120
_ROWS_READ = 20_000  # of a large collection, to draw a sample from


@dataclass(frozen=True, eq=False)
class PairedFeatures:
    """One row for each of some items that have both a picture and a text."""

    full_corpus: Corpus
    items: NDArray[np.intp]  # each row's number in `full_corpus`
    notes: Sequence[str] = ()
    queries: NDArray[np.intp] | None = None  # the items that the source's own split holds out

    def __post_init__(self) -> None:
        if not len(self.items):
            raise ValueError("There are no pairs to learn from: no item has both a picture and a text.")

    @property
    def encoder(self) -> Encoder:
        return self.full_corpus.encoder

    @cached_property
    def corpus(self) -> Corpus:
        """Just its rows, in memory."""
        return self.full_corpus.only(self.items)

    @cached_property
    def views(self) -> list[Matrix]:
        return [self.full_corpus.features(view, self.items) for view in (PICTURES, TEXTS)]

    @cached_property
    def labels(self) -> list[tuple[str, ...]] | None:
        """Each row's labels, if there are at least two."""
        labels = [item.labels for item in take(self.full_corpus.items, self.items)]
        return labels if len({label for row in labels for label in row}) > 1 else None

    @property
    def label_names(self) -> list[str]:
        """The rows' labels in order, which is that of a data set's columns."""
        return sorted({label for row in self.labels or () for label in row})

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """One number a row. Rows that share a picture or a group share a number."""
        pictures, first = self.full_corpus.picture_of[self.items], dict[str, int]()
        rows = zip((item.group for item in take(self.full_corpus.items, self.items)), pictures, strict=True)
        partners = [first.setdefault(group, picture) if group else picture for group, picture in rows]
        shape = (self.full_corpus.n_pictures,) * 2
        links = scipy.sparse.coo_array((np.ones(len(pictures)), (pictures, partners)), shape=shape)
        return scipy.sparse.csgraph.connected_components(links, directed=False)[1][pictures].astype(np.intp)

    def item(self, row: int) -> Item:
        return self.full_corpus.items[self.items[row]]

    def thumbnail(self, row: int) -> bytes:
        return self.full_corpus.thumbnail(self.items[row])

    def take(self, rows: NDArray[np.intp]) -> "PairedFeatures":
        return replace(self, items=self.items[rows])

    def sampled(self, n_items: int | None) -> "PairedFeatures":
        """Return the rows or, if there are more than `n_items`, always the same sample of their groups."""
        if n_items is None or len(self.items) <= n_items:
            return self
        thinned = self.take(np.arange(0, len(self.items), len(self.items) // max(n_items, _ROWS_READ) or 1))
        return thinned.take(sample_rows(thinned.groups, n_items))

    def dataset(self, name: str) -> Dataset:
        test = None if self.queries is None else np.isin(self.items, self.queries)
        return Dataset(self.views, self.labels, self.groups, test, name, notes=self.notes)

    def with_visual_words(self, n_words: int) -> "PairedFeatures":
        """Return the rows with so many visual words, and any colours that they had, as picture features."""
        assert isinstance(self.encoder, ClassicEncoder) and self.encoder.visual_words
        stored = self.encoder.visual_words
        if n_words <= stored.n_words:
            words, features = stored.pooled(n_words, self.corpus.picture_features[:])
        else:
            settings = replace(_QUICK, n_words=n_words, colour_weight=stored.settings.colour_weight)
            step = len(self._descriptors) // _VOCABULARY_PICTURES or 1
            words = VisualWords.learn(self._descriptors[::step], settings, 0)
            features = np.array([words.histogram(descriptors) for descriptors in self._descriptors])
        encoder = replace(self.encoder, sift=words.settings, visual_words=words, fisher=None, space=None)
        corpus = replace(self.corpus, encoder=encoder, picture_features=features.astype(np.float16))
        return PairedFeatures(corpus, np.arange(len(self.items)))

    def with_topics(self, n_topics: int) -> "PairedFeatures":
        """Return the rows with so many topics alone as text features, as in the papers."""
        assert isinstance(self.encoder, ClassicEncoder) and self.encoder.topic_model
        texts = [item.text for item in self.corpus.items]
        model, features = self.encoder.topic_model.with_topics_alone(texts, n_topics)
        return self._with_texts(model, features.astype(np.float16))

    def with_texts_of(self, other: "PairedFeatures") -> "PairedFeatures":
        """Return these rows' picture features with the text features that the same rows have in `other`."""
        assert isinstance(other.encoder, ClassicEncoder) and other.encoder.topic_model
        return self._with_texts(other.encoder.topic_model, other.corpus.text_features[:])

    def _with_texts(self, model: TopicModel, features: Matrix) -> "PairedFeatures":
        assert isinstance(self.encoder, ClassicEncoder)
        encoder = replace(self.encoder, topics=model.settings, topic_model=model, space=None)
        corpus = replace(self.corpus, encoder=encoder, text_features=features)
        return PairedFeatures(corpus, np.arange(len(self.items)))

    @cached_property
    def _descriptors(self) -> list[PictureDescriptors]:
        descriptors = []
        for thumbnail in self.corpus.thumbnails:
            try:
                descriptors.append(extract_descriptors(decode_picture(thumbnail), _QUICK))
            except ValueError:  # too faint to survive as a thumbnail
                descriptors.append(_BLANK)
        return descriptors


def paired_features(
    path: str | Path, progress: Progress = silent, encoder: str | None = None, *, own_split: bool = True
) -> PairedFeatures:
    """Return the pairs of a stored collection, or of a source. `encoder` is for a source or the sample."""
    found = named.locate(str(path))
    if named.is_sample(str(path)):
        corpus = load_sample(encoder or "classic").corpus
    elif places.is_collection(found):
        corpus = opening.load(found).corpus
        if encoder not in (None, corpus.encoder.name):
            raise ValueError(f"This collection keeps the encoder it was built with, {corpus.encoder.name}.")
    else:
        return _pairs_of_source(found, choose_encoder(encoder, {}, found, Reading()), progress, own_split)
    return PairedFeatures(corpus, corpus.pairs, [_random_split_note(corpus)])


def _pairs_of_source(path: Path, encoder: Encoder, progress: Progress, own_split: bool) -> PairedFeatures:
    with open_source(path, Reading()) as source, tempfile.TemporaryDirectory() as scratch:
        extractor = Extractor(Path(scratch), progress)
        listing = list_first_source(source, FileCache(path), progress)
        rows = listing.rows
        split = _by_own_split(rows) if own_split else None
        with new_draft(Path(scratch, places.DRAFT), path.name) as draft:
            used = replace(listing, rows=split or rows)
            corpus = new_corpus(used, encoder, 0, draft, extractor).in_memory()
    notes = [f"Skipped {skipped}" for skipped in listing.report.skipped]
    if not split:
        return PairedFeatures(corpus, corpus.pairs, [*notes, _random_split_note(corpus)])
    held_out = keys_of(identity for identity, row in split.items() if row.is_held_out)
    queries = np.flatnonzero(np.isin(corpus.identity_keys, held_out))
    notes.append(f"The source's own split gives the {len(queries):,} queries. Nothing was learned from them.")
    if n_unused := len(rows) - len(split):
        notes.append(
            f"{n_unused:,} items are not used: they lack a picture or a text, are in another part of the "
            "split, or share a picture or a group with a query."
        )
    return PairedFeatures(corpus, corpus.pairs, notes, queries)


def _by_own_split(rows: ChosenRows) -> ChosenRows | None:
    """Return the training rows and the queries, if the source names both. Validation stands in for test."""
    pairs = {(digest, text): row for (digest, text), row in rows.items() if digest and text}
    parts: dict[str, ChosenRows] = {}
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


def _random_split_note(corpus: Corpus) -> str:
    learned = " The features were learned from all the items, without labels."
    return f"The queries are drawn at random.{learned if corpus.encoder.has_vocabularies else ''}"
