"""A collection in memory: its items, their features, and a model's codes for them."""

import uuid
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher
from crossbits.utils.arrays import Codes, Matrix

PICTURES, TEXTS = 0, 1  # the views, in the order that models are given them
Identity: TypeAlias = tuple[str | None, str]
"""A picture's digest and a text. Two items are the same when both are."""


@dataclass(frozen=True)
class Item:
    """A picture with one of its captions, a picture alone, or a text alone."""

    image: str | None
    text: str
    labels: tuple[str, ...]
    group: str | None
    picture: int | None  # its row among the collection's distinct pictures


@dataclass(frozen=True, eq=False)
class Corpus:
    """Items with their features: all that does not depend on the hashing method. Never changed in place."""

    encoder: Encoder
    items: tuple[Item, ...]
    picture_digests: list[str]  # SHA-256 of each distinct picture's file
    thumbnails: list[bytes]  # empty for a picture known only by its vector
    picture_features: Matrix  # float16, one row a distinct picture
    text_features: Matrix  # float16, one row an item; zeros without a text or a known word
    # Tells one state of the corpus from another, for caches.
    key: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)

    @cached_property
    def picture_of(self) -> NDArray[np.int64]:
        """Each item's picture, or -1."""
        return np.array([-1 if item.picture is None else item.picture for item in self.items], dtype=np.int64)

    @cached_property
    def described(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has picture features, and text features."""
        return np.stack([self.picture_of >= 0, self.text_features.any(axis=1)])

    @cached_property
    def findable(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has a picture, and a text, to show."""
        worded = np.array([bool(item.text) for item in self.items], dtype=bool)
        return np.stack([self.described[PICTURES], worded | self.described[TEXTS]])

    @cached_property
    def pairs(self) -> NDArray[np.intp]:
        """The items that have both views."""
        return np.flatnonzero(self.described.all(axis=0))

    @cached_property
    def label_members(self) -> dict[str, list[int]]:
        """The items of each label, labels in order."""
        members: dict[str, list[int]] = {}
        for number, item in enumerate(self.items):
            for label in item.labels:
                members.setdefault(label, []).append(number)
        return dict(sorted(members.items()))

    @property
    def is_labelled(self) -> bool:
        """Whether there are labels to learn from, which takes two."""
        return len(self.label_members) > 1

    @cached_property
    def means(self) -> list[Matrix]:
        """Each view's mean feature vector."""
        views = (self.picture_features, self.text_features)
        counts = (len(self.picture_features), self.described[TEXTS].sum())
        return [
            rows.sum(axis=0, dtype=np.float32) / max(int(n), 1) for rows, n in zip(views, counts, strict=True)
        ]

    def features(self, view: int, ids: NDArray[np.intp]) -> Matrix:
        """Return one view's features of items that have it."""
        rows = self.picture_features[self.picture_of[ids]] if view == PICTURES else self.text_features[ids]
        return rows.astype(np.float32)

    def only(self, ids: NDArray[np.intp]) -> "Corpus":
        """Return some of the items, with just the pictures that they use."""
        pictures = np.setdiff1d(self.picture_of[ids], [-1])
        number: dict[int | None, int] = {int(old): new for new, old in enumerate(pictures)}
        return Corpus(
            self.encoder,
            tuple(replace(self.items[i], picture=number.get(self.items[i].picture)) for i in ids),
            [self.picture_digests[i] for i in pictures],
            [self.thumbnails[i] for i in pictures],
            self.picture_features[pictures],
            self.text_features[ids],
        )

    def identity(self, item: int) -> Identity:
        """Return an item's picture's digest and its text."""
        found = self.items[item]
        return (None if found.picture is None else self.picture_digests[found.picture], found.text)

    def thumbnail(self, item: int) -> bytes:
        """Return an item's thumbnail as WebP, or no bytes."""
        picture = self.items[item].picture
        return b"" if picture is None else self.thumbnails[picture]


@dataclass(frozen=True, eq=False)
class HashedCorpus:
    """A corpus, a trained model, and the codes by which each item is found as a picture and as a text."""

    corpus: Corpus
    model: Hasher
    codes: Codes  # (2, n_items, bytes a code)
