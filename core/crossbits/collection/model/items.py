"""A collection's items, their features, and a model's codes for them.

An item's `id` never changes. Its `number` is its index in `Corpus.items`, which are in the order of ids.
"""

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
Projector: TypeAlias = "Hasher | StoredModel"
Identity: TypeAlias = tuple[str | None, str]  # a picture's digest and a text, which no two items share
SIDES = ("pictures", "texts")  # the views' names
BATCH = 4096  # items held in memory at once by work that passes over them all
MOST_TRAINING_ROWS = 30_000


class Tag(NamedTuple):
    """What a search can be filtered by: a label, or a folder that holds some items' files."""

    kind: str  # "label" or "folder"
    name: str
    source: int | None = None  # the one that a folder is in, if that is known

    @classmethod
    def of_folder(cls, origin: Origin) -> "Tag":
        return cls("folder", folder_of(origin.file or ""), origin.source)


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
    # The names of further files with the same bytes and text that have no origin, such as uploads.
    copies: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def tags(self) -> list[Tag]:
        """Its labels, and the folder of each of its files or, for an upload, the one in its name."""
        folders = [Tag.of_folder(origin) for origin in self.origins if origin.file]
        if not folders and self.image and folder_of(self.image):
            folders = [Tag("folder", folder_of(self.image))]
        return [*(Tag("label", label) for label in self.labels), *dict.fromkeys(folders)]


class FeatureRows(Protocol):
    """A float16 matrix, in memory or on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


class LazyList(Sequence[T]):
    """A list whose elements are read, several at a time, when they are asked for."""

    def __init__(self, length: int, read: Callable[[Sequence[int]], list[T]]) -> None:
        self._indices, self.read = range(length), read

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        return self.read(list(chosen)) if isinstance(chosen, range) else self.read([chosen])[0]

    def __iter__(self) -> Iterator[T]:
        return (element for batch in batches(len(self)) for element in self.read(batch.tolist()))


def take(elements: Sequence[T], indices: Sequence[int] | NDArray[np.integer]) -> list[T]:
    """Return some of a list's elements, which a stored list reads together."""
    chosen = [int(index) for index in indices]
    return elements.read(chosen) if isinstance(elements, LazyList) else [elements[index] for index in chosen]


def batches(count: int) -> Iterator[NDArray[np.intp]]:
    """Yield the numbers below `count`, a batch at a time."""
    return (np.arange(start, min(start + BATCH, count)) for start in range(0, count, BATCH))


