"""A collection that also shows its workings, which is what the app draws. Not part of the public surface."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.collection import Collection
from crossbits.collection.pairs import Paired
from crossbits.collection.search import Answer, Term, answer
from crossbits.collection.storage import store
from crossbits.collection.training import new_model, train
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher
from crossbits.utils.arrays import Matrix


class InspectableCollection(Collection):
    """`Collection`, with each item's parts, each stage of a search, and other models tried in memory."""

    @classmethod
    def of_pairs(
        cls, paired: Paired, model: Hasher, trained: NDArray[np.intp], *, whole: bool = False
    ) -> Self:
        """Return some pairs, or the `whole` collection that they came from, under a model fitted on rows."""
        return cls(paired.hashed(model, trained, whole=whole), None)

    @property
    def key(self) -> str:
        """Tells these items and features from any others, for caches."""
        return self._hashed.corpus.key

    @property
    def encoder(self) -> Encoder:
        """What turns its pictures and texts into features."""
        return self._hashed.corpus.encoder

    @property
    def label_names(self) -> list[str]:
        """Its labels, in order."""
        return list(self._hashed.corpus.label_members)

    @property
    def is_labelled(self) -> bool:
        """Whether there are labels to learn from."""
        return self._hashed.corpus.is_labelled

    @property
    def n_pictures(self) -> int:
        """The number of distinct pictures."""
        return len(self._hashed.corpus.thumbnails)

    @property
    def has_features(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has picture features, and text features."""
        return self._hashed.corpus.described

    def features(self, view: int, items: NDArray[np.intp]) -> Matrix:
        """Return one view's features of items that have it."""
        return self._hashed.corpus.features(view, items)

    def thumbnail(self, item: int) -> bytes:
        """Return an item's thumbnail as WebP, or no bytes."""
        return self._hashed.corpus.thumbnail(item)

    def fingerprint(self, item: int) -> str:
        """Return a short digest of an item's picture and text, which outlasts a change of its number."""
        return hashlib.sha256(repr(self._hashed.corpus.identity(item)).encode()).hexdigest()[:10]

    @cached_property
    def by_fingerprint(self) -> dict[str, int]:
        """Each item's number, by its fingerprint."""
        return {self.fingerprint(item): item for item in range(len(self))}

    def pairs(self) -> Paired:
        """Return the items that have both views."""
        return Paired(self._hashed.corpus, self._hashed.corpus.pairs)

    def explain(self, terms: Sequence[Term], k: int, **options: Any) -> Answer:
        """Search as `search` does, and return each stage beside the hits."""
        return answer(self._hashed, terms, k, **options)

    def with_model(self, method: str, bits: int, parameters: Mapping[str, Any]) -> Self:
        """Return the collection under another model, trained now. Nothing is stored."""
        corpus = self._hashed.corpus
        return type(self)(train(corpus, new_model(corpus.encoder, method, bits, 0, parameters)), None)

    def to_change(self) -> Collection:
        """Return a handle to change it through, so that this one, which pages share, stays as it is."""
        return Collection(self._hashed, self.path, stamp=self._stamp)

    def zipped(self) -> bytes:
        """Return it as the bytes of one zip."""
        buffer = io.BytesIO()
        store.save_zip(self._hashed, buffer)
        return buffer.getvalue()
