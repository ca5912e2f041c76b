"""A collection's items, their features, and a model's codes for them."""

import hashlib
import posixpath
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.history import History, Origin, folder_of
from crossbits.features.encoder import PICTURES, TEXTS, Encoder
from crossbits.hashing.stored import StoredModel
from crossbits.utils.arrays import Codes, Matrix, code_bytes, evenly_spread, widened
from crossbits.utils.messages import Progress, silent

if TYPE_CHECKING:
    from crossbits.hashing.base import Hasher

T = TypeVar("T")
SIDES = ("pictures", "texts")  # the views' names
Projector: TypeAlias = "Hasher | StoredModel"
BATCH = 4096  # items held in memory at once by work that passes over them all
Identity: TypeAlias = tuple[str | None, str]
"""A picture's digest and a text. Two items are the same when both are."""
MOST_TRAINING_ROWS = 30_000


class Tag(NamedTuple):
    """A label, or a folder that holds some items' files."""

    kind: str  # "label" or "folder"
    name: str
    source: int | None = None  # where a folder's name starts, if that is known


@dataclass(frozen=True)
class Item:
    """A picture with one of its captions, a picture alone, or a text alone."""

    image: str | None
    text: str
    labels: tuple[str, ...]
    group: str | None
    picture: int | None  # its row among the collection's distinct pictures
    id: int = field(default=0, compare=False)  # stays through every change, and is never given again
    origins: tuple[Origin, ...] = field(default=(), compare=False, repr=False)  # several if it has copies
    credit: str = field(default="", compare=False, repr=False)  # whose picture it is, and on what terms
    # The names of further files with its very bytes and text, where those have no origin, as uploads do not.
    copies: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def folders(self) -> list[Tag]:
        """The folder of each of its files or, for an upload, the one in its name."""
        found = [folder_tag(origin) for origin in self.origins if origin.file]
        return found or ([Tag("folder", folder)] if self.image and (folder := folder_of(self.image)) else [])

    @property
    def tags(self) -> list[Tag]:
        """Its labels and its folders."""
        return [*(Tag("label", label) for label in self.labels), *dict.fromkeys(self.folders)]


class Tagging(NamedTuple):
    """Item `items[i]` has the tag `tags[numbers[i]]`."""

    tags: list[Tag]
    items: NDArray[np.integer]
    numbers: NDArray[np.integer]


class FeatureRows(Protocol):
    """A float16 matrix, in memory or on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


class LazyList(Sequence[T]):
    """A list whose elements are made, several at a time, when they are asked for."""

    def __init__(self, length: int, elements: Callable[[Sequence[int]], list[T]]) -> None:
        self._places, self.take = range(length), elements

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: Any) -> Any:
        chosen = self._places[place]
        return self.take(list(chosen)) if isinstance(chosen, range) else self.take([chosen])[0]

    def __iter__(self) -> Iterator[T]:
        return (element for places in batches(len(self)) for element in self.take(places.tolist()))


def take(elements: Sequence[T], places: Sequence[int] | NDArray[np.integer]) -> list[T]:
    """Return some of a list's elements, which a stored one reads together."""
    chosen = [int(place) for place in places]
    return elements.take(chosen) if isinstance(elements, LazyList) else [elements[place] for place in chosen]


def folder_tag(origin: Origin) -> Tag:
    """Return the tag of the folder that an origin's file lies in."""
    return Tag("folder", folder_of(origin.file or ""), origin.source)


def keys_of(values: Iterable[Identity | str | None]) -> NDArray[np.uint64]:
    """Return 64 bits for each identity, digest or name, by which it is looked up."""
    texts = (f"{value[0] or ''}:{value[1]}" if isinstance(value, tuple) else value or "" for value in values)
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def key_of(value: Identity | str | None) -> int:
    """Return one key."""
    return int(keys_of([value])[0])


def place_key(source: int, file: str) -> int:
    """Return the key of a file's place, which is the same under any suffix."""
    return key_of(f"{source}/{posixpath.splitext(file)[0]}")


def place_keys(origins: Iterable[Origin]) -> set[int]:
    """Return the keys of the places of some origins' files, or of the captions that those have left."""
    return {place_key(origin.source, place) for origin in origins if (place := origin.file or origin.name)}


def batches(count: int) -> Iterator[NDArray[np.intp]]:
    """Yield the numbers below `count`, a batch at a time."""
    return (np.arange(start, min(start + BATCH, count)) for start in range(0, count, BATCH))