def keys_of(values: Iterable[Identity | str | None]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each identity, digest or name, by which it is looked up."""
    texts = (f"{value[0] or ''}:{value[1]}" if isinstance(value, tuple) else value or "" for value in values)
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def key_of(value: Identity | str | None) -> int:
    return int(keys_of([value])[0])


def file_key(source: int, file: str) -> int:
    """Return the key of a file's path within its source, whatever its suffix."""
    return key_of(f"{source}/{posixpath.splitext(file)[0]}")


def file_keys(origins: Iterable[Origin]) -> set[int]:
    """Return that key for each origin's file or, where its picture has moved away, for its caption."""
    return {file_key(origin.source, file) for origin in origins if (file := origin.file or origin.name)}


def look_up(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return the index among `keys` of each wanted one, or -1."""
    found = np.flatnonzero(np.isin(keys, wanted))
    indices = dict(zip(keys[found].tolist(), found.tolist(), strict=True))
    return np.array([indices.get(key, -1) for key in wanted.tolist()], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Items with their features: all that does not depend on the hashing method. Never changed in place."""

    encoder: Encoder
    items: Sequence[Item]
    picture_digests: Sequence[str]  # SHA-256 of each distinct picture's file
    thumbnails: Sequence[bytes]  # empty for a picture known only by its vector
    picture_features: FeatureRows  # one row a distinct picture
    text_features: FeatureRows  # one row an item; zeros without a text or a known word
    history: History = field(default_factory=History)
    key: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)  # new with each change, for caches

    @cached_property
    def items_in_memory(self) -> tuple[Item, ...]:
        return tuple(self.items)

    @cached_property
    def ids(self) -> NDArray[np.int64]:
        return np.array([item.id for item in self.items], dtype=np.int64)

    @cached_property
    def picture_of(self) -> NDArray[np.integer]:
        """Each item's picture, or -1."""
        return np.array([-1 if item.picture is None else item.picture for item in self.items], dtype=np.int64)

    @cached_property
    def has_features(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has picture features, and text features."""
        return np.stack([self.picture_of >= 0, self.text_features[:].any(axis=1)])

    @cached_property
    def findable(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has a picture, and a text, to show."""
        has_text = np.array([bool(item.text) for item in self.items], dtype=bool)
        return np.stack([self.has_features[PICTURES], has_text | self.has_features[TEXTS]])

    @cached_property
    def identity_keys(self) -> NDArray[np.uint64]:
        digests = self.picture_digests
        return keys_of((None if i.picture is None else digests[i.picture], i.text) for i in self.items)

    @cached_property
    def name_keys(self) -> NDArray[np.uint64]:
        return keys_of(item.image for item in self.items)

    @cached_property
    def picture_keys(self) -> NDArray[np.uint64]:
        return keys_of(self.picture_digests)

    @cached_property
    def ids_by_tag(self) -> dict[Tag, NDArray[np.int64]]:
        tagged: dict[Tag, list[int]] = {}
        for item in self.items:
            for tag in item.tags:
                tagged.setdefault(tag, []).append(item.id)
        return {tag: np.array(ids) for tag, ids in tagged.items()}

    @cached_property
    def label_names(self) -> list[str]:
        return sorted(tag.name for tag in self.ids_by_tag if tag.kind == "label")

    @cached_property
    def means(self) -> list[Matrix]:
        """Each view's mean feature vector; in a stored corpus, as it was when the model was trained."""
        n_texts = int(self.has_features[TEXTS].sum())
        return [_mean(self.picture_features, self.n_pictures), _mean(self.text_features, n_texts)]

    @cached_property
    def pairs(self) -> NDArray[np.intp]:
        """The numbers of the items that have both views."""
        return np.flatnonzero(self.has_features.all(axis=0))

    @property
    def n_pictures(self) -> int:
        return len(self.thumbnails)

    def features(self, view: int, numbers: NDArray[np.intp]) -> Matrix:
        """Return one view's features of items that have it, as float32."""
        if view == PICTURES:
            return widened(self.picture_features[self.picture_of[numbers]])
        return widened(self.text_features[numbers])

    def only(self, numbers: NDArray[np.intp]) -> "Corpus":
        """Return some of the items, in memory, with just the pictures that they use."""
        pictures = np.setdiff1d(self.picture_of[numbers], [-1])
        new_row: dict[int | None, int] = {old: new for new, old in enumerate(pictures.tolist())}
        items = tuple(replace(item, picture=new_row.get(item.picture)) for item in take(self.items, numbers))
        digests, thumbnails = take(self.picture_digests, pictures), take(self.thumbnails, pictures)
        features = self.picture_features[pictures], self.text_features[numbers]
        return Corpus(self.encoder, items, digests, thumbnails, *features, self.history)

    def in_memory(self) -> "Corpus":
        return self.only(np.arange(len(self.items)))

    def number_of(self, id: int) -> int | None:
        number = int(np.searchsorted(self.ids, id)) if 0 <= id < 2**63 else len(self.ids)
        return number if number < len(self.ids) and self.ids[number] == id else None

    def check_id(self, id: int) -> int:
        """Return the number of the item with an id, refusing one that is not there."""
        number = self.number_of(int(id)) if isinstance(id, int | np.integer) else None
        if number is None:
            raise ValueError(f"No item has the id {id!r}; it may have been removed.")
        return number

    def thumbnail(self, number: int) -> bytes:
        """Return an item's thumbnail as WebP, or no bytes."""
        picture = int(self.picture_of[number])
        return b"" if picture < 0 else self.thumbnails[picture]

    def paths(self, item: Item) -> list[Path]:
        """Return the files that an item came from: none for an upload, and several if it has copies."""
        located = (self.history.locate(origin.source, origin.file) for origin in item.origins)
        return list(dict.fromkeys(path for path in located if path))


def _mean(rows: FeatureRows, n_nonzero: int) -> Matrix:
    sums = (rows[batch].sum(axis=0, dtype=np.float32) for batch in batches(rows.shape[0]))
    return sum(sums, np.zeros(rows.shape[1], np.float32)) / max(n_nonzero, 1)


@dataclass(frozen=True, eq=False)
class HashedCorpus:
    """A corpus, a trained model, and the codes by which each item is found as a picture and as a text."""

    corpus: Corpus
    hasher: Projector  # all that a search needs of the model
    codes: Codes  # (2, n_items, bytes a code)
    stamp: str = ""  # that of the files that it was read from, if it is to follow them

    @property
    def model(self) -> "Hasher":
        """The whole model. A stored one imports scikit-learn now."""
        return self.hasher.estimator if isinstance(self.hasher, StoredModel) else self.hasher


def training_items(numbers: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return those of some items that a model is trained on: all, or an evenly spread sample of many."""
    return numbers[evenly_spread(len(numbers), MOST_TRAINING_ROWS)]


def with_codes(
    corpus: Corpus, model: "Hasher", trained: NDArray[np.intp], progress: Progress = silent
) -> HashedCorpus:
    """Return the corpus under a model that was fitted on the items `trained`."""
    codes = np.zeros((2, len(corpus.items), code_bytes(model.n_bits)), np.uint8)
    rest = np.arange(len(corpus.items))
    if _uses_unified_codes(corpus, model) and len(trained):
        codes[:, trained] = model.codes_
        rest = np.setdiff1d(rest, trained)
    codes[:, rest] = encode_items(corpus, model, rest, progress)
    return HashedCorpus(corpus, model, codes)


def codes_again(corpus: Corpus, model: "Hasher", progress: Progress = silent) -> HashedCorpus:
    """Return a corpus with its lost codes made again, from its features and its trained model."""
    trained = training_items(corpus.pairs)
    if corpus.history.n_changed or (model.unified and len(trained) != len(model.codes_)):
        trained = trained[:0]  # which items the model's own codes belong to is no longer known
    return with_codes(corpus, model, trained, progress)


def encode_items(
    corpus: Corpus, model: "Hasher", numbers: NDArray[np.intp], progress: Progress = silent
) -> Codes:
    """Return (2, len(numbers), bytes): the codes by which items are found as pictures, and as texts."""
    codes = np.zeros((2, len(numbers), code_bytes(model.n_bits)), np.uint8)
    for start in range(0, len(numbers), BATCH):
        batch, out = numbers[start : start + BATCH], codes[:, start : start + BATCH]
        has = corpus.has_features[:, batch]
        joint = has.all(axis=0) & _uses_unified_codes(corpus, model)
        if joint.any():
            views = [corpus.features(view, batch[joint]) for view in (PICTURES, TEXTS)]
            out[:, joint] = model.encode_joint(views)
        for view in (PICTURES, TEXTS):
            if (alone := has[view] & ~joint).any():
                out[view, alone] = model.encode(corpus.features(view, batch[alone]), view)
        # A caption with no known word is still found through its picture.
        out[TEXTS, ~has[TEXTS]] = out[PICTURES, ~has[TEXTS]]
        progress("Encoding the items", start + len(batch), len(numbers))
    return codes


def _uses_unified_codes(corpus: Corpus, model: "Hasher") -> bool:
    # In a shared space a caption would pull its picture's code towards every text, past uncaptioned ones.
    return model.unified and not corpus.encoder.shared_space
