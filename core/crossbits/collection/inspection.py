"""A collection that also shows its workings, which is what the app draws. Not part of the public surface."""

import copy
import io
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.change.training import n_training_rows, new_model, train
from crossbits.collection.collection import Collection
from crossbits.collection.duplicates.copies import Copy, duplicate_groups
from crossbits.collection.model.history import Gone, RememberedSource
from crossbits.collection.model.items import PICTURES, Corpus, Item, Tagging, keys_of
from crossbits.collection.pairs import Paired
from crossbits.collection.sample import load_sample_under_shipped_model
from crossbits.collection.search.filters import leads_outside, subfolders
from crossbits.collection.search.influence import Influence, influences
from crossbits.collection.search.novelty import Likeness
from crossbits.collection.search.query import Describe, Query, Term, describe, new_words_advice, read_query
from crossbits.collection.search.request import Request
from crossbits.collection.search.steps import Answer, answer
from crossbits.collection.storage import store
from crossbits.collection.storage.columns import LazyList
from crossbits.features.encoder import Encoder
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.progress import Progress, silent

_PAIRS_READ = 20_000


class InspectableCollection(Collection):
    """`Collection`, with each item's parts, each stage of a search, and other models tried in memory."""

    found_duplicates: list[list[Copy]] | None = None  # until `duplicate_groups` has returned

    close_all = staticmethod(store.close_all)

    @property
    def _hashed(self):  # type: ignore[no-untyped-def]
        return self.hashed

    @classmethod
    def sample_under_shipped_model(cls, encoder: str) -> Self:
        """Return the sample with one method and code length, whichever its features."""
        return cls(load_sample_under_shipped_model(encoder), None)

    @classmethod
    def of_pairs(cls, paired: Paired, model: Any, trained: NDArray[np.intp], *, whole: bool = False) -> Self:
        """Return some pairs, or the `whole` collection that they came from, under a model fitted on rows."""
        return cls(paired.hashed(model, trained, whole=whole), None)

    @property
    def key(self) -> str:
        """Tells these items and features from any others, for caches."""
        return self.hashed.corpus.key

    @property
    def encoder(self) -> Encoder:
        """What turns its pictures and texts into features."""
        return self.hashed.corpus.encoder

    @property
    def label_names(self) -> list[str]:
        """Its labels, in order."""
        return self.hashed.corpus.label_names

    @property
    def is_labelled(self) -> bool:
        """Whether there are labels to learn from."""
        return self.hashed.corpus.is_labelled

    @property
    def new_words_advice(self) -> str:
        """A sentence to follow a list of unknown words, or nothing."""
        return new_words_advice(self.hashed.corpus)

    @property
    def n_pictures(self) -> int:
        """The number of distinct pictures."""
        return len(self.hashed.corpus.thumbnails)

    @property
    def has_features(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has picture features, and text features."""
        return self.hashed.corpus.described

    @property
    def n_training_rows(self) -> int:
        """About how many rows a model of it is trained on."""
        return n_training_rows(self.hashed.corpus)

    @property
    def picture_of(self) -> NDArray[np.integer]:
        """Each item's picture, or -1."""
        return self.hashed.corpus.picture_of

    def feature_bytes(self, view: int) -> int:
        """Return the size of one item's stored features."""
        return self.model.n_features_[view] * np.dtype(np.float16).itemsize

    def code(self, side: int, item: int) -> Codes:
        """Return the code by which an item is found as a picture, or as a text."""
        return self.hashed.codes[side, item]

    def features(self, view: int, items: NDArray[np.intp]) -> Matrix:
        """Return one view's features of items that have it."""
        return self.hashed.corpus.features(view, items)

    def thumbnail(self, item: int) -> bytes:
        """Return an item's thumbnail as WebP, or no bytes."""
        return self.hashed.corpus.thumbnail(item)

    @property
    def lineage(self) -> str:
        """Tells the collections in which an id means the same item: this one's past, future and copies."""
        return self.hashed.corpus.history.lineage

    @property
    def sources(self) -> tuple[RememberedSource, ...]:
        """The folders and tables that a sync follows."""
        return self.hashed.corpus.history.sources

    @cached_property
    def folders(self) -> list[str]:
        """The subfolders that a search can keep to."""
        return subfolders(self.hashed.corpus)

    def item(self, number: int) -> Item:
        """Return one item. `items` reads them all."""
        return self.hashed.corpus.items[number]

    def number_of(self, id: int) -> int | None:
        """Return the number of the item with this id, if it is there."""
        return self.hashed.corpus.place_of(id)

    def numbers_named(self, names: Iterable[str]) -> list[int]:
        """Return the items whose picture has one of these names."""
        return np.flatnonzero(np.isin(self.hashed.corpus.name_keys, keys_of(filter(None, names)))).tolist()

    def same_picture(self, number: int) -> list[int]:
        """Return the items that share an item's picture, one for each of its captions."""
        pictures = self.hashed.corpus.picture_of
        return np.flatnonzero(pictures == pictures[number]).tolist() if pictures[number] >= 0 else [number]

    def picture_digest(self, number: int) -> str | None:
        """Return the SHA-256 that an item's picture had when it was described, if it has a picture."""
        picture = int(self.hashed.corpus.picture_of[number])
        return None if picture < 0 else self.hashed.corpus.picture_digests[picture]

    def paths(self, number: int) -> list[Path]:
        """Return the files that an item came from."""
        return self.hashed.corpus.paths(self.item(number))

    def duplicate_groups(self, progress: Progress = silent) -> list[list[Copy]]:
        """Return what `duplicates` does, with an item for each file."""
        if self.found_duplicates is None:
            self.found_duplicates = duplicate_groups(self.hashed, progress)
        return self.found_duplicates

    def without_paths(self) -> "InspectableCollection":
        """Return it with nothing that tells of or leads to a file on this machine."""
        return self._pathless

    @cached_property
    def _pathless(self) -> "InspectableCollection":
        # Made once, since caches know it by its key. Without a stamp, a change starts from what is stored.
        return InspectableCollection(
            replace(self.hashed, corpus=_pathless_corpus(self.hashed.corpus)), self.path
        )

    def pairs(self) -> Paired:
        """Return the items that have both views or, of very many, a part that is spread evenly."""
        pairs = self.hashed.corpus.pairs
        return Paired(self.hashed.corpus, pairs[:: len(pairs) // _PAIRS_READ or 1])

    def read_query(self, terms: Sequence[Term], describe: Describe = describe) -> Query:
        """Return a query's features."""
        return read_query(self.hashed.corpus, terms, describe)

    def explain(self, query: Query, k: int, **options: Any) -> Answer:
        """Search as `search` does, and return each stage beside the hits."""
        return answer(self.hashed, query, Request(k, **options))

    def influences(self, terms: Sequence[Term]) -> list[Influence]:
        """Return a query's features with each word and region left out in turn."""
        return influences(self.hashed.corpus, terms)

    def is_unlike(self, features: Matrix, hits: Sequence[int]) -> bool:
        """Return whether a picture is unlike all of its own, given the items that the picture found."""
        pictured = np.array([item for item in hits if self.has_features[PICTURES, item]], np.intp)
        return self._likeness.is_unlike(features, self.features(PICTURES, pictured))

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness.of(self.hashed.corpus)

    def with_method(self, method: str, bits: int, parameters: Mapping[str, Any]) -> Self:
        """Return the collection under a method, trained now as a build would. Nothing is stored."""
        corpus = self.hashed.corpus
        return type(self)(train(corpus, new_model(corpus.encoder, method, bits, 0, parameters)), None)

    def to_change(self) -> Collection:
        """Return a handle to change it through, so that this one, which pages share, stays as it is."""
        return copy.copy(self)

    def zipped(self, *, with_paths: bool = True) -> bytes:
        """Return it as the bytes of one zip."""
        buffer, hashed = io.BytesIO(), (self if with_paths else self.without_paths()).hashed
        encoder = hashed.corpus.encoder
        # `without_paths` must keep the folder of a pretrained model, to load it. A zip need not.
        if not with_paths and isinstance(encoder, PretrainedEncoder) and leads_outside(encoder.model):
            nearby = replace(encoder, model=f"./{PureWindowsPath(encoder.model).name}")
            hashed = replace(hashed, corpus=replace(hashed.corpus, encoder=nearby))
        with tempfile.TemporaryDirectory(prefix="crossbits-") as folder:
            store.save(hashed, Path(folder))
            store.write_zip(Path(folder), buffer)
        return buffer.getvalue()


def _pathless_corpus(corpus: Corpus) -> Corpus:
    items = LazyList(len(corpus.items), lambda number: _without_paths(corpus.items[number]))
    history = replace(corpus.history, sources=(), gone=Gone, file_notes=dict)
    pathless = replace(corpus, items=items, history=history)
    # A stored corpus reads its tags from the disk, and not from its items.
    tags, tagged, numbers = corpus.tagging
    kept = np.array([tag.kind != "folder" or not leads_outside(tag.name) for tag in tags], dtype=bool)
    rows, renumbered = kept[numbers], np.cumsum(kept, dtype=np.int32) - 1
    vars(pathless)["tagging"] = Tagging(list(compress(tags, kept)), tagged[rows], renumbered[numbers[rows]])
    return pathless


def _without_paths(item: Item) -> Item:
    def bare(name: str) -> str:
        return PureWindowsPath(name).name if leads_outside(name) else name

    return replace(
        item, image=item.image and bare(item.image), origins=(), copies=tuple(map(bare, item.copies))
    )