@dataclass(frozen=True, eq=False)
class Corpus:
    """Items with their features: all that does not depend on the hashing method. Never changed in place.

    An item's number is its place, and places follow ids. A stored corpus reads its fields from the disk on
    demand, and has the cached properties below stored ready.
    """

    encoder: Encoder
    items: Sequence[Item]
    picture_digests: Sequence[str]  # SHA-256 of each distinct picture's file
    thumbnails: Sequence[bytes]  # empty for a picture known only by its vector
    picture_features: FeatureRows  # one row a distinct picture
    text_features: FeatureRows  # one row an item; zeros without a text or a known word
    history: History = field(default_factory=History)
    # Tells one state of the corpus from another, for caches.
    key: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)

    @cached_property
    def ids(self) -> NDArray[np.int64]:
        """Each item's id, rising."""
        return np.array([item.id for item in self.items], dtype=np.int64)

    @cached_property
    def picture_of(self) -> NDArray[np.integer]:
        """Each item's picture, or -1."""
        return np.array([-1 if item.picture is None else item.picture for item in self.items], dtype=np.int64)

    @cached_property
    def described(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has picture features, and text features."""
        return np.stack([self.picture_of >= 0, self.text_features[:].any(axis=1)])

    @cached_property
    def findable(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has a picture, and a text, to show."""
        worded = np.array([bool(item.text) for item in self.items], dtype=bool)
        return np.stack([self.described[PICTURES], worded | self.described[TEXTS]])

    @cached_property
    def identity_keys(self) -> NDArray[np.uint64]:
        """The key of each item's identity."""
        digests = self.picture_digests
        return keys_of((None if i.picture is None else digests[i.picture], i.text) for i in self.items)

    @cached_property
    def name_keys(self) -> NDArray[np.uint64]:
        """The key of each item's picture's name."""
        return keys_of(item.image for item in self.items)

    @cached_property
    def picture_keys(self) -> NDArray[np.uint64]:
        """The key of each distinct picture's digest."""
        return keys_of(self.picture_digests)

    @cached_property
    def tagging(self) -> Tagging:
        """The items' labels and folders."""
        numbers: dict[Tag, int] = {}
        pairs = [
            (place, numbers.setdefault(tag, len(numbers)))
            for place, item in enumerate(self.items)
            for tag in item.tags
        ]
        return Tagging(list(numbers), *np.array(pairs, dtype=np.intp).reshape(-1, 2).T)

    @cached_property
    def means(self) -> list[Matrix]:
        """Each view's mean feature vector; in a stored corpus, as it was when the model was trained."""
        return self._current_means()

    def _current_means(self) -> list[Matrix]:
        views = (self.picture_features, self.text_features)
        counts = (self.n_pictures, self.described[TEXTS].sum())
        return [_total(rows) / max(int(count), 1) for rows, count in zip(views, counts, strict=True)]

    @cached_property
    def pairs(self) -> NDArray[np.intp]:
        """The items that have both views."""
        return np.flatnonzero(self.described.all(axis=0))

    @cached_property
    def label_names(self) -> list[str]:
        """Its labels, in order."""
        return sorted(tag.name for tag in self.tagging.tags if tag.kind == "label")

    @property
    def n_pictures(self) -> int:
        """The number of distinct pictures."""
        return len(self.thumbnails)

    @property
    def is_labelled(self) -> bool:
        """Whether there are labels to learn from, which takes two."""
        return len(self.label_names) > 1

    def features(self, view: int, items: NDArray[np.intp]) -> Matrix:
        """Return one view's features of items that have it."""
        rows = (
            self.picture_features[self.picture_of[items]] if view == PICTURES else self.text_features[items]
        )
        return widened(rows)

    def only(self, items: NDArray[np.intp]) -> "Corpus":
        """Return some of the items, in memory, with just the pictures that they use."""
        pictures = np.setdiff1d(self.picture_of[items], [-1])
        number: dict[int | None, int] = {old: new for new, old in enumerate(pictures.tolist())}
        return Corpus(
            self.encoder,
            tuple(replace(item, picture=number.get(item.picture)) for item in take(self.items, items)),
            take(self.picture_digests, pictures),
            take(self.thumbnails, pictures),
            self.picture_features[pictures],
            self.text_features[items],
            self.history,
        )

    def in_memory(self) -> "Corpus":
        """Return all the items, with no file behind them."""
        return self.only(np.arange(len(self.items)))

    def place_of(self, id: int) -> int | None:
        """Return the number of the item with this id, if it is there."""
        place = int(np.searchsorted(self.ids, id)) if 0 <= id < 2**63 else len(self.ids)
        return place if place < len(self.ids) and self.ids[place] == id else None

    def named(self, names: Iterable[str]) -> list[int]:
        """Return the items whose picture has one of these names."""
        return np.flatnonzero(np.isin(self.name_keys, keys_of(filter(None, names)))).tolist()

    def thumbnail(self, item: int) -> bytes:
        """Return an item's thumbnail as WebP, or no bytes."""
        picture = int(self.picture_of[item])
        return b"" if picture < 0 else self.thumbnails[picture]

    def paths(self, item: Item) -> list[Path]:
        """Return the files that an item came from: none for an upload, and several if it has copies."""
        located = (self.history.locate(origin.source, origin.file) for origin in item.origins)
        return list(dict.fromkeys(path for path in located if path))


@dataclass(frozen=True, eq=False)
class HashedCorpus:
    """A corpus, a trained model, and the codes by which each item is found as a picture and as a text."""

    corpus: Corpus
    hasher: Projector  # all that a search needs of the model
    codes: Codes  # (2, n_items, bytes a code)

    @property
    def model(self) -> "Hasher":
        """The whole model. A stored one imports scikit-learn now."""
        return self.hasher.estimator if isinstance(self.hasher, StoredModel) else self.hasher


def look_up(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return the place among `keys` of each wanted one, or -1."""
    found = np.flatnonzero(np.isin(keys, wanted))
    places = dict(zip(keys[found].tolist(), found.tolist(), strict=True))
    return np.array([places.get(key, -1) for key in wanted.tolist()], dtype=np.intp)


def _total(rows: FeatureRows) -> Matrix:
    total = np.zeros(rows.shape[1], np.float32)
    for batch in batches(rows.shape[0]):
        total += rows[batch].sum(axis=0, dtype=np.float32)
    return total


def training_items(ids: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return those of some items that a model is trained on: all, or of many a part that is spread evenly."""
    return ids[evenly_spread(len(ids), MOST_TRAINING_ROWS)]


def with_codes(
    corpus: Corpus, model: "Hasher", trained: NDArray[np.intp], progress: Progress = silent
) -> HashedCorpus:
    """Return the corpus under a model that was fitted on the items `trained`."""
    codes = np.zeros((2, len(corpus.items), code_bytes(model.n_bits)), np.uint8)
    rest = np.arange(len(corpus.items))
    if _unifies(corpus, model):
        codes[:, trained], rest = model.codes_, np.setdiff1d(rest, trained)
    codes[:, rest] = encode_items(corpus, model, rest, progress)
    return HashedCorpus(corpus, model, codes)


def codes_again(corpus: Corpus, model: "Hasher", progress: Progress = silent) -> HashedCorpus:
    """Return a corpus's codes from its features and its trained model."""
    # The model's own codes are those of the items that it was trained on, while nothing has changed.
    trained = corpus.pairs[:0] if corpus.history.n_changed else training_items(corpus.pairs)
    if _unifies(corpus, model) and len(trained) == len(model.codes_):
        return with_codes(corpus, model, trained, progress)
    return HashedCorpus(corpus, model, encode_items(corpus, model, np.arange(len(corpus.items)), progress))


def encode_items(
    corpus: Corpus, model: "Hasher", ids: NDArray[np.intp], progress: Progress = silent
) -> Codes:
    """Return (2, len(ids), bytes): the codes by which items are found as pictures, and as texts."""
    codes = np.zeros((2, len(ids), code_bytes(model.n_bits)), np.uint8)
    for start in range(0, len(ids), BATCH):
        block, out = ids[start : start + BATCH], codes[:, start : start + BATCH]
        has = corpus.described[:, block]
        joint = has.all(axis=0) & _unifies(corpus, model)
        if joint.any():
            out[:, joint] = model.encode_joint(
                [corpus.features(view, block[joint]) for view in (PICTURES, TEXTS)]
            )
        for view in (PICTURES, TEXTS):
            if (alone := has[view] & ~joint).any():
                out[view, alone] = model.encode(corpus.features(view, block[alone]), view)
        # A caption with no known word is still found through its picture.
        out[TEXTS, ~has[TEXTS]] = out[PICTURES, ~has[TEXTS]]
        progress("Encoding the items", start + len(block), len(ids))
    return codes


def _unifies(corpus: Corpus, model: "Hasher") -> bool:
    # In a shared space a caption would pull its picture's code towards every text, past uncaptioned ones.
    return model.unified and not corpus.encoder.shared_space
