"""A collection's or a source's pairs as plain matrices, for evaluation and the playground."""

import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from crossbits.collection import named, opening, places, relearning
from crossbits.collection.change.training import new_model, tuned_parameters
from crossbits.collection.ingest.checkpoint import Checkpoint
from crossbits.collection.ingest.encoders import choose_encoder
from crossbits.collection.ingest.pipeline import Work, new_corpus
from crossbits.collection.ingest.report import Report
from crossbits.collection.model.codes import with_codes
from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, HashedCorpus, Item, take
from crossbits.collection.sample import load_sample
from crossbits.collection.store.draft import new_draft
from crossbits.features.visual_words import Description
from crossbits.hashing.base import Hasher, check_can_train
from crossbits.hashing.registry import labels_are_optional, make_model
from crossbits.hashing.shared_space import TrainedWithMadeUpPairs
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading
from crossbits.utils.arrays import Matrix
from crossbits.utils.progress import Progress, silent


class Paired:
    """One row for each of some items that have both a picture and a text. `items` gives their numbers."""

    def __init__(self, whole: Corpus, items: NDArray[np.intp], warnings: tuple[str, ...] = ()) -> None:
        if not len(items):
            raise ValueError(
                "No item has both a picture and a text, so there are no pairs to learn from or score."
            )
        self._whole, self.items, self.warnings, self.encoder = whole, items, warnings, whole.encoder
        labels = [item.labels for item in take(whole.items, items)]
        self.label_names = sorted({label for row in labels for label in row})
        self.labels = labels if len(self.label_names) > 1 else None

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

    def take(self, rows: NDArray[np.intp]) -> "Paired":
        """Return some of the rows."""
        return Paired(self._whole, self.items[rows])

    def model_as_built(self, method: str, bits: int, *, by_classes: bool = False) -> Hasher:
        """Return an unfitted model that trains on these rows as a build would.

        A build is set to find single items. A score `by_classes` undoes that: a method that can use the
        labels gets them, and its `search_parameters` go back to their defaults.
        """
        model = new_model(self.encoder, method, bits, 0, self._for_classes(method, by_classes))
        check_can_train(model, labelled=self.labels is not None)
        return TrainedWithMadeUpPairs(model, bits, 0) if self.encoder.shared_space else model

    def settings_as_built(
        self, method: str, changes: Mapping[str, Any] | None = None, *, by_classes: bool = False
    ) -> str:
        """Return, in words, how that model, after `changes`, differs from the method's defaults."""
        parameters = {
            **tuned_parameters(self.encoder, method),
            **self._for_classes(method, by_classes),
            **(changes or {}),
        }
        parts = [f"{name}={value!r}" for name, value in parameters.items()]
        return ", ".join(parts + ["with made-up pairs"] * self.encoder.shared_space) or "its defaults"

    def with_visual_words(self, n_words: int) -> "Paired":
        """Return the rows with their pictures described by this many visual words, and their colours."""
        return _all_of(relearning.with_visual_words(self._rows, n_words, lambda: self._descriptions))

    def with_topics(self, n_topics: int) -> "Paired":
        """Return the rows with their texts described by this many topics alone."""
        return _all_of(relearning.with_topics(self._rows, n_topics))

    def with_texts_of(self, other: "Paired") -> "Paired":
        """Return these rows' pictures with the same rows' texts as `other` describes them."""
        return _all_of(relearning.with_both(self._rows, other._rows))

    def hashed(self, model: Hasher, trained: NDArray[np.intp]) -> HashedCorpus:
        """Return all the items that the rows came from, under a model fitted on the rows `trained`."""
        return with_codes(self._whole, model, self.items[trained])

    def _for_classes(self, method: str, by_classes: bool) -> dict[str, Any]:
        if not by_classes or self.labels is None:
            return {}
        model = make_model(method)
        defaults = {name: getattr(model, name) for name in getattr(model, "search_parameters", ())}
        return defaults | ({"use_labels": True} if labels_are_optional(method) else {})

    @cached_property
    def _rows(self) -> Corpus:
        return self._whole.only(self.items)

    @cached_property
    def _descriptions(self) -> list[Description]:
        return relearning.describe_thumbnails(self._rows)


def paired_features(path: str | Path, progress: Progress | None = None, encoder: str | None = None) -> Paired:
    """Return the pairs of a stored collection, or of a source. `encoder` is for a source or the sample."""
    place, warnings = named.locate(str(path)), tuple[str, ...]()
    if named.is_sample(str(path)):
        corpus = load_sample(encoder or "classic").corpus
    elif places.is_collection(place):
        corpus = opening.load(place).corpus
        if encoder not in (None, corpus.encoder.name):
            raise ValueError(
                f"This collection keeps the encoder that it was built with, {corpus.encoder.name}."
            )
    else:
        with open_source(place, Reading()) as source, tempfile.TemporaryDirectory() as scratch:
            chosen = choose_encoder(encoder, {}, place, Reading())
            work = Work(Checkpoint(Path(scratch)), Report(), progress or silent)
            with new_draft(Path(scratch, places.DRAFT), place.name) as draft:
                corpus = new_corpus(source, chosen, 0, draft, work).in_memory()
        warnings = tuple(f"Skipped {skipped}" for skipped in work.report.skipped)
    return Paired(corpus, corpus.pairs, warnings)


def _all_of(corpus: Corpus) -> Paired:
    return Paired(corpus, np.arange(len(corpus.items)))
